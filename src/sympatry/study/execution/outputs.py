"""The tables, `run.json` and the report, from every job's results."""

import json
import platform
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from sympatry import __version__
from sympatry.analysis.description import description
from sympatry.analysis.independent_test import shared_sites
from sympatry.analysis.niche_overlap import niche_overlap
from sympatry.core.files import file_name, shown_from, write_csv
from sympatry.core.garbage import uncollected
from sympatry.core.notes import Code, note
from sympatry.core.tables import TABLES, Tables, as_declared, merged
from sympatry.data.places import PRESENT
from sympatry.data.records.records import Records, losses
from sympatry.models.validation import summarised
from sympatry.study.config.sections import FilterSection
from sympatry.study.context import Context
from sympatry.study.events import Cancelled
from sympatry.study.execution.jobs import failure
from sympatry.study.execution.plan import Plan, grids_of
from sympatry.study.frozen import frozen_predictors
from sympatry.study.inputs import Inputs
from sympatry.study.readings import reading_tables

NOT_MODELLED = "species not modelled"
SCREENED_OUT = "outlier or incomplete, for every model"
_FILTERS = set(FilterSection.model_fields)
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "rasterio")


def write_outputs(
    plan: Plan,
    collected: Tables,
    stage: Path,
    seconds: dict[str, float],
    checksum: Callable[[Path], str],
    parallel_map: Callable[..., Iterable[object]],
) -> Tables:
    with uncollected():
        from sympatry.report import Results, write_report

    tables = _finished(plan, collected)
    for name, table in tables.items():
        write_csv(table, stage / "tables" / f"{name}.csv")
    run = _facts(plan, seconds, checksum)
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
    notes = tables.get("notes", pd.DataFrame(columns=TABLES["notes"].columns))
    failed = notes.loc[notes["level"] == "failure", ["species", "model", "text"]].drop_duplicates(
        ["species", "model"]
    )
    return [
        f"{', '.join(filter(None, subject))}: {text}"
        for *subject, text in failed.itertuples(index=False)
    ]


def _finished(plan: Plan, collected: Tables) -> Tables:
    tables = merged(
        [
            summarised(collected, ["species", "model"]),
            _data_tables(plan.inputs, collected.get("left_out")),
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
    if "notes" in tables:
        tables["notes"] = _distinct(as_declared("notes", tables["notes"]).astype(object).fillna(""))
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
        for grid, names in grids_of(plan.inputs, entry).items()
        for name in names
    }
    yield context.questions.answers(sums, context.species, grids, plan.uncertainty == "bootstrap")
    test = None if context.test is None else context.test.survey
    if test is not None:
        yield {"test_records": _accounts(test.records)} | shared_sites(test, survey)
        if lost := losses(test.records.table):
            yield note(Code.TEST, f"Records left out of the test: {'; '.join(lost)}.")
    for scenario in filter(context.is_elsewhere, context.scenarios):
        for name, there in context.scenarios[scenario].items():
            overlap = niche_overlap(survey, context.species, there, test)
            yield {"niche_overlap": overlap.assign(scenario=name)}


def _distinct(notes: pd.DataFrame) -> pd.DataFrame:
    """Each note once. A model that failed needs no notes on its folds."""
    failed = notes["level"] == "failure"
    lost = failed.groupby([notes["species"], notes["model"]]).transform("any")
    return notes[failed | ~lost].drop_duplicates(ignore_index=True)


def _data_tables(inputs: Inputs, left_out: pd.DataFrame | None) -> Tables:
    context = inputs.context
    if (survey := context.survey) is None:
        return {}
    records = context.accounted()
    informs = records.kind == "presence" and survey.background.method == "target-group"
    if not informs and not any(
        model.needs().other_species for own in context.models.values() for model in own.values()
    ):
        records = records.drop(~records.table["species"].isin(context.species), NOT_MODELLED)
    if left_out is not None and not survey.other_records:
        models = left_out.groupby(["row", "species"])["model"].nunique()
        by_all = models.index[models == sum(map(len, context.models.values()))]
        own = pd.MultiIndex.from_frame(records.table[["row", "species"]])
        records = records.drop(own.isin(by_all), SCREENED_OUT)
    tables = {"records": _accounts(records)}
    tables |= {
        f"records_{file_name(name)}": _accounts(context.accounted(name))
        for name in survey.other_records
    }
    if survey.environment.layers is not None and inputs.study.maps.write:
        tables["layers"] = survey.environment.layers.coverage()
    if inputs.outlines:
        rows = [(label, lines.wkt) for label, lines in inputs.outlines]
        tables["outlines"] = pd.DataFrame(rows, columns=["name", "wkt"])
    notes = [note(Code.INPUT_READ, text) for text in inputs.reader.notes]
    if _validation_method(context) != context.validation.method:
        text = "The records have no coordinates, so the folds are random, not spatial."
        notes.append(note(Code.RANDOM_FOLDS, text))
    return merged([tables, reading_tables(inputs), description(survey), *notes])


def _validation_method(context: Context) -> str:
    unplaced = context.survey is not None and not context.survey.records.has_coordinates
    spatial = context.validation.method in ("blocks", "kmeans")
    return "random" if unplaced and spatial else context.validation.method


def _accounts(records: Records) -> pd.DataFrame:
    return records.table.assign(used=records.table["reason"] == "")[
        [*TABLES["records"].columns, "response"]
    ]


def _facts(
    plan: Plan, seconds: dict[str, float], checksum: Callable[[Path], str]
) -> dict[str, object]:
    inputs, survey = plan.inputs, plan.context.survey
    study = inputs.study
    files = [path for source in inputs.sources.values() for path in source.files]
    times = survey.points.time if survey else None
    return {
        **study.report.model_dump(),
        "seed": study.seed,
        "crs": survey.records.crs.to_wkt() if survey and survey.records.crs else None,
        "response": survey and survey.records.kind,
        "validation": {"method": _validation_method(plan.context), "folds": inputs.folds},
        "records": study.records and study.records.model_dump(include=_FILTERS, exclude_none=True),
        "uncertainty": plan.uncertainty,
        "background": study.background.model_dump(exclude_none=True),
        "screening": study.screening.model_dump(exclude_none=True),
        "years": None if times is None else [int(np.nanmin(times)), int(np.nanmax(times))],
        "models": {
            name: settings.model_dump(exclude_none=True) for name, settings in study.models.items()
        },
        "variants": {name: list(variants) for name, variants in plan.context.models.items()},
        "analyses": {
            name: settings.model_dump(exclude_none=True)
            for name, settings in study.analyses().items()
        },
        "scenarios": [
            name
            for scenario, members in plan.context.scenarios.items()
            for name in dict.fromkeys([scenario, *members])
            if name != PRESENT
        ],
        "elsewhere": [
            name
            for scenario in filter(plan.context.is_elsewhere, plan.context.scenarios)
            for name in plan.context.views(scenario)
        ],
        "range": study.range.model_dump(exclude_none=True),
        "threshold": plan.context.questions.rule.name,
        "dispersal": {
            name: {"km": own.km, "barriers": own.barriers is not None, "after": own.after}
            for name, own in plan.context.questions.dispersals.items()
        },
        "elevation_units": (layer := plan.context.questions.elevation)
        and layer.legend(layer.names[0]).units,
        "test": (test := plan.context.test)
        and {"response": test.survey.records.kind, "scenario": test.survey.environment.scenario},
        "frozen": frozen_predictors(plan.context),
        "versions": {"sympatry": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        "inputs": {
            shown_from(inputs.file.folder.resolve(), path): checksum(path) for path in files
        },
        "timings": seconds,
    }
