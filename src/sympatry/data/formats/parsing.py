"""A column's cells as text, as it was typed but for the slips of typing."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from os.path import commonprefix
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells: TypeAlias = pa.ChunkedArray
Mask = NDArray[np.bool_]

NO_VALUE = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "none", "nd", "n.d.", "\\n"}
    | {"-", "--", "–", "—", ".", "?", "missing", "unknown", "no data", "nodata", "not recorded"}
    | {"#n/a", "#nv", "#null!", "#value!", "#div/0!", "#ref!", "#num!", "#name?"}
)

# UTF-8 that a spreadsheet took for another encoding has two odd characters for each accent.
_MAYBE_GARBLED = re.compile("[^ -~]{2}|[ÂÃ]")
_INVISIBLE = dict.fromkeys(map(ord, "\0\x1a\ufeff\u200b\u200e\u200f\u202a\u202c\u2060\u00ad"))


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: spacing, and how accents are stored."""
    if not (text.isascii() and text.isprintable()):
        if _MAYBE_GARBLED.search(text):
            from ftfy import fix_encoding

            text = fix_encoding(text)
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def label_key(label: str) -> str:
    """A category without the slips of typing it. In short codes, such as A and a, case counts."""
    return label if len(label) < 3 else unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def one_spelling(text: pd.Categorical, preferred: Iterable[object] = ()) -> pd.Categorical:
    """Categories with `Wood` and `wood` made one: the preferred spelling, else the commonest."""
    commonest_last = text.value_counts().sort_values(kind="stable").index
    spelling = {label_key(str(label)): str(label) for label in [*commonest_last, *preferred]}
    return relabel(text.codes, [spelling[label_key(label)] for label in text.categories])


def shared_ending(labels: Iterable[str]) -> str:
    return commonprefix([label[::-1] for label in labels])[::-1]  # noqa: RUF071 (they are no paths)


def is_value(label: str) -> bool:
    """Whether a text is more than a word for a missing value."""
    return label.casefold() not in NO_VALUE


def is_filled(text: pd.Categorical) -> Mask:
    return spread(text.codes, ~text.categories.astype(str).str.lower().isin(NO_VALUE), False)


def holds_numbers(cells: Cells) -> bool:
    """Whether the source stored numbers, which need no reading, rather than text."""
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def as_strings(cells: Cells) -> Cells:
    """Cells as plain strings, empty where there is no value. A whole number has no `.0`."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy()
        whole = (np.abs(values) < 2**53) & (values == np.trunc(values))
        integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        cells = pc.if_else(np.isnan(values), "", pc.if_else(whole, integers, cells.cast("string")))
    if pa.types.is_binary(cells.type):
        return pa.chunked_array(
            [[(cell or b"").decode(errors="replace") for cell in cells.to_pylist()]], pa.string()
        )
    return pa.chunked_array(cells.cast(pa.string()).fill_null(""))


def mapped(cells: Cells, function: Callable[[pa.Array], pa.Array]) -> Cells:
    """A function of the cells' strings, worked out once for each value of a repetitive column."""
    if pa.types.is_dictionary(cells.type) and len(cells):
        done = [function(chunk.dictionary).take(chunk.indices) for chunk in cells.chunks]
        return pa.chunked_array(done)
    return function(as_strings(cells))


def as_text(cells: Cells) -> pd.Categorical:
    """Tidy text. Only an empty cell is missing: `NA` and `None` are text like any other."""
    if not pa.types.is_dictionary(cells.type):
        cells = as_strings(cells).dictionary_encode()
    joined = cells.combine_chunks()
    labels = joined.dictionary.to_numpy(zero_copy_only=False, writable=True)
    untidy = ~np.asarray(pc.match_substring_regex(joined.dictionary, "^[!-~]+(?: [!-~]+)*$"))
    labels[untidy] = [tidy(label) or None for label in labels[untidy]]
    return relabel(joined.indices.fill_null(-1).to_numpy(), labels)


def relabel(codes: NDArray[np.integer], labels: Iterable[object]) -> pd.Categorical:
    """The category `labels[code]` of each code. Labels may repeat, and None is missing."""
    distinct = pd.Categorical(list(labels))
    return pd.Categorical.from_codes(spread(codes, distinct.codes, -1), dtype=distinct.dtype)


def spread(codes: NDArray[np.integer], values: object, missing: object) -> NDArray:
    """`values[code]` for each code, and `missing` for the code -1."""
    known = np.asarray(values)
    kind = known.dtype if known.size else type(missing)
    return np.append(known, np.asarray(missing)).astype(kind)[codes]


def any_true(mask: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(mask).as_py())
