"""Suiting scikit-learn's trees, forests and boosting to species' records.

Only settings that the user left at scikit-learn's defaults are changed.
"""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.pipeline import Pipeline

from sympatry.core.geo import Floats
from sympatry.core.storage import storable

_PREDICTORS_TRIED = 6  # at each cut of a forest, at least
_LEAF_SIZES = {"min_weight_fraction_leaf", "min_samples_leaf", "min_samples_split"}
_FOR_INTERACTIONS = 150  # presences, and absences
_STUMP_RATE = 0.15
_NEWTON_STEPS = 20
# scikit-learn's Poisson criterion refuses any cut that leaves only zeros on one side.
_NOT_QUITE_ZERO = 1e-6


def is_trees(estimator: BaseEstimator) -> bool:
    """Whether it is one of scikit-learn's trees, forests or boosted trees, or ends in one."""
    last = last_step(estimator)[1]
    return type(last).__module__.startswith("sklearn.") and hasattr(last, "max_leaf_nodes")


def last_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """A pipeline's last step, after the prefix of its parameters. Anything else is its own."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, last = estimator.steps[-1]
    return f"{name}__", last


def preset(trees: BaseEstimator, response: Floats, kind: str, width: int) -> dict[str, object]:
    """Leaves that weigh as much as √n / 2 presences, or √n / 4 plots, unless the user sized them.

    A free tree cuts out a leaf for each presence alone, above all among background points.
    Squared error, a choice among few predictors, and interactions learnt from a small survey all
    leave the thin edges of a niche uncut, so that a range which moves toward them is overstated.
    """
    defaults, found = type(trees)().get_params(), int((response > 0).sum())
    given = {name for name, default in defaults.items() if getattr(trees, name) != default}
    share = 0.25 / np.sqrt(found if kind == "presence" else len(response))
    settings: dict[str, object] = (
        {} if given & _LEAF_SIZES else {"min_weight_fraction_leaf": float(share)}
    )
    if "learning_rate" not in defaults:
        settings["criterion"] = "entropy" if is_classifier(trees) else "poisson"
        if defaults["max_features"] == "sqrt":
            settings["max_features"] = min(max(_PREDICTORS_TRIED, width**0.5) / width, 1.0)
    elif not given & {"max_leaf_nodes", "max_depth"}:
        informative = found if kind == "count" else min(found, len(response) - found)
        is_small = kind != "presence" and informative < _FOR_INTERACTIONS
        settings |= {"max_depth": 1, "learning_rate": _STUMP_RATE} if is_small else {"max_depth": 2}
    is_binned = "l2_regularization" in defaults
    if kind == "count" and is_binned and not is_classifier(trees):
        settings["loss"] = "poisson"
    if kind == "presence":
        settings["subsample"] = 0.5
        settings |= {"max_samples": 0.25} if getattr(trees, "bootstrap", False) else {}
        # Histogram boosting counts rows, not weights, so its small leaves are shrunk instead.
        if is_binned and "max_leaf_nodes" not in given:
            settings["l2_regularization"] = float(share * len(response))
    return {name: value for name, value in settings.items() if name in defaults.keys() - given}


def fit_counts(estimator: BaseEstimator, table: pd.DataFrame, counts: Floats) -> BaseEstimator:
    """Fit a regressor of trees by the Poisson likelihood, unless the user chose another loss."""
    settings = last_step(estimator)[1].get_params()
    is_plain = settings.get("init") is None and settings.get("n_iter_no_change") is None
    if settings.get("loss") == "squared_error" and "n_estimators" in settings and is_plain:
        return PoissonBoosting(estimator).fit(table, counts)
    return estimator.fit(table, counts + _NOT_QUITE_ZERO * (settings.get("criterion") == "poisson"))


@storable("models.PoissonBoosting", holds="trees_")
class PoissonBoosting(RegressorMixin, BaseEstimator):
    """A `GradientBoostingRegressor`, which has no Poisson loss, grown on the log of the count."""

    def __init__(self, trees: BaseEstimator) -> None:
        self.trees = trees

    def fit(self, X: pd.DataFrame, y: Floats) -> Self:
        """A few more trees are fitted to each of Newton's working responses in turn."""
        self.trees_ = clone(self.trees)
        prefix, last = last_step(self.trees_)
        link, given = np.full(len(y), np.log(y.mean())), last.get_params(deep=False)
        for size in np.unique(np.linspace(1, last.n_estimators, _NEWTON_STEPS).astype(int)):
            mean = np.exp(link)
            weights = np.maximum(mean, (mean + y) / 2)  # so that no large count overshoots
            last.set_params(n_estimators=int(size), warm_start=True)
            self.trees_.fit(X, link + (y - mean) / weights, **{f"{prefix}sample_weight": weights})
            link = self.trees_.predict(X)
        last.set_params(**given)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return np.exp(self.trees_.predict(X))
