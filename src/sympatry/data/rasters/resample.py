"""A stack on another grid. Each cell's value depends on the two grids alone, never on a window.

Coarser cells take the mean of what they cover, or its commonest class. Finer cells are bilinear,
or take the class at their centre, and have data where the source cell at their centre has.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from sympatry.core.geo import Floats, reproject, same_crs
from sympatry.data.rasters.grid import ROUNDING, Grid, Indices, extent_of
from sympatry.data.rasters.stacks import Bands, Stack, Values, View, pick_by_window
from sympatry.data.rasters.summaries import Combine, summary

_MOST_VALUES = 2**22  # of the source, in memory at once
_MOST_POSITIONS = 2**18
_MOST_PICKED_TAPS = 36


def on_grid(source: Stack, grid: Grid, categorical: bool) -> Stack:
    if source.grid == grid:
        return source
    if redrawn := source.redrawn(grid):
        return redrawn
    if (shift := cell_shift(source.grid, grid)) is not None:
        return Shifted(source, grid, shift)
    statistic = "mode" if categorical else "mean"
    if same_crs(source.grid.crs, grid.crs):
        return Resampled(source, grid, statistic, nearest=categorical)
    span = _span_in_source_cells(source.grid, grid)
    if span < 1.5:
        return Reprojected(source, grid, nearest=categorical)
    fine = Reprojected(source, grid.scaled(1 / ceil(span)), nearest=categorical)
    return Resampled(fine, grid, statistic, nearest=categorical)


def summarised(source: Stack, grid: Grid, statistic: str) -> Stack:
    """The mean, sum, sd, min or max of the source within each cell, with nothing interpolated."""
    if statistic != "sd" and cell_shift(source.grid, grid) is not None:
        return on_grid(source, grid, categorical=False)
    if not same_crs(source.grid.crs, grid.crs):
        fine = grid.scaled(1 / ceil(2 * _span_in_source_cells(source.grid, grid)))
        if statistic == "sum":
            source = ByArea(Reprojected(ByArea(source, -1), fine, nearest=True), 1)
        else:
            source = Reprojected(source, fine, nearest=True)
    return Resampled(source, grid, statistic, nearest=True)


class ByArea(View):
    """Values times their cells' areas to a power: between amounts and amounts per km²."""

    def __init__(self, source: Stack, power: int) -> None:
        super().__init__(source)
        self.power = power

    def read(self, bands: Bands, window: Window) -> Values:
        with np.errstate(divide="ignore", invalid="ignore"):
            factor = self.grid.cell_areas_km2(window) ** self.power
            return (self.source.read(bands, window) * factor).astype(np.float32)


def cell_shift(source: Grid, target: Grid) -> tuple[int, int] | None:
    """The source's row and column of the target's corner, if they share cells but for rounding."""
    if not (same_crs(source.crs, target.crs) or _same_numbers(source, target)):
        return None
    west, south, east, north = target.bounds
    rows = (source.north - np.array([north, south])) / source.cell_height
    cols = (np.array([west, east]) - source.west) / source.cell_width
    if source.is_geographic:
        turn = 360 / source.cell_width
        cols -= turn * round((cols.mean() - source.width / 2) / turn)
        if source.period is None and max(cols[1], source.width) - min(cols[0], 0) > turn + 1:
            return None
    top, left = round(rows[0]), round(cols[0])
    expected = [top, top + target.height, left, left + target.width]
    return (top, left) if np.abs(np.r_[rows, cols] - expected).max() < ROUNDING else None


