"""The tests behind `Records.filter`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np
from dateutil.parser import parserinfo

from sympatry.core.errors import InputError, require_choice, suggestion
from sympatry.core.geo import Floats
from sympatry.data.formats import dates, parsing
from sympatry.data.formats.columns import folded
from sympatry.data.formats.dates import ROUNDING
from sympatry.data.formats.fills import FILL_VALUE
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table
from sympatry.data.records import cleaning

DateTest = Callable[[Floats], Mask]  # of `dates.Span`s, (n, 3)


def date_tests(
    start: object, end: object, months: Iterable[int | str] | None
) -> Iterator[tuple[DateTest, str]]:
    """Each test that all of a date's span must pass, with the reason for those that fail it."""
    if start is not None or end is not None:
        first = -np.inf if start is None else _limit("start", start)[0] - ROUNDING
        last = np.inf if end is None else _limit("end", end)[1] + ROUNDING
        if first > last or (last - first < 3 * ROUNDING and start != end):
            raise InputError(f"The start, {start}, is after the end, {end}.")
        yield lambda spans: (spans[:, 0] >= first) & (spans[:, 1] <= last), cleaning.OUTSIDE_DATES
    if chosen := [months] if isinstance(months, int | str) else list(months or ()):
        yield partial(_in_months, {*map(_month_number, chosen)}), cleaning.OUTSIDE_MONTHS


def within_a_month(spans: Floats) -> Mask:
    """Which spans are no longer than a month, and are no bare number."""
    start, end, time = spans.T
    return (end - start <= 31 / 365 + ROUNDING) & (time % 1 != 0)


def _limit(what: str, value: object) -> dates.Span:
    text = re.sub(dates.CLOCK, "", str(value)).removesuffix(".0")
    readings = {dates.span(text, day_first) for day_first in (True, False)}
    if len(found := [span for span in readings if not np.isnan(span[0])]) != 1:
        raise InputError(
            f"Cannot read {what} = {value!r}. Write it as 2019, 2019-06 or 2019-06-30."
        )
    return found[0]


def _in_months(wanted: set[int], spans: Floats) -> Mask:
    first, last = dates.months_of(spans[:, 0]), dates.months_of(spans[:, 1] - ROUNDING)
    passed = ~np.isnan(first)
    for month in {*range(1, 13)} - wanted:
        passed &= (month - 1 - first) % 12 > np.maximum(last - first, 0)
    return passed


def _month_number(month: int | str) -> int:
    number = int(month) if str(month).isdecimal() else parserinfo().month(str(month)[:3])
    if number is None or not 1 <= number <= 12:
        raise InputError(f"{month!r} is not a month. Give months as numbers from 1 to 12.")
    return number


def matching(table: Table, column: str, wanted: object) -> Mask:
    """The rows whose cell is a value, is one of several, or lies from a `min` to a `max`."""
    numbers, unreadable = table.try_numbers(column)
    if isinstance(wanted, Mapping):
        for key in wanted:
            require_choice(f"limit on {column}", key, ["min", "max"])
        if unreadable.any():
            raise table.not_a_number(column, unreadable)
        numbers[numbers == FILL_VALUE] = np.nan
        low, high = wanted.get("min"), wanted.get("max")
        return (numbers >= (-np.inf if low is None else low)) & (
            numbers <= (np.inf if high is None else high)
        )
    values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    words = {_word(value) for value in values}
    passed = table.each(column, lambda label: _word(label) in words, "" in words)
    passed |= np.isin(numbers, [value for value in values if isinstance(value, int | float)])
    if not passed.any():
        raise InputError(
            f"No row of {table.name} has {column} = {wanted!r}. "
            + suggestion(values[0] if values else "", table.text(column).categories)
        )
    return passed


def _word(value: object) -> str:
    """`HUMAN_OBSERVATION` is `Human observation`, but A+ is not A-, and 1.5 is not 15."""
    text = parsing.tidy(str(value)).casefold()
    return folded(text) if text.replace("_", "").replace(" ", "").isalpha() else text
