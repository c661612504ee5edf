"""Reading back a map that `MapWriter` wrote, in a fraction of the time that GDAL takes."""

from pathlib import Path

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from rasterio.windows import Window

from sympatry.data.geotiff import TILE
from sympatry.data.rasters.grid import extent_of


def read_window(path: Path, window: Window) -> NDArray:
    """A window of a map of one band, as it is stored: no data is 255 in a map of classes."""
    from tifffile import TiffFile

    top, left, height, width = extent_of(window)
    with TiffFile(path) as tiff:
        page, file = tiff.pages.first, tiff.filehandle
        values, across = np.empty((height, width), page.dtype), -(-page.imagewidth // TILE)
        for row in range(top - top % TILE, top + height, TILE):
            for column in range(left - left % TILE, left + width, TILE):
                number = row // TILE * across + column // TILE
                file.seek(page.dataoffsets[number])
                data = isal_zlib.decompress(file.read(page.databytecounts[number]), 15, 4 * TILE**2)
                tile = np.frombuffer(data, page.dtype).reshape(TILE, TILE)
                down, east = row - top, column - left
                part = tile[max(-down, 0) : height - down, max(-east, 0) : width - east]
                values[max(down, 0) : down + TILE, max(east, 0) : east + TILE] = part
    return values
