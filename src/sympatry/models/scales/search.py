"""Choosing each predictor's radius from training rows.

The joint search maximises the likelihood of one additive model over all radii at once. That
working model is the same whatever is fitted afterwards, so the search costs INLA no more than it
costs MaxEnt. Moves are judged on the likelihood's quadratic expansion, which passes over no rows.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.maxent import MaxEnt
from sympatry.models.scales.working_model import Choice, Expansion, Fit, WorkingModel

_SURE_STEP = 4.0  # half its squared length in standard errors; it then errs by about 0.2
_LEAST_RISE = 1e-6
_CORRELATED = 0.3


def joint_profiles(model: WorkingModel) -> list[Floats]:
    """Each predictor's log-likelihood by radius, after climbing to the best choice of all radii.

    Predictors start at their middle radius, which stands in fairly for any other. Starting from
    the univariate choice would begin with the very confounding that the search is there to undo.
    """
    best = model.fit(model.firsts + model.sizes // 2)
    values = {tuple(best.choice): best.value}
    while model.sizes.max() > 1 and (better := _better(model, best, values)):
        best = better
    # A radius is worth the best that has been found with it.
    profiles = np.full(model.sizes.sum(), -np.inf)
    for choice, value in values.items():
        np.maximum.at(profiles, list(choice), value)
    return np.split(model.log_likelihoods(profiles, best), model.firsts[1:])


def _better(model: WorkingModel, best: Fit, values: dict[tuple[int, ...], float]) -> Fit | None:
    """A better fit, if there is one. If not, `values` gains those of all the choices nearby."""
    expansion, pairs = model.expansion(best), _correlated_pairs(model, best.choice)
    singles = _single_moves(model, best.choice)
    doubles = _paired_moves(model, best.choice, pairs)
    choices = np.vstack([singles, doubles])
    rise, length = np.hstack([expansion.foreseen(own) for own in (singles, doubles) if len(own)])
    is_sure, order = length < _SURE_STEP, np.argsort(-rise)
    in_doubt = order[((rise > _LEAST_RISE) | ~is_sure)[order]]
    # The profiles need every single move, but of the many pairs only a few that could be better.
    is_single = in_doubt < len(singles)
    is_hopeful = ~is_single & (rise > -length / 4)[in_doubt]
    tried = in_doubt[is_single | (is_hopeful & (is_hopeful.cumsum() <= len(pairs)))]
    for choice in _summit(model, expansion, pairs), *choices[tried]:
        if tuple(choice) not in values:
            fit = model.fit(choice, expansion)
            values[tuple(choice)] = fit.value
            if fit.value > best.value:
                return fit
    for choice, change in zip(choices[is_sure], rise[is_sure], strict=True):
        values.setdefault(tuple(choice), best.value + min(change, -_LEAST_RISE))
    return None


def _summit(model: WorkingModel, expansion: Expansion, pairs: list[tuple[int, int]]) -> Choice:
    """Where the steepest moves on an expansion lead."""

    def steepest(moves: Choice) -> Expansion | None:
        rise = expansion.foreseen(moves)[0] if len(moves) else np.zeros(1)
        return expansion.moved(moves[rise.argmax()]) if rise.max() > _LEAST_RISE else None

    for _ in range(model.sizes.sum()):  # rounding could lead round a circle of equals for ever
        singles = _single_moves(model, expansion.choice)
        higher = steepest(singles) or steepest(_paired_moves(model, expansion.choice, pairs))
        if higher is None:
            break
        expansion = higher
    return expansion.choice


def _single_moves(model: WorkingModel, choice: Choice) -> Choice:
    predictors = np.repeat(np.arange(len(choice)), model.sizes)
    moves = np.tile(choice, (len(predictors), 1))
    moves[np.arange(len(moves)), predictors] = np.arange(len(moves))
    return np.delete(moves, choice, axis=0)


def _paired_moves(model: WorkingModel, choice: Choice, pairs: list[tuple[int, int]]) -> Choice:
    """A species may respond to the contrast of two alike predictors, which must move together."""
    others = [
        [own for own in range(first, first + size) if own != chosen]
        for first, size, chosen in zip(model.firsts, model.sizes, choice, strict=True)
    ]
    changes = [(i, j, *both) for i, j in pairs for both in product(others[i], others[j])]
    predictors, candidates = np.hsplit(np.array(changes, np.intp).reshape(-1, 4), 2)
    moves = np.tile(choice, (len(changes), 1))
    np.put_along_axis(moves, predictors, candidates, axis=1)
    return moves


def _correlated_pairs(model: WorkingModel, choice: Choice) -> list[tuple[int, int]]:
    """The most correlated, at most two for each predictor."""
    strengths = np.abs(np.triu(model.correlations(choice), 1)).ravel()
    ranked = np.argsort(-strengths, kind="stable")[: 2 * len(choice)]
    return [divmod(pair, len(choice)) for pair in ranked[strengths[ranked] > _CORRELATED].tolist()]


def univariate_profiles(candidates: Sequence[Floats], response: Floats, kind: str) -> list[Floats]:
    """MaxEnt's training gain with each candidate alone, times the number of presences.

    That product is a penalised log-likelihood. Measurements get the working model's instead.
    """
    if kind == "continuous":
        alone = (WorkingModel([radii], pd.DataFrame(), response, kind) for radii in candidates)
        return [joint_profiles(model)[0] for model in alone]
    present = response > 0
    return [
        present.sum() * np.array([MaxEnt().fit(values[:, None], present).gain_ for values in radii])
        for radii in candidates
    ]
