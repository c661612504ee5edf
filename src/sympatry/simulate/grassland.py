"""A dry continent with monthly weather, and dated surveys of grasses whose drivers are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from sympatry.core.geo import Floats, in_km
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.simulate.fields import Raster, Seed, gaussian_field
from sympatry.simulate.landscapes import landscape
from sympatry.simulate.sampling import survey
from sympatry.simulate.species import VirtualSpecies, intercept_for

# How wet each year is, in sds: 2006 is a drought and 2010 a flood.
WETNESS = {2005: 0.2, 2006: -1.6, 2007: -0.3, 2008: 0.4, 2009: -0.6, 2010: 1.7, 2011: 0.5}
_FIELD_RANGE_KM, _FIELD_SD = 600.0, 1.4
# The log odds fall by 1 for every `_FADE_KM` beyond `_HOME_KM` from a species' place of origin.
_HOME_KM, _FADE_KM = 550.0, 80.0
_STATIONS = 14
# Each species' prevalence, and the change in its log odds for one sd of a predictor at the sites.
GRASSES = {
    "Clay tussock": (0.14, {"clay": 1.3, "rain": -0.8, "nitr": -0.4}),
    "Desert bluegrass": (0.08, {"rain": -0.9, "phos": 0.8, "awc": -0.5}),
    "Monsoon grass": (0.1, {"rain": 1.2, "tmax": 0.9, "clay": 0.5}),
    "Red oat grass": (0.07, {"awc": 0.9, "tdif": -0.7}),
}


class Simulated(NamedTuple):
    """Layers, records, and the `truth`: species, parameter, value. Effects are per unit."""

    layers: Layers
    records: pd.DataFrame
    truth: pd.DataFrame


def grassland(sites: int = 1600, seed: Seed = 1) -> Simulated:
    """Four grasses at patchily spread sites, each visited once between 2006 and 2011.

    The soil layers are `awc`, `carb`, `clay`, `nitr` and `phos`. The weather layers have a step a
    month, named like `rain_2006-01`: `rain` (mm), and `tmax`, `tmin` and `tdif` (°C). A grass
    responds to the 12 months before its record, and to two things that no layer shows: a Matérn
    field, and how far it has spread from its place of origin.
    """
    rng = np.random.default_rng(seed)
    base = landscape(120, 90, crs="EPSG:4326", cell_size=0.25, origin=(118, -13), seed=rng)
    grid, land = base.grid, np.isfinite(base.read()[0])
    soils, weather = _soils(land, rng), _weather(base, rng)
    effort = Layers.from_arrays({"effort": _effort(land, rng)}, grid)
    visits = survey(VirtualSpecies("", {}), base, sites, bias=effort, seed=rng)
    rows, columns = grid.cell_of(visits["x"], visits["y"])
    months = pd.period_range(f"{min(WETNESS)}-01", f"{max(WETNESS)}-12", freq="M")
    month = rng.integers(12, len(months), sites)
    before = month - np.arange(1, 13)[:, None]
    table = pd.DataFrame(
        {name: values[rows, columns] for name, values in soils.items()}
        | {name: values[before, rows, columns].mean(axis=0) for name, values in weather.items()}
    )
    dates = months[month].to_timestamp() + pd.to_timedelta(rng.integers(0, 28, sites), "D")
    places = {"longitude": visits["x"].round(4), "latitude": visits["y"].round(4)}
    records, truth = pd.DataFrame({**places, "date": dates.strftime("%Y-%m-%d")}), []
    for name, (prevalence, effects) in GRASSES.items():
        slopes = pd.Series(effects).reindex(table.columns, fill_value=0.0) / table.std()
        link = (table - table.mean()).to_numpy() @ slopes.to_numpy()
        link += _unexplained(grid, rows, columns, rng)
        records[name] = found(link, prevalence, rng)
        truth += [(name, parameter, round(value, 5)) for parameter, value in slopes.items()]
    steps = {
        f"{name}_{period}": step
        for name, values in weather.items()
        for period, step in zip(months, values, strict=True)
    }
    return Simulated(Layers.from_arrays(soils | steps, grid), records, truth_table(truth))


def found(link: Floats, prevalence: float, rng: np.random.Generator) -> np.ndarray:
    """1 or 0 for each log odds, once they are shifted to this mean probability."""
    shift = intercept_for(link, prevalence)
    return (rng.random(link.shape) < expit(link + shift)).astype(np.int64)


def truth_table(rows: list[tuple[str, str, float]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["species", "parameter", "value"])


def _unexplained(grid: Grid, rows: Indices, columns: Indices, rng: np.random.Generator) -> Floats:
    """The share of the log odds in these cells that comes from no layer."""
    field = _FIELD_SD * gaussian_field(grid.shape, _FIELD_RANGE_KM / grid.cell_km, rng)
    places = in_km(*grid.centre_of(rows, columns), grid.crs)
    from_origin = np.linalg.norm(places - rng.choice(places), axis=1)
    return field[rows, columns] - np.maximum(from_origin - _HOME_KM, 0) / _FADE_KM


def _effort(land: np.ndarray, rng: np.random.Generator) -> Raster:
    """High around field stations that lie far apart, and low between them."""
    cells = np.indices(land.shape).transpose(1, 2, 0)
    distance = np.full(land.shape, np.inf)
    station = rng.choice(cells[land])
    for _ in range(_STATIONS):
        distance = np.minimum(distance, np.linalg.norm(cells - station, axis=2))
        station = cells[land][distance[land].argmax()]
    return np.exp(-((distance / 5) ** 2) / 2) + 0.02


def _soils(land: np.ndarray, rng: np.random.Generator) -> dict[str, Raster]:
    water, clay, nitrogen, phosphorus, carbon = (
        np.where(land, gaussian_field(land.shape, cells, rng), np.nan)
        for cells in (9, 12, 14, 8, 6)
    )
    return {
        "awc": (14 + 1.6 * water + 0.5 * clay).round(1),
        "carb": np.exp(0.22 * nitrogen + 0.07 * carbon + 0.05 * water).round(2),
        "clay": (100 * expit(0.4 * clay - 0.9)).round(1),
        "nitr": (0.08 * np.exp(0.2 * nitrogen)).round(4),
        "phos": (0.03 * np.exp(0.2 * phosphorus)).round(4),
    }


def _weather(base: Layers, rng: np.random.Generator) -> dict[str, Raster]:
    """Each variable as (months, rows, columns)."""
    warmth, rainfall, inland = base.read(names=["temperature", "rainfall", "seasonality"])
    rain, high, spread = [], [], []
    for wetness in WETNESS.values():
        wet = wetness + 0.5 * gaussian_field(warmth.shape, 50, rng, 2)
        for summer in np.cos(2 * np.pi * np.arange(12) / 12):
            rain.append(rainfall / 24 * (1 + 0.7 * summer) * np.exp(0.25 * wet))
            high.append(19 + warmth + 6 * summer - 0.6 * wet)
            spread.append(6 + 0.5 * inland - 0.35 * wet)
    # Quarters of a unit compress well.
    mm, tmax, tdif = ((4 * np.array(steps)).round() / 4 for steps in (rain, high, spread))
    return {"rain": mm, "tmax": tmax, "tmin": tmax - tdif, "tdif": tdif}
