import numpy as np
import pandas as pd
import pytest

from sympatry import simulate
from sympatry.data.geotiff import MapWriter
from sympatry.report import Results


def made_up_results(
    folder,
    species=("Myotis nattereri",),
    models=("maxent",),
    scenario="2050",
    predictor="temperature",
    auc=0.85,
    crs="EPSG:3035",
    size=(60, 50),
    cell_size=4000,
    **run,
):
    """Every table that a run hands over, with maps from the truth and scores made up."""
    layers = simulate.landscape(*size, cell_size=cell_size, crs=crs)
    future, grid, parts = simulate.warmer(layers), layers.grid, {}
    (folder / "maps").mkdir(parents=True, exist_ok=True)

    def add(table, **columns):
        length = max(np.size(values) for values in columns.values())
        parts.setdefault(table, []).append(pd.DataFrame(columns, index=range(length)))

    def add_map(values, **names):
        path = f"maps/{len(parts.get('maps', ()))}.tif"
        dtype = "uint8" if names["kind"] in ("range", "dissimilar") else "float32"
        with MapWriter(folder / path, grid, dtype=dtype) as writer:
            writer.write(grid.whole, values.astype(np.float32))
        add("maps", **names, path=path)

    for seed, name in enumerate(species):
        niche = {"temperature": simulate.Bell(9 + seed % 4, 1.5), "forest": simulate.Slope(0.03)}
        virtual = simulate.virtual_species(layers, name, niche)
        points = simulate.presences(virtual, layers, 40, seed=seed)
        reasons = [""] * 36 + ["same cell"] * 3 + ["off the layers"]
        add("records", **points, response=1.0, used=[not why for why in reasons], reason=reasons)
        for rank, model in enumerate(models):
            who, score = {"species": name, "model": model}, auc - 0.05 * rank - 0.03 * (seed % 9)
            for when, state in {"present": layers, scenario: future}.items():
                truth, heat = virtual.probability(state), state.read(names=["temperature"])[0]
                add_map(truth, **who, scenario=when, kind="suitability")
                add_map((truth > 0.3) + 0 * truth, **who, scenario=when, kind="range")
                add_map(10 * (16 - heat), **who, scenario=when, kind="novelty")
                add_map((heat < 12) + 0 * heat, **who, scenario=when, kind="dissimilar")
                areas = {"range_km2": 5e3, "total_km2": 2e4, "novel_km2": 3e3 * (state is future)}
                add("areas", **who, scenario=when, threshold="maxsss", **areas)
            add("metrics", **who, metric=["auc", "tss", "boyce"], value=[score, 0.5, 0.7], sd=0.04)
            add("metrics", **who, metric="training_auc", value=0.987, sd=np.nan)
            folds = score + np.linspace(-0.05, 0.05, 5)
            add("fold_metrics", **who, fold=range(5), metric="auc", value=folds)
            add("thresholds", **who, threshold=["maxsss", "minimum-presence"], value=[0.3, 0.02])
            steps = np.linspace(0, 1, 51)
            for data, area in {"held-out": score, "training": 0.987}.items():
                rates = {
                    "false_positive_rate": steps,
                    "true_positive_rate": steps ** (1 / area - 1),
                }
                add("roc", **who, data=data, **rates)
            for axis, values, heights in [
                (predictor, 4 + 14 * steps, np.exp(-((steps - 0.4) ** 2) * (20 + 9 * rank))),
                ("forest", 100 * steps, 0.2 + 0.7 * steps),
                ("rainfall", 400 + 1500 * steps, 0.6),
            ]:
                add("response_curves", **who, predictor=axis, value=values, suitability=heights)
            classes = {"category": ["1", "2", "5"], "suitability": [0.2, 0.7, 0.5]}
            add("response_curves", **who, predictor="landcover", value=np.nan, **classes)
            names = [predictor, "forest", "rainfall", "landcover"]
            for measure in ("permutation", "contribution", "gain_alone"):
                add("importance", **who, predictor=names, measure=measure, value=[62, 30, 0, 8])
            add("screening", **who, predictor="elevation", reason=f"correlated with {predictor}")
            settings = {"estimator": "MaxEnt", "predictors": ", ".join(names)}
            add("settings", **who, setting=list(settings), value=list(settings.values()))
            for threshold in ("mean-suitability", "minimum-presence", "maxsss"):
                add(
                    "range_change", **who, scenario=scenario, threshold=threshold,
                    dispersal=["full", "none"], present_km2=5e3, future_km2=[4e3, 2e3],
                    change_percent=[-20.0, -60.0], gained_km2=[2e3, 0], lost_km2=3e3,
                )  # fmt: skip
    description = {
        "seed": 1,
        "figures": "none",
        "crs": grid.crs.to_wkt() if crs else None,
        "response": "presence",
        "validation": {"method": "blocks", "folds": 5},
        "background": {"method": "random", "size": 10_000},
        "models": {model: {"kind": "maxent"} for model in models},
        "scenarios": [scenario],
    }
    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    return Results(folder, tables, description | run)


@pytest.fixture(scope="session")
def made_up():
    return made_up_results
