"""The compiled loop behind every prediction."""

import math
from typing import Any

import numpy as np
from numba import carray, types
from numba.core.base import BaseContext
from numba.extending import intrinsic

from sympatry.core.geo import Floats
from sympatry.maxent._feature_kernels import exact_helper, exact_kernel
from sympatry.maxent.inputs import LARGEST_VALUE

BLOCK = 1024
GROUP = 4  # hinges added in one pass over a block
RAW, LOGISTIC, CLOGLOG = range(3)
_TAYLOR = tuple(1.0 / math.factorial(n) for n in range(11, 0, -1))


def _as_pointer(_: object, address: types.Type) -> tuple[object, object]:
    """Columns come as addresses, so that one compilation reads any number of them in place."""

    def generate(context: BaseContext, builder: Any, _: object, arguments: list[object]) -> object:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


_pointer: Any = intrinsic(_as_pointer)


@exact_helper
def _above(x: float, floor: float) -> float:
    return x if x > floor else floor  # one instruction, where max() also looks for NaN


@exact_helper
def _clip(x: float, low: float, high: float) -> float:
    return _above(x if x < high else high, low)


@exact_helper
def _exp_plus(x: float, addend: float) -> float:
    """exp(x) + addend for |x| ≤ 700, to 13 digits even near 0. Unlike libm's, it vectorises."""
    halvings = np.floor(x * (1.0 / math.log(2.0)) + 0.5)
    rest = x - halvings * math.log(2.0)
    series = 0.0
    for coefficient in _TAYLOR:
        series = (series + coefficient) * rest
    power = np.int64((np.int32(halvings) + 1023) << 52).view(np.float64)
    return power * series + (power + addend)


@exact_helper
def _load(column: np.ndarray, low: float, high: float, out: Floats) -> int:
    faults = 0
    for i in range(len(column)):
        x = np.float64(column[i])
        faults += not abs(x) < LARGEST_VALUE
        out[i] = _clip(x, low, high)
    return faults


@exact_helper
def _add_hinges(x: Floats, group: Floats, eta: Floats) -> None:
    s0, k0, w0 = group[0, 1], group[0, 2], group[0, 3]
    s1, k1, w1 = group[1, 1], group[1, 2], group[1, 3]
    s2, k2, w2 = group[2, 1], group[2, 2], group[2, 3]
    s3, k3, w3 = group[3, 1], group[3, 2], group[3, 3]
    for i in range(len(eta)):
        total = eta[i] + w0 * _above(s0 * x[i] - k0, 0.0) + w1 * _above(s1 * x[i] - k1, 0.0)
        eta[i] = total + w2 * _above(s2 * x[i] - k2, 0.0) + w3 * _above(s3 * x[i] - k3, 0.0)


@exact_kernel
def evaluate(
    columns: np.ndarray,
    bounds: Floats,
    hinges: Floats,
    products: Floats,
    steps: Floats,
    block: Floats,
    out: Floats,
) -> int:
    """Add the surface to `out`. Returns how many values were NaN or too large.

    `columns` has rows (address, bytes per value) and `bounds` rows (low, high). The other
    tables are those of `Surface`. `block` is scratch, (columns + 1, BLOCK), ending in ones.
    """
    faults = 0
    for start in range(0, len(out), BLOCK):
        eta = out[start : start + BLOCK]
        size = len(eta)
        for j in range(len(columns)):
            address = _pointer(columns[j, 0] + start * columns[j, 1])
            low, high = bounds[j, 0], bounds[j, 1]
            if columns[j, 1] == 4:
                faults += _load(carray(address, size, np.float32), low, high, block[j])
            else:
                faults += _load(carray(address, size, np.float64), low, high, block[j])
        for first in range(0, len(hinges), GROUP):
            _add_hinges(block[int(hinges[first, 0])], hinges[first:], eta)
        for term in products:
            x, y = block[int(term[0])], block[int(term[1])]
            origin, low, high, slope = term[2], term[3], term[4], term[5]
            for i in range(size):
                eta[i] += slope * _clip(x[i] * y[i] - origin, low, high)
        for term in steps:
            x, knot, weight = block[int(term[0])], term[1], term[2]
            for i in range(size):
                eta[i] += weight if x[i] > knot else 0.0
    return faults


@exact_kernel
def transform(values: Floats, output: int, entropy: float, odds: float) -> None:
    """Turn ln raw into an output, in place. `odds` are those against presence at a typical site."""
    shift = 0.0 if output == RAW else entropy
    for start in range(0, len(values), BLOCK):
        part = values[start : start + BLOCK]
        for i in range(len(part)):
            part[i] = _exp_plus(_clip(part[i], -650.0, 0.0) + shift, 0.0)
        if output == LOGISTIC:
            for i in range(len(part)):
                part[i] /= part[i] + odds
        elif output == CLOGLOG:
            for i in range(len(part)):
                part[i] = -_exp_plus(_above(-part[i], -50.0), -1.0)
