"""One Bayesian regression for each species, under a prior that is learnt from them all.

The posterior is the nearest normal distribution (variational Bayes). Each observation stands in it
as a normal pseudo-observation, and taking that out again gives a leave-one-out prediction.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from sympatry.core.errors import FitError
from sympatry.core.families import FAMILIES
from sympatry.core.geo import Floats
from sympatry.inla.observations.quadrature import rule
from sympatry.models.encoding import Matrix

_NODES, _WEIGHTS = rule(7)
_DAMPING = 0.7
_OWN_VARIANCE = 8.0  # well-determined effects at which a species' variance is half its own
_VALUES_AT_ONCE = 2**14
_FEW_SITES = 64  # up to which it is quicker to solve over the sites than over the features
_SIZE_STEP, _SIZE_PRIOR_SD = 0.4, 1.5  # of the log of a negative binomial's size


@dataclass
class Sweep:
    """What one pass over the species found. Rows are species."""

    effects: Floats
    squares: Floats  # by block: the squared departures of the effects from their prior mean
    determined: Floats  # by block: how many effects the data determine


class Regressions:
    """`responses` is (species, sites), with NaN where a species was not looked for."""

    def __init__(self, responses: Floats, family: str) -> None:
        self.family, self.known = FAMILIES[family], ~np.isnan(responses)
        self.responses = np.nan_to_num(responses).astype(np.float32)
        sites = self.known.sum(axis=1)
        mean = ((self.responses.sum(axis=1) + 0.5) / (sites + 1))[:, None]
        self.sizes = np.ones((len(mean), 1))
        if self.family.has_log_link:
            self.start = np.log(mean)
            near = (self.responses + mean) / 2
            links, precisions = np.log(near), near / (1 + near)
        else:
            self.start, variance = np.log(mean / (1 - mean)), mean * (1 - mean)
            links = self.start + ((self.responses - mean) / variance).clip(-20, 20)
            precisions = variance
        self.precisions = (precisions * self.known).astype(np.float32)
        self.pulls = (self.precisions * links).astype(np.float32)
        self.means, self.variances = np.zeros_like(self.pulls), np.zeros_like(self.pulls)

    def sweep(
        self,
        features: Matrix,
        blocks: NDArray[np.intp],
        prior_means: Floats,
        prior_variances: Floats,
        own: tuple[Matrix, Matrix] | None = None,
    ) -> Sweep:
        """Refit every species on the first sites, as many as `features` has rows.

        `own` is each species' part in the last features, which is taken out of them for its own
        fit: (species, sites) values and (species, features) loadings.
        """
        solve = self._over_sites if len(features) <= _FEW_SITES else self._over_features
        found = solve(features, blocks, prior_means, prior_variances, own)
        self.update(slice(len(features)), _DAMPING)
        return found

    def _over_features(
        self,
        features: Matrix,
        blocks: NDArray[np.intp],
        prior_means: Floats,
        prior_variances: Floats,
        own: tuple[Matrix, Matrix] | None,
    ) -> Sweep:
        count = prior_variances.shape[1]
        found = Sweep(np.empty_like(prior_means), *np.empty((2, *prior_variances.shape)))
        design = np.array(features, order="F")
        for j, (mean, variances) in enumerate(zip(prior_means, prior_variances, strict=True)):
            if own is not None:
                shared = slice(-own[1].shape[1], None)
                design[:, shared] = features[:, shared] - np.outer(own[0][j], own[1][j])
            variance = variances[blocks]
            effects, left = self._solve(j, design, mean, variance)
            found.effects[j] = effects
            found.squares[j] = np.bincount(blocks, (effects - mean) ** 2, count)
            found.determined[j] = np.bincount(blocks, (1 - left / variance).clip(0), count)
        return found

    def _over_sites(
        self,
        features: Matrix,
        blocks: NDArray[np.intp],
        prior_means: Floats,
        prior_variances: Floats,
        own: tuple[Matrix, Matrix] | None,
    ) -> Sweep:
        """The same posterior as a Gaussian process, whose matrices have a row for each site."""
        design, (species, count), sites = (
            features.astype(float),
            prior_variances.shape,
            len(features),
        )
        members = blocks == np.arange(count)[:, None]
        kernels = ((design * members[:, None]) @ design.T).reshape(count, -1)
        covariances = (prior_variances @ kernels).reshape(species, sites, sites)
        values, loadings = np.zeros((species, sites)), np.zeros_like(prior_means)
        if own is not None:
            values[:], loadings[:, -own[1].shape[1] :] = own
        # Taking a species' own part out changes the last block's kernel by v c' + c v'.
        change = values * (loadings**2).sum(axis=1, keepdims=True) / 2 - loadings @ design.T
        scaled = prior_variances[:, -1:] * change
        covariances += np.stack([values, scaled], axis=2) @ np.stack([scaled, values], axis=1)
        roots = np.sqrt(self.precisions[:, :sites].astype(float))
        outer = roots[:, :, None] * roots[:, None]
        inverses = np.linalg.inv(np.eye(sites) + outer * covariances) * outer
        expected = prior_means @ design.T - values * np.vecdot(loadings, prior_means)[:, None]
        pulls = self.pulls[:, :sites] - roots**2 * expected
        gains = covariances @ inverses
        weights = pulls - (pulls[:, None] @ gains)[:, 0]
        self.means[:, :sites] = expected + (weights[:, None] @ covariances)[:, 0]
        explained = np.vecdot(gains, covariances)
        self.variances[:, :sites] = covariances.diagonal(axis1=1, axis2=2) - explained
        departures = weights @ design - loadings * np.vecdot(weights, values)[:, None]
        departures *= prior_variances[:, blocks]
        traces = inverses.reshape(species, -1) @ kernels.T
        traces[:, -1] += 2 * np.vecdot((values[:, None] @ inverses)[:, 0], change)
        return Sweep(prior_means + departures, departures**2 @ members.T, prior_variances * traces)

    def _solve(
        self, j: int, design: Matrix, mean: Floats, variance: Floats
    ) -> tuple[Matrix, Matrix]:
        """The effects' posterior means and variances. Sets the sites' means and variances."""
        sites = slice(len(design))
        weighted = design * np.sqrt(self.precisions[j, sites])[:, None]
        precision = blas.ssyrk(1.0, weighted, trans=1, lower=1)
        diagonal = np.einsum("ii->i", precision)
        # Single precision leaves errors in proportion to the diagonal, which must not win.
        diagonal += 1 / variance + 1e-6 * diagonal
        factor, failed = lapack.spotrf(precision, lower=1, overwrite_a=1)
        if failed:
            raise FitError("The joint model's effects have no finite posterior.")
        root = lapack.strtri(factor, lower=1, overwrite_c=1)[0]
        pull = self.pulls[j, sites] @ design + (mean / variance).astype(np.float32)
        effects = (root @ pull) @ root
        spread = blas.strmm(1.0, root, design, side=1, lower=1, trans_a=1)
        self.means[j, sites] = design @ effects
        self.variances[j, sites] = np.einsum("ij,ij->i", spread, spread)
        return effects, np.einsum("ij,ij->j", root, root)

    def update(self, sites: slice, share: float) -> None:
        """Move the pseudo-observations toward those that the sites' posteriors imply."""
        step = max(_VALUES_AT_ONCE // max(self.means[0, sites].size, 1), 1)
        self.left_out = np.empty((2, *self.means[:, sites].shape), np.float32)
        for first in range(0, len(self.means), step):
            part = np.s_[first : first + step, sites]
            mean, variance = self.means[part], self.variances[part]
            kept = (1 - self.precisions[part] * variance).clip(0.02)
            self.left_out[:, part[0]] = (mean - variance * self.pulls[part]) / kept, variance / kept
            links = mean + np.sqrt(variance) * _NODES[:, None, None]
            if self.family.parameter:
                self._learn_sizes(part, links)
            responses, sizes = self.responses[part].astype(float), cast(float, self.sizes[part[0]])
            terms = self.family.kernel(links, responses, 1.0, sizes, 2)
            slope, precision = (np.tensordot(_WEIGHTS, own, 1) for own in (terms[1], -terms[2]))
            # Far from the data a likelihood is almost straight, and a whole step would overshoot.
            precision = np.maximum(precision, np.abs(slope) / 50) * self.known[part]
            pull = slope * self.known[part] + precision * mean
            self.precisions[part] += share * (precision - self.precisions[part])
            self.pulls[part] += share * (pull - self.pulls[part])

    def _learn_sizes(self, part: tuple[slice, slice], links: Floats) -> None:
        """One Newton step on the log of each species' size, by differences."""
        logs, responses = np.log(self.sizes[part[0]]), self.responses[part].astype(float)
        below, at, above = (
            np.tensordot(
                _WEIGHTS, self.family.log_likelihood(links, responses, cast(float, np.exp(log))), 1
            ).sum(axis=1, where=self.known[part], keepdims=True)
            - (log / _SIZE_PRIOR_SD) ** 2 / 2
            for log in (logs - _SIZE_STEP, logs, logs + _SIZE_STEP)
        )
        bend = np.maximum(2 * at - below - above, 1e-9)
        self.sizes[part[0]] = np.exp(logs + (_SIZE_STEP * (above - below) / (2 * bend)).clip(-1, 1))


def learnt_variances(found: Sweep, pooled: Floats) -> tuple[Floats, Floats]:
    """Each block's prior variance over all species, and for each one (MacKay's updates)."""
    pooled = (found.squares.sum(axis=0) + pooled) / (found.determined.sum(axis=0) + 1)
    return pooled, (found.squares + _OWN_VARIANCE * pooled) / (found.determined + _OWN_VARIANCE)
