import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from studies import small_world, table, write_inputs, write_study

import sympatry as sy
from sympatry import simulate
from sympatry.data.places import Cells, Environment
from sympatry.models.base import fitted
from sympatry.models.encoding import Encoding
from sympatry.models.ensemble.borrowing import GroupMaps
from sympatry.models.ensemble.weights import shrunk_weights

FEW = {"background": sy.Background(size=600)}
GROUP = {"background": sy.Background("target-group", 1500)}


@pytest.fixture(scope="module")
def world():
    layers, (species, _) = small_world()
    records = sy.Records.read(simulate.presences(species, layers, n=120), crs=3035)
    return layers, species, records


@pytest.fixture(scope="module")
def default(world):
    return sy.Ensemble().fit(world[2], world[0], **FEW)


def cells(layers):
    return Cells(layers.grid, Environment(layers))


def map_of(model, layers):
    return model.suitability(cells(layers))[model.species_[0]]


def fidelity(model, species, layers):
    return pd.Series(map_of(model, layers)).corr(pd.Series(species.probability(layers).ravel()))


def test_the_default_recovers_the_truth_and_survives_saving(world, default, tmp_path):
    layers, species, _ = world
    mapped = map_of(default, layers)
    assert fidelity(default, species, layers) > 0.9
    np.testing.assert_array_equal(np.isnan(mapped), np.isnan(species.probability(layers).ravel()))
    assert 0 <= np.nanmin(mapped) < np.nanmax(mapped) <= 1
    assert default.habitat_ is None
    default.save(tmp_path / "model.sympatry")
    assert (tmp_path / "model.sympatry").stat().st_size < 400_000
    for twin in (sy.load(tmp_path / "model.sympatry"), pickle.loads(pickle.dumps(default))):
        np.testing.assert_array_equal(map_of(twin, layers), mapped)


def test_one_seed_fixes_the_map(world, default):
    again = sy.Ensemble().fit(world[2], world[0], **FEW)
    np.testing.assert_array_equal(map_of(again, world[0]), map_of(default, world[0]))


def test_a_window_without_data_has_every_map(world, default):
    layers = world[0]
    sea = {name: np.full(layers.grid.shape, np.nan) for name in layers.names}
    places = cells(sy.Layers.from_arrays(sea, layers.grid, layers.categorical))
    maps = default.other_maps(places)
    assert {kind for _, kind in maps} == {"disagreement", "novelty", "sd", "dissimilar"}
    assert np.isnan([*maps.values(), *default.suitability(places).values()]).all()


@pytest.mark.parametrize("response", ["present", "count"])
def test_surveys_give_probabilities_and_counts(world, response):
    layers, species, _ = world
    visits = simulate.survey(species, layers, 500, response=response)
    model = sy.Ensemble().fit(sy.Records.read(visits, response=response, crs=3035), layers)
    assert "maxent" not in model.members_
    chance = species.probability(layers).ravel()
    truth = -np.log1p(-chance) if response == "count" else chance
    assert pd.Series(map_of(model, layers)).corr(pd.Series(truth)) > 0.85
    predicted = model.predict(visits, layers).iloc[:, 0]
    assert predicted.mean() == pytest.approx(visits[response].mean(), rel=0.1)


def test_a_table_without_coordinates_is_enough():
    rng = np.random.default_rng(0)
    plots = pd.DataFrame({"species": "A", "heat": rng.normal(size=300)})
    plots["present"] = (plots.heat + rng.normal(0, 0.3, 300) > 0).astype(int)
    records = sy.Records.read(plots, response="present", keep=["heat"])
    model = sy.Ensemble().fit(records, predictors=["heat"])
    cold, warm = model.predict(pd.DataFrame({"heat": [-1.5, 1.5]}))["A"]
    assert cold < 0.1 and warm > 0.9


def test_the_null_test_is_offered_only_the_chosen_predictors(world):
    survey = sy.Survey.of(world[2], world[0], **FEW)
    sample = sy.Ensemble(predictors=["forest"]).sample(survey, world[1].name)
    assert list(sample.candidates) == ["forest"]


def test_two_records_give_a_map_that_leans_on_maxent(world):
    layers, species, _ = world
    records = sy.Records.read(simulate.presences(species, layers, n=2), crs=3035)
    model = sy.Ensemble().fit(records, layers, **FEW)
    np.testing.assert_allclose(model.weights_, np.array([31, 1, 1, 1, 1]) / 35)
    assert np.nanstd(map_of(model, layers)) > 0


