"""Newton's method for canonical-link GLMs. A design is (terms, rows), C-ordered."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from sympatry.core import families
from sympatry.core.geo import Floats

Code = int | np.integer
Design = NDArray[np.floating]

BERNOULLI, POISSON, GAUSSIAN = np.arange(3)  # for a Python int, Numba would compile anew
CONVERGED, SEPARATED, FAILED = 0, 1, 2

_ALIASED = 1e-11  # share of a column's sum of squares that the earlier columns leave unexplained
_SETTLED = 1e-5  # a Newton step this small, on the link scale, leaves an error of its square
_NEARLY_SETTLED = 1e-2  # the same for inexact steps
_LEFT_OVER = 1e-3  # the share of the squared gradient that an inexact step need not explain
_BLOCK = 512  # rows whose slice of the design stays in the cache

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
_softplus, _logistic = (
    numba.njit(inline="always")(own) for own in (families.softplus, families.logistic)
)


@_kernel
def _loss(
    y: Floats, weights: Floats, link: Floats, change: Floats, step: float, family: Code
) -> float:
    total = 0.0
    for i in range(len(y)):
        eta = link[i] + step * change[i]
        total += weights[i] * (
            (math.exp(eta) if family == POISSON else _softplus(eta)) - y[i] * eta
        )
    return total


@_kernel
def _row_derivatives(
    y: Floats, weights: Floats, link: Floats, family: Code, residual: Floats, curvature: Floats
) -> None:
    for i in range(len(y)):
        mean, variance = link[i], 1.0
        if family == BERNOULLI:
            smaller = _logistic(-abs(link[i]), 0.0)  # which keeps its digits far from 0
            mean, variance = 1.0 - smaller if link[i] > 0.0 else smaller, smaller * (1.0 - smaller)
        elif family == POISSON:
            mean = variance = math.exp(link[i])
        residual[i], curvature[i] = weights[i] * (y[i] - mean), weights[i] * variance


@_kernel
def _exact_step(
    design: Design,
    residual: Floats,
    curvature: Floats,
    penalty: Floats,
    step: Floats,
    factor: Floats,
) -> int:
    """Turn `step` from the penalty's gradient into Newton's step. Returns the aliased terms."""
    terms, rows = design.shape
    for a in range(terms):
        for b in range(a):
            factor[a, b] = 0.0
        factor[a, a] = penalty[a]
    weighted = np.empty(min(rows, _BLOCK))
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        first = np.uint64(start)  # unsigned indices need no wraparound test, so the loops vectorise
        for a in range(terms):
            total = 0.0
            for i in range(size):
                row = first + np.uint64(i)
                total += design[a, row] * residual[row]
                weighted[i] = design[a, row] * curvature[row]
            step[a] += total
            for b in range(a + 1):
                total = 0.0
                for i in range(size):
                    total += weighted[i] * design[b, first + np.uint64(i)]
                factor[a, b] += total
    return _solve(factor, step)


@_kernel
def _inexact_step(
    design: Design,
    residual: Floats,
    curvature: Floats,
    penalty: Floats,
    step: Floats,
    guide: Design,
) -> None:
    """The same by conjugate gradients, which form no Hessian. Every term must be penalised."""
    left, direction = step + design @ residual.astype(np.float32), np.zeros(len(step))
    step[:], squares, enough = 0.0, 1.0, 0.0
    for _ in range(2 * len(design)):
        guided = guide @ left if len(guide) else left
        squares, before = float(guided @ left), squares
        enough = enough or _LEFT_OVER * squares
        if squares <= enough:
            break
        direction = guided + squares / before * direction
        along = (direction.astype(np.float32) @ design) * curvature
        bent = design @ along.astype(np.float32) + penalty * direction
        length = squares / (direction @ bent)
        step += length * direction
        left -= length * bent


@_kernel
def _solve(matrix: Floats, vector: Floats) -> int:
    """Cholesky factor and solution, in place. Aliased terms get zeros; returns their number."""
    terms, aliased = len(vector), 0
    for a in range(terms):
        for b in range(a + 1):
            total = matrix[a, b]
            for c in range(b):
                total -= matrix[a, c] * matrix[b, c]
            if b < a:
                matrix[a, b] = total / matrix[b, b] if matrix[b, b] > 0.0 else 0.0
            elif total > _ALIASED * matrix[a, a]:
                matrix[a, a] = math.sqrt(total)
            else:
                matrix[a, a] = 0.0
                aliased += 1
    for a in range(terms):
        total = vector[a]
        for b in range(a):
            total -= matrix[a, b] * vector[b]
        vector[a] = total / matrix[a, a] if matrix[a, a] > 0.0 else 0.0
    for a in range(terms - 1, -1, -1):
        total = vector[a]
        for b in range(a + 1, terms):
            total -= matrix[b, a] * vector[b]
        vector[a] = total / matrix[a, a] if matrix[a, a] > 0.0 else 0.0
    return aliased


@_kernel
def _harm(y: Floats, direction: Floats, family: Code) -> float:
    """The most that any row would lose from going on along a direction for ever."""
    worst = 0.0
    for i in range(len(y)):
        if y[i] > 0.0:
            worst = max(worst, -direction[i])
        if y[i] < 1.0 or family == POISSON:
            worst = max(worst, direction[i])
    return worst


@_kernel
def newton(
    design: Design,
    y: Floats,
    weights: Floats,
    offset: Floats,
    family: Code,
    penalty: Floats,
    unpenalised: bool,
    beta: Floats,
    factor: Floats | None,
    guide: Design | None,
) -> int:
    """Minimise -log-likelihood + sum(penalty * beta²) / 2, from `beta` and into it.

    `factor` receives the Cholesky factor of the Hessian. In its place, a design in single
    precision takes inexact steps with a `guide`: a rough inverse of the Hessian, or an empty array.
    (Numba compiles nothing for the one that is None.) An unpenalised fit stops as SEPARATED on
    finding a direction that harms no row, which proves that it has no finite optimum.
    """
    terms, rows = design.shape
    link, change, direction = np.empty(rows), np.empty(rows), np.empty(terms)
    residual, curvature = np.empty(rows), np.empty(rows)
    for i in range(rows):
        link[i] = offset[i]
    for a in range(terms):
        for i in range(rows):
            link[i] += beta[a] * design[a, i]
    first_aliased, loss = 0, math.nan
    for iteration in range(200):
        for a in range(terms):
            direction[a] = -penalty[a] * beta[a]
        _row_derivatives(y, weights, link, family, residual, curvature)
        if guide is not None:
            _inexact_step(design, residual, curvature, penalty, direction, guide)
        if factor is not None:
            aliased = _exact_step(design, residual, curvature, penalty, direction, factor)
            if iteration == 0:
                first_aliased = aliased
            elif aliased > first_aliased:  # the rows that told some term apart have lost all weight
                return SEPARATED
        for i in range(rows):
            change[i] = 0.0
        for a in range(terms):
            for i in range(rows):
                change[i] += direction[a] * design[a, i]
        reach = 0.0
        for i in range(rows):
            reach = max(reach, abs(change[i]))

        step = 1.0
        if family == GAUSSIAN or reach <= 1.0:  # curvature changes at most e-fold: sure descent
            loss = math.nan
        else:
            if math.isnan(loss):
                loss = _loss(y, weights, link, change, step - 1.0, family)
            while True:
                trial = _loss(y, weights, link, change, step, family)
                extra = 0.0
                for a in range(terms):
                    move = step * direction[a]
                    extra += penalty[a] * move * (beta[a] + 0.5 * move)
                if trial + extra <= loss or not step * reach > 1.0:
                    break
                step *= 0.5
            loss = trial
        for a in range(terms):
            beta[a] += step * direction[a]
        for i in range(rows):
            link[i] += step * change[i]

        if guide is not None:
            if reach < _NEARLY_SETTLED:
                return CONVERGED
        elif reach < _SETTLED or (family == GAUSSIAN and iteration == 1):
            return CONVERGED
        if unpenalised and family != GAUSSIAN and reach > 0.5:
            if _harm(y, change, family) < 1e-7 * reach:
                return SEPARATED
            for i in range(rows):
                change[i] = link[i] - offset[i]
            if _harm(y, change, family) == 0.0:
                return SEPARATED
    return FAILED


@_kernel
def _one_column_separates(design: Floats, y: Floats) -> bool:
    """The commonest separation, such as a category with no presences, seen without a fit."""
    for a in range(1, len(design)):
        low_in = low_out = math.inf
        high_in = high_out = -math.inf
        for i in range(len(y)):
            if y[i] > 0.0:
                low_in, high_in = min(low_in, design[a, i]), max(high_in, design[a, i])
            else:
                low_out, high_out = min(low_out, design[a, i]), max(high_out, design[a, i])
        varies = min(low_in, low_out) < max(high_in, high_out)
        if varies and (high_out <= low_in or high_in <= low_out):
            return True
    return False


@_kernel
def logistic_batch(
    columns: Floats,
    responses: Floats,
    used: NDArray[np.bool_],
    prior: Floats,
    shrink: bool,
    coefficients: Floats,
    status: NDArray[np.int64],
) -> None:
    """One logistic fit per response that uses column 0, the intercept, on the columns it uses."""
    rows = columns.shape[1]
    weights, offset = np.empty(rows), np.empty(rows)
    for i in range(rows):
        weights[i], offset[i] = 1.0, 0.0
    chosen = np.empty(len(columns), np.int64)
    for fit in range(len(responses)):
        if not used[fit, 0]:
            continue
        y, terms, present = responses[fit], 0, 0.0
        for column in range(len(columns)):
            if used[fit, column]:
                chosen[terms] = column
                terms += 1
        design, factor = np.empty((terms, rows)), np.empty((terms, terms))
        beta, penalty = np.empty(terms), np.empty(terms)
        for a in range(terms):
            for i in range(rows):
                design[a, i] = columns[chosen[a], i]
        for i in range(rows):
            present += y[i]
        status[fit] = FAILED
        for penalised in range(1 if shrink or _one_column_separates(design, y) else 0, 2):
            for a in range(terms):
                beta[a], penalty[a] = 0.0, penalised * prior[chosen[a]]
            beta[0] = math.log((present + 0.5) / (rows - present + 0.5))
            free = penalised == 0
            ended = newton(design, y, weights, offset, BERNOULLI, penalty, free, beta, factor, None)
            if ended == CONVERGED:
                status[fit] = CONVERGED if free else SEPARATED
                break
        for a in range(terms):
            coefficients[fit, chosen[a]] = beta[a]
