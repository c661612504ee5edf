"""Where each row is: from numbers, degrees and minutes, points or grid references."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from statistics import mode

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS

from sympatry.core.errors import Choice, InputError, listing
from sympatry.core.geo import Floats, as_crs, in_km, reproject
from sympatry.data.formats import columns, parsing
from sympatry.data.formats.fills import FILL_VALUE
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table
from sympatry.data.records import gridrefs, row_systems

LONGITUDE_LATITUDE = CRS("EPSG:4326")
IN_DEGREES = Choice("They are longitude and latitude", {"crs": "EPSG:4326"})

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([+-]?) ?{_NUMBER} ?(?:(?:DEG|[°º˚D:* ]) ?(?:{_NUMBER} ?(?:(?:MIN|['M: ]) ?"
    rf"(?:{_NUMBER} ?(?:SEC|\"|'')?)?)?)?)? ?([NSEW]?)",
    re.ASCII,
)
_MARKS = str.maketrans("′’‘´`″”“−–", "'''''\"\"\"--")
_COMPASS = re.compile(r"\b(N)ORTH\b|\b(S)OUTH\b|\b(E)AST\b|\b(W)EST\b")


@dataclass
class Coordinates:
    """Each file row's place: NaN where it is missing or unreadable."""

    x: Floats
    y: Floats
    crs: CRS | None
    unreadable: Mask
    precision_m: Floats | None = None
    crs_reason: str = "the grid references are in it"


def place_columns(table: Table, x: str | None, y: str | None, crs: object) -> dict[str, str]:
    """The columns that place the rows, by role: x and y, point, pair or reference."""
    axis = partial(columns.find_axis, table.header)
    if x is not None and y in (None, x):
        only = str(table.find(named=x))
        if y == x or columns.heading_key(only) in columns.GRID_REFERENCE:
            return {"reference": only}
    if x is not None or y is not None:
        east = table.find(named=x) if x else axis(columns.LONGITUDE + columns.EASTING)
        north = table.find(named=y) if y else axis(columns.LATITUDE + columns.NORTHING)
        if east is None or north is None:
            raise InputError(f"Name both of the coordinates' columns in {table.name}: x and y.")
        return _with_parts(table, east, north)
    if table.about.geometry is not None:
        return {"point": table.about.geometry}
    system = LONGITUDE_LATITUDE if crs is None else as_crs(crs)
    reference = table.find(columns.GRID_REFERENCE)
    found = {"reference": reference} if reference else {}
    degrees = [(columns.LONGITUDE, columns.LATITUDE)]
    planar = [
        ((east,), (north,)) for east, north in zip(columns.EASTING, columns.NORTHING, strict=True)
    ]
    for across, up in degrees + planar if system and system.is_geographic else planar + degrees:
        if (east := axis(across)) and (north := axis(up)):
            return _with_parts(table, east, north) | found
    for role, aliases in (("point", columns.POINT), ("pair", columns.PAIR)):
        if column := table.find(aliases):
            return {role: column}
    return found


def _with_parts(table: Table, east: str, north: str) -> dict[str, str]:
    """Both axes, with any columns for minutes, seconds, hemispheres, the datum or the zone."""
    roles = {"x": east, "y": north} | row_systems.system_columns(table)
    for axis, stems, compass in (("x", columns.LONGITUDE, "ew"), ("y", columns.LATITUDE, "ns")):
        endings: dict[str, tuple[str, ...]] = {
            "hemisphere": (compass, "hem", "hemisphere", "dir", "direction")
        }
        if columns.WHOLE_DEGREES.search(roles[axis]):
            endings |= {"minutes": ("min", "minutes", "m"), "seconds": ("sec", "seconds", "s")}
        for part, words in endings.items():
            alone = [compass] if part == "hemisphere" else []
            column = table.find([stem + word for stem in stems for word in words] + alone)
            if column and column != roles[axis]:
                roles[f"{axis} {part}"] = column
    return roles


def exchanged(roles: dict[str, str]) -> list[Choice]:
    """The answer that x is y, if each has a column."""
    if not {"x", "y"} <= roles.keys():
        return []
    return [Choice("Exchange them", {"x": roles["y"], "y": roles["x"]})]


def has_places(header: list[str]) -> bool:
    """Whether a header has any of the usual headings for a place."""
    return bool(
        columns.find_axis(header, columns.LATITUDE + columns.NORTHING + columns.GRID_REFERENCE)
    )


def no_coordinates(source: str, header: Iterable[str]) -> InputError:
    """The error for a table that needs coordinates and has none."""
    return InputError(
        f"{source} has no columns of coordinates. Its columns are {listing(header)}. "
        "Head them 'longitude' and 'latitude', or name them as x and y.",
        key="x",
    )