def test_given_weights_give_the_weighted_mean_and_its_spread(world):
    layers, species, _ = world
    records = sy.Records.read(simulate.survey(species, layers, 300), response="present", crs=3035)
    members = [sy.SDM(sy.GLM("temperature")), sy.SDM(sy.GLM("forest"))]
    model = sy.Ensemble(members, weights=[3, 1]).fit(records, layers)
    first, second = (map_of(member.fit(records, layers), layers) for member in members)
    assert list(model.members_) == ["glm 1", "glm 2"]
    np.testing.assert_allclose(map_of(model, layers), 0.75 * first + 0.25 * second, rtol=1e-6)
    disagreement = model.other_maps(cells(layers))[species.name, "disagreement"]
    np.testing.assert_allclose(disagreement, 0.1875**0.5 * abs(first - second), atol=1e-6)


def test_a_member_that_only_memorises_earns_little_weight(world):
    members = {"good": sy.MaxEnt(), "rote": KNeighborsClassifier(1), "blind": DummyClassifier()}
    model = sy.Ensemble(members).fit(world[2], world[0], **FEW)
    assert model.skill_["blind"] == 0.5
    assert model.skill_["rote"] < 0.7 and model.weights_["good"] > 0.65


def test_weights_shrink_toward_equal_as_records_get_fewer():
    skill = pd.Series([0.7, 0.7 + 0.1 * np.log(3)])
    np.testing.assert_allclose(shrunk_weights(skill, 0), [0.5, 0.5])
    np.testing.assert_allclose(shrunk_weights(skill, 30), [0.375, 0.625])
    np.testing.assert_allclose(shrunk_weights(skill, 10**9), [0.25, 0.75])
    np.testing.assert_allclose(shrunk_weights(skill, 30, np.array([3, 1])), [0.625, 0.375])


def test_ensembles_nest_and_take_fixed_maps(world, tmp_path):
    layers, species, records = world
    environment = Environment(layers, {"atlas": species.truth(layers)})
    inner = sy.Ensemble([sy.MaxEnt(), sy.GLM()], weights="equal")
    model = sy.Ensemble([inner, sy.FixedMap(source="atlas")]).fit(records, environment, **FEW)
    model.save(tmp_path / "model.sympatry")
    places = Cells(layers.grid, environment)
    mapped = sy.load(tmp_path / "model.sympatry").suitability(places)[species.name]
    assert pd.Series(mapped).corr(pd.Series(species.probability(layers).ravel())) > 0.9
    assert (species.name, "novelty") in model.other_maps(places)


