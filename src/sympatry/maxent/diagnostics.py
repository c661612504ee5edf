"""What maxent.jar reports about a fit: contributions, the jackknife and threshold rules."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from sympatry.core.geo import Floats
from sympatry.maxent.problem import Candidates, Problem
from sympatry.maxent.shapley import gain_shares
from sympatry.maxent.solver import solve, without_each
from sympatry.maxent.terms import PRODUCT, Terms

_MOST_EXACT = 20  # predictors; with more, the gain without one is found to about 0.001
_SLIGHT_GAIN = 0.01


def contributions(
    problem: Problem, terms: Terms, eta_of: Callable[[Terms], Floats], seed: int
) -> Floats:
    """Percent of the gain due to each predictor. `eta_of` sums some terms at the problem's rows."""
    points = problem.prior > 0
    prior, values = problem.prior[points], problem.values[:-1, points]
    fitted = softmax(eta_of(terms)[points] + np.log(prior))
    parts = np.zeros_like(values)
    products, own = terms[terms["kind"] == PRODUCT], terms[terms["kind"] != PRODUCT]
    for j in np.unique(own["first"]):
        parts[j] = eta_of(own[own["first"] == j])[points]
    means = values @ fitted
    for _, first, second, low, high, weight in products.tolist():
        # Each factor gets its slope at the other's mean, and half of what is left.
        for j, other in (first, second), (second, first):
            slope = (values[other] + means[other]) * (0.5 * weight / (high - low))
            parts[j] += slope * (values[j] - means[j])
    # A fit may divide its weights among identical predictors in any way, so they play as one.
    twins: dict[bytes, list[int]] = {}
    for j, row in enumerate(values):
        twins.setdefault(row.tobytes(), []).append(j)
    teams = [team for team in twins.values() if np.ptp(parts[team].sum(axis=0)) > 0]
    percent = np.zeros(len(values))
    if teams:
        played = np.array([parts[team].sum(axis=0) for team in teams])
        for team, share in zip(teams, gain_shares(played, prior, fitted, seed), strict=True):
            percent[team] = 100.0 * share / len(team)
    return percent


def jackknife(problem: Problem, letters: str, multiplier: float, terms: Terms) -> pd.DataFrame:
    """The regularised gain of a refit with each predictor alone, and without it."""
    each = np.eye(len(problem.sample.names), dtype=bool)
    among = partial(Candidates, problem, letters, multiplier)
    if len(each) <= _MOST_EXACT:
        without = [solve(among(~own), terms).gain for own in each]
    else:
        whole = solve(among(), terms)
        # The true gain lies between those of the first step and of the whole model.
        without = [
            near.gain
            if whole.gain - near.gain < _SLIGHT_GAIN
            else solve(among(~own), near.terms, _SLIGHT_GAIN / 5).gain
            for own, near in zip(each, without_each(among(), whole), strict=True)
        ]
    gains = {"gain_alone": [solve(among(own), terms).gain for own in each], "gain_without": without}
    return pd.DataFrame(gains, pd.Index(problem.sample.names, name="predictor"))


def threshold_rows(problem: Problem, log_raw: Floats, entropy: float) -> dict[str, int]:
    """For each of the jar's rules, a row whose prediction is the threshold."""
    _, rows, level = np.unique(log_raw, return_index=True, return_inverse=True)
    present = problem.sample.present
    area = np.cumsum(np.bincount(level, problem.prior)[::-1])[::-1]
    omission = np.append(0.0, np.cumsum(np.bincount(level, problem.observed))[:-1])
    cumulative = 100.0 * np.cumsum(np.bincount(level, problem.measure * np.exp(log_raw)))
    presences = np.sort(level[present])
    last = len(rows) - 1
    chosen = {
        **{f"cumulative-{n}": min(cumulative.searchsorted(n), last) for n in (1, 5, 10)},
        "minimum-presence": presences[0],
        "10th-percentile": presences[len(presences) // 10],
        "equal-sensitivity-specificity": np.abs(omission - area).argmin(),
        "maxsss": (omission + area).argmin(),
        "balance": (6.0 * omission + 0.04 * cumulative + 1.6 * area).argmin(),
        "equal-entropy": min((area >= np.exp(entropy) / problem.n_points).sum(), last),
    }
    return {rule: int(rows[at]) for rule, at in chosen.items()}
