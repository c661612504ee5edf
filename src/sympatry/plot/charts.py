"""Charts of tidy tables. Arguments name columns: `by` gives the series, `panels` the panels.

Series, panels and rows keep the order in which they first appear in the table. `order` lists the
series instead, so that each keeps its colour from chart to chart. Panels share their scale unless
`shared` is false. `ax` gives Matplotlib axes to draw on, one for each panel.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from sympatry.core.geo import Floats
from sympatry.core.map_kinds import DIVERGING, HABITAT
from sympatry.core.wording import decimals, term
from sympatry.plot.colours import FAINT, INK, MUTED, Look, look
from sympatry.plot.diagrams import network
from sympatry.plot.panels import Panels, Shape, mark_level, name_columns, name_ticks
from sympatry.plot.scales import Limits, blended, span
from sympatry.plot.series import Rows, Split, Table, grouped
from sympatry.plot.style import PAGE_WIDTH, Figure, Target, plain, styled, text_width

__all__ = ["bars", "boxes", "heatmap", "histogram", "intervals", "lines", "network"]

_MOST_PRINTED_CELLS = 200


def _label(given: str | None, column: str) -> str:
    return term(column) if given is None else given


def panel_size(count: int) -> tuple[float, float]:
    """One or two panels are each a journal's column wide. More go three to a row."""
    return (3.3, 2.5) if count <= 2 else (2.25, 1.8)


@styled()
def lines(
    table: Table,
    x: str,
    y: str,
    *,
    by: str | None = None,
    order: Sequence[str] = (),
    panels: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    y_limits: Limits | None = None,
    markers: bool = False,
    join: bool = True,
    reference: float | str | None = None,
    shared: bool = True,
    ax: Target = None,
) -> Figure:
    """Curves, with a band from `lower` to `upper`; points alone with `join=False`.

    A panel whose x values are text gets a marker for each. `reference` is a level to mark, or
    "diagonal".
    """
    split = Split(table, by, panels, order)
    raw, xs = split.raw(x), split.numbers(x)
    heights = np.array([split.numbers(column) for column in (y, lower, upper)])
    level = [reference] if isinstance(reference, int | float) else []
    size = panel_size(len(split.panels))
    grid = Panels(list(split.panels), size, ax, margin=0.2)
    for axes, rows in zip(grid.axes, split.panels.values(), strict=True):
        limits = y_limits or span(heights if shared else heights[:, rows], level, margin=0.06)
        axes.set_ylim(limits)
        if names := list(dict.fromkeys(raw[i] for i in rows if isinstance(raw[i], str))):
            place = {name: i for i, name in enumerate(names)}
            xs[rows] = [place.get(raw[i], np.nan) for i in rows]
            name_columns(axes, names, size[0] - 0.4)
        else:
            axes.set_xlim(span(xs[rows], margin=0.04 if markers or not join else 0))
        if reference == "diagonal":
            axes.plot(limits, limits, color=MUTED, linewidth=0.7, linestyle=":")
        elif level:
            mark_level(axes, y=level[0])
        for shift, own, part in split.series(rows):
            part = part[np.argsort(xs[part], kind="stable")]
            across = xs[part] + (0.6 * shift if names else 0)
            if join and not names:
                draw_curve(axes, across, heights[:, part], own, markers)
            else:
                draw_points(axes, across, heights[:, part], own)
    grid.label(_label(x_label, x), _label(y_label, y))
    grid.legend(split.keys("line" if join else "marker"))
    return grid.figure


def draw_curve(axes: Axes, x: Floats, heights: Floats, own: Look, markers: bool = False) -> None:
    """`heights` are the values and the lower and upper edges of their band."""
    y, low, high = heights
    if np.isfinite(low + high).any():
        axes.fill_between(x, low, high, color=own.colour, alpha=0.16, linewidth=0)
    axes.plot(x, y, color=own.colour, linestyle=own.dash, marker=own.marker if markers else "")


