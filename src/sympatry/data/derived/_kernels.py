"""Compiled loops of the focal statistics.

Cells come in runs of equal length along rows: a window is its rows, and a single cell a run of
one. `reach[shape[run], k]` is how far the disc of a run reaches sideways in its k-th row.
Unsigned indices spare the loops NumPy's check for negative ones, so that they vectorise.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.data.rasters.grid import Indices
from sympatry.data.rasters.stacks import Values


@njit(cache=True, nogil=True)
def running_sums(values: Values, power: int, shift: float, low: bool, out: Floats) -> None:
    """Sums of values to a power of 0, 1 or 2 along each row, skipping NaN, into (h, w + 1).

    Adding and removing a large `shift` rounds each term, so that the sums are exact; with `low`
    the sums are of what the rounding took away.
    """
    for row in range(values.shape[0]):
        total = 0.0
        out[row, 0] = total
        for col in range(values.shape[1]):
            value = np.float64(values[row, col])
            term = 1.0 if power == 0 else value if power == 1 else value * value
            rounded = (term + shift) - shift
            term = term - rounded if low else rounded
            total += term if value == value else 0.0
            out[row, col + 1] = total


@njit(cache=True, nogil=True)
def add_disc_sums(
    sums: Floats,
    rows: Indices,
    cols: Indices,
    reach: Indices,
    shape: Indices,
    cap: int,
    out: Floats,
) -> None:
    middle = reach.shape[1] // 2
    for run in range(len(rows)):
        for k in range(reach.shape[1]):
            side = reach[shape[run], k]
            if side >= 0:
                row = np.uint64(rows[run] + k - middle)
                start = np.uint64(cols[run] - side)
                end = np.uint64(cols[run] + (side if side < cap else cap) + 1)
                for cell in range(np.uint64(out.shape[1])):
                    out[run, cell] += sums[row, end + cell] - sums[row, start + cell]


@njit(cache=True, nogil=True)
def raise_to_disc_maxima(
    maxima: Values,
    size: int,
    rows: Indices,
    cols: Indices,
    reach: Indices,
    shape: Indices,
    out: NDArray[np.float32],
) -> None:
    """`maxima` is over `size` cells from each: two of them cover any span under twice that."""
    middle = reach.shape[1] // 2
    for run in range(len(rows)):
        for k in range(reach.shape[1]):
            side = reach[shape[run], k]
            if size <= 2 * side + 1 < 2 * size:
                row = np.uint64(rows[run] + k - middle)
                start = np.uint64(cols[run] - side)
                end = np.uint64(cols[run] + side + 1 - size)
                for cell in range(np.uint64(out.shape[1])):
                    first, second = maxima[row, start + cell], maxima[row, end + cell]
                    larger = first if first > second else second
                    out[run, cell] = larger if larger > out[run, cell] else out[run, cell]
