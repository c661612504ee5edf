"""What a layer's numbers mean: its full name, its units and the labels of its classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from sympatry.core.errors import Choice, InputError, listing
from sympatry.core.storage import storable
from sympatry.data.rasters.layer_names import match
from sympatry.data.rasters.stacks import Values

_LARGEST_CODE = 2**24  # float32 holds every whole number up to here
_HOTTEST_CELSIUS = 80
_BIOCLIM = {
    "bio1": ("Annual mean temperature", "°C"),
    "bio2": ("Mean diurnal temperature range", "°C"),
    "bio3": ("Isothermality", ""),
    "bio4": ("Temperature seasonality", ""),
    "bio5": ("Maximum temperature of the warmest month", "°C"),
    "bio6": ("Minimum temperature of the coldest month", "°C"),
    "bio7": ("Annual temperature range", "°C"),
    "bio8": ("Mean temperature of the wettest quarter", "°C"),
    "bio9": ("Mean temperature of the driest quarter", "°C"),
    "bio10": ("Mean temperature of the warmest quarter", "°C"),
    "bio11": ("Mean temperature of the coldest quarter", "°C"),
    "bio12": ("Annual precipitation", "mm"),
    "bio13": ("Precipitation of the wettest month", "mm"),
    "bio14": ("Precipitation of the driest month", "mm"),
    "bio15": ("Precipitation seasonality", "%"),
    "bio16": ("Precipitation of the wettest quarter", "mm"),
    "bio17": ("Precipitation of the driest quarter", "mm"),
    "bio18": ("Precipitation of the warmest quarter", "mm"),
    "bio19": ("Precipitation of the coldest quarter", "mm"),
}


@storable("data.Legend")
@dataclass(frozen=True)
class Legend:
    """What a file, or the user, states about a layer. Whatever is not stated is empty."""

    title: str = ""
    units: str = ""
    classes: Mapping[int, str] = field(default_factory=dict)
    date: str = ""  # of a layer that has only one

    def completed(self, name: str, low: float, high: float) -> "Legend":
        """With a bioclimatic variable's title, and its usual units if its range can be in them."""
        title, units = _BIOCLIM.get(match(name, _BIOCLIM) or "", ("", ""))
        fits = max(-low, high) < _HOTTEST_CELSIUS if units == "°C" else low >= 0 and high > 1
        usual = units if fits else ""
        return replace(self, title=self.title or title, units=self.units or usual)

    def as_classes(self, name: str, values: Values) -> pd.Categorical:
        """Classes by their labels, or by their codes if the layer has no labels."""
        codes, found = pd.factorize(values, sort=True)
        if len(odd := found[(found != np.round(found)) | (np.abs(found) > _LARGEST_CODE)]):
            raise InputError(
                f"{name!r} is categorical but holds {odd[0]:g}. Classes must be whole numbers up "
                f"to {_LARGEST_CODE:,}; was the layer interpolated, or is it continuous?",
                choices=[Choice("It is a quantity", {"continuous": [name]})],
            )
        classes = found.astype(np.int64)
        if self.classes:
            labels = pd.Index([self.classes.get(code, str(code)) for code in classes], dtype=str)
            order, classes = labels.factorize(sort=True)
            codes = np.append(order, -1)[codes]
        return pd.Categorical.from_codes(codes, classes, validate=False)

    def recoding(self, name: str, other: "Legend") -> tuple[dict[int, int], "Legend"]:
        """The other's codes that must change to mean what they mean here, and a legend of both."""
        if not self.classes:
            return {}, self
        classes, changes = dict(self.classes), {}
        code_of = {label.casefold(): code for code, label in classes.items()}
        if other.classes and not any(own.casefold() in code_of for own in other.classes.values()):
            raise InputError(
                f"The classes of {name!r} are matched by label, and none of "
                f"{listing(other.classes.values())} is among {listing(classes.values())}. Give "
                f'them the same labels, or match them by code with confirm = ["{name}"].',
                choices=[Choice("The codes mean the same", {"confirm": [name]})],
            )
        for code, label in other.classes.items():
            if classes.get(code, "").casefold() != label.casefold():
                free = max(*classes, *other.classes) + 1 if code in classes else code
                changes[code] = code_of.setdefault(label.casefold(), free)
                classes.setdefault(changes[code], label)
        return changes, replace(self, classes=classes)


@cache
def conversion(units: str, target: str) -> tuple[float, float] | None:
    """The factor and offset from one stated unit to another, or None if that can't be known."""
    if units == target or not (units and target):
        return 1, 0
    import pint

    ours, theirs = _for_pint(units), _for_pint(target)
    try:
        zero, one = pint.Quantity(np.array([0.0, 1.0]), ours).to(theirs).magnitude
    except Exception:  # pint's parser raises errors of many types for free text
        return None
    return float(f"{one - zero:.6g}"), float(f"{zero:.6g}")


def _for_pint(units: str) -> str:
    """CF's "Meters", "degrees_C" and "kg m-2" are pint's "meters", "°C" and "kg m^-2"."""
    units = re.sub(r"[a-zA-Z]{4,}", lambda word: word[0].lower(), units)
    scale = r"(?i)deg(?:rees?)?[ _.]*([cfk])[a-z]*|^([cf])$"
    units = re.sub(scale, lambda found: f"°{(found[1] or found[2]).upper()}", units)
    return re.sub(r"(?<=[a-zA-Z])(?=-?\d)", "^", units)
