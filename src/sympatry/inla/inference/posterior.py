"""A fitted latent model, reduced to what predictions and samples need. It holds no records."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sympatry.core.families import FAMILIES
from sympatry.core.geo import Floats, Ints
from sympatry.core.storage import added, storable
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.latent.vector import Effect, Layout, Projection, Structure, entries_of
from sympatry.inla.places import Rows

HEADROOM = float(np.log(10))
COUNTS = ("poisson", "negative_binomial")
_VALUES_HELD = 16_000_000
# Some draws of x that share one θ: their places among all the draws, θ, and x in rows.
Draws = tuple[Ints, Floats, Floats]


@storable("inla.Posterior", upgrades=[added(ceiling=None), added(sampling=[])])
@dataclass
class Posterior:
    """A mixture of normal distributions of x, one for each of the weighted `thetas` (k, d).

    `covariance` is the whole mixture's, and `information` is AᵀWA at the mode of θ. Both hold the
    entries of `pattern`, then a zero, then every unknown against the dense ones. `strengths`
    scales the information to each θ. `baseline` is the prior mean of the intercept.
    `ceiling` is the most that the terms may add up to. `sampling` names the effects that tell how
    the species was looked for, which no prediction has.
    """

    family: str
    effects: dict[str, Effect]
    hyperparameters: list[Hyperparameter]
    baseline: float
    thetas: Floats
    weights: Floats
    means: Floats
    pattern: sparse.csr_array
    covariance: Floats
    information: Floats
    strengths: Floats
    ceiling: float | None
    sampling: list[str]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def check_loaded(self) -> None:
        """Compiled kernels index these arrays unchecked, so they must fit the effects."""
        layout, pattern, members = self.layout, self.pattern, len(self.weights)
        pattern.check_format()
        rows, columns = entries_of(pattern)
        entries = pattern.nnz + 1 + layout.size * (layout.size - layout.split)
        if not (
            pattern.shape == (layout.split, layout.split)
            and (np.diff(rows * layout.split + columns) > 0).all()
            and (columns <= rows).all()
            and (columns == rows).sum() == layout.split
            and self.means.shape == (members, layout.size)
            and self.thetas.shape == (members, len(self.hyperparameters))
            and self.covariance.shape == self.information.shape == (entries,)
        ):
            raise ValueError("a posterior does not fit its effects")

    @property
    def layout(self) -> Layout:
        return Layout(self.effects)

    @property
    def parameter(self) -> float:
        """The family's own parameter, at the mode."""
        return float(np.exp(self.thetas[0, -1])) if FAMILIES[self.family].parameter else 0.0

    def _border(self, values: Floats) -> Floats:
        return values[self.pattern.nnz + 1 :].reshape(self.means.shape[1], -1)

    def project(self, rows: Rows, terms: Collection[str]) -> Projection:
        """The sum of some terms at some rows, without baseline or offset."""
        return self.layout.project(rows, self.thetas, self.weights, terms)

    def mean(self, projection: Projection) -> Floats:
        return projection.times(self.weights @ self.means)

    def moments(self, projection: Projection) -> tuple[Floats, Floats]:
        size, dense = self.means.shape[1], projection.dense.shape[1]
        tail: Ints = self.pattern.nnz + 1 + dense * np.arange(size)
        corner = self._border(self.covariance)[size - dense :]
        pairs = projection.pairs(self.pattern)
        variance = projection.variances(pairs, tail, self.covariance, corner)
        return self.mean(projection), variance + projection.leftover

    def sum_of(self, terms: Collection[str], rows: Rows) -> Floats:
        """The mean and sd, (2, n), of the sum of some terms."""
        mean, variance = np.empty((2, len(rows)))
        for where, chunk in rows.chunks():
            mean[where], variance[where] = self.moments(self.project(chunk, terms))
        return np.array([mean, np.sqrt(variance)])

    def link(self, projection: Projection, known: Floats | float) -> tuple[Floats, Floats]:
        """The mean and variance of η, given the `known` part of it.

        A zero-truncated count's mean also depends on its size, which trades off against η. To
        first order, a change of size is a change of η, and it is counted here as one.
        """
        mean, variance = self.moments(projection)
        if self.ceiling is not None:  # the mean stays well under it, and the upper bound under it
            mean = np.minimum(mean, self.ceiling - HEADROOM)
            # Plain counts have zeros too, and are rightly very unsure of how few there are.
            widest = np.inf if self.family in COUNTS else HEADROOM
            variance = np.minimum(variance, np.minimum((self.ceiling - mean) / 2, widest) ** 2)
        mean += known
        if self.family == "positive_negative_binomial":
            response, at, step = FAMILIES[self.family].mean, np.clip(mean, -8, 40), 1e-3
            base = response(at, self.parameter)
            by_size = response(at, self.parameter * np.exp(step)) - base
            rate = by_size / (response(at + step, self.parameter) - base)
            change = self.thetas[:, -1] - self.weights @ self.thetas[:, -1]
            shared = projection.times((self.weights * change) @ self.means)
            mean -= rate * change[0]
            variance += rate * (2 * shared + rate * (self.weights @ change**2))
        return mean, np.maximum(variance, 0.0)

    def draw(
        self, rows: Rows, terms: Collection[str], n: int, seed: int
    ) -> tuple[Floats, Floats, Floats]:
        """Joint draws of θ (n, d), the dense unknowns (n, p) and some terms' sum (n, rows)."""
        layout, rng = self.layout, np.random.default_rng(seed)
        thetas = np.empty((n, len(self.hyperparameters)))
        dense, sums = np.empty((n, layout.size - layout.split)), np.empty((n, len(rows)))
        columns, of_sparse = self.project(rows, terms).dense, layout.sparse.keys() & terms
        for these, theta, x in self._remembered_draws(n, seed):
            projection = layout.project(rows, theta[None], np.ones(1), of_sparse)
            thetas[these], dense[these] = theta, x[:, layout.split :]
            sums[these] = projection._replace(dense=columns).times(x.T).T
            for name, effect in layout.sparse.items():
                (own_rng,) = rng.spawn(1)  # so that one seed gives the same draws at any rows
                if name in terms and projection.leftover.any():
                    sums[these] += effect.draw_leftover(
                        rows, theta[layout.thetas[name]], len(these), own_rng
                    )
        return thetas, dense, np.clip(sums, -np.inf, self.ceiling, out=sums)

    def _remembered_draws(self, n: int, seed: int) -> Iterable[Draws]:
        """Totals ask for the same draws again for each window, year and scenario."""
        if n * self.means.shape[1] > _VALUES_HELD:
            return self._draws(n, seed)
        asked, draws = vars(self).get("_last_draws", (None, []))
        if asked != (n, seed):
            draws = list(self._draws(n, seed))
            self._last_draws = (n, seed), draws
        return draws

    def _draws(self, n: int, seed: int) -> Iterator[Draws]:
        diagonal = self.information[self.pattern.indptr[1:] - 1]
        structure = Structure(self.layout, self.pattern, observed=diagonal != 0)
        factor, rng = structure.factor, np.random.default_rng(seed)
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        for k in np.unique(chosen):
            # Repeat visits can take away more precision than a wider prior gives. The mode's holds.
            for j in (k, 0):
                information = self.strengths[j] * self.information
                factor.fill(structure.prior_slots, structure.prior.values(self.thetas[j]))
                factor.values[structure.kept_slots] += information[: self.pattern.nnz]
                factor.values[structure.border_slots] += self._border(information)
                if factor.factorise():
                    break
            own, mean = np.flatnonzero(chosen == k), self.means[k]
            for these in np.array_split(
                own, min(len(own) * len(mean) // _VALUES_HELD + 1, len(own))
            ):
                yield these, self.thetas[k], mean + [factor.draw(rng) for _ in these]
