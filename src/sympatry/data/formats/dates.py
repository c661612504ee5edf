"""Dates as spans of decimal years: a year, a month, a day, or an interval between two of them."""

import calendar
import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import ArrayLike, NDArray

from sympatry.core.errors import Choice, InputError
from sympatry.core.geo import Floats
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.fills import FILL_VALUE
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table

# Start, end (not included) and the time that stands for the span.
Span = tuple[float, float, float]
_UNDATED: Span = (np.nan, np.nan, np.nan)
ROUNDING = 1e-9

_NUMBER = re.compile(r"(?!\d\d\.\d{4}$)-?\d+(?:[.,]\d+)?", re.ASCII)  # 06.2019 is a month
_NUMERIC = re.compile(
    r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?|(?:(\d\d?)[-/. ]+)?(\d\d?)[-/. ]+(\d{4})", re.ASCII
)
CLOCK = (
    r"(?i)(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?"
)
_INTERVAL = re.compile(
    r"(.+?) ?(?: to | - |–|—|--) ?(.+)|(\d{4}(?:-\d\d?){0,2})/(\d{4}(?:-\d\d?){0,2})"
    r"|(\d{4})-(\d{4})|(\d{4}-\d\d(?:-\d\d)?)/(\d\d(?:-\d\d)?)|(\S+/\d{4})-(\S+/\d{4})"
)
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii".split()  # noqa: SIM905
_SPREADSHEET_EPOCH = dt.date(1899, 12, 30)
_OF_DATES = re.compile("dat[eu]|fecha|stamp|observedon")
_OF_OCCASIONS = re.compile("occasion|visit|session|season|survey|period|round|step|rep")


class _Words(parser.parserinfo):
    """Months also go by Roman numerals, as on specimens' labels."""

    MONTHS = [(*names, n) for names, n in zip(parser.parserinfo.MONTHS, _ROMAN, strict=True)]  # noqa: RUF012


_PARSER = parser.parser(_Words())


@dataclass(frozen=True)
class Dates:
    """Each file row's date. Where day and month can't be told apart, both readings are kept."""

    where: str
    codes: NDArray[np.integer]  # (rows,) into the labels; -1 where there is no date
    labels: list[str]
    spans: Floats  # (readings, labels, 3)

    @property
    def time(self) -> Floats:
        """Decimal years. Two readings of a date are averaged: they share their year."""
        return parsing.spread(self.codes, self.spans[..., 2].mean(axis=0), np.nan)

    @property
    def readings(self) -> list[Floats]:
        """The rows' times under each reading."""
        return [parsing.spread(self.codes, spans[:, 2], np.nan) for spans in self.spans]

    def passing(self, test: Callable[[Floats], Mask], rows: NDArray[np.integer]) -> Mask:
        """Which of some dated rows have a span that passes a test, under either reading."""
        return self.agreed([test(spans)[self.codes[rows]] for spans in self.spans], rows)

    def agreed(self, answers: Sequence[NDArray], rows: NDArray[np.integer]) -> NDArray:
        """The answer for some rows under each reading, unless it hangs on which is the day."""
        if answers[1:] and not (same := np.isclose(answers[0], answers[1], equal_nan=True)).all():
            row = rows[np.argwhere(~same)[0, 0]]
            raise InputError(
                f"{self.where}, data row {row + 1}: the date {self.labels[self.codes[row]]!r} "
                "could have the day or the month first, and here it matters. Set day_first to "
                "true or false, or write the dates as YYYY-MM-DD.",
                key="day_first",
                choices=[
                    Choice("The day comes first", {"day_first": True}),
                    Choice("The month comes first", {"day_first": False}),
                ],
            )
        return answers[0]


def date_columns(table: Table, named: str | None) -> dict[str, str]:
    """The columns that hold the date, by part: date, end, year, month, day."""
    parts = {"date": columns.DATE, "end": columns.END_DATE, "year": columns.YEAR}
    parts |= {"month": columns.MONTH, "day": columns.DAY}
    found = {part: name for part, aliases in parts.items() if (name := table.find(aliases))}
    if "date" in found and is_geodetic(table, found["date"]):
        del found["date"]
    if named is not None and (column := str(table.find(named=named))) != found.get("date"):
        if column != found.get("year"):
            return {"date": column}
        return {part: own for part, own in found.items() if part not in ("date", "end")}
    if "date" in found or "year" in found:
        return found
    return {"date": column} if (column := table.find(columns.TIME) or "") else {}


