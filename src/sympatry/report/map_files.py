"""Reading a map's file in bounded memory."""

from pathlib import Path

import numpy as np
import rasterio

from sympatry.data.rasters.handles import bound_gdal_cache
from sympatry.plot.frames import Frame
from sympatry.plot.scales import Values


def read_map(path: Path, side: int) -> tuple[Values, Frame]:
    """At most `side` cells each way, taken at even steps, so that any map fits in memory."""
    bound_gdal_cache()
    with rasterio.open(path) as source:
        step = max(max(source.shape) / side, 1)
        shape = tuple(max(round(cells / step), 1) for cells in source.shape)
        values = source.read(1, out_shape=shape, out_dtype="float32")
        if source.nodata is not None:
            values[values == np.float32(source.nodata)] = np.nan
        wkt = source.crs.to_wkt() if source.crs else None
        return values, Frame(tuple(source.bounds), source.shape, wkt)


def frame_of(path: Path) -> Frame:
    return read_map(path, 1)[1]
