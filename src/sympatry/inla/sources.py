"""Several sources of records as one problem: they share an intensity, and each has its own terms.

The first source sets the scale of predictions. Every other has its own intercept. Surveys are taken
as fair. Presence-only records may follow the recorders, so they get a field that no survey shares,
and a departure from each shared effect, whose size is learnt from how far the surveys disagree.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError, listing, require_choice
from sympatry.core.geo import Floats
from sympatry.formula import Design, formula_variables, quoted
from sympatry.glm.curves import CurvedDesign, usual_weights
from sympatry.glm.solver import Observations
from sympatry.inla.families import resolved_family
from sympatry.inla.inference.fitting import Problem
from sympatry.inla.latent.effects import Fixed
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.latent.terms import IID, Matern, Term, fields_among
from sympatry.inla.latent.vector import DETECTION, FIXED, Effect
from sympatry.inla.observations.blocks import Block
from sympatry.inla.places import Rows
from sympatry.inla.problems import OCCUPANCY_LEVEL_SD, Recipe

SOURCE = "source"  # the index level that names each row's source
BIAS = "bias"
COMBINED = ("auto", "bernoulli", "occupancy", "poisson", "negative_binomial", "lgcp")
_BIAS_NODES = 1000
_DEPARTURE_PRIOR = (6.0, 0.05)  # wide, so that a small survey can overrule many records
_LEAST_BEND_SD = 0.3


@dataclass(eq=False)
class Source:
    """One source's rows, without the columns that it lacks. `recipe` names only those it has."""

    label: str
    family: str
    rows: Rows
    y: Floats
    recipe: Recipe


def divided(recipe: Recipe, families: dict[str, str], rows: Rows, y: Floats) -> list[Source]:
    """The sources, in the order of `families`."""
    if SOURCE not in rows.table.index.names:
        raise InputError(
            f"With sources, X's index needs a level {SOURCE!r} that names each row's. Use "
            f"X.set_index([{SOURCE!r}, 'x', 'y'])."
        )
    labels = rows.table.index.get_level_values(SOURCE)
    for label in labels.unique():
        require_choice("source", label, families)
    if not y.any():
        raise InputError("No source has a presence: y is 0 in every row.")
    sources = []
    for label, family in families.items():
        if not (chosen := np.asarray(labels == label)).any():
            raise InputError(f"The source {label!r} has no rows. Leave it out of sources.")
        some = Rows(rows.table[chosen].dropna(axis="columns", how="all"))
        narrowed = _narrowed(recipe, some)
        # A survey that never found the species still says where it is scarce.
        seen = y[chosen] if family == "lgcp" or y[chosen].any() else np.ones(1)
        family = resolved_family(family, seen, False, narrowed.site is not None)
        require_choice(f"family of the source {label!r}", family, COMBINED)
        narrowed.link = (recipe.link or "cloglog") if family in ("bernoulli", "occupancy") else None
        sources.append(Source(label, family, some, y[chosen], narrowed))
    # What is known at background points describes places, and so the recorders' choice of them.
    of_places = {name for own in sources if own.family == "lgcp" for name in own.recipe.effort}
    for own in sources:
        if own.family != "lgcp":
            own.recipe.effort = [name for name in own.recipe.effort if name not in of_places]
    return sources


def _narrowed(recipe: Recipe, rows: Rows) -> Recipe:
    def has(name: str | None) -> bool:
        return name is not None and rows.has(name) and bool(pd.notna(rows.column(name)).any())

    return replace(
        recipe,
        offset=recipe.offset if has(recipe.offset) else None,
        site=recipe.site if has(recipe.site) else None,
        area=list(filter(has, recipe.area)),
        effort=[name for name in recipe.effort if name not in recipe.terms and has(name)],
        terms={n: t for n, t in recipe.terms.items() if not _column(t) or has(_column(t))},
    )


def _column(term: Term) -> str | None:
    return term.column if isinstance(term, IID) else None


