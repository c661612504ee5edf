import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import shapely
import statsmodels.api as sm
from scipy.special import expit
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, KFold

from sympatry.core import storage
from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import EARTH_RADIUS_KM
from sympatry.inla import AR1, IID, INLA, Matern, Mesh, Smooth
from sympatry.inla.inference import fitting
from sympatry.inla.inference.laplace import Laplace
from sympatry.inla.places import Rows

COARSE = {"field": Matern(max_edge=10)}


def within(table, name, truth, sds=3):
    return abs(table.loc[name, "mean"] - truth) < sds * table.loc[name, "sd"]


@pytest.fixture
def binary(survey):
    X, field, rng = survey(800)
    return X, rng.random(len(X)) < expit(X["a"] + 1.5 * field).to_numpy()


@pytest.mark.parametrize("field_range", [10, 40])
def test_the_default_model_recovers_a_field_on_a_mesh_fine_enough_for_it(survey, field_range):
    X, field, rng = survey(1500, field_range)
    model = INLA().fit(X, 2 * X["a"] + field + 0.5 * rng.normal(size=len(X)))
    assert model.family_ == "gaussian"
    assert within(model.effects_, "a", 2)
    for name, truth in {"field.range": field_range, "field.sigma": 1, "noise_sd": 0.5}.items():
        assert within(model.hyperparameters_, name, truth)
    assert model.meshes_["field"].edge_at(X.index.to_frame().to_numpy()) < field_range / 3.5
    assert np.corrcoef(model.predict_term(X)["mean"], field)[0, 1] > 0.9


def test_distant_patches_do_not_hide_a_short_range(survey, places):
    X, field, rng = survey(800, 25)
    x, y = X.index.to_frame().to_numpy().T
    X = X.set_axis(places(x=x + 5000 * (x > 50), y=y).index)
    model = INLA().fit(X, field + 0.3 * rng.normal(size=len(X)))
    assert within(model.hyperparameters_, "field.range", 25)


@pytest.mark.parametrize(("lon", "lat"), [(180, -40), (10, 70)])
def test_degrees_give_the_same_range_in_km_as_a_plane(binary, places, lon, lat):
    X, y = binary
    east, north = np.degrees((X.index.to_frame().to_numpy() - 50).T / EARTH_RADIUS_KM)
    lons = (lon + east / np.cos(np.radians(lat + north)) + 180) % 360 - 180
    flat, round_ = (
        INLA().fit(X, y),
        INLA().fit(X.set_axis(places(lon=lons, lat=lat + north).index), y),
    )
    np.testing.assert_allclose(
        round_.hyperparameters_["mean"], flat.hyperparameters_["mean"], rtol=0.06
    )


def test_default_priors_make_the_fit_independent_of_units(survey, places):
    X, field, rng = survey(400)
    y = X["a"] + field + 0.5 * rng.normal(size=len(X))
    x, north = X.index.to_frame().to_numpy().T
    other = (1e4 * X + 1e6).set_axis(places(x=1000 * x + 5e6, y=1000 * north).index)
    plain, scaled = INLA().fit(X, y), INLA().fit(other, 1e-3 * y + 7)
    np.testing.assert_allclose(scaled.predict(other), 1e-3 * plain.predict(X) + 7, atol=1e-6)
    np.testing.assert_allclose(scaled.effects_.iloc[1:], 1e-7 * plain.effects_.iloc[1:], rtol=1e-3)


def test_rho_is_per_year_across_missing_years(survey, places):
    X, field, rng = survey(2000, 50, times=[2000, 2001, 2004, 2009], rho=0.85)
    model = INLA(terms={"field": Matern(max_edge=10, time=AR1())})
    model.fit(X, field + 0.4 * rng.normal(size=len(X)))
    assert within(model.hyperparameters_, "field.rho", 0.85)
    table = model.tables()["hyperparameters"].set_index("name")["mean"]
    innovation = table["field.sigma"] * np.sqrt(1 - table["field.rho"] ** 2)
    assert table["field.sigma_innovation"] == pytest.approx(innovation, rel=0.03)
    last, far = (model.predict_term(places(x=[30.0], y=60.0, time=t)) for t in (2009, 2200))
    np.testing.assert_array_equal(model.predict_term(places(x=[30.0], y=60.0)), last)
    assert far.iloc[0, :2].tolist() == pytest.approx([0, table["field.sigma"]], abs=0.03)


