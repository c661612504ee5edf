"""One kind of a model's maps, whole: as a GeoTIFF or as an array."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import joblib
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from threadpoolctl import threadpool_limits

from sympatry.core.errors import InputError, suggestion
from sympatry.core.files import PathLike
from sympatry.core.map_kinds import KINDS, codes_of, kind_of
from sympatry.data.geotiff import MapWriter
from sympatry.data.places import Cells, Environment
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.legends import Legend
from sympatry.evaluate.metrics import Values
from sympatry.maps.projection import Mappable, Maps, Projection
from sympatry.maps.windows import windows_for_threads

if TYPE_CHECKING:
    import xarray as xr

MAX_ARRAY_VALUES = 2**30


class WholeMap:
    """A map with a band per species, which threads predict window by window."""

    def __init__(self, model: Mappable, environment: Environment, kind: str) -> None:
        grid = model.grid(environment)
        if grid is None or environment.layers is None:
            raise InputError("A map needs layers. For a table of sites, use predict.")
        self.model, self.environment, self.kind, self.grid = model, environment, kind, grid
        self.windows = windows_for_threads(environment.layers.on(grid), len(model.species_))
        # A name that is not declared may be one of the many maps of a kind without a title.
        self.skip = {name for name in KINDS if KINDS[name].title or kind in KINDS} - {kind}
        corner = Window(0, 0, 1, 1)
        bands = self._bands(corner)
        self.species = [species for species, _ in bands]
        self.codes = [codes_of(name) for _, name in bands]
        if not self.species:
            made = Projection(model, [Cells(grid, environment, corner)]).maps
            kinds = sorted({own for _, own in made})
            raise InputError(f"This model makes no {kind!r} map. {suggestion(kind, kinds)}")

    def write(self, path: PathLike, threads: int | None = None) -> Path:
        sets = filter(None, [self.environment.layers, *self.environment.sources.values()])
        require_safe_target(Path(path), (file for layers in sets for file in layers.files))
        year = self.environment.year
        with map_writer(path, self.grid, self.kind, self.species, year, self.codes) as writer:
            self._predict(writer.write, threads)
        return Path(path)

    def array(self, threads: int | None = None) -> "xr.DataArray":
        shape = (len(self.species), *self.grid.shape)
        if np.prod(shape) > MAX_ARRAY_VALUES:
            raise InputError(
                f"The map has {np.prod(shape):,} values, and at most {MAX_ARRAY_VALUES:,} are held "
                "in memory. Write it to a file with write_map."
            )
        values = np.empty(shape, np.float32)

        def keep(window: Window, bands: Values) -> None:
            values[:, *window.toslices()] = bands

        self._predict(keep, threads)
        return as_xarray(values, self.species, self.grid, self.kind)

    def overview(self, side: int) -> dict[str, NDArray[np.float32]]:
        """Each species' map at even steps, with at most `side` cells each way."""
        step = -(-max(self.grid.shape) // side)
        rows, columns = (np.arange(min(step, n) // 2, n, step) for n in self.grid.shape)
        values = np.empty((len(self.species), len(rows), len(columns)), np.float32)

        def keep(window: Window, bands: Values) -> None:
            top, left = window.row_off, window.col_off
            down = slice(*np.searchsorted(rows, [top, top + window.height]))
            across = slice(*np.searchsorted(columns, [left, left + window.width]))
            values[:, down, across] = bands[:, rows[down, None] - top, columns[across] - left]

        self._predict(keep, None)
        return dict(zip(self.species, values, strict=True))

    @kept_open()
    def _predict(self, take: Callable[[Window, Values], None], threads: int | None) -> None:
        def predict(window: Window) -> None:
            bands = np.stack(list(self._bands(window).values()))
            take(window, bands.reshape(-1, window.height, window.width))

        with threadpool_limits(1), ThreadPoolExecutor(threads or joblib.cpu_count()) as pool:
            list(pool.map(predict, self.windows))

    def _bands(self, window: Window) -> Maps:
        cells = Cells(self.grid, self.environment, window)
        maps = Projection(self.model, [cells], skip=self.skip).maps
        return {subject: values for subject, values in maps.items() if subject[1] == self.kind}


def as_xarray(values: Values, species: Sequence[str], grid: Grid, kind: str) -> "xr.DataArray":
    """With its reference system as the CF conventions, rioxarray and GDAL expect it."""
    import xarray as xr

    x, y = grid.centres()
    array = xr.DataArray(values, {"species": list(species), "y": y, "x": x}, name=str(kind))
    if grid.crs is None:
        return array
    reference = grid.crs.to_cf() | {"GeoTransform": " ".join(map(str, grid.transform.to_gdal()))}
    array = array.assign_coords(spatial_ref=((), 0, reference))
    return array.assign_attrs(grid_mapping="spatial_ref", crs=grid.crs.to_string())


def map_writer(
    path: PathLike,
    grid: Grid,
    kind: str,
    bands: Sequence[str],
    year: int | None = None,
    names: Sequence[Sequence[str]] = (),
) -> MapWriter:
    """`names` are those behind each band's codes, for the kinds of map that name predictors."""
    declared = kind_of(kind)
    classes = {} if declared.breaks else dict(enumerate(declared.classes))
    legend = Legend(declared.title, classes={code: own[0] for code, own in classes.items()})
    colours = {code: own[1] for code, own in classes.items()}
    named = [replace(legend, classes=dict(enumerate(own))) for own in names if declared.named]
    return MapWriter(path, grid, bands, declared.dtype, named or legend, colours, year)


def require_safe_target(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write a map over a file that it is made from."""
    if path.is_dir() or path.resolve() in {file.resolve() for file in inputs}:
        raise InputError(f"{path} is a folder or one of the inputs. Write the map elsewhere.")
