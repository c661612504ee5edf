"""The additive model whose likelihood chooses radii, and its quadratic expansion about a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.geo import Floats
from sympatry.glm.solver import FAMILIES, Observations, Standardised, solve
from sympatry.maxent.inputs import row_keys

# A candidate for each predictor, on the last axis. Their numbers run on from one to the next.
Choice = NDArray[np.intp]
Terms = NDArray[np.intp]

RECORDS_PER_CURVE = 5  # with fewer for each predictor, responses are straight lines
_FAMILY_OF = {"presence": "bernoulli", "binary": "bernoulli", "count": "poisson"}
_RIDGE = 0.25  # a prior sd of 2 on the link scale, per standard deviation of a term
_HIGHEST_START = 12.0  # on the link scale: from above, Newton's method comes down slowly
_BLOCK = 512  # rows whose slice of the design stays in the cache


@dataclass(frozen=True)
class Fit:
    """The maximum of the penalised log-likelihood with one choice of radii."""

    choice: Choice
    value: float
    dispersion: float
    beta: Floats  # for every term of every radius
    link: Floats


@dataclass(frozen=True)
class Expansion:
    """A quadratic log-likelihood in the terms of every radius, maximised over those of `choice`.

    As in stepwise regression, `swept` is the curvature bordered by the normal equations' right
    side, with the terms in use swept. A change of a few terms then needs only their own block.
    """

    swept: Floats
    curves: Terms  # (candidates, terms of each)
    choice: Choice

    def foreseen(self, choices: Choice) -> tuple[Floats, Floats]:
        """The rise in log-likelihood to each choice, and half the squared length of the step to
        it, in standard errors. They must all change the same number of predictors."""
        leaving, entering = self._exchanged(choices)
        terms = np.hstack([leaving, entering])
        pull = self.swept[terms, -1]
        block = self.swept[terms[:, :, None], terms[:, None]]
        parts = pull * np.linalg.solve(block, pull[..., None])[..., 0]
        rise = parts.sum(axis=1) / 2
        return rise, parts[:, leaving.shape[1] :].sum(axis=1) - rise

    def moved(self, choice: Choice) -> "Expansion":
        (leaving,), (entering,) = self._exchanged(choice[None])
        return replace(self, swept=_sweep(self.swept, entering, leaving), choice=choice)

    def _exchanged(self, choices: Choice) -> tuple[Terms, Terms]:
        moves, predictors = np.nonzero(choices != self.choice)
        leaving, entering = self.choice[predictors], choices[moves, predictors]
        shape = len(choices), -1
        return self.curves[leaving].reshape(shape), self.curves[entering].reshape(shape)


class WorkingModel:
    """A GLM with a curve for each open predictor, beside the `fixed` ones.

    `candidates` has an array of (radii, rows) per predictor. Presences against background are a
    logistic regression, which is the likelihood of a point process with random dummy points.
    """

    def __init__(
        self,
        candidates: Sequence[Floats],
        fixed: pd.DataFrame,
        response: Floats,
        kind: str,
        offset: Floats | float = 0.0,
    ) -> None:
        family = _FAMILY_OF.get(kind, "gaussian")
        if family == "gaussian":
            response, offset = response - offset, 0.0
            response = (response - response.mean()) / (response.std() or 1)
        shift = np.zeros(len(response)) + offset - np.mean(offset)
        support = len(response) if family == "gaussian" else np.count_nonzero(response)
        curved = support >= RECORDS_PER_CURVE * (len(candidates) + fixed.shape[1])

        classes = fixed.select_dtypes("category")
        numbers = [
            *(values for radii in candidates for values in radii),
            *fixed.drop(columns=classes.columns).to_numpy(np.float64).T,
        ]
        codes = [column.cat.codes.to_numpy() for _, column in classes.items()]
        # On coarse cells, most background points repeat one another.
        keys = row_keys([*numbers, *codes, response, shift])
        _, rows, repeats = np.unique(keys, return_index=True, return_counts=True)
        weights = repeats.astype(np.float64)
        self.data = Observations(family, np.array(response[rows], np.float64), weights, shift[rows])
        blocks = [np.ones((1, len(rows)))]
        blocks += [_curve(values[rows], weights / weights.sum(), curved) for values in numbers]
        blocks += [np.unique(own)[:, None] == own[rows] for own in codes]
        self.design = np.concatenate(blocks)
        self._ridges = _RIDGE * (np.arange(len(self.design)) > 0)

        self.sizes = np.array([len(radii) for radii in candidates])
        self.firsts = np.cumsum(self.sizes) - self.sizes
        width = 2 if curved else 1
        self._curves = 1 + np.arange(width * self.sizes.sum()).reshape(-1, width)
        self._fixed = np.setdiff1d(np.arange(len(self.design)), self._curves)

    def fit(self, choice: Choice, near: Expansion | None = None) -> Fit:
        """It starts from what an expansion foresees."""
        terms, data, start = self._terms_of(choice), self.data, None
        design, plain = self.design[terms], np.ones(len(terms))
        if near is not None:
            foreseen = near.moved(choice).swept[terms, -1]
            start = foreseen if (foreseen @ design).max() < _HIGHEST_START else None
        columns = Standardised(design, 0 * plain, plain, _RIDGE * plain, intercept=True)
        found = solve(columns, data, _RIDGE, start)
        beta, dispersion = np.zeros(len(self.design)), 1.0
        beta[terms] = found.beta
        if data.family == "poisson":
            mean, spare = np.exp(found.link), max(data.weights.sum() - len(terms), 1)
            dispersion = max(float(data.weights @ ((data.y - mean) ** 2 / mean) / spare), 1.0)
        rows = FAMILIES[data.family].kernel(found.link, data.y, 1.0, 1.0, 0)[0]
        value = float(data.weights @ rows - self._ridges @ beta**2 / 2)
        return Fit(choice, value, dispersion, beta, found.link)

    def expansion(self, fit: Fit) -> Expansion:
        data = self.data
        slopes, bends = FAMILIES[data.family].kernel(fit.link, data.y, 1.0, 1.0, 2)[1:3]
        roots, curvature = np.sqrt(-bends * data.weights), np.diag(self._ridges)
        for start in range(0, len(roots), _BLOCK):
            block = self.design[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
            curvature += block @ block.T
        slope = self.design @ (slopes * data.weights) - self._ridges * fit.beta
        pull = slope + curvature @ fit.beta
        bordered = np.block([[curvature, pull[:, None]], [pull, 0.0]])
        terms = self._terms_of(fit.choice)
        return Expansion(_sweep(bordered, terms, terms[:0]), self._curves, fit.choice)

    def correlations(self, choice: Choice) -> Floats:
        lines, weights = self.design[self._curves[choice, 0]], self.data.weights
        return (lines * weights) @ lines.T / weights.sum()

    def log_likelihoods(self, values: Floats, best: Fit) -> Floats:
        """Fits' values, in units of the dispersion that differences in them are due."""
        if self.data.family == "gaussian":  # with the variance that suits each fit
            return -self.data.weights.sum() / 2 * np.log(np.maximum(-2 * values, 1e-300))
        return values / best.dispersion

    def _terms_of(self, choice: Choice) -> Terms:
        return np.concatenate([self._fixed, self._curves[choice].ravel()])


def _sweep(matrix: Floats, entering: Terms, leaving: Terms) -> Floats:
    """The symmetric sweep operator on some terms, and its reverse on others."""
    terms = np.concatenate([entering, leaving])
    signs = np.repeat([1.0, -1.0], [len(entering), len(leaving)])[:, None]
    inverse = np.linalg.inv(matrix[np.ix_(terms, terms)])
    rows = inverse @ matrix[terms]
    swept = matrix - matrix[terms].T @ rows
    swept[terms], swept[:, terms] = signs * rows, (signs * rows).T
    swept[np.ix_(terms, terms)] = -signs * inverse * signs.T
    return swept


def _curve(values: Floats, shares: Floats, curved: bool) -> Floats:
    """A line and a parabola, uncorrelated and of unit variance, or zeros if there is none."""
    terms = np.zeros((2 if curved else 1, len(values)))
    if np.ptp(values) > 1e-6 * np.abs(values).max():
        centred = values - shares @ values
        terms[0] = line = centred / np.sqrt(shares @ centred**2)
        square = line**2 - 1
        bend = square - line * (shares @ (square * line))
        if curved and (sd := np.sqrt(shares @ bend**2)) > 1e-6:
            terms[1] = bend / sd
    return terms
