"""Where tasks run: this process and loky's, or a Dask cluster. Results are the same.

Importing this is cheap, so that other processes can start while this one loads the rest.
"""

import gc
import os
import pickle
import secrets
import signal
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NoReturn, TypeVar

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from sympatry.core.errors import InputError
from sympatry.core.garbage import collect_less, uncollected
from sympatry.study.events import Monitor
from sympatry.study.results.freshness import WORK

if TYPE_CHECKING:
    from distributed import Client

    from sympatry.study.context import Context

Item = TypeVar("Item")
Out = TypeVar("Out")
Work = Callable[["Context", Item], Out]
Finished = SimpleQueue[tuple[Item, Out | BaseException]]

KILLED = "A task killed every worker that tried it. Give the workers more memory."

_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
_EARLY_HELPERS = 3  # most studies have work for so many. Others start once there is work for them.
_MOST_GROWTH_BYTES = 10**9  # at its own 300 MB, loky would restart every helper that maps
_PATIENCE_SECONDS = 0.3
_CONNECT_SECONDS = 15
_NO_SCHEDULER = "The Dask scheduler has stopped, or has cancelled the run's tasks."


def executor_for(
    jobs: int | None, scheduler: "str | Client | None", monitor: Monitor, preload: Sequence[str]
) -> "Executor":
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give 1 or more, or leave it out to use every core.")
    if scheduler is not None:
        return DaskExecutor(monitor, scheduler)
    return LocalExecutor(monitor, jobs or cpu_count(), preload)


class Executor(ABC):
    """It must be given its `context` before any work."""

    context: "Context"
    workers: int
    death: type[Exception]  # what a task gives when its worker is killed

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def each(
        self, work: Work[Item, Out], items: Sequence[Item], lost: Work[Item, Out]
    ) -> Iterator[Out]:
        """`work(context, item)` for each item, in the order that they finish.

        A worker takes the tasks that wait for it to its death, so each is tried again alone.
        `lost` stands in for the work on an item that kills its workers even then.
        """
        for item in (yield from self._attempt(work, items)):
            if (yield from self._attempt(work, [item])):
                yield lost(self.context, item)

    def map(self, function: Callable[[Item], Out], items: Iterable[Item]) -> list[Out]:
        """Like the built-in `map`, for work that needs no context."""
        done = dict(self.each(partial(_numbered, function), list(enumerate(items)), _give_up))
        return [done[position] for position in range(len(done))]

    def _attempt(
        self, work: Work[Item, Out], items: Sequence[Item]
    ) -> Generator[Out, None, list[Item]]:
        """Yields results, and returns the items whose workers died."""
        waiting, killed = deque(items), []
        finished: Finished[Item, Out] = SimpleQueue()
        try:
            self._hand_out(work, waiting, finished)
            for _ in items:
                item, outcome = self._next(work, waiting, finished)
                if isinstance(outcome, self.death):
                    killed.append(item)
                elif isinstance(outcome, BaseException):
                    raise outcome
                else:
                    yield outcome
        finally:
            waiting.clear()
        return killed

    def _next(
        self, work: Work[Item, Out], waiting: deque[Item], finished: Finished[Item, Out]
    ) -> tuple[Item, Out | BaseException]:
        while finished.empty():
            self.monitor.stop_if_cancelled()
            for item in _taken(waiting):
                return item, work(self.context, item)
            with suppress(Empty):
                return finished.get(timeout=_PATIENCE_SECONDS)
            self._while_waiting()
        return finished.get()

    @abstractmethod
    def _hand_out(
        self, work: Work[Item, Out], waiting: deque[Item], finished: Finished[Item, Out]
    ) -> None:
        """Have other processes take waiting items. This one does those that they leave."""

    def _while_waiting(self) -> None:  # noqa: B027
        """Tell the user if the wait will not end by itself."""

    @abstractmethod
    def close(self) -> None: ...

    @cached_property
    def _context_file(self) -> Path:
        """Workers load the context from the results folder, so a replaced worker can too."""
        path = self.context.folder / WORK / f"context-{secrets.token_hex(8)}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            pickle.dump(self.context, file, pickle.HIGHEST_PROTOCOL)
        return path


