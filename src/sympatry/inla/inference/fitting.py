"""One whole fit: the mode of θ, meshes that suit it, then integration over θ."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats, Ints
from sympatry.inla.inference import explore, summaries
from sympatry.inla.inference.criteria import Scoreboard
from sympatry.inla.inference.laplace import Breakdown, Laplace, Point
from sympatry.inla.inference.posterior import Posterior
from sympatry.inla.inference.propagation import Propagation
from sympatry.inla.latent.field import Field
from sympatry.inla.latent.priors import Hyperparameter
from sympatry.inla.latent.terms import Matern, Term
from sympatry.inla.latent.vector import Effect, Layout, Projection, System, entries_of
from sympatry.inla.observations.blocks import Block, Blocks, Part
from sympatry.inla.observations.likelihood import Likelihood
from sympatry.inla.observations.occupancy import Occupancy
from sympatry.inla.places import Rows

_MOST_MESHES = _MOST_RESTARTS = 4
_FAINT_SD = 0.6  # of log σ: a field that is known less well than this is not worth a finer mesh
_PLOTS_PER_PRESENCE = 4  # which say as much of a field; background points add nothing
_LIGHTEST = 1e-3  # of the centre's weight: lighter points of θ are left out


@dataclass
class Problem:
    """Blocks of observations over one latent vector. `own` are their families' hyperparameters.

    `family` names the response that is predicted, and `baseline` is added to its η. `places` are
    the rows that each term was set up on. `sampling` names effects that no prediction has.
    """

    family: str
    blocks: list[Block]
    baseline: float
    terms: dict[str, Term]
    places: dict[str, Rows]
    effects: dict[str, Effect]
    own: list[Hyperparameter]
    propagates: bool
    classic_cpo: bool
    ceiling: float | None = None
    sampling: list[str] = field(default_factory=list)


@dataclass
class Result:
    posterior: Posterior
    effects: dict[str, summaries.Marginal]
    hyperparameters: dict[str, summaries.Marginal]
    criteria: dict[str, float]
    log_cpo: Floats


def laplace_of(problem: Problem, effects: dict[str, Effect]) -> Laplace:
    layout = Layout(effects)
    hyperparameters = layout.hyperparameters + problem.own
    start = np.array([[each.start for each in hyperparameters]])

    def loadings(rows: Rows, terms: list[str]) -> Projection:
        return layout.project(rows, start, np.ones(1), terms, training=True)

    parts = []
    for block in problem.blocks:
        parts.append((loadings(block.rows, block.terms), block.offset + problem.baseline))
        if visits := block.visits:
            parts.append((loadings(visits.rows, [visits.term]), np.zeros(len(visits.rows))))
    system = System(layout, parts)
    likelihoods: list[Part] = []
    for block, order in zip(problem.blocks, _orders(problem, system), strict=True):
        if visits := block.visits:
            site = np.argsort(order)[visits.site]
            likelihoods.append(Occupancy(block.family, site, visits.detected))
        else:
            likelihoods.append(Likelihood(block.family, block.y[order], block.trials[order]))
    method = Propagation if problem.propagates else Laplace
    return method(system, Blocks(likelihoods), hyperparameters)


def _orders(problem: Problem, system: System) -> Iterator[Ints]:
    """How each block's own rows were rearranged. Visits load on nothing sparse, and stay."""
    orders = iter(system.orders)
    for block in problem.blocks:
        yield next(orders)
        if block.visits:
            next(orders)


class _NotTheMode(Exception):
    """The search stopped short: L is clearly higher at `theta`."""

    def __init__(self, theta: Floats) -> None:
        self.theta = theta


def fit(problem: Problem, integrate: bool) -> Result:
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # trial steps may overflow
            laplace, path = _search(problem, integrate)
            for _ in range(_MOST_RESTARTS):
                try:
                    return _integrate(problem, laplace, path, integrate)
                except _NotTheMode as better:
                    path = explore.find_mode(laplace, better.theta, 0.03)
            raise Breakdown("the hyperparameters have no clear mode")
    except Breakdown as fault:
        raise FitError(
            f"The fit did not converge: {fault}. Check for extreme values in the response, the "
            "offset and the predictors, or try a simpler model or tighter priors."
        ) from None


def _search(problem: Problem, integrate: bool) -> tuple[Laplace, list[Point]]:
    effects = problem.effects
    path: list[Point] = []
    for remaining in range(_MOST_MESHES - 1, -1, -1):
        laplace = laplace_of(problem, effects)
        start = path[-1].theta if path else np.array([h.start for h in laplace.hyperparameters])
        path = explore.find_mode(laplace, start, 0.1 if integrate else 0.2)
        finer = _finer_fields(problem, laplace.system.layout, path) if remaining else {}
        if not finer:
            break
        effects = effects | finer
    return laplace, path


