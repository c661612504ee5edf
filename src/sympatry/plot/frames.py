"""Where a map lies on the Earth: its proportions, its scale and its lines of longitude."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer
from pyproj.enums import TransformDirection

from sympatry.core.geo import Floats, in_km, reproject

Bounds = tuple[float, float, float, float]
WGS84 = "EPSG:4326"
_LATTICE = 33
_STEPS = [step * 10.0**power for power in range(-5, 1) for step in (1, 2, 5)]
_STEPS += [10, 15, 20, 30, 60, 90]


@lru_cache(maxsize=16)
def crs_of(wkt: str | None) -> CRS | None:
    return CRS.from_user_input(wkt) if wkt else None


@lru_cache(maxsize=16)
def _projection(wkt: str) -> Transformer:
    """One serves both ways, since finding it takes as long as drawing a chart."""
    return Transformer.from_crs(WGS84, wkt, always_xy=True)


@dataclass(frozen=True)
class Frame:
    """West, south, east and north in a reference system, or with none on a plain plane."""

    bounds: Bounds
    shape: tuple[int, int]
    wkt: str | None

    @classmethod
    def of(cls, bounds: Bounds, shape: tuple[int, int], crs: CRS | None) -> Self:
        return cls(bounds, shape, None if crs is None else crs.to_wkt())

    @classmethod
    def around(cls, points: Floats, crs: CRS | None, margin: float = 0.06) -> Self:
        """A frame that holds some places, and is never a sliver."""
        in_degrees = crs is not None and crs.is_geographic
        if in_degrees and np.ptp(points[:, 0] % 360) < np.ptp(points[:, 0]) - 30:
            points = np.column_stack([points[:, 0] % 360, points[:, 1]])  # across the date line
        low, high = points.min(axis=0), points.max(axis=0)
        longest = (high - low).max() or (1.0 if in_degrees or crs is None else 1e4)
        half = np.maximum(high - low, longest / 3) / 2 + margin * longest
        (west, south), (east, north) = (low + high) / 2 - half, (low + high) / 2 + half
        if in_degrees:
            south, north = max(south, -90), min(north, 90)
            west, east = (-180, 180) if east - west > 360 else (west, east)
        return cls.of((float(west), float(south), float(east), float(north)), (1, 1), crs)

    @property
    def crs(self) -> CRS | None:
        return crs_of(self.wkt)

    @property
    def is_geographic(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    @property
    def is_on_earth(self) -> bool:
        """A local system has lengths but no longitudes."""
        known = self.crs is not None and self.crs.geodetic_crs is not None
        return known and bool(np.isfinite(lattice(self)).any())

    @property
    def aspect(self) -> float:
        """Width over height. Degrees of longitude shrink to their length in mid-map."""
        west, south, east, north = self.bounds
        shrink = math.cos(math.radians((south + north) / 2)) if self.is_geographic else 1
        return (east - west) / (north - south) * shrink

    @property
    def unit(self) -> str:
        return "km" if self.wkt else "map units"

    def placed(self, points: Floats, crs: CRS | None) -> Floats:
        """Places in the frame's system, (n, 2), on its own side of the date line."""
        x, y = reproject(points[:, 0], points[:, 1], crs, self.crs)
        if self.is_geographic:
            x = x - 360 * np.round((x - (self.bounds[0] + self.bounds[2]) / 2) / 360)
        return np.column_stack([x, y])

    def degrees(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Longitudes and latitudes, stacked. They are NaN off the Earth."""
        return self._through(x, y, TransformDirection.INVERSE)

    def projected(self, lon: ArrayLike, lat: ArrayLike) -> Floats:
        """The reverse of `degrees`."""
        return self._through(lon, lat, TransformDirection.FORWARD)

    def _through(self, x: ArrayLike, y: ArrayLike, direction: TransformDirection) -> Floats:
        found = np.array([x, y], dtype=float)
        if self.wkt and not self.is_geographic:
            found[:] = _projection(self.wkt).transform(found[0], found[1], direction=direction)
        return np.where(np.isfinite(found), found, np.nan)

    def edge(self) -> Floats:
        """Points all round the frame, (n, 2), enough to follow it into another system."""
        west, south, east, north = self.bounds
        corners = np.array([(west, south), (east, south), (east, north), (west, north)] * 2)[:5]
        along = np.linspace(0, 4, 81)
        return np.column_stack([np.interp(along, range(5), axis) for axis in corners.T])


@lru_cache(maxsize=16)
def lattice(frame: Frame) -> Floats:
    """Longitudes and latitudes at even steps, (2, rows from the top, columns).

    Longitudes run on past 180°, rather than jump within the map.
    """
    west, south, east, north = frame.bounds
    x, y = np.meshgrid(np.linspace(west, east, _LATTICE), np.linspace(north, south, _LATTICE))
    lon, lat = frame.degrees(x, y)
    if not frame.is_geographic and np.isfinite(middle := lon[_LATTICE // 2, _LATTICE // 2]):
        lon -= 360 * np.round((lon - middle) / 360)
    return np.array([lon, lat])


@lru_cache(maxsize=16)
def degree_bounds(frame: Frame) -> Bounds:
    """The longitudes and latitudes that a frame spans."""
    lon, lat = lattice(frame)
    west, south, east, north = np.nanmin(lon), np.nanmin(lat), np.nanmax(lon), np.nanmax(lat)
    if not frame.is_geographic and (east - west > 300 or np.isnan(lon).any()):
        # It holds a pole or the Earth's rim, which the lattice steps over.
        middle = np.nan_to_num(lon[_LATTICE // 2, _LATTICE // 2])
        west, east = middle - 180, middle + 180
        south, north = -90 if south < -60 else south, 90 if north > 60 else north
    return float(west), float(south), float(east), float(north)


@lru_cache(maxsize=16)
def widths_km(frame: Frame) -> tuple[float, ...]:
    """How wide the map would be at the scale of its middle column, at nine heights from the top."""
    west, south, east, north = frame.bounds
    y = north - (north - south) * (np.arange(9) + 0.5) / 9
    x, step = np.full(9, (west + east) / 2), (east - west) / 1000
    km = np.linalg.norm(in_km(x + step, y, frame.crs) - in_km(x, y, frame.crs), axis=1)
    return tuple(float(f"{1000 * length:.4g}") for length in np.nan_to_num(km, posinf=0))


def graticule(
    frame: Frame, most: tuple[float, float]
) -> tuple[list[Floats], list[dict[float, str]]]:
    """At most so many meridians and parallels, and their labels along the foot and the left."""
    west, south, east, north = degree_bounds(frame)
    spans = (west, east), (south, north)
    lines, labels = [], []
    for axis, ((low, high), count) in enumerate(zip(spans, most, strict=True)):
        step, levels = _levels(low, high, count)
        start, end = spans[1 - axis]
        along = np.linspace(start - (end - start) / 50, end + (end - start) / 50, 120)
        along = np.clip(along, -90, 90) if axis == 0 else np.clip(along, start, start + 360)
        found: dict[float, str] = {}
        for level in levels:
            lon, lat = (np.full_like(along, level), along)[:: 1 - 2 * axis]
            lines.append(line := frame.projected(lon, lat).T)
            if (at := _crossing(line, frame.bounds, axis)) is not None:
                found[at] = in_degrees(level, "EW" if axis == 0 else "NS", step)
        labels.append(found)
    return lines, labels


def _levels(low: float, high: float, most: float) -> tuple[float, Floats]:
    """A round step and its multiples: not over `most` of them, unless that leaves only one."""
    sparse = next((step for step in _STEPS if (high - low) / step <= most), _STEPS[-1])
    for step in reversed(_STEPS[: _STEPS.index(sparse) + 1]):
        levels = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        if len(levels) > 1:
            break
    return step, levels.astype(np.float64)


def in_degrees(value: float, sides: str, step: float = 1.0) -> str:
    """A longitude (`sides` "EW") or a latitude ("NS"), with as many decimals as `step` needs."""
    value = round((float(value) + 180) % 360 - 180, 7)
    digits = max(-math.floor(math.log10(step) + 1e-9), 0)
    return f"{abs(value):.{digits}f}°{sides[value < 0] if value % 180 else ''}"


def _crossing(line: Floats, bounds: Bounds, axis: int) -> float | None:
    """Where a line meets the foot (axis 0) or the left edge (axis 1)."""
    size = bounds[3 - axis] - bounds[1 - axis]
    gap = line[:, 1 - axis] - bounds[1 - axis] - 1e-6 * size
    for i in np.flatnonzero(gap[:-1] * gap[1:] < 0):
        at = line[i, axis] + (line[i + 1, axis] - line[i, axis]) * gap[i] / (gap[i] - gap[i + 1])
        if bounds[axis] <= at <= bounds[axis + 2]:
            return float(at)
    return None
