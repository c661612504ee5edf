"""Numbers and names as a reader would write them."""

import re
from collections.abc import Callable, Iterable
from numbers import Real

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from sympatry.core.files import file_name
from sympatry.core.wording import count as count
from sympatry.core.wording import decimals as decimals
from sympatry.core.wording import label as label
from sympatry.core.wording import number as number
from sympatry.core.wording import term as term

_LATIN_ENDINGS = ("a", "ae", "i", "is", "us", "um", "ns", "es", "or", "ex", "ix", "ps")
_BINOMIAL = re.compile(r"[A-Z][a-z]+[ _][a-zë-]{3,}([ _][a-zë-]{3,})?")


def cell(value: object) -> str:
    """Any value of a table as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value))
    return "–" if value is None or value is pd.NA else str(value)


def percent(share: float) -> str:
    """A share of 0 to 1, never rounded to none or all unless it is so."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{100 * share:,.0f}%"


def roughly(value: float) -> str:
    """To two significant digits."""
    return f"{float(f'{value:.2g}'):,.10g}"


def between(values: Iterable[float], shown: Callable[[float], str] = "{:,}".format) -> str:
    """`least to most`, or one number if they read the same."""
    ordered = sorted(values) or [0]
    return " to ".join(dict.fromkeys(map(shown, (ordered[0], ordered[-1]))))


def series(items: Iterable[object], most: int = 8) -> str:
    """`a, b and c`, with a long list cut short."""
    names = [str(item) for item in items]
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quoted(names: Iterable[object]) -> str:
    """Models' names, which are often plain words, set off from the sentence around them."""
    return series(f"“{name}”" for name in names)


def taxon(name: str, latin: bool) -> Markup:
    """A species' name for the page, in italics if it is shaped like a scientific one."""
    italic = latin and _BINOMIAL.fullmatch(name)
    return Markup("<i>{}</i>").format(name) if italic else escape(name)


def are_latin(names: list[str]) -> bool:
    """Whether most names end as Latin ones do, unlike Red fox or Water vole."""
    return 2 * sum(name.endswith(_LATIN_ENDINGS) for name in names) >= len(names)


def anchor(species: str) -> str:
    """The id of a species' account in the page."""
    return f"species-{file_name(species)}"


def signed_percent(change: float) -> str:
    """A change that is already in percent."""
    return f"{round(change):+,}%".replace("-", "−").replace("+0%", "0%")


def change(size: float) -> str:
    """What a range does, given its change in percent."""
    if size in (0, -100):
        return "vanishes" if size else "does not change"
    amount = percent(abs(size) / 100) if size < 99 else f"{size:,.0f}%"
    return f"{'shrinks' if size < 0 else 'grows'} by {amount}"
