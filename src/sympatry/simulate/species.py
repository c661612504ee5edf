"""Virtual species: known responses to the layers, added on the logit scale."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sympatry.core.errors import InputError, require_choice
from sympatry.data.layers.layers import Layers
from sympatry.simulate.fields import Raster, Seed, gaussian_field

Response = Callable[[Raster], Raster]


@dataclass(frozen=True)
class Bell:
    """Best at `optimum`; the log odds fall by a half at `width` from it, in the layer's units."""

    optimum: float
    width: float

    def __call__(self, values: Raster) -> Raster:
        return -0.5 * ((values - self.optimum) / self.width) ** 2


@dataclass(frozen=True)
class Slope:
    """The log odds change by `per_unit` for each unit of the layer."""

    per_unit: float

    def __call__(self, values: Raster) -> Raster:
        return self.per_unit * values


@dataclass(frozen=True)
class Classes:
    """The log odds of some classes of a categorical layer, against 0 for the others."""

    effects: Mapping[int, float]

    def __call__(self, values: Raster) -> Raster:
        result = np.zeros_like(values)
        for code, effect in self.effects.items():
            result[values == code] = effect
        return result


@dataclass(frozen=True, eq=False)
class VirtualSpecies:
    """Log odds of presence = `intercept` + the responses + `field`, which no layer explains."""

    name: str
    responses: Mapping[str, Response]
    intercept: float = 0.0
    field: Raster | None = None

    def link(self, layers: Layers) -> Raster:
        """Log odds of presence, (rows, columns); NaN where any layer has no data."""
        stack = layers.read()
        total = np.where(np.isnan(stack).any(axis=0), np.nan, self.intercept).astype(np.float32)
        for name, response in self.responses.items():
            require_choice("layer", name, layers.names)
            total += response(stack[list(layers.names).index(name)])
        if self.field is not None:
            total += self.field
        return total

    def probability(self, layers: Layers) -> Raster:
        """The true probability of presence, (rows, columns), now or under a scenario."""
        return expit(self.link(layers))

    def truth(self, layers: Layers) -> Layers:
        """The true probability as one layer, `truth`, to sample or to write."""
        return Layers.from_arrays({"truth": self.probability(layers)}, layers.grid)


def virtual_species(
    layers: Layers,
    name: str = "Virtualis exemplaris",
    responses: Mapping[str, Response] | None = None,
    *,
    prevalence: float = 0.15,
    field_sd: float = 0.0,
    field_range_km: float = 30.0,
    seed: Seed = 1,
) -> VirtualSpecies:
    """A species whose mean probability of presence over the cells is `prevalence`.

    `responses` maps a layer's name to its share of the log odds: `Bell`, `Slope`, `Classes` or any
    function of an array. By default they are bells on two layers drawn at random; `{}` gives a
    species that no layer explains. `field_sd` adds a Matérn field to the log odds.
    """
    if not 0 < prevalence < 1:
        raise InputError(f"The prevalence must lie between 0 and 1, not {prevalence}.")
    rng, grid = np.random.default_rng(seed), layers.grid
    if responses is None:
        responses = _random_niche(layers, rng)
    field = None
    if field_sd:
        shape = (grid.height, grid.width)
        field = field_sd * gaussian_field(shape, field_range_km / grid.cell_km, rng)
    species = VirtualSpecies(name, dict(responses), field=field)
    link = species.link(layers)
    return replace(species, intercept=intercept_for(link[~np.isnan(link)], prevalence))


def intercept_for(link: NDArray[np.floating], prevalence: float) -> float:
    """What to add to some log odds so that their mean probability is `prevalence`."""
    from scipy.optimize import brentq

    exact = link.astype(np.float64)
    return brentq(
        lambda shift: expit(exact + shift).mean() - prevalence, -exact.max() - 40, 40 - exact.min()
    )


def _random_niche(layers: Layers, rng: np.random.Generator) -> dict[str, Response]:
    names = [name for name in layers.names if name not in layers.categorical]
    chosen = [names[i] for i in rng.permutation(len(names))[:2]]
    return {
        name: Bell(
            float(np.nanquantile(values, rng.uniform(0.1, 0.9))),
            float(np.nanstd(values) * rng.uniform(0.35, 0.7)),
        )
        for name, values in zip(chosen, layers.read(names=chosen), strict=True)
    }
