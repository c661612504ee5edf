"""NetCDF files, which xarray reads: whole, in bounded memory, and closed after use."""

import warnings
from pathlib import Path

import netCDF4
import xarray as xr
from scipy.io import netcdf_file
from xarray.backends import CachingFileManager, NetCDF4DataStore

from sympatry.core.errors import InputError
from sympatry.data.formats.archives import Member
from sympatry.data.layers.found import Found
from sympatry.data.layers.misreadings import require_bytes
from sympatry.data.layers.xarrays import bands_of_dataset
from sympatry.data.rasters.handles import kept_open

_CACHE_BYTES = 2**23  # for each variable


def bands_of_netcdf(path: Path, origin: str, file: Member) -> list[Found]:
    """The maps in every group of a file, which may lie in the archive at `path`."""
    netCDF4.set_chunk_cache(_CACHE_BYTES)
    in_memory = {} if file.path else {"memory": file.start(-1)}
    manager = CachingFileManager(netCDF4.Dataset, origin, mode="r", kwargs=in_memory)  # type: ignore[type-var]
    found: list[Found] = []
    with kept_open(manager.close):
        groups = [(manager.acquire(), xr.Dataset())]
        for group, parent in groups:
            store = NetCDF4DataStore(manager, group.path)
            own = xr.open_dataset(store, decode_cf=False, cache=False)
            if file.path and group.disk_format == "NETCDF3":
                _require_every_value(path, own, file.start(4)[3])
            own = own.assign_coords({d: parent[d] for d in parent.coords if d not in own})
            groups += [(child, own) for child in group.groups.values()]
            found += bands_of_dataset(own, origin, (path,), manager.close)
    if not found:
        raise InputError(f"{origin} holds no map on an evenly spaced grid. Regrid it first.")
    return found


def _require_every_value(path: Path, dataset: xr.Dataset, version: int) -> None:
    """The NetCDF library reads what is missing from a classic file as zeros."""
    require_bytes(str(path), dataset.nbytes)
    if version < 5:  # SciPy knows where each variable starts, and so counts the header too
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            try:
                netcdf_file(stream, mmap=True).close()
            except ValueError:
                require_bytes(str(path), path.stat().st_size + 1)
