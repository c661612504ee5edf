"""The joint model, as a fifth model and as a guide to which species to record."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import Batch, Integers, Sites
from sympatry.core.geo import Floats
from sympatry.models.joint.fit import JointFit
from sympatry.models.joint.sites import MOST_SPECIES

_USUAL_SPLITS, _FEWEST_SPLITS = 20, 2
_VALUES_IN_ALL = 130_000  # sites × species × splits, past which it takes fewer than usual


def joint_splits(sites: Sites, settings: Settings) -> int:
    """On how many of the splits it is fitted, since one fit takes as long as hundreds of eGLMs."""
    if sites.abundance.shape[1] > MOST_SPECIES:
        return 0
    usual = min(_USUAL_SPLITS, max(_FEWEST_SPLITS, _VALUES_IN_ALL // sites.abundance.size))
    return min(settings.splits, usual if settings.joint_splits is None else settings.joint_splits)


class SiteFit:
    """A fit to some of the sites. The species' order in the user's table changes no rounding."""

    def __init__(self, sites: Sites, rows: Integers, seed: int) -> None:
        self.order, self.back = np.argsort(sites.precedence), sites.precedence
        present = sites.present[np.ix_(rows, self.order)].astype(np.float64)
        self.fit = JointFit(sites.table.iloc[rows], present, seed=seed)
        self.loadings = self.fit.loadings[self.back]

    def predict(self, table: pd.DataFrame, seen: Floats | None = None) -> Floats:
        """(sites, species), given the others that were `seen`: 1, 0 or NaN."""
        if seen is None:
            return self.fit.predict(table)[:, self.back].astype(np.float64)
        return self.fit.predict_given(table, seen[:, self.order])[:, self.back]


def joint_predictions(batch: Batch, settings: Settings) -> Floats:
    """(splits, sites, species), each species given the evidence on all the others."""
    sites, predictions = batch.sites, []
    for order in batch.order:
        fit = SiteFit(sites, order[: batch.training], settings.seed)
        seen = sites.present[order] * 1.0 if settings.evidence == "observed" else None
        predictions.append(fit.predict(sites.table.iloc[order], seen))
    return np.array(predictions)


@dataclass(frozen=True)
class JointFits:
    """Fits to sets of sites, kept because every survey list and ranking asks for the same ones."""

    sites: Sites
    kept: dict[tuple[bytes, int], SiteFit] = field(default_factory=dict)

    def on(self, rows: Integers, seed: int) -> SiteFit:
        if (key := (rows.tobytes(), seed)) not in self.kept:
            self.kept[key] = SiteFit(self.sites, rows, seed)
        return self.kept[key]
