"""Four simulated grasses: a GLM, cluster effects and a spatial field, side by side."""

from pathlib import Path

from sympatry.core.files import write_csv
from sympatry.simulate.grassland import grassland

STUDY = """\
# The data are simulated, and truth.csv holds the effects that made them.
seed = 1

[report]
title = "Four grasses of a dry continent: what a spatial field changes"
simulated = true

[records]
file = "surveys.csv"

# The weather has a band a month. Each record takes the mean of the 12 months before its date.
[layers]
files = ["soil.tif", "weather.tif"]
lookback_months = 12
time = 2009  # "present" maps look back from 1 January 2009, over an ordinary year

[scenarios]
"dry 2006" = { time = 2007 }
"wet 2010" = { time = 2011 }

[screening]
outliers = 1.5
correlation = 0.7

[uncertainty]
method = "none"  # the Bayesian models map their own

[maps]
skip = ["lower", "upper", "dissimilar"]

[models.glm]
kind = "glm"

[models.clusters]
kind = "inla"
terms = { cluster = "clusters" }

[models.spde]
kind = "inla"

[spatial]
variogram_km = 2000
variogram_bins = 20

[spatial.meshes]
max_edge = [1200, 600, 300, 100]  # km
only = "Clay tussock"
timed = false  # true adds each fit's seconds, which differ from run to run
"""


def write(folder: Path) -> None:
    layers, records, truth = grassland()
    monthly = [name for name in layers.names if "_" in name]
    layers.select(monthly).write(folder / "weather.tif")
    layers.select([name for name in layers.names if name not in monthly]).write(folder / "soil.tif")
    write_csv(records, folder / "surveys.csv")
    write_csv(truth, folder / "truth.csv")
