"""What a section writes with: findings, text, tables, figures and maps."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from sympatry.core.files import file_name, file_names
from sympatry.plot.frames import Frame
from sympatry.plot.maps import maps
from sympatry.plot.series import Table
from sympatry.plot.style import Figure
from sympatry.report import phrasing, viewer
from sympatry.report.illustration import Detail, inline, saved
from sympatry.report.maps import SWITCHES, View, views
from sympatry.report.results import Results, Row

_LONGEST_LABEL = 36
_PHONE_INCHES = 4.2  # of a figure, at the smallest size that can be read


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sympatry.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def block(macro: str, *arguments: object) -> Markup:
    return getattr(templates().get_template("blocks.html").module, macro)(*arguments)


@dataclass(frozen=True)
class Finding:
    text: str
    caution: bool = False


@dataclass(frozen=True)
class Shown:
    """A table's cell that reads as `text` but sorts by `value`."""

    text: str
    value: float

    @classmethod
    def share(cls, share: float) -> "Shown | None":
        return cls(phrasing.percent(share), share) if math.isfinite(share) else None

    @classmethod
    def change(cls, percent: float) -> "Shown | None":
        return cls(phrasing.signed_percent(percent), percent) if math.isfinite(percent) else None


@dataclass
class Section:
    """One part of the page. All text is escaped, unless it is `markupsafe.Markup`."""

    title: str
    order: float
    results: Results
    figure_folder: Path
    map_side: int
    detail: Detail = Detail.USUAL
    blocks: list[Markup] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    later_methods: list[str] = field(default_factory=list)
    protocol: dict[tuple[str, str], str] = field(default_factory=dict)
    frames: list[Frame] = field(default_factory=list)

    def finding(self, text: str, caution: bool = False) -> None:
        """A plain sentence or two for the top of the page, or of the species' account."""
        self.findings.append(Finding(text, caution))

    def method(self, text: str) -> None:
        """A sentence for the methods paragraph. `[key]` cites an entry of `REFERENCES`."""
        self.methods.append(text)

    def later_method(self, text: str) -> None:
        """The same for what was done with the fitted models, which follows their validation."""
        self.later_methods.append(text)

    def odmap(self, subsection: str, element: str, text: str) -> None:
        """A field of the ODMAP protocol that this method knows better than the run does."""
        self.protocol[subsection, element] = text

    def heading(self, text: str) -> None:
        self.blocks.append(Markup("<h4>{}</h4>").format(text))

    def text(self, text: str) -> None:
        self.blocks.append(Markup("<p>{}</p>").format(text))

    def items(self, lines: Sequence[str]) -> None:
        if lines:
            self.blocks.append(block("items", lines))

    @contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """What is added within stays hidden until the reader opens it."""
        start = len(self.blocks)
        yield
        if inside := self.blocks[start:]:
            self.blocks[start:] = [block("folded", summary, inside)]

    def table(
        self,
        table: Table,
        caption: str = "",
        columns: Mapping[Any, str] | None = None,
        most: int | None = 200,
    ) -> None:
        """A table that sorts, and filters if it is long, cut to `most` rows.

        `columns` chooses columns and gives their headings. By default all are shown, under their
        own names made readable. A column with nothing in it is left out.
        """
        if not len(table):
            return
        head = table[:most]
        rows = head.to_dict("records") if isinstance(head, pd.DataFrame) else head
        if columns is None:
            columns = {name: phrasing.term(str(name)) for row in rows for name in row}
        cells = {name: [row.get(name) for row in rows] for name in columns}
        shown = [_column(columns[name], values) for name, values in cells.items()]
        shown = [column for column in shown if any(t not in ("", "–") for t, _ in column.cells)]
        if len(rows) < len(table):
            caption += f" The first {len(rows):,} of {len(table):,} rows; tables/ has them all."
        self.blocks.append(block("table", shown, len(rows), caption))

    def figure(
        self, name: str, draw: Callable[[], Figure], caption: str = "", least: Detail = Detail.USUAL
    ) -> None:
        """Show the figure that `draw` gives, and write it to figures/ under `name`.

        It is drawn only if the study wants the detail `least`. One without panels is left out.
        """
        if self.detail < least or not (figure := draw()).axes:
            return
        whose = [*self.results.stems.values()] if len(self.results.species) == 1 else []
        label = "-".join([*whose, file_name(name)])
        prefix = "f" + hashlib.sha256(label.encode()).hexdigest()[:8]
        drawing = inline(self._save(file_name(name), figure), figure, prefix, caption or name)
        self.blocks.append(
            block("figure", drawing, label, caption, figure.get_figwidth() > _PHONE_INCHES)
        )

    def maps(self, rows: Sequence[Row], caption: str = "") -> None:
        """A viewer for these rows of the `maps` table, with a switch for whatever varies."""
        if not (drawn := list(views(self.results, rows, self.map_side))):
            return
        options: dict[str, dict[str, str]] = {at: {} for at in SWITCHES}
        overlays = {}
        for view in drawn:
            for at, found in options.items():
                name = view.names.get(at, "")
                found[name] = view.kind.title if at == "kind" else name
            if (key := viewer.overlay_key(view)) not in overlays:
                overlays[key] = viewer.overlay_data(view)
                self.frames.append(view.frame)
        if "suitability" in options["kind"]:
            options["kind"]["suitability"] = self.results.quantity
        switches = {at: found for at, found in options.items() if len(found) > 1}
        shown = [(view, viewer.picture(view), viewer.view_data(view)) for view in drawn]
        self.blocks.append(block("viewer", shown, overlays, switches, caption))
        if self.detail >= Detail.EVERY_MAP:
            self._save_maps(drawn)

    def _save_maps(self, drawn: list[View]) -> None:
        stems = file_names({name for view in drawn for name in view.names.values()})
        for view in drawn:
            # A species' own folder already bears its name.
            parts = [
                stems[name]
                for at, name in view.names.items()
                if name and (at != "species" or len(self.results.species) > 1)
            ]
            self._save(".".join(["map", *parts]), maps([view.panel()]))

    def _save(self, stem: str, figure: Figure) -> str:
        return saved(figure, self.figure_folder / stem, self.results.run.get("formats", ["svg"]))


class _Column(NamedTuple):
    heading: str
    style: str
    cells: list[tuple[str, float | None]]


def _column(heading: str, values: list[object]) -> _Column:
    cells: list[tuple[str, float | None]] = [
        (value.text, value.value) if isinstance(value, Shown) else (phrasing.cell(value), None)
        for value in values
    ]
    style = ""
    if any(isinstance(v, Real | Shown) and not isinstance(v, bool) and v == v for v in values):
        style = "number"
    elif any(len(re.sub("<.*?>", "", text)) > _LONGEST_LABEL for text, _ in cells):
        style = "prose"
    return _Column(heading, style, cells)
