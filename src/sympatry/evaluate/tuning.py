"""Choosing an estimator's settings from training data alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from sympatry.core.errors import InputError, require_choice
from sympatry.core.geo import Floats
from sympatry.evaluate.metrics import Values, skill
from sympatry.maxent.estimator import TUNING_FEATURES, TUNING_REGULARIZATIONS
from sympatry.maxent.penalties import checked_multiplier

TuningGrid = Mapping[str, Sequence[object]]
Setting = Mapping[str, object]

MAXENT_GRID: TuningGrid = {"features": TUNING_FEATURES, "regularization": TUNING_REGULARIZATIONS}
_MOST_FOR_WHOLE_GRID = 15  # predictors
_CLEAR_AICC, _CLEAR_SKILL = 15.0, 0.005


def has_default_grid(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "fitter")


class Tuner:
    """Fits an estimator under every setting of a grid, by its `fitter` where it has one."""

    def __init__(
        self, estimator: BaseEstimator, grid: TuningGrid | None, fit: Callable[..., BaseEstimator]
    ) -> None:
        if not grid and not has_default_grid(estimator):
            raise InputError(
                f"Only MaxEnt has a default tuning grid. Give {type(estimator).__name__} one, "
                "as tuning_grid = { parameter = [values] }."
            )
        self.on_path = has_default_grid(estimator) and set(grid or {}) <= set(MAXENT_GRID)
        self.grid, current = dict(grid or MAXENT_GRID), estimator.get_params()
        for name in self.grid:
            require_choice("parameter to tune", name, current)
        if self.on_path:
            self.grid = {name: self.grid.get(name, [current[name]]) for name in MAXENT_GRID}
        self.settings = [
            dict(zip(self.grid, row, strict=True)) for row in product(*self.grid.values())
        ]
        self.estimator, self.fit = estimator, fit

    def by_aicc(self, table: pd.DataFrame, response: Floats) -> tuple[BaseEstimator, pd.DataFrame]:
        """The fit with the lowest AICc. If no setting has one, the estimator as it was given."""
        fit, fits = self._fitter(table, response), {}

        def merit(number: int) -> float:
            fits[number] = fit(self.settings[number])
            if not hasattr(fits[number], "aicc_"):
                raise InputError(f'{type(self.estimator).__name__} has no AICc. Use tune = "cv".')
            return -fits[number].aicc_

        merits = self._merits(merit, table.shape[1], _CLEAR_AICC)
        best = self._best(merits)
        chosen = self._fit_one({}, table, response) if best is None else fits[best]
        return chosen, self._results(-merits, best)

    def by_folds(
        self,
        table: pd.DataFrame,
        response: Floats,
        folds: NDArray[np.intp],
        predict: Callable[[BaseEstimator, pd.DataFrame], Values],
    ) -> tuple[BaseEstimator, pd.DataFrame]:
        """The setting with the best mean held-out AUC (or correlation), refitted to every row."""
        present, ranks = response > 0, response.min() == 0
        trials = []
        for fold in np.unique(folds):
            test = folds == fold
            if ranks and (
                present[~test].sum() < 2 or len({*present[test]} & {*present[~test]}) < 2
            ):
                continue
            fit = self._fitter(table[~test], response[~test])
            trials.append((fit, table[test], response[test]))

        def merit(number: int) -> float:
            skills = [
                skill(predict(fit(self.settings[number]), held_out), observed, ranks)
                for fit, held_out, observed in trials
            ]
            return float(np.mean(skills)) if skills else np.nan

        scores = self._merits(merit, table.shape[1], _CLEAR_SKILL)
        best = self._best(scores)
        chosen = self._fit_one({} if best is None else self.settings[best], table, response)
        return chosen, self._results(scores, best)

    def _merits(self, merit: Callable[[int], float], predictors: int, clear: float) -> Floats:
        """Each setting's merit. MaxEnt's are tried from the strongest regularization down.

        With many predictors, the weakest cost the most and score the worst. So once some features
        have stopped improving, and lie `clear` behind the best so far, they are left without more.
        """
        if not self.on_path:
            return np.array([merit(number) for number in range(len(self.settings))])
        multipliers = np.array([*map(checked_multiplier, self.grid["regularization"])])
        numbers = np.arange(len(self.settings)).reshape(-1, len(multipliers))
        merits, hopeful = np.full(numbers.shape, np.nan), np.ones(len(numbers), dtype=bool)
        for column in np.argsort(-multipliers):
            before = np.fmax.reduce(merits, axis=1)
            merits[hopeful, column] = [merit(number) for number in numbers[hopeful, column]]
            if predictors > _MOST_FOR_WHOLE_GRID:
                is_behind = merits[:, column] < np.fmax.reduce(merits, axis=None) - clear
                hopeful &= ~(is_behind & (merits[:, column] <= before))
        return merits.ravel()

    def _fitter(self, table: pd.DataFrame, response: Floats) -> Callable[[Setting], BaseEstimator]:
        if self.on_path:
            fit = self.estimator.fitter(table, response > 0)
            return lambda setting: fit(**setting)
        return partial(self._fit_one, table=table, response=response)

    def _fit_one(self, setting: Setting, table: pd.DataFrame, response: Floats) -> BaseEstimator:
        return self.fit(clone(self.estimator).set_params(**setting), table, response)

    @staticmethod
    def _best(merit: Floats) -> int | None:
        """Of equals the first, as where richer features add nothing, whatever the rounding."""
        usable = merit[np.isfinite(merit)]
        return int(np.isclose(merit, usable.max(), rtol=1e-6).argmax()) if len(usable) else None

    def _results(self, scores: Floats, best: int | None) -> pd.DataFrame:
        chosen = np.arange(len(scores)) == best
        return pd.DataFrame(self.settings).assign(score=scores, chosen=chosen)
