"""Applying what the user says about layers to what their files say."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from sympatry.core.errors import InputError
from sympatry.data.formats.fills import rescaled
from sympatry.data.layers.encoded import Encoded
from sympatry.data.layers.found import Found, as_layer
from sympatry.data.layers.inspection import question_scale
from sympatry.data.rasters.alignment import infer_crs
from sympatry.data.rasters.grid import CRSLike
from sympatry.data.rasters.layer_names import resolve
from sympatry.data.rasters.legends import Legend, recoded
from sympatry.data.rasters.series import Series, mapped
from sympatry.data.rasters.stacks import Band, Stack

Rescaling = Mapping[str, float | Sequence[float]]
T = TypeVar("T")


def settled(
    found: Mapping[str, list[Found]],
    names: Sequence[str],
    crs: CRSLike,
    confirmed: Collection[str],
    continuous: Collection[str],
    rescale: Rescaling | None,
    nodata: Rescaling | None,
    titles: Mapping[str, str] | None,
    units: Mapping[str, str] | None,
) -> tuple[dict[str, Band | Series], dict[str, Legend]]:
    """The layers called `names`, and their legends. The settings are those of `Layers.open`."""

    def by_layer(setting: Mapping[str, T] | None) -> dict[str, T]:
        return {resolve(name, found): value for name, value in (setting or {}).items()}

    rescale, nodata, titles, units = (
        by_layer(rescale),
        by_layer(nodata),
        by_layer(titles),
        by_layer(units),
    )
    grids = dict.fromkeys(step.band.stack.grid for steps in found.values() for step in steps)
    known = [grid for grid in grids if grid.crs is not None]
    placed: dict[Stack, Stack] = {}
    layers, legends = {}, {}
    for name in names:
        steps = []
        for step in found[name]:
            stack, key = cast(Encoded, step.band.stack), step.band.key
            if stack.grid.crs is None and stack not in placed:
                placed[stack] = stack.with_crs(infer_crs(stack.grid, step.origin, known, crs))
            stack.decoders[key].name, stack.decoders[key].confirmed = name, name in confirmed
            if name not in confirmed and name not in rescale:
                question_scale(name, stack.decoders[key].scale)
            legend = replace(step.legend, classes={}) if name in continuous else step.legend
            steps.append(step._replace(band=Band(placed.get(stack, stack), key), legend=legend))
        source, legend = as_layer(name, steps)
        if name in nodata:
            fills = dict.fromkeys(_numbers(nodata[name], f"The nodata of {name!r}"), np.nan)
            source = mapped(source, partial(recoded, changes=fills))
        if name in rescale:
            factor, *offset = _numbers(
                rescale[name], f"To rescale {name!r}, a factor or [factor, offset]", 2
            )
            source = mapped(source, partial(rescaled, factor=factor, offset=sum(offset)))
        stated = units.get(name, "" if name in rescale else legend.units)
        layers[name] = source
        legends[name] = replace(legend, title=titles.get(name, legend.title), units=stated)
    return layers, legends


def _numbers(given: float | Sequence[float], what: str, most: float = np.inf) -> list[float]:
    numbers = np.ravel(given)
    if (
        numbers.dtype.kind not in "iuf"
        or not 0 < len(numbers) <= most
        or np.isnan(numbers * 0).any()
    ):
        raise InputError(f"{what} must be given in numbers, not as {given!r}.")
    return numbers.tolist()
