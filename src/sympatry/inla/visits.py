"""Repeat visits: which rows are one site's, and what a fit then says of detection."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from sympatry.core.errors import InputError
from sympatry.core.families import FAMILIES
from sympatry.core.geo import Floats, Ints
from sympatry.inla.inference.posterior import Posterior
from sympatry.inla.latent.field import Field
from sympatry.inla.latent.terms import AR1, Term, fields_among
from sympatry.inla.observations.predictions import summarise
from sympatry.inla.observations.quadrature import tiers
from sympatry.inla.places import Rows

VISITED = "visited_site"  # the index level in which a model hands over the records' sites
SURE = 0.95
# Of a field's σ²: the most by which an exponential correlation falls below a Matérn's of one range.
_GRAIN = 0.125
_MOST_GRAIN = 0.75  # of η's variance, since dense sites leave less of any field unseen


def sites_of(rows: Rows, column: str, terms: dict[str, Term]) -> tuple[Ints, Ints]:
    """Each visit's site, and each site's first visit. On another occasion, a site is another."""
    site = pd.factorize(rows.column(column))[0]
    if (site < 0).any():
        raise InputError(
            f"The site {column!r} is missing in row {site.argmin()} (counted from 0). Fill it in."
        )
    site = pd.factorize(site + len(rows) * _occasions(rows, terms))[0]
    return site, np.unique(site, return_index=True)[1]


def _occasions(rows: Rows, terms: dict[str, Term]) -> Ints:
    which = np.zeros(len(rows), np.int64)
    if "time" not in rows.table.index.names:
        return which
    if (known := rows.table.index.get_level_values("time").notna()).any():
        rule = next((field.time for field in fields_among(terms).values() if field.time), AR1())
        which[known] = rule.occasions(rows.take(known)).of(rows.take(known))[1]
    if which.any() and not known.all():
        raise InputError(
            f"The visits fall in several occasions, and {(~known).sum():,} have no date to say "
            "which. Fill in their years, or leave them out."
        )
    return which


def require_repeats(site: Ints) -> None:
    if site.max() + 1 == len(site):
        raise InputError(
            "No site was visited twice on one occasion, so a missed species cannot be told from an "
            "absent one. Check the column of sites, or leave it out to map detection on one visit."
        )


def with_grain(
    found: dict[str, Floats], posterior: Posterior, terms: list[str]
) -> dict[str, Floats]:
    """Predictions whose bounds allow for a field that is rougher than the Matérn.

    Visits cannot show how occupancy differs between neighbouring sites, since each site is one yes
    or no. The mean already averages over such differences, but one site's bounds must admit them.
    """
    layout, grain = posterior.layout, 0.0
    for name in terms:
        if isinstance(field := layout.effects[name], Field) and field.by is None:
            log_sigma = posterior.thetas[:, layout.thetas[name].start + 1]
            grain += _GRAIN * float(posterior.weights @ np.exp(2 * log_sigma))
    variance = found["link_sd"] ** 2
    sd = np.sqrt(variance + np.minimum(grain, _MOST_GRAIN * variance))
    wider = summarise([(posterior.family, 0.0, found["link_mean"], sd)], only_mean=False)
    return wider | {"mean": found["mean"]}


def chance_occupied(
    link: str, eta: Floats, sd: Floats, odds: Floats, site: Ints, detected: NDArray[np.bool_]
) -> Floats:
    """Each site's chance of being occupied given its visits, whose log `odds` of detection are
    given. η's mean and sd are the posterior's, which has seen these visits already."""
    missed, out = np.bincount(site, log_expit(-odds)), np.empty(len(eta))
    for some, nodes, weights in tiers(sd):
        at = eta[some] + nodes[:, None] * sd[some]
        yes, no = (FAMILIES[link].log_likelihood(at, np.full(1, y)) for y in (1.0, 0.0))
        out[some] = weights @ expit(yes + missed[some] - no)
    return np.where(np.bincount(site, detected) > 0, 1.0, out)


def visits_needed(detection: float, occupancy: float | None = None) -> int:
    """How many visits find the species at 95% of occupied sites. With an `occupancy`, how many
    blank visits leave such a site 95% sure to be empty."""
    risk = 1 - SURE
    if occupancy is not None:
        risk *= (1 - occupancy) / (SURE * occupancy)
    return max(int(np.ceil(np.log(risk) / np.log1p(-min(detection, 1 - 1e-12)))), 0)
