"""Where a model is asked about: points, or the cells of a grid, with their predictors."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS
from rasterio.windows import Window

from sympatry.core import geo
from sympatry.core.errors import InputError, suggestion
from sympatry.core.geo import same_crs
from sympatry.data.derived import Derivation
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.layer_names import match, resolve

Column: TypeAlias = NDArray[np.floating] | pd.Categorical
Mask = NDArray[np.bool_]
PRESENT = "present"


class Computed(ABC):
    """A predictor that no file holds, such as another model's map."""

    name: str

    @abstractmethod
    def at(self, places: "Places") -> Column:
        """One value per place, NaN where there is none."""

    def layer_names(self) -> list[str]:
        """The layers that it is worked out from."""
        return []


Predictor = str | Derivation | Computed


def name_of(predictor: Predictor) -> str:
    return predictor if isinstance(predictor, str) else predictor.name


def layer_names_of(predictor: Predictor) -> list[str]:
    """The layers that it may be read from. A derived one may also come ready made."""
    if isinstance(predictor, Computed):
        return predictor.layer_names()
    return [predictor] if isinstance(predictor, str) else [predictor.input, predictor.name]


@dataclass(frozen=True, eq=False)
class Environment:
    """The layers of one scenario, and further named sets of layers for models that need them.

    Layers that are `elsewhere` show another region than the records' own.
    """

    layers: Layers | None = None
    sources: Mapping[str, Layers] = field(default_factory=dict)
    scenario: str = PRESENT
    time: float | None = None
    keep_field: bool = True
    scenario_year: int | None = None
    elsewhere: bool = False

    @property
    def year(self) -> int | None:
        """The year that its maps show, if that is known."""
        if self.scenario != PRESENT:
            return self.scenario_year
        times = [self.time] if self.time is not None else self.layers.times if self.layers else []
        return int(max(times)) if times else None

    @classmethod
    def of(cls, given: "Layers | Environment | None") -> "Environment":
        if not isinstance(given, Layers | Environment | None):
            raise InputError(
                f"The layers are a {type(given).__name__}. Open them with Layers.open first."
            )
        return given if isinstance(given, Environment) else cls(given)

    def using(self, layers: Layers) -> "Environment":
        return replace(self, layers=layers)


