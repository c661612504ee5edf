"""How well a predictor fits at each of its radii."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.data.layers.layers import Layers
from sympatry.models.scales.predictors import Scales

PLAUSIBLE_DROP = 1.92  # half the 95% point of chi-squared with one degree of freedom


@dataclass(frozen=True)
class Profile:
    scales: Scales
    log_likelihoods: Floats

    @property
    def chosen_km(self) -> float:
        return self.scales.radii_km[int(self.log_likelihoods.argmax())]

    @property
    def plausible_km(self) -> list[float]:
        near = self.log_likelihoods > self.log_likelihoods.max() - PLAUSIBLE_DROP
        return np.compress(near, self.scales.radii_km).tolist()

    def widened(self, layers: Layers | None) -> Scales:
        """With further radii past the end, if the only plausible one lies there."""
        scales, least, most = self.scales, self.scales.radii_km[0], self.scales.radii_km[-1]
        if layers is None or least == most or self.plausible_km not in ([least], [most]):
            return scales
        # A disc that spans much of the map is a trend across it, and no longer a neighbourhood.
        widest_km = min(layers.grid.shape) * layers.grid.cell_km / 4
        for radius in [0, least / 2] if self.chosen_km == least else [2 * most, 4 * most]:
            with suppress(InputError):  # it reaches no neighbour, or passes a limit
                wider = replace(scales, radii_km=[*scales.radii_km, radius])
                layers.derive(wider.candidates())
                scales = wider if radius <= widest_km else scales
        return scales


def table_of(profiles: Sequence[Profile]) -> pd.DataFrame:
    rows = []
    for own in profiles:
        drops = own.log_likelihoods - own.log_likelihoods.max()
        rows += [
            (own.scales.name, km, drop, support, km in own.plausible_km, km == own.chosen_km)
            for km, drop, support in zip(own.scales.radii_km, drops, softmax(drops), strict=True)
        ]
    columns = ["predictor", "radius_km", "log_likelihood", "support", "plausible", "chosen"]
    return pd.DataFrame(rows, columns=columns)
