"""Residuals, effects and criteria of fitted models, against the same sums made by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import sympatry as sy
from sympatry.analysis import spatial
from sympatry.core.errors import FitError
from sympatry.data.screening import Screening
from sympatry.data.survey import Survey


def plots(seed=1, n=600):
    """Sites on both sides of the date line. The species lives in the middle third."""
    rng = np.random.default_rng(seed)
    east, north, a = rng.uniform(150, 210, n), rng.uniform(-30, 10, n), rng.normal(0, 3, n)
    found = (rng.random(n) < expit(a / 3)) & (np.abs(east - 180) < 10)
    columns = {"lon": (east + 180) % 360 - 180, "lat": north, "a": a, "b": rng.normal(size=n)}
    return pd.DataFrame(columns | {"found": found.astype(int)}), east


def fit(table, estimator, predictors=("a", "b"), keep=(), **options):
    records = sy.Records.read(table, response="found", name="A", keep=[*predictors, *keep])
    survey = Survey.of(records, predictors=list(predictors))
    return sy.SDM(estimator, **options).fit(survey), survey


def test_restricted_effects_are_a_refit_to_the_presences_box_in_the_whole_datas_sds():
    table, east = plots()
    present = table["found"] == 1
    inside = pd.Series(east).between(east[present].min(), east[present].max())
    inside &= table["lat"].between(table["lat"][present].min(), table["lat"][present].max())
    by_hand = (
        sy.GLM(curves=False).fit(table.loc[inside, ["a", "b"]], table["found"][inside]).effects_
    )
    effects = spatial.restricted_effects(*fit(table, sy.GLM(curves=False))).set_index("term")
    assert effects["share"].iloc[0] == inside.mean() < 0.4
    expected = by_hand["mean"].drop("intercept") * table[["a", "b"]].std()
    np.testing.assert_allclose(effects["mean"], expected, rtol=2e-3)  # sd by n or n - 1
    assert effects["sign"].tolist() == [1, 0]


def test_classes_are_not_compared_once_their_reference_is_cut_away():
    table, east = plots()
    table["soil"] = np.where(east < 165, "chalk", np.where(table["b"] > 0, "loam", "peat"))
    model, survey = fit(table, sy.INLA(terms={}), ("a", "soil"))
    assert len(spatial.standardised_effects(model)) == 3
    assert spatial.restricted_effects(model, survey)["term"].tolist() == ["a"]


def test_residuals_count_the_trials_and_leave_out_the_outliers():
    table, _ = plots()
    rng = np.random.default_rng(2)
    table["visits"] = rng.integers(1, 20, len(table))
    table["found"] = rng.binomial(table["visits"], expit(table["a"] / 3))
    table.loc[0, "b"] = 99
    estimator = sy.INLA(terms={}, trials="visits")
    model, survey = fit(table, estimator, keep=["visits"], screening=Screening(outliers=9))
    values, places = spatial.residuals(model, survey, "A")
    expected = table["found"] - table["visits"] * model.estimator_.predict_suitability(table)
    np.testing.assert_allclose(values, expected[1:], atol=1e-9)
    assert places.shape == (len(table) - 1, 3)


def test_a_suitability_that_is_no_probability_is_calibrated_first():
    table, _ = plots()
    values, _ = spatial.residuals(*fit(table, sy.MaxEnt("l")), "A")
    assert values.mean() == pytest.approx(0, abs=1e-12)
    assert values.var() < table["found"].var()


@pytest.mark.parametrize("estimator", [sy.INLA(terms={}, effort="b"), sy.GLM(effort="b")])
def test_residuals_that_would_only_show_sampling_effort_are_refused(estimator):
    with pytest.raises(FitError, match="sampling effort"):
        spatial.residuals(*fit(plots()[0], estimator), "A")


def test_criteria_share_a_label_only_with_the_same_rows_and_the_same_measure():
    table, _ = plots()
    table["found"] = np.random.default_rng(3).poisson(3, len(table))

    def label(family, predictors=("a", "b"), **options):
        fitted = fit(table, sy.INLA(family, terms={}), predictors, **options)
        return spatial.comparable_criteria(*fitted)["data"][0]

    assert label("poisson") == label("negative_binomial", ["a"])
    assert label("poisson") != label("gaussian")
    assert label("poisson") != label("poisson", screening=Screening(outliers=1))
