"""Reading the survey: species and conditions, joined by site name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.analysis.predictor_species.joint import JointFits
from sympatry.analysis.predictor_species.places import place_columns, places_in, with_places
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import Integers, Sites, training_size
from sympatry.core.errors import InputError, listing, require_choice, suggestion
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.core.wording import count
from sympatry.data.community import read_community, read_conditions
from sympatry.data.formats import columns
from sympatry.data.formats.tables import Table, TableSource, is_unnamed
from sympatry.formula import Design, as_frame, formula_variables
from sympatry.network.edges import MAX_SPECIES

GivenTable: TypeAlias = TableSource | pd.Series | NDArray[np.generic]

MIN_TRAINING_SITES = 4
MIN_TEST_SITES = 2
LEAST_CURVED_VALUES = 5
MAX_SCORES = 20_000_000  # splits × species
MAX_VALUES = 50_000_000  # sites × species


@dataclass(frozen=True, eq=False)
class NewSites:
    """Other sites: conditions (sites, terms), and 1, 0 or NaN for each (site, species).

    `table` is as that of `Sites`.
    """

    names: pd.Index
    conditions: Floats
    table: pd.DataFrame
    seen: Floats


@storable("analysis.Census", upgrades=[added(places=None, curves=False, blocks=0)])
@dataclass(frozen=True, eq=False)
class Census:
    """Abundance (sites × species) and conditions, on the same sites in the order of their names.

    `places` has the columns x and y, or lon and lat. `blocks` is 0 for random splits.
    """

    abundance: pd.DataFrame
    environment: pd.DataFrame
    design: Design
    precedence: Integers
    places: pd.DataFrame | None
    curves: bool
    blocks: int

    @property
    def species(self) -> list[str]:
        return self.abundance.columns.tolist()

    @cached_property
    def _sites(self) -> Sites:
        conditions = np.ascontiguousarray(self.design.matrix(self.environment))
        curvable = tuple(
            self.design.columns.index(name)
            for name in self.design.plain_numbers
            if self.curves and self.environment[name].nunique() >= LEAST_CURVED_VALUES
        )
        table = with_places(self.environment[self.design.variables], self.places)
        abundance = self.abundance.to_numpy(np.float64)
        return Sites(conditions, abundance, self.precedence, curvable, table, self.blocks)

    @cached_property
    def _joint_fits(self) -> JointFits:
        return JointFits(self._sites)

    def joint_fits(self) -> JointFits:
        return self._joint_fits

    def arrays(self) -> Sites:
        return self._sites

    def target_numbers(self, targets: Iterable[str] | str) -> Integers:
        numbers = self.numbers(targets, "targets")
        if not len(numbers):
            raise InputError("Name at least one target species.")
        occupied = (self.abundance.iloc[:, numbers] > 0).sum()
        if len(few := occupied.index[~occupied.between(2, len(self.abundance) - 2)]):
            raise InputError(
                f"Nothing can be learnt about {listing(few)}: a target must be present at two "
                "sites or more, and absent from two."
            )
        return numbers

    def new_sites(self, environment: GivenTable, observed: GivenTable | None) -> NewSites:
        classes = self.environment[self.design.variables].select_dtypes("category")
        conditions = read_conditions(as_source(environment), list(classes)).sort_index()
        gaps = conditions.filter(self.design.variables).isna()
        if gaps.any(axis=None):
            raise InputError(
                f"The new sites {listing(gaps.index[gaps.any(axis=1)])} have no value of "
                f"{listing(gaps.columns[gaps.any()])}. Fill it in, or leave them out."
            )
        for name, surveyed in classes.items():
            known = {str(level): level for level in surveyed.unique()}
            for level in conditions[name].unique():
                require_choice(f"{name} class", str(level), known)
            conditions[name] = conditions[name].astype(str).map(known)
        seen = np.full((len(conditions), len(self.species)), np.nan)
        if observed is not None:
            table = read_community(as_source(observed), gaps=True)
            if len(strays := table.index.difference(conditions.index)):
                raise InputError(f"The new sites {listing(strays)} have species but no conditions.")
            recorded = self.numbers(table.columns, "the new survey")
            seen[:, recorded] = np.sign(table.reindex(conditions.index))
        matrix, places = self.design.matrix(conditions), places_in(conditions)
        if places is not None and (self.places is None or list(places) != list(self.places)):
            places = None
        table = with_places(conditions[self.design.variables], places)
        return NewSites(conditions.index, matrix, table, seen)

    def numbers(self, names: Iterable[object] | str, what: str) -> Integers:
        """The columns of some species, or an error that offers the nearest name."""
        return _positions(names, self.species, what)


def read_census(
    abundance: GivenTable,
    environment: GivenTable,
    settings: Settings,
    places: GivenTable | None = None,
) -> tuple[Census, list[str], list[str]]:
    """The joined tables, and statements of the sites and of the species that cannot take part."""
    community = read_community(as_source(abundance))
    conditions = read_conditions(as_source(environment), settings.categorical)
    coordinates, place_notes = _coordinates(conditions, places, settings)
    if settings.formula is not None:
        named = formula_variables(settings.formula, list(conditions))
        conditions = conditions[named] if set(named) <= set(conditions) else conditions
    elif place_notes:
        conditions = conditions.drop(columns=list(place_columns(conditions)))
    joined = conditions
    if coordinates is not None:
        joined = conditions.assign(coordinates=coordinates.sum(axis=1, skipna=False))
    shared, notes = _shared_sites(community, joined, isinstance(environment, pd.DataFrame))
    community, conditions = community.loc[shared], conditions.loc[shared]
    coordinates = None if coordinates is None else coordinates.loc[shared]
    _check_size(community, settings)
    design = Design(settings.formula).fit(conditions)
    if not design.intercept:
        raise InputError(f"The formula {settings.formula!r} must keep its intercept.")
    precedence = _precedence(community.columns.tolist(), settings.direction)
    species_notes = _set_aside(as_source(abundance), community.columns) + _scarce(community)
    is_spatial = settings.split == "spatial" or (settings.split == "auto" and settings.nested)
    blocks = settings.blocks if is_spatial and coordinates is not None else 0
    census = Census(community, conditions, design, precedence, coordinates, settings.curved, blocks)
    return census, notes, place_notes + species_notes


def _coordinates(
    conditions: pd.DataFrame, places: GivenTable | None, settings: Settings
) -> tuple[pd.DataFrame | None, list[str]]:
    """The sites' places, with a note if columns of the conditions serve only as those."""
    source = conditions if places is None else read_conditions(as_source(places))
    if (found := places_in(source)) is None:
        if places is not None or settings.split == "spatial":
            raise InputError(
                "The sites have no places. Give the conditions, or a table of places, numeric "
                f"columns headed longitude and latitude, or x and y. It has {listing(source)}."
            )
        return None, []
    if places is not None and found.index.intersection(conditions.index).empty:
        raise InputError(
            f"The places name none of the sites: they have {listing(found.index, 3)}, and the "
            f"conditions {listing(conditions.index, 3)}. Give both a column named 'site'."
        )
    named = place_columns(conditions)
    if not (settings.nested and settings.formula is None and 0 < len(named) < conditions.shape[1]):
        return found, []
    note = f"Taken as places, not as conditions: {listing(named)}. A formula can name them."
    return found, [note]


