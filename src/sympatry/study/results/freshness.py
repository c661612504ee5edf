"""Telling whether files have changed, cheaply where nothing has touched them."""

import glob
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from sympatry.core.errors import InputError
from sympatry.core.files import matching, whole_file
from sympatry.study.config.study_file import StudyFile
from sympatry.study.events import Outcome

STATE = ".sympatry"
WORK = f"{STATE}/work"
_STAMP = f"{STATE}/unchanged.json"

Mark = list[int] | None


def digest(*parts: object) -> str:
    """A short checksum of plain values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest() -> str:
    """Changes with any edit of the package, since results of other code may differ."""
    package = Path(__file__).parents[2]
    files = sorted(path for path in package.rglob("*.*") if "__pycache__" not in path.parts)
    return digest([checksum(path) for path in files if path.is_file()])


def touch_mark(path: Path) -> Mark:
    """Differs once a file has been written to, even if its date is set back."""
    if not path.is_file():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def read_state(path: Path) -> Any:
    """A bookkeeping file's content, or None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_state(path: Path, content: object) -> None:
    with whole_file(path) as partial:
        partial.write_text(json.dumps(content), encoding="utf-8")


class Checksums:
    """Checksums of files, read again only if a file has been touched."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / STATE / "checksums.json"
        self.earlier: dict[str, tuple[Mark, str]] = read_state(self.path) or {}
        self.known: dict[str, tuple[Mark, str]] = {}

    def of(self, path: Path) -> str:
        mark, name = touch_mark(path), str(path)
        entry = self.known.get(name) or self.earlier.get(name)
        self.known[name] = entry if entry and entry[0] == mark else (mark, checksum(path))
        return self.known[name][1]

    def remember(self, path: Path, content: str) -> None:
        self.known[str(path)] = touch_mark(path), content

    def save(self) -> None:
        write_state(self.path, self.known)


class Watch:
    """A run's input files as they were before they were read, and the globs that found them."""

    def __init__(self) -> None:
        self.patterns: dict[str, str] = {}
        self._seen: dict[Path, Mark] = {}
        self._used: set[Path] = set()

    def look(self, pattern: Path) -> None:
        """Note what a path or glob matches, since a file that is added later may matter too."""
        if str(pattern) not in self.patterns:
            marks = _marks(pattern)
            self.patterns[str(pattern)] = digest(*marks)
            for path, mark in marks:
                self._seen.setdefault(path, mark)

    def use(self, path: Path) -> None:
        self.look(path)
        self.look(path.with_name(f"{glob.escape(path.stem)}.*"))  # such as its .prj
        self._used.add(path)

    def require_untouched(self) -> None:
        """Refuse to file a result under the checksum of an input that has changed since."""
        for path in self._used:
            if touch_mark(path) != self._seen.get(path):
                raise InputError(
                    f"{path} changed during the run, so nothing made since then was kept. "
                    "Run the study again."
                )


def stamp(study: StudyFile, watch: Watch, outputs: list[str], again: Outcome) -> None:
    """Leave what tells the next run that it has nothing to do, and what it should then say."""
    state = {"study": _digest_of(study), "patterns": watch.patterns, "outputs": outputs}
    said = {"failures": again.failures, "tasks": again.reused}
    write_state(
        again.folder / _STAMP, state | said | {"marks": _output_marks(again.folder, outputs)}
    )


def unchanged(study: StudyFile, folder: Path) -> Outcome | None:
    """If the last run was of this study, and no file has been touched since."""
    last = read_state(folder / _STAMP)
    if not isinstance(last, dict) or last.get("study") != _digest_of(study):
        return None
    same_inputs = all(digest(*_marks(Path(own))) == was for own, was in last["patterns"].items())
    is_same = same_inputs and last["marks"] == _output_marks(folder, last["outputs"])
    return Outcome(folder, last["failures"], 0, last["tasks"]) if is_same else None


def _digest_of(study: StudyFile) -> str:
    return digest(study.path, study.source, code_digest())


def _marks(pattern: Path) -> list[tuple[Path, Mark]]:
    return [(path, touch_mark(path)) for path in sorted(matching(pattern))]


def _output_marks(folder: Path, outputs: list[str]) -> str:
    return digest([touch_mark(folder / name) for name in outputs])
