"""Shapes from vector files, in the CRS that is asked for."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from sympatry.core.confinement import require_readable
from sympatry.core.errors import Choice, InputError, listing, suggestion
from sympatry.core.files import PathLike
from sympatry.core.geo import as_crs, reproject, same_crs
from sympatry.data.formats.archives import on_disk
from sympatry.data.formats.references import admit_vector

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

Shapes = NDArray[np.object_]
ShapeSource: TypeAlias = "PathLike | shapely.Geometry | GeoDataFrame | GeoSeries"
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_SIDES_PER_EXTENT = 200


def read_shapes(
    source: ShapeSource,
    crs: object,
    where: Mapping[str, object] | None = None,
    layer: str | None = None,
) -> Shapes:
    """The valid, flat shapely geometries of a vector file, a GeoDataFrame or a geometry.

    `where` maps a column to the value, or the values, of a file's features to keep. A source that
    states no CRS is taken to be in `crs`, unless its numbers rule that out.
    """
    if isinstance(source, shapely.Geometry):
        return np.array([source])
    shapes, _, stated = read_features(source, where, layer)
    name = source if isinstance(source, str | os.PathLike) else "the GeoDataFrame"
    shapes = shapes[~(shapely.is_missing(shapes) | shapely.is_empty(shapes))]
    if not len(shapes):
        raise InputError(f"There are no shapes in {name}.")
    shapes = reprojected(shapes, stated, as_crs(crs), name)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken])
    return shapes


def read_features(
    source: ShapeSource,
    where: Mapping[str, object] | None = None,
    layer: str | None = None,
    every_column: bool = False,
) -> tuple[Shapes, pd.DataFrame, CRS | None]:
    """A source's shapes as they are (None if unreadable), its columns and its CRS."""
    if hasattr(source, "geometry"):
        return source.geometry.to_numpy(), source, source.crs  # type: ignore[union-attr]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "Shapes come from a vector file, a GeoDataFrame or a shapely geometry, not from a "
            f"{type(source).__name__}."
        )
    admit_vector(path := Path(source))
    if not path.exists():
        raise InputError(f"There is no vector file at {path}.")
    with pyogrio_for(path) as pyogrio:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
        if layer not in layers and (layer is not None or len(layers) != 1):
            raise InputError(
                f"Say which layer of {path} to read. {suggestion(layer, layers)}",
                choices=[Choice(f"Read {name!r}", {"layer": name}) for name in layers],
            )
        layer = layer or layers[0]
        fields = pyogrio.read_info(path, layer=layer)["fields"] if where else ()
        about, _, binary, values = pyogrio.raw.read(
            path, layer=layer, columns=None if every_column else list(where or ()), force_2d=True
        )
    table = pd.DataFrame(dict(zip(about["fields"], values, strict=True)), range(len(binary)))
    for column, wanted in (where or {}).items():
        if column not in table:
            raise InputError(f"{path} has no column {column!r}. {suggestion(column, fields)}")
        choices = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
        if not (chosen := table[column].isin(choices)).any():
            raise InputError(
                f"No feature of {path} has {column} = {listing(choices)}. "
                + suggestion(choices[0], table[column].unique())
            )
        table = table[chosen]
    return shapely.from_wkb(binary[table.index], on_invalid="fix"), table, as_crs(about["crs"])


@contextmanager
def pyogrio_for(name: object) -> Iterator[ModuleType]:
    """The library, which is slow to load, with its errors about this file as ours."""
    import pyogrio

    try:
        yield pyogrio
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as fault:
        raise InputError(f"Cannot read {name} as a vector file: {fault}") from None


def with_companions(path: Path) -> list[Path]:
    """A file and, if it is a shapefile, those beside it that are read with it."""
    parts = SHAPEFILE_PARTS if path.suffix.lower() == ".shp" else ()
    return [path, *filter(Path.is_file, map(path.with_suffix, parts))]


def holds_shapes(path: Path) -> bool:
    """A GeoPackage may hold a raster instead."""
    require_readable(path)
    if path.suffix.lower() != ".gpkg":
        return True
    with suppress(InputError), pyogrio_for(path) as pyogrio:
        return on_disk(path).start(6) == b"SQLite" and len(pyogrio.list_layers(path)) > 0
    return False


def reprojected(shapes: Shapes, source: CRS | None, target: CRS | None, path: PathLike) -> Shapes:
    west, south, east, north = shapely.total_bounds(shapes)
    degrees = max(-west, east) <= 360 and max(-south, north) <= 90.001
    system = source or target
    if system is not None and system.is_geographic and not degrees:
        raise InputError(f"The coordinates of {path} are not degrees. Save it with its true CRS.")
    if source is None and target is not None and not target.is_geographic and degrees:
        raise InputError(f"{path} has no CRS, and looks like degrees. Save it with its true CRS.")
    if target is None or same_crs(source, target):
        return shapes
    # A long straight side is a curve in another projection.
    if longest := max(east - west, north - south) / _SIDES_PER_EXTENT:
        shapes = shapely.segmentize(shapes, longest)
    shapes = shapely.transform(
        shapes, lambda xy: np.column_stack(reproject(xy[:, 0], xy[:, 1], source, target))
    )
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"Parts of {path} lie outside the area of {target.name}. Clip it first.")
    return shapes
