"""What `run.json` holds: the settings as they were applied, versions, checksums and times."""

import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sympatry import __version__
from sympatry.core.files import shown_from
from sympatry.data.places import PRESENT, Environment, layer_names_of
from sympatry.data.rasters.layer_names import match
from sympatry.study.config.data_sections import FilterSection
from sympatry.study.context import Context
from sympatry.study.execution.plan import Plan

_FILTERS = set(FilterSection.model_fields)
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "rasterio")


def run_facts(
    plan: Plan, seconds: dict[str, float], checksum: Callable[[Path], str]
) -> dict[str, object]:
    inputs, context, study, survey = (
        plan.inputs,
        plan.context,
        plan.inputs.study,
        plan.context.survey,
    )
    files = [path for origin in inputs.reader.origins.values() for path in origin.files]
    times = survey.points.time if survey else None
    return {
        **study.report.model_dump(),
        "seed": study.seed,
        "crs": survey.records.crs.to_wkt() if survey and survey.records.crs else None,
        "response": survey and survey.records.kind,
        "validation": {"method": context.validation_method, "folds": inputs.folds},
        "records": study.records and study.records.model_dump(include=_FILTERS, exclude_none=True),
        "uncertainty": plan.uncertainty,
        "background": study.background.model_dump(exclude_none=True),
        "screening": study.screening.model_dump(exclude_none=True),
        "years": None if times is None else [int(np.nanmin(times)), int(np.nanmax(times))],
        "models": {
            name: settings.model_dump(exclude_none=True) for name, settings in study.models.items()
        },
        "variants": {name: list(variants) for name, variants in context.models.items()},
        "analyses": {
            name: settings.model_dump(exclude_none=True)
            for name, settings in study.analyses().items()
        },
        "scenarios": [
            name
            for scenario, members in context.scenarios.items()
            for name in dict.fromkeys([scenario, *members])
            if name != PRESENT
        ],
        "elsewhere": [
            name
            for scenario in filter(context.is_elsewhere, context.scenarios)
            for name in context.views(scenario)
        ],
        "range": study.range.model_dump(exclude_none=True),
        "threshold": context.questions.rule.name,
        "dispersal": {
            name: {"km": own.km, "barriers": own.barriers is not None, "after": own.after}
            for name, own in context.questions.dispersals.items()
        },
        "elevation_units": (layer := context.questions.elevation)
        and layer.legend(layer.names[0]).units,
        "test": (test := context.test)
        and {"response": test.survey.records.kind, "scenario": test.survey.environment.scenario},
        "frozen": _frozen_predictors(context),
        "versions": {"sympatry": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        "inputs": {
            shown_from(inputs.file.folder.resolve(), path): checksum(path) for path in files
        },
        "timings": seconds,
    }


def _frozen_predictors(context: Context) -> dict[str, dict[str, list[str]]]:
    """By model, those that each scenario holds at their present values, in all its members."""
    changed: dict[str, list[str]] = {}
    for scenario, members in context.scenarios.items():
        if scenario != PRESENT:
            present = context.scenarios[PRESENT][PRESENT]
            changed |= {name: _changed(present, own) for name, own in members.items()}
            changed[scenario] = [layer for name in members for layer in changed[name]]
    frozen = {}
    for label, model in context.variants.items() if changed else ():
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
