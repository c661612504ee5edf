"""The paper's four models. Each predicts every site of every split, as (splits, sites, species)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, logit

from sympatry.analysis.predictor_species.edges import Edges
from sympatry.analysis.predictor_species.splits import Flags, Integers
from sympatry.core.geo import Floats
from sympatry.glm import fit_many
from sympatry.network import Network, posterior_given_parents

MODELS = ("eglm", "sglm", "eglm+bn", "jsdm", "joint")

_STRAIGHT_LINK = 20.0
_MOST_CURVED_TERMS = 60
# A bend is none, or of this sd in log odds per squared sd, and far more often a peak than a trough.
_BEND_SD, _PEAKS = 1.0, 0.9
_USUAL_SHARE, _USUAL_WEIGHT = 0.15, 4.0  # of species with a bend, and how many that guess is worth
_SHARE_STEPS = 8
_LEAST_SHRINKAGE = 0.05
_MOST_PLANNED_EDGES = 100  # beyond this, planning costs more than sampling
_EXACT_WORK = 20_000  # multiplications per site and network
_SAMPLING_WORK = 2e10  # edges × sites × samples, for a network too entangled to solve exactly


def probabilities(predictors: Floats, coefficients: Floats) -> Floats:
    """Logistic predictions. Links past ±20 are compressed, so that none rounds into a tie at 1."""
    link = predictors @ coefficients[..., 1:].mT
    link += coefficients[..., None, :, 0]
    far = np.abs(link) > _STRAIGHT_LINK
    excess = np.abs(link[far]) - _STRAIGHT_LINK
    link[far] = np.copysign(_STRAIGHT_LINK + np.log1p(excess), link[far])
    return expit(link, out=link)


@dataclass(frozen=True)
class EnvironmentGlm:
    """eGLM: each species from the conditions alone.

    `columns` are the conditions and any squares, and `used` (splits, species, columns) marks those
    that each species took. `separated` (splits, species) fits needed a weak prior to stay finite.
    """

    columns: Floats
    used: Flags
    priors: Floats
    separated: Flags

    @classmethod
    def fit(
        cls,
        conditions: Floats,
        curvable: tuple[int, ...],
        present: Flags,
        training: int,
        shrink: bool = False,
    ) -> "EnvironmentGlm":
        known = present[:, :training]
        coefficients, separated = fit_many(conditions[:, :training], known, shrink=shrink)
        priors = probabilities(conditions, coefficients)
        used = np.ones((*separated.shape, conditions.shape[2]), dtype=bool)
        if not curvable or conditions.shape[2] > _MOST_CURVED_TERMS:
            return cls(conditions, used, priors, separated)
        numbers = conditions[..., curvable]
        centres, sds = (f(numbers[:, :training], axis=1, keepdims=True) for f in (np.mean, np.std))
        squares = ((numbers - centres) / np.where(sds > 0, sds, 1)) ** 2 / 2
        columns = np.concatenate([conditions, squares], axis=2)
        bends = _bends(columns[:, :training], len(curvable), known, priors[:, :training])
        used, straight = np.concatenate([used, bends], axis=2), bends.sum(axis=2) == 0
        coefficients, _ = fit_many(columns[:, :training], known, used, straight, shrink=True)
        priors = np.where(straight[:, None], priors, probabilities(columns, coefficients))
        return cls(columns, used, priors, separated & straight)

    def of_species(self, species: Integers) -> "EnvironmentGlm":
        own = self.used[:, species], self.priors[..., species], self.separated[:, species]
        return EnvironmentGlm(self.columns, *own)

    def with_species(
        self,
        present: Flags,
        training: int,
        others: Flags,
        chosen: Flags,
        evidence: Floats | None = None,
        shrink: bool = False,
    ) -> Floats:
        """sGLM: each species from its eGLM's columns and its `chosen` (splits, species, others).

        One with none chosen keeps its prior. `evidence` stands in for `others` when predicting.
        """
        chosen = np.broadcast_to(chosen, (len(present), *chosen.shape[-2:]))
        used, alone = (
            np.concatenate([self.used, chosen], axis=2),
            np.count_nonzero(chosen, axis=2) == 0,
        )
        columns = np.concatenate([self.columns, others], axis=2, dtype=np.float64)
        fits, _ = fit_many(columns[:, :training], present[:, :training], used, alone, shrink)
        if evidence is not None:
            columns[..., self.columns.shape[2] :] = evidence
        return np.where(alone[:, None], self.priors, probabilities(columns, fits))


def _bends(columns: Floats, count: int, present: Flags, straight: Floats) -> Flags:
    """Which of the last columns, the squares, more likely than not belong in each species' fit.

    The evidence is the score test's, which needs no further fit. The prior odds of a bend are
    learnt from all the species, for each condition.
    """
    sds = columns[..., :-count].std(axis=1, keepdims=True)
    lines = (columns[..., :-count] - columns[..., :-count].mean(axis=1, keepdims=True)) / (
        sds + 1e-12
    )
    lines, squares = np.insert(lines, 0, 1.0, axis=2), columns[..., -count:]
    weights, residuals = (straight * (1 - straight)).mT, (present - straight).mT

    def products(first: Floats, second: Floats) -> Floats:
        pairs = (first[..., None] * second[:, :, None]).reshape(*first.shape[:2], -1)
        return (weights @ pairs).reshape(*weights.shape[:2], first.shape[2], second.shape[2])

    cross = products(lines, squares)
    slopes = np.linalg.solve(products(lines, lines) + 1e-3 * np.eye(lines.shape[2]), cross)
    information = (weights @ squares**2 - (cross * slopes).sum(axis=2)).clip(0)
    score = residuals @ squares - ((residuals @ lines)[..., None] * slopes).sum(axis=2)
    variance = 1 / (information + _BEND_SD**-2)
    z = score * np.sqrt(variance)
    side = np.logaddexp(np.log(2 * _PEAKS) + log_ndtr(-z), np.log(2 - 2 * _PEAKS) + log_ndtr(z))
    evidence = (z**2 + np.log(variance / _BEND_SD**2)) / 2 + side
    share = np.full((len(z), 1, count), _USUAL_SHARE)
    for _ in range(_SHARE_STEPS):
        bent = expit(evidence + logit(share)).sum(axis=1, keepdims=True)
        share = (bent + _USUAL_SHARE * _USUAL_WEIGHT) / (z.shape[1] + _USUAL_WEIGHT)
    return evidence + logit(np.minimum(share, 0.5)) > 0


class NetworkModel:
    """eGLM+BN under the OR rule. `signs` holds a network for each split, or one for all."""

    def __init__(self, signs: Integers, evidence: str, sites: int) -> None:
        self.signs, self.evidence, self.sites = signs, evidence, sites
        self.network = _side_by_side(signs, sites) if evidence == "predicted" else None

    def with_signs(self, signs: Integers) -> "NetworkModel":
        return NetworkModel(signs, self.evidence, self.sites)

    def __call__(self, priors: Floats, present: Flags) -> Floats:
        if self.network is None:
            return np.asarray(posterior_given_parents(priors, present, self.signs))
        count, species, _ = self.signs.shape
        rows = priors.reshape(count, -1, species).mT.reshape(count * species, -1)
        solved: np.ndarray = self.network.solve(rows, range(len(rows)), range(len(rows)))
        return solved.reshape(count, species, -1).mT.reshape(priors.shape)


def _side_by_side(signs: Integers, sites: int) -> Network:
    """The splits' networks as the unconnected parts of one, which is far cheaper to set up."""
    count, species, _ = signs.shape
    which, parents, children = found = np.nonzero(signs)
    ends = {"parent": which * species + parents, "child": which * species + children}
    size = max(len(which) / count, 1)
    return Network(
        pd.DataFrame(ends | {"sign": signs[found]}),
        exact_limit=_EXACT_WORK * count if size <= _MOST_PLANNED_EDGES else 0,
        samples=int(np.clip(_SAMPLING_WORK / (size * sites), 200, 4000)),
    )


