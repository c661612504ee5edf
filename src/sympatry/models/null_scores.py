"""The null test of a model: one cheap fit to its rows and predictors stands in for it."""

from collections.abc import Sequence

import pandas as pd

from sympatry.core.errors import FitError
from sympatry.core.notes import Code, note
from sympatry.core.tables import Tables, merged
from sympatry.data.places import layer_names_of
from sympatry.data.survey import Survey
from sympatry.evaluate.folds import MIN_PRESENCES, fingerprint
from sympatry.evaluate.null_model import null_p
from sympatry.models.base import Model


def null_scores(model: Model, survey: Survey, group: Sequence[str]) -> Tables:
    """Each species' `null_p` as a row of "metrics", or a note on why there is none."""
    return merged([_null_score(model, survey, species) for species in group])


def _null_score(model: Model, survey: Survey, species: str) -> Tables:
    sample = model.sample(survey, species)
    if sample.support < MIN_PRESENCES:
        text = (
            f"Too scarce to validate: {sample.support} presences, where {MIN_PRESENCES} are needed."
            " It has no held-out score and no null test, so treat its predictions as untested."
        )
        return note(Code.TOO_SCARCE, text, species)
    # An ensemble's members may read other layers than those that its own rows lie on.
    predictors = [
        key
        for forms in sample.candidates.values()
        for key in forms
        if any(map(sample.points.has, layer_names_of(key)))
    ]
    key = (null_p, species, sample.points.environment, fingerprint([sample]), *predictors)
    if key not in survey.fits:
        try:
            row = {"metric": "null_p", "value": null_p(sample, predictors, survey.seed)}
            survey.fits[key] = {"metrics": pd.DataFrame([{"species": species, **row}])}
        except FitError as reason:
            text = f"The null test could not be made: {reason} Geography alone may earn its scores."
            survey.fits[key] = note(Code.NO_NULL_TEST, text, species)
    return survey.fits[key]
