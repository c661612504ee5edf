"""Bands from xarray objects, by the CF conventions. Lazy arrays stay lazy."""

import re
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator
from copy import deepcopy
from functools import lru_cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock

import cftime
import numpy as np
import xarray as xr
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.windows import Window

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import as_crs
from sympatry.data.formats.archives import reading
from sympatry.data.formats.fills import Decoder, numbers_in, valid_ranges
from sympatry.data.layers.class_labels import flag_labels
from sympatry.data.layers.encoded import Encoded
from sympatry.data.layers.found import Found
from sympatry.data.rasters.grid import CRSLike
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.layer_names import band_names
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.moments import Moment, spelt_moment
from sympatry.data.rasters.stacks import Band, Bands, Numbers

Steps = list[list[Moment | None]]  # each step stands for one moment, or for several years

_X = {"lon", "longitude", "long", "x", "easting", "degrees_east", "projection_x_coordinate"}
_Y = {"lat", "latitude", "y", "northing", "degrees_north", "projection_y_coordinate"}
_MOST_CELLS_ASTRAY = 0.5
_LARGE_CELLS = 2**20
_unpacking = Lock()


class Labelled(Encoded):
    """An array whose last dimensions are y and x. A band's key is its place along the others."""

    def __init__(self, array: xr.DataArray, crs: CRSLike, origin: str, dated: bool) -> None:
        system = as_crs(crs)
        (north, down), (west, across) = (_axis(array[d], system, origin) for d in array.dims[-2:])
        transform = Affine(across, 0, west, 0, down, north)
        super().__init__(transform, array.shape[-2:], system, origin)
        self.array, self.origin = array.variable, origin
        self.closers: tuple[Callable[[], None], ...] = ()
        how = array.encoding
        chunks = [how.get("preferred_chunks", {}).get(name, 0) for name in array.dims[-2:]]
        large = np.prod(chunks) > _LARGE_CELLS / 4 and np.prod(self.grid.shape) > 2 * _LARGE_CELLS
        self.chunks = chunks if large else None
        decoder = _decoder(array)
        self.decoders = {}
        for key in np.ndindex(array.shape[:-2]):  # the steps of a series share their verdicts
            first = (*key[:-1], 0) if dated else key
            self.decoders[key] = self.decoders.get(first) or deepcopy(decoder)

    def unturned(self, bands: Bands, window: Window) -> Numbers:
        # netCDF4 reports a chunk that it can't unpack as a RuntimeError.
        with reading(self.origin, RuntimeError), kept_open(*self.closers):
            return np.stack([self._block(band, window) for band in bands])

    def _block(self, band: tuple[int, ...], window: Window) -> Numbers:
        if self.chunks is None:
            return self.array[(*band, *window.toslices())].values
        down, across = (
            [(at, slice(max(start - at, 0), end - at)) for at in range(start // n * n, end, n)]
            for (start, end), n in zip(window.toranges(), self.chunks, strict=True)
        )
        with _unpacking:
            parts = [[_Unpacked(self, band, t, w)[r, c] for w, c in across] for t, r in down]
        return np.block(parts)


@lru_cache(maxsize=128)
class _Unpacked:
    """A large chunk, kept on disk: many windows need each, and memory can't hold a row of them."""

    def __init__(self, stack: Labelled, band: tuple[int, ...], top: int, left: int) -> None:
        height, width = stack.chunks or (0, 0)
        values = stack.array[(*band, slice(top, top + height), slice(left, left + width))].values
        self.file, self.shape, self.dtype = TemporaryFile(), values.shape, values.dtype  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        values.tofile(self.file)

    def __getitem__(self, part: tuple[slice, slice]) -> Numbers:
        return np.array(np.memmap(self.file, self.dtype, "r", shape=self.shape)[part])


def bands_of_xarray(source: xr.DataArray | xr.Dataset) -> list[Found]:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="layer" if source.name is None else source.name)
    if not (found := list(bands_of_dataset(source, "an xarray object"))):
        raise InputError(
            f"The xarray object has the dimensions {listing(source.dims)}. "
            "Rename two of them to x and y, or to lon and lat."
        )
    return found


def bands_of_dataset(
    raw: xr.Dataset, origin: str, files: tuple[Path, ...] = (), *closers: Callable[[], None]
) -> Iterator[Found]:
    """A layer for each variable and each place along its further axes, with its steps in time."""
    dataset = _decoded(raw)
    axes = {name: (_along(own, _Y), _along(own, _X)) for name, own in dataset.data_vars.items()}
    maps = [name for name in axes if all(axes[name]) and dataset[name].dtype.kind in "biuf"]
    for variable in maps:
        array = dataset[variable]
        dates = {
            d: own for d in array.dims if d not in axes[variable] and (own := _dates(dataset, d))
        }
        time = list(dates)[:1]
        others = [name for name in array.dims if name not in (*time, *axes[variable])]
        array = array.transpose(*others, *time, *axes[variable])
        steps: Steps = dates[time[0]] if time else [[None]]
        if time and len(steps) > 1 and _is_climatology(array, time[0], steps):
            others, time, steps = [*others, *time], [], [[None]]
        stack = Labelled(array, _crs_of(array, dataset), origin, bool(time))
        stack.files, stack.closers = files, closers
        stem = Path(origin).stem if files and len(maps) == 1 else str(variable)
        for place, name, title in _levels(array, others, stem):
            legend = Legend(title, str(array.attrs.get("units", "")), flag_labels(array.attrs))
            for step, moments in enumerate(steps):
                band = Band(stack, (*place, step) if time else place)
                for moment in moments if len(steps) > 1 else [moments[len(moments) // 2]]:
                    yield Found(name, band, origin, moment, legend)


def _decoded(raw: xr.Dataset) -> xr.Dataset:
    """With fills masked, but not yet scaled: that would disguise the fills that have no tag."""
    raw = raw.copy()
    for own in (own for own in raw.variables.values() if own.ndim > 1):
        own.attrs["packing"] = own.attrs.pop("scale_factor", 1), own.attrs.pop("add_offset", 0)
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.decode_cf(raw, decode_times=False, decode_timedelta=False)


def _decoder(array: xr.DataArray) -> Decoder:
    tags, how = dict(array.attrs), array.encoding
    scale, offset = map(float, tags["packing"])
    stored = np.dtype(how.get("dtype", array.dtype))
    limit = np.asarray(tags.get("valid_range", tags.get("valid_max", 0)))
    if how.get("_Unsigned") == "true" and "valid_range" in tags:
        tags["valid_range"] = limit.astype(float) % 256**stored.itemsize
    unpacked = "scale_factor" in how or "add_offset" in how  # by whoever opened the file
    ranges = valid_ranges(tags, how.get("scale_factor", scale), how.get("add_offset", offset))
    if limit.dtype.kind == "f" != stored.kind:
        ranges.reverse()  # a limit's type says whether it is a stored number or a true value
    # xarray passes over a fill whose type is not its variable's.
    fills = numbers_in(how | tags, "_FillValue", "missing_value", "nodata")
    return Decoder([np.nan] if fills and unpacked else fills, scale, offset, ranges)


def _along(array: xr.DataArray, marks: set[str]) -> Hashable | None:
    """The dimension that is marked as x, or as y, by its name or by its attributes."""
    for name in array.dims:
        said = [array[name].attrs.get(key) for key in ("axis", "standard_name", "units")]
        if marks & {str(word).lower() for word in (name, *said)}:
            return name
    return None


def _axis(axis: xr.DataArray, crs: CRS | None, origin: str) -> tuple[float, float]:
    """The first edge and the step of evenly spaced centres, in the units of the CRS."""
    centres = axis.values.astype(np.float64)
    if crs is not None and str(axis.attrs.get("units")).startswith(("km", "kilomet")):
        centres *= 1000 / crs.axis_info[0].unit_conversion_factor
    if axis.name in axis.indexes and len(centres) > 1:
        evenly, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
        if np.abs(centres - evenly).max() < _MOST_CELLS_ASTRAY * abs(step):
            return centres[0] - step / 2, step
    raise InputError(
        f"The cells of {origin} are unevenly spaced along {axis.name!r}, or have no coordinates. "
        "Sort it, or interpolate it onto a regular grid, as xarray and CDO can."
    )


def _crs_of(array: xr.DataArray, dataset: xr.Dataset) -> CRSLike:
    mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")
    names = [name for name in (mapping, "spatial_ref", "crs") if name in dataset.variables]
    for tags in (*(dataset[name].attrs for name in names), array.attrs, dataset.attrs):
        stated = (
            tags.get(key) for key in ("crs_wkt", "spatial_ref", "crs", "proj4", "proj4string")
        )
        try:
            text = next(filter(None, stated), None)
            return CRS.from_user_input(text) if text else CRS.from_cf(dict(tags))
        except (CRSError, KeyError):
            continue
    x = array[array.dims[-1]]
    in_degrees = str(x.name).lower().startswith("lon") or "degree" in x.attrs.get("units", "")
    return "EPSG:4326" if in_degrees and np.abs(x).max() < 541 else None


def _dates(dataset: xr.Dataset, name: Hashable) -> Steps | None:
    """Each step's middle, by its bounds if it has any; or all its years, if it spans several."""
    axis = dataset[name]
    bounds = axis.attrs.get("bounds", axis.encoding.get("bounds"))
    edges = dataset[bounds].transpose(name, ...) if bounds in dataset.variables else axis
    times, units = edges.values.reshape(len(axis), -1)[:, [0, -1]], str(axis.attrs.get("units"))
    units = re.sub(
        r"(?i)^(\w+) (?:since|after|from) ", lambda own: f"{own[1].lower()} since ", units
    )
    if times.dtype.kind in "iuf" and " since " in units:
        times, calendar = times.astype(float), axis.attrs.get("calendar", "none")
        calendar = "standard" if calendar == "none" else calendar
        if units.startswith(("month", "year")):  # these are of one length in 360 days only
            times = times * (12 if units.startswith("year") else 1)
            units, calendar = f"months since {units.partition(' since ')[2]}", "360_day"
        try:
            times = cftime.num2date(times, units, calendar, has_year_zero=" 0000" in units or None)
        except (ValueError, OverflowError) as fault:
            raise InputError(f"Cannot read the dates of {name!r}, in {units!r}: {fault}.") from None
    elif times.dtype.kind in "iuf":
        marks = " ".join(map(str, [name, *map(axis.attrs.get, ("axis", "standard_name"))]))
        whole_years = not (axis.values % 1).any()
        moments = [spelt_moment(own, whole_years) for own in axis.values.tolist()]
        is_time = re.search(r"(?i)time|year|date|\bt\b", marks) and all(moments)
        return [[moment] for moment in moments] if is_time else None
    elif times.dtype.kind == "M":
        times = times.astype("datetime64[us]").astype(object)
    elif not isinstance(times[0, 0], cftime.datetime):
        return None
    steps: Steps = []
    for start, end in times:
        middle, years = start + (end - start) / 2, round((end - start).days / 365.25)
        day = middle.day + middle.hour / 24 + middle.minute / 1440
        first = round(start.year + (start.month - 1) / 12)
        spanned: list[Moment | None] = [Moment(first + year) for year in range(years)]
        steps.append(spanned if years > 1 else [Moment(middle.year, middle.month, day)])
    return steps


def _is_climatology(array: xr.DataArray, time: Hashable, steps: Steps) -> bool:
    """Whether the steps are the seasons of an average year, whatever year they are stamped."""
    stated = "climatology" in array[time].attrs or "over years" in array.attrs.get(
        "cell_methods", ""
    )
    starts = [step[0].year for step in steps if step[0]]
    return (stated or len(steps[0]) > 1) and np.ptp(starts) <= (len(steps) > 2)


def _levels(
    array: xr.DataArray, others: list[Hashable], stem: str
) -> Iterator[tuple[tuple[int, ...], str, str]]:
    """The place, name and title of each layer along axes such as depth."""
    places, title = list(np.ndindex(array.shape[: len(others)])), array.attrs.get("long_name", "")
    axes = [array[name] for name in others if array.sizes[name] > 1]
    texts = [str(array.name)] * len(places)
    if isinstance(title, list | tuple):  # rioxarray's names of bands
        texts, title = list(title) if len(title) == len(places) else texts, ""
    elif len(axes) == 1 and axes[0].dtype.kind in "OUS":
        texts = list(axes[0].values.astype(str)) if hasattr(axes[0].item(0), "strip") else texts
    levels = [
        [f"{axis.name} {value} {axis.attrs.get('units', '')}".strip() for value in axis.values]
        for axis in axes
    ]
    names = band_names(stem, texts)
    for place, name, level in zip(places, names, product(*levels), strict=True):
        yield place, name, ", ".join(filter(None, [str(title), *level]))
