"""A study as jobs, each keyed by the content of all that it depends on."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sympatry.analysis.stacked_maps import bands_of
from sympatry.data.places import PRESENT
from sympatry.maps.windows import windows_for_jobs
from sympatry.models.base import Species
from sympatry.study.analyses import FitTask
from sympatry.study.context import Context
from sympatry.study.execution.jobs import (
    AnalysisJob,
    BootstrapJob,
    FitJob,
    FoldJob,
    FollowUpJob,
    Job,
    ModelJob,
    PredictionJob,
    at_sites,
    in_total,
    on_test,
)
from sympatry.study.execution.map_jobs import PartJob, ReachJob, WindowJob
from sympatry.study.execution.stack_jobs import StackJob
from sympatry.study.inputs import Inputs
from sympatry.study.results.freshness import code_digest, digest

# Refitted models multiply the cost of maps, so larger studies ask them only at a sample of cells.
AUTOMATIC_SPREAD_CELLS = 2_000_000

Part = TypeVar("Part", bound=PartJob)


@dataclass(frozen=True)
class MapSet(Generic[Part]):
    """Maps that are made together, window by window. `first` stands for every window's job."""

    first: Part
    windows: list[Window]

    @property
    def key(self) -> str:
        return self.first.key

    def jobs(self) -> list[Part]:
        if len(self.windows) == 1:
            return [self.first]
        return [
            replace(self.first, key=digest(self.key, window.flatten()), window=window)
            for window in self.windows
        ]


