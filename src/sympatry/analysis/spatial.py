"""Checks of fitted models in space: residuals, the stability of effects, and meshes."""

import hashlib
import time
from dataclasses import asdict, dataclass, replace
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS
from sklearn.base import BaseEstimator, clone

from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import Floats, reproject
from sympatry.core.tables import SIGNIFICANT, Tables
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Cells, Environment
from sympatry.data.rasters.grid import Grid
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.autocorrelation import Moran, fit_variogram, morans_i, variogram
from sympatry.evaluate.folds import Validation
from sympatry.inla import INLA
from sympatry.inla.latent.terms import as_terms
from sympatry.models import SDM, Model, cross_validate
from sympatry.models.base import fitted, require_records
from sympatry.models.repeat_visits import representative
from sympatry.models.validation import fold_count, training_scores

CRITERIA = ("waic", "dic", "lcpo", "lcpo_robust")
_FIELD_CELLS = 250  # along the longer side


@dataclass(frozen=True)
class Diagnostics:
    """How residuals are examined. See `morans_i` and `variogram`."""

    neighbours: int = 8
    within_km: float | None = None
    variogram_km: float | None = None
    variogram_bins: int = 15

    def moran(self, values: Floats, places: Floats) -> Moran:
        return morans_i(values, places, self.neighbours, self.within_km)

    def tables(self, model: Model, survey: Survey, species: str) -> Tables:
        """The tables spatial_residuals, of one row, and spatial_variograms."""
        values, places = residuals(model, survey, species)
        test = self.moran(values, places)
        classes = variogram(values, places, self.variogram_km, self.variogram_bins, survey.seed)
        found = asdict(test) | {"range_km": np.nan}
        # A curve always fits something, but without autocorrelation its range means nothing.
        if test.p < SIGNIFICANT and len(classes.dropna()) >= 4:
            curve = fit_variogram(classes)
            classes["fitted"] = curve.at(classes["distance_km"])
            found["range_km"] = curve.range_km if curve.bounded else np.nan
        summary = pd.DataFrame([found]).rename(columns={"i": "morans_i"})
        return {"spatial_residuals": summary, "spatial_variograms": classes}


def residuals(model: Model, survey: Survey, species: str) -> tuple[Floats, Floats]:
    """What was recorded less what the model expects, at its training rows, and their places in km.

    A suitability that is no expected value, as from presence-only records, is first turned into
    one by isotonic regression on the same rows.
    """
    core = estimator_of(model)
    if _hides_effort(core):
        raise FitError("Its predictions leave out sampling effort, so its residuals would show it.")
    sample = (
        model.training_sample(survey) if is_one_estimator(model) else model.sample(survey, species)
    )
    expected, places = model.expected(sample, species), sample.points.km
    observed = sample.response
    if trials := getattr(core, "trials", None):
        expected = expected * sample.points.values([trials])[trials]
    known = np.isfinite(expected) & np.isfinite(places).all(axis=1)
    observed, expected = observed[known], expected[known].astype(np.float64)
    if sample.kind == "presence" or not hasattr(core, "family_"):
        from sklearn.isotonic import IsotonicRegression

        expected = IsotonicRegression().fit_transform(expected, observed)
    return observed - expected, places[known]


def standardised_effects(model: SDM) -> pd.DataFrame:
    """Effects of one sd of each term. `sign` is 1 or -1 if the 95% interval is clear of 0."""
    effects = model.estimator_.tables()["effects"]
    return _standardised(effects, effects["scale"])


def restricted_effects(model: SDM, survey: Survey) -> pd.DataFrame:
    """`standardised_effects` of a refit to the rows within the presences' bounding box.

    The predictors and their sds stay those of the whole fit, so that only the rows differ.
    """
    sample, (table, _) = model.training_sample(survey), model.training_table(survey)
    if not sample.has_absences or not (inside := _in_presences_range(sample)).any():
        raise FitError("Its response has no presences and absences to bound a range.")
    require_records(sample.take(inside), model.species_[0])
    whole = model.estimator_.tables()["effects"]
    try:
        refit = clone(model.estimator_).fit(table[inside], sample.response[inside])
    except InputError as fault:  # the settings suited all the rows, so these rows are at fault
        raise FitError(str(fault)) from None
    part = refit.tables()["effects"]
    keys = [key for key in ("term", "occasion") if key in whole]
    part = part.drop(columns="scale").merge(whole[[*keys, "scale"]])
    # Where a class is lost, the reference class may have changed with it.
    lost = set(whole["term"]) - set(part["term"])
    unlike = tuple(term.partition("[")[0] + "[" for term in lost)
    part = part[~part["term"].str.startswith(unlike)]
    return _standardised(part, part["scale"]).assign(share=inside.mean())


def comparable_criteria(model: SDM, survey: Survey) -> pd.DataFrame:
    """One row of WAIC, DIC and LCPO. Only rows with the same `data` may be compared."""
    sample, criteria = model.training_sample(survey), model.estimator_.criteria_
    # A density and a probability are in different units, even of the same numbers.
    family = estimator_of(model).family_
    measure = family if family.startswith("hurdle_gamma") else family in ("gaussian", "gamma")
    rows = sample.points.ids.tobytes() + sample.response.tobytes() + str(measure).encode()
    found = {"data": "d" + hashlib.sha256(rows).hexdigest()[:8], "rows": len(sample)}
    return pd.DataFrame([found | {name: criteria[name] for name in CRITERIA if name in criteria}])


