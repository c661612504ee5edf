"""A Cholesky factor that spends next to nothing on the nodes of a mesh that no record touches.

A space-time field has the prior precision R ⊗ Q, and the data add nothing at such idle nodes, which
are often half of a mesh. So one small dense solve removes them on all occasions at once, exactly:
given the rim (the other nodes that Q links them to), they have the mean B × rim on each occasion
and the precision R ⊗ Q[idle, idle]. What remains is a narrow band, whose cost is linear in time.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_solve, cholesky

from sympatry.core.geo import Floats, Ints
from sympatry.inla.linalg import _numeric
from sympatry.inla.linalg.cholesky import Factor, Plan, bordered


def is_worth_condensing(occasions: int, is_idle: NDArray[np.bool_]) -> bool:
    """Whether it beats nested dissection, which is the faster with few occasions or idle nodes."""
    nodes, idle = len(is_idle), int(is_idle.sum())
    # Fitted to the times of both, on 140 to 1,000 nodes and 2 to 30 occasions.
    condensing = nodes**2 * (occasions * (nodes - idle) + idle)
    dissecting = 230 * nodes**1.5 * occasions**2.5
    return nodes / 4 < idle < nodes and condensing < dissecting


class CondensedPlan:
    """Where each entry is kept: the band's, then the idle nodes' with the field and with the rest.

    `field` (occasions, nodes) numbers the field's unknowns, and `space` is the pattern of Q. The
    matrix's other unknowns, up to `size`, may be linked to any. `sweep` orders the nodes in space.
    """

    def __init__(
        self,
        size: int,
        field: Ints,
        space: sparse.csr_array,
        is_idle: NDArray[np.bool_],
        sweep: Floats,
    ) -> None:
        self.field, occasions = field, len(field)
        self.others = np.setdiff1d(np.arange(size), field, assume_unique=True)
        is_rim = (space @ is_idle > 0) & ~is_idle
        self.idle, self.rim = np.flatnonzero(is_idle), np.flatnonzero(is_rim)
        nodes = np.lexsort([sweep, is_rim, is_idle])[: -len(self.idle)]
        self.remaining = np.r_[field[:, nodes].ravel(), self.others]
        self.place = np.full(size, -1)
        self.place[self.remaining] = np.arange(len(self.remaining))
        self.band = band = self._band(space[nodes][:, nodes], is_rim[nodes])

        # Blocks pair each occasion with itself, and then each with the one before it.
        self.later = np.r_[:occasions, 1:occasions]
        self.earlier = np.r_[:occasions, : occasions - 1]
        rim = self.place[field[:, self.rim]]
        self.rim_slots = band.slots(rim[self.later, :, None], rim[self.earlier, None, :])
        self.rim_border = band.slots(rim[..., None], self.place[self.others])
        # Links are the entries of Q that have an idle node, with nodes counted as in `outer`.
        self.outer = np.r_[self.idle, self.rim]
        links = np.array(space[self.outer][:, self.outer].nonzero(), np.int64)
        self.links = np.ascontiguousarray(links[:, links.min(axis=0) < len(self.idle)])

        self.border_start = band.entries + len(self.later) * self.links.shape[1]
        idle = field[:, self.idle].ravel()
        self.entries = self.border_start + len(idle) * len(self.others)
        self.rank, self.ends = np.zeros((2, size), np.int64)
        self.rank[self.remaining], self.ends[self.remaining] = band.rank, band.ends
        self.ends[idle] = self.border_start + len(self.others) * np.arange(1, len(idle) + 1)

    def _band(self, space: sparse.csr_array, is_rim: NDArray[np.bool_]) -> Plan:
        # Without the idle nodes, all of the rim is linked. Its first node's links fill in the rest.
        star = sparse.csr_array(np.outer(is_rim, np.arange(len(is_rim)) == is_rim.argmax()))
        time = sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(len(self.field),) * 2)
        graph = sparse.kron(time, space + star + star.T, format="csr")
        return Plan(bordered(graph, len(self.others)), np.arange(len(self.remaining)))

    def slots(self, rows: Ints, columns: Ints) -> Ints:
        """Where entries of the pattern, on or under the diagonal, are kept."""
        slots, nodes = np.empty(len(rows), np.int64), self.field.shape[1]
        in_band = (self.place[rows] >= 0) & (self.place[columns] >= 0)
        slots[in_band] = self.band.slots(self.place[rows[in_band]], self.place[columns[in_band]])

        from_end = np.zeros(len(self.place), np.int64)
        from_end[self.others] = np.arange(-len(self.others), 0)
        offset = from_end[rows] + from_end[columns]
        in_border = ~in_band & (offset < 0)
        idle = np.where(from_end[rows] < 0, columns, rows)
        slots[in_border] = self.ends[idle[in_border]] + offset[in_border]

        in_field, link = ~in_band & ~in_border, np.zeros((nodes, nodes), np.int64)
        link[*self.outer[self.links]] = np.arange(self.links.shape[1])
        later, one = np.divmod(rows[in_field] - self.field[0, 0], nodes)
        earlier, other = np.divmod(columns[in_field] - self.field[0, 0], nodes)
        block = earlier + len(self.field) * (later - earlier)
        slots[in_field] = self.band.entries + block * self.links.shape[1] + link[one, other]
        return slots

    def idle_parts(self, values: Floats) -> tuple[Floats, Floats]:
        """Views of the idle nodes' entries: (blocks, links) and (occasions, idle, others)."""
        in_field, border = np.split(values, [self.band.entries, self.border_start])[1:]
        shape = (len(self.field), len(self.idle), len(self.others))
        return in_field.reshape(len(self.later), -1), border.reshape(shape)


