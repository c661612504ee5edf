"""Maximum likelihood where it exists, and a weak prior where the data are separated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sympatry.core import families
from sympatry.core.errors import FitError, InputError, listing
from sympatry.core.geo import Floats

FAMILIES = {
    "bernoulli": families.FAMILIES["logit"],
    **{name: families.FAMILIES[name] for name in ("poisson", "gaussian", "negative_binomial")},
}
_KERNELS = ("bernoulli", "poisson", "gaussian")  # in the order of their codes
_LOG_SIZES = (-7.0, 12.0)
_MOST_SIZES = 30
_MUCH_INFORMATION = 3000.0  # in a wide fit's rows; past it, one Hessian saves more than it costs
EFFECT_PRIOR_SD = 2.5  # link units per standard deviation, or per step of a 0/1 column
INTERCEPT_PRIOR_SD = 10.0


@dataclass(frozen=True)
class Standardised:
    """Columns on a common scale, (..., terms, rows), after a row of ones for any intercept."""

    design: Floats
    centre: Floats
    scale: Floats
    prior: Floats  # precision of the weak prior
    intercept: bool

    @classmethod
    def of(cls, matrix: Floats, weights: Floats, intercept: bool) -> "Standardised":
        *stack, rows, width = matrix.shape
        design = np.ones((*stack, intercept + width, rows))
        shape, own = design.shape[:-1], np.s_[..., int(intercept) :]
        centre, scale = np.zeros(shape), np.ones(shape)
        columns, share = design[..., int(intercept) :, :], weights / weights.sum()
        columns[:] = matrix.mT
        indicator = ((columns == 0) | (columns == 1)).all(axis=-1)
        if intercept:
            # Otherwise the rounding in a constant column would be scaled up into a signal.
            varies = np.ptp(columns, axis=-1) > 1e-13 * np.abs(columns[..., 0])
            centre[own] = columns @ share
            columns -= centre[own][..., None]
            columns[~varies] = 0.0
        spread = np.sqrt(np.einsum("...i,...i,i->...", columns, columns, share))
        scale[own] = np.where(spread > 0, spread, 1.0)
        columns /= scale[own][..., None]
        prior = np.full(shape, INTERCEPT_PRIOR_SD**-2)
        prior[own] = (EFFECT_PRIOR_SD * np.where(indicator, scale[own], 1.0)) ** -2
        return cls(design, centre, scale, prior, intercept)

    def per_unit(self, standardised: Floats) -> Floats:
        """Turn coefficients (..., fits, terms) into those of the columns as they were given."""
        coefficients = standardised / self.scale[..., None, :]
        coefficients[..., 0] -= (coefficients * self.centre[..., None, :]).sum(axis=-1)
        return coefficients


@dataclass(frozen=True)
class Observations:
    """A response with its family. Weights must be positive."""

    family: str
    y: Floats
    weights: Floats
    offset: Floats


@dataclass(frozen=True)
class Solution:
    """Standardised coefficients, and the inverse Hessian (zero for aliased terms).

    The covariance is that times `dispersion`, the variance of gaussian noise and otherwise 1.
    `size` is the negative binomial's, and is infinite if the counts are no more than Poisson.
    """

    beta: Floats
    inverse_hessian: Floats
    penalty: Floats
    aliased: NDArray[np.bool_]
    separated: bool
    link: Floats
    dispersion: float = 1.0
    size: float = np.inf

    @property
    def parameters(self) -> float:
        """The effective number of coefficients."""
        return float((~self.aliased).sum() - self.penalty @ self.inverse_hessian.diagonal())


def solve(
    columns: Standardised, data: Observations, ridge: float | Floats, start: Floats | None = None
) -> Solution:
    """Fit one GLM. `ridge` is a prior precision for each term, or one for all but the intercept."""
    if data.family == "negative_binomial":
        return _negative_binomial(columns, data, ridge, start)
    from sympatry.glm import _kernels

    terms, y, weights = len(columns.design), data.y, data.weights
    ridged = np.full(terms, ridge, dtype=np.float64)
    if np.ndim(ridge) == 0:
        ridged[: columns.intercept] = 0.0
    if start is None:
        start = np.zeros(terms)
        if columns.intercept and data.family == "poisson":
            start[0] = np.log((weights @ y + 0.5) / (weights @ np.exp(data.offset)))
        elif columns.intercept and data.family == "bernoulli":
            odds = (weights @ y + 0.5) / (weights @ (1 - y) + 0.5)
            start[0] = np.log(odds) - np.average(data.offset, weights=weights)
    for separated, penalty in ((False, ridged), (True, ridged + columns.prior)):
        beta, factor = start.copy(), np.zeros((terms, terms))
        code, free = _KERNELS.index(data.family), not penalty.any()
        ended = _kernels.newton(
            columns.design, y, weights, data.offset, code, penalty, free, beta, factor, None
        )
        if ended == _kernels.CONVERGED and np.isfinite(beta).all():
            kept = factor.diagonal() > 0
            root = np.zeros((kept.sum(), terms))
            root[:, kept] = np.linalg.inv(factor[np.ix_(kept, kept)])
            link = beta @ columns.design + data.offset
            solution = Solution(beta, root.T @ root, penalty, ~kept, separated, link)
            if data.family != "gaussian":
                return solution
            spare = weights.sum() - solution.parameters
            noise = weights @ (y - link) ** 2 / spare if spare > 0 else np.nan
            return replace(solution, dispersion=float(noise))
    raise FitError("The GLM did not converge. Look for extreme values, in the offset too.")


def wide_mode(design: NDArray[np.float32], data: Observations, start: Floats) -> Floats:
    """The effects of hundreds of (terms, rows) under unit normal priors, without their covariance.

    It is less exact than `solve`, and takes a tenth of the time.
    """
    from sympatry.glm import _kernels

    beta, code, prior = start.copy(), _KERNELS.index(data.family), np.ones(len(design))
    information = row_terms(design, data, start)[1]
    is_guided = information.sum() > _MUCH_INFORMATION
    guide = np.linalg.inv(wide_hessian(design, information)) if is_guided else np.empty((0, 0))
    given = design, data.y, data.weights, data.offset, code, prior
    ended = _kernels.newton(*given, False, beta, None, guide)
    if ended != _kernels.CONVERGED or not np.isfinite(beta).all():
        raise FitError("The fit did not converge. Look for extreme values.")
    return beta


def row_terms(design: NDArray[np.float32], data: Observations, beta: Floats) -> Floats:
    """Each row's log-likelihood, less its constant, and its curvature."""
    link = data.offset + beta.astype(np.float32) @ design
    fit, _, bend, *_ = FAMILIES[data.family].kernel(link, data.y, 1.0, 1.0, 2)
    return data.weights * np.array([fit, -bend])


