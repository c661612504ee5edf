"""From a user's table to one row per record, with the reasons for leaving some out."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import CRS

from sympatry.core.errors import Choice, InputError, listing
from sympatry.core.geo import Floats
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.dates import Dates, read_dates
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table, Values
from sympatry.data.records import cleaning, coordinates, responses, species_columns, visits
from sympatry.data.records.roles import STATUS, Request, Roles, find_roles

MAX_RECORDS = 100_000_000
_COLUMNS = ["row", "species", "x", "y", "response", "time", "precision_m", "group", "reason"]

Faults = list[tuple[Mask, str]]


@dataclass(frozen=True)
class Reading:
    """How a table was read. `roles` has every column, with "" for one that played no part."""

    source: str
    rows: int
    roles: dict[str, str]
    crs: CRS | None  # of the coordinates as they were read
    crs_reason: str
    left_out: dict[str, int] = field(default_factory=dict)  # records, by reason

    @property
    def unused_absences(self) -> str:
        """A caution if the table looks like a survey, but was read as presences; else nothing."""
        count = self.left_out.get(cleaning.ABSENCE, 0)
        if count < species_columns.MANY * self.rows:
            return ""
        marking = [column for column, role in self.roles.items() if role == STATUS]
        return (
            f"{self.source} was read as presence-only, so the {count:,} of its {self.rows:,} rows "
            f"that {listing(marking)} marks as absences were left out. To model presences against "
            f"absences, set response = {marking[0]!r} (with fit, --response)."
        )


class Occurrences(NamedTuple):
    """What `Records` are made of."""

    table: pd.DataFrame
    crs: CRS | None
    kind: str
    has_coordinates: bool
    reading: Reading
    kept: Table
    dates: Dates | None


def read_occurrences(table: Table, asked: Request) -> Occurrences:
    """Read only the columns that matter, in one pass, and let go of each when it is done with."""
    roles = find_roles(table, asked)
    _require_one_unit(table, roles)
    kept = table.part(roles.kept)
    places = coordinates.read_places(table, roles.place, asked.crs, required=not roles.kept)
    if places is not None and coordinates.are_degrees(roles.place, places):
        raise InputError(
            f"The coordinates in {table.name} are degrees, not metres. Leave out the crs, which is "
            "the records' own: they are moved to the layers' system unaided.",
            key="crs",
            choices=[coordinates.IN_DEGREES],
        )
    table.release(roles.place.values())
    dates = read_dates(table, roles.date, asked.day_first, bool(asked.time)) if roles.date else None
    table.release(roles.date.values())
    faults = [*(cleaning.misplaced(places) if places else ()), *cleaning.unfit(table)]
    nothing = np.full(len(table), np.nan)
    record: dict[str, Values] = {
        "row": np.arange(1, len(table) + 1),
        "x": places.x if places else nothing,
        "y": places.y if places else nothing,
        "time": dates.time if dates else nothing,
        "precision_m": cleaning.precision_m(table, places),
        "group": parsing.one_spelling(table.text(roles.group)) if roles.group else _same(table, ""),
    }
    table.release(roles.quality)
    if roles.site or roles.visits:
        _add_sites(table, kept, roles, asked, record, faults)
    if not roles.wide:
        record["species"], unnamed = _species(table, roles, asked)
        record["response"], doubts = _response(table, roles, asked.presence_only)
        faults = [*unnamed, *faults, *doubts]
    record["reason"] = _same(table, "")
    for wrong, reason in faults:
        record["reason"] = cleaning.with_reason(record["reason"], wrong, reason)
    if roles.wide or roles.visits:
        record = _stacked(table, roles, record, asked.day_first)
    unanswered = np.isnan(record["response"])
    record["reason"] = cleaning.with_reason(record["reason"], unanswered, cleaning.NO_RESPONSE)
    kind = (
        responses.response_kind(record["response"]) if roles.wide or roles.responses else "presence"
    )
    kind = "binary" if kind == "presence" and visits.SITE in record else kind
    crs, why = (places.crs, places.crs_reason) if places else (None, "there are no coordinates")
    parts = dict.fromkeys(table.header, "") | roles.by_column()
    reading = Reading(table.name, len(table), parts, crs, why)
    frame = pd.DataFrame(dict.fromkeys(_COLUMNS) | record, copy=False)
    return Occurrences(frame, crs, kind, bool(places), reading, kept, dates)


def _species(table: Table, roles: Roles, asked: Request) -> tuple[pd.Categorical, Faults]:
    if not roles.naming:
        return _same(table, asked.name or species_columns.file_species(table)), []
    species = species_columns.read_species(table, roles.naming, asked.exact_names)
    unnamed = species.isna()
    named_na = unnamed & (unnamed.any() and table.text(roles.naming[-1]) == "NA")
    return species, [(named_na, cleaning.NAMED_NA), (unnamed, cleaning.NO_SPECIES)]


def _stacked(
    table: Table, roles: Roles, record: dict[str, Values], day_first: bool | None
) -> dict[str, Values]:
    """A row for each species at each site, or for each visit. A blank visit was not made."""
    width = len(stacking := roles.wide or roles.visits)
    if len(table) * width > MAX_RECORDS:
        raise InputError(
            f"{table.name} has {len(table):,} sites for {width:,} species, past the limit of "
            f"{MAX_RECORDS:,} records. List fewer columns as species."
        )
    stacked = {column: values.repeat(width) for column, values in record.items()}
    if roles.wide:
        stacked["species"] = parsing.relabel(np.tile(np.arange(width), len(table)), roles.wide)
    stacked["response"] = responses.read_matrix(table, stacking, gaps=not roles.wide).ravel()
    for name, own in roles.per_visit.items():
        each = (visits.visit_values(table, column, day_first) for column in own)
        stacked[visits.OF_VISIT + name] = visits.interleaved(each)
    return stacked


def _add_sites(
    table: Table,
    kept: Table,
    roles: Roles,
    asked: Request,
    record: dict[str, Values],
    faults: Faults,
) -> None:
    """Without a column of sites, each row is a site."""
    if roles.site is None:
        record[visits.SITE] = pd.Categorical(np.arange(1, len(table) + 1))
    else:
        record[visits.SITE] = site = parsing.one_spelling(table.text(roles.site))
        faults.append((site.isna(), cleaning.NO_SITE))
        x, y = np.asarray(record["x"]), np.asarray(record["y"])
        usable = np.isfinite(x + y) & ~np.any([wrong for wrong, _ in faults], axis=0)
        record["x"], record["y"] = visits.at_their_sites(table, roles.site, site, x, y, usable)
    for name in () if asked.keep is True else kept.header:
        values, plain = visits.visit_values(kept, name, asked.day_first), kept.typed(name)
        if not pd.Series(values).equals(pd.Series(plain)):
            record[visits.OF_VISIT + name] = values


def _same(table: Table, label: str) -> pd.Categorical:
    return parsing.relabel(np.zeros(len(table), np.int8), [label])


def _response(table: Table, roles: Roles, presence_only: bool) -> tuple[Floats, Faults]:
    """Each row's response. A row that says it is an absence never becomes a presence."""
    marked = responses.read_status(table, responses.of_darwin_core(roles.status))
    if said := roles.said:
        values = np.where(said.absent, 0.0, 1.0)
        for column, blank in {} if presence_only else said.unanswered.items():
            if blank.mean() > species_columns.MANY:
                problem = f"is empty in {blank.sum():,} rows, which may or may not be presences"
                raise species_columns.question(table, [column], problem)
            values[blank] = np.nan
        conflict = marked.present & said.absent
        return values, [(conflict, cleaning.NONE_COUNTED), (said.absent, cleaning.ABSENCE)]
    values = responses.read_responses(table, response := roles.responses[0])
    values[marked.absent & np.isnan(values)] = 0
    if responses.is_miscoded(values) and columns.heading_key(response) not in columns.AMOUNT:
        raise InputError(
            f"In {table.name}, {response!r} holds only {np.nanmin(values):g} and "
            f"{np.nanmax(values):g}. If they stand for presence and absence, write them as 1 and "
            "0. If they are amounts, head the column 'count' or 'value'.",
            key="response",
        )
    if np.isnan(values).all() and not roles.visits:
        raise InputError(f"The response column {response!r} of {table.name} is empty.")
    faults = [(marked.absent & (values > 0), cleaning.CONTRADICTION)]
    if columns.heading_key(response) in columns.ABUNDANCE:
        faults.append((marked.present & (values == 0), cleaning.NONE_COUNTED))
    return values, faults


def _require_one_unit(table: Table, roles: Roles) -> None:
    """Darwin Core's quantities may be individuals in one row, and percent cover in the next."""
    column = table.find(["organismquantitytype"])
    response = columns.find_column(roles.responses, ["organismquantity"])
    if response and column and column not in roles.kept.values():
        units = parsing.one_spelling(table.text(column)).categories
        if len(units) > 1:
            raise InputError(
                f"In {table.name}, {response!r} mixes the units {listing(units)}. Keep the column "
                f"{column!r}, and choose one of them with where.",
                choices=[Choice(f"Use {unit!r}", {"where": {column: unit}}) for unit in units],
            )
