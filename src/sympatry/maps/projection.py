"""A model's maps of one window under one scenario, and the sums that are taken of them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.special import ndtri, stdtrit

from sympatry.core.map_kinds import base_kind_of
from sympatry.data.places import Cells, Environment, Places
from sympatry.data.rasters.grid import Grid
from sympatry.evaluate.metrics import Values
from sympatry.maps import states
from sympatry.maps.coverage import Codes
from sympatry.maps.ranges import REACHED, RangeRule, in_range

Maps = dict[tuple[str, str], Values]  # by species and kind
EVERY_SPECIES = ""  # stands for the species in a map of them all


class Mappable(Protocol):
    """What mapping needs of a calibrated `Model`."""

    species_: list[str]
    thresholds_: dict[str, dict[str, float]]

    def grid(self, environment: Environment) -> Grid | None: ...
    def suitability(self, places: Places) -> dict[str, Values]: ...
    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps: ...


@dataclass(frozen=True)
class Projection:
    """A model at the cells of one window. Each map is worked out once, when it is first wanted.

    `members` are those cells under each of the scenario's climate models, and `baseline` under the
    present, if the scenario is another. `refits` are the model fitted again to folds or, if
    `bootstrapped`, to resampled records. If `sampled`, they are asked only for a range's change,
    at a sample of the cells. The kinds in `skip` are not mapped. If dispersal is
    limited, `reach` says where each replicate's species, by number, can get to.
    """

    model: Mappable
    members: Sequence[Cells]
    baseline: Cells | None = None
    refits: Sequence[Mappable] = ()
    bootstrapped: bool = False
    skip: Collection[str] = ()
    rule: RangeRule = field(default_factory=RangeRule)
    reach: Callable[[int, int, Window], Codes] | None = None
    sampled: bool = False
    replicate: int = 0
    _states: dict[str, Codes] = field(default_factory=dict, init=False)

    @property
    def cells(self) -> Cells:
        return self.members[0]

    @cached_property
    def suitability(self) -> dict[str, Values]:
        """The mean over the members."""
        each = [self.model.suitability(cells) for cells in self.members]
        if len(each) == 1:
            return each[0]
        return {species: np.mean([own[species] for own in each], axis=0) for species in each[0]}

    @cached_property
    def maps(self) -> Maps:
        maps: Maps = {}
        for species, values in self.suitability.items():
            maps[species, "suitability"] = values.astype(np.float32, copy=False)
            if self.rule.name in self.cuts(species):
                maps |= self._ranges(species, values)
        if len(self.suitability) > 1 and "richness" not in self.skip:
            maps[EVERY_SPECIES, "richness"] = richness(self.suitability.values())
        if len(self.members) > 1:
            maps |= self._agreement()
        else:
            maps |= self.model.other_maps(self.cells, self.skip)
            for species, values in self._standard_errors().items():
                maps[species, "spread" if (species, "sd") in maps else "sd"] = values
        return {key: own for key, own in maps.items() if base_kind_of(key[1]) not in self.skip}

    @property
    def present(self) -> Cells:
        return self.cells if self.baseline is None else self.baseline

    def of_refits(self) -> list["Projection"]:
        return [
            replace(self, model=refit, refits=(), replicate=number)
            for number, refit in enumerate(self.refits, 1)
        ]

    def cuts(self, species: str) -> dict[str, float]:
        return self.rule.cuts(self.model.thresholds_.get(species, {}))

    def zones(self, species: str) -> Codes:
        zones = self.rule.zones(species, self.present)
        if self.reach is None:
            return zones
        number = self.model.species_.index(species)
        return zones | self.reach(self.replicate, number, self.cells.window) * np.uint8(REACHED)

    def states(self, species: str) -> Codes:
        """Each cell's `states`, at the threshold that draws the range."""
        if species not in self._states:
            now, then = self.model.suitability(self.present)[species], self.suitability[species]
            cut = self.cuts(species)[self.rule.name]
            self._states[species] = states.states_of(now, then, self.zones(species), cut, 0)
        return self._states[species]

    def ranged(self) -> list[str]:
        """The species that have a range. A measurement without zeros has no threshold."""
        return [species for species in self.suitability if self.rule.name in self.cuts(species)]

    def unknown_areas(self, species: str) -> list[str]:
        """The names, among `states.AREAS`, of those that mean nothing here."""
        unknown = ["limited_km2"] * (self.reach is None)
        if not self.rule.supports(species, self.cells):
            unknown += [name for name in states.AREAS if name.startswith("supported")]
        if self.baseline is None:
            unknown += ["present_km2", "future_km2", "kept_km2"]
        return unknown

    def _ranges(self, species: str, suitability: Values) -> Maps:
        maps: Maps = {}
        if "range" not in self.skip:
            maps[species, "range"] = self._range(species, suitability)
        if self.baseline is None and self.rule.supports(species, self.cells):
            maps[species, "supported"] = states.SUPPORT_CLASSES.take(self.states(species).ravel())
        if self.reach is not None:
            maps[species, "dispersal"] = states.DISPERSAL_CLASSES.take(self.states(species).ravel())
        return maps

    def _range(self, species: str, suitability: Values) -> Values:
        zones = self.zones(species) if self.rule.is_limited else None
        return in_range(suitability, self.cuts(species)[self.rule.name], zones)

    def _agreement(self) -> Maps:
        maps: Maps = {}
        for species in self.suitability:
            each = [self.model.suitability(cells)[species] for cells in self.members]
            maps[species, "sd"] = np.std(each, axis=0, ddof=1)
            if self.rule.name in self.cuts(species):
                ranges = [self._range(species, values) for values in each]
                maps[species, "agreement"] = np.mean(ranges, axis=0)
        return maps

    def _standard_errors(self) -> dict[str, Values]:
        if len(self.refits) < 2 or self.sampled:
            return {}
        each = [refit.suitability(self.cells) for refit in self.refits]
        # A few refits tell their own spread only roughly, which ±1.96 sd must allow for.
        factor = interval_factor(len(each), self.bootstrapped) / ndtri(0.975)
        return {
            species: factor * np.std([values[species] for values in each], axis=0, ddof=1)
            for species in each[0]
            if all(species in values for values in each)
        }


