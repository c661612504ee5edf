"""What every kind of table file is opened as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sympatry.core.errors import Choice, InputError, listing

Suits = Callable[[list[str]], bool]  # whether a sheet with this header is the one wanted


@dataclass(frozen=True)
class Source:
    """A table's header, the way to read its columns, and what its format says about them."""

    header: list[str]
    read: Callable[[list[int]], list[pa.ChunkedArray]]  # positions, in rising order
    decimal: str | None = "."
    crs: object = None
    geometry: str | None = None  # the column of shapes, as WKB
    categorical: frozenset[str] = frozenset()
    has_row_names: bool = False  # in the first column
    first_rows: Sequence[Sequence[str]] = ()  # where they cost nothing to give


def which_sheet(source: str, what: str, names: Sequence[str]) -> InputError:
    """The question for a file that holds several tables."""
    return InputError(
        f"{source} holds {listing(names)}, which {what}. Name one of them as the sheet.",
        key="sheet",
        choices=[Choice(f"Read {name!r}", {"sheet": name}) for name in names],
    )
