from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from maxent.definition import simulate, training_points
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.metrics import roc_auc_score

from sympatry.evaluate.tuning import Tuner
from sympatry.maxent import MaxEnt, shapley


def game(players, points, seed=0):
    rng = np.random.default_rng(seed)
    mixed = (np.eye(players) + 0.5 * rng.normal(size=(players, players))) @ rng.normal(
        size=(players, points)
    )
    parts = np.tanh(mixed) * rng.normal(size=(players, 1))
    return parts, np.full(points, 1 / points), softmax(parts.sum(axis=0))


def test_shares_are_the_mean_marginal_gain_over_all_orders():
    parts, prior, fitted = game(4, 500)
    centred = parts - (parts @ fitted)[:, None]

    @cache
    def worth(members):
        bounds = [(0, int(j in members)) for j in range(4)]
        return -minimize(lambda t: logsumexp(t @ centred, b=prior), np.zeros(4), bounds=bounds).fun

    expected = np.zeros(4)
    for order in permutations(range(4)):
        expected[list(order)] += np.diff([worth(frozenset(order[:n])) for n in range(5)]) / 24
    assert expected.sum() == pytest.approx(fitted @ np.log(fitted / prior), abs=1e-6)
    shares = shapley.gain_shares(parts, prior, fitted, seed=0)
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=1e-3)


@pytest.mark.parametrize(("players", "points"), [(12, 500), (4, 60_000)])
def test_sampled_shares_are_seeded_and_within_a_point_of_the_exact(monkeypatch, players, points):
    arguments = game(players, points)
    sampled = shapley.gain_shares(*arguments, seed=1)
    np.testing.assert_array_equal(sampled, shapley.gain_shares(*arguments, seed=1))
    monkeypatch.setattr(shapley, "COALITIONS", 2**players)
    monkeypatch.setattr(shapley, "MOST_POINTS", points)
    np.testing.assert_allclose(sampled, shapley.gain_shares(*arguments, seed=1), atol=0.01)


def test_independent_predictors_contribute_their_own_gains():
    grid = pd.MultiIndex.from_product([range(12), range(9)], names=["a", "b"]).to_frame(index=False)
    X = pd.concat(
        [
            grid.sample(60, weights=np.exp(grid.a / 3 - grid.b / 4), replace=True, random_state=0),
            grid,
        ]
    )
    y = np.repeat([1, 0], [60, len(grid)])
    model = MaxEnt("lq").fit(X, y)
    alone = model.jackknife(X, y).gain_alone
    np.testing.assert_allclose(model.contributions(X, y), 100 * alone / model.gain_, atol=0.1)


def test_contributions_find_the_truth_and_twins_share_equally():
    X, y = simulate(300, 2000)
    X = X.assign(twin=X.heat, flat=1.0)
    percent = MaxEnt().fit(X, y).contributions(X.assign(ignored="a"), y)
    assert percent.sum() == pytest.approx(100)
    assert percent.heat == percent.twin > 25
    assert percent.flat == 0 and 0 <= percent.noise < 3 < percent.soil


def test_the_jackknife_equals_separate_fits_on_the_same_points():
    X, y = simulate(90)
    X = pd.concat([X[y == 1], X[training_points(X, y)]])
    y = np.repeat([1, 0], [90, len(X) - 90])
    table = MaxEnt().fit(X, y).jackknife(X, y)
    for name in X:
        gains = [MaxEnt().fit(part, y).gain_ for part in (X[[name]], X.drop(columns=name))]
        np.testing.assert_allclose(
            table.loc[name, ["gain_alone", "gain_without"]], gains, atol=1e-6
        )


def test_presence_thresholds_are_order_statistics_of_the_predictions():
    X, y = simulate(60)
    model = MaxEnt().fit(X, y)
    ordered, rules = np.sort(model.predict_suitability(X[y == 1])), model.thresholds(X, y)
    assert (rules["minimum-presence"], rules["10th-percentile"]) == (ordered[0], ordered[6])


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(3)
    background = rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 34))
    odds = np.exp(1.5 * background[:, 0] - background[:, 1] - 0.3 * background[:, 2] ** 2)
    presences = background[rng.choice(1000, 200, p=odds / odds.sum())]
    X, y = pd.DataFrame(np.vstack([presences, background])).add_prefix("x"), np.arange(1200) < 200
    return MaxEnt(regularization=2).fit(X, y), X, y


def test_the_jackknife_of_many_predictors_is_near_separate_fits(wide):
    model, X, y = wide
    without = model.jackknife(X, y).gain_without.iloc[:8]
    gains = [model.refit(X.drop(columns=name), y).gain_ for name in without.index]
    assert model.gain_ - gains[0] > 0.1 and model.gain_ - gains[-1] < 0.02
    np.testing.assert_allclose(without, gains, atol=0.002)


def test_contributions_of_many_predictors_are_near_those_of_the_full_game(wide, monkeypatch):
    model, X, y = wide
    monkeypatch.setattr("sympatry.maxent.shapley.MOST_PLAYERS", 12)
    grouped = model.contributions(X, y)
    monkeypatch.setattr("sympatry.maxent.shapley.MOST_PLAYERS", 34)
    assert grouped.sum() == pytest.approx(100)
    np.testing.assert_allclose(grouped, model.contributions(X, y), atol=2)


def test_products_found_by_one_matrix_product_give_the_same_fit(wide, monkeypatch):
    model, X, y = wide
    monkeypatch.setattr("sympatry.maxent.problem._MANY_PRODUCTS", 1000)
    assert MaxEnt(regularization=2).fit(X, y).gain_ == pytest.approx(model.gain_, abs=1e-8)


def test_tuning_many_predictors_skips_hopeless_settings_and_chooses_as_the_whole_grid(wide):
    _, X, y = wide
    X = X.iloc[:, :16]
    chosen, table = Tuner(MaxEnt(), None, MaxEnt.fit).by_aicc(X, y)
    whole = np.array([fit.aicc_ for fit in MaxEnt().path(X, y)])
    tried = table.score.notna()
    # LQH uses no hinge here, so it is the same model as LQ, which comes first.
    assert np.flatnonzero(whole < whole.min() + 1e-3).tolist() == [23, 31]
    assert tried.sum() < 44 and table.chosen.idxmax() == 23
    assert chosen.aicc_ == pytest.approx(whole.min())
    np.testing.assert_allclose(table.score[tried], whole[tried])


def test_tuning_many_predictors_by_folds_chooses_as_the_whole_grid(wide):
    _, X, y = wide
    X, folds = X.iloc[:, :16], np.arange(len(y)) % 2
    tuner = Tuner(MaxEnt(), None, MaxEnt.fit)
    table = tuner.by_folds(X, y.astype(float), folds, MaxEnt.predict_suitability)[1]

    def scores(test):
        fits = MaxEnt().path(X[~test], y[~test])
        return [roc_auc_score(y[test], fit.decision_function(X[test])) for fit in fits]

    whole, tried = np.mean([scores(folds == 0), scores(folds == 1)], axis=0), table.score.notna()
    assert tried.sum() < 44 and table.chosen.idxmax() == whole.argmax()
    np.testing.assert_allclose(table.score[tried], whole[tried], atol=1e-3)
