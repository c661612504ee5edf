"""The scikit-learn estimator."""

import math
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sympatry.core.errors import InputError, require_choice
from sympatry.core.files import PathLike
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.formula import Table
from sympatry.glm.solver import aliasing_notes
from sympatry.maxent import diagnostics
from sympatry.maxent.inputs import class_codes, numbers, read_labels, read_sample, select_columns
from sympatry.maxent.lambdas import Lambdas, read_lambdas, write_lambdas
from sympatry.maxent.penalties import LETTERS, checked_multiplier, feature_letters
from sympatry.maxent.problem import Candidates, Problem
from sympatry.maxent.solver import Fit, solve
from sympatry.maxent.surface import Surface, cumulative_table, to_output
from sympatry.maxent.terms import ALONE, CATEGORY, KIND_LETTERS, KIND_NAMES, TERM, Terms, knots_of

OUTPUTS = ("cloglog", "logistic", "raw", "cumulative")
RESPONSES = ("presence", "binary", "count")
TUNING_FEATURES = ("l", "h", "lq", "lqh", "lqp", "lqhp")
TUNING_REGULARIZATIONS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0)


@storable(
    "maxent.MaxEnt",
    holds="classes_ terms_ predictors_ categories_ ranges_ features_ n_features_in_ n_parameters_ "
    "log_normalizer_ entropy_ aicc_ cumulative_ gain_ n_points_ aliased_",
    may_hold=["feature_names_in_", "n_presences_", "class_codes_"],
    upgrades=[added(aliased_=[])],
)
class MaxEnt(ClassifierMixin, BaseEstimator):
    """The model of MaxEnt 3.4, with every knot a candidate, solved to its optimum.

    Parameters
    ----------
    features : "auto" (by the number of presences), or letters from "lqpht": linear, quadratic,
        product, hinge, threshold. Categorical predictors are used under every choice.
    regularization : multiplies the default penalties; larger is smoother.
    output : "cloglog", "logistic", "raw" or "cumulative" (as a share, from 0 to 1).
    clamp : hold predictors and features within their training ranges when predicting.
    prevalence : the logistic output at a typical presence.
    response : "count" reads every y above 0 as a presence. Otherwise y must be 0 or 1.
        A study sets this from the records.

    Attributes
    ----------
    gain_ : regularised training gain.
    entropy_ : of the fitted distribution over the `n_points_` training points.
    aicc_ : with raw summing to 1 over the training points; inf where it is undefined.
    features_ : the letters of the classes that were candidates.
    n_parameters_ : the number of non-zero weights, which `tables()` lists.
    aliased_ : predictors that follow exactly from earlier ones. They are kept, as by maxent.jar.
    """

    overhead = 0.0

    def __init__(
        self,
        features: str = "auto",
        regularization: float = 1.0,
        output: Annotated[str, OUTPUTS] = "cloglog",
        clamp: bool = True,
        prevalence: float = 0.5,
        response: Annotated[str, RESPONSES] = "presence",
    ) -> None:
        self.features = features
        self.regularization = regularization
        self.output = output
        self.clamp = clamp
        self.prevalence = prevalence
        self.response = response

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to presences (y = 1) and background points (y = 0).

        Weights of background rows are the area or effort that each stands for. Weights of
        presences are relative to each other, and don't change the penalties. A row of weight 0 is
        left out.
        """
        problem = self._problem(X, y, sample_weight)
        return self._solve(problem, X)

    def path(
        self,
        X: Table,
        y: ArrayLike,
        features: Sequence[str] = TUNING_FEATURES,
        regularizations: Sequence[float] = TUNING_REGULARIZATIONS,
        sample_weight: ArrayLike | None = None,
    ) -> list["MaxEnt"]:
        """A fitted copy for each pair of settings, in the order given, `features` outermost.

        They are the models that separate fits give, at a fraction of the cost.
        """
        fit, models = self.fitter(X, y, sample_weight), []
        descending = sorted(map(checked_multiplier, regularizations), reverse=True)
        for letters in [features] if isinstance(features, str) else features:
            fitted = {multiplier: fit(letters, multiplier) for multiplier in descending}
            models += [fitted[multiplier] for multiplier in regularizations]
        return models

    def fitter(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Callable[[str, float], "MaxEnt"]:
        """A function from `features` and `regularization` to a copy fitted to these data.

        Each fit starts from an earlier one, which saves most if the strongest penalties come first.
        """
        problem = self._problem(X, y, sample_weight)
        fits: list[MaxEnt] = []

        def fit(features: str, regularization: float) -> MaxEnt:
            alike = [own for own in fits if own.features == features] or fits
            model = self._copy(features=features, regularization=regularization)
            fits.append(model._solve(problem, X, alike[-1].terms_ if alike else None))
            return model

        return fit

    def refit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A copy fitted to changed data, starting from this fit. This model stays as it is.

        Columns may be swapped, added or dropped, and rows too. Only the time depends on the
        start, which uses the predictors whose names are unchanged.
        """
        check_is_fitted(self)
        problem = self._problem(X, y, sample_weight)
        position = {name: j for j, name in enumerate(problem.sample.names)}
        renumbered = np.array([*(position.get(name, -2) for name in self.predictors_), ALONE])
        start = self.terms_.copy()
        start["first"], start["second"] = renumbered[start["first"]], renumbered[start["second"]]
        return self._copy()._solve(problem, X, start)

    def for_response(self, kind: str) -> Self:
        """An unfitted copy for records of this kind. Absences serve as background."""
        if kind == "continuous":
            raise InputError(
                "MaxEnt models where a species is present, and cannot fit a continuous response. "
                "Use a 'glm' or 'inla' model."
            )
        require_choice("response", kind, RESPONSES)
        self._check_settings()
        feature_letters(self.features, presences=1)
        checked_multiplier(self.regularization)
        return self._copy(response=kind)

    @property
    def is_logistic(self) -> bool:
        """Whether suitability is the inverse logit of its link."""
        return self.output == "logistic"

    def predict_suitability(self, X: Table) -> Floats:
        """Suitability on the scale of `output`, from 0 to 1, shape (rows,)."""
        return self._to_output(self._log_raw(X))

    def predict_proba(self, X: Table) -> Floats:
        """Columns 1 - suitability and suitability."""
        suitability = self.predict_suitability(X)
        return np.column_stack([1.0 - suitability, suitability])

    def decision_function(self, X: Table) -> Floats:
        """η, shifted to be 0 where the logistic output, or else the cloglog output, is 0.5."""
        self._check_settings()
        odds = (1.0 - self.prevalence) / self.prevalence
        half = math.log(odds if self.output == "logistic" else math.log(2.0))
        return self._log_raw(X) + (self.entropy_ - half)

    def predict(self, X: Table) -> np.ndarray:
        """1 where `decision_function` is positive, else 0."""
        return (self.decision_function(X) > 0).astype(np.int64)

    def test_gain(self, X: Table, y: ArrayLike | None = None) -> float:
        """Mean log ratio of the fitted to the uniform density at held-out presences.

        The presences are the rows with y = 1, or all rows without y.
        """
        log_raw = self._log_raw(X)
        if y is not None:
            log_raw = log_raw[read_labels(y, len(log_raw), self.response == "count")]
        if not len(log_raw):
            raise InputError("Test gain needs at least one presence.")
        return float(log_raw.mean() + math.log(self.n_points_))

    def contributions(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, seed: int = 0
    ) -> pd.Series:
        """Percent contribution: each predictor's Shapley share of the gain on the training data.

        Exact for up to 9 predictors in use, and sampled beyond. All are 0 if none is in use.
        """
        columns, problem = self._training_data(X, y, sample_weight)
        percent = diagnostics.contributions(
            problem, self.terms_, lambda terms: self._surface_of(terms)(columns, 0.0), seed
        )
        return pd.Series(percent, pd.Index(self.predictors_, name="predictor"), name="contribution")

    def jackknife(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Columns `gain_alone` and `gain_without`: the gain of refits, a row per predictor."""
        _, problem = self._training_data(X, y, sample_weight)
        multiplier = checked_multiplier(self.regularization)
        return diagnostics.jackknife(problem, self.features_, multiplier, self.terms_)

    def thresholds(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> pd.Series:
        """maxent.jar's nine threshold rules on the training data, on the scale of `output`."""
        columns, problem = self._training_data(X, y, sample_weight)
        log_raw = self._surface_of(self.terms_)(columns, -self.log_normalizer_)
        rows = diagnostics.threshold_rows(problem, log_raw, self.entropy_)
        return pd.Series(
            self._to_output(log_raw[list(rows.values())]), list(rows), name="threshold"
        )

    @classmethod
    def from_lambdas(cls, path: PathLike, background: Table | None = None, **settings: Any) -> Self:
        """Open a model that maxent.jar or `to_lambdas` wrote. `settings` are as for `MaxEnt`.

        The cumulative output also needs `background`, a table of the training points.
        The file does not hold the gain or the AICc, so they are NaN.
        """
        model, stored = cls(**settings), read_lambdas(path)
        model._check_settings()
        used = {KIND_LETTERS[kind] for kind in stored.terms["kind"]}
        letters = "".join(letter for letter in LETTERS if letter in used)
        model._set_terms(stored.terms, stored.names, stored.categories, stored.ranges, letters)
        model.feature_names_in_ = np.array(stored.names, dtype=object)
        model.log_normalizer_, model.entropy_ = stored.log_normalizer, stored.entropy
        model.n_points_, model.gain_, model.aicc_ = stored.n_points, math.nan, math.nan
        model.cumulative_, model.aliased_ = None, []
        if background is not None:
            log_raw = model._log_raw(background)
            model.cumulative_ = cumulative_table(log_raw, np.exp(log_raw))
        return model

    def to_lambdas(self, path: PathLike) -> None:
        """Write a `.lambdas` file that maxent.jar can project. Classes go by code."""
        check_is_fitted(self)
        codes = getattr(self, "class_codes_", {})
        categories = {
            name: [codes.get(name, {}).get(own, own) for own in known]
            for name, known in self.categories_.items()
        }
        layout = self.terms_, self.predictors_, categories, self.ranges_
        write_lambdas(Lambdas(*layout, self.log_normalizer_, self.n_points_, self.entropy_), path)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The table "features": a row for each non-zero weight."""
        check_is_fitted(self)
        terms, names = self.terms_, [*self.predictors_, ""]
        scaled = terms["low"] < terms["high"]
        table = {
            "kind": [KIND_NAMES[kind] for kind in terms["kind"]],
            "predictor": [names[j] for j in terms["first"]],
            "times": [names[j] for j in terms["second"]],
            "category": [
                str(self.categories_[names[first]][int(low)]) if kind == CATEGORY else ""
                for kind, first, _, low, _, _ in terms.tolist()
            ],
            "knot": knots_of(terms),
            "low": np.where(scaled, terms["low"], np.nan),
            "high": np.where(scaled, terms["high"], np.nan),
            "weight": terms["weight"],
        }
        return {"features": pd.DataFrame(table)}

    def check_loaded(self) -> None:
        if hasattr(self, "terms_") and self.ranges_.shape != (len(self.predictors_), 2):
            raise ValueError("its predictors and their ranges disagree")

    def notes(self) -> list[str]:
        """What a reader of the results should know about this fit."""
        return aliasing_notes(self.aliased_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "terms_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _copy(self, **changes: object) -> Self:
        return type(self)(**{**self.get_params(deep=False), **changes})

    def _check_settings(self) -> None:
        require_choice("MaxEnt output", self.output, OUTPUTS)
        require_choice("response", self.response, RESPONSES)
        if not isinstance(self.clamp, bool | np.bool_):
            raise InputError(f"clamp is {self.clamp!r}, but must be true or false.")
        if not isinstance(self.prevalence, Real) or not 0 < self.prevalence < 1:
            raise InputError(f"prevalence is {self.prevalence!r}, but must lie between 0 and 1.")

    def _problem(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        self._check_settings()
        return Problem(read_sample(X, y, sample_weight, self.response == "count"))

    def _solve(self, problem: Problem, X: Table, start: Terms | None = None) -> Self:
        letters = feature_letters(self.features, problem.n_presences)
        fit = solve(Candidates(problem, letters, checked_multiplier(self.regularization)), start)
        terms = np.sort(fit.terms[list(TERM.names or ())].astype(TERM))
        sample = problem.sample
        self._set_terms(terms, sample.names, sample.categories, problem.ranges, letters)
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.array(sample.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.class_codes_ = class_codes(X)
        self._set_statistics(problem, fit, X)
        self.aliased_ = problem.aliased
        return self

    def _set_terms(
        self,
        terms: Terms,
        names: list[str],
        categories: dict[str, list[Hashable]],
        ranges: Floats,
        letters: str,
    ) -> None:
        self.terms_, self.predictors_, self.categories_ = terms, names, categories
        self.ranges_, self.features_ = ranges, letters
        self.classes_ = np.array([0, 1])
        self.n_features_in_, self.n_parameters_ = len(names), len(terms)

    def _set_statistics(self, problem: Problem, fit: Fit, X: Table) -> None:
        m, k = problem.n_presences, len(fit.terms)
        self.gain_, self.n_presences_, self.n_points_ = fit.gain, m, problem.n_points
        self.log_normalizer_ = fit.log_mean + math.log(problem.n_points)
        self.entropy_ = self.log_normalizer_ - float(fit.mass @ fit.eta)
        log_likelihood = m * (float(problem.observed @ fit.eta) - self.log_normalizer_)
        self.aicc_ = 2 * k * m / (m - k - 1) - 2 * log_likelihood if k < m - 1 else math.inf
        self.cumulative_ = None
        if self.output == "cumulative":
            self.cumulative_ = cumulative_table(self._log_raw(X)[problem.sample.rows], fit.mass)

    def _log_raw(self, X: Table) -> Floats:
        check_is_fitted(self)
        surface = getattr(self, "_surface", None)
        if surface is None or surface.terms is not self.terms_ or surface.clamp != self.clamp:
            surface = self._surface = self._surface_of(self.terms_)
        return surface(self._columns(X), -self.log_normalizer_)

    def _surface_of(self, terms: Terms) -> Surface:
        return Surface(terms, self.predictors_, self.categories_, self.ranges_, self.clamp)

    def _columns(self, X: Table) -> list[pd.Series]:
        columns = select_columns(X, self.predictors_, hasattr(self, "feature_names_in_"))
        for name, codes in class_codes(X).items():
            if isinstance(next(iter(self.categories_.get(name, ())), None), Real):  # as from a file
                place = self.predictors_.index(name)
                columns[place] = columns[place].map(codes)
        return columns

    def _training_data(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[list[pd.Series], Problem]:
        """The model's own columns of X at the rows that count, and the problem that they pose."""
        check_is_fitted(self)
        columns = {
            name: column.astype("category").array
            if name in self.categories_
            else numbers(name, column)
            for name, column in zip(self.predictors_, self._columns(X), strict=True)
        }
        table = pd.DataFrame(columns, copy=False)
        problem = self._problem(table, y, sample_weight)
        return self._columns(table.iloc[problem.sample.rows]), problem

    def _to_output(self, log_raw: Floats) -> Floats:
        self._check_settings()
        values = to_output(log_raw, self.output, self.entropy_, 1.0 / float(self.prevalence) - 1.0)
        if self.output != "cumulative":
            return values
        if self.cumulative_ is None:
            raise InputError(
                "The cumulative output needs the training points. Choose it before fitting, "
                "or give from_lambdas the background."
            )
        return np.interp(values, self.cumulative_[0], self.cumulative_[1])
