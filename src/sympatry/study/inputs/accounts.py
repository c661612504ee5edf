"""How each input was read, and what became of each record: tables for `check` and the results."""

import pandas as pd

from sympatry.analysis.description import description
from sympatry.core.files import file_name
from sympatry.core.notes import Code, note
from sympatry.core.tables import TABLES, Tables, as_declared, merged
from sympatry.data.layers.layers import Layers
from sympatry.data.records.occurrences import Reading
from sympatry.data.records.records import Records
from sympatry.models.needs import Needs
from sympatry.study.context import Context
from sympatry.study.inputs import Inputs

NOT_MODELLED = "species not modelled"
SCREENED_OUT = "outlier or incomplete, for every model"


def record_tables(context: Context, left_out: pd.DataFrame | None) -> Tables:
    """`left_out` are the rows that each model screened out."""
    if (survey := context.survey) is None:
        return {}
    records = context.accounted()
    informs = records.kind == "presence" and survey.background.method == "target-group"
    if not informs and not Needs.of(context.variants.values()).other_species:
        records = records.drop(~records.table["species"].isin(context.species), NOT_MODELLED)
    if left_out is not None and not survey.other_records:
        models = left_out.groupby(["row", "species"])["model"].nunique()
        by_all = models.index[models == len(context.variants)]
        own = pd.MultiIndex.from_frame(records.table[["row", "species"]])
        records = records.drop(own.isin(by_all), SCREENED_OUT)
    others = {f"records_{file_name(n)}": fates(context.accounted(n)) for n in survey.other_records}
    return {"records": fates(records)} | others


def fates(records: Records) -> pd.DataFrame:
    return records.table.assign(used=records.table["reason"] == "")[
        [*TABLES["records"].columns, "response"]
    ]


def input_tables(inputs: Inputs) -> Tables:
    """The results that rest on no fit."""
    context, tables = inputs.context, {}
    if (survey := context.survey) is None:
        return {}
    if survey.environment.layers is not None and inputs.study.maps.write:
        tables["layers"] = survey.environment.layers.coverage()
    if inputs.outlines:
        rows = [(label, lines.wkt) for label, lines in inputs.outlines]
        tables["outlines"] = pd.DataFrame(rows, columns=["name", "wkt"])
    notes = [note(Code.INPUT_READ, text) for text in inputs.reader.notes]
    notes += [note(Code.ABSENCES_UNUSED, text) for text in unused_absences(inputs)]
    if context.validation_method != context.validation.method:
        text = "The records have no coordinates, so the folds are random, not spatial."
        notes.append(note(Code.RANDOM_FOLDS, text))
    return merged([tables, reading_tables(inputs), description(survey), *notes])


def unused_absences(inputs: Inputs) -> list[str]:
    return [text for own in inputs.sources.values() if (text := own.reading.unused_absences)]


def reading_tables(inputs: Inputs) -> Tables:
    records = *inputs.sources.values(), *inputs.reader.other_records.values()
    parts = [_of_table(own.reading) for own in records]
    present = {"": inputs.layers, **inputs.reader.sources}
    parts += [_of_layers(own, name, "") for name, own in present.items() if own is not None]
    for members in inputs.context.scenarios.values():
        for label, environment in members.items():
            for name, then in {"": environment.layers, **environment.sources}.items():
                if then and (now := present[name]) and (replaced := _replaced(now, then)):
                    parts.append(_of_layers(then.select(replaced), name, label))
    # A level of a chain may read the study's own files again.
    return {name: as_declared(name, own.drop_duplicates()) for name, own in merged(parts).items()}


def _replaced(now: Layers, then: Layers) -> list[str]:
    return [name for name in then.changed_from(now, dated=False) if name in now.names]


def _of_table(reading: Reading) -> Tables:
    about = {
        "file": reading.source,
        "rows": reading.rows,
        "crs": reading.crs.name if reading.crs else "",
        "crs_reason": reading.crs_reason,
    }
    columns = pd.DataFrame(reading.roles.items(), columns=["column", "role"])
    return {
        "input_records": pd.DataFrame([about]),
        "input_columns": columns.assign(file=reading.source),
    }


def _of_layers(layers: Layers, layer_set: str, scenario: str) -> Tables:
    described = layers.describe().assign(layer_set=layer_set, scenario=scenario)
    notes = [
        note(
            Code.INPUT_READ,
            f"In the layer {row.layer!r}, {row.no_data} was read as no data, since it looks like a "
            f'fill. If it is real, say confirm = ["{row.layer}"].',
        )
        for row in described[described["no_data"] != ""].itertuples()
    ]
    return merged([{"input_layers": described}, *notes])
