import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from radius_cases import RADII_KM, planted_radii

import sympatry as sy
from sympatry import simulate
from sympatry.models.scales.search import joint_profiles
from sympatry.models.scales.working_model import WorkingModel


def surveyed(world, seed=1, n=300):
    found = simulate.presences(world.species, world.sensed, n, seed=seed)
    background = sy.Background(size=3000)
    return sy.Survey.of(sy.Records.read(found, crs="none"), world.layers, background=background)


def open_scales(world):
    return [sy.Scales(name, RADII_KM) for name in world.layers.names]


def steps_off(model, world):
    return [
        abs(RADII_KM.index(model.radii_[name]) - RADII_KM.index(radius))
        for name, radius in world.radii_km.items()
    ]


@pytest.fixture(scope="module")
def world():
    return planted_radii(2, side_km=120, seed=5)


def test_the_joint_search_finds_planted_radii_that_correlation_hides_from_the_univariate():
    steps = {"joint": [], "univariate": []}
    for seed in range(5):
        world = planted_radii(4, correlation=0.7, side_km=160, seed=seed)
        survey = surveyed(world, seed)
        for search, found in steps.items():
            model = sy.MultiScale(open_scales(world), sy.MaxEnt("l"), search).fit(survey)
            found += steps_off(model, world)
    joint, univariate = (np.mean(np.array(found) <= 1) for found in steps.values())
    assert joint >= 0.8
    assert joint > univariate + 0.1


def test_the_univariate_profile_is_maxents_training_gain(world):
    survey = surveyed(world)
    model = sy.MultiScale([sy.Scales("layer1", [0, 5])], search="univariate").fit(survey)
    sample = survey.sample(world.species.name)
    gains = np.array(
        [
            sy.MaxEnt()
            .fit(
                world.layers.focal("layer1", km).sample(sample.points.x, sample.points.y),
                sample.present,
            )
            .gain_
            for km in (0, 5)
        ]
    )
    expected = (gains - gains.max()) * sample.present.sum()
    np.testing.assert_allclose(model.profiles_["log_likelihood"], expected, atol=1e-3)


@pytest.mark.parametrize("repeated", [0, 1500])
@pytest.mark.parametrize("kind", ["binary", "count", "continuous"])
def test_the_joint_profile_is_the_likelihood_of_a_quadratic_glm(kind, repeated):
    rng = np.random.default_rng(3)
    radii, other = rng.normal(size=(3, 4000)), rng.normal(size=4000)
    eta = 0.3 * radii[1] - 0.1 * radii[1] ** 2 + 0.4 * other
    y, family = {
        "binary": (rng.random(4000) < 1 / (1 + np.exp(-eta)), sm.families.Binomial()),
        "count": (rng.poisson(np.exp(eta)), sm.families.Poisson()),
        "continuous": (5 + 3 * rng.normal(eta), sm.families.Gaussian()),
    }[kind]
    rows = np.r_[repeated:4000, 4000 - repeated : 4000]
    radii, other, y = radii[:, rows], other[rows], y[rows].astype(float)
    fits = [
        sm.GLM(y, np.column_stack([0 * x + 1, x, x**2, other, other**2]), family).fit()
        for x in radii
    ]
    dispersion = max(fits[1].pearson_chi2 / fits[1].df_resid, 1) if kind == "count" else 1
    expected = np.array([fit.llf - fits[1].llf for fit in fits]) / dispersion
    (profile,) = joint_profiles(WorkingModel([radii], pd.DataFrame({"other": other}), y, kind))
    # The weak ridge takes about 0.02 from the best fit.
    np.testing.assert_allclose(profile - profile[1], expected, atol=0.1)


@pytest.mark.parametrize("response", ["present", "count"])
def test_surveys_have_their_radii_found_too_and_formulas_name_the_predictor(world, response):
    table = simulate.survey(world.species, world.sensed, 5000, response=response)
    records = sy.Records.read(table, crs="none", response=response)
    glm = sy.GLM("layer1 + I(layer1**2) + layer2 + I(layer2**2)")
    model = sy.MultiScale(open_scales(world), glm).fit(records, world.layers)
    assert max(steps_off(model, world)) <= 1


def test_a_predictor_that_does_not_matter_has_a_flat_profile(world):
    noise = simulate.gaussian_field(world.layers.grid.shape, 4, 9)
    layers = world.layers.merged(sy.Layers.from_arrays({"noise": noise}, world.layers.grid))
    scales = [*open_scales(world), sy.Scales("noise", RADII_KM)]
    model = sy.MultiScale(scales, sy.MaxEnt("l")).fit(surveyed(world).raw_records, layers)
    plausible = model.profiles_.groupby("predictor")["plausible"].sum()
    assert plausible["noise"] > plausible[["layer1", "layer2"]].max()
    np.testing.assert_allclose(model.profiles_.groupby("predictor")["support"].sum(), 1)


