"""Drawing cells by area, and counting cells with data, without reading all of a large grid."""

from collections.abc import Iterator, Sequence

import numpy as np
from rasterio.windows import Window
from shapely import Geometry

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.data.rasters.grid import Grid, Indices, extent_of
from sympatry.data.rasters.masks import inside, window_around
from sympatry.data.rasters.stacks import Band, pick_bands, read_bands

Seed = int | Sequence[int] | np.random.Generator | None

_SURVEYED_CELLS = 2**20
_SCANNED_CELLS = 2**22  # a larger grid is read along some of its rows only
_READ_VALUES = 2**22
_ROWS_WITH_DATA = 256
_CELLS_PER_POINT = 20
_MOST_CANDIDATES = 2**21
_COUNTED_VALUES = 2**28


def draw_cells(
    grid: Grid,
    bands: Sequence[Band],
    n: int,
    seed: Seed,
    within: Geometry | None,
    weights: Band | None,
) -> tuple[Indices, Indices]:
    """Rows and columns of `n` cells with data in every band, in random order.

    Each cell is expected in proportion to its area times its weight, and is drawn twice only if
    it is expected more than once.
    """
    rng = np.random.default_rng(seed)
    if (frame := grid.whole if within is None else window_around(grid, within)) is None:
        raise InputError(f"The area for background points lies outside {grid}. Check its CRS.")
    # One layer rules out the sea. The others are read at the drawn cells only.
    masks = list(bands if frame.height * frame.width * len(bands) <= _SCANNED_CELLS else bands[:1])
    while True:
        cells, shares = _candidates(grid, frame, masks, within, weights, n, rng)
        others = [band for band in bands if band not in masks]
        size = n + n // 10 + 10 if others else n
        for _ in range(2):
            rows, cols = np.divmod(cells[_systematic(shares, size, rng)], grid.width)
            missing = np.isnan(pick_bands(others, rows, cols))
            kept = np.flatnonzero(~missing.any(axis=0))
            if len(kept) >= n:
                return rows[kept[:n]], cols[kept[:n]]
            if len(kept) < size / 2:
                break
            size = int(1.1 * size * n / len(kept)) + 10
        masks.append(others[missing.sum(axis=1).argmax()])


def _candidates(
    grid: Grid,
    frame: Window,
    masks: Sequence[Band],
    within: Geometry | None,
    weights: Band | None,
    n: int,
    rng: np.random.Generator,
) -> tuple[Indices, Floats]:
    """Numbers and shares of the usable cells, in enough rows to stand for all the rows."""
    pool, rows_with_data = _Pool(max(_MOST_CANDIDATES, 4 * _CELLS_PER_POINT * n), rng), 0
    for rows in _row_rounds(frame, rng):
        for window in _runs(rows, frame, len(masks)):
            top, left, _, _ = extent_of(window)
            usable = ~np.isnan(read_bands(masks, window)).any(axis=0)
            if within is not None:
                x, y = grid.subgrid(window).centres()
                usable &= inside(grid, within, x, y[:, None])
            share = np.broadcast_to(grid.cell_areas_km2(window), usable.shape)
            if weights is not None:
                share = share * weights.read(window)
                if (share[usable] < 0).any():
                    raise InputError(
                        "The bias layer has negative values. Give efforts of 0 or more."
                    )
            usable &= share > 0
            down, across = np.divmod(pool.thinned(np.flatnonzero(usable)), usable.shape[1])
            pool.add((down + top) * grid.width + across + left, share[down, across])
            rows_with_data += int(usable.any(axis=1).sum())
        if rows_with_data >= _ROWS_WITH_DATA and pool.size >= _CELLS_PER_POINT * n:
            break
    if not pool.size:
        where = " within the area given" if within is not None else ""
        bias = " and a bias above 0" if weights is not None else ""
        raise InputError(f"No cell{where} has data in every layer{bias}. Check that they overlap.")
    return np.concatenate(pool.cells), np.concatenate(pool.shares)


class _Pool:
    """At most `most` cells of those offered, each of which has the same chance to stay."""

    def __init__(self, most: int, rng: np.random.Generator) -> None:
        self.most, self.rng, self.rate, self.size = most, rng, 1.0, 0
        self.cells: list[Indices] = []
        self.shares: list[Floats] = []

    def thinned(self, offered: Indices) -> Indices:
        return offered if self.rate == 1 else offered[self.rng.random(len(offered)) < self.rate]

    def add(self, cells: Indices, shares: Floats) -> None:
        self.cells.append(cells)
        self.shares.append(shares)
        self.size += len(cells)
        while self.size > self.most:
            stay = self.rng.random(self.size) < 0.5
            self.cells = [np.concatenate(self.cells)[stay]]
            self.shares = [np.concatenate(self.shares)[stay]]
            self.rate, self.size = self.rate / 2, len(self.cells[0])


def _row_rounds(frame: Window, rng: np.random.Generator) -> Iterator[Indices]:
    """Rounds of rows: each takes one more row at random from every belt of the frame."""
    top, _, height, width = extent_of(frame)
    belt = max(min(-(-height * width // _SCANNED_CELLS), height // (2 * _ROWS_WITH_DATA)), 1)
    belts = np.arange(-(-height // belt) * belt).reshape(-1, belt)
    for rows in rng.permuted(belts, axis=1).T:
        yield top + rows[rows < height]


def _runs(rows: Indices, frame: Window, bands: int) -> Iterator[Window]:
    """Windows of neighbouring rows, each small enough to read."""
    most = max(_READ_VALUES // (int(frame.width) * bands), 1)
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        for start in range(0, len(run), most):
            yield Window(frame.col_off, int(run[start]), frame.width, min(most, len(run) - start))


def _systematic(shares: Floats, n: int, rng: np.random.Generator) -> Indices:
    """Equal steps along the shuffled shares."""
    order = rng.permutation(len(shares))
    totals = np.cumsum(shares[order])
    steps = (np.arange(n) + rng.random()) * totals[-1] / n
    return rng.permutation(order[np.minimum(np.searchsorted(totals, steps), len(order) - 1)])


def count_cells(grid: Grid, bands: Sequence[Band]) -> dict[str, Indices | bool]:
    """For each band, the cells with data, and those without where another band has some."""
    estimated = grid.height * grid.width * len(bands) > _COUNTED_VALUES
    rows = _runs(np.arange(grid.height), grid.whole, len(bands))
    windows = transects(grid.whole, 64) if estimated else rows
    counts, anywhere, seen = np.zeros(len(bands), np.int64), 0, 0
    for window in windows:
        known = ~np.isnan(read_bands(bands, window))
        counts += [np.count_nonzero(layer) for layer in known]
        anywhere += int(np.count_nonzero(known.any(axis=0)))
        seen += known[0].size
    cells, lost = np.round(
        np.array([counts, anywhere - counts]) * (grid.height * grid.width / seen)
    )
    return {"cells": cells.astype(int), "cells_lost": lost.astype(int), "estimated": estimated}


def transects(frame: Window, rows: int) -> Iterator[Window]:
    """All of a small frame. Else short pieces of rows, so that few tiles or strips are decoded."""
    top, west, height, width = extent_of(frame)
    if height * width <= _SURVEYED_CELLS:
        yield frame
        return
    pieces = -(-width // 256)
    for number in range(rows):
        row = top + int((number + 0.5) * height / rows)
        stagger = number * (5**0.5 - 1) / 2 % 1
        for left in ((np.arange(8) + stagger) * pieces / 8).astype(int) * 256:
            yield Window(west + left, row, min(256, width - left), 1)
