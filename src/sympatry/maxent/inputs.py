"""Checking users' tables, labels and weights, and turning them into arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats
from sympatry.core.tables import CLASS_CODES
from sympatry.formula import Table, as_frame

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
    table = as_table(X)
    present = read_labels(y, len(table), counts)
    weights = _read_weights(sample_weight, len(table))
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        table, present, weights = table.iloc[rows], present[rows], weights[rows]
    if present.all() or not present.any():
        raise InputError(
            f"MaxEnt needs both classes, presences (1) and background points (0), but y has "
            f"{present.sum()} presences and {(~present).sum()} background points."
        )
    names = [str(name) for name in table.columns]
    if len(set(names)) < len(names):
        raise _repeated(names)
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
    return Sample(names, categories, values, present, weights, rows)


def row_keys(columns: Sequence[np.ndarray] | Floats) -> NDArray[np.uint64]:
    """A number for each row, which only rows that are alike in every column share."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def as_table(X: Table) -> pd.DataFrame:
    """A DataFrame as it is, or an array with its columns named x0, x1 and so on."""
    table = X if isinstance(X, pd.DataFrame) else as_frame(X)
    if not table.shape[1]:
        raise InputError(f"X has shape {table.shape}, but needs a column per predictor.")
    return table


def class_codes(X: Table) -> dict[str, dict[Hashable, int]]:
    """By predictor, the code behind each label, if the table was read from labelled layers."""
    return X.attrs.get(CLASS_CODES, {}) if isinstance(X, pd.DataFrame) else {}


def select_columns(X: Table, names: list[str], by_name: bool) -> list[pd.Series]:
    """The model's predictors: by name if both sides have names, else by position."""
    table = as_table(X)
    if not (by_name and isinstance(X, pd.DataFrame)):
        if table.shape[1] != len(names):
            raise InputError(
                f"X has {table.shape[1]} features, but MaxEnt is expecting {len(names)} features "
                f"as input: {listing(names)}."
            )
        return [column for _, column in table.items()]
    labels = table.columns.tolist()
    label_of = {str(label): label for label in labels}
    if missing := [name for name in names if name not in label_of]:
        raise InputError(f"X lacks the predictors {listing(missing)}. It has {listing(labels)}.")
    if len(label_of) < len(labels):
        wanted = [str(label) for label in labels if str(label) in names]
        if len(wanted) > len(names):
            raise _repeated(wanted)
    return [table[label_of[name]] for name in names]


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
    labels = _per_row("y", y, rows)
    valid = labels >= 0 if counts else (labels == 0) | (labels == 1)
    if not valid.all():
        rule = "a count of 0 or more" if counts else "1 for a presence and 0 for background"
        raise InputError(f"y holds {listing(np.unique(labels[~valid]), 5)}, but must be {rule}.")
    return labels > 0


def _read_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = _per_row("sample_weight", sample_weight, rows)
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("sample_weight must be finite, never negative and not all zero.")
    return weights / weights.max()


def _per_row(what: str, given: ArrayLike, rows: int) -> Floats:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as fault:
        raise InputError(f"{what} must hold numbers only ({fault}).") from None
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{what} has shape {values.shape}, but needs one value for each of X's {rows} rows."
        )
    return values.ravel()


def _repeated(names: list[str]) -> InputError:
    twice = dict.fromkeys(name for name in names if names.count(name) > 1)
    return InputError(f"X has more than one column named {listing(twice)}. Rename or drop them.")
