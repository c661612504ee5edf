"""Forests and boosting, whose trees are kept as plain arrays."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.core.storage.declarations import State
from sympatry.core.storage.trees import DAMAGED
from sympatry.evaluate.calibration import from_link, link_derivative
from sympatry.models.encoding import Encoded, Matrix
from sympatry.models.ensemble.growing import Bytes, Limits, grow, sum_of_trees
from sympatry.models.ensemble.learner import Learner, Target

FOREST_ROWS, FOREST_DEPTH, FOREST_CUTS = 1000, 12, 8
BOOSTING_ROWS, BOOSTING_DEPTH, BOOSTING_LEAF = 500, 6, 5
_LEAF_PRIOR = 2.0  # the precision of a boosted leaf's step
_UNANIMOUS = 0.02  # how far from 0 and 1 the votes of a balanced forest are kept
_BYTE = np.dtype(np.uint8)


def _from_nodes(state: State) -> State:
    """Version 1 held linked nodes, each after its parent, and cut the columns as they are."""
    sizes, splits, slot_of = list[int](), list[tuple[int, int, float]](), dict[int, int]()
    values, start = np.zeros_like(state["values"]), 0
    for node, (before, beyond) in enumerate(state["children"].reshape(-1, 2).tolist()):
        if node not in slot_of:  # a root
            slot_of[node] = start = len(splits) + len(sizes)
            sizes.append(0)
        values[slot_of[node]] = state["values"][node]
        if before != node:
            splits.append((slot_of[node] - start, state["columns"][node], state["cuts"][node]))
            sizes[-1] += 1
            slot_of[before], slot_of[beyond] = slot_of[node], start + sizes[-1]
    return {
        "sizes": np.array(sizes, np.uint32),
        "splits": np.array(splits, np.float32).reshape(-1, 3),
        "values": values[: len(splits) + len(sizes)],
        "stand_ins": state["stand_ins"],
        "ends": None,
    }


@storable("models.Trees", holds="sizes splits values stand_ins ends", upgrades=[_from_nodes])
class Trees:
    """The sum of trees, each given as its splits and its leaves' values.

    They cut bytes, which run from one of each column's `ends` to the other.

    Each tree has a stand-in place, one of the training rows', at which it sees a row that has none.
    Summed over the trees, that averages the place out.
    """

    def __init__(
        self, grown: Sequence[tuple[Matrix, Floats]], ends: Matrix, stand_ins: Bytes
    ) -> None:
        self.sizes = np.array([len(splits) for splits, _ in grown], np.uint32)
        self.splits, self.values = (
            np.concatenate(own, dtype=np.float32) for own in zip(*grown, strict=True)
        )
        self.ends, self.stand_ins = ends, stand_ins

    def total(self, rows: Encoded) -> Floats:
        lost, columns = np.isnan(rows.places).any(axis=1), _columns(rows)
        table = columns if self.ends is None else _as_bytes(columns, self.ends)
        if not lost.any():
            return self._sum(table, self.splits)
        totals = np.empty(len(rows))
        totals[~lost] = self._sum(table.compress(~lost, axis=1), self.splits)
        table[: rows.places.shape[1]] = 1
        totals[lost] = self._sum(table.compress(lost, axis=1), self._splits_at_stand_ins())
        return totals

    def _sum(self, table: Bytes | Matrix, splits: Matrix) -> Floats:
        # The compiled code checks no index, and the arrays may have come from a file.
        if not (
            self.sizes.dtype == np.uint32
            and splits.shape == (self.sizes.sum(), 3)
            and self.values.shape == (len(splits) + len(self.sizes),)
            and ((splits[:, 1] >= 0) & (splits[:, 1] < len(table))).all()
        ):
            raise InputError(DAMAGED)
        leaf_type = np.min_scalar_type(self.sizes.max())
        return sum_of_trees(table, self.sizes, splits, self.values, leaf_type).astype(np.float64)

    def _splits_at_stand_ins(self) -> Matrix:
        """For rows whose place is 1: a cut of 0 sends them all beyond it, and a cut of 1 none."""
        splits, of_place = self.splits.copy(), self.splits[:, 1] < self.stand_ins.shape[1]
        trees = np.repeat(np.arange(len(self.sizes)), self.sizes)[of_place]
        _, columns, cuts = splits[of_place].T
        splits[of_place, 2] = self.stand_ins[trees, columns.astype(np.intp)] <= cuts
        return splits


@storable("models.Forest", holds="trees_")
class Forest(Learner):
    """A random forest. For presence-only records, each tree sees as much background as presence."""

    def __init__(
        self,
        trees: int = 150,
        spatial: bool = True,
        response: str = "presence",
        random_state: int | None = None,
    ) -> None:
        self.trees = trees
        self.spatial = spatial
        self.response = response
        self.random_state = random_state

    def _learn(self, rows: Encoded, target: Target, rng: np.random.Generator) -> None:
        balanced = target.kind == "presence"
        most = min(FOREST_ROWS, len(target.strata[0])) if balanced else FOREST_ROWS
        drawn_rows = 2 * most if balanced else len(rows)
        (table, ends), grown = _training_table(rows), []
        limits = Limits(
            depth=FOREST_DEPTH,
            leaf=min(2 if balanced else 10, max(drawn_rows // 8, 1)),
            columns=max(int(len(table) ** 0.5 if balanced else len(table) / 2), 1),
            cuts=FOREST_CUTS,
        )
        draws, weights = target.resamples(most, self.trees, rng)
        for drawn, seed in zip(draws, rng.integers(2**32, size=self.trees), strict=True):
            splits, leaves = grow(table, drawn, target.values[drawn], weights, limits, seed)
            grown.append((splits, leaves[:, 1] / leaves[:, 0] / self.trees))
        self.trees_ = Trees(grown, ends, rng.choice(table[: rows.places.shape[1]].T, self.trees))

    def _link(self, rows: Encoded) -> Floats:
        mean = self.trees_.total(rows)
        if self.response == "presence":
            return logit(_UNANIMOUS + (1 - 2 * _UNANIMOUS) * mean)
        if self.response == "binary":
            return logit(mean.clip(1e-9, 1 - 1e-9))
        return np.log(mean.clip(1e-9)) if self.response == "count" else mean


@storable("models.BoostedTrees", holds="start_ trees_")
class BoostedTrees(Learner):
    """Newton boosting of trees with random cuts, each grown on a fresh draw of rows."""

    def __init__(
        self,
        trees: int = 100,
        rate: float = 0.04,
        spatial: bool = True,
        response: str = "presence",
        random_state: int | None = None,
    ) -> None:
        self.trees = trees
        self.rate = rate
        self.spatial = spatial
        self.response = response
        self.random_state = random_state

    def _learn(self, rows: Encoded, target: Target, rng: np.random.Generator) -> None:
        self.start_, kind = target.start, "binary" if target.kind == "presence" else target.kind
        (table, ends), link, grown = _training_table(rows), np.full(len(rows), self.start_), []
        limits = Limits(BOOSTING_DEPTH, BOOSTING_LEAF, columns=max(len(table) // 2, 1), cuts=1)
        draws, weights = target.resamples(BOOSTING_ROWS, self.trees, rng)
        for drawn, seed in zip(draws, rng.integers(2**32, size=self.trees), strict=True):
            mean = from_link(link[drawn], kind)
            variance = np.maximum(link_derivative(mean, kind), 1e-6)
            residuals = (target.values[drawn] - mean) / variance
            splits, leaves = grow(table, drawn, residuals, weights * variance, limits, seed)
            steps = leaves[:, 1] / (leaves[:, 0] + _LEAF_PRIOR)
            values = (self.rate * steps.clip(-4, 4)).astype(np.float32)
            link += sum_of_trees(table, np.array([len(splits)], np.uint32), splits, values, _BYTE)
            grown.append((splits, values))
        self.trees_ = Trees(grown, ends, rng.choice(table[: rows.places.shape[1]].T, self.trees))

    def _link(self, rows: Encoded) -> Floats:
        return self.start_ + self.trees_.total(rows)


def _columns(rows: Encoded) -> Matrix:
    return np.vstack([rows.places.T, rows.scores.T, rows.classes.T])


def _training_table(rows: Encoded) -> tuple[Bytes, Matrix]:
    """The rows as bytes, and each column's least and greatest value."""
    columns = _columns(rows)
    ends = np.array([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])
    return _as_bytes(columns, ends), ends


def _as_bytes(columns: Matrix, ends: Matrix) -> Bytes:
    """A missing value becomes 0."""
    low, high = ends[:, :, None]
    steps = (columns - low) * (255.5 / np.maximum(high - low, 1e-6))
    return np.fmin(np.fmax(steps, 0, out=steps), 255, out=steps).astype(np.uint8, order="C")
