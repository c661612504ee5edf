"""Reference systems, and true distances in km from coordinates in any of them."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sympatry.core.errors import InputError

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
EARTH_RADIUS_KM = 6371.0088


def as_crs(crs: object) -> "CRS | None":
    """Whatever names a reference system, as a CRS. None and "none" mean a plain plane."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    if crs is None or isinstance(crs, CRS):
        return crs
    if isinstance(crs, str) and crs.casefold() == "none":
        return None
    try:
        return CRS.from_user_input(crs)
    except CRSError:
        raise InputError(f"{crs!r} is not a known CRS. Give a code such as 'EPSG:4326'.") from None


def same_crs(first: "CRS | None", second: "CRS | None") -> bool:
    """Whether coordinates mean the same in both. An unknown system goes with any."""
    if first is None or second is None or first is second:
        return True
    return first.equals(second, ignore_axis_order=True)


def on_sphere(lon: ArrayLike, lat: ArrayLike) -> Floats:
    """Degrees as points in space, (n, 3) km, whose chords order like great-circle distances."""
    east, north = np.radians(lon), np.radians(lat)
    ring = np.cos(north)
    return EARTH_RADIUS_KM * np.column_stack(
        [ring * np.cos(east), ring * np.sin(east), np.sin(north)]
    )


def chord_km(arc_km: float) -> float:
    """The straight line, through the Earth, under a great-circle distance."""
    return float(2 * EARTH_RADIUS_KM * np.sin(min(arc_km / (2 * EARTH_RADIUS_KM), np.pi / 2)))


def straight_km(km: float, points: Floats) -> float:
    """How far apart two of the `points`, as `in_km` gives them, are at a distance on the ground."""
    return chord_km(km) if points.shape[1] == 3 else km


def ground_km(straight: ArrayLike, points: Floats) -> Floats:
    """The converse of `straight_km`."""
    lengths = np.asarray(straight, dtype=np.float64)
    if points.shape[1] == 2:
        return lengths
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(lengths / (2 * EARTH_RADIUS_KM), 1))


def tangent_axes(points: Floats) -> Floats:
    """East, north and up at the middle of points on the globe, as columns."""
    middle = points.mean(axis=0)
    lon, lat = np.arctan2(middle[1], middle[0]), np.arctan2(middle[2], np.hypot(*middle[:2]))
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.column_stack([east, np.cross(up, east), up])


def reproject(
    x: ArrayLike, y: ArrayLike, source: "CRS | None", target: "CRS | None"
) -> tuple[Floats, Floats]:
    """Coordinates in another system, x (or longitude) first. An unknown system changes nothing."""
    east, north = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    if source is None or target is None or source == target:
        return east, north
    return _transformer(source, target).transform(east, north)


def measurable(x: ArrayLike, y: ArrayLike, crs: "CRS | None") -> dict[str, Floats]:
    """Places as `lon`, `lat` in degrees or `x`, `y` in km: whichever gives true distances.

    Coordinates with no reference system stay in their own units.
    """
    east, north = reproject(x, y, None, None)
    if crs is None:
        return {"x": east, "y": north}
    if not is_planar(crs):
        return dict(zip(("lon", "lat"), reproject(x, y, crs, crs.geodetic_crs), strict=True))
    km = crs.axis_info[0].unit_conversion_factor / 1000
    return {"x": east * km, "y": north * km}


def in_km(x: ArrayLike, y: ArrayLike, crs: "CRS | None") -> Floats:
    """Places as Cartesian km for neighbour searches: (n, 2) on a plane, (n, 3) on the globe."""
    places = measurable(x, y, crs)
    return on_sphere(**places) if "lon" in places else np.column_stack(list(places.values()))


@lru_cache(maxsize=32)
def is_planar(crs: "CRS") -> bool:
    """Whether lengths on the map are lengths on the ground. World projections stretch them."""
    if crs.is_geographic:
        return False
    projection = crs.to_2d().coordinate_operation
    method = projection.method_name.lower() if projection else ""
    world = ("mercator", "popular", "equidistant cyl", "lambert cyl", "mollweide", "sinusoidal")
    return not method.startswith((*world, "robinson", "eckert", "equal earth"))


@lru_cache(maxsize=32)
def _transformer(source: "CRS", target: "CRS") -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)


def count_far(known: Floats, others: Floats, times: float = 5.0) -> int:
    """How many `others` lie over `times` as far from the middle of `known` as any of those do."""
    known = known[np.isfinite(known).all(axis=1)]
    if not len(known):
        return 0
    middle = known.mean(axis=0)
    reach = np.linalg.norm(known - middle, axis=1).max()
    return int((np.linalg.norm(others - middle, axis=1) > times * reach).sum())
