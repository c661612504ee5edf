"""Users' scikit-learn estimators: which may be saved, and what they must hold to be opened."""

import tomllib
from importlib import import_module
from importlib.resources import files
from inspect import Parameter, signature

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier

from sympatry.core.errors import InputError
from sympatry.core.storage.declarations import State
from sympatry.core.storage.trees import Opener, SavedTrees, saved_trees

_TRUSTED = tomllib.loads(files(__package__).joinpath("trusted.toml").read_text(encoding="utf-8"))
TREES, _CLASSES, SETTINGS = (
    {name: module for module, names in _TRUSTED[part].items() for name in names.split()}
    for part in ("trees", "classes", "settings")
)
CLASSES = TREES | _CLASSES
# No prediction needs these, or they are rebuilt. `memory` is a folder of pickles.
_LEFT_OUT = (
    "_base_loss _checked_cv_orig _loss_function_ _optimizer _random_state _rng _tree memory n_jobs "
    "random_state_ rng scorer_"
)


def trusted(name: str, among: dict[str, str]) -> type:
    if name not in among:
        raise InputError(
            f"it holds {name!r}, which is not among the parts of scikit-learn that are known to be "
            "safe, and opening that could run any code"
        )
    return getattr(import_module(among[name]), name)


def name_among(named: object, among: dict[str, str]) -> str | None:
    name = getattr(named, "__name__", None)
    return name if name in among and trusted(name, among) is named else None


def kept(state: State) -> State:
    left_out = _LEFT_OUT.split() + ["scoring"] * (not isinstance(state.get("scoring"), str))
    return {key: value for key, value in state.items() if key not in left_out}


def holds_trees(name: str, state: State) -> bool:
    return name in TREES and "n_features_in_" in state


def as_trees(name: str, state: State, opened: Opener = lambda own: own) -> SavedTrees:
    parameters = signature(trusted(name, TREES)).parameters
    settings = {key: opened(value) for key, value in kept(state).items() if key in parameters}
    return saved_trees(rebuilt(name, settings), state, opened)


def rebuilt(name: str, state: State) -> BaseEstimator:
    """An estimator from its state. Settings that scikit-learn has added since are defaults."""
    cls = trusted(name, CLASSES)
    defaults = {
        key: parameter.default
        for key, parameter in signature(cls).parameters.items()
        if parameter.default is not Parameter.empty
    }
    state = defaults | kept(state)
    if name in TREES:
        return cls(**{key: state[key] for key in defaults})
    if hidden := [key for key in state if hasattr(cls, key) and key not in defaults]:
        raise InputError(f"its {name} replaces {hidden[0]!r}, which belongs to the class")
    estimator: BaseEstimator = object.__new__(cls)
    vars(estimator).update(state)
    if "_fit_X" in state:
        _index_neighbours(estimator)
    elif "support_vectors_" in state:
        _require(name, _has_sound_vectors(estimator))
    elif "cluster_centers_" in state:
        _require(name, estimator.cluster_centers_.shape[1:] == (estimator.n_features_in_,))
    elif "X_thresholds_" in state:
        estimator._build_f(estimator.X_thresholds_, estimator.y_thresholds_)
    elif hasattr(cls, "_get_loss") and "coef_" in state:
        estimator._base_loss = estimator._get_loss()
    return estimator


def _index_neighbours(estimator: BaseEstimator) -> None:
    """Fitting again builds the search tree, and lets scikit-learn check the rest."""
    names, answers = vars(estimator).get("feature_names_in_"), vars(estimator).get("_y")
    estimator.fit(
        estimator._fit_X, estimator.classes_[answers] if is_classifier(estimator) else answers
    )
    if names is not None:
        estimator.feature_names_in_ = names


def _has_sound_vectors(machine: BaseEstimator) -> bool:
    """libsvm trusts every size that it is given."""
    counts, weights, vectors = machine._n_support, machine._dual_coef_, len(machine.support_)
    classes = len(counts) if is_classifier(machine) else 2
    pairs = classes * (classes - 1) // 2
    return bool(
        machine.kernel != "precomputed"
        and machine.support_vectors_.shape == (vectors, machine.n_features_in_)
        and issparse(machine.support_vectors_) == issparse(weights) == machine._sparse
        and weights.shape == (classes - 1, vectors)
        and weights.size == (classes - 1) * vectors
        and np.shape(counts) == (classes,)
        and counts.min() >= 0
        and (counts.sum() == vectors or not is_classifier(machine))
        and machine._intercept_.shape == (pairs,)
        and machine._probA.shape == machine._probB.shape
        and machine._probA.shape in [(0,), (pairs,)]
    )


def _require(name: str, is_sound: bool) -> None:
    if not is_sound:
        raise InputError(f"its {name} is damaged: the sizes of its arrays disagree")
