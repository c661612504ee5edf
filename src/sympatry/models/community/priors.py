"""The species' own models: which one suits the records, and what scale it speaks on."""

from sklearn.base import BaseEstimator, clone

from sympatry.core.storage import storable
from sympatry.glm import GLM
from sympatry.maxent import MaxEnt
from sympatry.models.base import Model
from sympatry.models.sdm import estimator_in, make_logistic


@storable("models.SuitedEstimator")
class SuitedEstimator(BaseEstimator):
    """MaxEnt for presence-only records. Surveys get a GLM with curves, and so probabilities."""

    def for_response(self, kind: str) -> BaseEstimator:
        return (MaxEnt() if kind == "presence" else GLM()).for_response(kind)


def on_logistic_scale(prior: Model) -> Model:
    """The same model, with every MaxEnt within it on the logistic scale."""
    prior = clone(prior)
    for model in prior.leaves():
        make_logistic(model)
    return prior


def is_curved_glm(fit: Model) -> bool:
    """Whether a fitted model is the very regression that a child's niche is."""
    glm = getattr(fit, "estimator_", None)
    return isinstance(glm, GLM) and bool(glm.curves) and not (glm.formula or glm.offset)


def link_of(fit: Model, kind: str) -> str:
    """Under `to_link`'s names: "binary" for log odds, or "presence" for the cloglog index."""
    estimator = getattr(fit, "estimator_", None)
    is_logistic = isinstance(estimator, GLM) or getattr(estimator, "output", "") == "logistic"
    return "binary" if is_logistic else kind


def scale_in_words(prior: Model, kind: str) -> str:
    """MaxEnt's output scale, or else what the kind of records makes of a model's values."""
    if (estimator := estimator_in(prior)) is None:
        return "supplied map's"
    if isinstance(estimator, SuitedEstimator):
        estimator = estimator.for_response(kind)
    usual = "probability" if kind == "binary" else "relative suitability"
    return str(getattr(estimator, "output", usual))
