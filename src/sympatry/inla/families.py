"""The families that users can name, and the responses that suit each."""

import numpy as np

from sympatry.core.errors import InputError, require_choice
from sympatry.core.geo import Floats

BINARY = ("bernoulli", "lgcp", "occupancy")
HURDLES = {
    "hurdle_poisson": "positive_poisson",
    "hurdle_negative_binomial": "positive_negative_binomial",
    "hurdle_gamma": "gamma",
}
# The families that suit each kind of response. The first is the default.
SUITED = {
    "presence": ["lgcp"],
    "binary": ["bernoulli", "binomial", "occupancy"],
    "count": [
        "negative_binomial",
        "poisson",
        "binomial",
        "gaussian",
        "hurdle",
        *HURDLES,
        "occupancy",
    ],
    "continuous": ["gaussian", "gamma", "hurdle", "hurdle_gamma"],
}
KNOWN_FAMILIES = list(dict.fromkeys(["auto", *(name for s in SUITED.values() for name in s)]))


def resolved_family(family: str, y: Floats, has_trials: bool, has_sites: bool = False) -> str:
    """The family, with "auto" and "hurdle" settled by the response, which must suit it."""
    require_choice("family", family, KNOWN_FAMILIES)
    whole = bool((y % 1 == 0).all())
    counts, binary = whole and y.min() >= 0, whole and y.min() >= 0 and y.max() <= 1
    if family == "auto":
        kind = "binary" if binary else "count" if counts else "continuous"
        family = "occupancy" if has_sites else "binomial" if has_trials else SUITED[kind][0]
    elif family == "hurdle":
        family = "hurdle_negative_binomial" if whole else "hurdle_gamma"
    if family == "hurdle_negative_binomial" and y.max() <= 1:
        family = "hurdle_poisson"  # no spread to tell a size from
    suits, needs = {
        **dict.fromkeys(BINARY, (binary, "only 0 and 1")),
        "occupancy": (counts, "0 for no detection, and 1 or a count for one"),
        "gaussian": (np.ptp(y) > 0, "values that are not all the same"),
        "gamma": (y.min() > 0, "positive values (for zeros too, use family='hurdle')"),
        "hurdle_gamma": (y.min() >= 0, "values of 0 or more"),
    }.get(family, (counts, "whole numbers of 0 or more"))
    if not suits:
        raise InputError(
            f"family={family!r} needs a response with {needs}, but y runs from {y.min():g} to "
            f"{y.max():g}{'' if whole else ' and has fractions'}."
        )
    if family not in ("bernoulli", "binomial") and not y.any():
        raise InputError(f"family={family!r} needs some presences, but y is 0 in every row.")
    if family == "lgcp" and y.all():
        raise InputError("family='lgcp' needs background points (y = 0) beside the presences.")
    return family
