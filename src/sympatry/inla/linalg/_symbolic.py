"""Kernels that plan a sparse Cholesky factorisation. Graphs are symmetric, in CSR form."""

import numba
import numpy as np

from sympatry.core.geo import Ints

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def dissect(start: Ints, neighbours: Ints, sweeps: Ints, rank: Ints, work: Ints, leaf: int) -> None:
    """Nested dissection. Each row of `sweeps` lists the vertices along one direction.

    Every cut of every sweep is tried. On return `sweeps[0]` is the order of elimination.
    """
    change, side, moved, pending = work[0], work[1], work[2], work[3]
    pending[0], pending[1], depth = 0, sweeps.shape[1], 2
    while depth > 0:
        depth -= 2
        low, high = pending[depth], pending[depth + 1]
        if high - low <= leaf:
            continue
        least = np.inf
        for sweep in sweeps:
            for i in range(low, high):
                rank[sweep[i]] = i
                change[i + 1] = 0
            for i in range(low, high):
                reach = i
                for entry in range(start[sweep[i]], start[sweep[i] + 1]):
                    other = rank[np.uint64(neighbours[np.uint64(entry)])]
                    reach = other if other > reach else reach
                moved[i] = reach
                change[i + 1] += 1
                change[reach + 1] -= 1
            separator, chosen = 0, -1
            for cut in range(low + 1, high):
                separator += change[cut]
                balance = (cut - low - separator) * (high - cut)
                if balance > 0 and (separator + 0.5) / balance < least:
                    least, chosen = (separator + 0.5) / balance, cut
            if chosen >= 0:
                for i in range(low, high):
                    side[sweep[i]] = 1 if i >= chosen else 2 if moved[i] >= chosen else 0
        if least == np.inf:
            continue
        for sweep in sweeps:
            filled = low
            for part in range(3):
                pending[depth + part] = filled
                for i in range(low, high):
                    if side[sweep[i]] == part:
                        moved[filled] = sweep[i]
                        filled += 1
            for i in range(low, high):
                sweep[i] = moved[i]
        for i in range(pending[depth + 2], high):
            rank[moved[i]] = -1
        pending[depth + 3] = pending[depth + 2]
        pending[depth + 2] = pending[depth + 1]
        depth += 4


@kernel
def elimination_tree(
    start: Ints, neighbours: Ints, order: Ints, rank: Ints, parent: Ints, below: Ints, work: Ints
) -> None:
    """Each column's parent (-1 on entry) and its count of entries under the diagonal (0)."""
    for row in range(len(order)):
        work[row] = row
        for entry in range(start[order[row]], start[order[row] + 1]):
            column = rank[neighbours[entry]]
            while column < row and work[column] != row:
                work[column] = row
                below[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]


@kernel
def postorder(parent: Ints, size: Ints, place: Ints) -> None:
    """Each column's place in an order that keeps subtrees together. `size` is 1 on entry."""
    for column in range(len(parent)):
        if parent[column] >= 0:
            size[parent[column]] += size[column]
    free = len(parent)
    for column in range(len(parent) - 1, -1, -1):
        if parent[column] < 0:
            place[column] = free - 1
            free -= size[column]
        else:
            place[column] = size[parent[column]] - 1
            size[parent[column]] -= size[column]
        size[column] = place[column]  # from here on: where its last unplaced child must end


@kernel
def supernodes(parent: Ints, below: Ints, owner: Ints, per_entry: float, per_block: float) -> None:
    """Join a column to the last while the flops wasted on zeros cost less than a new block."""
    owner[0], width = 0, 1
    for column in range(1, len(parent)):
        old, new = below[column - 1], below[column] + 1
        waste = width * (new - old) * (new + old + width)
        if parent[column - 1] == column and waste <= per_entry * old * old + per_block:
            owner[column] = owner[column - 1]
            width += 1
        else:
            owner[column] = owner[column - 1] + 1
            width = 1


@kernel
def block_rows(
    start: Ints,
    neighbours: Ints,
    order: Ints,
    rank: Ints,
    owner: Ints,
    parent: Ints,
    filled: Ints,
    seen: Ints,
    rows: Ints,
) -> None:
    """The rows under each supernode's diagonal block, rising, written from `filled` onward."""
    for row in range(len(order)):
        for entry in range(start[order[row]], start[order[row] + 1]):
            block = owner[rank[neighbours[entry]]]
            while block < owner[row] and seen[block] != row:
                seen[block] = row
                rows[filled[block]] = row
                filled[block] += 1
                block = parent[block]


@kernel
def panel_rows(
    blocks: Ints, wanted: Ints, first: Ints, row_start: Ints, rows: Ints, out: Ints
) -> None:
    """How far down its supernode's panel each wanted row lies."""
    for i in range(len(blocks)):
        block = blocks[i]
        if wanted[i] < first[block + 1]:
            out[i] = wanted[i] - first[block]
            continue
        low, count = row_start[block], row_start[block + 1] - row_start[block]
        while count > 1:
            half = count >> 1
            low += half * (rows[np.uint64(low + half)] <= wanted[i])
            count -= half
        out[i] = low - row_start[block] + first[block + 1] - first[block]
