"""The two models that can predict target species from a few recorded ones, and choose those."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sympatry.analysis.predictor_species.edges import Overlaps
from sympatry.analysis.predictor_species.inputs import Census, NewSites
from sympatry.analysis.predictor_species.joint import JointFits, SiteFit
from sympatry.analysis.predictor_species.models import EnvironmentGlm, probabilities
from sympatry.analysis.predictor_species.settings import require_number
from sympatry.analysis.predictor_species.splits import (
    Batch,
    Flags,
    Integers,
    Sites,
    held_out_scores,
    mean_of_known,
)
from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.glm import fit_many
from sympatry.models.joint.latent_scale import density

TRAINING = 0.75
MOST_INFORMANTS = 8  # for one target
_INFORMANT_P = 0.05
_LEAST_GAIN = 0.005  # in one target's AUC: less isn't worth the recording
_LEAST_TOLD = 0.01  # of a target's latent variance

Costs: TypeAlias = "Mapping[str, float] | pd.Series | None"


@dataclass(frozen=True)
class Limits:
    """How many species may be recorded, what each costs, and what all may cost together."""

    k: int
    costs: Floats
    budget: float

    @classmethod
    def of(cls, census: Census, k: int, costs: Costs, budget: float | None) -> "Limits":
        budget = np.inf if budget is None else budget
        require_number("k", k, 1, whole=True)
        require_number("budget", budget, 0)
        prices = np.ones(len(census.species))
        for name, cost in ({} if costs is None else costs).items():
            if not (isinstance(cost, int | float | np.number) and cost > 0):
                raise InputError(f"The cost of {name!r} is {cost!r}, but must be a number above 0.")
            prices[census.numbers([name], "costs")] = cost
        return cls(min(k, len(prices)), prices, budget)

    def affordable(self, chosen: list[int]) -> Flags:
        """The species that could still be added. An infinite cost rules one out."""
        left = (self.budget - self.costs[chosen].sum()) * (1 + 1e-9)
        is_new = ~np.isin(range(len(self.costs)), chosen)
        return is_new & (self.costs <= left) & np.isfinite(self.costs) & (len(chosen) < self.k)


@dataclass(frozen=True)
class Chosen:
    """Species in order, the targets' mean gain after each, and which (targets, species) inform."""

    species: list[int]
    gains: list[float]
    informs: Flags


def growing(chosen: list[int], species: int) -> Flags:
    """(1 + steps, species): what has been recorded before the first step, and after each."""
    step = np.full(species, len(chosen))
    step[chosen] = np.arange(len(chosen))
    return step < np.arange(len(chosen) + 1)[:, None]


def informants(sites: Sites, targets: Integers, allowed: Flags) -> Flags:
    """The few allowed species most surely associated with each target: (targets, species)."""
    overlaps = Overlaps.of(sites.present[None])
    rows, others = np.indices((len(targets), len(allowed))).reshape(2, -1)
    p = overlaps.p_values((np.zeros_like(rows), targets[rows], others)).reshape(len(targets), -1)
    p[:, ~allowed] = p[:, targets] = 1.0
    rank = np.lexsort([np.broadcast_to(sites.precedence, p.shape), p]).argsort()
    return (p <= _INFORMANT_P) & (rank < MOST_INFORMANTS)


