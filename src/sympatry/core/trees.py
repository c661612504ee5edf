"""Decision trees as flat arrays, and walking rows down many of them."""

from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import NDArray

from sympatry.core.errors import InputError

Nodes = NDArray[np.uint32]
Numbers = NDArray[np.floating]

BLOCK = 128
DAMAGED = "the saved trees are damaged. Fit the model again"


def joined(children: Sequence[NDArray[np.intp]]) -> tuple[Nodes, Nodes]:
    """The roots and children of trees laid end to end, from each one's (nodes, 2), -1 at a leaf."""
    sizes = np.array([len(pairs) for pairs in children])
    roots, pairs = np.cumsum(sizes) - sizes, np.concatenate(children)
    own, root = np.arange(len(pairs))[:, None], np.repeat(roots, sizes)[:, None]
    descends = (pairs + root > own) & (pairs < np.repeat(sizes, sizes)[:, None])
    if not (descends.all(axis=1) | (pairs == -1).all(axis=1)).all():
        raise InputError(DAMAGED)
    return roots.astype(np.uint32), np.where(pairs < 0, own, pairs + root).astype(np.uint32).ravel()


def require_sound(
    roots: Nodes,
    depths: Nodes,
    columns: Nodes,
    cuts: Numbers,
    children: Nodes,
    values: Numbers,
    width: int,
) -> None:
    """`add_leaves` checks no index, and its arrays may have come from a file."""
    nodes = len(cuts)
    if not (
        all(own.dtype == np.uint32 and own.ndim == 1 for own in (roots, depths, columns, children))
        and len(columns) == len(values) == len(children) / 2 == nodes
        and len(roots) == len(depths)
        and max(roots.max(), children.max(), depths.sum(dtype=np.int64)) < nodes
        and columns.max() < width
    ):
        raise InputError(DAMAGED)


@numba.njit(cache=True, nogil=True)
def add_leaves(
    rows: Numbers,
    roots: Nodes,
    depths: Nodes,
    columns: Nodes,
    cuts: Numbers,
    children: Nodes,
    values: Numbers,
    totals: NDArray[np.float64],
) -> None:
    """Node n leads to children[2n], or past its cut to children[2n + 1]. A leaf leads to itself.

    A block of rows goes down together, level by level, so no step waits on a guessed branch.
    """
    nodes = np.empty(BLOCK, np.uint32)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        for tree in range(len(roots)):
            for row in range(len(block)):
                nodes[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = nodes[row]
                    beyond = np.uint32(block[row, columns[node]] > cuts[node])
                    nodes[row] = children[node + node + beyond]
            for row in range(len(block)):
                totals[first + row] += values[nodes[row]]
