"""Maximising the regularised gain by proximal Newton steps on a small working set of features.

Each round finds the features that break the optimality condition |E_q f - mean f| ≤ β, adds the
worst to the working set, and solves the lasso of the gain's quadratic model on that set exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats
from sympatry.maxent import _feature_kernels as kernels
from sympatry.maxent._lasso_kernels import minimise_lasso
from sympatry.maxent.problem import Candidates, Problem, moments, systematic_sample
from sympatry.maxent.terms import CANDIDATE, Terms, joined

TOLERANCE = 1e-5  # on the optimality condition, as a share of each feature's β
MOST_ROUNDS = 300
MOST_FEATURES = 2000
# Far from the optimum, the curvature need only be rough. Gradients are always exact.
_ROUGH_ABOVE = 3e-4
_ROUGH_ROUNDS = 12
_ROUGH_POINTS = 2000
_FEW = 24  # features, whose exact curvature costs no more than a rough one
_MOST_SPARE = 1500
_BARRED = 1e100  # a penalty that keeps a feature out
_ADVICE = "Raise regularization, or use fewer feature classes or predictors."


@dataclass(frozen=True)
class Fit:
    """Weighted terms, with η and the fitted distribution `mass` over the rows."""

    terms: Terms
    eta: Floats
    mass: Floats
    log_mean: float  # ln of the prior mean of exp η
    gain: float


def solve(candidates: Candidates, start: Terms | None = None, enough: float = -np.inf) -> Fit:
    """The optimum, reached from another fit's terms if they are given.

    It stops early, after a step that promised less gain than `enough`.
    """
    problem = candidates.problem
    fit = _starting_fit(candidates, start)
    promised = 0.01 if len(fit.terms) else 1.0  # the gain that the last step looked for
    for round_ in range(MOST_ROUNDS):
        working = _working_set(candidates, fit)
        weights, penalty = working["weight"].copy(), working["penalty"].copy()
        means, squares = moments(problem.values, working, fit.mass)
        gradient = means - problem.presence_moments(working)[0]
        excess = np.abs(gradient + penalty * np.sign(weights)) - penalty * (weights == 0)
        if (excess <= TOLERANCE * penalty).all():
            return fit
        rough = promised > _ROUGH_ABOVE and round_ < _ROUGH_ROUNDS and len(working) > _FEW
        if rough:
            hessian = _rough_covariance(problem, working, fit.mass, promised)
            np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 0.5 * (squares - means**2)))
        else:
            hessian = _covariance(problem.values, working, fit.mass, means)
        target = _newton_target(hessian, gradient, penalty, weights)
        promised = gradient @ (weights - target) + penalty @ (np.abs(weights) - np.abs(target))
        if not rough and abs(promised) < 1e-12:  # nothing is left that rounding would not hide
            return fit
        fit = _line_search(problem, fit, working, target, promised)
        if promised < enough:
            return fit
    raise FitError(f"MaxEnt did not converge in {MOST_ROUNDS} rounds. {_ADVICE}")


def without_each(candidates: Candidates, fit: Fit) -> Iterator[Fit]:
    """For each predictor, a fit without it, which is near its optimum if it matters little.

    Each is one Newton step from `fit`, among its features and those that were nearest to being
    used. All the steps share one curvature, which is most of a step's cost.
    """
    problem = candidates.problem
    spare = joined([*candidates.violators(fit.mass, fit.terms, 0.5)])
    pool = joined([fit.terms, _worst(spare, min(3 * len(fit.terms), _MOST_SPARE))])
    means = moments(problem.values, pool, fit.mass)[0]
    gradient = means - problem.presence_moments(pool)[0]
    hessian = _covariance(problem.values, pool, fit.mass, means)
    for predictor in range(len(problem.sample.names)):
        gone = (pool["first"] == predictor) | (pool["second"] == predictor)
        moved = gradient - pool["weight"][gone] @ hessian[gone]
        terms = pool.copy()
        terms["weight"] = _newton_target(
            hessian, moved, np.where(gone, _BARRED, pool["penalty"]), pool["weight"] * ~gone
        )
        yield _fit_of(problem, terms)


def _fit_of(problem: Problem, terms: Terms) -> Fit:
    eta = np.zeros(len(problem.prior))
    kernels.add_terms(problem.values, terms, terms["weight"].copy(), eta)
    return _evaluate(problem, terms, eta)


def _starting_fit(candidates: Candidates, start: Terms | None) -> Fit:
    problem = candidates.problem
    if start is not None and (fit := _fit_of(problem, candidates.nearest(start))).gain > 0:
        return fit
    return Fit(np.empty(0, CANDIDATE), np.zeros_like(problem.prior), problem.prior, 0.0, 0.0)


def _evaluate(problem: Problem, terms: Terms, eta: Floats) -> Fit:
    peak = eta.max()
    mass = np.exp(np.maximum(eta - peak, -200.0))  # smaller would be slow subnormal numbers
    mass *= problem.prior
    total = mass.sum()
    mass *= 1.0 / total
    log_mean = float(peak + np.log(total))
    gain = problem.observed @ eta - log_mean - terms["penalty"] @ np.abs(terms["weight"])
    return Fit(terms.compress(terms["weight"] != 0), eta, mass, log_mean, float(gain))


def _working_set(candidates: Candidates, fit: Fit) -> Terms:
    """The features in use, and the worst of those that ought to be."""
    plain, knotted = candidates.violators(fit.mass, fit.terms, 1.0 + TOLERANCE)
    room = len(fit.terms) // 4
    working = joined([fit.terms, _worst(plain, 16 + room), _worst(knotted, 32 + room)])
    if len(working) > MOST_FEATURES:
        raise FitError(f"MaxEnt needs more than {MOST_FEATURES:,} features here. {_ADVICE}")
    return working


def _worst(violators: Terms, most: int) -> Terms:
    if len(violators) > most:
        violators = violators.take(np.argsort(-violators["weight"], kind="stable")[:most])
    violators["weight"] = 0.0
    return violators


def _covariance(values: Floats, terms: Terms, mass: Floats, means: Floats) -> Floats:
    roots = np.sqrt(mass)
    covariance = np.zeros((len(terms), len(terms)))
    for start in range(0, len(mass), kernels.BLOCK):
        block = np.empty((len(terms), min(kernels.BLOCK, len(mass) - start)))
        kernels.fill_centred(values, start, terms, means, roots, block)
        covariance += block @ block.T
    return covariance


def _rough_covariance(problem: Problem, terms: Terms, mass: Floats, promised: float) -> Floats:
    """The covariance on a sample of the points, with some mass moved to the presences.

    That is where the step will move it, which keeps early steps from overshooting.
    """
    moved = min(promised, 1.0) / 3.0
    mass = (1.0 - moved) * mass + moved * problem.observed
    kept, chance = systematic_sample(mass, _ROUGH_POINTS)
    values, mass = problem.values.take(kept, axis=1), mass[kept] / chance
    mass /= mass.sum()
    return _covariance(values, terms, mass, moments(values, terms, mass)[0])


def _newton_target(hessian: Floats, gradient: Floats, penalty: Floats, weights: Floats) -> Floats:
    count = len(weights)
    np.fill_diagonal(hessian, hessian.diagonal() * (1.0 + 1e-12) + 1e-15)
    target = weights.copy()
    scratch = np.empty((count, count)), np.zeros((4, count)), np.empty(count, np.int64)
    minimise_lasso(hessian, gradient.copy(), penalty, target, *scratch)
    return target


def _line_search(
    problem: Problem, fit: Fit, working: Terms, target: Floats, promised: float
) -> Fit:
    step = target - working["weight"]
    change = np.zeros_like(fit.eta)
    kernels.add_terms(problem.values, working, step, change)
    length = 1.0
    for _ in range(60):
        working["weight"] = target - (1.0 - length) * step
        trial = _evaluate(problem, working, fit.eta + length * change)
        if trial.gain - fit.gain >= 0.1 * length * promised - 1e-13:
            return trial
        length *= 0.5
    raise FitError(f"MaxEnt could not improve a fit that is short of its optimum. {_ADVICE}")
