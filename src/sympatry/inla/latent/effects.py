"""The pieces of a latent Gaussian model, once they have met the training data.

An effect owns some unknowns. It says how a row loads on them, and what their prior precision is.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from sympatry.core.geo import Floats, Ints
from sympatry.core.storage import added, storable
from sympatry.formula import Design
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.places import Rows


class Loadings(NamedTuple):
    """Rows as weighted sums of unknowns, (n, k) each, plus variance that no unknown explains."""

    unknowns: Ints
    weight: Floats
    leftover: Floats | float = 0.0


class Precision(Protocol):
    """Q(θ) = Σ coefficients(θ)[k] × bases()[k]."""

    def bases(self) -> Iterator[sparse.coo_array]: ...

    def coefficients(self, theta: Floats) -> Floats: ...

    def log_determinant(self, theta: Floats, slopes: bool) -> tuple[float, Floats]:
        """log|Q|, and if asked for, its gradient."""

    def solve(self, theta: Floats, right: Floats) -> Floats:
        """Q⁻¹ right, for the θ that `log_determinant` saw last."""


class Scaled:
    """A fixed precision matrix, over σ² if there is a hyperparameter log σ."""

    def __init__(self, matrix: sparse.coo_array, log_determinant: float = 0.0) -> None:
        self.matrix, self.base_log_determinant = matrix, log_determinant

    def bases(self) -> Iterator[sparse.coo_array]:
        yield self.matrix

    def coefficients(self, theta: Floats) -> Floats:
        return np.exp([-2 * theta.sum()])

    def log_determinant(self, theta: Floats, slopes: bool) -> tuple[float, Floats]:
        size = self.matrix.shape[0]
        return self.base_log_determinant - 2 * size * theta.sum(), np.full(len(theta), -2.0 * size)

    def solve(self, theta: Floats, right: Floats) -> Floats:
        return right * np.exp(2 * theta.sum())  # only an identity matrix is given a σ


@storable("inla.Fixed", upgrades=[added(limits=None), added(origin=0.0, hyperparameters=[])])
@dataclass
class Fixed:
    """The intercept and the formula's columns, centred and scaled.

    `prior_root` is R in the prior precision RᵀR. Columns marked in `effort` are held at their
    training means in every prediction. Every column is held within its `limits`, (2, p), if any.
    `origin` is the intercept's prior mean. With a σ among its `hyperparameters`, R is the identity.
    """

    design: Design
    centres: Floats
    scales: Floats
    prior_root: Floats
    effort: dict[str, Hashable]
    limits: Floats | None = None
    origin: float = 0.0
    hyperparameters: list[Hyperparameter] = field(default_factory=list)

    @property
    def intercept(self) -> int:
        """1 or 0. A design's own is left out where other effects hold one."""
        return self.size - len(self.scales)

    @property
    def size(self) -> int:
        return len(self.prior_root)

    @property
    def names(self) -> list[str]:
        return ["intercept"] * self.intercept + self.design.columns

    def hold_near(self, rows: Rows) -> None:
        """Let no column go further beyond its values in these rows than half their range."""
        matrix = self.design.matrix(rows.table)
        reach = np.ptp(matrix, axis=0) / 2
        self.limits = np.array([matrix.min(axis=0) - reach, matrix.max(axis=0) + reach])

    def per_unit(self) -> Floats:
        """The matrix that turns the unknowns into effects per unit of the columns as given."""
        slopes = np.diag(1 / self.scales)
        if not self.intercept:
            return slopes
        return np.block([[1.0, -self.centres / self.scales], [np.zeros((len(slopes), 1)), slopes]])

    def columns(self, rows: Rows, training: bool = False) -> Floats:
        table = rows.table if training or not self.effort else rows.table.assign(**self.effort)
        out = np.ones((len(rows), self.size))
        matrix = self.design.matrix(table)
        if self.limits is not None:
            np.clip(matrix, *self.limits, out=matrix)
        matrix -= self.centres
        np.divide(matrix, self.scales, out=out[:, self.intercept :])
        return out

    def precision(self) -> Precision:
        root = self.prior_root
        return Scaled(sparse.coo_array(root.T @ root), 2 * np.log(np.diag(root)).sum())


@storable("inla.Curve")
@dataclass
class Curve:
    """A smooth effect: `shapes` (n_knots, size) holds its basis functions at even `knots`."""

    column: str
    knots: Floats
    shapes: Floats
    hyperparameters: list[Hyperparameter]

    @property
    def size(self) -> int:
        return self.shapes.shape[1]

    def columns(self, rows: Rows, training: bool = False) -> Floats:
        place = np.interp(rows.values(self.column), self.knots, np.arange(len(self.knots)))
        before = np.minimum(place.astype(np.int64), len(self.knots) - 2)
        steps = np.diff(self.shapes, axis=0)
        return self.shapes[before] + (place - before)[:, None] * steps[before]

    def precision(self) -> Precision:
        return Scaled(sparse.eye_array(self.size, format="coo"))


@storable("inla.Clusters")
@dataclass
class Clusters:
    """Groups of sites: a place belongs with its nearest seed, if that is within `reach`.

    Seeds and reach are in the space that `axes` projects Cartesian places into.
    """

    axes: Floats
    seeds: Floats
    labels: Ints
    reach: float

    def of(self, rows: Rows) -> Ints:
        places = rows.points(lonlat=len(self.axes) == 3) @ self.axes
        nearest = KDTree(self.seeds).query(places, distance_upper_bound=self.reach)[1]
        return np.append(self.labels, -1)[nearest]


@storable("inla.Groups")
@dataclass
class Groups:
    """One independent effect for each level of a column, or for each cluster of sites."""

    source: str | Clusters
    levels: list[Hashable]
    hyperparameters: list[Hyperparameter]

    def check_loaded(self) -> None:
        source = self.source
        if isinstance(source, Clusters) and not np.isin(source.labels, range(self.size)).all():
            raise ValueError("a cluster has no effect of its own")

    @property
    def size(self) -> int:
        return len(self.levels)

    def _codes(self, rows: Rows) -> Ints:
        if isinstance(self.source, Clusters):
            return self.source.of(rows)
        codes, seen = pd.factorize(rows.column(self.source))
        known = pd.Index(self.levels, dtype=object).get_indexer(pd.Index(seen, dtype=object))
        return np.append(known, -1)[codes]

    def loadings(self, rows: Rows, thetas: Floats, weights: Floats) -> Loadings:
        codes = self._codes(rows)[:, None].astype(np.int64)
        new = codes[:, 0] < 0
        variance = weights @ np.exp(2 * thetas[:, 0])
        return Loadings(np.maximum(codes, 0), (codes >= 0).astype(float), new * variance)

    def draw_leftover(self, rows: Rows, theta: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Draws (n, rows) of what new groups add: the same for all the rows of a group."""
        if isinstance(self.source, Clusters):
            groups = np.zeros(len(rows), int)
        else:
            groups = pd.factorize(rows.column(self.source), use_na_sentinel=False)[0]
        draws = np.exp(theta[0]) * rng.standard_normal((n, groups.max() + 1))
        return draws[:, groups] * (self._codes(rows) < 0)

    def neighbours(self) -> sparse.coo_array:
        """The pairs of unknowns that one row can load on."""
        return sparse.eye_array(self.size, format="coo")

    def precision(self) -> Precision:
        return Scaled(self.neighbours())
