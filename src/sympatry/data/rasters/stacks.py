"""Stacks: bands of lazy values on one grid. Files, resampling and focal statistics all are one.

A stack answers for any row and column, also beyond its grid's edge: with NaN, with the other side
of the globe, or with what its source knows there. So nothing that is built on it minds edges.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from rasterio.windows import Window

from sympatry.data.rasters.grid import Grid, Indices, extent_of
from sympatry.data.rasters.handles import kept_open

Values = NDArray[np.float32]
Numbers = NDArray[np.number]  # as they are stored
Number = TypeVar("Number", bound=np.number)
Bands = Sequence[Any]  # each stack has its own kind of key: a number, a statistic, a period

MOST_REACH = 2048  # cells: how far beyond a cell its derived values may look


class Stack(ABC):
    grid: Grid
    files: tuple[Path, ...] = ()
    striped = False  # whether the values come from a file that is stored in whole rows
    is_drawn = False  # from shapes, which are `redrawn` on another grid and never resampled

    @abstractmethod
    def read(self, bands: Bands, window: Window) -> Values:
        """A new array, (bands, height, width), with NaN for no data."""

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        """The values of single cells, (bands, cells), equal to those that `read` gives."""
        return pick_by_window(self.read, bands, rows, cols, (512, 512))

    def redrawn(self, grid: Grid) -> "Stack | None":
        """The same thing made afresh on another grid, if it need not be resampled."""
        return None

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Costly results about this stack, which live as long as it does in this process."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "memo"}


class Band(NamedTuple):
    stack: Stack
    key: Hashable

    def read(self, window: Window) -> Values:
        return self.stack.read([self.key], window)[0]

    def pick(self, rows: Indices, cols: Indices) -> Values:
        return self.stack.pick([self.key], rows, cols)[0]


def read_bands(bands: Sequence[Band], window: Window) -> Values:
    """Read bands of several stacks, asking each stack once."""
    return _gather(bands, extent_of(window)[2:], lambda stack, keys: stack.read(keys, window))


def pick_bands(bands: Sequence[Band], rows: Indices, cols: Indices) -> Values:
    """Pick cells from bands of several stacks, asking each stack once."""
    if not len(rows):
        return np.empty((len(bands), 0), np.float32)
    return _gather(bands, rows.shape, lambda stack, keys: stack.pick(keys, rows, cols))


@kept_open()
def _gather(
    bands: Sequence[Band], shape: tuple[int, ...], fetch: Callable[[Stack, Bands], Values]
) -> Values:
    places: dict[Stack, list[int]] = {}
    for place, band in enumerate(bands):
        places.setdefault(band.stack, []).append(place)
    if len(places) == 1:
        return fetch(bands[0].stack, [band.key for band in bands])
    values = np.empty((len(bands), *shape), np.float32)
    for stack, own in places.items():
        values[own] = fetch(stack, [bands[place].key for place in own])
    return values


def clusters(
    rows: Indices, cols: Indices, chunk: tuple[int, int]
) -> Iterator[tuple[Indices, Window]]:
    """For each chunk of the grid that holds cells: which cells, and the window around them."""
    if not len(rows):
        return
    across = cols // chunk[1]
    keys = rows // chunk[0] * (np.ptp(across) + 1) + across
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys.min() - 1))
    edges = [
        extreme.reduceat(axis[order], starts).tolist()
        for axis in (rows, cols)
        for extreme in (np.minimum, np.maximum)
    ]
    for members, top, bottom, left, right in zip(np.split(order, starts[1:]), *edges, strict=True):
        yield members, Window(left, top, right - left + 1, bottom - top + 1)


def pick_by_window(
    read: Callable[[Bands, Window], NDArray[Number]],
    bands: Bands,
    rows: Indices,
    cols: Indices,
    chunk: tuple[int, int],
    dtype: DTypeLike = np.float32,
) -> NDArray[Number]:
    values = np.empty((len(bands), len(rows)), dtype)
    for members, window in clusters(rows, cols, chunk):
        down, across = rows[members] - window.row_off, cols[members] - window.col_off
        values[:, members] = read(bands, window)[:, down, across]
    return values


class Stored(Stack):
    """A stack that ends at its grid's edge, unless the grid goes round the globe."""

    @abstractmethod
    def read_inside(self, bands: Bands, window: Window) -> Values: ...

    def pick_inside(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return pick_by_window(self.read_inside, bands, rows, cols, (512, 512))

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        first, last = max(top, 0), min(top + height, self.grid.height)
        if last - first == height and 0 <= left <= self.grid.width - width:
            return self.read_inside(bands, window)
        values = np.full((len(bands), height, width), np.nan, np.float32)
        cols = self._wrapped(np.arange(left, left + width))
        inside = np.flatnonzero((cols >= 0) & (cols < self.grid.width))
        if first < last and len(inside):
            breaks = (np.diff(cols[inside]) != 1) | (np.diff(inside) != 1)
            for run in np.split(inside, np.flatnonzero(breaks) + 1):
                part = Window(int(cols[run[0]]), first, len(run), last - first)
                place = np.s_[:, first - top : last - top, run[0] : run[-1] + 1]
                values[place] = self.read_inside(bands, part)
        return values

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        cols = self._wrapped(cols)
        inside = (rows >= 0) & (rows < self.grid.height) & (cols >= 0) & (cols < self.grid.width)
        values = np.full((len(bands), len(rows)), np.nan, np.float32)
        if inside.any():
            values[:, inside] = self.pick_inside(bands, rows[inside], cols[inside])
        return values

    def _wrapped(self, cols: Indices) -> Indices:
        period = self.grid.period
        if period is None:
            return cols
        return np.where((cols >= 0) & (cols < self.grid.width), cols, cols % period)


class InMemory(Stored):
    def __init__(self, values: Values, grid: Grid) -> None:
        self.values, self.grid = values, grid

    def read_inside(self, bands: Bands, window: Window) -> Values:
        return self.values[(list(bands), *window.toslices())]

    def pick_inside(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return self.values[np.asarray(bands)[:, None], rows, cols]


class View(Stack):
    """A stack that is computed from another."""

    def __init__(self, source: Stack, grid: Grid | None = None) -> None:
        self.source, self.grid = source, grid or source.grid
        self.files, self.striped = source.files, source.striped


class Cellwise(View):
    """A function of each cell's own value."""

    def __init__(self, source: Stack, function: Callable[[Values], Values]) -> None:
        super().__init__(source)
        self.function = function

    def read(self, bands: Bands, window: Window) -> Values:
        return self.function(self.source.read(bands, window))

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        return self.function(self.source.pick(bands, rows, cols))
