"""Changed studies, killed runs, full disks and other workers all end in the same results."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from studies import COMMAND, command, table, visible, write_inputs, write_study

import sympatry as sy
from sympatry.study.execution import plan, runner

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")
# Fine cells make several windows, and so every kind of job.
FINE = {"files": ["layers.tif"], "use": ["temperature", "forest"], "cell_size": 200}
LARGE = {"layers": FINE, "maps": {"skip": ["dissimilar", "novelty"]}}
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture
def folder(tmp_path):
    write_inputs(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    write_inputs(folder)
    study = write_study(folder, **LARGE)
    return study, visible(sy.run(study, jobs=1).folder)


def assert_whole(results, expected):
    assert visible(results).items() <= expected.items()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def finished_jobs(results):
    return len(list(results.glob(".sympatry/results/*")))


def test_nothing_is_computed_twice_even_if_files_are_touched_or_moved(folder):
    first = sy.run(write_study(folder), jobs=1)
    assert sy.run(folder / "study.toml").computed == 0
    moved = shutil.copytree(folder, folder.with_name("moved"), copy_function=shutil.copy)
    again = sy.run(moved / "study.toml", jobs=1)
    assert again.computed == 0 and visible(again.folder) == visible(first.folder)


def test_a_change_recomputes_only_what_it_touches_and_leaves_nothing_stale(folder):
    first = sy.run(write_study(folder), jobs=1)
    records = pd.read_csv(folder / "records.csv")
    records[:-5].to_csv(folder / "records.csv", index=False)
    assert (
        sy.run(folder / "study.toml", jobs=1).computed == (first.computed - 1) / 2 + 1
    )  # and richness
    study = write_study(folder, scenarios={"hot": ["warm.tif"]})
    assert sy.run(study, jobs=1).computed == 2 + 1
    assert visible(first.folder) == visible(sy.run(study, folder / "fresh", jobs=1).folder)


def test_an_edit_that_keeps_size_and_date_is_still_seen(folder):
    results, records = sy.run(write_study(folder), jobs=1).folder, folder / "records.csv"
    status = records.stat()
    records.write_bytes(records.read_bytes().replace(b"Cold", b"Cool"))
    os.utime(records, ns=(status.st_atime_ns, status.st_mtime_ns))
    sy.run(folder / "study.toml", jobs=1)
    assert set(table(results, "maps")["species"].dropna()) == {"Cool lover", "Tree lover"}
    assert not list(results.rglob("Cold*"))


def test_the_users_files_are_never_lost(folder):
    results = sy.run(write_study(folder), jobs=1).folder
    expected = visible(results)
    (results / "maps/Cold_lover/mine.tif").write_text("mine")
    (results / "tables/metrics.csv").write_text("my remarks")
    (results / "maps/Tree_lover/maxent.warm.range.tif").unlink()
    sy.run(folder / "study.toml", jobs=1)
    assert visible(results) == expected | {"maps/Cold_lover/mine.tif": b"mine"}
    assert [path.read_text() for path in results.glob(".sympatry/edited/**/*.csv")] == [
        "my remarks"
    ]
    (folder / "report.html").write_text("mine")
    with pytest.raises(sy.InputError, match="did not write it"):
        sy.run(folder / "study.toml", out=folder)
    assert (folder / "report.html").read_text() == "mine"


def test_a_second_study_in_a_folder_does_not_destroy_the_firsts_results(folder, capsys):
    first = write_study(folder).rename(folder / "first.toml")
    expected = visible(results := sy.run(first, jobs=1).folder)
    assert sy.run(write_study(folder, scenarios=None), jobs=1).reused
    assert "held the results of first.toml" in capsys.readouterr().err
    sy.run(write_study(folder, scenarios=None, seed=2), jobs=1)
    (kept,) = (results / ".sympatry/replaced").iterdir()
    assert visible(kept) == expected
    assert set(table(results, "maps")["scenario"]) == {"present"}


@posix_only
def test_runs_killed_at_random_moments_leave_whole_files_and_resume(reference, tmp_path):
    study, expected = reference
    rng = np.random.default_rng(1)
    for how, jobs_done in ((signal.SIGKILL, 2), (signal.SIGINT, 9), (signal.SIGKILL, 12)):
        run = subprocess.Popen([*COMMAND, "run", study, "--out", tmp_path], stderr=subprocess.PIPE)
        wait_for(lambda: finished_jobs(tmp_path) >= jobs_done or run.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        run.send_signal(how)
        assert b"Traceback" not in run.communicate()[1]
        assert_whole(tmp_path, expected)
    assert sy.run(study, tmp_path, jobs=1).reused >= 8
    assert visible(tmp_path) == expected


@posix_only
def test_a_full_disk_stops_the_run_cleanly_and_it_resumes(reference, tmp_path):
    import resource

    study, expected = reference
    done = command(
        "run", study, "--out", tmp_path, "--jobs", 1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )  # fmt: skip
    assert done.returncode == 1 and "run again" in done.stderr and "Traceback" not in done.stderr
    assert_whole(tmp_path, expected)
    assert sy.run(study, tmp_path, jobs=1).reused
    assert visible(tmp_path) == expected


def test_two_runs_of_two_jobs_on_one_folder_give_one_runs_results(reference, tmp_path):
    study, expected = reference
    runs = [
        subprocess.Popen([*COMMAND, "run", study, "--out", tmp_path, "--jobs", "2"])
        for _ in range(2)
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert visible(tmp_path) == expected


def test_dask_gives_the_same_results_though_a_worker_is_killed(reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    study, expected = reference
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        start = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            address,
            "--no-nanny",
            "--no-dashboard",
            "--nthreads",
            "1",
        ]
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        workers = [
            subprocess.Popen([*start, *loopback], stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            client.wait_for_workers(2, timeout=120)
            run = subprocess.Popen(
                [*COMMAND, "run", study, "--out", tmp_path, "--scheduler", address]
            )
            wait_for(lambda: finished_jobs(tmp_path) >= 2 or run.poll() is not None)
            workers[0].kill()
            assert run.wait() == 0
            assert visible(tmp_path) == expected
            (tmp_path / "maps/Cold_lover/maxent.warm.range.tif").unlink()
            assert sy.run(study, tmp_path, scheduler=client).computed
            assert visible(tmp_path) == expected
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_task_that_kills_its_dask_workers_costs_only_its_species(folder, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import cloudpickle
    import dask

    def deadly(context, jobs, run_batch=runner.run_batch):
        if getattr(jobs[0], "group", ()) == ("Cold lover",) and not hasattr(jobs[0], "fold"):
            os._exit(1)
        return run_batch(context, jobs)

    study = write_study(folder)
    with (
        monkeypatch.context() as patch,
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.Client(n_workers=1, threads_per_worker=1, **LOOPBACK) as client,
    ):
        patch.setattr(runner, "run_batch", deadly)
        patch.setattr("sympatry.study.execution.executor.pickle", cloudpickle)
        patch.setattr(cloudpickle, "HIGHEST_PROTOCOL", 5, raising=False)
        outcome = sy.run(study, scheduler=client)
    (failure,) = outcome.failures
    assert failure.startswith("Cold lover") and "killed every worker" in failure
    assert set(table(outcome.folder, "maps")["species"]) == {"Tree lover"}
    assert not sy.run(study, jobs=1).failures


def test_maps_made_in_waves_are_the_same(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "WINDOWS_PER_WAVE", 1)
    study, expected = reference
    assert visible(sy.run(study, tmp_path / "out", jobs=1).folder) == expected


def test_maps_of_all_species_are_the_same_whole_as_in_bands(reference, tmp_path, monkeypatch):
    study, expected = reference
    grid = sy.Study.read(study).check().layers.grid
    assert len(plan.bands_of(grid)) > 1 and "maps/all.species/maxent.warm.turnover.tif" in expected
    monkeypatch.setattr(plan, "bands_of", lambda grid: [grid.whole])
    whole = sy.run(study, tmp_path / "out", jobs=1).folder
    for name in ("richness", "richness-change", "rarity", "turnover"):
        path = f"maps/all.species/maxent.warm.{name}.tif"
        assert (whole / path).read_bytes() == expected[path]
    banded = table(study.parent / "results", "overlap")
    pd.testing.assert_frame_equal(table(whole, "overlap"), banded)
