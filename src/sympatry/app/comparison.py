"""Two finished runs side by side: what was changed, and what came of it."""

import json
from collections.abc import Iterator
from pathlib import Path

from sympatry.app.preview import drawing
from sympatry.app.runs import STUDY_COPY
from sympatry.core.confinement import require_readable
from sympatry.core.wording import number, term
from sympatry.data.formats.references import admit_raster
from sympatry.report import run_summary
from sympatry.report.maps import views
from sympatry.report.results import Results
from sympatry.study import Study
from sympatry.study.settings import with_default_model

_MAP_SIDE = 600
_SCORES = ("auc", "tss", "boyce", "cor", "rmse", "null_p")


def compared(folders: list[Path], species: str | None) -> dict[str, object]:
    for path in (own for folder in folders for own in folder.rglob("*") if own.is_symlink()):
        require_readable(path)
    runs = [Results.read(folder) for folder in folders]
    names = list(dict.fromkeys(name for run in runs for name in run.species))
    species = species if species in names else next(iter(names), "")
    settings = [
        dict(_flattened(with_default_model(Study.read(own / STUDY_COPY).settings)))
        for own in folders
    ]
    return {
        "species": names,
        "shown": species,
        "settings": [row for row in _side_by_side(settings) if row[1] != row[2]],
        "figures": _side_by_side([dict(_figures(run, species)) for run in runs]),
        "maps": [_map(run, species) for run in runs],
    }


def _side_by_side(columns: list[dict[str, str]]) -> list[list[str]]:
    keys = dict.fromkeys(key for column in columns for key in column)
    return [[key, *(column.get(key, "–") for column in columns)] for key in keys]


def _flattened(settings: dict[str, object], within: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{within}{key}.")
        else:
            yield within + key, json.dumps(value, default=str, ensure_ascii=False).strip('"')


def _figures(run: Results, species: str) -> Iterator[tuple[str, str]]:
    if species in run.species and "records" in run.tables:
        yield "Records used", number(run_summary.record_counts(run)["used"].get(species))
    for row in run.rows("metrics", species=species):
        if row["metric"] in _SCORES:
            yield f"{row['model']}: {term(row['metric'])}", number(row["value"])
    for row in run.rows("areas", species=species, threshold=run.threshold):
        yield f"{row['model']}: suitable km², {row['scenario']}", number(row["range_km2"])


def _map(run: Results, species: str) -> dict[str, object] | None:
    """The present suitability, by the run's best model."""
    found = run_summary.main_rows(run, "maps", kind="suitability", scenario="present")
    if species not in found:
        return None
    admit_raster(run.folder / found[species][0]["path"])
    return drawing(next(views(run, found[species][:1], _MAP_SIDE)))
