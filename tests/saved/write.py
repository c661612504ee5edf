"""Save a small model of each kind, with what it predicts. Run this once for each release."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import sympatry as sy
from sympatry import simulate
from sympatry.core.storage import FORMAT_VERSION
from sympatry.models.occasions import PerOccasion
from sympatry.simulate.bog import bog

SPECIES = "Bird"


def fitted_models(layers, world):
    species = [
        simulate.virtual_species(layers, name, seed=len(name)) for name in (SPECIES, "Shrub")
    ]
    casual, plots = simulate.presences(species, layers, 60), simulate.survey(species, layers, 200)
    presences, visits = (
        sy.Survey.of(sy.Records.read(table, crs=layers.grid.crs), world, background=background)
        for table, background in (
            (casual, sy.Background("target-group", 200)),
            (plots.assign(year=[2000, 2001] * 200), None),
        )
    )
    radii = [sy.Scales("forest", [0, 8, 16])]
    levels = [sy.Level("region", sy.SDM(sy.GLM())), sy.Level("site", sy.SDM(), derived=radii)]
    edges = pd.DataFrame({"parent": ["Shrub"], "child": [SPECIES], "sign": [1]})
    west, south, east, north = layers.grid.bounds
    local = sy.LocalEdges(edges.assign(sign=-1), shapely.box(west, south, (west + east) / 2, north))
    derived = [
        sy.Distance("landcover", value=2),
        sy.Patch("landcover", value=2),
        sy.Aggregate("forest"),
    ]
    terms = {
        "cluster": sy.IID(),
        "bend": sy.Smooth("temperature"),
        "slope": sy.Matern(max_edge=40, by="forest"),
    }
    on_presences = {
        "local-edges": sy.Community(edges=edges, local={"west": local}),
        "derived": sy.Chain(
            [sy.Level("region", sy.SDM(sy.GLM()), cell_size=8000, derived=derived)]
        ),
        "maxent": sy.SDM(),
        "sklearn": sy.SDM(LogisticRegression(max_iter=5000)),
        "fixed": sy.FixedMap(source="atlas"),
        "multi-scale": sy.MultiScale(radii),
        "chain": sy.Chain(levels),
        "community": sy.Community(edges=edges),
    }
    on_visits = {
        "forest": sy.SDM(RandomForestClassifier(5)),
        "joint": sy.Joint(),
        "inla-terms": sy.SDM(sy.INLA(terms=terms), screening=sy.Screening(vif=10)),
        "glm": sy.SDM(sy.GLM()),
        "inla": sy.SDM(sy.INLA(terms={"field": sy.Matern(max_edge=40, time=sy.AR1())})),
        "per-occasion": sy.SDM(PerOccasion(sy.INLA(terms={"field": sy.Matern(max_edge=40)}))),
    }
    for survey, models in ((presences, on_presences), (visits, on_visits)):
        for name, model in models.items():
            yield name, model.fit(survey, species=SPECIES)
    others = [simulate.virtual_species(layers, f"Other {n}", seed=n) for n in range(3)]
    group = sy.Records.read(simulate.presences(species + others, layers, 40), crs=layers.grid.crs)
    yield "ensemble", sy.Ensemble().fit(group, world, SPECIES, background=presences.background)
    yield "counts", fitted_to_counts(layers, world)
    host = plots["present"].where(plots["species"] == "Shrub").groupby([plots["x"], plots["y"]])
    helped = plots.assign(present=np.maximum(plots["present"], host.transform("max").astype(int)))
    records = sy.Records.read(helped, crs=layers.grid.crs, response="present")
    yield "surveyed-community", sy.Community(edges=edges).fit(records, world, species=SPECIES)
    again = plots.assign(site=np.arange(len(plots)) % 200, wind=np.arange(len(plots)) % 7)
    missed = again.assign(present=again["present"] * (again["wind"] < 4), wind=again["wind"] + 3)
    options = {"crs": layers.grid.crs, "response": "present", "site": "site", "keep": ["wind"]}
    repeated = sy.Records.read(pd.concat([again, missed]), **options)
    sources = {"atlas": repeated, "casual": sy.Records.read(casual, crs=layers.grid.crs)}
    for name, records in (("occupancy", repeated), ("sources", sources)):
        model = sy.SDM(sy.INLA(terms={}, detection="wind"))
        yield name, model.fit(records, world, species=SPECIES)


def fitted_to_counts(layers, world):
    species = simulate.virtual_species(layers, SPECIES)
    plots = simulate.survey(species, layers, 200, response="count")
    records = sy.Records.read(plots, crs=layers.grid.crs, response="count")
    return sy.SDM(GradientBoostingRegressor(n_estimators=5)).fit(records, world)


def main():
    folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir()
    layers = simulate.landscape(30, 24, cell_size=4000)
    atlas = simulate.virtual_species(layers, SPECIES).truth(layers)
    layers.write(folder / "layers.tif")
    atlas.write(folder / "atlas.tif")
    world = sy.Environment(layers, {"atlas": atlas})
    sites = pd.DataFrame(np.column_stack(layers.random_points(25, 1)), columns=["x", "y"])
    predictions = sites.copy()
    for name, model in fitted_models(layers, world):
        model.save(folder / f"{name}.sympatry")
        predictions[name] = model.predict(sites, world)[SPECIES]
    predictions.to_csv(folder / "predictions.csv", index=False)

    data = bog(sites=60, seed=4)
    result = sy.predictor_species(data.abundance[:56], data.environment[:56], splits=10)
    sy.save(result, folder / "predictor-species.sympatry")
    sy.save(listed := result.survey_list(k=2), folder / "survey-list.sympatry")
    listed.table.to_csv(folder / "survey-list.csv")
    sy.save(sy.Validation(folds=3, block_km=25.0), folder / "validation.sympatry")
    new = {"conditions": data.environment[56:], "seen": data.abundance[56:]}
    for name, table in (new | {"ranks": result.rank_sites(*new.values())}).items():
        table.to_csv(folder / f"{name}.csv")


if __name__ == "__main__":
    main()
