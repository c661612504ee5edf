"""Numbers however they are spelt. No library lets a column decide its own decimal mark."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sympatry.core.geo import Floats
from sympatry.data.formats import parsing
from sympatry.data.formats.parsing import Cells, Mask, any_true

_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0} ']\d{{2,3}})*[{0} ']\d{{3}}(?:[{1}]\d*)?"
_GROUPINGS = {
    (thousands, mark): re.compile(_GROUPED.format(thousands, mark), re.ASCII)
    for thousands, mark in (",.", ".,")
}
_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")  # as accountants write it
_SIGNS = str.maketrans("−–—‐‑’", "-----'")


def as_numbers(cells: Cells, decimal: str | None = None) -> tuple[Floats, Mask]:
    """Numbers, NaN where there is none, and which cells hold something else.

    The column's own cells decide whether `1,234` is a fraction. Where they can't, the file's
    `decimal` mark does; and without one, such a cell counts as something else.
    """
    if parsing.holds_numbers(cells):
        stored = cells.cast(pa.float64(), safe=False).to_numpy()
        return np.where(np.isfinite(stored), stored, np.nan), np.zeros(len(cells), bool)
    if pa.types.is_dictionary(cells.type):
        joined = cells.combine_chunks()
        values, unreadable = as_numbers(pa.chunked_array([joined.dictionary]), decimal)
        codes = joined.indices.to_numpy()
        return values[codes], unreadable[codes]
    text = pc.ascii_trim_whitespace(parsing.as_strings(cells)).combine_chunks()
    if any_true(odd := pc.invert(_matches(text, _PLAIN.pattern))):
        distinct = text.filter(odd).dictionary_encode()
        plain = pa.array(map(_plain, distinct.dictionary.to_pylist()), pa.string())
        text = pc.replace_with_mask(text, odd, plain.take(distinct.indices))
    has_commas = any_true(pc.match_substring(text, ","))
    pointed = pc.replace_substring(text, ",", ".") if has_commas else text
    values = pointed.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    if has_commas or decimal != ".":
        _settle_thousands(text, values, decimal)
    unreadable = np.isinf(values)
    values[unreadable] = np.nan
    return values, unreadable


def _plain(cell: str) -> str:
    """A cell as digits and a decimal mark: "nan" if it is empty, and "inf" if it is no number."""
    cell = unicodedata.normalize("NFKC", parsing.tidy(cell)).translate(_SIGNS)
    cell = cell.removeprefix("'").removesuffix("%").rstrip()
    if negative := _NEGATIVE.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    if cell.startswith('="') and cell.endswith('"'):  # how a spreadsheet is told to keep zeros
        cell = cell[2:-1]
    if _PLAIN.fullmatch(cell):
        return cell
    for (thousands, mark), grouping in _GROUPINGS.items():
        if grouping.fullmatch(cell):
            # The decimal mark is written out, so that 1.200.000 speaks for its column.
            shown = mark if thousands in cell and mark not in cell else ""
            return re.sub(f"[{thousands} ']", "", cell) + shown
    return "inf" if parsing.is_value(cell) else "nan"


def _settle_thousands(text: pa.Array, values: Floats, decimal: str | None) -> None:
    """Cells such as 1,234 were read as fractions. Mend those that are not, or may not be."""
    doubtful = _matches(text, _TWO_WAYS.pattern)
    sure = text.filter(pc.invert(doubtful))
    marks = {mark for mark in ".," if any_true(pc.match_substring(sure, mark))}
    marks = marks or set(decimal or ())
    if not marks and not any_true(pc.match_substring(text, ",")):
        # 1.234 is a fraction, unless it stands among whole numbers of up to three digits.
        whole = _matches(sure, r"\d{1,3}").true_count
        marks = set() if 2 * whole > doubtful.true_count else {"."}
    for mark in {".", ","} - marks - ({"."} if decimal == "." else set()):
        own = np.asarray(pc.and_(doubtful, pc.match_substring(text, mark)))
        values[own] = np.round(1000 * values[own]) if marks else np.inf


def _matches(text: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the cells that can be read only one way, if they agree."""
    spelt = (_plain(cell) for cell in set(cells) if "," in cell or "." in cell)
    marks = {mark for cell in spelt if not reads_two_ways(cell) for mark in ".," if mark in cell}
    return marks.pop() if len(marks) == 1 else None


def reads_two_ways(cell: str) -> bool:
    """Whether a number's one separator could mark either thousands or decimals."""
    return _TWO_WAYS.fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any spelling."""
    return _plain(cell) not in ("nan", "inf")


def holds_codes(cells: Cells) -> bool:
    """Whether reading these digits as numbers would lose something: 007, or a very long key."""
    return any_true(_matches(parsing.as_strings(cells), r"\s*(0\d+|\d{16,})\s*"))
