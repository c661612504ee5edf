"""Four simulated trees in three inventories: a field for each, against one that links them."""

from pathlib import Path

from sympatry.core.files import write_csv
from sympatry.simulate.forests import forests

STUDY = """\
# The data are simulated, and truth.csv holds the effects and fields that made them.
seed = 1

[report]
title = "Four trees over three forest inventories"
simulated = true

[records]
file = "inventories.csv"
crs = "EPSG:25829"
species = ["Chestnut", "Fir", "Oak", "Pine"]

# "Present" maps show the last inventory, 2008.
[layers]
files = ["layers.tif"]

# One inventory ahead, under the same climate.
[scenarios]
"2019 forecast" = { time = 2019 }

[uncertainty]
method = "none"  # the models map their own

[maps]
skip = ["lower", "upper", "novelty", "dissimilar"]

[models.per-inventory]
kind = "inla"
occasions = "separate"
mesh = { max_edge = 12 }  # km

[models.space-time]
kind = "inla"
occasions = "ar1"
mesh = { max_edge = 12 }

[spatial]
stability = false
"""


def write(folder: Path) -> None:
    layers, records, truth = forests()
    layers.write(folder / "layers.tif")
    write_csv(records, folder / "inventories.csv")
    write_csv(truth, folder / "truth.csv")
