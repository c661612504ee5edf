"""Chosen files, entered in a study as its records, its layers or a scenario."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from sympatry.core.confinement import require_readable
from sympatry.core.files import shown_from
from sympatry.data.formats.archives import members_of
from sympatry.data.formats.vectors import SHAPEFILE_PARTS, holds_shapes
from sympatry.data.layers.opening import SIDE_FILES, SUFFIXES, VECTOR_SUFFIXES
from sympatry.study import Study
from sympatry.study.config.study_file import label_of

_SIDE_FILES = {*SIDE_FILES, *SHAPEFILE_PARTS, ".sbn", ".sbx", ".qix", ".qmd", ".rdc"} - {".json"}
_DOCUMENTS = (".md", ".pdf", ".docx", ".html", ".png", ".jpg")
# What was said of one file of records means nothing for the next.
_OF_ONE_FILE = [
    *("species", "name", "x", "y", "crs", "time", "response", "presence_only", "group", "sheet"),
    *("site", "day_first", "decimal", "only", "leave_out", "where", "predictors", "categorical"),
]


def main_files(study: Study, paths: Sequence[Path]) -> list[str]:
    """As the study would name them, without those that are read along with another."""
    for path in paths:
        require_readable(path)
    main = [path for path in paths if path.suffix.lower() not in _SIDE_FILES] or paths
    return [shown_from(study.folder, path) for path in main]


def with_files(study: Study, paths: Sequence[Path], role: str) -> tuple[Study, list[str]]:
    """`role` is "records", a further "source", "layers", or "any" to go by each file's kind.

    Of several tables none is entered. They are given back, for the user to choose from.
    """
    names, settings = main_files(study, paths), study.settings
    tables = names if role in ("records", "source") else []
    if role == "any":
        rest = [name for name in names if not _holds_rasters(study.folder / name)]
        tables = [name for name in rest if not name.lower().endswith(VECTOR_SUFFIXES)]
        tables = tables or ([] if "records" in settings else rest[:1])
    layers = [name for name in names if name not in tables]
    data = [name for name in tables if Path(name).suffix.lower() not in _DOCUMENTS]
    tables = data if role == "any" else tables
    doubtful, tables = (tables, []) if len(tables) > 1 else ([], tables)
    changes: dict[str, object] = {}
    if role == "source" and isinstance(first := settings.get("records"), dict):
        settings["records"] = [{"label": label_of(first)} | first]
        study = study.updated({"records": None}).updated({"records": settings["records"]})
    if tables and isinstance(settings.get("records"), list):
        added = {"label": Path(tables[0]).stem, "file": tables[0]}
        changes["records"] = {len(settings["records"]): added}
    elif tables:
        changes["records"] = dict.fromkeys(_OF_ONE_FILE) | {"file": tables[0]}
    if layers:
        # A file that is added again, mended, takes the place of its namesake.
        given, new = settings.get("layers", {}).get("files", []), set(map(_base, layers))
        kept = [
            own for own in ([given] if isinstance(given, str) else given) if _base(own) not in new
        ]
        changes["layers"] = {"files": [*kept, *layers]}
    return study.updated(changes), doubtful


def _base(name: str) -> str:
    return PurePosixPath(name).name


def _holds_rasters(path: Path) -> bool:
    suffix = path.suffix.lower()
    if path.is_dir():
        return any(own.suffix.lower() in (*SUFFIXES, ".adf") for own in path.iterdir())
    if suffix == ".zip":
        return any(own.suffix in SUFFIXES for own in members_of(path).values())
    return suffix in SUFFIXES or (suffix == ".gpkg" and not holds_shapes(path))
