"""Totals over regions, with intervals from joint draws of a model's posterior."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.notes import Code, note
from sympatry.core.tables import ALL_REGIONS, WHOLE_MAP, Tables, merged
from sympatry.data.places import PRESENT, Cells, Environment, Mask
from sympatry.data.regions import Regions
from sympatry.maps.coverage import Cover, cover_of
from sympatry.maps.ranges import ACCESSIBLE, RangeRule
from sympatry.models.base import Model

MOST_DRAWS = 10_000
_VALUES_AT_ONCE = 8_000_000
_GLANCE = 50  # cells a side
_NO_DRAWS = (
    "This model has no joint posterior draws, so it gives no totals: an interval for a sum cannot "
    'be made from the intervals of its cells. A model of kind "inla" has them.'
)


@dataclass(frozen=True)
class Totals:
    """How counts and occupancy are added up.

    Parameters
    ----------
    site_km2
        The area that one count covers, or one unit of its offset. By default, a cell of the map.
    draws
        How many joint draws give the intervals.
    """

    site_km2: float | None = None
    draws: int = 400

    def __post_init__(self) -> None:
        if not (self.site_km2 is None or 0 < self.site_km2 < np.inf):
            raise InputError(f"site_km2 is {self.site_km2}; give an area above 0.", key="site_km2")
        if not 100 <= self.draws <= MOST_DRAWS:
            raise InputError(f"draws is {self.draws}; give 100 to {MOST_DRAWS:,}.", key="draws")

    def unit(self, kind: str) -> str:
        if kind == "binary":
            return "km² occupied"
        return "counted, at one site to a cell" if self.site_km2 is None else "individuals"


@dataclass(frozen=True)
class Census:
    """What a study adds up: records of this `kind`, made in these `years`."""

    settings: Totals
    regions: Regions | None
    rule: RangeRule
    kind: str
    years: Sequence[float]
    seed: int

    def tables(self, model: Model, scenarios: Mapping[str, Sequence[Environment]]) -> Tables:
        """ "totals". A change is from the first year or, for a scenario, from the present."""
        if self.kind not in ("count", "binary"):
            text = f"Totals need counts, or presences and absences, not {self.kind} records."
            return note(Code.NO_DRAWS, text)
        (present,) = scenarios[PRESENT]
        if (grid := model.grid(present)) is None or not _draws(
            model, Cells(grid, present, Window(0, 0, 1, 1)), 1, 0
        ):
            return note(Code.NO_DRAWS, _NO_DRAWS)
        parts, first = [], None
        for date in self._dates(model, present):
            sums = self._sums(model, date)
            parts.append(self._rows(sums, first, PRESENT, date))
            first = first or sums
        baselines = {present.keep_field: sums} if date is present else {}
        for name, members in scenarios.items():
            if name == PRESENT:
                continue
            each, shown = [self._sums(model, own) for own in members], members[0]
            if shown.keep_field not in baselines and not shown.elsewhere:
                like = replace(present, keep_field=shown.keep_field)
                baselines[shown.keep_field] = self._sums(model, like)
            # Each draw goes with one of the climate models, so that their spread counts too.
            mixed = {species: _dealt([own[species] for own in each]) for species in each[0]}
            before = None if shown.elsewhere else baselines[shown.keep_field]
            parts.append(self._rows(mixed, before, name, shown))
        return merged(parts)

    def _dates(self, model: Model, present: Environment) -> list[Environment]:
        """Each year of the records, if the model's map changes with the year."""
        grid, layers = model.grid(present), present.layers
        assert grid is not None
        years = [year for year in self.years if layers is None or layers.covers([year])[0]]
        dates = [replace(present, time=year) for year in years]
        coarse = grid.scaled(max(max(grid.shape) // _GLANCE, 1))
        maps = [[*model.suitability(Cells(coarse, own)).values()] for own in dates[:1] + dates[-1:]]
        return (
            dates if dates and not np.array_equal(maps[0], maps[1], equal_nan=True) else [present]
        )

    def _names(self) -> list[str]:
        return [WHOLE_MAP, *([ALL_REGIONS, *self.regions.names] if self.regions else [])]

    def _sums(self, model: Model, environment: Environment) -> dict[str, Floats]:
        """For each species, (regions, draws). One seed gives the same draws in every window."""
        grid, draws = model.grid(environment), self.settings.draws
        assert grid is not None
        sums = {species: np.zeros((len(self._names()), draws)) for species in model.species_}
        for window in grid.windows(int(np.sqrt(_VALUES_AT_ONCE / draws / len(sums)))):
            cells = Cells(grid, environment, window)
            shape, site_km2 = (
                cells.grid.shape,
                1 if self.kind == "binary" else self.settings.site_km2,
            )
            sites = 1 if site_km2 is None else cells.areas_km2 / site_km2
            for species, (known, values) in _draws(model, cells, draws, self.seed).items():
                weights = (sites * (self.rule.zones(species, cells) & ACCESSIBLE)).ravel()[known]
                for first, cover in self._covers(cells):
                    shares = cover.matrix(shape)[:, known] * weights
                    sums[species][first + cover.regions] += shares @ values.T
        return sums

    def _covers(self, cells: Cells) -> Iterator[tuple[int, Cover]]:
        yield 0, Cover.whole(*cells.grid.shape)
        if self.regions is not None:
            yield 1, cover_of(self.regions.union, cells.whole, cells.window)
            yield 2, cover_of(self.regions, cells.whole, cells.window)

    def _rows(
        self,
        sums: Mapping[str, Floats],
        before: Mapping[str, Floats] | None,
        scenario: str,
        date: Environment,
    ) -> Tables:
        parts = []
        for species, draws in sums.items():
            rows = {
                "species": species,
                "scenario": scenario,
                "year": np.nan if date.year is None else date.year,
            }
            lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
            table = pd.DataFrame({**rows, "region": self._names(), "total": draws.mean(axis=1)})
            table = table.assign(lower=lower, upper=upper, unit=self.settings.unit(self.kind))
            if before is not None:
                with np.errstate(divide="ignore", invalid="ignore"):
                    changes = np.quantile(
                        100 * (draws / before[species] - 1), [0.5, 0.025, 0.975], 1
                    )
                table[["change_percent", "change_lower", "change_upper"]] = changes.T
            parts.append({"totals": table})
        return merged(parts)


def _draws(model: Model, cells: Cells, n: int, seed: int) -> dict[str, tuple[Mask, Floats]]:
    """By species, which cells have data, and (n, those cells). Empty if the model has no draws."""
    return model.draws(cells, n, seed) if hasattr(model, "draws") else {}


def _dealt(members: Sequence[Floats]) -> Floats:
    draws = np.arange(members[0].shape[1])
    return np.array(members)[draws % len(members), :, draws].T
