import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from maxent.definition import simulate, training_points
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sympatry.core import storage
from sympatry.core.errors import InputError
from sympatry.glm import GLM
from sympatry.maxent import MaxEnt

X, y = simulate(100)


@pytest.fixture
def model():
    return MaxEnt("lqhpt").fit(X, y)


def test_the_four_outputs_follow_their_formulas():
    model, points = MaxEnt(output="cumulative").fit(X, y), training_points(X, y)
    cumulative = model.predict_suitability(X)
    raw = model.set_params(output="raw").predict_suitability(X)
    assert raw[points].sum() == pytest.approx(1)
    assert model.entropy_ == pytest.approx(-raw[points] @ np.log(raw[points]))
    np.testing.assert_allclose(cumulative, (raw[points] <= raw[:, None]) @ raw[points], atol=1e-9)
    relative = raw * np.exp(model.entropy_)
    cloglog = model.set_params(output="cloglog").predict_suitability(X)
    np.testing.assert_allclose(cloglog, -np.expm1(-relative), rtol=1e-12)
    logistic = model.set_params(output="logistic", prevalence=0.2).predict_suitability(X)
    np.testing.assert_allclose(logistic, 0.2 * relative / (0.8 + 0.2 * relative), rtol=1e-12)


def test_outputs_keep_their_precision_far_into_the_tails():
    model = MaxEnt("l", clamp=False).fit(X[["rain"]], y)
    far = pd.DataFrame({"rain": np.linspace(-3e5, 3e5, 5001)})
    link = model.decision_function(far) + np.log(np.log(2))
    assert link.min() < -100 and link.max() > 100
    expected = -np.expm1(-np.exp(np.minimum(link, model.entropy_)))
    np.testing.assert_allclose(model.predict_suitability(far), expected, rtol=1e-11, atol=1e-270)


def test_aicc_and_test_gain_follow_their_formulas():
    model = MaxEnt("lq", output="raw").fit(X, y)
    log_raw, k = np.log(model.predict_suitability(X[y == 1])), len(model.tables()["features"])
    assert model.aicc_ == pytest.approx(2 * k - 2 * log_raw.sum() + 2 * k * (k + 1) / (100 - k - 1))
    assert model.test_gain(X, y) == pytest.approx(log_raw.mean() + np.log(model.n_points_))
    assert MaxEnt().fit(*simulate(2)).aicc_ == np.inf


def test_clamping_holds_predictions_at_the_edge_of_the_training_range(model):
    edge, beyond = X.assign(rain=X.rain.min()), X.assign(rain=-5000.0)
    np.testing.assert_array_equal(model.decision_function(beyond), model.decision_function(edge))
    model.set_params(clamp=False)
    assert abs(model.decision_function(beyond) - model.decision_function(edge)).min() > 0.01


def test_columns_are_matched_by_name_and_categories_by_value(model):
    expected = model.predict_suitability(X)
    recoded = X.assign(soil=X.soil.cat.set_categories([5, 30, 20, 10]), extra="a").iloc[:, ::-1]
    for table in recoded, X.astype({"soil": np.float32}), X.to_numpy(float):
        np.testing.assert_array_equal(model.predict_suitability(table), expected)


def test_an_unseen_category_adds_nothing(model):
    weights = model.tables()["features"].query("kind == 'category'").set_index("category").weight
    difference = model.decision_function(X.assign(soil=20)) - model.decision_function(
        X.assign(soil=99)
    )
    np.testing.assert_allclose(difference, weights["20"])


@pytest.mark.parametrize("rows", [0, 1, 1023, 1025, 40_000])
def test_any_length_precision_and_stride_predicts_alike(model, rows):
    single = X.astype({"heat": np.float32, "rain": np.int32})
    expected = model.predict_suitability(single.astype({"heat": float, "rain": float}))
    picked = np.arange(2 * rows) % len(X)
    predicted = model.predict_suitability(single.iloc[picked].iloc[::-2])
    np.testing.assert_array_equal(predicted, expected[picked[::-2]])


def test_it_is_a_scikit_learn_classifier(model):
    assert is_classifier(model) and model.classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    search = GridSearchCV(MaxEnt("lq"), {"regularization": [1e4, 1]}, scoring="roc_auc", cv=3)
    assert search.fit(X, y).best_params_ == {"regularization": 1}
    assert search.best_score_ > 0.7
    numeric = X.drop(columns="soil")
    piped = make_pipeline(StandardScaler(), MaxEnt("lh")).fit(numeric, y).predict_proba(numeric)
    np.testing.assert_allclose(
        piped, MaxEnt("lh").fit(numeric, y).predict_proba(numeric), atol=2e-3
    )


