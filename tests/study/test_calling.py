"""A study as an object: built, changed, checked, followed and stopped from Python."""

import pickle
import threading
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from studies import table, visible, write_inputs, write_study

import sympatry as sy
from sympatry.core.errors import Choice
from sympatry.study import Notice, Progress

TYPED = """\
# Our survey
seed = 3   # lucky
background.size = 500

[scenarios]
warm = "warm.tif"

[records]
file = 'records.csv'  # from the atlas
where = { method = ["net"] }

[models.a]
kind = "glm"

[layers]
files = "layers.tif"
categorical = "soil"

[models.b]
tune = true
"""


@pytest.fixture
def folder(tmp_path):
    write_inputs(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    path = tmp_path_factory.mktemp("typed") / "study.toml"
    path.write_text(TYPED)
    return sy.Study.read(path)


def quick_study(folder, **changes):
    sections = {"scenarios": None, "validation": {"method": "none"}} | changes
    return sy.Study.read(write_study(folder, **sections))


def places(problems):
    return [(*problem.section, problem.key) for problem in problems]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_written_back_as_it_was(tmp_path, encoding):
    source = f"{TYPED}# Würzburg\n".replace("\n", "\r\n").encode(encoding)
    (tmp_path / "a.toml").write_bytes(source)
    study = sy.Study.read(tmp_path / "a.toml").write("b.toml")
    assert study.path.read_bytes() == source and study.settings == tomllib.loads(TYPED)
    assert study.updated({"seed": 4}).text == f"{TYPED}# Würzburg\n".replace("= 3", "= 4")
    with pytest.raises(sy.InputError, match="paths start from"):
        study.write("elsewhere/c.toml")


def merged(table, changes):
    both = dict(table)
    for key, value in changes.items():
        inner = table.get(key) if isinstance(table.get(key), dict) else {}
        both[key] = merged(inner, value) if isinstance(value, dict) else value
    return {key: value for key, value in both.items() if value is not None}


KEYS = st.sampled_from(["seed", "background", "records", "where", "models", "a", "b", "20.50"])
VALUES = st.none() | st.integers(0, 9) | st.text(max_size=4) | st.lists(st.booleans(), max_size=2)
CHANGES = st.recursive(VALUES, lambda inner: st.dictionaries(KEYS, inner, max_size=3), max_leaves=6)


@given(st.dictionaries(KEYS, CHANGES, max_size=3))
def test_an_update_changes_what_it_names_and_nothing_else(typed, changes):
    assert typed.updated(changes).settings == merged(tomllib.loads(TYPED), changes)


def test_an_answer_adds_to_what_is_there_however_it_was_written(typed):
    choice = Choice("", {"categorical": ["cover"], "confirm": ["rain"]})
    layers = typed.answered(sy.InputError("", section=("layers",)), choice).settings["layers"]
    assert layers == {"files": "layers.tif", "categorical": ["soil", "cover"], "confirm": ["rain"]}
    question = sy.InputError("", section=("scenarios", "warm"))
    answered = typed.answered(question, Choice("", {"rescale": {"heat": (1, -273)}}))
    assert answered.settings["scenarios"] == {
        "warm": {"files": "warm.tif", "rescale": {"heat": [1, -273]}}
    }
    for fill in (-99, -88):
        answered = answered.answered(question, Choice("", {"nodata": {"heat": [fill]}}))
    assert answered.settings["scenarios"]["warm"]["nodata"] == {"heat": [-99, -88]}


def test_a_study_built_in_python_gives_what_its_file_gives(folder):
    study = sy.Study(
        {
            "seed": np.int64(2),
            "records": {"file": folder / "records.csv", "crs": "EPSG:3035", "only": "Cold lover"},
            "layers": {"files": (Path("layers.tif"),), "use": "temperature", "crs": None},
            "scenarios": {2050: "warm.tif"},
            "report": {"figures": "none"},
            "validation": {"method": "none"},
        },
        folder,
    )
    direct = study.run(folder / "direct", jobs=1)
    assert study.run(folder / "direct").computed == 0
    assert set(table(direct.folder, "maps")["scenario"]) == {"present", "2050"}
    assert visible(sy.run(study.write().path, jobs=1).folder) == visible(direct.folder)
    with pytest.raises(sy.InputError, match="'file' is a DataFrame"):
        sy.Study({"records": {"file": pd.DataFrame()}})


def test_every_mistake_is_listed_at_once_in_its_place(folder):
    study = quick_study(
        folder,
        validation={"fold": 3, "method": "block", "block_km": "far"},
        maps={"skip": "novelity"},
        models={"a": {"kind": "maxnet"}, "b": {"kind": "glm", "formula": "temperatur"}, "c": {}},
        scenarios={"fine": "warm.tif", "lost": "hot.tif", "odd": {"time": "soon"}},
        sites={"file": "nowhere.csv"},
    )
    problems = study.check().problems
    assert sorted(places(problems), key=str) == [
        ("maps", "skip"),
        ("models", "a", None),
        ("models", "b", None),
        ("scenarios", "lost", None),
        ("scenarios", "odd", "time"),
        ("sites", "file"),
        ("validation", "block_km"),
        ("validation", "fold"),
        ("validation", "method"),
    ]
    with pytest.raises(sy.StudyError, match="9 problems") as refusal:
        study.run()
    assert all(str(problem) in str(refusal.value) for problem in problems)
    assert places(pickle.loads(pickle.dumps(refusal.value)).problems) == places(problems)
    assert not (folder / "results").exists()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"records": {"file": "lost.csv"}}, [("records", "file")]),
        ({"records": {"crs": 3035, "file": None}}, [("records", "file")]),
        ({"layers": {"files": "lost.tif"}}, [("layers", None)]),
        ({"layers": {"sue": "forest"}}, [("layers", "sue")]),
        ({"background": {"file": "lost.csv"}}, [("background", "file")]),
        (
            {"records": {"file": "lost.csv"}, "layers": {"files": "lost.tif"}},
            [("records", "file"), ("layers", None)],
        ),
        (
            {"models": {"c": {"kind": "chain", "levels": {"up": {"layers": {"files": "no.tif"}}}}}},
            [("models", "c", "levels", "up", "layers", None)],
        ),
    ],
)
def test_one_mistake_leads_to_no_others(folder, changes, expected):
    model = {"kind": "glm", "offset": "rainfall", "predictors": ["temperature"]}
    study = sy.Study.read(write_study(folder, models={"m": model})).updated(changes)
    assert places(study.check().problems) == expected


