"""Which columns name species, and which hold what was found of them."""

import re
from collections.abc import Collection
from itertools import combinations

import numpy as np
import pandas as pd

from sympatry.core.errors import Choice, InputError, listing
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.tables import Table, is_unnamed
from sympatry.data.records import names, responses

MANY = 0.1  # the share of zeros, or of blanks, that is no accident

_OF_SITES = re.compile(
    r"index|rows?|x1|group|fold|block|split|train(?:ing)?|test|weight|effort|visit|rep|replicate"
    r"|season|hours?|minutes?|sex|age|elev(?:ation)?|depth|alt(?:itude)?|slope|aspect|area|verified"
    r"|checked|valid(?:ated)?|native|bio\d+|country|region|habitat|source|town|village"
    r"|place(?:name)?|countrycode|stateprovince|quadrant|(?:life)?stage|landcover|subspecies"
)
_TALLY = re.compile(
    r"(?:grand|row)?totals?|sum|total(?:abundance|count|cover)|(?:species)?richness|no|males?"
    r"|females?|adults?|juveniles?"
)
_LABELS = {*columns.SITE, *columns.DATE, *columns.YEAR, *columns.MONTH, *columns.REMARKS, "day"}
_IDENTIFIER = re.compile(r".*(?:[ _.](?i:id)|[a-z]I[Dd])|(?i:[fu]|object|grid|cell|point)(?i:id)")
_HINT = re.compile(r"(?i)pres(?!s|erv)|abse|pr.?ab|detect")
# How a word for one of two findings starts, and how most of Europe says no.
_SIDE = re.compile(r"pres(?:en|$)|absen|pos(?:itiv|$)|neg(?:ativ|$)|occurrence|bg$|available$")
_NO = re.compile("n[eiou][eijm]?|нет?|ні")
_LONGEST_NEGATION = 6  # letters, as in "nicht" or "keine"
_CODE = re.compile(r"(?i)(?:sp|spp|species)[ _.]?\w{1,3}")


def name_columns(table: Table, named: str | None) -> list[str]:
    """The column of species names, after the genus's column if the names may be split in two."""
    column = table.find(columns.SPECIES, named) or table.find(["specificepithet", "epithet"])
    if column is None:
        return []
    genus, is_gbif = table.find(["genus"]), table.find(["gbifid"])
    return [genus, column] if genus and genus != column and not is_gbif else [column]


