"""Kernels of the multifrontal Cholesky factorisation, its solves and its selected inverse.

Supernode s owns columns first[s]:first[s + 1]. Its panel, column-major at panel[s], is the square
block on the diagonal over the rows rows[row_start[s]:row_start[s + 1]]. A factor holds the
*inverse* of each diagonal block, which turns every triangular solve into a product. The square
over a panel's lower rows lies in a workspace at square[s], and `relative` places those rows in
the parent's panel. Unsigned indices spare the inner loops a test for negative ones.
"""

import numba
from numpy import uint64

from sympatry.core.geo import Floats, Ints
from sympatry.inla.linalg import _blas as blas
from sympatry.inla.linalg._blas import LEFT, LOWER, PLAIN, RIGHT, TRANSPOSED
from sympatry.inla.linalg._symbolic import kernel


@kernel
def factorise(tree: Ints, relative: Ints, values: Floats, work: Floats, status: Ints) -> bool:
    """Overwrite a matrix with its factor. False if it is not positive definite."""
    first, row_start, panel, square, parent = tree[0], tree[1], tree[2], tree[3], tree[4]
    eldest = tree[5]
    for s in range(len(first) - 1):
        w, r = first[s + 1] - first[s], row_start[s + 1] - row_start[s]
        h, top, under = w + r, values[panel[s] :], values[panel[s] + w :]
        blas.potrf((LOWER, w, top, h, status))
        if status[0] != 0:
            return False
        blas.trtri((LOWER, PLAIN, w, top, h, status))
        if r == 0:
            continue
        kept = 1.0 if eldest[s] >= 0 else 0.0
        blas.trmm((RIGHT, LOWER, TRANSPOSED, PLAIN, r, w, 1.0, top, h, under, h))
        blas.syrk((LOWER, PLAIN, r, w, -1.0, under, h, kept, work[square[s] :], r))
        up = parent[s]
        up_w, up_r = first[up + 1] - first[up], row_start[up + 1] - row_start[up]
        if eldest[up] == s:
            for j in range(up_r):
                for i in range(square[up] + j * up_r + j, square[up] + (j + 1) * up_r):
                    work[uint64(i)] = 0.0
        at = row_start[s]
        for j in range(r):
            column, source = relative[at + j], square[s] + j * r - at
            if column < up_w:
                target = panel[up] + column * (up_w + up_r)
                for i in range(at + j, at + r):
                    values[uint64(target + relative[uint64(i)])] += work[uint64(source + i)]
            else:
                target = square[up] + (column - up_w) * up_r - up_w
                for i in range(at + j, at + r):
                    work[uint64(target + relative[uint64(i)])] += work[uint64(source + i)]
    return True


@kernel
def invert(
    tree: Ints, relative: Ints, factor: Floats, inverse: Floats, work: Floats, status: Ints
) -> None:
    """The inverse's entries on the factor's pattern (Takahashi's recursion, by blocks)."""
    first, row_start, panel, square, parent = tree[0], tree[1], tree[2], tree[3], tree[4]
    for s in range(len(first) - 2, -1, -1):
        w, r = first[s + 1] - first[s], row_start[s + 1] - row_start[s]
        h, top, under = w + r, inverse[panel[s] :], inverse[panel[s] + w :]
        spare = square[s] + r * r
        for j in range(w):
            source = panel[s] + j * h
            for i in range(source, source + w):
                inverse[uint64(i)] = factor[uint64(i)]
            for i in range(r):
                work[uint64(spare + j * r + i)] = factor[uint64(source + w + i)]
        blas.lauum((LOWER, w, top, h, status))
        if r == 0:
            continue
        up, at = parent[s], row_start[s]
        up_w, up_r = first[up + 1] - first[up], row_start[up + 1] - row_start[up]
        for j in range(r):
            column, target = relative[at + j], square[s] + j * r - at
            if column < up_w:
                source = panel[up] + column * (up_w + up_r)
                for i in range(at + j, at + r):
                    work[uint64(target + i)] = inverse[uint64(source + relative[uint64(i)])]
            else:
                source = square[up] + (column - up_w) * up_r - up_w
                for i in range(at + j, at + r):
                    work[uint64(target + i)] = work[uint64(source + relative[uint64(i)])]
        slopes = work[spare:]
        blas.trmm((RIGHT, LOWER, PLAIN, PLAIN, r, w, 1.0, factor[panel[s] :], h, slopes, r))
        blas.symm((LEFT, LOWER, r, w, -1.0, work[square[s] :], r, slopes, r, 0.0, under, h))
        blas.gemm((TRANSPOSED, PLAIN, w, w, r, -1.0, slopes, r, under, h, 1.0, top, h))


@kernel
def substitute(
    tree: Ints, rows: Ints, factor: Floats, x: Floats, work: Floats, forward: bool
) -> None:
    """Overwrite x with L⁻ᵀL⁻¹x, or with L⁻ᵀx alone."""
    first, row_start, panel = tree[0], tree[1], tree[2]
    for s in range(len(first) - 1 if forward else 0):
        w, r = first[s + 1] - first[s], row_start[s + 1] - row_start[s]
        own = x[first[s] :]
        blas.trmv((LOWER, PLAIN, PLAIN, w, factor[panel[s] :], w + r, own, 1))
        blas.gemv((PLAIN, r, w, 1.0, factor[panel[s] + w :], w + r, own, 1, 0.0, work, 1))
        for i in range(r):
            x[uint64(rows[uint64(row_start[s] + i)])] -= work[i]
    for s in range(len(first) - 2, -1, -1):
        w, r = first[s + 1] - first[s], row_start[s + 1] - row_start[s]
        own = x[first[s] :]
        for i in range(r):
            work[i] = x[uint64(rows[uint64(row_start[s] + i)])]
        blas.gemv((TRANSPOSED, r, w, -1.0, factor[panel[s] + w :], w + r, work, 1, 1.0, own, 1))
        blas.trmv((LOWER, TRANSPOSED, PLAIN, w, factor[panel[s] :], w + r, own, 1))


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def add_row_products(one: Floats, other: Floats, pairs: Ints, out: Floats) -> None:
    """Add the entries of one @ other.T at some rows and columns, (2, n), to `out`."""
    for i in range(len(out)):
        row, column, total = uint64(pairs[0, i]), uint64(pairs[1, i]), 0.0
        for j in range(one.shape[1]):
            total += one[row, j] * other[column, j]
        out[i] += total
