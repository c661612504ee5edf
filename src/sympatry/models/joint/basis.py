"""The features that every species' response is a sum of, in blocks that share a prior variance."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.models.encoding import Encoded, Encoding, Matrix
from sympatry.models.kernels import correlation, whitening

SURFACE_SHAPES, FIELD_SHAPES = 60, (120, 200)
MOST_CURVED = 30  # with more predictors than this, each has only a line and a square
_LANDMARKS_PER_SHAPE = 6
_SITES_PER_SHAPE = 20
_BANDS = (0, 12, 40, 100)  # broad shapes first; a variance for each band learns the smoothness
_BUMPS = np.arange(-2, 3, dtype=np.float32)
_FOCUS = 0.8  # the share of a surface's reach that goes by each predictor's effect


@storable("models.Shapes", holds="term landmarks weights")
class Shapes:
    """The broadest shapes of a Gaussian process over some points."""

    def __init__(self, term: str, points: Matrix, count: int, rng: np.random.Generator) -> None:
        self.term = term
        self.landmarks = rng.permutation(points)[: _LANDMARKS_PER_SHAPE * count]
        self.weights = np.ascontiguousarray(whitening(term, self.landmarks)[:, ::-1][:, :count])

    def at(self, points: Matrix) -> Matrix:
        return correlation(self.term, points, self.landmarks) @ self.weights

    @property
    def band_sizes(self) -> list[int]:
        count = self.weights.shape[1]
        return [b - a for a, b in pairwise([*(edge for edge in _BANDS if edge < count), count])]


@storable("models.JointBasis", holds="encoding relevance surface field centres")
class Basis:
    """An intercept, a line and a curve for each predictor, a surface over them all, and a field.

    All but the intercept are centred on the sites, and each block adds about a unit of variance.
    """

    def __init__(
        self, table: pd.DataFrame, responses: Floats, spatial: bool, rng: np.random.Generator
    ) -> None:
        self.encoding = Encoding(table, spatial)
        rows = self.encoding.encode(table)
        self.relevance = _relevance(rows.scores, responses)
        self.surface = self.field = None
        if self.encoding.count > 1:
            self.surface = Shapes("surface", self._conditions(rows), SURFACE_SHAPES, rng)
        if rows.places.shape[1]:
            count = int(np.clip(len(rows) // _SITES_PER_SHAPE, *FIELD_SHAPES))
            self.field = Shapes("field", rows.places, count, rng)
        self.centres = np.zeros(1, np.float32)
        self.centres = np.nan_to_num(self._uncentred(rows).mean(axis=0))
        self.centres[0] = 0

    def at(self, table: pd.DataFrame, field: bool = True) -> Matrix:
        """(rows, features). Without the `field`, or a place, a row has the field's average."""
        return np.nan_to_num(self._uncentred(self.encoding.encode(table, field)) - self.centres)

    @property
    def blocks(self) -> NDArray[np.intp]:
        """The block of each feature."""
        numbers = len(self.encoding.knots)
        sizes = [1, *map(len, self.encoding.classes.values()), numbers, numbers]
        sizes.append(numbers * len(self._bumps))
        sizes += [size for own in (self.surface, self.field) if own for size in own.band_sizes]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def in_curves(self) -> slice:
        """The features before those of the surface and the field."""
        shapes = sum(own.weights.shape[1] for own in (self.surface, self.field) if own)
        return slice(len(self.centres) - shapes)

    @property
    def in_field(self) -> slice:
        return slice(len(self.centres) - (self.field.weights.shape[1] if self.field else 0), None)

    def _uncentred(self, rows: Encoded) -> Matrix:
        share = self.encoding.count**-0.5
        scores, scale = rows.scores, share * self.relevance
        parts = [
            np.ones((len(rows), 1)),
            rows.classes * share,
            scores * scale,
            scores**2 * (scale / 2**0.5),
            *(np.exp(-((scores - at) ** 2)) * scale for at in self._bumps),
        ]
        if self.surface:
            parts.append(self.surface.at(self._conditions(rows)))
        if self.field:
            parts.append(self.field.at(rows.places))
        return np.hstack(parts, dtype=np.float32)

    def _conditions(self, rows: Encoded) -> Matrix:
        together = np.hstack([rows.scores * self.relevance, rows.classes])
        return together * (3 / self.encoding.count) ** 0.5

    @property
    def _bumps(self) -> Matrix:
        return _BUMPS if len(self.encoding.knots) <= MOST_CURVED else _BUMPS[:0]


def _relevance(scores: Matrix, responses: Floats) -> Matrix:
    """A factor on each numeric predictor, whose squares average 1, from quadratic fits."""
    count = scores.shape[1]
    if count < 2:
        return np.ones(count, np.float32)
    design = np.hstack([scores, scores**2 / 2**0.5], dtype=np.float64)
    design -= design.mean(axis=0)
    values = np.log1p(responses[:, ~np.isnan(responses).all(axis=0)])
    values = np.nan_to_num((values - np.nanmean(values, 0)) / (np.nanstd(values, 0) + 0.05))
    # The ridge shares an effect among predictors that go together.
    ridge = 0.1 * len(design) * np.eye(2 * count)
    effects = np.linalg.solve(design.T @ design + ridge, design.T @ values)
    variances = (effects**2).reshape(2, count, -1).mean(axis=(0, 2)) + 1e-12
    return np.sqrt(1 - _FOCUS + _FOCUS * variances / variances.mean()).astype(np.float32)
