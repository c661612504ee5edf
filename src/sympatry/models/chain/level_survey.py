"""What a level learns from: its own records and background, on its own grid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from sympatry.core.errors import InputError, listing, require_choice
from sympatry.core.geo import reproject, same_crs
from sympatry.data.background import Background
from sympatry.data.formats.vectors import reprojected
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Points
from sympatry.data.records.records import Records, losses
from sympatry.data.survey import Survey
from sympatry.models.base import MIN_RECORDS
from sympatry.models.chain.level import Level
from sympatry.models.chain.level_grid import LevelEnvironment, own_grid, source_of
from sympatry.models.chain.upper import Footprint
from sympatry.models.scales.predictors import require_derivable

_TRIAL_POINTS = 2000
_MOST_OUTSIDE = 0.005  # share of a level's cells that may lie beyond the upper level's grid
_MOST_UNSERVED = 0.1  # and that may lack its data, as along a coast


def level_survey(level: Level, survey: Survey, each_year: bool) -> Survey:
    """Cleaned against the raw layers that its predictors start from. Nothing is withheld yet."""
    if level.layers is not None:
        require_choice("set of layers", level.layers, survey.environment.sources)
    source = source_of(level, survey.environment)
    environment = LevelEnvironment.under(survey.environment, source, own_grid(level, source))
    assert environment.layers is not None
    settled, scales = level.columns(environment.layers)
    if not settled and not scales:
        raise InputError("it has no predictors.")
    require_derivable(level.derived, environment.layers)
    environment = replace(environment, layers=environment.layers.select(inputs_of(level, source)))
    assert environment.layers is not None
    records = _own_records(level, survey).filter(
        start=level.start,
        end=level.end,
        months=level.months,
        max_precision_m=level.max_precision_m,
        where=level.where,
    )
    cleaned = records.on_layers(environment.layers, level.one_per_cell, each_year)
    if level.thin_km:
        cleaned = cleaned.thin(level.thin_km, survey.seed)
    background = _background(level, survey, cleaned)
    return Survey(
        cleaned, records, environment, tuple(settled), background, survey.seed, survey.other_records
    )


def require_usable(survey: Survey, species: Sequence[str]) -> None:
    """Refuse a level that leaves none of these species enough records."""
    table = survey.records.table
    own = table[table["species"].isin(species)]
    used = own.loc[own["reason"] == "", "species"].value_counts()
    if len(used) and used.max() >= MIN_RECORDS:
        return
    lost = "; ".join(losses(own))
    raise InputError(
        f"it is left with {used.sum()} of the {len(own):,} records of {listing(species, 3)}, and "
        f"a model needs {MIN_RECORDS}."
        + (f" Left out: {lost}. Loosen its filters, or give it coarser cells." if lost else "")
    )


def require_nested(lower: Survey, upper: Survey, upper_name: str) -> None:
    """Refuse a level that is coarser than the one above it, or that reaches beyond it."""
    below, above = lower.environment, upper.environment
    assert isinstance(below, LevelEnvironment) and isinstance(above, LevelEnvironment)
    assert below.layers is not None and above.layers is not None
    opening = f"it is not nested in {upper_name!r}:"
    if below.grid.cell_km > 1.05 * above.grid.cell_km:
        raise InputError(
            f"{opening} its cells are {below.grid.cell_km:.3g} km, and those above it only "
            f"{above.grid.cell_km:.3g} km. List the levels from coarse to fine, or set cell_size."
        )
    x, y = below.layers.random_points(_TRIAL_POINTS, seed=0)
    static = replace(above, layers=above.layers.latest(), others={}, centres=[])
    footprint = Footprint.of(Points(x, y, below.grid.crs, below), static)
    outside = np.mean(footprint.weights.sum(axis=0) == 0)
    served = footprint.centres.table(above.layers.names)[0]
    unserved = np.isnan(footprint.blend(np.where(served, 1.0, np.nan))).mean()
    if outside > _MOST_OUTSIDE or unserved > _MOST_UNSERVED:
        raise InputError(
            f"{opening} about {unserved:.0%} of its cells lie where that level has no data. It is "
            f"on {below.grid}, and {upper_name!r} on {above.grid}. Narrow its extent, or give the "
            "upper level wider layers."
        )


def inputs_of(level: Level, layers: Layers) -> list[str]:
    """The raw layers that a level's predictors start from."""
    settled, scales = level.columns(layers)
    names = [key if isinstance(key, str) else key.input for key in (*settled, *scales)]
    return layers.select(names).names


def _own_records(level: Level, survey: Survey) -> Records:
    """The level's records, with every species of the study under the study's spelling."""
    if level.records is None:
        return survey.raw_records
    require_choice("set of records", level.records, survey.other_records)
    return survey.other_records[level.records].spelt_as(survey.raw_records.species)


def _background(level: Level, survey: Survey, records: Records) -> Background:
    rule, theirs = survey.background, survey.records.crs
    method = level.background or rule.method
    within, points = rule.within, rule.points
    if within is not None and not same_crs(theirs, records.crs):
        within = shapely.union_all(reprojected(np.array([within]), theirs, records.crs, "within"))
    if points is not None:
        x, y = reproject(points["x"], points["y"], theirs, records.crs)
        points = points.assign(x=x, y=y)
    alone = records.used["species"].nunique() == 1
    if records.kind == "presence" and method == "target-group" and alone:
        raise InputError(
            "a target-group background is made of other species' records, and it has those of "
            'one species only. Loosen its filters, or give it background = "random".'
        )
    bias = rule.bias if method == "random" else None
    return replace(rule, method=method, bias=bias, within=within, points=points)
