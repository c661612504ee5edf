"""What users do with any fitted model: predict, map, draw and save it."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from pyproj import CRS
from sklearn.utils.validation import check_is_fitted

from sympatry.core import notebook, storage
from sympatry.core.errors import InputError, require_choice
from sympatry.core.files import PathLike
from sympatry.core.wording import with_units
from sympatry.data.layers.layers import Layers
from sympatry.data.outlines import Outlines
from sympatry.data.places import PRESENT, Environment, Places
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.legends import Legend
from sympatry.data.records.records import Records
from sympatry.data.sites import as_points
from sympatry.evaluate.metrics import MAXSSS
from sympatry.maps.outputs import WholeMap
from sympatry.maps.projection import Mappable
from sympatry.models.explain import FoldCurves, curves_without_records, with_bands
from sympatry.models.training_layers import TrainingLayers

if TYPE_CHECKING:
    import xarray as xr

    from sympatry.plot.style import Drawn, Target


class Predicting(Mappable):
    """The half of `Model` that faces users. A kind of model need override none of it."""

    crs_: CRS | None
    # A fit within another model has none of these, unless it is calibrated too.
    thresholds_: dict[str, dict[str, float]] = {}  # noqa: RUF012
    trained_on_: TrainingLayers | None = None
    responses_: pd.DataFrame | None = None

    @abstractmethod
    def layer_names(self) -> list[str]: ...

    @kept_open()
    def predict(
        self,
        sites: pd.DataFrame | Records | Places,
        layers: Layers | Environment | None = None,
        confirm: Collection[str] = (),
    ) -> pd.DataFrame:
        """Suitability at sites, a column per species, NaN where a predictor has no data.

        Sites are a GeoDataFrame of points or `Records`, in any reference system, or a table with
        columns `x` and `y` in the layers' own (and `time`, if it matters). Without layers they
        have a column for each predictor. Layers that seem to be in other units than in the fit are
        refused, unless they are named in `confirm`.
        """
        places, index = self._places(sites, layers, confirm)
        return pd.DataFrame(self.suitability(places), index)

    def predict_map(
        self,
        layers: Layers | Environment,
        kind: str = "suitability",
        threads: int | None = None,
        confirm: Collection[str] = (),
    ) -> "xr.DataArray":
        """One kind of map in memory, by species, y and x, with its CRS and NaN for no data."""
        return WholeMap(self, self._environment(layers, confirm), kind).array(threads)

    def write_map(
        self,
        layers: Layers | Environment,
        path: PathLike,
        kind: str = "suitability",
        threads: int | None = None,
        confirm: Collection[str] = (),
    ) -> Path:
        """Write one kind of map as a GeoTIFF with a band per species, in bounded memory."""
        return WholeMap(self, self._environment(layers, confirm), kind).write(path, threads)

    def plot(
        self,
        layers: Layers | Environment,
        kind: str = "suitability",
        *,
        scenarios: Mapping[str, Layers | Environment] | None = None,
        species: str | None = None,
        records: Records | None = None,
        outlines: Outlines = None,
        confirm: Collection[str] = (),
        ax: "Target" = None,
    ) -> "Drawn":
        """Draw one kind of map for each species, with any `records` at their exact places.

        With `scenarios`, by name, draw one species' present, each scenario and its change in range.
        """
        from sympatry.maps.figures import model_maps
        from sympatry.plot.style import shown

        given = {PRESENT: layers, **{str(name): own for name, own in (scenarios or {}).items()}}
        dates = {name: self._environment(own, confirm) for name, own in given.items()}
        figure = model_maps(self, dates, kind, self._named(species), records, outlines, ax)
        return shown(figure, ax)

    def plot_responses(
        self, scores: FoldCurves | None = None, *, species: str | None = None, ax: "Target" = None
    ) -> "Drawn":
        """Draw the response curves, the steepest first. `cross_validate`'s scores add intervals."""
        from sympatry.plot.responses import fitted_curves
        from sympatry.plot.style import shown

        names = self._named(species)
        curves = self.responses_
        if curves is None and (spread := getattr(self, "novelty_", None)):
            curves = curves_without_records(self, spread, self.crs_)
        if curves is None or curves.empty:
            raise InputError(
                "This model has no response curves. A fixed map has none, nor has an ensemble "
                "with a member that nests other models. A model of several parts that was saved "
                "by sympatry 0.1 must be fitted again."
            )
        curves = curves[curves["species"].isin(names)]
        if scores is not None and len(scores.fold_curves):
            curves = with_bands(curves, scores.fold_curves, ["species"])
        return shown(fitted_curves(curves, self._titles(curves), ax), ax)

    def _titles(self, curves: pd.DataFrame) -> dict[str, str]:
        """Each predictor's full name and units."""
        known = (self.trained_on_ or TrainingLayers()).legends
        legends = {
            str(name): known.get(name, Legend()).completed(name, steps.min(), steps.max())
            for name, steps in curves.groupby("predictor", sort=False)["value"]
        }
        return {name: with_units(own.title or name, own.units) for name, own in legends.items()}

    def _named(self, species: str | None) -> list[str]:
        check_is_fitted(self, "species_")
        if species is not None:
            require_choice("species", species, self.species_)
        return self.species_ if species is None else [species]

    def save(self, path: PathLike) -> None:
        """Save the fitted model, for `sympatry.load` and `sympatry predict`."""
        storage.save(self, path)

    def _repr_html_(self) -> str:
        species = getattr(self, "species_", None)
        facts = {"Fitted": "no"} if species is None else {"Species": ", ".join(species)}
        if self.responses_ is not None and len(self.responses_):
            facts["Predictors"] = ", ".join(self._titles(self.responses_).values())
        rows = [
            {"species": name, "maxSSS threshold": own[MAXSSS]}
            for name, own in self.thresholds_.items()
        ]
        return notebook.summary(repr(self), pd.DataFrame(rows), facts=facts)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _places(
        self,
        sites: pd.DataFrame | Records | Places,
        layers: Layers | Environment | None,
        confirm: Collection[str],
    ) -> tuple[Places, pd.Index]:
        """The sites as places, and the index that their predictions get."""
        if isinstance(sites, Places):
            return sites, pd.RangeIndex(len(sites))
        environment = self._environment(layers, confirm)
        crs = self.crs_ if environment.layers is None else environment.layers.grid.crs
        points = as_points(sites, crs, environment, (self.trained_on_ or TrainingLayers()).legends)
        return points, points.columns.index

    def _environment(
        self, layers: Layers | Environment | None, confirm: Collection[str] = ()
    ) -> Environment:
        check_is_fitted(self, "species_")
        environment = Environment.of(layers)
        if self.trained_on_ is None:
            return environment
        return self.trained_on_.matched(environment, self.layer_names(), confirm)
