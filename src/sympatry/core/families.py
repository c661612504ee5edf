"""Likelihoods and their links, with their derivatives in the linear predictor η."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from sympatry.core.geo import Floats

LOG_FULL = float(np.log(8.0))  # with so many records expected, a cell is all but sure of one

Numbers = Floats | float
# (η, y, trials, the family's own parameter, order) -> the log likelihood, less its constant, and
# at least its first `order` derivatives.
Kernel = Callable[[Floats, Floats, Numbers, float, int], list[Floats]]


def bounded_exp(eta: Floats) -> Floats:
    """exp(η), kept within what a single-precision map can hold."""
    return np.exp(np.clip(eta, -200.0, 80.0))


def softplus(eta: Floats) -> Floats:
    return np.maximum(eta, 0.0) + np.log1p(np.exp(-np.abs(eta)))


def _logit(eta: Floats, y: Floats, trials: Numbers, _: float, order: int) -> list[Floats]:
    cumulant = softplus(eta)
    terms = [y * eta - trials * cumulant]
    if order > 0:
        p = np.exp(eta - cumulant)
        terms.append(y - trials * p)
    if order > 1:
        second = -trials * p * np.exp(-cumulant)
        terms += [second, second * (1 - 2 * p)]
    return terms


def _log_any(mean: Floats, order: int) -> list[Floats]:
    """log P(a Poisson count > 0), and its derivatives in the log of the count's mean."""
    chance = -np.expm1(-mean)
    terms = [np.log(chance)]
    if order > 0:
        terms.append(first := mean * np.exp(-np.minimum(mean, 500.0)) / chance)
    if order > 1:
        second = first * (1 - mean - first)
        terms += [second, second * (1 - mean - first) - first * (mean + second)]
    return terms


def _cloglog(eta: Floats, y: Floats, trials: Numbers, _: float, order: int) -> list[Floats]:
    mean = bounded_exp(eta)
    return [y * term - (trials - y) * mean for term in _log_any(mean, order)]


def _poisson(eta: Floats, y: Floats, _: Numbers, __: float, order: int) -> list[Floats]:
    mean = bounded_exp(eta)
    return [y * np.minimum(eta, 80.0) - mean, y - mean, *[-mean] * (order - 1)]


def _positive_poisson(eta: Floats, y: Floats, _: Numbers, __: float, order: int) -> list[Floats]:
    pairs = zip(_poisson(eta, y, 1, 0, order), _log_any(bounded_exp(eta), order), strict=False)
    return [whole - kept for whole, kept in pairs]


def _negative_binomial(eta: Floats, y: Floats, _: Numbers, size: float, order: int) -> list[Floats]:
    return _logit(eta - np.log(size), y, y + size, 0, order)


def _positive_negative_binomial(
    eta: Floats, y: Floats, _: Numbers, size: float, order: int
) -> list[Floats]:
    eta = np.maximum(eta, -200.0)
    zero = _negative_binomial(eta, np.zeros(1), 1, size, order)  # log P(0)
    kept = _log_any(-zero[0], order)
    if order > 0:  # the chain rule, through g = log(−log P(0))
        outer, g1 = kept[1:], zero[1] / zero[0]
        kept[1] = outer[0] * g1
    if order > 1:
        g2 = zero[2] / zero[0] - g1**2
        g3 = zero[3] / zero[0] - 3 * g1 * g2 - g1**3
        kept[2] = outer[1] * g1**2 + outer[0] * g2
        kept[3] = outer[2] * g1**3 + 3 * outer[1] * g1 * g2 + outer[0] * g3
    return [a - b for a, b in zip(_negative_binomial(eta, y, 1, size, order), kept, strict=True)]


def _occupied(sampled: float, eta: Floats, y: Floats, trials: Numbers, order: int) -> list[Floats]:
    # The log odds of occupancy go on straight past a full cell, or far tails would swamp all else.
    mean, past = bounded_exp(np.minimum(eta, LOG_FULL)), np.maximum(eta - LOG_FULL, 0.0)
    odds, *g = (mean + term for term in _log_any(mean, max(order, 1)))  # log(exp(mean) − 1)
    terms = _logit(odds + past * g[0] - np.log(sampled), y, trials, 0, order)
    if order > 1:  # the chain rule
        g[1:] = (term * (past == 0) for term in g[1:])
        terms[3] = terms[3] * g[0] ** 3 + 3 * terms[2] * g[0] * g[1] + terms[1] * g[2]
        terms[2] = terms[2] * g[0] ** 2 + terms[1] * g[1]
    if order > 0:
        terms[1] = terms[1] * g[0]
    return terms


