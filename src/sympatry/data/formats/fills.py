"""Turning stored numbers into true values: fills, valid ranges, and scale and offset."""

import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from sympatry.core.errors import Choice, InputError

Values = NDArray[np.float32]
Numbers = NDArray[np.number]  # as they are stored
Tags = Mapping[str, object]

FILL_VALUE = -9999.0  # MaxEnt's, which also stands in any column of a table
_CERTAIN = (-9999, -9999.9, -99999, -999999, -32768, -32767, -(2**31), 2**31 - 1, 2**32 - 1)
_HUGE = 1e19
# In a file with no tag, these count as fills when they lie far from all other values.
# They are told by their digits, since a fill may have been scaled along with the data.
_SUSPECT = re.compile(r"-(?:99+|888+|10{6,})|9{4,}|-?(?:999+8|3276[78]|65535|10{10,})")
_SUSPECT_BYTES = {"uint8": re.compile("255"), "int8": re.compile("-128|-99|127")}


class Decoder:
    """How one band's numbers are to be read.

    `fills` are stored numbers. `ranges` are the ways to understand its valid range, as true
    values. Once the user has `confirmed` a band, nothing about it is guessed or questioned.
    """

    def __init__(
        self,
        fills: Iterable[float] = (),
        scale: float = 1,
        offset: float = 0,
        ranges: Iterable[tuple[float, float]] = (),
    ) -> None:
        self.fills, self.scale, self.offset, self.ranges = list(fills), scale, offset, list(ranges)
        self.name, self.confirmed = "", False
        self.verdicts: dict[float, bool] = {}
        self._range: tuple[float, float] | None = None

    def decode(self, stored: Numbers, survey: Callable[[], Numbers]) -> Values:
        """True values; `stored` may be overwritten.

        `survey` gives numbers from all over the band, so that a doubt is judged once and not
        window by window.
        """
        values = self._without_fills(stored)
        if not self.confirmed:
            self._blank_untagged(values, _SUSPECT_BYTES.get(stored.dtype.name, _SUSPECT), survey)
        if (self.scale, self.offset) != (1, 0):
            values = rescaled(values, self.scale, self.offset)
        if self.ranges:
            low, high = self._range = self._range or self._fitting_range(survey())
            np.putmask(values, (values < low) | (values > high), np.nan)
        return values

    def _without_fills(self, stored: Numbers) -> Values:
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32, copy=False)
            for fill in (fill for fill in self.fills if not np.isnan(fill)):
                np.putmask(values, stored == fill, np.nan)
        if np.abs(_extremes(values)).max() > _HUGE:
            np.putmask(values, np.abs(values) > _HUGE, np.nan)
        return values

    def _blank_untagged(
        self, values: Values, suspect: re.Pattern[str], survey: Callable[[], Numbers]
    ) -> None:
        low, high = _extremes(values)
        for fill in _CERTAIN:
            found = low <= fill <= high and (values == fill).any()
            if found and self._is_fill(fill, survey):
                np.putmask(values, values == fill, np.nan)
                low, high = _extremes(values)
        # An isolated value is the least or the greatest of any window that holds it.
        for value in () if self.fills else (v for v in (low, high) if not -99 < v <= 100):
            digits = np.format_float_positional(value, trim="-").replace(".", "")
            if suspect.fullmatch(digits) and self._is_fill(float(value), survey):
                np.putmask(values, values == value, np.nan)

    def _is_fill(self, value: float, survey: Callable[[], Numbers]) -> bool:
        if value in _CERTAIN and not self.fills:
            self.verdicts[value] = True
        elif value not in self.verdicts:
            seen = self._without_fills(survey())
            others = seen[~np.isin(seen, np.array([*_CERTAIN, value], np.float32))]
            low, high = map(float, _extremes(others)) if len(others) else (0, 0)
            # Beside a tag, even -9999 is real where other values come near it, as in a trench.
            near = low <= value / 2 if value < 0 else high >= value / 2
            self.verdicts[value] = not near if self.fills else is_isolated(value, low, high)
        return self.verdicts[value]

    def _fitting_range(self, survey: Numbers) -> tuple[float, float]:
        """Flags outside a valid range are few values, however many cells they fill."""
        values = np.unique(rescaled(self._without_fills(survey), self.scale, self.offset))
        values = values[~np.isnan(values)]
        for low, high in self.ranges:
            if ((values < low) | (values > high)).sum() <= max(len(values) / 2, 10):
                return low, high
        if self.confirmed:
            return -np.inf, np.inf
        raise InputError(
            f"Most values of {self.name!r} ({values[0]:g} to {values[-1]:g}) lie outside the "
            f"valid range that its file states ({low:g} to {high:g}). Mend the file or, if the "
            f'values are right, say confirm = ["{self.name}"].',
            choices=[Choice("The values are right", {"confirm": [self.name]})],
        )


def is_isolated(value: float, low: float, high: float) -> bool:
    """Whether a value is farther from a range of others than they are from each other."""
    return bool(0 < high - low < max(low - value, value - high))


def numbers_in(tags: Tags, *keys: str) -> list[float]:
    """The numbers in attributes, which GDAL gives as text such as "{-2000,10000}"."""
    texts = (" ".join(map(str, np.ravel(np.asarray(tags.get(key, ""))))) for key in keys)
    pattern = r"-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|\bnan\b"
    return [float(number) for text in texts for number in re.findall(pattern, text, re.I)]


def valid_ranges(tags: Tags, scale: float, offset: float) -> list[tuple[float, float]]:
    """CF gives a valid range as stored numbers, but many files give it as true values."""
    low, high = numbers_in(tags, "valid_min"), numbers_in(tags, "valid_max")
    limits = numbers_in(tags, "valid_range") or [*(low or [-np.inf]), *(high or [np.inf])]
    if len(limits) != 2 or np.isinf(limits).all():
        return []
    readings = np.sort([np.multiply(limits, scale) + offset, limits])
    slack = abs(scale) / 4 * (scale != 1) + 1e-6 * np.abs(readings)
    return [(low, high) for low, high in readings + slack * [-1, 1]]


def is_fill(column: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of a table's numbers are missing, or the fills of a raster that they were read from."""
    if not len(column):
        return np.zeros(0, dtype=bool)
    return np.isnan(Decoder().decode(column.copy(), column.copy))


def _extremes(values: Values) -> tuple[np.float32, np.float32]:
    return np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)


def rescaled(values: Numbers, factor: float, offset: float = 0) -> Values:
    return (values.astype(np.float64) * factor + offset).astype(np.float32)
