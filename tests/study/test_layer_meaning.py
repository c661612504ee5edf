"""The year that a map shows, classes by label, and layers that no model uses."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from data.raster_tools import write
from data.test_stated import dataset, labelled, saved
from numpy.testing import assert_allclose
from studies import table
from typer.testing import CliRunner

import sympatry as sy
from sympatry.cli import app
from sympatry.data.rasters.grid import Grid

GRID = Grid.from_bounds((10, 40, 16, 44), 0.5, 4326)
HEAT = np.linspace(2, 18, 96, dtype="float32").reshape(GRID.shape)
SITES = GRID.centre_of([0, 4, 7], [0, 0, 0])  # one in each third
YEARS = np.arange(2015, 2061)
QUICK = {
    "records": {"file": "records.csv"},
    "validation": {"method": "none"},
    "uncertainty": {"method": "none"},
    "report": {"figures": "none"},
}


@pytest.fixture
def folder(tmp_path):
    x, y = GRID.centre_of(*np.divmod(np.arange(24, 60), 12))
    years = np.resize([2010, 2018, 2020], 36)
    found = pd.DataFrame({"species": "Aus bus", "lon": x, "lat": y, "year": years})
    found.to_csv(tmp_path / "records.csv", index=False)
    saved(dataset(HEAT + (YEARS[:, None, None] - 2015) / 8, year=YEARS), tmp_path / "a.nc")
    return tmp_path


def test_maps_show_and_state_the_records_year_or_the_one_a_scenario_is_named_for(folder):
    layers, records = sy.Layers.open(folder / "a.nc"), sy.Records.read(folder / "records.csv")
    assert (records.on_layers(layers).table["reason"] == "no layers for its date").sum() == 12
    settings = {**QUICK, "layers": {"files": "a.nc"}, "scenarios": {"ssp585_2050": "a.nc"}}
    sy.Study(settings, folder).run(folder / "out", jobs=1)
    model = sy.load(next((folder / "out/models").rglob("*.sympatry")))
    maps = table(folder / "out", "maps").query("kind == 'suitability'")
    assert maps["year"].tolist() == [2020, 2050]
    for year, path in zip(maps["year"], maps["path"], strict=True):
        with rasterio.open(folder / "out" / path) as file:
            assert file.tags()["YEAR"] == str(year)
            assert_allclose(file.read(), model.predict_map(layers.at(year)))
    assert_allclose(model.predict_map(layers), model.predict_map(layers.at(2020)))
    assert "(2020)" in (folder / "out/report.html").read_text()


def test_a_scenario_that_spans_years_is_asked_for_one(folder):
    settings = {**QUICK, "layers": {"files": "a.nc"}, "scenarios": {"2041-2060": "a.nc"}}
    (problem,) = sy.Study(settings, folder).check().problems
    assert [choice.settings["time"] for choice in problem.choices] == [2051, 2041, 2060]


def test_a_model_takes_new_classes_by_label_unless_it_learnt_codes(folder):
    codes = np.repeat([1, 2, 3], 32).reshape(GRID.shape).astype("uint8")
    path, records = folder / "cover.tif", sy.Records.read(folder / "records.csv")
    plain = sy.Layers.open(write(path, codes))
    by_code = sy.SDM().fit(records, plain, categorical=["cover"])
    as_number = sy.SDM().fit(records, plain)
    before = [model.predict_map(plain) for model in (by_code, as_number)]
    named = sy.Layers.open(labelled(path, codes, ["crop", "forest", "town"]))
    assert_allclose([model.predict_map(named) for model in (by_code, as_number)], before)
    sy.SDM().fit(records, named).save(folder / "model.sympatry")
    by_label = sy.load(folder / "model.sympatry")
    turned = sy.Layers.open(labelled(path, codes % 3 + 1, ["town", "crop", "forest"]))
    assert_allclose(by_label.predict_map(turned), before[0], rtol=1e-6)
    at_sites = [by_label.predict(pd.DataFrame({"cover": [own]})) for own in (2, "forest")]
    assert_allclose(np.ravel(at_sites), before[0][0, 3, 0].item(), rtol=1e-6)


@pytest.mark.parametrize("chosen", [{"predictors": ["heat"]}, {"formula": "heat"}])
def test_a_layer_that_no_model_uses_shapes_no_grid_and_drops_no_record(folder, chosen):
    write(folder / "heat.tif", HEAT)
    coarse = Grid.from_bounds((10, 42, 14, 44), 1, 4326)
    write(folder / "soil.tif", np.random.default_rng(0).random((2, 2, 4)), coarse)
    settings = {**QUICK, "layers": {"files": "*.tif"}, "models": {"m": {"kind": "glm", **chosen}}}
    sy.Study(settings, folder).run(folder / "out", jobs=1)
    path = table(folder / "out", "maps").query("kind == 'suitability'")["path"].item()
    layers, records = sy.Layers.open(folder / "*.tif"), sy.Records.read(folder / "records.csv")
    model = sy.SDM(sy.GLM(formula=chosen.get("formula")), chosen.get("predictors"))
    mapped = model.fit(records, layers).predict_map(layers)
    assert layers.grid != GRID and mapped.shape[1:] == GRID.shape
    with rasterio.open(folder / "out" / path) as file:
        assert_allclose(file.read(), mapped, rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        sy.Ensemble(predictors=["heat"]),
        sy.Ensemble([sy.SDM(predictors=["heat"]), sy.FixedMap("heat")]),
        sy.Community(prior=sy.SDM(predictors=["heat"])),
        sy.MultiScale([sy.Scales("heat", [0, 5])], predictors=[]),
    ],
)
def test_a_model_that_nests_others_needs_only_their_layers(model):
    assert model.needs().layers(["gappy", "heat"]) == ["heat"]


def test_labelled_classes_go_into_a_lambdas_file_by_code(folder):
    codes = np.repeat([1, 2, 3], 32).reshape(GRID.shape).astype("uint8")
    path, records = folder / "cover.tif", sy.Records.read(folder / "records.csv")
    plain = sy.Layers.open(write(path, codes), categorical=["cover"]).sample(*SITES)
    named = sy.Layers.open(labelled(path, codes, ["town", "forest", "crop"]))
    table = named.sample(*SITES)
    rows = np.repeat([0, 1, 2, 0, 1, 2], [9, 3, 1, 30, 30, 30])
    alone = sy.MaxEnt().fit(table.iloc[rows], np.arange(len(rows)) < 13)
    for maxent in (alone, sy.SDM(tune=True).fit(records, named).estimator_):
        maxent.to_lambdas(folder / "a.lambdas")
        again, expected = sy.MaxEnt.from_lambdas(folder / "a.lambdas"), maxent.predict_proba(table)
        assert np.ptp(expected[:, 1]) > 0.1
        assert_allclose([again.predict_proba(own) for own in (plain, table)], [expected] * 2)


def test_an_untagged_fill_is_among_the_notes(folder):
    write(folder / "heat.tif", np.where(HEAT < 3, -999, HEAT))
    sy.Study({**QUICK, "layers": {"files": "heat.tif"}}, folder).run(folder / "out", jobs=1)
    assert table(folder / "out", "notes")["text"].str.contains("'heat', -999").sum() == 1


def test_predict_takes_further_values_for_no_data(folder):
    layers = sy.Layers.open(write(folder / "heat.tif", HEAT))
    model = sy.SDM().fit(sy.Records.read(folder / "records.csv"), layers)
    model.save(folder / "m.sympatry")
    write(folder / "heat.tif", np.where(HEAT < 3, -50, HEAT))
    given = folder / "m.sympatry", folder / "heat.tif", "--out", folder / "map.tif"
    command = ["predict", *map(str, given)]
    assert "nodata" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--nodata", "heat=-50"]).exit_code == 0
    with rasterio.open(folder / "map.tif") as file:
        assert (np.isnan(file.read(1)) == (HEAT < 3)).all()


def test_a_raster_in_km_opens_in_silence(folder, capfd):
    crs = "+proj=utm +zone=32 +datum=WGS84 +units=km"
    path = write(folder / "km.tif", HEAT, Grid.from_bounds((500, 600, 512, 608), 1, crs))
    assert sy.Layers.open(path).grid.cell_km == pytest.approx(1, rel=0.01)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("crs", [4326, None])
def test_a_layer_that_lies_elsewhere_stops_only_a_model_that_uses_it(folder, crs):
    write(folder / "heat.tif", HEAT)
    west, south = (100, 10) if crs else (500_000, 4_000_000)
    write(folder / "soil.tif", HEAT, Grid.from_bounds((west, south, west + 12, south + 8), 1, crs))
    study = sy.Study({**QUICK, "layers": {"files": "*.tif"}}, folder)
    assert "CRS" in str(*study.check().problems)
    check = study.updated({"models": {"m": {"predictors": ["heat"]}}}).check()
    assert not check.problems and check.layers.names == ["heat"]
