"""Fixed effects from a design: their scaling and their priors."""

from dataclasses import dataclass

import numpy as np

from sympatry.core.geo import Floats
from sympatry.formula import Design
from sympatry.glm.curves import CurvedDesign
from sympatry.inla.latent.effects import Fixed
from sympatry.inla.places import Rows


@dataclass(frozen=True)
class FixedPriors:
    """Prior sds for the columns as they are, or else `level` and `slope` for standardised ones."""

    intercept_sd: float | None
    effect_sd: float | None
    level: float = 10.0
    slope: float = 2.5

    def bind(
        self, design: Design, rows: Rows, unit: float = 1.0, usual: Floats | None = None
    ) -> Fixed:
        """`usual` weighs the rows by how far they stand for where the species is."""
        matrix = design.matrix(rows.table)
        straight = len(design.columns)
        if isinstance(design, CurvedDesign):
            straight -= sum(len(curve.names) for curve in design.curves)
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        centres = matrix.mean(axis=0) * design.intercept
        scales = np.sqrt(((matrix - centres) ** 2).mean(axis=0))
        scales = np.where(
            (low == high) & (scales <= 1e-9 * np.abs(high)), np.abs(high) + (high == 0), scales
        )
        if self.effect_sd is None:
            # A rare category has a small sd, but its effect is no larger for that.
            two_valued = ((matrix == low) | (matrix == high)).all(axis=0) & (low < high)
            roots = np.where(two_valued, (high - low) / 2 / scales, 1.0) / (self.slope * unit)
            if design.formula is not None and straight:
                roots[:straight] *= _own_shares(((matrix - centres) / scales)[:, :straight])
        else:
            roots = 1 / (self.effect_sd * scales)
        if isinstance(design, CurvedDesign):
            for j, name in enumerate(design.columns):
                if name in design.prior_sds and (j >= straight or self.effect_sd is None):
                    roots[j] = 1 / (design.prior_sds[name] * scales[j])
            # In a narrow niche, the intercept's prior suits only where the species lives.
            centres = np.average(matrix, 0, usual) * design.intercept
        root = np.diag(np.r_[[1 / (self.level * unit)] * design.intercept, roots])
        fixed = Fixed(design, centres, scales, root, {})
        if design.intercept and self.intercept_sd is not None:
            root[0] = fixed.per_unit()[0] / self.intercept_sd
        return fixed


def _own_shares(standard: Floats) -> Floats:
    """The share of each column's sd that the others do not explain, down to about a hundredth.

    A formula's x and x² are nearly collinear, and need large effects that nearly cancel.
    """
    correlations = standard.T @ standard / len(standard)
    return 1 / np.sqrt(np.diag(np.linalg.inv(correlations + 1e-4 * np.eye(len(correlations)))))