@dataclass(frozen=True)
class Reducer:
    """Figures that add up over a map's windows, such as areas, so that no map is read back.

    `rows` gives one window's rows of the table `name`: the `keys`, and then the `figures`.
    """

    name: str
    keys: Sequence[str]
    figures: Sequence[str]
    rows: Callable[[Projection], Iterable[Sequence[object]]]

    def window(self, projection: Projection, **subject: str) -> pd.DataFrame:
        """The table for one window, with a column for each thing that its map is of."""
        rows = [(*subject.values(), *row) for row in self.rows(projection)]
        return pd.DataFrame(rows, columns=[*subject, *self.keys, *self.figures])

    def total(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The table for the whole map, from the rows of all its windows."""
        keys = [column for column in rows if column not in self.figures]
        return rows.groupby(keys, sort=False).sum(min_count=1).reset_index()


def richness(each: Iterable[Values]) -> Values:
    """The sum of the species' values, each held within 0 and 1. NaN where none has data."""
    total = known = None
    for values in each:
        if total is None or known is None:
            total, known = np.zeros(values.shape, np.float32), np.zeros(values.shape, bool)
        total += np.minimum(np.fmax(values, 0), 1)
        known |= values == values
    assert total is not None and known is not None
    total[~known] = np.nan
    return total


def interval_factor(replicates: "int | pd.Series", bootstrapped: bool) -> "float | pd.Series":
    """What turns the sd of refitted models into half the width of a 95% interval.

    Folds share most of their data, so their spread is scaled up as in the grouped jackknife.
    """
    to_error = 1.0 if bootstrapped else (replicates - 1) / np.sqrt(replicates)
    return stdtrit(replicates - 1, 0.975) * to_error
