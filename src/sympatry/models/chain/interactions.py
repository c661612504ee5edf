"""How a fitted model's response to one predictor depends on another."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from sympatry.core.geo import Floats
from sympatry.core.tables import Tables
from sympatry.data.places import Predictor
from sympatry.data.survey import Sample
from sympatry.evaluate.importance import Change, predicted_under
from sympatry.models.base import Model
from sympatry.models.explain import predict_altered

Pair = tuple[str, str]

LEVELS = {"low": 0.1, "middle": 0.5, "high": 0.9}  # quantiles at the presences
LEAST_STRENGTH = 0.01
_STEPS = np.linspace(0.1, 0.9, 5)
_CURVE_POINTS = 30
_ROWS = 15
_MOST_PREDICTORS = 40
_MOST_OTHER_PAIRS = 3
_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "logistic": lambda values: logit(_shares(values)),
    "cloglog": lambda values: np.log(-np.log1p(-_shares(values))),
    "raw": np.log,
    "identity": np.asarray,
}


def interaction_tables(
    model: Model, predictors: Sequence[Predictor], sample: Sample, upper: str | None
) -> Tables:
    """The strength of each pair's interaction, and curves of those worth a plot.

    Those are all pairs with the `upper` map, and the strongest of the rest.
    """
    probe = _Probe(model, predictors, sample)
    names = sorted(probe.numbers, key=lambda name: name != upper)[:_MOST_PREDICTORS]
    if not (pairs := [(second, first) for first, second in combinations(names, 2)]):
        return {}
    steps = {name: np.quantile(probe.at_presences[name], _STEPS) for name in names}
    surfaces = probe.surfaces(pairs, steps, steps, probe.rows[:1])
    strengths = pd.DataFrame(pairs, columns=["predictor", "given"])
    strengths["strength"] = _strengths(surfaces, model)
    strengths = strengths.sort_values("strength", ascending=False, kind="stable")
    across, fitted = strengths["given"] == upper, strengths["strength"] >= LEAST_STRENGTH
    shown = pd.concat([strengths[across], strengths[fitted & ~across][:_MOST_OTHER_PAIRS]])
    curves = _curves(probe, list(zip(shown["predictor"], shown["given"], strict=True)))
    return {"interactions": strengths[fitted], "interaction_curves": curves}


class _Probe:
    """Asks the model about some presences with two of their predictors changed."""

    def __init__(self, model: Model, predictors: Sequence[Predictor], sample: Sample) -> None:
        complete, self.table = sample.points.table(predictors)
        self.predict = partial(predict_altered, model, sample.points.take(complete))
        found = np.flatnonzero(sample.present[complete] | (not sample.has_absences))
        self.at_presences = self.table.iloc[found]
        self.numbers = [str(name) for name in self.table.select_dtypes("number")]
        ranks = self.predict(self.at_presences, found).argsort()
        self.rows = found[ranks[np.linspace(0.1, 0.9, _ROWS).dot(len(found)).astype(int)]]

    def surfaces(
        self,
        pairs: Sequence[Pair],
        along: dict[str, Floats],
        given: dict[str, Floats],
        rows: NDArray[np.intp],
    ) -> Floats:
        """Mean suitability over `rows`, as (pairs, values of the second, values of the first)."""
        changes: list[Change] = []
        for first, second in pairs:
            x, y = np.meshgrid(along[first], given[second])
            changes.append({first: x.repeat(len(rows)), second: y.repeat(len(rows))})
        found = predicted_under(self.predict, self.table, rows, changes)
        return found.mean(axis=1).reshape(len(pairs), *x.shape)


def _strengths(surfaces: Floats, model: Model) -> Floats:
    """The root mean square of what two main effects leave unexplained, on the link scale.

    Where a model does not say what its link is, it is the one under which some pair adds up best.
    """
    output = getattr(model.needs().estimator, "output", None)
    left = []
    for name in [output] if output in _LINKS else _LINKS:
        with np.errstate(all="ignore"):
            linked = _LINKS[name](surfaces)
        if name == "identity":
            linked = linked / (linked.std() or 1)
        if not np.isnan(linked).any():
            left.append(np.array([_unexplained(surface) for surface in linked]))
    return min(left, key=np.min, default=np.zeros(len(surfaces)))


def _unexplained(values: Floats) -> float:
    # Where the output has reached 0 or 1, the link cannot be recovered from it.
    values = values[np.isfinite(values).all(axis=1)]
    if not values.size:
        return 0.0
    left = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    return float(np.sqrt(np.mean(left**2)))


def _shares(values: Floats) -> Floats:
    return np.where((values > 1 - 1e-9) & (values < 1), 1, values)


def _curves(probe: _Probe, pairs: list[Pair]) -> pd.DataFrame:
    if not pairs:
        return pd.DataFrame()
    ends = {name: np.quantile(probe.table[name], [0.005, 0.995]) for name, _ in pairs}
    along = {name: np.linspace(low, high, _CURVE_POINTS) for name, (low, high) in ends.items()}
    given = {name: np.quantile(probe.at_presences[name], [*LEVELS.values()]) for _, name in pairs}
    surfaces = probe.surfaces(pairs, along, given, probe.rows)
    rows = [
        (first, value, second, level, held, suitability)
        for (first, second), surface in zip(pairs, surfaces, strict=True)
        for level, held, curve in zip(LEVELS, given[second], surface, strict=True)
        for value, suitability in zip(along[first], curve, strict=True)
    ]
    columns = ["predictor", "value", "given", "given_level", "given_value", "suitability"]
    return pd.DataFrame(rows, columns=columns)
