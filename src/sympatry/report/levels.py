"""What a chain's maps say together: where its levels lie, and which of them limits a place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from sympatry.core.map_kinds import KINDS, Kind
from sympatry.plot.frames import Frame
from sympatry.plot.scales import Values
from sympatry.report.map_files import frame_of
from sympatry.report.phrasing import series
from sympatry.report.results import Results, Row

LIMITING_LEVEL = "limiting-level"
_FROM_THE_TOP = ("#c4bfb0", "#e8b04f", "#c4450a", "#9d86c0", "#cc79a7")


def finer_areas(results: Results, frame: Frame) -> dict[str, Frame]:
    """The areas of the levels that cover only a part of a frame, by the levels' names."""
    if "levels" not in results.tables:
        return {}
    paths = {row["model"]: row["path"] for row in results.rows("maps", scenario="present")}
    named: dict[Frame, dict[str, None]] = {}
    for row in results.rows("levels"):
        if row["model"] in paths:
            area = replace(frame_of(results.folder / paths[row["model"]]), shape=(1, 1))
            named.setdefault(area, {})[row["level"]] = None
    size = np.subtract(frame.bounds[2:], frame.bounds[:2])
    return {
        f"Area of the {series(levels)} level{'s' * (len(levels) > 1)}": area
        for area, levels in named.items()
        if (np.ptp(frame.placed(area.edge(), area.crs), axis=0) < 0.9 * size).any()
    }


def lineages(results: Results) -> dict[str, list[Row]]:
    """For each chain's model, its rows of the `levels` table from the top level down to its own."""
    rows = results.rows("levels", approach="sequential")
    by_level = {(results.entry_of(row["model"]), row["level"]): row for row in rows}
    found: dict[str, list[Row]] = {}
    for row in rows:
        line: list[Row] = [row]
        while above := by_level.get((results.entry_of(row["model"]), line[0]["under"])):
            line.insert(0, above)
        found[row["model"]] = line
    return found


def limiting_levels(
    results: Results, ranges: Sequence[tuple[Row, Values, Frame]]
) -> Iterator[tuple[Row, Values, Frame, Kind]]:
    """For each range map of a lower level, the broadest level at which a place is unsuitable.

    Its codes count the levels from the top, and the last one means suitable.
    """
    lines = lineages(results)
    found = {(row["model"], row["scenario"]): (values, frame) for row, values, frame in ranges}
    for row, values, frame in ranges:
        line = lines.get(row["model"], [])
        uppers = [found.get((upper["model"], row["scenario"])) for upper in line[:-1]]
        if not uppers or not all(uppers):
            continue
        codes = values + len(uppers)
        for code, upper in reversed(list(enumerate(filter(None, uppers)))):
            codes[(values == 0) & (_looked_up(*upper, frame, values.shape) == 0)] = code
        limits = zip((f"{own['level']} level" for own in line), cycle(_FROM_THE_TOP))
        kind = Kind(
            "Limiting level",
            "Where this level finds a place unsuitable, the broadest level that does so too. Work "
            "on the ground can help only where the limit is at a local level.",
            classes=(*limits, ("none: suitable", KINDS["range"].classes[-1][1])),
        )
        yield {**row, "kind": LIMITING_LEVEL}, codes, frame, kind


def _looked_up(values: Values, source: Frame, frame: Frame, shape: tuple[int, ...]) -> Values:
    """A map's values at the middles of another's cells."""
    west, south, east, north = frame.bounds
    down, across = ((np.arange(cells) + 0.5) / cells for cells in shape)
    x, y = np.meshgrid(west + (east - west) * across, north - (north - south) * down)
    x, y = source.placed(np.column_stack([x.ravel(), y.ravel()]), frame.crs).T
    west, south, east, north = source.bounds
    shares = np.array([(north - y) / (north - south), (x - west) / (east - west)])
    inside = ((shares >= 0) & (shares < 1)).all(axis=0)
    rows, columns = (shares[:, inside].T * values.shape).astype(int).T
    found = np.full(len(x), np.nan, dtype=np.float32)
    found[inside] = values[rows, columns]
    return found.reshape(shape)
