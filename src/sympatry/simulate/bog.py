"""A virtual peat bog survey, in which some common species give away where rare ones grow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats

_CLIMATE = {  # mean, sd
    "temperature": (6.5, 2.5),
    "precipitation": (900.0, 220.0),
    "seasonality": (18.0, 4.0),
    "latitude": (56.0, 5.0),
}


@dataclass(frozen=True)
class Bog:
    """Percent cover (sites × species), conditions, traits, and the planted links.

    `links` has the columns parent (a predictor species), child (a rare one) and sign.
    """

    abundance: pd.DataFrame
    environment: pd.DataFrame
    traits: pd.DataFrame
    links: pd.DataFrame


def bog(
    species: int = 54,
    sites: int = 56,
    predictors: int = 3,
    dependants: int = 3,
    hidden: float = 0.8,
    seed: int = 1,
) -> Bog:
    """Simulate a survey. Each of `predictors` mosses hosts `dependants` rarer species.

    The other species answer to the climate, and to two unmeasured gradients whose effects, on
    the probit scale, are about `hidden`. With `predictors=0` and `hidden=0`,
    species are independent given the climate.
    """
    planted = predictors * (1 + dependants)
    if min(predictors, dependants, hidden) < 0 or species < max(planted, 2) or sites < 10:
        raise InputError(
            f"A bog needs 10 sites or more, and at least {max(planted, 2)} species for "
            f"{predictors} predictors with {dependants} dependants each."
        )
    rng = np.random.default_rng(seed)
    climate = rng.normal(size=(sites, len(_CLIMATE)))
    climate[:, 3] = 0.8 * climate[:, 3] - 0.6 * climate[:, 0]  # the north is colder
    slopes = rng.normal(0, 0.55, (len(_CLIMATE), species))
    loadings = rng.normal(0, hidden / np.sqrt(2), (2, species))
    loadings[0] = np.abs(loadings[0]) + 0.6 * hidden  # this gradient makes some sites rich
    loadings[1] *= 2  # and this one, like the water table, sorts the species
    slopes[:, :planted] *= 0.3
    loadings[:, :planted] = 0
    liking = climate @ slopes + rng.normal(size=(sites, 2)) @ loadings
    liking += rng.normal(size=liking.shape)

    occupancy = np.empty(species)  # most species are scarce, and a few widespread
    occupancy[planted:] = 0.09 + 0.82 * np.linspace(0, 1, species - planted) ** 2.2
    occupancy[:predictors] = rng.uniform(0.3, 0.38, predictors)
    occupancy[predictors:planted] = rng.uniform(0.17, 0.23, planted - predictors)
    hosts, guests = np.repeat(np.arange(predictors), dependants), np.arange(predictors, planted)
    liking[:, guests] += 3.5 * _best_sites(liking[:, hosts], occupancy[hosts])
    typical = np.exp(rng.normal(1.3 + 0.6 * ndtri(occupancy), 0.4))
    typical[:predictors], typical[guests] = 25.0, 1.5
    cover = np.clip(typical * rng.lognormal(0, 0.5, liking.shape), 0.1, 100).round(1)

    moss = (rng.random(species) < 0.33) | (np.arange(species) < predictors)
    numbers = rng.permutation(species) + 1
    kinds = np.where(moss, "Moss", "Plant")
    names = pd.Index([f"{k} {n:02}" for k, n in zip(kinds, numbers, strict=True)], name="species")
    places = pd.Index([f"Bog {i + 1:02}" for i in range(sites)], name="site")
    mean, sd = np.array(list(_CLIMATE.values())).T
    height = np.where(moss, 5, 25) * rng.lognormal(0, 0.4, species)
    return Bog(
        pd.DataFrame(cover * _best_sites(liking, occupancy), places, names).sort_index(axis=1),
        pd.DataFrame((mean + sd * climate).round(2), places, list(_CLIMATE)),
        pd.DataFrame(
            {"growth_form": np.where(moss, "moss", "vascular"), "height_cm": height.round(1)}, names
        ).sort_index(),
        pd.DataFrame({"parent": names[hosts], "child": names[guests], "sign": 1}),
    )


def _best_sites(liking: Floats, occupancy: Floats) -> NDArray[np.bool_]:
    """Each species takes the share of the sites that it likes best."""
    return (-liking).argsort(axis=0).argsort(axis=0) < np.round(occupancy * len(liking))
