"""A study's mistakes, gathered so that all can be told at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from sympatry.core.errors import Choice, InputError
from sympatry.data.layers.layers import Layers
from sympatry.study.config.study_file import StudyFile
from sympatry.study.settings import parse_study


class Problems(list[InputError]):
    @contextmanager
    def caught(self, *section: str, key: str | None = None) -> Iterator[None]:
        """File a refusal under its section, and go on after the block."""
        try:
            yield
        except InputError as problem:
            problem.section, problem.key = (*section, *problem.section), problem.key or key
            # A model may have met it first, in reading the records or layers for itself.
            self[:] = [
                own
                for own in self
                if own.section[:1] != ("models",) or not str(own).endswith(str(problem))
            ] + [problem]

    def none_in(self, *sections: str) -> bool:
        return {(*problem.section, problem.key)[0] for problem in self}.isdisjoint(sections)

    def complete_choices(self, file: StudyFile, lead: str, layers: Layers | None) -> None:
        """Make the readers' answers fit this study, whose leading records have the label `lead`."""
        for problem in filter(lambda own: own.choices, self):
            if lead and problem.section == ("records",):
                problem.section += (lead,)
            offered = (*_in_system_of(layers, problem), *problem.choices)
            problem.choices = tuple(own for own in offered if _can_make(file, problem, own))


def _in_system_of(layers: Layers | None, problem: InputError) -> list[Choice]:
    """Records are read first, but the layers' system is the likeliest if they state none."""
    crs = layers.grid.crs if layers else None
    is_missing = any(own.settings == {"crs": "none"} for own in problem.choices)
    if not (crs and crs.is_projected and is_missing and "records" in problem.section):
        return []
    name = f", {crs.name}" * (crs.name != "unknown")
    return [Choice(f"They are in the layers' system{name}", {"crs": crs.to_string()})]


def _can_make(file: StudyFile, problem: InputError, choice: Choice) -> bool:
    """A reader offers all its options, and not every section has a key for each."""
    before, after = file.settings, file.answered(problem, choice).settings
    return len(parse_study(after)[1]) <= len(parse_study(before)[1])
