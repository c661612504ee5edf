"""One layer on its own grid, and which of its steps in time stand for a record's date."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from rasterio.windows import Window

from sympatry.core.geo import Floats
from sympatry.data.formats.dates import months_of
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.moments import Moment
from sympatry.data.rasters.resample import on_grid
from sympatry.data.rasters.stacks import (
    Band,
    Bands,
    Cellwise,
    Stack,
    Values,
    pick_bands,
    read_bands,
)


@dataclass(frozen=True)
class Layer:
    """A band or, if it changes with time, a band for each of its `moments`, in their order."""

    bands: tuple[Band, ...]
    moments: tuple[Moment, ...] = ()
    legend: Legend = field(default_factory=Legend)
    is_opened: bool = False  # and not made here, so that it may have been misread
    is_confirmed: bool = False

    @property
    def band(self) -> Band:
        """The last step."""
        return self.bands[-1]

    @property
    def grid(self) -> Grid:
        return self.band.stack.grid

    @property
    def is_doubtful(self) -> bool:
        return self.is_opened and not self.is_confirmed

    @cached_property
    def years(self) -> set[int]:
        """A year that lacks some of its seasons would give a biased mean, and does not count."""
        steps = Counter(moment.year for moment in self.moments)
        return {year for year, count in steps.items() if count >= 0.95 * max(steps.values())}

    def mapped(self, function: Callable[[Values], Values]) -> "Layer":
        """A function of each cell's value, at every step."""
        stacks = {band.stack: Cellwise(band.stack, function) for band in self.bands}
        return replace(self, bands=tuple(Band(stacks[stack], key) for stack, key in self.bands))

    def recoded(self, changes: Mapping[int, int] | Mapping[float, float]) -> "Layer":
        return self.mapped(partial(_recoded, changes=changes)) if changes else self

    def coded_like(self, name: str, known: Legend) -> "Layer":
        """With the codes that its labels have in another legend, and the classes of both."""
        changes, both = known.recoding(name, self.legend)
        return replace(self.recoded(changes), legend=replace(self.legend, classes=both.classes))

    def as_band(self, band: Band) -> "Layer":
        return replace(self, bands=(band,), moments=())

    def weights(self, period: float, lookback: int | None) -> dict[int, float]:
        """The share of each step in a period (see `periods_of`). Empty if some of it is missing."""
        if np.isnan(period) or not (lookback or period in self.years):
            return {}
        end = int(period) if lookback else 12 * int(period) + 12
        found = [self._steps_in.get(month, []) for month in range(end - (lookback or 12), end)]
        if lookback and not all(found):
            return {}
        weights: dict[int, float] = {}
        for steps in found:
            for step in steps:
                weights[step] = weights.get(step, 0) + 1 / len(steps) / sum(map(bool, found))
        return weights

    def in_period(self, period: float, lookback: int | None, categorical: bool) -> "Layer":
        """The mean of its steps then, on the grid of the last; of classes, the last itself."""
        weights = self.weights(period, lookback)
        last = self.bands[max(weights, default=-1)]
        if len(weights) == 1 or (weights and categorical):
            return self.as_band(last)
        steps = [self.bands[step] for step in weights]
        bands = [Band(on_grid(stack, last.stack.grid, False), key) for stack, key in steps]
        return self.as_band(Band(_Mean(bands, list(weights.values()), last.stack), 0))

    @cached_property
    def _steps_in(self) -> dict[int, list[int]]:
        """By month since year 0. In a series of one step a year, that stands for all its months."""
        is_yearly = len({moment.year for moment in self.moments}) == len(self.moments)
        steps: dict[int, list[int]] = {}
        for step, (year, month, _) in enumerate(self.moments):
            for own in range(12) if is_yearly else [month - 1] if month else ():
                steps.setdefault(12 * year + own, []).append(step)
        return steps


def periods_of(times: ArrayLike, lookback: int | None) -> Floats:
    """Each decimal year's own year or, when looking back, its month counted from year 0."""
    return months_of(times) if lookback else np.floor(np.asarray(times, float))


def _recoded(values: Values, changes: Mapping[int, int] | Mapping[float, float]) -> Values:
    result = values.copy()
    for old, new in changes.items():
        result[values == np.float32(old)] = new
    return result


class _Mean(Stack):
    """The weighted mean of bands on one grid, with no data where any has none."""

    def __init__(self, bands: Sequence[Band], weights: Sequence[float], like: Stack) -> None:
        self.bands, self.weights = bands, weights
        self.grid, self.striped = like.grid, like.striped
        self.files = tuple(file for band in bands for file in band.stack.files)

    def read(self, bands: Bands, window: Window) -> Values:
        mean = self._mean(lambda some: read_bands(some, window))
        return np.full((len(bands), int(window.height), int(window.width)), mean, np.float32)

    def pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        mean = self._mean(lambda some: pick_bands(some, rows, cols))
        return np.full((len(bands), len(rows)), mean, np.float32)

    def _mean(self, fetch: Callable[[Sequence[Band]], Values]) -> Floats | float:
        total: Floats | float = 0.0 if self.bands else np.nan
        for start in range(0, len(self.bands), 12):
            some = slice(start, start + 12)
            for weight, values in zip(self.weights[some], fetch(self.bands[some]), strict=True):
                total = total + np.float64(weight) * values
        return total
