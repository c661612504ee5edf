"""A level's grid, and its layers on that grid."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from math import ceil, floor, isclose

import numpy as np
from rasterio.windows import Window, intersect, union

from sympatry.core.errors import InputError
from sympatry.core.geo import same_crs
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Cells, Environment, Places, Points
from sympatry.data.rasters.grid import ROUNDING, Grid, Indices
from sympatry.data.rasters.resample import cell_shift
from sympatry.data.rasters.reshaping import reshaped
from sympatry.models.chain.level import Level


@dataclass(frozen=True, eq=False)
class LevelEnvironment(Environment):
    """The environment of one level. Other levels find their own layers through `outer`."""

    outer: Environment = field(default_factory=Environment)
    origin: Hashable = None
    others: dict[Hashable, "LevelEnvironment"] = field(default_factory=dict)
    centres: list[tuple[Indices, Points]] = field(default_factory=list)  # of cells read so far

    @classmethod
    def under(
        cls, environment: Environment, source: Layers, grid: Grid, needs: Collection[str] = ()
    ) -> "LevelEnvironment":
        """`source` on `grid`. One made from another level's is kept, with what it has read.

        One for training holds only its own level's layers, so it may lack another's `needs`.
        """
        if not isinstance(environment, LevelEnvironment):
            # A selection is new layers, which `Places.within` never takes for the old ones.
            layers = source.on(grid).select(source.names)
            return cls(**vars(environment.using(layers)), outer=environment, origin=(source, grid))
        assert environment.layers is not None
        if environment.origin == (source, grid) and set(needs) <= set(environment.layers.names):
            return environment
        if (source, grid) not in environment.others:
            environment.others[source, grid] = cls.under(environment.outer, source, grid)
        return environment.others[source, grid]

    @property
    def grid(self) -> Grid:
        assert self.layers is not None
        return self.layers.grid

    def holding(self, places: Places) -> Places:
        """The same places in this environment, shared by all the models that ask there."""
        if places.environment is self:
            return places
        if (LevelEnvironment, self.origin) not in places.memo:
            places.memo[LevelEnvironment, self.origin] = self._moved(places)
        return places.memo[LevelEnvironment, self.origin]

    def _moved(self, places: Places) -> Places:
        if not isinstance(places, Cells):
            return places.within(self)
        # Radii and patches mean what they did in training only on the level's own cells.
        if (shift := cell_shift(self.grid, places.grid)) is not None:
            window = Window(shift[1], shift[0], places.grid.width, places.grid.height)
            if union(window, self.grid.whole) == self.grid.whole:
                return Cells(self.grid.subgrid(window), self)
        return Points(places.x, places.y, places.crs, places.environment, places.time).within(self)


def source_of(level: Level, environment: Environment) -> Layers:
    """A level's named layers or, where there are none of that name, the environment's own."""
    outer = environment.outer if isinstance(environment, LevelEnvironment) else environment
    layers = outer.sources.get(level.layers or "", outer.layers)
    if layers is None:
        raise InputError(f"The level {level.name!r} has no layers, and a chain needs them.")
    return layers


def own_grid(level: Level, source: Layers) -> Grid:
    return reshaped(source.grid, level.extent, level.cell_size)


def cells_like(trained: Grid, given: Grid) -> Grid:
    """Cells of the size that a level was trained on, over other layers."""
    if not same_crs(trained.crs, given.crs):
        factor = trained.cell_km / given.cell_km
        return given if isclose(factor, 1, rel_tol=0.25) else given.scaled(factor)
    if isclose(trained.cell_height, given.cell_height, rel_tol=1e-3):
        return given
    west, south, east, north = given.bounds
    columns = (np.array([west, east]) - trained.west) / trained.cell_width
    rows = (trained.north - np.array([north, south])) / trained.cell_height
    left, top = floor(columns[0] + ROUNDING), floor(rows[0] + ROUNDING)
    right, bottom = ceil(columns[1] - ROUNDING), ceil(rows[1] - ROUNDING)
    return trained.subgrid(Window(left, top, max(right - left, 1), max(bottom - top, 1)))


def widened(grid: Grid, trained: Grid) -> Grid:
    """With a rim for interpolation, and joined to the training grid so that no patch is cut."""
    if grid.is_geographic and grid.width * grid.cell_width >= 360 - 2 * grid.cell_width:
        return grid
    window = Window(-1, -1, grid.width + 2, grid.height + 2)
    if (shift := cell_shift(grid, trained)) is not None:
        known = Window(shift[1], shift[0], trained.width, trained.height)
        window = union(window, known) if intersect(window, known) else window
    return grid.subgrid(window)
