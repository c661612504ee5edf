import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.gaussian_process.kernels import Matern
from sklearn.tree import DecisionTreeRegressor

import sympatry as sy
from sympatry.core.storage.trees import joined
from sympatry.glm.solver import Observations
from sympatry.models import kernels
from sympatry.models.encoding import Encoded, Encoding
from sympatry.models.ensemble import BoostedTrees, Forest, GaussianProcess, process
from sympatry.models.ensemble.trees import Trees, _from_nodes

LEARNERS = [GaussianProcess(), GaussianProcess(curves=0, surface=2), Forest(40), BoostedTrees()]
NAMES = ["additive", "process", "forest", "boosting"]


def sites(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "heat": rng.normal(10, 3, count),
            "rain": rng.lognormal(6, 1, count),
            "soil": pd.Categorical(rng.choice(["clay", "peat", "sand"], count)),
        },
        index=pd.MultiIndex.from_arrays(rng.uniform(0, 100, (2, count)), names=["x", "y"]),
    )
    return table, (0.5 - ((table.heat - 11) / 4) ** 2 + (table.soil == "peat")).to_numpy()


def fit(learner, kind, table, response):
    return learner.for_response(kind).set_params(random_state=1).fit(table, response)


@pytest.mark.parametrize("learner", LEARNERS, ids=NAMES)
@pytest.mark.parametrize("kind", ["binary", "count", "continuous"])
def test_the_expected_response_is_recovered_on_its_own_scale(learner, kind):
    rng, (table, link), (new, truth) = np.random.default_rng(0), sites(1500, 1), sites(1000, 2)
    response, truth = {
        "binary": (rng.random(1500) < expit(2 * link - 1), expit(2 * truth - 1)),
        "count": (rng.poisson(20 * np.exp(link)), 20 * np.exp(truth)),
        "continuous": (rng.normal(500 + 40 * link, 20), 500 + 40 * truth),
    }[kind]
    predicted = fit(learner, kind, table, response).predict_suitability(new)
    assert np.sqrt(np.mean((predicted - truth) ** 2)) < 0.4 * truth.std()
    assert abs(predicted.mean() - truth.mean()) < 0.1 * truth.std()


@pytest.mark.parametrize("learner", LEARNERS, ids=NAMES)
def test_the_field_finds_a_pattern_and_can_be_left_out(learner):
    table, _ = sites(800, 1)
    east = table.index.get_level_values("x") > 50
    model = fit(learner, "binary", table, np.random.default_rng(0).random(800) < 0.1 + 0.8 * east)
    placed, plain = model.predict_suitability(table), model.predict_suitability(table, field=False)
    assert placed[east].mean() - placed[~east].mean() > 0.5
    moved = table.set_axis(table.index[::-1])
    np.testing.assert_array_equal(model.predict_suitability(moved, field=False), plain)
    np.testing.assert_array_equal(model.predict_suitability(table.reset_index(drop=True)), plain)
    assert plain.mean() == pytest.approx(0.5, abs=0.2)


def test_classes_match_by_value_and_scores_stop_at_the_training_range():
    table, _ = sites(300, 1)
    encoding = Encoding(table, spatial=True)
    recoded = table.assign(soil=table.soil.cat.set_categories(["bog", "sand", "peat", "clay"]))
    np.testing.assert_array_equal(encoding.encode(recoded).classes, encoding.encode(table).classes)
    strange = encoding.encode(table.assign(soil=pd.Categorical(["bog"] * 300), heat=1e9))
    assert not strange.classes.any()
    assert (strange.scores[:, 0] == encoding.encode(table).scores[:, 0].max()).all()


def test_scores_are_linear_between_the_knots():
    table, new = sites(300, 1)[0], sites(5000, 2)[0]
    encoding = Encoding(table, spatial=False)
    expected = [np.interp(new[name], *knots) for name, knots in encoding.knots.items()]
    np.testing.assert_allclose(encoding.encode(new).scores.T, expected, atol=1e-4)


def grown_trees():
    """scikit-learn's, held as release 0.1.0 held them, and upgraded."""
    rng = np.random.default_rng(0)
    matrix = rng.integers(0, 40, (1500, 4)).astype(np.float32) / 8
    fits = [
        DecisionTreeRegressor(max_depth=depth).fit(matrix[:400], rng.normal(size=400))
        for depth in (1, 4, None)
    ]
    nodes = [own.tree_ for own in fits]
    state = {
        "children": joined([np.c_[own.children_left, own.children_right] for own in nodes])[1],
        "columns": np.concatenate([own.feature for own in nodes]),
        "cuts": np.concatenate([own.threshold for own in nodes]),
        "values": np.concatenate([own.value.ravel() for own in nodes], dtype=np.float32),
        "stand_ins": matrix[:3, :2],
    }
    trees = object.__new__(Trees)
    vars(trees).update(_from_nodes(state))
    return fits, trees, matrix, Encoded(matrix[:, 2:], matrix[:, :0], matrix[:, :2])


def test_trees_as_arrays_equal_scikit_learns_own():
    fits, trees, matrix, rows = grown_trees()
    np.testing.assert_allclose(
        trees.total(rows), sum(own.predict(matrix) for own in fits), atol=1e-6
    )
    lost = Encoded(rows.scores, rows.classes, rows.places * np.nan)
    at_stand_ins = [
        own.predict(np.hstack([np.tile(place, (1500, 1)), rows.scores]))
        for own, place in zip(fits, trees.stand_ins, strict=True)
    ]
    np.testing.assert_allclose(trees.total(lost), sum(at_stand_ins), atol=1e-6)


@pytest.mark.parametrize("damaged", ["sizes", "splits"])
def test_damaged_trees_are_refused(damaged):
    _, trees, _, rows = grown_trees()
    getattr(trees, damaged)[0] = 10**6
    with pytest.raises(sy.InputError, match="damaged"):
        trees.total(rows)


@pytest.mark.parametrize(("term", "nu", "length"), [("field", 0.5, 1), ("surface", 1.5, 3**0.5)])
def test_landmark_features_reproduce_the_matern_kernel(term, nu, length):
    points = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    features = kernels.correlation(term, points, points) @ kernels.whitening(term, points)
    np.testing.assert_allclose(features @ features.T, Matern(length, nu=nu)(points), atol=1e-4)


def test_the_mode_and_the_evidence_match_brute_force():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1, 200)).astype(np.float32)
    found, weights = rng.random(200) < expit(features[0]), rng.uniform(0.5, 2, 200)

    def log_joint(effect):
        link = features[0].astype(float) * effect
        return weights @ (found * link - np.logaddexp(0, link)) - effect**2 / 2

    data = Observations("bernoulli", 1.0 * found, weights, np.zeros(200))
    effects = process._mode(features, data)
    assert effects[0] == pytest.approx(minimize(lambda b: -log_joint(b[0]), [0]).x[0], abs=1e-3)
    grid = np.linspace(-3, 5, 2001)
    integral = np.trapezoid(np.exp([log_joint(b) for b in grid]), grid) / np.sqrt(2 * np.pi)
    assert process._evidence(features, data, effects) == pytest.approx(np.log(integral), abs=0.05)
