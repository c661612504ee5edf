"""A species that responds to each of several layers at a known radius."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sympatry.data.derived import Focal
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.simulate.fields import Seed, gaussian_field
from sympatry.simulate.species import Bell, Response, Slope, VirtualSpecies, virtual_species

RADII_KM = (0, 1, 2, 3, 5, 8, 12, 20)


@dataclass(frozen=True, eq=False)
class PlantedRadii:
    """`layers` are the raw maps. `species` responds to `sensed`, their means within `radii_km`."""

    layers: Layers
    radii_km: dict[str, float]
    sensed: Layers
    species: VirtualSpecies


def planted_radii(
    predictors: int = 4,
    correlation: float = 0.0,
    radii_km: Sequence[float] = RADII_KM,
    side_km: int = 300,
    seed: Seed = 1,
) -> PlantedRadii:
    """Patchy layers in 1 km cells, each pair with this `correlation`, and a radius drawn for each.

    Three in four responses are slopes of either sign, and the rest are bells.
    """
    rng, grid = np.random.default_rng(seed), Grid.from_bounds((0, 0, side_km, side_km), 1)
    shared, *own = (gaussian_field(grid.shape, 8, rng, 0.5) for _ in range(predictors + 1))
    arrays = {
        f"layer{number}": correlation**0.5 * shared + (1 - correlation) ** 0.5 * field
        for number, field in enumerate(own, 1)
    }
    layers = Layers.from_arrays(arrays, grid)
    radii = {name: float(rng.choice(radii_km)) for name in arrays}
    means = [Focal(name, radius) for name, radius in radii.items()]
    values = layers.derive(means).read(names=[mean.name for mean in means])
    standard = [(band - band.mean()) / band.std() for band in values]
    sensed = Layers.from_arrays(dict(zip(arrays, standard, strict=True)), grid)
    responses: dict[str, Response] = {
        name: Slope(rng.choice([-1, 1]) * rng.uniform(0.5, 1))
        if rng.random() < 0.75
        else Bell(rng.uniform(-1, 1), 1)
        for name in arrays
    }
    species = virtual_species(sensed, responses=responses, prevalence=0.05)
    return PlantedRadii(layers, radii, sensed, species)
