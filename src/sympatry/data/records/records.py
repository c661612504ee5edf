"""Records of species, each either used or left out for a stated reason."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS

from sympatry.core import notebook
from sympatry.core.errors import InputError, listing, suggestion
from sympatry.core.geo import as_crs, in_km, reproject
from sympatry.data.formats import dates
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table, TableSource, Values
from sympatry.data.layers.layers import Layers
from sympatry.data.outlines import Outlines, read_outlines
from sympatry.data.rasters.grid import Grid
from sympatry.data.records import cleaning, coordinates, filters, names, placement, visits
from sympatry.data.records.occurrences import Reading, read_occurrences
from sympatry.data.records.roles import Request
from sympatry.data.records.thinning import spaced_out

if TYPE_CHECKING:
    from sympatry.plot.style import Drawn, Target


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """Where species were found, and perhaps where they were not.

    `table` has one row per file row and species: `row` (of the file, from 1), `species`, `x`, `y`,
    `response`, `time` (decimal years), `precision_m`, `group` and `reason` (empty if the record is
    used). No method deletes a row or changes these records: each returns new ones.

    `kind` is "presence", "binary", "count" or "continuous". `crs` is None on a plain plane.
    """

    table: pd.DataFrame
    crs: CRS | None
    kind: str
    has_coordinates: bool
    _reading: Reading
    _kept: Table
    _dates: dates.Dates | None
    _predictors: dict[str, Values] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        source: TableSource,
        *,
        species: str | Sequence[str] | None = None,
        x: str | None = None,
        y: str | None = None,
        time: str | None = None,
        response: str | Sequence[str] | None = None,
        site: str | None = None,
        group: str | None = None,
        crs: object = None,
        keep: Iterable[str] | bool = (),
        name: str | None = None,
        day_first: bool | None = None,
        exact_names: bool = False,
        sheet: str | None = None,
        decimal: str | None = None,
        presence_only: bool = False,
        layers: Layers | Iterable[str] = (),
    ) -> "Records":
        """Read and clean a file or a frame. Columns that aren't named are found by usual names.

        `species` is the column of names, or a list of columns with one species each. With neither,
        the records are of one species, called `name` or after the file. Without `response` they are
        presence-only, and rows marked as absences are left out. `keep` lists other columns to hold
        on to (True: all that have no other role). `exact_names` keeps every spelling apart.

        Rows with the same `site` are repeat visits. So are several `response` columns, such as y1,
        y2 and y3; to keep "day" is then to keep day1, day2 and day3.

        A column that looks like a response is an error, unless it is kept, is named like one of
        the `layers`, or the records are declared `presence_only`.
        """
        options = (crs, keep, name, day_first, exact_names, presence_only)
        known = layers.names if isinstance(layers, Layers) else list(layers)
        asked = Request(species, x, y, time, response, site, group, *options, known)
        table = Table(source, sheet, coordinates.has_places, decimal)
        return cls(*read_occurrences(table, asked))

    def __repr__(self) -> str:
        return (
            f"Records({self._in_use.sum():,} of {len(self.table):,} used, "
            f"{len(self.species):,} species, {self.kind})"
        )

    @property
    def reading(self) -> Reading:
        """Each column's role, the CRS and why it was taken, and what has been left out so far."""
        counts = self.table["reason"].value_counts()
        return replace(
            self._reading,
            roles=self._reading.roles | dict.fromkeys(self._predictors, "predictor"),
            left_out={reason: int(count) for reason, count in counts.items() if reason and count},
        )

    def _repr_html_(self) -> str:
        found = (self.used["response"] > 0).groupby(self.used["species"], observed=False)
        counts = found.agg(records="size", presences="sum").reset_index()
        counts = counts if self.kind in ("binary", "count") else counts.drop(columns="presences")
        left_out = pd.DataFrame(self.reading.left_out.items(), columns=["left out", "records"])
        facts = {"CRS": self.crs and self.crs.name}
        return notebook.summary(repr(self), counts, left_out, facts=facts)

    def plot(
        self, species: str | None = None, *, outlines: Outlines = None, ax: "Target" = None
    ) -> "Drawn":
        """Draw the used records, of one species or of all, at their exact places."""
        from sympatry.plot import style, subjects

        rows = (self.used if species is None else self.of(species)).dropna(subset=["x", "y"])
        if rows.empty or not self.has_coordinates:
            raise InputError("There is nothing to draw: no used record has coordinates.")
        shapes = read_outlines(outlines, self.crs)
        return style.shown(subjects.record_map(rows, self.kind, self.crs, shapes, ax), ax)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The kept columns, indexed by `row`: numbers, or categories of text."""
        typed = {c: self._kept.typed(c) for c in self._kept.header if c not in self._predictors}
        read = typed | self._predictors
        return pd.DataFrame({c: read[c] for c in self._kept.header}, index=self._kept.index)

    @property
    def has_visits(self) -> bool:
        """Whether they are repeat visits. `table` then has a column `site`."""
        return visits.SITE in self.table

    def columns_of(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The kept columns of some rows of `table`, with those of each one's own visit."""
        own = {
            name.removeprefix(visits.OF_VISIT): values.array
            for name, values in rows.items()
            if str(name).startswith(visits.OF_VISIT)
        }
        return self.columns.reindex(rows["row"]).assign(**own)

    def spelt_as(self, wanted: Sequence[str]) -> "Records":
        """With every one of these species, under this spelling."""
        spellings = {names.matching_name(name, self.species): name for name in wanted}
        if not any(spellings):
            raise InputError(
                f"its records are of {listing(self.species, 3)}, and the study's of "
                f"{listing(wanted, 3)}. If a file has no species column, say whose records it "
                'holds with name = "...".',
                key="name",
            )
        renamed = self.table["species"].cat.rename_categories(lambda own: spellings.get(own, own))
        every = pd.Index(sorted({*renamed.cat.categories, *wanted}))
        return self._with(species=renamed.cat.set_categories(every).array)

    def named(self, name: str) -> "Records":
        """Records of one species, under this name."""
        return self._with(species=self.table["species"].array.rename_categories([name]))

    @cached_property
    def species(self) -> list[str]:
        """Every species that the file names, in alphabetical order, even if none of it is used."""
        return list(self.table["species"].cat.categories)

    @cached_property
    def used(self) -> pd.DataFrame:
        """The rows of `table` that have not been left out."""
        return self.table[self._in_use]

    def of(self, species: str) -> pd.DataFrame:
        """One species' used rows of `table`."""
        name = species if species in self._positions else self.resolve(species)
        return self.table.iloc[self._positions[name]]

    def resolve(self, name: str) -> str:
        """The records' own spelling of a species' name."""
        if (found := names.matching_name(name, self.species)) is None:
            raise InputError(
                f"The records have no species {name!r}. {suggestion(name, self.species)}"
            )
        return found

    def drop(self, mask: ArrayLike, reason: str) -> "Records":
        """Leave out the rows of `table` where `mask` is true. An earlier reason stays."""
        before = self.table["reason"].array
        reasons = cleaning.with_reason(before, np.asarray(mask, dtype=bool), reason)
        return self if reasons is before else self._with(reason=reasons)

    def without_rows(self, rows: Sequence[int]) -> "Records":
        """Leave out these rows of the file, counted from 1 as in `table`."""
        if wrong := [row for row in rows if not 1 <= row <= self._reading.rows]:
            raise InputError(
                f"There is no row {wrong[0]} to leave out: {self._reading.source} has "
                f"{self._reading.rows:,}.",
                key="leave_out",
            )
        return self.drop(self.table["row"].isin(rows), cleaning.BY_HAND) if rows else self

    def to_crs(self, crs: object) -> "Records":
        """The same records in another coordinate system. A plain plane stays as it is."""
        target = as_crs(crs)
        if target is None or not self.has_coordinates or target == self.crs:
            return self
        x, y = reproject(self.table["x"], self.table["y"], self.crs, target)
        lost = ~np.isfinite(x) | ~np.isfinite(y)
        moved = self._with(x=np.where(lost, np.nan, x), y=np.where(lost, np.nan, y))
        return replace(moved, crs=target).drop(lost, cleaning.OFF_LAYERS)

    def filter(
        self,
        *,
        start: object = None,
        end: object = None,
        months: Iterable[int | str] | None = None,
        max_precision_m: float | None = None,
        where: Mapping[str, object] | None = None,
    ) -> "Records":
        """Keep the records that lie wholly within dates and months, and that pass other tests.

        `start` and `end` are included, and may be years, months or days. Records of unknown
        precision stay. `where` gives, for kept columns, a value, a list, or a `min` and `max`.
        """
        records = self
        for column, wanted in (where or {}).items():
            passed = filters.matching(self._kept, self._heading(column), wanted)
            records = records.drop(~passed[self._file_rows], f"filtered on {column}")
        if max_precision_m is not None:
            vague = self.table["precision_m"] > max_precision_m
            records = records.drop(vague, cleaning.IMPRECISE)
        for test, reason in filters.date_tests(start, end, months):
            records = records._dated(test, reason, "to filter on")
        return records

    def one_per_cell(self, grid: Grid, each_year: bool = False) -> "Records":
        """Keep each species' first record in each cell, or in each cell and year."""
        self._require_coordinates()
        used = np.flatnonzero(self._in_use)
        x, y = self._values(used, "x", "y")
        x, y = reproject(x, y, self.crs, grid.crs)
        rows, columns = grid.cell_of(x, y)
        keys = {"species": self.table["species"].array.codes[used]}
        keys["cell"] = rows.astype(np.int64) * grid.width + columns
        if each_year:
            keys["year"] = np.floor(*self._values(used, "time"))
        repeated = pd.DataFrame(keys, copy=False).duplicated().to_numpy() & (rows >= 0)
        return self._drop_at(used[repeated], cleaning.DUPLICATE)

    def thin(self, km: float, seed: int | None = 0) -> "Records":
        """Keep, of each species, a random set of records that lie at least `km` apart."""
        self._require_coordinates()
        if not km > 0:
            raise InputError(f"The thinning distance must be above 0 km, not {km!r}.")
        crowded = np.zeros(len(self.table), dtype=bool)
        for used in self._positions.values():
            if len(used) > 1:
                x, y = self._values(used, "x", "y")
                crowded[used] = ~spaced_out(in_km(x, y, self.crs), km, seed)
        if self.has_visits:  # a site stays whole
            sites = [self.table["species"], self.table[visits.SITE]]
            gone = pd.Series(crowded | ~self._in_use).groupby(sites, observed=True, dropna=False)
            crowded = gone.transform("all").to_numpy()
        return self.drop(crowded, cleaning.THINNED)

    def on_layers(
        self, layers: Layers, one_per_cell: bool = True, each_year: bool = False
    ) -> "Records":
        """The records in the layers' coordinate system, without those that the layers can't serve.

        With `one_per_cell`, presence-only records count once per cell (and per year, with
        `each_year` or if the layers change with time).
        """
        self._require_coordinates()
        records = self.to_crs(layers.grid.crs)
        if layers.grid.crs is None:
            records = replace(records, crs=self.crs)
        if dated := bool(len(layers.times)):
            records = records._dated_for(layers)
        used = np.flatnonzero((records if dated else self)._in_use)
        x, y, time = self._values(used, "x", "y", "time")
        if layers.area is not None:
            outside = layers.outside_area(*reproject(x, y, self.crs, layers.grid.crs))
            if not outside.all():  # else the mistake is in the coordinates, and is named below
                records = records._drop_at(used[outside], cleaning.OUTSIDE_AREA)
                used, x, y, time = (own[~outside] for own in (used, x, y, time))
        swap = coordinates.exchanged({role: c for c, role in self._reading.roles.items()})
        inside, served = placement.locate(layers, x, y, time, self.crs, self._kept.name, swap)
        records = records._drop_at(used[~inside], cleaning.OFF_LAYERS)
        records = records._drop_at(used[~served], cleaning.NO_DATA)
        vague = self.table["precision_m"] > placement.tolerance_m(layers.grid)
        records = records.drop(vague, cleaning.IMPRECISE_FOR_CELL)
        if one_per_cell and self.kind == "presence":
            records = records.one_per_cell(layers.grid, each_year=each_year or dated)
        return records

    def with_predictors(self, names: Iterable[str], categorical: Iterable[str] = ()) -> "Records":
        """Read kept columns as predictors, and leave out the rows that lack a value in any."""
        classes = {self._heading(name) for name in categorical}
        read = {c: self._kept.predictor(c, c in classes) for c in map(self._heading, names)}
        records = replace(self, _predictors=self._predictors | read)
        for column, values in read.items():
            records = records.drop(pd.isna(values)[self._file_rows], f"no value of {column}")
        return records

    @cached_property
    def _in_use(self) -> Mask:
        return np.asarray(self.table["reason"].array == "")

    @property
    def _file_rows(self) -> NDArray[np.int64]:
        return self.table["row"].to_numpy() - 1

    @cached_property
    def _positions(self) -> dict[str, NDArray[np.intp]]:
        used = np.flatnonzero(self._in_use)
        codes = self.table["species"].array.codes[used]
        ends = np.cumsum(np.bincount(codes, minlength=len(self.species)))
        parts = np.split(used[np.argsort(codes, kind="stable")], ends)
        return dict(zip(self.species, parts[:-1], strict=True))

    def _heading(self, name: str) -> str:
        column = name if name in self._kept.header else self._kept.find([name])
        if column is None:
            raise InputError(f"The column {name!r} was not kept. Read with keep=[{name!r}].")
        return column

    def _values(self, positions: NDArray[np.intp], *columns: str) -> list[NDArray]:
        return [self.table[column].to_numpy()[positions] for column in columns]

    def _with(self, **changed: Values) -> "Records":
        columns = {column: changed.get(column, values) for column, values in self.table.items()}
        return replace(self, table=pd.DataFrame(columns, copy=False))

    def _drop_at(self, positions: NDArray[np.intp], reason: str) -> "Records":
        mask = np.zeros(len(self.table), dtype=bool)
        mask[positions] = True
        return self.drop(mask, reason)

    def _require_coordinates(self) -> None:
        if not self.has_coordinates:
            raise coordinates.no_coordinates(self._reading.source, self._reading.roles)

    def _dated(self, test: filters.DateTest | None, reason: str, purpose: str) -> "Records":
        """Without the records that have no date, or one that fails a test."""
        if self._dates is None or (undated := self.table["time"].isna()).all():
            raise InputError(
                f"{self._kept.name} has no readable dates {purpose}. Name their column as time."
            )
        records = self.drop(undated, cleaning.NO_DATE)
        if test is None:
            return records
        used = np.flatnonzero(records._in_use)
        return records._drop_at(used[~self._dates.passing(test, self._file_rows[used])], reason)

    def _dated_for(self, layers: Layers) -> "Records":
        """Without the records whose dates can't choose among the times of the layers."""
        test = filters.within_a_month if layers.lookback_months else None
        records = self._dated(test, cleaning.VAGUE_DATE, "for layers that change with time")
        if self._dates is not None and len(readings := self._dates.readings) > 1:
            x, y, rows = records._values(np.flatnonzero(records._in_use), "x", "y", "row")
            found = [layers.sample(x, y, time=time[rows - 1]) for time in readings]
            self._dates.agreed([values.to_numpy(float) for values in found], rows - 1)
        return records.drop(~layers.covers(self.table["time"]), cleaning.NO_LAYERS_THEN)


def losses(rows: pd.DataFrame) -> list[str]:
    """How many of these rows of `Records.table` were left out for each reason, in words."""
    counts = rows["reason"].value_counts()
    return [f"{count:,} {reason}" for reason, count in counts.items() if reason and count]
