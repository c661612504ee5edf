"""Kernels over the rows of a table.

A row's linear predictor is weight[i] · x[index[i]] + dense[i] · x[-p:]. The p dense unknowns are
eliminated last, so they are the last p entries of every column of the factor: those from tail[j].
"""

import numba
from numpy import uint64

from sympatry.core.geo import Floats, Ints
from sympatry.inla.linalg import _blas as blas
from sympatry.inla.linalg._blas import LEFT, LOWER, PLAIN

kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def add_information(
    index: Ints,
    weight: Floats,
    dense: Floats,
    pairs: Ints,
    tail: Ints,
    curvature: Floats,
    matrix: Floats,
) -> None:
    """Add AᵀWA to a matrix, all but the block of the dense unknowns with each other."""
    for i in range(len(index)):
        pair = 0
        for a in range(index.shape[1]):
            scaled = curvature[i] * weight[i, a]
            for b in range(a + 1):
                matrix[uint64(pairs[i, uint64(pair)])] += scaled * weight[i, b]
                pair += 1
            at = tail[uint64(index[i, a])]
            for j in range(dense.shape[1]):
                matrix[uint64(at + j)] += scaled * dense[i, j]


@kernel
def add_variances(
    index: Ints, weight: Floats, dense: Floats, pairs: Ints, tail: Ints, matrix: Floats, out: Floats
) -> None:
    """Add the diagonal of AΣAᵀ to `out`, all but the part of the dense unknowns alone."""
    for i in range(len(index)):
        pair, total = 0, 0.0
        for a in range(index.shape[1]):
            shared = 0.0
            for b in range(a):
                shared += weight[i, b] * matrix[uint64(pairs[i, uint64(pair + b)])]
            at = tail[uint64(index[i, a])]
            for j in range(dense.shape[1]):
                shared += dense[i, j] * matrix[uint64(at + j)]
            own = weight[i, a] * matrix[uint64(pairs[i, uint64(pair + a)])]
            total += weight[i, a] * (2 * shared + own)
            pair += a + 1
        out[i] += total


@kernel
def dense_variances(dense: Floats, folded: Floats, work: Floats, out: Floats) -> None:
    """The diagonal of DΣDᵀ. `folded` is Σ doubled off its diagonal: half of it gives each sum."""
    width = dense.shape[1]
    for start in range(0, len(dense) if width else 0, len(work)):
        count = min(len(work), len(dense) - start)
        for i in range(count):
            for j in range(width):
                work[i, j] = dense[start + i, j]
        blas.trmm((LEFT, LOWER, PLAIN, PLAIN, width, count, 1.0, folded, width, work, width))
        for i in range(count):
            total = 0.0
            for j in range(width):
                total += work[i, j] * dense[start + i, j]
            out[start + i] = total


@kernel
def find_pairs(index: Ints, start: Ints, columns: Ints, missing: int, pairs: Ints) -> None:
    """Where each pair of a row's unknowns lies in a lower triangle in CSR form."""
    for i in range(len(index)):
        pair = 0
        for a in range(index.shape[1]):
            for b in range(a + 1):
                row, column = index[i, a], index[i, b]
                if row < column:
                    row, column = column, row
                low, count = start[row], start[row + 1] - start[row]
                while count > 1:
                    half = count >> 1
                    low += half * (columns[uint64(low + half)] <= column)
                    count -= half
                pairs[i, pair] = low if columns[low] == column else missing
                pair += 1


@kernel
def symmetric_product(start: Ints, columns: Ints, values: Floats, x: Floats, out: Floats) -> None:
    """Mx, from M's lower triangle in CSR form, each row ending with its diagonal."""
    for row in range(len(x)):
        last, own = start[row + 1] - 1, x[row]
        total = values[last] * own
        for entry in range(start[row], last):
            column, value = uint64(columns[uint64(entry)]), values[uint64(entry)]
            total += value * x[column]
            out[column] += value * own
        out[row] = total
