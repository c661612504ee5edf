"""What the ensemble's own estimators share: the rows that they learn from, and their scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.base import BaseEstimator, clone

from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.evaluate.calibration import from_link, typical
from sympatry.models.encoding import Encoded, Encoding

Rows = NDArray[np.intp]

_ROWS_AT_ONCE = 2**15
_CENTRING_ROWS = 5000


@dataclass(frozen=True)
class Target:
    """A response of one kind, and ways to draw its rows."""

    values: Floats
    kind: str

    @cached_property
    def strata(self) -> list[Rows]:
        """The rows with the species and those without, so that drawing loses no rare one."""
        found = self.values > 0
        return [rows for rows in (np.flatnonzero(found), np.flatnonzero(~found)) if len(rows)]

    def draw(self, most: tuple[int, int], rng: np.random.Generator) -> tuple[Rows, Floats]:
        """At most so many rows of each stratum, and their weights."""
        drawn = [
            rng.choice(rows, min(len(rows), limit), replace=False)
            for rows, limit in zip(self.strata, most, strict=False)
        ]
        return np.concatenate(drawn), self._weights([len(rows) for rows in drawn])

    def resamples(self, most: int, count: int, rng: np.random.Generator) -> tuple[Rows, Floats]:
        """As `draw`, but with replacement and many times over: (count, rows)."""
        drawn = [rng.choice(rows, (count, min(len(rows), most))) for rows in self.strata]
        return np.hstack(drawn), self._weights([rows.shape[1] for rows in drawn])

    def _weights(self, sizes: list[int]) -> Floats:
        """Those that keep each stratum's total, when so many of its rows are drawn.

        The background's total is that of the presences, so the link is a log ratio of densities.
        """
        totals = [len(self.strata[0] if self.kind == "presence" else rows) for rows in self.strata]
        return np.repeat(np.divide(totals, sizes), sizes)

    @property
    def start(self) -> float:
        """The link of a model with no predictors."""
        mean = 0.5 if self.kind == "presence" else self.values.mean()
        if self.kind == "continuous":
            return float(mean)
        return float(np.log(mean) if self.kind == "count" else logit(mean))


@storable("models.Learner", holds="encoding_ origin_ unit_")
class Learner(BaseEstimator, ABC):
    """An estimator for `SDM` that suits every kind of response and may use the rows' places."""

    spatial: bool
    response: str
    random_state: int | None

    def for_response(self, kind: str) -> Self:
        return clone(self).set_params(response=kind)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        values = np.asarray(y, dtype=np.float64)
        self.origin_, self.unit_ = 0.0, 1.0
        if self.response == "continuous":
            self.origin_, self.unit_ = float(values.mean()), float(values.std()) or 1.0
        target = Target((values - self.origin_) / self.unit_, self.response)
        rng = np.random.default_rng(self.random_state)
        self.encoding_ = Encoding(X, self.spatial)
        rows = self.encoding_.encode(X)
        self._learn(rows, target, rng)
        return self._centred(rows, target, rng) if self.response == "presence" else self

    def _centred(self, rows: Encoded, target: Target, rng: np.random.Generator) -> Self:
        """As in MaxEnt's index, a typical presence gets an intensity of 1."""
        background = rng.permutation(np.flatnonzero(target.values == 0))[:_CENTRING_ROWS]
        self.origin_ = -typical(self._link(rows[background]))
        return self

    def link(self, X: pd.DataFrame, field: bool = True) -> Floats:
        """The linear predictor. Without the `field`, it says nothing of where a row lies."""
        parts = [
            self._link(self.encoding_.encode(X.iloc[start : start + _ROWS_AT_ONCE], field))
            for start in range(0, len(X), _ROWS_AT_ONCE)
        ]
        return self.origin_ + self.unit_ * np.concatenate([np.empty(0), *parts])

    def predict_suitability(self, X: pd.DataFrame, field: bool = True) -> Floats:
        return from_link(self.link(X, field), self.response)

    @abstractmethod
    def _learn(self, rows: Encoded, target: Target, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _link(self, rows: Encoded) -> Floats: ...
