"""Matching the species that a community's settings name to those of the records."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import pandas as pd

from sympatry.core.errors import InputError
from sympatry.data.records.records import Records
from sympatry.formula import as_list
from sympatry.network import tidy_edges
from sympatry.network.edges import graph_of


class Names:
    """Species as the records spell them, however an edge list or a setting does.

    Two kinds need no records: those with a prior of their own, and `newcomers`, which are parents
    that have yet to arrive.
    """

    def __init__(
        self,
        records: Records,
        with_priors: Sequence[str],
        given: Sequence[pd.DataFrame],
        arrives: Sequence[str],
    ) -> None:
        self._records = records
        self._others: list[str] = []
        mapped = self._unrecorded(with_priors)
        self._others += mapped
        for name in with_priors:
            if (spelt := self.one(name)) != name:
                raise InputError(f"The records spell {name!r} as {spelt!r}. Do so in priors too.")
        self.modelled = [*records.species, *mapped]
        parents = {parent for edges in given for parent in tidy_edges(edges)["parent"]}
        self.newcomers = [name for name in self._unrecorded(as_list(arrives)) if name in parents]
        self._others += self.newcomers
        self.all(arrives)

    def one(self, name: object) -> str:
        return str(name) if name in self._others else self._records.resolve(str(name))

    def all(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.one, as_list(names))))

    def edges(self, edges: pd.DataFrame) -> pd.DataFrame:
        edges = tidy_edges(edges)
        spelt = {name: self.one(name) for name in graph_of(edges)}
        return tidy_edges(
            edges.assign(**{end: edges[end].map(spelt) for end in ("parent", "child")})
        )

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(columns=lambda c: c if c in ("effect", "probability") else self.one(c))

    def _unrecorded(self, names: Collection[str]) -> list[str]:
        unknown = list(names)
        for name in names:
            with suppress(InputError):
                self.one(name)
                unknown.remove(name)
        return unknown
