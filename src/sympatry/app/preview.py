"""The records over a layer, in the form that the report's map viewer draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from affine import Affine

from sympatry.core.errors import InputError
from sympatry.core.geo import Floats
from sympatry.core.map_kinds import KINDS
from sympatry.data.rasters.grid import Grid
from sympatry.plot import scales
from sympatry.plot.colours import INK, RECORD
from sympatry.plot.frames import Bounds, Frame
from sympatry.plot.overlays import Marks, outlines_in
from sympatry.plot.subjects import layer_map
from sympatry.report import viewer
from sympatry.report.maps import View
from sympatry.study.checking import Check

_MOST_MARKS, _MOST_LISTED = 12_000, 200
_CELLS_ACROSS = 720
_ABSENT, _LEFT_OUT = "#8a9298", INK


def preview(
    check: Check, layer: str | None, species: str | None, bounds: Bounds | None, aspect: float
) -> dict[str, object]:
    """The part within `bounds`, or all that matters, widened to a stage of this shape."""
    rows, layers = _placed_rows(check, species), check.layers
    frame = _widened(_whole(check, rows) if bounds is None else _frame(check, bounds), aspect)
    west, south, east, north = frame.bounds
    width, height = _CELLS_ACROSS, max(min(round(_CELLS_ACROSS / frame.aspect), 2000), 1)
    values = np.full((1, 1), np.nan, np.float32)
    panel = layer_map("", "", frame, values, {}, [])
    if layers is not None:
        name = layer if layer in layers.names else layers.names[0]
        cells = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
        values = layers.glimpse(name, Grid(None, cells, width, height))
        legend = layers.legend(name).completed(name, *scales.span(values))
        labels = legend.classes if name in layers.categorical else None
        panel = layer_map(legend.title or name, legend.units, frame, values, labels, [])
    area = [("Study area", layers.area.boundary)] if layers and layers.area else []
    assert panel.scale is not None
    view = View(
        {}, KINDS["suitability"], frame, values, panel.scale, None, outlines_in(frame, area)
    )
    places, used = _places(check, rows, frame), (rows["reason"] == "").to_numpy()
    is_absence = (rows["response"] == 0).to_numpy()
    groups = [
        ("Left out", ~used, _LEFT_OUT),
        ("Not found", used & is_absence, _ABSENT),
        ("Record", used & ~is_absence, RECORD),
    ]
    marks = [Marks(label, _in_sight(places[own], frame), colour) for label, own, colour in groups]
    return drawing(view) | {
        "title": panel.title + f" ({panel.scale.title})" * bool(panel.scale.title),
        "marks": [viewer.marks_data(own, frame) for own in marks if len(own.points)],
    }


def drawing(view: View) -> dict[str, object]:
    """All that the report's cartography needs of one map."""
    return viewer.view_data(view) | {
        "frame": viewer.frame_data(view.frame),
        "overlays": viewer.overlay_data(view),
        "picture": {"src": viewer.picture(view)},
        "colours": viewer.COLOURS,
    }


def records_at(
    check: Check, species: str | None, bounds: Bounds, spot: Sequence[float], reach: float
) -> dict[str, object]:
    """The records at the place nearest to a spot. It and the reach are shares of the map."""
    rows, frame = _placed_rows(check, species), _frame(check, bounds)
    places = _places(check, rows, frame)
    gaps = np.hypot(*((_shares(places, frame) - spot) / (1, frame.aspect)).T)
    if not len(rows) or gaps.min() > reach:
        return {"count": 0, "rows": []}
    # Marks that overlap look like one, and leaving one out would only bring in its duplicate.
    nearest = _shares(places[gaps.argmin()], frame)
    apart = np.hypot(*((_shares(places, frame) - nearest) / (1, frame.aspect)).T)
    own = rows[apart <= reach / 5].drop_duplicates("row")
    listed = own[["row", "species", "x", "y", "reason"]].head(_MOST_LISTED).astype(object)
    return {
        "count": len(own),
        "rows": listed.fillna("").to_dict("records"),
        "spot": nearest.tolist(),
    }


def _placed_rows(check: Check, species: str | None) -> pd.DataFrame:
    if check.records is None or not check.records.has_coordinates:
        return pd.DataFrame(
            {name: [] for name in ("row", "species", "x", "y", "response", "reason")}
        )
    table = check.records.table
    wanted = np.isfinite(table["x"] + table["y"])
    return table[wanted & (table["species"] == species) if species else wanted]


def _frame(check: Check, bounds: Bounds) -> Frame:
    crs = check.layers.grid.crs if check.layers else check.records and check.records.crs
    west, south, east, north = map(float, bounds)
    return Frame.of((west, south, east, north), (1, 1), crs or None)


def _places(check: Check, rows: pd.DataFrame, frame: Frame) -> Floats:
    places = rows[["x", "y"]].to_numpy(float)
    crs = check.records.crs if check.records else None
    return np.nan_to_num(frame.placed(places, crs), nan=1e30)


def _whole(check: Check, rows: pd.DataFrame) -> Frame:
    """The layers, unless the usable records fill only a small part of them."""
    usable = rows[rows["reason"] == ""]
    if check.layers is None:
        if check.records is None or usable.empty:
            raise InputError("There is nothing to draw yet.")
        return Frame.around(usable[["x", "y"]].to_numpy(float), check.records.crs)
    grid = check.layers.grid
    frame = Frame.around(np.reshape(grid.bounds, (2, 2)), None, margin=0.03)
    frame = _frame(check, frame.bounds)
    if len(usable):
        places = _places(check, usable, frame)
        spans = np.ptp(_shares(places, frame), axis=0)
        if 0 < spans.max() < 0.25 and (grid.cell_of(*places.T)[0] >= 0).all():
            return _frame(check, Frame.around(places, None, margin=0.4).bounds)
    return frame


def _widened(frame: Frame, aspect: float) -> Frame:
    west, south, east, north = frame.bounds
    if frame.is_geographic:
        south, north = float(np.clip(south, -90, 89.9)), float(np.clip(north, -89.9, 90))
    ratio = aspect / Frame((west, south, east, north), frame.shape, frame.wkt).aspect
    across, down = (east - west) * max(ratio, 1) / 2, (north - south) / min(ratio, 1) / 2
    x, y = (west + east) / 2, (south + north) / 2
    bounds = x - across, y - down, x + across, y + down
    if frame.is_geographic:
        bounds = x - min(across, 180), max(y - down, -90), x + min(across, 180), min(y + down, 90)
    return Frame(bounds, frame.shape, frame.wkt)


def _shares(places: Floats, frame: Frame) -> Floats:
    """How far across and down the frame each place lies."""
    west, south, east, north = frame.bounds
    return (places - (west, north)) / (east - west, south - north)


def _in_sight(places: Floats, frame: Frame) -> Floats:
    """One place for each dot of the screen or, in a crowd, each few dots. A stray always shows."""
    shares = _shares(places, frame)
    seen = ((shares >= 0) & (shares < 1)).all(axis=1)
    places, shares = places[seen], shares[seen]
    for dots in (1000, 400, 200, 100):
        first = ~pd.Index((shares * dots).astype(np.int64) @ (1, dots)).duplicated()
        places, shares = places[first], shares[first]
        if len(places) <= _MOST_MARKS:
            break
    return places