def combined(recipe: Recipe, sources: list[Source], bias: bool) -> Problem:
    """`bias` says whether presence-only records may depart from the first source."""
    lead = sources[0]
    casual = [own for own in sources[1:] if own.family == "lgcp"]
    terms, sampling = dict(recipe.terms), [name for name in recipe.effort if name in recipe.terms]
    fields = fields_among(terms)
    if bias and casual and fields and not {*fields} & {*sampling}:
        most = min(field.max_nodes or _BIAS_NODES for field in fields.values())
        terms[BIAS] = Matern(max_nodes=min(most, _BIAS_NODES))
        sampling.append(BIAS)
    _require_own_names(recipe, sources, terms)
    blocks, effects = [], dict[str, Effect]()
    for own in sources:
        name = DETECTION if own is lead else f"{own.label}.{DETECTION}"
        block, detection = own.recipe.block(own.family, own.rows, own.y, name)
        effects |= detection
        block.terms = [FIXED, *(name for name in own.recipe.terms if name not in sampling)]
        block.terms += [
            name
            for name in sampling
            if (name in own.recipe.terms if _column(terms[name]) else own.family == "lgcp")
            and (name != BIAS or own is not lead)
        ]
        blocks.append(block)
    fixed = _shared_effects(recipe, lead, blocks)
    baseline = recipe.baseline(fixed, blocks[0])
    own_hyperparameters = []
    for own, block in zip(sources, blocks, strict=True):
        mine = {own.label: _own_effects(own, block, baseline, own is lead)}
        if bias and own in casual:
            mine[f"{own.label}.{BIAS}"] = _departures(own.label, fixed)
        mine = {name: effect for name, effect in mine.items() if effect.size}
        block.offset = block.offset + sum(effect.origin for effect in mine.values())
        block.terms += mine
        effects |= mine
        if parameter := block.family.parameter:
            name = f"{own.label}.{parameter}"
            own_hyperparameters.append(Hyperparameter.log_normal(name, recipe.size_prior))
    sampling += effects
    places = {}
    for name in list(terms):
        if not (using := [block for block in blocks if name in block.terms]):
            del terms[name]
            continue
        places[name] = _together(using)
        records = sum(block.records for block in using)
        effects[name] = terms[name].bind(name, places[name], 1.0, records)
    return Problem(
        lead.recipe.predicted(lead.family),
        blocks,
        baseline,
        terms,
        places,
        effects | {FIXED: fixed},
        own_hyperparameters,
        propagates=True,  # a small survey leaves η too vague for the Laplace approximation
        classic_cpo=False,
        sampling=sampling,
    )


def _require_own_names(recipe: Recipe, sources: list[Source], terms: dict[str, Term]) -> None:
    if clashes := [own.label for own in sources if own.label in (*terms, DETECTION, FIXED)]:
        raise InputError(f"The label {listing(clashes)} is also a term's name. Rename the source.")
    if named := set(formula_variables(recipe.formula or "1")).intersection(recipe.effort):
        raise InputError(
            f"{listing(named)} is effort, which each source fits for itself. Take it out of the "
            "formula, which all sources share."
        )


def _together(blocks: list[Block]) -> Rows:
    return Rows(pd.concat([block.rows.table for block in blocks], join="inner"))


def _shared_effects(recipe: Recipe, lead: Source, blocks: list[Block]) -> Fixed:
    rows = _together(blocks)
    shared = replace(recipe, effort=[], not_predictors=recipe.not_predictors + recipe.effort)
    # Where the species was found, against each source's own level, shows which responses bend.
    found = [np.minimum(block.y, 1.0) for block in blocks]
    shares = [(own.sum() + 0.5) / (len(own) + 1) for own in found]
    levels = np.repeat(np.log(shares) - np.log1p(-np.array(shares)), [*map(len, found)])
    weights = np.concatenate([np.maximum(block.trials, 1e-9) for block in blocks])
    data = Observations("bernoulli", np.concatenate(found), weights, levels)
    design = shared.design(rows, data)
    if isinstance(design, CurvedDesign):  # biased records must not rule out what a survey shows
        for curve in design.curves:
            del design.prior_sds[curve.column]
            bend = curve.names[0]
            design.prior_sds[bend] = max(design.prior_sds[bend], _LEAST_BEND_SD)
    for block in blocks:
        if block.visits:
            block.visits.require_steady(design.variables)
    return recipe.priors(lead.family).bind(design, rows, usual=usual_weights(data))


def _own_effects(source: Source, block: Block, baseline: float, leads: bool) -> Fixed:
    """Its intercept, unless it leads, and its effort, which repeat visits put in detection."""
    effort = [] if block.visits else source.recipe.effort
    design = Design(" + ".join(["1", *map(quoted, effort)])).fit(block.rows.table[effort])
    priors = replace(source.recipe.priors(source.family), intercept_sd=None)
    if block.visits:
        priors = replace(priors, level=np.sqrt(2) * OCCUPANCY_LEVEL_SD)
    own = priors.bind(design, block.rows)
    if leads:
        return replace(own, prior_root=own.prior_root[1:, 1:])
    return replace(own, origin=block.level - baseline)


def _departures(label: str, shared: Fixed) -> Fixed:
    sigma = Hyperparameter.sd(f"{label}.{BIAS}.sigma", _DEPARTURE_PRIOR, 0.5)
    reach = np.ones(len(shared.scales))
    if isinstance(shared.design, CurvedDesign):  # a shape departs no more than it could bend
        shapes = sum(len(curve.names) for curve in shared.design.curves)
        reach[-shapes:] = np.minimum(1 / np.diag(shared.prior_root)[-shapes:], 0.5)
    return replace(
        shared,
        scales=shared.scales / reach,
        prior_root=np.eye(len(reach)),
        hyperparameters=[sigma] * bool(len(reach)),
    )
