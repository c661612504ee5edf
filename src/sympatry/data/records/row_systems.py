"""Coordinate systems that a table states row by row: a geodetic datum, or a UTM zone."""

import re

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.exceptions import CRSError

from sympatry.core.errors import listing
from sympatry.core.geo import Floats, reproject
from sympatry.data.formats import columns, dates, parsing
from sympatry.data.formats.tables import Table

_HEADINGS = {
    "datum": ("geodeticdatum", "epsg", "crs", "srid", "datum"),
    "zone": ("utmzone", "zoneutm", "zone"),
}


def system_columns(table: Table) -> dict[str, str]:
    """The columns that may state a datum or a zone."""
    header = [
        c for c in table.header if columns.folded(c) != "datum" or dates.is_geodetic(table, c)
    ]
    found = {role: columns.find_column(header, usual) for role, usual in _HEADINGS.items()}
    return {role: column for role, column in found.items() if column}


def align(
    table: Table, roles: dict[str, str], x: Floats, y: Floats, crs: CRS | None
) -> tuple[CRS | None, str]:
    """Move the rows into one system, in place. Give it and, if the rows had a say, the reason."""
    column = roles.get("zone" if crs and crs.utm_zone and "zone" in roles else "datum")
    if crs is None or column is None:
        return crs, ""
    text = table.text(column)
    if column == roles.get("zone"):
        systems = _zones(list(text.categories), crs, "utm" in columns.folded(column))
    else:
        systems = [datum(label) for label in text.categories]
        if crs.is_geographic and are_latitudes(y):  # a grid's code stands for its datum
            systems = [system and system.geodetic_crs for system in systems]
        else:
            systems = [system if system and system.is_projected else None for system in systems]
            crs = next(filter(None, systems), crs) if crs.is_geographic else crs
    if not any(systems):
        return crs, ""
    move(x, y, parsing.relabel(text.codes, [s and s.to_wkt() for s in systems]), crs)
    unknown = [label for label, system in zip(text.categories, systems, strict=True) if not system]
    return crs, f"each row was moved to it from the system in {column!r}" + (
        f", except that {listing(unknown)} names none that is known" if unknown else ""
    )


def are_latitudes(y: Floats) -> bool:
    """Whether most of the numbers could be degrees."""
    return bool(2 * (np.abs(y) <= 90).sum() > np.isfinite(y).sum())


def move(x: Floats, y: Floats, systems: pd.Categorical, target: CRS) -> None:
    """Reproject, in place, each row that has a system of its own."""
    for code, system in enumerate(map(CRS, systems.categories)):
        if system != target:
            rows = (systems.codes == code) & ~np.isnan(x + y)
            moved = np.array(reproject(x[rows], y[rows], system, target))
            x[rows], y[rows] = np.where(np.isfinite(moved), moved, [x[rows], y[rows]])


def datum(label: str) -> CRS | None:
    """The system that an EPSG code or a datum's name stands for."""
    code = re.fullmatch(r"(?i)(?:.*epsg\W*)?(\d{4,5})\)?", label)
    if re.search(r"[ _]19\d\d$", label):  # North American Datum 1927 is NAD27
        label = re.sub(r"^D_|[a-z _]|19(?=\d\d)", "", label)
    try:
        found = CRS(int(code[1]) if code else re.sub(r"[^\w ]", "", label))
    except CRSError:
        return None
    # PROJ also matches a part of a name, and so finds a system for almost any word.
    return found if code or columns.folded(found.name) == columns.folded(label) else None


def _zones(labels: list[str], crs: CRS, is_utm: bool) -> list[CRS | None]:
    """The zones keep the datum and hemisphere of `crs`: the S of 30S may be a northern band."""
    own, hemisphere = int(str(crs.utm_zone)[:-1]), str(crs.utm_zone)[-1]
    found = [re.fullmatch(r"(?i)\D*(60|[1-5]\d|0?[1-9]) ?[A-Z]*", label) for label in labels]
    if not (is_utm or all(abs(int(zone[1]) - own) <= 3 for zone in found if zone)):
        return []  # zones of the study's own
    return [
        ProjectedCRS(UTMConversion(zone[1].lstrip("0"), hemisphere), geodetic_crs=crs.geodetic_crs)
        if zone
        else None
        for zone in found
    ]
