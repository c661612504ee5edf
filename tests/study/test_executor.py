"""Workers that die, are missing or outlive their run."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from joblib.externals.loky.backend.queues import Queue

import sympatry as sy
from sympatry.study.context import Context
from sympatry.study.events import Monitor
from sympatry.study.execution.executor import DaskExecutor, LocalExecutor

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


def serving(executor, folder):
    executor.context = Context(1, sy.Validation(), folder=folder)
    return executor


def test_a_killed_process_loses_no_task(tmp_path):
    parent, died = os.getpid(), tmp_path / "died"

    def work(context, item):
        if os.getpid() != parent:
            died.touch()
            os._exit(1)
        deadline = time.monotonic() + 120
        while not died.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return item**2

    executor = serving(LocalExecutor(Monitor(print), 2), tmp_path)
    try:
        assert sorted(executor.each(work, range(5), None)) == [0, 1, 4, 9, 16]
    finally:
        executor.close()
    assert died.exists()


def test_no_thread_is_left_to_free_a_lock_as_the_program_ends(monkeypatch):
    feed = Queue._feed

    def slow_to_end(*arguments):
        feed(*arguments)
        time.sleep(0.05)

    monkeypatch.setattr(Queue, "_feed", staticmethod(slow_to_end))
    before = set(threading.enumerate())
    LocalExecutor(Monitor(print), 2).close()
    assert set(threading.enumerate()) <= before


ORPHANING = """
import os, sys, time
from pathlib import Path
from sympatry.study.context import Context
from sympatry.study.events import Monitor
from sympatry.study.execution.executor import LocalExecutor

def work(context, item, parent=os.getpid()):
    if os.getpid() != parent:
        print("working", flush=True)
    time.sleep(600)

executor = LocalExecutor(Monitor(print), 2)
executor.context = Context(1, None, folder=Path(sys.argv[1]))
list(executor.each(work, range(2), None))
"""


@pytest.mark.skipif(os.name != "posix", reason="only there does a worker see its parent end")
def test_no_process_outlives_a_killed_run(tmp_path):
    run = subprocess.Popen(
        [sys.executable, "-c", ORPHANING, tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert run.stdout.readline() == b"working\n"
    run.kill()
    run.communicate(timeout=60)  # the pipes close only when every process that holds them has ended


def test_dask_blames_only_the_task_that_kills_its_workers(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import cloudpickle
    import dask

    def work(context, item):
        time.sleep(0.3 * (item == 0))  # until the others wait behind it
        return item or os._exit(1)

    monkeypatch.setattr("sympatry.study.execution.executor.pickle", cloudpickle)
    monkeypatch.setattr(cloudpickle, "HIGHEST_PROTOCOL", 5, raising=False)
    settings = {"allowed-failures": 0, "worker-saturation": "inf"}
    with (
        dask.config.set({f"distributed.scheduler.{key}": own for key, own in settings.items()}),
        distributed.Client(n_workers=1, threads_per_worker=1, **LOOPBACK) as client,
    ):
        executor = serving(DaskExecutor(Monitor(print), client), tmp_path)
        assert set(executor.each(work, range(4), lambda *_: "lost")) == {"lost", 1, 2, 3}


def test_a_run_without_workers_says_so_and_ends_when_cancelled_or_cut_off(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask

    said, cancel = [], threading.Event()
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),  # until it gives up
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        distributed.Client(cluster, timeout=8) as client,
    ):
        monitor = Monitor(lambda notice: (said.append(notice.text), cancel.set()), cancel)
        executor = serving(DaskExecutor(monitor, client), tmp_path)
        with pytest.raises(sy.Cancelled):
            executor.map(Path, "ab")
        executor.close()
        assert said == ["The scheduler has no workers. Waiting for some to join."]
        monitor = Monitor(lambda _: cluster.sync(cluster.scheduler.close))
        with pytest.raises(ConnectionError, match="scheduler has stopped"):
            serving(DaskExecutor(monitor, client), tmp_path).map(Path, "ab")