def draw_points(axes: Axes, x: Floats, heights: Floats, own: Look) -> None:
    """`heights` are the values and the lower and upper ends of their whiskers."""
    y, low, high = heights
    if (known := np.isfinite(x + low + high)).any():
        axes.vlines(x[known], low[known], high[known], own.colour, linewidth=1.1)
    axes.plot(x, y, color=own.colour, linestyle="", marker=own.marker)


def _by_row(
    split: Split,
    label: str,
    x_label: str,
    limits: Callable[[Rows], Limits],
    shared: bool,
    reference: float | None,
    draw: Callable[[Axes, Floats, float, Look, Rows], None],
    shape: Shape,
    ax: Target,
) -> Figure:
    """Panels with a row for each label. `draw` gets a series' heights, thickness, look and rows."""
    labels, everything = split.names(label), np.arange(len(split.table))
    listed = [list(grouped(labels, rows)) for rows in split.panels.values()]
    texts = {name: plain(name, 34, 2) for name in labels}
    named = max(map(text_width, texts.values()), default=0)
    same_rows = all(set(own) == set(listed[0]) for own in listed)
    pitch = 0.09 + 0.1 * len(split.looks)
    pitch = max(pitch, 0.28 * any("\n" in text for text in texts.values()))
    height = 0.55 + 0.25 * any(split.panels) + pitch * max(map(len, listed), default=1)
    wide = min(2.7, (PAGE_WIDTH - named) / min(max(len(listed), 1), 3 if named < 1.3 else 2))
    size, margin = ((wide, height), named) if same_rows else ((1.9 + named, height), 0)
    grid = Panels(list(split.panels), size, ax, margin)
    for place, (axes, rows) in enumerate(zip(grid.axes, split.panels.values(), strict=True)):
        own_labels = listed[0 if same_rows else place]
        heights = {name: i for i, name in enumerate(own_labels)}
        name_ticks(axes.yaxis, dict(enumerate(texts[name] for name in heights)))
        is_named = grid.starts_row(place) or not same_rows
        axes.tick_params(axis="y", left=False, length=0, labelleft=is_named)
        axes.set(xlim=limits(everything if shared else rows), ylim=(len(heights) - 0.5, -0.5))
        if shape == "marker" or len(split.looks) > 1:
            axes.hlines(np.arange(1, len(heights)) - 0.5, *axes.get_xlim(), FAINT, linewidth=0.6)
        mark_level(axes, x=reference)
        for shift, own, part in split.series(rows):
            at = np.array([heights[labels[i]] for i in part]) + 0.76 * shift
            draw(axes, at, 0.68 / len(split.looks), own, part)
    grid.label(x_label)
    grid.legend(split.keys(shape))
    return grid.figure


@styled()
def bars(
    table: Table,
    label: str,
    value: str,
    *,
    by: str | None = None,
    order: Sequence[str] = (),
    panels: str | None = None,
    x_label: str | None = None,
    ax: Target = None,
) -> Figure:
    """A horizontal bar from zero for each row, with its value at the end."""
    split = Split(table, by, panels, order)
    values = split.numbers(value)
    low, high = span(values, [0])
    room, digits = 0.22 * (high - low), max(math.ceil(1.3 - math.log10(high - low)), 0)
    limits = (low - room * (low < 0), high + room * bool((values >= 0).any()))

    def draw(axes: Axes, at: Floats, thickness: float, own: Look, rows: Rows) -> None:
        known = np.isfinite(values[rows])
        sizes = values[rows][known]
        axes.barh(at[known], sizes, thickness, color=own.colour)
        for y, size in zip(at[known], sizes, strict=True):
            side, gap = ("right", -2) if size < 0 else ("left", 2)
            axes.text(
                size, y, decimals(size, digits), ha=side, va="center",
                color=MUTED, fontsize="small", in_layout=False,
                transform=offset_copy(axes.transData, axes.get_figure(root=True), gap, 0, "points"),
            )  # fmt: skip

    zero = 0 if low < 0 else None
    title = _label(x_label, value)
    return _by_row(split, label, title, lambda _: limits, True, zero, draw, "box", ax)


