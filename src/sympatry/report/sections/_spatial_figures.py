"""The spatial section's figures, each for one species."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sympatry.core.tables import ALL_ROWS, RESTRICTED
from sympatry.data.places import PRESENT
from sympatry.plot import charts
from sympatry.plot.colours import MUTED, Look
from sympatry.plot.frames import crs_of
from sympatry.plot.maps import maps
from sympatry.plot.panels import Panels, key, mark_level
from sympatry.plot.scales import span
from sympatry.plot.series import Split
from sympatry.plot.style import Figure, styled
from sympatry.plot.subjects import mesh_map
from sympatry.report import run_summary
from sympatry.report.maps import views
from sympatry.report.record_marks import record_marks
from sympatry.report.results import Results, Row
from sympatry.report.sections._spatial_tables import fit_name, unit

_MOST_MAPS = 24
_MAP_SIDE = 500


@styled()
def variograms(results: Results) -> Figure:
    """A panel for each model, under the first field's practical range."""
    split = Split(
        results.rows("spatial_variograms"), "model", "model", run_summary.model_names(results)
    )
    x, y, fitted = (split.numbers(name, True) for name in ("distance_km", "relative", "fitted"))
    ranges = [row for row in results.rows("hyperparameters") if row["name"].endswith(".range")]
    field = min(ranges, key=lambda row: math.isfinite(row.get("occasion", math.nan)), default=None)
    farthest = 1.04 * span([0], x)[1]
    grid = Panels(list(split.panels), charts.panel_size(len(split.panels)), margin=0.2)
    for axes, (model, rows) in zip(grid.axes, split.panels.items(), strict=True):
        own = split.looks[model]
        axes.set(xlim=(0, farthest), ylim=span([0.92, 1.03], y, margin=0.1))
        if field:
            axes.axvspan(field["lower"], field["upper"], color=MUTED, alpha=0.12, linewidth=0)
        mark_level(axes, y=1)
        axes.plot(x[rows], fitted[rows], color=own.colour)
        axes.plot(x[rows], y[rows], own.marker, color=own.colour, markersize=3.5)
    grid.label(f"Distance, {unit(results)}", "Relative semivariance")
    if field and field["lower"] < farthest:
        grid.legend({f"Range of the field in {fit_name(field)}": key(Look(MUTED), "box", 0.15)})
    return grid.figure


def stability(results: Results) -> Figure:
    refitted = {fit_name(row) for row in results.rows("spatial_effects", data=RESTRICTED)}
    rows = [
        row
        | {"fit": fit_name(row), "term": results.names.full(row["term"])}
        | {"data": "all sites" if row["data"] == ALL_ROWS else row["data"]}
        for row in results.rows("spatial_effects")
        if fit_name(row) in refitted
    ]
    return charts.intervals(
        rows, "term", "mean", "lower", "upper", by="data", panels="fit",
        x_label="Effect of one standard deviation", reference=0,
    )  # fmt: skip


def meshes(results: Results) -> Figure:
    """The mesh of each model's field, under the coarse cells of the records."""
    crs, panels = crs_of(results.run.get("crs")), []
    users: dict[bytes, list[str]] = {}
    for model, rows in results.tables["spatial_triangles"].groupby("model", sort=False):
        corners = rows[["x1", "y1", "x2", "y2", "x3", "y3"]].to_numpy(float)
        users.setdefault(corners.tobytes(), []).append(str(model))
    for content, models in users.items():
        triangles = np.frombuffer(content).reshape(-1, 3, 2)
        panel = mesh_map(triangles, crs, f"{', '.join(models)}: {len(triangles):,} triangles")
        marks = record_marks(panel.frame, results, results.species[0])
        panels.append(replace(panel, marks=[marks] if marks else []))
    return maps(panels)


def fields(results: Results) -> list[Row]:
    """The maps of each model's field on each occasion."""
    scenarios = {PRESENT, *(row["scenario"] for row in results.rows("maps", kind="suitability"))}
    rows = results.rows("maps", kind="field")
    return _at_a_glance([row for row in rows if row["scenario"] not in scenarios])


def scenarios(results: Results) -> list[Row]:
    """The maps of each examined model now and in each scenario, if there are scenarios."""
    examined = results.distinct("spatial_residuals", "model")
    rows = [row for row in results.rows("maps", kind="suitability") if row["model"] in examined]
    return _at_a_glance(rows if len(rows) > len(examined) else [])


def small_maps(results: Results, rows: Sequence[Row]) -> Figure:
    """Maps of one kind on one colour scale, in a row for each model where they fit."""
    models = list(dict.fromkeys(row["model"] for row in rows))
    drawn = views(results, sorted(rows, key=lambda row: models.index(row["model"])), _MAP_SIDE)
    panels = [
        view.panel(f"{view.names['model']} · {view.names['scenario']}", False) for view in drawn
    ]
    each, odd = divmod(len(rows), len(models) or 1)
    return maps(panels, columns=each if 1 < each <= 4 and not odd else None)


def _at_a_glance(rows: list[Row]) -> list[Row]:
    return rows if len(rows) <= _MOST_MAPS else []
