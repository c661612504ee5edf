"""scikit-learn's trees, forests and boosting as our own arrays, which outlive its versions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse, spmatrix
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.storage.declarations import State, storable

Nodes = NDArray[np.uint32]
Opener = Callable[[object], object]

MEAN = "mean"
DAMAGED = "the saved trees are damaged. Fit the model again"
_BLOCK = 128
_LINKS = {"log_loss": "logit", "exponential": "half-logit", "poisson": "log", "gamma": "log"}
_KEPT = ("classes_", "n_features_in_", "feature_names_in_", "one_hot_encoder_")


@storable(
    "core.SavedTrees",
    holds="roots_ depths_ columns_ cuts_ children_ values_ start_ link_ precision_ n_features_in_",
    may_hold=["classes_", "feature_names_in_", "feature_importances_", "one_hot_encoder_"],
)
class SavedTrees(BaseEstimator):
    """What a fitted tree, forest or boosting model opens as. It predicts what that did.

    `estimator` is the original, unfitted. `values_` is (nodes, outputs). A node that sends missing
    values to the right reads its column from a second copy of the table, where they are infinite.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: ArrayLike, y: ArrayLike, **options: object) -> BaseEstimator:
        """A newly fitted copy of the original."""
        return clone(self.estimator).fit(X, y, **options)

    def predict(self, X: ArrayLike) -> NDArray[np.generic]:
        if is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        totals = self._totals(X)
        return _one_or_many(np.exp(totals) if self.link_ == "log" else totals)

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> Floats:
        totals = self._totals(X)
        if totals.shape[1] == len(self.classes_):
            return totals if self.link_ == MEAN else softmax(totals, axis=1)
        if self.link_ != MEAN:
            totals = expit(totals * (2 if self.link_ == "half-logit" else 1))
        return np.hstack([1 - totals, totals])

    @available_if(lambda self: is_classifier(self) and self.link_ != MEAN)
    def decision_function(self, X: ArrayLike) -> Floats:
        return _one_or_many(self._totals(X))

    def apply(self, X: ArrayLike, check_input: bool = True) -> NDArray[np.intp]:
        """The leaf that each row reaches, in each tree."""
        rows, nodes = self._rows(X), np.arange(len(self.cuts_), dtype=np.float64)
        leaves = [self._sum(rows, nodes, slice(at, at + 1)) for at in range(len(self.roots_))]
        return _one_or_many(np.column_stack(leaves) - self.roots_).astype(np.intp)

    @available_if(lambda self: hasattr(self, "one_hot_encoder_"))
    def transform(self, X: ArrayLike) -> spmatrix:
        return self.one_hot_encoder_.transform(self.apply(X).reshape(-1, len(self.roots_)))

    def check_loaded(self) -> None:
        """`_sum_of_leaves` checks no index."""
        indices, nodes = (self.roots_, self.depths_, self.columns_, self.children_), len(self.cuts_)
        if not (
            all(own.dtype == np.uint32 and own.ndim == 1 for own in indices)
            and self.values_.ndim == 2
            and len(self.columns_) == len(self.values_) == len(self.children_) / 2 == nodes
            and len(self.roots_) == len(self.depths_)
            and max(self.roots_.max(), self.children_.max(), self.depths_.sum()) < nodes
            and self.columns_.max() < 2 * self.n_features_in_
        ):
            raise InputError(DAMAGED)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def _totals(self, X: ArrayLike) -> Floats:
        rows = self._rows(X)
        totals = np.column_stack([self._sum(rows, values) for values in self.values_.T])
        if self.link_ == MEAN:
            return totals / len(self.roots_)
        if isinstance(self.start_, np.ndarray):
            return totals + self.start_
        given = rows[:, : self.n_features_in_].astype(self.precision_)
        return totals + _start(self.start_, given, self.link_)

    def _rows(self, X: ArrayLike) -> Floats:
        given = csr_array(X).toarray() if issparse(X) else X
        rounded = validate_data(
            self, given, reset=False, dtype=self.precision_, ensure_all_finite="allow-nan"
        )
        rows = np.ascontiguousarray(rounded, dtype=np.float64)
        return np.hstack([rows, np.nan_to_num(rows, nan=np.inf)])

    def _sum(self, rows: Floats, values: Floats, trees: slice = slice(None)) -> Floats:
        arrays = self.roots_[trees], self.depths_[trees], self.columns_, self.cuts_, self.children_
        return _sum_of_leaves(rows, *arrays, np.ascontiguousarray(values))


