"""Agreement with R-INLA, within what the reference allows when the whole mean is corrected."""

import json

import numpy as np
import pytest

from sympatry.formula import as_frame
from sympatry.inla.inference import explore, fitting
from sympatry.inla.places import Rows

ALLOWED = {
    "marginal likelihood": 0.1,
    "effects mean": 0.1,
    "effects sd": 0.1,
    "hyperparameters mean": 0.3,
    "hyperparameters sd": 0.2,
    "eta mean": 0.5,
    "eta rms": 0.2,
    "eta sd": 0.05,
    "field mean": 0.5,
    "field rms": 0.2,
    "field sd": 0.1,
    "lcpo": 0.003,
}


@pytest.fixture
def reference(shared):
    return shared / "reference" / "spatial"


@pytest.mark.parametrize("name", ["A1", "A2", "A3", "A4", "A6", "B_common", "C_spatial", "C_ar1"])
def test_the_posterior_agrees_with_r_inla(cases, reference, name):
    model, X, y = cases["read_case"](reference, name)
    found = cases["differences"](reference, name, model.fit(X, y), X, y)
    allowed = ALLOWED | ({"lcpo": 0.03} if name == "A6" else {})
    assert {k: v for k, v in found.items() if k in allowed and not abs(v) <= allowed[k]} == {}
    assert -25 < found["waic"] < 2
    assert -25 < found["dic"] < 2


@pytest.mark.parametrize("name", ["A3", "A6", "A6_poisson", "C_spatial"])
def test_the_laplace_objective_and_its_mode_and_curvature_agree(cases, reference, name):
    model, X, y = cases["read_case"](reference, name)
    theirs = json.loads((reference / "results" / f"{name}.json").read_text())["internal"]
    rows = Rows(as_frame(X))
    (problem,) = (
        model._recipe(model.family, rows).problems(model.family, rows, y.to_numpy(float)).values()
    )
    laplace = fitting.laplace_of(problem, problem.effects)
    names = [f"log_{each.name.split('.')[-1]}" for each in laplace.hyperparameters]
    order = [list(theirs["hyperparameters"]).index(each) for each in names]
    theta = np.array([theirs["hyperparameters"][each]["joint_mode"] for each in names])
    sds = np.sqrt(np.diag(theirs["covariance_at_mode"]))[order]
    assert laplace.at(theta, None).value == pytest.approx(theirs["log_joint_at_mode"], abs=0.05)

    path = explore.find_mode(laplace, np.array([h.start for h in laplace.hyperparameters]), 0.1)
    mode = explore.settled(laplace, path)
    covariance = np.linalg.inv(explore.exact_curvature(laplace, path, mode))
    assert np.abs((mode.theta - theta) / sds).max() < 0.15
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), sds, rtol=0.05)
