"""A separate fit for each occasion: what a space-time model has to beat."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone

from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import Floats
from sympatry.core.storage import storable

MAX_OCCASIONS = 100


@storable("models.PerOccasion", holds="fits_ occasions_ rows_")
class PerOccasion(BaseEstimator):
    """An `INLA` fitted anew to the rows of each value of the index level `time`.

    Nothing is shared among the occasions. A row is predicted by the latest fit that is not after
    it (the first, before them all), and without a time by the last.
    """

    overhead, growth, by_occasion = 8.0, 0.4, True

    def __init__(self, each: BaseEstimator) -> None:
        self.each = each

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        times = _times(X)
        if times is None or np.isnan(times).any():
            raise InputError("A fit for each occasion needs a time for every row.")
        self.occasions_, self.rows_ = np.unique(times, return_counts=True)
        if len(self.occasions_) > MAX_OCCASIONS:
            raise InputError(
                f"There are {len(self.occasions_):,} occasions, and at most {MAX_OCCASIONS} are "
                "fitted separately. Pool them, as with occasion_years = 5."
            )
        self.fits_ = []
        for occasion in self.occasions_:
            rows = times == occasion
            try:
                self.fits_.append(clone(self.each).fit(X[rows], np.asarray(y)[rows]))
            except (FitError, InputError) as fault:
                raise type(fault)(f"On the occasion {occasion:g}: {fault}") from None
        return self

    def predict_suitability(self, X: pd.DataFrame, field: bool = True) -> Floats:
        values = np.empty(len(X))
        for fit, rows in self._routes(X):
            values[rows] = fit.predict_suitability(X[rows], field)
        return values

    def predict_maps(self, X: pd.DataFrame, field: bool = True) -> dict[str, Floats]:
        maps: dict[str, Floats] = {}
        for fit, rows in self._routes(X):
            for kind, values in fit.predict_maps(X[rows], field).items():
                maps.setdefault(kind, np.empty(len(X)))[rows] = values
        return maps

    def _routes(self, X: pd.DataFrame) -> Iterator[tuple[BaseEstimator, NDArray[np.bool_]]]:
        times = _times(X)
        places = self.occasions_.searchsorted(
            np.full(len(X), np.nan) if times is None else times, side="right"
        )
        which = np.maximum(places - 1, 0)  # NaN sorts last
        return ((self.fits_[k], which == k) for k in (np.unique(which) if len(X) else [0]))

    @property
    def criteria_(self) -> dict[str, float]:
        """Of all the rows together, so that they compare with one model's of the same rows."""
        each = pd.DataFrame([fit.criteria_ for fit in self.fits_])
        means = each.filter(like="lcpo").mul(self.rows_ / self.rows_.sum(), axis=0).sum()
        return each.sum().to_dict() | means.to_dict()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Effects and hyperparameters with a column `occasion`, and the joint criteria."""
        own = dict(zip(self.occasions_, (fit.tables() for fit in self.fits_), strict=True))
        stacked = {
            name: pd.concat([own[at][name].assign(occasion=at) for at in own], ignore_index=True)
            for name in ("effects", "hyperparameters")
        }
        criteria = pd.DataFrame(self.criteria_.items(), columns=["criterion", "value"])
        return stacked | {"criteria": criteria}

    def notes(self) -> list[str]:
        fits = zip(self.occasions_, self.fits_, strict=True)
        return [f"Occasion {at:g}: {text}" for at, fit in fits for text in fit.notes()]

    @property
    def representative(self) -> BaseEstimator:
        """What answers for the settings and the mesh of all: the last fit, or else `each`."""
        return getattr(self, "fits_", [self.each])[-1]

    @property
    def family_(self) -> str:
        return self.fits_[-1].family_

    def detectability(self, X: pd.DataFrame) -> pd.DataFrame:
        routes = list(self._routes(X))
        order = np.argsort(np.concatenate([np.flatnonzero(rows) for _, rows in routes]))
        return pd.concat([fit.detectability(X[rows]) for fit, rows in routes]).iloc[order]

    def occupied(self, X: pd.DataFrame, y: ArrayLike) -> pd.DataFrame:
        parts = []
        for fit, rows in self._routes(X):
            own = fit.occupied(X[rows], np.asarray(y)[rows])
            parts.append(own.assign(first_visit=np.flatnonzero(rows)[own["first_visit"]]))
        return pd.concat(parts)

    def detection_columns(self) -> list[str]:
        return self.fits_[-1].detection_columns()

    def for_visits(self) -> "PerOccasion":
        return PerOccasion(self.each.for_visits())

    def for_response(self, kind: str) -> "PerOccasion":
        return PerOccasion(self.each.for_response(kind))

    def auxiliary_columns(self) -> list[str]:
        return self.each.auxiliary_columns()

    def required_columns(self, available: list[str]) -> list[str] | None:
        return self.each.required_columns(available)


def _times(X: pd.DataFrame) -> Floats | None:
    if "time" not in X.index.names:
        return None
    return X.index.get_level_values("time").to_numpy(dtype=np.float64)
