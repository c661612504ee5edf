"""Compressing a map tile by tile, with its overviews, and joining the parts of one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Self

import numpy as np
from isal import isal_zlib
from numpy.typing import ArrayLike
from rasterio.windows import Window

from sympatry.core.errors import InputError, require_choice
from sympatry.core.files import PathLike, whole_file
from sympatry.core.geo import Floats
from sympatry.data.geotiff import cog, map_tags
from sympatry.data.rasters.grid import Grid, extent_of
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.stacks import Numbers

TILE = 256
NODATA = {"float32": np.nan, "uint8": 255}

_IN_MEMORY_BYTES = 2**22
_TILE_SUMS = 65000  # a private tag, which gives joined maps their statistics
_FIRST_OVERVIEW = 4  # one at half size would add a quarter to the work and to the file

Place = tuple[int, int, int]  # a tile's image (0 is the map, then its overviews), row and column


class MapWriter:
    """A context manager that takes each cell of a map once, in windows of any shape.

    NaN is no data, in `uint8` maps too (stored as 255), and so are cells never written. Threads
    may write at once: the file's bytes do not depend on the windows or on their order. `legend` is
    one for all bands, or one for each. Class names also go in `side_file(path)`.
    """

    def __init__(
        self,
        path: PathLike,
        grid: Grid,
        names: Sequence[str] = ("suitability",),
        dtype: str = "float32",
        legend: Legend | Sequence[Legend] = Legend(),  # noqa: B008 (it is frozen)
        colours: Mapping[int, str] | None = None,
        year: float | None = None,
    ) -> None:
        require_choice("map type", dtype, NODATA)
        self.path, self.grid, self.bands, self.dtype = Path(path), grid, len(names), dtype
        legends = [legend] * len(names) if isinstance(legend, Legend) else legend
        self._items = map_tags.described(names, legends, year)
        self._side = map_tags.side_file(grid.crs, legends)
        self._palette = map_tags.palette(colours) if colours and len(names) == 1 else {}
        self._images = [grid]
        while max(self._images[-1].shape) > TILE:
            self._images.append(grid.scaled(_FIRST_OVERVIEW * 2 ** (len(self._images) - 1)))
        self._cells_due = {
            (level, tile.row_off, tile.col_off): tile.height * tile.width
            for level, image in enumerate(self._images)
            for tile in image.windows(TILE)
        }
        self._lock = Lock()
        self._unfinished: dict[Place, Numbers] = {}
        self._spooled: dict[Place, tuple[int, int]] = {}
        self._sums: dict[Place, Floats] = {}

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self.path.parent))
        return self

    def write(self, window: Window | None, array: ArrayLike) -> None:
        """Write (height, width), or (bands, height, width), at a window. None is the whole map."""
        top, left, height, width = extent_of(window or self.grid.whole)
        if not (0 <= top <= self.grid.height - height and 0 <= left <= self.grid.width - width):
            raise InputError(f"{window} reaches outside {self.grid}.")
        values = np.asarray(array).reshape(self.bands, height, width).transpose(1, 2, 0)
        if self.dtype == "uint8" and values.dtype.kind == "f":
            values = np.where(np.isnan(values), NODATA["uint8"], values)
        self._spread(0, top, left, values.astype(self.dtype, copy=False))

    def _spread(self, level: int, top: int, left: int, values: Numbers) -> None:
        height, width, _ = values.shape
        for row in range(top - top % TILE, top + height, TILE):
            for col in range(left - left % TILE, left + width, TILE):
                down, across = row - top, col - left
                part = values[max(down, 0) : down + TILE, max(across, 0) : across + TILE]
                self._fill(level, max(row, top), max(col, left), part)

    def __exit__(self, fault: type | None, *_: object) -> None:
        with self._spool:
            if fault is None:
                for place in self._cells_due:
                    if place not in self._spooled:
                        self._keep(place, self._unfinished.pop(place, self._blank()))
                self._assemble()

    def _blank(self) -> Numbers:
        return np.full((TILE, TILE, self.bands), NODATA[self.dtype], self.dtype)

    def _fill(self, level: int, top: int, left: int, part: Numbers) -> None:
        """Put cells in their tile, and keep the tile if that completes it."""
        down, across, (height, width, _) = top % TILE, left % TILE, part.shape
        place = level, top - down, left - across
        with self._lock:
            self._cells_due[place] -= height * width
            if self._cells_due[place] < 0:
                raise InputError(f"Windows overlap near row {top}, column {left} of {self.path}.")
            if (height, width) != (TILE, TILE):
                if place not in self._unfinished:
                    self._unfinished[place] = self._blank()
                self._unfinished[place][down : down + height, across : across + width] = part
                if self._cells_due[place]:
                    return
                part = self._unfinished.pop(place)
        self._keep(place, np.ascontiguousarray(part))

    def _keep(self, place: Place, tile: Numbers) -> None:
        """Spool a tile, and hand some of its cells on: an overview holds real values, not means."""
        # At levels 1 and 2, ISA-L's bytes now and then depend on where the process's stack lies.
        self._store(place, isal_zlib.compress(tile.data, 3))
        level, top, left = place
        if level == 0:
            self._sums[place] = np.array([_sums(tile[..., band]) for band in range(self.bands)])
        if level + 1 < len(self._images):
            step, (height, width) = 2 if level else _FIRST_OVERVIEW, self._images[level].shape
            thinned = tile[: height - top : step, : width - left : step]
            self._fill(level + 1, top // step, left // step, thinned)

    def _store(self, place: Place, data: bytes) -> None:
        with self._lock:
            self._spooled[place] = self._spool.tell(), len(data)
            self._spool.write(data)

    def _assemble(self) -> None:
        tiles = [[p for p in self._cells_due if p[0] == n] for n in range(len(self._images))]
        sums = np.array([self._sums[place] for place in tiles[0]])
        items = self._items + map_tags.statistics(sums, self.grid.width * self.grid.height)
        shared = self._palette | {map_tags.NODATA: ("s", str(NODATA[self.dtype]).encode())}
        images = [
            cog.image_tags(image.shape, self.bands, self.dtype, TILE, level > 0) | shared
            for level, image in enumerate(self._images)
        ]
        images[0] |= map_tags.placing(self.grid) | {_TILE_SUMS: ("d", sums.ravel().tolist())}
        images[0][map_tags.METADATA] = "s", f"<GDALMetadata>\n{items}</GDALMetadata>".encode()
        with whole_file(self.path) as partial:
            with partial.open("wb") as file:
                cog.write_head(file, images, [[self._spooled[p][1] for p in own] for own in tiles])
                for start, size in (self._spooled[p] for own in reversed(tiles) for p in own):
                    self._spool.seek(start)
                    cog.write_tile(file, self._spool.read(size))
            # An old side file would lend its classes and statistics to the new map.
            side_file(self.path).unlink(missing_ok=True)
            if self._side:
                side_file(self.path).write_bytes(self._side)


def side_file(path: PathLike) -> Path:
    return Path(f"{path}.aux.xml")


def join_maps(parts: Sequence[tuple[Window, PathLike]], path: PathLike, grid: Grid) -> None:
    """Join maps that `MapWriter` wrote on windows of `grid`, without decompressing them.

    Each window must be made of whole tiles, but for the grid's last row and column of tiles.
    """
    from tifffile import TiffFile

    with TiffFile(first := parts[0][1]) as tiff:
        page = tiff.pages.first
        writer = MapWriter(path, grid, [""] * page.samplesperpixel, str(page.dtype))
        items = page.tags[map_tags.METADATA].value
        writer._items = re.sub(r'</?GDALMetadata>\n?|<Item name="STATISTICS_.*\n', "", items)
        writer._side = side_file(first).read_bytes() if side_file(first).exists() else b""
        if page.colormap is not None:
            writer._palette = map_tags.palette({}) | {
                map_tags.PALETTE: ("H", page.colormap.ravel().tolist())
            }
    with writer:
        for window, part in sorted(parts, key=lambda own: extent_of(own[0])):
            top, left, height, width = extent_of(window)
            edges = top, left, (top + height) % grid.height, (left + width) % grid.width
            with TiffFile(part) as tiff:
                page, tiles = tiff.pages.first, grid.subgrid(window).windows(TILE)
                if any(edge % TILE for edge in edges) or page.shape[:2] != (height, width):
                    raise InputError(f"{part} does not fill whole tiles of {grid} at {window}.")
                sums = np.reshape(page.tags[_TILE_SUMS].value, (len(tiles), writer.bands, -1))
                for number, tile in enumerate(tiles):
                    tiff.filehandle.seek(page.dataoffsets[number])
                    place = 0, top + tile.row_off, left + tile.col_off
                    writer._store(place, tiff.filehandle.read(page.databytecounts[number]))
                    writer._sums[place] = sums[number]
                if len(writer._images) > 1:
                    step = _FIRST_OVERVIEW
                    small = len(tiff.pages) == 1  # and so has no overview
                    thinned = page.asarray()[::step, ::step] if small else tiff.pages[1].asarray()
                    writer._spread(1, top // step, left // step, np.atleast_3d(thinned))


def _sums(tile: Numbers) -> tuple[float, ...]:
    known = tile != NODATA["uint8"] if tile.dtype == np.uint8 else np.isfinite(tile)
    values = tile.ravel() if known.all() else tile[known]
    if not len(values):
        return 0, 0, 0, np.inf, -np.inf
    wide = values.astype(np.float64)
    return len(values), wide.sum(), np.square(wide, out=wide).sum(), values.min(), values.max()
