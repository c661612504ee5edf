"""Ranges, regions, dispersal, other regions and the independent test, in a study."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from sklearn.metrics import brier_score_loss, roc_auc_score
from studies import small_world, table, write_inputs, write_study

import sympatry as sy
from sympatry import simulate
from sympatry.maps import cell_sample
from sympatry.study.execution import plan

LAYERS, SPECIES = small_world()
WEST, SOUTH, EAST, NORTH = LAYERS.grid.bounds
SETTINGS = {
    "records": {"file": "plots.csv", "crs": "EPSG:3035", "response": "present"},
    "test": {"file": "test.csv"},
    "range": {"threshold": "10th-percentile"},
    "regions": {"file": "parks.gpkg", "name": "NAME"},
    "scenarios": {
        "soon": {"files": ["warm.tif"], "dispersal_km": 5},
        "later": {
            "climate_models": {"a": "warm.tif", "b": "hot.tif"},
            "dispersal_km": 5,
            "after": "soon",
        },
        "abroad": ["abroad.tif"],
    },
    "models": {"glm": {"kind": "glm"}},
    "maps": {"skip": ["sd", "dissimilar"]},
}


def moved(layers):
    grid = layers.grid
    far = sy.Grid("EPSG:3577", Affine(4000, 0, 1e6, 0, -4000, -3e6), grid.width, grid.height)
    return sy.Layers.from_arrays(
        dict(zip(layers.names, layers.read(), strict=True)), far, layers.categorical
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assessment")
    write_inputs(folder)
    for name, seed in (("plots", 1), ("test", 2)):
        plots = simulate.survey(SPECIES, LAYERS, 400, seed=seed).drop(columns="site")
        plots.to_csv(folder / f"{name}.csv", index=False)
    simulate.warmer(LAYERS, 4).select(["temperature"]).write(folder / "hot.tif")
    moved(LAYERS).write(folder / "abroad.tif")
    moved(LAYERS).select(["temperature"]).write(folder / "part.tif")
    halves = [
        shapely.box(WEST, SOUTH, WEST + 101e3, NORTH),
        shapely.box(WEST + 101e3, SOUTH, EAST, NORTH),
    ]
    gpd.GeoDataFrame({"NAME": ["=west", "007"]}, geometry=halves, crs=3035).to_file(
        folder / "parks.gpkg"
    )
    gpd.GeoSeries([shapely.box(-60, -10, -59, -9)], crs=4326).to_file(folder / "far.gpkg")
    return folder


@pytest.fixture(scope="module")
def results(folder):
    outcome = sy.run(write_study(folder, **SETTINGS), jobs=1)
    assert not outcome.failures
    return outcome.folder


def raster(results, species, scenario, kind):
    maps = table(results, "maps").fillna({"species": ""}).set_index(["species", "scenario", "kind"])
    with rasterio.open(results / maps.loc[(species, scenario, kind), "path"]) as source:
        return source.read(1, masked=True).astype(float).filled(np.nan)


def test_regions_share_out_the_range_that_the_chosen_threshold_draws(results):
    cuts = table(results, "thresholds").set_index(["species", "threshold"])["value"]
    inside = raster(results, "Cold lover", "present", "suitability") >= np.float32(
        cuts["Cold lover", "10th-percentile"]
    )
    assert (inside == (raster(results, "Cold lover", "present", "range") == 1)).all()
    regions = table(results, "regions").query("species == 'Cold lover' and scenario == 'present'")
    west = 16 * (inside[:, :25].sum() + inside[:, 25].sum() / 4)
    assert regions["region"].tolist() == ["'=west", "007"]
    assert regions["range_km2"].tolist() == pytest.approx(
        [west, 16 * inside.sum() - west], rel=1e-4
    )
    assert regions["share_of_range"].sum() == pytest.approx(1)


def test_limited_dispersal_lies_between_none_and_full_and_has_an_interval(results):
    changes = table(results, "range_change")
    futures = changes.pivot(
        index=["species", "scenario", "threshold"], columns="dispersal", values="future_km2"
    )
    assert set(changes["scenario"]) == {"soon", "later", "later a", "later b"}
    assert futures["limited"].between(futures["none"] - 1e-6, futures["full"] + 1e-6).all()
    assert futures["limited"].between(futures["none"] + 1, futures["full"] - 1).any()
    assert changes.query("dispersal == 'limited'")["change_lower"].notna().all()
    held = np.isin(raster(results, "Cold lover", "later", "dispersal"), [2, 3]).sum() * 16
    assert futures.loc[("Cold lover", "later", "10th-percentile"), "limited"] == pytest.approx(
        held, rel=1e-4
    )


def test_a_large_studys_refits_each_spread_from_their_own_range(results, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "AUTOMATIC_SPREAD_CELLS", 0)
    monkeypatch.setattr(cell_sample, "SIZE", 10**6)  # every cell, so that nothing may differ
    sampled = sy.run(results.parent / "study.toml", out=tmp_path, jobs=1).folder
    whole, part = (table(own, "range_change")["change_lower"] for own in (results, sampled))
    np.testing.assert_allclose(part, whole, atol=0.01)


def test_richness_adds_up_the_species_under_every_scenario(results):
    for scenario in ("present", "later", "abroad"):
        each = [raster(results, one.name, scenario, "suitability") for one in SPECIES]
        np.testing.assert_allclose(raster(results, "", scenario, "richness"), sum(each), atol=1e-6)


def test_a_copy_of_the_region_elsewhere_gets_the_same_map_and_all_of_the_niche(results):
    home, abroad = (
        raster(results, "Cold lover", at, "suitability") for at in ("present", "abroad")
    )
    np.testing.assert_allclose(abroad, home, atol=1e-6)
    areas = table(results, "areas").query("scenario == 'abroad'")
    assert areas["novel_km2"].notna().all() and areas["supported_km2"].isna().all()
    overlap = table(results, "niche_overlap").groupby("measure")["value"].min()
    assert overlap["regions_d"] > 0.95 and overlap["niche_available"] > 0.9


def test_the_test_is_scored_as_scikit_learn_would_and_leads_the_finding(folder, results):
    test = pd.read_csv(folder / "test.csv").query("species == 'Cold lover'")
    chances = sy.load(results / "models/Cold_lover/glm.sympatry").predict(test, LAYERS).iloc[:, 0]
    scores = (
        table(results, "test_metrics").query("species == 'Cold lover'").set_index("metric")["value"]
    )
    assert scores["auc"] == pytest.approx(roc_auc_score(test["present"], chances))
    assert scores["brier"] == pytest.approx(brier_score_loss(test["present"], chances))
    assert scores["auc_lower"] < scores["auc"] < scores["auc_upper"] < scores["auc"] + 0.1
    page = (results / "report.html").read_text()
    assert page.index("On the independent survey") < page.index("On held-out spatial blocks")
    assert "No independent test" not in page
    assert "not a Red List assessment" in page and "Suitable is not occupied" in page


def test_another_test_refits_nothing_and_one_that_repeats_the_records_is_named(
    folder, results, tmp_path
):
    copy = shutil.copytree(folder, tmp_path / "copy")
    outcome = sy.run(write_study(copy, **SETTINGS | {"test": {"file": "plots.csv"}}), jobs=1)
    assert outcome.computed == len(SPECIES)
    assert "test_sites_seen" in set(table(outcome.folder, "notes")["code"])


def test_richness_needs_none_of_the_species_maps_to_be_published(folder, tmp_path):
    changes = {"maps": {"skip": ["suitability", "range"]}, "validation": {"method": "none"}}
    out = sy.Study.read(write_study(folder, **changes)).run(tmp_path / "out", jobs=1).folder
    kinds = set(table(out, "maps")["kind"])
    assert {"richness", "turnover"} <= kinds and not kinds & {"suitability", "range"}
    assert not list(out.glob("maps/*/*.range.tif"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"regions": {"file": "far.gpkg"}}, "lies off the map"),
        ({"regions": {"file": "parks.gpkg", "name": "NAMES"}}, "Did you mean 'NAME'"),
        ({"range": {"within": "far.gpkg"}}, "lies off the map"),
        ({"range": {"threshold": "maxss"}}, "maxsss"),
        ({"scenarios": {"x": ["part.tif"]}}, "also needs"),
        ({"scenarios": {"x": {"files": "abroad.tif", "dispersal_km": 5}}}, "no present range"),
        (
            {"scenarios": {"x": {"files": "warm.tif", "barriers": "far.gpkg"}}},
            "needs a dispersal_km",
        ),
        (
            {"scenarios": {"x": {"files": "warm.tif", "dispersal_km": 1, "after": "y"}}},
            "listed before",
        ),
        ({"test": {"file": "test.csv", "species": "x", "response": "present"}}, "In [test]"),
    ],
)
def test_a_mistake_is_named_before_any_work(folder, changes, message):
    (problem,) = sy.Study.read(write_study(folder, **changes)).check().problems
    assert message in str(problem) and problem.section[0] == next(iter(changes))


def test_a_spatial_field_stays_at_home():
    records = sy.Records.read(
        simulate.survey(SPECIES[0], LAYERS, 200), response="present", crs=3035
    )
    layers = LAYERS.select(["forest"])
    model = sy.SDM(sy.INLA(integrate=False)).fit(records, layers)
    bare = model.predict_map(sy.Environment(layers, keep_field=False)).to_numpy()
    assert np.nanmax(abs(model.predict_map(layers).to_numpy() - bare)) > 0.2
    np.testing.assert_allclose(model.predict_map(moved(layers)), bare, atol=1e-6)


def test_the_calibration_slope_finds_contrasts_that_are_twice_too_strong():
    (one, _), grid = SPECIES, LAYERS.grid
    link = np.clip(one.link(LAYERS), -4, 4)
    true, bold = (sy.Layers.from_arrays({"p": 1 / (1 + np.exp(-k * link))}, grid) for k in (1, 2))
    x, y = true.random_points(5000, seed=0)
    found = np.random.default_rng(0).binomial(1, true.sample(x, y)["p"])
    records = sy.Records.read(
        pd.DataFrame({"x": x, "y": y, "seen": found}), response="seen", crs=3035
    )
    for layers, slope in ((true, 1), (bold, 0.5)):
        tables = sy.assess(sy.FixedMap().fit(records, layers), records, layers, test=records).tables
        scores = tables["test_metrics"].set_index("metric")["value"]
        assert scores["calibration_slope"] == pytest.approx(slope, rel=0.08)
