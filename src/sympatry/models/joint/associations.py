"""Which species occur together more or less often than the predictors and space explain.

Each pair's products of residuals are compared with what every correlation would give, by Mehler's
series. The distribution of correlations over all pairs is estimated too, and serves as each one's
prior (empirical Bayes). So chance correlations shrink to nothing and real ones stay.
"""

from math import factorial

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from scipy.special import ndtr

from sympatry.core.geo import Floats
from sympatry.models.joint.latent_scale import EDGE, density, within

_GRID, _STEP = np.linspace(-0.96, 0.96, 97, retstep=True)
_ORDERS = 8
_PAIRS_AT_ONCE = 10_000
_PRIOR_STEPS = 60
_PRIOR_WIDTH = 0.08
_PAIRS_THOUGHT_INDEPENDENT = 3.0


class Evidence:
    """Sums over the sites, for every pair of species."""

    def __init__(self, species: int) -> None:
        self.products, self.sites = np.zeros((2, species, species))
        self.means, self.squares = np.zeros((2, _ORDERS + 1, species, species))

    def add(self, cuts: Floats, classes: Floats) -> None:
        """`cuts` (c, sites, species) part the latent scale into `classes`, NaN if unknown."""
        known, ends = ~np.isnan(classes), np.full((1, *classes.shape), EDGE)
        bounds = np.concatenate([-ends, cuts, ends])
        scores = within(bounds[:-1], bounds[1:])[0] * known
        seen = np.take_along_axis(scores, np.nan_to_num(classes).astype(np.intp)[None], 0)[0]
        self.products += seen.T @ seen
        self.sites += known.T.astype(float) @ known
        # The integral of the k-th Hermite polynomial over a class, against the normal density.
        below = np.moveaxis(hermevander(bounds, _ORDERS - 1), -1, 0) * -density(bounds)
        for order, integrals in enumerate(np.diff([ndtr(bounds), *below], axis=1)):
            for sums, values in ((self.means, scores), (self.squares, scores**2)):
                weights = (values * integrals).sum(axis=0)
                sums[order] += weights.T @ weights / factorial(order)


def best_multiple(evidence: Evidence, pattern: Floats) -> float:
    """How much of a pattern of correlations the residuals show, from 0 to 1."""
    apart = np.triu(pattern, 1)
    return np.clip(
        (apart * evidence.products).sum() / ((apart**2 * evidence.means[1]).sum() + 1), 0, 1
    )


def correlations(evidence: Evidence, expected: Floats | None = None) -> Floats:
    """Posterior means, lower bounds and upper bounds, as (3, species, species).

    The prior is centred on the `expected` correlations, or else on zero.
    """
    pairs = np.array(np.triu_indices(len(evidence.sites), 1))
    centres = np.zeros(pairs.shape[1]) if expected is None else expected[*pairs]
    some = slice(None, None, 1 + len(centres) // _PAIRS_AT_ONCE)
    likelihoods = _likelihoods(evidence, pairs[:, some], centres[some])
    prior = _prior(likelihoods)
    matrices = np.array([np.eye(len(evidence.sites))] * 3)
    for first in range(0, len(centres), _PAIRS_AT_ONCE):
        part = slice(first, first + _PAIRS_AT_ONCE)
        if some.step > 1:
            likelihoods = _likelihoods(evidence, pairs[:, part], centres[part])
        posterior = likelihoods * prior
        posterior /= posterior.sum(axis=1, keepdims=True)
        below = posterior.cumsum(axis=1)
        summaries = centres[part] + [
            posterior @ _GRID,
            _GRID[(below < 0.025).sum(axis=1)] - _STEP / 2,
            _GRID[(below < 0.975).sum(axis=1)] + _STEP / 2,
        ]
        matrices[:, *pairs[:, part]] = matrices[:, *pairs[::-1, part]] = summaries.clip(-1, 1)
    return matrices


def _likelihoods(evidence: Evidence, pairs: NDArray[np.intp], centres: Floats) -> Floats:
    """Of each pair's correlation lying at each step of the grid from its centre."""
    tried = (centres[:, None] + _GRID).clip(_GRID[0], _GRID[-1])
    means, squares = (
        polyval(tried, sums[:, *pairs, None], tensor=False)
        for sums in (evidence.means, evidence.squares)
    )
    least = 0.05 * evidence.squares[0][*pairs][:, None] + 1e-9
    sites = np.maximum(evidence.sites[*pairs], 1)[:, None]
    variances = np.maximum(squares - means**2 / sites, least)
    # A sum of few rare events is skewed. On a scale where its variance is constant, it is less so.
    rises = np.diff(means, axis=1).clip(0) / np.sqrt((variances[:, 1:] + variances[:, :-1]) / 2)
    scale = np.pad(rises.cumsum(axis=1), [(0, 0), (1, 0)])
    gaps = evidence.products[*pairs][:, None] - means
    nearest = np.abs(gaps).argmin(axis=1)[:, None]
    seen = np.take_along_axis(scale + gaps / np.sqrt(variances), nearest, 1)
    logs = -((seen - scale) ** 2) / 2
    return np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-300


def _prior(likelihoods: Floats) -> Floats:
    """A mixture of independence and of smooth bumps, fitted by expectation-maximisation."""
    centres = _GRID[::4, None]
    parts = np.vstack([np.isclose(_GRID, 0), density((_GRID - centres) / _PRIOR_WIDTH)])
    parts /= parts.sum(axis=1, keepdims=True)
    beliefs = np.append(_PAIRS_THOUGHT_INDEPENDENT, density(centres / 0.4) / 2)
    of_parts, weights = likelihoods @ parts.T, beliefs / beliefs.sum()
    for _ in range(_PRIOR_STEPS):
        weights = weights * ((1 / (of_parts @ weights)) @ of_parts) + beliefs
        weights /= weights.sum()
    return weights @ parts
