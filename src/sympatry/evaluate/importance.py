"""What a fitted model responds to, found by asking it about altered tables."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from sympatry.core.geo import Floats
from sympatry.evaluate.metrics import Values, skill

# Given altered predictors and the training row whose place each one stands at.
Predict = Callable[[pd.DataFrame, NDArray[np.intp]], Values]
# Some predictors, and their values in one or more copies of some rows.
Change = Mapping[Hashable, np.ndarray]

CURVE_POINTS = 40
CURVE_ROWS = 25
MAX_PERMUTED_ROWS = 2000
_MOST_VALUES = 2**23  # of one altered table


def response_curves(
    predict: Predict,
    table: pd.DataFrame,
    present: NDArray[np.bool_],
    stride: int = 1,
    at: NDArray[np.intp] | None = None,
) -> pd.DataFrame:
    """Partial dependence: one predictor is varied at some presences, and the results averaged.

    A single typical presence would not do, since it often lies where the output has levelled off.
    `records` counts the presences nearest to each step. A `stride` skips steps, to save time.
    `at` gives other rows than the presences to vary it at.
    """
    presences = np.flatnonzero(present)
    at = presences if at is None else at
    rows = at[np.linspace(0, len(at) - 1, min(len(at), CURVE_ROWS), dtype=int)]
    steps = {name: _steps(column, stride) for name, column in table.items()}
    varied = np.repeat(list(steps), [len(values) for values in steps.values()])
    value, category = np.full(len(varied), np.nan), np.full(len(varied), "", dtype=object)
    for name, own in steps.items():
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            category[varied == name] = own.astype(str)
        else:
            value[varied == name] = own
    changes = [{name: np.repeat(own, len(rows))} for name, own in steps.items()]
    suitability = predicted_under(predict, table, rows, changes).mean(axis=1)
    records = np.concatenate(
        [_nearest(table[name].array[presences], steps[name]) for name in steps]
    )
    curves = {"predictor": varied, "value": value, "category": category}
    return pd.DataFrame(curves | {"suitability": suitability, "records": records})


def _nearest(found: ExtensionArray, steps: np.ndarray) -> NDArray[np.intp]:
    if isinstance(found, pd.Categorical):
        return np.bincount(pd.Index(steps).get_indexer(found), minlength=len(steps))
    middles = (steps[1:] + steps[:-1]) / 2
    return np.bincount(np.searchsorted(middles, found.to_numpy(float)), minlength=len(steps))


def permutation_importance(
    predict: Predict, table: pd.DataFrame, response: Floats, ranks_presence: bool, seed: int
) -> pd.Series:
    """The fall in training AUC (or correlation) when one predictor is shuffled, scaled to 100."""
    rng = np.random.default_rng(seed)
    strata = [np.flatnonzero(response > 0), np.flatnonzero(response <= 0)]
    rows = np.concatenate([rng.permutation(part)[:MAX_PERMUTED_ROWS] for part in strata])
    names, observed = list(table.columns), response[rows]
    sources = [*(rng.choice(len(table), len(rows), replace=False) for _ in names), rows]
    changes = [
        {name: np.asarray(table[name].array[own])}
        for name, own in zip([*names, names[0]], sources, strict=True)
    ]
    predictions = predicted_under(predict, table, rows, changes)
    skills = np.nan_to_num([skill(values, observed, ranks_presence) for values in predictions])
    falls = np.maximum(skills[-1] - skills[:-1], 0)
    return pd.Series(100 * falls / (falls.sum() or 1), index=names)


def predicted_under(
    predict: Predict, table: pd.DataFrame, rows: NDArray[np.intp], changes: Sequence[Change]
) -> Values:
    """The predictions at `rows` under each change, as (copies, rows).

    The copies go in a few long tables: a model may be costly to ask, and one table would take
    memory as the square of the predictors.
    """
    own = {name: column.array[rows] for name, column in table.items()}
    lengths = [max(map(len, change.values())) for change in changes]
    count = max(_MOST_VALUES // (max(lengths) * len(own)), 1)
    predictions = []
    for start in range(0, len(changes), count):
        ends = np.cumsum(lengths[start : start + count])
        copies = np.tile(np.arange(len(rows)), ends[-1] // len(rows))
        altered = {name: column[copies] for name, column in own.items()}
        for change, end in zip(changes[start : start + count], ends, strict=True):
            for name, values in change.items():
                altered[name][end - len(values) : end] = values
        predictions.append(predict(pd.DataFrame(altered, copy=False), rows[copies]))
    return np.concatenate(predictions).reshape(-1, len(rows))


def _steps(column: pd.Series, stride: int) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.remove_unused_categories().categories.to_numpy()
    return np.linspace(column.min(), column.max(), CURVE_POINTS)[::stride]