def test_a_member_that_fails_is_left_out_and_named(world):
    layers, _, records = world
    survey = sy.Survey.of(records, layers, **FEW)
    model = sy.Ensemble([sy.MaxEnt(), sy.FixedMap()]).fit(survey)
    assert model.weights_.to_dict() == {"maxent": 1.0}
    assert model.tables(survey)["notes"]["text"].str.contains("fixedmap was left out").any()
    with pytest.raises(sy.FitError, match="No member"):
        sy.Ensemble([sy.FixedMap()]).fit(survey)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": []}, "no members"),
        ({"members": ["maxent"]}, "cannot be a member"),
        ({"members": sy.MaxEnt()}, "must be a list"),
        ({"members": [sy.MaxEnt()], "spatial": False}, "default members"),
        ({"weights": "best"}, "skill"),
        ({"weights": [1, 2]}, "one for each"),
        ({"weights": [1, 1, 1, 1, -1]}, "none negative"),
        ({"predictors": ["temprature"]}, "temperature"),
    ],
)
def test_bad_settings_are_refused(world, settings, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Ensemble(**settings).fit(world[2], world[0], **FEW)


@pytest.fixture(scope="module")
def land():
    return simulate.landscape(110, 100, cell_size=2000)


@pytest.fixture(scope="module")
def biased(land):
    species = [simulate.virtual_species(land, f"S{number}", seed=number) for number in range(10)]
    bias = simulate.sampling_bias(land, strength=2)
    return species, simulate.presences(species, land, 80, bias=bias)


def test_the_target_group_corrects_biased_sampling(land, biased):
    species, records = biased[0], sy.Records.read(biased[1], crs=3035)
    gains = []
    for one in species[:3]:
        corrected = sy.Ensemble(weights="equal").fit(records, land, one.name, **GROUP)
        plain = sy.Ensemble(weights="equal").fit(records, land, one.name, **FEW)
        gains.append(fidelity(corrected, one, land) - fidelity(plain, one, land))
    assert corrected.habitat_.effort_probability > 0.99
    added = corrected.habitat_.at(survey_sites := sy.Survey.of(records, land).points)
    assert np.isclose(added, added.max()).sum() == pytest.approx(len(survey_sites) / 2, rel=0.1)
    assert np.mean(gains) > 0.1


def test_a_shared_habitat_survives_the_correction(land):
    niche = {"forest": simulate.Slope(0.06), "temperature": simulate.Bell(10, 2)}
    species = [simulate.virtual_species(land, f"S{number}", niche) for number in range(8)]
    records = sy.Records.read(simulate.presences(species, land, 80), crs=3035)
    kept = sy.Ensemble().fit(records, land, "S0", **GROUP)
    lost = sy.Ensemble(shared_habitat=False, weights="equal").fit(records, land, "S0", **GROUP)
    assert kept.habitat_.effort_probability < 0.5
    assert fidelity(kept, species[0], land) > 0.8 > 0.5 > fidelity(lost, species[0], land)


def test_a_rare_species_borrows_its_shape_from_those_that_it_lives_with(land):
    guilds = [simulate.virtual_species(land, "Guild", seed=number).responses for number in range(3)]
    common = [simulate.virtual_species(land, f"S{n}", guilds[n % 3]) for n in range(9)]
    rare = [simulate.virtual_species(land, f"R{n}", guilds[n % 3]) for n in range(6)]
    tables = simulate.presences(common, land, 150), simulate.presences(rare, land, 9, seed=2)
    survey = sy.Survey.of(sy.Records.read(pd.concat(tables), crs=3035), land, **GROUP)
    gains = []
    for one in rare:
        borrowing = fitted(sy.Ensemble(shared_habitat=False), survey, one.name)
        weights = [borrowing.weights_["maxent"] / borrowing.weights_["forest"], 3, 1, 1, 1]
        alone = fitted(sy.Ensemble(weights=weights, shared_habitat=False), survey, one.name)
        gains.append(fidelity(borrowing, one, land) - fidelity(alone, one, land))
    assert borrowing.weights_["community"] == pytest.approx(3 * borrowing.weights_["forest"])
    assert "community" not in alone.members_
    assert np.mean(gains) > 0.02


def test_the_groups_maps_at_a_site_are_those_of_a_fit_without_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 2)), columns=["heat", "rain"])
    found = (rng.random((40, 3)) < 0.4).astype(np.float32)
    encoding, maps = Encoding(table, spatial=False), GroupMaps(curves=0.0, surface=1.5)
    left_out = maps.fit_left_out(encoding, rows := encoding.encode(table), found, rng)
    fitted_maps, features = maps._link(rows), maps._features(rows, np.arange(40))[0].T.astype(float)
    excess = (found - np.outer(found.sum(1), found.sum(0) / found.sum())) / found.mean(0) ** 0.5
    ridge = Ridge(20.0, fit_intercept=False)
    expected = cross_val_predict(ridge, features, excess, cv=LeaveOneOut())
    unit = expected.var(axis=0).sum() ** 0.5
    np.testing.assert_allclose(left_out, expected / unit, atol=2e-3)
    fit = ridge.fit(features, excess).predict(features)
    np.testing.assert_allclose(fitted_maps, fit / unit, atol=2e-3)


class East:
    def assign(self, points):
        return (points.x > self.border).astype(np.intp)


def test_withheld_records_of_any_species_change_nothing(land, biased):
    records, east = biased[1], East()
    east.border = land.grid.bounds[0] + 2000 * 70
    maps = []
    for given in (records, records[records.x <= east.border]):
        survey = sy.Survey.of(sy.Records.read(given, crs=3035), land, **GROUP).without(east, 1)
        maps.append(map_of(fitted(sy.Ensemble(), survey, "S0"), land))
    assert (records.x > east.border).sum() > 20
    np.testing.assert_array_equal(*maps)


def test_a_study_writes_members_maps_and_a_note(tmp_path):
    write_inputs(tmp_path)
    models = {
        "all": {"kind": "ensemble", "weights": "equal"},
        "two": {"kind": "ensemble", "members": ["maxent", {"kind": "glm", "ridge": 1.0}]},
    }
    study = write_study(
        tmp_path,
        models=models,
        background={"method": "target-group", "size": 500},
        validation={"folds": 2},
        records={"file": "records.csv", "crs": "EPSG:3035", "only": "Cold lover"},
    )
    outcome = sy.run(study, jobs=1)
    assert not outcome.failures
    members = table(outcome.folder, "members")
    np.testing.assert_allclose(members.groupby(["species", "model"])["weight"].sum(), 1, rtol=1e-4)
    assert set(members.query("model == 'two'")["member"]) == {"maxent", "glm"}
    assert {"suitability", "disagreement", "novelty"} <= set(table(outcome.folder, "maps")["kind"])
    importance = table(outcome.folder, "importance").query("species == 'Cold lover'")
    assert importance.loc[importance["value"].idxmax(), "predictor"] == "temperature"
    page = outcome.report.read_text()
    assert "as habitat rather than bias" in page and "Inner AUC" in page
