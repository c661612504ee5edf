"""The dates of a layer's steps in time, and the names and numbers that spell them."""

import re
from math import isfinite
from typing import NamedTuple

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
