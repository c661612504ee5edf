"""What to derive. A spec holds names and numbers only, so a saved model can carry it anywhere.

A `source` is a layer's name or another spec. `value` is a class, or several that count as one.
`label` replaces the name that the spec would give itself.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import isfinite
from numbers import Real

import numpy as np

from sympatry.core.errors import InputError, require_choice
from sympatry.core.storage import storable

SUMMARIES = ("mean", "sum", "sd", "min", "max", "cover")
FOCAL_STATISTICS = (*SUMMARIES, "density", "gaussian", "exponential")


@dataclass(frozen=True)
class Derivation:
    source: "str | Derivation"
    _: KW_ONLY
    value: int | Sequence[int] | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | Derivation):
            raise InputError(f"A derived layer's source is a layer's name, not {self.source!r}.")
        if self.value is not None:
            codes = np.unique(self.value)
            if not len(codes) or codes.dtype.kind not in "iuf" or (codes % 1 != 0).any():
                raise InputError(f"Classes are whole numbers, as stored, not {self.value!r}.")
            vars(self)["value"] = tuple(int(code) for code in codes)

    @property
    def name(self) -> str:
        source = self.source if isinstance(self.source, str) else self.source.name
        return self.label or "_".join(
            [source, *map(str, np.ravel(self.value or ())), self._ending()]
        )

    @property
    def input(self) -> str:
        """The name of the layer that it starts from."""
        return self.source if isinstance(self.source, str) else self.source.input

    def _ending(self) -> str:
        raise NotImplementedError

    def _check_statistic(self, statistic: str, known: tuple[str, ...]) -> None:
        require_choice("statistic", statistic, known)
        if statistic == "cover" and self.value is None:
            raise InputError(f"The cover of {self.input!r} needs a class: give value = ... too.")


@storable("data.Focal")
@dataclass(frozen=True)
class Focal(Derivation):
    """A statistic of the cells whose centres lie within `radius_km` of each cell's centre.

    "cover" is the share (0 to 1) of the class `value`, and "density" the sum per km². For
    "gaussian" and "exponential" the radius is the scale of the weights, which reach farther.
    """

    radius_km: float
    statistic: str = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_statistic(self.statistic, FOCAL_STATISTICS)
        radius = self.radius_km
        if not isinstance(radius, Real) or not isfinite(radius) or radius < 0:
            raise InputError(f"A radius is a number of km, 0 or more, not {radius!r}.")
        vars(self)["radius_km"] = float(radius)

    def _ending(self) -> str:
        km = self.radius_km
        return f"{self.statistic}_" + (f"{km:.0f}km" if km % 1 == 0 else f"{km * 1000:.10g}m")


@storable("data.Aggregate")
@dataclass(frozen=True)
class Aggregate(Derivation):
    """A statistic of the source's own, finer cells within each cell."""

    statistic: str = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_statistic(self.statistic, SUMMARIES)

    def _ending(self) -> str:
        return self.statistic


@storable("data.Distance")
@dataclass(frozen=True)
class Distance(Derivation):
    """Km to the nearest shape, or cell of the class `value`, or else cell that is not zero."""

    def _ending(self) -> str:
        return "distance"


@storable("data.Patch")
@dataclass(frozen=True)
class Patch(Derivation):
    """The "area" (km²) or "compactness" (4π area / perimeter²) of each cell's patch; 0 outside."""

    measure: str = "area"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("patch measure", self.measure, ("area", "compactness"))

    def _ending(self) -> str:
        return f"patch_{self.measure}"
