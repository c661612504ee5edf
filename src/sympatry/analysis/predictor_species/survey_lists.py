"""Which species to record in order to find some rare ones, and where to look once they are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species.guides import (
    MOST_INFORMANTS,
    TRAINING,
    Costs,
    Guide,
    JointGuide,
    Limits,
    SglmGuide,
    growing,
)
from sympatry.analysis.predictor_species.inputs import Census, NewSites
from sympatry.analysis.predictor_species.joint import joint_splits
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import (
    Batch,
    Integers,
    in_threads,
    mean_of_known,
)
from sympatry.core.errors import listing
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.core.wording import count

_WORTHWHILE = 0.01  # mean held-out gain of a list


@storable("analysis.SurveyList", upgrades=[added(model="sglm")])
@dataclass(frozen=True, eq=False)
class SurveyList:
    """The species to record, best first.

    `table` has step, species, cost, informs (the targets that it bears on), `chosen_gain`,
    `held_out_gain` and its `standard_error`.
    Both gains are the mean rise in the targets' AUC from the list so far. The
    first was used to choose the list, so it may flatter it. The second comes from choosing a list
    again within each training set, and scoring it on the other sites: expect that one.
    `by_target` has target, eglm_auc, alone_auc (with nothing recorded), auc and gain, held out in
    the same way, for the whole list. `model` is "sglm", or "joint" if its list was clearly better.
    """

    table: pd.DataFrame
    by_target: pd.DataFrame
    notes: list[str]
    model: str

    @property
    def species(self) -> list[str]:
        return self.table["species"].tolist()

    @property
    def targets(self) -> list[str]:
        return self.by_target["target"].tolist()

    def __repr__(self) -> str:
        shown = [self.table.round(3).to_string(index=False)] if len(self.table) else []
        return "\n".join([*shown, *self.notes])


def _best_guide(
    census: Census,
    targets: Integers,
    settings: Settings,
    test: Callable[[Guide, Batch], Floats],
    margin: float,
    jobs: int | None,
) -> tuple[Guide, dict[str, Floats]]:
    """The better by its last list, and each one's held-out AUC (splits, lists, targets).

    The joint model must lead the sGLM by `margin` standard errors.
    """
    sites, seed = census.arrays(), settings.seed
    splits = list(sites.batches(TRAINING, sites.enough_splits(10, 50), (seed, 2), most=1))
    guides: list[tuple[Guide, list[Batch]]] = [(SglmGuide(sites, targets, seed), splits)]
    if shared := splits[: joint_splits(sites, settings)]:
        guides.append((JointGuide(census.joint_fits(), targets, seed), shared))
    tests = {
        guide.name: np.stack(list(in_threads(partial(test, guide), own, jobs)))
        for guide, own in guides
    }
    if shared:
        sglm, joint = (own[: len(shared), -1] for own in tests.values())
        leads = mean_of_known(joint - sglm, axis=1)
        if mean_of_known(leads) > margin * _standard_error(leads):
            return guides[1][0], tests
    return guides[0][0], tests


def plan_survey(
    census: Census,
    targets: Integers,
    k: int,
    costs: Costs,
    budget: float | None,
    settings: Settings,
    jobs: int | None,
) -> SurveyList:
    names, limits = np.array(census.species, dtype=object), Limits.of(census, k, costs, budget)

    def test(guide: Guide, split: Batch) -> Floats:
        """AUC (1 + k, targets) on a split's test sites, as a list from its training sites grows."""
        species = guide.choose(split.training_rows[0], limits).species
        auc = guide.aucs(split, growing(species, len(names)))
        return auc[np.minimum(np.arange(limits.k + 1), len(species))]

    # A list is short, and the sGLM's few informants usually make as much of it.
    guide, every = _best_guide(census, targets, settings, test, 1.0, jobs)
    chosen = guide.choose(np.arange(len(census.abundance)), limits)
    species = chosen.species
    tests = every[guide.name][:, : len(species) + 1]
    auc = mean_of_known(tests)
    held_out = mean_of_known(auc - auc[0], axis=1)[1:]
    error = _standard_error(mean_of_known(tests[:, 1:] - tests[:, :1], axis=2))
    table = pd.DataFrame(
        {
            "step": np.arange(1, len(species) + 1),
            "species": names[species],
            "cost": limits.costs[species],
            "informs": ["; ".join(names[targets[chosen.informs[:, i]]]) for i in species],
            "chosen_gain": chosen.gains,
            "held_out_gain": held_out,
            "standard_error": error,
        }
    )
    by_target = pd.DataFrame(
        {
            "target": names[targets],
            "eglm_auc": mean_of_known(every[SglmGuide.name][: len(tests), 0]),
            "alone_auc": auc[0],
            "auc": auc[-1],
            "gain": auc[-1] - auc[0],
        }
    )
    notes = [_verdict(held_out, error, k, limits.budget)]
    if costs is not None and (free := set(names[species]) - set(map(str, costs.keys()))):
        notes.append(f"Given no cost, and so taken to cost 1: {listing(sorted(free))}.")
    return SurveyList(table, by_target, notes, guide.name)


def _standard_error(gains: Floats) -> Floats:
    """Of the mean over splits, which overlap: Nadeau and Bengio's corrected resampled variance."""
    variance = mean_of_known((gains - mean_of_known(gains)) ** 2)
    return np.sqrt(variance * (1 / len(gains) + (1 - TRAINING) / TRAINING))


def _verdict(gains: Floats, errors: Floats, k: int, budget: float) -> str:
    within = " within the budget" * bool(budget < np.inf)
    if not len(gains):
        return f"No species{within} helps to find the targets: rely on the conditions."
    if not (gains >= np.maximum(2 * errors, _WORTHWHILE)).any():
        return (
            "On sites that took no part in choosing it, such a list was not clearly better than "
            "the conditions alone. Do not rely on it."
        )
    enough = 1 + int(np.argmax(gains >= 0.9 * gains.max()))
    if enough < len(gains):
        first = "species gives" if enough == 1 else f"{enough} species give"
        return f"The first {first} nearly all of the held-out gain."
    if enough < k:
        return f"The list stops at {count(enough, 'species')}: no other{within} would help."
    return "Every species on the list adds to the held-out gain, so a longer list may do better."


def rank_sites(
    census: Census, targets: Integers, new: NewSites, settings: Settings, jobs: int | None = None
) -> pd.DataFrame:
    """By the model that does better, on held-out sites, with the species that were recorded."""
    recorded = np.isfinite(new.seen).sum(axis=0, keepdims=True) > 0
    # Rare targets' scores are noisy, so the model that usually wins stands unless it clearly loses.
    margin = -1.0 if recorded.sum() > MOST_INFORMANTS else 1.0
    guide, _ = _best_guide(
        census, targets, settings, lambda own, split: own.aucs(split, recorded), margin, jobs
    )
    posteriors, used = guide.predict(new)
    priors = SglmGuide(census.arrays(), targets, settings.seed).eglm_at(new).priors
    order = np.argsort(-posteriors, axis=0, kind="stable")
    columns = {"probability": posteriors, "eglm": priors[0, -len(order) :], "informants": used}
    ranks = pd.DataFrame(
        {
            "target": census.abundance.columns[targets].repeat(len(order)),
            "site": new.names[order.T.ravel()],
            "rank": np.tile(np.arange(1, len(order) + 1), len(targets)),
        }
        | {name: np.take_along_axis(values, order, 0).T.ravel() for name, values in columns.items()}
    )
    ranks.attrs["model"] = guide.name
    return ranks
