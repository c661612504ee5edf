"""Small raster files and slow, plain answers for the raster tests."""

import numpy as np
import rasterio
from affine import Affine

from sympatry.data.rasters.grid import Grid

DEGREES = Grid.from_bounds((10, 40, 16, 44), 0.5, 4326)
METRES = Grid.from_bounds((400_000, 300_000, 403_100, 302_300), 100, 27700)


def write(path, values, grid=DEGREES, names=None, scale=1, offset=0, **profile):
    values = np.asarray(values)
    values = values.reshape(-1, *values.shape[-2:])
    crs = grid.crs and grid.crs.to_wkt()
    profile = {"driver": "GTiff", "crs": crs, "transform": grid.transform, **profile}
    count, height, width = values.shape
    shape = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(path, "w", **shape, **profile) as dataset:
        dataset.write(values)
        if names:
            dataset.descriptions = names
        if (scale, offset) != (1, 0):
            dataset.scales, dataset.offsets = [scale] * count, [offset] * count
    return path


def south_up(grid):
    return Affine(grid.cell_width, 0, grid.west, 0, grid.cell_height, grid.bounds[1])


def noise(grid, seed=0, holes=0.0):
    rng = np.random.default_rng(seed)
    values = rng.normal(10, 3, grid.shape).astype(np.float32)
    values[rng.random(grid.shape) < holes] = np.nan
    return values


def centres(grid):
    return np.meshgrid(*grid.centres())


def km_between_cells(grid):
    """(cells, cells) distances, on the sphere unless the grid is British or has no CRS."""
    x, y = (axis.ravel() for axis in centres(grid))
    if grid.crs is None or grid.crs.to_epsg() == 27700:
        return np.hypot(x - x[:, None], y - y[:, None]) / (1 if grid.crs is None else 1000)
    if not grid.is_geographic:
        x, y = np.degrees(x / 6378137), np.degrees(np.arctan(np.sinh(y / 6378137)))
    lon, lat = np.radians(x), np.radians(y)
    along = np.sin((lat - lat[:, None]) / 2) ** 2
    around = np.cos(lat) * np.cos(lat[:, None]) * np.sin((lon - lon[:, None]) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(np.minimum(along + around, 1)))


def by_windows(layers, size):
    values = np.empty((len(layers.names), *layers.grid.shape), np.float32)
    for window in layers.grid.windows(size):
        values[(slice(None), *window.toslices())] = layers.read(window)
    return values


def by_points(layers):
    table = layers.sample(*centres(layers.grid)).astype("float32")
    return table.to_numpy().T.reshape(-1, *layers.grid.shape)
