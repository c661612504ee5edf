"""Spatial autocorrelation: Moran's I with its test, and variograms.

Places are Cartesian km as `geo.in_km` gives them: (n, 2) on a plane, or (n, 3) on the globe, where
distances are great circles. Values at one place are averaged, so that repeat visits are one site.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import k1, ndtr

from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import Floats, ground_km, straight_km

MAX_LINKS = 30_000_000
MAX_BINS = 200
VARIOGRAM_PAIRS = 2_000_000
_LEAST_SITES = 4
_PILOT_SITES = 1000


@dataclass(frozen=True)
class Moran:
    """Moran's I, and its mean and sd if there were no autocorrelation.

    `p` is one-sided: it is small when neighbours are more alike than chance allows.
    """

    i: float
    expected: float
    sd: float
    z: float
    p: float
    sites: int


@dataclass(frozen=True)
class MaternFit:
    """A variogram's curve. The correlation is 0.14 at `range_km`, as in an SPDE field.

    Unless it is `bounded`, the best range lay at an end of those that the distances can tell.
    """

    nugget: float
    partial_sill: float
    range_km: float
    bounded: bool

    def at(self, distance_km: ArrayLike) -> Floats:
        return self.nugget + self.partial_sill * _rise(distance_km, self.range_km)


def morans_i(
    values: ArrayLike,
    places: ArrayLike,
    neighbours: int = 8,
    within_km: float | None = None,
    equal_variances: bool = False,
) -> Moran:
    """Moran's I over each site's nearest `neighbours`, or all those `within_km`, equally weighted.

    Residuals vary most where a species is common, which fools a test that shuffles them. So by
    default the sd is that over random changes of their signs, which keeps each one's size in its
    place. With `equal_variances` it is Cliff and Ord's, over all permutations.
    """
    centred, sites = _by_site(values, places)
    weights = _nearest(sites, neighbours) if within_km is None else _band(sites, within_km)
    count, total, squares = len(sites), weights.sum(), centred**2
    scale = count / (total * squares.sum())
    i, expected = scale * (centred @ (weights @ centred)), -1 / (count - 1)
    both_ways = weights + weights.T
    if equal_variances:
        variance = _permuted_square(both_ways, squares) - expected**2
    else:
        variance = scale**2 * (squares @ (both_ways.power(2) @ squares)) / 2
    sd = np.sqrt(max(variance, 0.0))
    z = (i - expected) / sd if sd > 1e-9 else 0.0
    return Moran(float(i), expected, float(sd), float(z), float(ndtr(-z)), count)


def variogram(
    values: ArrayLike,
    places: ArrayLike,
    max_km: float | None = None,
    bins: int = 15,
    seed: int = 1,
) -> pd.DataFrame:
    """A row per class of distance: distance_km (its mean), pairs, semivariance and relative.

    `relative` divides by the variance of the sites that make up those pairs, so it levels off at 1
    even where the variance differs from place to place. `max_km` is by default a third of the
    sites' extent. Past two million pairs, a random subset of the sites stands for all.
    """
    if not 1 <= bins <= MAX_BINS:
        raise InputError(f"A variogram has 1 to {MAX_BINS} bins, not {bins}.")
    centred, sites = _by_site(values, places)
    if max_km is None:
        max_km = float(ground_km(np.linalg.norm(np.ptp(sites, axis=0)) / 3, sites))
    reach = _straight(max_km, sites)
    shuffled = np.random.default_rng(seed).permutation(len(sites))
    share = _share_within(sites[shuffled[:_PILOT_SITES]], reach)
    kept = shuffled[: int(np.sqrt(2 * VARIOGRAM_PAIRS / share))]
    centred, sites = centred[kept], sites[kept]
    one, other = KDTree(sites).query_pairs(reach, output_type="ndarray").T
    distances = ground_km(np.sqrt(sum((axis[one] - axis[other]) ** 2 for axis in sites.T)), sites)
    classes = np.minimum(distances * (bins / max_km), bins - 1).astype(np.intp)
    first, second = centred[one], centred[other]
    pairs, lengths, squares, products = (
        np.bincount(classes, summed, bins)
        for summed in (None, distances, (first**2 + second**2) / 2, first * second)
    )
    sums = pd.DataFrame({"distance_km": lengths, "semivariance": squares - products})
    table = sums.div(pairs, axis=0).assign(pairs=pairs, relative=sums["semivariance"] / squares)
    return table.loc[pairs > 0, ["distance_km", "pairs", "semivariance", "relative"]].reset_index(
        drop=True
    )


def fit_variogram(table: pd.DataFrame) -> MaternFit:
    """A nugget plus a Matérn curve of smoothness 1, weighting classes by pairs / distance."""
    from scipy.optimize import nnls

    table = table.dropna(subset="relative")
    if len(table) < 4:
        raise FitError("A variogram needs pairs in at least 4 classes of distance to fit a curve.")
    distances = table["distance_km"].to_numpy()
    root = np.sqrt(table["pairs"].to_numpy() / distances)
    ranges = np.geomspace(distances.min(), 2 * distances.max(), 400)
    target = root * table["relative"].to_numpy()
    fits = [nnls(np.column_stack([root, root * _rise(distances, r)]), target) for r in ranges]
    best = int(np.argmin([misfit for _, misfit in fits]))
    nugget, partial_sill = fits[best][0].tolist()
    bounded = partial_sill > 0 and 0 < best < len(ranges) - 1
    return MaternFit(nugget, partial_sill, float(ranges[best]), bounded)


def _rise(distance_km: ArrayLike, range_km: float) -> Floats:
    """One less the Matérn correlation."""
    scaled = np.maximum(np.sqrt(8) * np.asarray(distance_km, dtype=np.float64) / range_km, 1e-12)
    return 1 - scaled * k1(scaled)


def _by_site(values: ArrayLike, places: ArrayLike) -> tuple[Floats, Floats]:
    """Each distinct place's mean value, less the mean of them all, and those places."""
    given, points = np.asarray(values, dtype=np.float64), np.asarray(places, dtype=np.float64)
    if given.ndim != 1 or points.shape not in ((len(given), 2), (len(given), 3)):
        raise InputError(
            f"The values have shape {given.shape} and the places {points.shape}, but they must be "
            "(n,) and (n, 2), or (n, 3) on the globe. Make the places with geo.in_km(x, y, crs)."
        )
    if not (known := np.isfinite(given) & np.isfinite(points).all(axis=1)).all():
        raise InputError(f"Row {known.argmin()} has no value or no place. Drop such rows.")
    by_place = pd.Series(given).groupby(list(points.T)).mean()
    means = by_place.to_numpy()
    if len(means) < _LEAST_SITES or np.ptp(means) == 0:
        raise FitError(
            f"Autocorrelation needs values that vary, at {_LEAST_SITES} or more distinct places."
        )
    return means - means.mean(), by_place.index.to_frame().to_numpy()


