"""An upper level's map, brought down to the cells of a lower level."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from sympatry.core.geo import Floats, reproject, same_crs
from sympatry.core.map_kinds import KINDS
from sympatry.core.storage import storable
from sympatry.data.places import Cells, Computed, Environment, Places, Points, Predictor, name_of
from sympatry.data.rasters.grid import Grid, Indices
from sympatry.data.rasters.resample import taps_along
from sympatry.data.rasters.summaries import Combine, summary
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.metrics import Values
from sympatry.models.base import Model
from sympatry.models.chain.level import Level
from sympatry.models.chain.level_grid import LevelEnvironment
from sympatry.models.scales import MultiScale

NOT_NOVELTY = frozenset(KINDS) - {"novelty"}
_MOST_BATCHES = 12


def map_name(level: str) -> str:
    """What a level's map is called among the predictors of the next."""
    return f"{level}_suitability"


class LevelModel(Model):
    """One level of a chain, as its map, its tables and the level below it know it."""

    approach: str
    protocol: str
    model_: MultiScale
    above_: list["UpperMap"]
    grid_: Grid
    predictors_: list[Predictor]
    typical_: dict[str, float | str]

    @property
    @abstractmethod
    def lineage(self) -> list[Level]:
        """The level that it predicts at, after all those above it."""

    @abstractmethod
    def survey(self, survey: Survey) -> Survey:
        """The level's own records and layers, without the places that `survey` withholds."""

    @abstractmethod
    def training(self, survey: Survey) -> Survey:
        """What the fitted level's model saw: `survey` with the upper map among its predictors."""

    @abstractmethod
    def own_environment(self, environment: Environment) -> LevelEnvironment:
        """The fitted level's layers in some scenario, on cells like those it was trained on."""

    def used_predictors(self) -> list[Predictor]:
        """Those of the level's fitted model, after any screening."""
        offered = {*map(name_of, self.predictors_)}
        used = getattr(self.model_.model_, "predictors_", self.predictors_)
        return [key for key in used if name_of(key) in offered]


@storable("models.UpperMap", holds="name chain interpolate")
class UpperMap(Computed):
    """A level's suitability as a predictor. Only the upper cells that are needed are predicted.

    It is bilinear between the centres of the four nearest upper cells, or with `interpolate` false
    the nearest one's. Cells without data are left out, so a coarse coastline costs no fine cell.
    """

    def __init__(self, chain: LevelModel, interpolate: bool = True) -> None:
        self.name = map_name(chain.lineage[-1].name)
        self.chain, self.interpolate = chain, interpolate

    def at(self, places: Places) -> Values:
        footprint = self._footprint(places)
        (values,) = self.chain.suitability(footprint.centres).values()
        return footprint.blend(values) if self.interpolate else footprint.nearest(values)

    def layer_names(self) -> list[str]:
        return self.chain.layer_names()

    def novelty(self, places: Places) -> Values | None:
        """The upper level's own novelty in the nearest cell, if its model has such a map."""
        footprint = self._footprint(places)
        maps = self.chain.other_maps(footprint.centres, NOT_NOVELTY)
        values = maps.get((self.chain.species_[0], "novelty"))
        return None if values is None else footprint.nearest(values)

    def has_intensity(self, points: Points, kind: str) -> bool:
        """Whether its model's values say how many records to expect, and don't only rank places."""
        centres = cast(Points, self._footprint(points).centres)
        sample = Sample(centres, np.zeros(len(centres)), kind)
        return self.chain.intensity(sample, self.chain.species_[0]) is not None

    def _footprint(self, places: Places) -> "Footprint":
        return Footprint.of(places, self.chain.own_environment(places.environment))


@dataclass(frozen=True)
class Footprint:
    """The upper cells around some places: `taps` (4, places) are positions among `centres`."""

    centres: Places
    taps: NDArray[np.int32]
    weights: NDArray[np.float32]

    @classmethod
    def of(cls, places: Places, upper: LevelEnvironment) -> "Footprint":
        if ("footprint", upper.origin) not in places.memo:
            rows, columns, weights = _corners(places, upper.grid)
            gather = _window if isinstance(places, Cells) else _points
            centres, taps = gather(places, upper, rows, columns)
            places.memo["footprint", upper.origin] = cls(centres, taps.astype(np.int32), weights)
        return places.memo["footprint", upper.origin]

    def blend(self, values: Values) -> Values:
        def fold(block: NDArray, combine: Combine) -> Floats:
            return combine(self.weights.astype(np.float64), (block[:, own] for own in self.taps))

        # Rounded as a map is, so that points and map windows give the same values.
        return summary("mean", values[None], fold)[0].astype(np.float64)

    def nearest(self, values: Values) -> Values:
        found, best = np.full(self.taps.shape[1], np.nan), np.zeros(self.taps.shape[1])
        for taps, weights in zip(self.taps, self.weights, strict=True):
            closer = (weights > best) & np.isfinite(values)[taps]
            found[closer], best[closer] = values[taps[closer]], weights[closer]
        return found