def test_dates_are_pooled_into_years(survey, places):
    X, field, rng = survey(300, times=[2000, 2001, 2003])
    x, north, year = X.index.to_frame().to_numpy().T
    dated = X.set_axis(places(x=x, y=north, time=year + rng.random(len(X))).index)
    model = INLA(terms={"field": Matern(max_edge=25, time=AR1())}, integrate=False)
    np.testing.assert_allclose(
        clone(model).fit(dated, field).predict(dated), model.fit(X, field).predict(X)
    )


def test_a_time_at_the_start_of_a_step_is_pooled_into_that_step(places):
    rows = Rows(places(x=0.0, y=0.0, time=[0.1, 0.15, 0.3, 0.35, 0.6, 0.7]))
    occasions = AR1(step=0.1).occasions(rows)
    np.testing.assert_allclose(occasions.times, [0.1, 0.3, 0.6, 0.7])
    assert occasions.of(rows)[1].tolist() == [0, 0, 1, 1, 2, 3]


@pytest.mark.parametrize("case", ["logit", "cloglog", "poisson", "gamma"])
def test_without_terms_the_effects_match_maximum_likelihood(survey, case):
    X, _, rng = survey(4000)
    offset, trials = rng.normal(0, 0.3, len(X)), rng.integers(1, 9, len(X))
    eta, links = 0.5 * X["a"].to_numpy() - 0.5 + offset, sm.families.links
    if case in ("logit", "cloglog"):
        family = sm.families.Binomial(links.Logit() if case == "logit" else links.CLogLog())
        y = rng.binomial(trials, family.link.inverse(eta))
        model, extra, theirs = INLA(link=case, trials="n"), {"n": trials}, np.c_[y, trials - y]
    else:
        family = sm.families.Poisson() if case == "poisson" else sm.families.Gamma(links.Log())
        y = theirs = (
            rng.poisson(np.exp(eta)) if case == "poisson" else rng.gamma(3, np.exp(eta) / 3)
        )
        model, extra = INLA(case), {}
    model.set_params(terms={}, offset="o").fit(X.assign(o=offset, **extra), y)
    expected = sm.GLM(theirs, sm.add_constant(X.to_numpy()), family, offset).fit()
    np.testing.assert_allclose(
        model.effects_["mean"], expected.params, atol=0.05 * expected.bse.min()
    )
    np.testing.assert_allclose(model.effects_["sd"], expected.bse, rtol=0.05)
    shift = model.posterior(X.assign(o=offset))["link_mean"] - model.posterior(X)["link_mean"]
    np.testing.assert_allclose(shift, offset, atol=1e-12)


def test_a_formulas_square_is_not_shrunk_by_the_default_prior(survey):
    X, _, rng = survey(3000)
    X["t"] = 20 + 3 * X["a"]
    y = rng.random(len(X)) < expit(1 - (X["t"] - 21) ** 2 / 8)
    assert within(
        INLA(terms={}, formula="t + I(t**2)").fit(X, y).effects_.set_axis(list("itq")),
        "q",
        -1 / 8,
        2,
    )


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negative_binomial", "hurdle_gamma"])
def test_a_hurdle_separates_occurrence_from_amount(survey, family):
    X, _, rng = survey(3000)
    mean = np.exp(1 + 0.5 * X["b"].to_numpy())
    draws = mean * (1 if "poisson" in family else rng.gamma(2, 0.5, (40, len(X))))
    draws = draws if "gamma" in family else rng.poisson(draws, (40, len(X)))
    y = draws[(draws > 0).argmax(axis=0), np.arange(len(X))] * (
        rng.random(len(X)) < expit(X["a"].to_numpy())
    )
    model = INLA(family, {}).fit(X, y)
    truth = {
        "occurrence.a": 1,
        "occurrence.b": 0,
        "amount.intercept": 1,
        "amount.a": 0,
        "amount.b": 0.5,
    }
    assert all(within(model.effects_, name, value) for name, value in truth.items())
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.04)
    found, draws = model.posterior(X[:5]), model.sample(X[:5], 4000).mean
    np.testing.assert_allclose(found["sd"], draws.std(axis=0), rtol=0.05)
    np.testing.assert_allclose(
        found[["lower", "upper"]].T, np.quantile(draws, [0.025, 0.975], axis=0), rtol=0.02
    )


