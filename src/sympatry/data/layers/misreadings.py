"""Files that GDAL would open without complaint, and read wrongly."""

import re
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from rasterio.io import DatasetReader

from sympatry.core.errors import InputError
from sympatry.data.formats.archives import at_address
from sympatry.data.rasters.handles import borrowed, version_of

# Formats that store each cell as it is, with the bytes of any header that shares their file.
_RAW_DRIVERS = dict.fromkeys(("EHdr", "ENVI", "RRASTER", "RST", "SAGA"), 0) | {"PCRaster": 256}
_RAW_OFFSETS = ("ImageOffset", "LineOffset", "PixelOffset")
_ASCII_HEADER = re.compile(rb"(?:\s*(?:d[xy]|[a-z_]{5,})[ \t]+\S+)*", re.I)
_NUMERALS = b"0123456789+-.,eE \t\r\n\x00\x1a"
_WORD = re.compile(
    rb"(?<!\S)(?!(?:nan|NaN|null)\s)(?:\S*[^%s]\S*|[-+.,](?=\s))" % re.escape(_NUMERALS)
)


def require_whole(dataset: DatasetReader, version: object, *above: str) -> None:
    """Refuse a file that does not hold what its header, or that of a VRT `above` it, promises."""
    dataset = getattr(dataset, "src_dataset", dataset)
    name, cells = dataset.name, dataset.height * dataset.width
    if dataset.driver == "AAIGrid":
        found, lines = _count_numbers(name, version)
        if found != cells or lines == dataset.width != dataset.height:
            raise InputError(
                f"The header of {name} promises {dataset.height:,} rows of {dataset.width:,} "
                f"columns, but it holds {found:,} values on {lines:,} lines. The header's ncols "
                "or nrows is wrong, or the file is incomplete."
            )
    elif dataset.driver == "GTiff" and Path(name).is_file():
        down, across = (np.subtract(dataset.shape, 1) // dataset.block_shapes[0]).tolist()
        items = (f"BLOCK_{what}_{across}_{down}" for what in ("OFFSET", "SIZE"))
        require_bytes(name, sum(int(dataset.get_tag_item(i, "TIFF", 1) or 0) for i in items))
    elif dataset.driver == "VRT" and name not in above:
        _require_whole_sources(dataset, *above, name)
    elif dataset.driver in _RAW_DRIVERS:
        body = re.sub(r"\.grd$", ".gri", name)
        bits = int(dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", 0))
        cell = dataset.count * (bits or 8 * np.dtype(dataset.dtypes[0]).itemsize)
        skipped = int(dataset.tags(ns="ENVI").get("header_offset", _RAW_DRIVERS[dataset.driver]))
        spare = 8 * require_bytes(body, promised := cells * cell // 8 + skipped)
        if spare and any(spare % (side * cell) == 0 for side in dataset.shape):
            raise InputError(
                f"{body} holds whole rows or columns more than the {promised:,} bytes that its "
                "header promises. Check the header's rows, columns, bands and type."
            )


def _require_whole_sources(vrt: DatasetReader, *above: str) -> None:
    """GDAL itself notices when a tile of a GeoTIFF is missing, so a large mosaic opens at once."""
    bands = ElementTree.fromstring(vrt.tags(ns="xml:VRT")["xml:VRT"]).findall("VRTRasterBand")
    raw = set()
    for band, dtype in zip(bands, vrt.dtypes, strict=True):
        if name := band.findtext("SourceFilename"):
            is_relative = band.find("SourceFilename[@relativeToVRT='1']") is not None
            raw.add(body := Path(vrt.name).parent / name if is_relative else Path(name))
            start, *steps = (int(band.findtext(offset, 0)) for offset in _RAW_OFFSETS)
            last = start + np.maximum(steps, 0) @ np.subtract(vrt.shape, 1)
            require_bytes(str(body), last + np.dtype(dtype).itemsize)
    for source in {*filter(Path.is_file, map(Path, vrt.files[1:]))} - raw:
        if source.suffix.lower() not in (".tif", ".tiff", ".ovr", ".msk", ".xml"):
            with borrowed(str(source), version := version_of(source)) as dataset:
                require_whole(dataset, version, *above)


def require_bytes(address: str, promised: int) -> int:
    """Refuse a file that is shorter, and give the bytes that it has to spare."""
    if (size := at_address(address).size) < promised:
        raise InputError(
            f"{address} is incomplete: it has {size:,} bytes, and its header promises at least "
            f"{promised:,}. Download or copy it again."
        )
    return size - promised


def is_signed(dataset: DatasetReader) -> bool:
    """Whether a header that gives no type gives a negative minimum. GDAL would assume unsigned."""
    headers = [Path(file) for file in dataset.files if file.lower().endswith(".hdr")]
    texts = (header.read_bytes() for header in headers if header.is_file())
    return any(re.search(rb"(?im)^\s*minvalue\s+-\d", text) for text in texts)


@lru_cache(maxsize=1024)
def _count_numbers(address: str, version: object) -> tuple[int, int]:
    """The values and lines of an ASCII grid, in which GDAL would read most words as 0."""
    count = lines = 0
    with at_address(address).open() as stream:
        text = _ASCII_HEADER.sub(b"", stream.read(2**16), count=1)
        while text := text + stream.read(2**22) + stream.readline():
            codes = np.frombuffer(b" " + text + b" ", np.uint8)
            inked = codes > ord(" ")
            starts = np.flatnonzero(inked[1:] > inked[:-1]) + 1
            lone_sign = ((codes[starts] < ord("0")) & ~inked[starts + 1]).any()
            if (lone_sign or text.translate(None, _NUMERALS)) and (
                word := _WORD.search(text + b" ")
            ):
                raise InputError(
                    f"{address} holds {word[0][:20].decode('latin-1')!r} among its numbers. "
                    "Replace each with the header's NODATA_value, or with -9999."
                )
            count, lines, text = count + len(starts), lines + text.strip().count(b"\n") + 1, b""
    return count, lines
