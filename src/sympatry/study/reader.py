"""Opening the files that a study names, and noting which were opened for what."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import shapely
from pydantic_core import to_jsonable_python
from pyproj import CRS

from sympatry.core.confinement import require_readable
from sympatry.core.errors import InputError, refusals_in, require_choice, suggestion
from sympatry.core.files import matching
from sympatry.data.derived import Derivation
from sympatry.data.formats.tables import Table
from sympatry.data.formats.vectors import read_shapes, with_companions
from sympatry.data.layers.layers import Layers
from sympatry.data.layers.opening import layer_names_in
from sympatry.data.places import PRESENT
from sympatry.data.rasters.layer_names import match
from sympatry.data.rasters.reshaping import reshaped
from sympatry.data.records.coordinates import has_places
from sympatry.data.records.records import Records
from sympatry.study.config.data_sections import (
    LayersSection,
    PointsSection,
    RecordsSection,
    Rescaling,
)
from sympatry.study.config.shared_settings import SharedSettings
from sympatry.study.results.freshness import Watch


@dataclass
class Origin:
    """Some settings, and the files that they led to: together, all that a result depends on."""

    settings: list[object] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


class Reader:
    """Resolves paths against the study's folder.

    Attributes
    ----------
    crs
        What layers that state no reference system are taken to be in.
    sources, other_records
        Named sets of layers and of records that models have asked for. They find them in
        `Environment.sources` and `Survey.other_records`.
    offered_layers
        Models' own layers, the first of which serve a study that has no `[layers]`.
    needed
        Picks, from the names of the study's layers, those that some model reads.
    origins
        What each part of the study was made from, as `credit` has noted.
    watch
        Every file whose change could matter.
    notes
        What the report should say about how the inputs were understood.
    """

    def __init__(self, folder: Path, study: SharedSettings) -> None:
        self.folder, self.study, self.screening = folder, study, study.screening
        declared = (own.crs for own in (study.layers, study.records) if own and own.crs)
        self.crs: CRS | str | None = next(declared, "EPSG:4326")
        self.sources: dict[str, Layers] = {}
        self.other_records: dict[str, Records] = {}
        self.needed: Callable[[Sequence[str]], list[str]] = list
        self.watch = Watch()
        self.notes: list[str] = []
        self.offered_layers: list[LayersSection] = []
        self.origins: dict[tuple[str, ...], Origin] = {}
        self._uncredited = Origin()

    def credit(self, *part: str, settings: object = None) -> None:
        """Note that a part of the study rests on these settings, and on all read since the last."""
        origin, read = self.origins.setdefault(part, Origin()), self._uncredited
        origin.settings += [to_jsonable_python(settings, fallback=str), *read.settings]
        origin.files += dict.fromkeys(read.files)
        self._uncredited = Origin()

    def scenario_labels(self, name: str) -> list[str]:
        """The names that a scenario's environments go by: its own, and its climate models'."""
        scenarios = self.study.scenarios
        require_choice("scenario", name, [PRESENT, *scenarios])
        labels = [name, *(scenarios[name].members(name) if name != PRESENT else ())]
        self._uncredited.settings += labels
        return labels

    def file(self, typed: str, key: str | None = None) -> Path:
        """An input file, or an unpacked archive's folder, which must exist."""
        path = resolved(self.folder, typed)
        if not path.exists():
            beside = sorted(other.name for other in path.parent.glob("*"))
            hint = suggestion(path.name, beside) if beside else "Check the path."
            raise InputError(f"There is no file {path}. {hint}", key=key)
        if path.is_dir():
            self.watch.look(path / "**/*")
        self._note(sorted(matching(path / "**/*")) if path.is_dir() else with_companions(path))
        return path

    def table(self, section: PointsSection) -> Table:
        """For its header."""
        return Table(self.file(section.file, "file"), section.sheet, has_places)

    def area(
        self,
        typed: str,
        crs: CRS | None,
        where: Mapping[str, object] | None = None,
        key: str | None = None,
    ) -> shapely.Geometry:
        """A vector file's shapes as one."""
        return shapely.union_all(read_shapes(self.file(typed, key), crs, where))

    def records(self, section: RecordsSection, keep: Iterable[str] = ()) -> Records:
        """Records after the section's filters. `keep` names further columns to read.

        Thinning waits for the cleaning, so that no unusable record displaces a good one.
        """
        wanted = dict.fromkeys([*section.all_predictors, *section.where, *keep])
        records = self._read_records(section, list(wanted)).without_rows(section.leave_out)
        filters = section.model_dump(include={"start", "end", "months", "max_precision_m", "where"})
        return records.filter(**filters)

    def whole_records(self) -> Records:
        """The study's records, for a model that needs their species or system as it is built."""
        assert self.study.records is not None
        return self._read_records(self.study.records, True)

    def layer_names(self) -> list[str]:
        """Of every set of layers so far. A column that is named like one is taken for it."""
        sets, opened = [*self.sources.values()], [*self._uncredited.files]
        with suppress(InputError):  # told when the layers' own turn comes
            sets += [self.layers(self.study.layers)] if self.study.layers else []
        self._uncredited.files = opened
        return [name for layers in sets for name in layers.names]

    def _read_records(self, section: RecordsSection, keep: list[str] | bool) -> Records:
        options = section.model_dump(include=set(signature(Records.read).parameters))
        predictors = [*self.layer_names(), *section.all_predictors]
        return Records.read(
            self.file(section.file, "file"), keep=keep, layers=predictors, **options
        )

    def layers(self, section: LayersSection) -> Layers:
        own = {"files", "crs", "shapes", "derived", "use", "extent", "cell_size", "time", "within"}
        options = section.model_dump(exclude=own)
        # Derived layers may rest on any other, so with them all are opened and some kept later.
        use = None if section.derived or section.shapes else section.use
        opened = partial(self.rasters, section.files, section.crs or self.crs, **options)
        try:
            layers = opened(use=use)
        except InputError:  # perhaps over a layer that no model names
            if section is not self.study.layers or section.use or section.derived or section.shapes:
                raise
            names = layer_names_in(
                [resolved(self.folder, name) for name in section.files], section.dated_names
            )
            layers = opened(use=self.needed(names))
        layers = layers.on(reshaped(layers.grid, section.extent, section.cell_size))
        for name, shapes in section.shapes.items():
            with refusals_in("", "shapes", name):
                layers = layers.with_shapes(
                    name, self.file(shapes.file), shapes.where, shapes.layer
                )
        for name, derived in section.derived.items():
            if taken := match(name, layers.names):
                raise InputError(f"The derived layer {name!r} is named like {taken!r}. Rename it.")
            made = {spec.name: spec for spec in layers.derivations}
            spec = derived.single(name)
            # A saved model rebuilds each predictor alone, so each must lead back to a raw layer.
            layers = layers.derive([_rooted(spec, made)])
        layers = layers if section.use is None else layers.only(section.use)
        if isinstance(within := section.within, str):
            return layers.within(self.area(within, layers.grid.crs, key="within"))
        return layers.within(shapely.make_valid(shapely.Polygon(within))) if within else layers

    def rasters(
        self,
        typed: Sequence[str],
        crs: CRS | str | None,
        rescale: Rescaling | None = None,
        **options: Any,
    ) -> Layers:
        """Layers from paths, folders and globs."""
        paths = [resolved(self.folder, name) for name in typed]
        for path in paths:
            # A folder may hold rasters, or Esri grids, which are folders themselves.
            for pattern in (path / "*", path / "*/hdr.adf") if path.is_dir() else (path,):
                self.watch.look(pattern)
        layers = Layers.open(paths, crs=crs or "none", rescale=rescale, **options)
        self._note(layers.files)
        return layers

    def _note(self, files: Iterable[Path]) -> None:
        for path in files:
            require_readable(path)
            self._uncredited.files.append(path)
            self.watch.use(path)


def resolved(folder: Path, typed: str) -> Path:
    """Where a path in a study leads."""
    if re.search(r"[\a\b\f\n\r\t]", typed.strip()):
        raise InputError(
            f"In the path {typed!r}, a backslash changes the next letter. Use forward slashes."
        )
    path = Path(typed.strip().replace("\\", "/")).expanduser()
    path = Path(os.path.normpath(folder.resolve() / path))
    require_readable(path)
    return path


def _rooted(spec: Derivation, made: dict[str, Derivation]) -> Derivation:
    if isinstance(spec.source, Derivation):
        return replace(spec, source=_rooted(spec.source, made))
    return replace(spec, source=made.get(spec.source, spec.source))
