"""Catching a scenario layer in other units, without refusing real change.

A change of units scales every cell alike, so the layer's spread changes by the same factor as its
values. Real change shifts values, or alters some cells and not others.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from sympatry.core.errors import Choice, InputError
from sympatry.core.geo import Floats
from sympatry.data.geotiff import TILE
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.layer_names import match
from sympatry.data.rasters.legends import Legend, conversion

_POINTS = 1000
_FEWEST_POINTS = 5
_TILES_GLANCED_AT = 6
_LEVELS = np.linspace(0.025, 0.975, 39)
_LEAST_FACTOR = 6  # tenths with 40% real change; a fivefold change is left to be real
# Inches against mm; per day against per month, per year and per second.
_OTHER_FACTORS = (25.4, 30.4, 365.25, 86400)
_TEMPERATURE = re.compile(r"bio_?0?(1|5|6|8|9|10|11)$|.*te?mp|tas|t_?(min|max|mean|avg)", re.I)


class Conversion(NamedTuple):
    """The scenario's values times `factor`, plus `offset`, are in the present units."""

    factor: float
    offset: float
    likely: str


@kept_open()
def check_units(present: Layers, scenario: Layers, confirmed: Iterable[str] = ()) -> None:
    """Refuse a scenario whose layers state other units, or cell for cell look as if in others."""
    sure = list(confirmed)
    replaced = present.select(pairs := present.replaced_by(scenario))
    names = [n for n in replaced.names if n not in replaced.categorical and not match(n, sure)]
    if not names:
        return
    before, after = (
        both.select(names).latest() for both in (present, present.under(scenario, pairs))
    )
    x, y = before.random_points(_POINTS, seed=0)
    if paired := after.grid == before.grid:
        now, then = before.sample(x, y), after.sample(x, y)
    else:  # another region has no cells in common, so quantiles are compared
        now, then = (pd.DataFrame(layer_profile(own)) for own in (before, after))
    if then.dropna().empty:
        after.random_points(1, seed=0)  # refuses a scenario that has nothing to map
    found = {}
    for name in names:
        shared = then[name].notna()
        stated = _stated(present.legend(name), scenario.legend(pairs[name]))
        found[name] = stated or likely_conversion(
            name, now[name][shared], then[name][shared], paired
        )
    ways = 'rescale = {{ "{name}" = {fix} }}', 'confirm = ["{name}"]'
    _refuse(found, "the present layer", *ways)


def unit_profile(table: pd.DataFrame) -> dict[str, list[float]]:
    """Quantiles of each numeric column: all that `check_profile` needs, small enough to save."""
    columns = table.select_dtypes("number").dropna(axis=1, how="all")
    return {str(name): np.nanquantile(values, _LEVELS).tolist() for name, values in columns.items()}


def layer_profile(layers: Layers) -> dict[str, list[float]]:
    """The `unit_profile` of the area that the layers cover."""
    return unit_profile(layers.latest().sample(*layers.random_points(_POINTS, seed=0)))


@kept_open()
def check_profile(
    profiles: Sequence[Mapping[str, Sequence[float]]],
    layers: Layers,
    confirmed: Iterable[str] = (),
    legends: Mapping[str, Legend] | None = None,
) -> None:
    """Refuse layers that state other units than `legends`, or whose quantiles look as if in others.

    The first profile says which layers to judge. One passes if it agrees with any profile, since
    lowland plots are no measure of a whole region, nor is a continent of one valley. This is
    weaker than `check_units`: the layers may show another region.
    """
    sure = list(confirmed)
    pairs = {match(name, layers.names): name for name in profiles[0] if not match(name, sure)}
    names = [name for name in pairs if name is not None and name not in layers.categorical]
    known = {name: [own[pairs[name]] for own in profiles if pairs[name] in own] for name in names}
    found = {n: _stated((legends or {}).get(pairs[n], Legend()), layers.legend(n)) for n in names}
    names = [name for name in names if not found[name]]
    # Points all over a large map cost as much to read as the map, so a glance comes first.
    seen = _glance(layers.select(names).latest()) if names else {}
    names = [name for name in names if not any(_alike(own, seen.get(name)) for own in known[name])]
    for name, quantiles in layer_profile(layers.select(names)).items() if names else ():
        changes = [likely_conversion(name, own, quantiles, paired=False) for own in known[name]]
        found[name] = changes[-1] if all(changes) else None
    rescale = '--rescale "{name}={fix}", or rescale= in Layers.open'
    confirm = '--confirm "{name}", or confirm=["{name}"] in Python'
    _refuse(found, "the model's training data", rescale, confirm)


def _stated(ours: Legend, theirs: Legend) -> Conversion | None:
    change = conversion(theirs.units, ours.units)
    if change is None or change == (1, 0):
        return None
    return Conversion(*change, f"its file states {theirs.units!r} against {ours.units!r}")


def _glance(layers: Layers) -> dict[str, list[float]]:
    """The `unit_profile` of a few tiles, spread over the grid."""
    tiles = layers.grid.windows(TILE)
    chosen = np.unique(np.linspace(0, len(tiles) - 1, _TILES_GLANCED_AT).round().astype(int))
    values = [layers.read(tiles[at]).reshape(len(layers.names), -1)[:, ::61] for at in chosen]
    return unit_profile(pd.DataFrame(np.hstack(values).T, columns=layers.names))


