"""A sample as the table that an estimator is fitted to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sympatry.data.places import Predictor
from sympatry.data.screening import Screening
from sympatry.data.survey import Sample
from sympatry.models.repeat_visits import with_sites


def training_rows(
    sample: Sample, predictors: Sequence[Predictor], auxiliary: list[str], screening: Screening
) -> tuple[Sample, pd.DataFrame]:
    """The sample less its outliers and incomplete rows, and its table."""
    usable, table = sample.points.table([*predictors, *auxiliary])
    typical = screening.typical_rows(table.drop(columns=auxiliary) if auxiliary else table)
    if not (usable.all() and typical.all()):
        sample, table = sample.take(np.flatnonzero(usable)[typical]), table[typical]
    table, layers = with_sites(_with_cells(table, sample), sample), sample.points.environment.layers
    return sample, table if layers is None else layers.coded(table)


def _with_cells(table: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    """The sample's table, with a first index level `cell` if no cell holds two of its records.

    It tells an estimator that presence-only records stand for occupied cells. Where the layers
    change with time, a cell is another in each year.
    """
    points = sample.points
    if sample.kind != "presence" or (layers := points.environment.layers) is None:
        return table
    rows, columns = layers.grid.cell_of(points.x, points.y)
    cells = rows.astype(np.int64) * layers.grid.width + columns
    if len(layers.times) and points.time is not None:
        cells += pd.factorize(np.floor(points.time))[0] * layers.grid.width * layers.grid.height
    # A record that a bootstrap drew twice is still one record.
    if len(np.unique(cells[sample.present])) < len(np.unique(points.ids[sample.present])):
        return table
    index = table.index
    levels, codes = [cells, *index.levels], [np.arange(len(cells)), *index.codes]
    names = ["cell", *index.names]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names, verify_integrity=False))
