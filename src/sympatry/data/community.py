"""Community tables, the conditions at their sites, and lists of interactions."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.tables import Table, TableSource, is_unnamed
from sympatry.data.records import names, responses, species_columns

MAX_ABUNDANCES = 100_000_000

_EDGE_COLUMNS = {
    "parent": columns.PARENT,
    "child": columns.CHILD,
    "sign": ("sign", "effect"),
    "strength": ("strength", "weight"),
}


def read_community(
    source: TableSource,
    *,
    gaps: bool = False,
    site: str | None = None,
    response: str | None = None,
    presence_only: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Abundances, with a row per site and a column per species.

    The table has that shape, or is turned on its side, or has a row for each species at each site.
    Empty cells are zeros if the table never writes a zero, and an error if it does. With `gaps`
    they are NaN instead: the species was not looked for. `decimal` is the mark in 1,234.
    In a long table, `response` names the column of abundances, and `presence_only` says that
    every row is a presence.
    """
    table = Table(source, sheet, decimal=decimal)
    header = table.load_all()
    naming = table.find(columns.SPECIES)
    if response or presence_only:
        if not (naming and table.find(columns.SITE, site)):
            raise InputError(
                f"{table.name} lacks a column 'site' or 'species'. Only a long table, which has "
                "both, takes response or presence_only.",
                key="response" if response else "presence_only",
            )
        found = _from_long(table, naming, site, gaps, response, presence_only)
        return found.rename_axis(index="site")
    if naming and not (columns.folded(naming) == "species" or _holds_words(table, naming)):
        naming = None  # a species whose code happens to be ART or SPP
    if naming is None:
        sites, column = _sites(table, source, site)
        return _one_per_species(_abundances(table, [c for c in header if c != column], sites, gaps))
    repeats = pd.Index(table.text(naming)).has_duplicates
    if table.find(columns.SITE, site) and (
        repeats or table.find(columns.AMOUNT) or len(header) <= 3
    ):
        found = _from_long(table, naming, site, gaps)
    else:
        others = [column for column in header if column != naming]
        found = _one_per_species(_abundances(table, others, _labels(table, naming), gaps).T)
    return found.rename_axis(index="site")


