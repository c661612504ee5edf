"""WAIC, DIC and leave-one-out predictive densities, by quadrature over each row's η."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from sympatry.core.geo import Floats
from sympatry.inla.inference.laplace import Laplace, Point
from sympatry.inla.observations.likelihood import CURVATURE, SLOPE, Likelihood
from sympatry.inla.observations.occupancy import Occupancy
from sympatry.inla.observations.quadrature import blocks, rule_for, tiers

# Far in a normal tail, where the likelihood has fallen this much, the true posterior has no mass.
_NEGLIGIBLE = 20.0
_WIDEST_SD = 3.0  # of a count's η: the upper tail of a wider normal would expect vast counts
_GRID = np.linspace(-8.0, 8.0, 49)[:, None]  # in sds, for the classic CPO
_MOST_SKEWED_ROWS = 32  # each costs a solve


class RowScores(NamedTuple):
    """For each row, given θ: E η, E ℓ, E ℓ², log E exp ℓ, and the log of its CPO."""

    eta: Floats
    mean: Floats
    square: Floats
    log_density: Floats
    log_cpo: Floats


def score_rows(
    likelihood: Likelihood, parameter: float, eta: Floats, variance: Floats, curvature: Floats
) -> RowScores:
    constants = likelihood.constants(parameter)
    rest = _others_share(curvature, variance)
    if likelihood.is_gaussian:
        misfit, own = curvature * (likelihood.y - eta) ** 2, curvature * variance
        mean = constants - (misfit + own) / 2
        density = constants - (np.log1p(own) + misfit / (1 + own)) / 2
        left_out = constants + (np.log(rest) - misfit / rest) / 2
        square = mean**2 + own**2 / 2 + misfit * own
        return RowScores(eta, mean, square, density, left_out)
    if not likelihood.is_binary:
        variance = np.minimum(variance, _WIDEST_SD**2)
    sd = np.sqrt(variance)
    nodes, weights = rule_for(sd, least=5)
    out = np.empty((4, len(eta)))
    for rows in blocks(len(eta), len(nodes)):
        deviations = nodes[:, None] * sd[rows]
        values, slopes = likelihood.on(rows, eta[rows] + deviations, parameter, 1)[:2]
        best = values.max(axis=0)
        values -= best
        counted = values > -_NEGLIGIBLE
        share = weights @ counted
        out[0, rows] = mean = weights @ (values * counted) / share
        out[1, rows] = weights @ (values * values * counted) / share - mean**2
        out[2, rows] = np.log(weights @ np.exp(np.maximum(values, -600.0)))
        # Leaving a row out takes its Gaussian factor from the marginal; the likelihood replaces it.
        slope = weights @ slopes
        tilted = values + deviations * (curvature[rows] / 2 * deviations - slope)
        top = tilted.max(axis=0)
        out[3, rows] = top + np.log(weights @ np.exp(np.maximum(tilted - top, -600.0)))
        out[3, rows] += (np.log(rest[rows]) - slope**2 * variance[rows] / rest[rows]) / 2
        out[[0, 2, 3], rows] += best + constants[rows]
    return RowScores(eta, out[0], out[1] + out[0] ** 2, out[2], out[3])


def score_sites(part: Occupancy, rows: slice, laplace: Laplace, point: Point) -> RowScores:
    """A site's visits count as one observation, so the visits' own rows score nothing.

    Detection is held at its mean, and its uncertainty is then added to first order.
    """
    system, count = laplace.system, part.sites
    eta, variance, factors = point.eta[rows], point.variance[rows], point.factors[:, rows]
    out, sd = np.zeros((4, len(eta))), np.sqrt(variance[:count])
    findings = part.by_site(part.visits.derivatives(eta[count:], 0.0, 0)[0])
    slope, curvature = factors[SLOPE, :count], factors[CURVATURE, :count]
    for some, nodes, weights in tiers(sd + 0.3):
        away = nodes[:, None] * sd[some]
        values = part.given(some, eta[some] + away, findings[some])
        left_out = values + away * (curvature[some] / 2 * away - slope[some])
        out[:2, some] = (mean := weights @ values), weights @ (values - mean) ** 2
        out[2:, some] = logsumexp([values, left_out], axis=1, b=weights[:, None])
    rest = _others_share(curvature, variance[:count])
    out[3, :count] += (np.log(rest) - slope**2 * variance[:count] / rest) / 2
    # The slope of each site's log likelihood in the dense unknowns, through its visits.
    through = part.summing(factors[SLOPE, count:]) @ system.rows.dense[rows][count:]
    sites = slice(rows.start, rows.start + count)
    with_eta, own = system.covariances(laplace.inverse, sites, through)
    extra = own + 2 * slope * with_eta
    out[[0, 1, 3], :count] += np.outer([-0.5, 1, -1], extra)
    return RowScores(eta, out[0], out[1] + out[0] ** 2, out[2], out[3])


def _others_share(curvature: Floats, variance: Floats) -> Floats:
    """The share of η's precision that comes from the other rows and the prior."""
    return np.clip(1 - curvature * variance, 1e-9, None)


