"""A seeded part of benchmarks/truth.py: default models against a known sharp niche."""

import numpy as np
import pandas as pd
import pytest
import truth
from niches import WARMING, range_errors, world
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sympatry as sy
from sympatry.models.thresholds import split_predictions
from sympatry.models.validation import HeldOutFold

FEW_POINTS = sy.Background(size=2000)


def mean_errors(fit, kind, seeds=(1, 2, 3)):
    worlds = [world("sharp", kind, seed=seed) for seed in seeds]
    return pd.DataFrame([range_errors(fit(known), known) for known in worlds]).mean()


def assert_true_range(errors):
    assert 0.8 <= errors["area"] <= 1.25
    assert errors["Jaccard"] >= 0.7
    assert 0.8 <= errors.get("slope", 1) <= 1.25


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("maxent", "presence"),
        ("glm", "presence"),
        ("glm", "count"),
        ("multiscale", "count"),
        ("chain", "presence"),
        ("community", "presence"),
        ("ensemble", "presence"),
    ],
)
def test_the_range_and_its_change_are_the_true_ones(name, kind):
    errors = mean_errors(lambda known: truth.fit(name, known), kind)
    assert_true_range(errors)
    assert errors[list(WARMING)].abs().max() <= 10


@pytest.mark.parametrize(
    "trees",
    [RandomForestClassifier(30), make_pipeline(StandardScaler(), RandomForestClassifier(30))],
)
def test_a_forest_finds_the_range_of_presences(trees):
    def fit(known):
        return sy.SDM(trees).fit(known.records, known.layers, background=FEW_POINTS)

    errors = mean_errors(fit, "presence")
    assert_true_range(errors)
    assert abs(errors["shrinks"]) <= 10


@pytest.mark.parametrize("name", ["boosting", "ensemble"])
def test_probabilities_are_calibrated(name):
    assert_true_range(mean_errors(lambda known: truth.fit(name, known), "binary"))


@pytest.mark.parametrize(
    "trees",
    [RandomForestRegressor(30), GradientBoostingRegressor(), HistGradientBoostingRegressor()],
)
def test_trees_find_the_range_of_counts_and_their_mean(trees, tmp_path):
    def fit(known):
        sy.SDM(trees).fit(known.records, known.layers).save(tmp_path / "model.sympatry")
        model = sy.load(tmp_path / "model.sympatry")
        expected = model.predict(known.table, known.layers)["Focal"]
        assert expected.min() >= 0
        assert expected.mean() == pytest.approx(known.table["count"].mean(), rel=0.1)
        return model

    errors = mean_errors(fit, "count")
    assert_true_range(errors)
    assert errors["Jaccard"] >= 0.75


def test_a_loss_or_depth_that_the_user_chose_is_kept():
    known, given = world("sharp", "count"), {"loss": "huber", "max_depth": 4, "n_estimators": 5}
    fit = sy.SDM(GradientBoostingRegressor(**given)).fit(known.records, known.layers).estimator_
    assert fit.get_params().items() >= (given | {"learning_rate": 0.1}).items()


def test_the_ensembles_sd_covers_the_truth_without_being_vague():
    shares, widths = [], []
    for known in (world("sharp", "binary", seed=seed) for seed in (1, 2, 3)):
        model = truth.fit("ensemble", known)
        mean, sd = (
            model.predict_map(known.layers, kind).values.ravel() for kind in ("suitability", "sd")
        )
        shares.append(np.mean(np.abs(mean - known.true_map()) <= 1.96 * sd))
        widths.append(np.sqrt(np.mean(sd**2) / np.mean((mean - known.true_map()) ** 2)))
    assert np.mean(shares) >= 0.9
    assert np.mean(widths) < 2


