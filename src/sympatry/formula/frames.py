"""The tables that estimators are given, and their columns."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats

Table: TypeAlias = pd.DataFrame | ArrayLike


def as_frame(X: Table, names: Sequence[str] | None = None, user: str = "the model") -> pd.DataFrame:
    """A table whose column names are text. An array's columns get `names`, or x0, x1, ..."""
    if isinstance(X, pd.DataFrame):
        frame = (
            X
            if all(isinstance(name, str) for name in X.columns.tolist())
            else X.rename(columns=str)
        )
        repeated = frame.columns[frame.columns.duplicated()] if frame.columns.has_duplicates else ()
        if twice := sorted({name for name in repeated if names is None or name in names}):
            raise InputError(f"More than one column is named {listing(twice)}. Rename them.")
        return frame.infer_objects() if np.dtype(object) in frame.dtypes.tolist() else frame
    try:
        values = check_array(
            X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, ensure_min_features=0
        )
    except (TypeError, ValueError) as fault:
        raise InputError(f"X must be a table of shape (rows, predictors). {fault}") from None
    if names is not None and values.shape[1] != len(names):
        raise InputError(
            f"X has {values.shape[1]} features, but {user} is expecting {len(names)} features "
            f"as input: {listing(names)}."
        )
    names = [f"x{i}" for i in range(values.shape[1])] if names is None else names
    return pd.DataFrame(values, columns=list(names), copy=False).infer_objects()


def as_floats(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as fault:
        raise InputError(f"{what} must hold numbers only ({fault}).") from None


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = as_floats(sample_weight, "sample_weight").copy()
    if weights.shape != (rows,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {rows} finite numbers, none of them negative.")
    if not weights.any():
        raise InputError("Every sample weight is zero, which leaves nothing to fit.")
    return weights


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def usual(column: pd.Series) -> Hashable:
    """The mean of numbers, or the commonest category: where a map holds a column of effort."""
    value = column.mean() if pd.api.types.is_numeric_dtype(column) else column.mode().iloc[0]
    return value.item() if isinstance(value, np.generic) else value