def read_conditions(
    source: TableSource,
    categorical: Iterable[str] = (),
    *,
    site: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Conditions, with a row per site. Columns of words, and those named, are categories."""
    table = Table(source, sheet, decimal=decimal)
    header = table.load_all()
    sites, column = _sites(table, source, site)
    classes = set(table.named(categorical).values())
    aside = {
        c
        for c in header
        if is_unnamed(c) or columns.heading_key(c) in {*columns.REMARKS, *columns.DATE}
    }
    wanted = [c for c in header if c != column and c not in aside - classes]
    return pd.DataFrame({c: table.predictor(c, c in classes) for c in wanted}, index=sites)


def read_traits(source: TableSource) -> pd.DataFrame:
    """Traits, with a row per species. Columns of words are categories."""
    return read_conditions(source, site=Table(source).find(columns.SPECIES)).rename_axis("species")


def traits_of(species: Sequence[str], source: TableSource) -> tuple[pd.DataFrame, list[str]]:
    """A row for each of `species`, and a note on those that have none in the table."""
    traits = read_traits(source)
    missing = [name for name in species if name not in traits.index]
    if len(missing) == len(species):
        raise InputError(
            f"The traits name none of the species: they have {listing(traits.index, 3)}, and the "
            f"survey {listing(species, 3)}. Give the traits a column named 'species'."
        )
    notes = [f"No traits were given for {listing(missing)}: typical values stand in."]
    return traits.reindex(species), notes if missing else []


def read_edges(source: TableSource, *, sheet: str | None = None) -> pd.DataFrame:
    """Interactions, indexed by data row: `parent`, `child`, and whatever else the table holds.

    The usual headings become `parent`, `child`, `sign` and `strength`. Cells are text as typed, or
    None, except for signs and strengths that are numbers. Each species is spelt one way.
    """
    table = Table(source, sheet, lambda header: bool(columns.find_column(header, columns.PARENT)))
    edges = {column: _objects(table.text(column)) for column in table.load_all()}
    roles = {}
    for role, aliases in _EDGE_COLUMNS.items():
        needed = f"{role} species" if role in ("parent", "child") else None
        if not (column := columns.find_column(edges, aliases, what=needed, source=table.name)):
            continue
        roles[column] = role
        if not needed:
            numbers = table.try_numbers(column)[0]
            edges[column] = np.where(np.isnan(numbers), edges[column], numbers)
        elif (blank := pd.isna(edges[column])).any():
            raise table.fault(column, blank, f"is empty, but every interaction needs a {role}")
    found = pd.DataFrame(edges, index=table.index, dtype=object).rename(columns=roles)
    ends = pd.concat([found["parent"], found["child"]])
    spelt = names.merged_spellings(ends.value_counts().to_dict())
    return found.assign(parent=found["parent"].map(spelt), child=found["child"].map(spelt))


def _objects(text: pd.Categorical) -> NDArray[np.object_]:
    return parsing.spread(text.codes, text.categories.to_numpy(object), None)


def _holds_words(table: Table, column: str) -> bool:
    return bool(responses.try_responses(table, column)[1].any())


def _sites(table: Table, source: TableSource, named: str | None) -> tuple[pd.Index, str | None]:
    """The sites' names, and the column that they came from. Files are never joined by order."""
    if not len(table):
        raise InputError(f"{table.name} has a header but no sites.")
    column, first = table.find(columns.SITE, named), table.header[0]
    if named is None and table.about.has_row_names:
        column = first
    elif isinstance(source, pd.DataFrame):
        by_index = not (named or table.find(["site"]) or source.index.dtype.kind in "iu")
        if column is None or by_index:
            return pd.Index(source.index.map(str), name="site"), None
    from_r = first == "X" and "Y" not in table.header  # what read.csv calls a file's row names
    if column is None and not (from_r or is_unnamed(first) or _holds_words(table, first)):
        raise InputError(
            f"{table.name} does not name its sites. Its columns are {listing(table.header)}. "
            "Add one headed 'site'."
        )
    return _labels(table, column or first).rename("site"), column or first


def _site_names(table: Table, column: str) -> pd.Categorical:
    text = table.text(column)
    if all(re.fullmatch(r"\d+\.0", label) for label in text.categories):  # once stored as floats
        return parsing.relabel(text.codes, [label[:-2] for label in text.categories])
    return text


def _labels(table: Table, column: str) -> pd.Index:
    labels = pd.Index(_objects(_site_names(table, column)))
    if labels.hasnans:
        raise table.fault(column, labels.isna(), "is empty. Give every row a name")
    if labels.has_duplicates:
        problem = "names an earlier row too. Give each site its own name, in a column headed 'site'"
        raise table.fault(column, labels.duplicated(), problem)
    return labels


def _abundances(table: Table, header: list[str], rows: pd.Index, gaps: bool) -> pd.DataFrame:
    if not (wanted := species_columns.possible_species(table, header)):
        raise InputError(f"{table.name} has no columns of species, only {listing(table.header)}.")
    found = responses.read_matrix(table, wanted, gaps)
    for column, values in zip(wanted, found.T, strict=True):
        _require_amounts(table, column, values, gaps)
    return pd.DataFrame(found, index=rows, columns=wanted)


def _one_per_species(found: pd.DataFrame) -> pd.DataFrame:
    """Columns that spell one name differently add up, unless the table holds only 0 and 1."""
    spelt = names.merged_spellings(dict.fromkeys(found.columns, 1))
    if len(set(spelt.values())) == len(spelt):
        return found
    together = found.T.groupby(spelt, sort=False)
    ticks = responses.response_kind(found.to_numpy()) in ("presence", "binary")
    return (together.max() if ticks else together.sum(min_count=1)).T


def _require_amounts(table: Table, column: str, values: Floats, gaps: bool) -> None:
    if (values < 0).any():
        raise table.fault(column, values < 0, "is negative, which no abundance can be")
    if not gaps and np.isnan(values).any():
        problem = "gives no abundance. Write 0 for an absence, or remove the row"
        raise table.fault(column, np.isnan(values), problem)


def _from_long(
    table: Table,
    naming: str,
    site: str | None,
    gaps: bool,
    response: str | None = None,
    presence_only: bool = False,
) -> pd.DataFrame:
    """A row for each species at each site. Repeats add up, and what isn't listed is absent."""
    where, amount = str(table.find(columns.SITE, site)), table.find(columns.AMOUNT, response)
    said = responses.read_status(table, responses.status_columns(table))
    if not (amount or said.columns or presence_only):
        others = [column for column in table.header if column not in (where, naming)]
        if suspects := species_columns.possible_responses(table, others):
            raise InputError(
                f"In {table.name}, {listing(suspects)} may tell presences from absences. Head the "
                f"column that does 'abundance', or set response = {suspects[0]!r}. If the rows are "
                "presences, set presence_only = true.",
                key="response",
                choices=species_columns.answers(suspects),
            )
    values = responses.read_responses(table, amount) if amount else np.ones(len(table))
    values[said.absent] = 0
    for blank in said.unanswered.values():
        values[blank] = np.nan
    sites, species = _site_names(table, where), table.text(naming)
    _require_amounts(table, amount or naming, values, gaps)
    for column, missing in ((where, sites.isna()), (naming, species.isna())):
        if missing.any():
            raise table.fault(column, missing, "is empty. Give every row its site and its species")
    spelt = names.merged_spellings(species.value_counts().to_dict())
    rows, site_names = pd.factorize(_objects(sites))
    places, species_names = pd.factorize(pd.Series(_objects(species)).map(spelt).to_numpy())
    if len(site_names) * len(species_names) > MAX_ABUNDANCES:
        raise InputError(
            f"{table.name} has {len(site_names):,} sites and {len(species_names):,} species, past "
            f"the limit of {MAX_ABUNDANCES:,} pairs. Check that {where!r} names the sites."
        )
    found = np.full((len(site_names), len(species_names)), np.nan if gaps else 0.0)
    known = ~np.isnan(values)
    listed = rows[known], places[known]
    found[listed] = 0
    (np.add if amount else np.maximum).at(found, listed, values[known])
    return pd.DataFrame(found, index=site_names, columns=species_names)
