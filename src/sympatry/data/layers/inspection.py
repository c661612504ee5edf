"""Looking at layers' values: to describe them, and to ask about what is suspect but not certain."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from sympatry.core.errors import Choice, InputError
from sympatry.data.formats.fills import Decoder, is_isolated
from sympatry.data.layers.layer import Layer
from sympatry.data.rasters.alignment import overlap
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.layer_names import match
from sympatry.data.rasters.legends import Legend
from sympatry.data.rasters.sampling import transects
from sympatry.data.rasters.stacks import Stack, Values

_ROWS = 8
_FEWEST_LEVELS = 10  # with fewer distinct values, a layer may be codes or a mask
_MOST_CODES = 45  # CORINE has 44 classes
_LEAST_BLOCK = 0.005  # as a share of the cells with data
# By definition, no bioclimatic variable exceeds the next in its row.
_BIOCLIM_ORDERS = ((6, 11, 1, 10, 5), (14, 13, 12), (17, 16, 12), (14, 17), (2, 7))


def surveyed(layers: Mapping[str, Layer], grid: Grid) -> dict[str, Values]:
    """Each layer's own cells within a grid, at its last step: all, or an even sample of many."""
    keys: dict[Stack, dict[str, object]] = {}
    for name, layer in layers.items():
        keys.setdefault(layer.band.stack, {})[name] = layer.band.key
    values: dict[str, Values] = {}
    for stack, own in keys.items():
        windows = transects(overlap(stack.grid, grid) or stack.grid.whole, _ROWS)
        blocks = [stack.read(list(own.values()), w).reshape(len(own), -1) for w in windows]
        values.update(zip(own, np.hstack(blocks), strict=True))
    return values


def description(name: str, layer: Layer, values: Values, categorical: bool) -> dict[str, object]:
    """A row of `Layers.describe`."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    legend, steps = layer.legend.completed(name, low, high), layer.moments
    codes = np.unique(values[~np.isnan(values)])[: 256 if categorical else 0]
    classes = [f"{code} = {label}" for code, label in legend.classes.items()]
    files = dict.fromkeys(file.name for band in layer.bands for file in band.stack.files[:1])
    return {
        "layer": name,
        "file": "; ".join(files),
        "title": legend.title,
        "units": legend.units,
        "minimum": low,
        "maximum": high,
        "classes": "; ".join(classes or (f"{code:.0f}" for code in codes)),
        "dates": f"{len(steps)} steps from {steps[0]} to {steps[-1]}" if steps else legend.date,
        "crs": "" if layer.grid.crs is None else layer.grid.crs.name,
        "no_data": "; ".join(f"{fill:g} (untagged)" for fill in _untagged_fills(*layer.band)),
    }


def are_codes(values: Values) -> bool:
    """Two values give the same model whether they are classes or amounts."""
    levels = np.unique(values[~np.isnan(values)])
    return 2 < len(levels) <= _MOST_CODES and not (levels % 1).any()


def _untagged_fills(stack: Stack, key: object) -> list[float]:
    """The values that have so far been read as no data without the file's saying so."""
    while hasattr(stack, "source"):
        stack = stack.source
    verdicts = getattr(stack, "decoders", {}).get(key, Decoder()).verdicts
    return sorted(value for value, is_fill in verdicts.items() if is_fill)


def question_scale(name: str, scale: float) -> None:
    """MODIS and others state as a scale the power of ten to divide by."""
    if scale >= 10 and np.log10(scale) % 1 == 0:
        raise InputError(
            f"The file of {name!r} states a scale of {scale:g}, which some products mean as a "
            f'divisor. To divide by it, say rescale = {{ "{name}" = {scale**-2:g} }}; to multiply, '
            f'say confirm = ["{name}"].',
            choices=[
                Choice(f"Divide by {scale:g}", {"rescale": {name: scale**-2}}),
                Choice(f"Multiply by {scale:g}", {"confirm": [name]}),
            ],
        )


def question_block(name: str, values: Values) -> None:
    """Many cells of one value, far from all other values, are likely an untagged fill."""
    known = values[~np.isnan(values)]
    levels, counts = np.unique(known[:: len(known) // 2**16 + 1], return_counts=True)
    if len(levels) < _FEWEST_LEVELS:
        return
    # Only with the other end set aside does a layer with two fills show either.
    others = levels[1:-1]
    for end in (0, -1):
        share, value = counts[end] / counts.sum(), float(str(levels[end]))
        if counts[end] > 2 and share > _LEAST_BLOCK and is_isolated(value, others[0], others[-1]):
            raise InputError(
                f"In {name!r}, {share:.1%} of the cells hold {value:g}, far from the others "
                f"({others[0]:g} to {others[-1]:g}). If that is a fill for no data, say nodata = "
                f'{{ "{name}" = {value!r} }}; if it is real, say confirm = ["{name}"].',
                choices=[
                    Choice(f"{value:g} means no data", {"nodata": {name: [value]}}),
                    Choice(f"{value:g} is real", {"confirm": [name]}),
                ],
            )


def question_labels(name: str, legend: Legend, values: Values) -> None:
    """A quantity may come with labels for a few codes, such as those for sea or cloud."""
    codes = np.unique(values[~np.isnan(values)])
    unnamed = np.setdiff1d(codes, list(legend.classes))
    if len(unnamed) > max(len(codes) / 2, _FEWEST_LEVELS):
        raise InputError(
            f"{name!r} has class labels, but none for {len(unnamed)} of its {len(codes)} values. "
            f'If it is a quantity, say continuous = ["{name}"], and give the labelled codes as '
            f'its nodata; if it holds classes, say confirm = ["{name}"].',
            choices=[
                Choice(
                    "It is a quantity", {"continuous": [name], "nodata": {name: [*legend.classes]}}
                ),
                Choice("It holds classes", {"confirm": [name]}),
            ],
        )


def question_bioclim(values: Mapping[str, Values]) -> None:
    """Bands that are stored as bio1, bio10, bio11 and so on contradict their names."""
    for order in _BIOCLIM_ORDERS:
        names = filter(None, (match(f"bio{number}", values) for number in order))
        for lesser, greater in pairwise(names):
            low, high = values[lesser], values[greater]
            known = ~np.isnan(low + high) if low.shape == high.shape else np.zeros(0, bool)
            # Standardised layers keep no order.
            raw = known.any() and np.abs([low[known], high[known]]).max() > 10
            if raw and (share := np.mean(low[known] > high[known])) > 0.9:
                raise InputError(
                    f"{lesser!r} exceeds {greater!r} in {share:.0%} of the cells, which by "
                    "their definitions it can't. The bands may be in another order (1, 10, "
                    "11, ...) or in different units. Name them rightly or, if they are as you "
                    f'mean them, say confirm = ["{lesser}"].',
                    choices=[Choice("They are as I mean them", {"confirm": [lesser]})],
                )
