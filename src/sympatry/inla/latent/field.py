"""The Matérn field of smoothness 1 as a stochastic PDE on a mesh, alone or times an AR(1)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import k1

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats, Ints
from sympatry.core.storage import added, storable
from sympatry.inla.latent.effects import Loadings
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.linalg.cholesky import Factor, Plan, nested_dissection, require_room
from sympatry.inla.mesh.mesh import Mesh
from sympatry.inla.places import Rows, sweeps

_STEP = 1e-5


def correlation(theta: Floats, steps: Floats) -> Floats:
    """ρ to the power of a gap, from log((1 + ρ) / (1 − ρ)). A gap need not be whole."""
    rho = np.tanh(theta / 2)
    return np.abs(rho) ** steps * np.where((rho < 0) & (np.round(steps) % 2 == 1), -1.0, 1.0)


def start_of_step(times: Floats, step: float) -> Floats:
    """Each time, rounded down to a multiple of `step`. In floating point, 0.3 / 0.1 is under 3."""
    return np.floor(times / step + 1e-9) * step


@storable("inla.Occasions")
@dataclass
class Occasions:
    """The times of a field's layers. ρ is the correlation over one `step`.

    If `pooled`, a time counts as the start of the step in which it falls.
    """

    times: Floats
    step: float
    pooled: bool

    @property
    def gaps(self) -> Floats:
        return np.diff(self.times) / self.step

    def of(self, rows: Rows) -> tuple[Floats, Ints]:
        """The rows' distinct times and each row's place among them; with none, the last time."""
        if (times := rows.times()) is None:
            return self.times[-1:], np.zeros(len(rows), np.int64)
        if self.pooled:
            times = start_of_step(times, self.step)
        distinct, which = np.unique(times, return_inverse=True)
        # Times that went through single precision must still find their own occasions.
        nearest = self.times[np.searchsorted((self.times[1:] + self.times[:-1]) / 2, distinct)]
        return np.where(np.abs(nearest - distinct) < 1e-3 * self.step, nearest, distinct), which

    def bridge(self, times: Floats, theta: Floats) -> tuple[Ints, Floats, Floats]:
        """The occasions on either side of each time, their weights, and the variance left over.

        Shapes are (n, 2), (len(theta), n, 2) and (len(theta), n); the variance is a share of σ².
        """
        after = np.searchsorted(self.times, times, side="right")
        sides = np.column_stack([after - 1, after])
        exists = (sides >= 0) & (sides < len(self.times))
        sides = np.clip(sides, 0, len(self.times) - 1)
        gaps = np.abs(self.times[sides] - times[:, None]) / self.step
        linked = correlation(theta[:, None, None], gaps) * exists
        free, whole = 1 - linked**2, 1 - (linked**2).prod(axis=2)
        return sides, linked * free[..., ::-1] / whole[..., None], free.prod(axis=2) / whole


@storable("inla.Multiplier")
@dataclass(frozen=True)
class Multiplier:
    """The column that a field multiplies, once it is standardised."""

    column: str
    centre: float
    scale: float

    def of(self, rows: Rows) -> Floats:
        return (rows.values(self.column) - self.centre) / self.scale


@storable("inla.Field", upgrades=[added(by=None)])
@dataclass
class Field:
    """Unknowns run over the nodes, then over the occasions. θ is log range, log σ, and ρ's."""

    mesh: Mesh
    occasions: Occasions | None
    hyperparameters: list[Hyperparameter]
    by: Multiplier | None = None

    def __post_init__(self) -> None:
        nodes, layers = len(self.mesh.nodes), self.layers
        # Roughly what nested dissection needs, cutting through space or through time.
        require_room(min(7 * np.log2(nodes) * layers, nodes) * nodes * layers)

    @property
    def layers(self) -> int:
        return 1 if self.occasions is None else len(self.occasions.times)

    @property
    def size(self) -> int:
        return self.layers * len(self.mesh.nodes)

    def require_inside(self, rows: Rows) -> None:
        away = self.mesh.locate(rows.points(self.mesh.lonlat))[2]
        if (outside := np.flatnonzero(away)).size:
            raise InputError(
                f"{len(outside):,} of the {len(rows):,} training points lie outside the mesh, "
                f"first in row {outside[0]} (counted from 0). Check that the mesh and X have the "
                "same units, or build the mesh with Mesh.around(X)."
            )

    def _in_space(self, rows: Rows, log_range: float) -> tuple[Ints, Floats, Floats, Floats]:
        """Nodes, their weights, and the multiples of σ² that lie on the mesh and off it.

        A place outside the mesh fades by its correlation with the rim.
        """
        nodes, weight, away = self.mesh.locate(rows.points(self.mesh.lonlat))
        fade, outside = np.ones(len(rows)), np.flatnonzero(away)
        scaled = np.sqrt(8) * away[outside] / np.exp(log_range)
        fade[outside] = np.minimum(scaled * k1(scaled), 1.0)
        by = 1.0 if self.by is None else self.by.of(rows)
        return nodes, weight * (by * fade)[:, None], (by * fade) ** 2, by**2 * (1 - fade**2)

    def loadings(self, rows: Rows, thetas: Floats, weights: Floats) -> Loadings:
        """With anything that depends on θ averaged over weighted values of it."""
        nodes, weight, on_mesh, off_mesh = self._in_space(rows, float(weights @ thetas[:, 0]))
        variances = weights * np.exp(2 * thetas[:, 1])
        leftover = variances.sum() * off_mesh
        if self.occasions is None:
            return Loadings(nodes, weight, leftover)
        times, which = self.occasions.of(rows)
        sides, shares, unexplained = self.occasions.bridge(times, thetas[:, 2])
        shares = np.tensordot(weights, shares, 1)
        used = [0, 1] if shares[:, 1].any() else [0]
        return Loadings(
            np.hstack([nodes + len(self.mesh.nodes) * sides[which, s, None] for s in used]),
            np.hstack([weight * shares[which, s, None] for s in used]),
            leftover + on_mesh * (variances @ unexplained)[which],
        )

    def draw_leftover(self, rows: Rows, theta: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Draws (n, rows) of what the field's unknowns leave open, off the mesh or its times."""
        nodes, weight, _, off_mesh = self._in_space(rows, theta[0])
        noise = rng.spawn(1)[0].standard_normal((n, len(rows)))  # leaves the paths as they are
        draws = np.exp(theta[1]) * np.sqrt(off_mesh) * noise
        if self.occasions is None:
            return draws
        times, which = self.occasions.of(rows)
        if np.isin(times, self.occasions.times).all():
            return draws
        # A path from the prior, less its own bridge, is what the bridge leaves out.
        every = np.union1d(times, self.occasions.times)
        links = correlation(theta[2], np.diff(every) / self.occasions.step)
        sides, shares, _ = self.occasions.bridge(times, theta[2:])
        wanted, known = every.searchsorted(times), every.searchsorted(self.occasions.times)[sides]
        space = Operator(self.mesh)
        space.factorise(theta[0])
        for draw in draws:
            path = np.array([space.draw(theta, rng) for _ in every])
            for t, link in enumerate(links):
                path[t + 1] = link * path[t] + np.sqrt(1 - link**2) * path[t + 1]
            rest = path[wanted] - (shares[0, ..., None] * path[known]).sum(axis=1)
            draw += (rest[which[:, None], nodes] * weight).sum(axis=1)
        return draws

    def neighbours(self) -> sparse.coo_array:
        """The pairs of unknowns that one row can load on."""
        edges = self.mesh.finite_elements()[1]
        edges.data[:] = 1.0
        times = np.arange(self.layers)
        return sparse.kron(np.abs(times - times[:, None]) <= 1.0, edges, format="coo")

    def precision(self) -> "FieldPrecision":
        return FieldPrecision(self)


class Operator:
    """K = κ²C + G, with lumped mass C and stiffness G. The precision is KC⁻¹K / (4πκ²σ²)."""

    def __init__(self, mesh: Mesh) -> None:
        self.mass, self.stiffness = mesh.finite_elements()
        plan = Plan(self.stiffness, nested_dissection(self.stiffness, sweeps(mesh.points)))
        rows, columns = self.stiffness.tocoo().coords
        self.factor, self.slots = Factor(plan), plan.slots(rows, columns)
        self.diagonal = plan.diagonal[plan.rank]

    def factorise(self, log_range: float) -> bool:
        self.factor.fill(self.slots, self.stiffness.data)
        self.factor.values[self.diagonal] += 8 * np.exp(-2 * log_range) * self.mass
        return self.factor.factorise()

    @staticmethod
    def scale(theta: Floats) -> float:
        """4πκ²σ²."""
        return 32 * np.pi * np.exp(2 * (theta[1] - theta[0]))

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        noise = np.sqrt(self.scale(theta) * self.mass) * rng.standard_normal(len(self.mass))
        return self.factor.solve(noise)


class FieldPrecision:
    """Q = R ⊗ KC⁻¹K / (4πκ²σ²), with R the tridiagonal inverse of the occasions' correlations."""

    def __init__(self, field: Field) -> None:
        self.space, self.layers = Operator(field.mesh), field.layers
        self.gaps = np.zeros(0) if field.occasions is None else field.occasions.gaps

    def bases(self) -> Iterator[sparse.coo_array]:
        mass, stiffness = self.space.mass, self.space.stiffness
        squared = stiffness @ sparse.diags_array(1 / mass) @ stiffness
        spatial = [sparse.coo_array(m) for m in (sparse.diags_array(mass), stiffness, squared)]
        steps = [(t, t) for t in range(self.layers)] + [(t + 1, t) for t in range(self.layers - 1)]
        shape = (self.layers * len(mass),) * 2
        for later, earlier in len(mass) * np.array(steps):
            for part in spatial:
                yield sparse.coo_array((part.data, (part.row + later, part.col + earlier)), shape)

    def _links(self, theta: Floats) -> Floats:
        return correlation(theta[-1], self.gaps)

    def coefficients(self, theta: Floats) -> Floats:
        kappa2, links = 8 * np.exp(-2 * theta[0]), self._links(theta)
        excess = links**2 / (1 - links**2)
        diagonal = np.ones(self.layers)
        diagonal[1:] += excess
        diagonal[:-1] += excess
        in_time = np.concatenate([diagonal, -links / (1 - links**2)])
        return np.outer(in_time, [kappa2**2, 2 * kappa2, 1]).ravel() / self.space.scale(theta)

    def _closed_part(self, theta: Floats) -> float:
        in_time = np.log1p(-(self._links(theta) ** 2)).sum()
        return -len(self.space.mass) * (self.layers * np.log(self.space.scale(theta)) + in_time)

    def log_determinant(self, theta: Floats, slopes: bool) -> tuple[float, Floats]:
        space, gradient = self.space, np.zeros(len(theta))
        if not space.factorise(theta[0]):
            return -np.inf, gradient
        operator = 2 * space.factor.log_determinant() - np.log(space.mass).sum()
        if slopes:
            for j, step in enumerate(_STEP * np.eye(len(theta))):
                change = self._closed_part(theta + step) - self._closed_part(theta - step)
                gradient[j] = change / (2 * _STEP)
            trace = space.factor.selected_inverse()[space.diagonal] @ space.mass
            gradient[0] -= 32 * self.layers * np.exp(-2 * theta[0]) * trace
        return self.layers * operator + self._closed_part(theta), gradient

    def solve(self, theta: Floats, right: Floats) -> Floats:
        solve, links = self.space.factor.solve, self._links(theta)
        layers = right.reshape(self.layers, -1)
        in_space = np.array([solve(self.space.mass * solve(layer)) for layer in layers])
        correlations = np.eye(self.layers)
        for t, link in enumerate(links):
            correlations[t + 1, : t + 1] = correlations[: t + 1, t + 1] = (
                link * correlations[t, : t + 1]
            )
        return self.space.scale(theta) * (correlations @ in_space).ravel()
