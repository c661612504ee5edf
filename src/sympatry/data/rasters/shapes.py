"""Shapes as a layer: points per cell, km of line per cell, or the share that polygons cover."""

from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from rasterio.features import rasterize
from rasterio.windows import Window
from scipy.sparse import coo_array, csr_array

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats, in_km
from sympatry.data.formats.vectors import Shapes, reprojected
from sympatry.data.rasters.grid import Grid, Indices, extent_of
from sympatry.data.rasters.stacks import MOST_REACH, Bands, Stack, Stored, Values, pick_by_window

_SUBCELLS = 8  # a side: cover is counted at 64 places in each cell
_MOST_PIECES = 5_000_000


class ShapeLayer(Stack):
    """Shapes in the CRS of `grid`. They are drawn afresh on any other grid, never resampled."""

    is_drawn = True

    def __init__(self, shapes: Shapes, grid: Grid, files: tuple[Path, ...] = ()) -> None:
        parts = shapely.get_parts(shapely.get_parts(shapes))
        dimensions = shapely.get_dimensions(shapes)
        if len(set(dimensions)) > 1:
            raise InputError(
                f"{files[0] if files else 'A set of shapes'} mixes points, lines or polygons. "
                "Keep one kind, by a column's value or in a GIS."
            )
        self.dimension = int(dimensions[0])
        self.shapes = parts[shapely.get_dimensions(parts) == self.dimension]
        self.grid, self.files = grid, files

    def redrawn(self, grid: Grid) -> "ShapeLayer":
        if grid != self.grid and grid not in self.memo:
            shapes = reprojected(self.shapes, self.grid.crs, grid.crs, "the shapes")
            self.memo[grid] = ShapeLayer(shapes, grid, self.files)
        return self.memo.get(grid, self)

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        down, across = self._margins
        return self._drawn.read(bands, Window(left + across, top + down, width, height))

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return self._drawn.pick(bands, rows + self._margins[0], cols + self._margins[1])

    def outline(self, longest: float) -> tuple[Floats, Floats]:
        """Starts and ends of straight pieces no longer than `longest`; a point is its own end."""
        if self.dimension == 0:
            points = shapely.get_coordinates(self.shapes)
            return points, points
        lines = shapely.get_rings(self.shapes) if self.dimension == 2 else self.shapes
        longest = max(longest, shapely.length(lines).sum() / _MOST_PIECES)
        return _segments(shapely.segmentize(lines, longest))

    def contains(self, x: Floats, y: Floats) -> NDArray[np.bool_]:
        """Whether each point lies in a polygon."""
        inside = np.zeros(len(x), bool)
        order = np.argsort(y, kind="stable")
        near = self._index.query(shapely.box(x.min(), y.min(), x.max(), y.max()))
        boxes = shapely.bounds(self.shapes[near])
        belts = np.searchsorted(y[order], boxes[:, [1, 3]])
        for polygon, box, (first, last) in zip(self.shapes[near], boxes, belts, strict=True):
            some = order[first:last]
            some = some[(x[some] > box[0]) & (x[some] < box[2])]
            # Testing prepares a polygon in place, which threads must not share.
            inside[some] |= shapely.contains_xy(copy(polygon), x[some], y[some])
        return inside

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @property
    def _margins(self) -> tuple[int, int]:
        """Shapes beyond the grid's edge count in the windows of cells near it."""
        if not self.grid.is_geographic:
            return MOST_REACH, MOST_REACH
        spare = int(360 / self.grid.cell_width + 0.25) - self.grid.width
        return MOST_REACH, min(max(-(-spare // 2), 0), MOST_REACH)

    @cached_property
    def _drawn(self) -> Stored:
        down, across = self._margins
        height, width = self.grid.height + 2 * down, self.grid.width + 2 * across
        canvas = self.grid.subgrid(Window(-across, -down, width, height))
        shapes = in_cells(self.shapes, canvas)
        return _Cover(shapes, canvas) if self.dimension == 2 else _Amounts(shapes, canvas)


def in_cells(shapes: Shapes, grid: Grid) -> Shapes:
    """The parts of shapes that lie on the grid, with columns and rows for coordinates."""
    cell, placed = np.array([grid.cell_width, -grid.cell_height]), []
    for turn in (0, -360, 360) if grid.is_geographic else (0,):
        corner = np.array([grid.west + turn, grid.north])
        moved = shapely.transform(shapes, lambda xy, at=corner: np.round((xy - at) / cell, 7))
        placed.append(shapely.clip_by_rect(moved, -1, -1, grid.width + 1, grid.height + 1))
    parts = shapely.get_parts(np.concatenate(placed))
    return parts[~shapely.is_empty(parts)]


def _segments(lines: Shapes) -> tuple[Floats, Floats]:
    """The start and the end of every straight piece, each (n, 2)."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    joined = line[1:] == line[:-1]
    return points[:-1][joined], points[1:][joined]


class _Amounts(Stored):
    def __init__(self, shapes: Shapes, grid: Grid) -> None:
        self.grid = grid
        if (shapely.get_dimensions(shapes) == 1).any():
            places, amounts = self._pieces(*_segments(shapely.segmentize(shapes, 1)))
        else:
            places = shapely.get_coordinates(shapes)
            amounts = np.ones(len(places))
        cols, rows = np.floor(places).astype(np.int64).T
        on = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
        self.amounts: csr_array = coo_array((amounts[on], (rows[on], cols[on])), grid.shape).tocsr()

    def _pieces(self, start: Floats, end: Floats) -> tuple[Floats, Floats]:
        """Middles and km of the three pieces, at most, into which cell borders cut a short line."""
        step = end - start
        with np.errstate(divide="ignore", invalid="ignore"):
            cuts = (np.floor(np.maximum(start, end)) - start) / step
        cuts = np.sort(np.clip(np.nan_to_num(cuts), 0, 1), axis=1)
        cuts = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(0, 1))
        ends = [
            in_km(*self.grid.centre_of(*(p.T[::-1] - 0.5)), self.grid.crs) for p in (start, end)
        ]
        km = np.diff(cuts) * np.linalg.norm(ends[1] - ends[0], axis=1)[:, None]
        middles = start[:, None] + (cuts[:, 1:, None] + cuts[:, :-1, None]) / 2 * step[:, None]
        return middles[km > 0], km[km > 0]

    def read_inside(self, bands: Bands, window: Window) -> Values:
        return _repeated(self.amounts[window.toslices()].toarray(), bands)

    def pick_inside(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return _repeated(self.amounts[rows, cols], bands)


class _Cover(Stored):
    def __init__(self, shapes: Shapes, grid: Grid) -> None:
        self.grid, self.index = grid, shapely.STRtree(shapes)

    def read_inside(self, bands: Bands, window: Window) -> Values:
        top, left, _, _ = extent_of(window)
        cover = np.zeros(extent_of(window)[2:], np.float32)
        for part in self.grid.subgrid(window).windows(512):
            down, across, height, width = extent_of(part)
            cover[part.toslices()] = self._cover(top + down, left + across, height, width)
        return _repeated(cover, bands)

    def pick_inside(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return pick_by_window(self.read_inside, bands, rows, cols, (256, 256))

    def _cover(self, top: int, left: int, height: int, width: int) -> Floats | float:
        near = self.index.query(shapely.box(left, top, left + width, top + height))
        if not len(near):
            return 0
        placing = Affine(1 / _SUBCELLS, 0, left, 0, 1 / _SUBCELLS, top)
        shape = height * _SUBCELLS, width * _SUBCELLS
        inside = rasterize(self.index.geometries[near], shape, transform=placing, dtype="uint8")
        by_row = inside.reshape(height, _SUBCELLS, -1).sum(axis=1, dtype=np.uint8)
        return sum(by_row[:, start::_SUBCELLS] for start in range(_SUBCELLS)) / _SUBCELLS**2


def _repeated(values: ArrayLike, bands: Bands) -> Values:
    return np.repeat(np.asarray(values, np.float32)[None], len(bands), axis=0)
