"""A predictor whose radius is open, and the same predictor once its radius is chosen."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from sympatry.core.errors import InputError
from sympatry.core.storage import storable
from sympatry.data.derived import Derivation, Focal
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Column, Computed, Places, layer_names_of
from sympatry.data.rasters.layer_names import match

MAX_RADII = 32


@storable("models.Scales")
@dataclass(frozen=True)
class Scales:
    """A focal statistic at each of several radii, of which a model will use one.

    The other arguments are those of `Focal`. The predictor has one name whichever radius is
    chosen, so formulas can name it: `label`, or else the source's with any class and statistic.
    """

    source: str | Derivation
    radii_km: Sequence[float]
    statistic: str = "mean"
    _: KW_ONLY
    value: int | Sequence[int] | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        discs = [
            Focal(self.source, radius, self.statistic, value=self.value)
            for radius in np.ravel(self.radii_km).tolist()
        ]
        if not 1 <= len(discs) <= MAX_RADII:
            raise InputError(
                f"{len(discs)} radii are given for a predictor; give 1 to {MAX_RADII}."
            )
        radii = tuple(sorted({disc.radius_km for disc in discs}))
        vars(self).update(radii_km=radii, value=discs[0].value)

    @property
    def name(self) -> str:
        source = self.source if isinstance(self.source, str) else self.source.name
        ending = [] if self.statistic == "mean" else [self.statistic]
        return self.label or "_".join([source, *map(str, np.ravel(self.value or ())), *ending])

    @property
    def input(self) -> str:
        """The name of the layer that it starts from."""
        return self.candidates()[0].input

    def candidates(self) -> list[Focal]:
        return [Focal(self.source, km, self.statistic, value=self.value) for km in self.radii_km]


@storable("models.Scaled")
@dataclass(frozen=True)
class Scaled(Computed):
    """One of a predictor's candidates, under the predictor's name."""

    name: str
    focal: Focal

    def at(self, places: Places) -> Column:
        return places.values([self.focal])[self.focal.name]

    def layer_names(self) -> list[str]:
        return layer_names_of(self.focal)


def require_derivable(derived: Sequence[Scales | Derivation], layers: Layers) -> None:
    """Refuse unknown sources, radii that don't suit the cells, and names that raw layers have."""
    made = [spec.name for spec in layers.derivations]
    for spec in derived:
        if match(spec.input, made):
            raise InputError(
                f"{spec.name!r} starts from {spec.input!r}, which is derived itself. Give that "
                "layer's recipe as the source, so that a saved model can make both from raw layers."
            )
        if (
            isinstance(spec, Derivation)
            and spec.name not in made
            and match(spec.name, layers.names)
        ):
            raise InputError(
                f"The derived predictor {spec.name!r} is named like a layer. Rename it."
            )
        layers.derive(spec.candidates() if isinstance(spec, Scales) else [spec])
