"""Reading named layers on one grid: by window, at points, and at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window
from shapely import Geometry

from sympatry.core.errors import InputError, listing
from sympatry.core.geo import Floats
from sympatry.core.tables import CLASS_CODES
from sympatry.data.derived import Derivation
from sympatry.data.geotiff import TILE
from sympatry.data.layers.layer import Layer, periods_of
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.data.rasters.handles import CACHE_BYTES, kept_open
from sympatry.data.rasters.layer_names import as_names, resolve
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.masks import Masked
from sympatry.data.rasters.resample import on_grid
from sympatry.data.rasters.stacks import Band, Stack, Values, pick_bands, read_bands


@dataclass(frozen=True, eq=False, repr=False)
class LayerSet:
    """The half of `Layers` that gives values."""

    grid: Grid
    _names: tuple[str, ...]
    _sources: Mapping[str, Layer]  # each on its own grid, so it is resampled only once
    _categorical: frozenset[str]
    _derived: Mapping[str, Derivation] = field(default_factory=dict)
    lookback_months: int | None = None
    _common_grid: Grid | None = None  # as the layers chose it, unless the user did
    area: Geometry | None = None  # see `within`

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def raw_names(self) -> list[str]:
        """The layers that are read, and not derived."""
        return list(self._sources)

    @property
    def categorical(self) -> list[str]:
        return [name for name in self._names if name in self._categorical]

    @property
    def derivations(self) -> list[Derivation]:
        """What `derive` must be given to make these layers again from the raw ones."""
        return list(self._derived.values())

    @property
    def files(self) -> list[Path]:
        bands = [band for layer in self._sources.values() for band in layer.bands]
        return list(dict.fromkeys(file for band in bands for file in band.stack.files))

    @property
    def times(self) -> list[float]:
        """The years that every changing layer covers; empty if no layer changes."""
        years = [series.years for series in self._series.values()]
        if years and not set.intersection(*years):
            raise InputError(f"The layers {listing(self._series)} have no year in common.")
        return [float(year) for year in sorted(set.intersection(*years))] if years else []

    def select(self, names: Iterable[str]) -> Self:
        """Some layers, in the order given. The raw layers under derived ones may be named too."""
        chosen = tuple(dict.fromkeys(self._resolved(names)))
        needed = set(chosen)
        for name, spec in reversed(list(self._derived.items())):
            if name in needed:
                needed.add(resolve(spec.input, self._known))
        sources = {name: source for name, source in self._sources.items() if name in needed}
        derived = {name: spec for name, spec in self._derived.items() if name in needed}
        return replace(self, _names=chosen, _sources=sources, _derived=derived)

    def at(self, time: float) -> Self:
        """The layers as they stand for a record of this decimal year."""
        period = float(periods_of(time, self.lookback_months))
        for name, series in self._lacking(period).items():
            raise InputError(
                f"{name!r} lacks the data for the time {time:g}. It runs from "
                f"{series.moments[0].year} to {series.moments[-1].year}."
            )
        return self._in_period(period)

    def covers(self, times: ArrayLike) -> NDArray[np.bool_]:
        """For which decimal years every changing layer has the steps that a record needs."""
        periods, period_of = np.unique(periods_of(times, self.lookback_months), return_inverse=True)
        return np.array([not self._lacking(period) for period in periods], bool)[period_of]

    def reaching(self, time: float, otherwise: float) -> Self:
        """These layers, of which those whose steps don't cover a time stay as at another."""
        short = self._lacking(float(periods_of(time, self.lookback_months)))
        return self._with(self.select(short).at(otherwise)._sources)

    def latest(self) -> Self:
        """Every changing layer at its last step, for work that needs masks or units but no date."""
        return self._with({name: own.as_band(own.band) for name, own in self._series.items()})

    def windows(self, cells: int = 2**18) -> list[Window]:
        """Windows of about `cells` cells that tile the grid, shaped to suit the files."""
        side = max(round(cells**0.5 / TILE), 1) * TILE
        striped = any(layer.band.stack.striped for layer in self._sources.values())
        row_bytes = 4 * self.grid.width * len(self._sources)
        if striped and side * row_bytes > CACHE_BYTES / 2:
            rows = cells // self.grid.width * (8 if self._derived else 1)
            return self.grid.windows((max(rows, 1), self.grid.width))
        return self.grid.windows(side)

    def read(self, window: Window | None = None, names: Iterable[str] | None = None) -> Values:
        """Values as (layers, height, width), with NaN for no data."""
        return read_bands(self._static_bands(self._resolved(names)), window or self.grid.whole)

    def column(self, name: str, values: Values) -> Values | pd.Categorical:
        """A layer's values as models take them: classes are categories, by label if it has any."""
        return self.legend(name).as_classes(name, values) if name in self._categorical else values

    def sample(
        self,
        x: ArrayLike,
        y: ArrayLike,
        names: Iterable[str] | None = None,
        time: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """The values at points in the grid's CRS; NaN off the layers and off their time axis."""
        chosen = self._resolved(names)
        values = self._at_points(chosen, x, y, time)
        columns = {name: self.column(name, own) for name, own in zip(chosen, values, strict=True)}
        return self.coded(pd.DataFrame(columns, index=pd.RangeIndex(values.shape[1])))

    def coded(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table, told the codes behind its labels, for formats that hold only numbers."""
        for name in filter(table.__contains__, self.categorical):
            if labels := self.legend(name).classes:
                codes = {own: int(own) for own in table[name].cat.categories if own.isdecimal()}
                codes |= {label: code for code, label in labels.items()}
                table.attrs.setdefault(CLASS_CODES, {})[name] = codes
        return table

    def glimpse(self, name: str, grid: Grid) -> Values:
        """One layer's last step at the centres of another grid's cells: quick, for a picture."""
        x, y = np.meshgrid(*grid.centres())
        return self.latest()._at_points(self._resolved([name]), x, y, None).reshape(grid.shape)

    def legend(self, name: str) -> Legend:
        """The full name, units and class labels that the file or the user states."""
        layer = self._sources.get(resolve(name, self._known))
        return layer.legend if layer else Legend()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_bands"}

    @property
    def _series(self) -> dict[str, Layer]:
        return {name: layer for name, layer in self._sources.items() if layer.moments}

    @cached_property
    def _bands(self) -> dict[str, Band]:
        """Every layer on the common grid. Bands of one file stay together, to be read at once."""
        raw = {name: layer.band for name, layer in self._sources.items() if not layer.moments}
        stacks: dict[tuple[Stack, bool], Stack] = {}
        bands = {}
        for name, band in raw.items():
            key = band.stack, name in self._categorical
            if key not in stacks:
                stacks[key] = on_grid(band.stack, self.grid, key[1])
            bands[name] = Band(stacks[key], band.key)
        if self._derived:
            from sympatry.data.derived.bands import DerivedBands

            bands |= DerivedBands(self.grid, raw, self._categorical).build(self._derived)
        if self.area is not None:
            masked = {band.stack: Masked(band.stack, self.area) for band in bands.values()}
            bands = {name: Band(masked[band.stack], band.key) for name, band in bands.items()}
        return bands

    @property
    def _known(self) -> list[str]:
        return [*self._sources, *self._derived]

    def _resolved(self, names: Iterable[str] | None) -> list[str]:
        known = self._known
        return self.names if names is None else [resolve(n, known) for n in as_names(names)]

    def _source(self, name: str) -> Layer:
        return self._sources.get(name) or Layer((*self._static_bands([name]),))

    def _with(self, changed: Mapping[str, Layer]) -> Self:
        sources = {**self._sources, **changed}
        return self if sources == self._sources else replace(self, _sources=sources)

    def _lacking(self, period: float) -> dict[str, Layer]:
        series = self._series.items()
        return {name: own for name, own in series if not own.weights(period, self.lookback_months)}

    def _static_bands(self, names: Sequence[str]) -> list[Band]:
        if not self._series:
            return [self._bands[name] for name in names]
        part = self.select(names)
        if part._series:
            raise InputError(
                f"The layers {listing(part._series)} change with time, so they need a date: give "
                "the records a time column, or choose one with layers.at(year). If names that "
                "end in a year are separate layers, open them with dated_names=False."
            )
        return part._static_bands(names)

    def _in_period(self, period: float) -> Self:
        then = {
            name: series.in_period(period, self.lookback_months, name in self._categorical)
            for name, series in self._series.items()
        }
        return self._with(then)

    @kept_open()
    def _at_points(
        self, names: list[str], x: ArrayLike, y: ArrayLike, time: ArrayLike | None
    ) -> Values:
        rows, cols = self.grid.cell_of(np.ravel(x), np.ravel(y))
        values = np.full((len(names), len(rows)), np.nan, np.float32)
        on = np.flatnonzero(rows >= 0)
        times = None if time is None else np.broadcast_to(np.asarray(time, float), rows.shape)[on]
        values[:, on] = self._pick(names, rows[on], cols[on], times)
        return values

    def _pick(self, names: list[str], rows: Indices, cols: Indices, times: Floats | None) -> Values:
        if times is None or not self._series:
            return pick_bands(self._static_bands(names), rows, cols)
        changes = np.array([bool(self.select([name])._series) for name in names])
        values = np.full((len(names), len(rows)), np.nan, np.float32)
        values[~changes] = self._pick(list(compress(names, ~changes)), rows, cols, None)
        changing = list(compress(names, changes))
        part = self.select(changing)
        periods = periods_of(times, self.lookback_months)
        for period, own in pd.Series(periods).groupby(periods).indices.items():
            found = part._in_period(period)._pick(changing, rows[own], cols[own], None)
            values[np.ix_(changes, own)] = found
        return values