def test_the_ensembles_places_do_not_hold_a_range_back_on_a_gradient():
    known = world("gradient")
    future, overlaps = known.future("moves"), {}
    for spatial in ("auto", True):
        model = sy.Ensemble(spatial=spatial).fit(known.records, known.layers, background=FEW_POINTS)
        found, true = (
            model.predict_map(future, "range").values.ravel() > 0,
            known.true_range(future),
        )
        overlaps[spatial] = (found & true).sum() / (found | true).sum()
    assert overlaps["auto"] >= 0.7
    assert overlaps["auto"] > overlaps[True]


def test_a_model_that_knows_its_records_by_heart_keeps_a_range_and_the_other_thresholds():
    known = world()
    survey = sy.Survey.of(known.records, known.layers, background=FEW_POINTS)
    model = sy.SDM(KNeighborsClassifier(50, weights="distance")).fit(survey)
    assert range_errors(model, known)["Jaccard"] > 0.5
    presences, cuts = (
        split_predictions(model, survey.sample("Focal"), "Focal")[0],
        model.thresholds_,
    )
    assert cuts["Focal"]["minimum-presence"] == presences.min()
    assert cuts["Focal"]["10th-percentile"] == np.sort(presences)[len(presences) // 10]


@pytest.mark.parametrize(
    "estimator", [sy.GLM(), KNeighborsClassifier(15), RandomForestClassifier(10)]
)
def test_a_folds_own_records_inform_neither_its_threshold_nor_its_calibration(estimator):
    known, validation = world("sharp", "binary"), sy.Validation("column", column="fold")
    table = known.table.assign(fold=np.arange(len(known.table)) % 4)
    refits = []
    for present in (table["present"], table["present"] ^ (table["fold"] == 0)):
        records = sy.Records.read(
            table.assign(present=present.astype(int)), crs=3035, response="present", keep=["fold"]
        )
        fold = HeldOutFold(sy.Survey.of(records, known.layers), validation, 0)
        refits.append(fold.score(sy.SDM(estimator), ("Focal",))[0])
    assert refits[0].thresholds_ == refits[1].thresholds_
    assert refits[0].calibration_ == refits[1].calibration_


@pytest.mark.parametrize(
    ("trees", "kept", "preset"),
    [
        (RandomForestClassifier(3, min_samples_leaf=2), {"min_weight_fraction_leaf": 0}, None),
        (RandomForestClassifier(3, max_depth=4), {"max_depth": 4}, "min_weight_fraction_leaf"),
        (GradientBoostingClassifier(n_estimators=3, subsample=0.9), {"subsample": 0.9}, None),
        (
            HistGradientBoostingClassifier(max_iter=3, max_depth=5),
            {"max_depth": 5},
            "l2_regularization",
        ),
    ],
)
def test_presets_leave_the_users_settings(trees, kept, preset):
    known, given = world(), trees.get_params()
    model = sy.SDM(trees).fit(known.records, known.layers, background=FEW_POINTS)
    used = model.estimator_.get_params()
    assert kept.items() <= used.items()
    assert preset is None or used[preset] > 0
    assert trees.get_params() == given


def test_probabilities_get_a_brier_score_and_a_log_loss():
    known = world("mild", "binary")
    scores = sy.cross_validate(sy.SDM(sy.GLM()), known.records, known.layers)
    first = scores.held_out.query("fold == 1")
    found = known.records.used.set_index("row").loc[first["row"], "response"]
    ours = scores.fold_metrics.query("fold == 1").set_index("metric")["value"]
    assert ours["brier"] == pytest.approx(brier_score_loss(found, first["value"]))
    assert ours["log_loss"] == pytest.approx(log_loss(found, first["value"]))
    index = world()
    assert "brier" not in set(
        sy.cross_validate(sy.SDM(), index.records, index.layers).metrics["metric"]
    )


def test_a_study_and_python_agree_on_the_threshold(tmp_path):
    known = world("sharp", "count", 30)
    folder = sy.run(truth.write_study("forest", known, tmp_path), jobs=1).folder
    cuts = pd.read_csv(folder / "tables" / "thresholds.csv").set_index("threshold")["value"]
    assert cuts.to_dict() == pytest.approx(
        truth.fit("forest", known).thresholds_["Focal"], rel=1e-4
    )
