"""A study's settings as a whole, and their mistakes in plain words."""

from pydantic import ConfigDict, PrivateAttr, ValidationError
from pydantic_core import ErrorDetails

from sympatry.core.errors import Choice, InputError, suggestion
from sympatry.study import analyses
from sympatry.study.config.data_sections import RecordsSection
from sympatry.study.config.shared_settings import SharedSettings
from sympatry.study.config.study_file import label_of
from sympatry.study.kinds import AnyModel


class StudySettings(SharedSettings):
    """As it is read, `records` becomes the source that leads, and `layers` may be a model's."""

    model_config = ConfigDict(frozen=False)

    models: dict[str, AnyModel] = {}
    _sources: dict[str, RecordsSection] = PrivateAttr(default_factory=dict)

    @property
    def sources(self) -> dict[str, RecordsSection]:
        """Every section of records by its label, which is blank for a single `[records]`."""
        return self._sources or ({"": self.records} if self.records else {})

    @classmethod
    def keys(cls) -> list[str]:
        return [*super().keys(), *analyses.names()]

    def analyses(self) -> dict[str, analyses.Analysis]:
        given = self.model_extra or {}
        return {name: analyses.named(name).model_validate(given[name]) for name in given}


def parse_study(content: dict[str, object]) -> tuple[StudySettings, list[InputError]]:
    """The sections that are sound, and every mistake in the others."""
    content = with_default_model(content)
    sound: dict[str, object] = {}
    problems: list[InputError] = []
    sources: dict[str, dict[str, object]] = {}
    for name, given in content.items():
        if name == "records" and isinstance(given, list) and given:
            sources, mistakes = _labelled(given)
            problems += mistakes
            sound |= {"records": given[0] | _shared(given)} if sources else {}
        elif name in ("models", "scenarios") and isinstance(given, dict):
            found = {label: _mistakes(name, {label: own}) for label, own in given.items()}
            sound[name] = {label: own for label, own in given.items() if not found[label]}
            problems += [problem for own in found.values() for problem in own]
        elif mistakes := _mistakes(name, given):
            problems += mistakes
        else:
            sound[name] = given
    needs_records = content.get("models") or "layers" in content
    if "records" not in content and (needs_records or not set(content) & set(analyses.names())):
        missing = 'The study has no records. Add [records] with file = "...".'
        problems.append(InputError(missing, section=("records",), key="file"))
    study = StudySettings.model_validate(sound)
    study._sources = {label: RecordsSection.model_validate(own) for label, own in sources.items()}
    return study, problems


def with_default_model(content: dict[str, object]) -> dict[str, object]:
    if "records" not in content or content.get("models"):
        return content
    kind = default_kind(content["records"])
    return content | {"models": {kind: {"kind": kind}}}


def default_kind(records: object) -> str:
    """Of the one model of a study that names none."""
    return "inla" if _needs_inla(records) else "maxent"


def _needs_inla(records: object) -> bool:
    """Whether they are several sources or repeat visits."""
    if isinstance(records, list):
        return len(records) > 1 or any(map(_needs_inla, records))
    return isinstance(records, dict) and (
        "site" in records or isinstance(records.get("response"), list)
    )


def _labelled(
    entries: list[dict[str, object]],
) -> tuple[dict[str, dict[str, object]], list[InputError]]:
    """The sources of `[[records]]` by label; or none, and their mistakes."""
    problems, labels = [], [label_of(own) for own in entries]
    for at, given in enumerate(entries):
        for problem in _mistakes("records", given):
            text = str(problem).replace("In the study,", f"In source {at + 1} of the study,", 1)
            section = (
                "records",
                labels[at] if labels[at] and labels.count(labels[at]) == 1 else str(at),
            )
            problems.append(InputError(text, section=section, key=problem.key))
    if problems:
        return {}, problems
    for at, label in enumerate(labels):
        if label.casefold() in map(str.casefold, labels[:at]):
            text = f"Two sources of records are called {label!r}. Give each a label of its own."
            choices = [Choice(f"Call this one {label} {at + 1}", {"label": f"{label} {at + 1}"})]
            return {}, [
                InputError(text, section=("records", str(at)), key="label", choices=choices)
            ]
    return {label: own | _shared(entries) for label, own in zip(labels, entries, strict=True)}, []


def _shared(entries: list[dict[str, object]]) -> dict[str, list[str]]:
    """What any source lists under these keys holds for them all."""
    sections = [RecordsSection.model_validate(own) for own in entries]
    listed = {
        key: [name for own in sections for name in getattr(own, key) or ()]
        for key in ("only", "predictors", "categorical")
    }
    return {key: list(dict.fromkeys(names)) for key, names in listed.items() if names}


def _mistakes(name: str, given: object) -> list[InputError]:
    within = (name,) if name in analyses.names() else ()
    try:
        if within:
            analyses.named(name).model_validate(given)
        else:
            StudySettings.model_validate({name: given})
    except ValidationError as faults:
        # A value that may take several forms fails as each. The first says enough.
        places: dict[object, InputError] = {}
        for problem in (_in_words(fault, within) for fault in faults.errors()):
            places.setdefault((problem.section, problem.key), problem)
        return list(places.values())
    return []


def _in_words(fault: ErrorDetails, within: tuple[str, ...]) -> InputError:
    # Pydantic also names the branches of unions, which mean nothing to the study's author.
    path = tuple(
        key
        for key in (*within, *fault["loc"])
        if isinstance(key, str) and "[" not in key and key not in ("str", "int", "float", "bool")
    )
    section, key, given = path[:-1], path[-1] if path else None, fault["input"]
    match fault["type"]:
        case "value_error":
            what = str(cause := fault["ctx"]["error"])
            if isinstance(given, dict):  # a whole section's check
                section, key = path, getattr(cause, "key", None)
        case "missing":
            what = "this key is needed, and is missing."
        case "literal_error":
            choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            what = f"{given!r} is unknown. {suggestion(given, choices)}"
        case "model_type" | "dict_type":
            what = f"this must be a section, [{'.'.join(path)}], not {given!r}."
        case _:
            what = f"{fault['msg'].replace('Input', 'the value', 1)}, but is {given!r}."
    place = f"In the study, at {'.'.join(path)}:" if path else "In the study,"
    return InputError(f"{place} {what}", section=section, key=key)
