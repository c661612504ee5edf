import numpy as np
import pandas as pd
import pytest
from common import SHARED
from null_model import LANDSCAPES, passes, real_species, world

import sympatry as sy
from sympatry.evaluate import null_model
from sympatry.evaluate.null_model import null_p


@pytest.mark.parametrize(
    ("landscape", "kind"), [("smooth", "binary"), ("island", "count"), ("degrees", "presence")]
)
def test_patches_fail_and_niches_pass(landscape, kind):
    landscapes = [LANDSCAPES[landscape](seed) for seed in range(5)]
    assert passes("patch", 4 * landscapes, kind)["patch"] <= 0.1
    assert passes("niche", 2 * landscapes, kind)["niche"] >= 0.9


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="needs ../shared/data")
def test_the_sloth_and_the_lizard_pass():
    assert [row["seeds that pass"] for row in real_species(1)] == [1, 1, 1]


def test_the_gains_are_those_of_a_general_optimiser():
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    terms, weights = rng.normal(size=(3, 330, 4)), rng.uniform(1, 2, 30)
    terms[:, :30] = 0.3 * terms[:, :30] + [1.5, 0, -1, 0]
    shares = weights / weights.sum()
    prior = np.append(0.02 * shares, np.full(300, 0.98 / 300))

    def loss(beta, own):
        return np.log(prior @ np.exp(own @ beta)) - shares @ own[:30] @ beta + beta @ beta / 60

    best = [-minimize(loss, np.zeros(4), (own,)).fun for own in terms]
    found = [null_model._gain(own, weights) for own in terms.astype(np.float32)]
    assert found == pytest.approx(best, abs=1e-3)


def plots(n=300, seed=0):
    """Presence follows the class of the soil, which is patchy, and not the trend."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 100, (n, 2)), columns=["x", "y"]).assign(species="a")
    soil = rng.integers(0, 4, (10, 10))[tuple((table[["x", "y"]].to_numpy().T // 10).astype(int))]
    present = (rng.random(n) < np.where(soil == 2, 0.9, 0.05)).astype(int)
    return table.assign(soil=np.array(list("abcd"))[soil], trend=table["x"] ** 2, present=present)


def scores(table, model=None, response="present"):
    names = ["soil", "trend"]
    records = sy.Records.read(table, crs="none", response=response, keep=names)
    model = model or sy.SDM(sy.GLM())
    return sy.cross_validate(model, records, predictors=names, validation=sy.Validation(folds=2))


def p_of(found):
    return found.metrics.query("metric == 'null_p'")["value"].item()


def test_each_model_is_tested_on_its_own_predictors_even_without_layers():
    assert p_of(scores(plots())) <= 0.05
    assert p_of(scores(plots(), sy.SDM(sy.GLM(), predictors=["trend"]))) > 0.05


def test_measurements_are_tested_too():
    table = plots().assign(mass=lambda own: own["present"] - 3 + own["y"] / 1000)
    assert p_of(scores(table, response="mass")) <= 0.05


def test_the_order_of_the_rows_changes_nothing():
    model = sy.SDM(sy.GLM(), predictors=["trend"])
    assert p_of(scores(plots(), model)) == p_of(scores(plots().iloc[::-1], model))


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (plots().drop(columns=["x", "y"]), "needs the coordinates"),
        (plots().assign(x=lambda own: own["x"] // 25, y=lambda own: own["y"] // 25), "are 16"),
        (plots().assign(soil="a", trend=1.0), "no predictor varies"),
    ],
)
def test_a_note_says_why_the_test_cannot_be_made(table, reason):
    found = scores(table)
    assert "null_p" not in set(found.metrics.get("metric", ()))
    assert reason in found.notes.query("code == 'no_null_test'")["text"].item()


def test_the_work_is_bounded_however_many_rows_and_layers_there_are(monkeypatch):
    known, shapes, solve = world("niche", LANDSCAPES["smooth"](1), "binary", 1), [], np.linalg.solve
    rng = np.random.default_rng(1)
    noise = {f"noise{n}": rng.normal(size=known.layers.grid.shape) for n in range(30)}
    layers = known.layers.merged(sy.Layers.from_arrays(noise, known.layers.grid))
    table = sy.simulate.survey(known.species, layers, 30_000)
    survey = sy.Survey.of(sy.Records.read(table, crs=3035, response="present"), layers)
    gain = null_model._gain
    monkeypatch.setattr(null_model, "_gain", lambda t, w: shapes.append(len(t)) or gain(t, w))
    monkeypatch.setattr(np.linalg, "solve", lambda a, b: shapes.append(a.shape[1]) or solve(a, b))
    assert null_p(survey.sample("Focal"), survey.predictors, 1) <= 0.05
    assert set(shapes) == {2400, 24}
