"""Rules that divide places into folds.

A rule covers all of space, not only the rows that it was drawn up for. So a held-out fold can be
withheld from the background, from other species and from other levels as well.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS
from scipy.spatial import KDTree

from sympatry.core.errors import InputError, require_choice
from sympatry.core.geo import EARTH_RADIUS_KM, Floats, in_km, reproject, tangent_axes
from sympatry.core.storage import storable
from sympatry.data.places import Points, scramble
from sympatry.data.survey import Sample, Survey

Labels = NDArray[np.intp]
Keys = NDArray[np.uint64]

METHODS = ("blocks", "kmeans", "random", "column", "none")
MAX_FOLDS = 200
INNER_FOLDS = 3
MIN_PRESENCES = 5
BLOCKS_PER_FOLD = 5
_SHRINK, _MAX_SHRINKS = 0.8, 12


@storable("evaluate.Validation")
@dataclass(frozen=True)
class Validation:
    """How to hold data out.

    Parameters
    ----------
    method
        "blocks" deals square blocks out to the folds, "kmeans" makes each fold one region,
        "random" deals out sites, "column" takes the folds from the records, "none" scores nothing.
    folds
        How many parts to hold out. A species with fewer sites gets fewer.
    column
        The column of the records that names each one's fold.
    block_km
        The side of a block. By default the records span about five blocks per fold.
    """

    method: str = "blocks"
    folds: int = 5
    column: str | None = None
    block_km: float | None = None

    def __post_init__(self) -> None:
        require_choice("validation method", self.method, METHODS)
        if not 2 <= self.folds <= MAX_FOLDS:
            raise InputError(f"There are {self.folds} folds; give 2 to {MAX_FOLDS}.")
        if (self.method == "column") != (self.column is not None):
            raise InputError('Validation by method = "column" and column = "..." go together.')
        if self.block_km is not None and self.block_km <= 0:
            raise InputError(f"block_km is {self.block_km}; give a positive length.")

    def split(self, samples: Sequence[Sample], seed: int) -> "Folds":
        """Draw up folds for species that are fitted together.

        Survey sites are divided without a look at what was found there. Only if that leaves the
        presences in too few folds to score are the presences divided instead.
        """
        sites = Points.joined(*(sample.points.take(sample.is_record) for sample in samples))
        if self.column is not None:
            return ColumnFolds(sites, self.column, seed)
        folds = self._deal(sites, seed)
        present = np.concatenate([sample.present[sample.is_record] for sample in samples])
        occupied = len(np.unique(folds.assign(sites)[present]))
        if samples[0].has_absences and present.any() and occupied < min(3, len(folds.labels)):
            return self._deal(sites.take(present), seed)
        return folds

    def _deal(self, points: Points, seed: int) -> "Folds":
        sites = points.take(np.unique(points.sites, return_index=True)[1])
        count = min(self.folds, len(sites))
        if self.method == "random" or np.isnan(sites.x).any():
            return RandomFolds(sites, count, seed)
        if self.method == "kmeans":
            return RegionFolds(sites, count, seed)
        return BlockFolds(sites, count, seed, self.block_km)


class Folds(ABC):
    """Gives any point a fold, counted from 0. `labels` name the folds for the user."""

    labels: list[object]
    seed: np.uint64

    def assign(self, points: Points) -> Labels:
        placed = np.isfinite(points.x)
        if placed.all():
            return self._by_place(points)
        folds = self._by_lot(points)
        folds[placed] = self._by_place(points.take(placed))
        return folds

    @abstractmethod
    def _by_place(self, points: Points) -> Labels: ...

    def _by_lot(self, points: Points) -> Labels:
        return (scramble(points.sites + self.seed) % np.uint64(len(self.labels))).astype(np.intp)


class _DealtFolds(Folds):
    """Units of space dealt out so that the folds hold like numbers of sites."""

    def __init__(self, sites: Points, count: int, seed: int) -> None:
        self.labels, self.seed = list(range(1, count + 1)), np.uint64(seed)
        self.units, sizes = np.unique(self._lots(sites), return_counts=True)
        self.folds = np.empty(len(sizes), dtype=np.intp)
        if sizes.max(initial=1) == 1:
            self.folds = np.arange(len(sizes)) % count
            return
        loads = np.zeros(count)
        for unit in np.argsort(-sizes, kind="stable"):
            self.folds[unit] = loads.argmin()
            loads[self.folds[unit]] += sizes[unit]

    @abstractmethod
    def _units(self, points: Points) -> Keys: ...

    def _lots(self, points: Points) -> Keys:
        return scramble(self._units(points) + self.seed)

    def _by_place(self, points: Points) -> Labels:
        lots = self._lots(points)
        known = np.minimum(np.searchsorted(self.units, lots), len(self.units) - 1)
        by_lot = (lots % np.uint64(len(self.labels))).astype(np.intp)
        return np.where(self.units[known] == lots, self.folds[known], by_lot)


class RandomFolds(_DealtFolds):
    """Sites dealt out at random. Records at one site stay together."""

    def __init__(self, sites: Points, count: int, seed: int) -> None:
        self.crs = sites.crs
        self.sites = sites
        super().__init__(sites, count, seed)

    def assign(self, points: Points) -> Labels:
        return self._by_place(points)  # a row without coordinates is a site of its own

    def _units(self, points: Points) -> Keys:
        if points.crs == self.crs:
            return points.sites
        # Reprojection rounds, so a site is recognised by lying within a metre of itself.
        gap, nearest = KDTree(self.sites.km).query(_km_in(points, self.crs))
        return np.where(gap < 1e-3, self.sites.sites[nearest], points.sites)


class BlockFolds(_DealtFolds):
    """Squares of `side_km`, on an equal-area plane where the coordinates are degrees."""

    def __init__(self, sites: Points, count: int, seed: int, side_km: float | None) -> None:
        self.crs = sites.crs
        self.axes = tangent_axes(sites.km) if sites.km.shape[1] == 3 else None
        plane = self._plane(sites)
        self.corner = plane.min(axis=0) - 1e-6
        self.side_km = side_km or self._fitting_side(plane, count)
        super().__init__(sites, min(count, len(np.unique(self._units(sites)))), seed)

    def _fitting_side(self, plane: Floats, count: int) -> float:
        """The largest side, from the default down, at which no block outweighs a fold."""
        span = np.ptp(plane, axis=0) + 2e-6
        blocks = BLOCKS_PER_FOLD * count
        side = max(np.sqrt(span.prod() / blocks), span.max() / blocks)
        for _ in range(_MAX_SHRINKS):
            sizes = np.unique(self._blocks(plane, side), return_counts=True)[1]
            if len(sizes) >= count and sizes.max() <= np.ceil(1.25 * len(plane) / count):
                break
            side *= _SHRINK
        return float(side)

    def _plane(self, points: Points) -> Floats:
        km = _km_in(points, self.crs)
        if self.axes is None:
            return km
        local = km @ self.axes
        stretch = np.sqrt(2 / np.maximum(1 + local[:, 2] / EARTH_RADIUS_KM, 1e-9))
        return local[:, :2] * stretch[:, None]

    def _blocks(self, plane: Floats, side: float) -> Keys:
        column, row = np.floor((plane - self.corner) / side).astype(np.int64).T
        return scramble((column * 2**32 + row).view(np.uint64))

    def _units(self, points: Points) -> Keys:
        return self._blocks(self._plane(points), self.side_km)


class RegionFolds(Folds):
    """The k-means clusters of the sites. Every other point goes with the nearest centre."""

    def __init__(self, sites: Points, count: int, seed: int) -> None:
        from sklearn.cluster import KMeans

        self.crs, self.labels, self.seed = sites.crs, list(range(1, count + 1)), np.uint64(seed)
        self.centres = KMeans(count, n_init=4, random_state=seed).fit(sites.km).cluster_centers_

    def _by_place(self, points: Points) -> Labels:
        return KDTree(self.centres).query(_km_in(points, self.crs))[1]


class ColumnFolds(Folds):
    """The user's folds. Points with none follow the nearest record if the folds are regions."""

    def __init__(self, sites: Points, column: str, seed: int) -> None:
        self.column, self.seed, self.crs = column, np.uint64(seed), sites.crs
        self.labels = fold_labels(sites.columns[column])
        self.regions: tuple[KDTree, Labels] | None = None
        distinct = sites.take(np.unique(sites.sites, return_index=True)[1])
        if len(distinct) > 1 and not np.isnan(distinct.x).any():
            tree, folds = KDTree(distinct.km), self._given(distinct)
            agreement = np.mean(folds[tree.query(distinct.km, 2)[1][:, 1]] == folds)
            if agreement > (1 + 1 / len(self.labels)) / 2:
                self.regions = tree, folds

    def _given(self, points: Points) -> Labels:
        if self.column not in points.columns:
            return np.full(len(points), -1)
        return pd.Index(self.labels).get_indexer(points.columns[self.column].astype(object))

    def assign(self, points: Points) -> Labels:
        given = self._given(points)
        return np.where(given >= 0, given, super().assign(points))

    def _by_place(self, points: Points) -> Labels:
        if self.regions is None:
            return self._by_lot(points)
        return self.regions[1][self.regions[0].query(_km_in(points, self.crs))[1]]


