"""A grid of panels under one legend, on a new figure or on the user's own axes."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, MaxNLocator

from sympatry.core.errors import InputError
from sympatry.plot.colours import MUTED, Look
from sympatry.plot.style import (
    LETTER_WIDTH,
    PAGE_WIDTH,
    Figure,
    Target,
    axes_in,
    plain,
    text_width,
)

Shape = Literal["line", "marker", "box"]
_LEGEND_ROW = 0.19


class Panels:
    """`size` is that of one panel with its labels, in inches. `margin` is for the first column's.

    Make and fill it within `styled`.
    """

    def __init__(
        self,
        titles: Sequence[str],
        size: tuple[float, float],
        target: Target = None,
        margin: float = 0.0,
        columns: int | None = None,
    ) -> None:
        self.is_own, count = target is None, len(titles)
        most = columns or max(int((PAGE_WIDTH - margin) / size[0] + 0.01), 1)
        rows = max(math.ceil(count / most), 1)
        self.columns = max(math.ceil(count / rows), 1) if self.is_own else 1
        self.letters = int(size[0] / LETTER_WIDTH) - 4
        if self.is_own:
            width, height = margin + size[0] * self.columns, size[1] * rows
            self.figure = Figure(figsize=(width, height), layout="constrained")
            grid = self.figure.add_gridspec(rows, self.columns)
            self.axes = [self.figure.add_subplot(grid[place]) for place in range(count)]
        else:
            self.axes, self.figure = given_axes(target, count)
        for axes, title in zip(self.axes, titles, strict=True):
            if title:
                axes.set_title(plain(title, self.letters, 2))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def starts_row(self, place: int) -> bool:
        return place % self.columns == 0

    def label(self, x: str = "", y: str = "") -> None:
        """Axis titles, only at the foot of each column and the start of each row."""
        for place, axes in enumerate(self.axes):
            if x and (not self.is_own or place + self.columns >= len(self.axes)):
                axes.set_xlabel(plain(x, self.letters + 4))
            if y and self.starts_row(place):
                axes.set_ylabel(plain(y, 34))

    def legend(self, keys: Mapping[str, Artist]) -> None:
        if not keys or not self.axes:
            return
        labels, handles = [plain(label, 60, 2) for label in keys], list(keys.values())
        if not self.is_own:
            self.axes[0].legend(handles, labels)
            return
        width, height = self.figure.get_size_inches()
        entry = max(map(text_width, labels)) + 0.5
        rows = math.ceil(len(labels) / max(int(width / entry), 1))
        if rows > 4 and width + entry <= PAGE_WIDTH:
            self.figure.set_size_inches(width + entry, max(height, _LEGEND_ROW * len(labels)))
            self.figure.legend(handles, labels, loc="outside right center", borderpad=0)
            return
        rows = 1 if sum(text_width(label) + 0.45 for label in labels) < width else rows
        self.figure.set_size_inches(max(width, entry), height + _LEGEND_ROW * rows + 0.1)
        self.figure.legend(
            handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / rows),
            columnspacing=1.2, borderpad=0, handletextpad=0.5,
        )  # fmt: skip


def given_axes(target: Target, count: int) -> tuple[list[Axes], Figure]:
    """The first `count` of the user's axes, and their figure."""
    axes = axes_in(target)
    if len(axes) < max(count, 1):
        raise InputError(
            f"This figure has {count} panels, but ax= holds {len(axes)}. Make them with "
            f"matplotlib.pyplot.subplots(1, {count}), or leave ax= out."
        )
    return axes[:count], cast(Figure, axes[0].get_figure(root=True))


def key(look: Look, shape: Shape, opacity: float = 1.0) -> Artist:
    """A legend's sample of a series."""
    if shape == "box":
        return Patch(facecolor=look.colour, alpha=opacity)
    if shape == "line":
        return Line2D([], [], color=look.colour, linestyle=look.dash)
    return Line2D([], [], color=look.colour, linestyle="", marker=look.marker)


def mark_level(axes: Axes, x: float | None = None, y: float | None = None) -> None:
    """A dotted line across the panel, such as that of chance or of no effect."""
    for draw, level in ((axes.axvline, x), (axes.axhline, y)):
        if level is not None:
            draw(level, color=MUTED, linewidth=0.7, linestyle=":", zorder=1)


def name_ticks(axis: Axis, labels: Mapping[float, str]) -> None:
    """As `Axis.set_ticks`, which would make every tick at once, whether or not it is drawn."""
    axis.set_major_locator(FixedLocator(list(labels)))
    axis.set_major_formatter(partial(_name_at, labels))


def _name_at(labels: Mapping[float, str], place: float, _: int | None) -> str:
    return labels.get(place, "")


def name_columns(axes: Axes, names: Sequence[object], room: float) -> None:
    """Names at 0, 1, 2... along the x axis, on a slant if they need more than `room` inches."""
    labels = [plain(name, 26, 1) for name in names]
    name_ticks(axes.xaxis, dict(enumerate(labels)))
    if len(labels) * (max(map(text_width, labels), default=0) + 0.01) > room:
        axes.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
    axes.set_xlim(-0.5, len(labels) - 0.5)
