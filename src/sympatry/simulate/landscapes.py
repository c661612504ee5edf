"""Islands with relief, climate and land cover, in real units."""

import numpy as np
from affine import Affine
from pyproj import CRS
from scipy.special import expit

from sympatry.core.errors import InputError
from sympatry.core.geo import reproject
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import CRSLike, Grid
from sympatry.simulate.fields import Raster, Seed, gaussian_field

LAND_COVER = {1: "farmland", 2: "grassland", 3: "forest", 4: "wetland", 5: "town"}


def landscape(
    width: int = 240,
    height: int = 200,
    *,
    cell_size: float | None = None,
    crs: CRSLike = "EPSG:3035",
    origin: tuple[float, float] | None = None,
    land: float = 0.6,
    correlation: float = 0.6,
    extra: int = 0,
    seed: Seed = 1,
) -> Layers:
    """Layers of an imaginary country, with no data at sea.

    They are `elevation` (m), `temperature` (°C), `rainfall` (mm a year), `seasonality` (°C between
    the warmest and coldest month), `forest` (percent), `landcover` (the classes of `LAND_COVER`),
    and `extra` standardised ones named `extra1`, `extra2`...

    `cell_size` and `origin` (the north-west corner) are in the units of `crs`; the defaults are
    1 km or 0.01°, in the middle of the system's area of use. `land` is the share of cells with
    data. `correlation`, from 0 to 0.99, is that of temperature with each extra layer, and with
    low ground; rainfall and seasonality follow the relief less closely.
    """
    if min(width, height) < 8 or not 0 < land <= 1 or not 0 <= correlation <= 0.99:
        raise InputError(
            "A landscape needs sides of at least 8 cells, land above 0 and at most 1, and a "
            f"correlation from 0 to 0.99, not {width} x {height}, {land} and {correlation}."
        )
    rng, shape, side = np.random.default_rng(seed), (height, width), max(width, height)
    south, east = np.meshgrid(
        np.linspace(-1, 1, height, dtype=np.float32),
        np.linspace(-1, 1, width, dtype=np.float32),
        indexing="ij",
        sparse=True,
    )
    terrain = gaussian_field(shape, side / 3, rng, 0.8) - 2.2 * (south**4 + east**4)
    shore = np.quantile(terrain, 1 - land)
    ashore = terrain >= shore

    def standard(values: Raster) -> Raster:
        return (values - values[ashore].mean()) / values[ashore].std()

    def like(base: Raster, likeness: float, share: float, trend: Raster | float = 0.0) -> Raster:
        """A new field with exactly this correlation with `base` over the land."""
        own = standard(gaussian_field(shape, side * share, rng, 1.3) + trend)
        own = standard(own - base * (own * base)[ashore].mean())
        return likeness * base + (1 - likeness**2) ** 0.5 * own

    elevation = 420 * np.maximum(terrain - shore, 0) ** 1.3
    relief = standard(elevation)
    warmth = like(-relief, correlation, 0.4, 3 * south)
    wetness = like(relief, 0.6 * correlation, 0.3, -1.5 * east)
    woods = like(wetness, 0.5 * correlation, 0.06)
    arrays = {
        "elevation": elevation,
        "temperature": 11 + 2.6 * warmth,
        "rainfall": 900 * np.exp(0.3 * wetness),
        "seasonality": 16 + 2 * like(relief, 0.4 * correlation, 0.35),
        "forest": 100 * expit(1.5 * woods - 0.7),
        "landcover": 1.0
        + np.argmax(
            [
                like(-relief, 0.6, 0.08) + 0.4,
                like(relief, 0.5, 0.08) + 0.2,
                1.4 * woods + 0.3,
                like(wetness, 0.5, 0.05) - 0.8,
                like(-relief, 0.4, 0.04) - 1.0,
            ],
            axis=0,
        ),
    }
    arrays |= {f"extra{i + 1}": like(warmth, correlation, 0.2) for i in range(extra)}
    return Layers.from_arrays(
        {name: np.where(ashore, a, np.nan).astype(np.float32) for name, a in arrays.items()},
        _grid(width, height, cell_size, crs, origin),
        categorical=["landcover"],
    )


def warmer(layers: Layers, degrees: float = 2.5, rainfall_percent: float = -10.0) -> Layers:
    """The same landscape with `temperature` raised and `rainfall` changed."""
    temperature, rainfall = layers.read(names=["temperature", "rainfall"])
    changed = {
        "temperature": temperature + degrees,
        "rainfall": rainfall * (1 + rainfall_percent / 100),
    }
    return layers.updated(Layers.from_arrays(changed, layers.grid))


def sampling_bias(layers: Layers, strength: float = 1.5, seed: Seed = 1) -> Layers:
    """One layer, `effort`, of how hard people look: patchy, at most 1, with log sd `strength`."""
    grid = layers.grid
    field = gaussian_field((grid.height, grid.width), max(grid.width, grid.height) / 4, seed, 1.5)
    field[np.isnan(layers.read()).any(axis=0)] = np.nan
    effort = np.exp(strength * (field - np.nanmax(field)) / np.nanstd(field))
    return Layers.from_arrays({"effort": effort}, grid)


def _grid(
    width: int,
    height: int,
    cell_size: float | None,
    crs: CRSLike,
    origin: tuple[float, float] | None,
) -> Grid:
    system = None if crs is None else CRS.from_user_input(crs)
    if cell_size is None:
        cell_size = 1.0
        if system is not None:
            unit = system.axis_info[0].unit_conversion_factor
            cell_size = 0.01 if system.is_geographic else 1000 / unit
    if origin is None:
        x, y = _middle(system)
        origin = (
            round(x / cell_size - width / 2) * cell_size,
            round(y / cell_size + height / 2) * cell_size,
        )
    transform = Affine(cell_size, 0, origin[0], 0, -cell_size, origin[1])
    return Grid(crs=system, transform=transform, width=width, height=height)


def _middle(system: CRS | None) -> tuple[float, float]:
    if system is None or system.area_of_use is None:
        return 0.0, 0.0
    west, south, east, north = system.area_of_use.bounds
    lon = west + ((east - west) % 360 or 360) / 2
    x, y = reproject([lon], [(south + north) / 2], system.geodetic_crs, system)
    return float(x[0]), float(y[0])
