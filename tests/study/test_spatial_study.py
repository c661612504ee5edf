"""`kind = "inla"` and `[spatial]`, from the study file to the tables, maps and page."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from pyproj import CRS
from studies import write_inputs, write_study

import sympatry as sy
from sympatry.core import geo
from sympatry.core.errors import InputError
from sympatry.data.places import Environment
from sympatry.examples import write_example
from sympatry.models.saved import project
from sympatry.report import Results
from sympatry.simulate.forests import forests
from sympatry.study.inputs import Inputs

DATA = """
[layers]
files = ["layers.tif"]
use = ["temperature", "tmax"]
[validation]
folds = 2
[uncertainty]
method = "none"
[records]
crs = "EPSG:25829"
name = "Pine"
response = "Pine"
"""
THREE_MODELS = """
[scenarios]
next = { time = 2019 }
[models.glm]
kind = "glm"
[models.each]
kind = "inla"
occasions = "separate"
mesh.max_edge = 20
[models.linked]
kind = "inla"
occasions = "ar1"
mesh.max_edge = 20
[spatial]
meshes = { max_edge = [30, 60], timed = false }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spatial")
    layers, records, _ = forests(spacing_km=6)
    layers.write(folder / "layers.tif")
    records = records[["x", "y", "year", "Pine"]]
    records.assign(hours=3.0).to_csv(folder / "plots.csv", index=False)
    records.drop(columns="year").to_csv(folder / "undated.csv", index=False)
    middle = records.query("510e3 < x < 590e3 and 4705e3 < y < 4745e3")
    middle.to_csv(folder / "middle.csv", index=False)
    gappy = records.assign(year=records["year"].astype("Int64").mask(records.index < 5))
    gappy.to_csv(folder / "gappy.csv", index=False)
    return folder


def study(folder, keys, file="plots.csv"):
    (folder / "study.toml").write_text(f'{DATA}file = "{file}"\n{keys}', encoding="utf-8")
    return folder / "study.toml"


@pytest.fixture(scope="module")
def results(folder):
    outcome = sy.run(study(folder, THREE_MODELS), jobs=1)
    assert not outcome.failures
    return outcome.folder


def table(results, name):
    return pd.read_csv(results / "tables" / f"{name}.csv")


def raster(results, model, scenario, kind):
    maps = table(results, "maps").set_index(["model", "scenario", "kind"])
    with rasterio.open(results / maps.loc[(model, scenario, kind), "path"]) as source:
        return source.read(1, masked=True).compressed()


def field_of(folder, keys, file="plots.csv"):
    inputs = Inputs(sy.Study.read(study(folder, f'[models.m]\nkind = "inla"\n{keys}', file)))
    inputs.require_sound()
    return inputs.context.models["m"]["m"].estimator.terms["field"]


def test_the_field_takes_up_the_pattern_that_the_glm_leaves(results):
    tests = table(results, "spatial_residuals").set_index("model")
    assert tests.loc["glm", "p"] < 1e-6 < 0.05 < tests.loc["linked", "p"]
    assert 25 < tests.loc["glm", "range_km"] < 110  # the truth is 55
    assert np.isnan(tests.loc["linked", "range_km"])


def test_linked_inventories_beat_separate_ones_on_equal_data(results):
    criteria = table(results, "spatial_criteria").set_index("model")
    assert criteria["data"].nunique() == 1
    assert (criteria["rows"] == len(table(results, "records"))).all()
    measures = ["waic", "dic", "lcpo"]
    assert (criteria.loc["linked", measures] < criteria.loc["each", measures]).all()


def test_the_page_holds_every_part_of_both_analyses(results):
    page = (results / "report.html").read_text(encoding="utf-8")
    for words in (
        "share their errors under “glm”",
        "“linked” has the lowest WAIC",
        "In-sample AUC",
        "field.sigma_innovation",
        "each 1997",
        "Meshes for linked",
        "Moran 1950",
    ):
        assert words in page
    drawn = {path.stem for path in (results / "figures").rglob("*.svg")}
    assert {
        "variograms",
        "stability",
        "mesh",
        "correlations",
        "prevalence",
        "predictors-by-occasion",
    } <= drawn
    assert {"fields-by-occasion", "models-by-scenario"} <= drawn


