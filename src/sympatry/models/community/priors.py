"""The species' own models: which one suits the records, and what scale it speaks on."""

from sklearn.base import BaseEstimator

from sympatry.core.storage import storable
from sympatry.glm import GLM
from sympatry.maxent import MaxEnt
from sympatry.models.adapters import prepared
from sympatry.models.base import Model


@storable("models.SuitedEstimator")
class SuitedEstimator(BaseEstimator):
    """MaxEnt for presence-only records. Surveys get a GLM with curves, and so probabilities."""

    overhead = 0.0

    def for_response(self, kind: str) -> BaseEstimator:
        return (MaxEnt() if kind == "presence" else GLM()).for_response(kind)


def is_curved_glm(fit: Model) -> bool:
    """Whether a fitted model is the very regression that a child's niche is."""
    return getattr(getattr(fit, "estimator_", None), "is_just_curves", False)


def link_of(fit: Model, kind: str) -> str:
    """Under `to_link`'s names: "binary" for log odds, or "presence" for the cloglog index."""
    return "binary" if getattr(getattr(fit, "estimator_", None), "is_logistic", False) else kind


def scale_in_words(prior: Model, kind: str) -> str:
    """MaxEnt's output scale, or else what the kind of records makes of a model's values."""
    if (estimator := prior.needs().estimator) is None:
        return "supplied map's"
    usual = "probability" if kind == "binary" else "relative suitability"
    return str(getattr(prepared(estimator, kind, seed=0), "output", usual))
