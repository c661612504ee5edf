"""The ways into a study, for Python and for the command."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from sympatry.core.errors import InputError
from sympatry.core.files import PathLike
from sympatry.core.garbage import uncollected
from sympatry.study.config.study_file import StudyFile
from sympatry.study.events import Listener, Monitor, Outcome, print_notices
from sympatry.study.results import freshness

if TYPE_CHECKING:
    from distributed import Client

    from sympatry.study.checking import Check


class Study(StudyFile):
    """A study to build, change, check and run.

    Give its sections as a dict, with paths that start from `folder`, or use `Study.read(path)`.
    """

    def check(self, only_data: bool = False) -> "Check":
        """Read every input and fit nothing. Bad input is listed in the result, not raised.

        With `only_data` it stops before the background and the models, and so ends sooner.
        """
        with uncollected():
            from sympatry.study.checking import Check
            from sympatry.study.inputs import Inputs

        return Check.of(Inputs(self, only_data))

    def run(
        self,
        out: PathLike | None = None,
        jobs: int | None = None,
        scheduler: "str | Client | None" = None,
        progress: Listener = print_notices,
        cancel: Event | None = None,
    ) -> Outcome:
        """Compute what the results folder lacks or holds out of date.

        Parameters
        ----------
        out
            The results folder: by default `results` in the study's folder.
        jobs
            How many cores to use: by default, all.
        scheduler
            A Dask scheduler's address, or a Dask client, to use in place of this machine.
        progress
            Is called, in this thread, with each `Progress` and `Notice`.
        cancel
            Once it is set, the run ends the task in hand and raises `Cancelled`.
        """
        folder = self.folder / "results" if out is None else Path(out).absolute()
        monitor = Monitor(progress, cancel or Event())
        return freshness.unchanged(self, folder) or read_and_run(
            self, folder, jobs, scheduler, monitor
        )


def read_and_run(
    file: StudyFile,
    folder: Path,
    jobs: int | None,
    scheduler: "str | Client | None",
    monitor: Monitor,
    save: Callable[[], StudyFile] | None = None,
) -> Outcome:
    """Other processes start first, and so load their libraries while this one loads its own.

    `save` writes a study that is not saved yet, once its inputs are known to be sound.
    """
    from sympatry.study.execution.executor import executor_for

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, so it cannot be the results folder. Choose another.")
    preload = ["sympatry.study.execution.runner"]
    with closing(executor_for(jobs, scheduler, monitor, preload)) as executor:
        with monitor.phase("Reading"):
            with uncollected():
                from sympatry.study.execution.runner import run_study
                from sympatry.study.inputs import Inputs

            inputs = Inputs(file)
        inputs.require_sound()
        inputs.file = save() if save else file
        return run_study(inputs, folder, jobs, executor)


def run(
    study: PathLike,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: "str | Client | None" = None,
) -> Outcome:
    """Run a study file. The arguments are those of `Study.run`."""
    return Study.read(study).run(out, jobs, scheduler)


def check(study: PathLike) -> str:
    """Check a study file, and give the summary. Bad input raises a `StudyError` that lists it."""
    return Study.read(study).check().summary()
