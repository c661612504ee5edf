"""Runs and downloads, each in a process of its own, so that the page never waits for one."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from sympatry.app.workspace import Workspace
from sympatry.core.errors import InputError
from sympatry.study import Study
from sympatry.study.results.freshness import read_state, write_state

_UNFINISHED = ".sympatry-task.json"  # outlives the app, so that its next start can offer to go on
_ROUTINE_WARNING = "ignore:resource_tracker"  # loky's, as it tidies up after a cancelled run


class Task:
    """`state` is what the page shows. Its status is running, done, failed or cancelled."""

    def __init__(self, order: dict[str, object], marker: Path) -> None:
        self.state: dict[str, Any] = {"kind": order["kind"], "status": "running"}
        self.state |= {"started": time.time(), "phases": {}, "notices": []}
        self._marker, self._is_cancelled = marker, False
        write_state(marker, order["kind"])
        # -P keeps the working folder, which may hold anybody's files, off the import path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", _ROUTINE_WARNING, "-m", "sympatry.app.task_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(json.dumps(order, default=str), file=self._process.stdin, flush=True)
        self._follower = Thread(target=self._follow, daemon=True)
        self._follower.start()

    @property
    def is_running(self) -> bool:
        return self.state["status"] == "running"

    def cancel(self) -> None:
        """The process stops when its input ends, as it also does if the app is killed."""
        self._is_cancelled = True
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        self._follower.join()

    def _follow(self) -> None:
        assert self._process.stdout is not None
        with self._process:
            for news in map(json.loads, self._process.stdout):
                self.state = self.state | news
                if self.state["status"] in ("done", "failed"):
                    self._marker.unlink(missing_ok=True)
        lost = "It stopped without a result. Memory may have run out; the terminal may say more."
        if self.is_running:
            status = "cancelled" if self._is_cancelled else "failed"
            self.state = self.state | {"status": status, "message": lost * (status == "failed")}


class Tasks:
    """The latest task of each study's folder."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._latest: dict[Path, Task] = {}

    def start(self, study: Study, kind: str, **details: object) -> None:
        if (last := self._latest.get(study.folder)) and last.is_running:
            raise InputError("This study is busy. Wait for it, or cancel it first.")
        order = {"kind": kind, "readable": self._workspace.readable, "study": study.path}
        marker = self._workspace.inside(study.folder / _UNFINISHED)
        self._latest[study.folder] = Task(order | {"source": study.source.hex()} | details, marker)

    def state(self, study: Study) -> dict[str, object] | None:
        if task := self._latest.get(study.folder):
            return task.state
        kind = read_state(self._workspace.inside(study.folder / _UNFINISHED))
        return kind and {"kind": kind, "status": "interrupted", "phases": {}, "notices": []}

    def cancel(self, study: Study) -> None:
        if task := self._latest.get(study.folder):
            task.cancel()

    def close(self) -> None:
        for task in self._latest.values():
            task.cancel()
        for task in self._latest.values():
            task.wait()
