"""Fitting and asking any scikit-learn estimator, through our hooks where it has them."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.evaluate.calibration import Calibration, to_link
from sympatry.evaluate.metrics import Values
from sympatry.models.user_trees import fit_counts, is_trees, last_step, preset

Answer = TypeVar("Answer")

_HANDLES_CATEGORIES = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def prepared(estimator: BaseEstimator, kind: str, seed: int) -> BaseEstimator:
    """An unfitted copy that suits this kind of response, with every open seed set."""
    if is_ours(estimator):
        suited = estimator.for_response(kind)
    elif is_classifier(estimator) and kind == "continuous":
        raise InputError(
            f"{type(estimator).__name__} is a classifier, but the response is continuous."
        )
    else:
        suited = clone(estimator)
    settings = suited.get_params()
    seeds = [name for name in settings if name.endswith("random_state") and settings[name] is None]
    return suited.set_params(**dict.fromkeys(seeds, seed))


def fit(
    estimator: BaseEstimator, table: pd.DataFrame, response: Floats, kind: str
) -> BaseEstimator:
    """Fit, letting presences weigh as much as the other rows where `_is_balanced`."""
    present = response > 0
    if kind in ("presence", "binary") or (is_classifier(estimator) and not is_ours(estimator)):
        response = present.astype(np.int64)
    prefix, last = last_step(estimator)
    if is_trees(last) and kind != "continuous":
        last.set_params(**preset(last, response, kind, table.shape[1]))
        if kind == "count" and not is_classifier(last):
            return fit_counts(estimator, table, response)
    if not _is_balanced(estimator, kind):
        return estimator.fit(table, response)
    weights = np.where(present, 0.5 / present.mean(), 0.5 / (1 - present.mean()))
    return estimator.fit(table, response, **{f"{prefix}sample_weight": weights})


def _is_balanced(estimator: BaseEstimator, kind: str) -> bool:
    """Background always is. So are a tree's absences, or it finds no edge of a scarce species."""
    prefix, last = last_step(estimator)
    if getattr(last, "class_weight", None) or not has_fit_parameter(last, "sample_weight"):
        return False
    if is_trees(last):
        return kind == "presence" or (kind == "binary" and is_classifier(last))
    return kind == "presence" and not (prefix or is_ours(estimator))


def is_ours(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "for_response")


def calibration(
    estimator: BaseEstimator, table: pd.DataFrame, response: Floats, folds: NDArray[np.intp]
) -> Calibration | None:
    """What turns its votes into probabilities, or None if nothing can."""
    shift = float(logit(response.mean())) if _is_balanced(estimator, "binary") else 0.0
    held_out = np.full(len(table), np.nan)
    for fold in np.unique(folds):
        test = folds == fold
        if len(np.unique(response[~test] > 0)) == 2:
            refit = fit(clone(estimator), table[~test], response[~test], "binary")
            held_out[test] = to_link(suitability(refit, table[test]), "binary")
    known = np.isfinite(held_out)
    if not known.any():
        return Calibration("binary", shift) if shift else None
    line = Calibration.fit(held_out[known] + shift, response[known], "binary")
    return replace(line, intercept=line.intercept + line.slope * shift)


def suitability(estimator: BaseEstimator, table: pd.DataFrame, keep_field: bool = True) -> Values:
    if hasattr(estimator, "predict_suitability"):
        return _ask(estimator.predict_suitability, table, keep_field)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(table)[:, 1]
    if hasattr(estimator, "decision_function"):
        return 0.5 + 0.5 * np.tanh(estimator.decision_function(table) / 2)
    return np.asarray(estimator.predict(table), dtype=np.float64)


def other_maps(
    estimator: BaseEstimator, table: pd.DataFrame, keep_field: bool
) -> dict[str, Values]:
    if not hasattr(estimator, "predict_maps"):
        return {}
    maps = _ask(estimator.predict_maps, table, keep_field)
    return {kind: values for kind, values in maps.items() if kind != "suitability"}


def auxiliary_columns(estimator: BaseEstimator) -> list[str]:
    return list(estimator.auxiliary_columns()) if hasattr(estimator, "auxiliary_columns") else []


def required_columns(estimator: BaseEstimator, available: list[str]) -> list[str]:
    if not hasattr(estimator, "required_columns"):
        return []
    return list(estimator.required_columns(available) or [])


def needs_indicators(estimator: BaseEstimator) -> bool:
    """Whether it would read classes as numbers, unless each is given a column of its own."""
    parts = [estimator, *estimator.get_params().values()]
    return not any(
        hasattr(part, "for_response") or type(part).__name__ in _HANDLES_CATEGORIES
        for part in parts
        if isinstance(part, BaseEstimator)
    )


def with_indicators(table: pd.DataFrame, classes: dict[str, list[object]]) -> pd.DataFrame:
    """Each categorical column as a 0/1 column per class. An unseen class is 0 in all of them."""
    if not classes:
        return table
    indicators = {
        f"{name} = {value}": table[name].isin([value]).to_numpy(dtype=np.float32)
        for name, values in classes.items()
        for value in values
    }
    return table.drop(columns=list(classes)).assign(**indicators)


def _ask(method: Callable[..., Answer], table: pd.DataFrame, keep_field: bool) -> Answer:
    if not keep_field and "field" in signature(method).parameters:
        return method(table, field=False)
    return method(table)
