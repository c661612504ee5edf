"""Tables in text files, separated by commas, semicolons, tabs, bars or spaces."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from sympatry.core.errors import InputError
from sympatry.data.formats import columns, layout, numbers
from sympatry.data.formats.archives import Member
from sympatry.data.formats.parsing import any_true
from sympatry.data.formats.source import Source
from sympatry.data.formats.text import encoding_of

if TYPE_CHECKING:
    from _csv import Reader

MAX_LINE = 2**24
_SAMPLE_BYTES = 2**20
_LARGE_BYTES = 2**18
_SNIFFED_LINES = 400
_BLOCK_BYTES = 2**22
_ENCLOSED = r'^\s*"(.*)"\s*$'


@dataclass
class Delimited:
    """A text table and how it is written. `skip` counts the parsed rows above the data."""

    file: Member
    encoding: str
    separator: str
    quote: str | None
    header: list[str]
    skip: int
    is_regular: bool = True  # every line is one row of data, as far as anyone has seen

    @classmethod
    def described(
        cls, file: Member, encoding: str, separator: str, quote: str | None, skip: int, width: int
    ) -> "Delimited":
        """A file whose dialect is stated, and of which the first `width` columns are wanted."""
        encoding = codecs.lookup(encoding).name.replace("utf-8", "utf_8")
        start = io.StringIO(file.start(_SAMPLE_BYTES).decode(encoding, "replace"), newline="")
        width = max(width, len(next(_reader(start, separator, quote), [])))
        if width > layout.MAX_COLUMNS:
            raise ValueError(f"it has more than the limit of {layout.MAX_COLUMNS:,} columns")
        return cls(file, encoding, separator, quote, [""] * width, skip)

    def read(self, wanted: list[int]) -> list[pa.ChunkedArray]:
        """Some columns. Arrow reads a large regular file; any other is walked row by row."""
        if self.is_regular and self.file.size > _LARGE_BYTES and self.separator != " ":
            try:
                return self._gathered(self._regular_blocks(wanted), wanted)
            except (UnicodeDecodeError, _Irregular):
                self.is_regular = False
        try:
            return self._gathered(layout.batches(self._data_rows(), wanted), wanted)
        except UnicodeDecodeError as fault:
            # The file's first accent came after the part that told its encoding.
            tried, self.encoding = self.encoding, encoding_of(fault.object)
            if tried == self.encoding or tried not in ("utf_8", "cp1252"):
                raise InputError(f"{self.file.name} is not valid text. Save it as UTF-8.") from None
            return self.read(wanted)

    def _gathered(
        self, blocks: Iterator[list[pa.Array]], wanted: list[int]
    ) -> list[pa.ChunkedArray]:
        if self.quote is None:
            blocks = ([_unquoted(column) for column in block] for block in blocks)
        return layout.gathered(blocks, len(wanted), self.file.name)

    def _data_rows(self) -> Iterator[layout.Row]:
        with self.file.open() as stream:
            text = io.TextIOWrapper(stream, self.encoding.replace("utf_8", "utf_8_sig"), newline="")
            rows = self._checked(_reader(_lines(text, self.file.name), self.separator, self.quote))
            yield from layout.data_rows(islice(rows, self.skip, None), self.header, self.file.name)

    def _checked(self, reader: "Reader") -> Iterator[list[str]]:
        """The rows, unless a quote that is never closed has swallowed some."""
        separators = re.compile(re.escape(self.separator) + r"(?! \D)")
        line = 0
        try:
            for row in reader:
                spans_lines = reader.line_num > line + 1
                if spans_lines and any(
                    len(separators.findall(cell)) >= max(len(self.header) - 1, 1)
                    for cell in row
                    if "\n" in cell or "\r" in cell
                ):
                    raise csv.Error
                line = reader.line_num
                yield row
        except csv.Error:
            raise InputError(
                f"{self.file.name}, line {line + 1}: a quotation mark opens a cell and is not "
                "closed, so the rows after it would be lost. Remove it, or close it."
            ) from None

    def _regular_blocks(self, wanted: list[int]) -> Iterator[list[pa.Array]]:
        needed = sorted({0, *wanted})
        skip, table = self.skip, None
        with self.file.open() as stream, ThreadPoolExecutor(1) as reader:
            blocks = _whole_lines(stream, self.encoding)
            ahead = reader.submit(next, blocks, b"")  # decompression overlaps with parsing
            while block := ahead.result():
                ahead = reader.submit(next, blocks, b"")
                if skip:
                    block, skip = block.split(b"\n", skip)[-1], 0
                try:
                    table = self._parsed(block, needed)
                except (pa.ArrowInvalid, _Irregular):
                    table = self._walked(block, needed)
                yield [table[str(position)].combine_chunks() for position in wanted]
        if not table or not any(column[-1].as_py() for column in table.columns[1:]):
            raise _Irregular  # perhaps a note below the table

    def _parsed(self, block: bytes, needed: list[int]) -> pa.Table:
        from pyarrow import csv as arrow

        names = [str(position) for position in range(len(self.header))]
        types = dict.fromkeys(map(str, needed), "string")
        table = arrow.read_csv(
            pa.py_buffer(block),
            arrow.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow.ParseOptions(delimiter=self.separator, quote_char=self.quote or False),
            arrow.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        if self.quote and (
            block.rstrip().count(b"\n") + 1 != len(table)
            or any(any_true(pc.starts_with(column, ' "')) for column in table.columns)
        ):
            raise _Irregular
        if self._may_hold_other_rows(table):
            raise _Irregular
        return table

    def _walked(self, block: bytes, needed: list[int]) -> pa.Table:
        """One odd block, row by row. Where quotes count, its edges may lie inside a cell."""
        if self.quote:
            raise _Irregular
        rows = _reader(io.StringIO(block.decode(), newline=""), self.separator, None)
        more = ["more"] * len(self.header)  # so that the block's end is not taken for the table's
        try:
            found = list(layout.data_rows(chain(rows, [more]), self.header, self.file.name))[:-1]
        except InputError:
            raise _Irregular from None  # only a walk from the top can number the row
        return pa.table({str(j): pa.array([row[j] for row in found], pa.string()) for j in needed})

    def _may_hold_other_rows(self, table: pa.Table) -> bool:
        """Whether any row could be blank, a comment, a total or a second header."""
        first = table.column(0)
        heading = re.escape(self.header[0]) or "#"
        if any_true(pc.match_substring_regex(first, f"^(?:#|{heading}$|{layout.SUMMARY}$)")):
            return True
        for name in table.column_names:
            table = table.filter(pc.equal(pc.ascii_trim_whitespace(table[name]), ""))
            if not len(table):
                return False
        return True


class _Irregular(Exception):
    """The file needs reading row by row."""


def open_delimited(file: Member) -> Source:
    """Work out from a file's beginning how it is written and where its data start."""
    sample = file.start(_SAMPLE_BYTES)
    whole = len(sample) < _SAMPLE_BYTES
    if not whole and sample.count(b"\n") + sample.count(b"\r") < 20:
        sample = file.start(MAX_LINE)
    if not whole and not sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1 or None]
    encoding = encoding_of(sample)
    text = sample.decode(encoding).removeprefix("\ufeff")
    if not whole:
        lines_in_sample = max(text.count("\n"), text.count("\r"))
        layout.require_rows(0.5 * lines_in_sample * file.size / len(sample), file.name)
    lines = list(islice(_lines(io.StringIO(text, newline=""), file.name), _SNIFFED_LINES))
    _require_table_text("".join(lines[:20])[:4000], file.name)
    separator, quote = _dialect(lines)
    rows = list(_reader(lines, separator, quote))
    if quote is None:
        rows = [
            [re.sub(_ENCLOSED, r"\1", cell) if '"' in cell else cell for cell in r] for r in rows
        ]
    header, skip = layout.find_header(rows)
    decimal = _decimal_mark([cell.strip() for row in rows[skip:] for cell in row[:200]], separator)
    one_line_each = "\n" in text and not any("\n" in cell for row in rows[:skip] for cell in row)
    table = Delimited(file, encoding, separator, quote, header, skip, one_line_each)
    return Source(header, table.read, decimal, first_rows=rows[skip:])