def joint_weights(edges: Edges) -> Floats:
    """Weights (sets, others, species) that turn the others' residuals into a shift in log odds.

    With more species than sites the correlation matrix is singular, so it is shrunk toward the
    identity by the share of its squared entries that is sampling noise (Schäfer and Strimmer's
    rule, whose fourth moments have a closed form for 0/1 data).
    """
    sites, correlations = edges.overlaps.sites, edges.correlations
    share, varies = edges.overlaps.occupied / sites, edges.overlaps.varies
    sd = np.where(varies, np.sqrt(share * (1 - share)), np.inf)
    skew, pairs = (1 - 2 * share) / sd, varies.sum(axis=1) * (varies.sum(axis=1) - 1)
    squares = np.einsum("sij,sij->s", correlations, correlations)
    moments = pairs + (skew[:, None] @ correlations @ skew[..., None]).ravel()
    noise = (moments - squares) / (sites - 1)
    shrinkage = np.clip(noise / np.maximum(squares, 1e-12), _LEAST_SHRINKAGE, 1)
    identity = np.eye(share.shape[1])
    precision = np.linalg.inv((1 - shrinkage[:, None, None]) * correlations + identity)
    slopes = identity - precision / precision.diagonal(axis1=1, axis2=2)[:, None, :]
    return slopes / (sd[:, :, None] * sd[:, None, :])


def joint_model(priors: Floats, present: Flags, weights: Floats) -> Floats:
    """The JSDM-inspired bound, in log odds: the eGLM, given the residuals of all other species."""
    return logit(priors) + (present - priors) @ weights
