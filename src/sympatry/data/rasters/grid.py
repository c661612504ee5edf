"""A north-up grid of cells: where each one lies and how much ground it covers."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats, as_crs, in_km, reproject, same_crs
from sympatry.core.storage import storable

Indices = NDArray[np.int64]
CRSLike = CRS | str | int | None
Bounds = tuple[float, float, float, float]

ROUNDING = 0.05  # edges that differ by less than this share of a cell are the same edge
_AREA_LATTICE = 65  # areas in a projection change slowly: measure this many a side, interpolate


@storable("data.Grid")
@dataclass(frozen=True, init=False, repr=False)
class Grid:
    """`width` x `height` cells, in rows from the north and columns from the west.

    With no `crs`, coordinates lie on a plain plane and count as km.
    """

    crs: CRS | None
    west: float
    north: float
    cell_width: float
    cell_height: float
    width: int
    height: int

    def __init__(self, crs: CRSLike, transform: Affine, width: int, height: int) -> None:
        if transform.b or transform.d or not transform.a > 0 > transform.e:
            raise InputError(f"A grid must be north-up, but its transform is {transform[:6]}.")
        if width < 1 or height < 1:
            raise InputError(f"A grid needs cells, but this one has {width} x {height}.")
        vars(self).update(
            crs=as_crs(crs),
            west=float(transform.c),
            north=float(transform.f),
            cell_width=float(transform.a),
            cell_height=-float(transform.e),
            width=int(width),
            height=int(height),
        )

    @classmethod
    def from_bounds(cls, bounds: Bounds, cell: float, crs: CRSLike = None) -> "Grid":
        """Square cells that cover (west, south, east, north), all in the CRS's units."""
        if not cell > 0:
            raise InputError(f"A cell's size must be above zero, not {cell}.")
        west, south, east, north = bounds
        width, height = (ceil(side / cell - 1e-6) for side in (east - west, north - south))
        return cls(crs, Affine(cell, 0, west, 0, -cell, north), width, height)

    def __hash__(self) -> int:
        return hash((self.bounds, self.shape))

    def __repr__(self) -> str:
        system = "no CRS" if self.crs is None else self.crs.name
        bounds = ", ".join(f"{edge:.8g}" for edge in self.bounds)
        return f"Grid({self.width} x {self.height} cells, bounds ({bounds}), {system})"

    @property
    def transform(self) -> Affine:
        return Affine(self.cell_width, 0, self.west, 0, -self.cell_height, self.north)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def bounds(self) -> Bounds:
        """West, south, east, north."""
        south = self.north - self.height * self.cell_height
        return self.west, south, self.west + self.width * self.cell_width, self.north

    @property
    def is_geographic(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    @property
    def fits_degrees(self) -> bool:
        """Whether the cells' centres could be longitudes and latitudes."""
        x, y = self.centre_of([0, self.height - 1], [0, self.width - 1])
        return bool(np.abs(x).max() < 541 and np.abs(y).max() < 91)

    @property
    def period(self) -> int | None:
        """The number of columns that go once round the Earth, if it is a whole number."""
        columns = 360 / self.cell_width
        whole = self.is_geographic and abs(columns - round(columns)) < 0.25
        return round(columns) if whole else None

    @property
    def cell_km(self) -> float:
        """The longer side of the middle cell, on the ground."""
        rows = (self.height - 1) / 2 + np.array([-0.5, 0.5, 0, 0])
        cols = (self.width - 1) / 2 + np.array([0, 0, -0.5, 0.5])
        sides = in_km(*self.centre_of(rows, cols), self.crs)
        return float(np.linalg.norm(sides[::2] - sides[1::2], axis=1).max())

    def windows(self, size: int | tuple[int, int] = 512) -> list[Window]:
        """Squares (or rows x columns) that tile the grid, in reading order."""
        rows, cols = (size, size) if isinstance(size, int) else size
        return [
            Window(left, top, min(cols, self.width - left), min(rows, self.height - top))
            for top in range(0, self.height, rows)
            for left in range(0, self.width, cols)
        ]

    def subgrid(self, window: Window) -> "Grid":
        west, north = self.centre_of(window.row_off - 0.5, window.col_off - 0.5)
        transform = Affine(self.cell_width, 0, west, 0, -self.cell_height, north)
        return Grid(self.crs, transform, window.width, window.height)

    def window_of(self, bounds: Bounds) -> Window | None:
        """The cells that (west, south, east, north) touches, or None if there are none."""
        west, south, east, north = bounds
        left, right = _touched(west - self.west, east - self.west, self.cell_width, self.width)
        top, bottom = _touched(
            self.north - north, self.north - south, self.cell_height, self.height
        )
        if left >= right or top >= bottom:
            return None
        return Window(left, top, right - left, bottom - top)

    def scaled(self, factor: float) -> "Grid":
        """The same ground in cells `factor` times as wide and high, from the same corner."""
        across, down = self.cell_width * factor, self.cell_height * factor
        width, height = (ceil(cells / factor - 1e-6) for cells in (self.width, self.height))
        return Grid(self.crs, Affine(across, 0, self.west, 0, -down, self.north), width, height)

    def with_crs(self, crs: CRSLike) -> "Grid":
        """The same numbers, read in another system."""
        return Grid(crs, self.transform, self.width, self.height)

    def bounds_in(self, crs: CRS | None) -> Bounds:
        """The box around the grid in another system; east may pass 180 to stay above west."""
        if same_crs(self.crs, crs):
            return self.bounds
        assert crs is not None
        steps = np.linspace(0, 1, 65)
        rows, cols = np.meshgrid(steps * self.height - 0.5, steps * self.width - 0.5)
        x, y = reproject(*self.centre_of(rows.ravel(), cols.ravel()), self.crs, crs)
        known = np.isfinite(x) & np.isfinite(y)
        if not known.any():
            raise InputError(f"{self} lies outside the area of {crs.name}. Check its CRS.")
        x, y = x[known], y[known]
        if crs.is_geographic and np.ptp(x % 360) < min(np.ptp(x), 270):
            x = x % 360
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def centres(self) -> tuple[Floats, Floats]:
        """The x of each column, (width,), and the y of each row, (height,)."""
        return self.centre_of(np.arange(self.height), np.arange(self.width))

    def centre_of(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        """The x of columns and the y of rows."""
        x = self.west + (np.asarray(cols) + 0.5) * self.cell_width
        return x, self.north - (np.asarray(rows) + 0.5) * self.cell_height

    def position_of(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Distances south and east of the grid's corner, in cells. Longitudes are wrapped."""
        east, north = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            if self.is_geographic:
                middle = self.west + self.width * self.cell_width / 2
                east = east - 360 * np.floor((east - middle + 180) / 360)
            # Rounding keeps a point on an edge in one cell, however the cell's size was written.
            down = np.round((self.north - north) / self.cell_height, 7)
            return down, np.round((east - self.west) / self.cell_width, 7)

    def cell_of(self, x: ArrayLike, y: ArrayLike) -> tuple[Indices, Indices]:
        """The row and column of each point, both -1 outside. The outer edges are inside."""
        down, across = self.position_of(x, y)
        inside = (down >= 0) & (down <= self.height) & (across >= 0) & (across <= self.width)
        rows = np.where(inside, np.minimum(down, self.height - 1), -1)
        cols = np.where(inside, np.minimum(across, self.width - 1), -1)
        return rows.astype(np.int64), cols.astype(np.int64)

    def cell_areas_km2(self, window: Window | None = None) -> Floats:
        """True areas on the ellipsoid, broadcastable to the window's (height, width)."""
        top, left, height, width = extent_of(window or self.whole)
        return self.areas_km2(np.arange(top, top + height), np.arange(left, left + width))

    def areas_km2(self, rows: Indices, cols: Indices) -> Floats:
        """True areas where rows cross columns, broadcastable to (len(rows), len(cols))."""
        if self.crs is None or self.crs.ellipsoid is None:
            unit = 1 if self.crs is None else self.crs.axis_info[0].unit_conversion_factor / 1000
            return np.full((1, 1), self.cell_width * self.cell_height * unit**2)
        if self.is_geographic:
            north = self.north - rows * self.cell_height
            belts = _belt_km2(north, self.crs) - _belt_km2(north - self.cell_height, self.crs)
            return (belts * self.cell_width / 360)[:, None]
        knot_rows, knot_cols, areas = _measured_areas(self)
        return _interpolate(_interpolate(areas.T, knot_rows, rows).T, knot_cols, cols)


def extent_of(window: Window) -> tuple[int, int, int, int]:
    """Top row, left column, height and width."""
    return int(window.row_off), int(window.col_off), int(window.height), int(window.width)


def _touched(start: float, end: float, cell: float, cells: int) -> tuple[int, int]:
    slack = ROUNDING * min(cell, end - start)
    return max(floor((start + slack) / cell), 0), min(ceil((end - slack) / cell), cells)


def _belt_km2(latitude: Floats, crs: CRS) -> Floats:
    """The signed area between the equator and a parallel."""
    assert crs.ellipsoid is not None
    major, minor = crs.ellipsoid.semi_major_metre / 1000, crs.ellipsoid.semi_minor_metre / 1000
    sine = np.sin(np.radians(np.clip(latitude, -90, 90)))
    e = np.sqrt(1 - (minor / major) ** 2)
    if e == 0:
        return 2 * np.pi * major**2 * sine
    return np.pi * minor**2 * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)


@lru_cache(maxsize=16)
def _measured_areas(grid: Grid) -> tuple[Floats, Floats, Floats]:
    """The areas of a lattice of cells, from the projection's own scale at their centres."""
    from pyproj import Proj

    assert grid.crs is not None
    rows, cols = (np.linspace(0, max(n - 1, 1), _AREA_LATTICE) for n in grid.shape)
    x, y = np.meshgrid(*grid.centre_of(rows, cols))
    step = min(grid.cell_width, grid.cell_height, 1000) / 50
    projection, geod = Proj(grid.crs), grid.crs.get_geod()
    assert geod is not None
    centre = projection(x, y, inverse=True)
    east, _, across = geod.inv(*centre, *projection(x + step, y, inverse=True))
    north, _, down = geod.inv(*centre, *projection(x, y + step, inverse=True))
    with np.errstate(invalid="ignore"):
        scale = across * down * np.abs(np.sin(np.radians(east - north))) / step**2
        on_earth = np.abs(projection(*centre)[0] - x) < step
    known = on_earth & np.isfinite(scale)
    scale[~known] = np.median(scale[known]) if known.any() else 1
    return rows, cols, scale * grid.cell_width * grid.cell_height / 1e6


def _interpolate(values: Floats, knots: Floats, at: Indices) -> Floats:
    """Each row of `values`, which is known at the knots."""
    return np.array([np.interp(at, knots, row) for row in values])
