"""The predictors that each scenario holds at their present values."""

from sympatry.data.places import PRESENT, Environment, layer_names_of
from sympatry.data.rasters.layer_names import match
from sympatry.study.context import Context


def frozen_predictors(context: Context) -> dict[str, dict[str, list[str]]]:
    """By model and scenario. A scenario of several climate models changes what any of them does."""
    changed: dict[str, list[str]] = {}
    for scenario, members in context.scenarios.items():
        if scenario != PRESENT:
            present = context.scenarios[PRESENT][PRESENT]
            changed |= {name: _changed(present, own) for name, own in members.items()}
            changed[scenario] = [layer for name in members for layer in changed[name]]
    frozen = {}
    for variants in context.models.values() if changed else ():
        for label, model in variants.items():
            sample = model.sample(context.require_survey(), context.species[0])
            sources = {name: layer_names_of(forms[0]) for name, forms in sample.candidates.items()}
            frozen[label] = {
                scenario: [
                    name for name, own in sources.items() if not any(match(n, layers) for n in own)
                ]
                for scenario, layers in changed.items()
            }
    return frozen


def _changed(present: Environment, scenario: Environment) -> list[str]:
    pairs = [(present.layers, scenario.layers)]
    pairs += [(layers, scenario.sources[name]) for name, layers in present.sources.items()]
    return [
        name
        for now, then in pairs
        if now is not None and then is not None
        for name in then.changed_from(now, dated=scenario.time != present.time)
    ]
