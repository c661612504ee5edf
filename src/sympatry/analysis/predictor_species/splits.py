"""Splits of the sites, handled many at a time, and the scores of predictions on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from sympatry.analysis.predictor_species import _kernels
from sympatry.core.geo import Floats, on_sphere

Flags = NDArray[np.bool_]
Integers = NDArray[np.integer]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_BATCH_VALUES = 2**17  # per array of a batch, which then stays in the cache


@dataclass(frozen=True)
class Sites:
    """The survey as arrays: conditions (sites, terms) and abundance (sites, species).

    `precedence` (species,) is the order, lowest first, that directs edges between equals.
    `curvable` are the terms that may bend. `table` holds the conditions as they were read, with
    any places in its index. With `blocks`, splits keep that many patches of sites whole.
    """

    conditions: Floats
    abundance: Floats
    precedence: Integers
    curvable: tuple[int, ...] = ()
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    blocks: int = 0

    def __len__(self) -> int:
        return len(self.abundance)

    @cached_property
    def present(self) -> Flags:
        return np.ascontiguousarray(self.abundance > 0)

    def subset(self, rows: Integers) -> "Sites":
        table = self.table.iloc[rows] if len(self.table) else self.table
        return replace(
            self, conditions=self.conditions[rows], abundance=self.abundance[rows], table=table
        )

    def enough_splits(self, least: int, most: int) -> int:
        """How many splits an inner choice needs. With more sites, each split is less noisy."""
        return max(least, min(most, 60 * most // len(self)))

    def batches(
        self, fraction: float, splits: int, seed: tuple[int, ...], most: int | None = None
    ) -> Iterator["Batch"]:
        """Splits, the same for a seed however they are batched."""
        sites, species = self.abundance.shape
        training = max(1, training_size(fraction, sites))
        rng = np.random.default_rng([*seed, training])
        size = most or max(1, _BATCH_VALUES // (max(sites, species, 32) * species))
        for start in range(0, splits, size):
            rows = np.tile(np.arange(sites), (min(size, splits - start), 1))
            order = rng.permuted(rows, axis=1)
            yield Batch(self, self._by_block(order) if self.blocks else order, training)

    def _by_block(self, order: Integers) -> Integers:
        """Each split's first sites become centres, and every site follows its nearest centre."""
        places = self.table.index.to_frame().to_numpy(np.float64)
        places = on_sphere(*places.T) if "lon" in self.table.index.names else places
        for rows in order:
            distances = cdist(places[rows], places[rows[: self.blocks]])
            rows[:] = rows[np.lexsort([distances.min(axis=1), distances.argmin(axis=1)])]
        return order


@dataclass(frozen=True)
class Batch:
    """Some splits. Each row of `order` lists the `training` sites and then the test sites."""

    sites: Sites
    order: Integers
    training: int

    def __len__(self) -> int:
        return len(self.order)

    @property
    def conditions(self) -> Floats:
        """(splits, sites, terms)"""
        return self.sites.conditions[self.order]

    @property
    def present(self) -> Flags:
        """(splits, sites, species)"""
        return self.sites.present[self.order]

    @property
    def training_rows(self) -> Integers:
        return self.order[:, : self.training]


def training_size(fraction: float, sites: int) -> int:
    return int(fraction * sites + 1e-9)


def held_out_scores(predictions: Floats, present: Flags, training: int) -> tuple[Floats, Floats]:
    """AUC and TSS (splits, species) on the test sites, from arrays (splits, sites, species).

    TSS is taken at the cut that is best on the training sites. Both are NaN where a species has
    one class on either side. Each site's flags ride in the two lowest bits of its prediction,
    so that one vectorised sort, with no indices, orders everything.
    """
    splits, sites, species = predictions.shape
    keys = np.empty((splits, species, sites), dtype=np.int64)
    bits = np.ascontiguousarray(predictions).view(np.int64)
    _kernels.sort_keys(bits, np.ascontiguousarray(present), training, keys)
    keys.sort(axis=-1)
    auc, tss = np.empty((2, splits * species))
    _kernels.auc_and_tss(keys.reshape(-1, sites), auc, tss)
    return auc.reshape(splits, species), tss.reshape(splits, species)


def mean_of_known(values: Floats, axis: int = 0) -> Floats:
    """The mean of what is not NaN, and NaN without a warning where nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.isfinite(values).sum(axis=axis)


def in_threads(
    work: Callable[[Item], Outcome], items: Iterable[Item], jobs: int | None
) -> Iterator[Outcome]:
    """Outcomes in the order of the items. BLAS keeps to one thread, so no sum depends on `jobs`."""
    with threadpool_limits(1, "blas"):
        pool = Parallel(jobs or -1, backend="threading", return_as="generator")
        yield from pool(delayed(work)(item) for item in items)