@pytest.mark.parametrize("output", ["cloglog", "cumulative"])
def test_saving_pickling_and_threads_keep_predictions(tmp_path, output):
    table = X.assign(soil=X.soil.cat.rename_categories(["peat", "clay, wet", "=é"]))
    model = MaxEnt(output=output).fit(table, y)
    expected = model.predict_suitability(table)
    storage.save(model, tmp_path / "m.sympatry")
    for copy in storage.load(tmp_path / "m.sympatry"), pickle.loads(pickle.dumps(model)):
        with ThreadPoolExecutor(4) as pool:
            for predicted in pool.map(copy.predict_suitability, [table.iloc[:, ::-1]] * 8):
                np.testing.assert_array_equal(predicted, expected)


def test_fitting_again_forgets_the_first_fit_and_leaves_the_data_alone(model):
    model.predict(X)
    array, weights = X[["noise", "heat"]].to_numpy(copy=True), np.full(len(y), 2.0)
    model.fit(array, y, weights)
    np.testing.assert_array_equal(array, X[["noise", "heat"]])
    assert (weights == 2).all()
    fresh = MaxEnt("lqhpt").fit(array, y)
    np.testing.assert_array_equal(model.predict_proba(array), fresh.predict_proba(array))


def test_counts_become_presences_and_continuous_responses_are_refused(model):
    assert model.for_response("count").fit(X, 3 * y).gain_ == model.gain_
    assert model.for_response("binary").fit(X, y).gain_ == model.gain_
    with pytest.raises(InputError, match="continuous"):
        model.for_response("continuous")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X.assign(heat=X.heat.mask(X.index == 7)), y), "'heat' is nan in row 7"),
        ((X.assign(heat=np.inf), y), "'heat' is inf"),
        ((X.assign(soil=X.soil.mask(X.index == 3)), y), "'soil' is missing .* row 3"),
        ((X.assign(heat="warm"), y), "astype"),
        ((X.assign(heat=pd.Timestamp(0)), y), "not real numbers"),
        ((X.set_axis(list("abac"), axis=1), y), "More than one column is named 'a'"),
        ((X.heat, y), "shape"),
        ((X[[]], y), "shape"),
        ((X, y + 1), "1 for a presence and 0"),
        ((X, np.where(y, np.nan, 0)), "nan"),
        ((X, np.where(y, "yes", "no")), "numbers only"),
        ((X, 0 * y), "0 presences"),
        ((X[:0], y[:0]), "0 presences"),
        ((X, y[1:]), "400 rows"),
        ((X, y, y), "0 background"),
        ((X, y, -1 + 0 * y), "negative"),
        ((X, y, ["heavy"] * len(y)), "sample_weight must hold numbers"),
    ],
)
def test_bad_training_data_is_explained(arguments, words):
    with pytest.raises(InputError, match=words):
        MaxEnt().fit(*arguments)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("features", "lqx"),
        ("features", ""),
        ("regularization", 0),
        ("regularization", "1"),
        ("regularization", np.nan),
        ("output", "clogog"),
        ("clamp", "no"),
        ("prevalence", 1),
    ],
)
def test_a_bad_setting_is_named(setting, value):
    with pytest.raises(InputError, match=setting):
        MaxEnt(**{setting: value}).fit(X, y)
    with pytest.raises(InputError, match=setting):
        MaxEnt(**{setting: value}).for_response("presence")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (X.drop(columns="rain"), "lacks the predictors 'rain'"),
        (X.assign(noise=np.float32("nan")), "'noise' is nan"),
        (X.assign(heat=-np.inf), "'heat' is -inf"),
        (X.assign(soil=X.soil.astype(str)), "text on one side"),
        (pd.concat([X, X.heat], axis=1), "More than one column"),
        (np.ones((3, 2)), "expecting 4"),
    ],
)
def test_bad_data_for_prediction_is_explained(model, table, words):
    with pytest.raises(InputError, match=words):
        model.predict_proba(table)


@pytest.mark.parametrize("estimator", [MaxEnt(), GLM()])
def test_columns_that_are_not_used_may_share_a_name(estimator):
    fit, spare = estimator.fit(X, y), X[["heat", "rain"]].set_axis(["note", "note"], axis=1)
    np.testing.assert_array_equal(
        fit.predict_proba(pd.concat([X, spare], axis=1)), fit.predict_proba(X)
    )
