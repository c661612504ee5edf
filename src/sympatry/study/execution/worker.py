"""Running a batch of jobs in a worker."""

from collections.abc import Sequence

from threadpoolctl import ThreadpoolController

from sympatry.core.errors import FitError
from sympatry.data.rasters.handles import kept_open
from sympatry.study.context import Context
from sympatry.study.execution.executor import KILLED
from sympatry.study.execution.jobs import Job, failure
from sympatry.study.results.staging import Result, staged

_THREAD_POOLS = ThreadpoolController()  # of the libraries that the imports above have loaded


@kept_open()
def run_batch(context: Context, jobs: Sequence[Job]) -> list[Result]:
    # One thread each keeps cores from being oversubscribed, and sums the same in any worker.
    _THREAD_POOLS.limit(limits=1)
    return [_run(context, job) for job in jobs]


def lost_batch(context: Context, jobs: Sequence[Job]) -> list[Result]:
    """Failures that the next run tries again."""
    return [
        Result(job.key, failure(job.subjects(context), FitError(KILLED)), settled=False)
        for job in jobs
    ]


def _run(context: Context, job: Job) -> Result:
    try:
        return staged(context.folder, job.key, lambda stage: job.run(context, stage))
    except OSError:
        raise
    except Exception as fault:  # one species' failure must not cost the others' results
        tables, lasting = failure(job.subjects(context), fault), isinstance(fault, FitError)
    if lasting:
        return staged(context.folder, job.key, lambda _: tables)
    return Result(job.key, tables, settled=False)
