"""The one protocol that every model follows, and through which models nest."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar, cast, final

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sympatry.core.errors import FitError, InputError, listing
from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.core.tables import Tables
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Computed, Environment, Places, Predictor, Visits, layer_names_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.handles import kept_open
from sympatry.data.records.records import Records
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.maps.projection import Maps
from sympatry.models.needs import Needs
from sympatry.models.pooling import pooled
from sympatry.models.predicting import Predicting
from sympatry.models.thresholds import thresholds_of
from sympatry.models.training_layers import TrainingLayers, gathered

Species = tuple[str, ...]
M = TypeVar("M", bound="Model")

MIN_RECORDS = 2
_MOST_POOLED = 2  # times the places of one species; past that, each is better asked at its own


@storable(
    "models.Model",
    holds="species_",
    may_hold=["thresholds_ trained_on_ responses_", "crs_"],
    upgrades=[gathered],
)
class Model(Predicting, BaseEstimator):
    """What every model shares. It holds settings until `fit`, and then predicts its `species_`.

    A subclass writes `_learn` and `_suitability`, and overrides what else sets it apart. It reads
    training data only from the `Survey` that it is handed, and fits the models that it nests with
    `fitted`. Validation then cannot leak, and shared parts are fitted once.
    """

    predictors_: Sequence[Predictor]

    @kept_open()
    def fit(
        self,
        records: Records | Mapping[str, Records] | Survey,
        layers: Layers | Environment | None = None,
        species: str | Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """Fit to records, or several sources by label, and layers.

        The options are those of `Survey.of`.
        """
        survey = as_survey(records, layers, options, self)
        groups = self.groups(survey, chosen_species(survey, species))
        if len(groups) != 1:
            raise InputError(
                f"This model fits one species at a time, and the records hold "
                f"{listing(survey.records.species)}. Name one with species=."
            )
        self.species_ = list(groups[0])
        self._learn(survey)
        return self.calibrate(survey)

    # Every kind of model writes these two.

    @abstractmethod
    def _learn(self, survey: Survey) -> None:
        """Fit `self.species_`, setting attributes whose names end in an underscore.

        One that reads predictors itself lists them in `predictors_`.
        """

    @abstractmethod
    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        """A value per place for at least these of `species_`, NaN where there is no data."""

    # It may say what it is fitted to.

    def needs(self) -> Needs:
        """What it reads and costs. One that nests other models starts from `Needs.of` them."""
        return Needs()

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        """Refuse settings that cannot suit these data, and give the species that it will model."""
        for model in self.nested():
            model.check(survey, species)
        return species

    def sample(self, survey: Survey, species: str) -> Sample:
        """What a species is trained and scored on: the first nested model's rows."""
        samples = [model.sample(survey, species) for model in self.nested()]
        offered = {name: forms for own in samples for name, forms in own.candidates.items()}
        return replace(samples[0], candidates=offered) if samples else survey.sample(species)

    def grid(self, environment: Environment) -> Grid | None:
        """The cells of its maps, the finest of any nested models', or None if it has none."""
        if grids := [grid for model in self.nested() if (grid := model.grid(environment))]:
            return min(grids, key=lambda grid: grid.cell_km)
        return None if environment.layers is None else environment.layers.grid

    def variants(self) -> dict[str, "Model"]:
        """The models that a study fits, scores and maps under this one's name, by suffix."""
        return {"": self}

    # And it may add to the results.

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        """In proportion to the records it expects at each row, or None if it only ranks them.

        A model that gives it needs no refits to find its `maxsss` threshold.
        """
        return None

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        """Kinds of map beside suitability and range. Those in `skip` need not be computed."""
        return {}

    def tables(self, survey: Survey) -> Tables:
        """What the fit found, for the results folder. `survey` is the one that it was fitted to.

        A table needs a `species` column unless it is about the model's only species.
        """
        return {}

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        """Its response at every `stride`-th step along each predictor. Refits' give the bands.

        To have them in a study's results, `tables` gives `own_curves` as "response_curves".
        """
        return pd.DataFrame()

    def held_out_scores(self, test: Sample, species: str) -> dict[str, float]:
        """Metrics of its own for a held-out fold, which has both presences and other places."""
        return {}

    # The rest follows from those.

    @final
    def groups(self, survey: Survey, species: Sequence[str]) -> list[Species]:
        """The species of each fit, once the settings have passed their `check`."""
        modelled = self.check(survey, species)
        return [tuple(modelled)] if self.needs().together else [(name,) for name in modelled]

    @final
    def nested(self) -> Sequence["Model"]:
        return cast(Sequence[Model], self.needs().models)

    @final
    def leaves(self) -> list["Model"]:
        """The unfitted models at the bottom of a nest, which do the fitting."""
        return [leaf for model in self.nested() for leaf in model.leaves()] or [self]

    @final
    def suitability(
        self, places: Places, species: Sequence[str] | None = None
    ) -> dict[str, Values]:
        """Worked out once per set of places, however many models nest this one."""
        known = self._known(places)
        wanted = self.species_ if species is None else species
        if missing := [name for name in wanted if name not in known]:
            known |= self._suitability(places, missing)
        return {name: known[name] for name in wanted}

    @final
    def suitability_of(self, places: Places, species: str) -> Values:
        return self.suitability(places, [species])[species]

    @final
    def samples(
        self, species: Sequence[str], sample_of: Callable[[str], Sample]
    ) -> Iterator[tuple[str, Sample]]:
        """Each species with its sample. If they share their work and places, it asks once for all.

        The samples are made in turn, and again, since a large community's would fill the memory.
        """
        values: dict[str, Values] = {}
        if len(species) > 1 and self.needs().other_species:
            points, positions = pooled(map(sample_of, species))
            if len(points) <= _MOST_POOLED * max(map(len, positions)):
                values = self.suitability(points, species)
        for number, name in enumerate(species):
            sample = sample_of(name)
            if values and sample.points.environment is points.environment:
                self._known(sample.points)[name] = values[name][positions[number]]
            yield name, sample

    def _known(self, places: Places) -> dict[str, Values]:
        return places.memo.setdefault((self, "suitability"), {})

    @final
    def expected(self, sample: Sample, species: str) -> Values:
        """The response that it expects at each row, which on a visit is not the map's value."""
        points, repeated = sample.points, sample.sites is not None
        if repeated or any(map(points.has, self.needs().columns)):
            points = Visits(points, repeated)
        return self.suitability_of(points, species)

    @final
    def own_curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        """Worked out once per survey, however many models nest this one."""
        if (self, "curves", stride) not in survey.fits:
            survey.fits[self, "curves", stride] = self.curves(survey, stride)
        return survey.fits[self, "curves", stride]

    @final
    def layer_names(self) -> list[str]:
        """The layers that the fitted model looks for, and those of the fits within it."""
        read = [*getattr(self, "predictors_", ()), *sorted(self.needs().columns)]
        names = [name for key in read for name in layer_names_of(key)]
        names += [name for part in _parts_of(self) for name in part.layer_names()]
        return list(dict.fromkeys(names))

    @final
    def calibrate(self, survey: Survey) -> Self:
        """Set the thresholds, and note what a map will need to know."""
        self.thresholds_ = thresholds_of(self, survey, lambda own: fitted(self, own, self.species_))
        self.crs_, self.trained_on_ = survey.records.crs, TrainingLayers.of(survey)
        self.responses_ = None
        if is_final(survey):
            self.responses_ = self.own_curves(survey)
            self.trained_on_ = self.trained_on_.profiled(
                survey, self.species_[0], self.layer_names()
            )
        return self


