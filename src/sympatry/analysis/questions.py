"""What is asked of models' maps beyond the maps themselves, in a study or from Python."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sympatry.analysis import range_shift, red_list, regions
from sympatry.analysis.range_change import AREAS, range_tables
from sympatry.analysis.stacked_maps import SOURCES
from sympatry.analysis.totals import Census, Totals
from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.layer_names import match
from sympatry.data.records.records import Records
from sympatry.data.regions import Regions
from sympatry.maps.dispersal import Dispersal
from sympatry.maps.projection import Reducer
from sympatry.maps.ranges import RangeRule

_NO_RANGE = (
    "These records have no zeros, so no threshold draws a range, and there are no areas by region. "
    "Give a number as the threshold."
)


@dataclass(frozen=True)
class Questions:
    """`dispersals` are by scenario, in order, and `elevation` is one layer."""

    rule: RangeRule = field(default_factory=RangeRule)
    regions: Regions | None = None
    dispersals: Mapping[str, Dispersal] = field(default_factory=dict)
    elevation: Layers | None = None
    totals: Totals | None = None

    def reducers(self) -> list[Reducer]:
        by_region = [] if self.regions is None else [regions.region_reducer(self.regions)]
        return [AREAS, range_shift.centre_reducer(self.elevation), *by_region]

    def census(self, records: Records, seed: int) -> Census | None:
        """Counts and occupancy are added up if that is asked for, or if there are regions."""
        if self.totals is None and (
            self.regions is None or records.kind not in ("count", "binary")
        ):
            return None
        years = np.unique(np.floor(records.used["time"].dropna())).tolist()
        return Census(self.totals or Totals(), self.regions, self.rule, records.kind, years, seed)

    def answers(
        self, sums: Tables, species: Sequence[str], grids: Mapping[str, Grid], bootstrapped: bool
    ) -> Tables:
        """The finished tables, from those of the reducers. `grids` are the models', at home."""
        rule, grid = self.rule, next(iter(grids.values()), None)
        found = {name: rule.presences[name] for name in species if name in rule.presences}
        extents = red_list.extent_table(found, grid)
        if grid is not None and found:
            extents["support_km"] = [rule.support_km(name, grid) for name in found]
        parts, changes = [{"extent": extents}], pd.DataFrame()
        if AREAS.name in sums:
            parts.append(tables := range_tables(sums[AREAS.name], bootstrapped))
            changes = tables["range_change"].query("threshold == @rule.name")
            parts.append(self._without_range(tables["areas"]))
        if range_shift.NAME in sums:
            parts.append({"range_shift": range_shift.shift_table(sums[range_shift.NAME], grids)})
        if self.regions is not None and regions.NAME in sums:
            parts.append(regions.region_tables(sums[regions.NAME], self.regions))
        if found and next(iter(found.values())).crs is not None:  # map units are no km
            parts.append({"red_list": red_list.screening(extents, changes)})
        return merged(parts)

    def _without_range(self, areas: pd.DataFrame) -> Tables:
        has_range = (areas["threshold"] == self.rule.name).groupby(
            [areas["species"], areas["model"]]
        )
        lacking = areas.loc[
            ~has_range.transform("any") & (areas["total_km2"] > 0), ["species", "model"]
        ]
        if self.regions is None and not self.dispersals:
            return {}
        return {
            "notes": lacking.drop_duplicates().merge(
                note(Code.NO_RANGE, _NO_RANGE)["notes"], "cross"
            )
        }


def stacked_kinds(species: int, futures: int, skip: Collection[str] = ()) -> set[str]:
    """The kinds of map that are made from other maps, for so many species and scenarios."""
    kinds = {kind for kind in SOURCES if (futures if kind == "refuges" else species) > 1}
    return kinds - {
        *skip,
        *["richness-change"] * ("richness" in skip),
        *["turnover"] * (not futures),
    }


def elevation_among(layers: Layers | None, name: str | None = None) -> Layers | None:
    """The layer of this name or, by default, one that is named as elevations usually are."""
    if layers is None or name is not None:
        return layers and layers.select([str(name)])
    usual = (match(usual, layers.raw_names) for usual in range_shift.ELEVATION_NAMES)
    return next((layers.select([own]) for own in usual if own), None)
