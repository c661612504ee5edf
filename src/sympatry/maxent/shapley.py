"""Shapley shares of the gain among the parts of a fitted η.

A coalition is worth the largest gain that its parts reach when each may be weakened, by a factor
from 0 to 1. With each part centred on its mean under the fitted distribution, that is

    v(S) = max over t of -ln E_prior exp(Σ t_j part_j)

so that adding a part never lowers the worth, and all together are worth the regularised gain.
"""

from itertools import combinations
from math import comb

import numpy as np

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats
from sympatry.maxent.problem import systematic_sample

COALITIONS = 512  # all of them, up to 9 players
MOST_PLAYERS = 30  # the cost grows as their cube
MOST_POINTS = 20_000
_BATCH = 64


def gain_shares(parts: Floats, prior: Floats, fitted: Floats, seed: int) -> Floats:
    """Each part's share, summing to 1. `parts` is (players, points); the masses sum to 1."""
    if len(parts) == 1:
        return np.ones(1)
    if len(parts) > MOST_PLAYERS:
        return _with_team(parts, prior, fitted, seed)
    rng = np.random.default_rng(seed)
    size = min(MOST_POINTS, 8_000_000 // len(parts) ** 2)  # cost: points x players²
    if len(prior) > size:
        parts, prior, fitted = _thinned(parts, prior, fitted, size, rng)
    members, weights = _coalitions(len(parts), rng)
    game = _Game(parts - (parts @ fitted)[:, None], prior)
    worth = game.worths(np.vstack([members, np.ones(len(parts), bool)]))
    shares = np.maximum(_regress(members, weights, worth[:-1], worth[-1]), 0.0)
    return shares / shares.sum() if shares.any() else np.full(len(parts), 1.0 / len(parts))


def _with_team(parts: Floats, prior: Floats, fitted: Floats, seed: int) -> Floats:
    """The least parts play as one. They divide its share by how far the fit raises their means."""
    rises = np.maximum(parts @ (fitted - prior), 1e-12)
    leading, team = np.split(np.argsort(-rises, kind="stable"), [MOST_PLAYERS - 1])
    won = gain_shares(np.vstack([parts[leading], parts[team].sum(axis=0)]), prior, fitted, seed)
    shares = np.empty(len(parts))
    shares[leading], shares[team] = won[:-1], won[-1] * rises[team] / rises[team].sum()
    return shares


def _thinned(
    parts: Floats, prior: Floats, fitted: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A systematic sample that covers both distributions, reweighted to stand for all points."""
    order = np.argsort(fitted)
    drawn, chance = systematic_sample(0.5 * (prior + fitted)[order], size, rng.random())
    kept = order[drawn]
    prior, fitted = prior[kept] / chance, fitted[kept] / chance
    return parts[:, kept], prior / prior.sum(), fitted / fitted.sum()


def _coalitions(players: int, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
    """Coalitions, each with its complement, and their Shapley kernel weights. Sizes are strata."""
    sizes = range(1, players // 2 + 1)
    masses = [(0.5 if 2 * size == players else 1.0) / (size * (players - size)) for size in sizes]
    budget = max(COALITIONS // 2, 12 * players)
    strata, weights = [], []
    for at, size in enumerate(sizes):
        count = max(round(budget * masses[at] / sum(masses[at:])), 1)
        if 2**players <= COALITIONS or count >= comb(players, size):
            chosen = np.array(list(combinations(range(players), size)))
        else:
            chosen = rng.random((count, players)).argsort(axis=1)[:, :size]
        members = np.zeros((len(chosen), players), bool)
        np.put_along_axis(members, chosen, True, axis=1)
        members = np.unique(members ^ (members[:, :1] & (2 * size == players)), axis=0)
        budget -= len(members)
        strata += [members, ~members]
        weights.append(np.full(2 * len(members), masses[at] / len(members)))
    return np.concatenate(strata), np.concatenate(weights)


def _regress(members: np.ndarray, weights: Floats, worth: Floats, total: float) -> Floats:
    """Shapley values as the weighted least-squares additive fit that sums to `total`."""
    weighted = members.T * weights
    gram, ones = weighted @ members, np.ones(members.shape[1])
    free, correction = np.linalg.solve(gram, np.column_stack([weighted @ worth, ones])).T
    return free + correction * (total - free.sum()) / correction.sum()


class _Game:
    """Finds the worth of many coalitions at once, by Newton steps in single precision."""

    def __init__(self, parts: Floats, prior: Floats) -> None:
        self.players = len(parts)
        self.exponents = np.vstack([parts, np.log(prior)]).astype(np.float32)
        self.pairs = np.triu_indices(self.players + 1)
        powers = np.vstack([parts, np.ones(len(prior))]).astype(np.float32)
        self.powers = powers[self.pairs[0]] * powers[self.pairs[1]]

    def worths(self, members: np.ndarray) -> Floats:
        worth, factors = np.zeros(len(members)), np.zeros(members.shape)
        trial, open_ = 0.7 * members, np.arange(len(members))
        worth -= np.inf
        for _ in range(100):
            value, mean, covariance = self._moments(trial[open_])
            better = value >= worth[open_] - 1e-5
            moved, stuck = open_[better], open_[~better]
            worth[moved], factors[moved] = value[better], trial[moved]
            step, promised = _box_step(
                mean[better], covariance[better], trial[moved], members[moved]
            )
            trial[moved] += step
            trial[stuck] = 0.5 * (trial[stuck] + factors[stuck])
            close = promised < 1e-3 * max(worth.max(), 0.01)
            worth[moved[close]] += promised[close]
            open_ = np.concatenate([moved[~close], stuck])
            if not len(open_):
                return worth
        raise FitError("The predictors' contributions did not converge.")

    def _moments(self, factors: Floats) -> tuple[Floats, Floats, Floats]:
        factors = np.column_stack([factors, np.ones(len(factors))]).astype(np.float32)
        peaks, sums = np.empty(len(factors)), np.empty((len(factors), len(self.powers)))
        for start in range(0, len(factors), _BATCH):
            batch = slice(start, start + _BATCH)
            mass = factors[batch] @ self.exponents
            peaks[batch] = peak = mass.max(axis=1)
            mass -= peak[:, None]
            np.exp(np.maximum(mass, -40.0, out=mass), out=mass)
            sums[batch] = mass @ self.powers.T
        square = np.empty((len(factors), self.players + 1, self.players + 1))
        square[:, *self.pairs] = square[:, *self.pairs[::-1]] = sums / sums[:, -1:]
        mean = square[:, -1, :-1]
        covariance = square[:, :-1, :-1] * (1.0 + 1e-5 * np.eye(self.players))
        return -peaks - np.log(sums[:, -1]), mean, covariance - mean[:, :, None] * mean[:, None]


def _box_step(
    gradient: Floats, hessian: Floats, factors: Floats, members: np.ndarray
) -> tuple[Floats, Floats]:
    """Each row's Newton step that keeps its factors within 0 and 1, and the gain it promises."""
    slope, step = gradient.T.copy(), np.zeros(gradient.T.shape)
    curvature = np.ascontiguousarray(hessian.transpose(1, 2, 0))
    lowest, highest = -factors.T, (members - factors).T
    for _ in range(25):
        before = step.copy()
        for j in range(len(step)):
            wanted = step[j] - slope[j] / np.maximum(curvature[j, j], 1e-12)
            step[j] = np.minimum(np.maximum(wanted, lowest[j]), highest[j])
            slope += curvature[j] * (step[j] - before[j])
        if np.abs(step - before).max(initial=0.0) < 1e-3:
            break
    return step.T, -0.5 * ((gradient.T + slope) * step).sum(axis=0)
