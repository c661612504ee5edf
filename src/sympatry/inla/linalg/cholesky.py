"""Sparse Cholesky factorisation with a selected inverse: planned once, then refilled often."""

import numpy as np
from scipy import sparse

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats, Ints
from sympatry.inla.linalg import _numeric, _symbolic

MAX_FACTOR_ENTRIES = 400_000_000
_LEAF = 20
# What one more supernode costs, in flops: for each entry that it hands on, and for its BLAS calls.
_FLOPS_PER_ENTRY, _FLOPS_PER_BLOCK = 8.0, 20_000.0


def require_room(entries: float) -> None:
    """Refuse a factor too large for memory. A fit holds two arrays of this many numbers."""
    if entries > MAX_FACTOR_ENTRIES:
        raise InputError(
            f"This model needs about {16 * entries / 1e9:,.0f} GB of memory, and the limit is "
            f"{16 * MAX_FACTOR_ENTRIES / 1e9:.1f} GB. Use a coarser mesh (a larger max_edge), "
            "fewer occasions or fewer groups."
        )


def nested_dissection(graph: sparse.csr_array, positions: Floats) -> Ints:
    """An order of elimination, from each vertex's position along several directions (k, n)."""
    size = graph.shape[0]
    sweeps = np.argsort(np.ascontiguousarray(positions), axis=1, kind="stable")
    work = np.zeros((4, 2 * size + 8), np.int64)
    _symbolic.dissect(*adjacency(graph), sweeps, np.zeros(size, np.int64), work, _LEAF)
    return sweeps[0]


def minimum_degree(graph: sparse.csr_array) -> Ints:
    """An order of elimination for a graph with no geometry."""
    from scipy.sparse.linalg import spilu

    # SciPy offers SuperLU's ordering only with a factorisation: ask for one that drops everything.
    size = graph.shape[0]
    matrix = sparse.csc_matrix(graph.astype(bool) + 1e3 * size * sparse.eye_array(size))
    options = {"SymmetricMode": True}
    factor = spilu(matrix, 1.0, 1, permc_spec="MMD_AT_PLUS_A", options=options)
    return np.argsort(factor.perm_c)


def adjacency(graph: sparse.csr_array) -> tuple[Ints, Ints]:
    """A CSR pattern's two arrays, in the one integer type that the kernels are compiled for."""
    return graph.indptr.astype(np.int64, copy=False), graph.indices.astype(np.int64, copy=False)


def bordered(graph: sparse.csr_array, count: int) -> sparse.csr_array:
    """With `count` more vertices, linked to all, for a plan that eliminates them last."""
    size = graph.shape[0] + count
    # Planning reads only the entries that come before the diagonal in the order.
    wider = sparse.csr_array((graph.data, graph.indices, graph.indptr), (graph.shape[0], size))
    return sparse.vstack([wider, sparse.csr_array(np.ones((count, size), bool))], format="csr")


def _inverse_of(order: Ints) -> Ints:
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return rank


def _starts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)])


