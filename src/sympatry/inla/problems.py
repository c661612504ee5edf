"""From an estimator's settings and a table to the problems that are fitted."""

from dataclasses import dataclass, replace

import numpy as np

from sympatry.core.errors import InputError, require_choice, require_positive
from sympatry.core.families import FAMILIES, occupied_cells
from sympatry.core.geo import Floats
from sympatry.formula import Design, design_including, usual
from sympatry.glm.curves import fit_curves, usual_weights
from sympatry.glm.solver import Observations
from sympatry.inla.families import HURDLES
from sympatry.inla.fixed_effects import FixedPriors
from sympatry.inla.inference.fitting import Problem
from sympatry.inla.inference.posterior import COUNTS, HEADROOM
from sympatry.inla.latent.effects import Fixed
from sympatry.inla.latent.priors import Hyperparameter, Tail
from sympatry.inla.latent.terms import Matern, Term, varying_columns
from sympatry.inla.latent.vector import DETECTION, FIXED, Effect
from sympatry.inla.observations.blocks import Block, Visits
from sympatry.inla.places import Rows
from sympatry.inla.visits import require_repeats, sites_of

CELL = "cell"  # the index level that marks presence-only records as one for each cell
_LEAST_EMPTY_CELLS = 10
# A vague prior on log odds puts nearly all its weight at 0 and 1, where visits cannot refute it.
OCCUPANCY_LEVEL_SD, _DETECTION_SLOPE_SD = 2.0, 1.5
WHOLE, OCCURRENCE, AMOUNT = "", "occurrence", "amount"


