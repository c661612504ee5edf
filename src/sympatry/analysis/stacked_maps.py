"""Maps that are made from other maps: those of many species, and those of many scenarios."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.geotiff import NODATA, TILE, MapWriter
from sympatry.data.places import PRESENT, Cells, Environment
from sympatry.data.rasters.grid import Grid, extent_of
from sympatry.evaluate.metrics import Values
from sympatry.maps.files import read_window
from sympatry.maps.outputs import map_writer
from sympatry.maps.projection import EVERY_SPECIES, richness
from sympatry.maps.ranges import ACCESSIBLE, RangeRule

# The kinds of map that each of these is made from.
SOURCES = {
    "richness": {"suitability", "range"},
    "richness-change": {"suitability", "range"},
    "rarity": {"range"},
    "turnover": {"range"},
    "refuges": {"range"},
}
MOST_COMPARED = 500  # species, whose pairs make a table
RARITY_KM2 = 1000
_TILES_AT_ONCE = 32  # over all the scenarios
_MOST_SAMPLED, _MOST_DIFFERENCES = 20_000_000, 1_000_000_000
Subject = tuple[str, str, str]  # species, scenario and kind


@dataclass(frozen=True)
class Stack:
    """One model's finished maps on one grid.

    `scenarios` start with the present, if it is among them. `target` gives the path of a new map
    of one of the `kinds` that are wanted.
    """

    grid: Grid
    paths: Mapping[Subject, Path]
    scenarios: Mapping[str, Environment]
    target: Callable[[str, str, str], Path]
    kinds: Collection[str]

    def year(self, scenario: str, kind: str) -> int | None:
        return None if kind == "refuges" else self.scenarios[scenario].year

    def windows(self) -> list[Window]:
        tiles = max(_TILES_AT_ONCE // max(len(self.scenarios), 2), 1)
        across = min(tiles, -(-self.grid.width // TILE))
        return self.grid.windows((tiles // across * TILE, across * TILE))

    def species(self, kind: str) -> list[str]:
        """Those that have this kind of map under every scenario."""
        names = dict.fromkeys(species for species, _, _ in self.paths)
        return [n for n in names if all((n, own, kind) in self.paths for own in self.scenarios)]

    def read(self, subject: Subject, window: Window) -> np.ndarray:
        return read_window(self.paths[subject], window)

    @contextmanager
    def writing(
        self, written: list[Subject]
    ) -> Iterator[Callable[[Subject, Window, Values], None]]:
        writers: dict[Subject, MapWriter] = {}
        with ExitStack() as files:

            def write(subject: Subject, window: Window, values: Values) -> None:
                _, scenario, kind = subject
                if kind not in self.kinds:
                    return
                if subject not in writers:
                    year = self.year(scenario, kind)
                    writer = map_writer(self.target(*subject), self.grid, kind, [kind], year)
                    writers[subject] = files.enter_context(writer)
                writers[subject].write(window, values)

            yield write
        written += writers


def write_refuges(stack: Stack) -> list[Subject]:
    """A refuge is in the range at present and in every scenario that has data there."""
    written: list[Subject] = []
    later = [scenario for scenario in stack.scenarios if scenario != PRESENT]
    for species in stack.species("range") if "refuges" in stack.kinds else ():
        with stack.writing(written) as write:
            for window in stack.windows():
                now = stack.read((species, PRESENT, "range"), window)
                kept, lost = np.zeros((2, *now.shape), bool)
                for scenario in later:
                    then = stack.read((species, scenario, "range"), window)
                    kept |= then == 1
                    lost |= then == 0
                classes = now * (np.uint8(1) + kept + (kept & ~lost))
                classes[(now == NODATA["uint8"]) | ~(kept | lost)] = NODATA["uint8"]
                write((species, PRESENT, "refuges"), window, classes)
    return written


def write_richness(
    stack: Stack, sums: pd.DataFrame, rule: RangeRule, response: str
) -> tuple[list[Subject], Tables]:
    """Richness, rarity and turnover, and the "overlap" of the species' maps.

    `sums` are the rows of the reducer of areas. A species counts only in its accessible area.
    """
    written: list[Subject] = []
    if not set(stack.kinds) - {"refuges"}:
        return written, {}
    drawn = sums[(sums["threshold"] == rule.name) & (sums["replicate"] == 0)]
    ranges_km2 = drawn.groupby(["species", "scenario"])["range_km2"].sum().to_dict()
    of_amounts, ranged = response in ("count", "continuous"), stack.species("range")
    names = [name for name in stack.species("suitability") if name in ranged or not of_amounts]
    overlap = _Overlap(stack.grid, names, len(stack.scenarios))

    def shares(scenario: str, window: Window) -> Iterator[Values]:
        for species in names:
            values = stack.read((species, scenario, "suitability"), window)
            if rule.is_limited:
                values *= (
                    rule.zones(species, Cells(stack.grid, stack.scenarios[scenario], window))
                    & ACCESSIBLE
                )
            overlap.sample(scenario, species, window, values)
            if of_amounts:
                values = (stack.read((species, scenario, "range"), window) == 1) + 0 * values
            yield values

    with stack.writing(written) as write:
        for window in stack.windows():
            maps = {}
            if ranged[1:] and {"rarity", "turnover"} & set(stack.kinds):
                maps = _of_ranges(stack, ranged, ranges_km2, window)
            for scenario in stack.scenarios if names[1:] and "richness" in stack.kinds else ():
                maps[scenario, "richness"] = total = richness(shares(scenario, window))
                if scenario != PRESENT and PRESENT in stack.scenarios:
                    maps[scenario, "richness-change"] = total - maps[PRESENT, "richness"]
            for (scenario, kind), values in maps.items():
                write((EVERY_SPECIES, scenario, kind), window, values)
    return written, overlap.tables()


def _of_ranges(
    stack: Stack, names: list[str], ranges_km2: Mapping[tuple[str, str], float], window: Window
) -> dict[tuple[str, str], Values]:
    shape = len(stack.scenarios), window.height, window.width
    rarity, mapped = np.zeros(shape, np.float32), np.zeros(shape, bool)
    changed, either = np.zeros((2, *shape), np.uint16 if len(names) < 2**16 else np.uint32)
    for species in names:
        ranges = [stack.read((species, scenario, "range"), window) for scenario in stack.scenarios]
        for at, (scenario, then) in enumerate(zip(stack.scenarios, ranges, strict=True)):
            mapped[at] |= then != NODATA["uint8"]
            if km2 := ranges_km2[species, scenario]:
                rarity[at] += (then == 1) * np.float32(RARITY_KM2 / km2)
            if at:  # no data is all ones, so a cell that lacks either date counts in neither sum
                changed[at] += (then ^ ranges[0]) == 1
                either[at] += (then | ranges[0]) == 1
    rarity[~mapped] = np.nan
    turnover = np.where(mapped & mapped[0], changed / np.maximum(either, 1), np.nan)
    maps = {
        (scenario, "rarity"): own for scenario, own in zip(stack.scenarios, rarity, strict=True)
    }
    if PRESENT in stack.scenarios:
        maps |= {(name, "turnover"): turnover[at] for at, name in enumerate(stack.scenarios) if at}
    return maps


class _Overlap:
    """Schoener's D of every pair of maps. Large ones are compared at even steps."""

    def __init__(self, grid: Grid, species: list[str], scenarios: int) -> None:
        self.grid, self.species, count = grid, species, max(len(species), 1)
        cells = min(_MOST_SAMPLED / count, 2 * _MOST_DIFFERENCES / count**2) / scenarios
        self.step = int(np.ceil(np.sqrt(grid.width * grid.height / cells)))
        self.samples: dict[str, dict[str, list[Values]]] = {}

    def sample(self, scenario: str, species: str, window: Window, values: Values) -> None:
        if len(self.species) <= MOST_COMPARED:
            top, left, height, width = extent_of(window)
            rows = np.arange(-top % self.step, height, self.step)
            columns = np.arange(-left % self.step, width, self.step)
            areas = self.grid.areas_km2(top + rows, left + columns)
            amounts = (np.fmax(values[np.ix_(rows, columns)], 0) * areas).astype(np.float32)
            self.samples.setdefault(scenario, {}).setdefault(species, []).append(amounts.ravel())

    def tables(self) -> Tables:
        from scipy.spatial.distance import pdist

        if len(self.species) > MOST_COMPARED:
            text = f"Pairwise overlap is worked out for at most {MOST_COMPARED} species."
            return note(Code.NO_OVERLAP, text)
        first, second = (
            np.array(self.species)[own] for own in np.triu_indices(len(self.species), 1)
        )
        parts = []
        for scenario in list(self.samples):
            amounts = np.array([*map(np.concatenate, self.samples.pop(scenario).values())], float)
            with np.errstate(invalid="ignore"):
                amounts /= amounts.sum(axis=1, keepdims=True)
            overlap = np.clip(1 - pdist(amounts, "cityblock") / 2, 0, 1)
            rows = {"species": first, "scenario": scenario, "other": second, "schoener_d": overlap}
            parts.append({"overlap": pd.DataFrame(rows)})
        return merged(parts)
