"""The default members, and names for the user's own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np
from sklearn.base import clone

from sympatry.core.errors import FitError, InputError
from sympatry.core.geo import Floats
from sympatry.data.screening import Screening
from sympatry.data.survey import Survey
from sympatry.glm import GLM
from sympatry.maxent import MaxEnt
from sympatry.models.base import Model, fitted
from sympatry.models.ensemble.borrowing import Borrower, CommunityProcess
from sympatry.models.ensemble.process import GaussianProcess
from sympatry.models.ensemble.trees import BoostedTrees, Forest
from sympatry.models.sdm import SDM, as_model

# The share of variance that a plane may explain: of one leading predictor, and of them all.
_MOST_OF_ONE, _MOST_OF_ALL = 0.9, 0.6
COMMUNITY_VOTES = 3.0  # one as an additive model, and two for the group
_LEAN_PRESENCES = 60
_SMOOTH_MAXENTS: dict[str, list[object]] = {"features": ["auto"], "regularization": [1.5, 2.0, 3.0]}


def default_members(
    kind: str,
    spatial: bool,
    predictors: Sequence[str] | None,
    screening: Screening | None,
    effort: Sequence[str] | None = None,
    borrows: bool = False,
) -> dict[str, Model]:
    """MaxEnt gives no probability and no count, so for surveys a GLM takes its place.

    Either lets a response go on falling toward the edge of the data, where the others level off.
    If the ensemble `borrows` from the species' group, that member takes the additive one's place.
    """
    # Places in these two help presence-only maps, but distort a survey's range change.
    everywhere = spatial and kind == "presence"
    estimators = {
        "additive": GaussianProcess(field=1.0 * everywhere, focus=0.85),
        "process": GaussianProcess(
            curves=0.0, surface=2.0, field=1.3 * spatial, reach=0.2, focus=0.85
        ),
        "forest": Forest(spatial=everywhere),
        "boosting": BoostedTrees(spatial=spatial),
    }
    members: dict[str, Model] = {}
    if kind == "presence":
        members["maxent"] = SDM(
            MaxEnt(), predictors, screening, "aicc", _SMOOTH_MAXENTS, effort=effort
        )
    else:
        members["glm"] = SDM(GLM(), predictors, screening, effort=effort)
    members |= {
        name: SDM(own, predictors, screening, effort=effort) for name, own in estimators.items()
    }
    if borrows:
        members["community"] = Borrower(
            CommunityProcess(spatial), predictors, screening, effort=effort
        )
        del members["additive"]
    return members


def votes(names: Iterable[str], presences: float) -> Floats:
    """How many members each default one counts as, before its skill is measured.

    With few records the flexible members level off, and so overstate a range that moves.
    """
    lean = 1 + _LEAN_PRESENCES / presences
    counts = {"maxent": lean, "glm": lean, "community": COMMUNITY_VOTES}
    return np.array([counts.get(name, 1.0) for name in names])


def lighter(member: Model) -> Model:
    """A third of our own trees is enough to measure their skill."""
    match member.needs().estimator:
        case Forest(trees=trees):
            return clone(member).set_params(estimator__trees=trees // 3 + 1)
        case BoostedTrees(trees=trees, rate=rate):
            fewer = {"estimator__trees": trees // 3 + 1, "estimator__rate": 3 * rate}
            return clone(member).set_params(**fewer)
    return member


def follows_a_gradient(members: Mapping[str, Model], survey: Survey, species: str) -> bool:
    """Whether the predictors that matter, or one of them, are mostly a trend across the map.

    The members' places could then stand in for them, and keep a future range where it is today.
    """
    try:
        member = fitted(cast(SDM, members["process"]), survey, species)
    except FitError:
        return False
    process = member.estimator_
    rows = process.encoding_.encode(member.training_table(survey)[0])
    plane = np.column_stack([np.ones(len(rows)), rows.places])
    trend = plane @ np.linalg.lstsq(plane, rows.scores, rcond=None)[0]
    shares, weights = trend.var(axis=0) / rows.scores.var(axis=0).clip(1e-9), process.relevance_**2
    is_one = np.any(shares[weights >= 1] > _MOST_OF_ONE)
    return bool(is_one or shares @ weights > _MOST_OF_ALL * weights.sum())


def named(members: Sequence[object] | Mapping[str, object]) -> dict[str, Model]:
    """Members as models by name. Those of a list are named after their classes."""
    if isinstance(members, Mapping):
        models = {str(name): _as_model(member) for name, member in members.items()}
    elif isinstance(members, list | tuple):
        listed = [_as_model(member) for member in members]
        kinds = [_kind(model) for model in listed]
        models = {
            kind if kinds.count(kind) == 1 else f"{kind} {kinds[: place + 1].count(kind)}": model
            for place, (kind, model) in enumerate(zip(kinds, listed, strict=True))
        }
    else:
        raise InputError(f"The ensemble's members must be a list of models, not {members!r}.")
    if not models:
        raise InputError("The ensemble has no members. List some, or leave out the setting.")
    return models


def _as_model(member: object) -> Model:
    if isinstance(member, type) or not hasattr(member, "get_params"):
        raise InputError(
            f"{member!r} cannot be a member of an ensemble. Give a model or an estimator, "
            "such as SDM() or MaxEnt()."
        )
    return as_model(member)


def _kind(model: Model) -> str:
    estimator = model.needs().estimator
    return type(model if estimator is None else estimator).__name__.lower()
