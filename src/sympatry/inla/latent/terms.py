"""The random terms that a user can ask for, and how each is set up on the training data."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from sympatry.core.errors import InputError, require_choice, require_positive
from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.inla.latent.effects import Clusters, Curve, Groups
from sympatry.inla.latent.field import Field, Multiplier, Occasions, start_of_step
from sympatry.inla.latent.priors import Hyperparameter, Tail
from sympatry.inla.latent.vector import DETECTION, FIXED
from sympatry.inla.mesh.mesh import EDGE_SHARE, MARGIN_SHARE, Mesh
from sympatry.inla.mesh.triangulate import MAX_NODES
from sympatry.inla.places import Rows, extent, local_axes, local_extent, thinned

MAX_OCCASIONS = 500
# A default mesh aims for this many edges to a range, and is rebuilt if it has fewer than the least.
_EDGES_PER_RANGE, _LEAST_EDGES_PER_RANGE = 6.0, 4.0
_FIRST_NODES = 1500
_DATES_APART = 0.08  # times closer than about a month are dates, not occasions


@storable("inla.AR1")
@dataclass(frozen=True)
class AR1:
    """First-order autoregression over the index level `time`, whose gaps may be uneven.

    `rho_prior=(0, 0.9)` says P(ρ > 0) = 0.9. ρ is the correlation over one `step`, by default the
    shortest gap between occasions. Dates, as decimal years, are pooled by step (by default, year).
    """

    rho_prior: Tail = (0.0, 0.9)
    step: float | None = None

    def occasions(self, rows: Rows) -> Occasions:
        if (given := rows.times()) is None:
            raise InputError(
                "AR1 needs times: X's index must have a level named time. "
                "Use X.set_index(['x', 'y', 'time'])."
            )
        times = np.unique(given)
        shortest = float(np.diff(times).min()) if len(times) > 1 else 1.0
        step = self.step
        if pooled := shortest < (_DATES_APART if step is None else 0.99 * step):
            step = step or 1.0
            times = np.unique(start_of_step(times, step))
        if len(times) > MAX_OCCASIONS:
            raise InputError(
                f"There are {len(times):,} occasions, and the limit is {MAX_OCCASIONS}. "
                "Pool them with a longer step, as in AR1(step=5)."
            )
        return Occasions(times, step or shortest, pooled)


@storable("inla.Matern", upgrades=[added(by=None)])
@dataclass(frozen=True)
class Matern:
    """A Matérn field of smoothness 1, which changes over occasions if `time` is an AR1.

    `range_prior=(20, 0.05)` says P(range < 20) = 0.05, and `sigma_prior=(2, 0.05)` says
    P(σ > 2) = 0.05. With no `mesh`, one is built with edges of `max_edge`; with neither, it is
    refined to the fitted range, up to `max_nodes`. With `by`, it multiplies that column, so that
    the column's effect varies over space; σ is then per sd of the column.
    """

    mesh: Mesh | None = None
    range_prior: Tail | None = None
    sigma_prior: Tail | None = None
    time: AR1 | None = None
    max_edge: float | None = None
    max_nodes: int | None = None
    by: str | None = None

    def check(self, name: str) -> None:
        if not isinstance(self.mesh, Mesh | None) or not isinstance(self.time, AR1 | None):
            raise InputError(f"In the term {name!r}, mesh must be a Mesh, and time an AR1.")
        if not isinstance(self.by, str | None):
            raise InputError(f"In the term {name!r}, by must be the name of one column.")
        sizes = {"max_edge": self.max_edge, "max_nodes": self.max_nodes}
        for setting, value in (sizes | {"step": self.time and self.time.step}).items():
            if value is not None:
                require_positive(f"The {setting} of {name!r}", value)
        if sum(each is not None for each in (self.mesh, *sizes.values())) > 1:
            raise InputError(f"Give the term {name!r} only one of mesh, max_edge and max_nodes.")
        self._hyperparameters(name, 1.0, 1, 1.0)

    def _hyperparameters(
        self, name: str, span: float, sites: int, unit: float
    ) -> list[Hyperparameter]:
        spatial = [
            Hyperparameter.range(f"{name}.range", self.range_prior, span, sites),
            Hyperparameter.sd(f"{name}.sigma", self.sigma_prior, unit),
        ]
        if self.time is None:
            return spatial
        return [*spatial, Hyperparameter.correlation(f"{name}.rho", self.time.rho_prior)]

    def bind(self, name: str, rows: Rows, unit: float, records: int) -> Field:
        sites = rows.points()
        span = local_extent(sites)
        if span == 0 and self.mesh is None:
            raise InputError("All the records are in one place, so there is no field to fit.")
        occasions = None if self.time is None else self.time.occasions(rows)
        if self.mesh is not None:
            mesh = self._in_degrees(self.mesh, sites) if sites.shape[1] == 3 else self.mesh
        elif self.max_edge is not None:
            mesh = Mesh.around(rows.table.index, self.max_edge)
        else:
            budget = min(self._budget(len(sites), occasions), _FIRST_NODES)
            mesh = _affordable(sites, EDGE_SHARE * span, MARGIN_SHARE * span, budget)
        span = span or extent(mesh.points)
        distinct = len(thinned(sites[:: len(sites) // 20_000 + 1], span / 1000))
        field = Field(
            mesh, occasions, self._hyperparameters(name, span, min(distinct, records), unit)
        )
        if self.by is not None:
            if not np.ptp(values := rows.values(self.by)):
                raise InputError(f"{self.by!r} is constant, so its effect cannot vary over space.")
            field.by = Multiplier(self.by, float(values.mean()), float(values.std()))
        if self.mesh is not None:
            field.require_inside(rows)
        return field

    @staticmethod
    def _in_degrees(mesh: Mesh, sites: Floats) -> Mesh:
        """A mesh for places on the globe. Plain nodes are read as degrees if that makes sense."""
        if mesh.lonlat:
            return mesh
        if (np.abs(mesh.nodes) <= [360, 90]).all():
            curved = Mesh(mesh.nodes, mesh.triangles, lonlat=True)
            if curved.edge_at(sites) < extent(sites) / 2:
                return curved
        raise InputError(
            "X's places are longitudes and latitudes, but the mesh is on a plane. "
            "Build it with Mesh.around(points, lonlat=True); max_edge is then in km."
        )

    def _budget(self, records: int, occasions: Occasions | None) -> float:
        """The most nodes that a default mesh may have."""
        if self.max_nodes is not None:
            return float(np.clip(self.max_nodes, 100, MAX_NODES / 2))
        # Time grows as (nodes × occasions²) to the power 1.5, and few records need few nodes.
        layers = 1 if occasions is None else len(occasions.times)
        return max(min(60_000 / layers**2, _FIRST_NODES + 3 * records, 12_000), 400)

    def refined(self, field: Field, rows: Rows, records: int, fitted_range: float) -> Field | None:
        """The field on a mesh that suits its range, or None if the present one should stay."""
        if self.mesh is not None or self.max_edge is not None:
            return None
        sites = rows.points()
        span, edge = extent(sites), field.mesh.edge_at(sites)
        # Refining by steps bounds the work when a coarse mesh suggests an absurdly short range.
        wanted = max(fitted_range / _EDGES_PER_RANGE, edge / 5)
        margin = min(max(1.3 * fitted_range, 8 * wanted), span)
        budget = self._budget(records, field.occasions)
        if fitted_range < _LEAST_EDGES_PER_RANGE * edge:
            if len(field.mesh.nodes) > 0.7 * budget:
                return None
        elif field.mesh.margin_around(sites) < 0.55 * margin:
            wanted, budget = edge, min(budget, 2 * len(field.mesh.nodes))
        else:
            return None
        mesh = _affordable(sites, wanted, margin, budget)
        return replace(field, mesh=mesh)


def _affordable(sites: Floats, edge: float, margin: float, budget: float) -> Mesh:
    """A mesh with these edges, or with the shortest that keep it within a budget of nodes."""
    while len(thinned(sites, edge)) > budget:
        edge *= 1.2
    while len((mesh := Mesh.near(sites, edge, max(margin, 2 * edge))).nodes) > budget:
        edge *= max(np.sqrt(len(mesh.nodes) / budget), 1.05)
    return mesh


@storable("inla.IID")
@dataclass(frozen=True)
class IID:
    """An independent normal effect for each level of a column (or of an index level).

    With no `column`, the groups are mean-shift clusters of the sites, with a Gaussian kernel whose
    sd is `bandwidth` times the range of each coordinate.
    """

    column: str | None = None
    sigma_prior: Tail | None = None
    bandwidth: float = 0.1

    def check(self, name: str) -> None:
        Hyperparameter.sd(f"{name}.sigma", self.sigma_prior, 1.0)
        if not 0.04 <= require_positive("bandwidth", self.bandwidth) <= 1:
            raise InputError("bandwidth is a share of the sites' range, from 0.04 to 1.")

    def bind(self, name: str, rows: Rows, unit: float, records: int) -> Groups:
        sigma = [Hyperparameter.sd(f"{name}.sigma", self.sigma_prior, unit)]
        if self.column is None:
            clusters = _mean_shift(rows.points(), self.bandwidth)
            return Groups(clusters, list(range(clusters.labels.max() + 1)), sigma)
        values = pd.Categorical(rows.column(self.column)).remove_unused_categories()
        if values.isna().any():
            raise InputError(f"The column {self.column!r} has missing values. Drop such rows.")
        return Groups(self.column, values.categories.tolist(), sigma)


def _mean_shift(points: Floats, bandwidth: float) -> Clusters:
    axes = local_axes(points).T if points.shape[1] == 3 else np.eye(2)
    ranges = np.ptp(points @ axes, axis=0)
    ranges[2:] = ranges.max()
    axes = axes / (bandwidth * np.maximum(ranges, 1e-6 * ranges.max() or 1.0))
    places = points @ axes
    # Sites in one small cell climb together, so the work does not grow with their number.
    cells = pd.DataFrame(places).groupby(list(np.floor(3 * places).T))
    seeds, counts = cells.mean().to_numpy(), cells.size().to_numpy()
    modes, moving = seeds.copy(), np.arange(len(seeds))
    for _ in range(200):
        kernel = counts * np.exp(-np.minimum(cdist(modes[moving], seeds, "sqeuclidean") / 2, 200))
        shift = kernel @ seeds / kernel.sum(axis=1, keepdims=True) - modes[moving]
        modes[moving] += shift
        if not (moving := moving[np.abs(shift).max(axis=1) > 1e-3]).size:
            break
    labels = connected_components(cdist(modes, modes) < 0.5)[1]
    return Clusters(axes, seeds, labels.astype(np.int64), 2.0)


@storable("inla.Smooth")
@dataclass(frozen=True)
class Smooth:
    """A smooth effect of a column: a second-order random walk, kept to its `k` broadest shapes.

    The straight-line part is the column's fixed effect; σ is the sd of the bend about that line.
    """

    column: str
    sigma_prior: Tail | None = None
    k: int = 8

    def check(self, name: str) -> None:
        Hyperparameter.sd(f"{name}.sigma", self.sigma_prior, 1.0)
        if self.k not in range(1, 41):
            raise InputError(f"The k of {name!r} must be a whole number from 1 to 40.")

    def bind(self, name: str, rows: Rows, unit: float, records: int) -> Curve:
        values = rows.values(self.column)
        if len(np.unique(values)) < 3:
            raise InputError(f"A smooth needs 3 or more distinct values of {self.column!r}.")
        knots = np.linspace(values.min(), values.max(), 129)
        steps = np.arange(len(knots), dtype=float)
        place = np.interp(values, knots, steps)
        before = np.minimum(place.astype(int), len(knots) - 2)
        share = np.bincount(np.r_[before, before + 1], np.r_[before + 1 - place, place - before])
        root = np.sqrt(share / len(values))[:, None]
        walk = np.maximum(steps[:, None] - steps[1:-1], 0.0)  # the effect of each second difference
        line = np.column_stack([np.ones_like(steps), steps])
        walk -= line @ np.linalg.lstsq(root * line, root * walk)[0]
        _, sizes, directions = np.linalg.svd(root * walk, full_matrices=False)
        shapes = walk @ directions[: int(self.k)].T / np.linalg.norm(sizes[: int(self.k)])
        sigma = Hyperparameter.sd(f"{name}.sigma", self.sigma_prior, unit)
        return Curve(self.column, knots, shapes, [sigma])


Term = Matern | IID | Smooth
_Described = TypeVar("_Described", bound=Term | AR1)
_KINDS: dict[str, type[Term]] = {"matern": Matern, "iid": IID, "clusters": IID, "smooth": Smooth}


def as_terms(given: object) -> dict[str, Term]:
    """The terms that an estimator is given. By default, records with places get one field."""
    given = {"field": Matern()} if given is None else given
    if not isinstance(given, dict) or {FIXED, DETECTION} & {*given}:
        raise InputError("terms must be a dict of named terms, as in {'field': Matern()}.")
    return {name: _as_term(name, term) for name, term in given.items()}


def fields_among(terms: dict[str, Term]) -> dict[str, Matern]:
    return {name: term for name, term in terms.items() if isinstance(term, Matern)}


def varying_columns(terms: dict[str, Term]) -> list[str]:
    """The predictors whose effect a term lets bend, or vary over space."""
    smooth = [term.column for term in terms.values() if isinstance(term, Smooth)]
    return smooth + [field.by for field in fields_among(terms).values() if field.by]


def _as_term(name: str, given: object) -> Term:
    """A term, or its description from a study file: {"kind": "matern", "time": "ar1", ...}.

    A described "iid" or "smooth" takes its own name as its column, unless it gives another.
    """
    if isinstance(given, Term):
        return given
    settings = {"kind": given} if isinstance(given, str) else given
    if not isinstance(settings, dict):
        raise InputError(f"The term {name!r} must be a Matern, an IID or a Smooth, not {given!r}.")
    settings = dict(settings)
    require_choice(f"kind of the term {name!r}", kind := settings.pop("kind", None), _KINDS)
    if isinstance(time := settings.get("time"), str):
        require_choice(f"time of the term {name!r}", time, ["ar1"])
        settings["time"] = AR1()
    elif isinstance(time, dict):
        settings["time"] = _built(AR1, name, time)
    if kind in ("iid", "smooth"):
        settings.setdefault("column", name)
    return _built(_KINDS[kind], name, settings)


def _built(kind: type[_Described], name: str, settings: dict[str, Any]) -> _Described:
    for key in settings:
        require_choice(f"setting of the term {name!r}", key, [f.name for f in fields(kind)])
    return kind(**settings)
