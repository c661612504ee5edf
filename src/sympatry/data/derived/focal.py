"""Statistics over circular windows, at a cost that grows with the radius and not with its square.

One block of the source, with a margin, serves every radius and statistic that is asked for.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.data.derived import _kernels
from sympatry.data.derived.discs import INCLUSIVE, Globe, Plane, surface_of
from sympatry.data.derived.smoothing import CUT_OFF, Smoother, cells_of
from sympatry.data.rasters.grid import Indices, extent_of
from sympatry.data.rasters.stacks import MOST_REACH, Band, Bands, Values, View, clusters

_SIDE = 512
_ROUGH_SUM = 1e8  # float64 sums up to here are good to 1e-8


class Runs(NamedTuple):
    """Runs of `length` cells along rows, by their first cells."""

    rows: Indices
    cols: Indices
    length: int


class Neighbourhoods(View):
    """Bands are keyed by (statistic, radius in km)."""

    def __init__(self, band: Band, name: str) -> None:
        super().__init__(band.stack)
        self.values, self.name = band, name

    def band(self, statistic: str, radius_km: float) -> Band:
        """One of this stack's bands, if its radius suits the grid."""
        surface, row = surface_of(self.grid), self.grid.height // 2
        step = float(surface.km(row, np.array([-1, 0]), np.array([0, 1])).min())
        if 0 < radius_km * INCLUSIVE < step:
            raise InputError(
                f"A radius of {radius_km:g} km around a cell of {self.name!r} reaches no "
                f"neighbouring cell: they are {step:.4g} km apart. Use 0 for the cell's own "
                "value, a larger radius, or a finer grid."
            )
        if radius_km * CUT_OFF.get(statistic, 1) > MOST_REACH * step:
            raise InputError(
                f"A radius of {radius_km:g} km on {self.name!r} reaches past the limit of "
                f"{MOST_REACH} cells. Radii are in km; if it is meant, use a coarser grid."
            )
        plain = statistic in CUT_OFF and radius_km == 0
        return Band(self, ("mean" if plain else statistic, radius_km))

    def read(self, bands: Bands, window: Window) -> Values:
        top, left, height, width = extent_of(window)
        values = np.empty((len(bands), height, width), np.float32)
        for part in self.grid.subgrid(window).windows(self._side(bands)):
            rows = top + part.row_off + np.arange(part.height)
            runs = Runs(rows, np.full(part.height, left + part.col_off), part.width)
            for place, result in enumerate(self._compute(bands, runs)):
                values[(place, *part.toslices())] = result
        return values

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        values = np.empty((len(bands), len(rows)), np.float32)
        for members, _ in clusters(rows, cols, (self._side(bands),) * 2):
            members = members[np.argsort(rows[members])]
            runs = Runs(rows[members], cols[members], 1)
            for place, result in enumerate(self._compute(bands, runs)):
                values[place, members] = result[:, 0]
        return values

    def _side(self, bands: Bands) -> int:
        """Blocks grow with the radius, so that they are not mostly margin."""
        widest = max(radius * CUT_OFF.get(statistic, 1) for statistic, radius in bands)
        reach = surface_of(self.grid).reach(widest, np.array([self.grid.height // 2]))
        return _SIDE if reach.shape[1] < _SIDE // 4 else 2 * _SIDE

    def _compute(self, bands: Bands, runs: Runs) -> Iterator[NDArray[np.number]]:
        block = _Block(self.values, surface_of(self.grid), runs, bands)
        for statistic, radius in bands:
            with np.errstate(invalid="ignore", divide="ignore"):
                result = block.statistic(statistic, radius)
            yield np.where(block.missing, np.nan, result)


class _Block:
    """The source around some runs of cells, and the running sums that its statistics share."""

    def __init__(self, band: Band, surface: Plane | Globe, runs: Runs, bands: Bands) -> None:
        self.grid, self.surface, self.length = band.stack.grid, surface, runs.length
        self.grid_rows, shape = np.unique(runs.rows, return_inverse=True)
        self.shape = np.zeros_like(shape) if surface.uniform else shape
        radii = {radius * CUT_OFF.get(statistic, 1) for statistic, radius in bands}
        self.reaches = {radius: surface.reach(radius, self.grid_rows) for radius in radii}
        widest = self.reaches[max(radii)]
        down, across = widest.shape[1] // 2, max(int(widest.max()), 0)
        top, left = int(runs.rows.min()) - down, int(runs.cols.min()) - across
        height, width = np.ptp(runs.rows) + 1 + 2 * down, np.ptp(runs.cols) + 2 * across
        self.window = Window(left, top, int(width) + runs.length, int(height))
        self.values = np.ascontiguousarray(band.read(self.window))
        self.rows, self.cols = runs.rows - top, runs.cols - left
        # Around a pole a disc takes a whole parallel, and must not take its far cell twice.
        self.cap = (surface.period - 1) // 2 if surface.period else across
        self.known = ~np.isnan(self.values)
        self.missing = ~cells_of(self.known, self.rows, self.cols, runs.length)
        self._running: dict[tuple[int, bool], list[Floats]] = {}

    def statistic(self, name: str, radius: float) -> NDArray[np.number]:
        if self.missing.all():
            return np.zeros(1)
        if name in CUT_OFF:
            reach = self.reaches[radius * CUT_OFF[name]]
            return self._smoother.mean(name, radius, reach)
        reach = self.reaches[radius]
        if name in ("min", "max"):
            sign = np.float32(1 if name == "max" else -1)
            return sign * self._maxima(sign * self.values, reach)
        total = self._power_sums(1, reach, exact=name == "sd")
        if name == "sum":
            return total
        if name == "density":
            return total / self._sums([self._running_areas], reach)
        count = self._counts(reach)
        if name == "mean":
            return total / count
        squares = self._power_sums(2, reach, exact=True) / count
        variance = squares - (total / count) ** 2
        return np.sqrt(np.where(variance > 4e-15 * squares, variance, 0))

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self.values, self.surface, self.window, self.rows, self.cols, self.length)

    @cached_property
    def _largest(self) -> float:
        return float(max(np.fmax.reduce(self.values, None), -np.fmin.reduce(self.values, None)))

    @cached_property
    def _running_areas(self) -> Floats:
        areas = self.known * self.grid.cell_areas_km2(self.window)
        return np.cumsum(np.pad(areas, ((0, 0), (1, 0))), axis=1)

    def _counts(self, reach: Indices) -> NDArray[np.number]:
        if not self.known.all():
            return self._power_sums(0, reach)
        spans = np.where(reach >= 0, reach + np.minimum(reach, self.cap) + 1, 0)
        return spans.sum(axis=1)[self.shape, None]

    def _power_sums(self, power: int, reach: Indices, exact: bool = False) -> Floats:
        """A difference of running sums loses small values that lie beside large ones. Where that
        would show, each term is split into a rounded part, whose sums are exact, and the rest.
        """
        height, width = self.values.shape
        bound = self._largest**power * width
        split = exact or bound > _ROUGH_SUM
        if (power, split) not in self._running:
            shift = 3 * 2.0 ** np.frexp(bound * height)[1] if split else 0.0
            parts = [np.empty((height, width + 1)) for _ in range(1 + split)]
            for low, part in enumerate(parts):
                _kernels.running_sums(self.values, power, shift, bool(low), part)
            self._running[power, split] = parts
        return self._sums(self._running[power, split], reach)

    def _sums(self, parts: list[Floats], reach: Indices) -> Floats:
        totals = [np.zeros((len(self.rows), self.length)) for _ in parts]
        for part, total in zip(parts, totals, strict=True):
            _kernels.add_disc_sums(part, self.rows, self.cols, reach, self.shape, self.cap, total)
        return sum(totals[1:], totals[0])

    def _maxima(self, values: Values, reach: Indices) -> Values:
        maxima = np.where(self.known, values, np.float32(-np.inf))
        out = np.full((len(self.rows), self.length), -np.inf, np.float32)
        size = 1
        while True:
            _kernels.raise_to_disc_maxima(
                maxima, size, self.rows, self.cols, reach, self.shape, out
            )
            if 2 * size > 2 * reach.max() + 1:
                return out
            maxima = np.maximum(maxima[:, :-size], maxima[:, size:])
            size *= 2
