"""The exact minimum of a quadratic plus a weighted L1 norm, by an active-set method."""

import numpy as np

from sympatry.core.geo import Floats
from sympatry.maxent._feature_kernels import helper, kernel


@helper
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@helper
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _drop_row(lower: Floats, size: int, row: int, turns: Floats) -> None:
    """Take one variable out of a Cholesky factor, by Givens rotations."""
    for i in range(row, size - 1):
        source, target = lower[i + 1], lower[i]
        for k in range(row):
            target[k] = source[k]
        carried = source[row]
        for k in range(row, i):
            cos, sin = turns[0, k], turns[1, k]
            target[k] = cos * carried + sin * source[k + 1]
            carried = cos * source[k + 1] - sin * carried
        target[i] = np.sqrt(carried * carried + source[i + 1] * source[i + 1])
        turns[0, i], turns[1, i] = carried / target[i], source[i + 1] / target[i]


@kernel
def minimise_lasso(
    hessian: Floats,
    gradient: Floats,
    penalty: Floats,
    weights: Floats,
    lower: Floats,
    work: Floats,
    free: np.ndarray,
) -> None:
    """Move `weights` by the d that minimises d'Hd / 2 + gradient'd + Σ penalty |weights + d|.

    `gradient` is overwritten. `lower` (k, k), `work` (4, k, zeros) and `free` (k) are scratch.
    Dependent features need only a tiny ridge in H: the step along them ends where a weight is 0.
    """
    count = len(weights)
    sign, step, turns = work[0], work[1], work[2:]
    size = factored = 0
    for j in range(count):
        if weights[j] != 0.0:
            sign[j], free[size] = 1.0 if weights[j] > 0.0 else -1.0, j
            size += 1
    for _ in range(20 * count):
        for i in range(factored, size):
            row, curvature = lower[i], hessian[free[i]]
            for k in range(i):
                row[k] = (curvature[free[k]] - _dot(row[:k], lower[k])) / lower[k, k]
            own = curvature[free[i]]
            row[i] = np.sqrt(max(own - _dot(row[:i], row), 1e-14 * own))
        for i in range(size):
            pull = -gradient[free[i]] - penalty[free[i]] * sign[free[i]]
            step[i] = (pull - _dot(step[:i], lower[i])) / lower[i, i]
        length, blocked = 1.0, -1
        for i in range(size - 1, -1, -1):
            step[i] /= lower[i, i]
            _subtract(step[:i], step[i], lower[i])
            if (weights[free[i]] + length * step[i]) * sign[free[i]] < 0.0:
                length, blocked = -weights[free[i]] / step[i], i
        for i in range(size):
            weights[free[i]] += length * step[i]
            _subtract(gradient, -length * step[i], hessian[free[i]])
        factored = size
        if blocked >= 0:
            weights[free[blocked]] = 0.0
            if length > 0.0:  # else rounding alone let it in, and its sign now keeps it out
                sign[free[blocked]] = 0.0
            _drop_row(lower, size, blocked, turns)
            size = factored = size - 1
            for i in range(blocked, size):
                free[i] = free[i + 1]
            continue
        best, most = -1, 0.0
        for j in range(count):
            excess = abs(gradient[j]) - penalty[j] * (1.0 + 1e-9)
            if sign[j] == 0.0 and excess > 0.0 and excess * excess > most * hessian[j, j]:
                best, most = j, excess * excess / hessian[j, j]
        if best < 0:
            return
        sign[best], free[size] = -1.0 if gradient[best] > 0.0 else 1.0, best
        size += 1
