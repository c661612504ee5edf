"""The scikit-learn estimator."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from sympatry.core.errors import InputError, listing, require_choice
from sympatry.core.families import FAMILIES, LOG_FULL
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.formula import Table, as_frame, as_list, formula_variables
from sympatry.glm.curves import clear_effects
from sympatry.inla import readout
from sympatry.inla.families import BINARY, KNOWN_FAMILIES, SUITED, resolved_family
from sympatry.inla.inference import fitting
from sympatry.inla.inference.summaries import INNOVATION
from sympatry.inla.latent.field import Field
from sympatry.inla.latent.priors import Tail
from sympatry.inla.latent.terms import IID, Matern, Term, as_terms, fields_among, varying_columns
from sympatry.inla.mesh.mesh import Mesh
from sympatry.inla.notes import notes_on
from sympatry.inla.observations.predictions import suitability_shift
from sympatry.inla.places import Rows, numbers
from sympatry.inla.predicting import Predicting
from sympatry.inla.problems import WHOLE, Recipe
from sympatry.inla.sources import COMBINED, combined, divided
from sympatry.inla.visits import VISITED

_thread_pools = cache(ThreadpoolController)


@storable(
    "inla.INLA",
    holds="feature_names_in_ n_features_in_ family_ parts_ shift_ usual_offset_ curves_ "
    "curve_names_ effects_ hyperparameters_ innovations_ criteria_ cpo_ notes_",
    upgrades=[
        added(curves=None),
        added(like_r_inla=None),
        added(site=None, detection=None, area=None, sources=None, bias=True),
    ],
)
class INLA(Predicting, BaseEstimator):
    """A Bayesian latent Gaussian model, by integrated nested Laplace approximations.

    Put the coordinates in X's index, as levels named x and y, or lon and lat, and any time.

    Parameters
    ----------
    family : "auto", "bernoulli", "binomial", "poisson", "negative_binomial", "gaussian", "gamma",
        "lgcp" (y is 1 for a presence and 0 for a background point), "hurdle", "hurdle_poisson",
        "hurdle_negative_binomial", "hurdle_gamma" or "occupancy" (X has a row for each visit).
    terms : the random terms by name, each a `Matern`, an `IID` or a `Smooth`. By default one field,
        if there are coordinates; {} gives none.
    formula : the fixed effects. By default, every predictor.
    link : "logit" or "cloglog", for yes-or-no responses.
    offset, trials : columns of log effort, and of the number of binomial trials.
    effort : columns or terms that describe sampling. They are fitted, but not predicted.
    intercept_prior_sd, effect_prior_sd : of normal priors about 0, for X as it is. The defaults
        scale with the data.
    noise_prior : [3, 0.05] says P(sd of Gaussian noise > 3) = 0.05.
    size_prior : the mean and sd of the log of a negative binomial's size or a gamma's shape.
    integrate : false keeps the hyperparameters at their mode: faster, but a little overconfident.
    curves : let each plain numeric term bend as much as the data show. By default they do in
        a study or an `SDM`, unless there is a formula.
    like_r_inla : use R-INLA's approximation for yes-or-no responses, and its `lcpo`, to compare
        the two. By default, only if there are fields, each given its mesh and both its priors.
    site : the column that names each visit's site. Rows of one site and occasion are repeat visits.
    detection : a formula for the chance of detection on a visit to an occupied site.
    area : the column of plot areas, or one for each source. Predictions are for a usual plot.
    sources : the family of each of several sources, by label. X's index level `source` gives each
        row's. The first sets the scale of predictions.
    bias : with several sources, let presence-only records depart from the surveys.

    Attributes
    ----------
    effects_, hyperparameters_ : mean, sd and 95% bounds. Effects are per unit of the column.
    innovations_ : the same for an AR(1)'s σ in innovation form.
    criteria_ : waic, dic, their effective parameters, lcpo, lcpo_robust, log_marginal_likelihood.
    cpo_ : each training row's leave-one-out predictive density.
    family_ : the family that was used.
    """

    overhead, growth = 8.0, 0.4

    def __init__(
        self,
        family: Annotated[str, KNOWN_FAMILIES] = "auto",
        terms: dict[str, Term | str | dict[str, object]] | None = None,
        formula: str | None = None,
        link: str | None = None,
        offset: str | None = None,
        trials: str | None = None,
        effort: str | list[str] | None = None,
        intercept_prior_sd: float | None = None,
        effect_prior_sd: float | None = None,
        noise_prior: Tail | None = None,
        size_prior: Tail = (0.0, 1.5),
        integrate: bool = True,
        curves: bool | None = None,
        like_r_inla: bool | None = None,
        site: str | None = None,
        detection: str | None = None,
        area: str | list[str] | None = None,
        sources: dict[str, str] | None = None,
        bias: bool = True,
    ) -> None:
        self.family = family
        self.terms = terms
        self.formula = formula
        self.link = link
        self.offset = offset
        self.trials = trials
        self.effort = effort
        self.intercept_prior_sd = intercept_prior_sd
        self.effect_prior_sd = effect_prior_sd
        self.noise_prior = noise_prior
        self.size_prior = size_prior
        self.integrate = integrate
        self.curves = curves
        self.like_r_inla = like_r_inla
        self.site = site
        self.detection = detection
        self.area = area
        self.sources = sources
        self.bias = bias

    def fit(self, X: Table, y: ArrayLike) -> Self:
        rows, response = Rows(as_frame(X)), numbers(y, "y")
        if response.shape != (len(rows),) or not len(rows):
            raise InputError(f"X has {len(rows):,} rows, but y has shape {response.shape}.")
        if self.sources:
            recipe = self._recipe(self._checked_family(), rows)
            sources = divided(recipe, self.sources, rows, response)
            family, problems = sources[0].family, {WHOLE: combined(recipe, sources, self.bias)}
        else:
            given = self.trials is not None, self.site is not None
            family = resolved_family(self.family, response, *given)
            problems = self._recipe(family, rows).problems(family, rows, response)
        # The dense blocks are too small to gain from threads, and many fits run side by side.
        with _thread_pools().limit(limits=1, user_api="blas"):
            results = {
                part: fitting.fit(problem, self.integrate) for part, problem in problems.items()
            }
        self.family_, self.shift_ = family, 0.0
        is_scaled = self.offset is not None and WHOLE not in results
        self.usual_offset_ = float(rows.values(str(self.offset)).mean()) if is_scaled else 0.0
        self.feature_names_in_ = np.array(rows.table.columns, dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        self.parts_ = {part: result.posterior for part, result in results.items()}
        effects = readout.gathered({part: r.effects for part, r in results.items()})
        others = readout.gathered({part: r.hyperparameters for part, r in results.items()})
        self.effects_, table = readout.summary_table(effects), readout.summary_table(others)
        derived = table.index.str.endswith(INNOVATION)
        self.hyperparameters_, self.innovations_ = table[~derived], table[derived]
        self.curves_ = np.array([each.curve for each in (*effects.values(), *others.values())])
        self.curve_names_ = [*effects, *others]
        self.criteria_, self.cpo_ = readout.joint_criteria(list(results.values()), response)
        self.notes_ = [note for part, r in results.items() for note in notes_on(problems[part], r)]
        if self.terms is None and not rows.has_places:
            self.notes_.append("The records have no coordinates, so the model has no field.")
        if family == "lgcp":
            block = problems[WHOLE].blocks[0]
            background = self._predict(block.rows.table[block.y == 0], True)
            link = background["link_mean"]
            if block.family is not FAMILIES["logit"]:
                # Once cells are full, the data bound their intensity only from below.
                link = np.minimum(link, np.maximum(link - 2 * background["link_sd"], LOG_FULL))
            self.shift_ = suitability_shift(link)
        return self

    def _other_roles(self) -> list[str]:
        groups = [term.column for term in as_terms(self.terms).values() if isinstance(term, IID)]
        roles = [self.offset, self.trials, *groups, self.site, *as_list(self.area)]
        visits = formula_variables(self.detection) if self.detection else []
        return [*filter(None, roles), *(name for name in visits if name not in self._named())]

    def _named(self, available: Sequence[str] = ()) -> list[str]:
        """The predictors that the formula or a term names."""
        named = formula_variables(self.formula, available) if self.formula else []
        return named + varying_columns(as_terms(self.terms))

    def _checked_family(self) -> str:
        """The family against which the settings of several sources are checked."""
        if self.family != "auto":
            raise InputError(
                f"Each source has its own family, so leave out family={self.family!r}. To choose "
                'one, give it by label, as in sources = { counts = "poisson" }.'
            )
        return "bernoulli" if self.site is None else "occupancy"

    def _recipe(self, family: str, rows: Rows | None = None) -> Recipe:
        """The settings, checked against the family and, if there are any yet, the rows."""
        for name in ("integrate", "bias", "curves", "like_r_inla"):
            may_lack = name in ("curves", "like_r_inla")
            if getattr(self, name) not in (True, False, *[None] * may_lack):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        terms, effort = as_terms(self.terms), as_list(self.effort)
        if rows is not None:
            terms = {} if self.terms is None and not rows.has_places else terms
            for name in () if self.sources else effort:
                require_choice("effort column or term", name, [*rows.table.columns, *terms])
        named = formula_variables(self.formula) if self.formula else []
        recipe = Recipe(
            terms,
            self.formula,
            self.link,
            self.offset,
            self.trials,
            effort,
            [name for name in self._other_roles() if name not in named],
            self.intercept_prior_sd,
            self.effect_prior_sd,
            self.noise_prior,
            self.size_prior,
            bool(self.curves),
            _are_written_out(terms) if self.like_r_inla is None else self.like_r_inla,
            self.site,
            self.detection,
            as_list(self.area),
        )
        recipe.check(family)
        return recipe

    def _is_classifier(self) -> bool:
        return getattr(self, "family_", self.family) in ("auto", *BINARY)

    @available_if(_is_classifier)
    def predict_proba(self, X: Table) -> Floats:
        chance = self.predict_suitability(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Table) -> Floats:
        """0 or 1 for a yes-or-no response; otherwise the expected value (for each trial)."""
        mean = self.predict_suitability(X)
        return (mean > 0.5).astype(int) if self._is_classifier() else mean

    def score(self, X: Table, y: ArrayLike) -> float:
        """AUC for a yes-or-no response, and R² otherwise."""
        from sklearn.metrics import r2_score, roc_auc_score

        measure = roc_auc_score if self._is_classifier() else r2_score
        return float(measure(y, self.predict_suitability(X)))

    @property
    def classes_(self) -> Floats:
        if self.family_ not in BINARY:
            raise AttributeError("Only a model of a yes-or-no response has classes.")
        return np.array([0, 1])

    @property
    def meshes_(self) -> dict[str, Mesh]:
        """The mesh of each field, as it was fitted."""
        fields = {
            n: part.effects[term] for n, (part, term) in readout.term_names(self.parts_).items()
        }
        return {name: field.mesh for name, field in fields.items() if isinstance(field, Field)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._is_classifier():
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_class=False),
            )
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def for_response(self, kind: str) -> "INLA":
        """An unfitted copy whose family suits "presence", "binary", "count" or "continuous"."""
        require_choice("kind of response", kind, SUITED)
        require_choice("family", self.family, KNOWN_FAMILIES)
        family, link, suited = self.family, self.link, SUITED[kind]
        if family == "auto" and self.site is not None:
            family = "occupancy"
        elif family == "auto":
            family = "binomial" if self.trials and "binomial" in suited else suited[0]
        elif kind == "presence" and family == "bernoulli" and link in (None, "logit"):
            family, link = "lgcp", None  # the same likelihood
        if family not in suited:
            raise InputError(
                f"family={family!r} does not suit {kind} records. Use 'auto' or {listing(suited)}."
            )
        return self._suited(family, family=family, link=link)

    def for_validation(self) -> "INLA":
        """An unfitted copy for a fold. Integrating doubles the work, and hardly moves a mean."""
        return clone(self).set_params(integrate=False)

    @property
    def by_occasion(self) -> bool:
        """Whether each occasion adds to its work."""
        return any(field.time for field in self.fields().values())

    def fields(self) -> dict[str, Matern]:
        """Its Matérn terms by name, for records that have places."""
        return fields_among(as_terms(self.terms))

    def for_visits(self) -> "INLA":
        """An unfitted copy for repeat visits whose sites ride in X's index."""
        return clone(self).set_params(site=VISITED)

    def for_sources(self, kinds: dict[str, str]) -> "INLA":
        """An unfitted copy for several sources, given each one's kind of response or "visits"."""
        given = self.sources or {}
        families = {
            label: given.get(label, "occupancy" if kind == "visits" else SUITED[kind][0])
            for label, kind in kinds.items()
        }
        for label, family in families.items():
            suited = SUITED["binary" if kinds[label] == "visits" else kinds[label]]
            suited = [name for name in suited if name in COMBINED]
            if family not in suited:
                raise InputError(
                    f"The source {label!r} holds {kinds[label]} records, which "
                    + (f"take the family {listing(suited)}." if suited else "cannot be combined.")
                )
        if self.site is None:  # as when the one source of visits is left out, to see what it adds
            return self._suited(self._checked_family(), sources=families, detection=None)
        return self._suited(self._checked_family(), sources=families)

    def _suited(self, checked_as: str, **settings: object) -> "INLA":
        curves = self.formula is None if self.curves is None else self.curves
        suited = clone(self).set_params(curves=curves, **settings)
        suited._recipe(checked_as)
        return suited

    def auxiliary_columns(self) -> list[str]:
        """The columns that are not predictors, and that a prediction can do without."""
        effort = [name for name in as_list(self.effort) if name not in as_terms(self.terms)]
        of_visits = formula_variables(self.detection or "1")
        levels = [VISITED, *["time"] * ("time" not in of_visits)]
        roles = [name for name in self._other_roles() if name not in levels]
        return list(dict.fromkeys(roles + effort))

    def required_columns(self, available: list[str]) -> list[str] | None:
        """The predictors that the formula or a term names."""
        named = dict.fromkeys(self._named(available))
        return [n for n in named if n not in self.auxiliary_columns()] or None

    def notes(self) -> list[str]:
        """What a reader of the results should know about this fit."""
        return list(self.notes_)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Effects, hyperparameters (an AR(1)'s σ in both forms) and criteria, as tidy tables."""
        check_is_fitted(self, "parts_")
        both = pd.concat([self.hyperparameters_, self.innovations_])
        effects = self.effects_.assign(scale=readout.scales(self.parts_))
        return {
            "effects": clear_effects(effects.rename_axis("term").reset_index()),
            "hyperparameters": both.rename_axis("name").reset_index(),
            "criteria": pd.DataFrame(self.criteria_.items(), columns=["criterion", "value"]),
        }


def _are_written_out(terms: dict[str, Term]) -> bool:
    fields = fields_among(terms).values()
    given = [part for each in fields for part in (each.mesh, each.range_prior, each.sigma_prior)]
    return bool(fields) and all(part is not None for part in given)
