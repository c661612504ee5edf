"""What `sympatry check` says: the inputs as they were understood, and what a run would take."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Self

import joblib

from sympatry.core.errors import InputError, StudyError, listing
from sympatry.core.tables import Tables
from sympatry.data.layers.layers import Layers
from sympatry.data.places import PRESENT, name_of
from sympatry.data.records.occurrences import Reading
from sympatry.data.records.records import Records, losses
from sympatry.evaluate.folds import MIN_PRESENCES
from sympatry.models.base import MIN_RECORDS
from sympatry.study.execution.estimate import Estimate, estimated
from sympatry.study.inputs import Inputs
from sympatry.study.inputs.accounts import reading_tables

RESPONSES = {
    "presence": "presence-only",
    "binary": "presence/absence",
    "count": "counts",
    "continuous": "measurements",
}


@dataclass
class Check:
    """A study's inputs as they were understood, as far as they could be read.

    Attributes
    ----------
    problems
        Every mistake and question. A study without any is ready to run.
    records, layers
        As the models will see them. `records.table` gives each row's `reason` for being left out.
    sources
        The records of each entry of `[[records]]`, or of the one `[records]`.
    tables
        How each input was read, as in the results folder.
    estimate
        What a run would take, if there are no problems.
    """

    problems: tuple[InputError, ...]
    records: Records | None
    layers: Layers | None
    tables: Tables = field(default_factory=dict)
    estimate: Estimate | None = None
    sources: list[Records] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        check = cls(
            tuple(inputs.problems), next(iter(inputs.sources.values()), None), inputs.layers
        )
        check.sources = [inputs.sources[label] for label in inputs.study.sources if inputs.sources]
        try:
            check.tables = reading_tables(inputs)
        except InputError as problem:  # a layer's values are damaged, which may be known already
            check.problems = check.problems or (problem,)
        if check.problems:
            return check
        if inputs.context.survey is not None:
            check.records, check._lines = inputs.context.accounted(), _data(inputs, check.tables)
        check._lines += [f"Analysis: {name}" for name in inputs.analyses]
        if inputs.context.survey is not None or inputs.analyses:
            check.estimate = estimated(inputs)
            check._lines += _costs(check.estimate)
        return check

    def summary(self) -> str:
        """In words. Any problems are raised, as a `StudyError`."""
        if self.problems:
            raise StudyError(self.problems)
        return "\n".join([*self._lines, "The study is ready to run."])


def _data(inputs: Inputs, tables: Tables) -> list[str]:
    context, survey = inputs.context, inputs.context.require_survey()
    records, layers = context.accounted(), survey.environment.layers
    lead, *others = [*survey.sources] or [""]
    lines = _records(lead, records)
    lines += [line for label in others for line in _records(label, context.accounted(label))]
    lines.append(f"Species: {listing(context.species)}")
    presences, *more = (
        own.used[own.used["response"] != 0]["species"].value_counts()[context.species]
        for own in (records, *map(context.accounted, others))
    )
    everywhere = sum(more, start=presences)
    for scarce, fate in (
        (everywhere < MIN_RECORDS, "too few records to fit"),
        ((everywhere >= MIN_RECORDS) & (presences < MIN_PRESENCES), "too few records to validate"),
    ):
        lines += [f"  {fate}: {listing(presences.index[scarce])}"] * bool(scarce.any())
    lines.append(f"Predictors: {listing(map(name_of, survey.predictors), 40)}")
    if "input_layers" in tables:
        lines += map(_layer, tables["input_layers"].to_dict("records"))
    if layers is not None:
        grid = layers.grid
        lines.append(f"Grid: {grid.width:,} x {grid.height:,} cells of {grid.cell_km:.3g} km")
    for (label, _), own in context.uses().items():
        if label and own.environment.layers is not None:
            grid, count = (
                own.environment.layers.grid,
                own.records.used["species"].isin(context.species).sum(),
            )
            lines.append(
                f"{label}: {count:,} records on {grid.width:,} x {grid.height:,} cells of "
                f"{grid.cell_km:.3g} km, from {listing(own.environment.layers.names, 40)}"
            )
    if (regions := context.questions.regions) is not None:
        lines.append(f"Regions: {listing(regions.names)}")
        lines += [f"  {text}" for text in regions.notes]
    if context.test is not None:
        test = context.test.survey.records
        lines.append(f"Test: {len(test.used):,} of {len(test.table):,} records used, {test.kind}")
    if scenarios := [name for name in context.scenarios if name != PRESENT]:
        lines.append(f"Scenarios: {listing(scenarios)}")
    lines.append(f"Models: {listing(context.variants)}")
    return [
        *lines,
        f"Validation: {context.validation.method}" + f", {inputs.folds} folds" * bool(inputs.folds),
    ]


def _records(label: str, records: Records) -> list[str]:
    kind = RESPONSES[records.kind]
    if records.has_visits:
        kind += f", as repeat visits to {records.used['site'].nunique():,} sites"
    name = f"Records of {label!r}" if label else "Records"
    return [
        f"{name}: {len(records.used):,} of {len(records.table):,} used, {kind}",
        *_columns(records.reading),
        *(f"  left out: {loss}" for loss in losses(records.table)),
        *([f"  {caution}"] if (caution := records.reading.unused_absences) else []),
    ]


def _columns(reading: Reading) -> list[str]:
    by_role: dict[str, list[str]] = {}
    for column, role in reading.roles.items():
        by_role.setdefault(role, []).append(column)
    unused = by_role.pop("", [])
    lines = [f"  {role}: {listing(columns)}" for role, columns in by_role.items()]
    lines += [f"  columns not used: {listing(unused)}"] * bool(unused)
    system = reading.crs.name if reading.crs else "none"
    return [*lines, f"  reference system: {system}, since {reading.crs_reason}"]


def _layer(row: Mapping[Hashable, object]) -> str:
    place = "".join(f" in {row[name]}" for name in ("layer_set", "scenario") if row[name])
    span = f"{row['minimum']:.5g} to {row['maximum']:.5g} {row['units']}".strip()
    values = f"classes {shorten(str(row['classes']), 200)}" if row["classes"] else span
    facts = values, row["dates"], row["no_data"] and f"no data at {row['no_data']}"
    return f"  {row['layer']}{place} ({row['file']}): " + "; ".join(map(str, filter(None, facts)))


def _costs(estimate: Estimate) -> list[str]:
    cores = joblib.cpu_count()
    return [
        f"Estimated time: {duration(estimate.seconds(cores))} on {cores} cores "
        f"({duration(estimate.seconds(1))} on one)",
        f"Estimated memory: {size(estimate.bytes_per_core)} per core",
        f"Estimated disk: up to {size(estimate.disk_bytes)}",
    ]


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def size(count: float) -> str:
    """Of so many bytes."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
