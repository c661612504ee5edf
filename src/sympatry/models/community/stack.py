"""Single-species models side by side: a community without its interactions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import Floats
from sympatry.core.notes import Code, note
from sympatry.core.storage import storable
from sympatry.core.tables import Tables, merged
from sympatry.data.places import Environment, Places, Visits
from sympatry.data.rasters.grid import Grid
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.maps.projection import Maps
from sympatry.models.base import Model, fitted
from sympatry.models.needs import Needs

_ROUNDING = 1e-6


@storable("models.Stack", holds="models_ failures_")
class Stack(Model):
    """A model for each species, on a scale of 0 to 1.

    A species that cannot be fitted has no data anywhere, and the reason is in `failures_`.

    Parameters
    ----------
    model
        Any model. `special` gives some species another.
    """

    def __init__(self, model: Model, special: Mapping[str, Model] | None = None) -> None:
        self.model = model
        self.special = special

    def needs(self) -> Needs:
        return replace(Needs.of([self.model, *(self.special or {}).values()]), together=True)

    def sample(self, survey: Survey, species: str) -> Sample:
        return (self.special or {}).get(species, self.model).sample(survey, species)

    def grid(self, environment: Environment) -> Grid | None:
        return self.model.grid(environment)

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        return self.models_[species].intensity(sample, species)

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        key = (self, "other maps", frozenset(skip))
        if key not in places.memo:
            places.memo[key] = {
                subject: values
                for model in dict.fromkeys(self.models_.values())
                for subject, values in model.other_maps(places, skip).items()
            }
        return places.memo[key]

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        parts = [model.own_curves(survey, stride) for model in dict.fromkeys(self.models_.values())]
        return pd.concat([pd.DataFrame(), *parts], ignore_index=True)

    def tables(self, survey: Survey) -> Tables:
        parts = [note(Code.FIT_FAILED, why, name) for name, why in self.failures_.items()]
        for model in dict.fromkeys(self.models_.values()):
            own = model.calibrate(survey).tables(survey)
            alone = model.species_[0]
            parts.append(
                {name: t.assign(species=t.get("species", alone)) for name, t in own.items()}
            )
        return merged(parts)

    def _learn(self, survey: Survey) -> None:
        special = self.special or {}
        usual = [name for name in self.species_ if name not in special]
        together = usual and self.model.needs().together
        groups = self.model.groups(survey, usual) if together else [(name,) for name in usual]
        work = [(self.model, group) for group in groups]
        work += [(special[name], (name,)) for name in self.species_ if name in special]
        self.models_: dict[str, Model] = {}
        self.failures_: dict[str, str] = {}
        for model, group in work:
            try:
                self.models_ |= dict.fromkeys(group, fitted(model, survey, group))
            except FitError as failure:
                self.failures_ |= dict.fromkeys(group, str(failure))

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        # A network passes on the chance that a species is there, whoever came to look for it.
        places = places.mapped if isinstance(places, Visits) else places
        priors: dict[str, Values] = dict.fromkeys(species, np.full(len(places), np.nan))
        asked: dict[Model, list[str]] = {}
        for name in filter(self.models_.__contains__, species if len(places) else ()):
            asked.setdefault(self.models_[name], []).append(name)
        for model, names in asked.items():
            priors |= {
                name: _as_prior(name, own) for name, own in model.suitability(places, names).items()
            }
        return priors


def _as_prior(species: str, values: Values) -> Values:
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if least < -_ROUNDING or most > 1 + _ROUNDING:
        raise InputError(
            f"Priors must lie between 0 and 1, but the model of {species} gives {least:.4g} to "
            f"{most:.4g}. Use a model or a map on that scale."
        )
    return np.clip(values, 0, 1) if least < 0 or most > 1 else values