class LocalExecutor(Executor):
    """This process works, and helpers join in once they have imported the modules in `preload`."""

    death = BrokenProcessPool

    def __init__(self, monitor: Monitor, workers: int, preload: Sequence[str] = ()) -> None:
        super().__init__(monitor)
        self.workers, self._preload = workers, preload
        # Loky replaces a process that has grown, with no loss, and warns of it.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        # A pool ends with any of its processes, so each has its own.
        self._pools: list[ProcessPoolExecutor] = []
        self._helpers(_EARLY_HELPERS)

    def _helpers(self, wanted: int) -> list[ProcessPoolExecutor]:
        count = max(min(wanted, self.workers - 1), 0)
        with suppress(OSError):  # the others do the work of one that cannot start
            while len(self._pools) < count:
                pool = ProcessPoolExecutor(
                    1, initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD
                )
                pool.submit(_import, self._preload)
                self._pools.append(pool)
        return self._pools[:count]

    def _hand_out(
        self, work: Work[Item, Out], waiting: deque[Item], finished: Finished[Item, Out]
    ) -> None:
        def feed(pool: ProcessPoolExecutor, context_file: Path, leaving: int) -> None:
            with suppress(Exception):
                pool.submit(_in_worker, context_file, _ready, None).result()
                for item in _taken(waiting, leaving):
                    try:
                        result = pool.submit(_in_worker, context_file, work, item).result()
                    except Exception as fault:
                        return finished.put((item, fault))
                    finished.put((item, result))

        # This process is slow to answer while it works, so a second thread keeps a helper's next
        # item ready. It leaves the last items alone, for whichever process is free first.
        for pool in self._helpers(len(waiting) - 1):
            for leaving in (0, 2 * self.workers):
                arguments = pool, self._context_file, leaving
                threading.Thread(target=feed, args=arguments, daemon=True).start()

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)
        # Loky's feeders free its locks as they end. Cut short by our exit, it would report a leak.
        for thread in threading.enumerate() if self._pools else ():
            if thread.name == "QueueFeederThread":
                thread.join(_PATIENCE_SECONDS)


class DaskExecutor(Executor):
    """Dask runs all the tasks, and runs them again elsewhere if a worker dies."""

    def __init__(self, monitor: Monitor, scheduler: "str | Client") -> None:
        super().__init__(monitor)
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError(
                'A scheduler needs Dask. Install it with: pip install ".[cluster]"'
            ) from None
        try:
            self._client = (
                Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                if isinstance(scheduler, str)
                else scheduler
            )
        except (OSError, ValueError) as fault:
            raise InputError(
                f"No Dask scheduler answers at {scheduler!r} ({fault}). "
                "Start one with `dask scheduler`."
            ) from None
        self.death, self._own = KilledWorker, self._client is not scheduler
        self._pool, self._had_workers = self._client.get_executor(pure=False), True

    @property
    def workers(self) -> int:  # type: ignore[override]
        return max(sum(self._client.nthreads().values()), 1)

    def _hand_out(
        self, work: Work[Item, Out], waiting: deque[Item], finished: Finished[Item, Out]
    ) -> None:
        def collect(item: Item, future: Future[Out]) -> None:
            fault = ConnectionError(_NO_SCHEDULER) if future.cancelled() else future.exception()
            finished.put((item, fault or future.result()))

        for item in _taken(waiting):
            # Sealed, or Dask would search the item for tasks and collections of its own.
            sealed = pickle.dumps((self._context_file, work, item))
            self._pool.submit(_unseal, sealed).add_done_callback(partial(collect, item))

    def _while_waiting(self) -> None:
        has_workers = bool(self._client.nthreads())
        if self._had_workers and not has_workers:
            self.monitor.notify("The scheduler has no workers. Waiting for some to join.")
        self._had_workers = has_workers

    def close(self) -> None:
        if self._own:
            self._client.close()
        else:
            self._pool.shutdown(wait=False)


def _taken(waiting: deque[Item], leaving: int = 0) -> Iterator[Item]:
    """Items from a queue that other threads take from too."""
    with suppress(IndexError):
        while len(waiting) > leaving:
            yield waiting.popleft()


def _numbered(
    function: Callable[[Item], Out], context: "Context", entry: tuple[int, Item]
) -> tuple[int, Out]:
    return entry[0], function(entry[1])


def _import(modules: Sequence[str]) -> None:
    with uncollected():
        for name in modules:
            import_module(name)
    gc.freeze()  # loky searches all other objects for garbage, as often as every second


def _ready(context: "Context", item: None) -> None:
    pass


def _give_up(context: "Context", item: object) -> NoReturn:
    raise MemoryError(KILLED)


def _unseal(sealed: bytes) -> object:
    return _in_worker(*pickle.loads(sealed))


def _in_worker(context_file: Path, work: Work[Item, Out], item: Item) -> Out:
    return work(_load_context(context_file), item)


@lru_cache(maxsize=1)
def _load_context(path: Path) -> "Context":
    if not path.exists():
        raise InputError(
            f"A worker cannot see {path.parents[2]}. Every worker must read the study's inputs and "
            "write its results folder, at the same paths as here."
        )
    with path.open("rb") as file:
        return pickle.load(file)


def _end_with(parent: int) -> None:
    """Leave Ctrl-C to the run's own process, and leave no process behind when that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_less()
    process_executor._MAX_MEMORY_LEAK_SIZE = _MOST_GROWTH_BYTES

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