def _finer_fields(problem: Problem, layout: Layout, path: list[Point]) -> dict[str, Effect]:
    theta, curvature = path[-1].theta, explore.estimated_curvature(path).diagonal()
    finer: dict[str, Effect] = {}
    for name, term in problem.terms.items():
        if isinstance(term, Matern) and isinstance(own := layout.effects[name], Field):
            if curvature[layout.thetas[name]][1] < _FAINT_SD**-2:
                continue
            fitted_range = float(np.exp(theta[layout.thetas[name]][0]))
            records = sum(
                min(len(block.y), _PLOTS_PER_PRESENCE * block.records)
                for block in problem.blocks
                if name in block.terms
            )
            if better := term.refined(own, problem.places[name], records, fitted_range):
                finer[name] = better
    return finer


class _Mixture:
    """The normal approximations at the points of θ, gathered one at a time."""

    def __init__(self, laplace: Laplace, classic_cpo: bool) -> None:
        self.laplace, system = laplace, laplace.system
        self.slots = np.r_[system.kept_slots, 0, system.border_slots.ravel()]
        self.covariance = np.zeros(len(self.slots))
        self.scoreboard = Scoreboard(laplace, classic_cpo)
        self.members: list[tuple[Floats, float, Floats, Floats, float]] = []

    def add(self, point: Point, weight: float) -> None:
        """`point` must be the last that the Laplace approximation made."""
        laplace = self.laplace
        mean, eta = laplace.corrected_mean(point)
        self.covariance += weight * laplace.inverse[self.slots]
        self.scoreboard.add(point, eta, weight)
        corner = laplace.inverse[laplace.system.corner_slots]
        self.members.append((point.theta, weight, mean, corner, point.curvature.sum()))

    def finish(self, problem: Problem, mode: Point) -> tuple[Posterior, Floats]:
        """The posterior, and each member's covariance among the dense unknowns."""
        system, layout = self.laplace.system, self.laplace.system.layout
        thetas, weights, means, corners, strengths = map(np.array, zip(*self.members, strict=True))
        covariance, weights = self.covariance / weights.sum(), weights / weights.sum()
        spread = np.sqrt(weights)[:, None] * (means - weights @ means)
        rows, columns = entries_of(system.kept)
        for member in spread:
            covariance[: len(rows)] += member[rows] * member[columns]
        covariance[len(rows) + 1 :] += (spread.T @ spread[:, layout.split :]).ravel()
        self.laplace.information(mode)
        information = system.factor.values[self.slots]
        covariance[len(rows)] = information[len(rows)] = 0.0
        posterior = Posterior(
            problem.family,
            layout.effects,
            self.laplace.hyperparameters,
            problem.baseline,
            thetas,
            weights,
            means,
            system.kept,
            covariance,
            information,
            strengths / strengths[0] if strengths.min() > 0 else np.ones(len(weights)),
            problem.ceiling,
            problem.sampling,
        )
        return posterior, corners


def _integrate(problem: Problem, laplace: Laplace, path: list[Point], integrate: bool) -> Result:
    mixture, size = _Mixture(laplace, problem.classic_cpo), len(path[-1].theta)
    points, drops = np.zeros((0, size)), np.zeros(0)
    if integrate and size:
        mode = explore.settled(laplace, path)
        nodes, weights = explore.design(size)
        mixture.add(mode, weights[0])
        curvature = explore.exact_curvature(laplace, path, mode)
        step = np.linalg.solve(curvature, mode.gradient)
        if step @ mode.gradient > 0.3**2:
            raise _NotTheMode(mode.theta + step / max(np.abs(step).max(), 1.0))
        points = nodes[1:]
        drops = np.array(
            [
                _visit(mixture, mode, z, explore.axes_of(curvature), weight)
                for z, weight in zip(points, weights[1:], strict=True)
            ]
        )
    else:
        mode, curvature = path[-1], explore.estimated_curvature(path)
        mixture.add(mode, 1.0)
    posterior, corners = mixture.finish(problem, mode)
    criteria = mixture.scoreboard.criteria(mode.parameters)
    volume = (size * np.log(2 * np.pi) - np.linalg.slogdet(curvature)[1]) / 2
    criteria["log_marginal_likelihood"] = float(mode.value + volume)
    thetas, weights = np.zeros((1, 0)), np.ones(1)
    if size:
        axes = explore.axes_of(curvature)
        cloud, weights = explore.smoothed(points, drops, axes @ mode.gradient)
        thetas = mode.theta + cloud @ axes
    blocks = zip(laplace.likelihood.rows, _orders(problem, laplace.system), strict=True)
    as_given = np.concatenate([rows.start + np.argsort(order) for rows, order in blocks])
    return Result(
        posterior,
        summaries.of_effects(posterior, corners),
        summaries.of_hyperparameters(laplace.hyperparameters, thetas, weights),
        criteria,
        mixture.scoreboard.log_cpo[:, as_given],
    )


def _visit(mixture: _Mixture, mode: Point, z: Floats, axes: Floats, weight: float) -> float:
    """Add the approximation at one standardised point. Returns how far L has fallen there."""
    point = mixture.laplace.at(mode.theta + z @ axes, mode, 1e-2, slopes=False)
    if (drop := mode.value - point.value) < -0.3:
        raise _NotTheMode(point.theta)
    if (weight := weight * float(np.exp(z @ z / 2 - drop))) > _LIGHTEST * mixture.members[0][1]:
        mixture.add(point, weight)
    return drop