def is_geodetic(table: Table, column: str) -> bool:
    """`Datum` is a date in German and Dutch, but beside coordinates it may be WGS84 or Tokyo."""
    if columns.folded(column) != "datum":
        return False
    labels = table.text(column).categories[:100]
    words = [label for label in labels if label[0].isalpha() and np.isnan(span(label)[0])]
    return 2 * len(words) > len(labels)


def read_dates(table: Table, parts: dict[str, str], day_first: bool | None, named: bool) -> Dates:
    """Read the columns that `date_columns` found. Year, month and day fill in for an empty date."""
    text = parsing.as_text(_joined(table, parts))
    labels = list(text.categories)
    spans = np.empty((2, len(labels), 3))
    day = pd.to_datetime(text.categories, format="%Y-%m-%d", errors="coerce")
    elapsed = np.add.outer(day.day_of_year.to_numpy(float), [-1, 0, -0.5])
    spans[:] = day.year.to_numpy(float)[:, None] + elapsed / (365 + day.is_leap_year)[:, None]
    for index in np.flatnonzero(day.isna()):
        label = labels[index]
        if day_first is None and not label[:4].isdecimal():
            spans[:, index] = span(label, True), span(label, False)
        else:
            spans[:, index] = span(label, day_first is not False)
    spans = _settled(spans)
    column = parts.get("date") or parts["year"]
    numbers = pd.to_numeric(text.categories, errors="coerce").to_numpy(float)
    if _are_occasions(columns.folded(column), numbers, spans[0, :, 0]):
        spans = np.array([[_occasion(number) for number in numbers]])
    if named and "date" not in parts:  # the user asked for years, whatever else is known
        start, end, time = spans.T
        np.floor(start, out=time, where=end > start)
    filled = parsing.is_filled(text)
    unreadable = filled & np.isnan(parsing.spread(text.codes, spans[0, :, 0], np.nan))
    if named and 2 * unreadable.sum() > filled.sum():
        raise table.fault(column, unreadable, "is not a date. Write YYYY-MM-DD, a year or a number")
    return Dates(f"{table.name}, column {column!r}", text.codes, labels, spans)


def _are_occasions(heading: str, numbers: Floats, as_dates: Floats) -> bool:
    """43639 and 201906 spell dates, but only under a date's heading, or if all such are recent."""
    if _OF_DATES.search(heading) or np.isnan(numbers).any() or not (numbers >= 10_000).any():
        return False
    earliest = np.where(numbers < 10**6, 1970, 1700)  # eight digits seldom make a date by chance
    plausible = (as_dates >= earliest) & (as_dates < dt.date.today().year + 1)
    return bool(_OF_OCCASIONS.search(heading) or not plausible[numbers != FILL_VALUE].all())


def _joined(table: Table, parts: dict[str, str]) -> pa.ChunkedArray:
    """One text per row, without the time of day, so that few distinct texts are left to read."""

    def part(name: str, rows: pa.BooleanArray | None = None) -> pa.ChunkedArray:
        cells = table[parts[name]]
        return parsing.mapped(cells if rows is None else cells.filter(rows), _without_clock)

    date = part("date") if "date" in parts else pa.chunked_array([pa.repeat("", len(table))])
    blank = pc.equal(date, "").combine_chunks()
    if "end" in parts:
        end = part("end")
        alone = pc.or_(blank, pc.or_(pc.equal(end, ""), pc.equal(date, end)))
        date = pc.if_else(alone, date, pc.binary_join_element_wise(date, end, " to "))
    if "year" in parts and blank.true_count:
        names = ["year", "month", "day"] if "month" in parts else ["year"]
        pieces = pc.binary_join_element_wise(*(part(n, blank) for n in names if n in parts), "-")
        pieces = pc.replace_substring_regex(pieces, "^-.*|--.*|-$", "")
        date = pc.replace_with_mask(date, blank, pieces.combine_chunks())
    return date


def _without_clock(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, CLOCK + r"|\.0$", ""))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(parsing.NO_VALUE)), "", text)


def _settled(spans: Floats) -> Floats:
    """One reading if the column's other dates show which comes first, as 25/12/2019 does."""
    readable = ~np.isnan(spans[..., 0])
    shown = (readable & ~readable[::-1]).any(axis=1)
    if shown.sum() == 1:
        return spans[shown]
    spans = np.where(readable[..., None], spans, spans[::-1])
    return spans[:1] if np.array_equal(spans[0], spans[-1], equal_nan=True) else spans


