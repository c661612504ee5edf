"""The joint model's parts against brute force."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, ndtr

from sympatry.models.joint import associations, factors, latent_scale
from sympatry.models.joint.regressions import Regressions


def test_moments_within_bounds_match_scipy():
    low, high = np.array([[-7, -1.0, 0.5, 4.0, -7.0], [0.3, 2.0, 7.0, 7.0, -5.0]])
    expected = stats.truncnorm(low, high)
    np.testing.assert_allclose(latent_scale.within(low, high), [expected.mean(), expected.var()])


def test_a_regression_matches_its_posterior_on_a_grid():
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(60), rng.normal(size=60)]).astype(np.float32)
    y = (rng.random(60) < expit(design @ [-1.0, 1.5])).astype(float)
    fits = Regressions(y[None], "logit")
    for _ in range(25):
        found = fits.sweep(design, np.arange(2), np.zeros((1, 2)), np.full((1, 2), 4.0))
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 6, 300)] * 2), -1).reshape(-1, 2)
    links = grid @ design.T
    terms = log_expit(links * (2 * y - 1))
    weights = np.exp(terms.sum(axis=1) - (grid**2).sum(axis=1) / 8)
    np.testing.assert_allclose(found.effects[0], weights @ grid / weights.sum(), atol=0.02)
    without = weights[:, None] / np.exp(terms)
    left_out = (without * links).sum(axis=0) / without.sum(axis=0)
    np.testing.assert_allclose(fits.left_out[0, 0], left_out, atol=0.05)


def test_the_series_gives_the_expected_product_of_residuals():
    cuts, rho = np.array([0.8, -0.3]), 0.6
    evidence = associations.Evidence(2)
    evidence.add(cuts[None, None], np.zeros((1, 2)))
    neither = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(cuts)
    slopes = stats.norm.pdf(cuts) / (ndtr(cuts) * ndtr(-cuts))
    exact = slopes.prod() * (neither - ndtr(cuts).prod())
    assert np.polyval(evidence.means[::-1, 0, 1], rho) == pytest.approx(exact, abs=1e-3)


def test_other_species_inform_one_as_simulation_says():
    rng = np.random.default_rng(2)
    loadings = np.array([[0.8, 0.1], [0.6, -0.5], [-0.3, 0.7], [0.5, 0.5]])
    cuts, seen = np.array([0.5, 0.0, 1.0, -0.2]), np.array([1, 0, 1, np.nan])
    own = np.sqrt(1 - (loadings**2).sum(axis=1))
    draws = rng.normal(size=(10**6, 2)) @ loadings.T + rng.normal(size=(10**6, 4)) * own > cuts
    low, high = np.where(seen == 1, cuts, -7) + 0 * seen, np.where(seen == 1, 7, cuts)
    mean, sd = factors.given_others(loadings, low[None], high[None])
    for j, chance in enumerate(ndtr((mean[0] - cuts) / sd[0])):
        others = [k for k in range(3) if k != j]
        agree = (draws[:, others] == seen[others]).all(axis=1)
        assert chance == pytest.approx(draws[agree, j].mean(), abs=0.01)


@pytest.mark.parametrize("has_own_part", [False, True])
def test_solving_over_the_sites_gives_the_posterior_of_solving_over_the_features(
    monkeypatch, has_own_part
):
    rng = np.random.default_rng(3)
    features, blocks = rng.normal(size=(20, 12)).astype(np.float32), np.repeat([0, 1, 2], 4)
    responses = np.where(rng.random((5, 20)) < 0.1, np.nan, rng.random((5, 20)) < 0.4)
    priors = rng.normal(size=(5, 12)), rng.uniform(0.2, 3, (5, 3))
    own = (rng.normal(size=(5, 20)), rng.normal(size=(5, 4))) if has_own_part else None

    def posterior(few_sites):
        monkeypatch.setattr("sympatry.models.joint.regressions._FEW_SITES", few_sites)
        fits = Regressions(responses, "logit")
        return (
            *vars(fits.sweep(features, blocks, *priors, own)).values(),
            fits.means,
            fits.variances,
        )

    for over_sites, over_features in zip(posterior(20), posterior(0), strict=True):
        np.testing.assert_allclose(over_sites, over_features, rtol=1e-3, atol=1e-3)  # of float32