def mesh_trial(
    model: SDM,
    survey: Survey,
    species: str,
    max_edge: float,
    validation: Validation,
    diagnostics: Diagnostics,
) -> dict[str, float]:
    """How an INLA model does with edges of `max_edge` km. `seconds` is the CPU time of one fit."""
    trial, found = _with_edge(model, max_edge), dict[str, float]()
    if fold_count(survey, validation):
        scores = cross_validate(trial, replace(survey), species=species, validation=validation)
        held_out = {row.metric: row for row in scores.metrics.itertuples()}
        for name in {"auc", "cor"} & set(held_out):
            found |= {name: held_out[name].value, f"{name}_sd": held_out[name].sd}
    if not found:
        fitted(trial, replace(survey), species)  # so that loading the code is not timed
    own, start = replace(survey), time.thread_time()
    fit = fitted(trial, own, species)
    seconds = time.thread_time() - start
    if training := training_scores(fit.calibrate(own), own):
        found["training_auc"] = training["metrics"]["value"].iloc[0]
    estimator = fit.estimator_
    if not _hides_effort(estimator):
        test = diagnostics.moran(*residuals(fit, own, species))
        found |= {"morans_i": test.i, "p": test.p}
    name, mesh = next(iter(estimator.meshes_.items()))
    found |= {"waic": estimator.criteria_["waic"], "seconds": seconds}
    found["range_km"] = estimator.hyperparameters_.loc[f"{name}.range", "mean"]
    return {"max_edge": max_edge, "nodes": len(mesh.nodes), **dict(sorted(found.items()))}


def is_one_estimator(model: Model) -> TypeGuard[SDM]:
    return model.needs().estimator is not None


def estimator_of(model: Model) -> BaseEstimator:
    """That of a model which is one estimator, fitted if it is. Otherwise None."""
    return representative(getattr(model, "estimator_", model.needs().estimator))


def has_field(model: Model) -> bool:
    """Whether it is one fit with a Matérn field."""
    estimator: BaseEstimator = model.needs().estimator
    return hasattr(estimator, "fields") and bool(estimator.fields())


def triangles(estimator: INLA, crs: CRS | None) -> pd.DataFrame:
    """The corners of each triangle of the first field's mesh, in the records' own system."""
    if (mesh := next(iter(estimator.meshes_.values()), None)) is None:
        return pd.DataFrame()
    x, y = mesh.nodes.T
    if crs is not None and mesh.lonlat:
        x, y = reproject(x, y, crs.geodetic_crs, crs)
    elif crs is not None:
        x, y = mesh.nodes.T * 1000 / crs.axis_info[0].unit_conversion_factor
    corners = np.column_stack([x, y])[mesh.triangles].reshape(-1, 6)
    return pd.DataFrame(corners, columns=["x1", "y1", "x2", "y2", "x3", "y3"])


def field_occasions(model: SDM, survey: Survey) -> list[float | None]:
    """When a fitted INLA's mapped field differs: [None] if it never does, [] if it has none."""
    table = model.training_table(survey)[0]
    if "field" not in model.estimator_.predict_maps(table[:1]):
        return []
    if model.needs().by_occasion:
        return np.unique(table.index.get_level_values("time")).tolist()
    return [None]


def field_around_sites(model: SDM, survey: Survey, occasion: float | None) -> Layers:
    """The field's mean over the sites' bounding box, for a study that has no layers to map on."""
    points, (table, _) = survey.points, model.training_table(survey)
    corners = np.array([[edge(points.x), edge(points.y)] for edge in (np.nanmin, np.nanmax)])
    cell = float(np.ptp(corners, axis=0).max()) / _FIELD_CELLS
    grid = Grid.from_bounds(tuple(np.r_[corners[0] - cell, corners[1] + cell]), cell, points.crs)
    places = Cells(grid, Environment(time=occasion)).table([])[1].index
    # The field does not depend on the predictors, so any row's will do.
    anywhere = table.iloc[np.zeros(len(places), dtype=np.intp)].set_axis(places)
    field = model.estimator_.predict_maps(anywhere)["field"]
    return Layers.from_arrays({"field": field.reshape(grid.shape)}, grid)


def _hides_effort(estimator: BaseEstimator) -> bool:
    """Whether a fitted estimator's predictions lack a term. A presence-only offset is effort."""
    if not hasattr(estimator, "effects_"):
        return False
    return bool(estimator.effort or (estimator.offset and estimator.family_ == "lgcp"))


def _with_edge(model: SDM, max_edge: float) -> SDM:
    estimator = estimator_of(model)
    fields = {n: replace(f, mesh=None, max_edge=max_edge) for n, f in estimator.fields().items()}
    return clone(model).set_params(estimator__terms=as_terms(estimator.terms) | fields)


def _standardised(effects: pd.DataFrame, scales: pd.Series) -> pd.DataFrame:
    table = effects[["mean", "lower", "upper"]].mul(scales, axis=0)
    table["sign"] = (table["lower"] > 0).astype(int) - (table["upper"] < 0)
    table = pd.concat([effects.filter(["term", "occasion"]), table], axis=1)
    return table[~table["term"].str.fullmatch(r"(\w+\.)?intercept")].reset_index(drop=True)


def _in_presences_range(sample: Sample) -> NDArray[np.bool_]:
    points, present = sample.points, sample.present
    x, y = points.x, points.y
    if points.crs is not None and points.crs.is_geographic:
        # Count longitudes from the widest gap among the presences, wherever the date line is.
        around = np.sort(x[present] % 360)
        gaps = np.diff(around, prepend=around[-1] - 360)
        x = (x % 360 - around[gaps.argmax()]) % 360
    sides = [(along >= along[present].min()) & (along <= along[present].max()) for along in (x, y)]
    return sides[0] & sides[1]
