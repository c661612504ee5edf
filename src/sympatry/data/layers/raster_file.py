"""One raster that GDAL reads, as a stack of true values, north-up."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.data.formats.fills import Decoder, Tags, numbers_in, valid_ranges
from sympatry.data.layers.class_labels import flag_labels, gdal_labels
from sympatry.data.layers.encoded import Encoded
from sympatry.data.layers.found import Found
from sympatry.data.layers.misreadings import is_signed, require_whole
from sympatry.data.rasters.grid import Indices
from sympatry.data.rasters.handles import borrowed, version_of
from sympatry.data.rasters.layer_names import band_names
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.moments import Moment
from sympatry.data.rasters.stacks import Band, Bands, Numbers, Values, pick_by_window

_CHUNK_CELLS = 2**19
_LARGE_CELLS = 2**24
_REMEMBERED_CELLS = 2**16
_NOTHING = np.empty(0, np.int64), np.empty(0, np.float32)


class RasterFile(Encoded):
    """Bands are keyed by GDAL's band numbers, from 1."""

    def __init__(self, address: str, version: object, dataset: DatasetReader, path: Path) -> None:
        self.address, self.version, self.block = address, version, dataset.block_shapes[0]
        wkt = dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else ""
        crs = None if wkt.startswith("ENGCRS") else wkt or None
        if dataset.transform.is_identity and crs is None:
            raise InputError(
                f"{path} does not say where its cells lie, or they are not evenly spaced. "
                "Export it from a GIS as a GeoTIFF on a regular grid."
            )
        super().__init__(dataset.transform, dataset.shape, crs, path)
        self.files = tuple(dict.fromkeys([path, *filter(Path.is_file, map(Path, dataset.files))]))
        self.striped = self.block[1] >= self.grid.width
        self.dtype = np.result_type(*dataset.dtypes)
        if self.dtype.kind == "u" and is_signed(dataset):
            self.dtype = np.dtype(self.dtype.name[1:])
        self.one_type = len(set(dataset.dtypes)) == 1
        self.has_mask = False  # while the last band is looked at
        self.alpha = [n for n in dataset.indexes[-1:] if self._is_alpha(dataset, n)]
        flags = dataset.mask_flag_enums[0]
        is_data = MaskFlags.alpha in flags and not self.alpha
        self.has_mask = MaskFlags.per_dataset in flags and not is_data

    def unturned(self, bands: Bands, window: Window) -> Numbers:
        with borrowed(self.address, self.version) as dataset:
            if self.one_type:
                stored = dataset.read(list(bands), window=window).view(self.dtype)
            else:
                stored = np.stack([dataset.read(band, window=window) for band in bands])
            if self.has_mask:
                stored = np.where(dataset.read_masks(1, window=window) > 0, stored, np.nan)
        return stored

    def pick_inside(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        """Scattered cells cost a block each, and background cells are picked twice (to see that
        they have data, then as predictors), so the cells of a large file are remembered.
        """
        if self.grid.height * self.grid.width < _LARGE_CELLS or len(rows) > _REMEMBERED_CELLS:
            return self._pick(bands, rows, cols)
        cells = rows * self.grid.width + cols
        memory = [self.memo.get(band, _NOTHING) for band in bands]
        new = np.unique(np.concatenate([np.setdiff1d(cells, known) for known, _ in memory]))
        picked = np.empty((len(bands), 0), np.float32)
        if len(new):
            picked = self._pick(bands, *np.divmod(new, self.grid.width))
        values = np.empty((len(bands), len(rows)), np.float32)
        for place, (known, kept) in enumerate(memory):
            known, first = np.unique(np.r_[known, new], return_index=True)
            kept = np.r_[kept, picked[place]][first]
            values[place] = kept[np.searchsorted(known, cells)]
            if len(known) <= _REMEMBERED_CELLS:
                self.memo[bands[place]] = known, kept
        return values

    def _pick(self, bands: Bands, rows: Indices, cols: Indices) -> Values:
        dtype = np.float64 if self.has_mask else self.dtype
        chunk = self._chunk(rows, cols)
        return self.decoded(bands, pick_by_window(self.stored, bands, rows, cols, chunk, dtype))

    def _chunk(self, rows: Indices, cols: Indices) -> tuple[int, int]:
        """Single blocks where the cells are scattered, and larger reads where they are dense."""
        height, width = self.block
        across = -(-self.grid.width // width)
        touched = len(np.unique(rows // height * across + cols // width))
        blocks = across * -(-self.grid.height // height)
        if touched < blocks / 2 and self.grid.height * self.grid.width > _CHUNK_CELLS:
            return self.block
        return height * max(_CHUNK_CELLS // (height * width * across), 1), width * min(across, 8)

    def _is_alpha(self, dataset: DatasetReader, band: int) -> bool:
        """GDAL calls the fourth band of any bytes alpha, so its name and values must agree."""
        if dataset.colorinterp[band - 1] != ColorInterp.alpha:
            return False
        if name := dataset.descriptions[band - 1]:
            return "alpha" in name.lower()
        return bool(np.isin(self.survey(band), [0, 255, 65535]).all())


def bands_of_file(path: Path, origin: str, address: str) -> list[Found]:
    """The bands at one of GDAL's addresses: a file, one in a zip, or a part of either."""
    with borrowed(address, version := version_of(path)) as dataset:
        if not dataset.count:
            parts = dataset.subdatasets
            return [band for own in parts for band in bands_of_file(path, origin, own)]
        require_whole(dataset, version)
        stack = RasterFile(address, version, dataset, path)
        numbers = [number for number in dataset.indexes if number not in stack.alpha]
        tags = {number: {**dataset.tags(), **dataset.tags(number)} for number in numbers}
        stack.decoders = _decoders(dataset, tags)
        labels, units, texts = gdal_labels(dataset), dataset.units, dataset.descriptions
        moments = _band_dates(dataset)
    names = band_names(Path(origin).stem, [texts[n - 1] for n in numbers[: 1 if moments else None]])
    found = []
    for place, (n, own) in enumerate(tags.items()):
        classes = labels[n - 1] or flag_labels(own)
        legend = Legend(own.get("long_name", ""), units[n - 1] or own.get("units", ""), classes)
        name, moment = (names[0], moments[n - 1]) if moments else (names[place], None)
        found.append(Found(name, Band(stack, n), origin, moment, legend))
    return found


def _decoders(dataset: DatasetReader, tags: Mapping[int, Tags]) -> dict[object, Decoder]:
    """GDAL's own tags, or else CF's attributes as a conversion left them in the metadata."""
    stated = list(
        zip(dataset.nodatavals, dataset.scales, dataset.offsets, dataset.dtypes, strict=True)
    )
    decoders: dict[object, Decoder] = {}
    for band, own in tags.items():
        nodata, scale, offset, dtype = stated[band - 1]
        # Floats have been unpacked already, whatever attributes they still carry.
        if (scale, offset) == (1, 0) and np.dtype(dtype).kind != "f":
            scale = next(iter(numbers_in(own, "scale_factor")), 1) or 1
            offset = next(iter(numbers_in(own, "add_offset")), 0)
        fills = [nodata] * (nodata is not None) + numbers_in(own, "_FillValue", "missing_value")
        decoders[band] = Decoder(fills, scale, offset, valid_ranges(own, scale, offset))
    return decoders


def _band_dates(dataset: DatasetReader) -> list[Moment] | None:
    """The dates that terra gives to bands of one name; it writes a year as 2019-00-00."""
    texts = (dataset.tags(number).get("DATE_TIME", "") for number in dataset.indexes)
    dates = filter(None, (re.match(r"(\d{4})-(\d\d)-(\d\d)", text) for text in texts))
    moments = [Moment(*map(int, date.groups())) for date in dates]
    one_series = len(set(dataset.descriptions)) == 1 and len(set(moments)) == dataset.count
    return moments if one_series else None
