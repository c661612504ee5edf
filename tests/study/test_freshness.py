"""A result is never called up to date after its inputs have changed."""

import pandas as pd
import pytest
from studies import small_world, visible, write_inputs, write_study

import sympatry as sy
from sympatry import simulate
from sympatry.study import Outcome, Progress
from sympatry.study.execution.plan import Plan
from sympatry.study.inputs import Inputs
from sympatry.study.results import freshness

ONE_SPECIES = {"file": "records.csv", "crs": "EPSG:3035", "only": "Cold lover"}


@pytest.mark.parametrize("phase", ["Mapping", "Reporting"])
def test_a_raster_that_changes_during_a_run_is_not_filed_as_the_old_one(tmp_path, phase):
    write_inputs(tmp_path)
    path = write_study(tmp_path, records=ONE_SPECIES, validation={"method": "none"})
    warm, original = tmp_path / "warm.tif", (tmp_path / "warm.tif").read_bytes()

    def replace_raster(event):
        if isinstance(event, Progress) and (event.phase, event.done) == (phase, 0):
            simulate.warmer(small_world()[0], 0.5).select(["temperature"]).write(warm)

    with pytest.raises(sy.InputError, match=r"warm\.tif changed during the run"):
        sy.Study.read(path).run(jobs=1, progress=replace_raster)
    warm.write_bytes(original)
    again = sy.run(path, jobs=1)
    assert again.reused
    assert visible(again.folder) == visible(sy.run(path, tmp_path / "fresh", jobs=1).folder)


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("maps [1]/*.tif", "maps [1]/rain.tif"),
        ("maps [1]", "maps [1]/rain.tif"),
        ("maps [1]", "maps [1]/rain/hdr.adf"),
        ("maps [1]/**/*.tif", "maps [1]/.deep/er/rain.tif"),
        ("maps [1]/bio[1].tif", "maps [1]/bio[1].tif.aux.xml"),
        ("maps [1]/bio[1].tif", "maps [1]/bio[1].tif"),
    ],
)
def test_a_file_that_the_study_would_read_is_noticed_whatever_its_path(tmp_path, typed, added):
    (folder := tmp_path / "Project [2024]").mkdir()
    write_inputs(folder)
    small_world()[0].select(["temperature"]).write(folder / "maps [1]/bio[1].tif")
    study = sy.Study({"records": ONE_SPECIES, "layers": {"files": typed}}, folder)
    inputs = Inputs(study)
    inputs.require_sound()
    run = study, folder / "results"
    freshness.stamp(study, inputs.reader.watch, [], Outcome(folder / "results", [], 0, 0))
    (folder / "notes.txt").write_text("unrelated")
    assert freshness.unchanged(*run)
    (folder / added).parent.mkdir(parents=True, exist_ok=True)
    (folder / added).write_text("new")
    assert not freshness.unchanged(*run)


def fit_key(study):
    inputs = Inputs(study)
    inputs.require_sound()
    return Plan(inputs, freshness.checksum).fits[0][0].key


def test_a_model_is_refitted_when_another_brings_in_a_layer(tmp_path):
    write_inputs(tmp_path)
    models = {"a": {"predictors": "temperature"}}
    study = sy.Study.read(write_study(tmp_path, models=models))
    assert fit_key(study) == fit_key(study.updated({"models": {"b": models["a"]}}))
    assert fit_key(study) != fit_key(study.updated({"models": {"b": {"predictors": "forest"}}}))


def test_a_species_is_mapped_again_when_anothers_records_move_the_present(tmp_path):
    write_inputs(tmp_path)
    layers = small_world()[0]
    heat = layers.read(names=["temperature"])[0]
    years = {f"heat_{2001 + step}": heat + step for step in range(3)}
    sy.Layers.from_arrays(years, layers.grid).write(tmp_path / "layers.tif")
    records = pd.read_csv(tmp_path / "records.csv")
    records = records.assign(year=2001, seen=records.index % 2)
    changes = {"records": ONE_SPECIES | {"response": "seen"}, "layers": {"files": "layers.tif"}}
    study = sy.Study(changes | {"models": {"glm": {"kind": "glm"}}}, tmp_path)
    keys = []
    for year in (2002, 2003):
        records.loc[records["species"] == "Tree lover", "year"] = year
        records.to_csv(tmp_path / "records.csv", index=False)
        keys.append(fit_key(study))
    assert keys[0] != keys[1]
