"""Tables in spreadsheets: Excel, old and new, and OpenDocument."""

import io
import re
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from sympatry.core.errors import InputError, require_choice
from sympatry.data.formats import layout, numbers
from sympatry.data.formats.archives import Member, reading
from sympatry.data.formats.delimited import open_delimited
from sympatry.data.formats.source import Source, Suits, which_sheet

MAX_CELLS = 50_000_000


class _Sheet(NamedTuple):
    name: str
    header: list[str]
    rows: list[list[str]]


def from_workbook(
    file: Member, parts: dict[str, Member], sheet: str | None, suits: Suits
) -> Source:
    """The named sheet, else the first visible one whose header `suits` the caller."""
    for name, part in parts.items():
        if name.startswith("xl/") and name.endswith(".xml") and "sheet" in name:
            _require_modest(part, file.name)
    with reading(file.name, CalamineError), file.open() as stream:
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None:
            require_choice(f"sheet of {file.name},", sheet, book.sheet_names)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [sheet] if sheet else visible
        sheets = [_read(book, name, "content.xml" not in parts) for name in names]
    chosen = max(sheets, key=lambda s: (bool(s.rows), suits(s.header), len(s.header) > 1))
    if len(alike := [s.name for s in sheets if s.header == chosen.header and s.rows]) > 1:
        raise which_sheet(file.name, "have the same columns", alike)
    if len(chosen.header) == 1 and re.search("[,;\t]", chosen.header[0]):
        # A spreadsheet that expects another separator leaves each line whole, in its first column.
        lines = "\n".join(row[0] for row in [chosen.header, *chosen.rows]).encode()
        return open_delimited(Member(file.name, len(lines), lambda: io.BytesIO(lines)))

    def read(wanted: list[int]) -> list[pa.ChunkedArray]:
        rows = layout.data_rows(chosen.rows, chosen.header, file.name)
        return layout.gathered(layout.batches(rows, wanted), len(wanted), file.name)

    decimal = numbers.decimal_mark(chain(*chosen.rows[:400]))
    return Source(chosen.header, read, decimal, first_rows=chosen.rows)


def _read(book: CalamineWorkbook, name: str, can_merge: bool) -> _Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
    rows = [list(map(_as_text, row)) for row in sheet.to_python()]
    # A cell merged down several rows, such as a species' name, belongs to each of them.
    merged = sheet.merged_cell_ranges if can_merge and rows else None
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, _) in merged or ():
        top, left, bottom = top - first_row, left - first_column, bottom - first_row
        if 0 <= top < len(rows) and 0 <= left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    header, skip = layout.find_header(rows[:400])
    return _Sheet(name, header, rows[skip:])


def _as_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return f"{text}0" if numbers.reads_two_ways(text) else text  # a stored number has no thousands


def _require_modest(sheet: Member, name: str) -> None:
    """A sheet is held as a full rectangle, so one stray cell far away could fill the memory."""
    rows = width = 0
    with sheet.open() as stream:
        while block := stream.read(2**22):
            if references := re.findall(rb"""\sr\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})""", block):
                letters, digits = map(set, zip(*references, strict=True))
                rows = max(rows, *map(int, digits))
                width = max(width, *map(_column_number, letters))
    if rows * width > MAX_CELLS:
        raise InputError(
            f"A sheet of {name} spans {rows:,} rows and {width:,} columns, past the limit of "
            f"{MAX_CELLS:,} cells. Clear any stray cells, or save it as CSV."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter % 32) * 26**place for place, letter in enumerate(reversed(letters)))
