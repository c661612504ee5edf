"""What a run would take."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sympatry.data.survey import Survey
from sympatry.models.needs import Needs
from sympatry.study.execution.plan import uncertainty_method
from sympatry.study.inputs import Inputs

# Measured on one core by benchmarks/wide_studies.py and growth.py, which print both figures.
# A fit is that of a default MaxEnt, to a table of 10,000 rows and 8 predictors.
START_SECONDS = 2.3
SECONDS_PER_FIT = 0.03
SECONDS_PER_EXPLANATION = 0.15
SECONDS_PER_ACCOUNT, MOST_SECONDS_OF_ACCOUNTS = 0.5, 2.5  # those of many species are brief
SECONDS_PER_MAP = 0.05
SECONDS_PER_MILLION_CELLS = 0.13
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
    context, analyses = inputs.context, inputs.study.analyses()
    seconds = sum(analyses[name].seconds(tasks) for name, tasks in inputs.analyses.items())
    if (survey := context.survey) is None:
        return Estimate(seconds, WORKER_BYTES, 2e6)
    refits = {"folds": inputs.folds, "bootstrap": inputs.study.uncertainty.replicates}
    spread = refits.get(method := uncertainty_method(inputs), 0)
    fits = 1 + inputs.folds + spread * (method == "bootstrap")
    dates = sum(len(members) + (len(members) > 1) for members in context.scenarios.values())
    width = max(len(survey.predictors), 5) / 8
    seconds += min(SECONDS_PER_ACCOUNT * len(context.species), MOST_SECONDS_OF_ACCOUNTS)
    disk = 2e6
    for entry, groups in inputs.groups.items():
        species, variants = sum(map(len, groups)), context.models[entry]
        needs = max((model.needs() for model in variants.values()), key=lambda own: own.cost)
        seconds += species * fits * SECONDS_PER_FIT * _work(needs, survey, width)
        seconds += species * len(variants) * SECONDS_PER_EXPLANATION * width
        # Dispersal and totals each go over the cells again.
        passes = 1 + 0.45 * spread + bool(context.questions.dispersals) + 8 * bool(context.census)
        per_million = SECONDS_PER_MILLION_CELLS * (width + needs.overhead) * passes
        for grid, names in context.grids(entry).items():
            maps = species * len(names) * dates
            cells = grid.width * grid.height * maps
            seconds += maps * SECONDS_PER_MAP + cells / 1e6 * per_million
            disk += cells * (BYTES_PER_CELL + 2 * bool(spread))
        disk += species * len(variants) * 100e3
    memory = WORKER_BYTES + BYTES_PER_SPECIES * len(context.species)
    memory += BYTES_PER_PREDICTOR * len(survey.predictors)
    memory += 3 * len(survey.records.table) * (40 + 8 * len(survey.predictors))
    return Estimate(seconds, memory, disk)


def _work(needs: Needs, survey: Survey, width: float) -> float:
    """Of one species' fit, in fits of MaxEnt."""
    sources = [own.records for own in survey.sources.values() or [survey]]
    records = sum(len(own.used) / max(len(own.species), 1) for own in sources)
    rows = records + survey.background.size * sum(own.kind == "presence" for own in sources)
    columns, times = survey.points.values(survey.predictors).values(), survey.points.time
    classes = sum(len(own.categories) for own in columns if isinstance(own, pd.Categorical))
    load = max(records / 2000, 1) ** needs.growth * max(width + (classes - 5) / 16, 1) ** 0.5
    if needs.by_occasion and times is not None and len(np.unique(np.floor(times))) > 1:
        load *= 4.5
    load *= len(sources) ** 3  # each has a field, and each fold is also fitted without each
    return needs.cost * max(rows / 10_000, 0.5) * width + needs.overhead * load
