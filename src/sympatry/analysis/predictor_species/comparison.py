"""The five models, fitted and scored on the same splits."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species import models
from sympatry.analysis.predictor_species.edges import Edges
from sympatry.analysis.predictor_species.joint import joint_predictions, joint_splits
from sympatry.analysis.predictor_species.models import MODELS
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

Progress = Callable[[int], object]


@dataclass(frozen=True)
class Scores:
    """Held-out scores (splits, models, species), NaN where a split was left out.

    The joint model has only the first `joint_splits`.
    """

    auc: Floats
    tss: Floats
    separated: int  # eGLM fits, among those scored
    edge_counts: Integers  # (parents, children): in how many splits' networks
    joint_splits: int = 0

    @property
    def gain(self) -> Floats:
        """ΔAUC of the network over the eGLM, (splits, species)."""
        return self.auc[:, MODELS.index("eglm+bn")] - self.auc[:, MODELS.index("eglm")]

    def by_species(self, names: Sequence[Hashable], fraction: float) -> pd.DataFrame:
        auc, scored = mean_of_known(self.auc), np.isfinite(self.auc).sum(axis=0)
        tried = np.array(
            [[self.joint_splits if name == "joint" else len(self.auc)] for name in MODELS]
        )
        columns = {
            "auc": auc,
            "sd": np.sqrt(mean_of_known((self.auc - auc) ** 2)),
            "tss": mean_of_known(self.tss),
            "splits": scored,
            "left_out": tried - scored,
            "gain": mean_of_known(self.auc - self.auc[:, :1]),
        }
        keys = [names, MODELS, [fraction]]
        index = pd.MultiIndex.from_product(keys, names=["species", "model", "train_fraction"])
        table = pd.DataFrame({k: v.T.ravel() for k, v in columns.items()}, index).reset_index()
        return table if self.joint_splits else table[table["model"] != "joint"]


class Comparison:
    """Fits and scores splits. Under the paper's protocol all of them share one network."""

    def __init__(self, sites: Sites, settings: Settings) -> None:
        self.sites, self.settings = sites, settings
        self.shared = None if settings.nested else self._prepared(Edges.of_all(sites, settings))

    def _prepared(self, edges: Edges) -> tuple[Edges, models.NetworkModel, Floats]:
        network = models.NetworkModel(edges.signs, self.settings.evidence, len(self.sites))
        return edges, network, models.joint_weights(edges)

    def predict(self, batch: Batch) -> tuple[list[Floats], Edges, Flags]:
        """The paper's four models' predictions, the networks used, and which eGLMs separated."""
        conditions, present, training = batch.conditions, batch.present, batch.training
        edges, network, weights = self.shared or self._prepared(
            Edges.learn(self.sites, batch.training_rows, self.settings, tested=True)
        )
        eglm = models.EnvironmentGlm.fit(conditions, batch.sites.curvable, present, training)
        priors = eglm.priors
        parents = edges.strongest_parents(self.settings.sglm_parents)
        evidence = priors if self.settings.evidence == "predicted" else None
        predictions = [
            priors,
            eglm.with_species(present, training, present, parents, evidence),
            network(priors, present),
            models.joint_model(priors, present, weights),
        ]
        return predictions, edges, eglm.separated

    def _score(self, batch: Batch) -> Scores:
        predictions, edges, separated = self.predict(batch)
        present = batch.present
        auc, tss = np.stack([held_out_scores(p, present, batch.training) for p in predictions], 2)
        counts = np.count_nonzero(edges.signs, axis=0) * (len(batch) // len(edges.signs))
        return Scores(auc, tss, int(separated[np.isfinite(auc[:, 0])].sum()), counts)

    def _score_joint(self, batch: Batch) -> tuple[Floats, Floats]:
        return held_out_scores(
            joint_predictions(batch, self.settings), batch.present, batch.training
        )

    def run(self, fraction: float, jobs: int | None, advance: Progress) -> Scores:
        batches = self.sites.batches(fraction, self.settings.splits, (self.settings.seed, 0))
        aucs, tsses, separated = [], [], 0
        counts = np.zeros((len(self.sites.precedence),) * 2, dtype=int)
        for part in in_threads(self._score, batches, jobs):
            aucs.append(part.auc)
            tsses.append(part.tss)
            separated += part.separated
            counts += part.edge_counts
            advance(len(part.auc))
        count = joint_splits(self.sites, self.settings) * (
            fraction in self.settings.train_fractions
        )
        joint = np.full((2, self.settings.splits, 1, len(counts)), np.nan)
        batches = self.sites.batches(fraction, count, (self.settings.seed, 0), most=1)
        for split, scores in enumerate(in_threads(self._score_joint, batches, jobs)):
            joint[:, split] = scores
            advance(1)
        auc, tss = np.concatenate([[np.concatenate(aucs), np.concatenate(tsses)], joint], axis=2)
        return Scores(auc, tss, separated, counts, count)
