"""Open files, lent to one thread at a time and closed after use, and the bound on GDAL's memory."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock

import rasterio
from rasterio.env import PROJDataFinder, get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from sympatry.core.errors import InputError
from sympatry.data.formats.archives import on_disk

CACHE_BYTES = 128 * 2**20
_MOST_IDLE = 64
_HEADERS = {".grd": ".gri", ".gri": ".grd", ".bil": ".hdr", ".flt": ".hdr", ".rst": ".rdc"}


class _Pool:
    def __init__(self) -> None:
        self.lock, self.users = Lock(), 0
        self.idle: list[tuple[object, DatasetReader]] = []
        self.closers: set[Callable[[], None]] = set()


# The GeoTIFF library in rasterio's wheels looks up units such as km only through this variable.
if "PROJ_LIB" not in os.environ and (_proj_data := PROJDataFinder().search_wheel()):
    os.environ.setdefault("PROJ_DATA", _proj_data)

_pool = _Pool()
if hasattr(os, "register_at_fork"):  # a forked process would share each file's position
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


@cache
def bound_gdal_cache() -> None:
    """GDAL would keep blocks in 5% of the machine's memory, in each process."""
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", min(get_gdal_config("GDAL_CACHEMAX"), CACHE_BYTES))


@contextmanager
def kept_open(*closers: Callable[[], None]) -> Iterator[None]:
    """Files that are read stay open, with their decoded blocks, until the outermost block ends."""
    with _pool.lock:
        _pool.users += 1
        _pool.closers.update(closers)
    try:
        yield
    finally:
        with _pool.lock:
            _pool.users -= 1
            while not _pool.users and _pool.idle:
                _close(_pool.idle.pop()[1])
            while not _pool.users and _pool.closers:
                _pool.closers.pop()()


def version_of(path: Path) -> object:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


@contextmanager
def borrowed(address: str, version: object) -> Iterator[DatasetReader]:
    """A dataset that no other thread holds. A file rewritten since has another `version`."""
    key = address, version
    with kept_open():
        with _pool.lock:
            found = [place for place, (other, _) in enumerate(_pool.idle) if other == key]
            dataset = _pool.idle.pop(found[-1])[1] if found else None
        try:
            if dataset is None:
                dataset = _open(address)
            yield dataset
        except RasterioError as fault:
            cause, advice = fault.__cause__ or fault, _why_unreadable(Path(address))
            raise InputError(f"Cannot read {address} as a raster: {cause} {advice}") from None
        finally:
            with _pool.lock:
                _pool.idle += [] if dataset is None else [(key, dataset)]
                if len(_pool.idle) > _MOST_IDLE:
                    _close(_pool.idle.pop(0)[1])


def _open(address: str) -> DatasetReader:
    bound_gdal_cache()
    # Left to guess, GDAL reads an ASCII grid as integers when its first rows hold no decimals.
    with _pool.lock, warnings.catch_warnings(), rasterio.Env(AAIGRID_DATATYPE="Float64"):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        dataset = rasterio.open(address)
    rotated = dataset.transform.b or dataset.transform.d
    return WarpedVRT(dataset, dtype="float64", nodata=float("nan")) if rotated else dataset


def _close(dataset: DatasetReader) -> None:
    dataset.close()
    getattr(dataset, "src_dataset", dataset).close()


def _why_unreadable(path: Path) -> str:
    """Advice about a file that GDAL does not recognise."""
    other = path.with_suffix(_HEADERS.get(path.suffix.lower(), path.suffix))
    if path.exists() and not other.exists():
        return f"It needs {other.name} beside it."
    if path.suffix.lower() == ".grd" and re.search(rb"[ \t]\r?\n", on_disk(path).start(2**16)):
        return "Remove the spaces from the ends of its lines."
    return "Check that it is a raster file, and that it is complete."
