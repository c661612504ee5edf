"""Niches and edge strengths fitted together, against simulated truth."""

import network_truth as truth
import numpy as np
import pandas as pd
import pytest
import shapely

import sympatry as sy
from sympatry import simulate
from sympatry.data.places import Environment
from sympatry.data.sites import as_points

HOST = pd.DataFrame({"parent": ["Host"], "child": "Child", "sign": 1})


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"by_plot": False},
        {"effect": "needs the host"},
        {"prior": truth.PRIORS["straight GLM"]},
    ],
    ids=str,
)
def test_a_true_edge_is_counted_once_and_its_loss_is_mapped(case):
    found = truth.means([truth.one_edge(seed, plots=3000, **case) for seed in range(3)])
    assert found["occupancy error"] < 0.02
    assert found["map error"] < found["prior's map error"]
    assert found["error of the loss map"] < 0.03


def test_a_useless_edge_does_nothing():
    found = truth.means([truth.one_edge(seed, "none") for seed in range(4)])
    assert found["edge kept"] == found["Δ log loss"] == 0


def test_planted_edges_are_learned_from_shared_plots_and_little_else():
    found = truth.means([truth.planted(seed, 6) for seed in range(3)])
    assert found["found"] >= 0.85 * 6
    assert found["false"] < 1
    assert truth.means([truth.planted(seed, 0) for seed in range(3)])["false"] < 1


@pytest.fixture(scope="module")
def plots():
    """A rare host helps a common child in the west alone, and the child helps a guest."""
    rng = np.random.default_rng(1)
    sites = truth.conditions(2000, rng)
    host = rng.random(2000) < 0.3
    child = rng.random(2000) < 0.4 + 0.32 * host * (sites["x"] < 5e4)
    guest = rng.random(2000) < 0.25 + 0.2 * child
    return sites, truth.survey_of(sites, {"Host": host, "Child": child, "Guest": guest})


@pytest.mark.parametrize(
    ("settings", "parent", "direction"),
    [
        ({}, "Child", "convention"),
        ({"known": HOST}, "Host", "known"),
        ({"focal": ["Child", "Guest"]}, "Host", "roles"),
    ],
)
def test_direction_comes_from_the_user_or_is_said_to_be_convention(
    plots, settings, parent, direction
):
    edges = sy.Community(**settings).fit(plots[1]).edges_
    assert len(edges) == 2  # the host reaches the guest only through the child
    edge = edges[(edges[["parent", "child"]] == "Host").any(axis=1)].iloc[0]
    assert (edge["parent"], edge["direction"], edge["fate"]) == (parent, direction, "kept")


def test_mapping_only_some_species_gives_no_edge_a_direction(plots):
    edges = sy.Community().fit(plots[1], species=["Child"]).edges_
    assert set(edges["direction"]) == {"convention"}


def test_an_edge_is_fitted_where_it_holds_and_a_newcomers_stays_as_given(plots, tmp_path):
    sites, survey = plots
    invasion = pd.DataFrame({"parent": ["Invader"], "child": "Child", "sign": -1})
    west = sy.LocalEdges(pd.concat([HOST, invasion]), shapely.box(0, 0, 5e4, 1e5))
    model = sy.Community(edges=invasion, local={"west": west}, arrives=["Invader"]).fit(survey)
    points, east = as_points(sites, model.crs_, Environment()), sites["x"] > 5e4
    assert model.edges_.set_index("parent")["efficacy"]["Host"] == pytest.approx(0.8, abs=0.15)
    child = model.predict(points)["Child"]
    assert (child[east].mean(), child[~east].mean()) == pytest.approx((0.4, 0.496), abs=0.03)
    invaded = child + model.other_maps(points)["Child", "if Invader arrives"]
    assert invaded[east].mean() < 0.01
    model.save(tmp_path / "web.sympatry")
    np.testing.assert_array_equal(sy.load(tmp_path / "web.sympatry").predict(sites)["Child"], child)


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "and"},
        {"rule": "sum", "network": {"alpha": {"prior": [0, 1], "value": [1, 2]}}},
        {"network": {"tables": {"Guest": pd.DataFrame(
            {"Child": [0, 1, 0, 1], "Host": [0, 0, 1, 1], "effect": [0, 1, -1, 0]}
        )}}},
    ],
    ids=["and", "sum", "table"],
)  # fmt: skip
def test_every_rule_is_fitted_and_ignores_a_wrong_edge(plots, settings):
    edges = pd.DataFrame({"parent": ["Child", "Host"], "child": "Guest", "sign": [1, -1]})
    model = sy.Community(edges=edges, lost=["Child", "Host"], **settings).fit(plots[1])
    points = as_points(plots[0], model.crs_, Environment())
    maps, guest = model.other_maps(points), model.predict(points)["Guest"]
    assert guest.mean() == pytest.approx(0.25 + 0.2 * 0.448, abs=0.02)
    assert (guest + maps["Guest", "if Child is lost"]).mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_allclose(maps.get(("Guest", "if Host is lost"), 0), 0, atol=1e-12)


def test_a_missing_square_in_the_prior_is_not_credited_to_an_edge():
    rng = np.random.default_rng(2)
    sites = truth.conditions(1000, rng)
    bell = truth.Bell(2.0, {"heat": 0.0}, 0.5)(sites)
    survey = truth.survey_of(sites, {name: rng.random(1000) < bell for name in ("Host", "Child")})
    straight = sy.GLM("heat")
    for edges in (HOST, None):
        model = sy.Community(straight, edges).fit(survey)
        assert "kept" not in set(model.edges_["fate"])


def test_presence_only_records_gain_in_log_loss_from_true_edges():
    layers = simulate.landscape(120, 100).select(["temperature", "rainfall", "forest"])
    species, edges = simulate.planted_community(layers, 2, 2, 2)
    records = sy.Records.read(simulate.presences(species, layers, n=600), crs=layers.grid.crs)
    scores = sy.cross_validate(
        sy.Community(edges=edges, focal=edges["child"].tolist()), records, layers,
        validation=sy.Validation("random", 3), background=sy.Background(size=2000),
    ).metrics  # fmt: skip
    assert scores.query("metric == 'delta_log_loss'")["value"].mean() < 0


def test_summed_richness_on_the_alps_is_what_was_seen(shared):
    plots = pd.read_csv(shared / "data/alps/plots.csv")
    names = [name for name in plots if "_" in name and plots[name].sum() >= 40]
    records = sy.Records.read(plots[["long", "lat", *names]], x="long", y="lat", crs=21781)
    layers = sy.Layers.open(shared / "data/alps/layers.tif", crs=21781)
    sites = plots[["long", "lat"]].set_axis(["x", "y"], axis=1)
    expected = sy.Community().fit(records, layers).predict(sites, layers).dropna().sum(axis=1)
    assert expected.mean() == pytest.approx(plots[names].sum(axis=1).mean(), rel=0.1)