def _nearest(sites: Floats, neighbours: int) -> sparse.csr_array:
    if neighbours < 1 or neighbours * len(sites) > MAX_LINKS:
        raise InputError(f"Give 1 to {MAX_LINKS // len(sites):,} neighbours, not {neighbours:,}.")
    # With every site a neighbour of every other, I is a constant.
    count = min(neighbours, len(sites) - 2)
    found = KDTree(sites).query(sites, count + 1)[1][:, 1:].ravel()
    starts = count * np.arange(len(sites) + 1)
    return sparse.csr_array((np.full(len(found), 1 / count), found, starts), (len(sites),) * 2)


def _band(sites: Floats, within_km: float) -> sparse.csr_array:
    tree, reach = KDTree(sites), _straight(within_km, sites)
    pilot = sites[:: len(sites) // _PILOT_SITES + 1]
    if tree.query_ball_point(pilot, reach, return_length=True).mean() * len(sites) > MAX_LINKS:
        raise InputError(
            f"Over {MAX_LINKS:,} pairs of sites lie within {within_km:g} km. Give a shorter "
            "distance, or a number of neighbours."
        )
    one, other = tree.query_pairs(reach, output_type="ndarray").T
    if not len(one):
        raise FitError(f"No two sites lie within {within_km:g} km. Give a longer distance.")
    rows, columns = np.r_[one, other], np.r_[other, one]
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)), (len(sites),) * 2)


def _permuted_square(both_ways: sparse.csr_array, squares: Floats) -> float:
    """The mean of I² over all permutations of the values."""
    n = float(len(squares))
    s0, s1 = both_ways.sum() / 2, both_ways.power(2).sum() / 2
    s2, kurtosis = (both_ways.sum(axis=1) ** 2).sum(), n * (squares**2).sum() / squares.sum() ** 2
    plain = n * ((n**2 - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
    tails = kurtosis * ((n**2 - n) * s1 - 2 * n * s2 + 6 * s0**2)
    return float((plain - tails) / ((n - 1) * (n - 2) * (n - 3) * s0**2))


def _share_within(sites: Floats, reach: float) -> float:
    """About the share of pairs that lie within reach, and never 0."""
    tree, count = KDTree(sites), len(sites)
    return (tree.count_neighbors(tree, reach) - count + 2) / (count * (count - 1))


def _straight(km: float, sites: Floats) -> float:
    if not 0 < km < np.inf:
        raise InputError(f"A distance must be a positive number of km, not {km}.")
    return straight_km(km, sites)