@dataclass(frozen=True)
class SglmGuide:
    """Each target from the conditions and its few informants, under the weak prior."""

    name: ClassVar[str] = "sglm"
    sites: Sites
    targets: Integers
    seed: int

    def choose(self, rows: Integers, limits: Limits) -> Chosen:
        """Greedily, by gain per unit of cost on splits of these sites."""
        sites = self.sites.subset(rows)
        useful = informants(sites, self.targets, np.isfinite(limits.costs))
        batches = sites.batches(TRAINING, sites.enough_splits(5, 40), (self.seed, 3))
        fits = [(batch, self._eglm(batch)) for batch in batches]

        def mean_auc(targets: Integers, lists: Flags) -> Floats:
            """Over the splits that can score a target; 0 if none can, so that it gains nothing."""
            aucs = [self._aucs(*fit, targets, lists) for fit in fits]
            return np.nan_to_num(mean_of_known(np.concatenate(aucs)))

        now = start = mean_auc(np.arange(len(useful)), np.zeros_like(useful))
        trial, stale = np.zeros(useful.shape), np.ones(len(useful), bool)
        chosen = Chosen([], [], useful)
        while (open_pairs := useful & limits.affordable(chosen.species)).any():
            targets, added = np.nonzero(open_pairs & stale[:, None])
            lists = useful[targets] & growing(chosen.species, useful.shape[1])[-1]
            lists[np.arange(len(targets)), added] = True
            trial[targets, added] = mean_auc(targets, lists)
            gain = ((trial - now[:, None]) * open_pairs).sum(axis=0)
            if gain.max() < _LEAST_GAIN:
                break
            best = int(np.argmax(np.where(gain >= _LEAST_GAIN, gain / limits.costs, -1)))
            stale = useful[:, best]
            now = np.where(stale, trial[:, best], now)
            chosen.species.append(best)
            chosen.gains.append(float((now - start).mean()))
        return chosen

    def aucs(self, split: Batch, recorded: Flags) -> Floats:
        """(lists, targets) on one split's test sites, for (lists, species) that are recorded."""
        training = self.sites.subset(split.training_rows[0])
        lists = np.concatenate([informants(training, self.targets, own) for own in recorded])
        targets = np.tile(np.arange(len(self.targets)), len(recorded))
        return self._aucs(split, self._eglm(split), targets, lists).reshape(len(recorded), -1)

    def _eglm(self, batch: Batch) -> EnvironmentGlm:
        present = batch.sites.present[:, self.targets][batch.order]
        curvable = self.sites.curvable
        return EnvironmentGlm.fit(batch.conditions, curvable, present, batch.training, shrink=True)

    def _aucs(self, batch: Batch, eglm: EnvironmentGlm, targets: Integers, lists: Flags) -> Floats:
        """(splits, fits), for these places among the targets and their rows of `lists`."""
        if not len(targets):
            return np.empty((len(batch), 0))
        needed, everyone = lists.any(axis=0), batch.sites.present
        present, others = (everyone[:, own][batch.order] for own in (self.targets[targets], needed))
        predictions = eglm.of_species(targets).with_species(
            present, batch.training, others, lists[:, needed], shrink=True
        )
        return held_out_scores(predictions, present, batch.training)[0]

    def eglm_at(self, new: NewSites) -> EnvironmentGlm:
        """Fitted to the surveyed sites, which the new ones follow."""
        sites = self.sites
        conditions = np.vstack([sites.conditions, new.conditions])[None]
        present = sites.present[None][..., self.targets]
        return EnvironmentGlm.fit(conditions, sites.curvable, present, len(sites), shrink=True)

    def predict(self, new: NewSites) -> tuple[Floats, Integers]:
        """Probabilities (new sites, targets), and how many recorded species bore on each.

        Each pattern of gaps gets its own sGLM, fitted on just the species that it records.
        """
        sites, eglm, looked = self.sites, self.eglm_at(new), np.isfinite(new.seen)
        useful = informants(sites, self.targets, looked.sum(axis=0) > 0)
        old_columns, new_columns = np.split(eglm.columns[0], [len(sites)])
        posteriors = np.empty((len(looked), len(self.targets)))
        for i, own in enumerate(useful):
            patterns, pattern_of = np.unique(looked[:, own], axis=0, return_inverse=True)
            coefficients, _ = fit_many(
                np.hstack([old_columns, sites.present[:, own]]),
                np.tile(sites.present[:, self.targets[[i]]], len(patterns)),
                np.hstack([np.tile(eglm.used[0, i], (len(patterns), 1)), patterns]),
                shrink=True,
            )
            columns = np.hstack([new_columns, np.nan_to_num(new.seen[:, own])])
            each = coefficients[pattern_of.ravel()]
            posteriors[:, i] = probabilities(columns[:, None], each[:, None]).ravel()
        return posteriors, looked.astype(int) @ useful.T


@dataclass(frozen=True)
class JointGuide:
    """Every target from one joint model of all the species, given those that were recorded."""

    name: ClassVar[str] = "joint"
    fits: JointFits
    targets: Integers
    seed: int

    def choose(self, rows: Integers, limits: Limits) -> Chosen:
        """Greedily, by how much of the targets' latent variance each tells per unit of cost."""
        fit, sites = self.fits.on(rows, self.seed), self.fits.sites
        chances = fit.predict(sites.table.iloc[rows]).clip(1e-4, 1 - 1e-4)
        # A record of presence or absence carries only this share of a latent value's variance.
        carried = (density(ndtri(chances)) ** 2 / (chances * (1 - chances))).mean(axis=0)
        covariance = fit.loadings @ fit.loadings.T
        np.fill_diagonal(covariance, 1 / carried)
        species, informs = list[int](), np.zeros((len(self.targets), len(carried)), bool)
        while True:
            told = covariance[self.targets] ** 2 / covariance.diagonal().clip(1e-9)
            useful = (told >= _LEAST_TOLD) & limits.affordable(species)
            useful[:, self.targets] = False
            if not useful.any():
                break
            best = int(np.argmax(useful.any(axis=0) * told.sum(axis=0) / limits.costs))
            species.append(best)
            informs[:, best] = useful[:, best]
            covariance -= np.outer(covariance[best], covariance[best]) / covariance[best, best]
        # Every site twice, to be scored on the very sites of the fit.
        both = Batch(sites, np.tile(rows, 2)[None], len(rows))
        auc = np.nan_to_num(self._aucs(fit, both, growing(species, len(carried))))
        return Chosen(species, (auc[1:] - auc[0]).mean(axis=1).tolist(), informs)

    def aucs(self, split: Batch, recorded: Flags) -> Floats:
        return self._aucs(self.fits.on(split.training_rows[0], self.seed), split, recorded)

    def _aucs(self, fit: SiteFit, split: Batch, recorded: Flags) -> Floats:
        present = np.repeat(split.present, len(recorded), axis=0)
        # An AUC needs predictions of the test sites alone.
        tested = present[:, split.training :]
        seen = np.where(recorded[:, None], tested, np.nan).reshape(-1, present.shape[2])
        table = split.sites.table.iloc[np.tile(split.order[0, split.training :], len(recorded))]
        predictions = np.zeros(present.shape)
        predictions[:, split.training :] = fit.predict(table, seen).reshape(tested.shape)
        predictions = predictions[..., self.targets]
        return held_out_scores(predictions, present[..., self.targets], split.training)[0]

    def predict(self, new: NewSites) -> tuple[Floats, Integers]:
        fit, looked = (
            self.fits.on(np.arange(len(self.fits.sites)), self.seed),
            np.isfinite(new.seen),
        )
        others = looked.sum(axis=1, keepdims=True) - looked[:, self.targets]
        return fit.predict(new.table, new.seen)[:, self.targets], others


Guide = SglmGuide | JointGuide
