"""From specs to lazy bands. Specs that start alike share a stack, and so share their reads."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sympatry.core.errors import InputError
from sympatry.data.derived.distance import ToCells, ToShapes
from sympatry.data.derived.focal import Neighbourhoods
from sympatry.data.derived.patches import Patches
from sympatry.data.derived.specs import Aggregate, Derivation, Distance, Focal, Patch
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.layer_names import resolve
from sympatry.data.rasters.resample import on_grid, summarised
from sympatry.data.rasters.shapes import ShapeLayer
from sympatry.data.rasters.stacks import Band, Cellwise, Stack, Values


class DerivedBands:
    """Builds bands on `grid` from raw bands, each of which is still on its own grid."""

    def __init__(self, grid: Grid, raw: Mapping[str, Band], categorical: Collection[str]) -> None:
        self.grid, self.raw, self.categorical = grid, raw, categorical
        self._specs: dict[str, Derivation] = {}
        self._focal: dict[Hashable, Neighbourhoods] = {}

    def build(self, specs: Mapping[str, Derivation]) -> dict[str, Band]:
        """A spec may start from one that comes before it."""
        bands = {}
        for name, spec in specs.items():
            bands[name] = self._band(spec)
            self._specs[name] = spec
        return bands

    def _band(self, spec: Derivation) -> Band:
        match spec:
            case Focal():
                key = spec.source, spec.value
                if key not in self._focal:
                    self._focal[key] = Neighbourhoods(self._values(spec), spec.input)
                return self._focal[key].band(_plain(spec.statistic), spec.radius_km)
            case Patch():
                patches = self._kept(Patch(spec.source, value=spec.value), self._patches)
                return Band(patches, spec.measure)
            case Aggregate():
                stack, band = self._numbers(spec, self._native(spec.source))
                return Band(summarised(stack, self.grid, _plain(spec.statistic)), band)
            case Distance():
                return Band(self._kept(spec, self._distance), 0)
        raise InputError(f"{spec!r} does not describe a derived layer.")

    def _find(self, source: str | Derivation) -> str | Derivation:
        if isinstance(source, Derivation):
            return source
        name = resolve(source, [*self.raw, *self._specs])
        return self._specs.get(name, name)

    def _lineage(self, source: str | Derivation) -> tuple[list[Derivation], str]:
        """The specs from a layer down to the raw layer that it starts from, and that one's name."""
        specs, found = [], self._find(source)
        while isinstance(found, Derivation):
            specs.append(found)
            found = self._find(found.source)
        return specs, found

    def _kept(self, spec: Derivation, make: Callable[[Derivation], Stack]) -> Stack:
        """A stack that scans the whole grid stays with its raw layer, for all that derive it."""
        specs, root = self._lineage(spec)
        stack, band = self.raw[root]
        key = self.grid, band, root in self.categorical, *specs
        if key not in stack.memo:
            stack.memo[key] = make(spec)
        return stack.memo[key]

    def _own(self, source: str | Derivation) -> Band:
        """A raw layer on its own grid; shapes and derived layers on this one."""
        found = self._find(source)
        if isinstance(found, Derivation):
            return self._band(found)
        stack, key = self.raw[found]
        return Band(stack.redrawn(self.grid) or stack, key)

    def _native(self, source: str | Derivation) -> Band:
        """A layer, raw or derived, on the grid of the raw layer that it starts from."""
        root = self._lineage(source)[1]
        fine = DerivedBands(self._own(root).stack.grid, self.raw, self.categorical)
        fine._specs = self._specs
        return fine._own(source)

    def _numbers(self, spec: Derivation, band: Band) -> Band:
        """The source's values, or 1 and 0 for being of the spec's classes."""
        if spec.value is not None:
            return _indicator(band, spec.value)
        if self._find(spec.source) in self.categorical:
            raise InputError(
                f"{spec.input!r} is categorical, so arithmetic on its codes means nothing. "
                "Ask for the cover of a class: statistic = 'cover', value = ..."
            )
        return band

    def _values(self, spec: Focal) -> Band:
        stack, key = self._numbers(spec, self._own(spec.source))
        if spec.value is not None:  # a class's share of each cell, which the commonest would lose
            return Band(summarised(stack, self.grid, "mean"), key)
        return Band(on_grid(stack, self.grid, categorical=False), key)

    def _patches(self, spec: Derivation) -> Stack:
        stack, key = band = self._own(spec.source)
        if not isinstance(stack, ShapeLayer):
            stack, key = _indicator(band, spec.value)
        return Patches(Band(summarised(stack, self.grid, "mean"), key))

    def _distance(self, spec: Derivation) -> Stack:
        band = self._own(spec.source)
        if isinstance(band.stack, ShapeLayer):
            return ToShapes(band.stack)
        return ToCells(_indicator(band, spec.value), self.grid, spec.name)


def _plain(statistic: str) -> str:
    return "mean" if statistic == "cover" else statistic


def _indicator(band: Band, classes: ArrayLike | None) -> Band:
    return Band(Cellwise(band.stack, partial(_is_of, classes=classes)), band.key)


def _is_of(values: Values, classes: ArrayLike | None) -> Values:
    chosen = (values != 0 if classes is None else np.isin(values, classes)).astype(np.float32)
    np.putmask(chosen, np.isnan(values), np.nan)
    return chosen
