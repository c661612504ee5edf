"""How much longer the way to each cell is for going round barriers."""

import heapq

import numba
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.windows import Window

from sympatry.core.geo import Floats
from sympatry.data.formats.vectors import Shapes
from sympatry.data.places import Mask
from sympatry.data.rasters.grid import Grid, extent_of
from sympatry.maps.nearness import rows_of

Singles = NDArray[np.float32]
_STEPS = np.array([(r, c) for r in range(-2, 3) for c in range(-2, 3) if np.gcd(r, c) == 1])
LONGEST_ZIGZAG = 1.5  # a way in these steps against the straight line, even in narrow cells


def blocked(barriers: Shapes, band: Window) -> Mask:
    """The cells that the barriers touch, whose coordinates are columns and rows."""
    top, left, height, width = extent_of(band)
    if not len(barriers):
        return np.zeros((height, width), bool)
    placing = Affine.translation(left, top)
    return (
        rasterize(barriers, (height, width), transform=placing, all_touched=True, dtype="uint8") > 0
    )


def detours(sources: Mask, closed: Mask, grid: Grid, band: Window, km: float) -> Singles:
    """Km, for a band of whole rows; not finite where no way is nearly as short as `km`.

    A way from cell to cell zigzags. It does so with barriers and without, so the difference is
    free of that, and is 0 wherever no barrier is in the way.
    """
    rows, own = rows_of(grid), band.toslices()[0]
    shape = rows.north_km[own], rows.step_km[own], grid.period == grid.width, LONGEST_ZIGZAG * km
    around = _shortest_ways(sources, closed, *shape)
    with np.errstate(invalid="ignore"):
        around -= _shortest_ways(sources, np.zeros_like(closed), *shape)
        around[around < 1e-4 * km] = 0  # equal ways differ by their rounding
    return around


@numba.njit(cache=True, nogil=True)
def _shortest_ways(
    sources: Mask, closed: Mask, north: Floats, across: Floats, wraps: bool, most: float
) -> Singles:
    """Dijkstra's method in 16 directions. No step cuts the corner of a closed cell."""
    height, width = sources.shape
    ways = np.full((height, width), np.inf, np.float32)
    ways.ravel()[sources.ravel()] = 0
    queue = [(np.float32(0), 0, 0) for _ in range(0)]

    def leave(way: np.float32, row: int, column: int) -> None:
        for down, east in _STEPS:
            r, c = row + down, (column + east) % width
            if not (0 <= r < height and (wraps or c == column + east)) or ways[r, c] <= way:
                continue
            rise, run = int(down / 2), int(east / 2)
            passed = closed[row + rise, (column + east - run) % width]
            if closed[r, c] or passed or closed[r - rise, (column + run) % width]:
                continue
            step = np.hypot(north[r] - north[row], east * (across[r] + across[row]) / 2)
            longer = np.float32(way + step)
            if longer < ways[r, c] and longer <= most:
                ways[r, c] = longer
                heapq.heappush(queue, (longer, r, c))

    for row in range(height):
        for column in range(width):
            if sources[row, column]:
                leave(np.float32(0), row, column)
    while queue:
        way, row, column = heapq.heappop(queue)
        if way == ways[row, column]:
            leave(way, row, column)
    return ways
