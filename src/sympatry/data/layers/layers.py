"""Opening layers, combining them into scenarios and derived layers, and describing them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from shapely import Geometry

from sympatry.core import notebook
from sympatry.core.errors import InputError, listing
from sympatry.core.files import PathLike
from sympatry.core.geo import Floats
from sympatry.data.derived import Derivation, Focal
from sympatry.data.formats.vectors import read_shapes, reprojected, with_companions
from sympatry.data.geotiff import MapWriter
from sympatry.data.layers import inspection
from sympatry.data.layers.found import by_name
from sympatry.data.layers.layer import Layer
from sympatry.data.layers.layer_set import LayerSet
from sympatry.data.layers.opening import Source, find_bands, split_vectors
from sympatry.data.layers.settings import Rescaling, settled
from sympatry.data.outlines import Outlines, read_outlines
from sympatry.data.rasters.alignment import common_grid, overlap
from sympatry.data.rasters.grid import CRSLike, Grid
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.layer_names import as_names, match, paired, resolve
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.masks import inside, window_around
from sympatry.data.rasters.sampling import Seed, count_cells, draw_cells
from sympatry.data.rasters.stacks import Band, InMemory, Stack

if TYPE_CHECKING:
    from sympatry.plot.style import Drawn, Target

_SUMMARY_COLUMNS = ["layer", "title", "units", "minimum", "maximum", "classes", "dates"]


class Layers(LayerSet):
    """Named rasters on one grid, read only where they are needed.

    Make one with `open` or `from_arrays`. It never changes, and threads may share it.
    """

    @classmethod
    @kept_open()
    def open(
        cls,
        sources: "Source | Iterable[Source]",
        categorical: Iterable[str] = (),
        crs: CRSLike = None,
        grid: Grid | None = None,
        rescale: Rescaling | None = None,
        lookback_months: int | None = None,
        dated_names: bool = True,
        *,
        use: Iterable[str] | Callable[[str], object] | None = None,
        continuous: Iterable[str] = (),
        nodata: Rescaling | None = None,
        confirm: Iterable[str] = (),
        titles: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> "Layers":
        """Open paths, folders, globs, zips and xarray objects, without loading their values.

        `crs` is for files that state none ("none": a plain plane). `rescale` maps a name to a
        factor, or to a factor and then an offset. Names that differ only in a closing year or
        date are one layer with a time axis, unless `dated_names` is false. `use` names the layers
        to keep, or tests each name. Layers with class labels are categorical unless listed as
        `continuous`. `nodata` gives further values that mean no data, and the values of layers in
        `confirm` are never questioned. `titles` and `units` replace what the files state.
        """
        if lookback_months is not None and not 1 <= lookback_months == int(lookback_months):
            raise InputError(f"lookback_months must be 1, 2, 3, ..., not {lookback_months}.")
        if crs is None and grid is not None:
            crs = grid.crs or "none"
        rasters, vectors = split_vectors(sources)
        if not rasters and not (vectors and grid):
            raise InputError("No raster layers were given. Name at least one raster file.")
        found = by_name(find_bands(rasters), dated_names)
        used = known = [*found, *(path.stem for path in vectors)]
        if use is not None:
            wanted = filter(use, known) if callable(use) else as_names(use)
            used = [resolve(name, known) for name in wanted]
        numbers = {resolve(name, found) for name in as_names(continuous)}
        classes = {resolve(name, found) for name in as_names(categorical)}
        settings: dict[str, dict] = {name: {} for name in found}
        given: dict[str, Mapping | None]
        given = {"rescale": rescale, "nodata": nodata, "title": titles, "units": units}
        for key, by_layer in given.items():
            for name, value in (by_layer or {}).items():
                settings[resolve(name, found)][key] = value
        grids = dict.fromkeys(step.band.stack.grid for steps in found.values() for step in steps)
        stated, sure, layers = [own for own in grids if own.crs], as_names(confirm), {}
        # Shapes alone have no grid, so they keep the rasters for theirs.
        for name in [name for name in used if name in found] or found:
            settings[name] |= {"confirm": bool(match(name, sure)), "continuous": name in numbers}
            layers[name] = settled(name, found[name], stated, crs, **settings[name])
        classes = classes.union(name for name in layers if layers[name].legend.classes) - numbers
        chosen = grid or _common_grid(layers, classes)
        common = None if grid else chosen
        opened = cls(chosen, tuple(layers), layers, frozenset(classes), {}, lookback_months, common)
        for path in (path for path in vectors if path.stem in used):
            opened = opened.with_shapes(path.stem, path)
        return opened

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, ArrayLike], grid: Grid, categorical: Iterable[str] = ()
    ) -> "Layers":
        """Layers from copies of (height, width) arrays. NaN and masked cells have no data."""
        values = np.empty((len(arrays), *grid.shape), np.float32)
        for place, (name, array) in enumerate(arrays.items()):
            if np.shape(array) != grid.shape:
                raise InputError(
                    f"{name!r} has shape {np.shape(array)}, but the grid {grid.shape}."
                )
            values[place] = np.ma.asarray(array, dtype=np.float32).filled(np.nan)
        values[np.isinf(values)] = np.nan
        return cls.from_stack(InMemory(values, grid), list(arrays), categorical)

    @classmethod
    def from_stack(
        cls, stack: Stack, names: Sequence[str], categorical: Iterable[str] = ()
    ) -> "Layers":
        """Layers from any lazy source of values, whose bands are keyed 0, 1, ..."""
        bands = {name: Layer((Band(stack, key),)) for key, name in enumerate(names)}
        classes = frozenset(resolve(name, names) for name in as_names(categorical))
        return cls(stack.grid, tuple(names), bands, classes)

    def __repr__(self) -> str:
        return f"Layers({listing(self._names)} on {self.grid})"

    def only(self, names: Iterable[str]) -> "Layers":
        """Like `select`, but the others no longer shape the grid, unless the user chose it."""
        part = self.select(names)
        if part._names == self._names:
            return self
        rasters = {n: own for n, own in part._sources.items() if not own.band.stack.is_drawn}
        if part._sources == self._sources or self._common_grid != self.grid or not rasters:
            return part
        grid = _common_grid(rasters, self._categorical)
        return replace(part, grid=grid, _common_grid=grid)

    def on(self, grid: Grid) -> "Layers":
        """The same layers on another grid. Derived layers are computed on the new cells."""
        if grid == self.grid:
            return self
        # A study area says nothing of another region.
        area = None
        if self.area is not None and overlap(self.grid, grid) is not None:
            area = reprojected(np.array([self.area]), self.grid.crs, grid.crs, "the study area")[0]
        return replace(self, grid=grid, _common_grid=None, area=area)

    def within(self, area: Geometry) -> "Layers":
        """The layers cut to a study area in their CRS, with no data outside it, in any scenario.

        Derived layers still see what lies beyond its edge.
        """
        grid = self.grid
        if not area.area:
            raise InputError("The study area encloses nothing. Give a polygon.")
        if (window := window_around(grid, area)) is None:
            raise InputError(f"The study area lies outside the layers, on {grid}. Check its CRS.")
        return replace(self, grid=grid.subgrid(window), _common_grid=None, area=area)

    def outside_area(self, x: Floats, y: Floats) -> NDArray[np.bool_]:
        """Which points, in the grid's CRS, lie in no cell of the study area, if there is one."""
        if self.area is None:
            return np.zeros(len(x), bool)
        rows, cols = self.grid.cell_of(x, y)
        return (rows < 0) | ~inside(self.grid, self.area, *self.grid.centre_of(rows, cols))

    def with_categorical(self, names: Iterable[str]) -> "Layers":
        """The same layers, of which these too hold classes, and so are never interpolated."""
        classes = self._categorical.union(self._resolved(names))
        return self if classes == self._categorical else replace(self, _categorical=classes)

    def updated(self, other: "Layers") -> "Layers":
        """A scenario: layers of `other` replace those of the same name, and the rest stay."""
        sources, pairs = dict(self._sources), self.replaced_by(other)
        for ours, theirs in pairs.items():
            layer = other._source(theirs)
            if layer.grid != self.grid and overlap(self.grid, layer.grid) is None:
                raise InputError(
                    f"The scenario's {theirs!r} lies on {layer.grid}, away from the present "
                    f"{self.grid}. Check its CRS."
                )
            changes, legend = self.legend(ours).recoding(ours, layer.legend)
            sure = layer.is_confirmed or (ours in sources and sources[ours].is_confirmed)
            sources[ours] = replace(layer.recoded(changes), legend=legend, is_confirmed=sure)
        derived = {name: spec for name, spec in self._derived.items() if name not in pairs}
        return replace(self, _sources=sources, _derived=derived, _common_grid=None)

    def under(self, other: "Layers", needed: Collection[str] = ()) -> "Layers":
        """As `updated`, or, if `other` shows another region, the `needed` layers on its grid."""
        if overlap(self.grid, other.grid) is not None:
            return self.updated(other)
        home = self.select([name for name in self._names if name in needed] or self._names)
        moved = home.on(other.grid).updated(other)
        if lacking := [name for name in home._names if name not in moved.changed_from(home, False)]:
            raise InputError(
                f"The scenario lies on {other.grid}, away from the present {self.grid}. Check its "
                f"CRS. If it shows another region, it also needs {listing(lacking)}."
            )
        return moved.select(home._names)

    def coded_like(self, legends: Mapping[str, Legend], categorical: Collection[str]) -> "Layers":
        """The layers as a model knew them: which hold classes, and which code has which label.

        Classes that it knew without labels go by their codes.
        """
        coded = {
            name: layer.coded_like(name, legends[known])
            for name, layer in self._sources.items()
            if (known := match(name, legends))
        }
        layers, classes = self._with(coded), {n for n in self._known if match(n, categorical)}
        is_same = classes == self._categorical
        return layers if is_same else replace(layers, _categorical=frozenset(classes))

    def replaced_by(self, other: "Layers") -> dict[str, str]:
        """The names here that a scenario replaces, each with its spelling there."""
        return paired(self._known, other._names)

    def changed_from(self, present: "Layers", dated: bool) -> list[str]:
        """The layers that a scenario has replaced or, if it is `dated` otherwise, moved in time."""
        before = {name: layer.bands for name, layer in present._sources.items()}
        changed = [
            name
            for name, layer in self._sources.items()
            if layer.bands != before.get(name) or (dated and layer.moments)
        ]
        for name, spec in self._derived.items():
            changed += [name] * (resolve(spec.input, self._known) in changed)
        return changed

    def merged(self, other: "Layers") -> "Layers":
        """These layers and another's, on this grid."""
        if both := [name for name in other._names if name in self._known]:
            raise InputError(f"Both sets of layers hold {listing(both)}. Rename or select some.")
        added = {name: other._source(name) for name in other._names}
        return replace(
            self,
            _names=self._names + other._names,
            _sources={**self._sources, **added},
            _categorical=self._categorical | set(other.categorical),
            lookback_months=self.lookback_months or other.lookback_months,
        )

    def with_shapes(
        self,
        name: str,
        path: PathLike,
        where: Mapping[str, object] | None = None,
        layer: str | None = None,
    ) -> "Layers":
        """Add a vector file: points per cell, km of line per cell, or the share under polygons."""
        from sympatry.data.rasters.shapes import ShapeLayer

        shapes = read_shapes(path, self.grid.crs, where, layer)
        files = with_companions(Path(path).absolute())
        return self.merged(Layers.from_stack(ShapeLayer(shapes, self.grid, tuple(files)), [name]))

    def derive(self, specs: Iterable[Derivation]) -> "Layers":
        """These layers and those that `specs` describe, each under its `name`."""
        new = {spec.name: spec for spec in specs}
        for name, spec in new.items():
            if self._derived.get(name, spec) != spec:
                raise InputError(f"Two different derived layers are named {name!r}.")
        derived = {**self._derived, **{n: own for n, own in new.items() if n not in self._sources}}
        names = tuple(dict.fromkeys([*self._names, *new]))
        layers = replace(self, _names=names, _derived=derived)
        _ = layers.latest()._bands  # refuse a bad spec now, not at the first read
        return layers

    def focal(
        self,
        name: str,
        radius_km: float,
        statistic: str = "mean",
        *,
        value: int | Sequence[int] | None = None,
        label: str | None = None,
    ) -> "Layers":
        """One layer: a statistic of the cells whose centres lie within a radius. See `Focal`."""
        spec = Focal(name, radius_km, statistic, value=value, label=label)
        return self.derive([spec]).select([spec.name])

    @kept_open()
    def random_points(
        self, n: int, seed: Seed, within: Geometry | None = None, weights: "Layers | None" = None
    ) -> tuple[Floats, Floats]:
        """Centres of `n` cells with data in all layers, drawn by area times `weights`.

        `within` is a shapely geometry in the grid's CRS. Cells repeat only where they must.
        """
        if n < 1:
            raise InputError(f"The number of random points must be 1 or more, not {n}.")
        if weights is not None and len(weights._names) != 1:
            raise InputError(f"A bias must be one layer, not {listing(weights._names)}.")
        bias = weights.on(self.grid).latest()._bands[weights._names[0]] if weights else None
        names = sorted(self._names, key=lambda name: (name in self._derived, name))
        bands = self.latest()._static_bands(names)
        return self.grid.centre_of(*draw_cells(self.grid, bands, n, seed, within, bias))

    @kept_open()
    def write(self, path: PathLike) -> None:
        """Write one GeoTIFF, with a named band for each layer."""
        legends = [self.legend(name) for name in self._names]
        with MapWriter(path, self.grid, self._names, legend=legends) as writer:
            for window in self.windows(2**20 if len(self._names) < 8 else 2**18):
                writer.write(window, self.read(window))

    @kept_open()
    def coverage(self) -> pd.DataFrame:
        """Per layer: `cells` with data, and `cells_lost`, where it has none but another has.

        On very large grids these are `estimated`.
        """
        counts = count_cells(self.grid, self.latest()._static_bands(self._names))
        return pd.DataFrame({"layer": self.names, **counts})

    @kept_open()
    def describe(self) -> pd.DataFrame:
        """How each raw layer was read: its file, title, units, range, classes, dates and CRS.

        The range is of the last step and, above a million cells, of a sample.
        """
        values = inspection.surveyed(self._sources, self.grid)
        rows = [
            inspection.description(name, layer, values[name], name in self._categorical)
            for name, layer in self._sources.items()
        ]
        return pd.DataFrame(rows)

    @kept_open()
    def possible_classes(self) -> list[str]:
        """The layers that are read as amounts, but hold only a few whole numbers, as codes do."""
        amounts = {n: own for n, own in self._sources.items() if own.is_opened}
        values = inspection.surveyed(amounts, self.grid)
        return [n for n in values if n not in self._categorical and inspection.are_codes(values[n])]

    @kept_open()
    def require_plausible(self) -> None:
        """Ask about values that are suspect but not certainly wrong, unless they are confirmed."""
        if vars(self).get("_plausible"):
            return
        doubtful = {n: own for n, own in self._sources.items() if own.is_doubtful}
        values = inspection.surveyed(doubtful, self.grid)
        for name, own in values.items():
            if name not in self._categorical:
                inspection.question_block(name, own)
            elif self.legend(name).classes:
                inspection.question_labels(name, self.legend(name), own)
        inspection.question_bioclim(values)
        vars(self)["_plausible"] = True

    def plot(
        self,
        names: str | Iterable[str] | None = None,
        *,
        outlines: Outlines = None,
        ax: "Target" = None,
    ) -> "Drawn":
        """Draw each layer at its last date, or the first few if `ax` has fewer axes."""
        from sympatry.plot import frames, maps, scales, style, subjects

        chosen = style.leading(self._resolved(names), ax)
        step = max(self.grid.shape) / subjects.side_for(len(chosen))
        grid = self.grid.scaled(math.ceil(step)) if step > 1 else self.grid
        frame = frames.Frame.of(grid.bounds, grid.shape, grid.crs)
        shapes, panels = read_outlines(outlines, grid.crs), []
        for name, values in zip(chosen, self.latest().on(grid).read(names=chosen), strict=True):
            own = self.legend(name).completed(name, *scales.span(values))
            labels = own.classes if name in self._categorical else None
            panels.append(
                subjects.layer_map(own.title or name, own.units, frame, values, labels, shapes)
            )
        return style.shown(maps.maps(panels, ax=ax), ax)

    def _repr_html_(self) -> str:
        shown = self.describe().reindex(columns=_SUMMARY_COLUMNS).dropna(axis=1, how="all")
        facts = {"Grid": self.grid, "Derived": ", ".join(self._derived)}
        heading = f"{len(self._names):,} layer{'s' * (len(self._names) > 1)}"
        return notebook.summary(heading, shown.loc[:, (shown != "").any()], facts=facts)


def _common_grid(layers: Mapping[str, Layer], categorical: Collection[str]) -> Grid:
    return common_grid({name: layer.grid for name, layer in layers.items()}, categorical)
