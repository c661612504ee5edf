"""Places that suit a species regionally but not locally, and what they lack."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.map_kinds import MapName
from sympatry.data.places import Places, Predictor, name_of
from sympatry.data.survey import Sample
from sympatry.evaluate.metrics import MAXSSS, Values
from sympatry.maps.projection import Maps
from sympatry.maps.ranges import in_range
from sympatry.models.chain.upper import LevelModel
from sympatry.models.explain import predict_altered

OUTSIDE, LACKING, SUITABLE = 0, 1, 2
_BATCH = 2**17


def typical_presence(predictors: Sequence[Predictor], sample: Sample) -> dict[str, float | str]:
    """Each predictor's median, or commonest class, where the species was found."""
    complete, table = sample.points.table(predictors)
    found = table[sample.present[complete]] if sample.has_absences else table
    return {str(name): _typical(column) for name, column in found.items()}


def limiting_maps(chain: LevelModel, places: Places, skip: Collection[str]) -> Maps:
    """The kinds "opportunity" and "limiting", for a calibrated level with a level above it.

    The limiting predictor is the one that would raise suitability most if it alone were as it is
    at a typical presence (Elith, Kearney & Phillips 2010). Its code is its place among the
    model's predictors.
    """
    if not hasattr(chain, "typical_") or {"opportunity", "limiting"} <= set(skip):
        return {}
    (species,), (upper,) = chain.species_, chain.above_
    if species not in chain.thresholds_ or species not in upper.chain.thresholds_:
        return {}
    values = chain.suitability(places)[species]
    local = in_range(values, chain.thresholds_[species][MAXSSS])
    above = np.asarray(places.values([upper])[upper.name])
    regional = in_range(above, upper.chain.thresholds_[species][MAXSSS])
    status = np.where(local == 0, np.where(regional == 1, LACKING, OUTSIDE), local * SUITABLE)
    maps = {(species, "opportunity"): status.astype(np.float32)}
    if "limiting" not in skip:
        kind = MapName.of("limiting", codes=[*map(name_of, chain.used_predictors())])
        maps[species, kind] = codes = np.full(len(places), np.nan, dtype=np.float32)
        lacking = np.flatnonzero(status == LACKING)
        for start in range(0, len(lacking), _BATCH):
            rows = lacking[start : start + _BATCH]
            codes[rows] = _most_limiting(chain, places, rows, values[rows])
    return maps


def _most_limiting(
    chain: LevelModel, places: Places, rows: NDArray[np.intp], now: Values
) -> Values:
    predictors, inner = chain.used_predictors(), chain.model_.model_
    table = pd.DataFrame({name: own[rows] for name, own in places.values(predictors).items()})
    best, codes = now.astype(np.float64), np.full(len(rows), np.nan)
    for code, key in enumerate(predictors):
        if key is not chain.above_[0]:
            name = name_of(key)
            dtype = "category" if table[name].dtype == "category" else float
            mended = table.assign(**{name: pd.Series(chain.typical_[name], table.index, dtype)})
            then = predict_altered(inner, places, mended, rows)
            # The margin keeps rounding from naming a predictor that the model ignores.
            better = then > best * (1 + 1e-4)
            best[better], codes[better] = then[better], code
    return codes


def _typical(column: pd.Series) -> float | str:
    classes = isinstance(column.dtype, pd.CategoricalDtype)
    return column.mode().iloc[0] if classes else column.median()
