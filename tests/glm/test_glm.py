import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from sympatry import GLM, InputError, load, save
from sympatry.glm import fit_many
from sympatry.glm.solver import Observations, Standardised, solve, wide_mode

THEIRS = {"bernoulli": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def survey(family="bernoulli", n=700, seed=1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "heat": rng.normal(11, 2, n),
            "northing": rng.normal(5e6, 1e4, n),
            "soil": pd.Categorical(rng.choice(["clay", "peat", "sand"], n)),
        }
    )
    link = (0.4 * (X.heat - 11) - (X.northing - 5e6) / 2e4 + (X.soil == "peat")).to_numpy()
    draws = {
        "bernoulli": rng.binomial(1, expit(link)),
        "poisson": rng.poisson(np.exp(link)),
        "gaussian": rng.normal(link),
    }
    return X, draws[family]


def dummies(X):
    return sm.add_constant(pd.get_dummies(X, drop_first=True).astype(float))


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_weighted_fits_with_an_offset_equal_statsmodels(family):
    X, y = survey(family)
    rng = np.random.default_rng(2)
    weights, effort = rng.integers(0, 4, len(y)), rng.normal(0, 0.3, len(y))
    ours = GLM(family=family, offset="effort").fit(X.assign(effort=effort), y, weights)
    theirs = sm.GLM(y, dummies(X), THEIRS[family], offset=effort, freq_weights=weights).fit(
        tol=1e-12
    )
    assert ours.family_ == family
    assert not ours.separated_
    np.testing.assert_allclose(ours.effects_["mean"], theirs.params, rtol=1e-7)
    np.testing.assert_allclose(ours.effects_[["lower", "upper"]], theirs.conf_int(), rtol=1e-4)
    assert ours.criteria_["aic"] == pytest.approx(theirs.aic)
    assert ours.criteria_["deviance"] == pytest.approx(theirs.deviance)
    expected = theirs.get_prediction(dummies(X), offset=np.zeros(len(y))).summary_frame()
    np.testing.assert_allclose(pd.DataFrame(ours.predict_maps(X)), expected, rtol=1e-4)


def test_the_gaussian_family_equals_least_squares():
    X, y = survey("gaussian", n=25)
    ours, theirs = GLM().fit(X, y), sm.OLS(y, dummies(X)).fit()
    np.testing.assert_allclose(ours.effects_[["lower", "upper"]], theirs.conf_int(), rtol=1e-6)
    np.testing.assert_allclose(ours.predict(X), theirs.fittedvalues, atol=1e-7)
    assert ours.criteria_["log_likelihood"] == pytest.approx(theirs.llf)
    assert ours.score(X, y) == pytest.approx(theirs.rsquared)


def test_a_formula_without_an_intercept_equals_statsmodels():
    X, y = survey()
    theirs = sm.Logit(y, X[["heat"]]).fit(disp=0)
    np.testing.assert_allclose(GLM("heat - 1").fit(X, y).effects_["mean"], theirs.params)


def test_ridge_equals_scikit_learn_on_standardised_columns():
    X, y = survey()
    X = X[["heat", "northing"]]
    scaled = (X - X.mean()) / X.std(ddof=0)
    theirs = LogisticRegression(C=1 / 30, tol=1e-10).fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(GLM(ridge=30).fit(X, y).predict_proba(X), theirs, atol=1e-6)


def test_complete_separation_stays_finite_and_ordered():
    X = np.arange(14.0)[:, None]
    model = GLM().fit(X, X[:, 0] > 9)
    assert model.separated_
    assert "separate" in model.notes()[0]
    assert np.isfinite(model.effects_).all(axis=None)
    assert (np.diff(model.predict_proba(np.arange(-9.0, 24)[:, None])[:, 1]) > 0).all()


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_an_empty_category_leaves_the_other_effects_alone(family):
    X, y = survey(family)
    sand = (X.soil == "sand").to_numpy()
    model, without = GLM().fit(X, y * ~sand), GLM().fit(X[~sand], y[~sand])
    assert model.separated_
    assert -12 < model.effects_.loc["soil[sand]", "mean"] < -3
    expected = without.effects_.loc["heat"]
    assert abs(model.effects_.loc["heat", "mean"] - expected["mean"]) < expected["sd"] / 4


def test_constant_and_duplicated_columns_change_nothing():
    X, y = survey()
    padded = X.assign(flat=0.1, fahrenheit=X.heat * 1.8 + 32)
    model = GLM().fit(padded, y)
    assert model.aliased_ == ["flat", "fahrenheit"]
    np.testing.assert_allclose(model.predict_proba(padded), GLM().fit(X, y).predict_proba(X))


def test_more_columns_than_rows_still_rank_the_training_rows():
    X, y = np.random.default_rng(3).normal(size=(8, 20)), np.arange(8) < 2
    assert roc_auc_score(y, GLM().fit(X, y).decision_function(X)) == 1


