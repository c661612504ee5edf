"""How suitability becomes a range: its threshold, its accessible area and its supported part."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from rasterio.windows import Window

from sympatry.core.errors import InputError, require_choice
from sympatry.core.geo import reproject
from sympatry.data.places import Cells, Mask
from sympatry.data.presences import Presences
from sympatry.data.rasters.grid import Grid, extent_of
from sympatry.data.regions import Regions
from sympatry.evaluate.metrics import MAXSSS, MINIMUM_PRESENCE, TENTH_PERCENTILE, Values
from sympatry.maps.coverage import Codes, cover_of
from sympatry.maps.nearness import near

FIXED = "fixed"
THRESHOLDS = (MAXSSS, MINIMUM_PRESENCE, TENTH_PERCENTILE)
# The bits of a cell's zone. That of the n-th of a rule's `cuts` is REACHED << n.
ACCESSIBLE, SUPPORTED, REACHED = 1, 2, 4
_SPAN_PER_RADIUS = 10  # Rivers et al. (2010)


@dataclass(frozen=True, eq=False)
class RangeRule:
    """A range is where suitability reaches `threshold`, `within` polygons and `within_km` of one of
    the species' `presences`.

    Its supported part lies within the species' subpopulations, as the circular buffer method draws
    them: a circle round each presence, whose radius is a tenth of the distance between the two
    that are furthest apart.
    """

    threshold: str | float = MAXSSS
    within: Regions | None = None
    within_km: float | None = None
    presences: Mapping[str, Presences] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.threshold, str):
            require_choice("threshold", self.threshold, THRESHOLDS)
        elif not np.isfinite(self.threshold):
            raise InputError(f"The threshold is {self.threshold}; give a number or a name.")
        if self.within_km is not None and not (self.within_km > 0 and self.presences):
            raise InputError("within_km needs a distance above 0, and records with coordinates.")

    @property
    def name(self) -> str:
        """What tables call the threshold."""
        return self.threshold if isinstance(self.threshold, str) else FIXED

    @property
    def is_limited(self) -> bool:
        return self.within is not None or self.within_km is not None

    def cuts(self, thresholds: Mapping[str, float]) -> dict[str, float]:
        """Those that areas are given for, by name. The first draws the range."""
        known = {FIXED: self.threshold, **thresholds}
        names = [name for name in (self.name, MAXSSS, MINIMUM_PRESENCE) if name in known]
        return {name: float(known[name]) for name in names}

    def support_km(self, species: str, grid: Grid) -> float:
        """The circles' radius. It is at least a cell, so that each takes in its record's own."""
        return max(
            _mapped(self.presences[species], grid).span_km / _SPAN_PER_RADIUS, _cell_km(grid)
        )

    def supports(self, species: str, cells: Cells) -> bool:
        return species in self.presences and not cells.environment.elsewhere

    def zones(self, species: str, cells: Cells) -> Codes:
        """Each cell's bits. What the records say of places holds only in their own region."""
        if (self, species) not in cells.memo:
            cells.memo[self, species] = self._zones(species, cells)
        return cells.memo[self, species]

    def _zones(self, species: str, cells: Cells) -> Codes:
        grid, window = cells.whole, cells.window
        zones = np.full(cells.grid.shape, ACCESSIBLE, np.uint8)
        if cells.environment.elsewhere:
            return zones
        if self.within is not None:
            zones &= _mostly_inside(self.within, grid, *extent_of(window))
        if (found := self.presences.get(species)) is None:
            return zones if self.within_km is None else zones * 0
        if self.within_km is not None:
            x, y = reproject(found.x, found.y, found.crs, grid.crs)
            zones &= near(grid, window, x, y, self.within_km)
        mapped = _mapped(found, grid)
        supported = near(grid, window, mapped.x, mapped.y, self.support_km(species, grid))
        return zones | supported.view(np.uint8) * np.uint8(SUPPORTED)


_mapped = lru_cache(maxsize=256)(Presences.on)  # asked for in every window


@lru_cache(maxsize=8)
def _cell_km(grid: Grid) -> float:
    return grid.cell_km


@lru_cache(maxsize=2)
def _mostly_inside(area: Regions, grid: Grid, top: int, left: int, height: int, width: int) -> Mask:
    shares = cover_of(area, grid, Window(left, top, width, height)).matrix((height, width))
    return (shares.sum(axis=0) >= 0.5).reshape(height, width)


def in_range(suitability: Values, threshold: float, zones: Codes | None = None) -> Values:
    """1 or 0, and NaN where there is no data. Both sides are rounded as the map file is."""
    values = suitability.astype(np.float32, copy=False)
    inside = values >= np.float32(threshold)
    if zones is not None:
        inside &= (zones.reshape(inside.shape) & ACCESSIBLE).view(bool)
    return inside + values * np.float32(0)