@numba.njit(cache=True, nogil=True)
def _sum_of_leaves(
    rows: Floats,
    roots: Nodes,
    depths: Nodes,
    columns: Nodes,
    cuts: Floats,
    children: Nodes,
    values: Floats,
) -> Floats:
    """Node n leads to children[2n], or past its cut to children[2n + 1]. A leaf leads to itself.

    A block of rows goes down together, level by level, so no step waits on a guessed branch.
    """
    totals, nodes = np.zeros(len(rows)), np.empty(_BLOCK, np.uint32)
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        for tree in range(len(roots)):
            for row in range(len(block)):
                nodes[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = nodes[row]
                    beyond = np.uint32(block[row, columns[node]] > cuts[node])
                    nodes[row] = children[node + node + beyond]
            for row in range(len(block)):
                totals[first + row] += values[nodes[row]]
    return totals


@dataclass
class _Tree:
    children: NDArray[np.intp]
    depth: int
    columns: NDArray[np.intp]
    cuts: Floats
    missing_left: NDArray[np.uint8]
    values: Floats
    gains: Floats | None = None  # by node


def saved_trees(
    original: BaseEstimator, state: State, opened: Opener = lambda value: value
) -> SavedTrees:
    """From the state of a fitted model. `opened` builds those of its parts that are still inert."""
    saved, width = SavedTrees(original), state["n_features_in_"]
    link, start, precision = MEAN, None, "float32"
    if is_classifier(original) and state.get("n_outputs_", 1) > 1:
        raise InputError("its trees classify several responses at once")
    if "_predictors" in state:
        link, start = _LINKS.get(state["loss"], "identity"), state["_baseline_prediction"].ravel()
        trees = _by_output([[_binned(own) for own in stage] for stage in state["_predictors"]], 1)
        precision = "float64"
    elif "init_" in state:
        link, start = _LINKS.get(state["loss"], "identity"), opened(state["init_"])
        stages = [[_grown(own.__getstate__()) for own in stage] for stage in state["estimators_"]]
        trees = _by_output(stages, state["learning_rate"])
        if start == "zero":
            start = np.zeros(1)
        elif type(start).__name__.startswith("Dummy"):
            start = _start(start, np.zeros((1, 1)), link)[0]
    else:
        members = [own.__getstate__() for own in state.get("estimators_", ())] or [state]
        trees = [_grown(member) for member in members]
    roots, children = joined([tree.children for tree in trees])
    inner = np.concatenate([tree.children[:, 0] >= 0 for tree in trees])
    columns = np.concatenate([tree.columns for tree in trees]).astype(np.int64) * inner
    if not 0 <= columns.min() <= columns.max() < width < 2**24:
        raise InputError("its trees ask for a predictor that it does not have")
    goes_right = np.concatenate([tree.missing_left == 0 for tree in trees])
    values = np.concatenate([tree.values for tree in trees])
    saved.__dict__.update(
        {name: opened(state[name]) for name in _KEPT if name in state},
        roots_=roots,
        children_=children,
        depths_=np.array([tree.depth for tree in trees], dtype=np.uint32),
        columns_=(columns + width * goes_right).astype(np.uint32),
        # An infinite cut parts the missing values from all others.
        cuts_=np.nan_to_num(np.concatenate([tree.cuts for tree in trees])),
        # Of two classes, the first has the share that the second leaves.
        values_=values[:, 1:] if is_classifier(original) and values.shape[1] == 2 else values,
        start_=start,
        link_=link,
        precision_=precision,
    )
    if gains := [tree.gains for tree in trees if tree.gains is not None]:
        weights = [own / (own.sum() or 1) if link == MEAN else own for own in gains]
        totals = np.bincount(columns, np.concatenate(weights), width)
        saved.feature_importances_ = totals / (totals.sum() or 1)
    return saved


def joined(children: Sequence[NDArray[np.intp]]) -> tuple[Nodes, Nodes]:
    """The roots and children of trees laid end to end, from each one's (nodes, 2), -1 at a leaf."""
    sizes = np.array([len(pairs) for pairs in children])
    roots, pairs = np.cumsum(sizes) - sizes, np.concatenate(children)
    own, root = np.arange(len(pairs))[:, None], np.repeat(roots, sizes)[:, None]
    descends = (pairs + root > own) & (pairs < np.repeat(sizes, sizes)[:, None])
    if not (descends.all(axis=1) | (pairs == -1).all(axis=1)).all():
        raise InputError(DAMAGED)
    return roots.astype(np.uint32), np.where(pairs < 0, own, pairs + root).astype(np.uint32).ravel()


def _grown(estimator: State) -> _Tree:
    tree = estimator["tree_"].__getstate__()
    nodes, values = tree["nodes"], tree["values"]
    children = np.column_stack([nodes["left_child"], nodes["right_child"]])
    impurity = nodes["impurity"] * nodes["weighted_n_node_samples"]
    gains = (impurity - impurity.take(children, mode="clip").sum(axis=1)) * (children[:, 0] >= 0)
    return _Tree(
        children,
        tree["max_depth"],
        nodes["feature"],
        nodes["threshold"],
        nodes["missing_go_to_left"],
        values.reshape(len(nodes), -1),
        gains / nodes["weighted_n_node_samples"][0],
    )


def _binned(predictor: BaseEstimator) -> _Tree:
    nodes = predictor.__getstate__()["nodes"]
    if nodes["is_categorical"].any():
        raise InputError("its trees split on classes. Give each class a 0/1 column instead")
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.intp)
    return _Tree(
        np.where(nodes["is_leaf"][:, None], -1, children),
        nodes["depth"].max(),
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        nodes["value"][:, None],
    )


def _by_output(stages: list[list[_Tree]], rate: float) -> list[_Tree]:
    """Boosting grows a tree for each output in each stage."""
    for stage in stages:
        for output, tree in enumerate(stage):
            tree.values = rate * tree.values * (np.arange(len(stage)) == output)
    return [tree for stage in stages for tree in stage]


def _start(model: BaseEstimator, rows: Floats, link: str) -> Floats:
    """The first model's predictions, on the scale on which boosting adds to them."""
    if link == "identity":
        return np.reshape(model.predict(rows), (len(rows), 1))
    tiny = np.finfo(np.float64).eps
    logs = np.log(model.predict_proba(rows).clip(tiny, 1 - tiny))
    if logs.shape[1] > 2:
        return logs - logs.mean(axis=1, keepdims=True)
    return np.diff(logs) / (2 if link == "half-logit" else 1)


def _one_or_many(columns: Floats) -> Floats:
    return columns[:, 0] if columns.shape[1] == 1 else columns
