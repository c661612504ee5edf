"""The pieces of work that make maps from finished maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sympatry.analysis.range_change import AREAS
from sympatry.analysis.stacked_maps import Samples, Stack, overlap, write_refuges, write_richness
from sympatry.core.tables import Tables
from sympatry.study.context import Context
from sympatry.study.execution.map_jobs import PartJob
from sympatry.study.results.freshness import STATE


@dataclass(frozen=True)
class StackJob(PartJob):
    """Maps of these `kinds`, from those of one model and these `scenarios`.

    `sources` are the keys of the map sets that it waits for, and `found` their tables.
    """

    model: str
    scenarios: tuple[str, ...]
    kinds: frozenset[str]
    sources: tuple[str, ...]
    found: Mapping[str, pd.DataFrame] | None = None

    def subjects(self, context: Context) -> list[tuple[str, str]]:
        return [("", self.model)]

    def run(self, context: Context, stage: Path) -> Tables:
        if not self.found or "maps" not in self.found:
            return self.listing(context, {})
        maps, sums = (
            self.found[name].query("model == @self.model") for name in ("maps", AREAS.name)
        )
        listed = maps[["species", "scenario", "kind", "path"]].itertuples(index=False)
        views = {n: own[0] for name in self.scenarios for n, own in context.views(name).items()}

        def target(species: str, scenario: str, kind: str) -> Path:
            return stage / self.path(context, (species, self.model, scenario, kind))

        paths = {(species, at, kind): context.folder / file for species, at, kind, file in listed}
        stack = Stack(self.grid, self.window, paths, views, target, self.kinds)
        kind = context.require_survey().records.kind
        written, samples = write_richness(stack, sums, context.questions.rule, kind)
        years = {
            (species, self.model, at, kind): stack.year(at, kind)
            for species, at, kind in written + write_refuges(stack)
        }
        tables = self.listing(context, years)
        if self.window == self.grid.whole:
            return tables | self._overlap([samples])
        file = f"{STATE}/windows/{self.key}.npz"
        (stage / file).parent.mkdir(parents=True, exist_ok=True)
        np.savez(stage / file, *samples)
        return tables | {"samples": pd.DataFrame({"file": [file]})}

    def totals(self, context: Context, parts: Tables) -> Tables:
        samples = []
        for file in parts["samples"]["file"] if "samples" in parts else ():
            with np.load(context.folder / file) as saved:
                samples.append(Samples(*saved.values()))
        return self._overlap(samples)

    def _overlap(self, samples: list[Samples]) -> Tables:
        return {name: table.assign(model=self.model) for name, table in overlap(samples).items()}
