"""Reading and checking everything that a study names, before any work starts.

`Inputs` says in which order, and the modules here read one part each.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from shapely import Geometry

from sympatry.core.errors import (
    Choice,
    InputError,
    StudyError,
    listing,
    refusals_in,
    require_choice,
)
from sympatry.core.files import file_names
from sympatry.core.map_kinds import KINDS
from sympatry.data.layers.layers import Layers
from sympatry.data.outlines import read_outlines
from sympatry.data.places import PRESENT, Environment
from sympatry.data.rasters.handles import kept_open
from sympatry.data.records.records import Records
from sympatry.data.survey import Survey
from sympatry.evaluate.folds import Validation
from sympatry.models.base import Model, Species, chosen_species, require_one_source
from sympatry.models.needs import Needs
from sympatry.models.validation import fold_count
from sympatry.study.analyses import FitTask, Task
from sympatry.study.config.study_file import StudyFile
from sympatry.study.context import Context
from sympatry.study.inputs.points import read_background, read_sites, require_suitable_background
from sympatry.study.inputs.problems import Problems
from sympatry.study.inputs.questions import read_questions
from sympatry.study.inputs.records import read_sources, read_test, require_usable, survey_of
from sympatry.study.inputs.scenarios import read_scenario
from sympatry.study.reader import Reader
from sympatry.study.settings import StudySettings, parse_study


class Inputs:
    """A study with its files read, as far as its mistakes allow.

    Attributes
    ----------
    problems
        Every mistake. What rests on a faulty section is not read, so none follows from another.
    sources, layers
        As they were read, even if nothing else could be. The records that lead come first.
    groups
        For each `[models.NAME]`, the species that are fitted together.
    """

    @kept_open()
    def __init__(self, file: StudyFile, only_data: bool = False) -> None:
        self.file, self.study, self.problems = file, StudySettings(), Problems()
        self.sources: dict[str, Records] = {}
        self.layers: Layers | None = None
        self._offered: Layers | None = None  # with those that no model reads
        self.groups: dict[str, list[Species]] = {}
        self.analyses: dict[str, Mapping[str, Task | FitTask]] = {}
        self.folds = 0
        self.outlines: list[tuple[str, Geometry]] = []
        with self.problems.caught():
            self.study, self.problems[:] = parse_study(file.settings)
        study = self.study
        self.reader = Reader(file.folder, study)
        self.context = Context(study.seed, Validation(), writes_maps=study.maps.write)
        self.context.skipped_maps = frozenset(study.maps.skip)
        with self.problems.caught("validation"):
            self.context.validation = study.validation.build()
        for kind in study.maps.skip:
            with self.problems.caught("maps", key="skip"):
                require_choice("kind of map", kind, KINDS)
        self._read_data_and_models(only_data)
        if self.problems.none_in("records", "layers", "background", "validation", "models"):
            self._read_what_is_asked()
        self.problems.complete_choices(file, next(iter(self.sources), ""), self.layers)

    def require_sound(self) -> None:
        if self.problems:
            raise StudyError(self.problems)

    def _read_data_and_models(self, only_data: bool) -> None:
        study, reader, problems, context = self.study, self.reader, self.problems, self.context
        models = self._built_models() if study.records else {}
        reader.needed = partial(self._needed, models.values())
        # A study without predictors of its own has those of a model, if that could be read.
        borrows = study.layers is None and not (study.records and study.records.all_predictors)
        if study.records is not None:
            with problems.caught("records"):
                self._read_records(models.values())
        if borrows and reader.offered_layers and problems.none_in("layers"):
            study.layers = reader.offered_layers[0]
        if study.layers is not None:
            with problems.caught("layers"):
                self.layers = self._offered = reader.layers(study.layers)
                self.layers = self.layers.only(reader.needed(self.layers.names))
                self.layers.require_plausible()
        if not problems.none_in("layers", *["models"] * borrows):
            return
        present = self._present()
        if self.sources:
            with problems.caught("records"):
                each_year = Needs.of(models.values()).by_occasion
                survey = self._cleaned(present, each_year)
                context.survey = None if only_data else self._with_background(survey, each_year)
        if context.survey is not None:
            self._check_models(models, context.survey)
        if study.records is not None or self.layers is not None:
            self._read_scenarios(context.survey.environment if context.survey else present)
        if study.sites is not None and context.survey is not None:
            with problems.caught("sites"):
                context.sites = read_sites(study.sites, reader, context)
                reader.credit("sites", settings=study.sites)
        labels = [label for members in context.scenarios.values() for label in members]
        names = {*context.species, *context.variants, *context.scenarios, *labels}
        context.stems = file_names(names)

    def _built_models(self) -> dict[str, Model]:
        models, reader = {}, self.reader
        for name, section in self.study.models.items():
            with self.problems.caught("models", name), refusals_in(f"In [models.{name}]"):
                models[name] = section.build(reader)
                reader.credit("model", name, settings=[section, reader.screening])
        return models

    def _needed(self, models: Collection[Model], names: Sequence[str]) -> list[str]:
        """The layers that some model reads, so that all models are judged on the same records."""
        with suppress(InputError):  # a model's mistakes are told in their turn
            if (needed := Needs.of(models).layers(names)) and not self.study.analyses():
                return needed
        return list(names)

    def _read_records(self, models: Collection[Model]) -> None:
        study, reader = self.study, self.reader
        # A model's own column may be a layer, which is known only once the layers are open.
        wanted = Needs.of(models).columns
        if wanted and (study.layers or reader.sources or not self.problems.none_in("layers")):
            names = reader.layer_names()
            wanted = wanted - set(names) if names else frozenset()
        self.sources = read_sources(study.sources, reader, wanted, study.validation.column)
        reader.credit("records")
        label, lead = next(iter(self.sources.items()))
        study.records, reader.crs = study.sources[label], lead.crs

    def _present(self) -> Environment:
        time = self.study.layers.time if self.study.layers else None
        if time is not None and self.layers is not None:
            with self.problems.caught("layers", key="time"):
                self.layers.at(time)
        return Environment(self.layers, self.reader.sources, time=time)

    def _cleaned(self, present: Environment, each_year: bool) -> Survey:
        study, (lead, *others) = self.study, self.sources
        survey = survey_of(self.sources, study.sources, present, study.seed, each_year)
        cleaned = {label: survey.sources[label].records for label in others}
        self.sources = {lead: survey.records} | cleaned
        self.reader.other_records |= cleaned
        self.context.species = chosen_species(survey, study.sources[lead].only)
        require_usable(survey, self.context.species, study.sources[lead].file)
        return replace(survey, other_records=self.reader.other_records)

    def _with_background(self, survey: Survey, each_year: bool) -> Survey:
        study = self.study
        with self.problems.caught("background"):
            if self.problems.none_in("background"):
                background = read_background(study.background, self.reader, survey)
                survey = replace(survey, background=background)
                for own in [*map(survey.source, survey.sources)] or [survey]:
                    require_suitable_background(own)
        sections = {label: own.model_dump(exclude={"only"}) for label, own in study.sources.items()}
        settings = sections, study.seed, study.layers, study.background
        # Other models decide which layers are used and whether each year's records are, and other
        # species' records decide when the present is.
        shared = self.layers and self.layers.names, each_year, survey.environment.time
        self.reader.credit("data", settings=[settings, str(survey.raw_records.crs), *shared])
        return survey

    def _check_models(self, models: dict[str, Model], survey: Survey) -> None:
        context, problems = self.context, self.problems
        with problems.caught("records" if self.layers is None else "layers"):
            if problems.none_in("background"):
                survey.read_predictors()
        if not problems.none_in("records", "layers", "background"):
            return
        with problems.caught("validation"):
            if problems.none_in("validation"):
                self.folds = fold_count(survey, context.validation)
        with problems.caught("uncertainty", key="method"):
            has_no_folds = not self.folds and problems.none_in("validation")
            if has_no_folds and self.study.uncertainty.method == "folds":
                raise InputError(
                    'Uncertainty from folds needs validation. Use method = "bootstrap" instead.',
                    choices=[Choice("Use the bootstrap", {"method": "bootstrap"})],
                )
        for name, model in models.items():
            with problems.caught("models", name), refusals_in(f"In [models.{name}]"):
                require_one_source(model, survey)
                self.study.models[name].check(model, survey, context.species)
                self.groups[name] = model.groups(survey, context.species)
        with problems.caught("models"):
            context.models = _variants({name: models[name] for name in self.groups})

    def _read_scenarios(self, present: Environment) -> None:
        """A scenario may replace any layer that is offered, whether a model reads it or not."""
        scenarios, reader = self.context.scenarios, self.reader
        scenarios[PRESENT] = {PRESENT: present}
        reader.credit("scenario", PRESENT)
        needed = present.layers.names if present.layers else []
        if self._offered and self.layers:
            present = replace(present, layers=self._offered.on(self.layers.grid))
        for name, section in self.study.scenarios.items():
            if not section.sources or self.problems.none_in("models"):
                with self.problems.caught("scenarios", name):
                    scenarios[name] = read_scenario(name, section, present, needed, reader)
                    reader.credit("scenario", name, settings=section)

    def _read_what_is_asked(self) -> None:
        study, reader, problems, context = self.study, self.reader, self.problems, self.context
        for name, analysis in study.analyses().items():
            with problems.caught(name):
                self.analyses[name] = analysis.tasks(reader, context)
                reader.credit("analysis", name, settings=analysis)
        if (survey := context.survey) is None:
            return
        context.questions = read_questions(reader, context, self._offered, problems)
        if study.test is not None and problems.none_in("scenarios"):
            with problems.caught("test"), refusals_in("In [test]"):
                context.test = read_test(study.test, reader, context)
                reader.credit("test", settings=study.test)
        if isinstance(figures := study.report.figures, list):
            with problems.caught("report", key="figures"):
                figures[:] = map(survey.records.resolve, figures)
        with problems.caught("report", key="outlines"):
            named = study.report.outlines
            if not isinstance(named, dict):
                named = {Path(file).stem: file for file in named}
            files = {label: reader.file(file) for label, file in named.items()}
            self.outlines = read_outlines(files, survey.records.crs)
            reader.credit("outlines")


def _variants(models: dict[str, Model]) -> dict[str, dict[str, Model]]:
    named = {
        name: {
            f"{name}-{suffix}" if suffix else name: variant
            for suffix, variant in model.variants().items()
        }
        for name, model in models.items()
    }
    uses = Counter(label for variants in named.values() for label in variants)
    if clashes := [label for label, count in uses.items() if count > 1]:
        raise InputError(f"Two models would be reported as {listing(clashes)}. Rename one.")
    return named