def wide_hessian(design: NDArray[np.float32], information: Floats) -> Floats:
    scaled = design * np.sqrt(information).astype(np.float32)
    hessian = (scaled @ scaled.T).astype(np.float64)
    # Single precision leaves errors in proportion to the diagonal, which must not win.
    return hessian + np.diag(1 + 1e-5 * hessian.diagonal())


def _negative_binomial(
    columns: Standardised, data: Observations, ridge: float | Floats, start: Floats | None
) -> Solution:
    """The size and the effects in turn. The Poisson fit stands unless this one has a lower AIC."""
    from scipy.optimize import minimize_scalar

    def loss(log_size: float, link: Floats) -> float:
        rows = FAMILIES[data.family].log_likelihood(link, data.y, np.exp(log_size))
        return -float(data.weights @ rows)

    def penalised(fit: Solution) -> float:
        prior = float(fit.penalty @ fit.beta**2) / 2
        return loss(min(np.log(fit.size), _LOG_SIZES[1]), fit.link) + prior

    solution = poisson = solve(columns, replace(data, family="poisson"), ridge, start)
    for _ in range(_MOST_SIZES):
        size = float(np.exp(minimize_scalar(loss, bounds=_LOG_SIZES, args=(solution.link,)).x))
        if abs(size / solution.size - 1) < 1e-4 or np.log(size) > _LOG_SIZES[1] - 1:
            break
        # For a given size, the likelihood is that of y successes in y + size trials.
        trials, shift = data.y + size, np.log(size)
        shares = Observations(
            "bernoulli", data.y / trials, data.weights * trials, data.offset - shift
        )
        fit = solve(columns, shares, poisson.penalty, solution.beta)
        separated = poisson.separated or fit.separated
        solution = replace(fit, link=fit.link + shift, size=size, separated=separated)
    return solution if penalised(solution) + 1 < penalised(poisson) else poisson


