"""The engine against dense algebra, numerical integration and refitting."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from sympatry.inla import AR1, IID, INLA, Matern, Mesh, Smooth
from sympatry.inla.inference import fitting, posterior
from sympatry.inla.latent import vector
from sympatry.inla.places import Rows

PRIORS = {"intercept_prior_sd": 10, "effect_prior_sd": 5}


class DenseModel:
    """A Gaussian space-time model as a plain Gaussian process on the mesh's basis functions."""

    def __init__(self, mesh, theta):
        field_range, self.sigma, self.noise = np.exp(theta[[0, 1, 3]])
        mass, stiffness = mesh.finite_elements()
        kappa2, self.mesh, self.rho = 8 / field_range**2, mesh, np.tanh(theta[2] / 2)
        root = np.linalg.inv(kappa2 * np.diag(mass) + stiffness.toarray())
        self.space = 4 * np.pi * kappa2 * self.sigma**2 * root * mass @ root

    def covariance(self, X):
        nodes, weights, _ = self.mesh.locate(X.index.to_frame()[["x", "y"]].to_numpy())
        basis = np.zeros((len(X), len(self.space)))
        np.put_along_axis(basis, nodes, weights, axis=1)
        time = X.index.get_level_values("time").to_numpy()
        field = basis @ self.space @ basis.T * self.rho ** np.abs(time - time[:, None])
        return field + 100 + 25 * X.to_numpy() @ X.to_numpy().T

    def predict(self, X, y, new):
        joint, n = self.covariance(pd.concat([X, new])), len(X)
        gain = np.linalg.solve(joint[:n, :n] + self.noise**2 * np.eye(n), joint[:n, n:]).T
        return gain @ y, joint[n:, n:] - gain @ joint[:n, n:]


@pytest.fixture
def gaussian(survey):
    X, field, rng = survey(160, 50, times=[2000, 2001, 2004, 2006])
    X["a"] += 3
    y, mesh = X["a"].to_numpy() + field + 0.4 * rng.normal(size=len(X)), Mesh.around(X, 25)
    model = INLA("gaussian", {"field": Matern(mesh, time=AR1())}, integrate=False, **PRIORS).fit(
        X, y
    )
    return model, DenseModel(mesh, model.parts_[""].thetas[0]), X, y


@pytest.fixture
def other_times(places):
    time = np.tile([1997, 2001, 2002, 2002.5, 2005, 2006, 2008, 2009], 2)
    return places(x=np.repeat([40.0, 55.0], 8), y=50.0, time=time).assign(a=2.0, b=-1.0)


def test_predictions_at_any_time_equal_a_gaussian_process(gaussian, other_times):
    model, dense, X, y = gaussian
    mean, covariance = dense.predict(X, y, other_times)
    found = model.posterior(other_times)
    np.testing.assert_allclose(found["link_mean"], mean, atol=1e-7)
    # What no occasion explains has the variance σ² of the field itself, not that of a coarse mesh.
    times = np.r_[2000, 2001, 2004, 2006, other_times.index.get_level_values("time")]
    linked = dense.rho ** np.abs(times[:4, None] - times)
    unexplained = 1 - (linked * np.linalg.solve(linked[:, :4], linked)).sum(axis=0)[4:]
    on_mesh = np.diag(dense.covariance(0 * other_times)) - 100
    variance = np.diag(covariance) + unexplained * (dense.sigma**2 - on_mesh)
    np.testing.assert_allclose(found["link_sd"], np.sqrt(variance), atol=1e-7)


def test_joint_samples_have_the_gaussian_processs_covariance(gaussian, other_times):
    model, dense, X, y = gaussian
    mean, covariance = dense.predict(X, y, other_times)
    draws = model.sample(other_times, 3000, seed=1).link
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    # Monte Carlo error is 1/√3000 = 0.018, and 0.026 on the diagonal.
    np.testing.assert_allclose(white @ white.T / 3000, np.eye(len(mean)), atol=0.09)


