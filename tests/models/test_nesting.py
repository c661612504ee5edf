"""What a model says of itself holds as well within any other."""

import numpy as np
import pytest
from detection_cases import visits
from scipy.special import expit

import sympatry as sy
from sympatry.models.ensemble import Forest
from sympatry.models.joint.fit import JointFit
from sympatry.simulate.associations import associated_community

NESTS = {
    "scales": lambda model: sy.MultiScale(model=model),
    "ensemble": lambda model: sy.Ensemble([model], weights=[1.0]),
}


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
def test_a_nested_model_is_scored_at_each_visits_own_effort(nest):
    rng, X = np.random.default_rng(1), visits(300, 1)[::3].reset_index()
    X["seen"] = 1 * (rng.random(len(X)) < expit(X["a"] + 2 * X["effort"]))
    records = sy.Records.read(X, response="seen", crs="none", keep=["a", "effort"])
    survey, model = sy.Survey.of(records, predictors=["a"]), sy.SDM(sy.GLM(), effort=["effort"])
    folds = sy.Validation("random", 3)
    alone, nested = (
        sy.cross_validate(own, survey, validation=folds).metrics.set_index("metric")["value"]
        for own in (model, nest(model))
    )
    assert nested["log_loss"] == pytest.approx(alone["log_loss"], rel=1e-4)
    assert alone["log_loss"] < 0.55  # the map alone scores about 0.65


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
def test_nested_occupancy_is_cut_at_its_own_prevalence(nest):
    X = visits(100, 1).reset_index()
    records = sy.Records.read(X, response="detected", site="site", crs="none", keep=["a"])
    model = nest(sy.SDM(sy.INLA(terms={}))).fit(records, predictors=["a"])
    occupancy = model.predict(X[["x", "y", "a"]])["species"].mean()
    assert occupancy > X["detected"].mean() + 0.1
    assert model.thresholds_["species"]["maxsss"] == pytest.approx(occupancy)


def test_species_that_share_sites_are_asked_for_at_once(monkeypatch):
    world, predictors = associated_community(100), ["warmth", "moisture", "acidity"]
    records = sy.Records.read(world.sites.join(world.observed), crs="none", keep=predictors)
    survey = sy.Survey.of(records, predictors=predictors)
    model, asked, predict = sy.Joint().fit(survey), [], JointFit.predict
    monkeypatch.setattr(JointFit, "predict", lambda *given: asked.append(1) or predict(*given))
    together = {
        name: model.suitability_of(sample.points, name)
        for name, sample in model.samples(model.species_, survey.sample)
    }
    assert len(asked) == 1
    for name, values in together.items():
        alone = model.suitability_of(survey.sample(name).points, name)
        np.testing.assert_allclose(values, alone, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        sy.MultiScale(),
        sy.MultiScale(model=sy.MaxEnt()),
        sy.Ensemble([sy.MaxEnt(), sy.MultiScale()]),
    ],
)
def test_the_papers_protocols_reach_a_maxent_however_it_is_nested(model):
    chain = sy.Chain([sy.Level("only", model)], protocol="paper")
    for nest in chain, sy.Community(model, protocol="paper"):
        assert {leaf.needs().estimator.output for leaf in nest.leaves()} == {"logistic"}
    assert {leaf.needs().estimator.output for leaf in model.leaves()} == {"cloglog"}


def two_predictors():
    X = visits(60, 1)[::3].reset_index()
    records = sy.Records.read(X, response="detected", crs="none", keep=["a", "effort"])
    return sy.Survey.of(records, predictors=["a", "effort"])


def test_an_ensemble_offers_the_null_test_only_its_own_predictors():
    assert list(sy.Ensemble(predictors=["a"]).sample(two_predictors(), "species").candidates) == [
        "a"
    ]


def test_the_ensembles_own_trees_give_their_settings_when_alone():
    survey = two_predictors()
    settings = sy.SDM(Forest(trees=5)).fit(survey).tables(survey)["settings"]
    assert dict(settings.to_numpy())["trees"] == "5"
