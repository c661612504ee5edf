"""The exact share of each cell that polygons cover, as runs of cells that every species reuses."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.sparse import csr_array

from sympatry.core.geo import Floats, reproject, same_crs
from sympatry.data.formats.vectors import Shapes
from sympatry.data.rasters.grid import Grid, Indices, extent_of
from sympatry.data.regions import Regions, bendable, rings_of

Codes = NDArray[np.uint8]
_DIGITS = 9  # a smaller share of a cell is rounding


@dataclass(frozen=True)
class Cover:
    """Runs of cells in a window, each covered to one `share` by one of `regions`.

    `regions` are the places, among all, of those that touch the window. A run's `member` is its
    region's place among these, and its `span` is its row, first column and last column plus one.
    """

    regions: Indices
    member: Indices
    span: Indices
    share: Floats

    @classmethod
    def whole(cls, height: int, width: int) -> "Cover":
        """One region that covers all of a window."""
        none = np.zeros(height, np.int64)
        span = np.column_stack([np.arange(height), none, none + width])
        return cls(none[:1], none, span, np.ones(height))

    def areas_by_code(self, codes: Codes, areas_km2: Floats, count: int) -> Floats:
        """Km² as (regions, count), for a map of codes below `count`."""
        sums = np.zeros((len(self.regions), count))
        areas = np.broadcast_to(areas_km2, codes.shape)
        _add_runs(self.member, self.span, self.share, codes, areas, sums)
        return sums

    def matrix(self, shape: tuple[int, int]) -> csr_array:
        """The shares as (regions, cells)."""
        rows, first, end = self.span.T
        run, columns = _counted(first, end)
        places = self.member[run], rows[run] * shape[1] + columns
        return csr_array((self.share[run], places), (len(self.regions), shape[0] * shape[1]))


@numba.njit(cache=True, nogil=True)
def _add_runs(
    member: Indices, span: Indices, share: Floats, codes: Codes, areas: Floats, sums: Floats
) -> None:
    for run in range(len(share)):
        row, first, end = span[run]
        code, area = codes[row, first], 0.0
        for column in range(first, end):
            if codes[row, column] != code:
                sums[member[run], code] += share[run] * area
                code, area = codes[row, column], 0.0
            area += areas[row, column]
        sums[member[run], code] += share[run] * area


def cover_of(regions: Regions, grid: Grid, window: Window) -> Cover:
    """Kept for a while, since a window is mapped for one species after another."""
    return _cover(regions, grid, *extent_of(window))


def touches(regions: Regions, grid: Grid) -> bool:
    """Whether the box of any of their rings lies on the grid."""
    return len(_sides(regions, grid)[0]) > 0


@lru_cache(maxsize=4)
def _cover(regions: Regions, grid: Grid, top: int, left: int, height: int, width: int) -> Cover:
    """By Green's theorem: a piece of outline adds its fall to all that lies east of it."""
    starts, ends, boxes, owner, sign = _sides(regions, grid)
    corner, size = np.array([left, top]), np.array([width, height])
    near = (boxes[:, :2] < corner + size).all(axis=1) & (boxes[:, 2:] > corner).all(axis=1)
    near &= np.maximum(starts[:, 1], ends[:, 1]) > top
    near &= np.minimum(starts[:, 1], ends[:, 1]) < top + height
    side, first, last = _cut_at_cells(starts[near] - corner, ends[near] - corner, size)
    x, y = ((first + last) / 2).T
    inside = (y > 0) & (y < height)
    side, x, rows = side[inside], x[inside].clip(0, width), y[inside].astype(np.int64)
    fall = sign[near][side] * _share_of_row(
        grid, top + first[inside, 1], top + last[inside, 1], top + rows
    )
    columns = x.astype(np.int64)
    cell = (owner[near][side] * height + rows) * (width + 2) + columns
    cells, which = np.unique(np.concatenate([cell, cell + 1]), return_inverse=True)
    steps = np.bincount(which, np.concatenate([fall * (columns + 1 - x), fall * (x - columns)]))
    # A ring comes back to where it began, so the steps of each row add up to nothing.
    share = np.cumsum(steps, dtype=np.float64).round(_DIGITS)
    line, column = np.divmod(cells, width + 2)
    runs = np.flatnonzero((share[:-1] > 0) & (line[1:] == line[:-1]) & (column[:-1] < width))
    span = np.column_stack([line[runs] % height, column[runs], column[runs + 1].clip(max=width)])
    touched, member = np.unique(line[runs] // height, return_inverse=True)
    return Cover(touched, member, span, share[runs])


def _share_of_row(grid: Grid, start: Floats, end: Floats, row: Indices) -> Floats:
    """On a grid of degrees, a cell's side towards the equator holds more of its ground."""
    if not grid.is_geographic:
        return end - start
    edges = grid.north - np.array([start, end, row, row + 1]) * grid.cell_height
    sines = np.sin(np.radians(edges.clip(-90, 90)))
    return (sines[1] - sines[0]) / np.minimum(sines[3] - sines[2], -1e-300)


def _cut_at_cells(starts: Floats, ends: Floats, size: Indices) -> tuple[Indices, Floats, Floats]:
    """Sides in pieces that cross no cell's border: the side of each, its start and its end."""
    every, step = np.arange(len(starts)), ends - starts
    sides, cuts = [every, every], [np.zeros(len(every)), np.ones(len(every))]
    for axis in (0, 1):
        low, high = np.sort([starts[:, axis], ends[:, axis]], axis=0).clip(-1, size[axis] + 1)
        side, border = _counted(np.floor(low).astype(np.int64) + 1, np.ceil(high).astype(np.int64))
        sides.append(side)
        cuts.append((border - starts[side, axis]) / step[side, axis])
    side, cut = np.concatenate(sides), np.concatenate(cuts)
    order = np.lexsort([cut, side])
    side, cut = side[order], cut[order]
    points, joined = starts[side] + cut[:, None] * step[side], side[1:] == side[:-1]
    return side[1:][joined], points[:-1][joined], points[1:][joined]


def _counted(first: Indices, end: Indices) -> tuple[Indices, Indices]:
    """Every number of every range, after the place of its range."""
    lengths = np.maximum(end - first, 0)
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, first[owner] + np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


@lru_cache(maxsize=4)
def _sides(regions: Regions, grid: Grid) -> tuple[Floats, Floats, Floats, Indices, Floats]:
    """Each side's start and end in columns and rows, its ring's box, its region and its sign."""
    rings, owner, sign = _rings_on(regions, grid)
    if grid.is_geographic:
        turned = [
            shapely.transform(rings, lambda xy, x=x: xy + np.array([x, 0])) for x in (-360, 360)
        ]
        rings, owner, sign = np.concatenate([rings, *turned]), np.tile(owner, 3), np.tile(sign, 3)
    corner, cell = np.array([grid.west, grid.north]), np.array([grid.cell_width, -grid.cell_height])
    rings = shapely.transform(rings, lambda xy: (xy - corner) / cell)
    on = shapely.intersects(shapely.envelope(rings), shapely.box(0, 0, grid.width, grid.height))
    rings, owner, sign = rings[on], owner[on], np.where(shapely.is_ccw(rings), -sign, sign)[on]
    points, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    ring = ring[1:][joined]
    boxes = shapely.bounds(rings)[ring]
    return points[:-1][joined], points[1:][joined], boxes, owner[ring], sign[ring]


def _rings_on(regions: Regions, grid: Grid) -> tuple[Shapes, Indices, Floats]:
    """The rings in the grid's own system. What lies far off may have no place in it."""
    if same_crs(regions.crs, grid.crs):
        return rings_of(regions.shapes)
    assert regions.crs is not None
    shapes = regions.shapes
    if not grid.is_geographic:
        west, south, east, north = grid.bounds_in(regions.crs)
        turns = np.array([-360, 0, 360] if regions.crs.is_geographic else [0])
        boxes = shapely.box(west + turns, south, east + turns, north)
        around = shapely.union_all(shapely.buffer(boxes, (north - south) / 20, join_style="mitre"))
        shapes, cut = shapes.copy(), ~shapely.covers(around, shapes)
        shapes[cut] = shapely.intersection(shapes[cut], around)
    rings, owner, sign = rings_of(bendable(shapes))
    rings = shapely.transform(
        rings, lambda xy: np.column_stack(reproject(xy[:, 0], xy[:, 1], regions.crs, grid.crs))
    )
    if grid.is_geographic and not regions.crs.is_geographic:
        west, _, east, _ = shapely.bounds(rings).T
        for at in np.flatnonzero(east - west > 180):
            rings[at] = _unwrapped(rings[at])
    return rings, owner, sign


def _unwrapped(ring: shapely.LinearRing) -> shapely.LinearRing:
    """Without a jump at the date line. One that goes round a pole is closed along the pole."""
    x, y = shapely.get_coordinates(ring).T
    x = np.unwrap(x, period=360)
    if abs(x[-1] - x[0]) > 180:
        x, y = np.r_[x, x[-1], x[0]], np.r_[y, [np.copysign(90, y.mean())] * 2]
    return shapely.linearrings(x, y)
