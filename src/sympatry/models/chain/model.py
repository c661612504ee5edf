"""`Chain`: a level's model, fitted with the map of the level above it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, cast

import joblib
import numpy as np
import pandas as pd

from sympatry.core.errors import FitError, InputError, require_choice
from sympatry.core.geo import Floats
from sympatry.core.storage import storable
from sympatry.core.tables import Tables
from sympatry.data.places import Environment, Places, Points, name_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.evaluate.tuning import has_default_grid
from sympatry.maps.projection import Maps
from sympatry.models.adapters import required_columns
from sympatry.models.base import Model, fitted, is_final
from sympatry.models.chain import paper
from sympatry.models.chain.level import Level, lineage, linked
from sympatry.models.chain.level_grid import (
    LevelEnvironment,
    cells_like,
    own_grid,
    source_of,
    widened,
)
from sympatry.models.chain.level_survey import (
    inputs_of,
    level_survey,
    require_nested,
    require_usable,
)
from sympatry.models.chain.limiting import limiting_maps, typical_presence
from sympatry.models.chain.tables import chain_tables
from sympatry.models.chain.upper import NOT_NOVELTY, LevelModel, UpperMap, map_name
from sympatry.models.needs import Needs
from sympatry.models.scales import MultiScale
from sympatry.models.scales.model import SEARCHES
from sympatry.models.sdm import as_model, on_logistic_scale

SEQUENTIAL, SINGLE, POST_HOC = APPROACHES = ("sequential", "single", "post-hoc")
PROTOCOLS = ("nested", "paper")


@storable(
    "models.Chain",
    holds="inputs_ predictors_ source_grid_ grid_ above_ model_",
    may_hold=["typical_"],
)
class Chain(LevelModel):
    """Nested levels, each one's map a predictor of the next. It predicts at one of them.

    Parameters
    ----------
    levels
        From the top down. They branch where several are `under` the same one.
    level
        The name of the level to predict at. By default, the last.
    approach
        "sequential" gives the level the map above it, "single" withholds that map, and "post-hoc"
        multiplies the single-level maps of the level and all above it.
    protocol
        "nested" withholds a test fold from every step of every level. "paper" withholds it only
        from the level's last fit, chooses scales univariately, screens predictors by their
        variance inflation, and gives MaxEnt's logistic output.
    search
        "joint" or "univariate", if not the protocol's way to choose scales.
    compare
        Whether a study also runs the other two approaches.

    Attributes
    ----------
    model_
        The level's fitted `MultiScale`, with its `radii_`, `profiles_` and inner `model_`.
    above_
        The maps of upper levels that it uses. Each has its fitted `chain`.
    """

    def __init__(
        self,
        levels: Sequence[Level] = (),
        level: str | None = None,
        approach: Annotated[str, APPROACHES] = SEQUENTIAL,
        protocol: Annotated[str, PROTOCOLS] = "nested",
        search: Annotated[str, SEARCHES] | None = None,
        compare: bool = True,
    ) -> None:
        self.levels = levels
        self.level = level
        self.approach = approach
        self.protocol = protocol
        self.search = search
        self.compare = compare

    @property
    def lineage(self) -> list[Level]:
        levels = linked(self.levels)
        if self.level is not None:
            require_choice("level", self.level, levels)
        return lineage(levels, self.levels[-1].name if self.level is None else self.level)

    def at(self, level: str, approach: str | None = None) -> "Chain":
        """The unfitted chain down to a level. Equal ones are equal however they were reached."""
        above = Chain(self.levels, level).lineage
        approach = (approach or self.approach) if len(above) > 1 else SEQUENTIAL
        return Chain(above, level, approach, self.protocol, self.search)

    def variants(self) -> dict[str, Model]:
        named: dict[str, Model] = {}
        approaches = dict.fromkeys([self.approach, *(APPROACHES if self.compare else ())])
        for level in self._all_levels():
            for approach in approaches if level.under else [SEQUENTIAL]:
                suffix = "" if approach == SEQUENTIAL else f"-{approach}"
                twin = self.at(level.name, approach)
                alone = {SINGLE: [level], POST_HOC: twin.lineage}.get(approach, [])
                if approach == self.approach or not any(map(self._names_upper_map, alone)):
                    named[level.name + suffix] = twin
        return named

    def needs(self) -> Needs:
        levels = self._all_levels()
        inner = Needs.of(map(self._inner, levels))
        shared = [level for level in levels if level.records is None]
        read = [{*(level.where or ()), *self._inner(level).needs().columns} for level in shared]
        pooled = any(level.background == "target-group" for level in self.levels)
        radii = sum(len(level.radii_km) + len(level.derived) for level in self.lineage)
        return replace(
            inner,
            layers=list,
            columns=frozenset().union(*read),
            other_species=pooled or inner.other_species,
            surveys={
                (f"Level {own.name!r}", own.records): self.at(own.name).survey for own in levels
            },
            cost=inner.cost + 0.7 * radii,
            overhead=inner.overhead + radii,
        )

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        require_choice("approach", self.approach, APPROACHES)
        require_choice("protocol", self.protocol, PROTOCOLS)
        for level in self._all_levels():
            own = self.at(level.name, SEQUENTIAL)
            training = own.survey(survey)
            with _naming(level):
                require_usable(training, species)
                if level.under is not None:
                    upper = self.at(level.under)
                    require_nested(training, upper.survey(survey), level.under)
                    training = _with_map(training, UpperMap(upper))
                own._search(training).check(training, species)
        return species

    def survey(self, survey: Survey) -> Survey:
        level, rule = self.lineage[-1], survey.background
        each_year = as_model(level.model).needs().by_occasion
        drawn = rule.method, rule.size, rule.buffer_km, rule.bias, rule.within, rule.points is None
        key = (Level, joblib.hash(replace(level, model=None)), each_year, *drawn)
        if key not in survey.fits:
            with _naming(level):
                survey.fits[key] = survey.using(key, lambda: level_survey(level, survey, each_year))
        return survey.fits[key]

    def training(self, survey: Survey) -> Survey:
        own = self.survey(survey)
        if self.approach != SEQUENTIAL or not self.above_:
            return own
        if self.above_[0] not in own.fits:
            own.fits[self.above_[0]] = _with_map(own, self.above_[0])
        return own.fits[self.above_[0]]

    def sample(self, survey: Survey, species: str) -> Sample:
        """Its candidates are the level's own: an upper map has been fitted to the records."""
        own = self.survey(survey)
        key = Sample, species, joblib.hash(self.lineage[-1].model)
        if key not in own.fits:
            own.fits[key] = self._search(own).sample(own, species)
        return own.fits[key]

    def grid(self, environment: Environment) -> Grid:
        level = self.lineage[-1]
        source = source_of(level, environment)
        if not hasattr(self, "grid_"):
            # A level's extent is a part of the records' own region.
            own = replace(level, extent=None) if environment.elsewhere else level
            return own_grid(own, source)
        known = source.grid == self.source_grid_
        return self.grid_ if known else cells_like(self.grid_, source.grid)

    def own_environment(self, environment: Environment) -> LevelEnvironment:
        source, grid = source_of(self.lineage[-1], environment), self.grid(environment)
        if source.grid != self.source_grid_:
            grid = widened(grid, self.grid_)
        return LevelEnvironment.under(environment, source, grid, self.inputs_)

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        here = cast(Points, self._own_places(sample.points))
        # An upper map that has learnt its records by heart makes this level overconfident too.
        if not all(upper.has_intensity(here, sample.kind) for upper in self.above_):
            return None
        return self.model_.intensity(replace(sample, points=here), species)

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        here, product = self._own_places(places), self._is_product()
        maps = self.model_.other_maps(here, {*skip, *NOT_NOVELTY} if product else skip)
        if product:
            maps = {key: values for key, values in maps.items() if key[1] == "novelty"}
        if not {"novelty", "dissimilar"} <= set(skip):
            maps |= self._inherited_novelty(maps, here)
        return maps | limiting_maps(self, here, skip)

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        if self._is_product():
            return pd.DataFrame()
        return self.model_.own_curves(self.training(survey), stride)

    def tables(self, survey: Survey) -> Tables:
        return chain_tables(self, survey)

    def _learn(self, survey: Survey) -> None:
        *uppers, level = self.lineage
        source = source_of(level, survey.environment)
        self.source_grid_, self.grid_ = source.grid, own_grid(level, source)
        self.inputs_ = inputs_of(level, source)
        leaky = self.protocol == "paper" and bool(survey.withheld)
        informing = paper.whole(survey) if leaky else survey

        def map_of(upper: Level, interpolate: bool) -> UpperMap:
            chain = self.at(upper.name, SEQUENTIAL if interpolate else SINGLE)
            return UpperMap(fitted(chain, informing, self.species_), interpolate)

        if self.approach == POST_HOC:
            self.above_ = [map_of(upper, interpolate=False) for upper in uppers]
        else:
            parent = uppers[-1:] if self.approach == SEQUENTIAL else []
            self.above_ = [map_of(upper, interpolate=True) for upper in parent]
        training = self.training(survey)
        search = self._search(training)
        if leaky:
            search = paper.settled(fitted(self, informing, self.species_).model_)
        with _naming(level):
            self.model_ = fitted(search, training, self.species_)
        self.predictors_ = list(search.survey_at(training, self.model_.radii_).predictors)
        if self.above_ and self.approach == SEQUENTIAL and is_final(survey):
            self.above_[0].chain.calibrate(survey)  # for the maps of what a place lacks
            if any(leaf.needs().tabular for leaf in self.model_.leaves()):  # not a fixed map
                sample = self.sample(survey, self.species_[0])
                self.typical_ = typical_presence(self.used_predictors(), sample)

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        here = self._own_places(places)
        values = self.model_.suitability_of(here, species[0])
        for upper in self.above_ if self.approach == POST_HOC else ():
            values = values * upper.at(here)
        return {species[0]: values}

    def _own_places(self, places: Places) -> Places:
        return self.own_environment(places.environment).holding(places)

    def _names_upper_map(self, level: Level) -> bool:
        """Whether its model, as by a formula, cannot be fitted without the map above it."""
        return level.under is not None and any(
            map_name(level.under) in _named_by(leaf) for leaf in self._inner(level).leaves()
        )

    def _is_product(self) -> bool:
        return self.approach == POST_HOC and bool(self.above_)

    def _inherited_novelty(self, maps: Maps, places: Places) -> Maps:
        """A level extrapolates wherever one above it does, however familiar that map's value."""
        (species,), changed = self.species_, dict(maps)
        names = [name_of(key) for key in self.used_predictors()]
        for upper in self.above_ if (species, "novelty") in maps else ():
            if (theirs := upper.novelty(places)) is not None:
                own = changed[species, "novelty"]
                lower = theirs < own
                changed[species, "novelty"] = np.where(lower, theirs, own).astype(np.float32)
                if (species, "dissimilar") in maps and upper.name in names:
                    code = np.float32(names.index(upper.name))
                    changed[species, "dissimilar"] = np.where(
                        lower, code, maps[species, "dissimilar"]
                    )
        return changed

    def _all_levels(self) -> list[Level]:
        return list(linked(self.levels).values()) if self.level is None else self.lineage

    def _search(self, training: Survey) -> MultiScale:
        level = self.lineage[-1]
        settled, scales = level.columns(source_of(level, training.environment))
        search = self.search or ("univariate" if self.protocol == "paper" else "joint")
        return MultiScale(scales, self._inner(level), search, [*map(name_of, settled)])

    def _inner(self, level: Level) -> Model:
        model = as_model(level.model)
        if model is not level.model:  # an estimator alone gets the chain's defaults
            model.set_params(
                screening=paper.SCREENING if self.protocol == "paper" else None,
                tune="aicc" if has_default_grid(model.needs().estimator) else False,
            )
        return on_logistic_scale(model) if self.protocol == "paper" else model


@contextmanager
def _naming(level: Level) -> Iterator[None]:
    try:
        yield
    except (InputError, FitError) as fault:
        raise type(fault)(f"Level {level.name!r}: {fault}") from None


def _named_by(model: Model) -> list[str]:
    listed = model.get_params(deep=False).get("predictors") or ()
    return [*listed, *required_columns(model.needs().estimator, [])]


def _with_map(survey: Survey, upper: UpperMap) -> Survey:
    predictors = (*survey.predictors, upper)
    return replace(survey, predictors=predictors, protected=frozenset({upper.name}))
