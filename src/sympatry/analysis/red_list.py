"""Extent of occurrence, area of occupancy, and the thresholds of the IUCN Red List that they pass.

The rules are those of the IUCN's Guidelines for Using the Red List Categories and Criteria,
sections 4.9 and 4.10.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
from pyproj import Geod, Proj

from sympatry.core import geo
from sympatry.core.geo import Floats
from sympatry.data.presences import Presences, presences_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.records import Records

CATEGORIES = ("CR", "EN", "VU")
# An area must be below its limit, and a decline in percent must reach it.
AREA_LIMITS = {"B1": (100, 5_000, 20_000), "B2": (10, 500, 2_000)}
DECLINES = (80, 50, 30)
NO_CATEGORY = "none"
CELL_KM = 2
EARTH_KM2 = 510_065_622.0
_SHIFTS = 4  # of the grid, each way
_MOST_SHIFTED = 50_000  # places; so many are far above every threshold on any grid
_WGS84 = Geod(ellps="WGS84")


def extent(records: Records) -> pd.DataFrame:
    """Each species' extent of occurrence and area of occupancy, from all its valid presences.

    Records that were thinned, or that no layer serves, count too.
    """
    return extent_table(presences_of([records]))


def extent_table(presences: Mapping[str, Presences], grid: Grid | None = None) -> pd.DataFrame:
    """With a `grid`, also how many places lie off it and what the extent is without them."""
    rows = []
    for species, found in presences.items():
        hull, occupied = measured(found)
        # The area of occupancy lies within the extent, which is therefore never the smaller.
        row = {"eoo_km2": max(hull, occupied), "aoo_km2": occupied, "hull_km2": hull}
        row["places"] = len(found)
        if grid is not None:
            row["places_off_map"] = len(found) - len(mapped := found.on(grid))
            row["eoo_on_map_km2"] = (
                max(measured(mapped)) if row["places_off_map"] else row["eoo_km2"]
            )
        rows.append({"species": species, **row})
    return pd.DataFrame(rows)


def measured(found: Presences) -> tuple[float, float]:
    """The km² of the minimum convex polygon, and of the occupied cells."""
    if not len(found):
        return 0.0, 0.0
    if found.crs is None or found.crs.geodetic_crs is None:
        km = geo.in_km(found.x, found.y, found.crs)
        return shapely.convex_hull(shapely.multipoints(km)).area, _occupied_km2(km)
    lon, lat = geo.reproject(found.x, found.y, found.crs, found.crs.geodetic_crs)
    points = geo.on_sphere(lon, lat) / geo.EARTH_RADIUS_KM
    x, y, z = middle = _middle(points)
    centre = {
        "lon_0": np.degrees(np.arctan2(y, x)),
        "lat_0": np.degrees(np.arctan2(z, np.hypot(x, y))),
    }
    equal_area = Proj(proj="laea", ellps="WGS84", **centre)
    occupied = _occupied_km2(np.column_stack(equal_area(lon.tolist(), lat.tolist())) / 1000)
    if (heights := points @ middle).min() <= 0:  # no half of the globe holds them all
        return EARTH_KM2, occupied
    # Seen from the Earth's centre, great circles are straight lines, and there is no date line.
    seen = points @ np.linalg.svd(middle[None])[2][1:].T / heights[:, None]
    hull = shapely.convex_hull(shapely.linestrings(np.tile([*seen.T, np.arange(len(seen))], 2).T))
    corners = shapely.get_coordinates(hull, include_z=True)[:, 2].astype(int)
    return abs(_WGS84.polygon_area_perimeter(lon[corners], lat[corners])[0]) / 1e6, occupied


def _middle(points: Floats) -> Floats:
    """The centre of a hemisphere that holds all the points, if there is one."""
    middle = points.mean(axis=0)
    if (points @ middle).min() <= 0:
        from scipy.optimize import nnls

        # The shortest v with v · p ≥ 1 for every point, by Lawson and Hanson's least distance.
        weights = nnls(np.vstack([points.T, np.ones(len(points))]), [0, 0, 0, 1])[0]
        if (points @ (nearest := weights @ points)).min() > 1e-9:
            middle = nearest
    length = np.linalg.norm(middle)
    return middle / length if length else points[0]


def _occupied_km2(km: Floats) -> float:
    """Where the count of cells depends on the grid's origin, the least one stands."""
    km = km[np.isfinite(km).all(axis=1)]
    steps = np.floor((km - km.min(axis=0)) * _SHIFTS / CELL_KM).astype(np.int64)
    shifts = range(_SHIFTS if len(km) <= _MOST_SHIFTED else 1)
    columns, rows = ([(own + shift) // _SHIFTS for shift in shifts] for own in steps.T)
    return float(CELL_KM**2 * min(len(np.unique(x << 32 | y)) for x in columns for y in rows))


def screening(extents: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """ "red_list": each figure with the most threatened category whose threshold it passes.

    `changes` are the rows of "range_change" at the threshold that draws the range.
    """
    parts = []
    for criterion, measure in (("B1", "eoo_km2"), ("B2", "aoo_km2")) if len(extents) else ():
        passed = [extents[measure] < limit for limit in AREA_LIMITS[criterion]]
        rows = extents[["species"]].assign(model="", scenario="", criterion=criterion)
        category = np.select(passed, CATEGORIES, NO_CATEGORY)
        parts.append(rows.assign(measure=measure, value=extents[measure], category=category))
    if len(changes):
        staying = changes[changes["dispersal"] == "none"]
        lost = 100 * staying["supported_lost_km2"] / staying["supported_km2"]
        declines = pd.concat(
            [
                changes.assign(measure=changes["dispersal"], value=-changes["change_percent"]),
                staying.assign(measure="supported", value=lost),
            ]
        ).sort_index(kind="stable")
        rows = declines.assign(criterion="A3").dropna(subset="value")
        category = np.select(
            [rows["value"].round(9) >= own for own in DECLINES], CATEGORIES, NO_CATEGORY
        )
        names = ["species", "model", "scenario", "criterion", "measure", "value"]
        parts.append(rows[names].assign(category=category))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
