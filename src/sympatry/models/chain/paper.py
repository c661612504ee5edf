"""The paper's protocol, which settles all but a level's last fit on every record."""

from dataclasses import replace

from sklearn.base import clone

from sympatry.data.places import name_of
from sympatry.data.screening import Screening
from sympatry.data.survey import Survey
from sympatry.models.scales import MultiScale

SCREENING = Screening(vif=3.0)
NOTE = (
    "These scores follow the paper's protocol: scales, screening, tuning and upper levels were "
    "settled on all the records, the test folds included, so the scores flatter the model."
)


def whole(survey: Survey) -> Survey:
    """The survey with its test folds put back, which only this protocol may do."""
    return survey.once("nothing withheld", lambda: replace(survey, withheld=(), bootstrap=None))


def settled(search: MultiScale) -> MultiScale:
    """Unfitted, but with the radii, predictors and tuning that it arrived at."""
    scales = [replace(own, radii_km=[search.radii_[own.name]]) for own in search.scales]
    model, inner = search.model, search.model_
    if inner.needs().estimator is not None:
        model = clone(inner).set_params(
            estimator=clone(inner.estimator_),
            predictors=[name_of(key) for key in inner.predictors_],
            screening=inner.screening and Screening(outliers=inner.screening.outliers),
            tune=False,
        )
    return MultiScale(scales, model, search.search, search.predictors)
