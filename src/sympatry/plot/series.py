"""A tidy table, split into the panels and series of a chart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from numpy.typing import NDArray

from sympatry.core import wording
from sympatry.core.errors import require_choice
from sympatry.core.geo import Floats
from sympatry.plot.colours import Look, look
from sympatry.plot.panels import Shape, key

Table: TypeAlias = pd.DataFrame | Sequence[Mapping[Any, Any]]
Rows = NDArray[np.intp]


class Split:
    """Panels and series keep the order of the table, unless `order` lists the series."""

    def __init__(
        self, table: Table, by: str | None, panels: str | None, order: Sequence[str] = ()
    ) -> None:
        self.table = pd.DataFrame(table)
        self._series = self.names(by)
        self.panels = grouped(self.names(panels), np.arange(len(table)))
        found = set(self._series)
        named = dict.fromkeys([*order, *self._series])
        self._is_choice = len(named) > 1
        self.looks = {name: look(i) for i, name in enumerate(named) if name in found}

    def raw(self, column: str) -> list[Any]:
        if not len(self.table):
            return []
        require_choice("column", column, list(self.table))
        return self.table[column].tolist()

    def names(self, column: str | None) -> list[str]:
        if column is None:
            return [""] * len(self.table)
        return [wording.label(name) for name in self.raw(column)]

    def numbers(self, column: str | None, optional: bool = False) -> Floats:
        """NaN for whatever is no finite number, and for an `optional` column that is missing."""
        if column is None or (optional and column not in self.table):
            return np.full(len(self.table), np.nan)
        values = pd.to_numeric(np.array(self.raw(column), dtype=object), errors="coerce")
        return np.where(np.isfinite(values), values, np.nan)

    def series(self, rows: Rows) -> Iterator[tuple[float, Look, Rows]]:
        """Each series' shift from the middle (-0.5 to 0.5), its look and its rows."""
        found = grouped(self._series, rows)
        for i, (name, own) in enumerate(self.looks.items()):
            if name in found:
                yield (i + 0.5) / len(self.looks) - 0.5, own, found[name]

    def keys(self, shape: Shape) -> dict[str, Artist]:
        return {name: key(own, shape) for name, own in self.looks.items() if self._is_choice}


def grouped(names: list[str], rows: Rows) -> dict[str, Rows]:
    groups: dict[str, list[int]] = {}
    for row in rows.tolist():
        groups.setdefault(names[row], []).append(row)
    return {name: np.array(members) for name, members in groups.items()}
