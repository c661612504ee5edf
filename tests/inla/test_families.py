import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

from sympatry.core.errors import InputError
from sympatry.core.families import FAMILIES
from sympatry.inla.inference import explore
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.observations.predictions import response_moments

ETA, Y, OWN = np.array([-4.0, -1.0, 0.3, 2.0]), np.array([1.0, 3.0, 2.0, 7.0]), 1.7


def distribution(name, eta):
    mean = np.exp(eta)
    return {
        "logit": lambda: stats.binom(7, expit(eta)),
        "cloglog": lambda: stats.binom(7, 1 - np.exp(-mean)),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(OWN, OWN / (OWN + mean)),
        "gaussian": lambda: stats.norm(eta, OWN),
        "gamma": lambda: stats.gamma(OWN, scale=mean / OWN),
    }[name.removeprefix("positive_")]()


@pytest.mark.parametrize("name", FAMILIES)
def test_densities_and_means_match_scipy(name):
    family, known = FAMILIES[name], distribution(name, ETA)
    kept = known.sf(0) if name.startswith("positive") else 1.0
    density = known.logpdf(Y) if hasattr(known.dist, "pdf") else known.logpmf(Y)
    ours = family.kernel(ETA, Y, 7.0, OWN, 0)[0] + family.constant(Y, 7.0, OWN)
    np.testing.assert_allclose(ours, density - np.log(kept), rtol=1e-10)
    trials = 7 if name in ("logit", "cloglog") else 1
    np.testing.assert_allclose(trials * family.mean(ETA, OWN), known.mean() / kept, rtol=1e-10)


@pytest.mark.parametrize("name", FAMILIES)
def test_derivatives_match_differences_and_stay_finite_far_out(name):
    low, middle, high = (
        np.array(FAMILIES[name].kernel(ETA + h, Y, 7.0, OWN, 3)) for h in (-1e-5, 0, 1e-5)
    )
    np.testing.assert_allclose(middle[1:], (high - low)[:3] / 2e-5, rtol=1e-6, atol=1e-8)
    assert np.isfinite(
        FAMILIES[name].kernel(np.array([-900.0, -40, 40, 900]), Y, 7.0, OWN, 3)
    ).all()


@pytest.mark.parametrize("name", ["logit", "cloglog", "poisson"])
def test_response_moments_match_adaptive_quadrature(name):
    family = FAMILIES[name]
    sds = np.array([0.1, 0.5, 0.9, 1.4] + [1.9, 2.9, 5.0, 12.0] * (name != "poisson"))

    def moment(sd, power):
        def integrand(z):
            return family.mean(np.array(-1 + sd * z), 0) ** power * np.exp(-z * z / 2)

        return integrate.quad(integrand, -12, 12, points=[1 / sd])[0] / np.sqrt(2 * np.pi)

    mean, variance = response_moments((name, 0.0, np.full(len(sds), -1.0), sds))
    np.testing.assert_allclose(mean, [moment(sd, 1) for sd in sds], atol=1e-3)
    np.testing.assert_allclose(variance + mean**2, [moment(sd, 2) for sd in sds], atol=2e-3)


@pytest.mark.parametrize(
    ("prior", "cut", "above"),
    [
        (Hyperparameter.sd("s", (2, 0.05), 1), np.log(2), 0.05),
        (Hyperparameter.range("r", (20, 0.1), 100, 50), np.log(20), 0.9),
        (Hyperparameter.correlation("c", (0.5, 0.8)), np.log(3), 0.8),
        (Hyperparameter.log_normal("k", (1, 2)), 3, stats.norm.sf(1)),
    ],
)
def test_a_prior_puts_the_stated_probability_in_its_tail(prior, cut, above):
    def mass(low, high):
        return integrate.quad(lambda theta: np.exp(prior.log_prior(theta)), low, high)[0]

    assert (mass(cut - 40, cut), mass(cut, cut + 60)) == pytest.approx((1 - above, above))


def test_an_impossible_prior_of_rho_is_refused():
    with pytest.raises(InputError, match=r"must be more than 0\.707"):
        Hyperparameter.correlation("rho", (0, 0.5))


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 10])
def test_integration_points_have_a_normals_moments(size):
    points, weights = explore.design(size)
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(weights @ points**3, 0, atol=1e-12)
    np.testing.assert_allclose(points.T * weights @ points, np.eye(size), atol=1e-12)
    np.testing.assert_allclose(points.T**2 * weights @ points**2, 1 + 2 * np.eye(size))


@pytest.mark.parametrize("slope", [0.0, 0.2])
def test_a_skewed_density_is_recovered_from_its_integration_points(slope):
    shape, points = 6.0, explore.design(2)[0][1:]
    skewed = points[:, 0] / np.sqrt(shape)
    drops = shape * (np.expm1(skewed) - skewed) - slope * points[:, 0] + points[:, 1] ** 2 / 2
    cloud, weights = explore.smoothed(points, drops, np.array([slope, 0.0]))
    values, truth = (
        shape * np.exp(cloud[:, 0] / np.sqrt(shape)),
        stats.gamma(shape + slope * np.sqrt(shape)),
    )
    assert weights @ values == pytest.approx(truth.mean(), abs=0.03 * truth.std())
    assert weights @ (values < truth.ppf(0.025)) == pytest.approx(0.025, abs=0.005)
