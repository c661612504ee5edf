"""Expectation propagation, for yes-or-no responses and repeat visits.

One yes or no says so little that its η is far from normal, and the Laplace approximation then
shrinks a field's σ and lengthens its range. Here each row's likelihood is replaced by the normal
factor that gives its η the right mean and variance, which leaves next to no such bias.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np

from sympatry.core.geo import Floats, Ints
from sympatry.inla.inference.laplace import Breakdown, Laplace, Point
from sympatry.inla.observations.likelihood import CURVATURE, SLOPE
from sympatry.inla.observations.occupancy import BEND, LINK

_MOST_ROUNDS = 150
_START_DECREMENT = 3.0  # Newton's; the rounds that follow mend a rough start
_STEP = _LEAST_SHARE = 1e-3
# How much of the factors' convexity is kept: all of it, unless no normal distribution then fits.
_CONVEXITIES = (1.0, 0.8, 0.5, 0.0)


class Propagation(Laplace):
    """A point's `mode` is here the mean of x, and its `factors` stand for the likelihood."""

    tolerance_for_differences = 1e-7  # since the last round's update does not reach the gradient
    convexity = 1.0

    def _approximate(self, theta: Floats, near: Point | None, tolerance: float) -> Point:
        start = self._start(theta) if near is None else (near.eta, near.next_factors)
        *hopeful, last = [own for own in _CONVEXITIES if own <= self.convexity]
        for convexity in hopeful if self.likelihood.repeat_visits else ():
            with suppress(Breakdown):
                return self._propagate(theta, *start, tolerance, convexity)
            if near is None:  # it is then no accident of one far θ
                self.convexity = convexity - 0.01
        return self._propagate(theta, *start, tolerance, last)

    def _start(self, theta: Floats) -> tuple[Floats, Floats]:
        """η near the mode of x, and the factors that expand the likelihood there."""
        origin = np.zeros(self.system.layout.size)
        _, eta, terms, _, step = self._mode([origin], self.parameters(theta), _START_DECREMENT)
        along = self.system.spread(step)
        factors = np.zeros((1 + (BEND if self.likelihood.repeat_visits else CURVATURE), len(eta)))
        factors[[SLOPE, CURVATURE]] = terms[1] + terms[2] * along, -terms[2]
        for part, rows in self.likelihood.repeat_visits:
            factors[LINK, rows][part.sites :] = 1 / np.bincount(part.site)[part.site]
        return eta + along, factors

    def _propagate(
        self, theta: Floats, eta: Floats, start: Floats, tolerance: float, convexity: float
    ) -> Point:
        """Each round tries a `share` of a `change` to the last factors that were sound."""
        system, parameters, share, last_error = self.system, self.parameters(theta), 1.0, np.inf
        sound = self._tamed(start, 0.0)
        change = start - sound
        for _ in range(_MOST_ROUNDS):
            if share < _LEAST_SHARE:
                break
            factors = sound + share * change
            self.assemble(self.prior, factors)
            if not system.factor.factorise():
                share /= 2
                continue
            pull = factors[SLOPE] + self._bent(factors, eta - system.offset)
            x = system.factor.solve(system.gather(pull))
            moved = system.offset + system.spread(x)
            factors[SLOPE] -= self._bent(factors, moved - eta)
            self.inverse = system.factor.selected_inverse()
            variance = np.maximum(system.variances(self.inverse), 1e-12)
            spreads = self._spreads(variance, factors)
            found = self.likelihood.matched(moved, spreads, factors, parameters)
            wanted = self._tamed(found[:-1], convexity) - factors
            if (error := self._product(wanted, wanted, variance)) < tolerance:
                prior = x @ system.prior.times(self.prior, x) + system.factor.log_determinant()
                value = found[-1].sum() + self.likelihood.constant(parameters) - prior / 2
                onward = factors + share * wanted
                return Point(theta, parameters, x, moved, factors, onward, variance, 0 * x, value)
            # Another θ's factors can leave P all but singular.
            wild = last_error == np.inf and error > len(eta) and share > 0.2 and change.any()
            if wild or not error <= 4 * last_error + 1:
                share /= 2
                continue
            # Rows that share an η all move at once, and can overshoot together.
            turned = error > 0.7 * last_error and self._product(wanted, change, variance) < 0
            share = share / 2 if turned else min(1.0, 1.3 * share)
            eta, sound, change, last_error = moved, factors, wanted, error
        raise Breakdown("expectation propagation did not settle")

    def _spreads(self, variance: Floats, factors: Floats) -> Floats:
        """See `Occupancy.matched`."""
        if not self.likelihood.repeat_visits:
            return variance[None]
        spreads = np.pad(variance[None], ((0, 2), (0, 0)))
        for part, rows in self.likelihood.repeat_visits:
            sites, visits = slice(rows.start, at := rows.start + part.sites), slice(at, rows.stop)
            means = part.summing(factors[LINK, visits]) @ self.system.rows.dense[visits]
            spreads[1:, sites] = self.system.covariances(self.inverse, sites, means)
        return spreads

    def _product(self, one: Floats, other: Floats, variance: Floats) -> float:
        """Of two changes of the factors, by the moves in sds that they would make."""
        slopes, curvatures = one[:2] * other[:2]
        product = slopes @ variance + curvatures @ variance**2 / 2
        if self.likelihood.repeat_visits:  # the visits' moves are tiny, but all go the same way
            system = self.system
            product += system.gather(one[SLOPE]) @ system.factor.solve(system.gather(other[SLOPE]))
        return float(product)

    def _tamed(self, factors: Floats, convexity: float) -> Floats:
        """With only this share of what lowers the precision, which only repeat visits can do."""
        tamed = factors.copy()
        np.maximum(factors[CURVATURE], 0.0, out=tamed[CURVATURE])
        for part, rows in self.likelihood.repeat_visits:
            sites = slice(rows.start, rows.start + part.sites)
            tamed[CURVATURE, sites] += convexity * np.minimum(factors[CURVATURE, sites], 0.0)
            tamed[[LINK, BEND], sites] *= convexity
        return tamed

    def _bent(self, factors: Floats, change: Floats) -> Floats:
        """The factors' curvature times a change of η."""
        out = factors[CURVATURE] * change
        for part, rows in self.likelihood.repeat_visits:
            out[rows] += part.coupled(factors[:, rows], change[rows, None])[:, 0]
        return out

    @cached_property
    def detection_columns(self) -> list[Ints]:
        """For each block of repeat visits, the dense unknowns that its visits load on."""
        return [
            np.flatnonzero(self.system.columns[:, rows][:, part.sites :].any(axis=1))
            for part, rows in self.likelihood.repeat_visits
        ]

    def assemble(self, prior: Floats, factors: Floats) -> None:
        system = self.system
        system.assemble(prior, factors[CURVATURE])
        blocks = zip(self.likelihood.repeat_visits, self.detection_columns, strict=True)
        for (part, rows), own in blocks:
            # Every pair of coupled rows has a visit in it, so only its columns of P change.
            images = part.coupled(factors[:, rows], system.rows.dense[rows][:, own])
            added = np.vstack(
                [system.transposed[:, rows] @ images, system.columns[:, rows] @ images]
            )
            system.factor.values[system.border_slots[:, own]] += added

    def information(self, point: Point) -> None:
        self.assemble(np.zeros(len(self.system.prior_slots)), point.factors)

    def _family_slopes(self, point: Point, which: int) -> tuple[float, float, Floats]:
        step = _STEP * np.eye(len(point.parameters))[which]
        spreads = self._spreads(point.variance, point.factors)
        low, high = (
            self.likelihood.matched(point.eta, spreads, point.factors, own)[-1].sum()
            + self.likelihood.constant(own)
            for own in point.parameters * np.exp([-step, step])
        )
        return (high - low) / (2 * _STEP), *super()._family_slopes(point, which)[1:]

    def corrected_mean(self, point: Point) -> tuple[Floats, Floats]:
        return point.mode, point.eta
