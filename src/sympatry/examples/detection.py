"""A shy simulated bird: repeat visits that often miss it, and casual records from near towns."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from sympatry.core.files import write_csv
from sympatry.data.layers.layers import Layers
from sympatry.simulate import gaussian_field, landscape, sampling_bias

STUDY = """\
# The data are simulated, and truth.tif holds the occupancy that made them.
seed = 1

[report]
title = "A shy warbler, from an atlas and casual records"
simulated = true

# The first survey sets the scale of the maps, and is the one that is scored.
[[records]]
label = "atlas"
file = "atlas.csv"
crs = "EPSG:3035"
response = "detected"
site = "site"  # rows of one site and year are repeat visits

[[records]]
label = "casual"
file = "casual.csv"
crs = "EPSG:3035"

[layers]
files = ["layers.tif"]

[background]
size = 3000

[validation]
folds = 4

[uncertainty]
method = "none"  # the model maps its own

[models.warbler]
kind = "inla"
detection = "date + I(date**2) + minutes"  # a date is read as its day of the year
"""
SITES, RECORDS = 150, 700
_SPECIES = "Shy warbler"


def write(folder: Path) -> None:
    rng = np.random.default_rng(4)
    layers = landscape(120, 100, cell_size=2000).select(["temperature", "rainfall", "forest"])
    warmth, rain, forest = ((own - np.nanmean(own)) / np.nanstd(own) for own in layers.read())
    link = 0.9 * forest - 0.6 * (warmth + 0.3) ** 2 + 0.4 * rain - 0.2
    intensity = np.exp(link + 0.5 * gaussian_field(link.shape, 30, rng))
    occupancy = -np.expm1(-intensity)
    recorders = sampling_bias(layers, 1.2, rng).read()[0] * np.exp(0.6 * warmth - 0.4 * forest)

    def drawn(weights: np.ndarray, size: int) -> tuple[pd.DataFrame, np.ndarray]:
        chances = np.nan_to_num(weights.ravel()).astype(float)
        cells = rng.choice(len(chances), size, replace=False, p=chances / chances.sum())
        (x, y), (rows, columns) = layers.grid.centres(), np.divmod(cells, layers.grid.width)
        return pd.DataFrame({"species": _SPECIES, "x": x[columns], "y": y[rows]}), cells

    sites, cells = drawn(np.isfinite(link), SITES)
    occupied = rng.random(SITES) < occupancy.ravel()[cells]
    visited = np.repeat(np.arange(SITES), rng.integers(2, 6, SITES))
    day, minutes = rng.integers(110, 190, len(visited)), rng.choice([5, 10, 20], len(visited))
    detection = expit(0.3 - ((day - 140) / 30) ** 2 + 0.08 * (minutes - 10))
    atlas = sites.iloc[visited].assign(
        site=[f"A{at + 1:03}" for at in visited],
        date=(np.datetime64("2022-12-31") + day).astype(str),
        minutes=minutes,
        detected=1 * (occupied[visited] & (rng.random(len(visited)) < detection)),
    )
    layers.write(folder / "layers.tif")
    Layers.from_arrays({"occupancy": occupancy}, layers.grid).write(folder / "truth.tif")
    write_csv(atlas, folder / "atlas.csv")
    write_csv(drawn(intensity * recorders, RECORDS)[0], folder / "casual.csv")
