"""What every task of a run is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import get_ident

import numpy as np
from rasterio.windows import Window

from sympatry.analysis.independent_test import IndependentTest
from sympatry.analysis.questions import Questions, stacked_kinds
from sympatry.analysis.stacked_maps import SOURCES
from sympatry.analysis.totals import Census
from sympatry.core.files import file_name
from sympatry.data.places import PRESENT, Cells, Environment, Points
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.records import Records
from sympatry.data.survey import Survey
from sympatry.evaluate.folds import Validation
from sympatry.models import Model
from sympatry.models.needs import Needs
from sympatry.study.results.freshness import STATE


@dataclass
class OpenWindow:
    """What a thread keeps while it maps one window: its cells, and the last fit that it loaded."""

    place: tuple[Grid, Window]
    cells: dict[tuple[str, bool], Cells] = field(default_factory=dict)
    fit: str = ""
    models: dict[str, list[Model]] = field(default_factory=dict)


@dataclass
class Context:
    """The study's data and settings, sent once to each worker.

    Attributes
    ----------
    survey
        None if the study has analyses only.
    species
        Those to model.
    models
        For each `[models.NAME]`, its variants under their full names.
    scenarios
        For each scenario, the present among them, its one or more environments by name.
    questions, test
        What is asked of the maps, and the survey that every model is scored on.
    stems
        The file name of each species, model and scenario.
    folder
        The results folder, where earlier tasks' files are.
    threads
        For an analysis that is one long task. None is every core.
    """

    seed: int
    validation: Validation
    survey: Survey | None = None
    species: list[str] = field(default_factory=list)
    models: dict[str, dict[str, Model]] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Environment]] = field(default_factory=dict)
    sites: Points | None = None
    questions: Questions = field(default_factory=Questions)
    test: IndependentTest | None = None
    writes_maps: bool = True
    skipped_maps: frozenset[str] = frozenset()
    stems: dict[str, str] = field(default_factory=dict)
    folder: Path = Path()
    threads: int | None = None
    _open: dict[int, OpenWindow] = field(default_factory=dict)

    def open_window(self, grid: Grid, window: Window) -> OpenWindow:
        last = self._open.get(get_ident())
        if last is None or last.place != (grid, window):
            last = self._open[get_ident()] = OpenWindow((grid, window))
        return last

    def close_windows(self) -> None:
        self._open.clear()

    @property
    def variants(self) -> dict[str, Model]:
        """Every model that is fitted, by its full name."""
        return {name: model for own in self.models.values() for name, model in own.items()}

    @cached_property
    def census(self) -> Census | None:
        return self.questions.census(self.require_survey().records, self.seed)

    @property
    def validation_method(self) -> str:
        """Records without coordinates cannot be held out by place."""
        unplaced = self.survey is not None and not self.survey.records.has_coordinates
        spatial = self.validation.method in ("blocks", "kmeans")
        return "random" if unplaced and spatial else self.validation.method

    def stem(self, name: str) -> str:
        return self.stems.get(name) or (file_name(name) if name else "all.species")

    def map_path(self, species: str, model: str, scenario: str, kind: str) -> str:
        """A map that is skipped, but that others are made from, is kept out of sight."""
        name = ".".join(map(self.stem, (model, scenario, kind)))
        hidden = kind in self.skipped_maps
        return (
            f"{STATE}/windows/{self.stem(species)}.{name}.tif"
            if hidden
            else f"maps/{self.stem(species)}/{name}.tif"
        )

    def views(self, scenario: str) -> dict[str, list[Environment]]:
        """Each of a scenario's climate models alone and, by the scenario's name, all of them."""
        members = self.scenarios[scenario]
        return {name: [own] for name, own in members.items()} | {scenario: [*members.values()]}

    def is_elsewhere(self, scenario: str) -> bool:
        return next(iter(self.scenarios[scenario].values())).elsewhere

    def grids(self, entry: str, scenario: str = PRESENT) -> dict[Grid, tuple[str, ...]]:
        """A model's variants, by the grid of their maps."""
        grids: dict[Grid, tuple[str, ...]] = {}
        region = scenario if self.is_elsewhere(scenario) else PRESENT
        environment = next(iter(self.scenarios[region].values()))
        for name, variant in self.models[entry].items():
            if self.writes_maps and (grid := variant.grid(environment)) is not None:
                grids[grid] = (*grids.get(grid, ()), name)
        return grids

    def stacked_maps(self) -> set[str]:
        """The kinds of map that are made from the models' finished maps."""
        at_home = [
            name for name in self.scenarios if name != PRESENT and not self.is_elsewhere(name)
        ]
        futures = sum(len(self.scenarios[name]) for name in at_home)
        return stacked_kinds(len(self.species), futures, self.skipped_maps)

    def unmade_maps(self) -> set[str]:
        """The kinds that a window leaves out: those that come later, and those that none needs."""
        needed = {source for kind in self.stacked_maps() for source in SOURCES[kind]}
        return {*self.skipped_maps, *SOURCES} - needed

    def uses(self) -> dict[tuple[str, str | None], Survey]:
        """The cleaned data that the models learn from. See `Needs.surveys`."""
        surveys = Needs.of(self.variants.values()).surveys
        return {key: make(self.require_survey()) for key, make in surveys.items()}

    def accounted(self, name: str | None = None) -> Records:
        """The study's records, or other ones. A row is used if any model, at any level, uses it."""
        survey = self.require_survey()
        records = survey.records if name is None else survey.other_records[name]
        reasons = [
            own.records.table["reason"] for (_, at), own in self.uses().items() if at == name
        ]
        if not reasons:
            return records
        used = np.logical_or.reduce([reason == "" for reason in reasons])
        return replace(records, table=records.table.assign(reason=reasons[0].mask(used, "")))

    def require_survey(self) -> Survey:
        assert self.survey is not None
        return self.survey