class CondensedFactor:
    """What `Factor` is to a `Plan`. The idle nodes' entries must be those of R ⊗ Q alone."""

    def __init__(self, plan: CondensedPlan) -> None:
        self.plan, self.band = plan, Factor(plan.band, plan.entries)
        self.values, self.fill = self.band.values, self.band.fill

    def _kronecker_factors(self) -> tuple[Floats, Floats, Floats]:
        """R's entry for each block, and Q among the idle nodes and from them to the rim."""
        plan, idle = self.plan, len(self.plan.idle)
        blocks, space = plan.idle_parts(self.values)[0], np.zeros((len(plan.outer),) * 2)
        space[*plan.links] = blocks[0]  # which holds each pair of nodes one way round only
        space += space.T - np.diag(space.diagonal())
        own = np.argmax(plan.links[0] == plan.links[1])
        return blocks[:, own] / blocks[0, own], space[:idle, :idle], space[:idle, idle:]

    def factorise(self) -> bool:
        plan = self.plan
        by_block, space, to_rim = self._kronecker_factors()
        time = np.zeros((len(plan.field),) * 2)
        time[plan.later, plan.earlier] = by_block
        try:
            self._time_root = cholesky(time, lower=True, check_finite=False)
            self._space_root = cholesky(space, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            return False
        self._time_covariance = _inverse(self._time_root)
        self._space_covariance = _inverse(self._space_root)
        self._slopes = -self._space_covariance @ to_rim
        change = to_rim.T @ self._slopes
        for share, slots in zip(by_block, plan.rim_slots, strict=True):
            self.values[slots] += share * change
        return self.band.factorise()

    def log_determinant(self) -> float:
        time, space = (np.log(root.diagonal()) for root in (self._time_root, self._space_root))
        return self.band.log_determinant() + 2 * (len(space) * time.sum() + len(time) * space.sum())

    def solve(self, right: Floats) -> Floats:
        plan, right = self.plan, right.copy()
        idle = right[plan.field[:, plan.idle]]
        right[plan.field[:, plan.rim]] += idle @ self._slopes
        own = self._time_covariance @ idle @ self._space_covariance
        return self._extended(self.band.solve(right[plan.remaining]), own)

    def draw(self, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(self._time_root), len(self._space_root)))
        pull = self._time_root @ noise @ self._space_root.T
        own = self._time_covariance @ pull @ self._space_covariance
        return self._extended(self.band.draw(rng), own)

    def _extended(self, remaining: Floats, own: Floats) -> Floats:
        """All the unknowns, from the band's and from what the idle nodes have beside the rim's."""
        plan, x = self.plan, np.empty(len(self.plan.place))
        x[plan.remaining] = remaining
        x[plan.field[:, plan.idle]] = x[plan.field[:, plan.rim]] @ self._slopes.T + own
        return x

    def selected_inverse(self) -> Floats:
        plan, inverse = self.plan, self.band.selected_inverse()
        blocks, border = plan.idle_parts(inverse)
        on_rim = np.vstack([self._slopes, np.eye(len(plan.rim))])
        own = np.pad(self._space_covariance, (0, len(plan.rim)))
        np.outer(self._time_covariance[plan.later, plan.earlier], own[*plan.links], blocks)
        for block, slots in zip(blocks, plan.rim_slots, strict=True):
            among_rim = inverse.take(slots)
            with_rim = np.vstack([self._slopes @ among_rim, among_rim])
            _numeric.add_row_products(with_rim, on_rim, plan.links, block)
        border[:] = self._slopes @ inverse[plan.rim_border]
        return inverse


def _inverse(root: Floats) -> Floats:
    return cho_solve((root, True), np.eye(len(root)), check_finite=False)