def span(text: str, day_first: bool = True) -> Span:
    """The span that a text names, or NaNs. A bare number is a year or an occasion."""
    if len(text) > 100:
        return _UNDATED
    try:
        if interval := _INTERVAL.fullmatch(text):
            first, last = filter(None, interval.groups())
            if interval[8]:  # ISO 8601 lets the end leave out what it shares with the start
                last = first[: -len(last)] + last
            start, end = _single(first, day_first)[0], _single(last, day_first)[1]
            return (start, end, (start + end) / 2) if start < end else _UNDATED
        return _single(text, day_first)
    except (ValueError, OverflowError):
        return _UNDATED


def _single(text: str, day_first: bool) -> Span:
    if _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    # The usual spellings skip the parser, which is slow, and has no 00 for an unknown day.
    if usual := _NUMERIC.fullmatch(text):
        parts = [int(part) for part in usual.groups() if part]
        if not usual[1]:
            parts = parts[::-1] if day_first or len(parts) == 2 else [parts[2], *parts[:2]]
        if not usual[1] and parts[2:] > [0] and not parts[1]:
            raise ValueError(text)  # 06/00/2019 has its month first
        return _calendar(*parts)
    return _from_words(text, day_first)


def _occasion(number: float) -> Span:
    return _UNDATED if number == FILL_VALUE else (number, number + (number % 1 == 0), number)


def _from_number(number: float) -> Span:
    if number < 10_000:
        return _occasion(number)
    if number < 100_000:
        day = _SPREADSHEET_EPOCH + dt.timedelta(days=int(number))
    elif number < 10**8:
        digits = str(int(number))
        return _calendar(int(digits[:4]), int(digits[4:6]), int(digits[6:] or 0))
    else:
        seconds = number / 1000 if number > 10**10 else number
        day = dt.date(1970, 1, 1) + dt.timedelta(seconds=seconds)
    return _calendar(day.year, day.month, day.day)


def _from_words(text: str, day_first: bool) -> Span:
    # A spreadsheet's Jun-19 is in 2019.
    whole_month = re.fullmatch(r"[^\W\dIVX][^\W\d]+[ -]\d\d", text)
    text = f"1 {text}" if whole_month else text
    year_first = bool(re.match(r"\d{4}", text))
    # A part that the text leaves out comes from the default, so two defaults reveal it.
    one, other = (
        _PARSER.parse(text, default=default, dayfirst=day_first and not year_first, ignoretz=True)
        for default in (dt.datetime(4, 1, 1), dt.datetime(8, 3, 2))
    )
    numeric = re.match(r"(\d\d?)[-/. ]+\d\d?[-/. ]+\d", text)
    if one.year != other.year or (
        numeric and int(numeric[1]) != (one.day if day_first else one.month)
    ):
        raise ValueError(text)
    year = one.year
    if str(year) not in text and year > dt.date.today().year:
        year -= 100  # nothing was recorded in the future
    has_day = one.day == other.day and not whole_month
    return _calendar(year, one.month * (one.month == other.month), one.day * has_day)


def _calendar(year: int, month: int, day: int = 0) -> Span:
    """A day; or a month if `day` is 0; or a year if `month` is."""
    if not month:
        return (year, year + 1, year) if year else _UNDATED
    days = 365 + calendar.isleap(year)
    before = dt.date(year, month, day or 1).toordinal() - dt.date(year, 1, 1).toordinal()
    length = 1 if day else calendar.monthrange(year, month)[1]
    start, end = year + before / days, year + (before + length) / days
    return start, end, (start + end) / 2


def days_of(time: ArrayLike) -> NDArray[np.datetime64]:
    """The day in which each decimal year falls, or NaT."""
    time = np.asarray(time, float)
    years = np.add.outer([0, 1], np.floor(time) - 1970).astype("M8[Y]")
    start, end = years.astype("M8[D]")
    return start + (end - start) * (time % 1 + ROUNDING / 2)


def months_of(time: ArrayLike) -> Floats:
    """The month in which each decimal year falls, counted from the start of year 0."""
    return (days_of(time).astype("M8[M]") - np.datetime64("0000-01")) / np.timedelta64(1, "M")
