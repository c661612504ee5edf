"""Small regression trees on columns of bytes: growing them, and asking them about many rows.

A tree is a list of splits. All rows start in leaf 0, and split s moves those rows of one leaf that
lie beyond a cut to the new leaf s + 1. So a leaf's number fits in a byte, and the processor takes
dozens of rows through a split at once.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.models.encoding import Matrix

Bytes = NDArray[np.uint8]
Indices = NDArray[np.uint32]

MOST_SPLITS = 255
_BLOCK = 1024
_LANES = 64  # a loop over a multiple of this many rows has no slow remainder

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
_inlined = numba.njit(inline="always")


class Limits(NamedTuple):
    """The most levels, the fewest rows in a leaf, the columns that a node draws to try, and the
    random cuts that it tries in each."""

    depth: int
    leaf: int
    columns: int
    cuts: int


@_kernel
def grow(
    table: Bytes,
    drawn: NDArray[np.intp],
    values: Floats,
    weights: Floats,
    limits: Limits,
    seed: int,
) -> tuple[Matrix, Floats]:
    """A least-squares tree of the `drawn` rows of a (columns, rows) table, which may repeat.

    `values` and `weights` are those rows'. Gives each split's leaf, column and cut, (splits, 3),
    and each leaf's weight and weighted sum, (leaves, 2).
    """
    np.random.seed(seed)  # noqa: NPY002  (Numba's own generator, one for each thread)
    count = len(drawn)
    order, spare = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for i in range(count):
        order[i] = i
    rows, terms = np.empty(count, np.uint32), np.zeros((2, count + _LANES), np.float32)
    shuffled, x = np.arange(len(table)), np.empty(count + _LANES, np.uint8)
    splits, leaves = np.empty((MOST_SPLITS, 3), np.float32), np.empty((MOST_SPLITS + 1, 2))
    nodes, made = [(0, 0, count, 0)], 0  # each holds a span of `order`
    for node in range(2 * MOST_SPLITS + 1):
        if node == len(nodes):
            break
        leaf, start, end, depth = nodes[node]
        own = order[start:end]
        weight, total, varies = 0.0, 0.0, False
        for i in range(len(own)):
            value, share = values[own[i]], weights[own[i]]
            weight, total = weight + share, total + share * value
            rows[i], terms[0, i], terms[1, i] = drawn[own[i]], share, share * value
            varies |= value != values[own[0]]
        leaves[leaf, 0], leaves[leaf, 1] = weight, total
        if not varies or depth == limits.depth or len(own) < 2 * limits.leaf or made == MOST_SPLITS:
            continue
        column, cut = _best_split(
            table, rows[: len(own)], terms, weight, total, limits, shuffled, x
        )
        if column < 0:
            continue
        before = beyond = np.uint64(0)
        for i in range(len(own)):  # with no branch to guess wrongly
            is_beyond = np.uint64(table[column, rows[i]] > cut)
            own[before] = spare[beyond] = own[i]
            before, beyond = before + np.uint64(1) - is_beyond, beyond + is_beyond
        for i in range(beyond):
            own[before + np.uint64(i)] = spare[i]
        splits[made, 0], splits[made, 1], splits[made, 2] = leaf, column, cut
        made, middle = made + 1, end - int(np.int64(beyond))
        nodes.append((leaf, start, middle, depth + 1))
        nodes.append((made, middle, end, depth + 1))
    return splits[:made], leaves[: made + 1]


@_inlined
def _best_split(
    table: Bytes,
    rows: Indices,
    terms: Matrix,
    weight: float,
    total: float,
    limits: Limits,
    shuffled: NDArray[np.intp],
    x: Bytes,
) -> tuple[int, int]:
    """The column, or -1, and the cut that lower the squared error most, of those that are tried.

    `terms` are the rows' weights and weighted values. `shuffled` and `x` are room to work in.
    """
    count, width = len(rows), len(table)
    padded = -(-count // _LANES) * _LANES
    best, found, any_varied = -1.0, (-1, 0), False
    for tried in range(width):
        if tried >= limits.columns and any_varied:
            break
        pick = tried + int(np.random.random() * (width - tried))  # noqa: NPY002
        column = shuffled[pick]
        shuffled[pick], shuffled[tried] = shuffled[tried], column
        for i in range(count):
            x[i] = table[column, rows[i]]
        low = high = x[0]
        for i in range(_LANES):
            x[np.uint64(count + i)] = low
        for i in range(padded):
            low, high = np.uint8(min(low, x[i])), np.uint8(max(high, x[i]))
        for i in range(_LANES):  # no cut has a zero beyond it
            x[np.uint64(count + i)] = 0
        if low == high:
            continue
        any_varied, start = True, np.random.random()  # noqa: NPY002
        for step in range(limits.cuts):
            cut = np.uint8(low + (start + step) / limits.cuts * (high - low))
            size = far_weight = far_total = np.float32(0)
            for i in range(padded):
                is_beyond = np.float32(x[i] > cut)
                size += is_beyond
                far_weight += is_beyond * terms[0, i]
                far_total += is_beyond * terms[1, i]
            excess = far_total * weight - total * far_weight
            balance = far_weight * (weight - far_weight)
            if excess**2 > best * balance and limits.leaf <= size <= count - limits.leaf:
                best, found = float(excess**2 / balance), (column, int(np.int64(cut)))
    return found


@_kernel
def sum_of_trees(
    table: Bytes | Matrix, sizes: Indices, splits: Matrix, values: Matrix, leaf_type: np.dtype
) -> Matrix:
    """At each row of a (columns, rows) table. The trees' splits and values lie end to end."""
    totals = np.zeros(table.shape[1], np.float32)
    block, at = np.empty((len(table), _BLOCK), table.dtype), np.empty(_BLOCK, leaf_type)
    for first in range(0, len(totals), _BLOCK):
        sums, done = totals[first : first + _BLOCK], np.uint64(0)
        for column in range(len(table)):
            for row in range(len(sums)):
                block[column, row] = table[column, np.uint64(first + row)]
        for tree, size in enumerate(sizes):
            at[:] = 0
            for new in range(1, size + 1):
                split = done + np.uint64(new - 1)
                leaf, x = at.dtype.type(splits[split, 0]), np.uint64(splits[split, 1])
                cut = table.dtype.type(splits[split, 2])
                for row in range(_BLOCK):
                    at[row] += ((at[row] == leaf) & (block[x, row] > cut)) * (new - leaf)
            for row in range(len(sums)):
                sums[row] += values[done + np.uint64(tree) + at[row]]
            done += size
    return totals