def as_source(table: GivenTable) -> TableSource:
    """An array or a Series as a table. A DataFrame or a path stays as it is."""
    if isinstance(table, pd.Series):
        return table.to_frame(table.name or "value")
    return as_frame(table) if isinstance(table, np.ndarray) else table


def _set_aside(source: TableSource, species: pd.Index) -> list[str]:
    """A statement of the columns of a wide table that were taken to describe its sites."""
    table = Table(source)
    taken = {*species, table.find(columns.SITE)}
    others = [name for name in table.header if name not in taken and not is_unnamed(name)]
    is_wide = species.isin(table.header).all()
    return [f"Columns not taken as species: {listing(others)}."] if is_wide and others else []


def _shared_sites(
    community: pd.DataFrame, conditions: pd.DataFrame, in_frame: bool
) -> tuple[pd.Index, list[str]]:
    shared = community.index.intersection(conditions.index).sort_values()
    if shared.empty:
        raise InputError(
            "The species table and the conditions share no site name: one has "
            f"{listing(community.index, 3)}, and the other {listing(conditions.index, 3)}. "
            "Give both a column named 'site'."
        )
    gaps = conditions.loc[shared].isna()
    incomplete = shared[gaps.any(axis=1)]
    reasons = {
        "missing from the table of conditions": community.index.difference(shared),
        "missing from the species table (list an empty site with a 0)": conditions.index.difference(
            shared
        ),
        f"with no value of {listing(gaps.columns[gaps.any()])}": incomplete,
    }
    notes = [
        f"Left out {count(len(sites), 'site')} {reason}: {listing(sites)}."
        for reason, sites in reasons.items()
        if len(sites)
    ]
    if in_frame and gaps[conditions.select_dtypes(exclude="number").columns].any(axis=None):
        notes.append(
            "pandas reads a class named 'None' or 'NA' as missing. If that happened, give the "
            "file's path instead of a DataFrame."
        )
    if len(shared) - len(incomplete) < MIN_TRAINING_SITES + MIN_TEST_SITES:
        usable = count(len(shared) - len(incomplete), "site")
        raise InputError(" ".join([f"Only {usable} can be used, which is too few.", *notes]))
    return shared.difference(incomplete), notes


