"""Scores of predictions against what was recorded, and the thresholds that make ranges."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from sympatry.core.geo import Floats

Values = NDArray[np.floating]

MAXSSS = "maxsss"
MINIMUM_PRESENCE = "minimum-presence"
TENTH_PERCENTILE = "10th-percentile"
NULL_PASS = 0.05  # the greatest `null_p` that passes
ROC_STEPS = np.linspace(0, 1, 51)


def auc(presences: Values, absences: Values) -> float:
    """The chance that a presence outranks an absence or a background point; ties count half."""
    ranked = np.sort(absences)
    below = np.searchsorted(ranked, presences, "left") + np.searchsorted(ranked, presences, "right")
    return float(below.mean() / (2 * len(ranked)))


def thresholds(presences: Values, absences: Values) -> dict[str, float]:
    """The three usual cut-offs. A place is in the range if its value is at least the cut-off."""
    ranked = np.sort(presences)
    omitted = np.searchsorted(ranked, ranked) / len(ranked)
    rejected = np.searchsorted(np.sort(absences), ranked) / len(absences)
    return {
        MINIMUM_PRESENCE: float(ranked[0]),
        TENTH_PERCENTILE: float(ranked[len(ranked) // 10]),
        MAXSSS: float(ranked[np.argmax(rejected - omitted)]),
    }


def boyce(presences: Values, available: Values) -> float:
    """The continuous Boyce index (Hirzel et al. 2006), from -1 to 1.

    It is the rank correlation between suitability and the ratio of presences to available places,
    in windows a tenth of the range wide. NaN if the ratio never changes.
    """
    low, high, width = available.min(), available.max(), 0.1
    starts = low + np.linspace(0, 1 - width, 101) * (high - low)
    ends = np.append(starts[:-1] + width * (high - low), np.inf)

    def share(values: Values) -> Floats:
        ranked = np.sort(values)
        return (np.searchsorted(ranked, ends, "right") - np.searchsorted(ranked, starts)) / len(
            values
        )

    expected = share(available)
    ratio = share(presences)[expected > 0] / expected[expected > 0]
    ratio = ratio[np.append(np.diff(ratio) != 0, True)]
    return correlation(np.arange(len(ratio), dtype=float), pd.Series(ratio).rank().to_numpy())


def correlation(first: Values, second: Values) -> float:
    """Pearson's r, or NaN if either side is constant."""
    if len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])


def probability_scores(chances: Values, found: NDArray[np.bool_]) -> dict[str, float]:
    """The Brier score and the log loss. No outcome counts as rarer than one in a million."""
    of_outcome = np.where(found, chances, 1 - chances.astype(np.float64))
    return {
        "brier": float(np.mean((1 - of_outcome) ** 2)),
        "log_loss": float(-np.mean(np.log(of_outcome.clip(1e-6)))),
    }


def skill(predictions: Values, response: Floats, ranks_presence: bool) -> float:
    """AUC if the response divides into presences and zeros, and otherwise correlation."""
    if ranks_presence:
        return auc(predictions[response > 0], predictions[response <= 0])
    return correlation(predictions, response)


def binomial_p(hits: int, presences: int, area: float) -> float:
    """The chance of at least so many presences in a range that covers this share of the area."""
    return float(bdtrc(hits - 1, presences, area)) if hits else 1.0


def roc(presences: Values, absences: Values) -> Floats:
    """The true positive rate at each false positive rate of `ROC_STEPS`."""
    cuts = np.append(np.inf, np.unique(presences)[::-1])
    rates = [
        [
            1 - np.searchsorted(np.sort(values), cuts, side) / len(values)
            for side in ("right", "left")
        ]
        for values in (absences, presences)
    ]
    false, true = (np.append(np.column_stack(pair).ravel(), 1) for pair in rates)
    return np.interp(ROC_STEPS, false, true)


def threshold_scores(
    presences: Values, absences: Values, cuts: dict[str, float]
) -> dict[str, float]:
    """Scores of the ranges that cut-offs from the training data give."""
    found, area = presences >= cuts[MAXSSS], float(np.mean(absences >= cuts[MAXSSS]))
    return {
        "tss": float(found.mean()) - area,
        "sensitivity": float(found.mean()),
        "specificity": 1 - area,
        "omission": float(np.mean(presences < cuts[TENTH_PERCENTILE])),
        "binomial_p": binomial_p(int(found.sum()), len(found), area),
    }
