"""Maps that are made from other maps: those of many species, and those of many scenarios."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray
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
_MOST_BANDS, _LEAST_TILES = 64, 8  # of a map, and in a band
_CELLS_IN_CACHE = 1024
_MOST_SAMPLED, _MOST_DIFFERENCES = 20_000_000, 1_000_000_000
Subject = tuple[str, str, str]  # species, scenario and kind


class Samples(NamedTuple):
    """Suitable area at even steps over a band: `amounts` are by scenario, species and cell."""

    scenarios: NDArray[np.str_]
    species: NDArray[np.str_]
    amounts: NDArray[np.float32]


def bands_of(grid: Grid) -> list[Window]:
    """Rows of whole tiles, which can be stacked apart and joined."""
    down, across = (-(-cells // TILE) for cells in grid.shape)
    return grid.windows((TILE * max(-(-down // _MOST_BANDS), _LEAST_TILES // across), grid.width))


@dataclass(frozen=True)
class Stack:
    """One model's finished maps, on the whole of their grid or on one of its `bands_of`.

    `scenarios` start with the present, if it is among them. `target` gives the path of a new map
    of one of the `kinds` that are wanted.
    """

    grid: Grid
    band: Window
    paths: Mapping[Subject, Path]
    scenarios: Mapping[str, Environment]
    target: Callable[[str, str, str], Path]
    kinds: Collection[str]

    def year(self, scenario: str, kind: str) -> int | None:
        return None if kind == "refuges" else self.scenarios[scenario].year

    def windows(self) -> list[Window]:
        tiles = max(_TILES_AT_ONCE // max(len(self.scenarios), 2), 1)
        across = min(tiles, -(-self.grid.width // TILE))
        within = self.grid.subgrid(self.band).windows((tiles // across * TILE, across * TILE))
        return [_lowered(own, self.band.row_off) for own in within]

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
                    grid, year = self.grid.subgrid(self.band), self.year(scenario, kind)
                    writer = map_writer(self.target(*subject), grid, kind, [kind], year)
                    writers[subject] = files.enter_context(writer)
                writers[subject].write(_lowered(window, -self.band.row_off), values)

            yield write
        written += writers


def _lowered(window: Window, rows: int) -> Window:
    return Window(window.col_off, window.row_off + rows, window.width, window.height)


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
) -> tuple[list[Subject], Samples]:
    """Richness, rarity and turnover, and the samples that give the species' `overlap`.

    `sums` are the rows of the reducer of areas. A species counts only in its accessible area.
    """
    written: list[Subject] = []
    if not set(stack.kinds) - {"refuges"}:
        return written, _Sampler(stack, []).samples()
    drawn = sums[(sums["threshold"] == rule.name) & (sums["replicate"] == 0)]
    ranges_km2 = drawn.groupby(["species", "scenario"])["range_km2"].sum().to_dict()
    of_amounts, ranged = response in ("count", "continuous"), stack.species("range")
    names = [name for name in stack.species("suitability") if name in ranged or not of_amounts]
    sampler = _Sampler(stack, names)

    def shares(scenario: str, window: Window) -> Iterator[Values]:
        for species in names:
            values = stack.read((species, scenario, "suitability"), window)
            if rule.is_limited:
                values *= (
                    rule.zones(species, Cells(stack.grid, stack.scenarios[scenario], window))
                    & ACCESSIBLE
                )
            sampler.take(scenario, species, window, values)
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
    return written, sampler.samples()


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


class _Sampler:
    """Large maps are compared at even steps."""

    def __init__(self, stack: Stack, species: list[str]) -> None:
        self.grid, self.species, count = stack.grid, species, max(len(species), 1)
        cells = min(_MOST_SAMPLED / count, 2 * _MOST_DIFFERENCES / count**2) / len(stack.scenarios)
        self.step = int(np.ceil(np.sqrt(self.grid.width * self.grid.height / cells)))
        self._taken: dict[str, dict[str, list[Values]]] = {}

    def take(self, scenario: str, species: str, window: Window, values: Values) -> None:
        if len(self.species) <= MOST_COMPARED:
            top, left, height, width = extent_of(window)
            rows, columns = (slice(-start % self.step, None, self.step) for start in (top, left))
            areas = self.grid.areas_km2(
                top + np.arange(height)[rows], left + np.arange(width)[columns]
            )
            amounts = (np.fmax(values[rows, columns], 0) * areas).astype(np.float32)
            self._taken.setdefault(scenario, {}).setdefault(species, []).append(amounts.ravel())

    def samples(self) -> Samples:
        amounts = [[*map(np.concatenate, own.values())] for own in self._taken.values()]
        return Samples(np.array([*self._taken]), np.array(self.species), np.array(amounts))


def overlap(bands: Sequence[Samples]) -> Tables:
    """Schoener's D of every pair of maps."""
    if not bands:
        return {}
    scenarios, species, _ = bands[0]
    if len(species) > MOST_COMPARED:
        text = f"Pairwise overlap is worked out for at most {MOST_COMPARED} species."
        return note(Code.NO_OVERLAP, text)
    first, second = np.triu_indices(len(species), 1)
    parts = []
    for at, scenario in enumerate(scenarios.tolist()):
        amounts = np.concatenate([band.amounts[at] for band in bands], axis=1)
        totals = amounts.sum(axis=1, dtype=float)
        amounts /= np.where(totals > 0, totals, 1).astype(np.float32)[:, None]
        shared = np.minimum(_in_common(amounts)[first, second], 1)
        rows = {"species": species[first], "scenario": scenario, "other": species[second]}
        known = (totals[first] > 0) & (totals[second] > 0)
        parts.append(
            {"overlap": pd.DataFrame(rows | {"schoener_d": np.where(known, shared, np.nan)})}
        )
    return merged(parts)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _in_common(shares: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each pair of rows, the sum over cells of the lesser share."""
    common = np.zeros((len(shares), len(shares)))
    for start in range(0, shares.shape[1], _CELLS_IN_CACHE):
        for first in range(len(shares)):
            ours = shares[first, start : start + _CELLS_IN_CACHE]
            for second in range(first + 1, len(shares)):
                theirs, total = shares[second, start : start + _CELLS_IN_CACHE], 0.0
                for cell in range(len(ours)):
                    total += min(ours[cell], theirs[cell])
                common[first, second] += total
    return common