def _require_table_text(start: str, name: str) -> None:
    if 20 * len(re.findall("[\x00-\x08\x0e-\x19]", start)) > len(start) or start.startswith("%PDF"):
        raise InputError(f"{name} is not a table that can be read. Save it as CSV, in UTF-8.")
    if re.match(r"(?i)\s*<(?:!doctype|html|\?xml|table)", start):
        raise InputError(
            f"{name} is a web page or XML, not a table. Export or download it again as CSV."
        )


def _dialect(lines: list[str]) -> tuple[str, str | None]:
    """The separator and quoting under which the most lines are rows of one width."""
    text = "".join(lines)

    def regular_rows(dialect: tuple[str, str | None]) -> int:
        rows = _reader(lines, *dialect) if dialect[0] in text else ()
        widths = [len(row) for row in rows if len(row) > 1]
        if not widths:
            return 0
        width, count = Counter(widths).most_common(1)[0]
        if dialect[1] is None and dialect[0] != "\t":
            # Other files do use quotes, unless one is stray and without them every line is a row.
            is_even = count == len(widths) - widths.index(width)
            return count if is_even and _has_stray_quote(lines, dialect[0]) else 0
        return count

    # On a tie, tabs go unquoted: GBIF's downloads hold stray quotes and never use them.
    dialects: list[tuple[str, str | None]] = [("\t", None), ("\t", '"')]
    dialects += [(separator, quote) for separator in ";,|" for quote in ('"', None)]
    scores = {dialect: regular_rows(dialect) for dialect in dialects}
    best = max(dialects, key=scores.__getitem__)
    filled = [line for line in lines if not line.isspace()]
    if 3 * scores[best] < len(filled) and columns.heading_key(filled[0]) not in columns.USUAL:
        by_spaces = regular_rows((" ", '"'))
        best = (" ", '"') if by_spaces >= max(0.9 * len(filled) - 1, 2) else best
    return best if scores.get(best, 1) else (",", '"')


