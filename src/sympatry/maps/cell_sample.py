"""A few thousand of a window's cells that stand for them all, for models too many to map."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.data.places import Cells, Column, Points, Predictor, name_of
from sympatry.evaluate.metrics import Values
from sympatry.maxent.problem import systematic_sample

SIZE = 4_000  # for each species
_EVEN_SHARE = 0.25  # of the sample, wherever there are data, since another model's range may differ


def draw(maps: Iterable[Values], size: int) -> tuple[NDArray[np.intp], Floats]:
    """The positions of about `size` cells, and how many cells each stands for.

    A cell's chance grows with its values in the `maps`, so that a small range is not missed.
    """
    shares, has_data = np.zeros(1), np.zeros(1, bool)
    for values in maps:
        suited = np.fmax(values, 0)
        shares, has_data = shares + suited / (suited.sum() or 1), has_data | (values == values)
    shares = (1 - _EVEN_SHARE) * shares / (shares.sum() or 1)
    shares += _EVEN_SHARE * has_data / max(has_data.sum(), 1)
    chosen, chances = systematic_sample(shares, size)
    return chosen, 1 / chances


class ChosenCells(Points):
    """The centres of some of a window's cells, which take their predictors from the window."""

    def __init__(self, cells: Cells, chosen: NDArray[np.intp]) -> None:
        x, y = cells.grid.centre_of(*np.divmod(chosen, cells.grid.width))
        time = None if cells.time is None else cells.time[chosen]
        super().__init__(x, y, cells.crs, cells.environment, time)
        self._cells, self._chosen = cells, chosen

    def _fetch(self, predictors: Sequence[Predictor]) -> list[Column]:
        whole = self._cells.values(predictors)
        return [whole[name_of(key)][self._chosen] for key in predictors]
