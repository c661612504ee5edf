"""Maps for a journal: coasts and borders, a graticule, a scale bar, a locator and keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from sympatry.core.geo import Floats
from sympatry.plot.colours import BORDER, COAST, INK, LAND, MUTED, RECORD, SEA
from sympatry.plot.frames import Frame, graticule, in_degrees, widths_km
from sympatry.plot.geography import Geography, geography, locator
from sympatry.plot.map_layout import LOCATOR, Box, class_labels, lay_out
from sympatry.plot.overlays import Marks, Outline
from sympatry.plot.panels import given_axes, name_ticks
from sympatry.plot.scales import NO_DATA, Classes, Ramp, Scale, Values, round_up
from sympatry.plot.style import (
    FONT_SIZE,
    LETTER_WIDTH,
    Figure,
    Target,
    plain,
    styled,
)

_CORNERS = {"NW": (0.015, 0.765, 0.22, 0.22), "NE": (0.765, 0.765, 0.22, 0.22)}
_EXTENSIONS = {(True, False): "min", (False, True): "max", (True, True): "both"}
Entry = tuple[str, Artist]  # of a key


@dataclass(frozen=True, eq=False)
class Map:
    """One panel. `values` run in rows from the north, and are coloured by `scale`."""

    title: str
    frame: Frame
    values: Values | None = None
    scale: Scale | None = None
    marks: Sequence[Marks] = ()
    outlines: Sequence[Outline] = ()


@styled()
def maps(panels: Sequence[Map], *, columns: int | None = None, ax: Target = None) -> Figure:
    """Maps side by side, with one key for each scale and a locator for the first."""
    if ax is not None:
        return _on_given_axes(panels, ax)
    if not panels:
        return Figure()
    overlays, frames = _overlay_keys(panels), [panel.frame for panel in panels]
    is_located = locator(frames[0]) is not None
    scales, titles = [panel.scale for panel in panels], [panel.title for panel in panels]
    layout = lay_out(frames, scales, titles, columns, is_located, [label for label, _ in overlays])
    figure = Figure(figsize=layout.size)
    for i, (panel, title, box) in enumerate(zip(panels, layout.titles, layout.panels, strict=True)):
        axes = _placed(figure, box)
        _draw(axes, panel, box[2], with_scale_bar=not i or panel.frame != frames[i - 1])
        axes.set_title(title)
        axes.tick_params(labelleft=len(set(frames)) > 1 or i % layout.columns == 0)
    for scale, box in layout.keys.items():
        _key(figure, scale, box)
    if is_located:
        _locate(_placed(figure, (*layout.corner, LOCATOR, LOCATOR), False), frames[0])
    if overlays:
        _legend(figure, overlays, layout.overlays, 1)
    return figure


def _placed(figure: Figure, box: Box, is_panel: bool = True) -> Axes:
    left, top, width, height = box
    across, down = figure.get_size_inches()
    axes = figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )
    axes.set(anchor="NW", navigate=is_panel)
    return axes


def _on_given_axes(panels: Sequence[Map], target: Target) -> Figure:
    """The user's layout has no room set aside, so keys go where Matplotlib puts them."""
    every, figure = given_axes(target, len(panels))
    for axes, panel in zip(every, panels, strict=True):
        width = axes.get_position().width * figure.get_figwidth()
        _draw(axes, panel, width, with_scale_bar=True)
        axes.set_title(plain(panel.title))
        entries = _overlay_keys([panel])
        if isinstance(scale := panel.scale, Ramp):
            extend = _EXTENSIONS.get(scale.passed, "neither")
            figure.colorbar(
                _shades(scale), ax=axes, label=plain(scale.title), extend=extend, shrink=0.7
            )
        elif scale is not None:
            entries = _class_keys(scale, [plain(label, 30, 2) for label in scale.labels]) + entries
        if entries:
            labels, handles = zip(*entries, strict=True)
            if isinstance(scale, Ramp):
                axes.legend(handles, labels, loc="lower right", frameon=True)
            else:
                axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
        if locator(panel.frame) and (corner := _empty_corner(panel.values)):
            _locate(axes.inset_axes(_CORNERS[corner], anchor=corner, navigate=False), panel.frame)
    return figure