def is_final(survey: Survey) -> bool:
    """Whether a fit to it is one that users get, and no refit."""
    return not survey.withheld and survey.bootstrap is None


def _parts_of(fit: Model) -> Iterator[Model | Computed]:
    """The other fits that it holds, and the predictors that are made from any."""

    def among(values: Iterable[object]) -> Iterator[Model | Computed]:
        for value in values:
            if isinstance(value, Model | Computed):
                yield value
            elif isinstance(value, dict | list | tuple):
                yield from among(value.values() if isinstance(value, dict) else value)

    return among(own for name, own in vars(fit).items() if name.endswith("_"))


def fitted(model: M, survey: Survey, species: str | Sequence[str]) -> M:
    """A fitted copy of a model. Equal settings on the same survey share one fit."""
    names = [species] if isinstance(species, str) else list(species)
    settings = model.get_params(deep=False)
    key = (type(model), joblib.hash(settings), *names)
    if key not in survey.fits:
        fit = copy.copy(model)
        fit.__dict__ = {**settings, "species_": names}
        fit._learn(survey)
        survey.fits[key] = fit
    return survey.fits[key]


def as_survey(
    records: Records | Mapping[str, Records] | Survey,
    layers: Layers | Environment | None,
    options: dict[str, Any],
    model: Model,
) -> Survey:
    """The survey that was given, or a new one. One that exists takes no further settings."""
    if not isinstance(records, Survey):
        environment = Environment.of(layers)
        if (given := environment.layers) is not None and not options.get("predictors"):
            given = given.with_categorical(options.get("categorical", ()))
            environment = environment.using(given.only(model.needs().layers(given.names)))
            options = {**options, "categorical": ()}
        options = {"each_year": model.needs().by_occasion, **options}
        records, layers, options = Survey.of(records, environment, **options), None, {}
    require_one_source(model, records)
    is_its_own = layers in (None, records.environment, records.environment.layers)
    if unused := ["layers"] * (not is_its_own) + list(options):
        raise InputError(
            f"A Survey already has its layers and settings, so {listing(unused)} would have no "
            "effect. Give them to Survey.of instead."
        )
    return records


def require_one_source(model: Model, survey: Survey) -> None:
    """Refuse several, unless the model can combine them."""
    if survey.sources and not model.needs().combines_sources:
        raise InputError(
            f"This model cannot combine the sources {listing(survey.sources)}. Use an INLA model "
            '(kind = "inla"), or give it one source alone.',
            key="kind",
        )


def chosen_species(survey: Survey, species: str | Sequence[str] | None) -> list[str]:
    if species is None:
        return list(survey.records.species)
    names = [species] if isinstance(species, str) else species
    return list(dict.fromkeys(survey.records.resolve(name) for name in names))


def require_records(sample: Sample, species: str) -> None:
    """Refuse a sample that no model can learn from."""
    if sample.support < MIN_RECORDS:
        found = "only one usable presence" if sample.support else "no usable presence"
        raise FitError(f"{species} has {found}, and a model needs at least {MIN_RECORDS}.")
    if sample.kind == "binary" and sample.present.all():
        raise FitError(f"{species} has no absences to compare its presences with.")
    if sample.kind == "presence" and sample.present.sum() >= (~sample.present).sum():
        sites = sample.points.sites
        if np.isin(sites[~sample.present], sites[sample.present]).all():
            raise FitError(
                f"{species} has no background points beyond its own sites. A target group needs "
                "other species that were recorded elsewhere."
            )
