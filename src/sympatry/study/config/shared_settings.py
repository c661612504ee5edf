"""The sections of a study that hold for all its models and analyses."""

from typing import Annotated, Literal

from pydantic import Field

from sympatry.analysis.totals import Totals
from sympatry.evaluate.folds import Validation
from sympatry.study.config.data_sections import (
    BackgroundSection,
    LayersSection,
    PointsSection,
    RecordsSection,
    ScenarioSection,
    ScreeningSection,
    ShapesSection,
)
from sympatry.study.config.section import (
    Positive,
    Section,
    Several,
    Word,
    arguments,
    keys_of,
    or_just,
)


@keys_of(Validation)
class ValidationSection(Section):
    """How models are scored on records that they have not seen.

    Parameters
    ----------
    method
        By default, square blocks of the map are held out in turn.
    """

    method: Annotated[Literal["blocks", "kmeans", "random", "column", "none"], Word] | None = None
    column: str | None = None

    def build(self) -> Validation:
        method = self.method or ("column" if self.column else "blocks")
        return Validation(**arguments(self, Validation, method=method))


class UncertaintySection(Section):
    """The refits that give maps their standard errors.

    Parameters
    ----------
    method
        Which refits give the standard errors.
    replicates
        The number of bootstrap refits.
    """

    method: Annotated[Literal["auto", "folds", "bootstrap", "none"], Word] = "auto"
    replicates: int = Field(default=20, ge=2, le=1000)


class RangeSection(Section):
    """How suitability becomes a range.

    Parameters
    ----------
    threshold
        The threshold that draws the range, by name or as a number.
    within
        A vector file of the accessible area. There is no range beyond it.
    within_km
        There is no range further than this from one of the species' records.
    elevation
        The layer of elevation, for the range's shift, if its name is not a usual one.
    """

    threshold: Annotated[Literal["maxsss", "minimum-presence", "10th-percentile"], Word] | float = (
        "maxsss"
    )
    within: str | None = None
    within_km: Positive | None = None
    elevation: str | None = None


class RegionsSection(ShapesSection):
    """Polygons to give areas for, such as protected areas. They may overlap.

    Parameters
    ----------
    file
        The vector file.
    name
        The column of names. Features that share a name are one region.
    where
        Keep the features with these values in these columns.
    layer
        The layer of a file that has several.
    """

    name: str | None = None


@keys_of(Totals)
class TotalsSection(Section):
    """Totals of counts or occupied area, with intervals. A study with regions has them anyway."""


class TestSection(RecordsSection):
    """A survey that no model sees, to score them all on. It is read as the records are."""


class MapsSection(Section):
    """The maps that a run writes.

    Parameters
    ----------
    write
        Whether to write maps.
    skip
        Kinds of map to leave out.
    """

    write: bool = True
    skip: Several[str] = []


class ReportSection(Section):
    """The report and its figures.

    Parameters
    ----------
    title
        The report's heading.
    exact_places
        Draw each record where it is, and not as a coarse cell.
    simulated
        Say at the top that the data are not real.
    figures
        "all", "none", or the species to draw in full. "auto" gives over 6 species only their
        response curves.
    formats
        The formats of the figures' files.
    outlines
        Vector files to draw on every map, in a list or by label.
    """

    title: str | None = None
    exact_places: bool = False
    simulated: bool = False
    figures: Literal["auto", "all", "none"] | Several[str] = "auto"
    formats: Several[Annotated[Literal["svg", "png", "pdf"], Word]] = ["svg"]
    outlines: dict[str, str] | Several[str] = []


class SharedSettings(Section):
    seed: int = Field(default=1, ge=0, lt=2**32)
    records: RecordsSection | None = None
    layers: LayersSection | None = None
    scenarios: dict[str, Annotated[ScenarioSection, or_just("files")]] = {}
    background: BackgroundSection = BackgroundSection()
    sites: PointsSection | None = None
    screening: ScreeningSection = ScreeningSection()
    validation: ValidationSection = ValidationSection()
    uncertainty: UncertaintySection = UncertaintySection()
    test: TestSection | None = None
    range: RangeSection = RangeSection()
    regions: RegionsSection | None = None
    totals: TotalsSection | None = None
    maps: MapsSection = MapsSection()
    report: ReportSection = ReportSection()