def test_predictions_use_the_chosen_radius_even_where_the_sites_hold_the_raw_value(world, tmp_path):
    survey = surveyed(world)
    model = sy.MultiScale([sy.Scales("layer1", [5])], sy.MaxEnt("lq")).fit(survey)
    model.save(tmp_path / "model.sympatry")
    by_hand = world.layers.focal("layer1", 5).merged(world.layers.select(["layer2"]))
    plain = sy.SDM(sy.MaxEnt("lq")).fit(survey.raw_records, by_hand, background=survey.background)
    sites = pd.DataFrame({"x": [10.2, 60.7, 119.9], "y": [3.3, 80.1, 50.0]})
    with_raw = sites.join(world.layers.sample(sites["x"], sites["y"]))
    found = sy.load(tmp_path / "model.sympatry").predict(with_raw, world.layers)
    np.testing.assert_allclose(found, plain.predict(sites, by_hand), rtol=1e-3)


def test_a_statistic_that_is_constant_at_one_radius_is_still_searched(world):
    for search in ("joint", "univariate"):
        scales = [sy.Scales("layer1", [0, 3], "sd")]
        model = sy.MultiScale(scales, sy.MaxEnt("l"), search).fit(surveyed(world))
        assert np.isfinite(model.profiles_["log_likelihood"]).all()


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ([sy.Scales("layer1", [0, 0.4])], "reaches no neighbouring cell"),
        ([sy.Scales("layr1", [0, 2])], "Did you mean 'layer1'"),
        ([sy.Scales("layer1", [0, 2]), sy.Scales("layer1", [3, 4])], "Two predictors are named"),
        ([sy.Focal("layer1", 2, label="layer2")], "named like a layer"),
    ],
)
def test_unusable_predictors_are_refused_before_any_fit(world, derived, message):
    with pytest.raises(sy.InputError, match=message):
        sy.MultiScale(derived).check(surveyed(world), [world.species.name])


@pytest.mark.parametrize(("planted", "given"), [(8, [0, 1, 2]), (0, [4, 8])])
def test_the_search_goes_on_where_the_best_radius_lies_beyond_those_given(planted, given):
    field = simulate.gaussian_field((100, 100), 6, seed=2)
    layers = sy.Layers.from_arrays({"cover": field}, sy.Grid.from_bounds((0, 0, 100, 100), 1))
    sensed = layers.focal("cover", planted)
    niche = {sensed.names[0]: simulate.Slope(2 / sensed.read().std())}
    found = simulate.presences(simulate.virtual_species(sensed, responses=niche), sensed, 300)
    survey = sy.Survey.of(sy.Records.read(found, crs="none"), layers)

    def radius(search):
        model = sy.MultiScale([sy.Scales("cover", given)], sy.MaxEnt("l"), search)
        return model.fit(survey).radii_["cover"]

    assert radius("joint") == planted
    assert radius("univariate") in given


@pytest.mark.parametrize("kind", ["binary", "count", "continuous"])
def test_foreseen_likelihoods_give_the_profiles_of_exact_fits(kind, monkeypatch):
    rng = np.random.default_rng(5)
    radii = rng.normal(size=(8, 1, 2000)) + 0.6 * rng.normal(size=(8, 3, 2000))
    link = radii[0, 0] - 0.5 * radii[1, 2] ** 2 + 0.2 * radii[2, 1] - 1
    y = {
        "binary": rng.random(2000) < 1 / (1 + np.exp(-link)),
        "count": rng.poisson(np.exp(link)),
        "continuous": link + rng.normal(size=2000),
    }[kind].astype(float)

    def profiles():
        found = np.array(joint_profiles(WorkingModel(list(radii), pd.DataFrame(), y, kind)))
        return found - found.max()

    quick = profiles()
    monkeypatch.setattr("sympatry.models.scales.search._SURE_STEP", -1)
    exact = profiles()
    assert quick[:2].argmax(axis=1).tolist() == [0, 2]
    np.testing.assert_allclose(quick, exact, atol=0.25, rtol=0.02)


def test_the_search_reaches_the_best_of_all_choices_of_radii():
    rng = np.random.default_rng(2)
    radii = rng.normal(size=1500) + rng.normal(size=(3, 1, 1500)) + rng.normal(size=(3, 4, 1500))
    y = (rng.random(1500) < 1 / (1 + np.exp(radii[0, 0] - radii[1, 3] + radii[2, 1] / 3))) * 1.0

    def likelihood(choice):
        x = radii[range(3), choice]
        return sm.Logit(y, np.vstack([x, x**2, np.ones(1500)]).T).fit(disp=False).llf

    profiles = joint_profiles(WorkingModel(list(radii), pd.DataFrame(), y, "binary"))
    assert tuple(np.argmax(profiles, axis=1)) == max(np.ndindex(4, 4, 4), key=likelihood)


@pytest.mark.parametrize("role", ["offset", "effort"])
def test_effort_does_not_pass_for_a_radius(world, role):
    x, y = world.layers.random_points(400, seed=1)
    near, wide = (world.layers.focal("layer1", km).sample(x, y).iloc[:, 0] for km in (0, 15))
    near, wide = ((own - own.mean()) / own.std() for own in (near, wide))
    rng = np.random.default_rng(1)
    hours = 1.5 * wide + rng.normal(0, 0.3, len(x))
    table = pd.DataFrame({"x": x, "y": y, "hours": hours})
    table["count"] = rng.poisson(np.exp(0.5 * near + hours))
    records = sy.Records.read(table, response="count", keep=["hours"], crs="none")
    model = sy.MultiScale([sy.Scales("layer1", [0, 5, 15])], sy.GLM(**{role: "hours"}))
    assert list(model.fit(records, world.layers).radii_.values()) == [0]
