"""All of it together: a network of species, each a chain from an INLA level to a MaxEnt level."""

from pathlib import Path

import pandas as pd

from sympatry import simulate
from sympatry.core.files import write_csv
from sympatry.simulate.species import Response

STUDY = """\
seed = 1

[report]
title = "A host plant, its butterfly and a rival, from region to meadow"
simulated = true

[records]
file = "records.csv"

[layers]
files = ["layers.tif"]

[scenarios]
"2070" = ["climate_2070.tif"]

[background]
size = 3000

[validation]
folds = 3

# The network's edges are fitted together with each species' prior...
[models.community]
kind = "community"
edges = "edges.csv"

# ...which is a chain of two levels...
[models.community.prior]
kind = "chain"

# ...with climate and a spatial field on 6 km cells...
[models.community.prior.levels.region]
cell_size = 6000
predictors = ["temperature", "rainfall"]
model = { kind = "inla", formula = "poly(temperature, 2) + rainfall" }

# ...and MaxEnt below it, on the region's map and forest cover at the best of three radii.
[models.community.prior.levels.meadow]
predictors = ["forest"]
radii_km = [0, 2, 5]
model = { kind = "maxent", features = "lq" }
"""

# Records can show an edge where the parent's niche is narrower than its child's.
NICHES: dict[str, dict[str, Response]] = {
    "Host plant": {"temperature": simulate.Bell(10, 0.6), "forest": simulate.Slope(-0.04)},
    "Rival": {"temperature": simulate.Bell(12.5, 0.6), "forest": simulate.Slope(0.04)},
    "Butterfly": {"temperature": simulate.Bell(11, 3), "forest": simulate.Slope(-0.01)},
}
EDGES = [("Host plant", "Butterfly", 1), ("Rival", "Butterfly", -1)]


def write(folder: Path) -> None:
    layers = simulate.landscape(180, 150).select(["temperature", "rainfall", "forest"])
    species = [
        simulate.virtual_species(
            layers, name, niche, prevalence=0.25, field_sd=0.8, field_range_km=60, seed=number
        )
        for number, (name, niche) in enumerate(NICHES.items())
    ]
    edges = pd.DataFrame(EDGES, columns=["parent", "child", "sign"])
    records = simulate.presences(simulate.interacting(species, edges), layers, n=250, lonlat=True)
    write_csv(records, folder / "records.csv")
    write_csv(edges, folder / "edges.csv")
    layers.write(folder / "layers.tif")
    future = simulate.warmer(layers, degrees=1.5).select(["temperature", "rainfall"])
    future.write(folder / "climate_2070.tif")
