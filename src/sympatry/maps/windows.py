"""Cutting a grid into windows that fit in memory with so many layers and species."""

from rasterio.windows import Window

from sympatry.data.geotiff import TILE
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid

_VALUES_PER_WINDOW = 40_000_000
_MAX_TILES = 16
_TILES_PER_THREAD = 4


def windows_for_jobs(grid: Grid, layers: int, species: int) -> list[Window]:
    """Whole tiles, so that the windows' files can be joined without decompressing them.

    They are wide rather than square, since many rasters are stored row by row.
    """
    tiles = _tiles_per_window(layers, species)
    across = min(tiles, -(-grid.width // TILE))
    return grid.windows((tiles // across * TILE, across * TILE))


def windows_for_threads(layers: Layers, species: int) -> list[Window]:
    """Smaller, since threads share one memory, and shaped to suit the layers' files."""
    tiles = _tiles_per_window(len(layers.names), species)
    return layers.windows(min(tiles, _TILES_PER_THREAD) * TILE**2)


def _tiles_per_window(layers: int, species: int) -> int:
    cells = _VALUES_PER_WINDOW // (2 * layers + 8 * species + 8)
    return min(max(cells // TILE**2, 1), _MAX_TILES)