@styled()
def intervals(
    table: Table,
    label: str,
    value: str,
    lower: str | None = None,
    upper: str | None = None,
    *,
    by: str | None = None,
    order: Sequence[str] = (),
    panels: str | None = None,
    x_label: str | None = None,
    x_limits: Limits | None = None,
    reference: float | None = None,
    shared: bool = True,
    ax: Target = None,
) -> Figure:
    """A marker for each row, on a line from `lower` to `upper`. Rows may share a label."""
    split = Split(table, by, panels, order)
    values, lows, highs = (split.numbers(column) for column in (value, lower, upper))
    marked = [] if reference is None else [reference]

    def limits(rows: Rows) -> Limits:
        return x_limits or span(values[rows], lows[rows], highs[rows], marked, margin=0.06)

    def draw(axes: Axes, at: Floats, thickness: float, own: Look, rows: Rows) -> None:
        if (known := np.isfinite(lows + highs)[rows]).any():
            axes.hlines(at[known], lows[rows][known], highs[rows][known], own.colour, linewidth=1.2)
        opacity = 1 if len(set(at)) == len(at) else 0.7
        axes.plot(
            values[rows], at, own.marker, color=own.colour, alpha=opacity, markeredgewidth=0.4
        )

    title = _label(x_label, value)
    return _by_row(split, label, title, limits, shared, reference, draw, "marker", ax)


@styled()
def boxes(
    table: Table,
    label: str,
    value: str,
    *,
    by: str | None = None,
    order: Sequence[str] = (),
    panels: str | None = None,
    x_label: str | None = None,
    reference: float | None = None,
    shared: bool = True,
    ax: Target = None,
) -> Figure:
    """The values of each label as a box: median, quartiles, and a line over their whole range."""
    split = Split(table, by, panels, order)
    values = split.numbers(value)

    def limits(rows: Rows) -> Limits:
        return span(values[rows], [] if reference is None else [reference], margin=0.06)

    def draw(axes: Axes, at: Floats, thickness: float, own: Look, rows: Rows) -> None:
        known = np.isfinite(values[rows])
        if not (heights := np.unique(at[known])).size:
            return
        least, low, median, high, most = np.transpose(
            [np.quantile(values[rows][known & (at == y)], np.linspace(0, 1, 5)) for y in heights]
        )
        axes.hlines(heights, least, most, own.colour, linewidth=0.9)
        axes.barh(heights, high - low, thickness * 0.85, low, color=own.colour, zorder=2)
        axes.vlines(median, heights - thickness / 2, heights + thickness / 2, INK, zorder=3)

    title = _label(x_label, value)
    return _by_row(split, label, title, limits, shared, reference, draw, "box", ax)


@styled()
def histogram(
    table: Table,
    value: str,
    edges: Sequence[float],
    *,
    panels: str | None = None,
    x_label: str | None = None,
    y_label: str = "Count",
    reference: float | None = None,
    ax: Target = None,
) -> Figure:
    """How many rows fall between each pair of `edges`."""
    split = Split(table, None, panels)
    values = split.numbers(value)
    counts = [np.histogram(values[rows], edges)[0] for rows in split.panels.values()]
    grid = Panels(list(split.panels), panel_size(len(counts)), ax, margin=0.2)
    for axes, heights in zip(grid.axes, counts, strict=True):
        axes.bar(
            edges[:-1], heights, np.diff(edges), align="edge",
            color=look(0).colour, edgecolor="white", linewidth=0.6,
        )  # fmt: skip
        axes.set(xlim=span(edges), ylim=(0, 1.04 * span(*counts, [5])[1]))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        mark_level(axes, x=reference)
    grid.label(_label(x_label, value), y_label)
    return grid.figure


