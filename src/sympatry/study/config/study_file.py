"""A study's TOML: read, changed and written with its comments and layout intact."""

import re
import tomllib
from collections.abc import Mapping, MutableMapping, Sequence
from copy import copy
from functools import reduce
from pathlib import Path, PurePath
from typing import Any, Self

import tomlkit

from sympatry.core.errors import Choice, InputError
from sympatry.core.files import PathLike, whole_file


class StudyFile:
    """It never changes: `updated`, `answered` and `write` give a new one.

    Attributes
    ----------
    source
        The file's bytes, which need not be valid.
    path
        Where it is saved, if it is. The study's own paths start from its `folder`.
    """

    def __init__(self, settings: Mapping[str, object], folder: PathLike = ".") -> None:
        self.source, self.path = b"", Path(folder).absolute() / "an unsaved study"
        self.source = self.updated(settings).source if settings else b""

    @classmethod
    def read(cls, path: PathLike) -> Self:
        if not (path := Path(path).absolute()).is_file():
            raise InputError(f"There is no study file at {path}.")
        return cls({})._holding(path.read_bytes(), path)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def text(self) -> str:
        from sympatry.data.formats.text import decoded

        return re.sub(r"\r\n?", "\n", decoded(self.source)).replace("\N{NO-BREAK SPACE}", " ")

    @property
    def settings(self) -> dict[str, Any]:
        """What the study says, without defaults."""
        try:
            return tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as fault:
            raise InputError(
                f"{self.path.name} is not valid TOML: {fault}. Text goes in straight quotes, paths "
                "use forward slashes, and true and false are in lower case."
            ) from None

    def updated(self, settings: Mapping[str, object]) -> Self:
        """A dict changes the keys that it names in a section, and None removes a key.

        In a list of sections, a dict names the entries to change by their positions or labels.
        """
        _ = self.settings  # refuses bad TOML, in words
        document = tomlkit.parse(self.text)
        _merge(document, settings)
        return self._holding(document.as_string().encode(), self.path)

    def rewritten(self, source: bytes) -> Self:
        """Other text, for the same file."""
        return self._holding(source, self.path)

    def answered(self, question: InputError, choice: Choice) -> Self:
        """The study with one of a problem's `choices` made."""
        given: Any = reduce(_part, question.section, self.settings)
        # A section may be written as its files alone, or as its one file.
        has_one = question.section[-2:-1] == ("shapes",) or question.section[-1:] == ("records",)
        main = "file" if has_one else "files"
        whole = {} if isinstance(given, dict) else {main: given}
        changes = whole | _added(whole or given, choice.settings)
        for name in reversed(question.section):
            changes = {name: changes}
        return self.updated(changes)

    def write(self, name: PathLike = "study.toml") -> Self:
        """Save it in its folder, from which its paths start."""
        if (path := self.folder / name).parent.resolve() != self.folder.resolve():
            raise InputError(f"The study's paths start from {self.folder}, so save it there.")
        with whole_file(path) as partial:
            partial.write_bytes(self.source)
        return self._holding(self.source, path)

    def _holding(self, source: bytes, path: Path) -> Self:
        other = copy(self)
        other.source, other.path = source, path
        return other


def label_of(source: object) -> str:
    """Of an entry of `[[records]]`, which by default is called after its file."""
    keys = source if isinstance(source, Mapping) else {}
    return str(keys.get("label") or PurePath(str(keys.get("file", ""))).stem)


def _part(table: Any, key: str) -> Any:
    if not _is_sections(table):
        return table.get(key, {})
    return table[at] if (at := _position(table, key)) < len(table) else {}


def _is_sections(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, Mapping) for v in value)


def _position(sections: Sequence[object], name: object) -> int:
    """Of the entry with this label or number; the list's length if there is none."""
    for names in ([*map(label_of, sections)], [*map(str, range(len(sections)))]):
        if str(name) in names:
            return names.index(str(name))
    return len(sections)


def _added(given: Mapping[str, Any], answer: Mapping[str, object]) -> dict[str, object]:
    """An answer whose lists start with what is there already."""
    both = dict(answer)
    for key in given.keys() & answer.keys():
        if isinstance(value := answer[key], list):
            both[key] = [*(given[key] if isinstance(given[key], list) else [given[key]]), *value]
        elif isinstance(value, Mapping):
            both[key] = _added(given[key], value)
    return both


def _merge(table: MutableMapping[str, Any], changes: Mapping[str, object]) -> None:
    for key, value in ((str(key), value) for key, value in changes.items()):
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(table.get(key), Mapping):
            _merge(table[key], value)
        elif isinstance(value, Mapping) and _is_sections(table.get(key)):
            _merge_entries(table[key], value)
        else:
            table[key] = _plain(value, key)


def _merge_entries(sections: list[Any], changes: Mapping[object, object]) -> None:
    for name, value in changes.items():
        at = _position(sections, name)
        if value is None:
            del sections[at : at + 1]
        elif not isinstance(value, Mapping):
            raise InputError(
                f"Say which entry of the list to give {name!r}: its label or position."
            )
        elif at < len(sections):
            _merge(sections[at], value)
        else:
            sections.append(_plain(value, str(name)))


def _plain(value: object, key: str) -> object:
    """A Python value in the types that TOML has."""
    if isinstance(value, Mapping):
        return {str(name): _plain(own, name) for name, own in value.items() if own is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(own, key) for own in value]
    if isinstance(value, PurePath):
        return value.as_posix()
    try:
        return tomlkit.item(value.tolist() if hasattr(value, "tolist") else value).unwrap()
    except tomlkit.exceptions.ConvertError:
        raise InputError(
            f"A study holds text, numbers and files' names, but {key!r} is a "
            f"{type(value).__name__}. Save data to a file, and give its path.",
            key=key,
        ) from None
