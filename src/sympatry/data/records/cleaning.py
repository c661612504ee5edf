"""The reasons for leaving a record out, and the rules that need only the record's own row."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.data.formats import columns
from sympatry.data.formats.parsing import Mask
from sympatry.data.formats.tables import Table
from sympatry.data.records.coordinates import Coordinates, out_of_range

NO_SPECIES = "no species name"
NAMED_NA = "no species name (NA counts as one only with exact_names)"
NO_COORDINATES = "no coordinates"
UNREADABLE_COORDINATES = "unreadable coordinates"
ZERO_COORDINATES = "coordinates are 0, 0"
OUT_OF_RANGE = "coordinates out of range"
FLAGGED = "coordinates flagged by GBIF"
PLACEHOLDER = "placeholder for coordinate uncertainty"
FOSSIL = "fossil"
CAPTIVE = "captive or cultivated"
REJECTED = "identification rejected"
ABSENCE = "absence in presence-only records"
CONTRADICTION = "marked absent, but with a positive response"
NONE_COUNTED = "marked present, but with a count of zero"
NO_SITE = "no site"
NO_RESPONSE = "no response"
NO_DATE = "no readable date"
VAGUE_DATE = "date too vague for the layers"
NO_LAYERS_THEN = "no layers for its date"
OUTSIDE_DATES = "outside the dates"
OUTSIDE_MONTHS = "outside the months"
IMPRECISE = "too imprecise"
IMPRECISE_FOR_CELL = "too imprecise for the cell"
OFF_LAYERS = "off the layers"
OUTSIDE_AREA = "outside the study area"
BY_HAND = "left out by hand"
NO_DATA = "no data in the layers"
DUPLICATE = "duplicate in the same cell"
THINNED = "thinned"

_TRUE = "^(?:true|t|yes|y|1)$"
# Heading, what its folded cells must match, and the reason.
_RULES = [
    (("basisofrecord", "basisofrec"), "fossil", FOSSIL),
    (("basisofrecord", "basisofrec"), "^living", CAPTIVE),
    (("establishmentmeans",), "managed|captiv|cultivated", CAPTIVE),
    (("degreeofestablishment",), "managed|captiv|cultivated", CAPTIVE),
    (("captivecultivated", "captive"), _TRUE, CAPTIVE),
    (("exoticcode",), "^x$", CAPTIVE),  # eBird's escapees
    (("identificationverificationstatus",), "^(?:notaccepted|rejected|incorrect)", REJECTED),
    (
        ("issue", "issues"),
        "zerocoordinate|coordinateinvalid|coordinateoutofrange|countrycoordinatemismatch"
        "|zerocd|cdiv|cdout|cucdmis",  # as rgbif shortens them
        FLAGGED,
    ),
]
# Headings, and what their cells match where the place has been blurred on purpose.
_BLURRED = [
    (("coordinatesobscured", "obscured"), _TRUE),
    (("geoprivacy",), "obscured|private"),
    (("taxongeoprivacy",), "obscured|private"),
    (("informationwithheld",), "obscur|generali[sz]|uncertaintyincreased"),
    (("datageneralizations", "datageneralisations"), "obscur|coordinat|locat|grid|\\d(?:k?m|deg)"),
]
# An eBird checklist's birds may be anywhere along its route.
_RADII = [columns.PRECISION, ("positionalaccuracy",), ("effortdistancekm",)]
_ROUNDING = ("coordinateprecision",)
_OBSCURED_DEGREES = 0.2  # iNaturalist shows a random point in a cell of this size
_DEGREE_M = 111_195
_METRES_IN = {"m": 1, "k": 1000, "d": _DEGREE_M, "°": _DEGREE_M}
_LENGTH = r"(?i)(\d+(?:,\d{3})*(?:\.\d+)?) ?(k(?=m|ilom)|m(?=\b|et)|d(?=eg)|°)"
# What geocoders write when they know no better than a country's or a province's centre.
_PLACEHOLDERS_M = [301, 999, 3036, 9999]


def with_reason(reasons: pd.Categorical, wrong: Mask, reason: str) -> pd.Categorical:
    """Give a reason to those of the `wrong` rows that have none yet."""
    if not (newly := wrong & (reasons == "")).any():
        return reasons
    known = list(dict.fromkeys([*reasons.categories, reason]))
    codes = np.where(newly, np.int16(known.index(reason)), reasons.codes)
    return pd.Categorical.from_codes(codes, known, validate=False)


def quality_columns(table: Table) -> dict[str, str]:
    """The columns that the rules of this module read, and what for."""
    sizes = [*_RADII, columns.SQUARE_SIDE, _ROUNDING, *(usual for usual, _ in _BLURRED)]
    roles = [(rule[0], "quality") for rule in _RULES] + [(usual, "precision") for usual in sizes]
    return {column: role for usual, role in roles if (column := table.find(usual))}


def precision_m(table: Table, places: Coordinates | None) -> Floats:
    """How far from its coordinates each record may lie: the largest of the radii that it states."""
    radius = np.full(len(table), np.nan)
    if places is not None and places.precision_m is not None:
        radius = places.precision_m
    if column := table.find(columns.SQUARE_SIDE):
        radius = np.fmax(radius, _metres(table, column) / np.sqrt(2))
    for column in filter(None, map(table.find, _RADII)):
        stated = _metres(table, column)
        # Older exports of grid squares give the side where the radius belongs.
        radius = np.where(np.isclose(stated, radius * np.sqrt(2)), radius, np.fmax(radius, stated))
    latitude = places.y if places and places.crs and places.crs.is_geographic else 0.0
    diagonal = _DEGREE_M * np.hypot(1, np.cos(np.radians(latitude, dtype=np.float32)))
    if column := table.find(_ROUNDING):
        degrees = table.try_numbers(column)[0]  # more than 1 is some other unit
        radius = np.fmax(radius, np.where(degrees <= 1, degrees * diagonal / 2, np.nan))
    for usual, pattern in _BLURRED:
        if column := table.find(usual):
            size = table.each(column, _length, np.nan)
            size = np.where(np.isnan(size), _OBSCURED_DEGREES * diagonal, size)
            radius = np.where(_matches(table, column, pattern), np.fmax(radius, size), radius)
    return radius


def _metres(table: Table, column: str) -> Floats:
    values, unreadable = table.try_numbers(column)
    values *= 1000 if columns.folded(column).endswith("km") else 1
    if unreadable.any():
        values[unreadable] = table.each(column, _length, np.nan)[unreadable]
    return np.where(values >= 0, values, np.nan)


def _length(text: str) -> float:
    """The metres in a text such as `±2 km` or `rounded to 0.1 degrees`."""
    found = re.search(_LENGTH, re.sub(r",(?!\d{3})", ".", text))
    return float(found[1].replace(",", "")) * _METRES_IN[found[2].lower()] if found else np.nan


def _matches(table: Table, column: str, pattern: str) -> Mask:
    return table.each(column, lambda label: bool(re.search(pattern, columns.folded(label))))


def misplaced(places: Coordinates) -> Iterator[tuple[Mask, str]]:
    """The rows whose coordinates can't be right, and why."""
    yield places.unreadable, UNREADABLE_COORDINATES
    yield np.isnan(places.x + places.y), NO_COORDINATES
    if places.crs is not None and places.crs.is_geographic:
        yield (places.x == 0) & (places.y == 0), ZERO_COORDINATES
        yield out_of_range(places.x, places.y), OUT_OF_RANGE


def unfit(table: Table) -> Iterator[tuple[Mask, str]]:
    """The rows that their own source marks as no evidence of a wild population there, and why."""
    for aliases, pattern, reason in _RULES:
        if column := table.find(aliases):
            yield _matches(table, column, pattern), reason
    if column := table.find(["coordinateuncertaintyinmeters"]):
        yield np.isin(table.try_numbers(column)[0], _PLACEHOLDERS_M), PLACEHOLDER
