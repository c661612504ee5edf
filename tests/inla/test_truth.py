"""Default settings against simulated truth and brute force."""

from dataclasses import replace

import niches
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit, k1, logsumexp

import sympatry as sy
from sympatry import simulate
from sympatry.core.families import FAMILIES, occupied_cells
from sympatry.data.survey import Survey
from sympatry.inla.inference import fitting
from sympatry.inla.places import Rows


def test_a_short_range_and_its_sd_are_recovered_from_presences_and_absences():
    held, sigmas = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        places = rng.uniform(0, 200, (800, 2))
        scaled = np.maximum(cdist(places, places), 1e-9) * np.sqrt(8) / 10
        field = 1.5 * np.linalg.cholesky(scaled * k1(scaled)) @ rng.normal(size=800)
        X = pd.DataFrame(index=pd.MultiIndex.from_arrays(places.T, names=["x", "y"]))
        found = sy.INLA().fit(X, rng.random(800) < expit(field)).hyperparameters_
        held.append((found["lower"] < [10, 1.5]) & (found["upper"] > [10, 1.5]))
        sigmas.append(found.loc["field.sigma", "mean"])
    assert np.mean(held) >= 0.9
    assert np.mean(sigmas) == pytest.approx(1.5, rel=0.2)


def test_propagation_gives_the_exact_likelihood_of_pairs_where_laplace_does_not():
    rng, groups, sigma = np.random.default_rng(1), np.repeat(np.arange(150), 2), 2.5
    y = 1.0 * (rng.random(300) < expit(sigma * rng.normal(size=150)[groups]))
    z = np.linspace(-8, 8, 801)
    rows = FAMILIES["logit"].log_likelihood(sigma * z, y[:, None]).reshape(150, 2, -1).sum(axis=1)
    exact = (logsumexp(rows - z**2 / 2, axis=1) - logsumexp(-(z**2) / 2)).sum()
    errors, table = [], Rows(pd.DataFrame({"g": groups}))
    for like_r_inla in (False, True):
        model = sy.INLA(terms={"g": sy.IID("g")}, formula="0", like_r_inla=like_r_inla)
        (problem,) = model._recipe("bernoulli", table).problems("bernoulli", table, y).values()
        method, theta = fitting.laplace_of(problem, problem.effects), np.log([sigma])
        errors.append(method.at(theta, None).value - method._log_priors(theta).sum() - exact)
    assert abs(errors[0]) < 1 < 5 < abs(errors[1])


@pytest.mark.parametrize("sampled", [1e-3, 0.3, 1.0])
def test_the_likelihood_of_occupied_cells_and_its_derivatives(sampled):
    eta, y = np.linspace(-9, 2, 12), np.arange(12) % 2.0
    empty = np.exp(-np.exp(eta))
    chance = (1 - empty) / (1 - empty + sampled * empty)
    at, above, below = (
        np.array(occupied_cells(sampled).kernel(eta + step, y, 1.0, 0.0, 3))
        for step in (0, 1e-5, -1e-5)
    )
    np.testing.assert_allclose(at[0], np.log(np.where(y, chance, 1 - chance)), atol=1e-8)
    np.testing.assert_allclose(at[1:], (above - below)[:3] / 2e-5, atol=1e-6)


@pytest.mark.parametrize("coding", ["class", "number"])
def test_a_hurdle_expects_next_to_nothing_where_nothing_was_caught(coding):
    rng, empty = np.random.default_rng(1), np.arange(180) // 60 == 1
    survey = pd.Categorical(np.repeat(["a", "b", "c"], 60)) if coding == "class" else 1.0 * empty
    X = pd.DataFrame({"survey": survey, "depth": rng.normal(size=180)})
    catch = ~empty * (rng.random(180) < 0.7) * rng.gamma(2, 2, 180)
    expected = sy.INLA(terms={}, family="hurdle").fit(X, catch).predict(X)
    assert expected[empty].mean() < 0.15
    assert expected[~empty].mean() == pytest.approx(catch[~empty].mean(), rel=0.1)