def test_each_inventory_has_its_field_and_a_forecast_fades_the_last_by_rho(results):
    first, last = (raster(results, "linked", f"occasion {year}", "field") for year in (1986, 2008))
    assert 0.3 < np.corrcoef(first, last)[0, 1] < 0.99
    np.testing.assert_array_equal(last, raster(results, "linked", "present", "field"))
    rho = table(results, "hyperparameters").set_index("name").loc["field.rho", "mean"]
    np.testing.assert_allclose(raster(results, "linked", "next", "field"), rho * last, rtol=0.03)
    now, then = (raster(results, "linked", when, "sd").mean() for when in ("present", "next"))
    assert then > now


def test_a_saved_model_maps_its_field_though_the_corner_is_at_sea(folder, results):
    model, layers = sy.load(results / "models/Pine/each.sympatry"), folder / "layers.tif"
    environment = Environment(sy.Layers.open([layers]), time=1997.0)
    assert np.isnan(environment.layers.read()[0, 0, 0])
    with rasterio.open(model.write_map(environment, folder / "field.tif", "field")) as source:
        values = source.read(1, masked=True).compressed()
    np.testing.assert_array_equal(values, raster(results, "each", "occasion 1997", "field"))


def test_untimed_meshes_are_compared_from_coarse_to_fine(results):
    meshes = table(results, "spatial_meshes")
    assert meshes["max_edge"].tolist() == [60, 30]
    assert meshes["nodes"].is_monotonic_increasing and meshes["waic"].is_monotonic_decreasing
    assert (meshes["auc"] < meshes["training_auc"]).all()
    assert not (results / "tables/spatial_mesh_times.csv").exists()


def test_other_diagnostics_refit_no_model_and_a_failed_model_spares_the_rest(folder):
    keys = '[models.glm]\nkind = "glm"\n[models.huge]\nkind = "inla"\nmesh.max_edge = 1e-4\n'
    first = sy.run(study(folder, keys + "[spatial]\n"), folder / "again", jobs=1)
    before = table(first.folder, "spatial_residuals")
    second = sy.run(study(folder, keys + "[spatial]\nwithin_km = 30\n"), folder / "again", jobs=1)
    after = table(second.folder, "spatial_residuals")
    assert [failure.partition(":")[0] for failure in second.failures] == ["Pine, huge"]
    assert second.computed == 1 and after["model"].tolist() == ["glm"]
    assert after["morans_i"][0] < before["morans_i"][0]


def test_thresholds_are_on_the_scale_of_the_map_which_lacks_the_records_offset(folder):
    keys = '[models.m]\nkind = "inla"\nterms = {}\noffset = "hours"\n'
    results = sy.run(study(folder, keys), folder / "offset", jobs=1).folder
    found = pd.read_csv(folder / "plots.csv").query("Pine == 1")
    mapped = sy.Layers.open([results / "maps/Pine/m.present.suitability.tif"])
    least = mapped.sample(found["x"], found["y"]).min().item()
    cuts = table(results, "thresholds").set_index("threshold")["value"]
    assert cuts["minimum-presence"] == pytest.approx(least, rel=1e-5)


def test_a_study_without_layers_maps_its_field_around_the_sites(tmp_path):
    rng = np.random.default_rng(1)
    x, y, depth = rng.uniform(0, 100, (3, 400))
    truth = np.sin(x / 15) + y / 50
    catches = pd.DataFrame({"x": x, "y": y, "depth": depth, "fish": rng.poisson(3 * np.exp(truth))})
    catches.to_csv(tmp_path / "cod.csv", index=False)
    (tmp_path / "study.toml").write_text(
        '[records]\nfile = "cod.csv"\ncrs = "none"\nresponse = "fish"\npredictors = "depth"\n'
        '[validation]\nmethod = "none"\n[models.m]\nkind = "inla"\n[spatial]\nmeshes = 20\n'
    )
    results = sy.run(tmp_path / "study.toml", jobs=1).folder
    (path,) = table(results, "maps")["path"]
    field = sy.Layers.open([results / path], crs="none").sample(x, y)["field"]
    assert np.corrcoef(field, truth)[0, 1] > 0.95
    assert table(results, "spatial_mesh_times")["max_edge"].tolist() == [20]


