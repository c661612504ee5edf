"""One family's observations, as functions of the linear predictor η."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.families import FAMILIES, Family
from sympatry.core.geo import Floats
from sympatry.inla.observations.quadrature import blocks, log_mean_factor, tiers

_MOST_RESOLVED_SD = 1.5  # a wider η is that of a row far from the species, which matters little
# The rows of the normal factors that stand for likelihoods, each about its own η.
SLOPE, CURVATURE = 0, 1


class Likelihood:
    """A family with its observations. The family's parameter, if any, is an argument."""

    def __init__(self, family: Family, y: Floats, trials: Floats) -> None:
        self.family, self.y, self.trials = family, y, trials
        self.is_gaussian = family is FAMILIES["gaussian"]
        self.is_binary = family.has_trials and trials.max(initial=0) <= 1
        self.has_parameter = family.parameter is not None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats, NDArray[np.intp], NDArray[np.intp]]:
        """Constants need costly gamma functions, and counts repeat."""
        which, distinct = pd.factorize(self.y + 1j * self.trials)
        return distinct.real, distinct.imag, which, np.bincount(which)

    def constants(self, parameter: float) -> Floats:
        y, trials, which, _ = self._distinct
        return self.family.constant(y, trials, parameter)[which]

    def constant(self, parameter: float) -> float:
        y, trials, _, repeats = self._distinct
        return float(self.family.constant(y, trials, parameter) @ repeats)

    def on(
        self, rows: slice | NDArray[np.intp], eta: Floats, parameter: float, order: int
    ) -> list[Floats]:
        """The kernel on some rows. η may have a leading axis of quadrature nodes."""
        return self.family.kernel(eta, self.y[rows], self.trials[rows], parameter, order)

    def derivatives(self, eta: Floats, parameter: float, order: int) -> Floats:
        """The kernel and its derivatives, (order + 1, n)."""
        out = np.empty((order + 1, len(eta)))
        for rows in blocks(len(eta)):
            for into, term in zip(out, self.on(rows, eta[rows], parameter, order), strict=False):
                into[rows] = term
        return out

    def expected(self, eta: Floats, variance: Floats, parameter: float) -> Floats:
        """The kernel and its first derivative, (2, n), averaged over a normal η."""
        sd, out = np.sqrt(variance), np.zeros((2, len(eta)))
        if self.family is FAMILIES["poisson"]:
            terms = self.derivatives(eta + (rise := log_mean_factor(sd)), parameter, 1)
            terms[0] -= self.y * rise
            return terms
        for rows, nodes, weights in tiers(np.minimum(sd, _MOST_RESOLVED_SD)):
            at_nodes = self.on(rows, eta[rows] + nodes[:, None] * sd[rows], parameter, 1)
            out[:, rows] = weights @ at_nodes[0], weights @ at_nodes[1]
        return out

    def tilted(self, eta: Floats, sd: Floats, factors: Floats, parameter: float) -> Floats:
        """With each row's likelihood in place of its factor: the log of the total, and the mean
        and variance of η, in units of its present sd about its present mean."""
        out = np.empty((3, len(eta)))
        # Minus the log of each factor, as a polynomial in the nodes.
        removed = np.array([-factors[SLOPE] * sd, factors[CURVATURE] / 2 * sd**2])
        for rows, nodes, weights in tiers(1.5 * sd + 0.3):
            powers = np.vander(nodes, 3, increasing=True)
            ratio = self.on(rows, eta[rows] + nodes[:, None] * sd[rows], parameter, 0)[0]
            ratio += powers[:, 1:] @ removed.take(rows, axis=1)
            ratio -= (top := ratio.max(axis=0))
            total, first, second = weights * powers.T @ np.exp(ratio, out=ratio)
            mean = first / total
            out[0, rows], out[1, rows] = top + np.log(total), mean
            out[2, rows] = np.maximum(second / total - mean**2, 1e-3)
        return out

    def matched(self, eta: Floats, spreads: Floats, factors: Floats, parameter: float) -> Floats:
        """The factors that give η its tilted moments, and in a last row the log of the total.

        The first row of `spreads` is η's variance.
        """
        sd, out = np.sqrt(spreads[0]), np.zeros((len(factors) + 1, len(eta)))
        out[-1], shift, spread = self.tilted(eta, sd, factors, parameter)
        out[SLOPE] = factors[SLOPE] + shift / (spread * sd)
        out[CURVATURE] = factors[CURVATURE] + (1 / spread - 1) / spreads[0]
        return out