def test_samples_depend_on_the_seed_and_not_on_what_was_drawn_before(gaussian, monkeypatch):
    model, _, X, _ = gaussian
    first, again, other = (model.sample(X, 20, seed).link for seed in (1, 1, 2))
    monkeypatch.setattr(posterior, "_VALUES_HELD", 100)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose(first, model.sample(X, 20, 1).link, atol=1e-12)
    assert not np.isclose(first, other).any()


def test_gaussian_criteria_equal_their_closed_forms(gaussian):
    model, dense, X, y = gaussian
    precision = np.linalg.inv(dense.covariance(X) + dense.noise**2 * np.eye(len(X)))
    sds = np.diag(precision) ** -0.5
    np.testing.assert_allclose(
        model.cpo_, stats.norm.pdf(precision @ y * sds**2, 0, sds), rtol=1e-6
    )
    fitted = model.posterior(X)
    z = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    logs = stats.norm.logpdf(
        y, fitted["link_mean"].to_numpy() + z * fitted["link_sd"].to_numpy(), dense.noise
    )
    waic = 2 * (logs.var(axis=0) - logsumexp(logs, axis=0, b=1 / 4000)).sum()
    dic = (
        2 * stats.norm.logpdf(y, fitted["link_mean"], dense.noise).sum()
        - 4 * logs.mean(axis=0).sum()
    )
    assert (model.criteria_["waic"], model.criteria_["dic"]) == pytest.approx((waic, dic), abs=0.5)


def test_integration_over_hyperparameters_matches_a_fine_grid():
    rng, groups = np.random.default_rng(3), np.arange(60) // 5
    y = 1 + rng.normal(size=12)[groups] + 0.7 * rng.normal(size=60)
    terms = {"g": IID("g", (2, 0.05))}
    model = INLA("gaussian", terms, noise_prior=(3, 0.05), **PRIORS).fit(
        pd.DataFrame({"g": groups}), y
    )

    sigma, noise = np.meshgrid(np.linspace(0.01, 4, 400), np.linspace(0.3, 1.5, 200))
    means, between = y.reshape(12, 5).mean(axis=1), sigma**2 + noise**2 / 5
    log_joint = (
        -24 * np.log(2 * np.pi * noise**2)
        - 6 * np.log(5)
        - ((y - means[groups]) ** 2).sum() / (2 * noise**2)
        - 5.5 * np.log(2 * np.pi * between)
        - np.log(12) / 2
        - 12 * means.var() / (2 * between)
        + stats.norm.logpdf(means.mean(), 0, np.sqrt(100 + between / 12))
        + stats.expon.logpdf(sigma, scale=2 / np.log(20))
        + stats.expon.logpdf(noise, scale=3 / np.log(20))
    )
    weights = np.exp(log_joint - logsumexp(log_joint))
    for name, values in {"g.sigma": sigma, "noise_sd": noise}.items():
        mean = (weights * values).sum()
        sd = np.sqrt((weights * (values - mean) ** 2).sum())
        found = model.hyperparameters_.loc[name]
        assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=0.05 * sd)
        assert weights[values < found["upper"]].sum() == pytest.approx(0.975, abs=0.007)
    intercept_sd = np.sqrt((weights / (0.01 + 12 / between)).sum())
    assert model.effects_.loc["intercept", "sd"] == pytest.approx(intercept_sd, rel=0.02)
    evidence = logsumexp(log_joint) + np.log(0.01 * 1.2 / 199)
    assert model.criteria_["log_marginal_likelihood"] == pytest.approx(evidence, abs=0.1)


def test_the_corrected_mean_is_far_nearer_the_exact_mean_than_the_mode_is():
    y, grid = np.arange(40) < 3, np.linspace(-9, 2, 4001)
    density = expit(grid) ** 3 * expit(-grid) ** 37 * stats.norm.pdf(grid, 0, 10)
    exact, mode = grid @ density / density.sum(), grid[density.argmax()]
    found = INLA(**PRIORS).fit(np.empty((40, 0)), y).effects_.loc["intercept", "mean"]
    assert abs(found - exact) < 0.1 * abs(mode - exact)


