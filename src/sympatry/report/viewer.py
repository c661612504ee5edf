"""What the page's map viewer is given. It draws in the browser, and so needs no Matplotlib."""

import base64
import hashlib
import io
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from sympatry.core.geo import Floats
from sympatry.plot import colours
from sympatry.plot.frames import Frame, lattice, widths_km
from sympatry.plot.geography import geography, locator
from sympatry.plot.overlays import Marks
from sympatry.plot.scales import NO_DATA, Ramp
from sympatry.report.maps import View

_SIDE = 6400  # whole units along a picture's longer side
COLOURS = {name.lower(): getattr(colours, name) for name in ("SEA", "LAND", "COAST", "BORDER")}


def picture_size(frame: Frame) -> tuple[int, int]:
    aspect = frame.aspect
    return max(round(_SIDE * min(aspect, 1)), 1), max(round(_SIDE / max(aspect, 1)), 1)


def frame_key(frame: Frame) -> str:
    return hashlib.sha256(repr((frame.bounds, frame.wkt)).encode()).hexdigest()[:10]


def overlay_key(view: View) -> str:
    """Maps of one species and area have the same records and outlines."""
    return f"{frame_key(view.frame)} {view.names.get('species', '')}"


@lru_cache(maxsize=16)
def frame_data(frame: Frame) -> dict[str, object]:
    """What all the maps of one area share. A page holds it once."""
    known, size = geography(frame, detail=2000), picture_size(frame)
    data: dict[str, object] = {
        "size": size,
        "bounds": frame.bounds,
        "widths": widths_km(frame),
        "unit": frame.unit,
        "geographic": frame.is_geographic,
    }
    if frame.is_on_earth and not frame.is_geographic:
        degrees = lattice(frame).round(6)
        data["lattice"] = np.where(np.isnan(degrees), np.array(None), degrees).tolist()
    if known.is_known:
        data |= {name: _path(getattr(known, name), frame) for name in ("land", "coasts", "borders")}
    if found := locator(frame):
        wider, edge = found
        around = geography(wider, detail=200)
        data["locator"] = {
            "size": picture_size(wider),
            "land": _path(around.land, wider),
            "borders": _path(around.borders, wider),
            "edge": _path([edge], wider),
        }
    return data


def overlay_data(view: View) -> dict[str, object]:
    """A map's records and outlines, as lines."""
    records = marks_data(view.records, view.frame) if view.records else None
    outlines = [
        {"label": own.label, "path": _path(own.lines, view.frame), "colour": own.colour}
        | {"width": 1.4, "dashed": own.dash != "-"}
        for own in view.outlines
    ]
    return {"records": records, "outlines": outlines}


def marks_data(marks: Marks, frame: Frame) -> dict[str, object]:
    runs = marks.squares() if marks.cell else marks.points[:, None].repeat(2, axis=1)
    width = 1.2 if marks.cell else 4.5 if len(runs) < 300 else 3.5
    path = _path(list(runs), frame)
    return {"label": marks.label, "path": path, "colour": marks.colour, "width": width}


def view_data(view: View) -> dict[str, object]:
    """How to read a map's picture. Values past the ends of the colours are listed one by one."""
    data: dict[str, object] = {"names": view.names, "frame": frame_key(view.frame)}
    data |= {"title": view.kind.title, "subject": view.subject, "overlays": overlay_key(view)}
    if not isinstance(scale := view.scale, Ramp):
        return data | {"classes": list(zip(scale.labels, scale.colours, strict=True))}
    (low, high), values = scale.limits, view.values.ravel()
    half_step = (high - low) / len(scale.colours) / 2
    cells = np.flatnonzero((values < low - half_step) | (values > high + half_step))
    cells = cells[np.isfinite(values[cells])]
    beyond = {int(cell): float(f"{values[cell]:.5g}") for cell in cells}
    ramp = {"stops": scale.stops, "limits": scale.limits, "levels": len(scale.colours)}
    return data | ramp | {"passed": scale.passed, "beyond": beyond}


def picture(view: View) -> str:
    """The map as a PNG with a palette, which is a third the size of one in full colour."""
    image = Image.fromarray(view.scale.codes(view.values))
    palette = b"".join(bytes.fromhex(colour[1:]) for colour in view.scale.colours)
    image.putpalette(palette.ljust(768, b"\xff"))
    file = io.BytesIO()
    image.save(file, "PNG", transparency=NO_DATA, compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _path(runs: Sequence[Floats], frame: Frame) -> str:
    """SVG path data in the picture's units."""
    west, south, east, north = frame.bounds
    stretch = np.divide(picture_size(frame), (east - west, south - north))
    parts = []
    for run in runs:
        points = np.rint(np.clip((run - (west, north)) * stretch, -1e7, 1e7)).astype(np.int64)
        steps = np.diff(points, axis=0)
        moves = steps[steps.any(axis=1)].ravel().tolist() or [0, 0]
        parts.append(f"M{points[0, 0]} {points[0, 1]}l{' '.join(map(str, moves))}")
    return "".join(parts).replace(" -", "-")
