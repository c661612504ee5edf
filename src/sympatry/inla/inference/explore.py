"""The posterior of the hyperparameters: its mode, its curvature, and points to integrate over."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy.linalg import hadamard
from scipy.special import ndtri

from sympatry.core.errors import FitError
from sympatry.core.geo import Floats
from sympatry.inla.inference.laplace import Breakdown, Laplace, Point
from sympatry.inla.mesh.triangulate import icosahedron
from sympatry.inla.observations.quadrature import rule

_MOST_STEPS = 80
_LONGEST_STEP = 1.2
_FARTHEST = 16.0  # from a hyperparameter's start: a factor of nine million
_LEAST_CURVATURE = 0.15  # every prior has more than this around its own mode


def _positive(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * np.maximum(values, _LEAST_CURVATURE)) @ vectors.T


def estimated_curvature(path: list[Point]) -> Floats:
    """The last point's average information, corrected by the changes of gradient near it."""
    matrix, last = _positive(path[-1].information), path[-1]
    for earlier, later in pairwise(path):
        step, change = later.theta - earlier.theta, earlier.gradient - later.gradient
        if np.abs(earlier.theta - last.theta).max() < 0.8 and step @ change > 0:
            image = matrix @ step
            matrix += np.outer(change, change) / (step @ change)
            matrix -= np.outer(image, image) / (step @ image)
    return _positive(matrix)


def find_mode(laplace: Laplace, start: Floats, within_sds: float) -> list[Point]:
    """Quasi-Newton steps. Returns the last few points; the laplace is left at the final one."""
    path = [laplace.at(start, None, 0.1 if len(start) else 1e-7)]
    for _ in range(_MOST_STEPS):
        point = path[-1]
        step = np.linalg.solve(estimated_curvature(path), point.gradient).astype(np.float64)
        decrement = step @ point.gradient
        if decrement < within_sds**2 and (len(path) > 1 or not len(start)):
            return path
        step *= min(1.0, _LONGEST_STEP / max(np.abs(step).max(), 1e-12))
        tolerance = float(np.clip(decrement, within_sds**2, 10) / 100)
        path = [*path[-len(start) :], _higher(laplace, point, step, tolerance)]
        runaway = np.abs(path[-1].theta - [each.start for each in laplace.hyperparameters])
        if runaway.max() > _FARTHEST:
            raise FitError(
                f"The fit did not converge: {laplace.hyperparameters[runaway.argmax()].name} ran "
                "off without limit. Check whether the predictors give the response exactly."
            )
    raise Breakdown(f"the hyperparameters were still moving after {_MOST_STEPS} steps")


def _higher(laplace: Laplace, point: Point, step: Floats, tolerance: float) -> Point:
    reason = "no step improves the hyperparameters, though they are not at a mode"
    for cuts in range(10):
        try:
            tried = laplace.at(point.theta + step, point, tolerance)
        except Breakdown as fault:
            reason = str(fault)
        else:
            # Values are a little noisy, so a slope that has not turned much is proof enough. The
            # shorter the step, the surer that proof, and the likelier that `point` was flattered.
            rising = (tried.gradient + point.gradient) @ step > 0
            if tried.value > point.value - (0.05 * 3**cuts if rising else 0.0):
                return tried
        step = step / 3
    raise Breakdown(reason)


def settled(laplace: Laplace, path: list[Point]) -> Point:
    """One more step toward the mode, computed tightly enough to take differences from."""
    last = path[-1]
    return laplace.at(last.theta + np.linalg.solve(estimated_curvature(path), last.gradient), last)


def exact_curvature(laplace: Laplace, path: list[Point], mode: Point) -> Floats:
    """Minus the Hessian of L at the mode, by differences of gradients."""
    steps = 0.02 * axes_of(estimated_curvature(path))
    tolerance = laplace.tolerance_for_differences
    changes = [mode.gradient - laplace.at(mode.theta + s, mode, tolerance).gradient for s in steps]
    return _positive(np.linalg.solve(steps, changes).astype(np.float64))


