"""What else GDAL would read along with a file, which a confined reader must admit first.

GDAL opens the files beside one, and follows the paths and addresses that many formats can hold.
So only formats that hold their own data are admitted, and plain VRT mosaics of those.
"""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from sympatry.core.confinement import is_confined, require_readable
from sympatry.core.errors import InputError
from sympatry.data.formats.archives import members_of, on_disk

POINTER = re.compile(rb"\A\W*[<{]|<VRTDataset|<GDAL_|<GDALTileIndex|<WCS_GDAL")

_DRIVERS = [
    *("GTiff", "AAIGrid", "GRASSASCIIGrid", "RRASTER", "netCDF", "HFA", "EHdr", "ENVI", "RST"),
    *("SAGA", "AIG", "JP2OpenJPEG", "GPKG", "PNG", "GSAG", "GSBG", "GS7BG", "GRIB", "XYZ"),
]
_SIDE_RASTERS = (".ovr", ".msk")
_VECTOR_START = re.compile(rb"(?s)SQLite format 3|\0\0\x27\x0a|fgb|\W*\{|\W*<(?:\?xml.*<)?kml")
_VECTOR_POINTER = re.compile(rb"<OGR|<WFS|<wfs:|gdal_streamed_alg")
_LINKED_CRS = re.compile(rb'(?i)"type"\s*:\s*"(?:link|url)')
_DBASE = b"\x03"
_START_BYTES = 2**15
_MOST_NESTING = 8


def admit_raster(path: Path, depth: int = 0) -> None:
    """Refuse, if readers are confined, a raster any part of which lies outside."""
    if not is_confined():
        return
    if depth > _MOST_NESTING:
        raise _points_elsewhere(path)
    for part in _admitted_parts(path):
        if (
            part != path
            and part.suffix.lower() in _SIDE_RASTERS
            and len(part.name) > len(path.name)
        ):
            admit_raster(part, depth + 1)
        if part.name.endswith(".vat.dbf") and on_disk(part).start(1) != _DBASE:
            raise _points_elsewhere(part)
    if path.suffix.lower() == ".zip" and not depth:
        for name, member in members_of(path).items():
            if member.suffix in _SIDE_RASTERS:
                require_own_data(member.address)
            if name.lower().endswith(".aux.xml") and b"OVERVIEW_FILE" in member.start(-1).upper():
                raise _points_elsewhere(path)
    elif path.is_file() and POINTER.search(on_disk(path).start(4096)):
        for source in _mosaic_sources(path):
            admit_raster(source, depth + 1)
    else:
        require_own_data(str(path))


def require_own_data(address: str) -> None:
    """Refuse, if readers are confined, a raster of a format that could name other sources."""
    if not is_confined():
        return
    try:
        with (
            rasterio.Env(),
            warnings.catch_warnings(action="ignore"),
            DatasetReader(address, driver=_DRIVERS) as dataset,
        ):
            if dataset.tags(ns="OVERVIEWS"):
                raise _points_elsewhere(address)
    except RasterioError:
        raise InputError(
            f"Cannot read {address} as a raster. Check that it is one, such as a GeoTIFF, and that "
            "it is complete, with any header file beside it."
        ) from None


def admit_vector(path: Path) -> None:
    """Refuse, if readers are confined, a vector file any part of which lies outside."""
    if not is_confined():
        return
    _admitted_parts(path)
    if not path.is_file():
        raise InputError(f"There is no vector file at {path}.")
    files = [on_disk(path)]
    if path.suffix.lower() == ".zip":
        files = [*members_of(path).values()]
        if not any(file.suffix == ".shp" for file in files):
            raise InputError(f"{path} holds no shapefile. Unpack it first.")
    elif not _VECTOR_START.match(files[0].start(_START_BYTES)):
        raise InputError(
            f"Cannot read {path} as a vector file. Save it as a GeoPackage, a shapefile or GeoJSON."
        )
    for file in files:
        start = file.start(_START_BYTES)
        is_json = re.match(rb"\W*\{\s*\"", start)
        if _VECTOR_POINTER.search(start) or (is_json and _LINKED_CRS.search(file.start(-1))):
            raise _points_elsewhere(path)


def _admitted_parts(path: Path) -> list[Path]:
    """A file and those named like it, or all that a folder holds."""
    require_readable(path)
    if path.is_dir():
        parts = list(path.iterdir())
    else:
        start = f"{path.stem}.".casefold()
        parts = [own for own in path.parent.glob("*") if own.name.casefold().startswith(start)]
    for part in parts:
        require_readable(part)
    return parts


def _mosaic_sources(path: Path) -> Iterator[Path]:
    """The files of a VRT that only lays others side by side. GDAL ignores its tags' case."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError:
        root = ElementTree.Element("unknown")
    if root.tag != "VRTDataset":
        raise _points_elsewhere(path)
    for element in root.iter():
        tag = element.tag.rpartition("}")[2].lower()
        given = {key.lower(): value for key, value in element.attrib.items()}
        if (
            given.get("subclass", "VRTSourcedRasterBand") != "VRTSourcedRasterBand"
            or given.get("domain", "").upper() == "OVERVIEWS"
            or "sourcefilename" in given
            or tag in ("openoptions", "subclass", "domain", "arraysource")
        ):
            raise _points_elsewhere(path)
        if tag == "sourcefilename":
            name = element.text or ""
            if len(element) or re.search(r"^/vsi|^\s|<|..:", name):
                raise _points_elsewhere(path)
            is_relative = given.get("relativetovrt") == "1"
            yield (path.resolve().parent / name) if is_relative else Path(name).absolute()


def _points_elsewhere(path: object) -> InputError:
    return InputError(
        f"{path} points to other files or addresses, which the app does not follow. Save its data "
        "as a GeoTIFF or a GeoPackage or, if you trust it, use `sympatry run`."
    )
