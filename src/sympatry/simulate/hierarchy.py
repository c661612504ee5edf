"""A country mapped at three grains, and a bat that chooses its habitat at all three."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import ndimage
from scipy.special import expit, ndtr

from sympatry.core.geo import Floats
from sympatry.data.derived import Derivation, Distance, Focal
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.simulate.fields import Raster, Seed, gaussian_field
from sympatry.simulate.landscapes import landscape
from sympatry.simulate.sampling import draw_cells

BAT = "Horseshoe bat"
OTHER_BATS = "Other bats"
LOCAL_COVER = {1: "arable", 2: "pasture", 3: "broadleaf", 4: "conifer", 5: "water", 6: "town"}
ACTIVITIES = ("roosting", "foraging")
WARMING = 3.0  # °C
_BEST_TEMPERATURE, _TOLERANCE = 13.0, 1.6
_SUMMER, _WINTER = (5, 6, 7, 8), (11, 12, 1, 2)


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Layers at 5 km, 1 km and 100 m, shapes over the last, and records of bats.

    Attributes
    ----------
    climate
        `temperature`, `rainfall` and `seasonality` of the whole country, at 5 km.
    land
        `elevation`, and the percent of `woodland` and `farmland`, of the whole country at 1 km.
    district
        `landcover` (the classes of `LOCAL_COVER`) and `slope`, of one district at 100 m.
    hedges, buildings
        Lines and points in the district.
    records
        species, x, y, date, precision_m, activity. `OTHER_BATS` show where people looked.
    truth
        The bat's relative density at each level: "population", "summer" and `ACTIVITIES`.
    warmer_truth
        The same once every place is `WARMING` degrees warmer.
    """

    climate: Layers
    land: Layers
    district: Layers
    hedges: NDArray[np.object_]
    buildings: NDArray[np.object_]
    records: pd.DataFrame
    truth: dict[str, Layers]
    warmer_truth: dict[str, Layers]

    def true_change(self, level: str) -> float:
        """The percent by which warming changes the area that holds over today's mean density."""
        now, later = (truth[level].read() for truth in (self.truth, self.warmer_truth))
        cut = np.nanmean(now)  # the best sum of sensitivity and specificity
        return float(100 * ((later > cut).sum() / (now > cut).sum() - 1))


def hierarchy(
    width_km: int = 260,
    height_km: int = 380,
    district_km: int = 70,
    records: int = 2400,
    seed: Seed = 1,
    cool_district: bool = False,
) -> Hierarchy:
    """Simulate it all. A third of the bat's `records` are precise ones from the district.

    Its population range is where the mean temperature within 10 km is mild and it is wet. Within
    that, it spends the summer where woodland is common within 3 km. There it roosts close to
    buildings with broadleaves within 500 m, and forages by broadleaves (200 m) and away from
    arable land (1 km). Woodland matters less where the climate is best. Recording is uneven.

    The district straddles the edge of the summer range. A `cool_district` lies instead on the cool
    side of the niche and has a `temperature` layer, so its records miss the warm side.
    """
    rng = np.random.default_rng(seed)
    country = landscape(
        width_km, height_km, crs="EPSG:27700", origin=(1e5, 1e3 * height_km), seed=rng
    )
    coarse = country.select(["temperature", "rainfall", "seasonality"]).on(country.grid.scaled(5))
    climate = Layers.from_arrays(dict(zip(coarse.names, coarse.read(), strict=True)), coarse.grid)
    land = _land(country, rng)
    warmth = _made(climate, Focal("temperature", 10))
    wetness, woods = _z(_made(climate, Focal("rainfall", 0))), _z(_made(land, Focal("woodland", 3)))

    def ranges(warming: float) -> tuple[Raster, Raster]:
        unease = ((warmth + warming - _BEST_TEMPERATURE) / _TOLERANCE) ** 2
        population = expit(1.5 - unease + wetness)
        regional = _on(population, climate.grid, land.grid)
        return population, regional * expit((2.6 - 1.4 * regional) * woods - 1)

    if cool_district:
        window = _cool_window(_on(warmth, climate.grid, land.grid) + 0 * woods, district_km)
    else:
        window = _varied_window(ranges(0)[1], district_km)
    district = _district(land, window, rng)
    if cool_district:
        district = district.merged(climate.select(["temperature"]))
    buildings = _buildings(district, rng)
    local = _local_use(district, buildings)

    def densities(warming: float) -> dict[str, Layers]:
        population, summer = ranges(warming)
        above = _on(summer, land.grid, district.grid)
        levels = {"population": (population, climate.grid), "summer": (summer, land.grid)}
        levels |= {activity: (above * local[activity], district.grid) for activity in ACTIVITIES}
        return {name: Layers.from_arrays({name: own}, at) for name, (own, at) in levels.items()}

    truth = densities(0)
    effort = np.exp(0.6 * gaussian_field(land.grid.shape, 60, rng))
    sightings = _records(truth, Layers.from_arrays({"effort": effort}, land.grid), records, rng)
    hedges = _hedges(district, rng)
    return Hierarchy(
        climate, land, district, hedges, buildings, sightings, truth, densities(WARMING)
    )


def _land(country: Layers, rng: np.random.Generator) -> Layers:
    (elevation,), shape = country.read(names=["elevation"]), country.grid.shape
    woodland = 100 * expit(1.3 * gaussian_field(shape, 7, rng, 0.6) - 1.2) + 0 * elevation
    farmland = (100 - woodland) * expit(gaussian_field(shape, 25, rng, 0.6) - _z(elevation))
    arrays = {"elevation": elevation, "woodland": woodland, "farmland": farmland}
    return Layers.from_arrays(arrays, country.grid)


