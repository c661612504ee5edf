"""From paths, folders, globs, zips and xarray objects to named bands."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sympatry.core.errors import InputError, suggestion
from sympatry.core.files import matching
from sympatry.data.formats.archives import DAMAGE, in_zip, on_disk
from sympatry.data.formats.references import POINTER, admit_raster, require_own_data
from sympatry.data.formats.vectors import holds_shapes
from sympatry.data.layers.found import Found, by_name
from sympatry.data.layers.raster_file import bands_of_file
from sympatry.data.rasters.layer_names import natural_order

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

Source: TypeAlias = "str | os.PathLike[str] | DataArray | Dataset"

_NETCDF = (b"CDF", b"\x89HD")
_COMMON = (".tif", ".tiff", ".asc", ".grd", ".nc", ".vrt")
SUFFIXES = (*_COMMON, ".gtiff", ".nc4", ".img", ".bil", ".flt", ".rst", ".sdat", ".jp2")
SIDE_FILES = (".xml", ".ovr", ".prj", ".gri", ".hdr", ".tfw", ".dbf", ".cpg", ".json", ".msk")

VECTOR_SUFFIXES = (".shp", ".geojson", ".gpkg", ".fgb", ".kml", ".gml")


def split_vectors(sources: "Source | Iterable[Source]") -> tuple[list[Source], list[Path]]:
    """The sources that are rasters, and the files of shapes."""
    single = isinstance(sources, str) or hasattr(sources, "dims")
    given: list = [sources] if single or not isinstance(sources, Iterable) else list(sources)
    rasters: list[Source] = []
    vectors = []
    for source in given:
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in VECTOR_SUFFIXES:
            paths = _expand(Path(source).expanduser())
            vectors += [path for path in paths if holds_shapes(path)]
            rasters += [path for path in paths if path not in vectors]
        else:
            rasters.append(source)
    return rasters, vectors


def find_bands(sources: list[Source]) -> list[Found]:
    """Every band of every source, in the order given; a file that is named twice counts once."""
    found: list[Found] = []
    seen = set()
    for source in sources:
        if isinstance(source, str | os.PathLike):
            paths = [path for path in _expand(Path(source).expanduser()) if path not in seen]
            seen.update(paths)
            found += _without_mosaic_parts([band for path in paths for band in _bands_of(path)])
        elif hasattr(source, "dims"):
            from sympatry.data.layers.xarrays import bands_of_xarray

            found += bands_of_xarray(source)
        else:
            raise InputError(
                f"Layers come from paths or xarray objects, not from a {type(source).__name__}. "
                "For plain arrays, use Layers.from_arrays."
            )
    return found


def layer_names_in(sources: Iterable[Source], dated_names: bool = True) -> list[str]:
    """What `Layers.open` would call the layers, wherever they lie."""
    rasters, vectors = split_vectors(sources)
    return [*by_name(find_bands(rasters), dated_names), *(path.stem for path in vectors)]


def _expand(path: Path) -> list[Path]:
    if path.is_file() or (path / "hdr.adf").is_file():
        header = path.with_suffix(".grd")
        return [(header if path.suffix == ".gri" and header.is_file() else path).absolute()]
    if path.is_dir():
        paths = [file for file in path.iterdir() if _is_raster(file.name)]
        paths += [header.parent for header in path.glob("*/hdr.adf")]
        if not paths:
            raise InputError(f"The folder {path} holds no raster files ({', '.join(_COMMON)}).")
    else:
        paths = [file for file in matching(path) if file.suffix.lower() not in SIDE_FILES]
        paths = [file for file in paths if _is_raster(file.name)] or paths
        if not paths:
            near = [f.name for f in path.parent.glob("*") if _is_raster(f.name)]
            hint = suggestion(path.name, near) if near else "Check the path."
            raise InputError(f"There is no layer file at {path}. {hint}")
    return sorted((file.absolute() for file in paths), key=lambda file: natural_order(str(file)))


def _is_raster(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not Path(name).name.startswith(".")


def _without_mosaic_parts(found: list[Found]) -> list[Found]:
    """A folder's VRT stands for the files that it is made of."""
    parts = {file for band in found for file in band.band.stack.files[1:]}
    return [band for band in found if band.band.stack.files[0] not in parts]


def _bands_of(path: Path) -> Iterator[Found]:
    admit_raster(path)
    status = path.stat()
    version = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    for member in _zipped_rasters(path) if path.suffix.lower() == ".zip" else [None]:
        file = in_zip(on_disk(path))[member] if member else path.is_file() and on_disk(path)
        if file and file.start(3) in _NETCDF:
            from sympatry.data.layers.netcdf import bands_of_netcdf

            yield from bands_of_netcdf(path, file)
        else:
            if member:
                require_own_data(f"/vsizip/{path}/{member}")
            yield from bands_of_file(path, member, version)


def _zipped_rasters(path: Path) -> list[str]:
    """The rasters in a zip. GDAL follows a pointer to other data whatever its file is called."""
    try:
        members = in_zip(on_disk(path))
        opened = [m for m in members.values() if m.suffix in (*SUFFIXES, ".ovr", ".msk")]
        pointers = [member.name for member in opened if POINTER.search(member.start(4096))]
    except DAMAGE:
        raise InputError(f"{path} is not a complete zip file. Download it again.") from None
    if pointers:
        raise InputError(
            f"{path} holds {pointers[0]!r}, which only points to other files or addresses. "
            "If you trust it, unpack it first."
        )
    if not (rasters := sorted(filter(_is_raster, members), key=natural_order)):
        raise InputError(f"{path} holds no raster files ({', '.join(_COMMON)}).")
    return rasters
