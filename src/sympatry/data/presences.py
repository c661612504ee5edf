"""Where each species has been found, whether or not a model could use the record."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pyproj import CRS

from sympatry.core.geo import Floats, ground_km, in_km, reproject
from sympatry.data.rasters.grid import Grid
from sympatry.data.records import cleaning
from sympatry.data.records.records import Records

# These say that a model has no use for a record, and nothing against the record itself.
_STILL_VALID = (
    *("", cleaning.DUPLICATE, cleaning.THINNED, cleaning.IMPRECISE_FOR_CELL),
    *(cleaning.OFF_LAYERS, cleaning.NO_DATA, cleaning.NO_LAYERS_THEN, cleaning.VAGUE_DATE),
)
_DIRECTIONS = 256


@dataclass(frozen=True, eq=False)
class Presences:
    """The distinct places of one species' valid presences."""

    x: Floats
    y: Floats
    crs: CRS | None

    def __len__(self) -> int:
        return len(self.x)

    def on(self, grid: Grid) -> "Presences":
        """Those within a grid's bounds, in its system."""
        x, y = reproject(self.x, self.y, self.crs, grid.crs)
        inside = grid.cell_of(x, y)[0] >= 0
        return Presences(x[inside], y[inside], grid.crs)

    @cached_property
    def span_km(self) -> float:
        """The greatest distance between two of them; among very many, to within a few in 1,000."""
        from scipy.spatial.distance import pdist

        points = in_km(self.x, self.y, self.crs)
        if len(points) > 2 * _DIRECTIONS:
            # The ends of the longest line are the furthest points in its direction.
            centred = points - points.mean(axis=0)
            sample = np.random.default_rng(0).normal(size=(_DIRECTIONS, points.shape[1]))
            along = (centred @ direction for direction in sample)
            points = points[[end for own in along for end in (own.argmin(), own.argmax())]]
        return float(ground_km(pdist(points).max(initial=0), points))


def presences_of(sources: Iterable[Records], crs: CRS | None = None) -> dict[str, Presences]:
    """By species, over all the sources. `crs` is for records that state none."""
    placed = [own for own in sources if own.has_coordinates]
    if not placed:
        return {}
    crs, parts = placed[0].crs or crs, []
    for records in placed:
        table = records.table
        found = table[table["reason"].isin(_STILL_VALID) & (table["response"] != 0)]
        x, y = reproject(found["x"], found["y"], records.crs, crs)
        parts.append(pd.DataFrame({"species": found["species"], "x": x, "y": y}))
    pooled = pd.concat(parts)
    pooled = pooled[np.isfinite(pooled["x"] + pooled["y"]).to_numpy()].drop_duplicates()
    x, y = pooled["x"].to_numpy(), pooled["y"].to_numpy()
    positions = pooled.groupby("species", observed=True).indices
    return {str(name): Presences(x[own], y[own], crs) for name, own in positions.items()}
