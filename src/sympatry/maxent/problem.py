"""The training points and every candidate feature with its penalty, prepared once per data set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.glm.solver import aliased_columns
from sympatry.maxent import _feature_kernels as kernels
from sympatry.maxent.inputs import Sample, row_keys
from sympatry.maxent.penalties import HINGE_STRENGTH, LEAST_PENALTY, strength
from sympatry.maxent.terms import (
    ALONE,
    CANDIDATE,
    CATEGORY,
    FORWARD,
    KIND_LETTERS,
    LINEAR,
    PRODUCT,
    QUADRATIC,
    REVERSE,
    THRESHOLD,
    Terms,
    joined,
    knots_of,
)

_MOST_FOUND = 4096
_MANY_PRODUCTS = 12  # for each predictor; one matrix product then gives all their means sooner


def moments(values: Floats, terms: Terms, mass: Floats) -> Floats:
    """Sums of mass x feature and mass x feature², shape (2, terms)."""
    out = np.zeros((2, len(terms)))
    kernels.add_moments(values, terms, mass, out)
    return out


def _mean_products(values: Floats, mass: Floats) -> Floats:
    """Sums of mass x the product of each two rows."""
    sums = np.zeros((len(values), len(values)))
    for start in range(0, len(mass), kernels.BLOCK):
        points = slice(start, start + kernels.BLOCK)
        block = values[:, points] * np.sqrt(mass[points])
        sums += block @ block.T
    return sums


def systematic_sample(mass: Floats, size: int, offset: float = 0.5) -> tuple[np.ndarray, Floats]:
    """At most `size` points, drawn in proportion to their mass, and the chance that each had."""
    chance = np.minimum(mass * size, 1.0)
    passed = np.floor(np.cumsum(chance) + offset)
    kept = np.flatnonzero(np.append(passed[0] > 0, passed[1:] > passed[:-1]))
    return kept, chance[kept]


def pooled(sample: Sample) -> tuple[Sample, Floats]:
    """With background rows that are alike made one, as many are on coarse cells.

    Also gives how many training points each row counts for: 0 for a presence that the background
    holds.
    """
    alike, present = pd.factorize(row_keys(sample.values[:-1]))[0], sample.present
    background = np.flatnonzero(~present)
    weights = sample.weights[background]
    points = np.bincount(alike[background], weights / weights.mean(), alike.max() + 1)[alike]
    measure = np.where(present, points == 0, points)
    kept = present.copy()
    kept[background] = ~pd.Index(alike[background]).duplicated()
    if kept.all():
        return sample, measure
    values = sample.values.compress(kept, axis=1)
    rest = present[kept], sample.weights[kept], sample.rows[kept]
    return Sample(sample.names, sample.categories, values, *rest), measure[kept]


@dataclass(frozen=True)
class Knots:
    """One continuous predictor's distinct values, and each point's place among them."""

    levels: Floats
    ranks: np.ndarray
    presence_mass: Floats


class Problem:
    """What all fits to one sample share, whatever their classes and regularisation."""

    def __init__(self, sample: Sample) -> None:
        sample, self.measure = pooled(sample)
        self.sample, self.values = sample, sample.values
        self.n_points = round(self.measure.sum())
        self.n_presences = int(sample.present.sum())
        self.prior = self.measure / self.n_points
        self.observed = sample.weights * sample.present
        self.observed /= self.observed.sum()
        self.ranges = np.column_stack([self.values[:-1].min(axis=1), self.values[:-1].max(axis=1)])
        self.continuous = [
            j
            for j, name in enumerate(sample.names)
            if name not in sample.categories and self.ranges[j, 1] - self.ranges[j, 0] > 1e-100
        ]
        self._presence_values = np.ascontiguousarray(self.values[:, sample.present])
        self._presence_mass = self.observed[sample.present]
        self._plain: dict[int, Terms] = {}
        self._sensitivities: dict[tuple[int, int], Floats] = {}

    @cached_property
    def knots(self) -> dict[int, Knots]:
        return {predictor: self._knots(self.values[predictor]) for predictor in self.continuous}

    @cached_property
    def aliased(self) -> list[str]:
        names, classes = self.sample.names, self.sample.categories
        numeric = [j for j, name in enumerate(names) if name not in classes]
        return aliased_columns(self.values[numeric].T, [names[j] for j in numeric])

    @cached_property
    def presence_products(self) -> Floats:
        return _mean_products(self._presence_values, self._presence_mass)

    def presence_moments(self, terms: Terms) -> Floats:
        return moments(self._presence_values, terms, self._presence_mass)

    def sensitivity(self, predictor: int, kind: int) -> Floats:
        """1 / (β x width) at each knot, from the end where the feature is 1."""
        if (predictor, kind) not in self._sensitivities:
            knots, m = self.knots[predictor], self.n_presences
            walk = slice(None, None, 1 if kind == REVERSE else -1)
            out = np.empty(len(knots.levels) - 1)
            kernels.knot_sensitivities(
                np.ascontiguousarray(knots.levels[walk]),
                np.ascontiguousarray(knots.presence_mass[walk]),
                kind,
                m,
                strength("t", m) if kind == THRESHOLD else HINGE_STRENGTH,
                out,
            )
            self._sensitivities[predictor, kind] = out
        return self._sensitivities[predictor, kind]

    def plain_terms(self, kind: int) -> Terms:
        """The features of one kind without knots. `penalty` holds their sd over the presences."""
        if kind not in self._plain:
            terms = self._categories() if kind == CATEGORY else self._polynomials(kind)
            mean, square = self.presence_moments(terms)
            m = self.n_presences
            variance = np.maximum(square - mean**2, 0.0) * m / (m - 1) if m > 1 else 0.25
            terms["penalty"] = np.minimum(np.sqrt(variance), 0.5)
            self._plain[kind] = terms
        return self._plain[kind]

    def _knots(self, x: Floats) -> Knots:
        ranks, levels = np.empty(len(x), np.uint32), np.empty(len(x))
        count = kernels.rank(x, np.argsort(x), ranks, levels)
        mass: np.ndarray = np.bincount(ranks[self.sample.present], self._presence_mass, count)
        return Knots(levels[:count], ranks, mass)

    def _polynomials(self, kind: int) -> Terms:
        first = second = np.array(self.continuous, np.int64)
        if kind == PRODUCT:
            first, second = (first[side] for side in np.triu_indices(len(first), 1))
        terms = np.zeros(len(first), CANDIDATE)
        terms["kind"], terms["first"] = kind, first
        terms["second"] = ALONE if kind == LINEAR else second
        kernels.set_ranges(self.values, terms)
        # x times 1/x varies by rounding alone, which is no feature
        return terms[terms["high"] - terms["low"] > 1e-14 * np.abs(terms["high"])]

    def _categories(self) -> Terms:
        rows = [
            (CATEGORY, j, ALONE, code, code, 0.0, 0.0, 0)
            for j, name in enumerate(self.sample.names)
            if name in self.sample.categories
            for code in np.unique(self._presence_values[j])
        ]
        return np.array(rows, CANDIDATE)


class Candidates:
    """The features of one fit: some classes, one multiplier, and some or all of the predictors.

    Features without knots are listed in `plain`. The many with knots exist only as slots.
    """

    def __init__(
        self, problem: Problem, letters: str, multiplier: float, allowed: np.ndarray | None = None
    ) -> None:
        self.problem, self.multiplier = problem, multiplier
        self.plain = self._plain_terms(letters)
        if allowed is not None:
            usable = np.append(allowed, True)
            self.plain = self.plain[usable[self.plain["first"]] & usable[self.plain["second"]]]
        self.plain["slot"] = np.arange(len(self.plain))
        self.slots = len(self.plain)
        self.families: dict[int, dict[int, tuple[int, Floats]]] = {}
        kinds = [kind for kind in (FORWARD, REVERSE, THRESHOLD) if KIND_LETTERS[kind] in letters]
        for predictor in problem.continuous:
            for kind in kinds if allowed is None or allowed[predictor] else ():
                sensitivity = problem.sensitivity(predictor, kind)
                self.families.setdefault(predictor, {})[kind] = self.slots, sensitivity
                self.slots += len(sensitivity)
        self._found = np.empty(_MOST_FOUND, CANDIDATE)
        self._level_mass = np.empty(len(problem.prior))

    def violators(self, mass: Floats, working: Terms, bar: float) -> tuple[Terms, Terms]:
        """Plain and knotted features outside `working` whose |gradient| / β passes `bar`.

        That ratio is returned as their weight.
        """
        residual = mass - self.problem.observed
        taken = np.zeros(self.slots, np.bool_)
        taken[working["slot"]] = True
        plain = self.plain.compress(~taken[: len(self.plain)])
        plain["weight"] = np.abs(self._gradients(plain, mass, residual)) / plain["penalty"]
        count = 0
        for predictor, families in self.families.items():
            knots = self.problem.knots[predictor]
            at_levels = self._level_mass[: len(knots.levels)]
            kernels.gather(knots.ranks, residual, at_levels)
            for kind, (slot, sensitivity) in families.items():
                count = kernels.scan_knots(
                    knots.levels, at_levels, sensitivity, kind, predictor, slot,
                    taken, self.multiplier, bar, self._found, count,
                )  # fmt: skip
        return plain.compress(plain["weight"] > bar), self._found[:count]

    def _gradients(self, plain: Terms, mass: Floats, residual: Floats) -> Floats:
        problem = self.problem
        if len(plain) < _MANY_PRODUCTS * len(problem.values):
            return moments(problem.values, plain, residual)[0]
        differences = _mean_products(problem.values, mass) - problem.presence_products
        classes = plain["kind"] == CATEGORY
        widths = np.where(classes, 1.0, plain["high"] - plain["low"])
        gradients = differences[plain["first"], plain["second"]] / widths
        gradients[classes] = moments(problem.values, plain.compress(classes), residual)[0]
        return gradients

    def nearest(self, terms: Terms) -> Terms:
        """The candidates most like another fit's terms, with those terms' weights."""
        width = len(self.problem.values)
        pairs = (own["first"] * width + own["second"] for own in (self.plain, terms))
        alike = self.plain.compress(np.isin(*pairs))
        plain = {(*row[:3], row[3] if row[0] == CATEGORY else 0): row for row in alike.tolist()}
        rows: dict[int, tuple] = {}
        for term, knot in zip(terms.tolist(), knots_of(terms).tolist(), strict=True):
            kind, first, second, low, _, weight = term[:6]
            if kind < FORWARD:
                row = plain.get((kind, first, second, low if kind == CATEGORY else 0))
            else:
                row = self._knot_term(kind, first, knot)
            if row:
                earlier = rows[row[7]][5] if row[7] in rows else 0.0
                rows[row[7]] = (*row[:5], weight + earlier, *row[6:])
        return np.array(list(rows.values()), CANDIDATE)

    def _knot_term(self, kind: int, predictor: int, near: float) -> tuple | None:
        if kind not in self.families.get(predictor, ()):
            return None
        slot, sensitivity = self.families[predictor][kind]
        levels = self.problem.knots[predictor].levels
        below = min(max(int(levels.searchsorted(near)) - 1, 0), len(levels) - 2)
        place = below if kind == REVERSE else len(levels) - 2 - below
        if not sensitivity[place]:
            return None
        knot = 0.5 * (levels[below] + levels[below + 1])
        low, high = levels[0] if kind == REVERSE else knot, levels[-1] if kind == FORWARD else knot
        penalty = self.multiplier / (sensitivity[place] * (high - low or 1.0))
        return kind, predictor, ALONE, low, high, 0.0, penalty, slot + place

    def _plain_terms(self, letters: str) -> Terms:
        problem, m = self.problem, self.problem.n_presences
        kinds = [kind for kind in (LINEAR, QUADRATIC, PRODUCT) if KIND_LETTERS[kind] in letters]
        terms = joined([problem.plain_terms(kind) for kind in (*kinds, CATEGORY)])
        categorical = terms["kind"] == CATEGORY
        richest = next((letter for letter in "pq" if letter in letters), "l")
        strengths = np.where(categorical, strength("category", m), strength(richest, m))
        penalty = np.maximum(strengths * terms["penalty"] / np.sqrt(m), LEAST_PENALTY)
        holds_all = categorical & (np.bincount(terms["first"])[terms["first"]] == 1)
        terms["penalty"] = np.where(holds_all, 0.5 / m, self.multiplier * penalty)
        return terms
