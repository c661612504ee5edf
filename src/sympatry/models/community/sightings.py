"""Where species were seen, beside what their own models expect there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.folds import INNER_FOLDS, Validation
from sympatry.models.base import fitted
from sympatry.models.community.priors import is_curved_glm
from sympatry.models.community.stack import Stack
from sympatry.models.pooling import pooled


@dataclass(frozen=True)
class Sightings:
    """Arrays run over the distinct places of all the samples, and `positions` find their rows.

    `expected` comes from fits that did not see a species' record at the place, since a flexible
    model would otherwise seem to have explained it.
    """

    samples: dict[str, Sample]
    positions: dict[str, NDArray[np.intp]]
    expected: dict[str, Floats]

    @classmethod
    def of(cls, stack: Stack, survey: Survey, children: Sequence[str]) -> "Sightings":
        """Of every species in a fitted stack. Without surveys, only the children's rows count."""
        surveyed = [name for name in stack.models_ if name in survey.records.species]
        names = surveyed if survey.records.kind == "binary" else children
        samples = {name: stack.sample(survey, name) for name in names}
        points, positions = pooled(list(samples.values()))
        expected = {name: own.astype(np.float64) for name, own in stack.suitability(points).items()}
        if flexible := [name for name in names if not is_curved_glm(stack.models_[name])]:
            folds = Validation("random", INNER_FOLDS).split(list(samples.values()), survey.seed)
            labels = folds.assign(points)
            for fold in np.unique(labels).tolist():
                refit, held = fitted(stack, survey.without(folds, fold), flexible), labels == fold
                values = refit.suitability(points.take(held))
                for name in refit.models_:
                    expected[name][held] = values[name]
        return cls(samples, dict(zip(names, positions, strict=True)), expected)

    def of_species(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """What is expected, and the share of visits that found each species or else NaN.

        Both are (species, places). A species that has yet to arrive is expected nowhere.
        """
        places = len(next(iter(self.expected.values())))
        expected = np.array([self.expected.get(name, np.zeros(places)) for name in names])
        seen = np.full(expected.shape, np.nan)
        for row, name in zip(seen, names, strict=True):
            if name in self.samples and self.samples[name].kind == "binary":
                visits = np.bincount(self.positions[name], minlength=places)
                found = np.bincount(self.positions[name], self.samples[name].present, places)
                np.divide(found, visits, out=row, where=visits > 0)
        return expected, seen