def _empty_corner(values: Values | None) -> str | None:
    """An upper corner where a locator would hide no data."""
    if values is None:
        return "NW"
    rows, columns = (max(side // 4, 1) for side in values.shape)
    parts = {"NW": values[:rows, :columns], "NE": values[:rows, -columns:]}
    return next((corner for corner, part in parts.items() if np.isnan(part).all()), None)


def _draw(axes: Axes, panel: Map, inches: float, with_scale_bar: bool) -> None:
    frame, known = panel.frame, geography(panel.frame)
    west, south, east, north = frame.bounds
    _ground(axes, frame, known)
    if panel.values is not None and panel.scale is not None and panel.scale.colours:
        values, shades = panel.values, _shades(panel.scale)
        if isinstance(panel.scale, Classes):
            values = np.ma.masked_equal(panel.scale.codes(values), NO_DATA)
        low, high = shades.get_clim()
        axes.imshow(
            values, cmap=shades.cmap, vmin=low, vmax=high, extent=(west, east, south, north),
            interpolation="none", aspect=axes.get_aspect(), origin="upper", zorder=1,
        )  # fmt: skip
    _stroke(axes, known.borders, BORDER, 0.4)
    _stroke(axes, known.coasts, COAST, 0.4)
    most = max(inches / 0.62, 2.5), max(inches / frame.aspect / 0.55, 2.5)
    if frame.is_on_earth:
        lines, labels = graticule(frame, most)
        _stroke(axes, lines, MUTED, 0.3, opacity=0.45)
        for axis, own in zip((axes.xaxis, axes.yaxis), labels, strict=True):
            name_ticks(axis, own)
    else:
        for axis, count in zip((axes.xaxis, axes.yaxis), most, strict=True):
            axis.set_major_locator(MaxNLocator(int(count), steps=[1, 2, 5, 10]))
    for outline in panel.outlines:
        if outline.width > 0.5:
            _stroke(axes, outline.lines, "white", outline.width + 0.9, opacity=0.8)
        _stroke(axes, outline.lines, outline.colour, outline.width, outline.dash)
    for marks in panel.marks:
        _mark(axes, marks, inches)
    if with_scale_bar:
        _scale_bar(axes, panel, inches)


def _ground(axes: Axes, frame: Frame, known: Geography) -> None:
    west, south, east, north = frame.bounds
    stretch = (east - west) / (north - south) / frame.aspect
    axes.set(xlim=(west, east), ylim=(south, north), aspect=stretch)
    axes.spines[:].set_visible(True)
    axes.set_facecolor(SEA if known.is_known else "white")
    if known.land:
        axes.add_artist(PathPatch(_joined(known.land), facecolor=LAND, linewidth=0, zorder=0.5))


def _joined(runs: Sequence[Floats]) -> Path:
    """One path for many runs, which draws and saves far faster than a path for each."""
    points = np.concatenate(runs)
    codes = np.full(len(points), Path.LINETO)
    codes[np.cumsum([0, *(len(run) for run in runs[:-1])])] = Path.MOVETO
    return Path(points, codes)


def _stroke(
    axes: Axes,
    runs: Sequence[Floats],
    colour: str,
    width: float,
    dash: str = "-",
    opacity: float = 1,
) -> None:
    if len(runs):
        line = PathPatch(_joined(runs), fill=False, edgecolor=(colour, opacity), linewidth=width)
        line.set(linestyle=dash, joinstyle="round", zorder=2, in_layout=False)
        axes.add_artist(line)


def _mark(axes: Axes, marks: Marks, inches: float) -> None:
    if marks.cell:
        _stroke(axes, list(marks.squares()), marks.colour, 0.6)
        return
    size = float(np.clip(16 * inches / math.sqrt(len(marks.points) + 1), 1.6, 1.4 + 0.45 * inches))
    axes.plot(
        *marks.points.T, marks.marker, color=marks.colour, markersize=size, zorder=3,
        markeredgecolor="white", markeredgewidth=size / 9, rasterized=len(marks.points) > 5000,
    )  # fmt: skip


def _scale_bar(axes: Axes, panel: Map, inches: float) -> None:
    """In the lower corner with less data. It names its latitude if the scale varies much."""
    frame, widths = panel.frame, widths_km(panel.frame)
    if not (km := widths[4]):
        return
    length = round_up(km * 0.11)
    label = f"{length:,g} {frame.unit}" if length >= 1 or not frame.wkt else f"{1000 * length:g} m"
    if max(widths) > 1.25 * min(widths):
        west, south, east, north = frame.bounds
        middle = frame.degrees((west + east) / 2, (south + north) / 2)[1]
        label += f" at {in_degrees(round(middle), 'NS')}" if np.isfinite(middle) else ""
    on_right = False
    if panel.values is not None:
        foot = np.isfinite(panel.values[-max(len(panel.values) // 8, 1) :])
        left, *_, right = (part.sum() for part in np.array_split(foot, 3, axis=1))
        on_right = right < left / 2
    start, way = (1 - 0.09 / inches, -1) if on_right else (0.09 / inches, 1)
    y = 0.09 * frame.aspect / inches
    axes.plot(
        [start, start + way * length / km], [y, y], color=INK, linewidth=1.6, zorder=4,
        solid_capstyle="butt", transform=axes.transAxes, gid="scale-bar",
        path_effects=[patheffects.withStroke(linewidth=3, foreground="white")],
    )  # fmt: skip
    axes.annotate(
        label, (start, y), (0, 3), "axes fraction", "offset points", zorder=4, va="bottom",
        ha="right" if on_right else "left", fontsize=FONT_SIZE - 1, in_layout=False,
        bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.8},
    )  # fmt: skip


def _locate(axes: Axes, frame: Frame) -> None:
    if (found := locator(frame)) is None:
        return
    wider, edge = found
    known = geography(wider, detail=200)
    _ground(axes, wider, Geography(is_known=True))
    if known.land:
        axes.add_artist(PathPatch(_joined(known.land), facecolor="#cfd2cf", linewidth=0))
    _stroke(axes, known.borders, "white", 0.3)
    _stroke(axes, [edge], RECORD, 0.9)
    if np.ptp(edge[:, 1]) < (wider.bounds[3] - wider.bounds[1]) / 30:
        axes.plot(*edge.mean(axis=0), "s", color=RECORD, markersize=3)
    axes.set(xticks=[], yticks=[])


def _shades(scale: Scale) -> ScalarMappable:
    limits = scale.limits if isinstance(scale, Ramp) else (-0.5, len(scale.colours) - 0.5)
    return ScalarMappable(Normalize(*limits), ListedColormap(scale.colours))


def _class_keys(scale: Classes, labels: Sequence[str]) -> list[Entry]:
    pairs = zip(labels, scale.colours, strict=True)
    return [(label, Patch(facecolor=colour)) for label, colour in pairs]


def _overlay_keys(panels: Sequence[Map]) -> list[Entry]:
    keys: dict[str, Artist] = {}
    for panel in panels:
        for marks in panel.marks:
            keys[marks.label] = (
                Patch(fill=False, edgecolor=marks.colour, linewidth=0.6)
                if marks.cell
                else Line2D([], [], linestyle="", marker=marks.marker, color=marks.colour, ms=3.5)
            )
        for own in panel.outlines:
            keys[own.label] = Line2D([], [], color=own.colour, linestyle=own.dash, lw=own.width)
    return [(plain(label, 17, 4), handle) for label, handle in keys.items() if label]


def _key(figure: Figure, scale: Scale, box: Box) -> None:
    left, top, width, _ = box
    if isinstance(scale, Classes):
        labels, columns = class_labels(scale, width)
        if labels:
            _legend(figure, _class_keys(scale, labels), (left, top), columns, plain(scale.title))
        return
    bar = figure.colorbar(
        _shades(scale), cax=_placed(figure, (left, top + 0.04, min(width, 2.6), 0.09), False),
        orientation="horizontal", extend=_EXTENSIONS.get(scale.passed, "neither"),
        ticks=MaxNLocator(5 if width > 1.7 else 4, steps=[1, 2, 5, 10]),
    )  # fmt: skip
    bar.set_label(plain(scale.title, int(max(width, 2) / LETTER_WIDTH), 1), labelpad=2)
    bar.outline.set_linewidth(0.4)


def _legend(
    figure: Figure,
    entries: list[Entry],
    at: tuple[float, float],
    columns: int,
    title: str = "",
) -> None:
    across, down = figure.get_size_inches()
    labels, handles = zip(*entries, strict=True)
    figure.legend(
        handles, labels, title=title, ncols=columns, alignment="left",
        loc="upper left", bbox_to_anchor=(at[0] / across, 1 - at[1] / down), borderpad=0,
        borderaxespad=0, handlelength=1.1, handletextpad=0.5, columnspacing=1, labelspacing=0.35,
        fontsize=FONT_SIZE - 0.5,
    )  # fmt: skip
