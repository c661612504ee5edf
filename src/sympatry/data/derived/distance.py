"""Km from each cell's centre to the nearest feature, however far away and in whatever window."""

from abc import abstractmethod
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, intersection
from scipy import ndimage
from scipy.spatial import KDTree

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats, ground_km, in_km, is_planar, reproject
from sympatry.data.derived.discs import Plane
from sympatry.data.rasters.alignment import overlap
from sympatry.data.rasters.grid import Grid, Indices, extent_of
from sympatry.data.rasters.resample import cell_shift
from sympatry.data.rasters.shapes import ShapeLayer
from sympatry.data.rasters.stacks import Band, Bands, Stack, Values

_MARGIN = 96  # cells around a window in which the distance transform looks
_BATCH = 2**16


class _Distances(Stack):
    @abstractmethod
    def _km(self, rows: Indices, cols: Indices) -> Floats: ...

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        rows, cols = np.mgrid[top : top + height, left : left + width].reshape(2, -1)
        return self.pick(bands, rows, cols).reshape(len(bands), height, width)

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        values = np.empty((len(bands), len(rows)), np.float32)
        for start in range(0, len(rows), _BATCH):
            some = slice(start, start + _BATCH)
            values[:, some] = self._km(rows[some], cols[some])
        return values


def _tree(places: Floats) -> KDTree:
    return KDTree(places, balanced_tree=False, compact_nodes=False)


class ToCells(_Distances):
    """To the centre of the nearest cell that holds 1, on the source's own grid; 0 within one."""

    def __init__(self, band: Band, grid: Grid, name: str) -> None:
        self.band, self.own, self.grid, self.name = band, band.stack.grid, grid, name
        self.files, self.striped = band.stack.files, band.stack.striped

    def read(self, bands: Bands, window: Window) -> Values:
        """Near features come from a distance transform, which is many times faster than a tree."""
        top, left, height, width = extent_of(window)
        shift, crs = cell_shift(self.own, self.grid), self.grid.crs
        if shift is None or not (crs is None or is_planar(crs)):
            return super().read(bands, window)
        size = width + 2 * _MARGIN, height + 2 * _MARGIN
        block = self.band.read(Window(left + shift[1] - _MARGIN, top + shift[0] - _MARGIN, *size))
        plane, inner = Plane(self.own), np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        km = np.full((height, width), np.inf)
        if (block == 1).any():
            km = ndimage.distance_transform_edt(block != 1, (plane.down, plane.across))[inner]
        km[np.isnan(block[inner])] = np.nan
        down, across = np.ogrid[:height, :width]
        sure = np.minimum(
            (_MARGIN + np.minimum(down, height - 1 - down)) * plane.down,
            (_MARGIN + np.minimum(across, width - 1 - across)) * plane.across,
        )
        rows, cols = np.nonzero(km > sure)
        km[rows, cols] = self.pick([0], rows + top, cols + left)[0]
        return np.repeat(km.astype(np.float32)[None], len(bands), axis=0)

    def _km(self, rows: Indices, cols: Indices) -> Floats:
        x, y = reproject(*self.grid.centre_of(rows, cols), self.grid.crs, self.own.crs)
        cells = self.own.cell_of(x, y)
        here = np.where(cells[0] < 0, np.nan, self.band.pick(*cells))
        km = np.where(here == 1, 0.0, np.nan)
        if (outside := here == 0).any():
            places = in_km(x[outside], y[outside], self.own.crs)
            km[outside] = ground_km(self._edges.query(places)[0], places)
        return km

    @cached_property
    def _edges(self) -> KDTree:
        """The features that can be nearest to a cell of the grid: not all of a large source."""
        under = overlap(self.own, self.grid) or self.own.whole
        places = self._edge_cells(under)
        wider = self._within_reach(under, places) if len(places) else self.own.whole
        if wider != under:
            places = self._edge_cells(wider)
        if not len(places):
            raise InputError(f"{self.name!r} has nothing to measure to: no cell is of that class.")
        return _tree(places)

    def _within_reach(self, window: Window, places: Floats) -> Window:
        """The window, grown by the most that a cell of it can lie from one of `places`."""
        top, left, height, width = extent_of(window)
        rows, cols = np.meshgrid(*(np.linspace(-1, n, 33) for n in (height, width)))
        probes = in_km(*self.own.centre_of(top + rows.ravel(), left + cols.ravel()), self.own.crs)
        probes = probes[np.isfinite(probes).all(axis=1)]
        farthest = ground_km(_tree(places).query(probes)[0], probes).max()
        cells = ceil(2 * farthest / self.own.cell_km + max(height, width) / 16)
        if probes.shape[1] == 3:  # columns narrow towards the poles, and meet at the seam
            return intersection(
                Window(0, top - cells, self.own.width, height + 2 * cells), self.own.whole
            )
        grown = Window(left - cells, top - cells, width + 2 * cells, height + 2 * cells)
        return intersection(grown, self.own.whole)

    def _edge_cells(self, window: Window) -> Floats:
        """The nearest cell of a patch is on its edge, so its inner cells need not be kept."""
        found = []
        for part in self.own.subgrid(window).windows((256, 2**14)):
            top, left = part.row_off + window.row_off, part.col_off + window.col_off
            is_in = self.band.read(Window(left, top, part.width, part.height)) == 1
            rows, cols = np.nonzero(is_in & ~surrounded(is_in))
            found.append(in_km(*self.own.centre_of(rows + top, cols + left), self.own.crs))
        return np.concatenate(found)


def surrounded(is_in: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(is_in, 1)
    return padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]


class ToShapes(_Distances):
    """To the nearest point of any shape; 0 within a polygon.

    Outlines are cut into pieces of at most half a cell, and the pieces whose middles are nearest
    are measured exactly.
    """

    def __init__(self, features: ShapeLayer) -> None:
        self.features, self.grid, self.files = features, features.grid, features.files

    def _km(self, rows: Indices, cols: Indices) -> Floats:
        x, y = self.grid.centre_of(rows, cols)
        places = in_km(x, y, self.grid.crs)
        km = np.where(np.isfinite(places).all(axis=1), 0.0, np.nan)
        outside = (km == 0) & ~self._in_polygon(x, y)
        km[outside] = ground_km(self._to_outline(places[outside]), places)
        return km

    def _to_outline(self, places: Floats) -> Floats:
        tree, starts, steps = self._pieces
        if self.features.dimension == 0:
            return tree.query(places)[0]
        _, near = tree.query(places, k=list(range(1, min(4, tree.n) + 1)))
        away, step = places[:, None] - starts[near], steps[near]
        lengths = np.maximum(np.einsum("nkd,nkd->nk", step, step), 1e-300)
        away -= np.clip(np.einsum("nkd,nkd->nk", away, step) / lengths, 0, 1)[..., None] * step
        return np.sqrt(np.einsum("nkd,nkd->nk", away, away).min(axis=1))

    def _in_polygon(self, x: Floats, y: Floats) -> NDArray[np.bool_]:
        inside = np.zeros(len(x), bool)
        if self.features.dimension == 2:
            for turn in (0, -360, 360) if self.grid.is_geographic else (0,):
                inside |= self.features.contains(x + turn, y)
        return inside

    @cached_property
    def _pieces(self) -> tuple[KDTree, Floats, Floats]:
        longest = min(self.grid.cell_width, self.grid.cell_height) / 2
        starts, ends = (
            in_km(xy[:, 0], xy[:, 1], self.grid.crs) for xy in self.features.outline(longest)
        )
        return _tree((starts + ends) / 2), starts, ends - starts
