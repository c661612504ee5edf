"""Which of a table's columns does what, by what the user said, by its heading and by its cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sympatry.core.errors import InputError
from sympatry.data.formats import columns
from sympatry.data.formats.dates import date_columns
from sympatry.data.formats.tables import Table, is_unnamed
from sympatry.data.rasters.layer_names import as_names
from sympatry.data.records import cleaning, coordinates, responses, species_columns, visits
from sympatry.data.records.responses import Status

STATUS = "presence or absence"


@dataclass(frozen=True)
class Request:
    """What the user said of a table: the arguments of `Records.read`."""

    species: str | Sequence[str] | None
    x: str | None
    y: str | None
    time: str | None
    response: str | Sequence[str] | None
    site: str | None
    group: str | None
    crs: object
    keep: Iterable[str] | bool
    name: str | None
    day_first: bool | None
    exact_names: bool
    presence_only: bool
    layers: Sequence[str]


@dataclass
class Roles:
    """The columns that play each part."""

    place: dict[str, str]
    date: dict[str, str]
    quality: dict[str, str]
    naming: list[str]
    wide: list[str]  # a column for each species
    responses: list[str]  # one, or a column for each visit
    group: str | None
    site: str | None
    status: list[str] = field(default_factory=list)
    said: Status | None = None  # by those, if the records are presence-only
    kept: dict[str, str] = field(default_factory=dict)  # by the user's name for each
    per_visit: dict[str, list[str]] = field(default_factory=dict)

    @property
    def visits(self) -> list[str]:
        return self.responses if len(self.responses) > 1 else []

    def by_column(self) -> dict[str, str]:
        named = {**self.date, **self.place, "group": self.group, "site": self.site}
        return (
            dict.fromkeys(self.kept.values(), "kept")
            | self.quality
            | dict.fromkeys(self.status, STATUS)
            | dict.fromkeys(self.naming, "species")
            | dict.fromkeys(self.wide, "response of one species")
            | {c: f"{name} of one visit" for name, own in self.per_visit.items() for c in own}
            | dict.fromkeys(self.responses, "response of one visit" if self.visits else "response")
            | {column: role for role, column in named.items() if column}
        )


def find_roles(table: Table, asked: Request) -> Roles:
    """The roles, with the columns that play them read in one pass. A doubt is a question."""
    roles = _by_heading(table, asked)
    predictors = {*map(columns.folded, [*roles.kept.values(), *asked.layers])}
    roles.status = responses.status_columns(table, predictors)
    taken = roles.by_column()
    rest = [column for column in table.header if column not in taken and not is_unnamed(column)]
    if not (roles.place or roles.kept or roles.per_visit or (rest and asked.keep is True)):
        raise coordinates.no_coordinates(table.name, table.header)
    unclaimed = [column for column in rest if columns.folded(column) not in predictors]
    doubtful = []
    if not (roles.wide or roles.responses or asked.presence_only or asked.keep is True):
        doubtful = [c for c in unclaimed + roles.status if columns.folded(c) not in predictors]
        is_download = bool(table.find(columns.OF_PORTALS))
        doubtful = species_columns.worth_judging(table, doubtful, is_download)
    table.load([*taken, *(rest if asked.keep is True else doubtful)])
    if not len(table):
        raise InputError(f"{table.name} has a header but no records.")
    if not (roles.wide or roles.naming or asked.name):
        roles.naming = species_columns.unusual_name_column(table, unclaimed)
    if roles.wide or roles.responses:
        roles.status = [
            c for c in responses.of_darwin_core(roles.status) if c not in roles.responses
        ]
    else:
        roles.said = said = responses.read_status(table, roles.status)
        roles.status = said.columns
        if not (roles.naming or asked.name or said.columns or asked.presence_only):
            roles.wide = species_columns.wide_columns(table, unclaimed)
        doubtful = [column for column in doubtful if not roles.wide and column not in said.columns]
        all_said = bool((said.present | said.absent).all())
        doubtful = species_columns.worth_judging(table, doubtful, all_said)
        if suspects := species_columns.possible_responses(table, doubtful):
            raise species_columns.question(table, suspects, "may tell presences from absences")
    if asked.keep is True:
        of_species = {*roles.wide, *roles.naming}
        roles.kept = {column: column for column in rest if column not in of_species}
    if roles.site and not (roles.responses or roles.wide):
        raise InputError(
            f"Repeat visits need what each found, and {table.name} has no response. Name its "
            "column as response, or a column for each visit; or leave out site.",
            key="response",
        )
    return roles


def _by_heading(table: Table, asked: Request) -> Roles:
    one_column = asked.species if isinstance(asked.species, str) else None
    wide = [*table.named(asked.species or ()).values()] if one_column is None else []
    if wide and asked.response:
        raise InputError(
            "With a column per species, those columns are the response. Name no other."
        )
    if asked.presence_only and (wide or asked.response):
        raise InputError("Presence-only records have no response. Leave out one of the two.")
    roles = Roles(
        naming=[] if wide else species_columns.name_columns(table, one_column),
        wide=[*dict.fromkeys(wide)],
        place=coordinates.place_columns(table, asked.x, asked.y, asked.crs),
        date=date_columns(table, asked.time),
        quality=cleaning.quality_columns(table),
        responses=[*table.named(asked.response or ()).values()],
        group=table.find(named=asked.group),
        site=table.find(named=asked.site),
    )
    keep = [] if isinstance(asked.keep, bool) else as_names(asked.keep)
    roles.per_visit = {n: own for n in keep if (own := visits.per_visit(table, n, roles.visits))}
    roles.kept = table.named(name for name in keep if name not in roles.per_visit)
    # On a visit, a kept column headed "time" is the time of day, and names no occasion.
    has_visits = roles.site or roles.visits
    if has_visits and not asked.time and roles.date == {"date": table.find(columns.TIME)}:
        if roles.date["date"] in roles.kept.values():
            roles.date = {}
        elif asked.keep is not True:
            visits.require_years(table, roles.date["date"])
    return roles
