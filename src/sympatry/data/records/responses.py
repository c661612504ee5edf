"""What each row says was found: a presence, an absence, a count or a measurement."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sympatry.core.geo import Floats
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.fills import FILL_VALUE
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table

_PRESENT = {"present", "presence", "detected", "extant", "presente", "presencia"}
_ABSENT = {"absent", "absence", "notdetected", "undetected", "nondetection", "notpresent"}
_ABSENT |= {"notfound", "notseen", "notobserved", "ausente", "ausencia", "pseudoabsence"}
_YES = {"yes", "y", "true", "t", "p", "x", "+", "✓", "✔", "found", "seen", "observed", "occupied"}
_YES |= {"detection", "positive", "pres", "oui", "ja", "si", "sim", "wahr", "vrai", "verdadero"}
_NO = {"no", "n", "false", "unoccupied", "negative", "abs", "background"}
_NO |= {"non", "nein", "nee", "nao", "falsch", "faux", "falso"}
_MEANING = dict.fromkeys(_PRESENT | _YES, 1.0) | dict.fromkeys(_ABSENT | _NO, 0.0)
# Darwin Core's older vocabulary says how often a species that is present occurs.
_FREQUENCIES = {"common", "irregular", "rare"}
_MAYBE_STATUS = {"status", "result", "recordstatus", "presencestatus", "detectionstatus", "outcome"}
_MAYBE_STATUS |= {"occurrencetype", "recordtype", "observationtype", "pointtype"}
_ALSO_PREDICTORS = ("pa", "pres", "pb")  # pascals, pressure and lead
_DASHES = {"-", "–", "—"}
# These say no only beside their opposites: alone, A is abundant, F is female, and a dash is a gap.
_OPPOSITES = {"a": "p", "f": "t"} | dict.fromkeys(_DASHES, "+")
_NULLS = ("na", "<na>", "nan", "null", "\\n", "#n/a")  # how programs write an empty cell
_NOUGHT = r"(?i)0 \D+|(?:none|nil|zero)(?: \D+)?"  # a count in words, or with its unit
_NOT_SURVEYED = (-9, -99, -999)
_UNKNOWN_WORD = (
    "is not a number or a known word for presence or absence. "
    "Write 'present' or 'absent', or 1 or 0, or remove the row"
)


class Status(NamedTuple):
    """What the columns of status and quantity say of each row."""

    present: Mask
    absent: Mask
    unanswered: dict[str, Mask]  # by yes-or-no column
    columns: list[str]  # those that do speak of presence


def try_responses(table: Table, column: str) -> tuple[Floats, Mask]:
    """Numbers, with 1 and 0 for the words for presence and absence, and which cells are neither."""
    values, unreadable = table.try_numbers(column)
    if unreadable.any():
        text = table.text(column)
        labels = [columns.folded(label) or label for label in text.categories]
        meaning = _MEANING | {no: 0.0 for no, yes in _OPPOSITES.items() if yes in labels}
        if columns.folded(column) in columns.STATUS:
            meaning |= dict.fromkeys(_FREQUENCIES, 1.0)
        said = [meaning.get(label, np.nan) for label in labels]
        words = parsing.spread(text.codes, said, np.nan)
        values = np.where(np.isnan(words), values, words)
        unreadable &= np.isnan(words)
    values[values == FILL_VALUE] = np.nan
    coded = np.isin(values, _NOT_SURVEYED)
    if coded.any() and response_kind(values[~coded]) != "continuous":
        values[coded] = np.nan
    return values, unreadable


def is_finding(cell: str) -> bool:
    """Whether a cell is a count, or a word for presence or absence."""
    word = columns.folded(cell) or cell
    return (
        word in _MEANING
        or word in _OPPOSITES
        or bool(re.fullmatch(r" *(-1|\d{1,4})([.,]0*)? *", cell))
    )


def is_miscoded(values: Floats) -> bool:
    """Whether two classes are written 1 and -1, or 1 and 2, where either may be the presence."""
    ones = values == 1
    others = values[~ones & ~np.isnan(values)]
    return bool(ones.any() and len(others) and ((others == -1).all() or (others == 2).all()))


def read_responses(table: Table, column: str) -> Floats:
    """A column of responses, NaN where there is none. An unknown word is an error."""
    values, unreadable = try_responses(table, column)
    are_amounts = np.nanmax(values, initial=0) > 1
    if unreadable.any():
        raise table.not_a_number(column, unreadable, *[] if are_amounts else [_UNKNOWN_WORD])
    if are_amounts:  # a tick among them, such as eBird's X, says present but not how many
        values[(values == 1) & table.try_numbers(column)[1]] = np.nan
    return values


def read_matrix(table: Table, wanted: list[str], gaps: bool) -> Floats:
    """Several columns. In a file that never writes a zero, blanks are zeros, unless `gaps`."""
    found = np.column_stack([read_responses(table, column) for column in wanted])
    if table.path is not None and not (gaps or (found == 0).any()):
        for position in np.flatnonzero(np.isnan(found).any(axis=0)):
            blank = table.each(wanted[position], lambda label: label in {*_DASHES, "."}, True)
            found[blank, position] = 0
    return found


def response_kind(values: Floats) -> str:
    """ "presence" (nothing but ones), "binary", "count" or "continuous"."""
    known = values[~np.isnan(values)]
    if (known == 1).all():
        return "presence"
    if ((known == 0) | (known == 1)).all():
        return "binary"
    return "count" if ((known >= 0) & (known % 1 == 0)).all() else "continuous"


def status_columns(table: Table, predictors: Iterable[str] = ()) -> list[str]:
    """The columns that could say that a row is an absence, but for `predictors` such as Pb."""
    usual = {*columns.STATUS, *columns.PRESENCE, *columns.ABSENCE, *columns.ABUNDANCE}
    usual |= {*_MAYBE_STATUS, "response"}
    others = set(predictors).intersection(_ALSO_PREDICTORS)
    named = (name for name in table.header if columns.heading_key(name) in usual)
    return [name for name in named if columns.folded(name) not in others]


def read_status(table: Table, candidates: list[str]) -> Status:
    """Which rows say that they are presences, and which absences. A row may say both."""
    present, absent = np.zeros((2, len(table)), dtype=bool)
    unanswered, used = {}, []
    for column in candidates:
        role = columns.heading_key(column)
        values, unreadable = try_responses(table, column)
        if role in columns.ABUNDANCE:
            if unreadable.any():  # a grade or a remark says that some were there
                values[unreadable | table.text(column).isin(["A", "F"])] = 1
                values[table.each(column, lambda label: bool(re.fullmatch(_NOUGHT, label)))] = 0
        elif role in columns.ABSENCE:
            values = 1 - np.where(values > 1, np.nan, values)
        elif not _says_presence(table, column, values, unreadable):
            continue
        elif unreadable.any():
            raise table.fault(column, unreadable, _UNKNOWN_WORD)
        elif role in (*columns.STATUS, *_MAYBE_STATUS):
            # An empty status is a presence, as in GBIF's files, so `None` must not pass for one.
            written = table.each(column, lambda label: label.casefold() not in _NULLS)
            if (vague := written & np.isnan(values)).any():
                raise table.fault(column, vague, _UNKNOWN_WORD)
        else:
            unanswered[column] = np.isnan(values)
            absent |= values < 0
        present |= values > 0
        absent |= values == 0
        used += [column] * (not np.isnan(values).all())
    unanswered = {column: blank & ~(present | absent) for column, blank in unanswered.items()}
    return Status(present, absent, unanswered, used)


def of_darwin_core(candidates: list[str]) -> list[str]:
    """Darwin Core's own column of status, which a count may contradict."""
    return [column for column in candidates if columns.heading_key(column) in columns.STATUS]


def in_words(table: Table, column: str) -> bool:
    """Whether a column spells out presence or absence."""
    if parsing.holds_numbers(table[column]):
        return False
    return not (_PRESENT | _ABSENT).isdisjoint(map(columns.folded, table.text(column).categories))


def _says_presence(table: Table, column: str, values: Floats, unreadable: Mask) -> bool:
    """`status` may be a Red List category, and `observed` a date: the cells must bear it out."""
    role = columns.heading_key(column)
    only_ticks = np.isin(values[~np.isnan(values)], (0, 1)).all() and not np.isnan(values).all()
    if role in _MAYBE_STATUS:
        mostly = (values == 0).any() and (values == 1).any() and unreadable.mean() < 0.5
        in_ticks = only_ticks and (mostly or not unreadable.any())
        return bool(in_ticks or in_words(table, column))
    if is_miscoded(values) and np.nanmax(values) == 2:
        return False
    if role in _ALSO_PREDICTORS:
        return bool(only_ticks)
    unmistakable = role.startswith(("presen", "detected", *columns.STATUS)) and unreadable.any()
    return bool(unmistakable or not np.isnan(values).all())
