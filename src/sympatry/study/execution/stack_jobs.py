"""The pieces of work that make maps from finished maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sympatry.analysis.range_change import AREAS
from sympatry.analysis.stacked_maps import Stack, write_refuges, write_richness
from sympatry.core.tables import Tables
from sympatry.data.rasters.grid import Grid
from sympatry.study.context import Context
from sympatry.study.execution.jobs import Job, Shared
from sympatry.study.execution.map_jobs import MAP_KEYS


@dataclass(frozen=True)
class StackJob(Job):
    """Maps of these `kinds`, from those of one model and these `scenarios`.

    `sources` are the keys of the map sets that it waits for, and `found` their tables.
    """

    model: str
    grid: Grid
    scenarios: tuple[str, ...]
    kinds: frozenset[str]
    sources: tuple[str, ...]
    found: Mapping[str, pd.DataFrame] | None = None

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return [("", self.model)]

    def run(self, context: Context, stage: Path, shared: Shared) -> Tables:
        if not self.found or "maps" not in self.found:
            return {}
        maps, sums = (
            self.found[name].query("model == @self.model") for name in ("maps", AREAS.name)
        )
        listed = maps[["species", "scenario", "kind", "path"]].itertuples(index=False)
        views = {n: own[0] for name in self.scenarios for n, own in context.views(name).items()}

        def path(species: str, scenario: str, kind: str) -> str:
            return context.map_path(species, self.model, scenario, kind)

        paths = {(species, at, kind): context.folder / file for species, at, kind, file in listed}
        stack = Stack(self.grid, paths, views, lambda *subject: stage / path(*subject), self.kinds)
        kind = context.require_survey().records.kind
        written, tables = write_richness(stack, sums, context.questions.rule, kind)
        rows = [
            (
                species,
                self.model,
                at,
                kind,
                kind,
                stack.year(at, kind) or "",
                path(species, at, kind),
            )
            for species, at, kind in written + write_refuges(stack)
        ]
        tables = {name: table.assign(model=self.model) for name, table in tables.items()}
        return tables | {"maps": pd.DataFrame(rows, columns=[*MAP_KEYS, "path"])}