def unusual_name_column(table: Table, candidates: list[str]) -> list[str]:
    """A column of scientific names under any heading."""
    candidates = [column for column in candidates if not _describes_sites(column)]
    table.load(candidates)
    for column in (c for c in candidates if not _shows_numbers(table, c)):
        labels = table.text(column).categories
        labels = labels[:: 1 + len(labels) // 200]
        if len(labels) and np.mean([names.is_scientific(label) for label in labels]) > 0.6:
            return [column]
    return []


def read_species(table: Table, naming: list[str], exact: bool) -> pd.Categorical:
    """Each row's species, under one spelling unless `exact`."""
    text = table.text(naming[-1])
    if len(naming) == 2 and any(label[0].islower() for label in text.categories):
        genus = table.text(naming[0])
        codes, pairs = pd.MultiIndex.from_arrays([genus, text]).factorize()
        text = parsing.relabel(codes, [_binomial(*pair) for pair in pairs])
    counts = text.value_counts().to_dict()
    named = {label: n for label, n in counts.items() if parsing.is_value(label)}
    if not exact and any(" " in label or "_" in label for label in named):
        # Among scientific names NA is a gap, but among codes and nicknames it may be one of them.
        is_code = "NA" in counts and 2 * sum(map(names.is_scientific, named)) < len(named)
        counts = named | ({"NA": counts["NA"]} if is_code else {})
    if not counts:
        raise InputError(
            f"The species column {naming[-1]!r} of {table.name} is empty. Fill or remove it."
        )
    merged = {label: label for label in counts} if exact else names.merged_spellings(counts)
    return parsing.relabel(text.codes, [merged.get(label) for label in text.categories])


def _binomial(genus: object, epithet: object) -> object:
    if not isinstance(epithet, str) or not parsing.is_value(epithet):
        return None
    is_whole = not isinstance(genus, str) or epithet.casefold().startswith(f"{genus.casefold()} ")
    return epithet if is_whole else f"{genus} {epithet}"


def file_species(table: Table) -> str:
    """The name of the one species in a table that gives none."""
    if table.path is None:
        return "species"
    suffixes = (
        r"(?i)(?:\.(?:[ct]sv|txt|tab|xls[xmb]?|ods|parquet|gpkg|shp|(?:geo)?json|zip|[gx]z|bz2))+$"
    )
    return re.sub(suffixes, "", table.name) or "species"


def possible_species(table: Table, candidates: list[str]) -> list[str]:
    """The columns of a wide table that are not places, dates, remarks, totals or prose."""
    places = set()
    for axes in ((columns.LONGITUDE, columns.LATITUDE), (columns.EASTING, columns.NORTHING)):
        pair = {columns.find_axis(candidates, aliases) for aliases in axes}
        if None not in pair and not (pair == {"X", "Y"} and "Z" in candidates):
            places |= pair
    candidates = [
        column
        for column in candidates
        if not (column in places or _describes_sites(column))
        and not _TALLY.fullmatch(columns.heading_key(column))
    ]
    table.load(candidates)

    def is_prose(column: str) -> bool:
        if _shows_numbers(table, column):
            return False
        values, unreadable = responses.try_responses(table, column)
        words = np.isnan(values).all() and unreadable.any()
        return bool(words and max(map(len, table.text(column).categories)) > 3)

    return [column for column in candidates if not is_prose(column)]


def wide_columns(table: Table, candidates: list[str]) -> list[str]:
    """The columns that are evidently one species each. If they only might be, that is an error."""
    possible = possible_species(table, [c for c in candidates if c.lower() != "z"])
    kinds = {column: kind for column in possible if (kind := _kind(table, column))}
    likely = [column for column, kind in kinds.items() if kind in ("presence", "binary", "count")]
    ticks = [column for column in likely if kinds[column] != "count"]
    named = list(filter(_is_named_like_a_species, kinds))
    are_measured = all(kinds[column] == "continuous" for column in kinds.keys() - named)
    if are_measured and (len(likely) > 1 or ticks == [*kinds]):
        return named
    if len(likely) < 2 and not {*likely} & {*named} and [*kinds.values()] != ["presence"]:
        return []
    if len(likely) > 1 and 2 * len(likely) > len(kinds) and likely in (ticks, [*kinds]):
        return likely
    offered = named if len(named) > 1 else likely
    raise InputError(
        f"{table.name} has no column of species names, and {listing(offered)} could be species. "
        "If so, list their columns as species = [...]. If one is the response of a single species, "
        "name it as response. If every row is a presence, set presence_only = true.",
        key="species",
        choices=[Choice("Each is a species", {"species": offered}), *answers(likely)],
    )


def worth_judging(table: Table, unclaimed: list[str], are_presences: bool = False) -> list[str]:
    """The columns that their first cells don't show to be keys, prose or measurements.

    Where the table itself says that its rows `are_presences`, its flags are only flags.
    """

    def is_worth(column: str) -> bool:
        cells = [cell for cell in table.preview(column) if parsing.is_value(cell)]
        fits = 2 * sum(map(responses.is_finding, cells)) >= len(cells)
        is_hinted = not are_presences or _HINT.search(" ".join([column, *cells]))
        return bool(is_hinted) and (fits or _is_amount(column) or len(set(cells)) <= 3)

    return list(filter(is_worth, unclaimed))


def possible_responses(table: Table, candidates: list[str]) -> list[str]:
    """The columns that look as if they tell presences from absences, the likeliest first."""
    table.load(candidates)

    def is_suspect(column: str) -> bool:
        values = responses.try_responses(table, column)[0]
        if responses.is_miscoded(values):  # 1 and 2 are as often visits or sexes
            is_hinted = _HINT.search(column) or columns.heading_key(column) in columns.PRESENCE
            return bool(is_hinted or (np.nanmin(values) < 0 and not _describes_sites(column)))
        if (kind := _kind(table, column)) not in ("binary", "count", "amount"):
            is_text = not (parsing.holds_numbers(table[column]) or _is_label(column))
            return is_text and _is_flag(column, table.text(column).categories)
        measures_sites = _describes_sites(column) or _OF_SITES.fullmatch(columns.first_word(column))
        is_exempt = _is_label(column) if kind == "binary" else measures_sites
        has_finds = bool((values > 0).any())
        return responses.in_words(table, column) or (has_finds and not is_exempt)

    suspects = filter(is_suspect, candidates)
    return sorted(suspects, key=lambda column: not _HINT.search(column))


def question(table: Table, suspects: list[str], problem: str) -> InputError:
    """The error that asks whether a column is the response."""
    return InputError(
        f"In {table.name}, the column{'s' * (len(suspects) > 1)} {listing(suspects)} {problem}. "
        f"To model both, set response = {suspects[0]!r} (with fit, --response). If the rows are "
        "presences, set presence_only = true (with fit, --presence-only).",
        key="response",
        choices=answers(suspects),
    )


def answers(suspects: list[str]) -> list[Choice]:
    each = [Choice(f"{column!r} is the response", {"response": column}) for column in suspects[:12]]
    return [*each, Choice("The rows are presences", {"presence_only": True})]


def _kind(table: Table, column: str) -> str | None:
    """A column's kind of response. Whole numbers that don't look like findings are "other"."""
    values, unreadable = responses.try_responses(table, column)
    known = values[~np.isnan(values)]
    if len(known) <= unreadable.sum():
        return None
    kind, zeros, has_gaps = responses.response_kind(known), known == 0, len(known) < len(values)
    is_named = _is_named_like_a_species(column)
    if kind == "continuous" and _is_amount(column):
        return "amount" if zeros.mean() >= MANY else kind
    looks_it = {
        "presence": is_named or has_gaps,
        "count": (zeros.mean() >= MANY or (is_named and (has_gaps or zeros.any())))
        and (is_named or not (np.diff(known) == 1).all()),  # row numbers may start at 0
    }
    return kind if looks_it.get(kind, True) else "other"


def _is_flag(column: str, labels: Collection[str]) -> bool:
    """Whether a column's few words may say yes and no, in any language."""
    if not 2 <= len(labels) <= 3 or len(words := set(map(columns.folded, labels))) < 2:
        return False
    if any(map(_SIDE.match, words)):
        return True
    if _describes_sites(column):
        return False
    # One word alone repeats the heading, as "obecny" does under "obecność", or is a bare no.
    start = columns.heading_key(column)[:5]
    echoes = [own for own in labels if start[4:] and columns.folded(own).startswith(start)]
    if (len(echoes) == 1 and echoes[0].isalpha()) or any(map(_NO.fullmatch, words)):
        return True
    return any(_are_opposed(*pair) for pair in combinations(labels, 2))


def _are_opposed(one: str, other: str) -> bool:
    """Whether two labels differ only in a short start: caught, not caught; aanwezig, afwezig."""
    shorter, longer = sorted(map(columns.folded, (one, other)), key=len)
    stem = parsing.shared_ending([shorter, longer])
    if not stem.isalpha() or _OF_SITES.fullmatch(stem) or _TALLY.fullmatch(stem):  # male, female
        return False
    is_negated = stem == shorter != longer and len(stem) > 1
    are_akin = len(stem) > 4 and (one + other).isalpha() and shorter != longer
    return (is_negated or are_akin) and len(longer) - len(stem) <= _LONGEST_NEGATION


def _shows_numbers(table: Table, column: str) -> bool:
    return parsing.holds_numbers(table[column]) or any(map(str.isdecimal, table.preview(column)))


def _is_amount(column: str) -> bool:
    return not {columns.heading_key(column), columns.first_word(column)}.isdisjoint(columns.AMOUNT)


def _is_label(column: str) -> bool:
    is_usual = columns.heading_key(column) in _LABELS
    return bool(is_usual or is_unnamed(column) or _IDENTIFIER.fullmatch(column))


def _describes_sites(column: str) -> bool:
    is_code = column.isupper() and len(column) <= 4  # REP or AGE may well be a species
    return _is_label(column) or bool(
        _OF_SITES.fullmatch(columns.heading_key(column)) and not is_code
    )


def _is_named_like_a_species(column: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?:\.(?=[a-z])|(?=[A-Z]))", " ", column)
    return bool(_CODE.fullmatch(column)) or (
        column[0].isupper() and names.is_scientific(spaced.capitalize())
    )
