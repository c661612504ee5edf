"""What the members predict at places that they did not see, and the weights that it earns them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats
from sympatry.data.places import Points
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.calibration import Calibration, from_link, link_derivative, to_link
from sympatry.evaluate.folds import inner_folds
from sympatry.evaluate.metrics import auc, correlation
from sympatry.models.base import Model, fitted

MIN_PRESENCES = 10
SKILL_PER_E_FOLD = 0.1
HALF_TRUST_PRESENCES = 30
_COMPARED_ROWS = 500


def fit_member(member: Model, survey: Survey, species: str) -> Model:
    """A member fitted to the species, and to any others that it models with it."""
    if not member.needs().together:
        return fitted(member, survey, species)
    groups = [group for group in member.groups(survey, [species]) if species in group]
    if not groups:
        raise FitError(f"It does not model {species}.")
    return fitted(member, survey, groups[0])


@dataclass(frozen=True)
class InnerFold:
    """The refits' values, (members, rows): at `test`, and at rows common to all folds."""

    test: Sample
    held_out: Floats
    compared: Floats

    def skill(self) -> list[float]:
        """AUC or, for a response with no zeros, (1 + correlation) / 2, which has the same scale."""
        test, found = self.test, self.test.present
        if not _ranks(test):
            return [
                (1 + np.nan_to_num(correlation(own, test.response))) / 2 for own in self.held_out
            ]
        divided = found.any() and not found.all()
        return [auc(own[found], own[~found]) if divided else np.nan for own in self.held_out]


def refit_in_folds(
    members: Mapping[str, Model], survey: Survey, sample: Sample, species: str
) -> list[InnerFold]:
    """The folds in which every member could be fitted; none if the records are too few."""
    if support(sample) < MIN_PRESENCES:
        return []
    compared = sample.points.take(
        np.random.default_rng(survey.seed).permutation(len(sample))[:_COMPARED_ROWS]
    )

    def values(refits: list[Model], points: Points) -> Floats:
        return np.array([refit.suitability(points)[species] for refit in refits], dtype=np.float64)

    folds = []
    for training, (test,) in inner_folds(survey, [sample]):
        try:
            refits = [fit_member(member, training, species) for member in members.values()]
        except FitError:
            continue
        held_out = np.array([refit.expected(test, species) for refit in refits], dtype=np.float64)
        if len(known := np.flatnonzero(np.isfinite(held_out).all(axis=0))):
            folds.append(InnerFold(test.take(known), held_out[:, known], values(refits, compared)))
    return folds


def held_out_skill(folds: list[InnerFold], names: list[str]) -> pd.Series:
    """Each member's mean skill over the folds that can be scored, weighed by their presences."""
    scored = [(fold.skill(), support(fold.test)) for fold in folds]
    scored = [(own, size) for own, size in scored if np.isfinite(own).all() and len(names) > 1]
    if not scored:
        return pd.Series(np.nan, index=names)
    skills, sizes = zip(*scored, strict=True)
    return pd.Series(np.average(skills, 0, sizes), index=names)


def calibration(folds: list[InnerFold], weights: Floats) -> Calibration | None:
    """The line that best turns the members' mean link into the held-out responses."""
    if not folds or (kind := folds[0].test.kind) == "continuous":
        return None
    link = np.concatenate([weights @ to_link(fold.held_out, kind) for fold in folds])
    response = np.concatenate([fold.test.response for fold in folds])
    if kind == "presence":  # against the background, presence has the intensity as its odds
        link, kind = link + np.log(response.mean() / np.exp(link).mean()), "binary"
    return Calibration.fit(link, response, kind)


def sampling_error(folds: list[InnerFold], weights: Floats) -> float | None:
    """The jackknife standard error of the members' mean link, where the map depends on it most."""
    if len(folds) < 2:
        return None
    kind = folds[0].test.kind
    links = np.array([weights @ to_link(fold.compared, kind) for fold in folds])
    links = links[:, np.isfinite(links).all(axis=0)]
    bearing = link_derivative(from_link(links.mean(axis=0), kind), kind)
    return float(np.sqrt((len(folds) - 1) * np.average(links.var(axis=0), weights=bearing)))


def shrunk_weights(skill: pd.Series, presences: int, votes: Floats | float = 1.0) -> pd.Series:
    """Weights that grow with skill, and stay near the `votes` while few records measure it."""
    trust, votes = presences / (presences + HALF_TRUST_PRESENCES), votes * np.ones(len(skill))
    earned = softmax(skill.fillna(0).to_numpy() / SKILL_PER_E_FOLD + np.log(votes))
    return pd.Series(trust * earned + (1 - trust) * votes / np.sum(votes), index=skill.index)


def support(sample: Sample) -> int:
    """The rows that limit what can be learnt: presences, or absences if those are fewer."""
    found = sample.support
    return min(found, len(sample) - found) if sample.kind == "binary" else found


def _ranks(sample: Sample) -> bool:
    return sample.kind in ("presence", "binary") or (
        sample.has_absences and not sample.present.all()
    )