def test_presence_only_maps_leave_out_effort_and_use_maxents_scale(survey):
    background, field, rng = survey(6000)
    intensity = np.exp(background["a"].to_numpy() + field)
    seen = intensity * np.exp(1.5 * background["b"].to_numpy())
    X = pd.concat([background.iloc[rng.choice(6000, 500, p=seen / seen.sum())], background])
    model = INLA(effort="b", integrate=False).for_response("presence").fit(X, np.arange(6500) < 500)
    assert within(model.effects_, "a", 1) and within(model.effects_, "b", 1.5)
    found = model.posterior(background[["a"]])
    pd.testing.assert_frame_equal(found, model.posterior(background))
    raw = intensity / intensity.sum()
    truth = 1 - np.exp(-np.exp(-raw @ np.log(raw)) * raw)
    assert np.abs(found["mean"] - truth).mean() < 0.08
    # On MaxEnt's scale, a typical presence has a link of 0.
    assert np.average(found["link_mean"], weights=np.exp(found["link_mean"])) == pytest.approx(
        0, abs=1e-9
    )


def test_a_smooth_follows_a_curve_and_levels_to_its_line_beyond_the_data(survey):
    X, _, rng = survey(1000)
    model = INLA(terms={"curve": Smooth("a")}, formula="b").fit(
        X, np.sin(2 * X["a"]) + 0.3 * rng.normal(size=1000)
    )
    grid = np.linspace(-2, 2, 21)
    found = model.predict_term(pd.DataFrame({"a": grid}), "curve")["mean"]
    np.testing.assert_allclose(
        found + model.effects_.loc["intercept", "mean"], np.sin(2 * grid), atol=0.15
    )
    beyond = model.predict_term(pd.DataFrame({"a": [10, 11]}), "curve")["mean"]
    assert beyond.diff().iloc[1] == pytest.approx(model.effects_.loc["a", "mean"])


def test_groups_are_matched_by_value_and_a_new_one_gets_the_prior(survey):
    X, _, rng = survey(600)
    codes, truth = rng.integers(0, 30, 600), rng.normal(size=30)
    X["who"] = pd.Categorical([f"p{code}" for code in codes])
    model = INLA(terms={"who": IID("who")}).fit(X, truth[codes] + 0.2 * rng.normal(size=600))
    assert list(model.effects_.index) == ["intercept", "a", "b"]
    new = pd.DataFrame({"a": 0.0, "b": 0.0, "who": pd.Categorical(["p7", "stranger", "stranger"])})
    found = model.posterior(new)
    assert found["mean"][0] == pytest.approx(truth[7], abs=0.15)
    assert found["sd"][1] == pytest.approx(
        model.hyperparameters_.loc["who.sigma", "mean"], rel=0.05
    )
    assert model.posterior(new[["a", "b"]])["mean"][0] == pytest.approx(found["mean"][1])
    draws = model.sample(new, 20).link
    np.testing.assert_array_equal(draws[:, 1], draws[:, 2])


def test_mean_shift_finds_the_clusters_of_sites(places):
    rng, centres = np.random.default_rng(0), np.array([[0, 0], [100, 0], [50, 80], [0, 100]])
    group = np.arange(400) % 4
    x, y = (centres[group] + rng.normal(0, 4, (400, 2))).T
    model = INLA(terms={"c": IID()}).fit(places(x=x, y=y), group + 0.1 * rng.normal(size=400))
    assert model.parts_[""].effects["c"].size == 4
    np.testing.assert_allclose(model.predict(places(x=x, y=y)), group, atol=0.05)


def test_beyond_the_mesh_the_field_fades_smoothly_to_its_prior(binary, places):
    mesh = Mesh.around(boundary=shapely.box(0, 0, 100, 100), max_edge=6, margin=0)
    model = INLA(terms={"field": Matern(mesh)}).fit(*binary)
    found = model.predict_term(places(x=np.linspace(90, 400, 3001), y=50.0))
    assert found["mean"].diff().abs().max() < 0.1 * found["mean"].abs().max()
    assert found["mean"].iloc[-1] == pytest.approx(0, abs=1e-3)
    assert found["sd"].iloc[-1] == pytest.approx(
        model.hyperparameters_.loc["field.sigma", "mean"], rel=0.03
    )


def test_maps_split_into_the_field_and_the_rest_whatever_the_window(binary):
    X, y = binary
    model = INLA(terms=COARSE).fit(X, y)
    maps, without = model.predict_maps(X), model.posterior(X.reset_index(drop=True), field=False)
    assert list(maps) == ["suitability", "sd", "lower", "upper", "field"]
    assert "field" not in model.predict_maps(X, field=False)
    np.testing.assert_allclose(
        model.posterior(X)["link_mean"], without["link_mean"] + maps["field"]
    )
    np.testing.assert_allclose(
        without["link_mean"], np.c_[np.ones(len(X)), X] @ model.effects_["mean"]
    )
    many = model.predict_suitability(pd.concat([X[["b", "a"]].assign(extra=1)] * 90))
    np.testing.assert_allclose(many[-len(X) :], maps["suitability"], rtol=1e-12)
    assert model.posterior(X[:0]).shape == (0, 6)


