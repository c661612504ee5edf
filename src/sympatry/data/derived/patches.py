"""The size and shape of patches: cells that touch at a side or a corner.

Each tile is labelled alone, and labels that meet at a border are joined, so the whole grid is
never in memory.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, intersect, intersection
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sympatry.core.geo import Floats
from sympatry.data.derived.discs import surface_of
from sympatry.data.rasters.grid import Indices, extent_of
from sympatry.data.rasters.stacks import Band, Bands, Stored, Values

_TILE = 512


class Patches(Stored):
    """Of the cells that the source covers by half or more. Bands: "area" and "compactness"."""

    def __init__(self, cover: Band) -> None:
        self.cover, self.grid = cover, cover.stack.grid
        self.files, self.striped = cover.stack.files, cover.stack.striped

    def read_inside(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        values = np.empty((len(bands), height, width), np.float32)
        firsts, measures = self._measured
        for tile, first in zip(self.grid.windows(_TILE), firsts, strict=True):
            if intersect(tile, window):
                cover = self.cover.read(tile)
                labels = _labels(cover >= 0.5, first)[0]
                part = intersection(tile, window)
                here, there = _within(part, tile.row_off, tile.col_off), _within(part, top, left)
                for place, band in enumerate(bands):
                    found = measures[band][labels[here]]
                    values[place][there] = np.where(np.isnan(cover[here]), np.nan, found)
        return values

    @cached_property
    def _measured(self) -> tuple[list[int], dict[str, Floats]]:
        """The number of labels before each tile, and each label's measures. Label 0 is no patch."""
        firsts, sizes, count = [], [np.zeros((2, 1))], 0
        seams = _Seams(self.grid.shape, self.grid.period == self.grid.width)
        for tile in self.grid.windows(_TILE):
            top, left, height, width = extent_of(tile)
            around = self.cover.read(Window(left - 1, top - 1, width + 2, height + 2)) >= 0.5
            labels, found = _labels(around[1:-1, 1:-1], count)
            own = np.maximum(labels - count, 0).ravel()
            areas = np.broadcast_to(self.grid.cell_areas_km2(tile), labels.shape)
            amounts = areas.ravel(), self._edges_km(around, tile).ravel()
            sizes.append(np.array([np.bincount(own, each, found + 1)[1:] for each in amounts]))
            seams.add(tile, labels)
            firsts.append(count)
            count += found
        patch = seams.patches(count + 1)
        area, edge = (np.bincount(patch, each)[patch] for each in np.concatenate(sizes, axis=1))
        compactness = 4 * np.pi * area / np.where(edge > 0, edge, np.inf) ** 2
        return firsts, {"area": area, "compactness": compactness}

    def _edges_km(self, around: NDArray[np.bool_], tile: Window) -> Floats:
        """For each cell, the length of its sides that face out of a patch or off the grid."""
        top, left, height, width = extent_of(tile)
        out = ~around
        out[0] |= top == 0
        out[-1] |= top + height == self.grid.height
        if self.grid.period != self.grid.width:
            out[:, 0] |= left == 0
            out[:, -1] |= left + width == self.grid.width
        surface, borders = surface_of(self.grid), top - 0.5 + np.arange(height + 1)[:, None]
        wide = np.broadcast_to(np.nan_to_num(surface.km(borders, 0, 1)), borders.shape)
        high = np.nan_to_num(surface.km(borders[:-1], 1, 0))
        sides = high * out[1:-1, :-2] + high * out[1:-1, 2:]
        return sides + wide[:-1] * out[:-2, 1:-1] + wide[1:] * out[2:, 1:-1]


def _within(part: Window, top: int, left: int) -> tuple[slice, slice]:
    return Window(part.col_off - left, part.row_off - top, part.width, part.height).toslices()


def _labels(is_in: NDArray[np.bool_], before: int) -> tuple[Indices, int]:
    labels, found = ndimage.label(is_in, np.ones((3, 3)), output=np.int64)
    return np.where(is_in, labels + before, 0), found


class _Seams:
    """The labels on both sides of every border between tiles."""

    def __init__(self, shape: tuple[int, int], wraps: bool) -> None:
        self.shape, self.wraps = shape, wraps
        self.lines: dict[tuple[int, int], Indices] = {}

    def add(self, tile: Window, labels: Indices) -> None:
        top, left, height, width = extent_of(tile)
        for axis, (start, size), along in ((0, (top, height), left), (1, (left, width), top)):
            for side, border in enumerate((start, start + size)):
                if axis == 1 and self.wraps:
                    border %= self.shape[1]
                blank = np.zeros((2, self.shape[1 - axis]), np.int64)
                edge = (labels.T if axis else labels)[-side]
                self.lines.setdefault((axis, border), blank)[side, along : along + len(edge)] = edge

    def patches(self, count: int) -> Indices:
        """The patch of each label."""
        pairs = []
        for one, other in self.lines.values():
            pairs += [(one, other), (one[1:], other[:-1]), (one[:-1], other[1:])]
        links = np.concatenate(pairs, axis=1)
        links = links[:, links.all(axis=0)]
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
        return connected_components(graph, directed=False)[1]
