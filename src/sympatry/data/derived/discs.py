"""Which cells lie within a radius. On the globe that depends on the row, but not on the column."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from sympatry.core.geo import EARTH_RADIUS_KM, Floats, is_planar, measurable
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.data.rasters.stacks import MOST_REACH

INCLUSIVE = 1 + 1e-9  # a centre that lies on the circle is within it, whatever the rounding


class Plane:
    """Distances between the cells of a grid whose cells are all alike."""

    uniform = True
    period = None

    def __init__(self, grid: Grid) -> None:
        km = 1 if grid.crs is None else grid.crs.axis_info[0].unit_conversion_factor / 1000
        self.down, self.across = grid.cell_height * km, grid.cell_width * km

    def km(self, row: ArrayLike, down: ArrayLike, across: ArrayLike) -> Floats:
        """From a cell of `row` to those so many rows down and columns across."""
        return np.hypot(np.multiply(down, self.down), np.multiply(across, self.across))

    def reach(self, radius_km: float, rows: Indices) -> Indices:
        """How many columns a disc reaches each way in each of its rows, or -1 for none.

        The shape is (1 or len(rows), 2 R + 1), with the disc's own row in the middle.
        """
        radius = radius_km * INCLUSIVE
        most = int(radius / self.down)
        left = radius**2 - (np.arange(-most, most + 1) * self.down) ** 2
        return (np.sqrt(np.maximum(left, 0)) / self.across).astype(np.int64)[None]


class Globe:
    """Great-circle distances on a grid whose rows are parallels and columns meridians."""

    uniform = False

    def __init__(self, grid: Grid) -> None:
        self.grid, self.period = grid, grid.period
        lon = measurable(*grid.centre_of([grid.height // 2] * 2, [0, 1]), grid.crs)["lon"]
        self.step = np.radians((lon[1] - lon[0]) % 360)

    def km(self, row: ArrayLike, down: ArrayLike, across: ArrayLike) -> Floats:
        here, there = self._latitude(row), self._latitude(np.add(row, down))
        sideways = np.cos(here) * np.cos(there) * _haversine(np.multiply(across, self.step))
        angle = 2 * np.arcsin(np.sqrt(np.minimum(_haversine(there - here) + sideways, 1)))
        return EARTH_RADIUS_KM * angle

    def reach(self, radius_km: float, rows: Indices) -> Indices:
        angle = min(radius_km * INCLUSIVE / EARTH_RADIUS_KM, np.pi)
        first, last, most = int(rows.min()), int(rows.max()), 1
        while True:  # rows need not be evenly spaced on the ground
            latitudes = self._latitude(np.arange(first - most, last + most + 1))
            around = latitudes[(rows - first)[:, None] + np.arange(2 * most + 1)]
            here = around[:, [most]]
            within = np.abs(around - here) <= angle
            if not within[:, [0, -1]].any() or most > 2 * MOST_REACH:
                break
            most *= 2
        allowed = _haversine(angle) if angle < np.pi else np.inf
        with np.errstate(invalid="ignore"):
            left = (allowed - _haversine(around - here)) / (np.cos(here) * np.cos(around))
            columns = 2 * np.arcsin(np.sqrt(np.clip(left, 0, 1))) / self.step + 1e-9
        reach = np.where(within, columns, -1).astype(np.int64)
        used = int(np.abs(np.flatnonzero(within.any(axis=0)) - most).max(initial=0))
        return np.ascontiguousarray(reach[:, most - used : most + used + 1])

    def _latitude(self, rows: ArrayLike) -> Floats:
        """In radians; NaN beyond the poles."""
        x, y = self.grid.centre_of(rows, np.full(np.shape(rows), self.grid.width // 2))
        degrees = y if self.grid.is_geographic else measurable(x, y, self.grid.crs)["lat"]
        return np.radians(np.where(np.abs(degrees) <= 90 + 1e-6, np.clip(degrees, -90, 90), np.nan))


def _haversine(angle: ArrayLike) -> Floats:
    return np.sin(np.divide(angle, 2)) ** 2


@lru_cache(maxsize=32)
def surface_of(grid: Grid) -> Plane | Globe:
    if grid.crs is None or is_planar(grid.crs) or grid.crs.ellipsoid is None:
        return Plane(grid)
    if grid.is_geographic:
        return Globe(grid)
    projection = grid.crs.to_2d().coordinate_operation
    method = projection.method_name.lower() if projection else ""
    cylindrical = any(word in method for word in ("mercator", "cylindrical"))
    return Globe(grid) if cylindrical else Plane(grid)
