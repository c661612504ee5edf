"""Whether layers explain a species better than layers of the same pattern that cannot bear on it.

Smooth layers can describe any compact patch, and held-out blocks beside it don't show that up. So
a small model is fitted to the real layers, and then to copies that were shifted and turned.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats, tangent_axes
from sympatry.data.places import Predictor, scramble
from sympatry.data.survey import Sample
from sympatry.evaluate.folds import MIN_PRESENCES

Rows = NDArray[np.intp]
Singles = NDArray[np.float32]

MIN_PLACES = 20
# These bound the cost, whatever the size of the layers and of the records.
_MOST_PLACES, _MOST_ROWS, _MOST_TERMS, _MOST_CLASSES = 10_000, 1200, 24, 12
_COPIES, _ROUNDS, _CLEAR_FAILURE = 40, 5, 10
_NEWTON_STEPS, _SETTLED = 12, 1e-3
_CLUSTER_SHARE = 0.05  # of the study area's length


def null_p(sample: Sample, predictors: Sequence[Predictor], seed: int) -> float:
    """The share of displaced copies of the predictors that fit as well as the real ones.

    The real ones count as a copy. Further copies are drawn only while the answer is in doubt.
    Raises `FitError`, with the reason, if the test cannot be made.
    """
    complete, table = sample.points.table(predictors)
    sample = sample.take(complete)
    _require_testable(sample)
    found, available = _chosen_rows(sample, seed)
    used = np.concatenate([found, available])
    km, terms = sample.points.km, _terms(table.iloc[used])
    places = KDTree(km[available])
    # Even steps through the tree's order spread the rows evenly, which steadies the gains.
    spread = places.indices[np.unique(np.arange(_MOST_ROWS) * places.n // _MOST_ROWS)]
    rows = np.concatenate([np.arange(len(found)), len(found) + spread])
    weights = _amounts(sample)[found] * _declustering(km[found], places.data[spread])
    copies = _Copies(km[used[rows]], km[found], places, seed)

    real = _gain(terms[rows], weights)
    drawn, as_good = 1, 1
    for _ in range(_ROUNDS):
        sources = len(found) + copies.draw(_COPIES - drawn % _COPIES)
        drawn += len(sources)
        as_good += sum(_gain(terms[own], weights) >= real for own in sources)
        if as_good == 1 or as_good > _CLEAR_FAILURE:
            break
    return as_good / drawn


def _require_testable(sample: Sample) -> None:
    if sample.support < MIN_PRESENCES:
        raise FitError(
            f"it needs {MIN_PRESENCES} presences with data, and there are {sample.support}."
        )
    if np.isnan(sample.points.x).any():
        raise FitError("it needs the coordinates of every record and background point.")
    if np.ptp(sample.response) == 0:
        raise FitError("the same was recorded everywhere.")
    if (places := len(np.unique(sample.points.sites[_is_available(sample)]))) < MIN_PLACES:
        raise FitError(f"it needs {MIN_PLACES} sites or background points, and there are {places}.")


def _is_available(sample: Sample) -> NDArray[np.bool_]:
    return ~sample.present if sample.kind == "presence" else sample.is_record


def _amounts(sample: Sample) -> Floats:
    """How much each row speaks for the species. No one large count or measurement may decide."""
    if sample.kind == "continuous":
        return np.searchsorted(np.sort(sample.response), sample.response).astype(np.float64)
    return np.sqrt(sample.response)


def _chosen_rows(sample: Sample, seed: int) -> tuple[Rows, Rows]:
    """Where it was found and where it could have been, by lot and whatever the file's order."""
    order = np.lexsort([sample.response, scramble(sample.points.sites + np.uint64(seed))])
    found, available = order[_amounts(sample)[order] > 0], order[_is_available(sample)[order]]
    return found[:_MOST_ROWS], available[:_MOST_PLACES]