@styled()
def heatmap(
    table: Table,
    x: str,
    y: str,
    value: str,
    *,
    panels: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    label: str | None = None,
    limits: Limits | None = None,
    marked: str | None = None,
    printed: bool = False,
    shared: bool = True,
    ax: Target = None,
) -> Figure:
    """A value over a grid of numbers or names. Values of both signs diverge from zero.

    Cells get a dot where the column `marked` is true, and their value if it is to be `printed`.
    """
    split = Split(table, None, panels)
    values, across, up = split.numbers(value), split.raw(x), split.raw(y)
    dotted = split.numbers(marked) == 1
    cells = [
        (_cells([across[i] for i in rows]), _cells([up[i] for i in rows]))
        for rows in split.panels.values()
    ]
    sides = [[_room(own[axis][0]) for own in cells] or [(0.0, 0.0)] for axis in (0, 1)]
    (width, below), (height, beside) = (np.max(own, axis=0) for own in sides)
    width = min(max(width, 2.0), 2.1 if len(cells) > 1 else PAGE_WIDTH)
    size = (width + beside + 1.1, max(height, 1.2) + 0.7 * below + 0.65)
    grid = Panels(list(split.panels), size, ax)
    for axes, rows, ((x_ticks, columns), (y_ticks, levels)) in zip(
        grid.axes, split.panels.values(), cells, strict=True
    ):
        low, high = limits or span(values if shared else values[rows])
        stops = DIVERGING if low < 0 < high else HABITAT
        low, high = (-max(-low, high), max(-low, high)) if low < 0 < high else (low, high)
        image = np.full((levels.max() + 1, columns.max() + 1), np.nan)
        image[levels, columns] = values[rows]
        xs, ys = _edges(x_ticks, image.shape[1]), _edges(y_ticks, image.shape[0])
        colours = ListedColormap(blended(stops))
        mesh = axes.pcolormesh(xs, ys, image, cmap=colours, vmin=low, vmax=high)
        bar = grid.figure.colorbar(mesh, ax=axes, label=plain(_label(label, value), 30), aspect=24)
        bar.ax.set_navigate(False)
        if isinstance(x_ticks, list):
            name_columns(axes, x_ticks, width)
        if isinstance(y_ticks, list):
            name_ticks(axes.yaxis, dict(enumerate(plain(name, 32, 2) for name in y_ticks)))
            axes.invert_yaxis()
        at_x, at_y = (xs[columns] + xs[columns + 1]) / 2, (ys[levels] + ys[levels + 1]) / 2
        axes.plot(at_x[dotted[rows]], at_y[dotted[rows]], "o", color=INK, mec="white", ms=6)
        if printed and len(rows) <= _MOST_PRINTED_CELLS:
            for *middle, number in zip(at_x, at_y, values[rows], strict=True):
                _print_cell(axes, middle, number, mesh.to_rgba(number))
    grid.label(_label(x_label, x), _label(y_label, y))
    return grid.figure


def _print_cell(axes: Axes, middle: list[float], number: float, shade: Floats) -> None:
    if np.isfinite(number):
        text, ink = decimals(number, 2), INK if sum(shade[:3]) > 1.5 else "white"
        axes.text(
            middle[0], middle[1], text, color=ink, ha="center", va="center",
            fontsize="small", in_layout=False,
        )  # fmt: skip


def _cells(values: list[str | float]) -> tuple[Limits | list[str], Rows]:
    """An axis for a grid, numeric only if its steps are even, and each value's place on it."""
    if any(isinstance(value, str) for value in values):
        places, names = pd.factorize(np.array(values, dtype=object))
        return [str(name) for name in names], places
    steps, places = np.unique(np.array(values), return_inverse=True)
    gaps = np.diff(steps)
    if len(steps) > 10 and np.allclose(gaps, gaps[0], rtol=0.02, atol=0):
        return (steps[0] - gaps[0] / 2, steps[-1] + gaps[0] / 2), places
    return [f"{step:.4g}" for step in steps], places


def _edges(ticks: Limits | list[str], cells: int) -> Floats:
    low, high = (-0.5, cells - 0.5) if isinstance(ticks, list) else ticks
    return np.linspace(low, high, cells + 1)


def _room(ticks: Limits | list[str]) -> tuple[float, float]:
    """The inches that an axis of a grid needs along it, and for its labels."""
    if not isinstance(ticks, list):
        return 2.4, 0.3
    longest = max(text_width(plain(name, 32, 2)) for name in ticks)
    return min(0.32 * len(ticks), max(3.8, (0.25 if longest > 1.5 else 0.13) * len(ticks))), longest
