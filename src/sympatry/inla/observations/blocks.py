"""Blocks of observations, each with its own likelihood, over consecutive rows of one η."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError
from sympatry.core.families import Family
from sympatry.core.geo import Floats, Ints
from sympatry.inla.observations.likelihood import Likelihood
from sympatry.inla.observations.occupancy import Occupancy
from sympatry.inla.places import Rows

Part = Likelihood | Occupancy


class Visits(NamedTuple):
    """The visits to a block's sites. `term` names the effects on detection."""

    rows: Rows
    site: Ints
    first: Ints  # each site's first visit
    detected: Floats
    term: str

    def require_steady(self, columns: Iterable[str]) -> None:
        """Refuse a column of the visit among those that describe the site."""
        for name in columns:
            codes = pd.factorize(self.rows.column(name))[0]
            if (differs := codes != codes[self.first][self.site]).any():
                row = differs.argmax()
                raise InputError(
                    f"{name!r} describes the site, but differs between its visits in rows "
                    f"{self.first[self.site[row]]} and {row} (counted from 0). If it describes the "
                    "visit, name it in detection; if it plays no part, leave it out with a formula."
                )


@dataclass
class Block:
    """Rows with one likelihood, whose η is `offset` and the sum of some `terms`.

    With `visits`, the rows are sites, `family` is occupancy's link and y says where the species was
    seen. `level` is a crude intercept, and `records` is how many rows tell of the species.
    """

    family: Family
    rows: Rows
    y: Floats
    trials: Floats
    offset: Floats
    level: float
    records: int
    visits: Visits | None = None
    terms: list[str] = field(default_factory=list)


class Blocks:
    """`parameters` are always the values of the families' own parameters, in the blocks' order."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        ends = np.cumsum([0, *map(len, parts)]).tolist()
        self.rows = [slice(*pair) for pair in pairwise(ends)]
        self.parameter_count = sum(part.has_parameter for part in parts)
        self.is_gaussian = all(part.is_gaussian for part in parts)

    def each(self, parameters: Floats) -> Iterator[tuple[Part, slice, float]]:
        own = iter(parameters.tolist())
        for part, rows in zip(self.parts, self.rows, strict=True):
            yield part, rows, next(own) if part.has_parameter else 0.0

    def joined(self, parameters: Floats, work: Callable[[Part, slice, float], Floats]) -> Floats:
        """Every block's answer, side by side."""
        found = [work(*each) for each in self.each(parameters)]
        return found[0] if len(found) == 1 else np.concatenate(found, axis=-1)

    def constant(self, parameters: Floats) -> float:
        return sum(part.constant(own) for part, _, own in self.each(parameters))

    def derivatives(self, eta: Floats, parameters: Floats, order: int) -> Floats:
        """The kernel and its derivatives, (order + 1, n)."""
        return self.joined(
            parameters, lambda part, rows, own: part.derivatives(eta[rows], own, order)
        )

    def expected(self, eta: Floats, variance: Floats, parameters: Floats) -> Floats:
        """The kernel and its first derivative, (2, n), averaged over a normal η."""

        def work(part: Part, rows: slice, own: float) -> Floats:
            assert isinstance(part, Likelihood)  # repeat visits are always propagated
            return part.expected(eta[rows], variance[rows], own)

        return self.joined(parameters, work)

    def matched(self, eta: Floats, spreads: Floats, factors: Floats, parameters: Floats) -> Floats:
        """See `Likelihood.matched`."""
        return self.joined(
            parameters,
            lambda part, rows, own: part.matched(
                eta[rows], spreads[:, rows], factors[:, rows], own
            ),
        )

    @property
    def repeat_visits(self) -> list[tuple[Occupancy, slice]]:
        pairs = zip(self.parts, self.rows, strict=True)
        return [(part, rows) for part, rows in pairs if isinstance(part, Occupancy)]
