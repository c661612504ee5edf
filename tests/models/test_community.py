"""Communities: posteriors from any priors, edges learned without leaks, and what follows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import sympatry as sy
from sympatry import simulate
from sympatry.data.places import Cells, Environment
from sympatry.data.sites import as_points
from sympatry.models import Stack
from sympatry.models.chain import Chain, Level
from sympatry.models.community.learning import (
    ChildTrials,
    Trials,
    learn_edges,
    single_parent_gains,
)
from sympatry.models.community.trials import run_trials

FOCAL = ["Generalist 1", "Generalist 2", "Generalist 3"]
GIVEN = pd.DataFrame(
    {
        "parent": ["specialist 1", "Generalist 1", "Specialist 2"],
        "child": ["Generalist 1", "Generalist 2", "Generalist 2"],
        "sign": ["+", "+", "-"],
    }
)


@pytest.fixture(scope="module")
def layers():
    layers = simulate.landscape(120, 100, extra=2, correlation=0.3)
    return layers.select([name for name in layers.names if name not in layers.categorical])


def survey_of(table, layers, response=None):
    records = sy.Records.read(table, crs=layers.grid.crs, response=response)
    return sy.Survey.of(records, layers, background=sy.Background(size=1500))


@pytest.fixture(scope="module")
def community(layers):
    species, edges = simulate.planted_community(layers, 3, 5, 3)
    return simulate.presences(species, layers, n=250), edges


@pytest.fixture(scope="module")
def survey(community, layers):
    return survey_of(community[0], layers)


@pytest.fixture(scope="module")
def sites(layers):
    x, y = layers.random_points(200, seed=2)
    return pd.DataFrame({"x": x, "y": y})


@pytest.fixture(scope="module")
def priors(survey, sites, layers):
    return Stack(sy.SDM(sy.GLM())).fit(survey).predict(sites, layers)


def given(**settings):
    """The rule in full, on priors that were fitted alone."""
    return sy.Community(sy.GLM(), GIVEN, focal=FOCAL, protocol="paper", partitions=4, **settings)


def lifted(prior, effect):
    return prior + np.minimum(prior, 1 - prior) * effect


def test_posteriors_follow_from_the_priors_of_any_model(survey, sites, layers, priors):
    posterior = given().fit(survey).predict(sites, layers)
    first = lifted(priors["Generalist 1"], priors["Specialist 1"])
    second = lifted(priors["Generalist 2"], first - priors["Specialist 2"])
    expected = np.column_stack([first, second, priors["Generalist 3"]])
    np.testing.assert_allclose(posterior[FOCAL], expected, atol=1e-12)


def test_a_chain_can_give_the_priors(survey, sites, layers):
    chain = Chain([Level("region", sy.GLM(), cell_size=4000), Level("local", sy.GLM())])
    model = sy.Community(chain, GIVEN[:1], focal=FOCAL[:1], protocol="paper", partitions=4)
    child, parent = (
        clone(chain).fit(survey, species=name).predict(sites, layers)[name]
        for name in ("Generalist 1", "Specialist 1")
    )
    posterior = model.fit(survey).predict(sites, layers)["Generalist 1"]
    np.testing.assert_allclose(posterior, lifted(child, parent))


def test_a_map_made_elsewhere_is_the_prior_of_a_species_without_records(community, layers, sites):
    chance = sy.Layers.from_arrays({"wolf": np.full(layers.grid.shape, 0.25)}, layers.grid)
    records = sy.Records.read(community[0], crs=layers.grid.crs)
    edges = pd.DataFrame({"parent": ["Wolf"], "child": ["Generalist 1"], "sign": [-1]})
    model = sy.Community(edges=edges, priors={"Wolf": sy.FixedMap("wolf")}, focal=FOCAL[:1])
    model.set_params(protocol="paper", partitions=4)
    model.fit(records, layers.merged(chance), predictors=layers.names)
    prior = model.baseline_.predict(sites, layers)
    np.testing.assert_allclose(model.predict(sites, layers.merged(chance)), lifted(prior, -0.25))


def test_planted_edges_are_mostly_found_and_little_else(community, survey):
    model = sy.Community(focal=FOCAL, partitions=8, known=community[1]).fit(survey)
    edges = model.tables(survey)["network_edges"].query("fate == 'kept'")
    assert (edges["verdict"] == "matched").sum() >= 2
    assert (edges["verdict"] != "matched").sum() <= 1
    assert set(edges["child"]) <= set(FOCAL)
    assert (np.sign(edges["shift"]) == edges["sign"]).all()


def test_without_interactions_there_is_no_held_out_gain(layers):
    species, _ = simulate.planted_community(layers, 3, 5, 0)
    survey = survey_of(simulate.presences(species, layers, n=50), layers)
    model = sy.Community(focal=FOCAL, partitions=8)
    scores = sy.cross_validate(model, survey, validation=sy.Validation(folds=3))
    gains = scores.metrics.query("metric == 'delta_auc'")
    assert set(gains["species"]) == set(FOCAL)
    assert gains["value"].mean() <= 0.01


@pytest.mark.parametrize("protocol", ["nested", "paper"])
def test_the_gain_is_paired_with_the_priors_on_the_same_folds(survey, protocol):
    model = given().set_params(protocol=protocol)
    with_edges, without = (
        sy.cross_validate(
            one, survey, species=FOCAL, validation=sy.Validation(folds=2)
        ).fold_metrics.pivot(index=["species", "fold"], columns="metric", values="value")
        for one in model.variants().values()
    )
    for name in ("auc", "tss"):
        np.testing.assert_allclose(with_edges[f"delta_{name}"], with_edges[name] - without[name])
    assert (with_edges.loc["Generalist 3", "delta_auc"] == 0).all()


class East:
    def __init__(self, x):
        self.x = x

    def assign(self, points):
        return (points.x > self.x).astype(np.intp)


def test_withheld_records_of_any_species_choose_nothing(community, layers):
    table = community[0]
    east = East(layers.grid.bounds[0] + 80_000)
    shuffled = table.copy()
    held = table["x"] > east.x
    shuffled.loc[held, "species"] = np.random.default_rng(0).permutation(table["species"][held])
    model = sy.Community(sy.SDM(sy.GLM()), focal=FOCAL[:2], partitions=4, consistency=0.5)
    one, other = (
        model.fit(survey_of(records, layers).without(east, 1)).edges_
        for records in (table, shuffled)
    )
    assert len(one)
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("paper", [False, True])
def test_only_the_papers_parents_have_seen_the_test_sites(layers, paper):
    random = np.random.default_rng(0)
    x, y = layers.random_points(300, seed=3)
    found = pd.DataFrame({"x": x, "y": y, "present": random.integers(0, 2, 300)})
    twins = pd.concat([found.assign(species="a"), found.assign(species="b")])
    stack = Stack(sy.SDM(KNeighborsClassifier(1)))
    trials = run_trials(stack, survey_of(twins, layers, "present"), ["a"], ["b"], 4, paper)
    own = trials.children["a"]
    parent_alone = own.scores(trials.priors[trials.rows["b"], own.columns]).mean()
    assert parent_alone > 0.95 if paper else parent_alone < 0.65
    assert np.diff(own.bounds[:, [0, 2]]).ravel() == pytest.approx(75, abs=5)


def test_the_papers_protocol_uses_logistic_priors_and_keeps_its_own_gains(survey):
    prior = sy.SDM(sy.MaxEnt())
    model = sy.Community(prior, GIVEN, focal=FOCAL, protocol="paper", partitions=4).fit(survey)
    tables = model.tables(survey)
    assert tables["networks"]["prior_scale"].tolist() == ["logistic"]
    assert prior.estimator.output == "cloglog"
    gains = tables["paper_gains"].groupby("species")["delta_auc"]
    assert gains.size().tolist() == [4, 4, 4]
    assert gains.mean()["Generalist 1"] > 0 == gains.mean()["Generalist 3"]


def array_trials(priors, truths, partitions=8):
    """Trials in which each child is present with a true chance, at places split evenly."""
    random, children = np.random.default_rng(1), {}
    for child, truth in truths.items():
        present = random.random(len(truth)) < truth
        sides = [
            part[present[part] == side]
            for part in np.array_split(np.arange(len(truth)), partitions)
            for side in (True, False)
        ]
        ends, columns = np.cumsum([0, *map(len, sides)]), np.concatenate(sides)
        bounds = np.column_stack([ends[:-1:2], ends[1::2], ends[2::2]])
        children[child] = ChildTrials(columns, priors[child].to_numpy()[columns], bounds)
    return Trials({name: row for row, name in enumerate(priors)}, priors.to_numpy().T, children)


@pytest.fixture(scope="module")
def chances():
    return pd.DataFrame(np.random.default_rng(0).beta(0.7, 0.7, (16_000, 4)), columns=list("abcd"))


def test_single_parent_gains_agree_with_scikit_learn(chances):
    trials = array_trials(chances, {"c": lifted(chances["c"], -chances["a"])})
    own, gains = trials.children["c"], []
    for start, middle, end in own.bounds:
        rows, present = chances.iloc[own.columns[start:end]], np.arange(start, end) < middle
        after = roc_auc_score(present, lifted(rows["c"], -rows["a"]))
        gains.append(after - roc_auc_score(present, rows["c"]))
    table = single_parent_gains(trials, list("abcd")).set_index(["parent", "sign"])
    assert len(table) == 6
    assert table.loc[("a", -1), "gain"] == pytest.approx(np.mean(gains))


def test_hill_climbing_drops_a_parent_that_only_echoes_another(chances):
    chances = chances.assign(b=0.7 * chances["a"] + 0.3 * chances["b"], c=0.3 + 0.2 * chances["c"])
    trials = array_trials(chances, {"c": lifted(chances["c"], chances["a"] - chances["d"])})
    for refine, fate in [(False, "kept"), (True, "redundant")]:
        edges = learn_edges(trials, list("abd"), sy.Network, 0.75, 0.004, refine)
        assert edges.set_index("parent")["fate"].to_dict() == {"a": "kept", "b": fate, "d": "kept"}


@pytest.mark.parametrize("refine", [False, True])
def test_a_learned_cycle_loses_its_weaker_edge(chances, refine):
    chances = chances.assign(a=0.1 + 0.8 * chances["a"], b=0.1 + 0.8 * chances["b"])
    truths = {
        "a": lifted(chances["a"], -0.9 * chances["b"]),
        "b": lifted(chances["b"], 2 * chances["a"] - 1),
    }
    edges = learn_edges(array_trials(chances, truths), list("ab"), sy.Network, 0.75, 0, refine)
    assert edges[["parent", "fate"]].to_numpy().tolist() == [["a", "kept"], ["b", "cycle"]]


def test_a_local_network_holds_only_in_its_region_and_scenario(survey, sites, layers, priors):
    left, bottom, _, top = layers.grid.bounds
    west = shapely.box(left, bottom, left + 60_000, top)
    opposite = GIVEN[:1].assign(sign="-")
    model = given(local={"later": sy.LocalEdges(opposite, west, ("2050",))}).fit(survey)
    for scenario, sign in [("present", 1), ("2050", np.where(sites["x"] < left + 60_000, -1, 1))]:
        points = as_points(sites, layers.grid.crs, Environment(layers, scenario=scenario))
        np.testing.assert_allclose(
            model.predict(points)["Generalist 1"],
            lifted(priors["Generalist 1"], sign * priors["Specialist 1"]),
        )


def test_maps_of_differences_richness_losses_and_arrivals(survey, sites, layers, priors):
    invasion = pd.DataFrame({"parent": ["Invader"], "child": ["Generalist 3"], "sign": ["-"]})
    model = given(lost=["Specialist 1"], arrives=["Invader"])
    model.set_params(edges=pd.concat([GIVEN, invasion])).fit(survey)
    points = as_points(sites, layers.grid.crs, Environment(layers))
    maps, posterior = model.other_maps(points), model.predict(points)
    lost_first = priors["Generalist 1"] - posterior["Generalist 1"]
    expected = {
        ("Generalist 1", "interaction-effect"): -lost_first,
        ("Generalist 1", "if Specialist 1 is lost"): lost_first,
        ("Generalist 2", "if Specialist 1 is lost"): lifted(priors["Generalist 2"], lost_first)
        - priors["Generalist 2"],
        ("Generalist 3", "if Invader arrives"): lifted(priors["Generalist 3"], -1)
        - priors["Generalist 3"],
    }
    for subject, values in expected.items():
        np.testing.assert_allclose(maps[subject], values, atol=1e-12)
    assert ("Generalist 3", "if Specialist 1 is lost") not in maps
    each = model.predict_map(layers).sum("species", skipna=False)
    np.testing.assert_allclose(model.predict_map(layers, "richness")[0], each, atol=1e-5)


def test_a_window_with_too_many_priors_is_solved_in_parts(survey, layers, monkeypatch):
    model = given().fit(survey)
    whole = model.predict(Cells(layers.grid, Environment(layers)))
    monkeypatch.setattr("sympatry.models.community.posteriors._MOST_PRIORS", 7000)
    cells = Cells(layers.grid, Environment(layers))
    pd.testing.assert_frame_equal(model.predict(cells), whole)
    assert not any((own, "suitability") in cells.memo for own in model.ancestors_.models_.values())


def test_a_parent_too_scarce_to_fit_is_left_out_and_said_to_be(community, layers):
    table = community[0]
    rare = table["species"] == "Specialist 2"
    survey = survey_of(pd.concat([table[~rare], table[rare][:1]]), layers)
    tables = given().fit(survey).tables(survey)
    assert tables["network_edges"].set_index("parent")["fate"]["Specialist 2"] == "no prior"
    assert tables["notes"]["text"].str.contains("Specialist 2 has only one usable").any()


def test_a_fitted_community_survives_saving_and_pickling(survey, sites, layers, tmp_path):
    region = shapely.box(*layers.grid.bounds).buffer(-30_000)
    model = given(local={"middle": sy.LocalEdges(GIVEN[:1], region)}).fit(survey)
    model.save(tmp_path / "community.sympatry")
    for copy in (sy.load(tmp_path / "community.sympatry"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.predict(sites, layers), model.predict(sites, layers))


def test_focal_species_are_those_with_enough_records(community, layers):
    table = community[0]
    few = table[table["species"].isin(FOCAL) | (table.groupby("species").cumcount() < 20)]
    survey = survey_of(few, layers)
    everyone = survey.records.species
    assert sy.Community().groups(survey, everyone) == [tuple(FOCAL)]
    assert sy.Community(focal=np.array(FOCAL)).groups(survey, everyone) == [tuple(FOCAL)]
    assert sy.Community(edges=GIVEN).groups(survey, everyone) == [tuple(everyone)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": GIVEN.replace("Specialist 2", "Specialst 2")}, "Did you mean 'Specialist 2'"),
        ({"focal": ["Generalst 1"]}, "Did you mean 'Generalist 1'"),
        ({"lost": ["Wolf"]}, "no species 'Wolf'"),
        (
            {"edges": pd.concat([GIVEN, GIVEN[1:2].set_axis(["child", "parent", "sign"], axis=1)])},
            "cycle",
        ),
        ({"min_records": 1000}, "No species has the 1000 presences"),
        ({"protocol": "papers"}, "Did you mean 'paper'"),
        ({"rule": "full"}, "need given edges"),
        ({"partitions": 1}, "give 4 to"),
        ({"prior": sy.FixedMap("rainfall"), "edges": GIVEN}, "between 0 and 1"),
    ],
)
def test_faulty_settings_are_refused(survey, settings, message):
    with pytest.raises(sy.InputError, match=message):
        sy.Community(**settings).fit(survey)
