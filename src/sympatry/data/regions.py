"""Named polygons, such as protected areas, provinces or catchments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from sympatry.core.errors import InputError, listing, suggestion
from sympatry.core.geo import Floats, as_crs, reproject
from sympatry.data.formats.vectors import Shapes, ShapeSource, read_features, reprojected
from sympatry.data.rasters.grid import CRSLike

RegionSource: TypeAlias = "ShapeSource | Mapping[str, shapely.Geometry] | Regions"
_SIDES = 200  # across a region, so that a straight side may bend in another projection


@dataclass(frozen=True, eq=False)
class Regions:
    """Valid polygons, which may overlap, under distinct names. `notes` say what was mended."""

    names: list[str]
    shapes: Shapes
    crs: CRS | None
    notes: Sequence[str] = ()

    @classmethod
    def read(
        cls,
        source: "RegionSource",
        name: str | None = None,
        *,
        crs: CRSLike = None,
        where: Mapping[str, object] | None = None,
        layer: str | None = None,
    ) -> "Regions":
        """From a vector file, a GeoDataFrame, or shapely polygons by name.

        `name` is the column of names: by default one headed "name", or else features are numbered.
        Features that share a name are one region. `crs` is for a source that states none.
        """
        if isinstance(source, Regions):
            return source
        origin = Path(source).name if isinstance(source, str | Path) else "the regions"
        if isinstance(source, shapely.Geometry):
            source = {"": source}
        if isinstance(source, Mapping):
            shapes, table = np.array([*source.values()]), pd.DataFrame({"name": [*source]})
            stated = None
        else:
            shapes, table, stated = read_features(source, where, layer, every_column=True)
        names, system = _names(table, name, origin), as_crs(stated or crs)
        polygons, mended = _polygons(shapes)
        flat = shapely.is_empty(polygons)
        if flat.all():
            raise InputError(f"There are no polygons in {origin}. Points and lines have no area.")
        polygons = reprojected(polygons[~flat], as_crs(stated), system, origin)
        parts = pd.Series(polygons).groupby(names[~flat], sort=False).indices
        joined = [
            shapely.union_all(polygons[at]) if at[1:].size else polygons[at[0]]
            for at in parts.values()
        ]
        said = {
            "These outlines touched or crossed themselves, and were mended": names[mended & ~flat],
            "These features are no polygons, and were left out": names[flat],
            "Features that share a name are one region": [n for n in parts if parts[n][1:].size],
        }
        notes = [f"{what}, in {origin}: {listing(own)}." for what, own in said.items() if len(own)]
        return cls(list(parts), np.array(joined), system, notes)

    @cached_property
    def union(self) -> "Regions":
        """All of them as one, so that ground in two regions counts once."""
        return Regions([""], np.array([shapely.union_all(self.shapes)]), self.crs)

    @cached_property
    def areas_km2(self) -> Floats:
        """True areas on the ellipsoid, whether or not a map covers them."""
        geod = None if self.crs is None else self.crs.get_geod()
        if self.crs is None or geod is None:
            unit = 1 if self.crs is None else self.crs.axis_info[0].unit_conversion_factor / 1000
            return shapely.area(self.shapes) * unit**2
        rings, regions, signs = rings_of(bendable(self.shapes))
        xy, ring = shapely.get_coordinates(rings, return_index=True)
        degrees = np.array(reproject(xy[:, 0], xy[:, 1], self.crs, self.crs.geodetic_crs))
        outlines = np.split(degrees, np.flatnonzero(np.diff(ring)) + 1, axis=1)
        areas = np.abs([geod.polygon_area_perimeter(*own)[0] for own in outlines]) / 1e6
        if self.crs.is_geographic:  # an outline also bounds the rest of the Earth, maybe less
            earth = 2 * abs(geod.polygon_area_perimeter([0, 120, 240], [0, 0, 0])[0]) / 1e6
            shares = [abs(np.trapezoid(np.sin(np.radians(y)), x)) / 720 for x, y in outlines]
            areas = np.where(np.array(shares) > 0.5, earth - areas, areas)
        return np.bincount(regions, signs * areas, len(self.names)).astype(np.float64)


def bendable(shapes: Shapes) -> Shapes:
    """With sides short enough to follow their true course in another projection."""
    west, south, east, north = shapely.bounds(shapes).T
    longest = np.nan_to_num(np.maximum(east - west, north - south), nan=1) / _SIDES
    return shapely.segmentize(shapes, longest)


def rings_of(shapes: Shapes) -> tuple[Shapes, np.ndarray, Floats]:
    """Every ring, the shape that it belongs to, and its sign: 1 for an outline, -1 for a hole."""
    parts, shape = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    return rings, shape[part], np.where(np.diff(part, prepend=-1) > 0, 1.0, -1.0)


def _names(table: pd.DataFrame, column: str | None, origin: str) -> np.ndarray:
    headings = {str(heading).casefold(): heading for heading in table}
    heading = column if column in table else headings.get((column or "name").casefold())
    if column and heading is None:
        raise InputError(
            f"There is no column {column!r} in {origin}. {suggestion(column, list(table))}",
            key="name",
        )
    given = [None] * len(table) if heading is None else table[heading].tolist()
    texts = ["" if pd.isna(own) else _as_name(own) for own in given]
    return np.array([text or f"feature {at}" for at, text in enumerate(texts, 1)], object)


def _as_name(value: object) -> str:
    """A column of codes with a gap in it is read as decimals."""
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else str(value).strip()


def _polygons(shapes: Shapes) -> tuple[Shapes, np.ndarray]:
    """Each shape's valid polygons, or an empty one, and which shapes had to be mended."""
    shapes = np.where(shapely.is_missing(shapes), shapely.Polygon(), shapes)
    broken = ~shapely.is_valid(shapes)
    # By structure, the parts of a shape that overlap stay inside it.
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
    polygons = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON
    for at in np.flatnonzero(~np.isin(shapely.get_type_id(shapes), polygons)):
        parts = shapely.get_parts(shapely.get_parts(shapes[at]))
        shapes[at] = shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
    return shapes, broken
