"""Response curves and permutation importance, for any model of one species."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS

from sympatry.data.places import Environment, Places, Points, Predictor
from sympatry.data.survey import Sample
from sympatry.evaluate.importance import permutation_importance, response_curves
from sympatry.evaluate.metrics import Values
from sympatry.evaluate.novelty import Novelty
from sympatry.maps.projection import Mappable, interval_factor

REFIT_STRIDE = 3  # a refit is asked at every third step of a curve, the last among them
_FEWEST_REFITS = 3
_MADE_UP_SITES = 2000


class FoldCurves(Protocol):
    """What is needed of `Scores`."""

    @property
    def fold_curves(self) -> pd.DataFrame: ...


def curves_of(
    model: Mappable, predictors: Sequence[Predictor], sample: Sample, stride: int = 1
) -> pd.DataFrame:
    """Rows of the "response_curves" table, at the presences of a sample."""
    if not predictors:
        return pd.DataFrame()
    sample, table = _complete(sample, predictors)
    present = (
        sample.present
        if sample.has_absences and sample.support
        else np.ones(len(sample), dtype=bool)
    )
    curves = response_curves(partial(predict_altered, model, sample.points), table, present, stride)
    return curves.assign(species=model.species_[0])


def curves_without_records(model: Mappable, spread: Novelty, crs: CRS | None) -> pd.DataFrame:
    """For a model that was saved with no curves, but with the `spread` of each predictor.

    Sites are made up from that, and some are drawn by their suitability to stand in for presences.
    """
    rng, columns = np.random.default_rng(1), dict[str, object]()
    for name, values in spread.quantiles.items():
        columns[name] = rng.permutation(np.quantile(values, np.linspace(0, 1, _MADE_UP_SITES)))
    for name, classes in spread.classes.items():
        columns[name] = pd.Categorical(rng.choice(np.array(classes), _MADE_UP_SITES))
    table, nowhere = pd.DataFrame(columns), np.zeros(_MADE_UP_SITES)
    predict = partial(predict_altered, model, Points(nowhere, nowhere, crs, Environment()))
    values = predict(table, np.arange(len(table)))
    present = rng.random(len(table)) * np.ptp(values) <= values - values.min()
    curves = response_curves(predict, table, present).drop(columns="records")
    return curves.assign(species=model.species_[0])


def importance_of(
    model: Mappable, predictors: Sequence[Predictor], sample: Sample, seed: int
) -> pd.DataFrame:
    """Rows of the "importance" table, from shuffling each predictor within a sample."""
    if not predictors:
        return pd.DataFrame()
    sample, table = _complete(sample, predictors)
    ranks = sample.has_absences and not sample.present.all()
    permutation = permutation_importance(
        partial(predict_altered, model, sample.points), table, sample.response, ranks, seed
    )
    return importance_rows(permutation.to_frame("permutation"))


def with_bands(curves: pd.DataFrame, refits: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Curves with a 95% interval, from those of the refits without each fold.

    It is the grouped jackknife's, over the refits that kept the predictor, if there are three.
    """
    keys = [*by, "predictor", "category"]
    refits = refits.assign(step=REFIT_STRIDE * refits.groupby([*keys, "fold"]).cumcount())
    spread = refits.groupby([*keys, "step"])["suitability"].agg(["std", "count"])
    spread = spread[spread["count"] >= _FEWEST_REFITS]
    reach = spread["std"] * interval_factor(spread["count"], False)
    steps = curves[keys].assign(step=curves.groupby(keys).cumcount())
    known = steps.join(reach.rename("reach"), on=[*keys, "step"])["reach"]
    # Every curve has a figure at both its ends or at none, so none is filled from its neighbour.
    filled = known.interpolate().where(known.groupby([steps[key] for key in keys]).transform("any"))
    values = curves["suitability"]
    ends = values.groupby([curves[key] for key in by])
    floor = np.where(ends.transform("min") >= 0, 0, -np.inf)
    ceiling = np.where((floor == 0) & (ends.transform("max") <= 1), 1, np.inf)
    return curves.assign(
        lower=np.maximum(values - filled, floor), upper=np.minimum(values + filled, ceiling)
    )


def _complete(sample: Sample, predictors: Sequence[Predictor]) -> tuple[Sample, pd.DataFrame]:
    complete, table = sample.points.table(predictors)
    return sample.take(complete), table


def predict_altered(
    model: Mappable, points: Places, altered: pd.DataFrame, rows: NDArray[np.intp]
) -> Values:
    """Suitability at `points[rows]`, were their predictors those of `altered`."""
    time = None if points.time is None else points.time[rows]
    imagined = Points(points.x[rows], points.y[rows], points.crs, Environment(), time, altered)
    return model.suitability(imagined)[model.species_[0]]


def importance_rows(measures: pd.DataFrame) -> pd.DataFrame:
    """A table of predictors by measures, in the long form of the "importance" table."""
    return measures.rename_axis("predictor").reset_index().melt("predictor", var_name="measure")
