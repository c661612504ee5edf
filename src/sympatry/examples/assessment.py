"""What an agency asks of two species: range, protection, outlook, numbers and threat."""

from pathlib import Path

import numpy as np
import shapely

from sympatry import simulate
from sympatry.core.files import write_csv
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.simulate.species import Response, VirtualSpecies

STUDY = """\
seed = 1

[report]
title = "A salamander and a warbler: range, protection and outlook"
simulated = true
outlines = { "Protected areas" = "parks.geojson", "Motorway" = "motorway.geojson" }

[records]
file = "counts.csv"
response = "count"

[layers]
files = ["layers.tif"]
units = { elevation = "m", temperature = "°C", rainfall = "mm", forest = "%" }

# Another team's survey, which no model sees.
[test]
file = "resurvey.csv"

[regions]
file = "parks.geojson"
name = "name"

[totals]
site_km2 = 0.01  # each count is of one hectare

[scenarios."2050"]
files = ["climate_2050.tif"]
dispersal_km = 5
barriers = "motorway.geojson"

[scenarios."2080"]
files = ["climate_2080.tif"]
dispersal_km = 5
barriers = "motorway.geojson"
after = "2050"  # 5 km more, from wherever the species had got to

[validation]
folds = 4

[maps]
skip = ["lower", "upper", "dissimilar"]

[models.counts]
kind = "inla"
predictors = ["temperature", "rainfall", "forest"]
"""
# Name, and centre and radius as shares of the map's width. The last two overlap.
PARKS = [
    ("Western Fells", 0.28, 0.5, 0.1),
    ("South Shore", 0.5, 0.2, 0.07),
    ("High Forest", 0.62, 0.48, 0.12),
    ("Eagle Reserve", 0.72, 0.55, 0.06),
]


def write(folder: Path) -> None:
    layers = simulate.landscape(120, 100, cell_size=2000)
    grid = layers.grid
    species = _species(layers)
    for name, sites, seed in (("counts", 500, 1), ("resurvey", 250, 2)):
        counts = simulate.survey(species, layers, sites, response="count", lonlat=True, seed=seed)
        write_csv(counts.drop(columns="site"), folder / f"{name}.csv")
    layers.write(folder / "layers.tif")
    for year, degrees in ((2050, 1.2), (2080, 2.4)):
        future = simulate.warmer(layers, degrees, -4 * degrees)
        future.select(["temperature", "rainfall"]).write(folder / f"climate_{year}.tif")
    parks = {name: shapely.Point(x, y).buffer(radius, 2) for name, x, y, radius in PARKS}
    _write_shapes(parks, grid, folder / "parks.geojson")
    motorway = shapely.LineString([(0.44, 0), (0.4, 0.3), (0.46, 0.55), (0.43, 0.84)])
    _write_shapes({"Motorway": motorway}, grid, folder / "motorway.geojson")


def _species(layers: Layers) -> list[VirtualSpecies]:
    niches: dict[str, tuple[dict[str, Response], float]] = {
        "Mountain salamander": ({"temperature": simulate.Bell(6.5, 0.8)}, 0.07),
        "Forest warbler": (
            {"temperature": simulate.Bell(12, 1.2), "forest": simulate.Slope(0.03)},
            0.2,
        ),
    }
    return [
        simulate.virtual_species(
            layers, name, niche, prevalence=prevalence, field_sd=0.6, seed=seed
        )
        for seed, (name, (niche, prevalence)) in enumerate(niches.items())
    ]


def _write_shapes(shapes: dict[str, shapely.Geometry], grid: Grid, path: Path) -> None:
    """The shapes' coordinates are shares of the map's width."""
    import pyogrio

    assert grid.crs is not None
    west, south, east, _ = grid.bounds
    placed = shapely.transform(
        [*shapes.values()], lambda xy: np.round([west, south] + xy * (east - west))
    )
    names, kind = np.array([*shapes], object), placed[0].geom_type
    pyogrio.raw.write(
        path,
        shapely.to_wkb(placed),
        [names],
        ["name"],
        geometry_type=kind,
        crs=grid.crs.to_string(),
    )
