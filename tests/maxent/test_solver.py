import numpy as np
import pandas as pd
import pytest
from maxent.definition import assert_optimal, awkward, simulate

from sympatry.core.errors import FitError
from sympatry.maxent import MaxEnt, solver


@pytest.mark.parametrize("features", ["l", "q", "p", "h", "t", "lq", "lqp", "lqhpt"])
@pytest.mark.parametrize("presences", [1, 2, 12, 120])
def test_fits_meet_the_optimality_conditions_of_the_definition(features, presences):
    X, y = simulate(presences)
    assert_optimal(MaxEnt(features).fit(X, y), X, y)


def test_the_check_of_optimality_refuses_a_fit_to_slightly_other_penalties():
    X, y = simulate()
    with pytest.raises(AssertionError):
        assert_optimal(MaxEnt(regularization=1.01).fit(X, y).set_params(regularization=1), X, y)


def test_constant_duplicated_collinear_and_separating_predictors_reach_the_optimum():
    for seed in range(150):
        X, y, settings = awkward(seed)
        assert_optimal(MaxEnt(**settings).fit(X, y), X, y)


def test_a_fit_large_enough_for_sampled_curvature_reaches_the_optimum():
    X, y = simulate(200, 6000)
    X = X.round(1)
    assert_optimal(MaxEnt().fit(X, y), X, y)


def test_rows_that_repeat_as_on_coarse_cells_each_count():
    X, y = simulate()
    rows = np.random.default_rng(1).integers(len(y), size=4 * len(y))
    X, y = X.iloc[rows].reset_index(drop=True), y[rows]
    assert_optimal(MaxEnt("lqh").fit(X, y), X, y)


def test_one_category_has_its_closed_form():
    X = pd.DataFrame({"soil": pd.Categorical(["clay"] * 10 + ["clay"] * 20 + ["sand"] * 80)})
    model = MaxEnt(output="raw").fit(X, np.repeat([1, 0], [10, 100]))
    # β = 1/(2m) leaves 95% of the mass on the 20 clay points.
    np.testing.assert_allclose(model.predict_suitability(X)[[0, -1]], [0.95 / 20, 0.05 / 80], 1e-4)


def test_constant_predictors_give_the_uniform_model():
    X, y = np.ones((30, 2)), np.arange(30) < 5
    model = MaxEnt("lqhpt").fit(X, y)
    assert (model.gain_, model.n_parameters_, model.n_points_) == (0, 0, 25)
    np.testing.assert_allclose(model.predict_suitability(X), 1 - np.exp(-1))
    assert model.tables()["features"].empty
    assert not model.contributions(X, y).any()


@pytest.mark.parametrize(
    ("presences", "letters"),
    [(9, "l"), (10, "lq"), (14, "lq"), (15, "lqh"), (79, "lqh"), (80, "lqhp")],
)
def test_automatic_classes_follow_the_number_of_presences(presences, letters):
    assert MaxEnt().fit(*simulate(presences)).features_ == letters


@pytest.mark.parametrize(
    ("limit", "words"), [("MOST_ROUNDS", "converge"), ("MOST_FEATURES", "more")]
)
def test_a_fit_that_cannot_finish_is_an_error(monkeypatch, limit, words):
    monkeypatch.setattr(solver, limit, 2)
    with pytest.raises(FitError, match=words):
        MaxEnt().fit(*simulate())


def test_a_path_holds_the_separate_fits_in_the_order_asked():
    X, y = simulate()
    models = MaxEnt(output="logistic").path(X, y, ["lq", "auto", "ht"], [1, 4, 0.5])
    settings = [(f, r) for f in ("lq", "auto", "ht") for r in (1, 4, 0.5)]
    assert [(model.features, model.regularization) for model in models] == settings
    for model, setting in zip(models, settings, strict=True):
        alone = MaxEnt(*setting, output="logistic").fit(X, y)
        assert model.gain_ == pytest.approx(alone.gain_, abs=1e-6)
        np.testing.assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X.drop(columns="heat"),
        lambda X: X.iloc[:, ::-1].assign(more=X.heat**3),
        lambda X: X.assign(heat=X.rain * X.noise),
        lambda X: X.assign(soil=X.soil.astype(float), heat=X.heat.round().astype("category")),
        lambda X: X.iloc[10:250],
    ],
)
def test_a_refit_is_the_optimum_of_the_changed_data(change):
    X, y = simulate()
    model = MaxEnt("lqhpt").fit(X, y)
    before, changed = model.predict_suitability(X), change(X)
    assert_optimal(model.refit(changed, y[changed.index]), changed, y[changed.index])
    np.testing.assert_array_equal(model.predict_suitability(X), before)


def test_a_background_weight_acts_like_repeating_the_row():
    X, y = simulate()
    X = pd.concat([X, X[y == 1]], ignore_index=True)  # so that no presence is added
    y = np.append(y, np.zeros(y.sum(), int))
    repeats = np.where(y == 1, 1, 1 + 3 * (X.rain > 800))
    weighted = MaxEnt().fit(X, y, sample_weight=repeats * 7.0)
    repeated = MaxEnt().fit(X.loc[X.index.repeat(repeats)], y.repeat(repeats))
    assert weighted.gain_ == pytest.approx(repeated.gain_, abs=1e-6)
    assert abs(weighted.gain_ - MaxEnt().fit(X, y).gain_) > 0.01
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-3)


def test_equal_weights_change_nothing_and_zero_weights_drop_rows():
    X, y = simulate()
    kept = np.arange(len(y)) % 5 > 0
    weights = kept * np.where(y == 1, 1.0, 100.0)
    weighted = MaxEnt(output="cumulative").fit(X, y, sample_weight=weights)
    plain = MaxEnt(output="cumulative").fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(
        weighted.contributions(X, y, weights), plain.contributions(X[kept], y[kept]), atol=0.01
    )
