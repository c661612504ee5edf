"""How far the conditions of a species' niche at home overlap those of another region.

As in Broennimann et al. (2012), conditions are reduced to the two leading principal components of
both regions together, and points become smooth densities there.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.data.places import Environment, Points
from sympatry.data.survey import Survey

_POINTS, _BINS, _FEWEST = 5_000, 100, 5
_ENVELOPE = 0.99  # the share of a set of points that its conditions hold


def niche_overlap(survey: Survey, species: Iterable[str], there: Environment) -> pd.DataFrame:
    """Rows of "niche_overlap"."""
    layers = survey.environment.layers
    names = [] if layers is None else [n for n in layers.names if n not in layers.categorical]
    if not names:
        return pd.DataFrame()
    home, away = (
        _conditions(_everywhere(own, survey.seed), names) for own in (survey.environment, there)
    )
    space = _Space(np.vstack([home, away]))
    at_home, abroad = space.density(home), space.density(away)
    rows = []
    for name in species:
        if len(found := _at_presences(survey, name, names)) < _FEWEST:
            continue
        niche = space.density(found)
        figures = {
            "regions_d": _schoener(at_home, abroad),
            "niche_d": _schoener(niche, abroad),
            "niche_available": niche[_envelope(abroad)].sum(),
            "region_in_niche": abroad[_envelope(niche)].sum(),
        }
        rows += [(name, measure, float(value)) for measure, value in figures.items()]
    return pd.DataFrame(rows, columns=["species", "measure", "value"])


class _Space:
    def __init__(self, conditions: Floats) -> None:
        self.centre, spread = conditions.mean(axis=0), conditions.std(axis=0)
        spread[spread == 0] = 1
        axes = np.linalg.svd((conditions - self.centre) / spread, full_matrices=False)[2][:2]
        self.axes = axes.T / spread[:, None]
        scores = (conditions - self.centre) @ self.axes
        margin = 0.1 * np.ptp(scores, axis=0) + 1e-9
        self.limits = np.array([scores.min(axis=0) - margin, scores.max(axis=0) + margin])

    def density(self, conditions: Floats) -> Floats:
        """A Gaussian kernel of the normal reference width. It sums to 1."""
        from scipy.ndimage import gaussian_filter

        low, high = self.limits
        bins = ((conditions - self.centre) @ self.axes - low) / (high - low) * _BINS
        counts = np.histogramdd(bins.clip(0, _BINS), _BINS, [(0, _BINS)] * bins.shape[1])[0]
        smooth = gaussian_filter(counts, bins.std(axis=0) * len(bins) ** (-1 / 6))
        return smooth / smooth.sum()


def _everywhere(environment: Environment, seed: int) -> Points:
    layers = environment.layers
    assert layers is not None
    if layers.times:
        layers = layers.latest() if environment.time is None else layers.at(environment.time)
    return Points(*layers.random_points(_POINTS, seed), layers.grid.crs, environment.using(layers))


def _at_presences(survey: Survey, species: str, names: list[str]) -> Floats:
    used = survey.records.used
    found = (used["species"] == species) & (used["response"] != 0)
    return _conditions(survey.points.take(found.to_numpy()), names)


def _conditions(points: Points, names: list[str]) -> Floats:
    values = np.column_stack(list(points.values(names).values())).astype(np.float64)
    return values[np.isfinite(values).all(axis=1)]


def _envelope(density: Floats) -> np.ndarray:
    ranked = np.sort(density, axis=None)
    return density >= ranked[np.searchsorted(ranked.cumsum(), 1 - _ENVELOPE)]


def _schoener(first: Floats, second: Floats) -> float:
    return float(np.minimum(first, second).sum())
