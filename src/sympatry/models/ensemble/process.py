"""Gaussian processes of low rank: smooth curves, a smooth surface and a spatial field."""

from dataclasses import replace

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from sympatry.core.geo import Floats
from sympatry.core.storage import added, storable
from sympatry.glm.solver import FAMILIES, Observations, row_terms, wide_hessian, wide_mode
from sympatry.models.encoding import Encoded, Matrix
from sympatry.models.ensemble.learner import Learner, Rows, Target
from sympatry.models.kernels import correlation

MOST_ROWS = (6000, 4000)  # with the species, and without
LANDMARKS = (150, 300)  # at least and at most; between them, one for each presence
_BUMPS = np.arange(-3, 4, dtype=np.float32)
_BUMP_WIDTH = 1.3
_PILOT_CURVES = 2.0
_INTERCEPT_SD = 10.0
_NOISE_VARIANCE = 0.5  # of a standardised measurement
_FAMILY_OF = {"count": "poisson", "continuous": "gaussian"}  # and otherwise "bernoulli"
_NUGGET = 1e-3  # so that landmarks may coincide
_CACHED_ROWS = 512


@storable(
    "models.GaussianProcess",
    holds="relevance_ landmarks_ loadings_ evidence_ effects_",
    upgrades=[added(evidence=True)],
)
class GaussianProcess(Learner):
    """The posterior mode of a sum of Gaussian processes on the link scale.

    Parameters
    ----------
    lines, curves, surface, field
        Prior standard deviations, each of a whole term: straight lines and class effects, a smooth
        curve for each predictor, one Matérn 3/2 surface over all the predictors, and an
        exponential field over the places. 0 leaves a term out.
    reach
        The field's range, as a share of the rows' root mean square distance from their centre.
    focus
        The share of the prior variance that is dealt out by each predictor's effect in a first,
        additive fit. The rest is shared equally.
    evidence
        Whether to find `evidence_`, the log marginal likelihood, which costs more than the fit.
    """

    def __init__(
        self,
        lines: float = 1.0,
        curves: float = 2.0,
        surface: float = 0.0,
        field: float = 1.0,
        reach: float = 1.0,
        focus: float = 0.0,
        response: str = "presence",
        random_state: int | None = None,
        evidence: bool = False,
    ) -> None:
        self.lines = lines
        self.curves = curves
        self.surface = surface
        self.field = field
        self.reach = reach
        self.focus = focus
        self.response = response
        self.random_state = random_state
        self.evidence = evidence

    @property
    def spatial(self) -> bool:  # type: ignore[override]
        return self.field > 0

    def _learn(self, rows: Encoded, target: Target, rng: np.random.Generator) -> None:
        chosen, weights = target.draw(MOST_ROWS, rng)
        rows, count = rows[chosen], int(np.clip(len(target.strata[0]), *LANDMARKS))
        data = Observations(
            _FAMILY_OF.get(target.kind, "bernoulli"),
            target.values[chosen],
            weights / (_NOISE_VARIANCE if target.kind == "continuous" else 1),
            np.full(len(rows), target.start),
        )
        self.relevance_ = np.ones(rows.scores.shape[1], dtype=np.float32)
        if self.focus and len(self.relevance_) > 1:
            self.relevance_ = self._relevance(rows, data)
        drawn = np.argsort(rng.exponential(size=len(rows)) / weights)[:count]
        features, roots = self._features(rows, drawn)
        effects = _mode(features, data)
        self.evidence_ = _evidence(features, data, effects) if self.evidence else np.nan
        effects[0] += target.start / _INTERCEPT_SD
        self._keep(effects.astype(np.float32), roots)

    def _features(self, rows: Encoded, landmarks: Rows) -> tuple[Matrix, dict[str, Matrix]]:
        """(features, rows), with unit priors. A root of its landmarks' inverse correlations makes
        each kernel's features independent (Nyström's method)."""
        self.landmarks_, roots, blocks = {}, {}, [self._additive(rows, self.curves)]
        for term, points in self._spaces(rows).items():
            self.landmarks_[term] = points[landmarks]
            near = correlation(term, points, points[landmarks])
            among = near[landmarks] + _NUGGET * np.eye(len(landmarks), dtype=np.float32)
            roots[term] = getattr(self, term) * lapack.strtri(cholesky(among))[0]
            blocks.append(blas.strmm(1.0, roots[term], near, side=1, overwrite_b=True).T)
        return np.ascontiguousarray(np.vstack(blocks)), roots

    def _keep(self, effects: Matrix, roots: dict[str, Matrix]) -> None:
        """The features' effects, on one response or in a column for each of several."""
        self.loadings_: dict[str, Matrix] = {}
        for term, root in reversed(roots.items()):
            effects, self.loadings_[term] = effects[: -len(root)], root @ effects[-len(root) :]
        self.effects_ = effects

    def _link(self, rows: Encoded) -> Floats:
        link = (self._additive(rows, self.curves).T @ self.effects_).astype(np.float64)
        for term, points in self._spaces(rows).items():
            for start in range(0, len(points), _CACHED_ROWS):
                some = slice(start, start + _CACHED_ROWS)
                near = correlation(term, points[some], self.landmarks_[term])
                values = near @ self.loadings_[term]
                link[some] += np.where(np.isnan(values), 0, values)  # a row may have no place
        return link

    def _relevance(self, rows: Encoded, data: Observations) -> Matrix:
        """A factor on each numeric predictor's prior sd, whose squares average 1."""
        features = np.ascontiguousarray(self._additive(rows, _PILOT_CURVES))
        count = len(self.relevance_)
        effects = _mode(features, data).astype(np.float32)
        terms = (features * effects[:, None])[-count * (1 + len(_BUMPS)) :]
        variances = terms.reshape(-1, count, len(rows)).sum(axis=0).var(axis=1) + 1e-9
        return np.sqrt(1 - self.focus + self.focus * variances / variances.mean())

    def _additive(self, rows: Encoded, curves: float) -> Matrix:
        """The intercept, classes, lines and curves, as (features, rows) with unit priors."""
        share = self.encoding_.count**-0.5
        scores, scale = rows.scores.T, share * self.relevance_[:, None]
        features = [
            np.full((1, len(rows)), _INTERCEPT_SD, np.float32),
            rows.classes.T * float(np.hypot(self.lines, curves) * share),
            scores * (self.lines * scale),
        ]
        if curves:
            height = curves * scale / (_BUMP_WIDTH**2 * np.pi / 2) ** 0.25
            features += [height * np.exp(-(((scores - at) / _BUMP_WIDTH) ** 2)) for at in _BUMPS]
        return np.vstack(features, dtype=np.float32)

    def _spaces(self, rows: Encoded) -> dict[str, Matrix]:
        """The rows as points of each kernel's space, in units of its range."""
        spaces = {}
        if self.surface:
            conditions = np.hstack([rows.scores * self.relevance_, rows.classes])
            spaces["surface"] = conditions * (3 / self.encoding_.count) ** 0.5
        if rows.places.shape[1]:
            spaces["field"] = rows.places / self.reach
        return spaces


def _mode(design: Matrix, data: Observations) -> Floats:
    effects = wide_mode(design, data, np.zeros(len(design)))
    if data.family != "poisson":
        return effects
    # Clumped counts hold less information than Poisson ones, and would be overfitted.
    mean = FAMILIES[data.family].mean(data.offset + effects.astype(np.float32) @ design, 0.0)
    dispersion = float(data.weights @ (data.y - mean) ** 2 / (data.weights @ mean))
    return wide_mode(design, replace(data, weights=data.weights / max(dispersion, 1)), effects)


def _evidence(features: Matrix, data: Observations, effects: Floats) -> float:
    """By Laplace's approximation, and up to a constant of the response."""
    fit, information = row_terms(features, data, effects)
    log_determinant = np.linalg.slogdet(wide_hessian(features, information))[1]
    return float(fit.sum() - (effects @ effects + log_determinant) / 2)
