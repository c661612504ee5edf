"""Fitting the priors again and again, on three quarters of the sites, to try edges on the rest."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.data.survey import Sample, Survey
from sympatry.evaluate.folds import Folds, Validation
from sympatry.evaluate.metrics import Values
from sympatry.models.base import fitted
from sympatry.models.community.learning import ChildTrials, Trials
from sympatry.models.community.stack import Stack
from sympatry.models.pooling import pooled

_QUARTERS = 4


def run_trials(
    stack: Stack,
    survey: Survey,
    focal: Sequence[str],
    others: Sequence[str],
    partitions: int,
    paper: bool,
) -> Trials:
    """Held-out priors of the focal species, beside every species' priors at those places.

    A parent is fitted afresh in each partition if it has records at a focal species' sites, since
    it would otherwise have seen the test sites. The `paper` fits every parent once.
    """
    samples = {name: stack.sample(survey, name) for name in focal}
    points, positions = pooled(samples.values())
    refitted = [*focal, *([] if paper else _sharing_sites(survey, focal, others))]
    once = [*focal, *others] if paper else [name for name in others if name not in refitted]
    whole = fitted(stack, survey, once).suitability(points)
    rows = {name: row for row, name in enumerate([*focal, *others])}
    blocks, start = [], 0
    parts: dict[str, list[tuple[NDArray[np.intp], Values]]] = {name: [] for name in focal}
    for folds, fold in _partitions(list(samples.values()), partitions, survey.seed):
        held = folds.assign(points) == fold
        priors = fitted(stack, survey.without(folds, fold), refitted).suitability(points.take(held))
        block = [whole[name][held] if name in whole else priors[name] for name in rows]
        blocks.append(np.array(block, dtype=np.float32))
        column_of = np.cumsum(held) - 1
        for (name, sample), position in zip(samples.items(), positions, strict=True):
            for side in (sample.present, ~sample.present):
                columns = column_of[position[side & held[position]]]
                columns = columns[np.isfinite(priors[name][columns])]
                parts[name].append((start + columns, priors[name][columns]))
        start += int(held.sum())
    # A parent that has no model in some partition has no effect there.
    parents = np.nan_to_num(np.concatenate(blocks, axis=1), copy=False)
    return Trials(rows, parents, {name: _end_to_end(own) for name, own in parts.items()})


def _sharing_sites(survey: Survey, focal: Sequence[str], others: Sequence[str]) -> list[str]:
    """Those of the others with a record at any focal species' site; all, without coordinates."""
    used = survey.records.used[survey.allows(survey.points)]
    sites = pd.util.hash_pandas_object(used[["x", "y"]], index=False)
    sharing = set(used["species"][sites.isin(sites[used["species"].isin(focal)])])
    return [name for name in others if name in sharing]


def _partitions(samples: list[Sample], count: int, seed: int) -> Iterator[tuple[Folds, int]]:
    """Each quarter of a random deal in turn, so that all records are tested equally often."""
    seeds = np.random.SeedSequence(seed).generate_state(count)
    for number in range(count):
        if number % _QUARTERS == 0:
            folds = Validation("random", _QUARTERS).split(samples, int(seeds[number]))
        yield folds, number % _QUARTERS


def _end_to_end(parts: list[tuple[NDArray[np.intp], Values]]) -> ChildTrials:
    """Join each partition's presences and other places, which come in turn."""
    columns, values = zip(*parts, strict=True)
    edges = np.cumsum([0, *map(len, columns)])
    bounds = np.column_stack([edges[:-1:2], edges[1::2], edges[2::2]])
    return ChildTrials(np.concatenate(columns), np.concatenate(values), bounds)
