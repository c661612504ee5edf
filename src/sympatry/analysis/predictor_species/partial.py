"""The partial network, of predictor and co-responsive species alone, against the full one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species import groups
from sympatry.analysis.predictor_species.comparison import Progress
from sympatry.analysis.predictor_species.edges import Edges
from sympatry.analysis.predictor_species.models import EnvironmentGlm, NetworkModel
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import (
    Batch,
    Flags,
    Integers,
    Sites,
    held_out_scores,
    in_threads,
    mean_of_known,
)
from sympatry.core.geo import Floats

COLUMNS = ["species", "train_fraction", "splits", "eglm_auc", "full_gain", "partial_gain"]


@dataclass(frozen=True)
class Choice:
    """Co-responsive species, with the full and the partial network that are to predict them."""

    co_responsive: Flags
    networks: tuple[NetworkModel, NetworkModel]

    @classmethod
    def of(cls, co_responsive: Flags, full: NetworkModel, settings: Settings) -> "Choice":
        members = co_responsive | groups.predictors_of(co_responsive, full.signs[0], settings)
        return cls(co_responsive, (full, full.with_signs(groups.among(members, full.signs))))

    def score(self, batch: Batch, settings: Settings) -> Floats:
        """AUC (splits, 3, species) of the eGLM, the full and the partial network; else NaN."""
        return _aucs(batch, self.networks, self.co_responsive, settings)


def outer_splits(settings: Settings) -> int:
    if settings.partial_splits is not None:
        return settings.partial_splits
    return (
        min(settings.splits, max(10, settings.splits // 25)) if settings.nested else settings.splits
    )


def compare_networks(
    sites: Sites,
    names: Sequence[str],
    signs: Integers,
    co_responsive: Flags,
    settings: Settings,
    jobs: int | None,
    advance: Progress,
) -> pd.DataFrame:
    """A row for each training share and each species that was chosen and could be scored.

    The nested protocol ignores `signs` and `co_responsive`, which have seen the test sites.
    """
    tables = []
    fixed = None
    if not settings.nested:
        full = NetworkModel(signs[None], settings.evidence, len(sites))
        fixed = Choice.of(co_responsive, full, settings)

    def score(batch: Batch) -> Floats:
        choice = fixed or choose(sites.subset(batch.training_rows[0]), settings)
        return choice.score(batch, settings)

    for fraction in settings.train_fractions if outer_splits(settings) else ():
        stream = (settings.seed, 0)
        batches = sites.batches(fraction, outer_splits(settings), stream, None if fixed else 1)
        parts = []
        for part in in_threads(score, batches, jobs):
            parts.append(part)
            advance(len(part))
        auc = np.concatenate(parts)
        scored, (eglm, whole, partial) = np.isfinite(auc[:, 0]).sum(axis=0), mean_of_known(auc)
        values = [names, fraction, scored, eglm, whole - eglm, partial - eglm]
        tables.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))[scored > 0])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def choose(training: Sites, settings: Settings) -> Choice:
    """The paper's choice of species, made on one outer split's training sites alone."""
    signs = Edges.of_all(training, settings, tested=True).signs
    full, children = NetworkModel(signs, settings.evidence, len(training)), signs[0].any(axis=0)
    splits = training.enough_splits(1, 10) * min(settings.sets, 10)
    batches = training.batches(settings.group_fraction, splits, (settings.seed, 1))
    auc = np.concatenate([_aucs(batch, [full], children, settings) for batch in batches])
    passed, needed = groups.sets_passed(auc[:, 1] - auc[:, 0], settings)
    return Choice.of(passed >= needed, full, settings)


def _aucs(
    batch: Batch, networks: Sequence[NetworkModel], wanted: Flags, settings: Settings
) -> Floats:
    """AUC (splits, 1 + networks, species) of the eGLM and then each network, for some species."""
    auc = np.full((len(batch), 1 + len(networks), len(wanted)), np.nan)
    if not wanted.any():
        return auc
    present, training = batch.present, batch.training
    # Observed parents need no priors of their own.
    fitted = wanted if settings.evidence == "observed" else np.ones_like(wanted)
    priors = np.zeros(present.shape)
    eglm = EnvironmentGlm.fit(
        batch.conditions, batch.sites.curvable, present[..., fitted], training
    )
    priors[..., fitted] = eglm.priors
    for i, prediction in enumerate([priors, *(network(priors, present) for network in networks)]):
        scores = held_out_scores(prediction[..., wanted], present[..., wanted], training)
        auc[:, i, wanted] = scores[0]
    return auc
