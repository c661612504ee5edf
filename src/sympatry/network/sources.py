"""Edges from what is known of a community, and learned edges held against them."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError, listing, require_choice, suggestion
from sympatry.network.edges import MAX_EDGES, checked_cells, tidy_edges

_NO_EFFECT = ("", "0", "0.0", "•", "·", ".", "*")

# A GloBI type whose source depends on its target: its inverse, then the sign of the target's
# effect on the source (bottom-up) and of the source's effect on the target (top-down).
_GLOBI_TYPES = {
    "eats": ("eatenBy", 1, -1),
    "preysOn": ("preyedUponBy", 1, -1),
    "kills": ("killedBy", 0, -1),
    "parasiteOf": ("hasParasite", 1, -1),
    "ectoparasiteOf": ("hasEctoparasite", 1, -1),
    "endoparasiteOf": ("hasEndoparasite", 1, -1),
    "parasitoidOf": ("hasParasitoid", 1, -1),
    "pathogenOf": ("hasPathogen", 1, -1),
    "hasHost": ("hostOf", 1, 0),
    "hasVector": ("vectorOf", 1, 0),
    "pollinates": ("pollinatedBy", 1, 1),
    "visitsFlowersOf": ("flowersVisitedBy", 1, 1),
    "dispersalVectorOf": ("hasDispersalVector", 1, 1),
    "mutualistOf": (None, 1, 1),
    "symbiontOf": (None, 1, 0),
    "commensalistOf": (None, 1, 0),
}
_GLOBI_COLUMNS = {
    "source": ("sourceTaxonName", "source_taxon_name"),
    "type": ("interactionTypeName", "interaction_type", "interaction_type_name"),
    "target": ("targetTaxonName", "target_taxon_name"),
}


def edges_from_groups(
    interactions: pd.DataFrame, groups: "Mapping[Hashable, Hashable] | pd.Series"
) -> pd.DataFrame:
    """Join every species of one functional group to every species of the groups it affects.

    `interactions` is a square table of signs, the effect of each row's group on each column's,
    or an edge list between groups. `groups` gives each species' group.
    """
    members = pd.Series(groups, dtype=object).dropna().astype(str).str.strip()
    members = members.rename_axis("species").reset_index(name="group").drop_duplicates()
    if (twice := members["species"].duplicated()).any():
        raise InputError(f"{listing(members['species'][twice])} is in more than one group.")
    links = _group_links(interactions, members["group"].unique())
    sizes = members["group"].value_counts()
    if (count := (links["parent"].map(sizes) * links["child"].map(sizes)).sum()) > MAX_EDGES:
        raise InputError(f"These groups make {count:,.0f} edges, and the limit is {MAX_EDGES:,}.")
    edges = links.rename(columns={"parent": "parent_group", "child": "child_group"})
    for end in ("parent", "child"):
        edges = edges.merge(members.set_axis([end, f"{end}_group"], axis=1))
    return tidy_edges(edges[edges["parent"] != edges["child"]])


def _group_links(interactions: pd.DataFrame, groups: Iterable[str]) -> pd.DataFrame:
    if "parent" in (str(column).strip().casefold() for column in interactions.columns):
        links = checked_cells(interactions).astype({"parent": str, "child": str})
        for group in pd.concat([links["parent"], links["child"]]).unique():
            if group not in groups:
                raise InputError(
                    f"No species is in the group {group!r}. {suggestion(group, groups)}"
                )
        return links
    if pd.api.types.is_integer_dtype(interactions.index):
        interactions = interactions.set_index(interactions.columns[0])
    rows, columns = (axis.astype(str).str.strip() for axis in interactions.axes)
    known = [*rows, *columns]
    for group in groups:
        if group not in known:
            raise InputError(
                f"The table of interactions has no group {group!r}. {suggestion(group, known)}"
            )
    cells = pd.Series(
        interactions.to_numpy().ravel(),
        pd.MultiIndex.from_product([rows, columns], names=["parent", "child"]),
    )
    signs = cells.astype("string").fillna("").str.strip()
    signs = signs[~signs.isin(_NO_EFFECT)]
    return checked_cells(signs.reset_index(name="sign"), lambda row: " on ".join(signs.index[row]))


def edges_from_globi(
    table: pd.DataFrame, species: Iterable[str], direction: str = "bottom-up"
) -> pd.DataFrame:
    """Edges among these species from a GloBI export, with their number of rows as `evidence`.

    A network can hold only one side of an interaction. "bottom-up" keeps the effect of food and
    hosts on their users, and "top-down" the reverse. A subspecies counts as its species. Rows
    that give no edge are counted by reason in the result's `attrs["left_out"]`.
    """
    require_choice("direction", direction, ("bottom-up", "top-down"))
    rows = table[globi_columns(table.columns)].set_axis(list(_GLOBI_COLUMNS), axis=1)
    rows = rows.astype("string").fillna("").reset_index(drop=True)
    by_name = {_plain(name): name for name in species}
    source, target = (_matched(rows[end], by_name) for end in ("source", "target"))
    effects = _globi_effects(direction)
    kind = rows["type"].str.replace(r"[\s_]", "", regex=True).str.casefold()
    sign = kind.map({name: sign for name, (_, sign) in effects.items()})
    forward = kind.isin([name for name, (forward, _) in effects.items() if forward])
    reasons = pd.Series("", index=rows.index, dtype=object)
    reasons[sign.isna()] = "the type " + rows["type"][sign.isna()] + " has no known sign"
    reasons[source == target] = "within one species"
    reasons[source.isna() | target.isna()] = "another taxon"
    links = pd.DataFrame(
        {"parent": source.where(forward, target), "child": target.where(forward, source)}
    ).assign(sign=sign, interaction=rows["type"])[reasons == ""]
    by_pair = links.groupby(["parent", "child"])
    reasons[links.index[by_pair["sign"].transform("sum") == 0]] = "as many rows say the opposite"
    edges = by_pair.agg(
        balance=("sign", "sum"),
        interaction=("interaction", lambda own: ", ".join(sorted(set(own)))),
    ).reset_index()
    balance = edges.pop("balance").astype(int)
    edges = tidy_edges(edges.assign(sign=np.sign(balance), evidence=balance.abs())[balance != 0])
    edges.attrs["left_out"] = reasons[reasons != ""].value_counts().to_dict()
    return edges


def globi_columns(header: Iterable[str]) -> list[str]:
    """Which columns hold the source, the type and the target: all that need be read."""
    found, header = [], list(header)
    for names in _GLOBI_COLUMNS.values():
        if not (present := [name for name in names if name in header]):
            raise InputError(
                f"A GloBI export needs the column {names[0]!r} or {names[1]!r}. "
                + suggestion(names[0], header)
            )
        found.append(present[0])
    return found


def _globi_effects(direction: str) -> dict[str, tuple[bool, int]]:
    """For each type: whether the edge runs from source to target, and its sign."""
    effects = {}
    for name, (inverse, up, down) in _GLOBI_TYPES.items():
        forward = not up or (direction == "top-down" and bool(down))
        effects[name.casefold()] = forward, down if forward else up
        if inverse:
            effects[inverse.casefold()] = not forward, down if forward else up
    return effects


def _plain(name: str) -> tuple[str, ...]:
    return tuple(name.replace("_", " ").casefold().split())


def _matched(taxa: pd.Series, by_name: Mapping[tuple[str, ...], str]) -> pd.Series:
    words = {taxon: _plain(taxon) for taxon in taxa.unique()}
    names = {t: by_name.get(w, by_name.get(w[:2])) for t, w in words.items()}
    return taxa.astype(object).map(names).astype(object)


def compare_edges(learned: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Each learned edge with its `verdict`, in the light of known interactions.

    An edge is "matched" or "contradicted" by a known one from the same parent to the same child.
    Without one, a positive edge is put down to "shared habitat" and a negative one to "separate
    habitats". `known_reverse` is the sign of a known effect of the child on the parent, or 0.
    """
    edges = tidy_edges(learned)
    signs = tidy_edges(known).set_index(["parent", "child"])["sign"].to_dict()
    pairs = list(zip(edges["parent"], edges["child"], strict=True))
    edges["known"] = np.array([signs.get(pair, 0) for pair in pairs], dtype=int)
    edges["known_reverse"] = np.array([signs.get(pair[::-1], 0) for pair in pairs], dtype=int)
    agreement = edges["sign"] * edges["known"]
    edges["verdict"] = np.select(
        [agreement > 0, agreement < 0, edges["sign"] > 0],
        ["matched", "contradicted", "shared habitat"],
        "separate habitats",
    )
    return edges
