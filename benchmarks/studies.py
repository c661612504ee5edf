"""Simulated studies of any kind and size, written as a user would bring them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import shapely
import tomli_w

import sympatry as sy
from sympatry import simulate
from sympatry.simulate.bog import bog

OWN_LAYERS, OWN_CLASSES = 6, 5  # of a simulated landscape, before any extra ones
WIDTH = 200_000  # of every landscape, in metres
CRS = "EPSG:3035"


@dataclass(frozen=True)
class Case:
    """A simulated study. `records` are of each species and occasion; `side` is in cells.

    With `visits`, each surveyed site is visited so often. `casual` adds presence-only records as a
    second source. `sections` are added to the study file, and may name parks.gpkg and test.csv.
    """

    model: dict = field(default_factory=dict)
    predictors: int = 8
    records: int = 300
    surveys: bool = False
    species: int = 1
    side: int = 200
    occasions: int = 1
    scenarios: int = 0
    classes: int = OWN_CLASSES
    visits: int = 0
    casual: bool = False
    sections: dict = field(default_factory=dict)
    each_scenario: dict = field(default_factory=dict)


MAXENT, GLM, INLA, ENSEMBLE = ({"kind": kind} for kind in ("maxent", "glm", "inla", "ensemble"))
FOREST = {"kind": "sklearn", "name": "RandomForestClassifier"}
CHAIN = {
    "kind": "chain",
    "levels": {
        "range": {"layers": ["coarse.tif"], "radii_km": [0, 8, 16]},
        "local": {"radii_km": [0, 2, 4]},
    },
}
ASSESSMENT = {
    "test": {"file": "test.csv", "crs": CRS, "response": "present"},
    "regions": {"file": "parks.gpkg", "name": "name"},
    "range": {"within_km": 30},
    "totals": {},
}
PREDICTOR_SPECIES = {"predictor_species": {"abundance": "cover.csv", "environment": "sites.csv"}}


def write_study(folder: Path, case: Case) -> Path:
    folder.mkdir(parents=True)
    study = _write_survey(folder, case) if case.model else _write_bog(folder, case)
    (folder / "study.toml").write_text(tomli_w.dumps(study | case.sections))
    return folder / "study.toml"


def _write_survey(folder: Path, case: Case) -> dict:
    layers = _landscape(case)
    layers.write(folder / "layers.tif")
    coarse = layers.on(layers.grid.scaled(4))
    if "levels" in case.model:
        continuous = [name for name in coarse.names if name != "landcover"]
        coarse.select(continuous).write(folder / "coarse.tif")
    for n in range(case.scenarios):
        future = simulate.warmer(layers, degrees=0.2 * (n + 1))
        future.select(["temperature", "rainfall"]).write(folder / f"future{n}.tif")
    _write_parks(folder / "parks.gpkg", layers.grid)
    return {
        "records": _write_records(folder, case, coarse if case.side > 200 else layers),
        "layers": {"files": ["layers.tif"], "categorical": ["landcover"]},
        "scenarios": {
            f"future{n}": {"files": [f"future{n}.tif"]} | case.each_scenario
            for n in range(case.scenarios)
        },
        "models": {"model": case.model},
    }


def _landscape(case: Case) -> sy.Layers:
    """Every layer is a field of its own, so no part of a raster repeats another."""
    extra = case.predictors - OWN_LAYERS
    layers = simulate.landscape(case.side, case.side, cell_size=WIDTH / case.side, extra=extra)
    arrays = dict(zip(layers.names, layers.read(), strict=True))
    arrays["landcover"] += OWN_CLASSES * (arrays["forest"] * 7 // 1 % (case.classes // OWN_CLASSES))
    return sy.Layers.from_arrays(arrays, layers.grid, categorical=["landcover"])


def _write_records(folder: Path, case: Case, truth: sy.Layers) -> dict | list[dict]:
    species = [
        simulate.virtual_species(truth, f"Species {n}", field_sd=0.7, seed=n)
        for n in range(case.species)
    ]
    draw = simulate.survey if case.surveys else simulate.presences
    records = pd.concat(
        draw(species, truth, n=case.records, seed=n).assign(year=1990 + n)
        for n in range(case.occasions)
    )
    source = {"file": "records.csv", "crs": CRS} | ({"response": "present"} if case.surveys else {})
    if case.visits:
        records["site"] += case.records * (records["year"] - 1990)
        records, source["site"] = pd.concat([records] * case.visits), "site"
        records["present"] *= np.random.default_rng(1).random(len(records)) < 0.5
    unused = ["site"] * (not case.visits) + ["year"] * (case.occasions == 1)
    records.drop(columns=unused, errors="ignore").to_csv(folder / "records.csv", index=False)
    if "test" in case.sections:
        test = simulate.survey(species, truth, n=case.records, seed=100)
        test.drop(columns="site").to_csv(folder / "test.csv", index=False)
    if not case.casual:
        return source
    casual = simulate.presences(species, truth, case.records, bias=simulate.sampling_bias(truth))
    casual.to_csv(folder / "casual.csv", index=False)
    return [source | {"label": "survey"}, {"label": "casual", "file": "casual.csv", "crs": CRS}]


def _write_parks(path: Path, grid: sy.Grid, count: int = 20) -> None:
    centres = np.random.default_rng(1).uniform(grid.bounds[:2], grid.bounds[2:], (count, 2))
    parks = shapely.to_wkb(shapely.buffer(shapely.points(centres), WIDTH / count))
    names = np.array([f"Park {n}" for n in range(count)], object)
    pyogrio.raw.write(path, parks, [names], ["name"], geometry_type="Polygon", crs=CRS)


def _write_bog(folder: Path, case: Case) -> dict:
    """A study without a model has only a table of species, and one of conditions."""
    data = bog(case.species, case.records)
    shape = case.records, case.predictors - data.environment.shape[1]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=shape), data.environment.index)
    data.environment.join(noise.add_prefix("extra")).to_csv(folder / "sites.csv")
    data.abundance.to_csv(folder / "cover.csv")
    return {}
