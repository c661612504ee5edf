"""The finding says only what its evidence allows."""

import numpy as np
import pandas as pd
import pytest
from studies import table, write_inputs, write_study

import sympatry as sy
from sympatry.core.notes import Code, note
from sympatry.report import Results, run_summary
from sympatry.report.claims import Gain
from sympatry.report.section import Section
from sympatry.report.sections import community, summary, verdict


def finding(results, *writers):
    section = Section("Finding", 0, results, results.folder, 100)
    for write in writers or [summary.write if results.in_many else verdict.write_species]:
        write(section, results)
    return " ".join(str(own.text) for own in section.findings).replace("\xa0", " ")


def changed(results, null_p=None, interval=None, **run):
    tables = dict(results.tables)
    if null_p is not None:
        tests = tables["metrics"].query("metric == 'auc'").assign(metric="null_p", value=null_p)
        tables["metrics"] = pd.concat([tables["metrics"], tests])
    if interval is not None:
        rows = tables["range_change"]
        ends = [rows["change_percent"] + reach for reach in (-interval, interval)]
        tables["range_change"] = rows.assign(change_lower=ends[0], change_upper=ends[1])
    return Results(results.folder, tables, results.run | run)


@pytest.fixture(scope="module", params=[1, 2, 4], ids="{} species".format)
def results(made_up, tmp_path_factory, request):
    names = [f"Species {number}" for number in range(request.param)]
    return made_up(tmp_path_factory.mktemp("finding"), names, auc=0.89, size=(12, 10))


def test_a_failed_null_test_withholds_the_grade_and_the_forecast(results):
    text = finding(changed(results, null_p=0.3))
    assert "these records cannot tell the layers' effect from geography" in text.lower()
    for claim in ("is good", "are good", "shrinks", "leans most", "no skill"):
        assert claim not in text
    text = finding(changed(results, null_p=0.05))
    assert "shrinks" in text
    assert "cannot tell" not in text


def test_a_failed_null_test_is_never_called_no_skill(made_up, tmp_path):
    results = changed(made_up(tmp_path, ["Aus bus"], auc=0.5, size=(12, 10)), null_p=0.3)
    assert run_summary.main_scores(results)["Aus bus"][0].grade == "inconclusive"
    assert "has not been shown to predict" in finding(results)


def test_a_change_whose_interval_spans_zero_is_no_fact(results):
    text = finding(changed(results, interval=25))
    assert "cannot tell" in text
    assert "shrinks by 20%" not in text
    assert "shrinks for 4" not in text
    text = finding(changed(results, interval=15))
    assert "shrinks by 20% (95% interval −35% to −5%)" in text or "shrinks for 4 of 4" in text


def test_changes_without_intervals_are_called_estimates(results):
    assert "without intervals" in finding(results, summary.write)
    assert "without intervals" not in finding(changed(results, interval=5), summary.write)


def test_a_percentage_names_the_area_that_it_starts_from(results):
    assert "now 5,000 km²" in finding(results)


def test_a_scenario_that_freezes_a_leading_predictor_says_so(results):
    assert "unchanged" in finding(changed(results, frozen={"maxent": {"2050": ["temperature"]}}))
    assert "unchanged" not in finding(changed(results, frozen={"maxent": {"2050": ["rainfall"]}}))


def test_a_chain_reports_each_level_and_what_the_scenario_leaves_there(tmp_path):
    write_inputs(tmp_path)
    levels = {
        "region": {"predictors": ["temperature"], "radii_km": [0, 8], "cell_size": 8000},
        "site": {"predictors": ["temperature", "forest"]},
    }
    chain = {"kind": "chain", "levels": levels, "compare": False, "model": {"kind": "glm"}}
    folder = sy.run(write_study(tmp_path, models={"m": chain}), jobs=1).folder
    assert len(table(folder, "metrics").query("metric == 'null_p'")) == 4
    results = Results.read(folder)
    assert results.run["frozen"] == {"m-region": {"warm": []}, "m-site": {"warm": ["forest"]}}
    cold = finding(results.of("Cold lover"), verdict.write_species)
    assert "the range at the region level, now" in cold
    assert "the range at the site level, now" in cold
    assert "scenario holds forest unchanged" in finding(results)


def test_a_gain_is_judged_by_its_paired_interval():
    gain = Gain.over([0.01, 0.02, 0.03, 0.04, 0.05])
    reach = 2.7764 * np.sqrt(0.00025 / 5)
    assert (gain.lower, gain.upper) == pytest.approx((0.03 - reach, 0.03 + reach), abs=1e-5)
    assert [Gain.over(own).sign for own in ([0.1], [0, 0, 0], [-0.02, -0.021, -0.019])] == [
        0,
        0,
        -1,
    ]


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ([0.06, -0.03, 0.02, 0.0, 0.01], "cannot tell whether interactions help"),
        ([0.012, 0.01, 0.011, 0.009, 0.013], "Interactions help"),
    ],
)
def test_a_network_is_credited_only_with_a_consistent_gain(tmp_path, gains, words):
    folds = {"species": "a", "model": "web", "fold": range(5), "metric": "delta_auc"}
    results = Results(tmp_path, {"fold_metrics": pd.DataFrame(folds).assign(value=gains)}, {})
    assert words in finding(results, lambda section, own: community._gains(section, own, "web", ""))


def test_a_model_that_takes_misses_as_absences_does_not_lead(made_up, tmp_path):
    results = made_up(tmp_path, ["Aus bus"], models=("glm", "occupancy"), size=(12, 10))
    assert "The best of 2 models, “glm”," in finding(results)
    notes = note(Code.ONE_VISIT, "", "Aus bus")["notes"].assign(model="glm")
    text = finding(Results(tmp_path, results.tables | {"notes": notes}, results.run))
    assert text.startswith("The model “occupancy” is")
