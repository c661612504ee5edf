"""The results folder: what is in it, who wrote it, and whether it is still valid."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import BaseFileLock, FileLock, Timeout

from sympatry.core import storage
from sympatry.core.errors import InputError
from sympatry.core.files import duplicate, file_name, shown_from, whole_file
from sympatry.study.events import Monitor
from sympatry.study.results.freshness import STATE, WORK, Checksums, read_state, write_state
from sympatry.study.results.staging import Result, record_path


@contextmanager
def locked(path: Path, study: Path, monitor: Monitor) -> Iterator["ResultsFolder"]:
    """Open a study's results folder, waiting while another run holds it."""
    (path / STATE).mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / STATE / "lock")
    if not _acquired(lock, 0):
        monitor.notify(f"Another run is writing to {path}. Waiting for it to end.")
        while not _acquired(lock, 0.3):
            monitor.stop_if_cancelled()
    try:
        shutil.rmtree(path / WORK, ignore_errors=True)
        yield ResultsFolder(path, study, monitor)
    finally:
        shutil.rmtree(path / WORK, ignore_errors=True)
        lock.release()


def _acquired(lock: BaseFileLock, seconds: float) -> bool:
    try:
        return bool(lock.acquire(timeout=seconds))
    except Timeout:
        return False


class ResultsFolder:
    """Only this class changes what users see, one whole file at a time.

    Each file is entered in a journal before it appears. A file that is not in the journal is the
    user's, and is never replaced or removed.
    """

    def __init__(self, path: Path, study: Path, monitor: Monitor) -> None:
        self.path, self.checksums, self._monitor = path, Checksums(path), monitor
        self._study = shown_from(path.resolve(), study.resolve())
        self.results: dict[str, Result] = {}
        self._journal = path / STATE / "written.jsonl"
        self._written = self._read_journal()
        self._swept = False

    def reuse(self, keys: Iterable[str]) -> None:
        """Take up earlier results under these keys, if their files are still as they were."""
        for key in keys:
            with suppress(InputError):
                record = storage.load(self.path / record_path(key))
                if all(self._holds(name, content) for name, content in record["files"].items()):
                    self.results[key] = Result(key, record["tables"], record["files"])

    def require_free(self, names: Iterable[str]) -> None:
        for name in names:
            target = self.path / name
            in_the_way = [parent for parent in target.parents if parent.is_file()]
            if in_the_way or (target.exists() and name not in self._written):
                raise InputError(
                    f"{(in_the_way or [target])[0]} is in the way, and sympatry did not write it. "
                    "Move it, or choose another results folder."
                )

    def publish(self, result: Result) -> None:
        """Move a job's files into place. The first to be seen clears out all stale ones."""
        visible = {name: content for name, content in result.files.items() if not _is_hidden(name)}
        self.require_free(visible)
        if visible:
            self.sweep()
            self._enter(visible)
        self.results[result.key] = result
        if result.stage is None:
            return
        moves = {result.stage / name: name for name in result.files}
        for source, name in {**moves, result.stage / "record": record_path(result.key)}.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            source.replace(self.path / name)
        for name, content in result.files.items():
            self.checksums.remember(self.path / name, content)
        shutil.rmtree(result.stage, ignore_errors=True)

    def discard(self, key: str) -> None:
        """Drop a result whose files only other jobs needed."""
        for name in (record_path(key), *self.results.pop(key).files):
            (self.path / name).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove every file of ours that belongs to no valid result."""
        if self._swept:
            return
        valid = {name for result in self.results.values() for name in result.files}
        self._take_over(valid)
        # The report goes first, so that a crash cannot leave it describing what is gone.
        for name in sorted(set(self._written) - valid, key=lambda name: "/" in name):
            self._remove(name)
        self._written = {name: own for name, own in self._written.items() if name in valid}
        with whole_file(self._journal) as partial:
            partial.write_text(
                _journal_lines(
                    (name, content)
                    for name, own in self._written.items()
                    for content in sorted(own)
                )
            )
        valid |= set(map(record_path, self.results))
        for part in ("results", "fits", "windows"):
            for path in (self.path / STATE).glob(f"{part}/*"):
                if path.relative_to(self.path).as_posix() not in valid:
                    path.unlink()
        self._swept = True

    def visible_files(self) -> list[str]:
        return [
            name
            for result in self.results.values()
            for name in result.files
            if not _is_hidden(name)
        ]

    def _take_over(self, valid: set[str]) -> None:
        """Make the folder this study's, keeping a copy of what another study file left in it."""
        owner_file = self.path / STATE / "study.json"
        owner = read_state(owner_file)
        if isinstance(owner, str) and owner != self._study and set(self._written) - valid:
            kept = self.path / STATE / "replaced" / file_name(owner.removeprefix("../"))
            shutil.rmtree(kept, ignore_errors=True)
            for name in self._written:
                if (self.path / name).is_file():
                    duplicate(self.path / name, kept / name)
            self._monitor.notify(
                f"{self.path} held the results of {PurePosixPath(owner).name}. They are kept in "
                f"{kept}. Give each study its own folder with --out."
            )
        write_state(owner_file, self._study)

    def _holds(self, name: str, content: str) -> bool:
        return (self.path / name).is_file() and self.checksums.of(self.path / name) == content

    def _remove(self, name: str) -> None:
        path = self.path / name
        if not path.is_file():
            return
        if (content := self.checksums.of(path)) in self._written[name]:
            path.unlink()
        else:
            kept = self.path / STATE / "edited" / content[:8] / name
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.replace(kept)
            self._monitor.notify(f"{name} was changed after it was written. It is kept as {kept}.")
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _enter(self, files: dict[str, str]) -> None:
        with self._journal.open("a") as journal:
            journal.write(_journal_lines(files.items()))
        for name, content in files.items():
            self._written.setdefault(name, set()).add(content)

    def _read_journal(self) -> dict[str, set[str]]:
        written: dict[str, set[str]] = {}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, TypeError):  # a crash can cut the last line short
                name, content = json.loads(line)
                if not Path(name).anchor and ".." not in Path(name).parts:
                    written.setdefault(name, set()).add(content)
        return written


def _journal_lines(entries: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


def _is_hidden(name: str) -> bool:
    return name.startswith(f"{STATE}/")
