import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from studies import command, small_world, table, write_inputs, write_study

import sympatry as sy
from sympatry import simulate
from sympatry.analysis import stacked_maps
from sympatry.maps import cell_sample
from sympatry.study.execution import plan


@pytest.fixture
def folder(tmp_path):
    write_inputs(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_inputs(folder)
    records = pd.read_csv(folder / "records.csv")
    pd.concat([records, records[:1], records[:1].assign(x=1e6)]).to_csv(
        folder / "records.csv", index=False
    )
    records[:7].to_csv(folder / "sites.csv", index=False)
    return sy.run(write_study(folder, sites={"file": "sites.csv"}), jobs=1).folder


def read_map(results, species="Cold lover", scenario="present", kind="suitability"):
    (path,) = table(results, "maps").query(
        "species == @species and scenario == @scenario and kind == @kind"
    )["path"]
    with rasterio.open(results / path) as written:
        assert written.nodata is not None and written.compression is not None
        return written.read(1, masked=True)


def test_every_row_is_accounted_for(results):
    records = table(results, "records")
    assert records["row"].tolist() == list(range(1, 123))
    assert (records["used"] == records["reason"].isna()).all()
    assert not records["used"][-2:].any()
    assert set(table(results, "held_out")["row"]) == set(records.query("used")["row"])


def test_range_change_is_what_the_written_maps_show(results):
    now, then = (read_map(results, scenario=name, kind="range") for name in ("present", "warm"))
    change = (
        table(results, "range_change")
        .query("species == 'Cold lover' and threshold == 'maxsss'")
        .set_index("dispersal")
    )
    assert change.loc["full", ["present_km2", "future_km2"]].tolist() == pytest.approx(
        [16 * now.sum(), 16 * then.sum()], rel=1e-5
    )
    assert change.loc["none", "future_km2"] == pytest.approx(16 * (now & then).sum(), rel=1e-5)
    assert change.loc["full", "change_lower"] < change.loc["full", "change_percent"] < 0


def test_a_large_studys_intervals_come_from_a_sample_of_cells(results, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "AUTOMATIC_SPREAD_CELLS", 0)
    monkeypatch.setattr(cell_sample, "SIZE", 1000)
    sampled = sy.run(results.parent / "study.toml", out=tmp_path, jobs=1).folder
    assert "sd" not in set(table(sampled, "maps")["kind"])
    whole, part = (
        table(own, "range_change").query("threshold == 'maxsss'") for own in (results, sampled)
    )
    np.testing.assert_allclose(part["change_percent"], whole["change_percent"])
    reaches = [own["change_percent"] - own["change_lower"] for own in (part, whole)]
    np.testing.assert_allclose(*reaches, rtol=0.15)


def test_a_warmer_scenario_is_novel_where_it_passes_the_training_range(results):
    layers, _ = small_world()
    hotter = simulate.warmer(layers).read(names=["temperature"])[0] > np.nanmax(
        layers.read(names=["temperature"])
    )
    assert hotter.any() and (read_map(results, scenario="warm", kind="novelty")[hotter] < 0).all()


def test_sites_the_saved_model_and_the_command_agree_with_the_map(results, tmp_path):
    mapped, layers = read_map(results), sy.Layers.open(results.parent / "layers.tif")
    sites = pd.read_csv(results.parent / "sites.csv")
    predicted = table(results, "predictions").query("species == 'Cold lover'")
    assert predicted["row"].tolist() == list(range(1, 8))
    np.testing.assert_allclose(
        predicted["value"], mapped[layers.grid.cell_of(sites["x"], sites["y"])], rtol=1e-6
    )
    model = results / "models/Cold_lover/maxent.sympatry"
    assert (
        command(
            "predict", model, results.parent / "layers.tif", "--out", tmp_path / "map.tif"
        ).returncode
        == 0
    )
    with rasterio.open(tmp_path / "map.tif") as again:
        np.testing.assert_array_equal(again.read(1), mapped.data)


def test_predict_takes_a_scenario_in_kelvin_beside_the_present_layers(results, tmp_path):
    warm = sy.Layers.open(results.parent / "warm.tif")
    kelvin = sy.Layers.from_arrays({"Temperature": warm.read()[0] + 273.15}, warm.grid)
    kelvin.write(file := tmp_path / "kelvin.tif")
    model, out = results / "models/Cold_lover/maxent.sympatry", tmp_path / "map.tif"
    start = "predict", model, results.parent / "layers.tif", "--out", out
    assert "--scenario" in command(*start, file).stderr
    done = command(*start, "--scenario", file, "--rescale", "temperature=[1, -273.15]")
    assert done.returncode == 0, done.stderr
    expected = read_map(results, scenario="warm").filled(np.nan)
    np.testing.assert_allclose(sy.Layers.open(out).read()[0], expected, atol=1e-3)


def test_the_run_records_its_inputs(results):
    run = json.loads((results / "run.json").read_text())
    assert set(run["inputs"]) == {"records.csv", "layers.tif", "warm.tif", "sites.csv"}
    assert run["versions"]["sympatry"] == sy.__version__


def test_several_climate_models_give_an_agreement_map(folder):
    simulate.warmer(small_world()[0], 0.5).select(["temperature"]).write(folder / "mild.tif")
    scenarios = {"2050": {"climate_models": {"hot": "warm.tif", "mild": "mild.tif"}}}
    uncertainty = {"method": "bootstrap", "replicates": 4}
    results = sy.run(
        write_study(folder, scenarios=scenarios, uncertainty=uncertainty), jobs=1
    ).folder
    ranges = [read_map(results, scenario=f"2050 {name}", kind="range") for name in ("hot", "mild")]
    agreement = read_map(results, scenario="2050", kind="agreement")
    np.testing.assert_array_equal(agreement.compressed(), (sum(ranges) / 2).compressed())
    assert 0.5 in agreement and read_map(results, kind="sd").mean() > 0


def test_tables_alone_need_no_layers(folder):
    layers, _ = small_world()
    x, y = layers.random_points(400, seed=1)
    for name, places in {
        "records": pd.read_csv(folder / "records.csv"),
        "background": pd.DataFrame({"x": x, "y": y}),
    }.items():
        places.join(layers.sample(places["x"], places["y"])).to_csv(
            folder / f"{name}.csv", index=False
        )
    records = {
        "file": "records.csv",
        "crs": "EPSG:3035",
        "predictors": layers.names,
        "categorical": ["landcover"],
    }
    study = write_study(
        folder, records=records, layers=None, scenarios=None, background={"file": "background.csv"}
    )
    results = sy.run(study, jobs=1).folder
    assert (table(results, "metrics").query("metric == 'auc'")["value"] > 0.7).tolist() == [
        True,
        True,
    ]
    assert table(results, "maps").empty


def test_one_failed_species_costs_nothing_else_and_odd_names_stay_text(folder):
    records = pd.read_csv(folder / "records.csv").replace(
        {"Cold lover": "=../../<b>é", "Tree lover": "007"}
    )
    records.loc[0, "species"] = "Lonely"
    records.loc[1:3, "species"] = "Scarce"
    records.to_csv(folder / "records.csv", index=False)
    done = command("run", write_study(folder), "--jobs", 1)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Lonely has only one usable presence" in done.stderr
    maps, metrics = table(folder / "results", "maps"), table(folder / "results", "metrics")
    assert set(maps["species"].dropna()) == {"'=../../<b>é", "007", "Scarce"}
    assert set(metrics.query("metric == 'auc'")["species"]) == {"'=../../<b>é", "007"}
    assert all(
        (folder / "results" / path).resolve().is_relative_to(folder / "results/maps")
        for path in maps["path"]
    )
    page = (folder / "results/report.html").read_text()
    assert "<b>é" not in page and "Too scarce to validate" in page


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"validation": {"fold": 3}},
            "at validation: the key 'fold' is unknown. Did you mean 'folds'?",
        ),
        ({"validaton": {}}, "Did you mean 'validation'?"),
        ({"validation": {"method": "block"}}, "Did you mean 'blocks'?"),
        (
            {"validation": {"folds": "many"}},
            "at validation.folds: the value should be a valid integer",
        ),
        ({"models": {"m": {"kind": "maxnet"}}}, "Did you mean 'maxent'?"),
        ({"models": {"m": {"regularisation": 2}}}, "Did you mean 'regularization'?"),
        ({"models": {"m": {"features": "lx"}}}, "'lx'"),
        (
            {"models": {"m": {"kind": "glm", "formula": "temperatur"}}},
            "Did you mean 'temperature'?",
        ),
        (
            {"models": {"m": {"kind": "sklearn", "name": "RandomForest"}}},
            "Did you mean 'RandomForest",
        ),
        ({"records": {"file": "record.csv"}}, "Did you mean 'records.csv'?"),
        ({"records": {"crs": "EPSG:3035"}}, "at records.file: this key is needed"),
        (
            {"records": {"file": "records.csv", "crs": "EPSG:3035", "only": "Cold lovr"}},
            "Did you mean 'Cold lover'?",
        ),
        ({"maps": {"skip": "novelity"}}, "Did you mean 'novelty'?"),
        ({"models": {"m": {"tune": True, "tuning_grid": {"feature": "l"}}}}, "mean 'features'?"),
        ({"scenarios": {"w": {"files": "warm.tif", "rescale": {"forrest": 2}}}}, "'forest'?"),
        ({"records": None}, "no records"),
        ({"sites": {"file": "data\new.csv"}}, "Use forward slashes"),
        ({"layers": None}, "no predictors"),
        ({"scenarios": {"present": ["warm.tif"]}}, "that name is taken"),
        ({"layers": {"files": "layers.tif", "use": "forest"}}, "share no name"),
    ],
)
def test_check_names_each_mistake(folder, changes, message):
    with pytest.raises(sy.InputError) as refusal:
        sy.check(write_study(folder, **changes))
    assert message in str(refusal.value)


