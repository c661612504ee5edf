"""A stack that has no data outside a shape."""

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from shapely import Geometry

from sympatry.core.geo import Floats
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.data.rasters.stacks import Bands, Stack, Values, View


class Masked(View):
    """Cells count as inside if their centres are."""

    def __init__(self, source: Stack, shape: Geometry) -> None:
        super().__init__(source)
        self.shape = shape

    def read(self, bands: Bands, window: Window) -> Values:
        x, y = self.grid.subgrid(window).centres()
        kept = inside(self.grid, self.shape, x, y[:, None])
        return np.where(kept, self.source.read(bands, window), np.float32("nan"))

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        kept = inside(self.grid, self.shape, *self.grid.centre_of(rows, cols))
        return np.where(kept, self.source.pick(bands, rows, cols), np.float32("nan"))


def inside(grid: Grid, shape: Geometry, x: Floats, y: Floats) -> NDArray[np.bool_]:
    """Which places lie in a shape, on whichever side of the date line it is written."""
    shapely.prepare(shape)
    return np.any(
        [shapely.intersects_xy(shape, x + turn, y) for turn in _turns(grid, shape)], axis=0
    )


def window_around(grid: Grid, shape: Geometry) -> Window | None:
    """The cells that a shape's box touches: whole rows, if it lies across the date line."""
    west, south, east, north = shape.bounds
    if len(_turns(grid, shape)) > 1:
        west, east = grid.west, grid.bounds[2]
    return None if shape.is_empty else grid.window_of((west, south, east, north))


def _turns(grid: Grid, shape: Geometry) -> list[int]:
    """The shifts of longitude, 0 among them, by which the grid can meet a shape."""
    west, _, east, _ = shape.bounds
    shifts = (-360, 360) if grid.is_geographic else ()
    return [0, *(t for t in shifts if west < grid.bounds[2] + t and east > grid.west + t)]
