"""Bands as they are found in files, and how they make layers, some of which change with time."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sympatry.core.errors import InputError
from sympatry.data.layers.layer import Layer
from sympatry.data.rasters.legends import Legend, conversion
from sympatry.data.rasters.moments import Moment, split_date
from sympatry.data.rasters.stacks import Band


class Found(NamedTuple):
    name: str
    band: Band
    origin: str
    moment: Moment | None
    legend: Legend


def by_name(found: list[Found], dated_names: bool) -> dict[str, list[Found]]:
    groups: dict[str, list[Found]] = {}
    for band in _dated(found) if dated_names else found:
        groups.setdefault(band.name, []).append(band)
    return groups


def as_layer(name: str, steps: list[Found]) -> Layer:
    """One band, or a series whose steps all have the units and class codes of the first."""
    first, legend, bands = steps[0], steps[0].legend, {}
    if len(steps) == 1:
        return Layer((first.band,), (), replace(legend, date=str(first.moment or "")), True)
    for step in steps:
        if step.moment is None or step.moment in bands:
            raise InputError(
                f"Two layers are named {name!r}, in {first.origin} and {steps[-1].origin}. "
                "Rename a file or a band, or leave one out; other dates belong in a scenario, "
                "and tiles of one map in a VRT."
            )
        if conversion(step.legend.units, legend.units) not in (None, (1, 0)):
            raise InputError(
                f"The units of {name!r} are {legend.units!r} in {first.origin}, but "
                f"{step.legend.units!r} in {step.origin}. Convert one of the files."
            )
        changes, legend = legend.recoding(name, step.legend)
        bands[step.moment] = Layer((step.band,)).recoded(changes).band
    moments = tuple(sorted(bands))
    return Layer(tuple(map(bands.__getitem__, moments)), moments, legend, True)


def _dated(found: list[Found]) -> list[Found]:
    """Names that differ only in a closing date become one name, with a moment each."""
    found = _dated_by_file(found)
    splits = [None if band.moment else split_date(band.name) for band in found]
    names = [split[0] for split in splits if split]
    taken = {band.name for band in found}
    for place, (band, split) in enumerate(zip(found, splits, strict=True)):
        if split and names.count(split[0]) > 1 and split[0] not in taken:
            name = split[0] if split[0] not in ("", "X") else Path(band.origin).stem
            if name == band.name:
                name = Path(band.origin).parent.name
            found[place] = band._replace(name=name, moment=split[1])
    return found


def _dated_by_file(found: list[Found]) -> list[Found]:
    """Bands of one name in `climate_2019.tif` and `climate_2020.tif` take their files' dates."""
    dated = list(found)
    for name in {band.name for band in found}:
        places = [place for place, band in enumerate(found) if band.name == name]
        splits = [split_date(Path(found[place].origin).stem) for place in places]
        if len(places) > 1 and len({split and split[0] for split in splits}) == 1:
            for place, split in zip(places, splits, strict=True):
                if split and found[place].moment is None:
                    dated[place] = found[place]._replace(moment=split[1])
    return dated
