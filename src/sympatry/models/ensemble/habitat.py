"""Giving back some of the habitat that a target-group background takes away.

Against the group's sites, a model learns where a species is commoner than its group. That removes
the sampling bias, and with it whatever habitat the species share.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from sympatry.core.storage import added, storable
from sympatry.data.places import Mask, Places, Points, Predictor
from sympatry.evaluate.metrics import Values
from sympatry.models.ensemble.process import GaussianProcess
from sympatry.models.tabular import spread

# Held-out AUCs against the group's sites, and the share given back at each if effort looks even.
LIKE_TO_DISTINCT, SHARES = (0.55, 0.8), (0.9, 0.3)
TRUST_BESIDE_EFFORT = 0.6
USUAL_EFFORT_SD = 1.3  # of log effort; beyond it, trust falls in proportion
EFFORT_SDS = (3.0, 1.0)
MIN_SITES = 10
_MOST_SITES = 2500


@storable(
    "models.SharedHabitat",
    holds="predictors effort_probability parts ceiling",
    upgrades=[added(ceiling=np.inf)],
)
class SharedHabitat:
    """The density of a group's sites, as a response to the predictors plus a field of effort.

    The field is left out of the map, and a share of the response goes into it. The share is large
    for a species that can hardly be told from its group, whose map is then the best guide to it.
    It is smaller where the sites show such a field, since effort that is plainly uneven is likely
    to follow the predictors too.

    Attributes
    ----------
    effort_probability
        How sure it is that the sites have a pattern which the predictors do not explain.
    parts
        Pairs of a share and a fitted density, with the field and without.
    ceiling
        The first density's response is held below this, its value at the group's median site.
        Under uneven effort, a lack of sites suggests poor habitat, but a crowd suggests effort.
    """

    def __init__(
        self, sites: Points, area: Points, predictors: Sequence[Predictor], skill: float, seed: int
    ) -> None:
        rng = np.random.default_rng(seed)
        sites, area = (
            points.take(rng.permutation(len(points))[:_MOST_SITES]) for points in (sites, area)
        )
        complete, table = sites.joined(area).table(predictors)
        visited = (np.arange(len(complete)) < len(sites))[complete]
        plain, *uneven = (_density(table, visited, sd, seed) for sd in (0.0, *EFFORT_SDS))
        gain = max(density.evidence_ for density in uneven) - plain.evidence_
        self.predictors = list(predictors)
        self.effort_probability = float(expit(gain))
        share = np.mean(SHARES) if np.isnan(skill) else np.interp(skill, LIKE_TO_DISTINCT, SHARES)
        effort = uneven[0].link(table[~visited]) - uneven[0].link(table[~visited], field=False)
        trust = TRUST_BESIDE_EFFORT / max(1.0, effort.std() / USUAL_EFFORT_SD)
        self.parts = [
            (share * self.effort_probability * trust, uneven[0]),
            (share * (1 - self.effort_probability), plain),
        ]
        self.ceiling = float(np.median(uneven[0].link(table[visited], field=False)))

    @property
    def share(self) -> float:
        """How much of the group's response to the predictors goes back into the map."""
        return sum(share for share, _ in self.parts)

    def at(self, places: Places) -> Values:
        """What to add to a species' log intensity, up to a constant."""
        complete, table = places.table(self.predictors)
        terms = [
            share * np.minimum(density.link(table, field=False), ceiling)
            for (share, density), ceiling in zip(self.parts, (self.ceiling, np.inf), strict=True)
            if share > 1e-3
        ]
        return spread(np.sum(terms, axis=0), complete)


def _density(table: pd.DataFrame, visited: Mask, effort_sd: float, seed: int) -> GaussianProcess:
    density = GaussianProcess(
        lines=0.5, curves=0.7, field=effort_sd, reach=0.5, random_state=seed, evidence=True
    )
    return density.fit(table, visited)