def _varied_window(summer: Raster, side: int) -> Window:
    """A square that straddles the edge of the summer range."""
    smooth = ndimage.uniform_filter(np.nan_to_num(summer), side // 3)
    mean, square = (ndimage.uniform_filter(smooth**power, side) for power in (1, 2))
    return _best_window(square - mean**2, np.isfinite(summer), side)


def _cool_window(warmth: Raster, side: int) -> Window:
    """A square whose temperatures keep close to the middle of the niche's cool slope."""
    misfit = np.nan_to_num((warmth - (_BEST_TEMPERATURE - _TOLERANCE)) ** 2)
    return _best_window(-ndimage.uniform_filter(misfit, side), np.isfinite(warmth), side)


def _best_window(merit: Raster, land: NDArray[np.bool_], side: int) -> Window:
    """The square around the cell of most merit, of those that are nearly all land."""
    ashore = ndimage.uniform_filter(land * 1.0, side, mode="constant")
    merit = np.where(ashore >= 0.92 * ashore.max(), merit, -np.inf)
    middle = np.unravel_index(merit.argmax(), merit.shape)
    top, left = (
        int(np.clip(at - side // 2, 0, n - side)) for at, n in zip(middle, merit.shape, strict=True)
    )
    return Window(left, top, side, side)


def _district(land: Layers, window: Window, rng: np.random.Generator) -> Layers:
    grid = land.grid.subgrid(window).scaled(0.1)
    elevation, woodland, farmland = land.on(grid).read()

    def field(cells: float) -> Raster:
        return gaussian_field(grid.shape, cells, rng, 0.8)

    cover = np.where(ndtr(field(9)) * (100 - woodland) < farmland * 0.7, 1.0, 2.0)
    wooded = 100 * ndtr(field(6)) < woodland
    cover[wooded] = np.where(field(20)[wooded] < 0.4, 3, 4)
    cover[field(10) > 2.1], cover[field(14) > 1.9] = 5, 6
    slope = np.hypot(*np.gradient(np.nan_to_num(elevation) + 12 * field(15), 100))
    arrays = {"landcover": cover, "slope": np.degrees(np.arctan(slope))}
    return Layers.from_arrays(
        {n: a + 0 * elevation for n, a in arrays.items()}, grid, ["landcover"]
    )


def _buildings(district: Layers, rng: np.random.Generator) -> NDArray[np.object_]:
    (cover,) = district.read(names=["landcover"])
    weights = np.where(cover == 6, 8.0, np.isin(cover, (1, 2)))
    return shapely.points(*_draw(weights, district.grid, cover.size // 150, rng))


def _hedges(district: Layers, rng: np.random.Generator) -> NDArray[np.object_]:
    (cover,) = district.read(names=["landcover"])
    starts = np.column_stack(_draw((cover == 2) * 1.0, district.grid, cover.size // 150, rng))
    return shapely.linestrings(np.stack([starts, starts + rng.normal(0, 300, starts.shape)], 1))


def _local_use(district: Layers, buildings: NDArray[np.object_]) -> dict[str, Raster]:
    built = np.zeros(district.grid.shape)
    built[district.grid.cell_of(*shapely.get_coordinates(buildings).T)] = 1
    km = _made(Layers.from_arrays({"built": built}, district.grid), Distance("built"))
    near, around, arable = (
        _z(_made(district, Focal("landcover", radius, "cover", value=value)))
        for value, radius in ((3, 0.2), (3, 0.5), (1, 1))
    )
    return {
        "roosting": expit(1.1 * around - km / 0.25 - 0.5),
        "foraging": expit(1.1 * near - 0.9 * arable - 2),
    }


def _records(
    truth: dict[str, Layers], effort: Layers, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    surveys = [
        ("population", "hibernating", _WINTER, 5000, 1 / 3),
        ("summer", "unknown", _SUMMER, 1000, 1 / 3),
        *((activity, activity, _SUMMER, 100, 1 / 6) for activity in ACTIVITIES),
    ]
    tables = []
    for level, activity, months, precision, share in surveys:
        grid, (density,) = truth[level].grid, truth[level].read()
        (looked,) = effort.on(grid).read() + 0 * density
        for species, weights, size in ((BAT, looked * density, 1), (OTHER_BATS, looked, 12)):
            x, y = _draw(weights, grid, round(size * share * count), rng)
            when = {"year": rng.integers(2005, 2017, len(x)), "month": rng.choice(months, len(x))}
            date = pd.to_datetime(when | {"day": rng.integers(1, 29, len(x))}).dt.date
            columns = {"species": species, "x": x.round(), "y": y.round(), "date": date}
            tables.append(pd.DataFrame(columns).assign(precision_m=precision, activity=activity))
    return pd.concat(tables, ignore_index=True).sort_values(
        "date", kind="stable", ignore_index=True
    )


def _draw(
    weights: Raster, grid: Grid, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    cells = np.divmod(draw_cells(weights, count, rng), grid.width)
    return grid.centre_of(*(cells + rng.uniform(-0.45, 0.45, (2, count))))


def _made(layers: Layers, spec: Derivation) -> Raster:
    return layers.derive([spec]).read(names=[spec.name])[0]


def _on(values: Raster, grid: Grid, finer: Grid) -> Raster:
    return Layers.from_arrays({"values": values}, grid).on(finer).read()[0]


def _z(values: Raster) -> Raster:
    return (values - np.nanmean(values)) / np.nanstd(values)
