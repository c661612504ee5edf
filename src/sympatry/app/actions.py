"""What the page can ask that needs the readers. They take seconds to import, so this loads late.

Each public method is one request. They run in one thread, confined to the readable folders.
"""

import tomllib
from dataclasses import replace
from pathlib import Path

from sympatry import examples
from sympatry.app import comparison, intake, overview, preview, runs
from sympatry.app.settings_schema import settings_schema
from sympatry.app.workspace import Workspace, title_of
from sympatry.core.errors import InputError, require_choice
from sympatry.data.formats.tables import Table
from sympatry.plot.frames import Bounds
from sympatry.study import Study
from sympatry.study.checking import Check
from sympatry.study.reader import resolved
from sympatry.study.results.freshness import digest
from sympatry.study.settings import default_kind

Json = dict[str, object]


class Actions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._checked: tuple[Path, bytes, Check] | None = None

    def schema(self) -> Json:
        return settings_schema()

    def example(self, name: str) -> Json:
        require_choice("example", name, examples.names())
        folder = self._workspace.new_folder(self._workspace.folder, name)
        self._workspace.adopt(path := examples.write_example(name, folder))
        return self._shown(Study.read(path))

    def open(self, study: str) -> Json:
        return self._shown(self._workspace.study(study))

    def change(self, study: str, settings: Json) -> Json:
        return self._saved(self._workspace.study(study).updated(settings))

    def rewrite(self, study: str, text: str) -> Json:
        return self._saved(self._workspace.study(study).rewritten(text.encode()))

    def restore(self, study: str, run: str) -> Json:
        copy = runs.folder_of(self._workspace, run) / runs.STUDY_COPY
        return self.rewrite(study, self._workspace.study(str(copy)).text)

    def answer(self, study: str, problem: str, choice: str) -> Json:
        own = self._workspace.study(study)
        for question in self._check(own).problems:
            for offered in question.choices:
                if (overview.shortened(own, str(question)), offered.label) == (problem, choice):
                    return self._saved(own.answered(question, offered))
        return self._shown(own)  # it has been answered, in another tab

    def add(self, study: str, paths: list[str], role: str) -> Json:
        own = self._workspace.study(study)
        changed, tables = intake.with_files(own, [own.folder / path for path in paths], role)
        return self._saved(changed) | {"tables": tables}

    def names(self, study: str, paths: list[str]) -> list[str]:
        own = self._workspace.study(study)
        return intake.main_files(own, [own.folder / path for path in paths])

    def attributes(self, study: str, file: str, layer: str | None = None) -> list[str]:
        try:
            table = Table(resolved(self._workspace.study(study).folder, file), layer)
        except InputError:  # the check says what is wrong with it
            return []
        return [name for name in table.header if name != table.about.geometry]

    def value(self, text: str) -> object:
        """What was typed, as a study file would read it, or else as text."""
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            return text

    def check(self, study: str, only_data: bool = False) -> Json:
        """Always afresh, since files may have changed. The map then draws on what was read."""
        own, self._checked = self._workspace.study(study), None
        found = overview.overview(own, self._check(own, only_data))
        return found | {"version": None if only_data else digest(own.source)}

    def map(
        self,
        study: str,
        aspect: float,
        source: int = 0,
        layer: str | None = None,
        species: str | None = None,
        bounds: Bounds | None = None,
    ) -> Json:
        return preview.preview(self._of_source(study, source), layer, species, bounds, aspect)

    def records_at(
        self,
        study: str,
        source: int,
        species: str | None,
        bounds: Bounds,
        spot: list[float],
        reach: float,
    ) -> Json:
        return preview.records_at(self._of_source(study, source), species, bounds, spot, reach)

    def compare(self, first: str, second: str, species: str | None = None) -> Json:
        folders = [runs.folder_of(self._workspace, name) for name in (first, second)]
        return comparison.compared(folders, species)

    def _of_source(self, study: str, source: int) -> Check:
        check = self._check(self._workspace.study(study))
        return replace(check, records=next(iter(check.sources[source:]), None))

    def _check(self, study: Study, only_data: bool = False) -> Check:
        if self._checked is None or self._checked[:2] != (study.path, study.source):
            self._checked = None  # two sets of records may not fit in memory
            self._checked = study.path, study.source, study.check(only_data)
        return self._checked[2]

    def _saved(self, study: Study) -> Json:
        is_same = study.source == study.path.read_bytes()
        return self._shown(study if is_same else self._workspace.save(study))

    def _shown(self, study: Study) -> Json:
        try:
            settings = study.settings
        except InputError:  # the check says what is wrong with it
            settings = {}
        return {
            "name": self._workspace.name_of(study.path),
            "title": title_of(settings),
            "text": study.text,
            "settings": settings,
            "version": digest(study.source),
            "default_kind": default_kind(settings.get("records")),
            "owned": self._workspace.owns(study.path),
        }