def test_background_intervals_cover_the_truth_whatever_its_size():
    rng = np.random.default_rng(4)
    estimator = GLM(curves=False).for_response("presence")
    for size in (100, 5000):
        y = np.r_[np.ones(80), np.zeros(size)]
        # Presences from N(1, 1) against a background of N(0, 1): the log ratio is x - 1/2.
        fits = [estimator.fit(rng.normal(y)[:, None], y).effects_ for _ in range(120)]
        assert np.mean([fit["mean"] for fit in fits], axis=0) == pytest.approx([-0.5, 1], abs=0.06)
        assert 0.89 < np.mean([fit.lower["x0"] < 1 < fit.upper["x0"] for fit in fits]) < 0.995


def test_a_handful_of_presences_rarely_shows_an_effect_that_is_not_there():
    rng, estimator = np.random.default_rng(5), GLM().for_response("presence")
    fits = [
        estimator.fit(rng.normal(size=(1000, 4)), np.arange(1000) < 5).effects_ for _ in range(60)
    ]
    assert np.mean([(fit.lower * fit.upper)[1:] > 0 for fit in fits]) < 0.1


def test_it_is_tuned_saved_and_pickled_like_any_estimator(tmp_path):
    X, y = survey()
    grid = {"formula": ["1", "poly(heat, 2) + northing + soil"]}
    model = GridSearchCV(GLM(), grid, scoring="roc_auc", cv=3).fit(X, y).best_estimator_
    assert model.required_columns(list(X)) == ["heat", "northing", "soil"]
    save(model, tmp_path / "glm.sympatry")
    shuffled = X[["soil", "northing", "heat"]].assign(other=1)
    for copy in (load(tmp_path / "glm.sympatry"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(shuffled), model.predict_proba(X))
    effects = model.tables()["effects"].set_index("term")
    assert effects.scale["northing"] == pytest.approx(X.northing.std(ddof=0))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GLM(), [1, 1, 1], "only one class"),
        (GLM(), [1, 0], "3 rows and y has 2"),
        (GLM(), [1, 0, np.nan], "NaN"),
        (GLM(family="poison"), [1, 0, 2], "Did you mean 'poisson'"),
        (GLM(family="poisson"), [1, 0, -2], "negative"),
        (GLM(family="bernoulli"), [1, 0, 2], "two classes"),
        (GLM(ridge=-1), [1, 0, 1], "0 or more"),
        (GLM(offset="effort"), [1, 0, 1], "no offset column"),
    ],
)
def test_mistakes_are_explained(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit([[1.0], [2.0], [3.0]], y)


def test_a_family_that_does_not_suit_the_records_is_refused():
    assert GLM().for_response("count").family == "negative_binomial"
    with pytest.raises(InputError, match="does not suit presence"):
        GLM(family="gaussian").for_response("presence")


@pytest.mark.parametrize("setting", [{"ridge": -1}, {"formula": "print(a)"}, {"offset": 2.0}])
def test_bad_settings_are_found_without_any_data(setting):
    assert GLM(". + log(a)").for_response("binary").formula
    with pytest.raises(InputError):
        GLM(**setting).for_response("binary")


def is_separated(design, y):
    """By linear programming: some direction helps a row and harms none."""
    signed = design * (2 * y - 1)[:, None]
    return -linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-7


@pytest.mark.parametrize("rows", [14, 22])
def test_batched_fits_equal_statsmodels_and_find_every_separation(rows):
    rng = np.random.default_rng(rows)
    X = np.column_stack([rng.normal(50, 9, (rows, 4)), rng.random((rows, 3)) < 0.3])
    Y = rng.random((rows, 120)) < expit((X[:, :4] - 50) @ rng.normal(0, 0.06, (4, 120)) - 0.7)
    used = rng.random((120, 7)) < 0.7
    coefficients, separated = fit_many(X, Y, used)
    assert 5 < separated.sum() < 115
    assert np.isfinite(coefficients).all()
    assert not coefficients[:, 1:][~used].any()
    for y, columns, ours, flagged in zip(Y.T * 1.0, used, coefficients, separated, strict=True):
        design, ours = sm.add_constant(X[:, columns]), ours[np.r_[True, columns]]
        assert flagged == is_separated(design, y)
        if not flagged:
            theirs = sm.GLM(y, design, THEIRS["bernoulli"]).fit(tol=1e-12).params
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)
        elif y.any():
            single = GLM().fit(X[:, columns], y).effects_["mean"]
            np.testing.assert_allclose(ours, single, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("weight", [0.5, 300.0])
@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian"])
def test_a_wide_fit_finds_the_exact_solvers_link(family, weight):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(80, 80)) * 0.9 ** np.arange(80) @ rng.normal(size=(80, 500)) / 20
    link = rng.normal(size=80) @ design
    y = {
        "bernoulli": rng.logistic(size=500) < link,
        "poisson": rng.poisson(np.exp(link)),
        "gaussian": rng.normal(link),
    }[family]
    data, ones = Observations(family, 1.0 * y, np.full(500, weight), np.zeros(500)), np.ones(80)
    exact = solve(Standardised(design, 0 * ones, ones, ones, False), data, ones)
    found = wide_mode(design.astype(np.float32), data, 0 * ones)
    np.testing.assert_allclose(found @ design, exact.link, atol=0.01)
