"""A simulated community whose planted interactions are learned back from its records."""

from pathlib import Path

import shapely

from sympatry import simulate
from sympatry.core.files import write_csv

STUDY = """\
seed = 1

[report]
title = "Who helps and who hinders whom, now and in 2050"
simulated = true

[records]
file = "records.csv"

[layers]
files = ["layers.tif"]

[scenarios]
"2050" = ["climate_2050.tif"]

# With no `edges`, the network is learned from the records, inside each training fold.
[models.learned]
kind = "community"
focal = ["Generalist 1", "Generalist 2", "Generalist 3", "Generalist 4"]
known = "planted_edges.csv"  # only to compare the learned edges with

# The true edges, as a field study might give them. Their strengths are fitted to the records.
[models.given]
kind = "community"
edges = "planted_edges.csv"
focal = ["Generalist 1", "Generalist 2", "Generalist 3", "Generalist 4"]
lost = ["Specialist 1"]
arrives = ["Specialist 2"]

# Suppose that by 2050 no species helps another in the south.
[models.given.local.southern]
edges = "negative_edges.csv"
region = "south.geojson"
scenarios = ["2050"]
"""


def write(folder: Path) -> None:
    layers = simulate.landscape(extra=2, correlation=0.3)
    layers = layers.select([name for name in layers.names if name not in layers.categorical])
    species, edges = simulate.planted_community(layers, generalists=4, specialists=7, edges=4)
    records = simulate.presences(species, layers, n=300, lonlat=True)
    write_csv(records, folder / "records.csv")
    write_csv(edges, folder / "planted_edges.csv")
    write_csv(edges[edges["sign"] < 0], folder / "negative_edges.csv")
    (west, bottom), east = records[["longitude", "latitude"]].min(), records["longitude"].max()
    south = shapely.box(west - 1, bottom - 1, east + 1, records["latitude"].median())
    (folder / "south.geojson").write_text(shapely.to_geojson(south), encoding="utf-8")
    layers.write(folder / "layers.tif")
    future = simulate.warmer(layers, degrees=1.5).select(["temperature", "rainfall"])
    future.write(folder / "climate_2050.tif")