def read_places(
    table: Table, roles: dict[str, str], crs: object, required: bool
) -> Coordinates | None:
    """Read the columns that `place_columns` found. Coordinates wrong throughout are refused.

    Unless they are `required`, a table may have none, or only blanks and zeros in their place.
    """
    if not roles:
        if required:
            raise no_coordinates(table.name, table.header)
        return None
    places, culprit = _read(table, roles, crs)
    placed = ~np.isnan(places.x + places.y)
    places.unreadable &= ~placed
    if places.unreadable.sum() > placed.sum():
        raise table.not_a_number(
            culprit,
            places.unreadable,
            "is not a coordinate. Write a number, degrees such as 51°30'N, or a grid reference",
        )
    if required and not placed.any():
        raise InputError(f"No row of {table.name} has coordinates in {listing(roles.values())}.")
    if not (required or places.x[placed].any() or places.y[placed].any()):
        return None
    if places.crs is not None and places.crs.is_geographic:
        _require_degrees(table.name, places.x[placed], places.y[placed], roles)
    return places


def are_degrees(roles: dict[str, str], places: Coordinates) -> bool:
    """Whether places said to be in metres are headed longitude and latitude, and look it."""
    is_projected = places.crs is not None and places.crs.is_projected
    return is_projected and _is_longitude(roles) and row_systems.are_latitudes(places.y)


def _is_longitude(roles: dict[str, str]) -> bool:
    return "x" in roles and columns.find_axis([roles["x"]], columns.LONGITUDE) is not None


def _read(table: Table, roles: dict[str, str], crs: object) -> tuple[Coordinates, str]:
    """The places, and the column to blame if many are unreadable."""
    system, why = as_crs(crs), "it was given as crs"
    if table.about.crs and ("point" in roles or (crs is None and not _is_longitude(roles))):
        system, why = as_crs(table.about.crs), "the file states it"
    elif crs is None:
        system, why = LONGITUDE_LATITUDE, "none is stated, and the coordinates fit degrees"
    if "x" not in roles:
        ((role, column),) = roles.items()
        if role == "reference":
            return _squares(table, column), column
        places = (_points if role == "point" else _pairs)(table, column, system)
        return replace(places, crs_reason=why), column
    (x, bad_x), (y, bad_y) = _coordinate(table, roles, "x"), _coordinate(table, roles, "y")
    system, stated = row_systems.align(table, roles, x, y, system)
    places = Coordinates(x, y, system, bad_x | bad_y, crs_reason=stated or why)
    if "reference" in roles:
        places = _with_squares(places, _squares(table, roles["reference"]), crs is None)
    return places, roles["x"] if bad_x.sum() >= bad_y.sum() else roles["y"]


def _coordinate(table: Table, roles: dict[str, str], axis: str) -> tuple[Floats, Mask]:
    column, (hemispheres, other) = roles[axis], ("EW", "NS") if axis == "x" else ("NS", "EW")
    values, unreadable = table.try_numbers(column)
    if unreadable.any():
        text = parsing.as_text(table[column].filter(unreadable))
        labels = list(text.categories)
        values[unreadable] = parsing.spread(
            text.codes, [angle(t, hemispheres) for t in labels], np.nan
        )
        unreadable &= np.isnan(values)
        if 2 * unreadable.sum() > len(values) and not np.isnan(angle(labels[0], other)):
            problem = "shows that latitude and longitude are swapped"
            raise table.fault(column, unreadable, problem, *exchanged(roles))
    values[values == FILL_VALUE] = np.nan
    for part, per_degree in (("minutes", 60), ("seconds", 3600)):
        if extra := roles.get(f"{axis} {part}"):
            numbers, wrong = table.try_numbers(extra)
            values += np.copysign(np.nan_to_num(numbers) / per_degree, values)
            values[wrong], unreadable = np.nan, unreadable | wrong
    if extra := roles.get(f"{axis} hemisphere"):
        negative = table.each(extra, lambda label: label.upper() in ("S", "W", "SOUTH", "WEST"))
        values = np.where(negative, -np.abs(values), values)
    elif columns.SOUTH_OR_WEST.search(column) and not (values < 0).any():
        values = -values
    return values, unreadable


def angle(text: str, hemispheres: str = "NSEW") -> float:
    """Degrees from text such as `51°30'N`, `W 0 7 39.6` or `-3:15`; NaN if it is no such thing."""
    text = re.sub(r"(?<=\d)s(?= ?[NSEW]$)|(?<=m)( ?[\d.]+)s$", r"\1", text.strip())
    plain = _COMPASS.sub(lambda word: word[0][0], text.translate(_MARKS).upper())
    if not (found := _ANGLE.fullmatch(plain)):
        return np.nan
    before, sign, *parts, after = found.groups("")
    numbers = [float(part.replace(",", ".")) for part in parts if part]
    hemisphere = before + after
    if len(hemisphere) > 1 or hemisphere not in hemispheres:
        return np.nan
    if any(n > 60 for n in numbers[1:]) or any(n % 1 for n in numbers[:-1]):
        return np.nan
    if sign == "-" and hemisphere in ("N", "E"):
        return np.nan
    size = sum(number / 60**place for place, number in enumerate(numbers))
    return -size if sign == "-" or hemisphere in ("S", "W") else size