def _same_numbers(source: Grid, target: Grid) -> bool:
    """Whether two systems differ in name only, as far as the target's cells can tell."""
    if source.is_geographic != target.is_geographic:
        return False
    x, y = target.centre_of([0, 0, target.height - 1], [0, target.width - 1, target.width // 2])
    east, north = reproject(x, y, target.crs, source.crs)
    with np.errstate(invalid="ignore"):
        across = (east - x + 180) % 360 - 180 if target.is_geographic else east - x
    return bool(np.abs(np.r_[across, north - y]).max() < ROUNDING * target.cell_height)


class Shifted(View):
    def __init__(self, source: Stack, grid: Grid, shift: tuple[int, int]) -> None:
        super().__init__(source, grid)
        self.down, self.across = shift

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        return self.source.read(bands, Window(left + self.across, top + self.down, width, height))

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return self.source.pick(bands, rows + self.down, cols + self.across)


class Taps(NamedTuple):
    """Along one axis, for each target cell: its first source cell, and the weights from there."""

    first: Indices  # (n,)
    weights: Floats  # (taps, n)
    centre: Indices | None  # the source cell that must have data, if any must

    def cells(self) -> Indices:
        return self.first + np.arange(len(self.weights))[:, None]


def taps_along(centres: Floats, span: float, nearest: bool) -> Taps:
    """Weights for target cells that are `span` source cells long, at positions in source cells."""
    if span > 1.001:
        starts, ends = _snapped(centres - span / 2), _snapped(centres + span / 2)
        first = np.floor(starts).astype(np.int64)
        edges = first + np.arange(int((np.ceil(ends) - first).max()) + 1)[:, None]
        return Taps(first, np.diff(np.clip(edges, starts, ends), axis=0), None)
    centre = np.floor(centres).astype(np.int64)
    if nearest:
        return Taps(centre, np.full((1, len(centres)), min(span, 1.0)), centre)
    first = np.floor(centres - 0.5).astype(np.int64)
    share = centres - 0.5 - first
    return Taps(first, np.stack([1 - share, share]), centre)


def _snapped(edges: Floats) -> Floats:
    """So that rounding never gives a cell data from a sliver of its neighbour."""
    return np.where(np.abs(edges - np.round(edges)) < ROUNDING, np.round(edges), edges)


class Resampled(View):
    """Another grid in the same CRS, where rows and columns can be treated one after the other."""

    def __init__(self, source: Stack, grid: Grid, statistic: str, nearest: bool) -> None:
        super().__init__(source, grid)
        self.statistic, self.nearest = statistic, nearest
        self.spans = (
            grid.cell_height / source.grid.cell_height,
            grid.cell_width / source.grid.cell_width,
        )

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        down, across = self._taps(np.arange(top, top + height), np.arange(left, left + width))
        rows, cols = down.cells(), across.cells()
        needed = Window(cols.min(), rows.min(), np.ptp(cols) + 1, np.ptp(rows) + 1)
        if (np.diff(across.first) < 0).any():  # the source's seam runs through the window
            return _read_halves(self, bands, window, axis=2)
        if needed.height * needed.width * len(bands) > _MOST_VALUES and height * width > 1:
            by_rows = width == 1 or (height > 1 and (self.striped or height > width))
            return _read_halves(self, bands, window, axis=1 if by_rows else 2)
        block = self.source.read(bands, needed)
        rows, cols = rows - needed.row_off, cols - needed.col_off
        if self.statistic == "mode" and len(rows) == len(cols) == 1:
            return block[:, rows[0]].take(cols[0], axis=2)

        def fold(values: Values, combine: Combine) -> Floats:
            by_row = combine(across.weights, (values.take(at, axis=2) for at in cols))
            return combine(down.weights[:, :, None], (by_row[:, at] for at in rows))

        values = summary(self.statistic, block, fold)
        if down.centre is not None and across.centre is not None:
            missing = np.isnan(block)[:, down.centre - needed.row_off]
            values[missing.take(across.centre - needed.col_off, axis=2)] = np.nan
        return values

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        down, across = self._taps(rows, cols)
        if len(down.weights) * len(across.weights) > _MOST_PICKED_TAPS:
            side = max(int(256 / max(self.spans)), 1)
            return pick_by_window(self.read, bands, rows, cols, (side, side))
        return _blend(self.source, bands, down, across, self.statistic)

    def _taps(self, rows: Indices, cols: Indices) -> tuple[Taps, Taps]:
        down, across = self.source.grid.position_of(*self.grid.centre_of(rows, cols))
        return (
            taps_along(down, self.spans[0], self.nearest),
            taps_along(across, self.spans[1], self.nearest),
        )


class Reprojected(View):
    """A grid in another CRS, with cells no larger than about the source's."""

    def __init__(self, source: Stack, grid: Grid, nearest: bool) -> None:
        super().__init__(source, grid)
        self.nearest = nearest

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        if height * width > _MOST_POSITIONS:
            return _read_halves(self, bands, window, axis=1 if height > width else 2)
        positions = _window_positions(self.source.grid, self.grid, top, left, height, width)
        return self._at(bands, *positions).reshape(len(bands), height, width)

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return self._at(bands, *_positions_in(self.source.grid, self.grid, rows, cols))

    def _at(self, bands: Bands, down: Floats, across: Floats) -> Values:
        known = ~np.isnan(down)
        values = np.full((len(bands), len(down)), np.nan, np.float32)
        if known.any():
            taps = [taps_along(axis[known], 1, self.nearest) for axis in (down, across)]
            for start in range(0, len(bands), 4):
                some = slice(start, start + 4)
                values[some, known] = _blend(self.source, bands[some], taps[0], taps[1], "mean")
        return values


@lru_cache(maxsize=8)
def _window_positions(
    source: Grid, grid: Grid, top: int, left: int, height: int, width: int
) -> tuple[Floats, Floats]:
    """Files on one grid share this, which is most of the work."""
    rows, cols = np.mgrid[top : top + height, left : left + width].reshape(2, -1)
    return _positions_in(source, grid, rows, cols)


def _positions_in(source: Grid, grid: Grid, rows: Indices, cols: Indices) -> tuple[Floats, Floats]:
    down, across = source.position_of(*reproject(*grid.centre_of(rows, cols), grid.crs, source.crs))
    far = ~(np.abs(down) + np.abs(across) < 1e9)
    down[far] = across[far] = np.nan
    return down, across


def _span_in_source_cells(source: Grid, grid: Grid) -> float:
    """How many source cells a side of a target cell typically covers."""
    rows, cols = (np.linspace(0, cells - 1, 9).astype(np.int64) for cells in grid.shape)
    rows, cols = np.repeat(rows, 9), np.tile(cols, 9)
    here = np.array(_positions_in(source, grid, rows, cols))
    steps = (rows + 1, cols), (rows, cols + 1)
    spans = np.maximum(*(np.hypot(*(_positions_in(source, grid, *to) - here)) for to in steps))
    known = spans[np.isfinite(spans)]
    return float(np.median(known)) - 1e-6 if len(known) else 1


def _read_halves(stack: Stack, bands: Bands, window: Window, axis: int) -> Values:
    top, left, height, width = extent_of(window)
    if axis == 1:
        cut = height // 2
        halves = Window(left, top, width, cut), Window(left, top + cut, width, height - cut)
    else:
        cut = width // 2
        halves = Window(left, top, cut, height), Window(left + cut, top, width - cut, height)
    return np.concatenate([stack.read(bands, half) for half in halves], axis=axis)


def _blend(source: Stack, bands: Bands, down: Taps, across: Taps, statistic: str) -> Values:
    """Single cells, by the same sums in the same order as a window's."""
    block = _gathered(source, bands, down, across)
    if block.shape[1:3] == (1, 1) and statistic in ("mean", "mode"):
        return block[:, 0, 0]

    def fold(values: Values, combine: Combine) -> Floats:
        by_row = combine(across.weights, values.transpose(2, 0, 1, 3))
        return combine(down.weights, by_row.transpose(1, 0, 2))

    values = summary(statistic, block, fold)
    if down.centre is not None and across.centre is not None:
        cells = np.arange(len(down.first))
        centres = block[:, down.centre - down.first, across.centre - across.first, cells]
        values[np.isnan(centres)] = np.nan
    return values


def _gathered(source: Stack, bands: Bands, down: Taps, across: Taps) -> Values:
    """(bands, row taps, column taps, cells). Cells close together are read as one window."""
    taps = len(down.weights), len(across.weights)
    top, left = int(down.first.min()), int(across.first.min())
    height, width = int(down.first.max()) - top + taps[0], int(across.first.max()) - left + taps[1]
    if height * width > 16 * len(down.first):
        rows, cols = np.broadcast_arrays(down.cells()[:, None], across.cells()[None])
        return source.pick(bands, rows.ravel(), cols.ravel()).reshape(len(bands), *rows.shape)
    block = source.read(bands, Window(left, top, width, height)).reshape(len(bands), -1)
    steps = np.arange(taps[0])[:, None] * width + np.arange(taps[1])
    return block.take((down.first - top) * width + (across.first - left) + steps[..., None], axis=1)
