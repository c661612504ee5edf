"""Python's garbage collector, kept from searching the libraries' objects again and again."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_less() -> None:
    """For processes that are ours. Passes over half a million objects take a quarter of a run."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


@contextmanager
def uncollected() -> Iterator[None]:
    """For importing libraries. Their objects last, so they go straight to the oldest generation."""
    if not gc.isenabled() or gc.get_freeze_count():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
