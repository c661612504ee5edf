"""The pieces of work that make maps: windows, and the joining of windows."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from rasterio.windows import Window

from sympatry.core.map_kinds import base_kind_of, codes_of
from sympatry.core.tables import Tables, merged
from sympatry.data.geotiff import join_maps
from sympatry.data.places import PRESENT, Cells, Environment
from sympatry.data.rasters.grid import Grid
from sympatry.maps.dispersal import Reach, Spread
from sympatry.maps.outputs import map_writer
from sympatry.maps.projection import Projection
from sympatry.models.base import Model
from sympatry.study.context import Context, OpenWindow
from sympatry.study.execution.jobs import Job, LaterJob
from sympatry.study.results.freshness import STATE, digest

Subject = tuple[str, str, str, str]  # species, model, scenario and kind
_MAP_COLUMNS = ["species", "model", "scenario", "kind", "base_kind", "year", "path"]


@dataclass(frozen=True)
class ReachJob(LaterJob):
    """Where the species of one fit can get to in each scenario, before any window is mapped."""

    variants: tuple[str, ...]
    grid: Grid
    windows: list[Window]

    def run(self, context: Context, stage: Path) -> Tables:
        fits, questions = self.load(context), context.questions
        views = {n: own for name in context.scenarios for n, own in context.views(name).items()}
        spread = Spread(questions.dispersals, views, questions.rule, self.grid, self.windows)
        for name in filter(fits.__contains__, self.variants):
            reaches = reaches_of(context, stage, self.key, name)
            for replicate, model in enumerate(fits[name]):
                spread.write(model, replicate, reaches)
        return {}


def reaches_of(context: Context, folder: Path, key: str, variant: str) -> dict[str, Reach]:
    return {
        label: Reach(folder / STATE / "windows" / digest(key, variant, label))
        for label in context.questions.dispersals
    }


@dataclass(frozen=True, kw_only=True)
class PartJob(Job):
    """Work on one window of some maps. If there are several, a `JoinJob` puts them together."""

    grid: Grid
    window: Window

    @abstractmethod
    def totals(self, context: Context, parts: Tables) -> Tables:
        """The whole maps' tables, from those of all their windows."""

    def path(self, context: Context, subject: Subject) -> str:
        if self.window == self.grid.whole:
            return context.map_path(*subject)
        return f"{STATE}/windows/{digest(self.key, subject)}.tif"

    def listing(self, context: Context, years: Mapping[Subject, int | None]) -> Tables:
        """The table of the maps that it has written."""
        rows = [
            (*own[:3], str(own[3]), base_kind_of(own[3]), year or "", self.path(context, own))
            for own, year in years.items()
        ]
        return {"maps": pd.DataFrame(rows, columns=_MAP_COLUMNS)}


@dataclass(frozen=True)
class WindowJob(LaterJob, PartJob):
    """One window of one scenario's maps, for the variants that share a grid.

    The jobs of a batch share a window, so its layers are read once for all their species.
    """

    variants: tuple[str, ...]
    scenario: str
    reach: str  # the key of its `ReachJob`, if dispersal is limited
    uncertainty: str

    def run(self, context: Context, stage: Path) -> Tables:
        years, sums = {}, []
        for name, label, projection in self._projections(context):
            grid, year = projection.cells.grid, projection.cells.environment.year
            for (species, kind), values in projection.maps.items():
                path = self.path(context, (species, name, label, kind))
                with map_writer(stage / path, grid, kind, [kind], year, [codes_of(kind)]) as writer:
                    writer.write(None, values)
                years[species, name, label, kind] = year
            sums.append(
                {
                    own.name: own.window(projection, model=name, scenario=label)
                    for own in context.questions.reducers()
                }
            )
        return self.listing(context, years) | merged(sums)

    def totals(self, context: Context, parts: Tables) -> Tables:
        reducers = context.questions.reducers()
        return {own.name: own.total(parts[own.name]) for own in reducers if own.name in parts}

    def _projections(self, context: Context) -> Iterator[tuple[str, str, Projection]]:
        """Each variant under each climate model alone and, by the scenario's name, under all."""
        shared = context.open_window(self.grid, self.window)
        fits = self._models(context, shared)
        views = {
            label: [self._cells(own, shared) for own in members]
            for label, members in context.views(self.scenario).items()
        }
        # A change is measured like with like: with spatial fields on both dates, or on neither.
        keep_field = views[self.scenario][0].environment.keep_field
        alone = self.scenario == PRESENT or context.is_elsewhere(self.scenario)
        present = replace(context.scenarios[PRESENT][PRESENT], keep_field=keep_field)
        baseline = None if alone else self._cells(present, shared)
        bootstrapped, sampled = self.uncertainty == "bootstrap", self.uncertainty == "sampled"
        for name in filter(fits.__contains__, self.variants):
            model, *refits = fits[name]
            reaches = reaches_of(context, context.folder, self.reach, name)
            settings = bootstrapped, context.unmade_maps(), context.questions.rule
            for label, cells in views.items():
                asked = reaches.get(label), sampled
                yield name, label, Projection(model, cells, baseline, refits, *settings, *asked)
        for own in views[self.scenario] if baseline is not None else ():
            own.memo.clear()

    def _models(self, context: Context, shared: OpenWindow) -> dict[str, list[Model]]:
        if shared.fit != self.fit.key:
            for cells in shared.cells.values():
                cells.memo.clear()
            shared.models = self.load(context)
            shared.fit = self.fit.key
        return shared.models

    def _cells(self, environment: Environment, shared: OpenWindow) -> Cells:
        key = environment.scenario, environment.keep_field
        return shared.cells.setdefault(key, Cells(self.grid, environment, self.window))


@dataclass(frozen=True)
class JoinJob(Job):
    """Whole maps from their windows' files and tables."""

    first: PartJob
    windows: tuple[tuple[Window, Tables], ...]

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return self.first.subjects(context)

    def run(self, context: Context, stage: Path) -> Tables:
        parts: dict[tuple[str, ...], list[tuple[Window, Path]]] = {}
        for window, tables in self.windows:
            for *subject, path in tables["maps"].itertuples(index=False):
                parts.setdefault(tuple(subject), []).append((window, context.folder / path))
        listed = [(*subject, context.map_path(*subject[:4])) for subject in parts]
        for files, (*_, path) in zip(parts.values(), listed, strict=True):
            join_maps(files, stage / path, self.first.grid)
        totals = self.first.totals(context, merged([tables for _, tables in self.windows]))
        return {"maps": pd.DataFrame(listed, columns=_MAP_COLUMNS)} | totals