class Plan:
    """Where each entry of the factor of a symmetric pattern is kept."""

    def __init__(self, graph: sparse.csr_array, order: Ints) -> None:
        lists, size = adjacency(graph), len(order)
        parent, below, place = np.full(size, -1), np.zeros(size, np.int64), np.empty_like(order)
        _symbolic.elimination_tree(*lists, order, _inverse_of(order), parent, below, place)
        _symbolic.postorder(parent, np.ones(size, np.int64), place)
        moved = _inverse_of(place)
        parent, below = np.where(parent < 0, -1, place[parent])[moved], below[moved]
        self.order = order[moved]
        self.rank = _inverse_of(self.order)

        self.owner = np.empty(size, np.int64)
        _symbolic.supernodes(parent, below, self.owner, _FLOPS_PER_ENTRY, _FLOPS_PER_BLOCK)
        widths = np.bincount(self.owner)
        self.first = _starts(widths)
        last = self.first[1:] - 1
        depths, above = below[last], np.where(parent[last] < 0, -1, self.owner[parent[last]])
        self.row_start, panel = _starts(depths), _starts(widths * (widths + depths))
        self.entries = int(panel[-1])
        require_room(self.entries)

        self.rows = np.empty(self.row_start[-1], np.int64)
        filled, seen = self.row_start.copy(), np.full(len(widths), -1)
        _symbolic.block_rows(
            *lists, self.order, self.rank, self.owner, above, filled, seen, self.rows
        )
        self.relative = self._panel_rows(np.repeat(above, depths), self.rows)
        heights = np.repeat(widths + depths, widths)
        self.column_start = _starts(heights)
        self.diagonal = self.column_start[:-1] + np.arange(size) - self.first[self.owner]
        self.ends = self.column_start[self.rank + 1]  # of each unknown's column
        self._lay_out_workspace(widths, depths, above, panel)

    def _lay_out_workspace(self, widths: Ints, depths: Ints, above: Ints, panel: Ints) -> None:
        """Stack each supernode's square on its parent's: only one path is ever in use."""
        count = len(widths)
        square, eldest, areas = [0] * (count + 1), [-1] * (count + 1), (depths**2).tolist()
        for block, up in zip(range(count - 1, -1, -1), above[::-1].tolist(), strict=True):
            if up >= 0:
                square[block], eldest[up] = square[up] + areas[up], block
        self.tree = np.array([self.first, self.row_start, panel, square, [*above, -1], eldest])
        self.workspace = int((square[:-1] + depths * (depths + widths)).max()) + 1

    def _panel_rows(self, blocks: Ints, rows: Ints) -> Ints:
        out = np.empty(len(rows), np.int64)
        _symbolic.panel_rows(blocks, rows, self.first, self.row_start, self.rows, out)
        return out

    def slots(self, rows: Ints, columns: Ints) -> Ints:
        """Where entries of the pattern, on either side of the diagonal, are kept."""
        one, other = self.rank[rows], self.rank[columns]
        column = np.minimum(one, other)
        within = self._panel_rows(self.owner[column].ravel(), np.maximum(one, other).ravel())
        return self.column_start[column] + within.reshape(column.shape)


class Factor:
    """A matrix on a plan's pattern. Fill `values` at the plan's slots, then call `factorise`.

    The values and the inverse may have more `entries` than the plan, which are left alone.
    """

    def __init__(self, plan: Plan, entries: int | None = None) -> None:
        self.plan = plan
        self.values = np.zeros(entries or plan.entries)
        self._inverse = np.empty_like(self.values)
        self._work = np.zeros(plan.workspace)
        self._status = np.zeros(1, np.int64)

    def fill(self, slots: Ints, values: Floats) -> None:
        self.values.fill(0.0)
        self.values[slots] = values

    def factorise(self) -> bool:
        """Whether the matrix was positive definite."""
        plan = self.plan
        done = _numeric.factorise(plan.tree, plan.relative, self.values, self._work, self._status)
        return done and bool(np.isfinite(self.values[plan.diagonal]).all())

    def log_determinant(self) -> float:
        return -2 * float(np.log(self.values[self.plan.diagonal]).sum())

    def solve(self, right: Floats) -> Floats:
        return self._substitute(right[self.plan.order], True)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A normal vector with mean zero and this matrix as its precision."""
        return self._substitute(rng.standard_normal(len(self.plan.order)), False)

    def _substitute(self, x: Floats, forward: bool) -> Floats:
        plan = self.plan
        _numeric.substitute(plan.tree, plan.rows, self.values, x, self._work, forward)
        return x[plan.rank]

    def selected_inverse(self) -> Floats:
        """The inverse at the plan's slots. The next call overwrites it."""
        plan = self.plan
        _numeric.invert(
            plan.tree, plan.relative, self.values, self._inverse, self._work, self._status
        )
        return self._inverse
