"""A task's own process: an order comes in on a line of JSON, and its state goes out likewise."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from threading import Event, Thread
from typing import Any

from sympatry.app import runs
from sympatry.app.workspace import Workspace
from sympatry.core.errors import FitError, InputError
from sympatry.core.garbage import collect_less
from sympatry.study import Cancelled, Notice, Progress
from sympatry.study.events import Listener

_GRACE_SECONDS = 1.5  # after which the task in hand is dropped; files appear whole or not at all


def main() -> None:
    collect_less()
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is no event
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the app, which then cancels
    order, cancel = json.loads(sys.stdin.readline()), Event()
    Thread(target=_stop_at_end_of_input, args=[cancel], daemon=True).start()

    phases: dict[str, tuple[int, int]] = {}
    notices: list[str] = []

    def tell(event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            notices.append(event.text)
        else:
            phases[event.phase] = event.done, event.total
        print(json.dumps({"phases": phases, "notices": notices}), file=events)

    folder, *readable = map(Path, order["readable"])
    workspace = Workspace(folder, readable)
    try:
        with workspace.reading():
            task = _run if order["kind"] == "run" else _fetch
            end = {"status": "done"} | task(workspace, order, tell, cancel)
    except Cancelled:
        end = {"status": "cancelled"}
    except (InputError, FitError, OSError, MemoryError) as fault:
        end = {"status": "failed", "message": str(fault) or "Memory ran out."}
    print(json.dumps(end), file=events)


def _stop_at_end_of_input(cancel: Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    cancel.set()
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _run(
    workspace: Workspace, order: dict[str, Any], tell: Listener, cancel: Event
) -> dict[str, object]:
    study = workspace.study(order["study"]).rewritten(bytes.fromhex(order["source"]))
    outcome = study.run(runs.results_folder(workspace, study), progress=tell, cancel=cancel)
    return {"run": runs.keep(workspace, study, outcome)}


def _fetch(_: Workspace, order: dict[str, Any], tell: Listener, __: Event) -> dict[str, object]:
    from sympatry.data.gbif import download

    result = download(
        order["name"],
        order["out"],
        kingdom=order["kingdom"],
        limit=order["limit"],
        progress=lambda done, total: tell(Progress("Downloading", done, total)),
        waiting=lambda seconds: tell(Notice(f"GBIF is busy. Trying again in {seconds:,.0f} s.")),
    )
    return {"file": order["out"], "message": result.summary()}


if __name__ == "__main__":
    main()