def test_marginal_densities_agree_with_their_summaries(binary):
    model = INLA(terms=COARSE).fit(*binary)
    for name, row in pd.concat([model.effects_, model.hyperparameters_]).iterrows():
        value, density = model.marginal(name).to_numpy().T
        assert np.trapezoid(density, value) == pytest.approx(1, abs=0.01)
        assert np.trapezoid(value * density, value) == pytest.approx(
            row["mean"], abs=0.05 * row["sd"]
        )


def test_a_model_of_every_term_survives_saving_pickling_and_threads(survey, tmp_path):
    X, field, rng = survey(400, times=[1, 2])
    terms = {"f": Matern(max_edge=20, time=AR1()), "c": IID(), "t": IID("time"), "s": Smooth("a")}
    model = INLA(terms=terms).fit(X, rng.poisson(np.exp(field)))
    storage.save(model, tmp_path / "m.sympatry")
    expected = model.posterior(X)
    for copy in (storage.load(tmp_path / "m.sympatry"), pickle.loads(pickle.dumps(model))):
        with ThreadPoolExecutor(3) as pool:
            assert all(found.equals(expected) for found in pool.map(copy.posterior, [X] * 3))
        np.testing.assert_array_equal(copy.sample(X[:3], 5).link, model.sample(X[:3], 5).link)
        pd.testing.assert_frame_equal(copy.tables()["effects"], model.tables()["effects"])
    draws = model.sample(X[:20], 2000).link
    np.testing.assert_allclose(draws.std(axis=0), expected["link_sd"][:20], rtol=0.08)


def test_grid_search_prefers_the_field_and_leaves_the_data_alone(binary):
    X, y = binary
    before = X.copy()
    search = GridSearchCV(
        INLA(integrate=False), {"terms": [{}, COARSE]}, scoring="roc_auc", cv=KFold(2)
    )
    assert search.fit(X, y).best_params_["terms"] == COARSE
    pd.testing.assert_frame_equal(X, before)
    assert is_classifier(search.best_estimator_) and is_regressor(INLA("poisson"))
    assert not hasattr(INLA("poisson"), "predict_proba")


def test_settings_from_a_study_file_give_the_hooks_their_answers():
    terms = {
        "field": {"kind": "matern", "time": "ar1"},
        "rain": "smooth",
        "plot": "iid",
        "area": {"kind": "clusters", "bandwidth": 0.2},
    }
    model = INLA(terms=terms, formula="soil + roads", offset="hours", effort="roads")
    assert model.auxiliary_columns() == ["hours", "plot", "roads"]
    assert model.required_columns(["soil", "rain", "heat"]) == ["soil", "rain"]
    kinds = ["presence", "binary", "count", "continuous"]
    families = ["lgcp", "bernoulli", "negative_binomial", "gaussian"]
    assert [model.for_response(kind).family for kind in kinds] == families


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "bernouli"}, "Did you mean 'bernoulli'"),
        ({"family": "gaussian"}, "does not suit binary"),
        ({"link": "probit"}, "Unknown link"),
        ({"effect_prior_sd": -1}, "positive number"),
        ({"terms": [Matern()]}, "dict of named terms"),
        ({"terms": {"f": Matern(range_prior=(20, 5))}}, r"prior of f\.range"),
        ({"terms": {"f": {"kind": "matern", "maxedge": 3}}}, "Did you mean 'max_edge'"),
        ({"terms": {"f": Matern(max_edge=1, max_nodes=500)}}, "only one of"),
    ],
)
def test_a_bad_setting_is_refused_before_any_data_are_seen(settings, message):
    with pytest.raises(InputError, match=message):
        INLA(**settings).for_response("binary")


@pytest.mark.parametrize("case", ["separated", "absent", "collinear", "one occasion", "five rows"])
def test_degenerate_data_give_a_finite_answer(binary, places, case):
    (X, y), terms = binary, COARSE
    if case == "one occasion":
        X, terms = (
            X.assign(time=2020).set_index("time", append=True),
            {"f": Matern(max_edge=10, time=AR1())},
        )
    X = {"collinear": X.assign(twice=2 * X["a"], flat=3.3), "five rows": X[:5]}.get(case, X)
    y = {"separated": X["a"] > 0, "absent": 0 * y}.get(case, y[: len(X)])
    model = INLA(terms=terms).fit(X, y)
    for table in (
        model.effects_,
        model.hyperparameters_,
        model.posterior(X),
        [*model.criteria_.values()],
    ):
        assert np.isfinite(np.asarray(table)).all()
    assert model.predict_suitability(X).mean() == pytest.approx(y.mean(), abs=0.02 + 0.5 / len(X))