@cache
def design(size: int) -> tuple[Floats, Floats]:
    """Points and weights for a standard normal, centre first.

    Exact to degree 9 in one dimension, 5 in two and three, and 3 (with true fourth moments of each
    coordinate and each pair) beyond.
    """
    if size == 1:
        nodes, weights = rule(5)
        first = np.argsort(np.abs(nodes), kind="stable")
        return nodes[first, None], weights[first]
    if size == 2:
        angles = np.pi * np.arange(6) / 3
        outer, shares = np.column_stack([np.cos(angles), np.sin(angles)]), np.ones(6)
    elif size == 3:
        outer, shares = icosahedron(), np.ones(12)
    else:
        corners = hadamard(2 ** int(np.ceil(np.log2(max(size, 8)))))
        # These columns come first because no four of them multiply to a constant.
        corners = corners[:, [0, 1, 2, 4, 7, 3, 5, 6, *range(8, size)][:size]]
        outer = np.vstack([np.eye(size), -np.eye(size), corners, -corners])
        shares = np.r_[np.ones(2 * size), np.full(2 * len(corners), size**2 / (2 * len(corners)))]
    outer = outer * np.sqrt(size + 2) / np.linalg.norm(outer, axis=1, keepdims=True)
    return np.vstack([np.zeros(size), outer]), np.r_[2, size * shares / shares.sum()] / (size + 2)


def axes_of(curvature: Floats) -> Floats:
    """The matrix B in θ = mode + zB: the principal axes, in units of one sd."""
    values, vectors = np.linalg.eigh(curvature)
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return (vectors / np.sqrt(values)).T


def _skewed_drop(t: Floats) -> Floats:
    """(eᵗ − 1 − t) / (t² / 2): how much faster than a normal a log-gamma density falls."""
    t = np.clip(np.where(np.abs(t) < 1e-4, 1e-4, t), None, 60.0)
    return 2 * (np.expm1(t) - t) / t**2


@cache
def _cloud(size: int) -> tuple[Floats, Floats]:
    """Evenly spread points from a wide distribution, and the log of its density."""
    root = 2.0
    for _ in range(60):  # the generalised golden ratio, whose multiples fill a cube evenly
        root = (1 + root) ** (1 / (size + 1))
    count = 2048 * min(size, 4)
    cube = (0.5 + np.arange(1, count + 1)[:, None] / root ** np.arange(1, size + 1)) % 1
    normal = ndtri(cube)
    stretch = 0.5 / size
    points = normal * (1 + stretch * np.abs(normal) / 2) * 1.1
    log_density = -(normal**2 / 2 + np.log1p(stretch * np.abs(normal))).sum(axis=1)
    return np.vstack([points, -points]), np.tile(log_density, 2)


def smoothed(points: Floats, drops: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """Many weighted points z of a density that falls by `drops` at a few standardised `points`.

    Along each direction the density is taken as log-gamma, with the skewness that gives the drop
    seen there: exponential in its long tail, as the priors are. With no points it is normal.
    `slope` is the log density's at z = 0, which is never quite the mode and would pass for skew.
    """
    (cloud, log_density), drops = _cloud(len(slope)), drops + points @ slope
    radii = np.linalg.norm(cloud, axis=1)
    skews = np.zeros(len(cloud))
    if len(points):
        reach = np.linalg.norm(points, axis=1)
        far = reach > 0.99 * reach.max()
        grid = np.linspace(-6, 8, 281)
        seen = np.interp(2 * drops[far] / reach[far] ** 2, _skewed_drop(grid), grid) / reach[far]
        directions = points[far] / reach[far, None]

        def kernel(units: Floats) -> Floats:
            return np.exp(1.5 * units @ directions.T)

        skews = kernel(cloud / radii[:, None]) @ np.linalg.lstsq(kernel(directions), seen)[0]
    log_weights = cloud @ slope - radii**2 / 2 * _skewed_drop(skews * radii) - log_density
    weights = np.exp(log_weights - log_weights.max())
    return cloud, weights / weights.sum()