def test_a_boundary_in_degrees_gives_a_mesh_in_the_layers_km(folder):
    box = shapely.box(500_000, 4_700_000, 600_000, 4_750_000)
    degrees = shapely.transform(
        box, lambda xy: np.column_stack(geo.reproject(*xy.T, CRS(25829), CRS(4326)))
    )
    (folder / "edge.geojson").write_text(shapely.to_geojson(degrees))
    keys = 'mesh = { boundary = "edge.geojson", max_edge = 10, margin = 0 }'
    with pytest.raises(InputError, match="records lie outside the mesh"):
        field_of(folder, keys)
    mesh = field_of(folder, keys, "middle.csv").mesh
    assert not mesh.lonlat
    # A mesh may overstep its outline by an eighteenth of an edge.
    np.testing.assert_allclose(mesh.nodes.min(axis=0), [500, 4700], atol=1)
    np.testing.assert_allclose(mesh.nodes.max(axis=0), [600, 4750], atol=1)


@pytest.mark.parametrize("first", [0, 1])
def test_a_mesh_from_files_may_count_from_zero_or_one(folder, first):
    nodes = np.array([[4, 46], [7, 46], [7, 49], [4, 49]]) * 1e5
    triangles = np.array([[0, 1, 2], [0, 2, 3]])
    pd.DataFrame(nodes, columns=["x", "y"]).to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame(triangles + first, columns=[*"abc"]).to_csv(folder / "tv.csv", index=bool(first))
    mesh = field_of(folder, 'mesh = { nodes = "nodes.csv", triangles = "tv.csv" }').mesh
    np.testing.assert_allclose(mesh.nodes, nodes / 1000)
    np.testing.assert_array_equal(mesh.triangles, triangles)


@pytest.mark.parametrize(
    ("keys", "file", "message"),
    [
        ('occasions = "ar1"', "undated.csv", r"In \[models.m\]: occasions need the records' dates"),
        ('occasions = "separate"', "gappy.csv", "5 have none. Leave those out with start = 1986"),
        ('occasions = "ar2"', "plots.csv", "Did you mean 'ar1'"),
        ('occasions = "ar1"\nterms = {}', "plots.csv", "needs a field"),
        (
            'occasions = "separate"\nterms.f = { kind = "matern", time = "ar1" }',
            "plots.csv",
            "Keep",
        ),
        ("mesh.max_egde = 3", "plots.csv", "Did you mean 'max_edge'"),
        ('mesh.nodes = "plots.csv"', "plots.csv", "takes nodes, triangles"),
        ("mesh.margin = 3", "plots.csv", "need boundary"),
        ('mesh.boundary = "lost.gpkg"', "plots.csv", "no file .*lost.gpkg"),
        ('terms = ["field"]', "plots.csv", "terms: this must be a section"),
        ('family = "gamma"', "plots.csv", "does not suit"),
        ('[spatial]\nmodels = "n"', "plots.csv", r"In \[spatial\]: Unknown model 'n'"),
        ("terms = {}\n[spatial]\nmeshes = [10]", "plots.csv", "meshes need a model"),
        ("[spatial]\nneighbours = 4\nwithin_km = 9", "plots.csv", "Keep one"),
    ],
)
def test_check_refuses_mistakes_in_the_studys_own_words(folder, keys, file, message):
    with pytest.raises(InputError, match=message):
        sy.check(study(folder, f'[models.m]\nkind = "inla"\n{keys}\n', file))


