"""How far a range's centre moves, in which direction, and how far up or down."""

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

import numba
import numpy as np
import pandas as pd
from rasterio.windows import Window

from sympatry.analysis.range_change import DISPERSALS
from sympatry.core.geo import Floats, reproject
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid, extent_of
from sympatry.evaluate.metrics import Values
from sympatry.maps import states
from sympatry.maps.coverage import Codes
from sympatry.maps.projection import Projection, Reducer

NAME = "centre_sums"
ELEVATION_NAMES = ("elevation", "elev", "altitude", "alt", "dem")
_MOMENTS = ["km2", "x", "y", "z", "measured_km2", "elevation"]
_START = "present_km2"
_SUBJECT = ["species", "model", "scenario"]


def centre_reducer(elevation: Layers | None) -> Reducer:
    return Reducer(NAME, ["species", "part"], _MOMENTS, partial(_rows, elevation))


def _rows(elevation: Layers | None, projection: Projection) -> Iterator[list[object]]:
    if projection.baseline is None:
        return
    cells, shape = projection.cells, projection.cells.grid.shape
    areas = np.broadcast_to(cells.areas_km2, shape)
    heights = _heights(elevation, cells.whole, *extent_of(cells.window))
    for species in projection.ranged():
        sums = _moments(projection.states(species), areas, *_factors(cells.grid), heights)
        for part in (_START, *DISPERSALS.values()):
            if part not in projection.unknown_areas(species):
                yield [species, part, *states.AREAS[part] @ sums]


@lru_cache(maxsize=1)
def _heights(layers: Layers | None, grid: Grid, top: int, left: int, *shape: int) -> Values:
    if layers is None:
        return np.full(shape, np.nan, np.float32)
    return states.as_singles(layers.latest().on(grid).read(Window(left, top, *shape[::-1]))[0])


def _factors(grid: Grid) -> tuple[Floats, Floats]:
    """By row and by column. Their product is a cell's place: on the unit sphere, for degrees."""
    x, y = grid.centres()
    if not grid.is_geographic:
        return np.column_stack([y**0, y, 0 * y]), np.column_stack([x, x**0, x**0])
    x, y = np.radians(x), np.radians(y)
    by_row = np.column_stack([np.cos(y), np.cos(y), np.sin(y)])
    return by_row, np.column_stack([np.cos(x), np.sin(x), x**0])


@numba.njit(cache=True, nogil=True)
def _moments(
    codes: Codes, areas: Floats, by_row: Floats, by_column: Floats, heights: Values
) -> Floats:
    sums = np.zeros((states.COUNT, 6))
    for row in range(codes.shape[0]):
        for column in range(codes.shape[1]):
            code = codes[row, column]
            if code & (states.NOW | states.THEN):
                area, height = areas[row, column], heights[row, column]
                sums[code, 0] += area
                for axis in range(3):
                    sums[code, 1 + axis] += area * by_row[row, axis] * by_column[column, axis]
                if not np.isnan(height):
                    sums[code, 4] += area
                    sums[code, 5] += area * height
    return sums


def shift_table(sums: pd.DataFrame, grids: Mapping[str, Grid]) -> pd.DataFrame:
    """ "range_shift", given each model's grid. A range that is empty has no centre."""
    totals = sums.groupby([*_SUBJECT, "part"], sort=False).sum().reset_index()
    totals = totals[totals["km2"] > 0]
    totals = totals.assign(elevation=totals["elevation"] / totals["measured_km2"])
    dispersal = totals["part"].map({column: name for name, column in DISPERSALS.items()})
    ends = totals.assign(dispersal=dispersal).dropna(subset="dispersal")
    pairs = ends.merge(totals[totals["part"] == _START], on=_SUBJECT, suffixes=("", "_before"))
    parts = [_shifts(own, grids[str(model)]) for model, own in pairs.groupby("model")]
    return pd.concat(parts).sort_index() if parts else pd.DataFrame()


def _shifts(pairs: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    before, after = (
        _centres(pairs[[name + suffix for name in _MOMENTS[:4]]].to_numpy(), grid)
        for suffix in ("_before", "")
    )
    if grid.crs is not None and (geod := grid.crs.get_geod()) is not None:
        ends = [reproject(x, y, grid.crs, grid.crs.geodetic_crs) for x, y in (before, after)]
        bearing, _, metres = geod.inv(*(own.tolist() for own in (*ends[0], *ends[1])))
        km = np.asarray(metres) / 1000
    else:
        unit = 1 if grid.crs is None else grid.crs.axis_info[0].unit_conversion_factor / 1000
        km, bearing = np.hypot(*(after - before)) * unit, np.degrees(np.arctan2(*(after - before)))
    return pairs[[*_SUBJECT, "dispersal"]].assign(
        shift_km=km,
        bearing=np.where(km > 1e-6, np.mod(bearing, 360), np.nan),
        present_x=before[0],
        present_y=before[1],
        future_x=after[0],
        future_y=after[1],
        present_elevation=pairs["elevation_before"],
        elevation_shift=pairs["elevation"] - pairs["elevation_before"],
    )


def _centres(moments: Floats, grid: Grid) -> Floats:
    x, y, z = moments[:, 1:].T / moments[:, 0]
    if grid.is_geographic:
        return np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.array([x, y])