def _has_stray_quote(lines: list[str], separator: str) -> bool:
    try:
        return not list(csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return True


def _decimal_mark(sample: list[str], separator: str) -> str | None:
    mark = numbers.decimal_mark(sample)
    if separator in ", ":
        has_points = any("." in cell and numbers.is_number(cell) for cell in sample)
        return "," if mark == "," and not has_points else "."
    if mark is None and separator == ";" and any("," in c and numbers.is_number(c) for c in sample):
        return ","
    return mark


def _reader(lines: Iterable[str], separator: str, quote: str | None) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)


def _lines(text: IO[str], name: str) -> Iterator[str]:
    for line in iter(partial(text.readline, MAX_LINE), ""):
        if len(line) == MAX_LINE:
            raise InputError(f"{name} has a line longer than the limit of {MAX_LINE:,} characters.")
        yield line


def _whole_lines(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """UTF-8 blocks that end where a line does."""
    source: IO = stream if encoding == "utf_8" else io.TextIOWrapper(stream, encoding)
    while block := source.read(_BLOCK_BYTES) + source.readline(MAX_LINE):
        yield block if isinstance(block, bytes) else block.encode()


def _unquoted(column: pa.Array) -> pa.Array:
    if any_true(pc.starts_with(column, '"')):
        return pc.replace_substring_regex(column, _ENCLOSED, r"\1")
    return column