def aliased_columns(matrix: Floats, names: Sequence[str]) -> list[str]:
    """The columns that vary, but follow exactly from earlier ones, to single precision."""
    for rows in (matrix[:: len(matrix) // (10 * len(names) + 50) + 1], matrix):
        varies = np.ptp(rows, axis=0) > 0
        if len(rows) <= varies.sum() + 1:  # then some must, which says nothing of the predictors
            return []
        columns = rows[:, varies] - rows[:, varies].mean(axis=0)
        own = np.diag(np.linalg.qr(columns / np.linalg.norm(columns, axis=0), mode="r"))
        if not (aliased := np.array(names)[varies][np.abs(own) < 1e-5].tolist()):
            break  # as a few rows usually show
    return aliased


def aliasing_notes(aliased: Sequence[str]) -> list[str]:
    """For a model that keeps such columns."""
    text = (
        f"These follow exactly from other predictors: {listing(aliased)}. The map is sound while "
        "that holds, but the data cannot tell their effects apart. Leave them out."
    )
    return [text] if aliased else []


def fit_many(
    predictors: ArrayLike,
    responses: ArrayLike,
    used: ArrayLike | None = None,
    skip: ArrayLike = False,
    shrink: bool = False,
) -> tuple[Floats, NDArray[np.bool_]]:
    """Logistic regressions of many 0/1 responses on the same rows, without the GIL.

    `predictors` is (..., rows, columns) and `responses` (..., rows, fits), where leading axes
    are separate tables. `used` (..., fits, columns) marks the columns that each fit takes, and
    `skip` (..., fits) the fits to leave at zero. Returns the coefficients (..., fits,
    1 + columns), intercept first, and whether each fit took the weak prior: all do with
    `shrink`, and otherwise the separated ones, just as in `GLM`.
    """
    from sympatry.glm import _kernels

    matrix, ys = np.asarray(predictors, dtype=np.float64), np.asarray(responses)
    if matrix.ndim < 2 or ys.shape[:-1] != matrix.shape[:-1] or not ys.shape[-2]:
        raise InputError(
            f"The predictors have shape {matrix.shape} and the responses {ys.shape}, but "
            "they must be (rows, columns) and (rows, fits)."
        )
    if not np.isfinite(matrix).all() or not ((ys == 0) | (ys == 1)).all():
        raise InputError("The predictors must be finite, and the responses 0 or 1.")
    ys = np.array(ys.mT, dtype=np.float64, order="C")
    columns = Standardised.of(matrix, np.ones(ys.shape[-1]), intercept=True)
    mask = np.empty((*ys.shape[:-1], 1 + matrix.shape[-1]), dtype=np.bool_)
    mask[..., 0], mask[..., 1:] = np.logical_not(skip), True if used is None else used
    beta, status = np.zeros(mask.shape), np.zeros(ys.shape[:-1], dtype=np.int64)
    for t in np.ndindex(ys.shape[:-2]):
        design, prior = columns.design[t], columns.prior[t]
        _kernels.logistic_batch(design, ys[t], mask[t], prior, shrink, beta[t], status[t])
    if (status == _kernels.FAILED).any():
        raise FitError("A logistic regression did not converge. Look for extreme values.")
    return columns.per_unit(beta), status == _kernels.SEPARATED
