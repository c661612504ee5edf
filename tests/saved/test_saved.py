"""Models saved in every released format still open, and predict what they did then."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sympatry as sy
from sympatry.core.storage.declarations import DECLARED

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
MODELS = [
    pytest.param(folder, name, id=f"{folder.name}/{name}")
    for folder in FOLDERS
    for name in pd.read_csv(folder / "predictions.csv").columns.drop(["x", "y"])
]


@pytest.mark.parametrize(("folder", "name"), MODELS)
def test_a_saved_model_predicts_as_it_did(folder, name):
    expected = pd.read_csv(folder / "predictions.csv")
    layers = sy.Layers.open(folder / "layers.tif", categorical=["landcover"])
    world = sy.Environment(layers, {"atlas": sy.Layers.open(folder / "atlas.tif")})
    predicted = sy.load(folder / f"{name}.sympatry").predict(expected[["x", "y"]], world)
    assert expected[name].std() > 0
    np.testing.assert_allclose(predicted["Bird"], expected[name], atol=1e-5)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_saved_predictor_species_rank_sites_as_they_did(folder):
    conditions, seen, expected = (
        pd.read_csv(folder / f"{name}.csv", index_col=0) for name in ("conditions", "seen", "ranks")
    )
    ranks = sy.load(folder / "predictor-species.sympatry").rank_sites(conditions, seen)
    pd.testing.assert_frame_equal(ranks, expected, check_dtype=False)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_survey_list_and_settings_open_in_a_new_process(folder):
    script = "import sys, sympatry; print(sympatry.load(sys.argv[1]).table.to_csv(), end='')"
    command = [sys.executable, "-c", script, folder / "survey-list.sympatry"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed == (folder / "survey-list.csv").read_text()
    assert sy.load(folder / "validation.sympatry") == sy.Validation(folds=3, block_km=25.0)


def test_every_stored_class_has_a_fixture():
    """A class that is new since the last release is listed here until the next one."""
    unreleased = set()
    saved = set()
    for path in FOLDERS[-1].glob("*.sympatry"):
        with zipfile.ZipFile(path) as file:
            saved |= json.loads(file.read("model.json"))["content"]["versions"].keys()
    for name in sy.__all__:
        getattr(sy, name)
    ours = {own.name for cls, own in DECLARED.items() if cls.__module__.startswith("sympatry.")}
    assert ours - saved == unreleased


def test_a_model_saved_without_curves_draws_them_in_the_shape_of_its_effects():
    model = sy.load(FOLDERS[0] / "glm.sympatry")
    axes = model.plot_responses(ax=Figure().subplots(1, 6))
    assert axes[0].get_ylabel() == "Suitability at made-up sites"
    effects = model.estimator_.effects_["mean"]
    curves = {own.get_xlabel(): own.lines[0].get_ydata() for own in axes}
    for name in ("temperature", "rainfall", "forest"):
        assert np.sign(curves[name][-1] - curves[name][0]) == np.sign(effects[name])
