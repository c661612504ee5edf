"""Quick stand-ins for the x and y axis of a figure that will not change again.

Matplotlib makes five artists for each tick, and places and measures them all anew at every step of
laying out and drawing. That is half the time of a chart.
"""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.transforms import Bbox, offset_copy

from sympatry.core.geo import Floats


def fix_axes(axes: Axes, renderer: RendererBase) -> None:
    """Put rulers in place of the usual axes: at the left and the foot, with no power of ten."""
    for along, axis in enumerate((axes.xaxis, axes.yaxis) if axes.axison else ()):
        ticks, formatter = np.asarray(axis.get_majorticklocs()), axis.get_major_formatter()
        labels = formatter.format_ticks(ticks.tolist())
        if axis.get_label_position() in ("bottom", "left") and not formatter.get_offset():
            axes.add_artist(Ruler(axes, axis, along, ticks, labels, renderer)).set_clip_on(False)
            axis.set_visible(False)


class Ruler(Artist):
    """Draws an axis by moving its first tick's label `along` it: 0 is across, and 1 is up."""

    def __init__(
        self,
        axes: Axes,
        axis: Axis,
        along: int,
        ticks: Floats,
        labels: list[str],
        renderer: RendererBase,
    ) -> None:
        super().__init__()
        self.set_zorder(axis.get_zorder())
        (tick,), across = axis.get_major_ticks(1), 1 - along
        self.marks, self.stamp, self.title = tick.tick1line, tick.label1, axis.label
        low, high = sorted(axis.get_view_interval())
        in_sight = np.abs(ticks - ticks.clip(low, high)) <= 1e-10 * (high - low)
        places = np.outer(ticks[in_sight], np.eye(2)[along])
        self.marks.set_data(*places.T)
        self.labels = [own for own, seen in zip(labels, in_sight, strict=True) if seen]
        self.labels *= self.stamp.get_visible()
        self.places = places[: len(self.labels)]
        boxes = np.reshape(
            [self._stamped(i).get_window_extent(renderer) for i in range(len(self.labels))],
            (-1, 2, 2),
        )
        self.corners = boxes - self._anchors()
        depth = (axes.bbox.min[across] - boxes[..., across]).max(initial=0)
        x, y = -np.eye(2)[across] * (depth + axis.labelpad)
        beyond = offset_copy(axes.transAxes, axes.get_figure(root=True), x, y, "points")
        axis.set_label_coords(0.5 * across, 0.5 * along, beyond)
        self.along = along

    def _stamped(self, tick: int) -> Artist:
        self.stamp.set_position(tuple(self.places[tick]))
        self.stamp.set_text(self.labels[tick])
        return self.stamp

    def _anchors(self) -> Floats:
        return self.stamp.get_transform().transform(self.places)[:, None]

    def get_tightbbox(self, renderer: RendererBase | None = None) -> Bbox | None:
        points = (self._anchors() + self.corners).reshape(-1, 2)
        if self.title.get_text():
            ends = self.title.get_window_extent(renderer).get_points().copy()
            ends[:, self.along] = ends[:, self.along].mean()  # no layout can mend a title's length
            points = np.vstack([points, ends])
        return Bbox([points.min(axis=0), points.max(axis=0)]) if len(points) else None

    def draw(self, renderer: RendererBase) -> None:
        self.marks.draw(renderer)
        for tick in range(len(self.labels)):
            self._stamped(tick).draw(renderer)
        self.title.draw(renderer)