@pytest.mark.parametrize(("name", "model"), [("grassland", "spde"), ("forests", "space-time")])
def test_an_examples_spatial_model_recovers_its_truth(tmp_path, name, model):
    path = write_example(name, tmp_path)
    assert tomllib.loads(path.read_text(encoding="utf-8"))["report"]["simulated"]
    context = Inputs(sy.Study.read(path)).context
    truth, covered = pd.read_csv(tmp_path / "truth.csv").set_index("parameter"), []
    for species in context.species:
        fit = context.models[model][model].fit(context.survey, species=species).estimator_
        found = pd.concat([fit.effects_, fit.hyperparameters_])
        both = found.join(truth[truth["species"] == species], how="inner")
        covered += both["value"].between(both["lower"], both["upper"]).tolist()
    assert len(covered) >= 28
    assert np.mean(covered) >= 0.85  # of 95% intervals; chance gives less 1 time in 100


def test_a_grassland_record_takes_the_twelve_months_before_its_date(tmp_path):
    survey = Inputs(sy.Study.read(write_example("grassland", tmp_path))).context.survey
    record = pd.read_csv(tmp_path / "surveys.csv").iloc[0]
    with rasterio.open(tmp_path / "weather.tif") as source:
        (values,) = source.sample([(record["longitude"], record["latitude"])])
        bands = dict(zip(source.descriptions, values, strict=True))
    expected = np.mean([bands[f"rain_{pd.Period(record['date'], 'M') - n}"] for n in range(1, 13)])
    points = survey.sample(survey.records.species[0]).points
    assert points.values(["rain"])["rain"][0] == pytest.approx(expected, rel=1e-6)
    # A saved model must look back too, or its maps would show another year's weather.
    model = sy.SDM(sy.GLM(), ["rain"]).fit(survey, species=survey.records.species[0])
    model.save(tmp_path / "model.sympatry")
    files, when = [tmp_path / "weather.tif", tmp_path / "soil.tif"], float(points.time[0])
    out = project(
        tmp_path / "model.sympatry", files, tmp_path / "map.tif", "suitability", when, {}, [], 1
    )
    mapped = sy.Layers.open([out]).sample(points.x[:1], points.y[:1]).iloc[0, 0]
    assert mapped == pytest.approx(model.predict(points).iloc[0, 0], rel=1e-5)


def test_check_refuses_a_column_that_the_background_cannot_have(tmp_path):
    write_inputs(tmp_path)
    records = pd.read_csv(tmp_path / "records.csv")
    records.assign(crew=records.index % 3).to_csv(tmp_path / "records.csv", index=False)
    with pytest.raises(InputError, match=r"'crew' is a column of the records.*background"):
        sy.check(write_study(tmp_path, models={"m": {"kind": "inla", "terms": {"crew": "iid"}}}))


@pytest.mark.parametrize(("factor", "noted"), [(1, False), (1000, True), (0.001, True)])
def test_sites_in_other_units_than_the_records_are_noted(tmp_path, factor, noted):
    rng = np.random.default_rng(1)
    hauls = pd.DataFrame(rng.uniform(0, 200, (60, 2)) + np.array([400, 5600]), columns=["x", "y"])
    (hauls.head() * factor).assign(depth=0.0).to_csv(tmp_path / "sites.csv", index=False)
    hauls[["depth", "z"]] = rng.normal(size=(60, 2))
    hauls.to_csv(tmp_path / "hauls.csv", index=False)
    (tmp_path / "study.toml").write_text(
        '[records]\nfile = "hauls.csv"\nname = "cod"\nresponse = "z"\ncrs = "none"\n'
        'predictors = ["depth"]\n[sites]\nfile = "sites.csv"\n[report]\nfigures = "none"\n'
        '[models.m]\nkind = "inla"\nmesh = { max_edge = 60 }'
    )
    results = Results.read(sy.run(tmp_path / "study.toml", jobs=1).folder)
    assert len(results.rows("notes", code="sites_far_away")) == noted
