"""Hyperparameters: their priors, and the unbounded scales on which they are searched."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.storage import storable

Tail = tuple[float, float]
_ROOT2 = np.sqrt(2.0)


def _pair(name: str, given: Tail, meaning: str, low: Tail, high: Tail) -> Tail:
    try:
        first, second = (float(number) for number in given)
    except (TypeError, ValueError):
        first = second = np.nan
    if not (low[0] < first < high[0] and low[1] < second < high[1]):
        raise InputError(f"{name} is {given!r}, but must be a pair {meaning}.")
    return first, second


def _rate(name: str, given: Tail, side: str) -> Tail:
    meaning = f"(value, probability), with a positive value and P(being {side} it) between 0 and 1"
    value, probability = _pair(name, given, meaning, (0, 0), (np.inf, 1))
    return value, -np.log(probability)


@storable("inla.Hyperparameter")
@dataclass(frozen=True)
class Hyperparameter:
    """θ is the log of the value, or log((1 + ρ) / (1 − ρ)) for a correlation.

    `rate` is λ of a penalised-complexity prior, or 1 / sd of a log-normal one about `centre`.
    """

    name: str
    kind: str
    rate: float
    start: float
    centre: float = 0.0

    @classmethod
    def sd(cls, name: str, given: Tail | None, unit: float) -> "Hyperparameter":
        """P(sd > value) = probability. `unit` is the size of a large effect."""
        given = (2 * unit, 0.05) if given is None else given
        value, surprise = _rate(f"The prior of {name}", given, "above")
        return cls(name, "sd", surprise / value, np.log(min(0.7 * unit, 3 * value / surprise)))

    @classmethod
    def range(cls, name: str, given: Tail | None, extent: float, sites: int) -> "Hyperparameter":
        """P(range < value) = probability. By default, a range as short as the spacing of the sites
        is the likeliest, since longer ones are those that the data can speak for."""
        if given is None:
            given = extent / float(np.clip(3 * np.sqrt(sites), 20, 200)), 0.05
        value, surprise = _rate(f"The prior of {name}", given, "below")
        return cls(name, "range", surprise * value, np.log(max(extent / 5, surprise * value / 2)))

    @classmethod
    def correlation(cls, name: str, given: Tail) -> "Hyperparameter":
        """P(ρ > value) = probability, shrinking toward ρ = 1."""
        from scipy.optimize import brentq

        meaning = "(value, probability), with a value from -1 to 1 and P(being above it) under 1"
        value, probability = _pair(f"The prior of {name}", given, meaning, (-1, 0), (1, 1))
        distance = np.sqrt(1 - value)
        if probability <= distance / _ROOT2 + 1e-9:
            raise InputError(
                f"The prior of {name} shrinks toward 1, so P(rho > {value:g}) must be more than "
                f"{distance / _ROOT2:.3f}, not {probability:g}."
            )

        def excess(rate: float) -> float:
            return np.expm1(-rate * distance) / np.expm1(-rate * _ROOT2) - probability

        return cls(name, "correlation", brentq(excess, 1e-12, 50 / distance), 2.0)

    @classmethod
    def log_normal(cls, name: str, given: Tail) -> "Hyperparameter":
        meaning = "(mean, sd) of its logarithm, with a positive sd"
        centre, sd = _pair(f"The prior of {name}", given, meaning, (-30, 0), (30, np.inf))
        return cls(name, "log-normal", 1 / sd, centre, centre)

    def value(self, theta: Floats) -> Floats:
        return np.tanh(theta / 2) if self.kind == "correlation" else np.exp(theta)

    def log_prior(self, theta: Floats) -> Floats:
        """The log density of θ, Jacobian included."""
        rate = self.rate
        match self.kind:
            case "sd":
                return np.log(rate) + theta - rate * np.exp(theta)
            case "range":
                return np.log(rate) - theta - rate * np.exp(-theta)
            case "correlation":
                log_gap = np.log(2) - np.logaddexp(0, theta)  # of 1 − ρ
                scale = np.log(4 * _ROOT2 * exprel(-_ROOT2 * rate))
                return theta + 1.5 * log_gap - rate * np.exp(log_gap / 2) - scale
        return np.log(rate / np.sqrt(2 * np.pi)) - (rate * (theta - self.centre)) ** 2 / 2
