"""The tables, `run.json` and the report, from every job's results."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd

from sympatry.analysis.independent_test import shared_sites
from sympatry.analysis.niche_overlap import niche_overlap
from sympatry.core.files import write_csv
from sympatry.core.notes import Code, note
from sympatry.core.tables import TABLES, Tables, as_declared, merged
from sympatry.data.records.records import losses
from sympatry.models.validation import summarised
from sympatry.study.events import Cancelled
from sympatry.study.execution.jobs import failure
from sympatry.study.execution.plan import Plan
from sympatry.study.execution.run_facts import run_facts
from sympatry.study.inputs.accounts import fates, record_tables


def write_outputs(
    plan: Plan,
    collected: Tables,
    of_inputs: Tables,
    stage: Path,
    seconds: dict[str, float],
    checksum: Callable[[Path], str],
    parallel_map: Callable[..., Iterable[object]],
) -> Tables:
    from sympatry.report import Results, write_report

    tables = _finished(plan, collected, of_inputs)
    for name, table in tables.items():
        write_csv(table, stage / "tables" / f"{name}.csv")
    run = run_facts(plan, seconds, checksum)
    (stage / "run.json").write_text(json.dumps(run, indent=2, default=str), encoding="utf-8")
    # The report is drafted in the stage, and reads the maps where they were published.
    maps = tables["maps"].assign(
        path=[str(plan.context.folder / path) for path in tables["maps"]["path"]]
    )
    try:
        write_report(Results(stage, tables | {"maps": maps}, run), map=parallel_map)
    except (OSError, Cancelled):
        raise
    except Exception as fault:  # the tables must not be lost with the page
        return failure([("", "the report")], fault)
    return {}


def failures_of(tables: Tables) -> list[str]:
    notes = _declared_notes(tables)
    failed = notes.loc[notes["level"] == "failure", ["species", "model", "text"]].drop_duplicates(
        ["species", "model"]
    )
    return [
        f"{', '.join(filter(None, subject))}: {text}"
        for *subject, text in failed.itertuples(index=False)
    ]


def _finished(plan: Plan, collected: Tables, of_inputs: Tables) -> Tables:
    tables = merged(
        [
            summarised(collected, ["species", "model"]),
            record_tables(plan.context, collected.get("left_out")),
            of_inputs,
        ]
    )
    context = plan.context
    sums = {
        own.name: tables.pop(own.name) for own in context.questions.reducers() if own.name in tables
    }
    tables = merged([tables, *_range_tables(plan, sums)])
    if "maps" in tables:
        tables["maps"] = tables["maps"][~tables["maps"]["base_kind"].isin(context.skipped_maps)]
    tables.pop("fold_curves", None)
    tables["notes"] = _distinct(_declared_notes(tables))
    if "held_out" in tables:
        tables["held_out"] = tables["held_out"].sort_values(
            ["species", "model", "row"], ignore_index=True
        )
    empty = {name: pd.DataFrame() for name, declared in TABLES.items() if declared.always}
    return {name: as_declared(name, table) for name, table in (empty | tables).items()}


def _range_tables(plan: Plan, sums: Tables) -> Iterator[Tables]:
    context = plan.context
    if (survey := context.survey) is None:
        return
    grids = {
        name: grid
        for entry in context.models
        for grid, names in context.grids(entry).items()
        for name in names
    }
    yield context.questions.answers(sums, context.species, grids, plan.uncertainty == "bootstrap")
    test = None if context.test is None else context.test.survey
    if test is not None:
        yield {"test_records": fates(test.records)} | shared_sites(test, survey)
        if lost := losses(test.records.table):
            yield note(Code.TEST, f"Records left out of the test: {'; '.join(lost)}.")
    for scenario in filter(context.is_elsewhere, context.scenarios):
        for name, there in context.scenarios[scenario].items():
            overlap = niche_overlap(survey, context.species, there)
            yield {"niche_overlap": overlap.assign(scenario=name)}


def _declared_notes(tables: Tables) -> pd.DataFrame:
    """A note on a whole model or study has a blank species."""
    return as_declared("notes", tables.get("notes", pd.DataFrame())).astype(object).fillna("")


def _distinct(notes: pd.DataFrame) -> pd.DataFrame:
    """Each note once. A model that failed needs no notes on its folds."""
    failed = notes["level"] == "failure"
    lost = failed.groupby([notes["species"], notes["model"]]).transform("any")
    return notes[failed | ~lost].drop_duplicates(ignore_index=True)
