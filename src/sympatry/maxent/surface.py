"""A fitted model laid out for fast prediction."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats
from sympatry.maxent import _surface_kernels as kernels
from sympatry.maxent.inputs import category_codes, numbers, require_finite
from sympatry.maxent.terms import ALONE, CATEGORY, FORWARD, REVERSE, THRESHOLD, Terms

_CACHED_ROWS = 32_768
_SCALES = {"logistic": kernels.LOGISTIC, "cloglog": kernels.CLOGLOG}


class Surface:
    """η as a broken line per predictor, plus polynomial terms, steps and categories."""

    def __init__(
        self,
        terms: Terms,
        names: list[str],
        categories: dict[str, list[Hashable]],
        ranges: Floats,
        clamp: bool,
    ) -> None:
        self.terms, self.names, self.clamp = terms, names, clamp
        self.continuous = [j for j, name in enumerate(names) if name not in categories]
        self.bounds = ranges[self.continuous]
        if not clamp:
            self.bounds[:] = -np.inf, np.inf
        self.category_weights = {
            names.index(name): dict.fromkeys(known, 0.0) for name, known in categories.items()
        }
        row_of = {predictor: row for row, predictor in enumerate([*self.continuous, ALONE])}
        curves: dict[int, list[tuple]] = {}
        products, steps = [], []
        for kind, first, second, low, high, weight in terms.tolist():
            if kind == CATEGORY:
                self.category_weights[first][categories[names[first]][int(low)]] += weight
            elif kind == THRESHOLD:
                steps.append((row_of[first], low, weight))
            elif kind in (FORWARD, REVERSE):
                row = row_of[first]
                curves.setdefault(row, []).extend(self._hinges(row, kind, low, high, weight))
            else:
                limits = (0.0, high - low) if clamp else (-np.inf, np.inf)
                slope = weight / (high - low)
                products.append((row_of[first], row_of[second], low, *limits, slope))
        for row, curve in curves.items():
            curve += [(row, 0.0, 0.0, 0.0)] * (-len(curve) % kernels.GROUP)
        hinges = [hinge for curve in curves.values() for hinge in curve]
        self.hinges = np.array(hinges, np.float64).reshape(-1, 4)  # row, sign, signed knot, slope
        self.products = np.array(products, np.float64).reshape(-1, 6)  # 2 rows, origin, clip, slope
        self.steps = np.array(steps, np.float64).reshape(-1, 3)  # row, knot, weight

    def __call__(self, columns: list[pd.Series], constant: float) -> Floats:
        """η + constant at each row."""
        out = _aligned(len(columns[0]), constant)
        for predictor in self.category_weights:
            codes, effects = self._category_effects(predictor, columns[predictor])
            for start in range(0, len(out), _CACHED_ROWS):
                part = slice(start, start + _CACHED_ROWS)
                out[part] += effects.take(codes[part], mode="clip")
        arrays = [np.ascontiguousarray(numbers(self.names[j], columns[j])) for j in self.continuous]
        layout = np.array([(x.ctypes.data, x.itemsize) for x in arrays], np.int64).reshape(-1, 2)
        block = _aligned((len(arrays) + 1) * kernels.BLOCK, 1.0).reshape(-1, kernels.BLOCK)
        tables = self.bounds, self.hinges, self.products, self.steps
        if kernels.evaluate(layout, *tables, block, out):
            for predictor, values in zip(self.continuous, arrays, strict=True):
                require_finite(self.names[predictor], values)
        return out

    def _hinges(self, row: int, kind: int, low: float, high: float, weight: float) -> list[tuple]:
        sign, knot, end = (1.0, low, high) if kind == FORWARD else (-1.0, high, low)
        slope = weight / (high - low)
        hinges = [(row, sign, sign * knot, slope)]
        if self.clamp and sign * end < (sign * self.bounds[row]).max():  # it levels off at 1
            hinges.append((row, sign, sign * end, -slope))
        return hinges

    def _category_effects(self, predictor: int, column: pd.Series) -> tuple[np.ndarray, Floats]:
        name, weights = self.names[predictor], self.category_weights[predictor]
        codes, index = category_codes(name, column)
        given = index.tolist()
        if given and {isinstance(value, str) for value in given}.isdisjoint(
            isinstance(value, str) for value in weights
        ):
            raise InputError(
                f"Predictor {name!r} has the categories {listing(weights, 4)} in the model and "
                f"{listing(given, 4)} in X: text on one side and numbers on the other. "
                "Code them as they were for fitting."
            )
        return codes, np.array([weights.get(value, 0.0) for value in given])


def to_output(log_raw: Floats, output: str, entropy: float, odds: float) -> Floats:
    """Turn ln raw, in place, into the cloglog or logistic output, or else the raw one."""
    kernels.transform(log_raw, _SCALES.get(output, kernels.RAW), entropy, odds)
    return log_raw


def cumulative_table(log_raw: Floats, mass: Floats) -> Floats:
    """Two rows: the distinct raw values of the training points, and the mass at or below each."""
    raw = np.append(to_output(log_raw.copy(), "raw", 0.0, 1.0), 0.0)
    raw, level = np.unique(raw, return_inverse=True)
    below = np.cumsum(np.bincount(level[:-1], mass, len(raw)))
    return np.array([raw, below / below[-1]])


def _aligned(size: int, value: float) -> Floats:
    """A filled array that starts on a cache line, where vector loads are much faster."""
    room = np.full(size + 8, value)
    return room[-room.ctypes.data % 64 // 8 :][:size]
