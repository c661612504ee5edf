"""A fitted model's maps as a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sympatry.core.map_kinds import KINDS, change_in_range, kind_of
from sympatry.core.wording import term
from sympatry.data.outlines import Outlines, read_outlines
from sympatry.data.places import PRESENT, Environment
from sympatry.data.records.records import Records
from sympatry.evaluate.metrics import MAXSSS
from sympatry.maps.outputs import WholeMap
from sympatry.maps.projection import Mappable
from sympatry.maps.ranges import in_range
from sympatry.plot import subjects
from sympatry.plot.frames import Frame
from sympatry.plot.maps import Map, maps
from sympatry.plot.overlays import outlines_in
from sympatry.plot.scales import Values, scale_of
from sympatry.plot.style import Figure, Target, leading


def model_maps(
    model: Mappable,
    dates: Mapping[str, Environment],
    kind: str,
    species: Sequence[str],
    records: Records | None,
    outlines: Outlines,
    ax: Target,
) -> Figure:
    """A panel for each species or, with several `dates`, for each date of the first species."""
    wholes = {name: WholeMap(model, environment, kind) for name, environment in dates.items()}
    side = subjects.side_for(len(dates) * len(species))
    drawn = {name: whole.overview(side) for name, whole in wholes.items()}
    frames = {name: Frame.of(w.grid.bounds, w.grid.shape, w.grid.crs) for name, w in wholes.items()}
    shown = leading([name for name in species if name in drawn[PRESENT]] or [*drawn[PRESENT]], ax)
    every = [own[name] for own in drawn.values() for name in shown]
    declared = kind_of(kind)
    codes = wholes[PRESENT].codes[wholes[PRESENT].species.index(shown[0])]
    scale = scale_of(declared, every, codes if declared.named else None)
    lines = {
        date: outlines_in(frame, read_outlines(outlines, frame.crs))
        for date, frame in frames.items()
    }

    def panel(title: str, date: str, values: Values) -> Map:
        return Map(title, frames[date], values, scale, outlines=lines[date])

    def present(title: str, name: str) -> Map:
        bare = panel(title, PRESENT, drawn[PRESENT][name])
        if records is None or name not in records.species:
            return bare
        marks = subjects.record_marks(records.of(name), records.kind, records.crs, bare.frame)
        return replace(bare, marks=marks)

    if len(dates) == 1:
        return maps([present(name, name) for name in shown], ax=ax)
    name, scenarios = shown[0], list(dates)[1:]
    row = [present(term(PRESENT), name), *(panel(at, at, drawn[at][name]) for at in scenarios)]
    if kind != "suitability" or name not in model.thresholds_:
        return maps(row, ax=ax)
    now, *later = (in_range(own[name], model.thresholds_[name][MAXSSS]) for own in drawn.values())
    changes = [
        replace(panel(at, at, change_in_range(now, then)), scale=scale_of(KINDS["change"], []))
        for at, then in zip(scenarios, later, strict=True)
        if frames[at] == frames[PRESENT]
    ]
    present_range = replace(panel("", PRESENT, now), scale=scale_of(KINDS["range"], []))
    return subjects.scenario_maps(row, present_range, changes, ax)