def test_a_file_that_is_no_toml_opens_and_says_so(tmp_path):
    (tmp_path / "study.toml").write_text("[records]\nfile = “a.csv”", encoding="utf-8")
    (problem,) = sy.Study.read(tmp_path / "study.toml").check().problems
    assert "straight quotes" in str(problem)


def test_each_answer_to_a_readers_question_settles_it(folder):
    records = pd.read_csv(folder / "records.csv")
    records.assign(pr_ab=np.arange(len(records)) % 3 % 2).to_csv(
        folder / "records.csv", index=False
    )
    study = quick_study(folder)
    check = study.check()
    (question,) = check.problems
    assert "temperature" in check.layers.names
    checks = [study.answered(question, choice).check() for choice in question.choices]
    assert not any(check.problems for check in checks)
    assert {check.records.kind for check in checks} == {"binary", "presence"}


def test_questions_in_several_sections_are_answered_one_after_another(folder):
    warm = sy.Layers.open(folder / "warm.tif")
    kelvin = sy.Layers.from_arrays({"temperature": warm.read()[0] + 273.15}, warm.grid)
    kelvin.write(folder / "kelvin.tif")
    study = quick_study(folder, scenarios={"k": "kelvin.tif"}, uncertainty={"method": "folds"})
    questions = study.check().problems
    assert [question.section for question in questions] == [("uncertainty",), ("scenarios", "k")]
    for question in questions:
        study = study.answered(question, question.choices[0])
    check = study.check()
    assert not check.problems
    assert check.tables["input_layers"]["maximum"].iloc[-1] == pytest.approx(
        np.nanmax(warm.read()), abs=1e-3
    )


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("1.csv", "0.csv"), ("a.csv", "old/a.csv")])
def test_questions_about_sources_without_labels_are_answered_in_their_own_entry(folder, names):
    records = pd.read_csv(folder / "records.csv")
    (folder / "old").mkdir()
    records.assign(flag=np.arange(len(records)) % 2).to_csv(folder / names[1], index=False)
    records.to_csv(folder / names[0], index=False)
    study = quick_study(folder).updated({"records": None})
    study = study.updated({"records": [{"file": names[0], "crs": "EPSG:3035"}, {"file": names[1]}]})
    while questions := study.check(only_data=True).problems:
        study = study.answered(questions[0], questions[0].choices[0])
    first, second = study.settings["records"]
    assert first == {"file": names[0], "crs": "EPSG:3035"}
    assert (second["crs"], second["response"]) == ("EPSG:3035", "flag")


