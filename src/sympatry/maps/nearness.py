"""Which cells lie within a distance of some points, found row by row on any grid."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from sympatry.core.geo import EARTH_RADIUS_KM, Floats, measurable
from sympatry.data.places import Mask
from sympatry.data.rasters.grid import Grid, extent_of

SLACK = 1 + 1e-9  # a cell at just the distance is within it, however that was rounded
_PROBES = 17


@dataclass(frozen=True)
class Rows:
    """Where the centres of each row's cells lie: in km on a plane, or in radians on the globe.

    The rows of a grid of degrees are parallels, and so are those of the world projections that
    `geo.is_planar` rules out. A row's first cell is at `east`, and each next one `step` further.
    """

    on_globe: bool
    north: Floats
    east: Floats
    step: Floats

    @property
    def north_km(self) -> Floats:
        return self.north * (EARTH_RADIUS_KM if self.on_globe else 1)

    @property
    def step_km(self) -> Floats:
        return self.step * (EARTH_RADIUS_KM * np.cos(self.north) if self.on_globe else 1)


@lru_cache(maxsize=8)
def rows_of(grid: Grid) -> Rows:
    """From two places in each row. Several are tried, as a world map's corners are nowhere."""
    tried = np.linspace(0, grid.width - 1, _PROBES)
    rows, columns = np.meshgrid(np.arange(grid.height), [*tried, *(tried + 0.25)], indexing="ij")
    places = measurable(*grid.centre_of(rows, columns), grid.crs)
    on_globe = "lon" in places
    east, north = (np.radians(own) if on_globe else own for own in places.values())
    with np.errstate(invalid="ignore"):
        steps = east[:, _PROBES:] - east[:, :_PROBES]
        steps = 4 * (steps % (2 * np.pi) if on_globe else steps)
    at = np.arange(grid.height), np.isfinite(steps).argmax(axis=1)
    known = np.flatnonzero(np.isfinite(steps[at]))
    found = north[at], east[at] - steps[at] * tried[at[1]], steps[at]
    return Rows(on_globe, *(np.interp(at[0], known, own[known]) for own in found))


def near(grid: Grid, window: Window, x: Floats, y: Floats, km: float) -> Mask:
    """The window's cells whose centres are within `km` of any of these points of the grid's CRS."""
    rows, (top, left, height, width) = rows_of(grid), extent_of(window)
    east, north = measurable(x, y, grid.crs).values()
    if rows.on_globe:
        east, north, km = np.radians(east), np.radians(north), min(km / EARTH_RADIUS_KM, np.pi)
    own, known = slice(top, top + height), np.isfinite(east + north)
    lines = rows.north[own], rows.east[own], rows.step[own]
    return _stamp(east[known], north[known], km * SLACK, *lines, left, width, rows.on_globe)


@numba.njit(cache=True, nogil=True)
def _stamp(
    east: Floats,
    north: Floats,
    reach: float,
    row_north: Floats,
    row_east: Floats,
    row_step: Floats,
    left: int,
    width: int,
    on_globe: bool,
) -> NDArray[np.bool_]:
    """A circle meets each row in one run of cells, whose end is noted at its start."""
    ends = np.zeros((len(row_north), width), np.int32)
    southward, row_cos, haversine = -row_north, np.cos(row_north), np.sin(reach / 2) ** 2
    for point in range(len(east)):
        own_cos = np.cos(north[point])
        for row in range(np.searchsorted(southward, -north[point] - reach), len(row_north)):
            down = north[point] - row_north[row]
            if down > reach:
                break
            if ends[row, 0] == width:
                continue
            across = east[point] - row_east[row]
            if on_globe:
                room = (haversine - np.sin(down / 2) ** 2) / max(own_cos * row_cos[row], 1e-300)
                half = 2 * np.arcsin(np.sqrt(min(max(room, 0.0), 1.0)))
                across %= 2 * np.pi
            else:
                half = np.sqrt(max(reach**2 - down**2, 0.0))
            for turn in range(-1 if on_globe else 0, 2 if on_globe else 1):
                middle = across + 2 * np.pi * turn
                first = max(np.ceil((middle - half) / row_step[row]) - left, 0)
                end = min(np.floor((middle + half) / row_step[row]) + 1 - left, width)
                if first < end:
                    ends[row, int(first)] = max(ends[row, int(first)], int(end))
    within = np.empty(ends.shape, np.bool_)
    for row in range(len(ends)):
        furthest = 0
        for column in range(width):
            furthest = max(furthest, ends[row, column])
            within[row, column] = column < furthest
    return within
