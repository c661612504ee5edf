"""What a model tells a study before it is fitted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from sklearn.base import BaseEstimator

from sympatry.data.records.records import Records
from sympatry.data.survey import Survey


class Needing(Protocol):
    """A `Model`."""

    def needs(self) -> "Needs": ...


@dataclass(frozen=True)
class Needs:
    """What a model reads, and what it costs.

    Attributes
    ----------
    models
        The unfitted models that it nests.
    estimator
        The unfitted estimator, if the model is just one. Fitted, it is its `estimator_`.
    columns
        Further columns of the records.
    layers
        Picks, from the names of some layers, those that a fit may read. No other shapes the grid
        or drops a record.
    tabular
        Whether its map is a function of its `predictors_` alone, so that they can be varied.
    together
        Whether one fit models all the species.
    other_species
        Whether a species' fit depends on other species' records, beyond a target group.
    combines_sources
        Whether it can learn from several sources of records at once.
    occupancy
        Whether it takes these records as repeat visits, on which a species may have been missed.
    surveys
        How it makes its data from the study's, by a label and the name of any other records.
    cost
        Rough work of one fit that grows with its table, with a default MaxEnt as 1.
    overhead
        Further work, in the same unit, on meshes or trees. It slows a map too.
    growth
        The power of the number of records by which that overhead grows.
    by_occasion
        Whether it tells the records' occasions apart. Each then adds to that overhead.
    """

    columns: frozenset[str] = frozenset()
    layers: Callable[[Sequence[str]], list[str]] = list
    other_species: bool = False
    surveys: Mapping[tuple[str, str | None], Callable[[Survey], Survey]] = field(
        default_factory=lambda: {("", None): lambda survey: survey}
    )
    cost: float = 1.0
    overhead: float = 0.0
    growth: float = 0.5
    by_occasion: bool = False
    combines_sources: bool = False
    occupancy: Callable[[Records], bool] = lambda records: False
    together: bool = False
    tabular: bool = False
    models: Sequence[Needing] = ()
    estimator: BaseEstimator | None = None

    def repeated(self, times: float) -> "Needs":
        """Those of so many fits."""
        return replace(self, cost=self.cost * times, overhead=self.overhead * times)

    @classmethod
    def of(cls, models: Iterable[Needing]) -> "Needs":
        """Those of a model that nests these."""
        models = list(models)
        if not (parts := [model.needs() for model in models]):
            return cls()

        def read_by_any(names: Sequence[str]) -> list[str]:
            read = {name for own in parts for name in own.layers(names)}
            return [name for name in names if name in read]

        return cls(
            columns=frozenset().union(*(own.columns for own in parts)),
            layers=read_by_any,
            other_species=any(own.other_species for own in parts),
            surveys={key: make for own in parts for key, make in own.surveys.items()},
            cost=sum(own.cost for own in parts),
            overhead=sum(own.overhead for own in parts),
            growth=max(own.growth for own in parts),
            by_occasion=any(own.by_occasion for own in parts),
            occupancy=lambda records: all(own.occupancy(records) for own in parts),
            models=models,
        )


def named_layers(
    named: Sequence[str] | None, *further: str
) -> Callable[[Sequence[str]], list[str]]:
    """For `Needs.layers`: those that are `named` and any `further` ones, or else all."""

    def among(available: Sequence[str]) -> list[str]:
        if not named or not set(named) <= set(available):  # `check` names a mistake
            return list(available)
        return [name for name in available if name in {*named, *further}]

    return among