def test_a_scenario_in_other_units_is_refused_until_rescaled(folder):
    layers, _ = small_world()
    sy.Layers.from_arrays(
        {"temperature": 10 * layers.read(names=["temperature"])[0]}, layers.grid
    ).write(folder / "warm.tif")
    with pytest.raises(sy.InputError, match=r"'temperature'.*10 times.*rescale = "):
        sy.check(write_study(folder))
    rescaled = {"warm": {"files": ["warm.tif"], "rescale": {"temperature": 0.1}}}
    assert "ready to run" in sy.check(write_study(folder, scenarios=rescaled))


def test_a_layer_without_data_is_refused_now_and_in_a_scenario(folder):
    grid = small_world()[0].grid
    for name, file in (("temperature", "warm.tif"), ("snow", "snow.tif")):
        sy.Layers.from_arrays({name: np.full(grid.shape, np.nan)}, grid).write(folder / file)
    with pytest.raises(sy.InputError, match="Scenario 'warm': No cell has data"):
        sy.check(write_study(folder))
    with pytest.raises(sy.InputError, match="'snow' lacks the most cells"):
        sy.check(write_study(folder, layers={"files": ["layers.tif", "snow.tif"]}))


def test_a_misspelt_scenario_layer_is_not_taken_for_no_change(folder):
    layers, _ = small_world()
    arrays = dict(
        zip(["temprature", "forest"], layers.read(names=["temperature", "forest"]), strict=True)
    )
    sy.Layers.from_arrays(arrays, layers.grid).write(folder / "warm.tif")
    with pytest.raises(sy.InputError, match="'temprature' replaces nothing"):
        sy.check(write_study(folder))


