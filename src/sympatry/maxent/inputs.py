"""Checking users' tables, labels and weights, and turning them into arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats
from sympatry.core.tables import CLASS_CODES
from sympatry.formula import Table, as_floats, as_frame, row_weights

LARGEST_VALUE = 1e60  # the variance of a product is a fourth power, and must stay finite


@dataclass(frozen=True)
class Sample:
    """Training rows. `values` is (predictors + 1, rows): categories by position, then ones."""

    names: list[str]
    categories: dict[str, list[Hashable]]
    values: Floats
    present: np.ndarray
    weights: Floats
    rows: np.ndarray  # positions in X, where rows of weight 0 are left out


def read_sample(
    X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, counts: bool = False
) -> Sample:
    table = as_frame(X)
    if not table.shape[1]:
        raise InputError(f"X has shape {table.shape}, but needs a column per predictor.")
    present = read_labels(y, len(table), counts)
    weights = row_weights(sample_weight, len(table))
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        table, present, weights = table.iloc[rows], present[rows], weights[rows]
    if present.all() or not present.any():
        raise InputError(
            f"MaxEnt needs both classes, presences (1) and background points (0), but y has "
            f"{present.sum()} presences and {(~present).sum()} background points."
        )
    names = table.columns.tolist()
    values = np.empty((len(names) + 1, len(table)))
    values[-1] = 1.0
    categories = {}
    for row, name, (_, column) in zip(values, names, table.items(), strict=False):
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, known = category_codes(name, column)
            seen = np.bincount(codes) > 0
            categories[name] = known[np.flatnonzero(seen)].tolist()
            row[:] = (np.cumsum(seen) - 1.0)[codes]
        else:
            row[:] = numbers(name, column)
            require_finite(name, row)
    return Sample(names, categories, values, present, weights / weights.max(), rows)


def row_keys(columns: Sequence[np.ndarray] | Floats) -> NDArray[np.uint64]:
    """A number for each row, which only rows that are alike in every column share."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def class_codes(X: Table) -> dict[str, dict[Hashable, int]]:
    """By predictor, the code behind each label, if the table was read from labelled layers."""
    return X.attrs.get(CLASS_CODES, {}) if isinstance(X, pd.DataFrame) else {}


def select_columns(X: Table, names: list[str], by_name: bool) -> list[pd.Series]:
    """The model's predictors: by name if both sides have names, else by position."""
    given = X.to_numpy() if isinstance(X, pd.DataFrame) and not by_name else X
    table = as_frame(given, names, "MaxEnt")
    if missing := [name for name in names if name not in table]:
        raise InputError(f"X lacks the predictors {listing(missing)}. It has {listing(table)}.")
    return [table[name] for name in names]


def numbers(name: str, column: pd.Series) -> np.ndarray:
    """A continuous predictor as float32 or float64, not copied if it is one of them already."""
    if column.dtype in (np.float32, np.float64):
        return column.to_numpy()
    if column.dtype.kind not in "cmM":
        try:
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            pass
    raise InputError(
        f"Predictor {name!r} holds {column.dtype} values that are not real numbers. "
        "If they are classes, mark the column with .astype('category') before fitting."
    )


def require_finite(name: str, values: np.ndarray) -> None:
    if not -LARGEST_VALUE < float(values.min()) <= float(values.max()) < LARGEST_VALUE:
        row = int(np.argmin(np.abs(values, dtype=np.float64) < LARGEST_VALUE))
        raise InputError(
            f"Predictor {name!r} is {values[row]} in row {row} (counted from 0). MaxEnt takes no "
            f"NaN, inf or value beyond ±{LARGEST_VALUE:g}: drop or fill such rows."
        )


def category_codes(name: str, column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the column's own categories, and those categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, known = column.array.codes, column.dtype.categories
    else:
        codes, known = pd.factorize(column)
    if len(codes) and codes.min() < 0:
        raise InputError(
            f"Predictor {name!r} is missing (NaN) in row {codes.argmin()} (counted from 0). "
            "Drop such rows, or give them a category of their own."
        )
    return codes, known


def read_labels(y: ArrayLike, rows: int, counts: bool = False) -> np.ndarray:
    """Which rows are presences."""
    labels = as_floats(y, "y")
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"y has shape {labels.shape}, but needs a value for each of {rows} rows.")
    valid = labels >= 0 if counts else (labels == 0) | (labels == 1)
    if not valid.all():
        rule = "a count of 0 or more" if counts else "1 for a presence and 0 for background"
        raise InputError(f"y holds {listing(np.unique(labels[~valid]), 5)}, but must be {rule}.")
    return labels.ravel() > 0
