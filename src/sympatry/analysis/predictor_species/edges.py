"""The network of co-responses: correlations, thresholded and directed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

from sympatry.analysis.predictor_species import _kernels
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import Flags, Integers, Sites
from sympatry.core.geo import Floats


@dataclass(frozen=True)
class Overlaps:
    """How many of `sites` hold both of two species, (sets of sites, species, species)."""

    both: Floats
    sites: int

    @classmethod
    def of(cls, present: Flags) -> "Overlaps":
        ones = present.astype(np.float32)  # exact for counts, at twice the speed
        return cls((ones.mT @ ones).astype(np.float64), present.shape[1])

    @property
    def occupied(self) -> Floats:
        return self.both.diagonal(axis1=1, axis2=2)

    @property
    def varies(self) -> Flags:
        return (self.occupied > 0) & (self.occupied < self.sites)

    def correlations(self) -> Floats:
        """Pearson's correlation of presence; 0 on the diagonal, and for a constant species."""
        spread = np.sqrt(self.occupied * (self.sites - self.occupied))
        spread[spread == 0] = np.inf
        excess = self.sites * self.both - self.occupied[:, :, None] * self.occupied[:, None, :]
        excess /= spread[:, :, None] * spread[:, None, :]
        np.einsum("sii->si", excess)[:] = 0
        return excess

    def p_values(self, pairs: tuple[Integers, ...]) -> Floats:
        """Two-sided mid-p values of Fisher's exact test, at indices (set, species, species)."""
        which, parent, child = pairs
        counts = self.both[pairs], self.occupied[which, parent], self.occupied[which, child]
        both, first, second = (count.astype(np.int64) for count in counts)
        # Avoiding a species is overlapping with its absences.
        avoids = both * self.sites < first * second
        both, first = np.where(avoids, [second - both, self.sites - first], [both, first])
        tails, log_factorial = np.empty(len(both)), gammaln(np.arange(1.0, self.sites + 2))
        _kernels.hypergeometric_mid_tails(both, first, second, self.sites, log_factorial, tails)
        return np.minimum(2 * tails, 1.0)


@dataclass(frozen=True)
class Edges:
    """A network for each of some sets of sites. Arrays are (sets, parents, children)."""

    signs: Integers
    correlations: Floats
    thresholds: Floats
    overlaps: Overlaps

    @classmethod
    def learn(cls, sites: Sites, rows: Integers, settings: Settings, tested: bool) -> "Edges":
        """From `rows` (sets, sites) alone. If `tested`, an edge must also be unlikely by chance."""
        overlaps = Overlaps.of(sites.present[rows])
        correlations = overlaps.correlations()
        strength = np.abs(correlations)
        varies = overlaps.varies
        if isinstance(settings.threshold, str):
            pairs = zip(strength, varies, strict=True)
            thresholds = np.array([knee(each[np.ix_(own, own)]) for each, own in pairs])
        else:
            thresholds = np.full(len(rows), float(settings.threshold))
        rank = _hierarchy(sites, rows, overlaps, settings)
        kept = (strength > thresholds[:, None, None] + 1e-12) & (
            rank[:, :, None] < rank[:, None, :]
        )
        if tested:
            found = np.nonzero(kept)
            levels = significance_level(varies.sum(axis=1), settings)
            kept[found] = overlaps.p_values(found) <= levels[found[0]]
        return cls(np.sign(correlations).astype(np.int8) * kept, correlations, thresholds, overlaps)

    @classmethod
    def of_all(cls, sites: Sites, settings: Settings, tested: bool = False) -> "Edges":
        return cls.learn(sites, np.arange(len(sites))[None], settings, tested)

    def strongest_parents(self, most: int) -> Flags:
        """Each child's `most` strongest parents, as (sets, children, parents)."""
        chosen = self.signs.mT != 0
        if (crowded := chosen.sum(axis=2) > most).any():
            strength = np.abs(self.correlations.mT[crowded]) * chosen[crowded]
            chosen[crowded] = np.argsort(-strength, kind="stable").argsort() < most
        return chosen

    def table(self, names: Sequence[Hashable]) -> pd.DataFrame:
        """The first network, as an edge list."""
        found = np.nonzero(self.signs[:1])
        labels = np.array(names, dtype=object)
        columns = {
            "parent": labels[found[1]],
            "child": labels[found[2]],
            "sign": self.signs[found].astype(int),
            "correlation": self.correlations[found],
            "p_value": self.overlaps.p_values(found),
        }
        return pd.DataFrame(columns)


def significance_level(species: Integers, settings: Settings) -> Floats:
    """The level at which an average species expects at most `chance_parents` by chance."""
    candidates = np.maximum((species - 1) / 2, 10)
    return settings.chance_parents / candidates


def knee(strength: Floats) -> float:
    """Where the share of pairs above a threshold lies farthest below the line from 1 to 0."""
    ordered = np.sort(strength[np.triu_indices_from(strength, 1)])
    if not len(ordered):
        return 1.0
    return float(ordered[np.argmax(np.arange(1, len(ordered) + 1) / len(ordered) - ordered)])


def pairs_by_threshold(sites: Sites) -> pd.DataFrame:
    """How many pairs of species would be linked at each threshold, over all the sites."""
    overlaps = Overlaps.of(sites.present[None])
    (varies,), (correlations,) = overlaps.varies, overlaps.correlations()
    among = correlations[np.ix_(varies, varies)]
    ordered, steps = np.sort(np.abs(among[np.triu_indices_from(among, 1)])), np.arange(101) / 100
    above = len(ordered) - np.searchsorted(ordered, steps + 1e-12, side="right")
    return pd.DataFrame({"threshold": steps, "pairs": above})


def _hierarchy(sites: Sites, rows: Integers, overlaps: Overlaps, settings: Settings) -> Integers:
    """Each species' rank (sets, species). Edges run from lower ranks to higher."""
    keys: list[np.ndarray] = [np.broadcast_to(sites.precedence, overlaps.occupied.shape)]
    if isinstance(settings.direction, str):
        # Single precision, so that totals which differ only by rounding are ties.
        totals = sites.abundance[rows].sum(axis=1).astype(np.float32)
        measures = [-overlaps.occupied, -totals]
        keys += measures if settings.direction == "abundance" else measures[::-1]
    return np.lexsort(keys).argsort()