def _pairs(table: Table, column: str, crs: CRS | None) -> Coordinates:
    """Both coordinates in one cell. Latitude comes first, unless the heading says otherwise."""
    text = table.text(column)
    longitude_first = columns.heading_key(column).startswith(("lon", "lng"))
    read = np.full((len(text.categories), 2), np.nan)
    for index, label in enumerate(text.categories):
        for separator in (";", ", ", ",", "(?<=[NS]) ", " "):
            if len(halves := re.split(separator, label.strip("()[] "))) == 2:
                east, north = halves if longitude_first else halves[::-1]
                read[index] = angle(east, "EW"), angle(north, "NS")
                break
    x, y = (parsing.spread(text.codes, axis, np.nan) for axis in read.T)
    return Coordinates(x, y, crs, parsing.is_filled(text))


def _points(table: Table, column: str, crs: CRS | None) -> Coordinates:
    """Points, or the centres of other shapes, whose size then counts as their imprecision."""
    stored = table[column]
    if pa.types.is_binary(stored.type) or pa.types.is_large_binary(stored.type):
        shapes = shapely.from_wkb(stored.to_numpy(), on_invalid="ignore")
        filled = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
    else:
        text = table.text(column)
        distinct = shapely.from_wkt(text.categories.to_numpy(object), on_invalid="ignore")
        shapes, filled = np.append(distinct, [None])[text.codes], parsing.is_filled(text)
    x, y = shapely.bounds(shapely.centroid(shapes))[:, :2].T.copy()
    west, south, east, north = shapely.bounds(shapes).T
    diagonal = np.linalg.norm(in_km(west, south, crs) - in_km(east, north, crs), axis=1)
    return Coordinates(x, y, crs, filled, np.where(diagonal > 0, 500 * diagonal, np.nan))


def _squares(table: Table, column: str) -> Coordinates:
    """The centres of grid squares, in the grid that most of them use."""
    text = table.text(column)
    squares = [gridrefs.grid_square(label) for label in text.categories]
    read = np.array([s[:3] if s else [np.nan] * 3 for s in squares]).reshape(-1, 3)
    grids = [square.crs if square else None for square in squares]
    crs = CRS(mode([*filter(None, grids)] or [gridrefs.BRITISH]))
    x, y, side = (parsing.spread(text.codes, values, np.nan) for values in read.T)
    row_systems.move(x, y, parsing.relabel(text.codes, grids), crs)
    return Coordinates(x, y, crs, parsing.is_filled(text), side / np.sqrt(2))


def _with_squares(places: Coordinates, squares: Coordinates, crs_is_assumed: bool) -> Coordinates:
    """Coordinates beside grid references, which give the precision and fill the gaps."""
    placed, squared = ~np.isnan(places.x + places.y), ~np.isnan(squares.x)
    if places.crs is None or not squared.any():
        return places
    in_degrees = row_systems.are_latitudes(places.y[placed])
    if in_degrees != places.crs.is_geographic and (crs_is_assumed or in_degrees):
        places.crs = LONGITUDE_LATITUDE if in_degrees else squares.crs
        places.crs_reason = "the coordinates fit it, beside their grid references"
    x, y = reproject(squares.x[squared], squares.y[squared], squares.crs, places.crs)
    # A column of plot codes such as A12 also reads as references, but of somewhere else.
    both = placed[squared]
    apart = np.hypot(x - places.x[squared], y - places.y[squared])[both]
    if both.any() and np.median(apart) > (0.2 if in_degrees else 15_000):
        return places
    places.x[squared & ~placed], places.y[squared & ~placed] = x[~both], y[~both]
    places.precision_m = squares.precision_m
    return places


def out_of_range(longitude: Floats, latitude: Floats) -> Mask:
    """Impossible degrees. Longitudes may run from 0 to 360, if they do so throughout."""
    beyond = ((longitude > 180) & (longitude <= 360)).sum()
    to_360 = beyond >= max(2, 0.02 * len(longitude)) and not (longitude < 0).any()
    return (np.abs(latitude) > 90) | (np.abs(longitude) > (360 if to_360 else 180))


def _require_degrees(source: str, x: Floats, y: Floats, roles: dict[str, str]) -> None:
    wrong = out_of_range(x, y)
    if not wrong.any():
        return
    example = f"x = {x[wrong][0]:.10g}, y = {y[wrong][0]:.10g}"
    if 4 * wrong.sum() > len(x) > 4 * out_of_range(y, x).sum() and (wrong.sum() > 2 or wrong.all()):
        raise InputError(
            f"Latitude and longitude seem to be swapped in {source}: {wrong.sum():,} latitudes lie "
            f"beyond 90°, as in {example}. Exchange the headings, or name the columns as x and y.",
            choices=exchanged(roles),
        )
    if 2 * wrong.sum() > len(x):
        raise InputError(
            f"The coordinates in {source} are not degrees of longitude and latitude ({example}). "
            "If they are metres, give their coordinate system, such as crs = 'EPSG:27700', "
            "or crs = 'none' for a plain plane.",
            key="crs",
            choices=[Choice("They lie on a plain plane", {"crs": "none"})],
        )
