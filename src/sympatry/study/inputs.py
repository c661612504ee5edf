"""Reading and checking everything that a study names, before any work starts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from shapely import Geometry

from sympatry.analysis.questions import Questions, elevation_among
from sympatry.analysis.totals import Totals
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
from sympatry.data.background import Background
from sympatry.data.formats.tables import Table
from sympatry.data.formats.vectors import read_shapes
from sympatry.data.layers.layers import Layers
from sympatry.data.outlines import read_outlines
from sympatry.data.places import PRESENT, Environment, Points
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.handles import kept_open
from sympatry.data.records.cleaning import NO_DATA
from sympatry.data.records.placement import require_same_axes
from sympatry.data.records.points import read_points
from sympatry.data.records.records import Records, losses
from sympatry.data.survey import Survey
from sympatry.evaluate.folds import Validation
from sympatry.models.base import MIN_RECORDS, Model, Species, chosen_species, require_one_source
from sympatry.models.validation import fold_count
from sympatry.study.analyses import FitTask, Task
from sympatry.study.config.reader import Reader
from sympatry.study.config.scenarios import read_scenario
from sympatry.study.config.sections import PointsSection, RecordsSection
from sympatry.study.config.study_file import StudyFile
from sympatry.study.context import Context
from sympatry.study.parsing import StudySettings, parse_study
from sympatry.study.range_inputs import read_dispersals, read_regions, read_rule, read_test
from sympatry.study.record_inputs import read_sources, survey_of


@dataclass(frozen=True)
class Source:
    """Some settings, and the files that they led to: together, all that a result depends on."""

    settings: object
    files: list[Path]


class Inputs:
    """A study with its files read, as far as its mistakes allow.

    Attributes
    ----------
    problems
        Every mistake. What rests on a faulty section is not read, so none follows from another.
    records, layers
        As they were read, even if nothing else could be.
    sources
        What each part of the study was made from.
    """

    @kept_open()
    def __init__(self, file: StudyFile, only_data: bool = False) -> None:
        self._only_data = only_data
        self.file, self.study = file, StudySettings()
        self.problems: list[InputError] = []
        self.records: Records | None = None
        self.layers: Layers | None = None
        self._offered: Layers | None = None
        self.sources: dict[tuple[str, ...], Source] = {}
        self.groups: dict[str, list[Species]] = {}
        self.analyses: dict[str, Mapping[str, Task | FitTask]] = {}
        self.folds = 0
        self._sources: dict[str, Records] = {}
        self.outlines: list[tuple[str, Geometry]] = []
        with self._reading():
            self.study, self.problems = parse_study(file.settings)
        study = self.study
        declared = [own.crs for own in (study.layers, study.records) if own and own.crs]
        self.reader = Reader(file.folder, [*declared, "EPSG:4326"][0], study)
        self.context = Context(study.seed, Validation(), skipped_maps=frozenset(study.maps.skip))
        with self._reading("validation"):
            self.context.validation = study.validation.build()
        for kind in study.maps.skip:
            with self._reading("maps", key="skip"):
                require_choice("kind of map", kind, KINDS)
        self._read_data_and_models()
        if self._sound("records", "layers", "background", "validation", "models"):
            for name, analysis in study.analyses().items():
                with self._reading(name):
                    self.analyses[name] = analysis.tasks(self.reader, self.context)
                    self._note(analysis.model_dump(), "analysis", name)
            self._read_questions()
            self._read_report()
        for problem in self.problems:
            problem.choices = tuple(own for own in problem.choices if self._can_make(own, problem))

    def records_by_source(self) -> list[Records]:
        """In the study's order, and as the models will see them if they got that far."""
        if len(self.study.sources) < 2 or self.records is None:
            return list(filter(None, [self.records]))
        cleaned = self.context.survey.sources if self.context.survey else {}
        read = self._sources | {label: own.records for label, own in cleaned.items()}
        return [read[label] for label in self.study.sources]

    def require_sound(self) -> None:
        if self.problems:
            raise StudyError(self.problems)

    @contextmanager
    def _reading(self, *section: str, key: str | None = None) -> Iterator[None]:
        """Enter a refusal among the problems, and go on after the block."""
        try:
            yield
        except InputError as problem:
            problem.section, problem.key = (*section, *problem.section), problem.key or key
            # A model may have met it first, in reading the records or layers for itself.
            self.problems = [
                own
                for own in self.problems
                if own.section[:1] != ("models",) or not str(own).endswith(str(problem))
            ] + [problem]

    def _can_make(self, choice: Choice, problem: InputError) -> bool:
        """A reader offers all its options, and not every section has a key for each."""
        before, after = (self.file.settings, self.file.answered(problem, choice).settings)
        return len(parse_study(after)[1]) <= len(parse_study(before)[1])

    def _sound(self, *sections: str) -> bool:
        faulty = {(*problem.section, problem.key)[0] for problem in self.problems}
        return faulty.isdisjoint(sections)

    def _read_data_and_models(self) -> None:
        section, reader, models = self.study.records, self.reader, {}
        for name, settings in self.study.models.items() if section else ():
            with self._reading("models", name), refusals_in(f"In [models.{name}]"):
                models[name] = settings.build(reader)
                self._note([settings.model_dump(), reader.screening.model_dump()], "model", name)
        reader.needed = partial(self._needed, models.values())
        # A study without predictors of its own has those of a model, if that could be read.
        borrows = self.study.layers is None and not (section and section.all_predictors)
        if borrows and reader.offered_layers and self._sound("layers"):
            self.study = self.study.model_copy(update={"layers": reader.offered_layers[0]})
        if section is not None:
            with self._reading("records"):
                section = self._read_records(models.values())
        if self.study.layers is not None:
            with self._reading("layers"):
                self.layers = self._offered = offered = reader.layers(self.study.layers)
                self.layers = offered.only(reader.needed(offered.names))
                self.layers.require_plausible()
        if not self._sound("layers", *["models"] * borrows):
            return
        present = self._present()
        if section is not None and self.records is not None:
            with self._reading("records"):
                self._read_survey(section, present)
        if (survey := self.context.survey) is not None:
            self._check_models(models, survey)
        if section is not None or self.layers is not None:
            present = present if survey is None else survey.environment
            self._read_scenarios(present, self.layers and offered.on(self.layers.grid))
        if section is not None and survey is not None:
            self._read_sites(survey, section)
        context = self.context
        labels = chain(*context.models.values(), *context.scenarios.values())
        context.stems = file_names({*context.species, *labels, *context.scenarios})

    def _read_records(self, models: Iterable[Model]) -> RecordsSection:
        """Gives the section of the source that leads."""
        study, reader = self.study, self.reader
        # A model's own column may be a layer, which is known only once the layers are open.
        wanted = {column for model in models for column in model.needs().columns}
        if wanted and (study.layers or reader.sources or not self._sound("layers")):
            names = reader.layer_names()
            wanted = wanted - set(names) if names else set()
        self._sources = read_sources(study.sources, reader, wanted, study.validation.column)
        label, self.records = next(iter(self._sources.items()))
        self._note(None, "records")
        reader.crs = self.records.crs
        self.study = study.model_copy(update={"records": study.sources[label]})
        return study.sources[label]

    def _read_questions(self) -> None:
        study, reader, context = self.study, self.reader, self.context
        if (survey := context.survey) is None or study.records is None:
            return
        models = [model for variants in context.models.values() for model in variants.values()]

        def grids(*scenarios: str) -> list[Grid]:
            shown = [own for name in scenarios for own in context.scenarios[name].values()]
            found = {model.grid(own): None for own in shown for model in models}
            return [grid for grid in found if grid is not None and study.maps.write]

        asked: dict[str, Any] = {"dispersals": {}}
        with self._reading("range"):
            asked["rule"] = read_rule(study.range, reader, survey, grids(PRESENT))
            asked["elevation"] = elevation_among(self._offered, study.range.elevation)
            self._note(study.range.model_dump(), "range")
        if study.regions is not None and self._sound("scenarios"):
            with self._reading("regions"):
                asked["regions"] = read_regions(
                    study.regions, reader, survey, grids(*context.scenarios)
                )
                self._note(study.regions.model_dump(), "regions")
        if study.totals is not None:
            with self._reading("totals"):
                asked["totals"] = Totals(**study.totals.model_dump())
                self._note(study.totals.model_dump(), "totals")
        for name, section in study.scenarios.items() if self._sound("scenarios") else ():
            with self._reading("scenarios", name):
                asked["dispersals"] |= read_dispersals(
                    name, section, reader, context, grids(PRESENT)
                )
                self.sources["scenario", name].files.extend(reader.opened())
        context.questions = Questions(**asked)
        if study.test is not None and self._sound("scenarios"):
            with self._reading("test"), refusals_in("In [test]"):
                context.test = read_test(study.test, study.records, reader, context)
                self._note(study.test.model_dump(), "test")

    def _read_report(self) -> None:
        asked, survey = self.study.report, self.context.survey
        if survey is None:
            return
        if isinstance(asked.figures, list):
            with self._reading("report", key="figures"):
                asked.figures[:] = map(survey.records.resolve, asked.figures)
        with self._reading("report", key="outlines"):
            named = asked.outlines
            if not isinstance(named, dict):
                named = {Path(file).stem: file for file in named}
            files = {label: self.reader.file(file) for label, file in named.items()}
            self.outlines = read_outlines(files, survey.records.crs)
            self._note(None, "outlines")

    def _needed(self, models: Iterable[Model], names: Sequence[str]) -> list[str]:
        """The layers that some model reads, so that all models are judged on the same records."""
        with suppress(InputError):  # a model's mistakes are told in their turn
            needed = {name for model in models for name in model.needs().layers(names)}
            if needed and not self.study.analyses():
                return [name for name in names if name in needed]
        return list(names)

    def _present(self) -> Environment:
        time = self.study.layers.time if self.study.layers else None
        if time is not None and self.layers is not None:
            with self._reading("layers", key="time"):
                self.layers.at(time)
        return Environment(self.layers, self.reader.sources, time=time)

    def _read_survey(self, section: RecordsSection, present: Environment) -> None:
        study, context = self.study, self.context
        survey = survey_of(self._sources, study.sources, present, study.seed)
        self.records = survey.records
        for label, own in list(survey.sources.items())[1:]:
            self.reader.other_records[label] = own.records
        context.species = chosen_species(survey, section.only)
        _require_usable(survey, context.species, section.file)
        if self._only_data:
            return
        survey = replace(survey, other_records=self.reader.other_records)
        with self._reading("background"):
            if self._sound("background"):
                survey = replace(survey, background=self._background(survey, section))
                for own in [*map(survey.source, survey.sources)] or [survey]:
                    _require_suitable_background(own)
        settings = study.model_dump(include={"seed", "layers", "background"})
        # Other models decide which layers are used, and other species' records when the present is.
        found = (
            str(survey.raw_records.crs),
            self.layers and self.layers.names,
            survey.environment.time,
        )
        sections = {label: own.model_dump(exclude={"only"}) for label, own in study.sources.items()}
        self._note([sections, settings, found], "data")
        context.survey = survey

    def _check_models(self, models: dict[str, Model], survey: Survey) -> None:
        context = self.context
        with self._reading("records" if self.layers is None else "layers"):
            if self._sound("background"):
                survey.read_predictors()
        if not self._sound("records", "layers", "background"):
            return
        with self._reading("validation"):
            self.folds = fold_count(survey, context.validation) if self._sound("validation") else 0
        if (
            self.study.uncertainty.method == "folds"
            and not self.folds
            and self._sound("validation")
        ):
            self.problems.append(
                InputError(
                    'Uncertainty from folds needs validation. Use method = "bootstrap" instead.',
                    section=("uncertainty",),
                    key="method",
                    choices=[Choice("Use the bootstrap", {"method": "bootstrap"})],
                )
            )
        for name, model in models.items():
            with self._reading("models", name), refusals_in(f"In [models.{name}]"):
                require_one_source(model, survey)
                self.study.models[name].check(model, survey, context.species)
                self.groups[name] = model.groups(survey, context.species)
        with self._reading("models"):
            context.models = _variants({name: models[name] for name in self.groups})

    def _read_sites(self, survey: Survey, records: RecordsSection) -> None:
        if (section := self.study.sites) is not None:
            with self._reading("sites"):
                table, crs = self._points(section, survey, records), survey.records.crs
                self.context.sites = Points(
                    table["x"],
                    table["y"],
                    crs,
                    survey.environment,
                    table["time"],
                    table,
                    table.index,
                )
                self._note(section.model_dump(), "sites")
                models = [own for entry in self.context.models.values() for own in entry.values()]
                wanted = {name for model in models for name in model.needs().columns}
                if lacking := sorted(wanted.intersection(survey.records.columns) - set(table)):
                    self.reader.notes.append(
                        f"The sites have no column {listing(lacking)}, so they are predicted as a "
                        "map is: per unit of an offset or per trial, and for an average group."
                    )

    def _background(self, survey: Survey, records: RecordsSection) -> Background:
        section, reader, crs = self.study.background, self.reader, survey.records.crs
        if section.bias and survey.environment.layers is None:
            raise InputError("A bias layer needs [layers] to draw background points from.")
        points = self._points(section, survey, records) if section.file else None
        if points is not None:
            used, background = (t[["x", "y"]].to_numpy() for t in (survey.records.used, points))
            require_same_axes(used, background, str(section.file), points.attrs["place"])
        return Background(
            section.method,
            section.size,
            bias=reader.rasters([section.bias], crs) if section.bias else None,
            within=shapely.union_all(read_shapes(reader.file(section.within), crs))
            if section.within
            else None,
            buffer_km=section.buffer_km,
            points=points,
        )

    def _points(
        self, section: PointsSection, survey: Survey, records: RecordsSection
    ) -> pd.DataFrame:
        """Further places, read like the records unless their section says otherwise."""
        path = self.reader.file(section.file, "file")
        columns = section.model_dump(
            include={"x", "y", "time", "day_first", "sheet", "decimal"}, exclude_none=True
        )
        headings = {heading.casefold() for heading in Table(path, section.sheet).header}
        theirs = records.model_dump(include={"x", "y", "time"}, exclude_none=True)
        columns = {k: name for k, name in theirs.items() if name.casefold() in headings} | columns
        # A model's offsets, trials and groups were kept with the records, and may be here too.
        kept = [each.records.columns for each in (survey, *survey.sources.values())]
        own = [name for columns in kept for name in columns if name.casefold() in headings]
        columns.setdefault("day_first", records.day_first)
        return read_points(
            path,
            crs=section.crs or records.crs,
            to_crs=survey.records.crs,
            layers=survey.environment.layers,
            like=survey.records.columns,
            keep=dict.fromkeys([*records.all_predictors, *own]),
            categorical=records.categorical,
            **columns,
        )

    def _read_scenarios(self, present: Environment, offered: Layers | None) -> None:
        """A scenario may replace any layer that is `offered`, whether a model reads it or not."""
        self.context.scenarios[PRESENT] = {PRESENT: present}
        self._note(None, "scenario", PRESENT)
        needed = present.layers.names if present.layers else []
        for name, section in self.study.scenarios.items():
            if not section.sources or self._sound("models"):
                with self._reading("scenarios", name):
                    members = read_scenario(
                        name, section, replace(present, layers=offered), needed, self.reader
                    )
                    self.context.scenarios[name] = members
                    self._note(section.model_dump(), "scenario", name)

    def _note(self, settings: object, *part: str) -> None:
        self.sources[part] = Source([settings, self.reader.consulted()], self.reader.opened())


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


def _require_usable(survey: Survey, species: list[str], file: str) -> None:
    records: Records = survey.records
    if any(len(records.of(name)) >= MIN_RECORDS for name in species):
        return
    own = records.table[records.table["species"].isin(species) | records.table["species"].isna()]
    lost = "; ".join(losses(own))
    raise InputError(
        f"No species in {file} has the {MIN_RECORDS} usable records that a model needs: "
        f"{(own['reason'] == '').sum()} of {len(own):,} can be used"
        + (f". Left out: {lost}." if lost else ".")
        + (_most_lacking(survey) if (own["reason"] == NO_DATA).any() else "")
    )


def _most_lacking(survey: Survey) -> str:
    if survey.environment.layers is None:
        return ""
    lost = survey.environment.layers.coverage().set_index("layer")["cells_lost"]
    return f" The layer {lost.idxmax()!r} lacks the most cells." if lost.any() else ""


def _require_suitable_background(survey: Survey) -> None:
    if survey.records.kind != "presence":
        return
    if survey.background.method == "random":
        survey.random_background()
    elif survey.records.used["species"].nunique() < 2:
        raise InputError(
            "A target-group background is made of other species' records, and the file holds only "
            'one species. Add the others, or use method = "random".'
        )
