"""Where the table lies among a sheet's rows: below any titles, above any totals and notes."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.data.formats import columns, numbers, parsing

MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000

Row = Sequence[str]

SUMMARY = (
    r"(?i)\s*(?:(?:grand |sub-?|column )?totals?(?: .*)?|sum|summe|gesamt|totaal|totale"
    r"|(?P<mean>means?|averages?)):?\s*"
)
_SUMMARY = re.compile(SUMMARY)
_COMPARED_ROWS = 1000
_UNIT_OF_TEXT = re.compile(r"(?i)|-|[(\[].*[)\]]|text|string|name|units?|[ymd]+(?:[-/][ymd]+)+")
_UNIT = re.compile(r"(?:\D|(?<=[^\d\s.,+])(?:[23]|84)(?![\d.,])|(?<=[a-z]-)1|0/1)*")
_TOP_ROWS = 100
_BATCH_CELLS = 500_000


def find_header(rows: Sequence[Row]) -> tuple[list[str], int]:
    """The header among a sheet's first rows, and the position of the first row of data."""
    top = {i: [cell.strip() for cell in row] for i, row in enumerate(rows) if not is_blank(row)}
    top = dict(islice(top.items(), 2 * _TOP_ROWS))
    if not top:
        return [], 0
    body = [row for row in list(top.values())[len(top) // 2 :] if _filled(row) > 1][-20:]
    first_data = _first_data(top, numeric := _numeric_columns(body))
    above = [i for i in islice(top, _TOP_ROWS) if first_data is None or i <= first_data]
    typical = sorted(map(_filled, body))[len(body) // 2] if body else 1
    candidates = [i for i in above if 2 * _filled(top[i]) > typical or _headings(top[i]) > 1]

    def merit(position: int) -> tuple[bool, int, bool]:
        row = top[position]
        complete = len(set(row) - {""}) + (row[0] == "") >= typical
        is_comment = row[0].startswith("#") and not _headings(row[1:])
        return not is_comment and position != first_data, _headings(row), complete

    position = max(candidates or above, key=merit)
    # Headings may be numbers, such as species' codes, and then they look like data.
    _, headings, complete = merit(position)
    if (
        first_data is not None
        and not complete
        and headings < 2
        and merit(first_data)[1:] > (0, True)
    ):
        position = first_data
    header = top[position]
    below = [i for i in top if i > position]
    if len(below) > 1 and numeric and _is_units(top[below[0]], numeric):
        position = below.pop(0)
    if _lacks_row_names(header, [top[i] for i in below]):
        header = ["", *header]
    return header, position + 1


def is_blank(row: Row) -> bool:
    return not any(cell and not cell.isspace() for cell in row)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _headings(row: Row) -> int:
    return len(columns.USUAL.intersection(columns.heading_key(cell) for cell in row[:200]))


def _numeric_columns(body: list[list[str]]) -> list[int]:
    width = min(max(map(len, body), default=0), 200)
    return [j for j in range(width) if 2 * sum(_has_number(row, j) for row in body) > len(body)]


def _has_number(row: Row, column: int) -> bool:
    return column < len(row) and numbers.is_number(row[column])


def _first_data(top: dict[int, list[str]], numeric: list[int]) -> int | None:
    for position, row in top.items():
        if 2 * sum(_has_number(row, j) for j in numeric) > len(numeric) and _filled(row) > 2:
            return position
    return None


def _is_units(row: Row, numeric: list[int]) -> bool:
    units = [cell for j, cell in enumerate(row) if j in numeric]
    others = [cell for j, cell in enumerate(row[:200]) if j not in numeric]
    return (
        all(len(cell) < 30 and _UNIT.fullmatch(cell) for cell in units)
        and any(cell == "-" or parsing.is_value(cell) for cell in units)
        and all(_UNIT_OF_TEXT.fullmatch(cell) for cell in others)
    )


def _lacks_row_names(header: Row, body: list[list[str]]) -> bool:
    """R's `write.table` gives the column of row names no heading at all."""
    if (
        not body
        or not header[-1]
        or any(len(row) != len(header) + 1 or not row[-1] for row in body)
    ):
        return False
    names = [row[0] for row in body]
    return len(set(names)) == len(names) and all(
        n.isdigit() or not numbers.is_number(n) for n in names
    )


def data_rows(rows: Iterable[list[str]], header: Row, source: str) -> Iterator[Row]:
    """The rows below a header that are data, all as wide as the header."""
    width, count = len(header), 0
    maybe_notes: list[Row] = []
    after_gap, rows = False, iter(rows)
    top = list(islice(rows, _COMPARED_ROWS))
    summaries = _Summaries(top, width)
    for row in chain(top, rows):
        first = row[0].strip() if row else ""
        if not first and is_blank(row):
            after_gap = True
            continue
        alone = width > 1 and (len(row) < 2 or not row[1]) and is_blank(row[1:])
        if first.startswith(("#", "```")) and (len(row) < width or (alone and first[1:2] in " `")):
            continue
        if first == header[0] and [cell.strip() for cell in row] == header:
            continue  # files that were joined end to end
        if (label := _SUMMARY.fullmatch(first or _label(row))) and summaries.include(row, label):
            continue
        summaries.above.append(row)
        is_note = alone and (after_gap or len(row) == 1 or ":" in first)
        count += 1
        if len(row) != width:
            row = _to_width(row, width, f"{source}, data row {count}")
        if is_note:
            maybe_notes.append(row)
            continue
        if maybe_notes:
            yield from maybe_notes
            maybe_notes.clear()
        after_gap = False
        yield row


def _label(row: Row) -> str:
    return next((cell for cell in row if cell.strip()), "")


class _Summaries:
    """Tells a row of totals or means from a site that is called `Sum`, by its numbers."""

    def __init__(self, top: list[list[str]], width: int) -> None:
        self.top, self.width = top, min(width, 200)
        self.above: deque[Row] = deque(maxlen=_COMPARED_ROWS)  # since the last summary
        self.names = Counter[str]()

    @cached_property
    def _others(self) -> Floats:
        return self._numbers(row for row in self.top if not _SUMMARY.fullmatch(_label(row)))

    def include(self, row: Row, label: re.Match[str]) -> bool:
        if self.names[label[0]] > 10:  # plainly a name
            return False
        values, others = self._numbers([*self.above, row]), self._others
        own, group = values[-1], values[:-1]
        if label["mean"]:
            parts = [np.ma.masked_invalid(part) for part in (group, others) if len(part)]
            fits = [(abs(own - p.mean(0)) <= p.std(0) / 10).filled(False) for p in parts]
        else:  # a long table's total is beyond that of its first rows
            total = np.abs(np.nansum(others, axis=0))
            beyond = (np.abs(own) >= 0.99 * total) & (len(others) > 1)
            fits = [np.isclose(own, np.nansum(group, axis=0)), beyond, own == len(group)]
        # A lone number, where the other rows have several, is a count of them.
        known, usual = ~np.isnan(own), (2 * np.isfinite(others).sum(axis=0) > len(others)).sum()
        is_bare = known.sum() < min(usual, 2) or (self.width > 1 and _filled(row) == 1)
        if is_bare or any(2 * fit[known].sum() > known.sum() for fit in fits):
            self.above.clear()
            return True
        self.names[label[0]] += 1
        return False

    def _numbers(self, rows: Iterable[Row]) -> Floats:
        cells = [cell for row in rows for cell in [*row, *[""] * self.width][: self.width]]
        mark = numbers.decimal_mark(cells) or "."
        values, _ = numbers.as_numbers(pa.chunked_array([cells], pa.string()), mark)
        return values.reshape(-1, self.width)


def _to_width(row: list[str], width: int, where: str) -> list[str]:
    if not is_blank(row[width:]):
        raise InputError(
            f"{where} has {len(row)} cells, but the header has {width}: {' | '.join(row)[:150]!r}. "
            "Put quotes around any cell that holds the separator, or head every column."
        )
    return row[:width] + [""] * (width - len(row))


def batches(rows: Iterator[Row], wanted: list[int]) -> Iterator[list[pa.Array]]:
    """Some columns of the rows, a block at a time."""
    size = max(_BATCH_CELLS // len(wanted), 200)
    picked = (row if len(row) == len(wanted) else [row[j] for j in wanted] for row in rows)
    while block := list(islice(picked, size)):
        yield [pa.array(column, pa.string()) for column in zip(*block, strict=True)]


def gathered(blocks: Iterable[list[pa.Array]], width: int, source: str) -> list[pa.ChunkedArray]:
    """Blocks of strings joined into columns. A long, repetitive column stores each value once."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    repetitive: list[bool] = []
    rows = 0
    for block in blocks:
        rows += len(block[0])
        require_rows(rows, source)
        repetitive = repetitive or [
            c.type == pa.string() and rows > max(1000, 3 * len(c.unique())) for c in block
        ]
        for column, cells_, encode in zip(chunks, block, repetitive, strict=True):
            column.append(cells_.dictionary_encode() if encode else cells_)
    return [pa.chunked_array(column or [pa.array([], pa.string())]) for column in chunks]


def require_rows(rows: float, source: str) -> None:
    """Refuse a table that is longer than the limit."""
    if rows > MAX_ROWS:
        raise InputError(
            f"{source} has more than the limit of {MAX_ROWS:,} rows. Split it by species or region."
        )