def _check_size(community: pd.DataFrame, settings: Settings) -> None:
    sites, species = community.shape
    if not 2 <= species <= MAX_SPECIES or community.size > MAX_VALUES:
        raise InputError(
            f"The table has {count(species, 'species')} at {sites:,} sites. The analysis takes "
            f"from 2 to {MAX_SPECIES:,} species, and up to {MAX_VALUES:,} values."
        )
    if settings.splits * species > MAX_SCORES:
        raise InputError(
            f"With {species:,} species, splits can be at most {MAX_SCORES // species:,}."
        )
    for fraction in (*settings.train_fractions, settings.group_fraction):
        training = training_size(fraction, sites)
        if training < MIN_TRAINING_SITES or sites - training < MIN_TEST_SITES:
            raise InputError(
                f"A training share of {fraction:g} leaves {training} of the {sites} sites to fit "
                f"and {sites - training} to test, but at least {MIN_TRAINING_SITES} and "
                f"{MIN_TEST_SITES} are needed. Change train_fractions, or add sites."
            )


def _scarce(community: pd.DataFrame) -> list[str]:
    occupied, sites = (community > 0).sum(), len(community)
    reasons = {
        "Found nowhere": occupied == 0,
        "Found everywhere": occupied == sites,
        "Present, or absent, at only one site": occupied.isin([1, sites - 1]),
    }
    if sum(mask.sum() for mask in reasons.values()) == len(occupied):
        raise InputError(
            "No species is both present at two sites and absent from two, so no prediction can "
            "be tested. Check that absences are written as 0."
        )
    return [
        f"{reason}, so given no score: {listing(occupied.index[mask])}."
        for reason, mask in reasons.items()
        if mask.any()
    ]


def _precedence(species: list[str], direction: str | Sequence[object]) -> Integers:
    if isinstance(direction, str):
        return np.argsort(np.argsort(species))
    order = _positions(direction, species, "direction")
    if missing := sorted(set(species) - {species[i] for i in order}):
        raise InputError(f"direction must list every species, but lacks {listing(missing)}.")
    return np.argsort(order)


def _positions(names: Iterable[object] | str, species: list[str], what: str) -> Integers:
    wanted = dict.fromkeys(map(str, [names] if isinstance(names, str) else names))
    position = {name: i for i, name in enumerate(species)}
    for name in wanted:
        if name not in position:
            raise InputError(f"Unknown species {name!r} in {what}. {suggestion(name, species)}")
    return np.array([position[name] for name in wanted], dtype=int)
