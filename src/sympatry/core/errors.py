"""The errors that users see, and the wording that they share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from math import inf
from numbers import Real


@dataclass(frozen=True)
class Choice:
    """One answer to a question about an input.

    `settings` are keys of the study's section that names the input. A list adds to the list that
    is there, a dict adds to the table that is there, None removes the key, and anything else,
    a tuple too, replaces it.
    """

    label: str
    settings: Mapping[str, object]


class InputError(ValueError):
    """Something the user gave is wrong. The message says what, where, and how to mend it.

    Attributes
    ----------
    section
        Where in a study, such as `("scenarios", "2050")`. The study fills it in.
    key
        The setting at fault, if one is.
    choices
        The possible answers, if the error is a question. The message names them too.
    """

    def __init__(
        self,
        message: str,
        *,
        section: tuple[str, ...] = (),
        key: str | None = None,
        choices: Iterable[Choice] = (),
    ) -> None:
        super().__init__(message)
        self.section, self.key, self.choices = section, key, tuple(choices)


class StudyError(InputError):
    """Everything that is wrong with a study's inputs: `problems`, each an `InputError`."""

    def __init__(self, problems: Sequence[InputError]) -> None:
        self.problems = tuple(problems)
        listed = "".join(f"\n- {problem}" for problem in problems)
        several = f"The study has {len(problems)} problems.{listed}"
        super().__init__(several if len(problems) > 1 else str(problems[0]))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StudyError, (self.problems,)


class FitError(RuntimeError):
    """The input was well formed, but no trustworthy model came of it."""


@contextmanager
def refusals_in(place: str, *section: str) -> Iterator[None]:
    """Start any `InputError`'s message with the place that it is about, and its section too."""
    try:
        yield
    except InputError as refusal:
        refusal.args = (f"{place}: {refusal}" if place else str(refusal),)
        refusal.section = (*section, *refusal.section)
        raise


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a wrong one, or else lists the choices."""
    by_folded = {str(choice).casefold(): str(choice) for choice in known}
    if near := get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"Choose from {listing(by_folded.values())}." if by_folded else "There are none."


def require_choice(what: str, value: object, known: Iterable[object]) -> None:
    """Refuse a value that is not one of the known ones."""
    choices = list(known)
    if value not in choices:
        raise InputError(f"Unknown {what} {value!r}. {suggestion(value, choices)}")


def require_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
