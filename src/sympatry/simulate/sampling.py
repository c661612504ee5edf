"""Records of virtual species, as collectors and surveyors would bring them home."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS

from sympatry.core.errors import InputError, require_choice
from sympatry.core.geo import reproject
from sympatry.data.layers.layers import Layers
from sympatry.simulate.fields import Seed
from sympatry.simulate.species import VirtualSpecies

OneOrMore = VirtualSpecies | Sequence[VirtualSpecies]


def presences(
    species: OneOrMore,
    layers: Layers,
    n: int | Sequence[int] = 200,
    *,
    bias: Layers | None = None,
    lonlat: bool = False,
    seed: Seed = 1,
) -> pd.DataFrame:
    """Presence-only records, `n` of each species: species, x, y in the layers' CRS.

    A cell is drawn in proportion to its probability of presence, its area and the `bias` layer,
    and may be drawn again. With `lonlat` the columns are longitude and latitude instead.
    """
    rng, community = np.random.default_rng(seed), _listed(species)
    effort = _effort(layers, bias)
    tables = []
    for one, size in zip(community, np.broadcast_to(n, len(community)), strict=True):
        cells = draw_cells(effort * one.probability(layers), size, rng)
        tables.append(pd.DataFrame({"species": one.name, **_places(cells, layers, lonlat, rng)}))
    return pd.concat(tables, ignore_index=True)


def survey(
    species: OneOrMore,
    layers: Layers,
    n: int = 500,
    *,
    response: str = "present",
    bias: Layers | None = None,
    lonlat: bool = False,
    seed: Seed = 1,
) -> pd.DataFrame:
    """Every species at the same `n` sites, a row each: site, species, x, y and the response.

    `response` is "present" (1 or 0) or "count" (Poisson, above 0 with the probability of presence).
    """
    require_choice("response", response, ["present", "count"])
    rng = np.random.default_rng(seed)
    cells = draw_cells(_effort(layers, bias), n, rng)
    places = _places(cells, layers, lonlat, rng)
    tables = []
    for one in _listed(species):
        # With mean -log(1 - p), a Poisson count is above zero with probability p.
        counts = rng.poisson(np.logaddexp(0, one.link(layers).ravel()[cells]))
        found = counts if response == "count" else np.minimum(counts, 1)
        columns = {"site": np.arange(1, n + 1), "species": one.name, **places, response: found}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _listed(species: OneOrMore) -> list[VirtualSpecies]:
    return [species] if isinstance(species, VirtualSpecies) else list(species)


def _effort(layers: Layers, bias: Layers | None) -> NDArray[np.float64]:
    area = np.where(np.isnan(layers.read()).any(axis=0), 0.0, layers.grid.cell_areas_km2())
    return area if bias is None else area * bias.on(layers.grid).read()[0]


def draw_cells(
    weights: NDArray[np.floating], n: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Places among the flattened cells, in proportion to their weights."""
    chances = np.nan_to_num(weights).astype(np.float64).ravel()
    if not chances.sum() > 0:
        raise InputError("No cell can be sampled: the probability or the bias is zero everywhere.")
    return rng.choice(chances.size, size=n, p=chances / chances.sum())


def _places(
    cells: NDArray[np.int64], layers: Layers, lonlat: bool, rng: np.random.Generator
) -> dict[str, NDArray[np.float64]]:
    grid = layers.grid
    rows, columns = np.divmod(cells, grid.width)
    # Clear of the cell's edges, so that rounding in a file never moves a record next door.
    across, down = rng.uniform(0.05, 0.95, (2, len(cells)))
    x = grid.transform.c + grid.transform.a * (columns + across)
    y = grid.transform.f + grid.transform.e * (rows + down)
    if not lonlat:
        return {"x": x, "y": y}
    if grid.crs is None:
        raise InputError("These layers have no CRS, so their records have no longitude.")
    longitude, latitude = reproject(x, y, grid.crs, CRS.from_epsg(4326))
    return {"longitude": longitude, "latitude": latitude}
