"""The places that several species' samples share, so that a model is asked at each only once."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.data.places import Points
from sympatry.data.survey import Sample


def pooled(samples: Iterable[Sample]) -> tuple[Points, list[NDArray[np.intp]]]:
    """The distinct places of samples that share a background or sites, and each row's place."""
    known = pd.Index([], dtype=np.uint64)
    fresh: list[Points] = []
    positions = []
    for sample in samples:
        keys = _identities(sample.points)
        first = np.flatnonzero(~keys.duplicated() & (known.get_indexer(keys) < 0))
        if len(first) or not fresh:
            known = known.append(keys[first])
            fresh.append(sample.points.take(first))
        positions.append(known.get_indexer(keys))
    if len(fresh := [points for points in fresh if len(points)] or fresh) == 1:
        return fresh[0], positions  # and so shares what has been read there
    x, y, ids = (np.concatenate([getattr(p, name) for p in fresh]) for name in ("x", "y", "ids"))
    time = np.concatenate([np.full(len(p), np.nan) if p.time is None else p.time for p in fresh])
    columns = pd.concat([points.columns for points in fresh], ignore_index=True)
    return Points(x, y, fresh[0].crs, fresh[0].environment, time, columns, ids), positions


def _identities(points: Points) -> pd.Index:
    """Equal for points at which any model must predict the same."""
    parts = [points.columns.reset_index(drop=True), pd.Series(points.sites)]
    if points.time is not None:
        parts.append(pd.Series(points.time))
    return pd.Index(pd.util.hash_pandas_object(pd.concat(parts, axis=1), index=False))