def _alike(known: Sequence[float], seen: Sequence[float] | None) -> bool:
    """Whether quantiles are too close for any change of units to lie between them."""
    return seen is not None and np.abs(np.subtract(seen, known)).max() <= np.ptp(known) / 3


def _refuse(
    found: Mapping[str, Conversion | None], reference: str, to_rescale: str, to_confirm: str
) -> None:
    lines, factors = [], {}
    for name, change in found.items():
        if change is not None:
            fix = (
                f"[{change.factor:g}, {change.offset:g}]" if change.offset else f"{change.factor:g}"
            )
            factors[name] = (change.factor, change.offset)
            lines.append(
                f"The layer {name!r} seems to be in other units than {reference}: {change.likely}. "
                f"Rescale it by {fix} ({to_rescale.format(name=name, fix=fix)}), or confirm that "
                f"the change is real ({to_confirm.format(name=name)})."
            )
    if lines:
        choices = [
            Choice("Convert the units", {"rescale": factors}),
            Choice("The change is real", {"confirm": list(factors)}),
        ]
        raise InputError("\n".join(lines), choices=choices)


def likely_conversion(
    name: str, present: Sequence[float], scenario: Sequence[float], paired: bool = True
) -> Conversion | None:
    """The change of units that would explain values at the same cells, or the same quantiles."""
    before, after = np.asarray(present, np.float64), np.asarray(scenario, np.float64)
    if len(before) < _FEWEST_POINTS:
        return None
    return _temperature_scale(name, before, after, paired) or _factor(before, after, paired)


def _factor(before: Floats, after: Floats, paired: bool) -> Conversion | None:
    both = (before != 0) & (after != 0)
    # Snow that vanishes or towns that appear change which cells are zero, and units don't.
    if both.sum() < max(_FEWEST_POINTS, 0.6 * np.count_nonzero((before != 0) | (after != 0))):
        return None
    before, after = before[both], after[both]
    low, ratio, high = np.quantile(after / before, [0.2, 0.5, 0.8])
    spread = _spread_ratio(before, after)
    proportional = 0 < high < 2 * low and (np.isnan(spread) or 1 / 3 < spread / ratio < 3)
    if not proportional or 1 / _LEAST_FACTOR < ratio < _LEAST_FACTOR:
        # Near 0 °C warming swamps the ratios of values, but not the ratio of spreads.
        if not _correlation(before, after) > (0.9 if paired else 0.98):
            return None
        if not paired and min(before.min(), after.min()) > 0:
            return None
        ratio = spread
    if not ratio > 0 or 1 / _LEAST_FACTOR < ratio < _LEAST_FACTOR:
        return None
    size = max(ratio, 1 / ratio)
    times = 10.0 ** round(np.log10(size))
    if not 0.6 < size / times < 1.6 or size > 5e4:
        times = min((times, *_OTHER_FACTORS), key=lambda usual: abs(np.log(usual / size)))
    direction = "large" if ratio > 1 else "small"
    likely = f"its values are about {times:g} times too {direction}"
    if abs(size / times - 1) > 0.1:
        likely += f" ({size:.3g} times as measured, with any real change)"
    return Conversion(1 / times if ratio > 1 else times, 0, likely)


def _temperature_scale(name: str, before: Floats, after: Floats, paired: bool) -> Conversion | None:
    """Scales with different zeros, under which both are one plausible climate."""
    celsius = {"°C": (1.0, 0.0), "tenths of °C": (10.0, 0.0), "hundredths of °C": (100.0, 0.0)}
    others = {"kelvin": (1.0, 273.15), "tenths of a kelvin": (10.0, 2731.5)}
    # Fahrenheit is too like real change to be judged by numbers alone.
    if paired and _TEMPERATURE.match(name) and _correlation(before, after) > 0.9:
        others["°F"] = (1.8, 32.0)
    scales = celsius | others
    fits = []
    for ours, theirs in [*product(celsius, others), *product(others, celsius)]:
        (size, zero), (their_size, their_zero) = scales[ours], scales[theirs]
        now, then = (before - zero) / size, (after - their_zero) / their_size
        misfit = abs(np.log(np.nan_to_num(_spread_ratio(now, then), nan=1) + 1e-9))
        slack = 0.15 if "°F" in (ours, theirs) else 0.6 if paired else 1.1
        earthly = np.abs(np.quantile([now, then], [0.02, 0.98], axis=1)).max() < 75
        if earthly and misfit < slack and abs(np.median(then - now)) < (15 if paired else 30):
            factor = size / their_size
            likely = f"{theirs} against {ours}"
            fits.append((misfit, Conversion(factor, zero - their_zero * factor, likely)))
    return min(fits)[1] if fits else None


def _spread_ratio(before: Floats, after: Floats) -> float:
    """NaN when the present values do not vary."""
    now, then = np.ptp(np.quantile([before, after], [0.02, 0.98], axis=1), axis=0)
    return float(then / now) if now else np.nan


def _correlation(before: Floats, after: Floats) -> float:
    return float(np.corrcoef(before, after)[0, 1]) if np.ptp(before) and np.ptp(after) else 0
