"""The cuts that turn a model's suitability into a range."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats
from sympatry.data.places import Places
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.calibration import expected_maxsss
from sympatry.evaluate.folds import inner_folds
from sympatry.evaluate.metrics import MAXSSS, Values, thresholds
from sympatry.models.needs import Needs


class Fitted(Protocol):
    """What is needed of a fitted `Model`."""

    species_: list[str]

    def needs(self) -> Needs: ...
    def sample(self, survey: Survey, species: str) -> Sample: ...
    def samples(
        self, species: Sequence[str], sample_of: Callable[[str], Sample]
    ) -> Iterator[tuple[str, Sample]]: ...
    def suitability_of(self, places: Places, species: str) -> Values: ...
    def intensity(self, sample: Sample, species: str) -> Floats | None: ...


Refit = Callable[[Survey], Fitted]


def thresholds_of(model: Fitted, survey: Survey, refit: Refit) -> dict[str, dict[str, float]]:
    """A model fits its own presences better than new ones, so they must not set `maxsss`."""
    cuts: dict[str, dict[str, float]] = {}
    unknown: dict[str, Sample] = {}
    true_chances = bool(survey.sources) or model.needs().occupancy(survey.records)
    for species, sample in mapped_samples(model, survey):
        presences, absences = split_predictions(model, sample, species)
        if len(presences) and len(absences):
            cuts[species] = thresholds(presences, absences)
        elif survey.sources:  # a leading survey that never found it takes the others' presences
            others = (model.sample(survey.source(label), species) for label in survey.sources)
            found = [split_predictions(model, own, species)[0] for own in others]
            cuts[species] = thresholds(np.concatenate(found), np.append(presences, absences))
        else:
            continue
        if true_chances and sample.kind == "binary":  # the rows lack the map's prevalence
            cuts[species][MAXSSS] = float(np.append(presences, absences).mean())
        elif np.isfinite(expected := _expected_cut(model, sample, species)):
            cuts[species][MAXSSS] = expected
        elif len(presences) and len(absences):
            unknown[species] = model.sample(survey, species)
    for species, cut in _out_of_fold_cuts(refit, survey, unknown).items():
        cuts[species][MAXSSS] = cut
    return cuts


def mapped_samples(model: Fitted, survey: Survey) -> Iterator[tuple[str, Sample]]:
    """Each species with its training rows, as a map would have them."""
    return model.samples(model.species_, lambda name: _as_mapped(model, model.sample(survey, name)))


def split_predictions(model: Fitted, sample: Sample, species: str) -> tuple[Values, Values]:
    """The map's values at the presences and at the absences or background, where it has any."""
    values = model.suitability_of(_as_mapped(model, sample).points, species)
    usable = np.isfinite(values) & sample.has_absences
    return values[usable & sample.present], values[usable & ~sample.present]


def _as_mapped(model: Fitted, sample: Sample) -> Sample:
    """Without the records' own offsets and groups, so that a threshold can cut a map."""
    return replace(sample, points=sample.points.without(model.needs().columns))


def _expected_cut(model: Fitted, sample: Sample, species: str) -> float:
    if (intensity := model.intensity(sample, species)) is None:
        return np.nan
    values = model.suitability_of(sample.points, species)
    known = np.isfinite(values) & np.isfinite(intensity)
    if sample.kind == "presence":
        return expected_maxsss(values[known & ~sample.present], intensity[known & ~sample.present])
    return expected_maxsss(values[known], intensity[known], sample.present[known].mean())


def _out_of_fold_cuts(refit: Refit, survey: Survey, samples: dict[str, Sample]) -> dict[str, float]:
    """A species is left out if its records are too few to hold any back."""
    sides: dict[str, list[tuple[Values, Values]]] = {}
    for training, tests in inner_folds(survey, list(samples.values())) if samples else ():
        with suppress(FitError):
            model = refit(training)
            held_out = dict(zip(samples, tests, strict=True))
            for species, test in model.samples(list(held_out), held_out.__getitem__):
                sides.setdefault(species, []).append(split_predictions(model, test, species))
    pooled = {name: [*map(np.concatenate, zip(*own, strict=True))] for name, own in sides.items()}
    return {name: thresholds(*own)[MAXSSS] for name, own in pooled.items() if all(map(len, own))}
