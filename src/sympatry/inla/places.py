"""Rows of a table with their places and times, on a plane or on the globe."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import pdist

from sympatry.core.errors import InputError, suggestion
from sympatry.core.geo import EARTH_RADIUS_KM, Floats, on_sphere
from sympatry.formula import as_floats

_AXES = {False: ["x", "y"], True: ["lon", "lat"]}


def numbers(values: ArrayLike, what: str) -> Floats:
    """Finite numbers, or an error that says where they are not."""
    array = as_floats(values, what)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(
            f"{what} has a missing or infinite value, first in row {row} (counted from 0). "
            "Drop such rows."
        )
    return array


def cartesian(coordinates: Floats, lonlat: bool) -> Floats:
    """(n, 2) coordinates as they are, or degrees as (n, 3) km from the Earth's centre."""
    if not lonlat:
        return coordinates
    if (np.abs(coordinates) > [720, 90]).any():
        raise InputError(
            "Longitudes and latitudes must be degrees, with latitudes from -90 to 90. "
            "Check that they are not swapped; name projected coordinates x and y."
        )
    return on_sphere(coordinates[:, 0], coordinates[:, 1])


def degrees(points: Floats) -> Floats:
    """Points in space, (n, 3), as longitudes and latitudes, (n, 2)."""
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


def onto_globe(points: Floats) -> Floats:
    return points * (EARTH_RADIUS_KM / np.linalg.norm(points, axis=-1, keepdims=True))


def local_axes(points: Floats) -> Floats:
    """East, north and up, as rows, at the middle of points on the globe."""
    east, north = np.radians(degrees(points.mean(axis=0, keepdims=True))[0])
    up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    eastward = np.array([-np.sin(east), np.cos(east), 0.0])
    return np.array([eastward, np.cross(up, eastward), up])


def sweeps(points: Floats) -> Floats:
    """Cartesian points' positions along several directions, (k, n), across which to cut them."""
    angles = np.pi * np.arange(6) / 6
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    if points.shape[1] == 3:
        axes = local_axes(points)
        directions = np.vstack([directions @ axes[:2], axes[2]])
    return directions @ points.T


def extent(points: Floats) -> float:
    """About the greatest distance between Cartesian points, however they are turned."""
    far = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    return float(np.linalg.norm(points - far, axis=1).max())


def local_extent(points: Floats) -> float:
    """The extent, or less if the points lie in patches: about the size of one patch."""
    gaps, whole = pdist(points[:: len(points) // 300 + 1]), extent(points)
    if not gaps.any():
        return whole
    # Among evenly spread points, one pair in twenty is within a tenth of the extent.
    return float(np.clip(16 * np.quantile(gaps[gaps > 0], 0.05), whole / 200, whole))


def thinned(points: Floats, cell: float) -> Floats:
    """One point from each occupied cell of a grid."""
    cells = np.floor((points - points.min(axis=0)) / cell)
    return points[~pd.DataFrame(cells).duplicated().to_numpy()]


def named_coordinates(source: pd.Index | pd.DataFrame) -> tuple[Floats, bool] | None:
    """(n, 2) coordinates from an index's levels or a table's columns, and whether in degrees."""
    levels = isinstance(source, pd.Index)
    names = list(source.names if levels else source.columns)
    for lonlat, axes in _AXES.items():
        if all(axis in names for axis in axes):
            read = source.get_level_values if levels else source.__getitem__
            columns = [numbers(read(axis), f"The coordinate {axis!r}") for axis in axes]
            return np.column_stack(columns), lonlat
    return None


@dataclass(frozen=True)
class Rows:
    """A table, with the places and times that ride in its index."""

    table: pd.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    def take(self, which: slice | NDArray[np.bool_] | NDArray[np.int64]) -> "Rows":
        return Rows(self.table.iloc[which])

    def chunks(self, size: int = 65_536) -> Iterator[tuple[slice, "Rows"]]:
        for start in range(0, len(self), size):
            yield slice(start, start + size), self.take(slice(start, start + size))

    @property
    def has_places(self) -> bool:
        """Whether the index has coordinates. A table that has none may hold them all as NaN."""
        index = self.table.index
        return any(
            set(axes) <= set(index.names) and index.get_level_values(axes[0]).notna().any()
            for axes in _AXES.values()
        )

    def points(self, lonlat: bool | None = None) -> Floats:
        """Cartesian places: (n, 2) on a plane, (n, 3) on the globe, as `lonlat` demands."""
        if (found := named_coordinates(self.table.index)) is None:
            raise InputError(
                "This model needs places: X's index must have the levels x and y, or lon and "
                "lat. Use X.set_index(['x', 'y'])."
            )
        if lonlat is not None and found[1] != lonlat:
            raise InputError(
                f"X's index has the levels {' and '.join(_AXES[found[1]])}, but the model's "
                f"places are given by {' and '.join(_AXES[lonlat])}. Convert the coordinates."
            )
        return cartesian(*found)

    def times(self) -> Floats | None:
        if "time" not in self.table.index.names:
            return None
        level = self.table.index.get_level_values("time")
        if level.dtype.kind in "mM":
            raise InputError("The index level 'time' must be numbers, such as years, not dates.")
        return numbers(level, "The index level 'time'")

    def has(self, name: str) -> bool:
        return name in self.table.columns or name in self.table.index.names

    def column(self, name: str) -> pd.Series | pd.Index:
        """A column, or else an index level, by name."""
        if name in self.table.columns:
            return self.table[name]
        if name in self.table.index.names:
            return self.table.index.get_level_values(name)
        raise InputError(f"X has no column {name!r}. {suggestion(name, self.table.columns)}")

    def values(self, name: str) -> Floats:
        return numbers(self.column(name), f"The column {name!r}")
