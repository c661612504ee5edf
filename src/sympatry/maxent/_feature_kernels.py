"""Compiled loops over training points. `values` is (predictors + 1, points), ending in ones."""

from typing import Any

import numpy as np
from numba import njit

from sympatry.core.geo import Floats
from sympatry.maxent.terms import CATEGORY, FORWARD, REVERSE, THRESHOLD, Terms

BLOCK = 2048  # points worked on together, so that they stay in the processor's cache
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
kernel = njit(cache=True, fastmath=True, **_OPTIONS)
helper = njit(fastmath=True, **_INLINED)
# These keep NaN, inf and the order of sums.
exact_kernel = njit(cache=True, fastmath={"contract"}, **_OPTIONS)
exact_helper = njit(fastmath={"contract"}, **_INLINED)


@helper
def _ramp(term: np.void) -> tuple[float, float]:
    if term["kind"] == REVERSE:
        return term["high"], 1.0 / (term["low"] - term["high"])
    if term["kind"] in (CATEGORY, THRESHOLD):
        return term["low"], 1.0
    return term["low"], 1.0 / (term["high"] - term["low"])


@helper
def _feature(kind: int, shifted: float, scale: float) -> float:
    if kind == CATEGORY:
        return 1.0 if shifted == 0.0 else 0.0
    if kind == THRESHOLD:
        return 1.0 if shifted > 0.0 else 0.0
    scaled = shifted * scale
    return scaled if scaled > 0.0 else 0.0


@kernel
def set_ranges(values: Floats, terms: Terms) -> None:
    """Write the extremes of each term's predictor, square or product into it."""
    for term in terms:
        x, y = values[term["first"]], values[term["second"]]
        low = high = x[0] * y[0]
        for i in range(len(x)):
            product = x[i] * y[i]
            low = product if product < low else low
            high = product if product > high else high
        term["low"], term["high"] = low, high


@kernel
def add_terms(values: Floats, terms: Terms, weights: Floats, out: Floats) -> None:
    """Add the weighted sum of the features to `out`."""
    for start in range(0, len(out), BLOCK):
        part = out[start : start + BLOCK]
        for j in range(len(terms)):
            term, weight = terms[j], weights[j]
            if weight != 0.0:
                x, y = values[term["first"]][start:], values[term["second"]][start:]
                kind, (origin, scale) = term["kind"], _ramp(term)
                for i in range(len(part)):
                    part[i] += weight * _feature(kind, x[i] * y[i] - origin, scale)


@kernel
def add_moments(values: Floats, terms: Terms, mass: Floats, out: Floats) -> None:
    """Add the sums of mass x feature and of mass x feature² to the two rows of `out`."""
    for start in range(0, len(mass), BLOCK):
        part = mass[start : start + BLOCK]
        for j in range(len(terms)):
            term = terms[j]
            x, y = values[term["first"]][start:], values[term["second"]][start:]
            kind, (origin, scale) = term["kind"], _ramp(term)
            total = squares = 0.0
            for i in range(len(part)):
                feature = _feature(kind, x[i] * y[i] - origin, scale)
                total += part[i] * feature
                squares += part[i] * feature * feature
            out[0, j] += total
            out[1, j] += squares


@kernel
def fill_centred(
    values: Floats, start: int, terms: Terms, means: Floats, roots: Floats, out: Floats
) -> None:
    """Write roots x (feature - mean) for the points from `start` on, a row per term."""
    part = roots[start:]
    for j in range(len(terms)):
        term, mean, row = terms[j], means[j], out[j]
        x, y = values[term["first"]][start:], values[term["second"]][start:]
        kind, (origin, scale) = term["kind"], _ramp(term)
        for i in range(len(row)):
            row[i] = part[i] * (_feature(kind, x[i] * y[i] - origin, scale) - mean)


@exact_kernel
def rank(x: Floats, order: np.ndarray, ranks: np.ndarray, levels: Floats) -> int:
    """Write the distinct values in order, and each point's place among them; count them."""
    last = 0
    previous = levels[0] = x[order[0]]
    for i in order:
        last += x[i] != previous
        previous = levels[last] = x[i]
        ranks[i] = last
    return last + 1


@exact_kernel
def knot_sensitivities(
    levels: Floats, mass: Floats, kind: int, presences: int, strength: float, out: Floats
) -> None:
    """Write 1 / (β x width) for the feature at every knot, or 0 where there is none.

    `mass` is the presences' share at each level. Levels, mass and knots are in the order of the
    walk, which starts where the feature is 1.
    """
    inflation = presences / max(presences - 1.0, 1.0)
    root = np.sqrt(presences)
    beyond = first = second = 0.0  # moments of the distance to the presences passed so far
    for j in range(len(levels) - 1):
        knot = 0.5 * (levels[j] + levels[j + 1])
        near, gap = abs(levels[j] - knot), abs(levels[j] - levels[j + 1])
        beyond += mass[j]
        if kind == THRESHOLD:
            width, least = 1.0, 0.0
            variance = beyond * (1.0 - beyond)
            exists = variance > 1e-11 and near > 0.0
        else:
            width, least = abs(levels[0] - knot), 1.0 / root
            variance = second + near * (2.0 * first + near * beyond) - (first + near * beyond) ** 2
            exists = width > 0.0
        sd = max(min(np.sqrt(max(variance, 0.0) * inflation), 0.5 * width), least * width)
        out[j] = 1.0 / max(strength / root * sd, 0.001 * width) if exists else 0.0
        second += gap * (2.0 * first + gap * beyond)
        first += gap * beyond


@exact_kernel
def gather(ranks: np.ndarray, mass: Floats, out: Floats) -> None:
    """Sum the points' mass at each level."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(ranks)):
        out[ranks[i]] += mass[i]


@exact_kernel
def scan_knots(
    levels: Floats,
    residual: Floats,
    sensitivity: Floats,
    kind: int,
    predictor: int,
    first_slot: int,
    taken: np.ndarray,
    multiplier: float,
    bar: float,
    found: Terms,
    count: int,
) -> int:
    """Append to `found` the best knot of each run whose |gradient| / β passes `bar`.

    The gradient at every knot is two running sums of the residual. Each found term's weight is
    its |gradient| / β. Returns the new count.
    """
    knots = len(levels) - 1
    at, step = (0, 1) if kind == REVERSE else (knots, -1)
    end = levels[at]
    beyond = moment = peak = 0.0
    best = -1
    for j in range(knots + 1):
        ratio = 0.0
        if j < knots:
            level = levels[np.uint64(at)]
            gap = abs(level - levels[np.uint64(at + step)])
            beyond += residual[np.uint64(at)]
            gradient = beyond if kind == THRESHOLD else moment + 0.5 * gap * beyond
            ratio = abs(gradient) * sensitivity[j]
            moment += gap * beyond
            at += step
        if ratio > bar * multiplier and not taken[first_slot + j]:
            if ratio > peak:
                peak, best = ratio, j
        elif best >= 0:
            if count < len(found):
                below = best if kind == REVERSE else knots - 1 - best
                knot = 0.5 * (levels[below] + levels[below + 1])
                width = 1.0 if kind == THRESHOLD else abs(end - knot)
                term = found[count]
                term["kind"], term["first"], term["second"] = kind, predictor, -1
                term["low"] = end if kind == REVERSE else knot
                term["high"] = end if kind == FORWARD else knot
                term["weight"] = peak / multiplier
                term["penalty"] = multiplier / (sensitivity[best] * width)
                term["slot"] = first_slot + best
                count += 1
            peak, best = 0.0, -1
    return count
