"""The record that describes one feature of a model."""

import numpy as np
from numpy.typing import NDArray

from sympatry.core.geo import Floats

Terms = NDArray[np.void]

LINEAR, QUADRATIC, PRODUCT, CATEGORY, FORWARD, REVERSE, THRESHOLD = range(7)
KIND_NAMES = (
    "linear",
    "quadratic",
    "product",
    "category",
    "forward hinge",
    "reverse hinge",
    "threshold",
)
KIND_LETTERS = ("l", "q", "p", "", "h", "h", "t")
ALONE = -1

# `first` and `second` number the predictors; `second` is ALONE except in squares and products.
# A feature runs from 0 at `low` to 1 at `high`, and a reverse hinge the other way.
# A threshold keeps its knot in `low` and `high`, and a category its position among the categories.
TERM = np.dtype(
    [
        ("kind", "<i8"),
        ("first", "<i8"),
        ("second", "<i8"),
        ("low", "<f8"),
        ("high", "<f8"),
        ("weight", "<f8"),
    ]
)
# While fitting, a term also has its β and its place among all the candidates.
CANDIDATE = np.dtype([*TERM.descr, ("penalty", "<f8"), ("slot", "<i8")])


def knots_of(terms: Terms) -> Floats:
    """Each hinge's or threshold's knot; NaN for the other kinds."""
    knots = np.where(terms["kind"] == REVERSE, terms["high"], terms["low"])
    return np.where(terms["kind"] >= FORWARD, knots, np.nan)


def joined(parts: list[Terms]) -> Terms:
    """Concatenate candidates as bytes, which NumPy does many times faster than as records."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(CANDIDATE)
