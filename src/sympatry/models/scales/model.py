"""Any model, with each predictor at the radius that the species responds to."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd

from sympatry.core.errors import FitError, InputError, listing, require_choice
from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.core.tables import Tables, merged
from sympatry.data.derived import Derivation
from sympatry.data.places import Mask, Places, Predictor, name_of
from sympatry.data.rasters.layer_names import match
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.formula import as_list
from sympatry.maps.projection import Maps
from sympatry.models.base import Model, fitted, require_records
from sympatry.models.needs import Needs, named_layers
from sympatry.models.scales.predictors import Scaled, Scales, require_derivable
from sympatry.models.scales.profiles import Profile, table_of
from sympatry.models.scales.search import joint_profiles, univariate_profiles
from sympatry.models.scales.working_model import WorkingModel
from sympatry.models.sdm import as_model

SEARCHES = ("joint", "univariate")


@storable("models.MultiScale", holds="profiles_ radii_ model_")
class MultiScale(Model):
    """Chooses a radius for each of its `Scales` from the training data, then fits `model`.

    Parameters
    ----------
    derived
        The predictors whose radius is open, as `Scales`, and any others to be made from the layers.
    model
        Any model, or an estimator. By default, MaxEnt.
    search
        "joint" chooses all radii together, in the presence of every other predictor, and goes
        past the given radii if the best one clearly lies beyond them.
        "univariate" chooses each by its training gain alone.
    predictors
        The names of other predictors to use as they are. By default, all that none of `derived`
        starts from.

    Attributes
    ----------
    radii_
        The chosen radius of each predictor, in km.
    profiles_
        A row per predictor and radius: `log_likelihood` below the best radius's, `support` (the
        likelihood as a share of the predictor's total), `plausible` and `chosen`.
    """

    model_: Model

    def __init__(
        self,
        derived: Sequence[Scales | Derivation] = (),
        model: Model | None = None,
        search: Annotated[str, SEARCHES] = "joint",
        predictors: Sequence[str] | None = None,
    ) -> None:
        self.derived = derived
        self.model = model
        self.search = search
        self.predictors = predictors

    @property
    def scales(self) -> list[Scales]:
        return [spec for spec in self.derived if isinstance(spec, Scales)]

    def needs(self) -> Needs:
        inner = Needs.of([as_model(self.model)])
        radii = sum(len(scales.radii_km) - 1 for scales in self.scales)
        inputs = [spec.input for spec in self.derived]
        named = None if self.predictors is None else [*self.predictors, *inputs]
        layers = named_layers(named, *inner.columns)
        return replace(inner, layers=layers, cost=inner.cost + 0.3 * radii)

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        require_choice("scale search", self.search, SEARCHES)
        for name in self.predictors or ():
            require_choice("predictor", name, map(name_of, survey.predictors))
        if self.derived:
            if survey.environment.layers is None:
                raise InputError("Derived predictors need layers, and there are none. Give layers.")
            require_derivable(self.derived, survey.environment.layers)
        trial = self.survey_at(survey, {own.name: own.radii_km[0] for own in self.scales})
        uses = Counter(map(name_of, trial.predictors))
        if twice := [name for name, count in uses.items() if count > 1]:
            raise InputError(f"Two predictors are named {listing(twice)}. Rename one.")
        return super().check(trial, species)

    def survey_at(self, survey: Survey, radii: dict[str, float]) -> Survey:
        """The survey with the open predictors at these radii."""
        predictors = (*self._fixed(survey), *self._scaled(radii))
        if ("radii", predictors) not in survey.fits:
            survey.fits["radii", predictors] = replace(survey, predictors=predictors)
        return survey.fits["radii", predictors]

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        return self.model_.intensity(sample, species)

    def sample(self, survey: Survey, species: str) -> Sample:
        trial = self.survey_at(survey, {own.name: own.radii_km[0] for own in self.scales})
        sample = super().sample(trial, species)
        radii = {own.name: own.candidates() for own in self.scales}
        offered = {name: radii.get(name, forms) for name, forms in sample.candidates.items()}
        return replace(sample, candidates=offered)

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        return self.model_.other_maps(places, skip)

    def draws(self, places: Places, n: int, seed: int) -> dict[str, tuple[Mask, Floats]]:
        return self.model_.draws(places, n, seed) if hasattr(self.model_, "draws") else {}

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        return self.model_.own_curves(self.survey_at(survey, self.radii_), stride)

    def tables(self, survey: Survey) -> Tables:
        own = {"scale_profiles": self.profiles_.assign(search=self.search)}
        return merged([self.model_.tables(self.survey_at(survey, self.radii_)), own])

    def _learn(self, survey: Survey) -> None:
        profiles = self._search(survey, self.scales)
        if self.search == "joint":
            profiles = self._beyond_edges(survey, profiles)
        self.profiles_ = table_of(profiles)
        self.radii_ = {own.scales.name: own.chosen_km for own in profiles}
        training = self.survey_at(survey, self.radii_)
        self.model_ = fitted(as_model(self.model), training, self.species_)

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        return self.model_.suitability(places, species)

    def _beyond_edges(self, survey: Survey, profiles: list[Profile]) -> list[Profile]:
        """Search on where a profile still climbs at its end. Only a clearly better radius wins."""
        wider = [own.widened(survey.environment.layers) for own in profiles]
        if wider == self.scales:
            return profiles
        found = self._search(survey, wider)
        pairs = zip(self.scales, found, strict=True)
        stands = all(set(given.radii_km) & set(own.plausible_km) for given, own in pairs)
        return profiles if stands else found

    def _search(self, survey: Survey, scales: Sequence[Scales]) -> list[Profile]:
        if all(len(own.radii_km) == 1 for own in scales):
            return [Profile(own, np.zeros(1)) for own in scales]
        (species,), fixed = self.species_, self._fixed(survey)
        sample, focals = survey.sample(species), [own.candidates() for own in scales]
        require_records(sample, species)
        # Radii are compared on the same rows, and all read in one pass.
        of_visits, offset = self._of_visits(sample)
        fixed += [name for name in of_visits if name not in map(name_of, fixed)]
        complete, table = sample.points.table([*fixed, *(one for own in focals for one in own)])
        if not complete.any():
            raise FitError(f"No record of {species} has a value of every predictor.")
        sample = sample.take(complete)
        require_records(sample, species)
        candidates = [np.array([table[one.name].to_numpy() for one in own]) for own in focals]
        if self.search == "univariate":
            likelihoods = univariate_profiles(candidates, sample.response, sample.kind)
        else:
            others = table[[name_of(key) for key in fixed]]
            shift = others.pop(offset).to_numpy(np.float64) if offset else 0.0
            model = WorkingModel(candidates, others, sample.response, sample.kind, shift)
            likelihoods = joint_profiles(model)
        return [*map(Profile, scales, likelihoods)]

    def _of_visits(self, sample: Sample) -> tuple[list[str], str | None]:
        """The model's columns of effort, which would pass for habitat, and which is its offset."""
        model = as_model(self.model)
        estimator = model.needs().estimator
        offset = getattr(estimator, "offset", None)
        named = [getattr(model, "effort", None), getattr(estimator, "effort", None), offset]
        names = [name for own in named for name in as_list(own) if sample.points.has(name)]
        return list(dict.fromkeys(names)), offset if offset in names else None

    def _fixed(self, survey: Survey) -> list[Predictor]:
        names = [name_of(key) for key in survey.predictors]
        if self.predictors is not None:
            kept = {*self.predictors, *survey.protected}
        else:
            kept = set(names) - {match(spec.input, names) for spec in self.derived}
        settled = [spec for spec in self.derived if not isinstance(spec, Scales)]
        return [*(key for key in survey.predictors if name_of(key) in kept), *settled]

    def _scaled(self, radii: dict[str, float]) -> list[Scaled]:
        return [
            Scaled(own.name, replace(own.candidates()[0], radius_km=radii[own.name]))
            for own in self.scales
        ]