def test_bad_data_are_refused_with_the_reason(binary):
    X, y = binary
    timed = X.assign(time=np.arange(len(X)) % 400).set_index("time", append=True)
    for model, table, response, message in [
        (INLA(terms={"f": Matern(Mesh.around([[0, 0], [9, 9]]))}), X, y, "outside the mesh"),
        (INLA(terms={"f": Matern(max_edge=1, time=AR1())}), timed, y, "GB of memory"),
        (INLA(terms={"f": Matern(time=AR1())}), X, y, "level named time"),
        (INLA(terms=COARSE), X.reset_index(), y, "needs places"),
        (INLA("bernoulli"), X, 2 * y, "only 0 and 1"),
        (INLA("poisson"), X, 0 * y, "0 in every row"),
        (INLA(trials="n"), X.assign(n=1), 2 * y, "no fewer than the successes"),
        (INLA(offset="area"), X, y, "no column 'area'"),
        (INLA(), X, np.where(y, np.nan, 0), "missing or infinite"),
        (INLA(), X, y[1:], "y has shape"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(table, response)


def test_a_table_without_coordinates_gets_no_field_and_a_note(binary, places):
    X, y = binary
    model = INLA().fit(X.set_axis(places(x=np.full(len(X), np.nan), y=np.nan).index), y)
    pd.testing.assert_frame_equal(model.effects_, INLA(terms={}).fit(X, y).effects_)
    assert "no coordinates" in model.notes()[0]


def test_a_planar_mesh_is_read_as_degrees_only_if_it_fits_them(binary):
    X, y = binary
    points = X.index.to_frame().to_numpy() / 50
    X = X.set_axis(pd.MultiIndex.from_arrays(points.T, names=["lon", "lat"]))
    assert INLA(terms={"f": Matern(Mesh.around(points, 0.2))}).fit(X, y).meshes_["f"].lonlat
    with pytest.raises(InputError, match="lonlat=True"):
        INLA(terms={"f": Matern(Mesh.around(points, 10))}).fit(X, y)


def test_a_search_gets_past_a_point_whose_value_was_computed_too_high(binary, monkeypatch):
    expected, exact = INLA(terms=COARSE).fit(*binary).hyperparameters_, Laplace.at

    def flattered_at_the_start(laplace, theta, near, *settings, **named):
        point = exact(laplace, theta, near, *settings, **named)
        point.value += 100 * (near is None)
        return point

    monkeypatch.setattr(Laplace, "at", flattered_at_the_start)
    found = INLA(terms=COARSE).fit(*binary).hyperparameters_
    np.testing.assert_allclose(found, expected, rtol=0.03)


def test_a_search_that_stops_short_of_the_mode_is_resumed(binary, monkeypatch):
    expected, search = INLA(terms=COARSE).fit(*binary).hyperparameters_, fitting._search

    def stop_short(problem, integrate):
        laplace, path = search(problem, integrate)
        return laplace, [laplace.at(path[-1].theta + np.array([1.5, -1.0]), path[-1])]

    monkeypatch.setattr(fitting, "_search", stop_short)
    np.testing.assert_allclose(
        INLA(terms=COARSE).fit(*binary).hyperparameters_, expected, rtol=0.02
    )


def test_a_fit_with_no_mode_fails_and_leaves_no_result(binary):
    model = INLA(terms={})
    with pytest.raises(FitError, match="did not converge: noise_sd"):
        model.fit(binary[0], 2 * binary[0]["a"])
    assert not hasattr(model, "effects_")


def test_a_hurdle_without_its_offset_predicts_a_rate_per_unit_of_effort(survey):
    X, _, rng = survey(3000)
    hooks, rate = rng.uniform(400, 500, len(X)), 0.03 * np.exp(0.4 * X["a"].to_numpy())
    y = rng.poisson(hooks * rate * rng.gamma(1, 1, len(X)))
    model = INLA("hurdle", {}, offset="effort").fit(X.assign(effort=np.log(hooks)), y)
    found = model.posterior(X)
    assert np.abs(found["mean"] / rate - 1).mean() < 0.05
    np.testing.assert_allclose(np.exp(found["link_mean"]), found["mean"], rtol=0.01)
    assert (found["lower"] < found["mean"]).all() and (found["mean"] < found["upper"]).all()
    np.testing.assert_allclose(model.sample(X[:5]).mean.mean(axis=0), found["mean"][:5], rtol=0.02)
