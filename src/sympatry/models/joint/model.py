"""`Joint`: every species of a community in one fit."""

from collections.abc import Collection, Sequence
from functools import partial

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.errors import FitError, InputError, require_choice
from sympatry.core.geo import Floats
from sympatry.core.notes import Code, note
from sympatry.core.storage import storable
from sympatry.core.tables import Tables, merged
from sympatry.data.community import traits_of
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Environment, Places
from sympatry.data.records.records import Records
from sympatry.data.screening import Screening
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.calibration import as_intensity, typical
from sympatry.evaluate.importance import Predict, permutation_importance, response_curves
from sympatry.evaluate.metrics import Values
from sympatry.maps.projection import Maps
from sympatry.models.base import MIN_RECORDS
from sympatry.models.explain import importance_rows
from sympatry.models.joint.fit import JointFit
from sympatry.models.joint.sites import require_manageable, site_table
from sympatry.models.needs import Needs, named_layers
from sympatry.models.tabular import NOVELTY_KINDS, TabularModel, spread


@storable("models.Joint", holds="community_ kind_ predictors_ dropped_ novelty_ fit_ scales_ crs_")
class Joint(TabularModel):
    """All the species together, so that each borrows from the others.

    Parameters
    ----------
    predictors
        The names of those to use. By default, all.
    screening
        By default only constant and duplicated predictors are dropped.
    traits
        A table with a row for each species. Species with like traits are expected to respond alike.
    spatial
        Whether to learn from where the sites lie, beside the predictors.

    Attributes
    ----------
    community_
        Every species that was fitted. `species_` are those among them that it predicts.
    """

    def __init__(
        self,
        predictors: Sequence[str] | None = None,
        screening: Screening | None = None,
        traits: pd.DataFrame | None = None,
        spatial: bool = True,
    ) -> None:
        self.predictors = predictors
        self.screening = screening
        self.traits = traits
        self.spatial = spatial

    @property
    def associations_(self) -> pd.DataFrame:
        """Each pair's correlation that predictors and space leave unexplained, with 95% bounds."""
        names = np.array(self.community_, dtype=object)
        first, second = np.triu_indices(len(names), 1)
        asked = np.isin(names, self.species_)
        first, second = (own[asked[first] | asked[second]] for own in (first, second))
        first, second = np.where(asked[first], [first, second], [second, first])
        values = self.fit_.correlations[:, first, second].astype(np.float64)
        table = pd.DataFrame({"species": names[first], "other": names[second]})
        return table.assign(**dict(zip(("correlation", "lower", "upper"), values, strict=True)))

    def predict(
        self,
        sites: pd.DataFrame | Records | Places,
        layers: Layers | Environment | None = None,
        confirm: Collection[str] = (),
        observed: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """As for any model, and optionally given what was `observed` at the sites.

        That has a row for each site and a column for any of the species: 1 (or a count) if it was
        seen, 0 if it was looked for and not seen, else NaN. It informs only the other species.
        """
        if observed is None:
            return super().predict(sites, layers, confirm)
        places, index = self._places(sites, layers, confirm)
        complete, table = places.table(self.predictors_, self.crs_)
        seen = _aligned(observed, index, self.community_)[complete]
        values = self.fit_.predict_given(table, seen, places.environment.keep_field)
        named = self._by_species(values[:, self._columns(self.species_)], self.species_)
        return pd.DataFrame({name: spread(own, complete) for name, own in named.items()}, index)

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        if survey.records.kind == "continuous":
            raise InputError(
                "A joint model takes presences, presences and absences, or counts, but these "
                "records are measurements. Use a GLM, INLA or the ensemble."
            )
        super().check(survey, species)
        require_manageable(survey)
        self._traits_of(list(survey.records.species))
        return species

    def needs(self) -> Needs:
        layers = named_layers(self.predictors)
        return Needs(
            layers=layers, other_species=True, together=True, tabular=True, cost=0.3, overhead=1.2
        )

    def intensity(self, sample: Sample, species: str) -> Floats:
        return as_intensity(self.suitability_of(sample.points, species), sample.kind)

    def _learn(self, survey: Survey) -> None:
        # The fit is the same whichever species are asked for, as an ensemble's members ask singly.
        key = (Joint, joblib.hash(self.get_params(deep=False)))
        if key not in survey.fits:
            self._learn_community(survey)
            survey.fits[key] = {n: own for n, own in vars(self).items() if n.endswith("_")}
        self.__dict__.update(survey.fits[key], species_=self.species_)

    def _learn_community(self, survey: Survey) -> None:
        self.community_, self.kind_ = list(survey.records.species), survey.records.kind
        sites, self.crs_ = site_table(survey), survey.points.crs
        candidates = self._candidates(survey)
        complete, table = sites.points.table(candidates)
        values, screening = sites.values[complete], self.screening or Screening()
        if min((values > 0).sum(), (values == 0).sum() + (values > 1).sum()) < MIN_RECORDS:
            raise FitError("A joint model needs sites that differ in which species they hold.")
        kept = screening.typical_rows(table)
        table, values = (
            self._screen(candidates, table[kept], survey.protected, sites.points),
            values[kept],
        )
        if not self.predictors_:
            raise FitError("Every predictor is constant over the sites.")
        traits = self._traits_of(self.community_)[0]
        self.fit_ = JointFit(
            table, values, self.kind_ == "count", traits, self.spatial, survey.seed
        )
        self.scales_ = np.ones(len(self.community_))
        if self.kind_ == "presence":
            # As in MaxEnt's index, a typical presence gets an intensity of 1.
            logs = np.log(as_intensity(self.fit_.predict(table), self.kind_).clip(1e-30))
            self.scales_ = np.exp([-typical(own) for own in logs.T])

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        complete, table = places.table(self.predictors_, self.crs_)
        values = self._at(table, species, places.environment.keep_field)
        return {name: spread(own, complete) for name, own in values.items()}

    def _at(
        self, table: pd.DataFrame, species: Sequence[str], field: bool = True
    ) -> dict[str, Values]:
        return self._by_species(self.fit_.predict(table, field, self._columns(species)), species)

    def _by_species(self, values: Values, species: Sequence[str]) -> dict[str, Values]:
        if self.kind_ == "presence":
            scales = self.scales_[self._columns(species)]
            values = -np.expm1(-as_intensity(values, self.kind_) * scales)
        return dict(zip(species, values.T, strict=True))

    def _columns(self, species: Sequence[str]) -> list[int]:
        return pd.Index(self.community_).get_indexer(species).tolist()

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        if set(NOVELTY_KINDS) <= set(skip):
            return {}
        return self._novelty_maps(places, *places.table(self.predictors_, self.crs_))

    def tables(self, survey: Survey) -> Tables:
        settings = {
            "community": str(len(self.community_)),
            "family": self.fit_.responses.family,
            "field": str(self.fit_.responses.basis.field is not None),
            "traits": "" if self.traits is None else ", ".join(map(str, self.traits.columns)),
        }
        shared = self._choices(settings)
        sites = site_table(survey).points.table(self.predictors_)[1]
        parts = [{"associations": self.associations_, "response_curves": self.own_curves(survey)}]
        for (species, values), ask in zip(
            self._at(sites, self.species_).items(), self._askers(sites), strict=True
        ):
            falls = permutation_importance(ask, sites, values.clip(1e-30), False, survey.seed)
            own = shared | {"importance": importance_rows(falls.to_frame("permutation"))}
            parts.append({name: table.assign(species=species) for name, table in own.items()})
        return merged([*parts, *self._notes()])

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        sites = site_table(survey)
        complete, table = sites.points.table(self.predictors_)
        found, everywhere = (
            sites.values[complete][:, self._columns(self.species_)].T > 0,
            np.arange(len(table)),
        )
        return pd.concat(
            [
                response_curves(ask, table, own, stride, everywhere).assign(species=species)
                for species, own, ask in zip(self.species_, found, self._askers(table), strict=True)
            ],
            ignore_index=True,
        )

    def _askers(self, sites: pd.DataFrame) -> list[Predict]:
        """One for each species. They must all be asked about the same altered sites."""
        answers: dict[str, Values] = {}

        def ask(species: str, altered: pd.DataFrame, rows: NDArray[np.intp]) -> Values:
            if not answers:
                answers.update(self._at(altered.set_axis(sites.index[rows]), self.species_))
            return answers[species]

        return [partial(ask, species) for species in self.species_]

    def _notes(self) -> list[Tables]:
        notes = []
        if self.kind_ == "presence":
            text = (
                "The joint model compares each species with the cells where its target group was "
                "recorded. Species that are recorded together may only share a recorder."
            )
            notes.append(note(Code.JOINT, text))
        return notes + [note(Code.JOINT, text) for text in self._traits_of(self.community_)[1]]

    def _traits_of(self, species: list[str]) -> tuple[pd.DataFrame | None, list[str]]:
        return (None, []) if self.traits is None else traits_of(species, self.traits)


def _aligned(observed: pd.DataFrame, sites: pd.Index, species: list[str]) -> Floats:
    """(sites, species). Rows are matched by label where the labels are the sites' own."""
    if isinstance(observed, np.ndarray) and observed.shape == (len(sites), len(species)):
        observed = pd.DataFrame(observed, sites, species)
    table = pd.DataFrame(observed)
    for name in table.columns:
        require_choice("observed species", name, species)
    if sites.is_unique and table.index.is_unique and sites.isin(table.index).all():
        table = table.loc[sites]
    if len(table) != len(sites):
        raise InputError(
            f"There are {len(sites):,} sites, but {len(table):,} rows of observed species. Give a "
            "row for each site, with NaN where a species was not looked for."
        )
    values = table.reindex(columns=species).apply(pd.to_numeric, errors="coerce")
    if (values < 0).any(axis=None) or values.count().sum() < table.count().sum():
        raise InputError("Observed species must be 1 (seen), 0 (not seen) or NaN (not looked for).")
    return values.to_numpy(np.float64, na_value=np.nan)
