"""The one reader of users' tables, whatever file or frame they come in."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sympatry.core.errors import Choice, InputError, require_choice
from sympatry.core.files import PathLike
from sympatry.core.geo import Floats
from sympatry.data.formats import numbers, parsing
from sympatry.data.formats.archives import reading
from sympatry.data.formats.columns import find_column
from sympatry.data.formats.fills import FILL_VALUE, is_fill
from sympatry.data.formats.frames import from_frame
from sympatry.data.formats.layout import MAX_COLUMNS
from sympatry.data.formats.opening import open_path
from sympatry.data.formats.parsing import Cells, Mask
from sympatry.data.formats.source import Suits

TableSource: TypeAlias = PathLike | pd.DataFrame
Values: TypeAlias = Floats | pd.Categorical

_DAMAGE = (pa.ArrowException, UnicodeError, JSONDecodeError)
_FEW_CLASSES = 10
_NO_NUMBER = "is not a number. Correct it, or empty the cell if the value is unknown"


class Table:
    """An opened table. Its header is known, and its columns are read when they are asked for.

    `sheet` chooses among a workbook's sheets, a GeoPackage's layers or an archive's files. Without
    it, a workbook gives its first sheet whose header `suits`. `decimal` is the mark in 1,234.
    """

    def __init__(
        self,
        source: TableSource,
        sheet: str | None = None,
        suits: Suits = bool,
        decimal: str | None = None,
    ) -> None:
        self.path = None if isinstance(source, pd.DataFrame) else Path(source)
        self.name = "The table" if self.path is None else self.path.name
        with reading(self.name, *_DAMAGE):
            self.about = open_path(self.path, sheet, suits) if self.path else from_frame(source)
        if decimal is not None:
            require_choice("decimal mark", decimal, ".,")
            self.about = replace(self.about, decimal=decimal)
        if not self.about.header:
            raise InputError(f"{self.name} is empty.")
        if len(self.about.header) > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.header, self._twins = _distinct(self.about.header)
        self._positions = {column: at for at, column in enumerate(self.header)}
        self._cells: dict[str, Cells] = {}
        self._rows: int | None = None

    def find(self, aliases: Iterable[str] = (), named: str | None = None) -> str | None:
        """The column that the user named, else the one with a usual name, else None."""
        return find_column(self.header, aliases, named=named, source=self.name)

    def named(self, names: Iterable[str]) -> dict[str, str]:
        """The table's own heading for each name that the user gave."""
        names, exact = [names] if isinstance(names, str) else names, set(self.header)
        return {name: name if name in exact else str(self.find(named=name)) for name in names}

    def load(self, columns: Iterable[str]) -> None:
        """Read several columns in one pass over the file."""
        names = set(columns) - self._cells.keys()
        twins = {twin: first for twin, first in self._twins.items() if first in names}
        wanted = [i for i, name in enumerate(self.header) if name in names or name in twins]
        if not wanted:
            return
        with reading(self.name, *_DAMAGE):
            read = self.about.read(wanted)
        self._cells.update(zip((self.header[i] for i in wanted), read, strict=True))
        self._rows = len(read[0])
        for twin, first in twins.items():
            if not parsing.as_strings(self[twin]).equals(parsing.as_strings(self[first])):
                raise InputError(
                    f"{self.name} has two columns headed {first!r}. Rename or remove one."
                )

    def load_all(self) -> list[str]:
        """Read every column, and return those that have a heading or a value."""
        self.load(self.header)
        spacers = {c for c in self.header if is_unnamed(c) and self.text(c).isna().all()}
        return [
            column for column in self.header if column not in spacers and column not in self._twins
        ]

    def release(self, columns: Iterable[str]) -> None:
        """Give back the memory of columns that are done with. They can still be read again."""
        for column in columns:
            self._cells.pop(column, None)
        pa.default_memory_pool().release_unused()

    def __getitem__(self, column: str) -> Cells:
        if column not in self._cells:
            self.load([column])
        return self._cells[column]

    def __len__(self) -> int:
        return len(self[self.header[0]]) if self._rows is None else self._rows

    @property
    def index(self) -> pd.RangeIndex:
        """The data rows, counted from 1."""
        return pd.RangeIndex(1, len(self) + 1, name="row")

    def preview(self, column: str) -> list[str]:
        """Some of a column's first cells, if they are known without reading it."""
        at = self._positions[column]
        return [cell for row in self.about.first_rows[:20] for cell in row[at : at + 1]]

    def text(self, column: str) -> pd.Categorical:
        """A column as it was typed, apart from spacing."""
        return parsing.as_text(self[column])

    def each(
        self, column: str, function: Callable[[str], object], empty: object = False
    ) -> NDArray:
        """A function of each cell's text, worked out once for each distinct text."""
        text = self.text(column)
        return parsing.spread(text.codes, list(map(function, text.categories)), empty)

    def try_numbers(self, column: str) -> tuple[Floats, Mask]:
        """A column's numbers, NaN where there is none, and which cells hold something else."""
        return numbers.as_numbers(self[column], self.about.decimal)

    def typed(self, column: str) -> Values:
        """Numbers if every cell is one and none is a code such as 007; otherwise text."""
        values, unreadable = self.try_numbers(column)
        if parsing.holds_numbers(self[column]):
            return values
        if unreadable.any() or np.isnan(values).all() or numbers.holds_codes(self[column]):
            return self.text(column)
        return values

    def predictor(
        self, column: str, categorical: bool = False, like: Collection[object] = ()
    ) -> Values:
        """A column as numbers or, if it is declared so or holds words, as categories.

        Categories take the spelling and the type of those that they are `like`.
        """
        categorical = categorical or column in self.about.categorical
        values, unreadable = self.try_numbers(column)
        values[values == FILL_VALUE if categorical else is_fill(values)] = np.nan
        in_words = any(isinstance(category, str) for category in like)
        if categorical and not in_words and np.isnan(values).any():
            # Among numbered classes NA is a missing value, but None is a class.
            unreadable |= self.each(column, lambda label: label.lower() == "none")
        if not (unreadable.any() or in_words or (categorical and np.isnan(values).all())):
            return _numbered_categories(values) if categorical else values
        text = self.text(column)
        if not (categorical or in_words) and _mostly_numbers(text):
            raise self.not_a_number(column, unreadable)
        if not in_words and len(like) and unreadable.any():
            raise self.fault(column, unreadable, "is a word, but the records' classes are numbers")
        text = text.remove_categories(text.categories.intersection(["-9999"]))
        return parsing.one_spelling(text, like)

    def not_a_number(self, column: str, unreadable: Mask, problem: str = _NO_NUMBER) -> InputError:
        """The error for a column that should hold only numbers, or the question about 1,234."""
        if numbers.reads_two_ways(self.cell(column, int(np.argmax(unreadable)))):
            problem = "could have a decimal comma or a thousands separator. Write it as 1.5 or 1500"
            marks = [Choice(f"1{mark}500 is one and a half", {"decimal": mark}) for mark in ".,"]
            return self.fault(column, unreadable, f"{problem}, or set decimal", *marks)
        return self.fault(column, unreadable, problem)

    def fault(self, column: str, wrong: Mask, problem: str, *choices: Choice) -> InputError:
        """An error that quotes the first of a column's wrong cells."""
        first, others = int(np.argmax(wrong)), int(wrong.sum()) - 1
        more = f" ({others:,} more like it)" if others else ""
        return InputError(
            f"{self.name}, data row {first + 1}, column {column!r}{more}: "
            f"{self.cell(column, first)[:80]!r} {problem}.",
            choices=choices,
        )

    def cell(self, column: str, position: int) -> str:
        """One cell's text."""
        return parsing.tidy(parsing.as_strings(self[column].slice(position, 1))[0].as_py())

    def part(self, columns: dict[str, str]) -> "Table":
        """Some columns, under new names, in memory and apart from the file."""
        self.load(columns.values())
        part = object.__new__(Table)
        vars(part).update(vars(self), header=list(columns), _rows=len(self))
        part._cells = {name: self[column] for name, column in columns.items()}
        part.about = replace(self.about, header=[], read=list, first_rows=())
        return part


