"""Dropping redundant predictors and outlying rows, judged on training data alone."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.errors import InputError
from sympatry.core.storage import storable

_EXACT = 1 - 1e-10


@storable("data.Screening")
@dataclass(frozen=True)
class Screening:
    """Which predictors and rows to leave out. Constant and duplicated predictors always go.

    Parameters
    ----------
    correlation
        Of two predictors whose absolute Pearson correlation is above this, drop the one that is
        more correlated with the rest.
    vif
        Drop the predictor with the largest variance inflation factor until none is above this.
    outliers
        Drop rows that lie more than this many interquartile ranges outside the quartiles.
    """

    correlation: float | None = None
    vif: float | None = None
    outliers: float | None = None

    def __post_init__(self) -> None:
        if self.correlation is not None and not 0 < self.correlation <= 1:
            raise InputError(f"correlation is {self.correlation}; give a limit between 0 and 1.")
        if self.vif is not None and self.vif <= 1:
            raise InputError(f"vif is {self.vif}; give a limit above 1, such as 3 or 10.")
        if self.outliers is not None and self.outliers <= 0:
            raise InputError(f"outliers is {self.outliers}; give a positive factor, such as 1.5.")

    def typical_rows(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows are outliers in no predictor."""
        if self.outliers is None or not (values := table.select_dtypes("number").to_numpy()).size:
            return np.ones(len(table), dtype=bool)
        low, high = np.percentile(values, [25, 75], axis=0)
        # Where most rows share one value, as cover often does, the rest are the signal.
        reach = np.where(high > low, self.outliers * (high - low), np.inf)
        return ((values >= low - reach) & (values <= high + reach)).all(axis=1)

    def redundant(self, table: pd.DataFrame, keep: Collection[str] = ()) -> dict[str, str]:
        """The predictors to drop, each with its reason. Those in `keep` stay."""
        constant = [name for name, column in table.items() if _is_constant(column)]
        dropped = {str(name): "constant" for name in constant if name not in keep}
        numeric = table.drop(columns=constant).select_dtypes("number")
        if numeric.shape[1] < 2:
            return dropped
        matrix = np.corrcoef(numeric.to_numpy(dtype=np.float64), rowvar=False)
        correlations = pd.DataFrame(matrix, numeric.columns, numeric.columns)
        for find_worst in (self._most_correlated, self._most_inflated):
            while worst := find_worst(correlations, keep):
                name, dropped[worst[0]] = worst
                correlations = correlations.drop(index=name, columns=name)
        return dropped

    def _most_correlated(
        self, matrix: pd.DataFrame, keep: Collection[str]
    ) -> tuple[str, str] | None:
        names, kept = matrix.columns, matrix.columns.isin(keep)
        strength = np.abs(matrix.to_numpy())
        pairs = np.triu(np.where(np.outer(kept, kept), 0, strength), 1)
        first, second = np.unravel_index(pairs.argmax(), pairs.shape)
        if pairs[first, second] <= min(self.correlation or _EXACT, _EXACT):
            return None
        burden = np.where(kept, -np.inf, strength.sum(axis=0).round(9))
        stays, goes = (second, first) if burden[first] > burden[second] else (first, second)
        if pairs[first, second] > _EXACT:
            return names[goes], f"duplicate of {names[stays]}"
        return names[goes], f"correlated with {names[stays]} (r = {matrix.iloc[stays, goes]:.2f})"

    def _most_inflated(self, matrix: pd.DataFrame, keep: Collection[str]) -> tuple[str, str] | None:
        if self.vif is None:
            return None
        # The ridge turns an exact dependence into a huge factor instead of a failure.
        factors = np.diag(np.linalg.inv(matrix.to_numpy() + 1e-10 * np.eye(len(matrix))))
        factors = np.where(matrix.columns.isin(keep), 0, factors)
        worst = factors.argmax()
        if factors[worst] <= self.vif:
            return None
        exact = factors[worst] > 1e8
        reason = (
            "a sum of other predictors" if exact else f"variance inflation {factors[worst]:.1f}"
        )
        return matrix.columns[worst], reason


def _is_constant(column: pd.Series) -> bool:
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.array.codes if categorical else column.to_numpy()
    return bool(values.min() == values.max())