def test_robust_cpo_of_counts_matches_refitting_without_each_row(survey):
    X, field, rng = survey(60, 50)
    y = rng.poisson(np.exp(1.5 + field))
    rows, model = (
        Rows(X),
        INLA("poisson", {"f": Matern(Mesh.around(X, 25))}, integrate=False, **PRIORS),
    )
    fit = model.fit(X, y).parts_[""]

    def log_evidence(kept):
        some = rows.take(kept)
        problem = model._recipe("poisson", some).problems("poisson", some, y[kept] * 1.0)[""]
        return fitting.laplace_of(problem, fit.effects).at(fit.thetas[0], None).value

    whole = log_evidence(np.arange(60))
    exact = np.array([whole - log_evidence(np.arange(60) != row) for row in range(60)])
    # These refits are within 0.01 of importance sampling from the exact posterior.
    np.testing.assert_allclose(np.log(model.cpo_), exact, atol=0.05)
    assert model.criteria_["lcpo_robust"] == pytest.approx(-exact.mean(), abs=0.01)


@pytest.mark.parametrize(
    "family", ["bernoulli", "negative_binomial", "gaussian", "gamma", "hurdle"]
)
def test_the_gradient_of_the_laplace_objective_matches_differences(survey, family):
    X, field, rng = survey(300, times=[0, 1, 3.5])
    X["g"] = rng.integers(0, 80, len(X))
    counts = rng.poisson(np.exp(field) * rng.gamma(2, 1, len(X)))
    y = {"bernoulli": counts > 1, "gamma": counts + 0.5}.get(family, counts) * 1.0
    terms = {"f": Matern(Mesh.around(X, 30), time=AR1()), "g": IID("g"), "s": Smooth("a")}
    name, rows = family.replace("hurdle", "hurdle_negative_binomial"), Rows(X)
    *_, problem = INLA(name, terms)._recipe(name, rows).problems(name, rows, y).values()
    laplace = fitting.laplace_of(problem, problem.effects)
    theta = np.array([each.start for each in laplace.hyperparameters])
    point = laplace.at(theta, None, 1e-10)
    for slope, step in zip(point.gradient, 1e-3 * np.eye(len(theta)), strict=True):
        high, low = (laplace.at(theta + s, point, 1e-10).value for s in (step, -step))
        assert slope == pytest.approx((high - low) / 2e-3, abs=2e-3)


def test_a_fit_is_the_same_whether_or_not_its_idle_nodes_are_condensed(survey, monkeypatch):
    X, field, rng = survey(400, 50, times=[0, 1, 2, 4, 5, 6])
    X["g"], y = rng.integers(0, 5, len(X)), rng.poisson(np.exp(field))
    terms = {"g": IID("g"), "f": Matern(Mesh.around(X, 25), time=AR1())}
    further = X.rename(index=lambda x: 1.5 * x, level="x").rename(lambda t: t + 0.5, level="time")
    found = []
    for condensed in (False, True):
        monkeypatch.setattr(vector, "is_worth_condensing", lambda *_, answer=condensed: answer)
        found.append(INLA("poisson", terms, integrate=False).fit(X, y).posterior(further))
    pd.testing.assert_frame_equal(*found, rtol=1e-5)


def test_intervals_of_effects_cover_the_truth(survey):
    covered = []
    for seed in range(60):
        X, field, rng = survey(300, seed=seed)
        y = rng.random(len(X)) < expit(X @ [0.8, -0.4] + field)
        effects = INLA(terms={"f": Matern(max_edge=15)}).fit(X, y).effects_.iloc[1:]
        covered += list((effects["lower"] < [0.8, -0.4]) & (effects["upper"] > [0.8, -0.4]))
    assert stats.binomtest(sum(covered), len(covered), 0.95).pvalue > 0.01