def read_table(
    source: TableSource, columns: Iterable[str] | None = None, *, text: bool = False
) -> pd.DataFrame:
    """A table, or some `columns` of it, indexed by data row from 1.

    A column that holds only numbers is float64, unless all are to stay `text`. Any other is a
    `category` of text.
    """
    table = Table(source)
    wanted = table.named(table.load_all() if columns is None else columns)
    table.load(wanted.values())
    read = table.text if text else table.typed
    return pd.DataFrame({name: read(column) for name, column in wanted.items()}, table.index)


def is_unnamed(column: str) -> bool:
    """Whether a column had no heading, as R's and pandas' row names have none."""
    return (
        re.fullmatch(r"column \d+|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__", column) is not None
    )


def _distinct(header: list[str]) -> tuple[list[str], dict[str, str]]:
    """Headings made distinct, and for each that was repeated, the first of that name."""
    names: dict[str, None] = {}
    twins = {}
    for position, heading in enumerate(header, 1):
        name = parsing.tidy(heading) or f"column {position}"
        if name in names:
            twins[name := f"{name} (column {position})"] = parsing.tidy(heading)
        names[name] = None
    return list(names), twins


def _mostly_numbers(text: pd.Categorical) -> bool:
    """Also as limits, such as <5, and, if there are too many for classes, all with one unit."""
    counts = text.value_counts()
    filled = counts[[parsing.is_value(label) for label in counts.index]]
    unit = parsing.shared_ending(filled.index).lstrip("0123456789.,")
    bare = filled.index.str.removesuffix(unit) if len(filled) > _FEW_CLASSES else filled.index
    numeric = [numbers.is_number(re.sub("^[<>~]", "", label)) for label in bare]
    return bool(2 * filled[numeric].sum() >= filled.sum())


def _numbered_categories(values: Floats) -> pd.Categorical:
    found = pd.Categorical(values)
    whole = (found.categories % 1 == 0).all()
    return found.rename_categories(found.categories.astype(np.int64)) if whole else found
