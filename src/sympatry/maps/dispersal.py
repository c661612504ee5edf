"""Where a species can get to by the time of each scenario."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rasterio.windows import Window

from sympatry.core import geo
from sympatry.core.errors import InputError, suggestion
from sympatry.data.derived.distance import surrounded
from sympatry.data.formats.vectors import Shapes, ShapeSource, read_shapes
from sympatry.data.geotiff import TILE, MapWriter
from sympatry.data.places import PRESENT, Cells, Environment, Mask
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.shapes import in_cells
from sympatry.maps import barriers
from sympatry.maps.coverage import Codes
from sympatry.maps.files import read_window
from sympatry.maps.nearness import SLACK, near, rows_of
from sympatry.maps.projection import Mappable, Projection
from sympatry.maps.ranges import RangeRule, in_range

BAND_CELLS = 2**22
MOST_CELLS, MOST_CELLS_WITH_BARRIERS = 200_000_000, 60_000_000


@dataclass(frozen=True, eq=False)
class Dispersal:
    """New range lies within `km` of the present range, or of what was reached in the scenario that
    this one comes `after`. The way must go round any `barriers`, which are lines or polygons.
    """

    km: float
    barriers: "ShapeSource | None" = None
    after: str | None = None

    def __post_init__(self) -> None:
        if not self.km >= 0:
            raise InputError(f"The dispersal distance is {self.km} km; give 0 or more.")

    def bands(self, grid: Grid) -> Iterator[tuple[Window, Window]]:
        """Bands of whole rows, each with the wider one that holds all ways into it."""
        southward = -rows_of(grid).north_km
        reach = self.km * SLACK * (1 if self.barriers is None else barriers.LONGEST_ZIGZAG)
        margin = int(np.max(np.searchsorted(southward, southward + reach) - np.arange(grid.height)))
        rows = max(-(-max(BAND_CELLS // grid.width, margin) // TILE), 1) * TILE
        most = MOST_CELLS if self.barriers is None else MOST_CELLS_WITH_BARRIERS
        if (cells := min(rows + 2 * margin, grid.height) * grid.width) > most:
            raise InputError(
                f"A dispersal of {self.km:g} km needs {cells:,} of the map's cells at once, and "
                f"the most is {most:,}. Use larger cells, a smaller extent or a shorter distance."
            )
        for band in grid.windows((rows, grid.width)):
            top = max(band.row_off - margin, 0)
            bottom = min(band.row_off + band.height + margin, grid.height)
            yield band, Window(0, top, grid.width, bottom - top)


def require_order(scenario: str, dispersal: Dispersal, futures: Sequence[str]) -> None:
    """`futures` are the scenarios of the records' own region, in order."""
    if scenario not in futures:
        raise InputError(
            f"{scenario!r} is no scenario of the records' own region, so there is no present range "
            "for the species to spread from. Leave out its dispersal.",
            key="dispersal_km",
        )
    earlier = futures[: futures.index(scenario)]
    if dispersal.after is not None and dispersal.after not in earlier:
        raise InputError(
            f"Scenario {scenario!r} comes after {dispersal.after!r}, which must be a scenario of "
            f"the same region that is listed before it. {suggestion(dispersal.after, earlier)}",
            key="after",
        )


@dataclass(frozen=True)
class Reach:
    """Files, named after `stem`, of the cells that one fit's species reach in one scenario.

    A cell holds a bit for each of the rule's cuts.
    """

    stem: Path

    def path(self, replicate: int, species: int) -> Path:
        return Path(f"{self.stem}-{replicate}-{species}.tif")

    def __call__(self, replicate: int, species: int, window: Window) -> Codes:
        return read_window(self.path(replicate, species), window)