class Places(ABC):
    """Places that read each predictor once, however many models ask.

    `memo` holds what models have worked out here, so that nested models share it.
    """

    x: geo.Floats
    y: geo.Floats
    time: geo.Floats | None
    crs: CRS | None

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.memo: dict[Hashable, Any] = {}
        self._stored: dict[Predictor, Column] = {}
        self._last_table: tuple[tuple[object, ...], tuple[Mask, pd.DataFrame]] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether a layer or a column of this name is at hand."""

    @abstractmethod
    def within(self, environment: Environment) -> "Places":
        """The same places, reading from other layers."""

    @abstractmethod
    def _fetch(self, predictors: Sequence[Predictor]) -> list[Column]: ...

    def values(self, predictors: Sequence[Predictor]) -> dict[str, Column]:
        """Each predictor at every place, by name, with NaN where it has no data."""
        stored = [key for key in predictors if not self._must_compute(key)]
        if missing := [key for key in stored if key not in self._stored]:
            self._stored.update(zip(missing, self._fetch(missing), strict=True))
        for key in predictors:
            if self._must_compute(key) and key not in self.memo:
                self.memo[key] = cast(Computed, key).at(self)
        return {
            name_of(key): (self.memo if key in self.memo else self._stored)[key]
            for key in predictors
        }

    def table(
        self, predictors: Sequence[Predictor], crs: CRS | None = None
    ) -> tuple[Mask, pd.DataFrame]:
        """Which places have every predictor, and their table as estimators take it.

        `crs` is the system that a model was fitted in, and so the one in which it knows places.
        """
        crs = None if same_crs(crs, self.crs) else crs
        key, last = (crs, *predictors), self._last_table
        if last is None or last[0] != key:
            columns = self.values(predictors)
            complete = np.ones(len(self), dtype=bool)
            for column in columns.values():
                is_classes = isinstance(column, pd.Categorical)
                complete &= pd.notna(column) if is_classes else np.isfinite(column)
            if not complete.all():
                columns = {name: column[complete] for name, column in columns.items()}
            table = pd.DataFrame(columns, index=self._index(complete, crs), copy=False)
            last = self._last_table = key, (complete, table)
        return last[1][0], last[1][1].copy(deep=False)

    def _must_compute(self, predictor: Predictor) -> bool:
        return isinstance(predictor, Computed)

    def _index(self, chosen: Mask, crs: CRS | None) -> pd.Index:
        last = self._last_table
        if last is not None and last[0][0] is crs and np.array_equal(last[1][0], chosen):
            return last[1][1].index
        x, y = geo.reproject(self.x[chosen], self.y[chosen], self.crs, crs)
        levels = geo.measurable(x, y, crs or self.crs)
        if self.time is not None:
            levels["time"] = self.time[chosen]
        # Levels with one entry per row spare the hashing that finding distinct values would cost.
        codes = [np.arange(chosen.sum())] * len(levels)
        return pd.MultiIndex(
            list(levels.values()), codes, names=list(levels), verify_integrity=False
        )

    def _layers_for(self, predictors: Sequence[Predictor]) -> Layers:
        layers = self.environment.layers
        known = () if layers is None else layers.names
        for predictor in predictors:
            if layers is None or (isinstance(predictor, str) and not _among(predictor, layers)):
                name = name_of(predictor)
                raise InputError(
                    f"The model needs the predictor {name!r}, and no layer or column has that "
                    f"name. {suggestion(name, known) if known else ''}".strip()
                )
        assert layers is not None
        derived = [key for key in predictors if isinstance(key, Derivation)]
        return layers.derive(derived) if derived else layers


class Points(Places):
    """Points, whose predictors come from the layers or else from their own `columns`.

    `ids` are the rows of the records file, from 1, and negative for any other point.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        crs: CRS | None,
        environment: Environment,
        time: ArrayLike | None = None,
        columns: pd.DataFrame | None = None,
        ids: ArrayLike | None = None,
    ) -> None:
        super().__init__(environment)
        self.x, self.y = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
        self.crs = crs
        dated = time is not None and np.isfinite(time).any()
        self.time = np.asarray(time, dtype=np.float64) if dated else None
        self.columns = pd.DataFrame() if columns is None else columns
        self.ids = -1 - np.arange(len(self)) if ids is None else np.asarray(ids, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def km(self) -> geo.Floats:
        return geo.in_km(self.x, self.y, self.crs)

    @cached_property
    def sites(self) -> NDArray[np.uint64]:
        """A well-mixed number per point, shared by points at one spot."""
        x = np.where(np.isfinite(self.x), self.x, self.ids)
        return scramble(scramble(x.view(np.uint64)) + np.nan_to_num(self.y).view(np.uint64))

    def has(self, name: str) -> bool:
        return name in self.columns or self._in_layers(name)

    def take(self, chosen: NDArray) -> "Points":
        """Some of the points, by mask or position. They share what has been read."""
        return _Gathered([(self, np.flatnonzero(chosen) if chosen.dtype == bool else chosen)])

    def without(self, columns: Collection[str]) -> "Points":
        """The same points, lacking these columns of their own as a map's cells do."""
        hidden = frozenset(name for name in columns if self.has(name) and not self._in_layers(name))
        return _Gathered([(self, np.arange(len(self)))], hidden) if hidden else self

    def dated(self, time: geo.Floats) -> "Points":
        """The same points at these times. They share what has been read, if no layer changes."""
        if (layers := self.environment.layers) is not None and layers.times:
            return Points(self.x, self.y, self.crs, self.environment, time, self.columns, self.ids)
        points = self.take(np.arange(len(self)))
        points.time = time
        return points

    def joined(self, *others: "Points") -> "Points":
        return _Gathered([(points, np.arange(len(points))) for points in (self, *others)])

    def within(self, environment: Environment) -> "Points":
        if environment.layers is self.environment.layers:
            return self
        crs = self.crs if environment.layers is None else environment.layers.grid.crs
        x, y = geo.reproject(self.x, self.y, self.crs, crs)
        return Points(x, y, crs, environment, self.time, self.columns, self.ids)

    def _in_layers(self, predictor: Predictor) -> bool:
        layers = self.environment.layers
        return layers is not None and (not isinstance(predictor, str) or _among(predictor, layers))

    def _must_compute(self, predictor: Predictor) -> bool:
        given = self.environment.layers is None and name_of(predictor) in self.columns
        return isinstance(predictor, Computed) and not given

    def _fetch(self, predictors: Sequence[Predictor]) -> list[Column]:
        own = (key for key in predictors if name_of(key) in self.columns)
        found = {key: self.columns[name_of(key)] for key in own if not self._in_layers(key)}
        if rest := [key for key in predictors if key not in found]:
            names = [name_of(key) for key in rest]
            time = self.environment.time if self.time is None else self.time
            sampled = self._layers_for(rest).sample(self.x, self.y, names, time=time)
            found.update({key: sampled[resolve(name_of(key), list(sampled))] for key in rest})
        return [_as_column(found[key]) for key in predictors]


class _Gathered(Points):
    """Points picked from other points, which do the reading."""

    def __init__(
        self, parts: Sequence[tuple[Points, NDArray[np.intp]]], hidden: Collection[str] = ()
    ) -> None:
        first = parts[0][0]
        Places.__init__(self, first.environment)
        self._parts, self._hidden, self.crs = parts, hidden, first.crs
        self.x = np.concatenate([points.x[rows] for points, rows in parts])
        self.y = np.concatenate([points.y[rows] for points, rows in parts])
        self.ids = np.concatenate([points.ids[rows] for points, rows in parts])
        times = [points.time[rows] for points, rows in parts if points.time is not None]
        self.time = np.concatenate(times) if len(times) == len(parts) else None

    @cached_property
    def sites(self) -> NDArray[np.uint64]:
        return np.concatenate([points.sites[rows] for points, rows in self._parts])

    @cached_property
    def columns(self) -> pd.DataFrame:
        tables = [
            points.columns.iloc[rows] if len(points.columns) else pd.DataFrame(index=rows)
            for points, rows in self._parts
        ]
        return pd.concat(tables, ignore_index=True).drop(columns=list(self._hidden))

    def has(self, name: str) -> bool:
        return name not in self._hidden and all(points.has(name) for points, _ in self._parts)

    def _must_compute(self, predictor: Predictor) -> bool:
        return self._parts[0][0]._must_compute(predictor)

    def _fetch(self, predictors: Sequence[Predictor]) -> list[Column]:
        parts = [(points.values(predictors), rows) for points, rows in self._parts]
        return [_stack([part[name_of(key)][rows] for part, rows in parts]) for key in predictors]


class Visits(_Gathered):
    """Points as they were surveyed, each with its own effort, which a map holds at the usual.

    If they are `repeated` visits to sites, a species that is there may also have been missed.
    """

    def __init__(self, mapped: Points, repeated: bool) -> None:
        super().__init__([(mapped, np.arange(len(mapped)))])
        self.mapped, self.repeated = mapped, repeated

    def within(self, environment: Environment) -> "Visits":
        return Visits(self.mapped.within(environment), self.repeated)


class Cells(Places):
    """Every cell of a grid, or of one window of it, row by row."""

    def __init__(self, grid: Grid, environment: Environment, window: Window | None = None) -> None:
        super().__init__(environment)
        self.whole, self.window = grid, window or grid.whole
        self.grid, self.crs = grid if window is None else grid.subgrid(window), grid.crs
        time = environment.time
        self.time = None if time is None else np.broadcast_to(np.float64(time), len(self))

    def __len__(self) -> int:
        return self.grid.width * self.grid.height

    @cached_property
    def x(self) -> geo.Floats:  # type: ignore[override]
        return np.tile(self.grid.centres()[0], self.grid.height)

    @cached_property
    def y(self) -> geo.Floats:  # type: ignore[override]
        return np.repeat(self.grid.centres()[1], self.grid.width)

    @cached_property
    def areas_km2(self) -> geo.Floats:
        return self.whole.cell_areas_km2(self.window)

    def has(self, name: str) -> bool:
        return self.environment.layers is not None and name in self.environment.layers.names

    def within(self, environment: Environment) -> "Cells":
        same = environment.layers is self.environment.layers
        return self if same else Cells(self.grid, environment)

    def _fetch(self, predictors: Sequence[Predictor]) -> list[Column]:
        layers, time = self._layers_for(predictors), self.environment.time
        if len(layers.times):
            layers = layers.at(max(layers.times) if time is None else time)
        names = [resolve(name_of(key), layers.names) for key in predictors]
        bands = _read(layers, self.grid, names).reshape(len(names), -1)
        return [layers.column(name, band) for name, band in zip(names, bands, strict=True)]


def _among(name: str, layers: Layers) -> bool:
    return match(name, layers.names) is not None


def _read(layers: Layers, grid: Grid, names: list[str]) -> NDArray[np.float32]:
    """Layers on a grid, which is cheapest where that is a window of their own."""
    own = layers.grid
    window = own.window_of(grid.bounds)
    if window is not None and own.subgrid(window) == grid:
        return layers.read(window, names)
    return layers.on(grid).read(None, names)


def scramble(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash integers, so that each draws its own lot whatever else is drawn beside it."""
    return pd.util.hash_array(numbers)


def _as_column(values: pd.Series) -> Column:
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    return pd.Categorical(values)


def _stack(pieces: list[Column]) -> Column:
    if len(pieces) == 1:
        return pieces[0]
    if not any(isinstance(piece, pd.Categorical) for piece in pieces):
        return np.concatenate(pieces)
    parts = [pd.Categorical(piece) for piece in pieces]
    classes = reduce(pd.Index.union, [part.categories for part in parts])
    codes = [part.set_categories(classes).codes for part in parts]
    return pd.Categorical.from_codes(np.concatenate(codes), classes, validate=False)
