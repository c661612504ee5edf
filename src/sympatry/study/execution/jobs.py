"""The pieces of work that fit and score models. Each runs alone, in any worker."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from sympatry.core import geo, storage
from sympatry.core.errors import FitError, InputError
from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.models.base import Model, Species, fitted
from sympatry.models.null_scores import null_scores
from sympatry.models.validation import HeldOutFold, one_visit_note, training_scores
from sympatry.study.analyses import FitTask, Task
from sympatry.study.context import Context
from sympatry.study.results.freshness import STATE


@dataclass(frozen=True)
class Job(ABC):
    """`key` is a checksum of everything that the result depends on."""

    key: str

    @abstractmethod
    def run(self, context: Context, stage: Path) -> Tables:
        """Write files under `stage` as they should lie in the results folder, and give tables."""

    @abstractmethod
    def subjects(self, context: Context) -> list[tuple[str, str]]:
        """The species and models that lose a result if the job fails."""


@dataclass(frozen=True)
class ModelJob(Job):
    """Work on one `[models.NAME]` for the species that it fits together."""

    entry: str
    group: Species

    @property
    def only_species(self) -> str:
        """Blank if the group has several."""
        return self.group[0] if len(self.group) == 1 else ""

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return [(species, self.entry) for species in self.group]

    def models_path(self, context: Context) -> str:
        """Where later jobs find the fitted variants: in one file, so that they share parts."""
        return f"{STATE}/fits/{self.key}.sympatry"

    def load(self, context: Context) -> dict[str, Model]:
        path = context.folder / self.models_path(context)
        saved = storage.load(path) if path.exists() else {}
        return (
            saved if isinstance(saved, dict) else dict.fromkeys(context.models[self.entry], saved)
        )

    def labelled(self, tables: Tables, model: str) -> Tables:
        """Tables that start with the species and the model."""
        alone, named = self.only_species, {}
        for name, table in tables.items():
            species = table["species"].fillna(alone) if "species" in table else alone
            named[name] = table = table.copy(deep=False)
            for column, values in (("model", model), ("species", species)):
                if column in table:
                    del table[column]
                table.insert(0, column, values)
        return named

    def each_variant(
        self, context: Context, fit: Callable[[Model], tuple[Model | None, Tables]]
    ) -> tuple[dict[str, Model], Tables]:
        """One variant's failure becomes a note, so that the others' results stand."""
        models: dict[str, Model] = {}
        parts = []
        for name, variant in context.models[self.entry].items():
            try:
                model, tables = fit(variant)
            except (FitError, InputError) as fault:
                parts.append(failure([(species, name) for species in self.group], fault))
            else:
                models |= {} if model is None else {name: model}
                parts.append(self.labelled(tables, name))
        return models, merged(parts)


@dataclass(frozen=True)
class FitJob(ModelJob):
    """The final fit, to all the data."""

    def run(self, context: Context, stage: Path) -> Tables:
        survey = replace(context.require_survey())  # a copy, so that its fits end with the job

        def fit(variant: Model) -> tuple[Model, Tables]:
            model = fitted(variant, survey, self.group).calibrate(survey)
            scores = training_scores(model, survey), null_scores(model, survey, model.species_)
            return model, merged([model.tables(survey), *scores, one_visit_note(model, survey)])

        models, tables = self.each_variant(context, fit)
        for name, model in models.items():
            model.save(stage / self.published_path(context, name))
        if models and len(context.models[self.entry]) > 1:
            storage.save(models, stage / self.models_path(context))
        return tables

    def published_path(self, context: Context, model: str) -> str:
        folder = context.stem(self.only_species)
        return f"models/{folder}/{context.stem(model)}.sympatry"

    def models_path(self, context: Context) -> str:
        first, *others = context.models[self.entry]
        return super().models_path(context) if others else self.published_path(context, first)


@dataclass(frozen=True)
class FoldJob(ModelJob):
    """A refit without one fold, scored on that fold. With `keep`, maps will use the refit too."""

    fold: int
    keep: bool

    def run(self, context: Context, stage: Path) -> Tables:
        held_out = HeldOutFold(context.require_survey(), context.validation, self.fold)
        models, tables = self.each_variant(context, lambda own: held_out.score(own, self.group))
        if self.keep:
            storage.save(models, stage / self.models_path(context))
        return tables


@dataclass(frozen=True)
class BootstrapJob(ModelJob):
    """A refit to records drawn with replacement. A draw that cannot be fitted is left out."""

    replicate: int

    def run(self, context: Context, stage: Path) -> Tables:
        survey = replace(context.require_survey(), bootstrap=self.replicate)
        models, _ = self.each_variant(
            context, lambda own: (fitted(own, survey, self.group).calibrate(survey), {})
        )
        storage.save(models, stage / self.models_path(context))
        return {}


@dataclass(frozen=True)
class LaterJob(Job):
    """Work that waits for a final fit, and for any of its `refits`."""

    fit: FitJob
    refits: tuple[ModelJob, ...] = field(default=(), kw_only=True)

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return self.fit.subjects(context)

    def load(self, context: Context) -> dict[str, list[Model]]:
        """Each variant that could be fitted, and then its refits."""
        fits = [job.load(context) for job in (self.fit, *self.refits)]
        return {name: [own[name] for own in fits if name in own] for name in fits[0]}


@dataclass(frozen=True)
class PredictionJob(LaterJob):
    """The tables that `ask` gets from each variant."""

    ask: Callable[[Model, Context], Tables]

    def run(self, context: Context, stage: Path) -> Tables:
        fits = self.fit.load(context).items()
        return merged([self.fit.labelled(self.ask(own, context), name) for name, own in fits])


def at_sites(model: Model, context: Context) -> Tables:
    assert context.sites is not None
    sites = context.sites.take(context.sites.ids > 0)
    parts = [
        {"predictions": pd.DataFrame({"row": sites.ids, "species": species, "value": values})}
        for species, values in model.suitability(sites).items()
    ]
    if far := geo.count_far(context.require_survey().points.km, sites.km):
        text = (
            f"{far:,} of the {len(sites):,} sites lie far from every record, so a spatial "
            "field says nothing there. Check that their coordinates have the records' units."
        )
        parts += [note(Code.SITES_FAR_AWAY, text, species) for species in model.species_]
    return merged(parts)


def on_test(model: Model, context: Context) -> Tables:
    assert context.test is not None
    return context.test.tables(model)


def in_total(model: Model, context: Context) -> Tables:
    """By region and year."""
    assert context.census is not None
    scenarios = {name: [*members.values()] for name, members in context.scenarios.items()}
    return context.census.tables(model, scenarios)


@dataclass(frozen=True)
class AnalysisJob(Job):
    name: str
    task: Task

    def run(self, context: Context, stage: Path) -> Tables:
        return self.task(context, stage)

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return [("", self.name)]


@dataclass(frozen=True)
class FollowUpJob(LaterJob):
    """An analysis of a final fit. A fit that failed has already said so."""

    name: str
    work: FitTask

    def run(self, context: Context, stage: Path) -> Tables:
        model = self.fit.load(context).get(self.work.model)
        return {} if model is None else self.work.task(model, context, stage)

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return [("", self.name)]


def failure(subjects: list[tuple[str, str]], fault: Exception) -> Tables:
    """Notes that say what failed. Their code tells the user's mistakes from hard data."""
    if isinstance(fault, FitError | InputError):
        said = note(Code.FIT_FAILED if isinstance(fault, FitError) else Code.BAD_INPUT, str(fault))
    else:
        said = note(Code.UNEXPECTED_ERROR, f"{type(fault).__name__}: {fault}")
    named = pd.DataFrame(subjects, columns=["species", "model"])
    return {"notes": named.merge(said["notes"], how="cross")}
