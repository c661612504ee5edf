"""The grid that a study or a level asks for, from the grid of its layers."""

from collections.abc import Sequence

from sympatry.core.errors import InputError
from sympatry.data.rasters.grid import Grid

MOST_REFINEMENT = 150  # finer than this, a size was given in km where metres were meant


def reshaped(grid: Grid, extent: Sequence[float] | None, cell_size: float | None) -> Grid:
    """Cut to west, south, east, north, and then in cells of another size, in the grid's units."""
    if extent is not None:
        west, south, east, north = extent
        window = grid.window_of((west, south, east, north))
        if window is None:
            raise InputError(
                f"The extent {list(extent)} misses the layers, which cover "
                f"{[round(edge, 4) for edge in grid.bounds]}. Give west, south, east and north."
            )
        grid = grid.subgrid(window)
    if cell_size is None:
        return grid
    span = max(grid.width * grid.cell_width, grid.height * grid.cell_height)
    if not grid.cell_width / MOST_REFINEMENT <= cell_size < span:
        raise InputError(
            f"A cell_size of {cell_size:g} does not suit layers that span {span:g} in cells of "
            f"{grid.cell_width:g}. Give it in the layers' own units, such as metres or degrees."
        )
    return Grid.from_bounds(grid.bounds, cell_size, grid.crs)
