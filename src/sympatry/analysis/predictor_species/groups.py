"""Co-responsive, predictor, umbrella and indicator species."""

import math

import numpy as np

from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import Flags, Integers, mean_of_known
from sympatry.core.geo import Floats

# The paper's 20 companions were the richness that 15 of its 56 sites reached.
_RICH_SITES = 15 / 56


def sets_passed(gain: Floats, settings: Settings) -> tuple[Integers, int]:
    """In how many equal sets of splits each species' mean ΔAUC was large, and how many it takes.

    `gain` is (splits, species). Splits left over after the last whole set are not used.
    """
    sets = min(settings.sets, len(gain))
    size = len(gain) // sets
    means = mean_of_known(gain[: sets * size].reshape(sets, size, gain.shape[1]), axis=1)
    needed = max(1, math.ceil(settings.min_share_of_sets * sets - 1e-9))
    return (means > settings.min_gain).sum(axis=0), needed


def predictors_of(co_responsive: Flags, signs: Integers, settings: Settings) -> Flags:
    """Parents of several co-responsive species, and their parents; never a co-responsive one."""
    linked = signs != 0
    direct = (linked[:, co_responsive].sum(axis=1) >= settings.min_children) & ~co_responsive
    return (direct | linked[:, direct].any(axis=1)) & ~co_responsive


def among(members: Flags, signs: Integers) -> Integers:
    """The network with only the edges that join two members."""
    return signs * (members[:, None] & members)


def companions(present: Flags) -> Floats:
    """The mean number of other species where each one occurs; NaN if it occurs nowhere."""
    with np.errstate(invalid="ignore"):
        return (present.sum(axis=1) - 1.0) @ present / present.sum(axis=0)


def companions_needed(present: Flags, settings: Settings) -> float:
    if settings.indicator_companions is not None:
        return float(settings.indicator_companions)
    richness = np.sort(present.sum(axis=1))
    return float(max(1, richness[-round(_RICH_SITES * len(richness))]))


def topological_importance(signs: Integers, steps: int) -> Floats:
    """Jordán's index: each species' summed effect on all, averaged over paths of 1 to `steps`.

    In one step, a species takes an equal share of its effect from each of its neighbours.
    """
    linked = (signs != 0) | (signs.T != 0)
    effect = linked / np.maximum(linked.sum(axis=0), 1)
    reach, total = np.ones(len(signs)), np.zeros(len(signs))
    for _ in range(steps):
        reach = effect @ reach
        total += reach
    return total / steps
