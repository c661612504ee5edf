"""The Laplace approximation for given hyperparameters: its value, gradient and corrected mean."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sympatry.core.geo import Floats
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.latent.vector import System
from sympatry.inla.observations.blocks import Blocks
from sympatry.inla.observations.likelihood import CURVATURE

_STEP = 1e-4  # for derivatives of cheap, closed-form functions of θ
_MOST_FACTORISATIONS = 60


class Breakdown(ArithmeticError):
    """The approximation does not exist, or cannot be computed, at these hyperparameters."""


@dataclass
class Point:
    """The approximation at one θ. `value` is L(θ), the log of p(y | θ) p(θ)."""

    theta: Floats
    parameters: Floats  # the families' own
    mode: Floats
    eta: Floats
    factors: Floats  # the slope and the curvature of each row's log likelihood at `eta`
    next_factors: Floats  # those from which a point nearby should start
    variance: Floats
    shift: Floats  # the first-order distance from the mode to the mean
    value: float
    gradient: Floats = field(init=False)
    information: Floats = field(init=False)  # a cheap stand-in for minus the Hessian of L
    drift: Floats = field(init=False)  # of the mode with θ, (d, size)

    @property
    def curvature(self) -> Floats:
        return self.factors[CURVATURE]


class Laplace:
    """The families' own hyperparameters, if they have any, are the last."""

    tolerance_for_differences = 1e-6

    def __init__(
        self, system: System, likelihood: Blocks, hyperparameters: list[Hyperparameter]
    ) -> None:
        self.system, self.likelihood, self.hyperparameters = system, likelihood, hyperparameters
        self.inverse = self.prior = np.zeros(0)  # those of the last point
        self.has_factor = False
        self.overshoot = np.zeros(system.layout.size)  # of the last first guess at the mean
        # Where a factorisation costs many passes over the rows, the last factor finds the mode.
        self.reuses_factor = system.plan.entries > 20 * len(system.offset) + 200_000

    def at(
        self, theta: Floats, near: Point | None, tolerance: float = 1e-7, slopes: bool = True
    ) -> Point:
        """`near` is a point to start from. `tolerance` bounds the last Newton decrement."""
        system, layout = self.system, self.system.layout
        determinants = [
            part.log_determinant(theta[layout.thetas[name]], slopes)
            for name, part in system.prior.parts.items()
        ]
        self.prior = system.prior.values(theta)
        point = self._approximate(theta, near, tolerance)
        point.value += sum(each[0] for each in determinants) / 2 + self._log_priors(theta).sum()
        if not np.isfinite(point.value):
            raise Breakdown("the marginal likelihood is not finite")
        if slopes:
            self._differentiate(point, np.concatenate([each[1] for each in determinants]))
        return point

    def parameters(self, theta: Floats) -> Floats:
        return np.exp(theta[len(theta) - self.likelihood.parameter_count :])

    def information(self, point: Point) -> None:
        """Put AᵀWA, the data's part of the precision, in place of the factor."""
        self.system.assemble(np.zeros(len(self.prior)), np.maximum(point.curvature, 0.0))

    def _approximate(self, theta: Floats, near: Point | None, tolerance: float) -> Point:
        """The point under `self.prior`, with a value that lacks ½log|Q| and log p(θ)."""
        system, likelihood = self.system, self.likelihood
        parameters = self.parameters(theta)
        starts = [np.zeros(system.layout.size)]
        if near is not None and not likelihood.is_gaussian:
            starts = [near.mode + (theta - near.theta) @ near.drift, near.mode]
        x, eta, terms, residual, step = self._mode(starts, parameters, tolerance)
        self.inverse = system.factor.selected_inverse()
        variance = system.variances(self.inverse)
        shift = np.zeros_like(x)
        if not likelihood.is_gaussian:
            shift = system.factor.solve(system.gather(variance * terms[3] / 2))
        # The last Newton step is taken without a new factor: its effect is added to first order.
        value = float(
            terms[0].sum()
            + likelihood.constant(parameters)
            - x @ system.prior.times(self.prior, x) / 2
            + residual @ (step / 2 + shift)
            - system.factor.log_determinant() / 2
        )
        along = system.spread(step)
        x, eta = x + step, eta + along
        factors = np.array([terms[1] + terms[2] * along, -terms[2]])
        return Point(theta, parameters, x, eta, factors, factors, variance, shift, value)

    def _log_priors(self, theta: Floats) -> Floats:
        return np.array([h.log_prior(t) for h, t in zip(self.hyperparameters, theta, strict=True)])

    def _mode(
        self, starts: list[Floats], parameters: Floats, tolerance: float
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """x, η, the likelihood's terms, the gradient and Newton's step, with P's factor there."""
        system, likelihood = self.system, self.likelihood

        def terms_at(eta: Floats) -> Floats:
            return likelihood.derivatives(eta, parameters, 1)

        def height(x: Floats) -> float:
            fit = likelihood.derivatives(system.offset + system.spread(x), parameters, 0).sum()
            return fit - x @ system.prior.times(self.prior, x) / 2

        # Extrapolating the mode over a long way can be worse than not moving it.
        far = len(starts) > 1 and np.abs(starts[0] - starts[1]).max() > 1
        x = max(starts, key=height) if far else starts[0]
        if self.has_factor and self.reuses_factor and not likelihood.is_gaussian:
            x = self._climb(terms_at, x, tolerance / 10, 12)[0]
        for _ in range(_MOST_FACTORISATIONS):
            eta = system.offset + system.spread(x)
            terms = likelihood.derivatives(eta, parameters, 3)
            exact = self._factorise(-terms[2])
            residual = system.gather(terms[1]) - system.prior.times(self.prior, x)
            step = system.factor.solve(residual)
            decrement = step @ residual
            if likelihood.is_gaussian:  # one step is exact, and the factor does not depend on x
                eta, zero = eta + system.spread(step), np.zeros_like(x)
                return x + step, eta, likelihood.derivatives(eta, parameters, 3), zero, zero
            if decrement < tolerance and exact:
                return x, eta, terms, residual, step
            known = (terms[0].sum(), residual, step)
            most = 20 if self.reuses_factor else 3 if decrement > 100 else 8
            x = self._climb(terms_at, x, tolerance / 4, most, known)[0]
        raise Breakdown("Newton's method found no mode of the latent effects")

    def _factorise(self, curvature: Floats) -> bool:
        """Factorise P. False if negative curvatures had to be left out of it."""
        for exact in (True, False):
            self.system.assemble(self.prior, curvature if exact else np.maximum(curvature, 0.0))
            self.has_factor = self.system.factor.factorise()
            if self.has_factor:
                return exact
        raise Breakdown("the posterior precision is not positive definite")

    def _climb(
        self,
        terms_at: Callable[[Floats], Floats],
        x: Floats,
        tolerance: float,
        most: int,
        known: tuple[float, Floats, Floats] | None = None,
    ) -> tuple[Floats, Floats, float]:
        """Maximise Σ terms(η) − ½xᵀQx by L-BFGS, preconditioned by the factor as it stands.

        A solve costs a fraction of a factorisation. `known` is the sum, the gradient and its solve
        at x. Returns x, η and the last decrement.
        """
        system = self.system
        eta, pull = system.offset + system.spread(x), system.prior.times(self.prior, x)
        if known is None:
            terms = terms_at(eta)
            gradient = system.gather(terms[1]) - pull
            known = (terms[0].sum(), gradient, system.factor.solve(gradient))
        fit, gradient, solved = known
        history: list[tuple[Floats, Floats, Floats, float]] = []
        for _ in range(most):
            direction = _bent(gradient, solved, history[-8:])
            decrement = float(direction @ gradient)
            if not np.isfinite(decrement):
                raise Breakdown("the likelihood overflowed")
            along, push = system.spread(direction), system.prior.times(self.prior, direction)
            if decrement < tolerance:
                return x + direction, eta + along, decrement
            length = min(1.0, 20 / np.abs(along).max(initial=1.0))
            for _ in range(30):
                terms = terms_at(eta + length * along)
                gain = terms[0].sum() - fit - length * direction @ (pull + length * push / 2)
                if gain >= 1e-4 * length * decrement - 1e-13 * abs(fit):
                    break
                length /= 2.5
            else:
                break
            x, eta, fit = x + length * direction, eta + length * along, terms[0].sum()
            pull = pull + length * push
            fresh = system.gather(terms[1]) - pull
            fresh_solved = system.factor.solve(fresh)
            if (bend := length * float(direction @ (gradient - fresh))) > 0:
                history.append((length * direction, gradient - fresh, solved - fresh_solved, bend))
            gradient, solved = fresh, fresh_solved
        return x, eta, decrement

    def _differentiate(self, point: Point, determinant_slopes: Floats) -> None:
        """The gradient of L from the selected inverse, and the average information."""
        system, prior, theta, x = self.system, self.system.prior, point.theta, point.mode
        size = len(theta)
        gradient, own, forces = np.zeros(size), np.zeros((size, size)), np.zeros((size, len(x)))
        inverse = 2 * self.inverse[system.prior_slots]
        inverse[prior.start[1:] - 1] /= 2
        for j, step in enumerate(_STEP * np.eye(size)[: len(determinant_slopes)]):
            change = prior.coefficients(theta + step) - prior.coefficients(theta - step)
            slope = prior.basis @ (change / (2 * _STEP))
            forces[j] = -prior.times(slope, x)
            gradient[j] = (determinant_slopes[j] - inverse @ slope + x @ forces[j]) / 2
        for name, part in prior.parts.items():
            which, unknowns = system.layout.thetas[name], system.layout.unknowns[name]
            local = forces[which, unknowns]
            for j, force in enumerate(local, which.start):
                own[j, which] = local @ part.solve(theta[which], force) / 2
        for family, j in enumerate(range(len(determinant_slopes), size)):
            gradient[j], own[j, j], forces[j] = self._family_slopes(point, family)
        point.drift = np.array([system.factor.solve(f) for f in forces]).reshape(forces.shape)
        low, middle, high = (self._log_priors(theta + step) for step in (-_STEP, 0, _STEP))
        point.gradient = gradient + forces @ point.shift + (high - low) / (2 * _STEP)
        bend = np.diag(2 * middle - low - high) / _STEP**2
        point.information = own - forces @ point.drift.T / 2 + bend

    def _family_slopes(self, point: Point, which: int) -> tuple[float, float, Floats]:
        """For one family's hyperparameter: the direct slope and bend of L, and the force on x."""
        step, likelihood = 10 * _STEP, self.likelihood
        own = np.eye(len(point.parameters))[which]
        values = point.parameters * np.exp(np.outer([-step, 0, step], own))
        terms = [likelihood.derivatives(point.eta, value, 2) for value in values]
        low, middle, high = (
            each[0].sum() + likelihood.constant(v) for each, v in zip(terms, values, strict=True)
        )
        change = (terms[2] - terms[0]) / (2 * step)
        slope = (high - low) / (2 * step) + point.variance @ change[2] / 2
        return slope, (2 * middle - low - high) / step**2, self.system.gather(change[1])

    def corrected_mean(self, point: Point) -> tuple[Floats, Floats]:
        """The variational mean of all of x, and of η. `point` must be the last one made."""
        if self.likelihood.is_gaussian:
            return point.mode, point.eta

        def terms_at(eta: Floats) -> Floats:
            return self.likelihood.expected(eta, point.variance, point.parameters)

        # The first-order shift overshoots where variances are large.
        share = min(1.0, 3 / np.abs(self.system.spread(point.shift)).max(initial=1.0))
        guess = point.mode + share * point.shift
        x, eta, decrement = self._climb(terms_at, guess - self.overshoot, 2e-3, 300)
        self.overshoot = guess - x
        if decrement > 0.5:
            raise Breakdown("the variational correction of the mean did not settle")
        return x, eta


def _bent(
    gradient: Floats, solved: Floats, history: list[tuple[Floats, Floats, Floats, float]]
) -> Floats:
    """L-BFGS's direction. Each change of gradient comes with its own solve, so none is needed."""
    shares = []
    for step, change, change_solved, bend in reversed(history):
        shares.append(share := step @ gradient / bend)
        gradient, solved = gradient - share * change, solved - share * change_solved
    for (step, change, _, bend), share in zip(history, reversed(shares), strict=True):
        solved = solved + (share - change @ solved / bend) * step
    return solved