@dataclass
class Recipe:
    """What an estimator's settings mean, apart from its family."""

    terms: dict[str, Term]
    formula: str | None
    link: str | None
    offset: str | None
    trials: str | None
    effort: list[str]
    not_predictors: list[str]
    intercept_prior_sd: float | None
    effect_prior_sd: float | None
    noise_prior: Tail | None
    size_prior: Tail
    curves: bool
    like_r_inla: bool
    site: str | None
    detection: str | None
    area: list[str]

    def check(self, family: str) -> None:
        """Refuse any setting that is wrong whatever the data."""
        self._link(family)
        if self.trials is not None and family != "binomial":
            raise InputError(f"trials is only for family='binomial', not {family!r}.")
        if family == "occupancy" and self.site is None:
            raise InputError("family='occupancy' needs site, the column that names each visit's.")
        if self.detection is not None and family != "occupancy":
            raise InputError(
                "detection is only for repeat visits. Name the column of their sites as site, "
                "and leave the family out; or give the visit's columns as effort."
            )
        for name in ("intercept_prior_sd", "effect_prior_sd"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        Hyperparameter.sd("noise_sd", self.noise_prior, 1.0)
        Hyperparameter.log_normal("size", self.size_prior)
        for name, term in self.terms.items():
            term.check(name)

    def problems(self, family: str, rows: Rows, y: Floats) -> dict[str, Problem]:
        if family not in HURDLES:
            whole = self._problem(family, *self.block(family, rows, y))
            if self.curves and family in COUNTS and y.any():
                whole.ceiling = _ceiling(whole)  # or an extreme predictor gives an absurd count
            return {WHOLE: whole}
        found = y > 0
        occurs = replace(self, link=self._link(family)).block(
            "bernoulli", rows, found.astype(float)
        )[0]
        amounts = self._plain(HURDLES[family], rows.take(found), y[found], occurs.offset[found])
        amount = self._problem(HURDLES[family], amounts, {}, places=rows)
        # Zeros say nothing of amounts, so a few positive rows must not predict vast ones.
        amount.ceiling = _ceiling(amount)
        return {OCCURRENCE: self._problem(self._link(family), occurs, {}), AMOUNT: amount}

    def predicted(self, family: str) -> str:
        """The name of the likelihood whose mean is predicted."""
        return family if family in FAMILIES else self._link(family)

    def block(
        self, family: str, rows: Rows, y: Floats, detection: str = DETECTION
    ) -> tuple[Block, dict[str, Effect]]:
        """The rows' observations, and for repeat visits their effects, named `detection`."""
        offset = self._offset(rows)
        if family == "lgcp":
            return self._process(rows, y, offset), {}
        if family != "occupancy":
            trials = None if self.trials is None else self._trials(rows, self.trials, y)
            return self._plain(self.predicted(family), rows, y, offset, trials), {}
        site, first = sites_of(rows, str(self.site), self.terms)
        require_repeats(site)
        seen = np.minimum(np.bincount(site, y), 1.0)
        block = self._plain(self._link(family), rows.take(first), seen, offset[first])
        block.visits = Visits(rows, site, first, np.minimum(y, 1.0), detection)
        of_terms = [term.column for term in self.terms.values() if not isinstance(term, Matern)]
        block.visits.require_steady(filter(None, [*of_terms, self.offset, *self.area]))
        effort = [name for name in self.effort if name not in self.terms]
        design = design_including(self.detection or "1", effort, rows.table)
        priors = replace(self.priors(family), slope=_DETECTION_SLOPE_SD)
        return block, {detection: priors.bind(design, rows)}

    def _offset(self, rows: Rows) -> Floats:
        offset = np.zeros(len(rows)) if self.offset is None else rows.values(self.offset)
        return offset + sum(relative_area(rows, name) for name in self.area)

    @staticmethod
    def _plain(
        family: str, rows: Rows, y: Floats, offset: Floats, trials: Floats | None = None
    ) -> Block:
        trials = np.ones(len(y)) if trials is None else trials
        level = _crude_intercept(family, y, trials, offset)
        return Block(FAMILIES[family], rows, y, trials, offset, level, len(y))

    def _process(self, rows: Rows, y: Floats, offset: Floats) -> Block:
        """Presences against background. Where the index gives cells, a presence is an occupied one.

        How many background points fell in those cells tells what share of all cells was drawn.
        """
        present, trials, sampled = y > 0, np.ones(len(y)), 0.0
        if CELL in rows.table.index.names:
            cells = rows.table.index.get_level_values(CELL)
            full = cells.isin(cells[present]) & ~present
            if not cells.hasnans and (~present & ~full).sum() >= _LEAST_EMPTY_CELLS:
                trials, sampled = 1.0 - full, full.sum() / cells[present].nunique()
        block = replace(self._plain("logit", rows, y, offset, trials), records=int(present.sum()))
        if sampled:
            block.family = occupied_cells(sampled)
            block.level = _crude_intercept("cloglog", y, y + (trials - y) / sampled, offset)
        return block

    def _link(self, family: str) -> str:
        """The link of a yes-or-no likelihood, which is also its name; empty if there is none."""
        if family not in ("bernoulli", "binomial", "occupancy", "hurdle", *HURDLES):
            own = "identity" if family == "gaussian" else "log"
            require_choice(f"link of the {family} family", self.link or own, [own])
            return "logit" if family == "lgcp" else ""
        # With this link, twice the effort is two independent chances to find the species.
        link = self.link or (
            "cloglog" if self.area or (family in HURDLES and self.offset) else "logit"
        )
        require_choice("link", link, ["logit", "cloglog"])
        return link

    @staticmethod
    def _trials(rows: Rows, column: str, y: Floats) -> Floats:
        trials = rows.values(column)
        if (wrong := (trials < y) | (trials % 1 != 0)).any():
            row = wrong.argmax()
            raise InputError(
                f"{column!r} must be whole numbers of trials, no fewer than the successes, but "
                f"row {row} (counted from 0) has {y[row]:g} of {trials[row]:g}."
            )
        return trials

    def _problem(
        self, family: str, block: Block, detection: dict[str, Effect], places: Rows | None = None
    ) -> Problem:
        """`places` are the rows on which terms are set up, if more than those that are fitted."""
        rows, y, predicted = block.rows, block.y, self.predicted(family)
        unit = float(np.std(y - block.offset) or np.std(y)) if family == "gaussian" else 1.0
        setting = rows if places is None else places
        effects: dict[str, Effect] = {
            name: term.bind(name, setting, unit, block.records) for name, term in self.terms.items()
        }
        data = _as_glm(predicted, y, block.trials, block.offset)
        own = self
        if block.visits:  # whose effort bears on detection
            own = replace(self, effort=[], not_predictors=self.not_predictors + self.effort)
            block.visits.require_steady(own.design(block.visits.rows).variables)
        design = own.design(rows, data)
        fixed = self.priors(family).bind(design, rows, unit, usual_weights(data))
        fixed.effort = {n: usual(rows.table[n]) for n in own.effort if n in design.variables}
        if places is not None:  # an amount is known only under conditions where there was some
            fixed.hold_near(rows)
        block.terms = [*effects, FIXED]
        if not fixed.size + sum(effect.size for effect in effects.values()):
            raise InputError("The model has no intercept, predictors or terms. Add one.")
        hyperparameters = []
        if (name := block.family.parameter) == "noise_sd":
            hyperparameters = [Hyperparameter.sd(name, self.noise_prior, unit)]
        elif name is not None:
            hyperparameters = [Hyperparameter.log_normal(name, self.size_prior)]
        is_binary = family != "lgcp" and block.family.has_trials and block.trials.max() <= 1
        return Problem(
            predicted,
            [block],
            self.baseline(fixed, block),
            self.terms,
            dict.fromkeys(self.terms, rows),
            effects | detection | {FIXED: fixed},
            hyperparameters,
            propagates=bool(block.visits or (is_binary and self.terms and not self.like_r_inla)),
            classic_cpo=self.like_r_inla,
            sampling=[*detection],
        )

    def baseline(self, fixed: Fixed, block: Block) -> float:
        """The prior mean of the intercept."""
        return block.level if fixed.intercept and self.intercept_prior_sd is None else 0.0

    def priors(self, family: str) -> FixedPriors:
        priors = FixedPriors(self.intercept_prior_sd, self.effect_prior_sd)
        return replace(priors, level=OCCUPANCY_LEVEL_SD) if family == "occupancy" else priors

    def design(self, rows: Rows, data: Observations | None = None) -> Design:
        """With `data`, a GLM without the random terms settles how much each predictor may bend."""
        table = rows.table.drop(columns=self.not_predictors, errors="ignore")
        smooth = varying_columns(self.terms)
        # A smooth's straight line, and effort, are fixed effects even if the formula omits them.
        effort = [name for name in self.effort if name in table and name not in self.terms]
        design = design_including(self.formula, smooth + effort, table)
        if design.intercept and "intercept" in design.columns:
            raise InputError(
                "X has a column named 'intercept', but the model adds its own. Drop it."
            )
        if self.curves and data is not None:
            return fit_curves(design, rows.table, data, skip=smooth)[0]
        return design


def relative_area(rows: Rows, column: str) -> Floats:
    """The log of each plot's area, less that of a usual plot."""
    if (area := rows.values(column)).min() <= 0:
        raise InputError(
            f"An area must be above 0, but {column!r} is {area.min():g} in row {area.argmin()} "
            "(counted from 0)."
        )
    return np.log(area) - np.log(area).mean()


def _as_glm(family: str, y: Floats, trials: Floats, offset: Floats) -> Observations:
    """The nearest response that a GLM can fit."""
    if FAMILIES[family].has_trials:
        tried = np.maximum(trials, 1e-9)
        return Observations("bernoulli", y / tried, tried, offset.copy())
    values = np.log(y) if family == "gamma" else y.copy()
    nearest = "gaussian" if family in ("gaussian", "gamma") else "negative_binomial"
    return Observations(nearest, values, np.ones(len(y)), offset.copy())


def _crude_intercept(family: str, y: Floats, trials: Floats, offset: Floats) -> float:
    if family == "gaussian":
        return float(np.mean(y - offset))
    if family in ("logit", "cloglog"):
        p = (y.sum() + 0.5) / (trials.sum() + 1)
        return float(np.log(p / (1 - p) if family == "logit" else -np.log1p(-p)) - offset.mean())
    return float(np.log(y.sum() or 0.5) - np.logaddexp.reduce(offset))


def _ceiling(problem: Problem) -> float:
    """The sum of terms that lies `HEADROOM` above the largest amount for a unit of effort."""
    block = problem.blocks[0]
    found = block.y > 0
    most = np.max(np.log(block.y[found]) - block.offset[found])
    return float(most + HEADROOM - problem.baseline)