def test_screened_outliers_are_accounted_for(folder):
    results = sy.run(
        write_study(folder, screening={"outliers": 0.5}, scenarios=None), jobs=1
    ).folder
    dropped = table(results, "records").query("reason == 'outlier or incomplete, for every model'")
    assert 10 < len(dropped) < 100 and not dropped["used"].any()
    assert set(dropped["row"]) == set(table(results, "left_out")["row"])


def test_leaving_the_field_out_is_not_counted_as_range_change(folder):
    changes = {
        "models": {"inla": {"kind": "inla", "integrate": False, "predictors": ["forest"]}},
        "scenarios": {"bare": {"keep_field": False}},
        "validation": {"method": "none"},
    }
    results = sy.run(write_study(folder, **changes), jobs=1).folder
    assert not np.ma.allclose(read_map(results), read_map(results, scenario="bare"), atol=0.05)
    change = table(results, "range_change")
    assert change["future_km2"].tolist() == change["present_km2"].tolist()
    assert change["present_km2"].max() > 0


def test_bad_input_exits_with_2_and_writes_nothing(folder):
    done = command("fit", folder / "records.csv", folder / "layers.tif", "--out", folder / "out")
    assert (
        done.returncode == 2
        and done.stderr.startswith("Error: ")
        and "Traceback" not in done.stderr
    )
    assert not (folder / "out").exists()


def test_fit_runs_real_data_and_keeps_an_edited_study(shared, tmp_path):
    data = shared / "data/bradypus"
    arguments = "fit", data / "occurrences.csv", data / "bio.tif", "--out", tmp_path, "--jobs", 1
    assert command(*arguments).returncode == 0
    assert table(tmp_path, "records")["used"].sum() == 94
    assert table(tmp_path, "metrics").set_index("metric").loc["auc", "value"] > 0.75
    edited = (tmp_path / "study.toml").read_text().replace("seed = 1", "seed = 2")
    (tmp_path / "study.toml").write_text(edited)
    assert command(*arguments).returncode == 2
    assert (tmp_path / "study.toml").read_text() == edited


def test_the_run_and_the_report_say_that_a_surveys_absences_were_not_used(folder, capsys):
    records = pd.read_csv(folder / "records.csv")
    records.assign(present=records.index % 2).to_csv(folder / "records.csv", index=False)
    study = write_study(folder, validation={"method": "none"}, maps={"write": False})
    report = sy.run(study, jobs=1).report.read_text()
    said = "records.csv was read as presence-only"
    assert said in capsys.readouterr().err
    assert report.index(said) < report.index("Why records were dropped")


def test_a_table_whose_background_has_its_axes_exchanged_is_refused(tmp_path):
    rng = np.random.default_rng(1)
    points = pd.DataFrame(
        rng.uniform((0, 40, 0), (1, 41, 1), (200, 3)), columns=["lon", "lat", "rain"]
    )
    points[:30].to_csv(tmp_path / "records.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text(
        '[records]\nfile = "records.csv"\npredictors = ["rain"]\n[background]\nfile = "b.csv"\n'
    )
    points.to_csv(tmp_path / "b.csv", index=False)
    sy.check(study)
    points.to_csv(tmp_path / "b.csv", index=False, header=["lat", "lon", "rain"])
    with pytest.raises(sy.InputError, match=r"b\.csv .* swapped"):
        sy.check(study)


def test_a_run_ends_well_when_its_only_note_is_about_no_species(folder, monkeypatch):
    monkeypatch.setattr(stacked_maps, "MOST_COMPARED", 1)
    outcome = sy.run(write_study(folder, scenarios=None), jobs=1)
    assert table(outcome.folder, "notes")["code"].tolist() == ["no_overlap"]
    assert not outcome.failures
