"""Two simulated species, presence-only records, and a warmer future."""

from pathlib import Path

from sympatry import simulate
from sympatry.core.files import write_csv
from sympatry.simulate.species import Response

STUDY = """\
seed = 1

[report]
title = "An upland bird and a woodland beetle in a warmer climate"
simulated = true

[records]
file = "records.csv"

[layers]
files = ["layers.tif"]
categorical = ["landcover"]

[layers.titles]
elevation = "Elevation"
temperature = "Mean temperature"
rainfall = "Annual rainfall"
seasonality = "Yearly temperature range"
forest = "Forest cover"
landcover = "Land cover"

[layers.units]
elevation = "m"
temperature = "°C"
rainfall = "mm"
seasonality = "°C"
forest = "%"

[scenarios]
"2070" = ["climate_2070.tif"]

[validation]
method = "blocks"
folds = 5

[models.maxent]
kind = "maxent"
"""


def write(folder: Path) -> None:
    layers = simulate.landscape()
    niches: dict[str, dict[str, Response]] = {
        "Upland bird": {"temperature": simulate.Bell(8, 1.3), "forest": simulate.Slope(-0.03)},
        "Woodland beetle": {"temperature": simulate.Bell(13, 2), "forest": simulate.Slope(0.06)},
    }
    species = [
        simulate.virtual_species(layers, name, niche, prevalence=0.1)
        for name, niche in niches.items()
    ]
    write_csv(
        simulate.presences(species, layers, n=[220, 140], lonlat=True), folder / "records.csv"
    )
    layers.write(folder / "layers.tif")
    simulate.warmer(layers).select(["temperature", "rainfall"]).write(folder / "climate_2070.tif")