def test_a_hurdle_with_a_few_catches_predicts_no_vast_ones():
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 6)))
    catch = np.r_[3, 9, 1, 20, np.zeros(76)]
    assert sy.INLA("hurdle", {}).fit(X, catch).predict(X).max() < 20


@pytest.mark.parametrize(("kind", "family"), [("presence", "auto"), ("count", "poisson")])
def test_a_sharp_niche_is_fitted_though_its_tails_are_far_from_normal(kind, family):
    known = niches.world("sharp", kind)
    model = sy.SDM(sy.INLA(family)).fit(known.records, known.layers)
    assert 0 < model.estimator_.criteria_["lcpo"] < 1
    assert niches.range_errors(model, known)["Jaccard"] > 0.7


def test_lcpo_is_the_stable_kind_unless_r_inlas_is_asked_for():
    rng = np.random.default_rng(1)
    X, y = pd.DataFrame({"g": np.arange(200) // 2}), rng.poisson(20 * rng.gamma(0.7, 1, 200))
    usual, theirs = (
        sy.INLA("poisson", {"g": sy.IID("g")}, like_r_inla=like).fit(X, y).criteria_
        for like in (None, True)
    )
    assert usual["lcpo"] == usual["lcpo_robust"] == theirs["lcpo_robust"] != theirs["lcpo"]


@pytest.mark.parametrize("model", [sy.INLA(terms={}), sy.MaxEnt()], ids=["inla", "maxent"])
def test_a_predictor_that_follows_from_others_is_named(model):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(15, 4, (400, 2)).astype(np.float32), columns=["high", "low"])
    y = rng.random(400) < expit(X.high - 15)
    assert not model.fit(X, y).notes()
    (text,) = model.fit(X.assign(span=X.high - X.low), y).notes()
    assert "follow exactly from other predictors: 'span'" in text


def test_a_saved_posterior_that_does_not_fit_its_effects_is_refused(tmp_path):
    X = pd.DataFrame({"g": np.arange(60) % 6})
    model = sy.INLA(terms={"g": sy.IID("g")}).fit(X, np.arange(60) % 4 == 0)
    sound = model.parts_[""]
    for damage in (
        {"covariance": sound.covariance[:-1]},
        {"means": sound.means[:, 1:]},
        {"pattern": sound.pattern[::-1]},
    ):
        model.parts_[""] = replace(sound, **damage)
        sy.save(model, tmp_path / "m.sympatry")
        with pytest.raises(sy.InputError, match="does not fit its effects"):
            sy.load(tmp_path / "m.sympatry")


@pytest.mark.parametrize("background", [1000, 10_000])
def test_full_cells_do_not_flatten_a_presence_only_map_and_repeats_do_not_change_it(background):
    rng, grid = np.random.default_rng(1), simulate.landscape(60, 60).grid
    heat = simulate.gaussian_field(grid.shape, 15, rng).astype(np.float32)
    layers, intensity = sy.Layers.from_arrays({"heat": heat}, grid), np.exp(1.5 * heat.ravel())
    x, y = grid.centre_of(*np.indices(grid.shape).reshape(2, -1))
    cells = pd.DataFrame({"x": x, "y": y})
    records = cells.sample(3000, replace=True, weights=intensity, random_state=1)

    def mapped(table):
        given = sy.Records.read(table, crs=grid.crs, name="A")
        survey = Survey.of(given, layers, background=sy.Background(size=background))
        return sy.SDM(sy.INLA(terms={})).fit(survey).predict(cells, layers)["A"].to_numpy()

    true = -np.expm1(-intensity / np.exp(np.average(np.log(intensity), weights=intensity)))
    found = mapped(records)
    assert found.mean() == pytest.approx(true.mean(), rel=0.15)
    np.testing.assert_array_equal(mapped(pd.concat([records, *[records[:5]] * 50])), found)
