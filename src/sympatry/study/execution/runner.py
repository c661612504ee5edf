"""A run: fit, map and report, skipping whatever the results folder already holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from sympatry.core.errors import InputError
from sympatry.core.garbage import uncollected
from sympatry.core.notes import Code
from sympatry.core.tables import Tables, merged
from sympatry.study.events import Outcome, Progress
from sympatry.study.execution.executor import Executor
from sympatry.study.execution.jobs import Job, LaterJob
from sympatry.study.execution.map_jobs import JoinJob, WindowJob
from sympatry.study.execution.outputs import failures_of, write_outputs
from sympatry.study.execution.plan import MapSet, Plan
from sympatry.study.execution.stack_jobs import StackJob
from sympatry.study.execution.worker import lost_batch, run_batch
from sympatry.study.inputs import Inputs
from sympatry.study.inputs.accounts import input_tables, unused_absences
from sympatry.study.results import freshness
from sympatry.study.results.folder import ResultsFolder, locked
from sympatry.study.results.staging import Result, staged

Keyed = TypeVar("Keyed", bound=Job | MapSet)

BATCHES_PER_WORKER = 8
MAX_JOBS_PER_BATCH = 250
WINDOWS_PER_WAVE = 50_000
_UNSETTLED = "unsettled"  # a key that no plan asks for


def run_study(inputs: Inputs, out: Path, jobs: int | None, executor: Executor) -> Outcome:
    executor.context = context = inputs.context
    context.folder, context.threads = out, jobs
    for text in unused_absences(inputs):
        executor.monitor.notify(text)
    with threadpool_limits(1), locked(out, inputs.file.path, executor.monitor) as folder:
        return Run(inputs, executor, folder).complete()


class Run:
    def __init__(self, inputs: Inputs, executor: Executor, folder: ResultsFolder) -> None:
        self.inputs, self.executor, self.folder = inputs, executor, folder
        self.monitor, self.watch, self.computed = executor.monitor, inputs.reader.watch, 0
        self._of_inputs: Tables | None = None

    def complete(self) -> Outcome:
        folder = self.folder
        folder.require_free(["report.html", "run.json", "tables/records.csv", "tables/metrics.csv"])
        plan = Plan(self.inputs, folder.checksums.of)
        self.watch.require_untouched()
        keys = plan.result_keys()
        folder.reuse(keys)
        if all(key in folder.results for key in keys):
            folder.reuse([plan.everything])
        folder.reuse(
            job.key
            for maps in self._missing(plan.maps)
            if len(maps.windows) > 1
            for job in maps.jobs()
        )
        reused = len(folder.results)
        folder.checksums.save()
        self._fit(plan)
        self._map(plan)
        results = [folder.results[key] for key in keys if key in folder.results]
        tables = merged([result.tables for result in results])
        if plan.everything not in folder.results:
            tables = merged(
                [tables, self._report(plan, tables, all(own.settled for own in results))]
            )
        folder.sweep()
        folder.checksums.save()
        outcome = Outcome(folder.path, failures_of(tables), self.computed, reused)
        if all(result.settled for result in folder.results.values()):
            again = replace(outcome, computed=0, reused=len(folder.results))
            freshness.stamp(self.inputs.file, self.watch, folder.visible_files(), again)
        return outcome

    def _fit(self, plan: Plan) -> None:
        groups = [self._missing(group) for group in plan.fits]
        # The last groups are shared out job by job, so that the workers end together.
        workers = self.executor.workers
        whole = len(groups) - workers if len(groups) >= BATCHES_PER_WORKER * workers else 0
        batches = groups[:whole] + [[job] for group in groups[whole:] for job in group]
        self._run("Fitting", [[job] for job in self._missing(plan.analyses)] + batches)
        firsts = [
            self.folder.results[job.key]
            for job in (*(group[0] for group in plan.fits), *plan.analyses)
        ]
        if firsts and all(map(_is_bad_input, firsts)):
            raise InputError(firsts[0].tables["notes"]["text"].iloc[0])
        for name, jobs in (
            ("Predicting", plan.predictions),
            ("Examining", plan.follow_ups),
            ("Spreading", plan.reaches),
        ):
            self._run(name, [[job] for job in self._missing(jobs) if self._is_ready(job)])

    def _map(self, plan: Plan) -> None:
        sets = [
            maps
            for maps in self._missing(plan.maps)
            if self._is_ready(maps.first)
            and (not maps.first.reach or self.folder.results[maps.first.reach].files)
        ]
        for wave in _waves(sets):
            windows = self._missing(job for maps in wave for job in maps.jobs())
            self._run("Mapping", self._by_window(windows))
            self._join(wave)
        plan.context.close_windows()
        self._stack(self._missing(plan.stacks))

    def _stack(self, sets: list[MapSet[StackJob]]) -> None:
        """While any fault may yet pass, a species may be missing, so these maps are not kept."""
        results, ready = self.folder.results, []
        settled = all(result.settled for result in results.values())
        for maps in sets:
            parts = [results[key].tables for key in maps.first.sources if key in results]
            found = merged([{n: own[n] for n in ("maps", "sums") if n in own} for own in parts])
            first = replace(maps.first, key=maps.key + _UNSETTLED * (not settled), found=found)
            ready.append(replace(maps, first=first))
        self._run("Stacking", [[job] for maps in ready for job in maps.jobs()])
        self._join(ready)
        for maps, own in zip(sets, ready, strict=True) if not settled else ():
            results[maps.key] = replace(results.pop(own.key), key=maps.key, settled=False)

    def _join(self, sets: Sequence[MapSet]) -> None:
        joins, consumed = [], {}
        for maps in (own for own in sets if len(own.windows) > 1):
            consumed[maps.key] = keys = [job.key for job in maps.jobs()]
            parts = [self.folder.results[key].tables for key in keys]
            if failed := [tables for tables in parts if "maps" not in tables]:
                self.folder.publish(Result(maps.key, failed[0], settled=False))
            else:
                windows = tuple(zip(maps.windows, parts, strict=True))
                joins.append([JoinJob(maps.key, maps.first, windows)])
        self._run("Joining", joins, consumed)

    def _by_window(self, jobs: Iterable[WindowJob]) -> list[list[WindowJob]]:
        """A batch per window, divided only where workers would otherwise stand idle."""
        windows = defaultdict(list)
        for job in jobs:
            windows[job.grid, job.window].append(job)
        workers = self.executor.workers
        shares = -(-BATCHES_PER_WORKER * workers // max(len(windows), 1)) if workers > 1 else 1
        batches = []
        for own in windows.values():
            size = min(-(-len(own) // shares), MAX_JOBS_PER_BATCH)
            batches += [own[at : at + size] for at in range(0, len(own), size)]
        return batches

    def _input_tables(self) -> Tables:
        """With the report's libraries, they are best got while other processes have work."""
        if self._of_inputs is None:
            with uncollected():
                import_module("sympatry.report")
            self._of_inputs = input_tables(self.inputs)
        return self._of_inputs

    def _report(self, plan: Plan, tables: Tables, settled: bool) -> Tables:
        """Gives notes only if the page could not be made. The next run then tries again."""
        with self.monitor.phase("Reporting"):
            result = staged(
                self.folder.path,
                plan.everything if settled else _UNSETTLED,
                lambda stage: write_outputs(
                    plan,
                    tables,
                    self._input_tables(),
                    stage,
                    self.monitor.seconds,
                    self.folder.checksums.of,
                    self.executor.map,
                ),
            )
            if result.tables:
                result.key, result.settled = _UNSETTLED, False
            self.watch.require_untouched()
            self.folder.publish(result)
        return result.tables

    def _run(
        self,
        name: str,
        batches: Sequence[Sequence[Job]],
        consumed: dict[str, list[str]] | None = None,
    ) -> None:
        """Run and publish. `consumed` gives, by key, the results that are then not needed."""
        batches = [batch for batch in batches if batch]
        if not batches:
            return
        before, total = self.computed, sum(map(len, batches))
        with self.monitor.phase(name, total):
            for results in self.executor.each(run_batch, batches, lost_batch):
                self.watch.require_untouched()  # workers read the layers as they go
                for result in results:
                    self.folder.publish(result)
                    for key in (consumed or {}).get(result.key, ()):
                        self.folder.discard(key)
                self.computed += len(results)
                self.monitor.listener(Progress(name, self.computed - before, total))
                if 1 < self.executor.workers < before + total - self.computed:
                    self._input_tables()

    def _missing(self, jobs: Iterable[Keyed]) -> list[Keyed]:
        return [job for job in jobs if job.key not in self.folder.results]

    def _is_ready(self, job: LaterJob) -> bool:
        fits = [self.folder.results[own.key] for own in (job.fit, *job.refits)]
        return bool(fits[0].files) and all(own.settled for own in fits)


def _waves(sets: list[MapSet[WindowJob]]) -> Iterator[list[MapSet[WindowJob]]]:
    """Whole fits, few enough that their windows' results fit in memory until they are joined."""
    wave: list[MapSet[WindowJob]] = []
    windows = 0
    for _, of_fit in groupby(sets, lambda maps: maps.first.fit.key):
        if windows >= WINDOWS_PER_WAVE:
            yield wave
            wave, windows = [], 0
        for maps in of_fit:
            wave.append(maps)
            windows += len(maps.windows)
    yield wave


def _is_bad_input(result: Result) -> bool:
    notes = result.tables.get("notes")
    return not result.files and notes is not None and set(notes["code"]) == {Code.BAD_INPUT}
