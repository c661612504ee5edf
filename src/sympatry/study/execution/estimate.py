"""What a run would take."""

from dataclasses import dataclass

import numpy as np

from sympatry.study.execution.plan import uncertainty_method
from sympatry.study.inputs import Inputs

# Measured on one core by benchmarks/wide_studies.py, which prints the estimates beside the truth.
# A fit is that of a default MaxEnt, and a table has 10,000 rows and 8 predictors.
START_SECONDS = 3.5
SECONDS_PER_FIT = 0.03
SECONDS_PER_EXPLANATION = 0.25
SECONDS_PER_ACCOUNT, MOST_SECONDS_OF_ACCOUNTS = 0.6, 4.0  # those of many species are brief
SECONDS_PER_MAP = 0.05
SECONDS_PER_MILLION_CELLS = 0.1
BYTES_PER_CELL = 4
WORKER_BYTES = 550e6
BYTES_PER_PREDICTOR = 1.5e6
BYTES_PER_SPECIES = 600e3


@dataclass(frozen=True)
class Estimate:
    work_seconds: float
    bytes_per_core: float
    disk_bytes: float

    def seconds(self, cores: int) -> float:
        return START_SECONDS + self.work_seconds / cores


def estimated(inputs: Inputs) -> Estimate:
    context, survey = inputs.context, inputs.context.require_survey()
    refits = {"folds": inputs.folds, "bootstrap": inputs.study.uncertainty.replicates}
    spread = refits.get(method := uncertainty_method(inputs), 0)
    fits = 1 + inputs.folds + spread * (method == "bootstrap")
    dates = sum(len(members) + (len(members) > 1) for members in context.scenarios.values())
    rows = len(survey.records.used) / max(len(survey.records.species), 1)
    rows += survey.background.size * (survey.records.kind == "presence")
    width = (max(len(survey.predictors), 5) / 8) ** 1.1
    tables, times = max(rows / 10_000, 0.5) * width, survey.points.time
    occasions = 1 if times is None else len(np.unique(np.floor(times)))
    seconds = min(SECONDS_PER_ACCOUNT * len(context.species), MOST_SECONDS_OF_ACCOUNTS)
    disk = 0.0
    for entry, groups in inputs.groups.items():
        species, variants = sum(map(len, groups)), context.models[entry]
        needs = max((model.needs() for model in variants.values()), key=lambda own: own.cost)
        load = max(tables, 1) ** 0.5 * (occasions**0.35 if needs.by_occasion else 1)
        seconds += species * fits * SECONDS_PER_FIT * (needs.cost * tables + needs.overhead * load)
        seconds += species * len(variants) * SECONDS_PER_EXPLANATION * width
        per_million = SECONDS_PER_MILLION_CELLS * (width + needs.overhead) * (1 + 0.2 * spread)
        for grid, names in context.grids(entry).items():
            maps = species * len(names) * dates
            cells = grid.width * grid.height * maps
            seconds += maps * SECONDS_PER_MAP + cells / 1e6 * per_million
            disk += cells * (BYTES_PER_CELL + 2 * bool(spread))
        disk += species * len(variants) * 100e3
    memory = WORKER_BYTES + BYTES_PER_SPECIES * len(context.species)
    memory += BYTES_PER_PREDICTOR * len(survey.predictors)
    memory += 3 * len(survey.records.table) * (40 + 8 * len(survey.predictors))
    return Estimate(seconds, memory, disk + 2e6)
