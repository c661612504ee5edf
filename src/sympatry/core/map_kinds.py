"""Every kind of map: how it is named, explained, stored and coloured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

# Lightness runs one way in the first two, and both ways from the middle in the last.
HABITAT = ("#f3efd2", "#d3e3ac", "#96cb9c", "#55ab9c", "#2a8595", "#225a84", "#1f2f5f")
SPREAD = ("#efe9f1", "#cdbfdc", "#9d86c0", "#6f4c9f", "#3f1d6b")
DIVERGING = ("#8c3b0c", "#d9883b", "#f0cf9f", "#ecebe6", "#b0d0e1", "#5598c0", "#1b4a7d")
_ABSENT = "#e4e1d6"
_CHANGES = (
    ("unsuitable", _ABSENT),
    ("lost", "#d55e00"),
    ("gained", "#6dbdea"),
    ("kept", "#1f3f66"),
)


@dataclass(frozen=True)
class Kind:
    """`stops` are a colour ramp, and `limits` its ends if the values suit them.

    `classes` are (label, colour) for values 0, 1, 2..., or for the intervals between `breaks`.
    `named` maps hold places in a list of names. A kind without a `title` has many maps, each
    titled by its own `MapName`.
    """

    title: str = ""
    meaning: str = ""
    stops: tuple[str, ...] | None = None
    limits: tuple[float, float] | None = None
    classes: tuple[tuple[str, str], ...] = ()
    breaks: tuple[float, ...] = ()
    named: bool = False

    @property
    def dtype(self) -> str:
        return "uint8" if self.named or (self.classes and not self.breaks) else "float32"


class MapName(str):
    """A map's name, with what its kind leaves open.

    One kind may have many maps: "if Oak is lost" is a "what-if". A `named` kind has its `codes`.
    """

    base_kind: str
    codes: Sequence[str]

    @classmethod
    def of(cls, base_kind: str, name: str = "", codes: Sequence[str] = ()) -> "MapName":
        named = cls(name or base_kind)
        named.base_kind, named.codes = base_kind, codes
        return named


KINDS = {
    "suitability": Kind(
        "Suitability", "How well each place suits the species, by the model.", None, (0, 1)
    ),
    "range": Kind(
        "Range",
        "Suitability cut at a threshold, by default the one that best splits the records from the "
        "rest (maxSSS). A suitable place need not be occupied.",
        classes=(("unsuitable", _ABSENT), ("suitable", "#22688a")),
    ),
    "supported": Kind(
        "Supported range",
        "The part of the suitable area that lies near the species' records. A report shows it in "
        "coarse cells, unless it shows their exact places.",
        classes=(("unsuitable, or far from records", _ABSENT), ("supported", "#1f2f5f")),
    ),
    "change": Kind(
        "Change",
        "The scenario's range against the present one. Gained places are suitable, but the "
        "species may never reach them.",
        classes=_CHANGES,
    ),
    "dispersal": Kind(
        "Change within reach",
        "The scenario's range against the present one, if the species moves no further than the "
        "scenario's dispersal distance.",
        classes=(*_CHANGES, ("suitable, but out of reach", "#e9c85a")),
    ),
    "refuges": Kind(
        "Refuges",
        "The present range, by how many of the scenarios keep it.",
        classes=(
            ("unsuitable at present", _ABSENT),
            ("lost in every scenario", "#d55e00"),
            ("kept in some", "#8fb8cf"),
            ("refuge: kept in all", "#1f3f66"),
        ),
    ),
    "novelty": Kind(
        "Novelty",
        "Whether conditions lie within those that the model was fitted on (MESS). Outside them "
        "it extrapolates, and the other maps deserve less trust.",
        classes=(
            ("far outside (below −10)", "#8c3b0c"),
            ("just outside", "#e8963f"),
            ("near the edge", "#dfe6e8"),
            ("well within (10 or more)", "#a3c2d4"),
        ),
        breaks=(-10, 0, 10),
    ),
    "dissimilar": Kind(
        "Least familiar",
        "The predictor whose value is least like those that the model was fitted on.",
        named=True,
    ),
    "opportunity": Kind(
        "Opportunity",
        "This level's range against that of the level above it.",
        classes=(
            ("unsuitable at both levels", _ABSENT),
            ("suitable above, but lacking something here", "#e8963f"),
            ("suitable", "#22688a"),
        ),
    ),
    "limiting": Kind(
        "Limiting predictor",
        "Only where the level above is suitable and this one is not: the predictor that would "
        "help most if it were as at a typical presence.",
        named=True,
    ),
    "sd": Kind(
        "Uncertainty",
        "The standard deviation of the prediction: the model's own if it has one, else that "
        "among refitted models. For a scenario of several members, that among them.",
        SPREAD,
    ),
    "spread": Kind(
        "Refit spread",
        "How much the prediction varies when the model is refitted to other data.",
        SPREAD,
    ),
    "disagreement": Kind(
        "Disagreement",
        "The weighted standard deviation of the ensemble's members. Where it is high, the map "
        "depends on the choice of method.",
        SPREAD,
    ),
    "lower": Kind("Lower bound", "The lower end of the prediction's interval.", None, (0, 1)),
    "upper": Kind("Upper bound", "The upper end of the prediction's interval.", None, (0, 1)),
    "field": Kind(
        "Spatial field", "What the predictors leave unexplained, on the link scale.", DIVERGING
    ),
    "varying-effect": Kind(
        "", "The predictor's effect in each place, per unit and on the link scale.", DIVERGING
    ),
    "source-bias": Kind(
        "",
        "Where this source disagrees with the surveys: the log of how many more records it has "
        "than the species' abundance explains. It is no part of any other map.",
        DIVERGING,
    ),
    "difference": Kind("Difference", "", DIVERGING),
    "interaction-effect": Kind("Effect of interactions", "Posterior less prior.", DIVERGING),
    "richness": Kind(
        "Richness",
        "An index: the sum of the species' suitability or, for amounts, the number of ranges.",
        HABITAT,
    ),
    "richness-change": Kind("Richness change", "The scenario less the present.", DIVERGING),
    "rarity": Kind(
        "Rarity-weighted richness",
        "Each species that a place suits counts 1,000 km² over the area of its range, so narrow "
        "species count most.",
        HABITAT,
    ),
    "turnover": Kind(
        "Turnover",
        "Of the species that a place suits on either date, the share that it loses or gains.",
        SPREAD,
        (0, 1),
    ),
    "agreement": Kind(
        "Agreement",
        "The share of the scenario's members under which a place is in the range.",
        HABITAT,
        (0, 1),
    ),
    "what-if": Kind("", "The change in suitability, knock-on effects included.", DIVERGING),
}


def change_in_range(
    present: NDArray[np.float32], future: NDArray[np.float32]
) -> NDArray[np.float32]:
    """The codes of a "change" map, from two "range" maps."""
    return present + np.float32(2) * future


def base_kind_of(name: str) -> str:
    """The key in `KINDS` that a map is declared under, for the "maps" table's `base_kind`."""
    return name.base_kind if isinstance(name, MapName) else name


def codes_of(name: str) -> Sequence[str]:
    """The names that a map's values are places in, if it is of a `named` kind."""
    return name.codes if isinstance(name, MapName) else ()


def kind_of(name: str, base_kind: str | None = None) -> Kind:
    """A map's declaration. One that has none, as from a user's estimator, is plain numbers."""
    kind = KINDS.get(base_kind or base_kind_of(name)) or KINDS.get(name, Kind())
    return replace(kind, title=kind.title or name[:1].upper() + name[1:].replace("_", " "))
