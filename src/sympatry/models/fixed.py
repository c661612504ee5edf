"""A map made elsewhere, as a model."""

from collections.abc import Mapping, Sequence

import numpy as np

from sympatry.core.errors import FitError, InputError, suggestion
from sympatry.core.notes import Code, note
from sympatry.core.storage import storable
from sympatry.core.tables import Tables
from sympatry.data.places import Environment, Places
from sympatry.data.rasters.grid import Grid
from sympatry.data.survey import Survey
from sympatry.evaluate.metrics import Values
from sympatry.models.base import Model
from sympatry.models.needs import Needs, named_layers


@storable("models.FixedMap", holds="layer_")
class FixedMap(Model):
    """A layer taken as suitability, so that it can be scored, or be a prior or an upper level.

    Parameters
    ----------
    layer
        The layer's name, or a name for each species. By default, the layer named like the species,
        or else the only layer.
    source
        The named set of layers that holds it, if it is not among the predictors.
    """

    def __init__(
        self, layer: str | Mapping[str, str] | None = None, source: str | None = None
    ) -> None:
        self.layer = layer
        self.source = source

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        names = self._names(survey)
        wanted = self.layer.values() if isinstance(self.layer, Mapping) else [self.layer]
        for name in wanted:
            if name is not None and name not in names:
                raise InputError(
                    f"There is no layer {name!r} for a fixed map. {suggestion(name, names)}"
                )
        return species

    def needs(self) -> Needs:
        is_among_layers = isinstance(self.layer, str) and self.source is None
        return Needs(layers=named_layers([str(self.layer)] if is_among_layers else None))

    def grid(self, environment: Environment) -> Grid | None:
        return super().grid(environment) or super().grid(self._own(environment))

    @property
    def predictors_(self) -> list[str]:  # type: ignore[override]
        return [self.layer_]

    def tables(self, survey: Survey) -> Tables:
        warning = "This map was made elsewhere. If it drew on these records, its scores flatter it."
        return note(Code.MADE_ELSEWHERE, warning)

    def _learn(self, survey: Survey) -> None:
        (species,), names = self.species_, self._names(survey)
        layer = self.layer.get(species) if isinstance(self.layer, Mapping) else self.layer
        by_spelling = {_plain(name): name for name in names}
        layer = layer or (names[0] if len(names) == 1 else by_spelling.get(_plain(species)))
        if layer is None:
            raise FitError(f"No fixed map is named like {species}. {suggestion(species, names)}")
        self.layer_ = layer

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        values = places.within(self._own(places.environment)).values([self.layer_])[self.layer_]
        return {species[0]: np.asarray(values, dtype=np.float64)}

    def _names(self, survey: Survey) -> list[str]:
        layers = self._own(survey.environment).layers
        return list(survey.records.columns if layers is None else layers.names)

    def _own(self, environment: Environment) -> Environment:
        layers = environment.sources.get(self.source or "")
        return environment if layers is None else environment.using(layers)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
