"""The GLM estimator: a formula, a family, and effects with confidence intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sympatry.core.errors import InputError, listing, require_choice, suggestion
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.formula import (
    Table,
    as_frame,
    as_list,
    design_including,
    formula_variables,
    row_weights,
    usual,
)
from sympatry.glm.curves import clear_effects, fit_curves
from sympatry.glm.solver import FAMILIES, Observations, Solution, Standardised, solve

_FAMILIES_FOR = {
    "presence": ("bernoulli",),
    "binary": ("bernoulli",),
    "count": ("negative_binomial", "poisson", "gaussian"),
    "continuous": ("gaussian", "poisson"),
}
_VALUES_PER_BLOCK = 2**20  # of the model matrix, while predicting


def _classifies(model: "GLM") -> bool:
    return getattr(model, "family_", model.family) in ("auto", "bernoulli")


@storable(
    "glm.GLM",
    holds="feature_names_in_ n_features_in_ design_ scales_ family_ quantile_ criteria_ "
    "separated_ aliased_ covariance_ effects_ usual_effort_ largest_link_",
    may_hold=["classes_"],
    upgrades=[added(curves=None), added(effort=None, usual_effort_={}), added(largest_link_=None)],
)
class GLM(BaseEstimator):
    """A generalised linear model that stays finite when the data are separated.

    Parameters
    ----------
    formula : such as "poly(temperature, 2) + soil". By default, every predictor.
    family : "bernoulli" (logit link), "poisson" or "negative_binomial" (log), "gaussian", or
        "auto" to judge from the response.
    ridge : precision of a normal prior on each effect per standard deviation of its column.
    offset : a column that is added to the link, such as log effort. Left out when predicting
        from a table that lacks it.
    background : the zeros are background points. A study sets this from the records.
    curves : let each plain numeric term bend as much as the data show. By default they do in
        a study or an `SDM`, unless there is a formula.
    effort : columns that describe the visit, such as hours searched or the observer. They are
        fitted, and every prediction then holds them at their mean or their commonest class.

    Attributes
    ----------
    effects_ : rows "intercept" and the model's columns, per unit; mean, sd, lower, upper (95%).
    criteria_ : log_likelihood, aic, aicc, bic, deviance, dispersion. Empty with a background.
    separated_ : no maximum likelihood estimate exists, so a weak prior was added.
    aliased_ : columns that are constant or follow from earlier ones. Their effect is zero.
    largest_link_ : with curves, the log of the largest count for a unit of effort. Past that, the
        expected count grows linearly, so an extreme predictor gives no absurd one. Else None.
    """

    family_: str
    overhead, growth = 1.5, 0.0
    is_logistic = True  # on presences, whatever they are compared with

    def __init__(
        self,
        formula: str | None = None,
        family: Annotated[str, ("auto", *FAMILIES)] = "auto",
        ridge: float = 0.0,
        offset: str | None = None,
        background: bool = False,
        curves: bool | None = None,
        effort: str | list[str] | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.ridge = ridge
        self.offset = offset
        self.background = background
        self.curves = curves
        self.effort = effort

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "GLM":
        """Fit to a table. A row of weight 2 counts as two rows."""
        self._check_settings()
        table = as_frame(X)
        if self.offset is not None and self.offset not in table:
            raise InputError(
                f"There is no offset column {self.offset!r}. {suggestion(self.offset, table)}"
            )
        self.feature_names_in_ = table.columns.to_numpy(dtype=object)
        self.n_features_in_ = table.shape[1]
        counts = row_weights(sample_weight, len(table))
        response = self._response(y, len(table))
        if not counts.all():
            table, response, counts = table[counts > 0], response[counts > 0], counts[counts > 0]
        self._check_response(response)

        effort = as_list(self.effort)
        for name in effort:
            require_choice("effort column", name, table.columns)
        self.usual_effort_ = {name: usual(table[name]) for name in effort}
        design = design_including(self.formula, effort, table.drop(columns=as_list(self.offset)))
        if not (design.intercept or design.columns):
            raise InputError(f"The formula {self.formula!r} has no terms.")
        data = Observations(self.family_, response, counts, self._offset(table))
        balance = (counts @ response) / (counts @ (1 - response)) if self.background else 1.0
        if self.curves:  # learning priors takes a true likelihood, so no row is weighed down
            data = replace(data, offset=data.offset + np.log(balance))
            design, columns, solution = fit_curves(design, table, data, self.ridge)
        else:
            columns = Standardised.of(design.matrix(table), counts, design.intercept)
            data = replace(data, weights=counts * np.where(response == 0, balance, 1.0))
            solution = solve(columns, data, self.ridge)
        if self.family_ == "negative_binomial" and np.isinf(solution.size):
            self.family_ = "poisson"
        covariance = solution.inverse_hessian * solution.dispersion
        if self.background and not self.curves:
            covariance = _sandwich(solution, columns.design, data, counts)
        self.design_, self.largest_link_ = design, None
        if self.curves and FAMILIES[self.family_].has_log_link and (found := response > 0).any():
            self.largest_link_ = float((np.log(response[found]) - data.offset[found]).max())
        self.scales_ = (columns.design.std(axis=1) * columns.scale)[int(design.intercept) :]
        self._summarise(solution, columns, covariance, replace(data, family=self.family_))
        return self

    def _check_settings(self) -> None:
        require_choice("GLM family", self.family, ("auto", *FAMILIES))
        if not (isinstance(self.ridge, int | float | np.number) and 0 <= self.ridge < np.inf):
            raise InputError(f"ridge is {self.ridge!r}, but must be a number, 0 or more.")
        if not isinstance(self.offset, str | None):
            raise InputError(f"offset is {self.offset!r}, but must be the name of a column.")
        if self.curves not in (None, True, False):
            raise InputError(f"curves must be true or false, not {self.curves!r}.")
        if self.formula is not None:
            formula_variables(self.formula)

    def _response(self, y: ArrayLike, rows: int) -> Floats:
        """The response as numbers. Settles `family_`, and `classes_` for two classes."""
        values = pd.Series(np.asarray(y).ravel()).infer_objects()
        if len(values) != rows or rows == 0:
            raise InputError(f"X has {rows} rows and y has {len(values)} values.")
        if values.isna().any() or values.isin([np.inf, -np.inf]).any():
            raise InputError("y holds NaN or infinite values. Drop those rows.")
        numeric = pd.api.types.is_numeric_dtype(values)
        self.family_ = self.family
        if self.family == "auto":
            if self.background or not numeric or values.isin([0, 1]).all():
                self.family_ = "bernoulli"
            else:
                are_counts = (values == values.abs().round()).all()
                self.family_ = "negative_binomial" if are_counts else "gaussian"
        if self.family_ != "bernoulli":
            if not numeric or self.background:
                raise InputError(
                    f"The {self.family_} family needs numbers as y, and no background."
                )
            return values.to_numpy(dtype=np.float64, copy=True)
        self.classes_, codes = np.unique(values.to_numpy(), return_inverse=True)
        if len(self.classes_) > 2:
            raise InputError(
                f"The bernoulli family needs two classes, but y holds {listing(self.classes_, 5)}."
            )
        return codes.astype(np.float64)

    def _check_response(self, response: Floats) -> None:
        if self.family_ == "bernoulli" and np.ptp(response) == 0:
            raise InputError(
                "y holds only one class. A GLM needs presences, and absences or background."
            )
        if FAMILIES[self.family_].has_log_link and response.min() < 0:
            raise InputError(f"y holds {response.min():g}, but counts cannot be negative.")

    def _summarise(
        self, solution: Solution, columns: Standardised, covariance: Floats, data: Observations
    ) -> None:
        names = ["intercept"] * columns.intercept + self.design_.columns
        self.quantile_ = float(special.ndtri(0.975))
        if self.family_ == "gaussian":
            self.quantile_ = float(special.stdtrit(data.weights.sum() - solution.parameters, 0.975))
        self.criteria_ = {} if self.background else _criteria(data, solution)
        self.separated_ = solution.separated
        self.aliased_ = [name for name, lost in zip(names, solution.aliased, strict=True) if lost]
        self.covariance_ = columns.per_unit(columns.per_unit(covariance).T)
        effect = columns.per_unit(solution.beta[None])[0]
        sd = np.where(solution.aliased, np.nan, np.sqrt(np.abs(self.covariance_.diagonal())))
        margin = self.quantile_ * sd
        self.effects_ = pd.DataFrame(
            {"mean": effect, "sd": sd, "lower": effect - margin, "upper": effect + margin}, names
        )

    def _offset(self, table: pd.DataFrame) -> Floats:
        if self.offset not in table:
            return np.zeros(len(table))
        values = pd.to_numeric(table[self.offset], errors="coerce").to_numpy(np.float64, copy=True)
        if not np.isfinite(values).all():
            raise InputError(f"The offset {self.offset!r} must be a finite number in every row.")
        return values

    def _mean(self, link: Floats) -> Floats:
        return FAMILIES[self.family_].mean(link, 0.0)

    def _tempered(self, link: Floats) -> Floats:
        if self.largest_link_ is None:
            return link
        excess = np.maximum(link - self.largest_link_, 0.0)
        return link - excess + np.log1p(excess)

    def _blocks(self, X: Table) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The model matrix, its sum of effects and the offset, a few rows at a time."""
        check_is_fitted(self, "effects_")
        table = as_frame(X, list(self.feature_names_in_)).assign(**self.usual_effort_)
        effect, first = self.effects_["mean"].to_numpy(), int(self.design_.intercept)
        rows = max(_VALUES_PER_BLOCK // len(effect), 8192)
        for start in range(0, max(len(table), 1), rows):
            block = table.iloc[start : start + rows]
            matrix = self.design_.matrix(block)
            yield matrix, matrix @ effect[first:] + effect[:first].sum(), self._offset(block)

    def decision_function(self, X: Table) -> Floats:
        """The linear predictor, on the link scale."""
        return np.concatenate([self._tempered(own) + offset for _, own, offset in self._blocks(X)])

    def predict_suitability(self, X: Table) -> Floats:
        """The expected value: a probability, a count or a measurement."""
        return self._mean(self.decision_function(X))

    @available_if(_classifies)
    def predict_proba(self, X: Table) -> Floats:
        link = self.decision_function(X)
        return np.column_stack([special.expit(-link), special.expit(link)])

    def predict(self, X: Table) -> NDArray[np.generic]:
        """The likelier class, or the expected value where there are no classes."""
        link = self.decision_function(X)
        return self.classes_[(link > 0).astype(int)] if _classifies(self) else self._mean(link)

    def predict_maps(self, X: Table) -> dict[str, Floats]:
        """The expected value, its standard error, and its 95% confidence interval."""
        links, errors = [], []
        for matrix, link, offset in self._blocks(X):
            if self.design_.intercept:
                matrix = np.column_stack([np.ones(len(link)), matrix])
            errors.append(np.sqrt(np.abs(np.einsum("ij,ij->i", matrix @ self.covariance_, matrix))))
            margins = np.outer([0, -1, 1], self.quantile_ * errors[-1])
            links.append(self._tempered(link + margins) + offset)
        mean, lower, upper = map(self._mean, np.hstack(links))
        sd = np.concatenate(errors) * _slope(self.family_, mean)
        if self.curves:
            # A curve's tails are so unsure that the slope at the estimate says little of the error.
            sd = np.maximum(upper - mean, mean - lower) / self.quantile_
        return {"suitability": mean, "sd": sd, "lower": lower, "upper": upper}

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy for two classes and R² otherwise, as elsewhere in scikit-learn."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if _classifies(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def for_response(self, kind: str) -> "GLM":
        """An unfitted copy for "presence", "binary", "count" or "continuous" records."""
        require_choice("kind of response", kind, _FAMILIES_FOR)
        self._check_settings()
        suited = _FAMILIES_FOR[kind]
        if self.family not in ("auto", *suited):
            raise InputError(
                f"The {self.family} family does not suit {kind} records. "
                f"Use {suited[0]!r}, or leave the family out."
            )
        family = suited[0] if self.family == "auto" else self.family
        curves = self.formula is None if self.curves is None else self.curves
        return clone(self).set_params(family=family, background=kind == "presence", curves=curves)

    @property
    def is_just_curves(self) -> bool:
        """Whether it is a learnt curve of each predictor, and nothing else."""
        return bool(self.curves) and not (self.formula or self.offset)

    def auxiliary_columns(self) -> list[str]:
        """Columns that are not predictors."""
        return as_list(self.offset) + as_list(self.effort)

    def required_columns(self, available: Sequence[str]) -> list[str] | None:
        """The predictors that the formula names."""
        if self.formula is None:
            return None
        aside = self.auxiliary_columns()
        named = formula_variables(self.formula, [name for name in available if name not in aside])
        return [name for name in named if name not in as_list(self.effort)]

    def tables(self) -> dict[str, pd.DataFrame]:
        """The effects and criteria, as tidy tables."""
        effects = self.effects_.rename_axis("term").reset_index()
        effects["scale"] = [np.nan] * self.design_.intercept + list(self.scales_)
        criteria = pd.DataFrame(self.criteria_.items(), columns=["criterion", "value"])
        tables = {"effects": clear_effects(effects)}
        return tables | ({"criteria": criteria} if self.criteria_ else {})

    def notes(self) -> list[str]:
        """What a reader of the effects should know about this fit."""
        notes = []
        if self.separated_:
            notes.append(
                "Some predictors separate the responses perfectly, so a weak prior keeps the "
                "effects finite. Trust the direction of such an effect, not its size."
            )
        if self.aliased_:
            notes.append(
                f"Left out, being constant or implied by other terms: {listing(self.aliased_)}."
            )
        if self.family_ == "poisson" and self.criteria_["dispersion"] > 2:
            notes.append(
                f"The counts vary {self.criteria_['dispersion']:.1f} times more than a Poisson "
                "model allows, so its intervals are too narrow. Leave the family out."
            )
        return notes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if _classifies(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _sandwich(solution: Solution, design: Floats, data: Observations, counts: Floats) -> Floats:
    """Robust covariance. The fit bends toward a few presences, so leverage inflates them (HC3)."""
    bread, y, weights = solution.inverse_hessian, data.y, data.weights
    mean = special.expit(solution.link)
    leverage = weights / counts * mean * (1 - mean) * np.einsum("ai,ai->i", bread @ design, design)
    scores = design * (weights / np.sqrt(counts) * (y - mean) / np.maximum(1 - leverage, 1e-6))
    return bread @ (scores @ scores.T + np.diag(solution.penalty)) @ bread


def _slope(family: str, mean: Floats) -> Floats:
    """Of the mean against the link. It is also the variance, but for a negative binomial's."""
    if family == "bernoulli":
        return mean * (1 - mean)
    return np.ones_like(mean) if family == "gaussian" else mean


def _criteria(data: Observations, solution: Solution) -> dict[str, float]:
    family, y, counts, used = FAMILIES[data.family], data.y, data.weights, solution.parameters
    rows, mean, parameter = counts.sum(), family.mean(solution.link, 0.0), solution.size
    variance = _slope(data.family, mean) + mean**2 / solution.size
    pearson = counts @ ((y - mean) ** 2 / np.maximum(variance, 1e-300))
    dispersion = pearson / (rows - used) if rows > used else np.nan
    if data.family == "gaussian":
        parameter = np.sqrt(max(pearson, 1e-300) / rows)
    log_likelihood = counts @ family.log_likelihood(solution.link, y, parameter)
    deviance = pearson if data.family == "gaussian" else -2 * log_likelihood
    if family.has_log_link:
        deviance += 2 * counts @ family.log_likelihood(np.log(np.maximum(y, 1e-80)), y, parameter)
    used += family.parameter is not None
    aic, spare = 2 * used - 2 * log_likelihood, rows - used - 1
    criteria = {
        "log_likelihood": log_likelihood,
        "aic": aic,
        "aicc": aic + 2 * used * (used + 1) / spare if spare > 0 else np.nan,
        "bic": used * np.log(rows) - 2 * log_likelihood,
        "deviance": deviance,
        "dispersion": dispersion,
    } | ({"size": solution.size} if data.family == "negative_binomial" else {})
    return {name: float(value) for name, value in criteria.items()}
