"""What a model of repeat visits reports: detection, and each site's chance of being occupied."""

from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sympatry.core.errors import InputError
from sympatry.core.tables import Tables
from sympatry.data.places import Visits
from sympatry.data.records.records import Records
from sympatry.data.records.visits import SITE
from sympatry.data.survey import Sample, Survey
from sympatry.formula import formula_variables
from sympatry.inla.visits import VISITED, visits_needed

_CURVE_STEPS, _MOST_CLASSES = 25, 30
_BOUNDS = ["mean", "lower", "upper"]


class OccupancyFit(Protocol):
    def detectability(self, X: pd.DataFrame) -> pd.DataFrame: ...
    def occupied(self, X: pd.DataFrame, y: ArrayLike) -> pd.DataFrame: ...
    def detection_columns(self) -> list[str]: ...


def representative(estimator: BaseEstimator | None) -> BaseEstimator:
    """The estimator itself, or the one that stands for its fits to each occasion."""
    return getattr(estimator, "representative", estimator)


def takes_visits(estimator: BaseEstimator | None) -> bool:
    """Whether it would fit occupancy to repeat visits."""
    return hasattr(estimator, "for_visits") and representative(estimator).family in (
        "auto",
        "occupancy",
    )


def fits_occupancy(estimator: BaseEstimator | None, records: Records) -> bool:
    return takes_visits(estimator) and (
        records.has_visits or representative(estimator).site is not None
    )


def maps_occupancy(fit: BaseEstimator) -> bool:
    return getattr(fit, "family_", None) == "occupancy"


def are_visits(fit: OccupancyFit, visits: Visits) -> bool:
    """An independent survey may have no sites, or none of the visits' columns."""
    has_sites = visits.repeated or visits.has(representative(fit).site)
    return has_sites and all(map(visits.has, fit.detection_columns()))


def require_clear_roles(estimator: BaseEstimator, survey: Survey) -> None:
    """A layer that is named in `detection` would otherwise leave the map unsaid."""
    core, layers = representative(estimator), survey.environment.layers
    if takes_visits(estimator) and core.detection and core.formula is None and layers is not None:
        for name in sorted({*formula_variables(core.detection)}.intersection(layers.names)):
            raise InputError(
                f"The layer {name!r} is in detection. Give a formula, to say whether it also bears "
                f'on occupancy: formula = ". + {name}" if so, and formula = "." if not.',
                key="formula",
            )


def with_sites(table: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    """The sample's table, with a first index level for the site of each visit."""
    if sample.sites is None:
        return table
    index = table.index
    levels, codes = [sample.sites, *index.levels], [np.arange(len(table)), *index.codes]
    names = [VISITED, *index.names]
    return table.set_axis(pd.MultiIndex(levels, codes, names=names, verify_integrity=False))


def visit_tables(fit: OccupancyFit, table: pd.DataFrame, sample: Sample, survey: Survey) -> Tables:
    """`table` holds the sample's rows as they were fitted."""
    sites = fit.occupied(table, sample.response)
    first = sample.points.take(sites.pop("first_visit").to_numpy())
    if sample.sites is not None:
        sites["site"] = survey.records.table[SITE].cat.categories[sites["site"]]
    if "time" in sites.index.names:
        sites.insert(1, "occasion", sites.index.get_level_values("time"))
    chances = fit.detectability(table)[_BOUNDS]
    middle = int(np.argsort(chances["mean"].to_numpy(), kind="stable")[len(table) // 2])
    usual, occupancy = chances.iloc[middle], sites["occupied"].mean()
    summary = {
        "sites": len(sites),
        "visits": len(table),
        "naive_occupancy": (sites["detections"] > 0).mean(),
        "occupancy": occupancy,
        "detection": usual["mean"],
        "lower": usual["lower"],
        "upper": usual["upper"],
        "visits_to_detect": visits_needed(usual["mean"]),
        "visits_at_most": visits_needed(usual["lower"]),
        "visits_for_absence": visits_needed(usual["mean"], sites["occupancy"].mean()),
    }
    curves = [_curve(fit, table, middle, name) for name in fit.detection_columns()]
    return {
        "detection": pd.DataFrame([summary]),
        "detection_curves": pd.concat([pd.DataFrame(), *curves], ignore_index=True),
        "site_occupancy": sites.reset_index(drop=True).assign(x=first.x, y=first.y),
    }


def _curve(fit: OccupancyFit, table: pd.DataFrame, usual: int, name: str) -> pd.DataFrame:
    """Detection as one column varies, with the others as on the usual visit."""
    column = table[name]
    if pd.api.types.is_numeric_dtype(column):
        steps = np.unique(np.quantile(column, np.linspace(0, 1, _CURVE_STEPS), method="nearest"))
        along = {"value": steps, "category": ""}
    else:
        steps = np.sort(column.astype(object).value_counts().index[:_MOST_CLASSES].to_numpy())
        along = {"value": np.nan, "category": steps}
    visits = table.iloc[np.full(len(steps), usual)].assign(**{name: steps})
    found = fit.detectability(visits)[_BOUNDS].rename(columns={"mean": "detection"})
    return found.reset_index(drop=True).assign(column=name, **along)