def _gaussian(eta: Floats, y: Floats, _: Numbers, sd: float, order: int) -> list[Floats]:
    residual = y - eta
    slope = residual / sd**2
    higher = [np.full_like(eta, -1 / sd**2), np.zeros_like(eta)] if order > 1 else []
    return [-0.5 * slope * residual, slope, *higher]


def _gamma(eta: Floats, y: Floats, _: Numbers, shape: float, order: int) -> list[Floats]:
    ratio = shape * y * bounded_exp(-eta)
    return [-shape * eta - ratio, ratio - shape, -ratio, ratio]


def _binomial_constant(y: Floats, trials: Numbers, _: float) -> Floats:
    return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)


def _poisson_constant(y: Floats, _: Numbers, __: float) -> Floats:
    return -gammaln(y + 1)


def _negative_binomial_constant(y: Floats, _: Numbers, size: float) -> Floats:
    return gammaln(y + size) - gammaln(size) - gammaln(y + 1)


def _gaussian_constant(y: Floats, _: Numbers, sd: float) -> Floats:
    return np.full_like(y, -np.log(sd * np.sqrt(2 * np.pi)))


def _gamma_constant(y: Floats, _: Numbers, shape: float) -> Floats:
    return shape * np.log(shape) - gammaln(shape) + (shape - 1) * np.log(y)


def logistic(eta: Floats, _: Numbers) -> Floats:
    return 1 / (1 + np.exp(np.minimum(-eta, 500.0)))


def _any_of(eta: Floats, _: Numbers) -> Floats:
    return -np.expm1(-bounded_exp(eta))


def _exp(eta: Floats, _: Numbers) -> Floats:
    return bounded_exp(eta)


def _identity(eta: Floats, _: Numbers) -> Floats:
    return eta


def _positive_poisson_mean(eta: Floats, _: Numbers) -> Floats:
    return bounded_exp(eta) / _any_of(eta, 0)


def _positive_negative_binomial_mean(eta: Floats, size: Numbers) -> Floats:
    mean = bounded_exp(eta)
    return mean / -np.expm1(-size * np.log1p(mean / size))


@dataclass(frozen=True)
class Family:
    """`mean` gives the expected response (for each trial) from η and the family's `parameter`."""

    kernel: Kernel
    constant: Callable[[Floats, Numbers, float], Floats]
    mean: Callable[[Floats, Numbers], Floats]
    parameter: str | None = None

    def log_likelihood(self, eta: Floats, y: Floats, parameter: float = 0.0) -> Floats:
        """Of each row, with one trial."""
        return self.kernel(eta, y, 1.0, parameter, 0)[0] + self.constant(y, 1.0, parameter)

    @property
    def has_trials(self) -> bool:
        return self.constant is _binomial_constant

    @property
    def has_log_link(self) -> bool:
        return self.mean is _exp


FAMILIES = {
    "logit": Family(_logit, _binomial_constant, logistic),
    "cloglog": Family(_cloglog, _binomial_constant, _any_of),
    "poisson": Family(_poisson, _poisson_constant, _exp),
    "negative_binomial": Family(_negative_binomial, _negative_binomial_constant, _exp, "size"),
    "gaussian": Family(_gaussian, _gaussian_constant, _identity, "noise_sd"),
    "gamma": Family(_gamma, _gamma_constant, _exp, "shape"),
    "positive_poisson": Family(_positive_poisson, _poisson_constant, _positive_poisson_mean),
    "positive_negative_binomial": Family(
        _positive_negative_binomial,
        _negative_binomial_constant,
        _positive_negative_binomial_mean,
        "size",
    ),
}


def occupied_cells(sampled: float) -> Family:
    """Every occupied cell (y = 1) against a `sampled` share of the empty ones, with η the log of a
    cell's expected number of records. It is cloglog if all are sampled, and logistic if few are."""

    def kernel(eta: Floats, y: Floats, trials: Numbers, _: float, order: int) -> list[Floats]:
        return _occupied(sampled, eta, y, trials, order)

    return Family(kernel, _binomial_constant, _any_of)
