"""The rows of the `maps` table as maps to draw, each with its scale, records and outlines."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import shapely

from sympatry.core.map_kinds import KINDS, Kind, change_in_range, kind_of
from sympatry.plot.frames import Frame, crs_of
from sympatry.plot.maps import Map
from sympatry.plot.overlays import Marks, Outline, outlines_in
from sympatry.plot.scales import Scale, Values, scale_of
from sympatry.report import phrasing
from sympatry.report.levels import finer_areas, limiting_levels
from sympatry.report.map_files import read_map
from sympatry.report.record_marks import coarsened, record_marks
from sympatry.report.results import Results, Row

Read = tuple[Row, Values, Frame]
SWITCHES = ("species", "model", "level", "scenario", "time", "kind")


@dataclass(frozen=True, eq=False)
class View:
    """One map, ready for the page's viewer or for a figure."""

    names: dict[str, str]
    kind: Kind
    frame: Frame
    values: Values
    scale: Scale
    records: Marks | None = None
    outlines: Sequence[Outline] = ()
    year: int | None = None

    @property
    def subject(self) -> str:
        text = " · ".join(name for at, name in self.names.items() if at != "kind" and name)
        return f"{text} ({self.year})" if self.year and str(self.year) not in text else text

    @property
    def is_of_records(self) -> bool:
        """Whether the records belong on it: they are of the present, and tell of suitability."""
        return self.names["scenario"] == "present" and self.names["kind"] == "suitability"

    def panel(self, title: str | None = None, with_records: bool = True) -> Map:
        # A few wide squares would only rule a grid over a figure.
        wanted = with_records and self.is_of_records
        marks = [self.records] if wanted and self.records and not self.records.cell else []
        title = self.subject if title is None else title
        return Map(title, self.frame, self.values, self.scale, marks, self.outlines)


def views(results: Results, rows: Sequence[Row], side: int) -> Iterator[View]:
    """The maps of these rows of the `maps` table. Those of one kind share a colour scale."""
    overlays: dict[tuple[str, Frame], tuple[Marks | None, list[Outline]]] = {}
    for view in _bare_views(results, rows, side):
        if (key := (view.names.get("species", ""), view.frame)) not in overlays:
            overlays[key] = record_marks(key[1], results, key[0]), outlines(results, view.frame)
        yield replace(view, records=overlays[key][0], outlines=overlays[key][1])


def outlines(results: Results, frame: Frame) -> list[Outline]:
    """The study's own outlines, and where a chain's finer levels lie."""
    crs = crs_of(results.run.get("crs"))
    shapes = [
        (label, shapely.transform(lines, partial(frame.placed, crs=crs)))
        for label, lines in results.outlines
    ]
    for label, area in finer_areas(results, frame).items():
        shapes.append((label, shapely.LineString(frame.placed(area.edge(), area.crs))))
    return outlines_in(frame, shapes)


def _bare_views(results: Results, rows: Sequence[Row], side: int) -> Iterator[View]:
    by_kind: dict[str, list[Row]] = {}
    for row in rows:
        by_kind.setdefault(row["kind"], []).append(row)
    order = {name: i for i, name in enumerate(KINDS)}
    for name in sorted(by_kind, key=lambda name: order.get(name, len(order))):
        maps = [(row, *read_map(results.folder / row["path"], side)) for row in by_kind[name]]
        if name == "supported" and not results.run.get("exact_places"):
            maps = [(row, coarsened(values, frame), frame) for row, values, frame in maps]
        yield from _scaled(results, maps)
        if name == "range":
            yield from _scaled(results, [] if "change" in by_kind else list(_changes(maps)))
            for row, values, frame, kind in limiting_levels(results, maps):
                yield View(
                    _names(row), kind, frame, values, scale_of(kind, [values]), year=_year(row)
                )


def _names(row: Row) -> dict[str, str]:
    given = {at: row[at] for at in SWITCHES if row.get(at) is not None and row[at] == row[at]}
    return {at: phrasing.label(v) for at, v in given.items()}


def _year(row: Row) -> int | None:
    return int(float(year)) if (year := row.get("year")) and year == year else None


def _changes(ranges: list[Read]) -> Iterator[Read]:
    def model(row: Row, frame: Frame) -> tuple[object, ...]:
        return *(_names(row).get(at) for at in ("species", "model", "level")), frame

    now = {model(r, frame): values for r, values, frame in ranges if r["scenario"] == "present"}
    for row, values, frame in ranges:
        if row["scenario"] != "present" and model(row, frame) in now:
            change = {**row, "kind": "change", "base_kind": "change"}
            yield change, change_in_range(now[model(row, frame)], values), frame


def _scaled(results: Results, maps: list[Read]) -> Iterator[View]:
    shared = None
    for row, values, frame in maps:
        kind = kind_of(row["kind"], row.get("base_kind"))
        if row["kind"] == "suitability":
            kind = replace(kind, title=results.quantity_of(row["model"]))
            if row["model"] in results.distinct("detection", "model"):
                kind = replace(kind, meaning="The chance that a site is occupied, seen or not.")
        if (labels := _labels(results, row, kind)) is not None:
            scale = scale_of(kind, [values], labels)
        else:
            scale = shared = shared or scale_of(kind, [other for _, other, _ in maps])
        yield View(_names(row), kind, frame, values, scale, year=_year(row))


def _labels(results: Results, row: Row, kind: Kind) -> list[str] | None:
    """The names behind a map's codes: its own `labels`, else the model's predictors."""
    if isinstance(row.get("labels"), str) and row["labels"]:
        return json.loads(row["labels"])
    if not kind.named:
        return None
    found = results.rows(
        "settings", species=row["species"], model=row["model"], setting="predictors"
    )
    return [results.names.full(name) for name in found[0]["value"].split(", ")] if found else []