def cpo_skew(laplace: Laplace, point: Point, eta: Floats) -> Floats:
    """The third-order term of log CPO, in the rows where it matters most, and 0 in the others.

    Leaving out a surprising row moves its η into a tail, which its neighbours' likelihoods skew.
    `point` must be the last one made.
    """
    likelihood, system, terms = laplace.likelihood, laplace.system, np.zeros(len(eta))
    if not all(map(_has_tails, likelihood.parts)):
        return terms
    sd, rest = np.sqrt(point.variance), _others_share(point.curvature, point.variance)
    move = -likelihood.expected(eta, point.variance, point.parameters)[1] * sd / rest  # in sds
    hermite = move**3 + 3 * move * (1 / rest - 1)  # E[t³ − 3t] for t ~ N(move, 1 / rest)
    third = likelihood.derivatives(point.eta, point.parameters, 3)[3]
    for row in np.argsort(-np.abs(hermite))[:_MOST_SKEWED_ROWS]:
        covariance = system.spread(system.factor.solve(system.gather(np.eye(1, len(eta), row)[0])))
        covariance[row] = 0.0
        terms[row] = -hermite[row] * (third @ covariance**3) / (6 * sd[row] ** 3 or 1.0)
    # The series means nothing once this term outgrows the one before it.
    bound = move**2 * rest / 2
    return np.clip(terms, -bound, bound)


def _has_tails(part: Likelihood | Occupancy) -> bool:
    """Whether one row can move its η into a skewed tail, as one yes or no cannot."""
    return isinstance(part, Likelihood) and not (part.is_gaussian or part.is_binary)


def classic_cpo(likelihood: Likelihood, parameter: float, eta: Floats, sd: Floats) -> Floats:
    """log CPO from the marginal divided by the likelihood, trimmed where its tails turn upward."""
    out, steps = np.empty_like(eta), np.arange(len(_GRID))[:, None]
    prior = np.exp(-(_GRID[:, 0] ** 2) / 2)
    for rows in blocks(len(eta), len(_GRID)):
        ratio = -(_GRID**2) / 2 - likelihood.on(rows, eta[rows] + _GRID * sd[rows], parameter, 0)[0]
        rises = ratio[1:] > ratio[:-1]
        first, last = rises.argmax(axis=0), len(rises) - (~rises[::-1]).argmax(axis=0)
        kept = ((steps >= first) & (steps <= last)) | (last <= first)
        top = np.where(kept, ratio, -np.inf).max(axis=0)
        total = (np.exp(np.clip(ratio - top, -600.0, 0.0)) * kept).sum(axis=0)
        out[rows] = np.log(prior @ kept / total) - top
    return out + likelihood.constants(parameter)


class Scoreboard:
    """Row scores summed over the points of θ, each with a weight that need not be normalised."""

    def __init__(self, laplace: Laplace, classic: bool) -> None:
        self.laplace, self.classic, rows = laplace, classic, len(laplace.system.offset)
        self.total, self.sums = 0.0, np.zeros((3, rows))
        self.logs = np.full((3, rows), -np.inf)

    def add(self, point: Point, eta: Floats, weight: float) -> None:
        """`point` must be the last one made, and `eta` is its corrected mean."""
        if not self.total:  # the mode's serves every point
            self.skew = cpo_skew(self.laplace, point, eta)
        self.total += weight
        logs = np.empty_like(self.logs)
        for part, rows, own in self.laplace.likelihood.each(point.parameters):
            if isinstance(part, Occupancy):
                scores = score_sites(part, rows, self.laplace, point)
            else:
                variance = point.variance[rows]
                scores = score_rows(part, own, eta[rows], variance, point.curvature[rows])
            robust = classic = scores.log_cpo + self.skew[rows]
            if self.classic and isinstance(part, Likelihood) and _has_tails(part):
                classic = classic_cpo(part, own, eta[rows], np.sqrt(variance))
            self.sums[:, rows] += weight * np.array(scores[:3])
            logs[:, rows] = scores.log_density, -robust, -classic
        logs += np.log(weight)
        top = np.maximum(self.logs, logs)  # several times faster than np.logaddexp
        self.logs = top + np.log1p(np.exp(np.minimum(self.logs, logs) - top))

    @property
    def eta(self) -> Floats:
        return self.sums[0] / self.total

    @property
    def log_cpo(self) -> Floats:
        """(2, n), robust and classic. Harmonic means, since leaving a row out reweights θ."""
        return np.log(self.total) - self.logs[1:]

    def criteria(self, parameters: Floats) -> dict[str, float]:
        likelihood = self.laplace.likelihood
        _, mean, square = self.sums / self.total
        waic_parameters = float((square - mean**2).sum())
        density = float((self.logs[0] - np.log(self.total)).sum())
        at_mean = likelihood.derivatives(self.eta, parameters, 0).sum()
        dic_parameters = 2 * float(at_mean + likelihood.constant(parameters) - mean.sum())
        return {
            "waic": 2 * (waic_parameters - density),
            "dic": dic_parameters - 2 * float(mean.sum()),
            "waic_parameters": waic_parameters,
            "dic_parameters": dic_parameters,
        }