def _corners(places: Places, upper: Grid) -> tuple[Indices, Indices, NDArray[np.float32]]:
    """The two rows and two columns around the centre of each place's own cell, and four weights."""
    assert places.environment.layers is not None
    if isinstance(places, Cells):
        lower, inside = places.grid, np.ones(1, dtype=bool)
        x, y = np.meshgrid(*lower.centres(), sparse=same_crs(lower.crs, upper.crs))
    else:
        lower = places.environment.layers.grid
        cells = lower.cell_of(places.x, places.y)
        (x, y), inside = lower.centre_of(*cells), cells[0] >= 0
    if not same_crs(lower.crs, upper.crs):
        x, y = (
            axis.reshape(x.shape) for axis in reproject(x.ravel(), y.ravel(), lower.crs, upper.crs)
        )
    down, across = upper.position_of(x, y)
    rows, by_row = _neighbours(down, upper.height, wraps=False)
    columns, by_column = _neighbours(across, upper.width, wraps=upper.period == upper.width)
    weights = by_row[:, None] * by_column[None] * inside
    return rows[:, None], columns[None], weights.reshape(4, -1)


def _neighbours(position: Floats, size: int, wraps: bool) -> tuple[Indices, NDArray[np.float32]]:
    taps = taps_along(np.clip(np.nan_to_num(position, nan=-2), -2, size + 2).ravel(), 1, False)
    cells = taps.cells().reshape(2, *position.shape)
    weights = taps.weights.reshape(cells.shape).astype(np.float32)
    if wraps:
        return cells % size, weights
    return np.clip(cells, 0, size - 1), weights * ((cells >= 0) & (cells < size))


def _window(
    _: Places, upper: LevelEnvironment, rows: Indices, columns: Indices
) -> tuple[Places, Indices]:
    top, left = int(rows.min()), int(columns.min())
    window = Window(left, top, int(columns.max()) - left + 1, int(rows.max()) - top + 1)
    taps = (rows - top) * window.width + (columns - left)
    return Cells(upper.grid.subgrid(window), upper), taps.reshape(4, -1)


def _points(
    places: Places, upper: LevelEnvironment, rows: Indices, columns: Indices
) -> tuple[Places, Indices]:
    grid, cells = upper.grid, (rows * upper.grid.width + columns).reshape(4, -1)
    size = grid.width * grid.height
    times, occasion = (None, 0) if places.time is None else np.unique(places.time, False, True)
    wanted, taps = np.unique(cells + size * occasion, return_inverse=True)
    time = None if times is None else times[wanted // size]
    assert upper.layers is not None
    if upper.layers.times:
        centres = _centres(upper, wanted % size, time)
    else:
        centres = _from_pool(upper, wanted % size)
        centres.time = time
    return centres, taps.reshape(4, -1)


def _centres(upper: LevelEnvironment, cells: Indices, time: Floats | None = None) -> Points:
    x, y = upper.grid.centre_of(*np.divmod(cells, upper.grid.width))
    return Points(x, y, upper.grid.crs, upper, time)


def _from_pool(upper: LevelEnvironment, cells: Indices) -> Points:
    """Cell centres that keep their predictors, since every fold and species needs the same ones."""
    batches = upper.centres[:] if len(upper.centres) < _MOST_BATCHES else []
    new = np.setdiff1d(cells, np.concatenate([cells[:0], *(own for own, _ in batches)]))
    if len(new) or not batches:
        upper.centres[:] = batches = [*batches, (new, _centres(upper, new))]
    pooled = np.concatenate([own for own, _ in batches])
    order = np.argsort(pooled)
    everything = Points.joined(*(points for _, points in batches))
    return everything.take(order[np.searchsorted(pooled, cells, sorter=order)])
