"""Running a batch of jobs in a worker."""

from collections.abc import Sequence
from functools import cache

from threadpoolctl import ThreadpoolController

from sympatry.core.errors import FitError
from sympatry.data.rasters.handles import kept_open
from sympatry.study.context import Context
from sympatry.study.execution.jobs import Job, Shared, failure
from sympatry.study.results.staging import Result, staged

KILLED = "A task killed every worker that tried it. Give the workers more memory."


@kept_open()
def run_batch(context: Context, jobs: Sequence[Job]) -> list[Result]:
    # One thread each keeps cores from being oversubscribed, and sums the same in any worker.
    _thread_pools().limit(limits=1)
    shared = Shared()
    return [_run(context, job, shared) for job in jobs]


def lost_batch(context: Context, jobs: Sequence[Job]) -> list[Result]:
    """Failures that the next run tries again."""
    return [
        Result(job.key, failure(job.subjects(context), FitError(KILLED)), settled=False)
        for job in jobs
    ]


def _run(context: Context, job: Job, shared: Shared) -> Result:
    try:
        return staged(context.folder, job.key, lambda stage: job.run(context, stage, shared))
    except OSError:
        raise
    except Exception as fault:  # one species' failure must not cost the others' results
        tables, lasting = failure(job.subjects(context), fault), isinstance(fault, FitError)
    if lasting:
        return staged(context.folder, job.key, lambda _: tables)
    return Result(job.key, tables, settled=False)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController()
