"""A job's result, kept out of sight until it is published."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sympatry.core import storage
from sympatry.core.tables import Tables
from sympatry.study.results.freshness import STATE, WORK, checksum


@dataclass
class Result:
    """A job's tables, and its files' checksums by their paths in the results folder.

    `stage` is where the files wait to be published. A result that is not `settled` came of a
    fault that may pass, such as a lack of memory or an unreadable file, so it is not kept.
    """

    key: str
    tables: Tables
    files: dict[str, str] = field(default_factory=dict)
    stage: Path | None = None
    settled: bool = True


def record_path(key: str) -> str:
    return f"{STATE}/results/{key}.sympatry"


def staged(folder: Path, key: str, work: Callable[[Path], Tables]) -> Result:
    """Do some work in a folder of its own, and put the record of its result beside its files."""
    stage = folder / WORK / secrets.token_hex(8)
    stage.mkdir(parents=True)
    tables = work(stage)
    written = sorted(path for path in stage.rglob("*") if path.is_file())
    files = {path.relative_to(stage).as_posix(): checksum(path) for path in written}
    storage.save({"tables": tables, "files": files}, stage / "record")
    return Result(key, tables, files, stage)
