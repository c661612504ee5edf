"""`[spatial]`: residual autocorrelation, effects and their stability, criteria, meshes, fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from sympatry.analysis import spatial
from sympatry.core.errors import FitError, InputError, refusals_in, require_choice
from sympatry.core.notes import Code, note
from sympatry.core.tables import ALL_ROWS, RESTRICTED, Tables, merged
from sympatry.data.places import PRESENT
from sympatry.data.survey import Survey
from sympatry.evaluate.autocorrelation import MAX_BINS
from sympatry.maps.outputs import WholeMap
from sympatry.models import SDM, Model
from sympatry.study.analyses import Analysis, FitTask, Task
from sympatry.study.config.section import Positive, Section, Several, or_just
from sympatry.study.context import Context
from sympatry.study.reader import Reader


class Meshes(Section):
    """Refit a model on several meshes.

    Parameters
    ----------
    max_edge
        Each mesh's longest edge, in km.
    model
        The model to refit. By default, the first with one field for all its data.
    only
        The species to refit. By default, all.
    timed
        Whether to report each fit's time, which differs from run to run.
    """

    max_edge: Several[Positive] = Field(min_length=1, max_length=20)
    model: str | None = None
    only: Several[str] | None = None
    timed: bool = True


class Settings(Analysis):
    """Checks of the fitted models for spatial pattern that they missed.

    Parameters
    ----------
    models
        The models to examine. By default, all.
    neighbours
        Moran's I links each site to this many nearest ones.
    within_km
        Or to all the sites this close.
    variogram_km
        The variogram's reach. By default, a third of the extent.
    variogram_bins
        Its classes of distance.
    stability
        Refit each GLM and INLA within the presences' bounding box.
    field_maps
        Map the field on each occasion.
    meshes
        Meshes to compare, by their longest edges in km.
    """

    models: Several[str] | None = None
    neighbours: int = Field(8, ge=1, le=200)
    within_km: Positive | None = None
    variogram_km: Positive | None = None
    variogram_bins: int = Field(15, ge=4, le=MAX_BINS)
    stability: bool = True
    field_maps: bool = True
    meshes: Annotated[Meshes, or_just("max_edge")] | None = None

    def tasks(self, reader: Reader, context: Context) -> Mapping[str, Task | FitTask]:
        with refusals_in("In [spatial]"):
            if context.survey is None or not context.survey.records.has_coordinates:
                raise InputError("it needs [records] that have coordinates.")
            if self.within_km is not None and "neighbours" in self.model_fields_set:
                raise InputError("neighbours and within_km both say what is near. Keep one.")
            return {**self._examinations(reader, context), **self._mesh_trials(context)}

    def _diagnostics(self) -> spatial.Diagnostics:
        return spatial.Diagnostics(
            self.neighbours, self.within_km, self.variogram_km, self.variogram_bins
        )

    def _examinations(self, reader: Reader, context: Context) -> dict[str, FitTask]:
        entries = {name: entry for entry, own in context.models.items() for name in own}
        for name in self.models or ():
            require_choice("model", name, entries)
        mapped = self.field_maps and reader.study.maps.write and "field" not in context.skipped_maps
        examine = partial(_Examination, self._diagnostics(), self.stability, mapped)
        return {
            repr((species, name)): FitTask(entries[name], name, species, examine(name, species))
            for species in context.species
            for name in self.models or entries
        }

    def _mesh_trials(self, context: Context) -> dict[str, Task]:
        if self.meshes is None:
            return {}
        fields = [
            entry
            for entry, own in context.models.items()
            if entry in own and spatial.has_field(own[entry])
        ]
        if not fields:
            raise InputError(
                'meshes need a model of kind = "inla" with one field for all its data.'
            )
        name = self.meshes.model or fields[0]
        require_choice("model with a field", name, fields)
        chosen = [context.require_survey().records.resolve(each) for each in self.meshes.only or ()]
        for species in chosen:
            require_choice("modelled species", species, context.species)
        trial = partial(_MeshTrial, self._diagnostics(), self.meshes.timed, name)
        return {
            repr((species, name, edge)): trial(species, edge)
            for species in chosen or context.species
            for edge in sorted(self.meshes.max_edge, reverse=True)
        }


@dataclass(frozen=True)
class _Examination:
    diagnostics: spatial.Diagnostics
    stability: bool
    field_maps: bool
    name: str
    species: str

    def __call__(self, model: Model, context: Context, folder: Path) -> Tables:
        survey, core = replace(context.require_survey()), spatial.estimator_of(model)
        examined = partial(self.diagnostics.tables, model, survey, self.species)
        parts = [_attempted("Residuals were not examined", examined)]
        if spatial.is_one_estimator(model) and hasattr(core, "effects_"):
            effects = spatial.standardised_effects(model)
            parts.append({"spatial_effects": effects.assign(data=ALL_ROWS)})
            if self.stability and len(effects):
                restricted = partial(_restricted, model, survey)
                parts.append(_attempted("No refit within the presences' range", restricted))
            if hasattr(core, "meshes_"):
                parts.append({"spatial_criteria": spatial.comparable_criteria(model, survey)})
                parts.append({"spatial_triangles": spatial.triangles(core, survey.records.crs)})
                if self.field_maps:
                    parts.append(self._fields(model, survey, context, folder))
        return _labelled(merged(parts), self.species, self.name)

    def _fields(self, model: SDM, survey: Survey, context: Context, folder: Path) -> Tables:
        """The maps of the field that the study does not make by itself."""
        layers, rows = survey.environment.layers, []
        for occasion in spatial.field_occasions(model, survey):
            label = PRESENT if occasion is None else f"occasion {occasion:g}"
            path = context.map_path(self.species, self.name, label, "field")
            if layers is None:
                spatial.field_around_sites(model, survey, occasion).write(folder / path)
            elif occasion is None:
                continue
            else:
                # The field needs no predictor, so any year's layers tell where there is land.
                then = replace(survey.environment, layers=layers.latest(), time=occasion)
                WholeMap(model, then, "field").write(folder / path, threads=1)
            rows.append({"scenario": label, "kind": "field", "base_kind": "field", "path": path})
        return {"maps": pd.DataFrame(rows)}


@dataclass(frozen=True)
class _MeshTrial:
    diagnostics: spatial.Diagnostics
    timed: bool
    name: str
    species: str
    max_edge: float

    def __call__(self, context: Context, folder: Path) -> Tables:
        failed = f"No fit with edges of {self.max_edge:g}"
        tables = _attempted(failed, partial(self._tables, context))
        return _labelled(tables, self.species, self.name)

    def _tables(self, context: Context) -> Tables:
        model, survey = context.models[self.name][self.name], context.require_survey()
        assert spatial.is_one_estimator(model)
        found = spatial.mesh_trial(
            model, survey, self.species, self.max_edge, context.validation, self.diagnostics
        )
        # Times differ from run to run, so they stay out of the table that must not.
        times = [{"max_edge": self.max_edge, "seconds": round(found.pop("seconds"), 3)}]
        return {
            "spatial_meshes": pd.DataFrame([found]),
            "spatial_mesh_times": pd.DataFrame(times * self.timed),
        }


def _restricted(model: SDM, survey: Survey) -> Tables:
    effects = spatial.restricted_effects(model, survey)
    return {"spatial_effects": effects.assign(data=RESTRICTED)}


def _attempted(otherwise: str, work: Callable[[], Tables]) -> Tables:
    """Data too thin for a check are worth a note, and are no failure of the model."""
    try:
        return work()
    except FitError as fault:
        return note(Code.CHECK_SKIPPED, f"{otherwise}: {fault}")


def _labelled(tables: Tables, species: str, model: str) -> Tables:
    return {
        name: table.assign(species=species, model=model)[["species", "model", *table]]
        for name, table in tables.items()
    }
