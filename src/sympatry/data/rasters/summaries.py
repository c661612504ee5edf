"""What a resampled cell makes of the source cells that it covers, each with its weight."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.data.rasters.stacks import Values

# Combines terms along one axis, given their weights.
Combine = Callable[[Floats, Iterable[NDArray]], Floats]
# Takes an array shaped like the source block to the target cells, along both axes.
Fold = Callable[[NDArray, Combine], Floats]


def summary(statistic: str, block: NDArray, fold: Fold) -> Values:
    """The "mean", "sum", "sd", "min", "max" or "mode" of the cells that have data."""
    if statistic == "mode":
        return _commonest(block, fold)
    if statistic in ("min", "max"):
        sign = 1 if statistic == "max" else -1
        return (sign * fold(sign * block, _largest)).astype(np.float32)
    known = ~np.isnan(block)
    if known.all():
        known = known[:1]
    else:
        block = np.where(known, block, 0)
    total, weight = fold(block, _weighted), fold(known, _weighted)
    if statistic == "sum":
        return np.where(weight > 0, total, np.nan).astype(np.float32)
    with np.errstate(invalid="ignore"):
        mean = total / weight
        if statistic == "mean":
            return mean.astype(np.float32)
        squares = fold(np.square(block, dtype=np.float64), _weighted) / weight
    variance = squares - mean**2
    return np.sqrt(np.where(variance <= 4e-15 * squares, 0, variance)).astype(np.float32)


def _weighted(weights: Floats, terms: Iterable[NDArray]) -> Floats:
    products = (weight * term for weight, term in zip(weights, terms, strict=True))
    total = next(products)
    for product in products:
        total += product
    return total


def _largest(weights: Floats, terms: Iterable[NDArray]) -> Floats:
    pairs = zip(weights, terms, strict=True)
    return reduce(np.fmax, (np.where(weight > 0, term, np.nan) for weight, term in pairs))


def _commonest(block: Values, fold: Fold) -> Values:
    """The class that covers most ground; of equals, the lowest."""
    most = fold(np.zeros(block.shape, bool), _weighted)
    values = np.full(most.shape, np.nan, np.float32)
    for code in np.unique(block[~np.isnan(block)]):
        cover = fold(block == code, _weighted)
        better = cover > most + 1e-6
        values[better], most[better] = code, cover[better]
    return values
