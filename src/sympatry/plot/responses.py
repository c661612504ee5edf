"""Response curves, with their uncertainty and with marks where the species was recorded."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sympatry.core.geo import Floats
from sympatry.plot.charts import draw_curve, draw_points
from sympatry.plot.colours import INK
from sympatry.plot.panels import Panels, name_columns
from sympatry.plot.scales import span
from sympatry.plot.series import Split, Table
from sympatry.plot.style import Figure, Target, leading, plain, styled, text_width


@styled()
def response_curves(
    table: Table,
    *,
    names: Mapping[str, str] | None = None,
    titles: Mapping[str, str] | None = None,
    by: str | None = None,
    order: Sequence[str] = (),
    y_label: str = "Suitability",
    ax: Target = None,
) -> Figure:
    """A panel for each predictor of a "response_curves" table, in the table's order.

    `names` give the predictors' axis titles, and `titles` those of their panels.
    """
    split, names, titles = Split(table, by, "predictor", order), names or {}, titles or {}
    xs, records = split.numbers("value"), split.numbers("records", optional=True)
    heights = np.array([split.numbers(c, optional=True) for c in ("suitability", "lower", "upper")])
    classes = split.names("category") if np.isnan(xs).any() else []
    slanted = max((text_width(classes[i][:26]) for i in np.flatnonzero(np.isnan(xs))), default=0)
    width = 2.25 if len(split.panels) > 2 else 2.9
    height = 0.78 * width + 0.15 * bool(titles) + 0.4 * slanted * (slanted > 0.3)
    grid = Panels([titles.get(name, "") for name in split.panels], (width, height), ax, margin=0.2)
    low, high = span(heights[0], [0])
    if not (low == 0 and 0.3 < high <= 1):
        # A band that runs away at the edge of the data must not flatten the curves.
        widest = span(heights, [0])
        low, high = max(widest[0], 2 * low), min(widest[1], 2 * high)
    else:
        high = 1
    for place, (axes, (name, rows)) in enumerate(zip(grid.axes, split.panels.items(), strict=True)):
        axes.set_ylim(low - 0.09 * (high - low), high + 0.02 * (high - low))
        axes.set_xlabel(plain(names.get(name, name), grid.letters + 2))
        axes.tick_params(labelleft=grid.starts_row(place))
        if named := list(dict.fromkeys(classes[i] for i in rows if np.isnan(xs[i]))):
            xs[rows] = [named.index(classes[i]) for i in rows]
            name_columns(axes, named, width - 0.2)
        else:
            axes.set_xlim(span(xs[rows]))
        for number, (shift, own, part) in enumerate(split.series(rows)):
            if named:
                draw_points(axes, xs[part] + 0.6 * shift, heights[:, part], own)
            else:
                draw_curve(axes, xs[part], heights[:, part], own)
            if number == 0:
                _rug(axes, xs[part], records[part], 3.5 if named else 2)
    grid.label(y=y_label)
    grid.legend(split.keys("line"))
    return grid.figure


def _rug(axes: Axes, x: Floats, records: Floats, width: float) -> None:
    """Marks along the foot, the taller the more records lie there."""
    if (found := records > 0).any():
        tops = 0.012 + 0.055 * records[found] / records[found].max()
        gaps = np.full_like(tops, np.nan)
        axes.plot(
            np.repeat(x[found], 3), np.column_stack([0 * tops, tops, gaps]).ravel(), gid="records",
            color=INK, alpha=0.55, linewidth=width, solid_capstyle="butt",
            transform=axes.get_xaxis_transform(),
        )  # fmt: skip


def fitted_curves(curves: pd.DataFrame, names: Mapping[str, str], ax: Target = None) -> Figure:
    """A model's own curves, the steepest first."""
    heights = curves.groupby(["predictor", "species"], sort=False)["suitability"]
    rises = (heights.max() - heights.min()).groupby("predictor", sort=False).mean()
    shown = leading(rises.sort_values(ascending=False, kind="stable").index.tolist(), ax)
    quantity = "Suitability" if curves["suitability"].between(0, 1).all() else "Expected value"
    return response_curves(
        pd.concat(curves[curves["predictor"] == name] for name in shown),
        names=names,
        by="species",
        y_label=quantity if "records" in curves else f"{quantity} at made-up sites",
        ax=ax,
    )
