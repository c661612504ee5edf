"""A table as plain numbers on one scale, whatever the predictors' units and skew."""

from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from sympatry.core import geo
from sympatry.core.geo import Floats
from sympatry.core.storage import storable

Matrix = NDArray[np.float32]

SCORES = np.linspace(-3, 3, 49)
MAX_CLASSES = 64  # of one predictor; rarer ones share the effect of an unseen class
_BLOCK = 2048


@dataclass(frozen=True)
class Encoded:
    """Rows as normal scores, class indicators and places. A row with no place has NaN there."""

    scores: Matrix
    classes: Matrix
    places: Matrix

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Encoded":
        return Encoded(self.scores[rows], self.classes[rows], self.places[rows])


@storable("models.Encoding", holds="knots classes spread_km centre_km")
class Encoding:
    """Normal scores held within the training range, and places in units of their spread."""

    def __init__(self, table: pd.DataFrame, spatial: bool) -> None:
        self.knots: dict[str, Floats] = {}
        self.classes: dict[str, list[object]] = {}
        for name, column in _columns(table).items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                counts = column.value_counts().head(MAX_CLASSES)
                self.classes[name] = counts.index[counts > 0].tolist()
            else:
                self.knots[name] = _knots(column.to_numpy(dtype=np.float32))
        km = _km(table)
        self.spread_km = float(np.sqrt(km.var(axis=0).sum())) if spatial else 0.0
        self.centre_km = km.mean(axis=0) if self.spread_km > 0 else np.empty(0)

    @property
    def count(self) -> int:
        """The predictors, or 1 if there are none."""
        return max(len(self.knots) + len(self.classes), 1)

    def encode(self, table: pd.DataFrame, placed: bool = True) -> Encoded:
        columns = _columns(table)
        scores = np.empty((len(self.knots), len(table)), dtype=np.float32)
        for row, (name, knots) in zip(scores, self.knots.items(), strict=True):
            _interpolate(columns[name].to_numpy(dtype=np.float32, copy=True), knots, row)
        indicators = [_indicators(columns[name], classes) for name, classes in self.classes.items()]
        classes = np.vstack([np.empty((0, len(table))), *indicators], dtype=np.float32)
        places = np.full((len(table), len(self.centre_km)), np.nan, np.float32, order="F")
        if placed and places.size and (km := _km(table)).shape == places.shape:
            places[:] = (km - self.centre_km) / self.spread_km
        return Encoded(scores.T, classes.T, places)


def _columns(table: pd.DataFrame) -> pd.DataFrame:
    """Taking a column would otherwise copy the index of places, which is most of its cost."""
    return table.reset_index(drop=True)


def _knots(values: Matrix) -> Floats:
    """Quantiles and their standardised normal scores, (2, k). Tied quantiles share one score."""
    quantiles = np.sort(values)[np.around(ndtr(SCORES) * (len(values) - 1)).astype(np.intp)]
    knots, tie = np.unique(quantiles, return_inverse=True)
    mass = np.exp(-(SCORES**2) / 2)
    scores = np.bincount(tie, mass * SCORES) / np.bincount(tie, mass)
    return np.array([knots, scores])


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz", "contract"})
def _interpolate(values: Matrix, knots: Floats, scores: Matrix) -> None:
    """As `np.interp`, but as a sum of ramps, which needs no search and so vectorises."""
    (_, count), zero, one = knots.shape, np.float32(0), np.float32(1)
    for first in range(0, len(values), _BLOCK):
        x, score = values[first : first + _BLOCK], scores[first : first + _BLOCK]
        score[:] = knots[1, 0]
        for k in range(1, count):
            low, rise = np.float32(knots[0, k - 1]), np.float32(knots[1, k] - knots[1, k - 1])
            per_unit = np.float32(min(1 / (knots[0, k] - knots[0, k - 1]), 1e38))
            for i in range(len(x)):
                score[i] += rise * min(max((x[i] - low) * per_unit, zero), one)


def _indicators(column: pd.Series, classes: list[object]) -> NDArray[np.bool_]:
    """(classes, rows)."""
    given = pd.Categorical(column)
    positions = np.append(pd.Index(classes).get_indexer(given.categories), -1)
    return positions[given.codes] == np.arange(len(classes))[:, None]


def _km(table: pd.DataFrame) -> Floats:
    index = table.index
    if "lon" in index.names:
        return geo.on_sphere(index.get_level_values("lon"), index.get_level_values("lat"))
    if "x" in index.names:
        return np.column_stack([index.get_level_values("x"), index.get_level_values("y")])
    return np.empty((len(table), 0))
