"""Repeat visits, several sources and columns of the visit, through models and studies."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from detection_cases import two_sources, visits
from scipy.special import expit
from studies import table

import sympatry as sy
from sympatry.examples import write_example

QUICK = {"kind": "inla", "terms": {}, "integrate": False}


@pytest.fixture
def example(tmp_path):
    lighter = {"report": {"figures": "none"}, "validation": {"folds": 2}}
    study = sy.Study.read(write_example("detection", tmp_path))
    return study.updated(lighter | {"models": {"warbler": QUICK}, "background": {"size": 1000}})


def test_a_study_of_visits_and_casual_records_maps_the_true_occupancy(example):
    outcome = example.run(jobs=1)
    assert outcome.failures == []
    path = table(outcome.folder, "maps").set_index("kind").loc["suitability", "path"]
    with rasterio.open(outcome.folder / path) as ours:
        found = ours.read(1, masked=True)
    truth = sy.Layers.open(example.folder / "truth.tif").read()[0]
    assert np.abs(found - truth).mean() < 0.13
    assert found.mean() == pytest.approx(np.nanmean(truth), abs=0.06)
    (summary,) = table(outcome.folder, "detection").to_dict("records")
    visits_needed, miss = summary["visits_to_detect"], 1 - summary["detection"]
    assert miss**visits_needed <= 0.05 < miss ** (visits_needed - 1)
    sites = table(outcome.folder, "site_occupancy")
    atlas = pd.read_csv(example.folder / "atlas.csv").groupby("site")
    assert sites.set_index("site")["detections"].to_dict() == atlas["detected"].sum().to_dict()
    assert len(table(outcome.folder, "source_scores")) == 4
    page = (outcome.folder / "report.html").read_text()
    assert f"An absence is 95% sure after {summary['visits_for_absence']} visit" in page
    assert "Adds to AUC" in page and "auto likelihood" not in page
    protocol = table(outcome.folder, "odmap").set_index("element")["Value"]
    assert protocol["Response data type"] == "repeat visits; presence-only"
    assert protocol["Target output"] == "Probability of occupancy."
    assert "true absences" not in protocol["Model assumptions"]
    assert "“casual” (presence-only" in protocol["Sample size"]
    saved = sy.load(outcome.folder / "models/Shy_warbler/warbler.sympatry")
    again = saved.predict_map(sy.Layers.open(example.folder / "layers.tif"))[0].to_numpy()
    np.testing.assert_allclose(again, found.filled(np.nan), atol=1e-6)

    casual = pd.read_csv(example.folder / "casual.csv")
    casual[:100].to_csv(example.folder / "casual.csv", index=False)
    assert table(example.run(jobs=1).folder, "sources")["rows"].tolist()[1] == 100


def test_other_models_refuse_several_sources_and_say_what_they_map_of_visits(example):
    study = example.updated({"models": {"plain": {"kind": "glm"}}})
    (problem,) = study.check().problems
    assert problem.section == ("models", "plain") and "cannot combine" in str(problem)
    folder = study.updated({"records": {"casual": None}}).run(jobs=1).folder
    assert table(folder, "notes").query("code == 'one_visit'")["model"].tolist() == ["plain"]
    scores = table(folder, "metrics").pivot(index="metric", columns="model", values="value")
    # Both are scored on what the visits found, where allowing for the visit's date must help.
    assert scores.loc["log_loss", "warbler"] < scores.loc["log_loss", "plain"]


@pytest.mark.parametrize(
    ("change", "section", "message"),
    [
        ({"records": {"casual": {"file": "none.csv"}}}, ("records", "casual"), "no file"),
        ({"records": {"casual": {"sight": "x"}}}, ("records", "casual"), "source 2.*'site'"),
        ({"records": {"casual": {"label": "Atlas"}}}, ("records", "1"), "Two sources"),
        ({"records": {"atlas": {"site": None}}}, ("models", "warbler"), "no source names"),
        ({"models": {"warbler": {"effort": "hours"}}}, ("models", "warbler"), "named 'hours'"),
        (
            {"models": {"warbler": {"detection": "forest"}}},
            ("models", "warbler"),
            "is in detection",
        ),
        (
            {"models": {"warbler": {"sources": {"casual": "poisson"}}}},
            ("models", "warbler"),
            "lgcp",
        ),
    ],
)
def test_mistakes_are_filed_under_their_source(example, change, section, message):
    (problem,) = example.updated(change).check().problems
    assert problem.section == section
    with pytest.raises(sy.InputError, match=message):
        raise problem


def test_a_question_about_one_source_is_answered_in_its_own_section(example):
    study = example.updated({"records": {"atlas": {"response": None, "site": None}}})
    atlas = pd.read_csv(example.folder / "atlas.csv").rename(columns={"detected": "found_it"})
    atlas.to_csv(example.folder / "atlas.csv", index=False)
    (question,) = study.check().problems
    answered = study.answered(question, question.choices[0]).settings["records"]
    assert [own.get("response") for own in answered] == ["found_it", None]


@pytest.mark.parametrize(
    ("in_records", "in_model"), [("site", None), (None, "site"), ("site", "site")]
)
def test_sites_may_be_named_for_the_records_or_the_estimator(in_records, in_model):
    X = visits(100, 1).reset_index()
    keep = ["a", "effort", *["site"] * (in_records is None)]
    records = sy.Records.read(X, response="detected", site=in_records, crs="none", keep=keep)
    settings = {"formula": "a", "detection": "effort", "terms": {}}
    model = sy.SDM(sy.INLA(site=in_model, **settings)).fit(records, predictors=["a"])
    plain = sy.INLA(site="site", **settings).fit(X, X["detected"])
    np.testing.assert_allclose(model.predict(X[["a"]])["species"], plain.predict_suitability(X))


def as_sources(seed, **world):
    X, y, others = two_sources(seed, **world)
    rows = X.assign(present=y).reset_index()
    survey, casual = rows.query("source == 'survey'"), rows.query("source == 'casual'")
    read = {"crs": "none", "keep": ["a", "b", "c"]}
    sources = {
        "casual": sy.Records.read(casual.query("present == 1").drop(columns="present"), **read),
        "survey": sy.Records.read(survey, response="present", **read),
    }
    background = sy.Background(points=casual.query("present == 0"))
    return sy.Survey.of(sources, predictors=["a", "b", "c"], background=background), others


def test_no_source_is_seen_within_a_held_out_fold():
    survey, _ = as_sources(0)
    assert list(survey.sources) == ["survey", "casual"]
    folds = sy.Validation().split([survey.sample("species")], 1)
    for label in survey.sources:
        seen = survey.without(folds, 2).source(label).sample("species").points
        assert set(folds.assign(seen)) == {0, 1, 3, 4}


def test_a_species_that_the_survey_never_found_is_mapped_from_casual_records():
    survey, others = as_sources(0)
    lead = survey.sources["survey"].records
    blank = lead._with(response=0 * lead.table["response"].to_numpy())
    sources = {"survey": blank, "casual": survey.sources["casual"].records}
    options = {"predictors": ["a", "b", "c"], "background": survey.background}
    model = sy.SDM(sy.INLA(terms={})).fit(sources, **options)
    found = model.predict(others.reset_index())["species"].to_numpy()
    assert found.mean() < 0.03 and np.corrcoef(found, others["truth"])[0, 1] > 0.4
    assert 0 < model.thresholds_["species"]["maxsss"] < 0.03


@pytest.mark.parametrize(
    "make",
    [
        lambda effort: sy.SDM(sy.GLM(effort=effort)),
        lambda effort: sy.Ensemble(effort=effort, spatial=False),
    ],
    ids=["glm", "ensemble"],
)
def test_effort_that_follows_a_predictor_is_kept_out_of_the_map(make):
    rng, X = np.random.default_rng(1), visits(700, 1)[::3].reset_index()
    X["hours"], X["who"] = X["a"] + rng.normal(size=len(X)), rng.choice([*"ppq"], len(X))
    X["b"] = rng.normal(size=len(X))
    link = X["b"] + X["hours"] - (X["who"] == "q")
    X["seen"] = 1 * (rng.random(len(X)) < expit(link))
    records = sy.Records.read(X, response="seen", crs="none", keep=["a", "b", "hours", "who"])
    truth = expit(X["b"] + X["hours"].mean())
    errors = []
    for effort in (None, ["hours", "who"]):
        model = make(effort).fit(records, predictors=["a", "b"])
        found = model.predict(X[["x", "y", "a", "b"]])["species"]
        errors.append(np.abs(found - truth).mean())
    assert errors[1] < min(0.07, errors[0] / 2)
    np.testing.assert_allclose(model.predict(X)["species"], found)
