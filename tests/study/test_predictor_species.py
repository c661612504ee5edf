import pandas as pd
import pytest

import sympatry as sy
from sympatry.data.community import read_community
from sympatry.examples import write_example
from sympatry.report import Results, write_report
from sympatry.study.inputs import Inputs


@pytest.fixture
def study(tmp_path):
    path = write_example("predictor-species", tmp_path)
    edit(path, "splits = 1000", "splits = 60\ntrees = 20\npartial_splits = 2")
    edit(path, "joint_splits = 10", "joint_splits = 2")
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def page(study):
    sy.run(study, jobs=1)
    return (study.parent / "results/report.html").read_text(encoding="utf-8")


def test_the_example_finds_its_planted_mosses_and_reports_them(study):
    text, out = page(study), study.parent / "results"
    hosts = set(pd.read_csv(study.parent / "planted.csv")["parent"])
    assert set(pd.read_csv(out / "tables/predictor_species_survey.csv")["species"]) == hosts
    assert set(sy.load(out / "models/predictor_species.sympatry").predictors) >= hosts
    assert "the nested protocol" in text and "A joint model of all the species" in text
    assert len(list(out.glob("figures/predictor-species-*.svg"))) == 7
    ranked = pd.read_csv(out / "tables/predictor_species_sites.csv")
    assert ranked["site"].nunique() == 20
    assert not any(site in text for site in ranked["site"])

    write_report(Results.read(out))
    again = (out / "report.html").read_text(encoding="utf-8")
    assert again.count("<table") == text.count("<table")


def test_the_report_owns_up_to_the_papers_protocol_and_to_finding_nothing(study):
    edit(study, 'protocol = "nested"', 'protocol = "paper"\nthreshold = 0.99')
    text = page(study)
    assert "which flatters every gain" in text
    assert "there are no predictor species" in text
    assert "The network has no edges" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("protocol =", "protocl =", "Did you mean 'protocol'"),
        ("splits = 60", 'splits = "many"', "splits"),
        ("k = 3", 'targets = ["Moss"]', "Unknown species 'Moss' in targets"),
        ("k = 3", "costs = { Moss = 2 }", "Unknown species 'Moss' in costs"),
        ('"new_climate.csv"', '"climate.csv"', "have species but no conditions"),
        ('"cover.csv"', '"covers.csv"', "Did you mean 'cover.csv'"),
    ],
)
def test_mistakes_are_found_before_any_work(study, old, new, message):
    edit(study, old, new)
    with pytest.raises(sy.InputError, match=message):
        sy.check(study)


def test_a_doubtful_column_in_a_long_table_is_a_question_that_can_be_answered(study):
    asked = sy.Study.read(study)
    wide = pd.read_csv(study.with_name(asked.settings["predictor_species"]["abundance"]))
    long = wide.melt(wide.columns[0], var_name="species", value_name="flag")
    long.assign(flag=1 * (long["flag"] > 0)).to_csv(study.with_name("long.csv"), index=False)
    asked = asked.updated({"predictor_species": {"abundance": "long.csv"}})
    (question,) = asked.check().problems
    answered = asked.answered(question, question.choices[0])
    assert [choice.settings for choice in question.choices] == [
        {"response": "flag"},
        {"presence_only": True},
    ]
    read, expected = (
        Inputs(own).analyses["predictor_species"]["predictor_species"].inputs.census
        for own in (answered, sy.Study.read(study))
    )
    assert list(read.species) == list(expected.species)
    assert (read.arrays().present == expected.arrays().present).all()
    listed = read_community(study.with_name("long.csv"), presence_only=True)
    assert (listed == 1).all(axis=None)
    misused = sy.Study.read(study).updated({"predictor_species": {"response": "flag"}})
    assert "Only a long table" in str(misused.check().problems[0])


def test_check_estimates_a_study_that_has_no_models(study):
    few = sy.Study.read(study)
    many = few.updated({"predictor_species": {"splits": 6000}})
    assert 0 < 10 * few.check().estimate.work_seconds < many.check().estimate.work_seconds
    assert "Estimated time" in sy.check(study)
