"""The sections of a study file that name its data. Models and analyses reuse them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from sympatry.core.errors import InputError, refusals_in
from sympatry.data.background import Background
from sympatry.data.derived import Aggregate, Derivation, Distance, Focal, Patch
from sympatry.data.screening import Screening
from sympatry.models.scales import Scales
from sympatry.study.config.section import (
    WRITTEN_AS,
    Positive,
    Section,
    Several,
    Word,
    arguments,
    keys_of,
    or_just,
)

Radii = Several[Annotated[float, Field(ge=0, allow_inf_nan=False)]]
Rescaling = dict[str, float | tuple[float, float]]


class PointsSection(Section):
    """A table of places.

    Parameters
    ----------
    file
        The table.
    crs
        The coordinates' system, such as EPSG:27700, or "none" for a plain plane. By default, the
        file's own, or else longitude and latitude.
    x, y, time
        Its column, if the heading is not a usual one.
    day_first
        Whether 03/04/2019 is in April.
    sheet
        A workbook's sheet, a GeoPackage's layer, or a file in a zip.
    decimal
        The decimal mark.
    """

    file: str
    crs: str | None = None
    x: str | None = None
    y: str | None = None
    time: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None


class FilterSection(Section):
    """Which records to use.

    Parameters
    ----------
    start, end
        The first and last year, month or day to keep.
    months
        Keep records of these months.
    max_precision_m
        Leave out records that are located more vaguely, in metres.
    where
        Keep rows by their columns, as in `{ method = ["net", "box"], depth = { max = 40 } }`.
    thin_km
        Keep records at least this far apart.
    one_per_cell
        Count a species' presence-only records once per cell.
    """

    start: Annotated[str, BeforeValidator(str)] | None = None
    end: Annotated[str, BeforeValidator(str)] | None = None
    months: Several[int | str] | None = None
    max_precision_m: Positive | None = None
    where: dict[str, object] = {}
    thin_km: Positive | None = None
    one_per_cell: bool = True


class RecordsSection(PointsSection, FilterSection):
    """Where species were found.

    Parameters
    ----------
    species
        The column of names, or several columns with one species each.
    name
        The one species of a file that has no column of names.
    response
        A column of presences and absences, counts or measurements; or one for each visit.
    site
        The column of sites. Rows of one site and occasion are repeat visits.
    label
        The name of this source, among several `[[records]]`. By default, its file's.
    presence_only
        Every row is a presence.
    group
        A column that says which species are surveyed alike.
    exact_names
        Keep every spelling of a name apart.
    only
        The species to model. The others still show where people looked.
    leave_out
        Rows of the file to leave out, counted from 1.
    predictors
        Without layers, the columns that are predictors.
    categorical
        The predictors that hold classes.
    """

    species: str | list[str] | None = None
    name: str | None = None
    response: str | list[str] | None = None
    site: str | None = None
    label: str | None = None
    presence_only: bool = False
    group: str | None = None
    exact_names: bool = False
    only: Several[str] | None = None
    leave_out: Several[int] = []
    predictors: Several[str] = []
    categorical: Several[str] = []

    @property
    def all_predictors(self) -> list[str]:
        # A categorical predictor may be listed twice, and then goes by its spelling there.
        return list({name.casefold(): name for name in self.predictors + self.categorical}.values())


class ShapesSection(Section):
    """A vector file, or some of its shapes.

    Parameters
    ----------
    file
        A shapefile, GeoPackage or GeoJSON.
    where
        Keep the shapes with these values.
    layer
        A GeoPackage's layer.
    """

    file: str
    where: dict[str, object] | None = None
    layer: str | None = None


class DerivedSection(Section):
    """A predictor made from a layer.

    Parameters
    ----------
    source
        A layer's name, or another such table. By default, this entry's name.
    statistic
        What to measure.
    value
        A class, or several that count as one.
    radius_km
        One radius or, in a chain or a multiscale model, several to choose from.
    """

    source: Annotated[Any, BeforeValidator(lambda given: _derived_source(given))] = None
    statistic: Annotated[
        Literal[
            "mean", "sum", "sd", "min", "max", "cover", "density", "gaussian", "exponential",
            "distance", "patch-area", "patch-compactness",
            "cell-mean", "cell-sum", "cell-sd", "cell-min", "cell-max", "cell-cover",
        ],
        Word,
    ] = "mean"  # fmt: skip
    value: Several[int] | None = None
    radius_km: Radii | None = None

    def build(self, name: str, radii_km: list[float] | None = None) -> Derivation | Scales:
        """Focal statistics are `Scales`, at `radii_km` if they give no radius of their own."""
        with refusals_in(f"The derived predictor {name!r}"):
            if self.statistic.startswith(("distance", "patch-", "cell-")):
                return self._spec(name, name)
            radii = self.radius_km or radii_km or [0.0]
            return Scales(self._source(name), radii, self.statistic, value=self.value, label=name)

    def single(self, name: str) -> Derivation:
        """At one radius, as a layer must be."""
        with refusals_in(f"The derived layer {name!r}"):
            return self._spec(name, name)

    def _source(self, name: str) -> str | Derivation:
        inner = self.source
        return inner._spec(name, None) if isinstance(inner, DerivedSection) else inner or name

    def _spec(self, name: str, label: str | None) -> Derivation:
        source, (kind, _, measure) = self._source(name), self.statistic.partition("-")
        if kind not in ("distance", "patch", "cell"):
            radius, *others = self.radius_km or [0.0]
            if others:
                raise InputError(
                    "it takes one radius. To have the best of several chosen, give them to a "
                    'model of kind = "multiscale" or to a level of a chain.'
                )
            return Focal(source, radius, kind, value=self.value, label=label)
        if self.radius_km is not None:
            raise InputError(
                f"{self.statistic!r} takes no radius. For its mean around each cell, make it the "
                f'source of another: source = {{ source = "...", statistic = "{self.statistic}" }}.'
            )
        if kind == "distance":
            return Distance(source, value=self.value, label=label)
        maker = Patch if kind == "patch" else Aggregate
        return maker(source, measure, value=self.value, label=label)


def _derived_source(given: object) -> "str | DerivedSection":
    return DerivedSection.model_validate(given) if isinstance(given, dict) else str(given)


class RastersSection(Section):
    """Rasters, and what they do not say of their own values.

    Parameters
    ----------
    rescale
        For a layer, a factor, or a factor and an offset: `{ bio1 = [0.1, -273.15] }`.
    nodata
        For a layer, further values that mean no data.
    confirm
        Layers whose values are not to be questioned.
    """

    files: Several[str] = []
    rescale: Rescaling = {}
    nodata: dict[str, Several[float]] = {}
    confirm: Several[str] = []


class LayersSection(RastersSection):
    """Maps of the environment.

    Parameters
    ----------
    files
        Rasters, folders and patterns such as `climate/*.tif`.
    shapes
        Vector files as layers.
    derived
        Predictors made from other layers.
    categorical
        The layers that hold classes.
    continuous
        Layers with class labels that are quantities all the same.
    use
        The layers to use. By default, all.
    crs
        For files that state none. By default, the records'.
    titles, units
        For a layer, its full name or its units, as figures should show them.
    extent
        West, south, east and north, in the layers' units.
    within
        The study area: a vector file, or a polygon's corners in the layers' units.
    cell_size
        The cells' side, in the layers' units.
    time
        The year that present maps show. By default, the latest record's.
    lookback_months
        Dated layers are averaged over these months before a record.
    dated_names
        Whether rain_2001 and rain_2002 are one layer that changes.
    """

    files: Several[str]
    shapes: dict[str, Annotated[ShapesSection, or_just("file")]] = {}
    derived: dict[str, DerivedSection] = {}
    categorical: Several[str] = []
    continuous: Several[str] = []
    use: Several[str] | None = None
    crs: str | None = None
    titles: dict[str, str] = {}
    units: dict[str, str] = {}
    extent: tuple[float, float, float, float] | None = None
    within: str | Annotated[list[tuple[float, float]], Field(min_length=3)] | None = None
    cell_size: Positive | None = None
    time: float | None = None
    lookback_months: int | None = None
    dated_names: bool = True


class ScenarioSection(RastersSection):
    """Layers that replace the present ones.

    Parameters
    ----------
    files
        The layers that change.
    climate_models
        The files of each climate model.
    sources
        Files for one level of a chain, under its name.
    time
        The year to map. By default, the one in the scenario's name.
    keep_field
        Whether a spatial field stays in this scenario's maps.
    dispersal_km
        New range lies within this distance of the present range.
    barriers
        A vector file of lines or polygons that dispersal must go round.
    after
        An earlier scenario, whose range this one's dispersal starts from.
    """

    climate_models: dict[str, Several[str]] = {}
    sources: dict[str, Several[str]] = {}
    time: float | None = None
    keep_field: bool = True
    dispersal_km: float | None = Field(None, ge=0)
    barriers: str | None = None
    after: str | None = None

    def members(self, name: str) -> dict[str, list[str]]:
        """Each climate model's files, under the name that its maps get."""
        return {f"{name} {model}": files for model, files in self.climate_models.items()}


class BackgroundSection(PointsSection):
    """The points that presence-only records are compared with.

    Parameters
    ----------
    file
        Your own random points of the study area. Needed without layers.
    method
        Choose target-group only if the species share a sampling bias.
    size
        How many points to draw, up to 5 million.
    bias
        A raster of relative sampling effort to draw by.
    within
        A vector file whose shapes hold every point.
    buffer_km
        Keep points this close to a presence.
    """

    file: str | None = None  # type: ignore[assignment]
    method: Annotated[Literal["random", "target-group"], Word] = "random"
    size: int = Background.size
    bias: str | None = None
    within: str | None = None
    buffer_km: Positive | None = None


@keys_of(Screening)
class ScreeningSection(Section):
    """Which predictors and rows to drop before fitting."""

    def build(self) -> Screening:
        return Screening(**arguments(self, Screening))


WRITTEN_AS[Screening] = ScreeningSection
