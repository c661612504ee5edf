"""Analyses beside the models. Each module here is one section of the study, its `Settings`."""

import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from sympatry.core.tables import Tables
from sympatry.models.base import Model
from sympatry.study.config.section import Section
from sympatry.study.context import Context
from sympatry.study.reader import Reader

# Runs in any worker, so it must pickle. Files that it writes under the folder become results.
Task = Callable[[Context, Path], Tables]


@dataclass(frozen=True)
class FitTask:
    """A task that waits for the final fit of a model of one `[models.NAME]`, and is handed it."""

    entry: str
    model: str
    species: str
    task: Callable[[Model, Context, Path], Tables]


class Analysis(Section):
    @abstractmethod
    def tasks(self, reader: Reader, context: Context) -> Mapping[str, Task | FitTask]:
        """Read and check the inputs, then name the independent pieces of work."""

    def seconds(self, tasks: Mapping[str, Task | FitTask]) -> float:
        """Roughly what they take on one core."""
        return float(len(tasks))


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def named(name: str) -> type[Analysis]:
    return import_module(f"{__name__}.{name}").Settings
