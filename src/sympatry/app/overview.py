"""A study's check, as plain values for the page."""

import os
from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest

import joblib

from sympatry.app.suggestions import suggestions
from sympatry.core.errors import InputError
from sympatry.core.wording import number
from sympatry.data.formats.tables import Table
from sympatry.data.layers.layers import Layers
from sympatry.data.records.coordinates import has_places
from sympatry.data.records.records import Records
from sympatry.study import Study
from sympatry.study.checking import RESPONSES, Check, duration, size
from sympatry.study.reader import resolved
from sympatry.study.settings import default_kind

_MOST_COLUMNS, _EXAMPLES = 300, 3


def overview(study: Study, check: Check) -> dict[str, object]:
    records, layers, estimate = check.records, check.layers, check.estimate
    given: object = None
    with suppress(InputError):
        given = study.settings.get("records")
    offered = suggestions(records, layers, default_kind(given) == "inla") if records else []
    return {
        "problems": [
            {
                "text": shortened(study, str(problem)),
                "section": problem.section,
                "key": problem.key,
                "choices": [choice.label for choice in problem.choices],
            }
            for problem in check.problems
        ],
        "sources": [
            {"columns": _columns(study, section, read), "records": read and _records(read)}
            for section, read in zip_longest(
                given if isinstance(given, list) else [given], check.sources
            )
        ],
        "layers": layers and _layers(layers, check),
        "suggestions": [asdict(own) for own in offered],
        "estimate": estimate
        and {
            "time": duration(estimate.seconds(joblib.cpu_count())),
            "memory": size(estimate.bytes_per_core),
            "disk": size(estimate.disk_bytes),
        },
    }


def shortened(study: Study, message: str) -> str:
    """With paths as the study names them."""
    return message.replace(f"{study.folder}{os.sep}", "")


def _columns(study: Study, section: object, records: Records | None) -> list[dict[str, object]]:
    """A file's, even if it could not be read as records: its columns may be the cause."""
    roles = records.reading.roles if records else {}
    with suppress(InputError):
        if isinstance(section, dict) and isinstance(file := section.get("file"), str):
            table = Table(resolved(study.folder, file), section.get("sheet"), has_places)
            return [
                {"name": name, "role": roles.get(name), "first": table.preview(name)[:_EXAMPLES]}
                for name in table.header[:_MOST_COLUMNS]
            ]
    return []


def _records(records: Records) -> dict[str, object]:
    reading, used = records.reading, records.used
    found = used if records.kind == "continuous" else used[used["response"] != 0]
    counts = found["species"].value_counts()
    return {
        "total": len(records.table),
        "used": len(used),
        "kind": RESPONSES[records.kind],
        "placed": records.has_coordinates,
        "species": [[name, int(counts[name])] for name in records.species],
        "left_out": list(reading.left_out.items()),
        "crs": reading.crs.name if reading.crs else "none",
        "crs_reason": reading.crs_reason,
    }


def _layers(layers: Layers, check: Check) -> dict[str, object]:
    grid, described = layers.grid, check.tables.get("input_layers")
    rows = [] if described is None else described.fillna("").to_dict("records")
    return {
        "names": layers.names,
        "categorical": layers.categorical,
        "coded": layers.possible_classes() if rows else [],
        "grid": f"{grid.width:,} × {grid.height:,} cells of {grid.cell_km:.3g} km",
        "crs": grid.crs.name if grid.crs else "a plain plane",
        "rows": [
            row | {"span": " to ".join(number(row[end]) for end in ("minimum", "maximum"))}
            for row in rows
            if row["minimum"] != ""
        ],
    }