def inner_folds(survey: Survey, samples: Sequence[Sample]) -> list[tuple[Survey, list[Sample]]]:
    """Spatial folds of the training data: what is left to fit to, and each sample's test rows."""
    key = ("inner folds", fingerprint(samples))
    if key not in survey.fits:
        folds = Validation(folds=INNER_FOLDS).split(samples, survey.seed)
        survey.fits[key] = folds, [survey.without(folds, k) for k in range(len(folds.labels))]
    folds, trainings = survey.fits[key]
    labels = [folds.assign(sample.points) for sample in samples]
    return [
        (training, [sample.take(own == fold) for sample, own in zip(samples, labels, strict=True)])
        for fold, training in enumerate(trainings)
    ]


def fold_labels(column: pd.Series) -> list[object]:
    """The distinct folds that a column names, in order."""
    if blank := column.index[column.isna()].tolist():
        raise InputError(f"The fold column {column.name!r} is empty in row {blank[0]}. Fill it in.")
    labels = sorted(column.unique().tolist())
    if len(labels) > MAX_FOLDS:
        raise InputError(
            f"The column {column.name!r} names {len(labels)} folds; the limit is {MAX_FOLDS}."
        )
    return [
        int(label) if isinstance(label, float) and label % 1 == 0 else label for label in labels
    ]


def fingerprint(samples: Sequence[Sample]) -> bytes:
    """Equal for samples that `Validation.split` divides alike."""
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(sample.points.sites[sample.is_record].tobytes())
        digest.update(sample.present[sample.is_record].tobytes())
    return digest.digest()


def _km_in(points: Points, crs: CRS | None) -> Floats:
    if points.crs is crs or points.crs == crs:
        return points.km
    return in_km(*reproject(points.x, points.y, points.crs, crs), crs)