def test_a_question_about_a_levels_own_records_can_be_answered(folder):
    levels = {"wide": {"records": "records.csv", "cell_size": 12_000}, "near": {}}
    study = quick_study(folder, models={"m": {"kind": "chain", "levels": levels}})
    (question,) = study.check().problems
    answered = study.answered(question, question.choices[0])
    assert answered.settings["models"]["m"]["levels"]["wide"]["records"]["file"] == "records.csv"
    assert not answered.check().problems


def test_no_answer_is_offered_that_its_section_cannot_hold(folder, monkeypatch):
    def asking(*_, **__):
        choices = Choice("", {"response": "seen"}), Choice("", {"sheet": "B"})
        raise sy.InputError("Which?", choices=choices)

    monkeypatch.setattr("sympatry.study.inputs.points.read_points", asking)
    (question,) = quick_study(folder, sites={"file": "records.csv"}).check().problems
    assert [choice.settings for choice in question.choices] == [{"sheet": "B"}]


def test_a_cancelled_run_keeps_its_work_and_events_count_it(folder):
    study, cancel, events = quick_study(folder), threading.Event(), []

    def stop_after_one_fit(event):
        if event == Progress("Fitting", 1, 2):
            cancel.set()

    with pytest.raises(sy.Cancelled):
        study.run(jobs=1, progress=stop_after_one_fit, cancel=cancel)
    assert not (folder / "results/report.html").exists()
    outcome = study.run(jobs=1, progress=events.append)
    assert (outcome.reused, outcome.computed) == (1, 4) and outcome.report.exists()
    assert list({event.phase: event for event in events}.values()) == [
        Progress("Reading", 1, 1),
        Progress("Fitting", 1, 1),
        Progress("Mapping", 2, 2),
        Progress("Stacking", 1, 1),
        Progress("Reporting", 1, 1),
    ]


def test_a_run_that_waits_for_another_says_so_and_can_be_cancelled(folder):
    cancel = threading.Event()

    def give_up(event):
        if isinstance(event, Notice) and "Another run" in event.text:
            cancel.set()

    with FileLock(folder / "results/.sympatry/lock"), pytest.raises(sy.Cancelled):
        quick_study(folder).run(jobs=1, progress=give_up, cancel=cancel)


def test_check_the_tables_and_the_report_say_how_each_input_was_read(folder):
    records = pd.read_csv(folder / "records.csv").assign(remark="<b>seen</b>")
    records.loc[0, "x"] = np.nan
    records.rename(columns={"remark": "<b>remark"}).to_csv(folder / "records.csv", index=False)
    study = quick_study(folder, scenarios={"warm": "warm.tif"})
    check = study.check()
    roles = dict(check.tables["input_columns"][["column", "role"]].to_numpy())
    assert roles == {"species": "species", "x": "x", "y": "y", "<b>remark": ""}
    assert check.records.table["reason"].iloc[0] in check.records.reading.left_out
    layers = check.tables["input_layers"].set_index(["scenario", "layer"])
    assert layers.loc["warm"].index.tolist() == ["temperature"]
    for scenario, file in (("", "layers.tif"), ("warm", "warm.tif")):
        values = sy.Layers.open(folder / file).read(names=["temperature"])
        row = layers.loc[scenario, "temperature"]
        assert [row.file, row.minimum, row.maximum] == [file, np.nanmin(values), np.nanmax(values)]
    assert layers.loc[("", "landcover"), "classes"] and not layers.loc[("", "forest"), "classes"]
    for said in ("columns not used: '<b>remark'", "LAEA Europe", "temperature in warm (warm.tif)"):
        assert said in check.summary()
    outcome = study.run(jobs=1)
    assert table(outcome.folder, "input_layers")["file"].tolist() == layers["file"].tolist()
    page = outcome.report.read_text(encoding="utf-8")
    assert "LAEA Europe" in page and "&lt;b&gt;remark" in page and "<b>remark" not in page
