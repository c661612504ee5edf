"""What every table of a study file has in common, and tables whose keys are a class's parameters.

So each setting is declared once. A key takes its type and default from the signature, and its
description from the docstring's "Parameters". `Annotated[str, choices]` is a word from that tuple.
"""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from sympatry.core.errors import InputError, suggestion

S = TypeVar("S", bound="Section")
T = TypeVar("T")
Several = Annotated[
    list[T], BeforeValidator(lambda given: given if isinstance(given, list) else [given])
]
Word = BeforeValidator(lambda given: _plain(given) if isinstance(given, str) else given)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

WRITTEN_AS: dict[object, object] = {}  # for a type of parameter, the section that builds it
_PARAMETERS = re.compile(r"^Parameters\n-+\n(.*?)(?:\n\n|\Z)", re.M | re.S)
_ENTRY = re.compile(r"^(\w+(?:, \w+)*)(?: :)?(.*(?:\n .*)*)", re.M)


class Section(BaseModel):
    """A table of the study file, which refuses unknown keys and offers the nearest known one."""

    # A schema is built late, since its keys are described only after the class is made.
    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, extra="allow", defer_build=True
    )

    def model_post_init(self, _: object, /) -> None:
        self.model_rebuild()  # or pydantic 2.12 cannot serialise a section that was only nested

    @classmethod
    def __pydantic_init_subclass__(cls, **_: object) -> None:
        cls.describe(cls.model_fields, cls)

    @classmethod
    def describe(cls, keys: Collection[str], source: type) -> None:
        """Give these keys what a class's docstring says of its parameters."""
        listed = _PARAMETERS.search(inspect.cleandoc(source.__doc__ or ""))
        for names, text in _ENTRY.findall(listed[1]) if listed else ():
            for name in set(names.split(", ")).intersection(keys):
                cls.model_fields[name].description = " ".join(text.split())

    @classmethod
    def keys(cls) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown_keys(cls, given: object, validate: Callable[[object], Self]) -> Self:
        """All of them, and beside the mistakes in the known ones."""
        known = cls.keys()
        if not isinstance(given, dict) or set(given) <= set(known):
            return validate(given)
        unknown = [
            InputError(f"the key {key!r} is unknown. {suggestion(key, known)}", key=key)
            for key in given
            if key not in known
        ]
        faults: list[Any] = [
            {"type": "value_error", "input": given, "ctx": {"error": error}} for error in unknown
        ]
        try:
            validate({key: value for key, value in given.items() if key in known})
        except ValidationError as others:
            faults += others.errors()
        raise ValidationError.from_exception_data(cls.__name__, faults)


def or_just(key: str) -> BeforeValidator:
    """Lets a section be written as the value of its main key alone."""
    return BeforeValidator(lambda given: given if isinstance(given, dict) else {key: given})


def keys_of(source: type, without: Collection[str] = ()) -> Callable[[type[S]], type[S]]:
    """Give a section a key for each parameter that it does not declare in a form of its own."""

    def extend(section: type[S]) -> type[S]:
        added: dict[str, Any] = {
            name: (_as_written(own.annotation), _default(own))
            for name, own in inspect.signature(source).parameters.items()
            if name not in without and name not in section.model_fields
        }
        extended = create_model(
            section.__name__,
            __base__=section,
            __doc__=section.__doc__,
            __module__=section.__module__,
            **added,
        )
        described = [name for name, own in section.model_fields.items() if own.description]
        extended.describe(set(extended.model_fields) - set(described), source)
        return extended

    return extend


def arguments(section: Section, source: type, /, **instead: object) -> dict[str, Any]:
    """The section's values of the class's parameters, but for those given `instead`."""
    parameters = inspect.signature(source).parameters
    return {name: value for name, value in section if name in parameters} | instead


def _as_written(annotation: object) -> Any:
    """The type of a parameter in a study file."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        spellings = {_plain(choice): choice for choice in parts[1]}
        respelt = BeforeValidator(lambda given: spellings.get(_plain(given), given))
        return Annotated[Literal[tuple(parts[1])], respelt]
    if origin in (Union, UnionType):
        return reduce(or_, map(_as_written, parts))
    if origin is Sequence:
        return Several[_as_written(parts[0])]  # type: ignore[misc]
    if origin is Mapping:
        return dict[parts[0], _as_written(parts[1])]  # type: ignore[valid-type, misc]
    return WRITTEN_AS.get(annotation, annotation)


def _default(parameter: inspect.Parameter) -> object:
    if parameter.default is parameter.empty:
        return ...
    return [] if parameter.default == () else parameter.default


def _plain(word: object) -> str:
    return str(word).strip().lower().replace("_", "-")
