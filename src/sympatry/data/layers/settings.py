"""Applying what the user says about layers to what their files say."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from sympatry.core.errors import InputError
from sympatry.data.formats.fills import rescaled
from sympatry.data.layers.encoded import Encoded
from sympatry.data.layers.found import Found, as_layer
from sympatry.data.layers.inspection import question_scale
from sympatry.data.layers.layer import Layer
from sympatry.data.rasters.alignment import infer_crs
from sympatry.data.rasters.grid import CRSLike, Grid

Rescaling = Mapping[str, float | Sequence[float]]


def settled(
    name: str,
    steps: list[Found],
    grids: Collection[Grid],
    crs: CRSLike,
    confirm: bool,
    continuous: bool,
    rescale: float | Sequence[float] | None = None,
    nodata: float | Sequence[float] | None = None,
    title: str | None = None,
    units: str | None = None,
) -> Layer:
    """One layer, under its own settings of `Layers.open`. `grids` are all that state a CRS."""
    for step in steps:
        stack = cast(Encoded, step.band.stack)
        if stack.grid.crs is None:
            stack.grid = stack.grid.with_crs(infer_crs(stack.grid, step.origin, grids, crs))
        decoder = stack.decoders[step.band.key]
        decoder.name, decoder.confirmed = name, confirm
        if not confirm and rescale is None:
            question_scale(name, decoder.scale)
    if continuous:
        steps = [step._replace(legend=replace(step.legend, classes={})) for step in steps]
    layer = as_layer(name, steps)
    if nodata is not None:
        layer = layer.recoded(dict.fromkeys(_numbers(nodata, f"The nodata of {name!r}"), np.nan))
    if rescale is not None:
        factor, *offset = _numbers(rescale, f"To rescale {name!r}, a factor or [factor, offset]", 2)
        layer = layer.mapped(partial(rescaled, factor=factor, offset=sum(offset)))
    if units is None:
        units = layer.legend.units if rescale is None else ""
    legend = replace(layer.legend, title=title or layer.legend.title, units=units)
    return replace(layer, legend=legend, is_confirmed=confirm)


def _numbers(given: float | Sequence[float], what: str, most: float = np.inf) -> list[float]:
    numbers = np.ravel(given)
    are_finite = numbers.dtype.kind in "iuf" and np.isfinite(numbers).all()
    if not (are_finite and 0 < len(numbers) <= most):
        raise InputError(f"{what} must be given in numbers, not as {given!r}.")
    return numbers.tolist()
