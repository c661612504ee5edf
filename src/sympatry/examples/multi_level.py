"""A simulated bat at 5 km, 1 km and 100 m, in a district that holds only part of its niche."""

from pathlib import Path

import pandas as pd
import shapely

from sympatry import simulate
from sympatry.core.files import write_csv
from sympatry.data.formats.vectors import Shapes
from sympatry.simulate.hierarchy import WARMING, Hierarchy, hierarchy

STUDY = """\
# The district is cooler than the bat likes, so its own records cannot show where it gets too
# warm. The country's records can. Compare the range changes of bat-foraging (the chain) and
# bat-foraging-single (the district alone) with truth.csv.
seed = 1

[report]
title = "Where a woodland bat lives, summers, roosts and forages"
simulated = true

[records]
file = "records.csv"
crs = "EPSG:27700"
only = ["Horseshoe bat"]

[background]
method = "target-group"    # the other bats show where people looked

[validation]
method = "kmeans"
folds = 3

# The district at 100 m. Levels that name no layers of their own use these.
[layers]
files = ["district_100m.tif", "hedges.geojson", "buildings.geojson"]
categorical = ["landcover"]

[scenarios]
"2070" = ["climate_2070.tif"]

[models.bat]
kind = "chain"

[models.bat.levels.population]
layers = ["climate_5km.tif"]
radii_km = [0, 10, 25]

[models.bat.levels.summer]
layers = ["land_1km.tif"]
months = [5, 6, 7, 8]
radii_km = [0, 1.5, 3, 6, 12]

[models.bat.levels.roosting]
under = "summer"
months = [5, 6, 7, 8]
where = { activity = "roosting" }
radii_km = [0, 0.2, 0.5, 1, 2]

[models.bat.levels.roosting.derived]
broadleaf = { source = "landcover", statistic = "cover", value = 3 }
arable = { source = "landcover", statistic = "cover", value = 1 }
hedges = { statistic = "density" }
to_buildings = { source = "buildings", statistic = "distance" }
wood_shape = { source = "landcover", statistic = "patch-compactness", value = [3, 4] }

[models.bat.levels.foraging]
under = "summer"
months = [5, 6, 7, 8]
where = { activity = "foraging" }
radii_km = [0, 0.2, 0.5, 1, 2]

[models.bat.levels.foraging.derived]
broadleaf = { source = "landcover", statistic = "cover", value = 3 }
arable = { source = "landcover", statistic = "cover", value = 1 }
hedges = { statistic = "density" }
to_buildings = { source = "buildings", statistic = "distance" }
wood_size = { source = "landcover", statistic = "patch-area", value = [3, 4] }
"""


def write(folder: Path) -> None:
    country = hierarchy(cool_district=True)
    write_data(country, folder)
    changes = [(level, round(country.true_change(level))) for level in country.truth]
    write_csv(pd.DataFrame(changes, columns=["level", "change_percent"]), folder / "truth.csv")


def write_data(country: Hierarchy, folder: Path) -> None:
    write_csv(country.records, folder / "records.csv")
    country.climate.write(folder / "climate_5km.tif")
    country.land.write(folder / "land_1km.tif")
    country.district.write(folder / "district_100m.tif")
    warmer = simulate.warmer(country.climate, degrees=WARMING, rainfall_percent=0)
    warmer.select(["temperature", "rainfall"]).write(folder / "climate_2070.tif")
    for name, shapes in {"hedges": country.hedges, "buildings": country.buildings}.items():
        _write_shapes(shapes, folder / f"{name}.geojson")


def _write_shapes(shapes: Shapes, path: Path) -> None:
    from pyogrio.raw import write as write_features

    kind = shapes[0].geom_type
    write_features(
        path, shapely.to_wkb(shapes), [], [], crs="EPSG:27700", geometry_type=kind,
        layer_options={"COORDINATE_PRECISION": 0},
    )  # fmt: skip