def _declustering(found_km: Floats, available_km: Floats) -> Floats:
    """Less weight for records in a cluster, which any smooth layer can single out."""
    reach = _CLUSTER_SHARE * np.ptp(available_km, axis=0).max()
    records, places = (
        np.exp(-0.5 * cdist(found_km, others, "sqeuclidean").astype(np.float32) / reach**2).sum(1)
        for others in (found_km, available_km)
    )
    return np.sqrt((places + 1) / records)


def _terms(table: pd.DataFrame) -> Singles:
    """A line and a parabola in each predictor's normal scores, or an indicator of each class."""
    terms = []
    for _, column in table.items():
        values = column.array.codes if column.dtype == "category" else column.to_numpy()
        _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            continue
        if column.dtype == "category":
            commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
            terms += [2.0 * (positions == code) for code in commonest]
        else:
            scores = ndtri((counts.cumsum() - counts / 2) / len(values))[positions]
            terms += [scores, scores**2 / np.sqrt(2)]
    if not terms:
        raise FitError("no predictor varies from place to place.")
    return np.column_stack(terms).astype(np.float32)


class _Copies:
    """The layers, moved as one rigid sheet: turned, maybe mirrored, and shifted.

    Each copy brings a random place of the study area under the middle of the records. Beyond a
    coast or an edge, it has the values of the nearest place. Wrapping round would leave seams,
    which make copies rougher than the real layers, and so too easy to beat.
    """

    def __init__(self, km: Floats, found_km: Floats, places: KDTree, seed: int) -> None:
        self.places, self.rng = places, np.random.default_rng(seed)
        self.on_globe = km.shape[1] == 3
        self.local = km @ tangent_axes(found_km) if self.on_globe else km - found_km.mean(axis=0)

    def draw(self, count: int) -> Rows:
        """For each copy and row, the available place whose values it gets."""
        moved = np.stack([self._moved() for _ in range(count)])
        return self.places.query(moved)[1]

    def _moved(self) -> Floats:
        target = self.places.data[self.rng.integers(self.places.n)]
        angle, side = self.rng.uniform(0, 2 * np.pi), self.rng.choice([-1, 1])
        turn = np.eye(len(target))
        turn[:2, :2] = [np.cos(angle), np.sin(angle)], [-side * np.sin(angle), side * np.cos(angle)]
        if self.on_globe:
            return self.local @ (turn @ tangent_axes(target[None]).T)
        return self.local @ turn + target


def _gain(terms: Singles, weights: Floats) -> float:
    """The gain of a ridge-penalised MaxEnt, by Newton's method.

    `terms` is (rows, terms). The first rows are the records, one for each of `weights`.
    The GLM's solver would do, but every study of MaxEnt would then have to compile it.
    """
    records, available = len(weights), len(terms) - len(weights)
    shares = (weights / weights.sum()).astype(np.float32)
    # The records are available too, which keeps the gain finite.
    prior = np.concatenate([0.02 * shares, np.full(available, 0.98 / available, np.float32)])
    at_records = shares @ terms[:records]
    strongest = np.argsort(-np.abs(prior @ terms - at_records))[:_MOST_TERMS]
    design = terms.T[strongest] - at_records[strongest, None]
    ridge = np.eye(len(design), dtype=np.float32) / records
    beta: np.ndarray = np.zeros(len(design), np.float32)
    gain, fitted, stride = 0.0, prior, 1.0
    for _ in range(_NEWTON_STEPS):
        mean, rooted = design @ fitted, design * np.sqrt(fitted)
        slope = mean + beta / records
        step = np.linalg.solve(rooted @ rooted.T - np.outer(mean, mean) + ridge, slope)
        if slope @ step < _SETTLED:
            break
        trial = beta - stride * step
        # Clipping spares overflow, and the slowness of numbers that are all but zero.
        odds = prior * np.exp(np.clip(trial @ design, -30, 30))
        if (reached := float(-np.log(odds.sum()) - trial @ trial / (2 * records))) >= gain:
            beta, gain, fitted, stride = trial, reached, odds / odds.sum(), 1.0
        else:
            stride /= 3
    return gain
