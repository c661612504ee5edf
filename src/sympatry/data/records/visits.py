"""Repeat visits to sites, in a row each or a column each."""

import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import pandas as pd

from sympatry.core.errors import Choice, InputError
from sympatry.core.geo import Floats
from sympatry.data.formats import parsing
from sympatry.data.formats.columns import folded
from sympatry.data.formats.dates import days_of, read_dates
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table, Values

SITE = "site"
OF_VISIT = "visit."  # starts the name of a column of `Records.table` that describes the visit
_WIDEST_SITE = 0.1  # as a share of the extent of all the sites
_LEAST_SERIAL = 10_000
_CLOCK = re.compile(r"(?i)(\d{1,2}):(\d\d)(?::\d\d)? ?(?:([ap])m)?")
_DATE = re.compile(r"\d+[-/. ]\w+[-/. ]\d+.*")


def per_visit(table: Table, name: str, responses: list[str]) -> list[str]:
    """The columns day1, day2... for "day", where the responses are y1, y2...; or else none."""
    keys = [folded(column) for column in responses]
    shared = takewhile(lambda at: len({*at}) == 1 and at[0].isalpha(), zip(*keys, strict=False))
    stem = len(list(shared))
    own = {folded(column): column for column in table.header}
    found = [own.get(folded(name) + key[stem:]) for key in keys]
    return list(filter(None, found)) if len(keys) > 1 and all(found) else []


def visit_values(table: Table, column: str, day_first: bool | None) -> Values:
    """As `Table.typed`, but with a date as its day of the year, and a time of day in hours."""
    values = table.typed(column)
    if not isinstance(values, pd.Categorical):  # a spreadsheet's dates may be its own numbers
        are_dates = "dat" in folded(column) and np.nanmin(values, initial=np.inf) > _LEAST_SERIAL
        return _days(table, column, day_first) if are_dates else values
    if not (labels := [s for s in values.categories if parsing.is_value(s)]):
        return np.full(len(values), np.nan)
    if all(map(_CLOCK.fullmatch, labels)):
        return table.each(column, _hours, np.nan).astype(float)
    days = _days(table, column, day_first) if all(map(_DATE.fullmatch, labels)) else None
    return days if days is not None and np.isfinite(days).any() else values


def _days(table: Table, column: str, day_first: bool | None) -> Floats:
    dates = read_dates(table, {"date": column}, day_first, named=False)
    days = dates.agreed(
        [pd.DatetimeIndex(days_of(time)).day_of_year for time in dates.readings], table.index - 1
    )
    return np.asarray(days, float)


def require_years(table: Table, column: str) -> None:
    """A column headed "time" may be the occasion or the hour, and either guess could be wrong."""
    numbers = table.try_numbers(column)[0]
    if (np.abs(numbers - 2000) > 200).any():
        raise InputError(
            f"In {table.name}, {column!r} may number the occasions or give the time of each visit. "
            f"For occasions, set time = {column!r}. Otherwise name it in detection, or rename it.",
            key="time",
            choices=[Choice("It numbers the occasions", {"time": column})],
        )


def _hours(label: str) -> float:
    if not (found := _CLOCK.fullmatch(label)):
        return np.nan
    hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p") if found[3] else int(found[1])
    return hour + int(found[2]) / 60


def interleaved(columns: Iterable[Values]) -> Values:
    """A value for each visit, site by site, from a column for each visit."""
    values = pd.concat(map(pd.Series, columns), axis=1).to_numpy().ravel()
    return values if values.dtype.kind == "f" else pd.Categorical(pd.array(values, dtype="str"))


def at_their_sites(
    table: Table, column: str, site: pd.Categorical, x: Floats, y: Floats, usable: Mask
) -> tuple[Floats, Floats]:
    """Every visit at the place of its site's first, so that they share predictors and folds."""
    given = pd.DataFrame({"x": x, "y": y})
    first = given[usable].groupby(site.codes[usable]).first().reindex(site.codes).to_numpy()
    placed = np.where(usable[:, None], first, given)
    extent = np.ptp(placed[usable], axis=0).max() if usable.any() else 0.0
    if (far := np.abs(placed - given.to_numpy()).max(axis=1) > _WIDEST_SITE * extent).any():
        raise table.fault(
            column,
            far,
            "lies far from an earlier visit to that site. Give each site a name of its own",
        )
    return placed[:, 0], placed[:, 1]
