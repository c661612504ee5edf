"""The sites at which a user asks for predictions, however they are held."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
from pandas.api.types import is_numeric_dtype
from pyproj import CRS

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats, as_crs, reproject
from sympatry.data.places import Environment, Points
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.legends import Legend
from sympatry.data.records.records import Records

_ADVICE = "Give the sites as Records or as a GeoDataFrame, which know their reference system."


def as_points(
    sites: pd.DataFrame | Records,
    crs: CRS | None,
    environment: Environment,
    legends: Mapping[str, Legend] | None = None,
) -> Points:
    """Points in `crs`, whose `columns` have the sites' index. A plain table is in `crs` already."""
    table = sites.used.join(_kept(sites), on="row") if isinstance(sites, Records) else sites
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The sites are a {type(sites).__name__}. Give a DataFrame, a GeoDataFrame or Records."
        )
    if shapes := getattr(table, "active_geometry_name", None):
        (x, y), own = _coordinates(table[shapes]), table.crs
    else:
        if environment.layers is not None and not {"x", "y"} <= set(table.columns):
            raise InputError(
                "To read the layers, the sites need columns 'x' and 'y' in the layers' CRS, but "
                f"have {listing(table.columns)}. Add them, or leave out the layers if the sites "
                "hold the predictors themselves."
            )
        x, y = table.reindex(columns=["x", "y"]).to_numpy(dtype=np.float64).T
        own = sites.crs if isinstance(sites, Records) else None
    if own is None and environment.layers is not None:
        _require_same_units(x, y, environment.layers.grid)
    time = table["time"].to_numpy(dtype=np.float64) if "time" in table else None
    for name, legend in (legends or {}).items():  # classes may be given by their codes
        if legend.classes and name in table and is_numeric_dtype(np.asarray(table[name])):
            codes = table[name].to_numpy(np.float32, na_value=np.nan)
            table = table.assign(**{name: legend.as_classes(name, codes)})
    return Points(*reproject(x, y, own, crs), crs, environment, time, table)


def _kept(records: Records) -> pd.DataFrame:
    return records.columns.drop(columns=list(records.table), errors="ignore")


def _coordinates(shapes: pd.Series) -> tuple[Floats, Floats]:
    points = np.where(shapely.is_empty(shapes.to_numpy()), None, shapes.to_numpy())
    if others := {shape.geom_type for shape in points[shapely.get_type_id(points) > 0]}:
        raise InputError(
            f"The sites must be points, but some are {listing(sorted(others))}. Give a point for "
            "each, as with sites.set_geometry(sites.representative_point())."
        )
    return shapely.get_x(points), shapely.get_y(points)


def _require_same_units(x: Floats, y: Floats, grid: Grid) -> None:
    """Refuse degrees for metres, which may all fall in one cell, and metres for degrees."""
    known = np.isfinite(x) & np.isfinite(y)
    if grid.crs is None or not known.any():
        return
    x, y = x[known], y[known]
    fit_degrees = (np.abs(x) <= 360) & (np.abs(y) <= 90)
    if grid.is_geographic:
        if not fit_degrees.any():
            raise InputError(
                f"The layers are in degrees, and the sites' x and y, such as {x[0]:g} and "
                f"{y[0]:g}, cannot be longitude and latitude. {_ADVICE}"
            )
    elif np.median(fit_degrees) == 1:
        rows, _ = grid.cell_of(*reproject(x, y, as_crs("EPSG:4326"), grid.crs))
        if (rows >= 0).any():
            raise InputError(
                f"The sites' x and y seem to be degrees, and the layers are in {grid.crs.name}. "
                f"{_ADVICE}"
            )
