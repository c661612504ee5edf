"""The look that all figures share, and how they are saved and shown."""

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase, RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from numpy.typing import NDArray

from sympatry.core.errors import require_choice
from sympatry.core.files import PathLike, whole_file
from sympatry.plot.colours import INK, MUTED
from sympatry.plot.rulers import fix_axes

# What `ax=` takes, and what a `plot` method gives.
Target: TypeAlias = Axes | Sequence[Axes] | NDArray[np.object_] | None
Drawn: TypeAlias = Axes | NDArray[np.object_]

T = TypeVar("T")

MOST_PANELS = 24
PAGE_WIDTH = 7.1  # inches: the 180 mm of a journal's two columns
FONT_SIZE = 8
LETTER_WIDTH = 0.062  # inches, a little more than the mean at that size

_STYLE: dict[Any, Any] = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if "backend" not in key},
    # Liberation Sans has Arial's widths, so a browser that has either sets an SVG's text alike.
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.color": INK,
    "axes.titlesize": FONT_SIZE + 0.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 4.0,
    "axes.titley": 1.0,  # placing titles automatically takes a third of the time of drawing
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": [-4, 7],
    "figure.labelsize": FONT_SIZE,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.06,
    "legend.frameon": False,
    "legend.title_fontsize": FONT_SIZE,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.0,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "sympatry",
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {
            "color": MUTED,
            "labelcolor": INK,
            "labelsize": FONT_SIZE - 0.5,
            "major.width": 0.6,
            "major.size": 2.5,
            "major.pad": 2.5,
        }.items()
    },
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_NO_GLYPH = "Glyph .* missing"
_SETTINGS_LOCK = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Our look, whatever the user's own settings. Matplotlib keeps one set for all threads."""
    with _SETTINGS_LOCK:
        is_ours = matplotlib.rcParams["svg.hashsalt"] == _STYLE["svg.hashsalt"]
        with nullcontext() if is_ours else matplotlib.rc_context(_STYLE):
            yield


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that saves at 300 dpi, with editable text, and always the same bytes."""

    def draw(self, renderer: RendererBase) -> None:
        # Ticks are made and fonts are chosen only now.
        with styled():
            super().draw(renderer)

    def savefig(self, fname: PathLike | IO[bytes], **options: Any) -> None:
        named = Path(fname).suffix[1:] if isinstance(fname, str | Path) else ""
        form = (options.get("format") or named).lower()
        if form in _UNDATED:
            options.setdefault("metadata", _UNDATED[form])
        with styled(), warnings.catch_warnings():
            if form == "svg":  # its reader brings the fonts
                warnings.filterwarnings("ignore", _NO_GLYPH)
            super().savefig(fname, **options)

    def fix_layout(self) -> None:
        """Lay it out for good, as an SVG. Saving would draw all of it once more, only for that."""
        FigureCanvasSVG(self)
        self.set_dpi(72)  # an SVG's, so that the sizes of its text are measured only once
        renderer = RendererSVG(1, 1, io.StringIO())
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", _NO_GLYPH)
            for axes in self.axes:
                fix_axes(axes, renderer)
            if (engine := self.get_layout_engine()) is not None:
                engine.execute(self)
                self.set_layout_engine(None)

    def svg(self) -> str:
        """The text of an SVG file."""
        self.savefig(file := io.BytesIO(), format="svg")
        text = file.getvalue().decode()
        return text[text.index("<svg") :]

    def save(self, path: PathLike) -> Path:
        """Write a whole file or none, in the format that its name ends with."""
        form = Path(path).suffix[1:].lower()
        require_choice("format of figure", form, FigureCanvasBase.get_supported_filetypes())
        with whole_file(path) as partial:
            self.savefig(partial, format=form)
        return Path(path)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=130)
        return file.getvalue()


def plain(text: object, width: int | None = None, lines: int = 3) -> str:
    """Text that Matplotlib draws as it is written, never as a formula, in lines of `width`."""
    clean = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))
    if width is not None:
        clean = "\n".join(textwrap.wrap(clean, width, max_lines=lines, placeholder="…"))
    return clean.replace("$", r"\$")


def text_width(text: str) -> float:
    """About how many inches the longest line takes."""
    return LETTER_WIDTH * max(map(len, text.splitlines()), default=0)


def axes_in(target: Target) -> list[Axes]:
    return [] if target is None else list(np.ravel(np.asarray(target, dtype=object)))


def leading(subjects: Sequence[T], target: Target) -> Sequence[T]:
    """What a `plot` method draws: all its subjects, or the first, as many as it has axes for."""
    return subjects[: len(axes_in(target)) or MOST_PANELS]


def shown(figure: matplotlib.figure.Figure, target: Target) -> Drawn:
    """What a `plot` method gives. A new figure is handed to pyplot, which shows it."""
    if target is not None:
        return target if isinstance(target, Axes) else np.asarray(target, dtype=object)
    from matplotlib import pyplot

    pyplot.figure(figure)
    panels = [axes for axes in figure.axes if axes.get_navigate()]
    return panels[0] if len(panels) == 1 else np.array(panels, dtype=object)
