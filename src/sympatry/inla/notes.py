"""What a reader of a fit's results should know."""

import numpy as np

from sympatry.glm.curves import SHAPE
from sympatry.glm.solver import aliased_columns, aliasing_notes
from sympatry.inla.inference.fitting import Problem, Result
from sympatry.inla.inference.summaries import fixed_of
from sympatry.inla.latent.field import Field

_FEW_REPEATS = 10


def _on_sources(problem: Problem) -> list[str]:
    found = []
    for block in problem.blocks:
        if block.visits and block.y.any():
            twice = int((np.bincount(block.visits.site, block.visits.detected) > 1).sum())
            if twice < _FEW_REPEATS:
                found.append(
                    f"Few sites ({twice}) had the species on two visits, so detection is poorly "
                    "known, and the level of occupancy rests partly on its prior."
                )
    if len(problem.blocks) > 1 and all(block.rows.has_places for block in problem.blocks):
        lead, *others = (
            own.rows.points()[own.y > 0 if own.records < len(own.y) else slice(None)]
            for own in problem.blocks
        )
        low, high = lead.min(axis=0), lead.max(axis=0)
        if not all(((low <= own) & (own <= high)).all(axis=1).any() for own in others):
            found.append(
                "A source has no record within the extent of the first, so neither checks the "
                "other. They share their responses to the predictors, but where the first source "
                "never went, the level of the map is extrapolated."
            )
    return found


def notes_on(problem: Problem, result: Result) -> list[str]:
    design = fixed_of(result.posterior).design
    straight = [name for name in design.columns if not SHAPE.fullmatch(name)]
    tables = [own.rows.table.iloc[:: len(own.y) // 20_000 + 1] for own in problem.blocks]
    matrix = np.vstack([design.matrix(table) for table in tables])
    found = aliasing_notes(aliased_columns(matrix[:, : len(straight)], straight))
    if all(np.ptp(block.y) == 0 for block in problem.blocks):
        found.append("The response never varies, so the effects only repeat their priors.")
    found += _on_sources(problem)
    robust, classic = result.log_cpo
    if (unstable := int((robust - classic > 1).sum())) and (robust - classic).mean() > 0.005:
        found.append(
            f"R-INLA's kind of CPO is unstable in {unstable:,} rows, which inflates lcpo. "
            "Compare models by lcpo_robust."
        )
    for name, effect in result.posterior.effects.items():
        if not isinstance(effect, Field) or name in problem.sampling:
            continue
        edge = effect.mesh.edge_at(problem.places[name].points())
        fitted, _, lower, upper = result.hyperparameters[f"{name}.range"].summary
        if upper > 20 * lower:
            found.append(f"The data say little about the range of {name!r}: read its interval.")
        elif fitted < 2.5 * edge:
            found.append(
                f"The mesh of {name!r} has edges of about {edge:.3g}, too coarse to measure its "
                f"range of {fitted:.3g} well. Raise max_nodes, or give a finer mesh."
            )
        if effect.occasions is not None and effect.layers == 1:
            found.append(f"{name!r} has only one occasion, so rho only repeats its prior.")
        elif effect.occasions is not None and effect.occasions.step != 1:
            step = effect.occasions.step
            found.append(f"The rho of {name!r} is the correlation over a time of {step:g}.")
    return found
