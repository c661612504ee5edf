"""A model's settings are declared once, in its class, and the study's keys follow from them."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from studies import table, write_inputs, write_study

import sympatry as sy
from sympatry import models
from sympatry.core.storage import storable
from sympatry.study import kinds
from sympatry.study.config.data_sections import ScreeningSection


@pytest.mark.parametrize("kind", kinds.names())
def test_every_key_has_a_description(kind):
    schema = kinds.named(kind).model_json_schema()
    inner = schema.get("$defs", {})
    for section in [schema, *inner.values()]:
        assert [key for key, own in section["properties"].items() if "description" not in own] == []


def test_types_defaults_and_choices_are_those_of_the_class():
    keys = kinds.named("maxent").model_json_schema()["properties"]
    assert {
        name: keys[name]["default"] for name in sy.MaxEnt().get_params()
    } == sy.MaxEnt().get_params()
    assert keys["regularization"]["type"] == "number"
    assert keys["output"]["enum"] == ["cloglog", "logistic", "raw", "cumulative"]
    assert keys["prevalence"]["description"] == "the logistic output at a typical presence."


@storable("tests.Envelope", holds="predictors_ limits_")
class Envelope(sy.Model):
    """Suitable within the range of each predictor at the presences.

    Parameters
    ----------
    predictors
        Those that limit it.
    side
        Which end does.
    """

    def __init__(
        self, predictors: Sequence[str] = (), side: Annotated[str, ("upper-end", "both")] = "both"
    ):
        self.predictors, self.side = predictors, side

    def _learn(self, survey):
        sample = survey.sample(self.species_[0])
        seen = sample.points.take(sample.present).values(self.predictors)
        self.predictors_ = list(self.predictors)
        self.limits_ = {name: [float(own.min()), float(own.max())] for name, own in seen.items()}

    def _suitability(self, places, species):
        inside = np.ones(len(places))
        for name, values in places.values(self.predictors).items():
            low, high = self.limits_[name]
            inside *= (values <= high) & ((values >= low) | (self.side != "both"))
        return {species[0]: inside}

    def tables(self, survey):
        limits = pd.DataFrame(self.limits_, index=["lowest", "highest"]).T
        return {"limits": limits.rename_axis("predictor").reset_index()}


def test_a_new_kind_needs_only_its_class(tmp_path, monkeypatch):
    monkeypatch.setitem(models.KINDS, "envelope", Envelope)
    write_inputs(tmp_path)
    keys = {"kind": "envelope", "predictors": "temperature", "side": "Upper_End"}
    outcome = sy.run(write_study(tmp_path, models={"box": keys}), jobs=1)
    assert not outcome.failures
    assert (
        table(outcome.folder, "metrics")
        .query("species == 'Cold lover' and metric == 'auc'")
        .value.item()
        > 0.6
    )
    assert table(outcome.folder, "limits").eval("model == 'box' and lowest < highest").all()
    assert {"suitability", "range"} <= set(table(outcome.folder, "maps")["kind"])
    assert "box" in outcome.report.read_text()
    saved = sy.load(next(outcome.folder.glob("models/*/box.sympatry")))
    assert saved.get_params() == {"predictors": ["temperature"], "side": "upper-end"}
    assert saved.layer_names() == ["temperature"]
    with pytest.raises(sy.InputError, match="Did you mean 'both'"):
        sy.check(write_study(tmp_path, models={"box": keys | {"side": "bth"}}))


@pytest.mark.parametrize("kind", ["maxent", "glm", "inla", "ensemble", "community"])
def test_defaults_have_the_types_of_their_keys(kind):
    assert kinds.named(kind)(kind=kind).model_dump(warnings="error")["kind"] == kind


class Twice(sy.Model):
    def __init__(self, model: sy.Model | None = None):
        self.model = model

    _learn = _suitability = None


def test_a_new_kind_may_nest_any_other(monkeypatch):
    monkeypatch.setitem(models.KINDS, "twice", Twice)
    section = kinds.named("twice")(kind="twice", model={"kind": "maxent", "regularization": 2})
    reader = SimpleNamespace(screening=ScreeningSection())
    assert section.build(reader).model.estimator.regularization == 2
