"""From paths, folders, globs, zips and xarray objects to named bands."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sympatry.core.errors import InputError, suggestion
from sympatry.core.files import matching
from sympatry.data.formats.archives import Member, members_of, on_disk, reading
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
            bands: list[Found] = []
            for path in paths:
                with reading(path):
                    bands += _bands_of(path)
            # A folder's VRT stands for the files that it is made of.
            parts = {file for own in bands for file in own.band.stack.files[1:]}
            found += [own for own in bands if own.band.stack.files[0] not in parts]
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


def _bands_of(path: Path) -> Iterator[Found]:
    admit_raster(path)
    if path.is_dir():
        yield from bands_of_file(path, str(path), str(path))
        return
    is_zip = path.suffix.lower() == ".zip"
    for file in _zipped_rasters(path) if is_zip else [on_disk(path)]:
        origin = f"{path}/{file.name}" if is_zip else str(path)
        if file.start(3) in _NETCDF:
            from sympatry.data.layers.netcdf import bands_of_netcdf

            yield from bands_of_netcdf(path, origin, file)
        else:
            if is_zip:
                require_own_data(file.address)
            yield from bands_of_file(path, origin, file.address or origin)


def _zipped_rasters(path: Path) -> list[Member]:
    """The rasters in a zip. GDAL follows a pointer to other data whatever its file is called."""
    members = members_of(path)
    for member in members.values():
        if member.suffix in (*SUFFIXES, ".ovr", ".msk") and POINTER.search(member.start(4096)):
            raise InputError(
                f"{path} holds {member.name!r}, which only points to other files or addresses. "
                "If you trust it, unpack it first."
            )
    if not (rasters := sorted(filter(_is_raster, members), key=natural_order)):
        raise InputError(f"{path} holds no raster files ({', '.join(_COMMON)}).")
    return [members[name] for name in rasters]