@dataclass(frozen=True)
class Spread:
    """A study's dispersals on one grid. `scenarios` hold the present, and each one's members."""

    dispersals: Mapping[str, Dispersal]
    scenarios: Mapping[str, Sequence[Environment]]
    rule: RangeRule
    grid: Grid
    windows: Sequence[Window]

    def write(self, model: Mappable, replicate: int, reaches: Mapping[str, Reach]) -> None:
        """Scenarios go in order, since each may start from an earlier one."""
        folder = next(iter(reaches.values())).stem.parent
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            written: dict[object, Reach] = {}

            def ranges(label: str, keep_field: bool) -> Reach:
                if (key := (label, keep_field)) not in written:
                    written[key] = Reach(Path(scratch, str(len(written))))
                    members = [replace(own, keep_field=keep_field) for own in self.scenarios[label]]
                    self._write_ranges(model, members, partial(written[key].path, replicate))
                return written[key]

            for label, dispersal in self.dispersals.items():
                # A change is measured like with like: with spatial fields, or without.
                keep_field, after = self.scenarios[label][0].keep_field, dispersal.after
                maps = [ranges(PRESENT, keep_field)]
                if after is not None:
                    maps += [ranges(after, keep_field), *filter(None, [reaches.get(after)])]
                walls = _walls(dispersal, self.grid)
                for species in range(len(model.species_)):
                    readers = [partial(own, replicate, species) for own in maps]
                    path = reaches[label].path(replicate, species)
                    self._write_reach(dispersal, walls, readers, path)

    def _write_ranges(
        self, model: Mappable, members: Sequence[Environment], path: Callable[[int], Path]
    ) -> None:
        with ExitStack() as stack:
            writers = {
                species: stack.enter_context(MapWriter(path(number), self.grid, dtype="uint8"))
                for number, species in enumerate(model.species_)
            }
            for window in self.windows:
                cells = [Cells(self.grid, own, window) for own in members]
                projection = Projection(model, cells, rule=self.rule)
                for species, values in projection.suitability.items():
                    bits, zones = np.zeros(len(values), np.uint8), projection.zones(species)
                    for bit, cut in enumerate(projection.cuts(species).values()):
                        bits[in_range(values, cut, zones) == 1] |= 1 << bit
                    writers[species].write(window, bits)

    def _write_reach(
        self,
        dispersal: Dispersal,
        walls: Shapes,
        readers: Sequence[Callable[[Window], Codes]],
        path: Path,
    ) -> None:
        """`readers` give the present range and, for a later step, the last range and its reach."""
        with MapWriter(path, self.grid, dtype="uint8") as writer:
            for band, wider in dispersal.bands(self.grid):
                now, *last = (read(wider) for read in readers)
                start = now if not last else last[0] & (now | last[1]) if last[1:] else last[0]
                closed, own = barriers.blocked(walls, wider), _rows_within(band, wider)
                bits = np.zeros((band.height, band.width), np.uint8)
                for bit in range(int(start.max()).bit_length()):
                    sources = (start & 1 << bit) > 0
                    bits[reached(sources, closed, self.grid, band, wider, dispersal.km)] |= 1 << bit
                # Suitability that rises within the range is a gain only for a species that moves.
                writer.write(band, bits if dispersal.km >= self.grid.cell_km else bits & ~now[own])


def reached(
    sources: Mask, closed: Mask, grid: Grid, band: Window, wider: Window, km: float
) -> Mask:
    """The cells of `band` within `km` of the `sources`, centre to centre. The masks are `wider`."""
    from scipy.spatial import KDTree

    own, leaving = _rows_within(band, wider), sources & ~closed
    # The nearest cell of a patch is on its edge.
    rows, columns = np.nonzero(leaving & ~surrounded(leaving))
    x, y = grid.centre_of(rows + wider.row_off, columns)
    within = near(grid, band, x, y, km)
    if closed.any() and within.any():
        extra = barriers.detours(leaving, closed, grid, wider, km)[own]
        within &= extra <= km
        rows, columns = np.nonzero(within & (extra > 0))
        places = geo.in_km(*grid.centre_of(rows + band.row_off, columns), grid.crs)
        straight = geo.ground_km(KDTree(geo.in_km(x, y, grid.crs)).query(places)[0], places)
        within[rows, columns] = straight + extra[rows, columns] <= km * SLACK
    return within | sources[own]


def _rows_within(band: Window, wider: Window) -> slice:
    return slice(band.row_off - wider.row_off, band.row_off - wider.row_off + band.height)


def _walls(dispersal: Dispersal, grid: Grid) -> Shapes:
    if dispersal.barriers is None:
        return np.empty(0, object)
    return in_cells(read_shapes(dispersal.barriers, grid.crs), grid)
