"""Layers that change with time: which steps stand for a record's date, and their mean."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from math import floor, isfinite
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from sympatry.core.geo import Floats
from sympatry.data.rasters.grid import Indices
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

_DATED = re.compile(
    r"(?P<name>.*?)[_ .-]?(?<!\d)(?P<year>(?:1[89]|20)\d\d|2100)"
    r"(?:[_.-]?(?P<month>0[1-9]|1[0-2]|(?<=[_.-])[1-9])(?:[_.-]?(?P<day>0[1-9]|[12]\d|3[01]))?)?"
)
_PERIOD_START = re.compile(r"(?<!\d)(1[89]|20)\d\d$")


class Moment(NamedTuple):
    """A step's place in the calendar. Month 0 stands for the whole year."""

    year: int
    month: int = 0
    day: float = 0

    def __str__(self) -> str:
        return "-".join(f"{int(part):02}" for part in self if part)


def split_date(name: str) -> tuple[str, Moment] | None:
    """The name and the date in a name such as `rain_2019` or `rain_2019-06`."""
    found = _DATED.fullmatch(name)
    if not found or _PERIOD_START.search(found["name"]):
        return None
    return found["name"], Moment(*(int(found[part] or 0) for part in ("year", "month", "day")))


def spelt_moment(number: float, whole_years: bool) -> Moment | None:
    """The date that a number spells: 2019, 2019.46, 201906 or 20190615.5."""
    whole, part = int(number) if isfinite(number) else 0, number % 1
    if 999 < whole < 3001:
        months = 12 * part + 0.01  # 2019.083 is February
        month, day = min(int(months) + 1, 12), 1 + 30 * (months % 1)
        return Moment(whole) if whole_years else Moment(whole, month, day)
    name, moment = split_date(str(whole)) or ("", None)
    return None if name or not moment else moment._replace(day=moment.day + part)


class Series:
    """One layer's steps, in order of time."""

    def __init__(self, steps: Sequence[tuple[Moment, Band]]) -> None:
        ordered = sorted(steps, key=lambda step: step[0])
        self.moments = [moment for moment, _ in ordered]
        self.bands = [band for _, band in ordered]
        per_year = Counter(moment.year for moment in self.moments)
        self.yearly = max(per_year.values()) == 1
        # A year that lacks some of its seasons would give a biased mean.
        self.years = sorted(y for y, n in per_year.items() if n >= 0.95 * max(per_year.values()))
        self._steps_of: dict[tuple[int, int], list[int]] = {}
        for step, (year, month, _) in enumerate(self.moments):
            self._steps_of.setdefault((year, 0 if self.yearly else month), []).append(step)

    def weights(self, period: int | None, lookback: int | None) -> dict[int, float]:
        """The share of each step in a period (see `period_of`). Empty if some of it is missing."""
        if period is None or (not lookback and period not in self.years):
            return {}
        months = (
            range(period - lookback, period) if lookback else range(12 * period, 12 * period + 12)
        )
        found = [
            self._steps_of.get((m // 12, 0 if self.yearly else m % 12 + 1), []) for m in months
        ]
        if lookback and not all(found):
            return {}
        weights: dict[int, float] = {}
        for steps in found:
            for step in steps:
                weights[step] = weights.get(step, 0) + 1 / len(steps) / sum(map(bool, found))
        return weights

    def combined(self, weights: dict[int, float], categorical: bool) -> Band:
        """The mean of some steps, on the grid of the last; of classes, the last itself."""
        last = self.bands[max(weights, default=-1)]
        if len(weights) == 1 or (weights and categorical):
            return last
        steps = [self.bands[step] for step in weights]
        bands = [Band(on_grid(stack, last.stack.grid, False), key) for stack, key in steps]
        return Band(Mean(bands, list(weights.values()), last.stack), 0)


def bands_of(source: Band | Series) -> list[Band]:
    return source.bands if isinstance(source, Series) else [source]


def mapped(source: Band | Series, function: Callable[[Values], Values]) -> Band | Series:
    """A function of each cell's value, at every step."""
    stacks = {band.stack: Cellwise(band.stack, function) for band in bands_of(source)}
    bands = [Band(stacks[band.stack], band.key) for band in bands_of(source)]
    if isinstance(source, Series):
        return Series(list(zip(source.moments, bands, strict=True)))
    return bands[0]


def period_of(time: float, lookback: int | None) -> int | None:
    """A decimal year's own year or, when looking back, its month counted from year 0."""
    if not isfinite(time):
        return None
    year = floor(time)
    if not lookback:
        return year
    if not 1 <= year < 9999:
        return None
    days = (date(year + 1, 1, 1) - date(year, 1, 1)).days
    return 12 * year + (date(year, 1, 1) + timedelta((time - year) * days + 1e-6)).month - 1


class Mean(Stack):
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
