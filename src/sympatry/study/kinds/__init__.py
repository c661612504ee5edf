"""The kinds of model in a study: a class's parameters are its keys.

A kind needs only its line in `models.KINDS`. One whose keys name files, or differ from its
parameters, has a module here instead, whose `Settings` declares just those.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, SerializeAsAny, WithJsonSchema
from sklearn.base import BaseEstimator

from sympatry.core.errors import suggestion
from sympatry.data.survey import Survey
from sympatry.models import KINDS, SDM, Model
from sympatry.study.config.section import WRITTEN_AS, Section, arguments, keys_of, or_just
from sympatry.study.reader import Reader


class ModelSection(Section):
    """A `[models.NAME]` table, or a model nested in one."""

    makes: ClassVar[type]

    kind: str = Field(description="Which kind of model this is.")

    def build(self, reader: Reader) -> Model:
        """The unfitted model. Files are opened through `reader`, which notes what they hold."""
        return self.makes(**self.arguments(self.makes, reader))

    def check(self, model: Model, survey: Survey, species: list[str]) -> None:
        """Refuse, in the study's own words, keys that cannot suit these data."""

    def arguments(self, source: type, reader: Reader) -> dict[str, Any]:
        """A class's arguments, with every section among them built."""
        given = arguments(self, source)
        if "screening" in given:
            given["screening"] = (given["screening"] or reader.screening).build()
        return _built(given, reader)


@keys_of(SDM, without=["estimator"])
class EstimatorSection(ModelSection):
    """An `SDM` of the estimator that it `makes`."""

    def estimator(self, reader: Reader) -> BaseEstimator:
        return self.makes(**self.arguments(self.makes, reader))

    def build(self, reader: Reader) -> Model:
        own, estimator = self.arguments(SDM, reader), self.estimator(reader)
        if {"effort", "each__effort"} & set(estimator.get_params()):  # it sees to that itself
            del own["effort"]
        return SDM(estimator, **own)


def names() -> list[str]:
    return sorted({*KINDS, *(module.name for module in pkgutil.iter_modules(__path__))})


@cache
def named(kind: str) -> type[ModelSection]:
    """A kind's section. Its `model_json_schema` gives each key's type, default and description."""
    if kind not in KINDS:
        return import_module(f"{__name__}.{kind}").Settings
    base = ModelSection if issubclass(KINDS[kind], Model) else EstimatorSection
    return keys_of(KINDS[kind])(type(kind, (base,), {"makes": KINDS[kind], "__module__": __name__}))


def _built(value: Any, reader: Reader) -> Any:
    if isinstance(value, dict):
        return {name: _built(own, reader) for name, own in value.items()}
    if isinstance(value, list):
        return [_built(own, reader) for own in value]
    return value.build(reader) if hasattr(value, "build") else value


def _settings_of(given: object) -> ModelSection:
    if not isinstance(given, dict):
        raise ValueError(
            f'a model is a section with a kind, such as kind = "maxent", not {given!r}.'
        )
    kind = str(given.get("kind", "maxent")).strip().lower()
    if kind not in names():
        raise ValueError(f"the kind {kind!r} is unknown. {suggestion(kind, names())}")
    return named(kind).model_validate(given | {"kind": kind})


_OF_ANY_KIND = WithJsonSchema({"format": "model"})
AnyModel = SerializeAsAny[Annotated[ModelSection, PlainValidator(_settings_of), _OF_ANY_KIND]]
InnerModel = Annotated[AnyModel, or_just("kind")]  # a nested model, or just its kind
WRITTEN_AS[Model] = InnerModel
