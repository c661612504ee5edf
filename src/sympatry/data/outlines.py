"""The user's own outlines for a map, such as a park's boundary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import shapely
from pyproj import CRS

from sympatry.core.errors import InputError
from sympatry.data.formats.vectors import ShapeSource, read_shapes

Outlines: TypeAlias = "ShapeSource | Sequence[ShapeSource] | Mapping[str, ShapeSource] | None"


def read_outlines(given: Outlines, crs: CRS | None) -> list[tuple[str, shapely.Geometry]]:
    """Each outline's label and its lines in `crs`. A bare geometry is taken to be in `crs`.

    The labels are a mapping's keys, or else the names of the files.
    """
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [(str(label), _lines(source, crs)) for label, source in given.items()]
    sources = given if isinstance(given, list | tuple) else [given]
    return [
        (Path(own).stem if isinstance(own, str | Path) else "", _lines(own, crs)) for own in sources
    ]


def _lines(source: ShapeSource, crs: CRS | None) -> shapely.Geometry:
    name = str(source) if isinstance(source, str | Path) else "The outline"
    parts = shapely.get_parts(shapely.get_parts(read_shapes(source, crs)))
    lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
    if not lines:
        raise InputError(f"{name} holds no polygons or lines, so it has no outline to draw.")
    return shapely.multilinestrings(lines)
