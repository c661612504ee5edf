"""The latent vector x: how the effects are laid out in it, its prior, and η = offset + Ax."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sympatry.core.geo import Floats, Ints
from sympatry.inla.latent import _kernels
from sympatry.inla.latent.effects import Curve, Fixed, Groups, Loadings
from sympatry.inla.latent.field import Field
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.linalg.cholesky import (
    Factor,
    Plan,
    adjacency,
    bordered,
    minimum_degree,
    nested_dissection,
    require_room,
)
from sympatry.inla.linalg.condensed import CondensedFactor, CondensedPlan, is_worth_condensing
from sympatry.inla.places import Rows, sweeps

Effect = Field | Groups | Curve | Fixed
FIXED = ""  # the fixed effects' name among the terms
DETECTION = "detection"  # that of the effects on detection
_ROWS_AT_ONCE = 1024
_FEW_GROUPS = 64  # up to this many, a term's covariances with all other unknowns are kept


class Projection(NamedTuple):
    """The matrix A for some rows: sparse loadings, then (n, p) dense columns."""

    unknowns: Ints
    weight: Floats
    dense: Floats
    leftover: Floats

    def take(self, rows: Ints) -> "Projection":
        return Projection._make(part[rows] for part in self)

    @staticmethod
    def stacked(parts: Sequence["Projection"]) -> "Projection":
        """One under another. A narrow row repeats its last unknown, with no weight."""
        if len(parts) == 1:
            return parts[0]
        width = max(part.unknowns.shape[1] for part in parts)

        def widened(part: Projection) -> Projection:
            more = ((0, 0), (0, width - part.unknowns.shape[1]))
            unknowns = np.pad(part.unknowns, more, "edge" if part.unknowns.size else "constant")
            return part._replace(unknowns=unknowns, weight=np.pad(part.weight, more))

        return Projection._make(map(np.concatenate, zip(*map(widened, parts), strict=True)))

    def matrix(self, size: int) -> sparse.csr_array:
        """The sparse part."""
        starts = np.arange(len(self.unknowns) + 1) * self.unknowns.shape[1]
        return sparse.csr_array(
            (self.weight.ravel(), self.unknowns.ravel(), starts), (len(self.unknowns), size)
        )

    def times(self, x: Floats) -> Floats:
        return self.matrix(len(x)) @ x + self.dense @ x[len(x) - self.dense.shape[1] :]

    def pairs(self, pattern: sparse.csr_array) -> Ints:
        """Each pair of a row's unknowns as an entry of a lower triangle; past its end if absent."""
        width = self.unknowns.shape[1]
        pairs = np.empty((len(self.unknowns), width * (width + 1) // 2), np.int64)
        start, columns = adjacency(pattern)
        _kernels.find_pairs(self.unknowns, start, columns, pattern.nnz, pairs)
        return pairs

    def variances(self, pairs: Ints, tail: Ints, covariance: Floats, corner: Floats) -> Floats:
        """The diagonal of AΣAᵀ. `corner` is Σ among the dense unknowns."""
        out, work = np.zeros(len(self.dense)), np.empty((_ROWS_AT_ONCE, len(corner)))
        _kernels.dense_variances(self.dense, 2 * corner - np.diag(corner.diagonal()), work, out)
        _kernels.add_variances(self.unknowns, self.weight, self.dense, pairs, tail, covariance, out)
        return np.maximum(out, 0.0)


def _slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum([0, *sizes.values()]).tolist()
    return {name: slice(*pair) for name, pair in zip(sizes, pairwise(ends), strict=True)}


class Layout:
    """Which unknowns and which hyperparameters are each effect's. Dense effects come last."""

    def __init__(self, effects: dict[str, Effect]) -> None:
        self.sparse = {n: e for n, e in effects.items() if isinstance(e, Field | Groups)}
        self.dense = {n: e for n, e in effects.items() if isinstance(e, Curve | Fixed)}
        self.effects: dict[str, Effect] = {**self.sparse, **self.dense}
        self.unknowns = _slices({name: effect.size for name, effect in self.effects.items()})
        self.thetas = _slices({name: len(e.hyperparameters) for name, e in self.effects.items()})
        self.size = sum(effect.size for effect in effects.values())
        self.split = sum(effect.size for effect in self.sparse.values())

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        return [each for effect in self.effects.values() for each in effect.hyperparameters]

    def project(
        self,
        rows: Rows,
        thetas: Floats,
        weights: Floats,
        terms: Collection[str],
        training: bool = False,
    ) -> Projection:
        """A for the named terms alone, given weighted values (k, d) of the hyperparameters."""
        n = len(rows)
        parts = [Loadings(np.empty((n, 0), np.int64), np.empty((n, 0)), np.zeros(n))]
        for name, effect in self.sparse.items():
            if name in terms:
                own = effect.loadings(rows, thetas[:, self.thetas[name]], weights)
                parts.append(own._replace(unknowns=own.unknowns + self.unknowns[name].start))
        index, weight, leftover = zip(*parts, strict=True)
        dense = [
            effect.columns(rows, training) if name in terms else np.zeros((n, effect.size))
            for name, effect in self.dense.items()
        ]
        joined = (np.ascontiguousarray(np.hstack(each)) for each in (index, weight, dense))
        return Projection._make([*joined, np.sum(leftover, axis=0)])


def _lower_triangle(size: int, rows: Ints, columns: Ints) -> sparse.csr_array:
    """The pattern of some entries and the diagonal, folded under the diagonal."""
    coordinates = (np.r_[pick(rows, columns), :size] for pick in (np.maximum, np.minimum))
    return sparse.csr_array((np.ones(len(rows) + size, bool), tuple(coordinates)), (size, size))


def entries_of(pattern: sparse.csr_array) -> tuple[Ints, Ints]:
    rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
    return rows, pattern.indices.astype(np.int64)


class Prior:
    """Q(θ) as values on a lower triangle, `basis @ coefficients(θ)`."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.parts = {name: effect.precision() for name, effect in layout.effects.items()}
        pieces = []
        for name, part in self.parts.items():
            start = layout.unknowns[name].start
            for basis in part.bases():
                low = basis.row >= basis.col
                pieces.append((basis.row[low] + start, basis.col[low] + start, basis.data[low]))
        rows, columns, values = (np.concatenate(each) for each in zip(*pieces, strict=True))
        self.pattern = _lower_triangle(layout.size, rows, columns)
        self.start = self.pattern.indptr.astype(np.int64)
        self.rows, self.columns = entries_of(self.pattern)
        span = layout.size
        entry = np.searchsorted(self.rows * span + self.columns, rows * np.int64(span) + columns)
        starts = np.cumsum([0, *(len(piece[2]) for piece in pieces)])
        self.basis = sparse.csc_array((values, entry, starts), (self.pattern.nnz, len(pieces)))

    def coefficients(self, theta: Floats) -> Floats:
        thetas = self.layout.thetas
        return np.concatenate([p.coefficients(theta[thetas[n]]) for n, p in self.parts.items()])

    def values(self, theta: Floats) -> Floats:
        return self.basis @ self.coefficients(theta)

    def times(self, values: Floats, x: Floats) -> Floats:
        out = np.empty_like(x)
        _kernels.symmetric_product(self.start, self.columns, values, x, out)
        return out


class Structure:
    """The posterior precision's pattern, the plan to factorise it, and room for its factor.

    `kept` is the part of the pattern that predictions need, among the sparse unknowns, and
    `observed` marks those of them that the data bear on.
    """

    def __init__(self, layout: Layout, kept: sparse.csr_array, observed: NDArray[np.bool_]) -> None:
        size, split = layout.size, layout.split
        require_room(4.0 * size * (size - split))
        self.layout, self.kept, self.prior = layout, kept, Prior(layout)
        self.factor = self._factor(observed)
        self.plan = plan = self.factor.plan
        self.prior_slots = plan.slots(self.prior.rows, self.prior.columns)
        self.kept_slots = plan.slots(*entries_of(kept))
        dense = np.arange(size - split)
        self.tail = plan.ends - len(dense)
        low, high = np.minimum.outer(dense, dense), np.maximum.outer(dense, dense)
        self.corner_slots = self.tail[split + low] + high

    def _factor(self, observed: NDArray[np.bool_]) -> Factor | CondensedFactor:
        layout, split = self.layout, self.layout.split
        lower = self.prior.pattern[:split, :split] + self.kept.astype(bool)
        graph = sparse.csr_array(lower + lower.T)
        large = {name: effect for name, effect in layout.sparse.items() if not _is_few(effect)}
        fields = [effect for effect in large.values() if isinstance(effect, Field)]
        if not large:
            order = np.arange(split)
        elif len(fields) < len(large) or len({field.layers for field in fields}) > 1:
            order = minimum_degree(graph)
        else:
            own = np.r_[*(layout.unknowns[name] for name in large)]
            grid = own.reshape(fields[0].layers, -1)
            is_idle = ~observed[grid].any(axis=0)
            if len(fields) == 1 and is_worth_condensing(len(grid), is_idle):
                space, sweep = graph[grid[0]][:, grid[0]], sweeps(fields[0].mesh.points)[0]
                return CondensedFactor(CondensedPlan(layout.size, grid, space, is_idle, sweep))
            first = own[nested_dissection(graph[own][:, own], _positions(fields))]
            order = np.r_[first, np.setdiff1d(np.arange(split), own, assume_unique=True)]
        return Factor(Plan(bordered(graph, layout.size - split), np.r_[order, split : layout.size]))

    @cached_property
    def border_slots(self) -> Ints:
        """(size, p): every unknown against the dense ones."""
        beside = self.tail[: self.layout.split, None] + np.arange(len(self.corner_slots))
        return np.vstack([beside, self.corner_slots])


def _positions(fields: list[Field]) -> Floats:
    """Where the fields' unknowns lie along several directions in space and, if it is long, time."""
    in_space = sweeps(np.vstack([np.tile(own.mesh.points, (own.layers, 1)) for own in fields]))
    in_time = np.concatenate([np.arange(own.size) // len(own.mesh.nodes) for own in fields])
    return np.vstack([in_space, in_time]) if in_time.max() >= 4 else in_space


def _is_few(effect: Effect) -> bool:
    return isinstance(effect, Groups) and effect.size <= _FEW_GROUPS


def kept_pattern(layout: Layout, training: Projection) -> sparse.csr_array:
    """The pairs of sparse unknowns that a row can load on, as a lower triangle.

    Between two large terms, these are only the pairs that meet in a training row.
    """
    pairs = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
    for name, effect in layout.sparse.items():
        start, own = layout.unknowns[name].start, effect.neighbours()
        pairs.append((own.row + start, own.col + start))
        if _is_few(effect) and len(layout.sparse) > 1:
            level, other = np.divmod(np.arange(effect.size * layout.split), layout.split)
            pairs.append((level + start, other))
    if len(layout.sparse) > 1:
        one, other = np.tril_indices(training.unknowns.shape[1], -1)
        pairs.append((training.unknowns[:, one].ravel(), training.unknowns[:, other].ravel()))
    return _lower_triangle(
        layout.split, *(np.concatenate(side) for side in zip(*pairs, strict=True))
    )


class System(Structure):
    """A structure with the training rows: all the linear algebra that a fit needs.

    The rows come in blocks, which stay in their places. `orders` says how each was rearranged.
    """

    def __init__(self, layout: Layout, blocks: Sequence[tuple[Projection, Floats]]) -> None:
        rows = Projection.stacked([own for own, _ in blocks])
        observed = np.bincount(rows.unknowns[rows.weight != 0], minlength=layout.split) > 0
        super().__init__(layout, kept_pattern(layout, rows), observed)
        # Rows that touch the same part of the factor are kept together, for the processor's cache.
        self.orders = [
            np.argsort(self.plan.rank[own.unknowns].min(axis=1, initial=layout.size), kind="stable")
            for own, _ in blocks
        ]
        starts = np.cumsum([0, *map(len, self.orders)])
        order = np.concatenate([own + at for own, at in zip(self.orders, starts, strict=False)])
        self.rows = rows = rows.take(order)
        self.offset = np.concatenate([offset for _, offset in blocks])[order]
        self.pairs = self.kept_slots[rows.pairs(self.kept)]
        self.matrix = rows.matrix(layout.split)
        self.transposed = self.matrix.T.tocsr()
        self.columns = np.ascontiguousarray(rows.dense.T)

    def spread(self, x: Floats) -> Floats:
        """Ax."""
        split = self.layout.split
        return self.matrix @ x[:split] + x[split:] @ self.columns

    def gather(self, values: Floats) -> Floats:
        """Aᵀ values."""
        return np.concatenate([self.transposed @ values, self.columns @ values])

    def assemble(self, prior: Floats, curvature: Floats) -> None:
        """Put Q + AᵀWA in place of the factor."""
        self.factor.fill(self.prior_slots, prior)
        rows, values = self.rows, self.factor.values
        _kernels.add_information(
            rows.unknowns, rows.weight, rows.dense, self.pairs, self.tail, curvature, values
        )
        # A matrix times its own transpose takes half the work of any other product.
        roots = self.columns * np.sqrt(np.abs(curvature))
        convex = roots[:, curvature < 0]
        values[self.corner_slots] += roots @ roots.T - 2 * (convex @ convex.T)

    def covariances(self, inverse: Floats, rows: slice, sums: Floats) -> tuple[Floats, Floats]:
        """For a weighted sum of the dense unknowns at each of some rows, (n, p): its covariance
        with the row's η, and its variance."""
        split, own = self.layout.split, np.flatnonzero(sums.any(axis=0))
        border, sums = inverse[self.border_slots[:, own]], sums[:, own]
        with_eta = self.matrix[rows] @ border[:split] + self.rows.dense[rows] @ border[split:]
        return (with_eta * sums).sum(axis=1), (sums @ border[split + own] * sums).sum(axis=1)

    def variances(self, inverse: Floats) -> Floats:
        return self.rows.variances(self.pairs, self.tail, inverse, inverse[self.corner_slots])