class Plan:
    """`fits` holds a list per species group: its final fit, then its folds and bootstrap refits."""

    def __init__(self, inputs: Inputs, checksum: Callable[[Path], str]) -> None:
        self.inputs, self.context = inputs, inputs.context
        self.digests = {
            part: digest(code_digest(), own.settings, [(at.name, checksum(at)) for at in own.files])
            for part, own in inputs.reader.origins.items()
        }
        self.uncertainty = uncertainty_method(inputs)
        self.fits: list[list[Job]] = []
        self.predictions: list[PredictionJob] = []
        self.reaches: list[ReachJob] = []
        self.maps: list[MapSet[WindowJob]] = []
        self.everything = digest(list(self.digests.values()), inputs.study.model_dump())
        self._row_digests = self._digest_rows()
        for entry, groups in inputs.groups.items():
            for group in groups:
                self._add_group(entry, group)
        self.stacks = list(self._stacks())
        self.analyses: list[Job] = [
            AnalysisJob(digest(self._analysis_digest(name), label), name, task)
            for name, tasks in inputs.analyses.items()
            for label, task in tasks.items()
            if not isinstance(task, FitTask)
        ]
        self.follow_ups = list(self._follow_ups())

    def result_keys(self) -> list[str]:
        """Of the results that the folder holds when the run is over, in the tables' order."""
        jobs: list[Job | MapSet] = [
            *(job for group in self.fits for job in group),
            *self.predictions,
            *self.reaches,
            *self.maps,
            *self.stacks,
            *self.follow_ups,
            *self.analyses,
        ]
        return [job.key for job in jobs]

    def _add_group(self, entry: str, group: Species) -> None:
        study, context = self.inputs.study, self.context
        names = [(name, context.stem(name)) for name in (*group, *context.models[entry])]
        key = digest(
            self.digests["data",],
            self.digests["model", entry],
            self._records_digest(entry, group),
            names,
        )
        fit, keep = FitJob(key, entry, group), self.uncertainty in ("folds", "sampled")
        folds: list[ModelJob] = [
            FoldJob(
                digest(key, study.validation.model_dump(), fold, keep), entry, group, fold, keep
            )
            for fold in range(self.inputs.folds)
        ]
        draws: list[ModelJob] = [
            BootstrapJob(digest(key, "bootstrap", replicate), entry, group, replicate)
            for replicate in range(study.uncertainty.replicates * (self.uncertainty == "bootstrap"))
        ]
        self.fits.append([fit, *folds, *draws])
        self.predictions += self._predictions(fit)
        self.maps += self._map_sets(fit, tuple(folds if keep else draws))

    def _predictions(self, fit: FitJob) -> Iterator[PredictionJob]:
        context, digests = self.context, self.digests
        scenarios = [digests["scenario", name] for name in context.scenarios]
        if context.sites is not None:
            yield PredictionJob(digest(fit.key, digests["sites",]), fit, at_sites)
        if context.test is not None:
            abroad = scenarios * context.test.survey.environment.elsewhere
            yield PredictionJob(digest(fit.key, digests["test",], abroad), fit, on_test)
        if context.census is not None:
            asked = self._range_digest(fit.group), digests.get(("totals",)), digests["records",]
            yield PredictionJob(digest(fit.key, asked, scenarios), fit, in_total)

    def _follow_ups(self) -> Iterator[FollowUpJob]:
        fits = [job for group in self.fits for job in group if isinstance(job, FitJob)]
        finals = {(fit.entry, species): fit for fit in fits for species in fit.group}
        for name, tasks in self.inputs.analyses.items():
            settings = self.digests["analysis", name], self.inputs.study.maps.model_dump()
            for label, task in tasks.items():
                if isinstance(task, FitTask) and (fit := finals.get((task.entry, task.species))):
                    yield FollowUpJob(digest(fit.key, settings, label), fit, name, task)

    def _map_sets(self, fit: FitJob, refits: tuple[ModelJob, ...]) -> Iterator[MapSet[WindowJob]]:
        context, reaches = self.context, {}
        sampled = self.uncertainty == "sampled"
        fits = [job.key for job in (fit, *refits)], self._range_digest(fit.group), sampled
        mapped = () if sampled else refits
        size = layer_count(context), len(fit.group) * (1 + len(mapped))
        scenarios = [(name, self.digests["scenario", name]) for name in context.scenarios]
        for grid, variants in context.grids(fit.entry).items():
            if context.questions.dispersals:
                reaches[grid] = key = digest(fits, variants, scenarios)
                windows = windows_for_jobs(grid, *size)
                self.reaches.append(ReachJob(key, fit, variants, grid, windows, refits=refits))
        for scenario, members in context.scenarios.items():
            for grid, variants in context.grids(fit.entry, scenario).items():
                names = [(name, context.stem(name)) for name in (scenario, *members)]
                reach = reaches[grid] if scenario in context.questions.dispersals else ""
                skipped = sorted(context.skipped_maps), sorted(context.unmade_maps())
                key = digest(
                    fits, names, variants, skipped, self.digests["scenario", scenario], reach
                )
                windows = windows_for_jobs(grid, *size)
                asked = key, fit, variants, scenario, reach, self.uncertainty
                job = WindowJob(*asked, refits=refits, grid=grid, window=windows[0])
                yield MapSet(job, windows)

    def _stacks(self) -> Iterator[MapSet[StackJob]]:
        """Refuges for each fit, and the maps of all species for each model, region by region."""
        kinds, sets = frozenset(self.context.stacked_maps()), defaultdict(list)
        for maps in self.maps:
            job = maps.first
            region = job.scenario if self.context.is_elsewhere(job.scenario) else PRESENT
            for model in job.variants:
                sets[model, job.grid, region, kinds - {"refuges"}, ""].append(maps)
                if region == PRESENT:
                    sets[model, job.grid, region, kinds & {"refuges"}, job.fit.key].append(maps)
        for (model, grid, _, wanted, of_one_fit), own in sets.items():
            scenarios = tuple(dict.fromkeys(maps.first.scenario for maps in own))
            sources = tuple(maps.key for maps in own)
            if wanted:
                key = digest(model, sources, sorted(wanted))
                bands = [grid.whole] if of_one_fit else bands_of(grid)
                first = StackJob(key, model, scenarios, wanted, sources, grid=grid, window=bands[0])
                yield MapSet(first, bands)

    def _range_digest(self, group: Species) -> object:
        """The range's rule rests on every valid record, whether or not the fit does."""
        found = filter(None, map(self.context.questions.rule.presences.get, group))
        places = [hashlib.sha256(own.x.tobytes() + own.y.tobytes()).hexdigest() for own in found]
        return self.digests.get(("range",)), self.digests.get(("regions",)), places

    def _digest_rows(self) -> dict[str, str]:
        """A checksum of each species' rows, so that a change to one refits that one only."""
        survey = self.context.survey
        if survey is None:
            return {}
        table, columns = survey.raw_records.table, survey.records.columns
        rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
        if len(columns.columns):
            kept = pd.util.hash_pandas_object(columns).to_numpy()
            rows = rows + kept[columns.index.get_indexer(table["row"])] * np.uint64(3)
        positions = table.groupby("species", observed=False).indices
        return {
            species: survey.records.kind + hashlib.sha256(rows[own].tobytes()).hexdigest()
            for species, own in positions.items()
        }

    def _records_digest(self, entry: str, group: Species) -> object:
        survey = self.context.require_survey()
        # Background points take their places from a target group, and their dates from any record.
        pooled = survey.records.kind == "presence" and (
            survey.background.method == "target-group" or survey.points.time is not None
        )
        if (
            pooled
            or survey.sources
            or any(model.needs().other_species for model in self.context.models[entry].values())
        ):
            return self.digests["records",]
        return [self._row_digests.get(species) for species in group]

    def _analysis_digest(self, name: str) -> str:
        used = [
            value
            for part, value in self.digests.items()
            if part[0] != "analysis" or part[1] == name
        ]
        study = self.inputs.study
        return digest(used, self.context.species, study.model_dump(include={"seed", "validation"}))


def layer_count(context: Context) -> int:
    """How many layers a window holds at once, over all scenarios."""
    shown = [own for members in context.scenarios.values() for own in members.values()]
    sets = [filter(None, [own.layers, *own.sources.values()]) for own in shown]
    return sum(max((len(layers.names) for layers in own), default=0) for own in sets)


def uncertainty_method(inputs: Inputs) -> str:
    """Which refits give the spread of maps and of range change: "folds", "bootstrap" or "none".

    With "sampled" the folds give only the latter, from a sample of the cells.
    """
    method = inputs.study.uncertainty.method
    cells = sum(
        grid.width * grid.height * len(variants) * sum(map(len, groups))
        for entry, groups in inputs.groups.items()
        for grid, variants in inputs.context.grids(entry).items()
    )
    if not cells:
        return "none"
    if method != "auto" or not inputs.folds:
        return "none" if method == "auto" else method
    if cells <= AUTOMATIC_SPREAD_CELLS:
        return "folds"
    return "sampled" if len(inputs.context.scenarios) > 1 else "none"
