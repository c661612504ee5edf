"""Places that are not records: background points, and sites to predict at."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError
from sympatry.core.geo import as_crs, reproject
from sympatry.data.formats import dates
from sympatry.data.formats.tables import Table, TableSource, Values
from sympatry.data.layers.layers import Layers
from sympatry.data.records import cleaning, coordinates, placement


def read_points(
    source: TableSource,
    *,
    x: str | None = None,
    y: str | None = None,
    time: str | None = None,
    crs: object = None,
    keep: Iterable[str] = (),
    categorical: Iterable[str] = (),
    to_crs: object = None,
    layers: Layers | None = None,
    like: pd.DataFrame | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """`x`, `y`, `time` and the kept columns, indexed by `row`.

    Every row stays, with NaN for what is missing, impossible or -9999. Coordinates are in the
    system of `layers`, else `to_crs`, else the file; `attrs["crs"]` says which. Points that miss
    the `layers` altogether are an error. Categories are spelt as in `like`, the records' columns.
    """
    table = Table(source, sheet, coordinates.has_places, decimal)
    place, when = coordinates.place_columns(table, x, y, crs), dates.date_columns(table, time)
    kept = table.named(keep)
    table.load([*place.values(), *when.values(), *kept.values()])
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows.")
    places = coordinates.read_places(table, place, crs, required=not kept or layers is not None)
    read: dict[str, Values | float] = dict.fromkeys(["x", "y", "time"], np.nan)
    system = None
    if places is not None:
        if coordinates.are_degrees(place, places):  # whatever the records are in
            places.crs = coordinates.LONGITUDE_LATITUDE
        for wrong, reason in cleaning.misplaced(places):
            if reason != cleaning.ZERO_COORDINATES:
                places.x[wrong] = places.y[wrong] = np.nan
        if layers is not None:
            east, north = np.array([places.x, places.y])[:, ~np.isnan(places.x)]
            latest = layers.at(layers.times[-1]) if len(layers.times) else layers
            swap = coordinates.exchanged(place)
            placement.locate(latest, east, north, east * np.nan, places.crs, table.name, swap)
        system = (as_crs(to_crs) if layers is None else layers.grid.crs) or places.crs
        moved = np.array(reproject(places.x, places.y, places.crs, system))
        read["x"], read["y"] = np.where(np.isfinite(moved), moved, np.nan)
    if when:
        read["time"] = dates.read_dates(table, when, day_first, time is not None).time
    known = pd.DataFrame() if like is None else like.select_dtypes("category")
    for name, column in kept.items():
        categories = known[name].cat.categories if name in known else ()
        if name not in read:
            read[name] = table.predictor(column, name in {*categorical, *known}, categories)
        elif column not in (*place.values(), *when.values()):
            raise InputError(
                f"In {table.name}, the predictor {name!r} would be taken for a coordinate or a "
                "date. Give that column another name, here and in the records."
            )
    points = pd.DataFrame(read, index=table.index)
    points.attrs.update(crs=system, place=place)
    return points
