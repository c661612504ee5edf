"""A scenario's section, as the environments that it stands for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

from sympatry.core.errors import Choice, InputError, listing, refusals_in, require_choice
from sympatry.data.layers.layers import Layers
from sympatry.data.places import PRESENT, Environment
from sympatry.data.rasters.layer_names import match, resolve
from sympatry.data.units import check_units
from sympatry.study.config.data_sections import ScenarioSection
from sympatry.study.reader import Reader

_YEAR = re.compile(r"(?<!\d)(?:1[89]|2[0-2])\d\d(?!\d)")


def read_scenario(
    name: str, section: ScenarioSection, present: Environment, needed: Sequence[str], reader: Reader
) -> dict[str, Environment]:
    """One environment under the scenario's name, or one for each of its climate models.

    A scenario in another region must give the layers that are `needed`.
    """
    with refusals_in(f"Scenario {name!r}"):
        if name == PRESENT:
            raise InputError("that name is taken by the present layers. Choose another.")
        if present.layers is None and not present.sources:
            raise InputError("scenarios replace layers, and the study has none. Add [layers].")
        if not section.keep_field:
            reader.notes.append(
                f"Scenario {name!r} leaves out spatial fields. Its range change is measured from "
                "a present without them too, and so is due to the layers alone."
            )
        members = {
            label: _changed(present, name, label, [*section.files, *files], needed, section, reader)
            for label, files in (section.members(name) or {name: []}).items()
        }
        if len({own.layers and own.layers.grid for own in members.values()}) > 1:
            raise InputError("its climate models lie on different grids, away from the present.")
        return members


def _changed(
    present: Environment,
    scenario: str,
    label: str,
    files: Sequence[str],
    needed: Sequence[str],
    section: ScenarioSection,
    reader: Reader,
) -> Environment:
    sets = [(None, present.layers), *present.sources.items()]
    changed = {key: layers for key, layers in sets if layers is not None}
    named = [int(year) for year in _YEAR.findall(scenario)]
    year = named[0] if section.time is None and len(named) == 1 else section.time
    if not files and not section.sources:
        moves = section.time is not None or (named and present.time is not None)
        if not moves and section.keep_field:
            raise InputError("it changes nothing. Give its files, or a time.")
    elif section.time is None and year and present.time is not None:
        changed = {key: layers.reaching(year, present.time) for key, layers in changed.items()}
    known = [name for layers in changed.values() for name in _replaceable(layers)]
    for name in (*section.rescale, *section.nodata, *section.confirm):
        resolve(name, list(dict.fromkeys(known)))
    for source in section.sources:
        require_choice("set of layers", source, present.sources)
    for own, targets in [(files, [key for key in changed if key not in section.sources])] + [
        (own, [source]) for source, own in section.sources.items()
    ]:
        if own:
            changed |= _replaced(
                {key: changed[key] for key in targets}, label, own, needed, section, reader
            )
    changing = [layers for layers in changed.values() if layers.times]
    time = year if changing or section.time is not None else present.time
    if time is None and changing:
        time = _unnamed_time(named, changing, present)
    for layers in changing if time is not None else ():
        layers.at(time or 0)
    sources = {key: layers for key, layers in changed.items() if key is not None}
    moved = {key: changed[key].grid != own.grid for key, own in sets if own is not None}
    if elsewhere := any(moved.values()):
        if not all(moved.values()):
            staying = [key or "the study's own" for key in moved if not moved[key]]
            raise InputError(
                f"it shows another region, but lacks these sets of layers: {listing(staying)}."
            )
        reader.notes.append(
            f"Scenario {label!r} shares no cell with the present, so it is taken for another "
            "region. It is mapped on its own grid, without spatial fields or an accessible area."
        )
    return replace(
        present,
        layers=changed.get(None),
        sources=sources,
        scenario=label,
        time=time,
        keep_field=section.keep_field and not elsewhere,
        elsewhere=elsewhere,
        scenario_year=None if year is None else int(year),
    )


def _unnamed_time(named: list[int], changing: list[Layers], present: Environment) -> float | None:
    """The present, unless the scenario's name or its own steps in time point elsewhere."""
    years = sorted(set.intersection(*(set(layers.times) for layers in changing)))
    sets = filter(None, [present.layers, *present.sources.values()])
    before = {year for layers in sets for year in layers.times}
    if not (later := [year for year in years if min(named) <= year <= max(named)] if named else []):
        later = [year for year in years if year not in before]
    if not later:
        return present.time
    offered = dict.fromkeys([later[len(later) // 2], later[0], later[-1]])
    raise InputError(
        f"its layers change with time, from {years[0]:g} to {years[-1]:g}. Say which year to map, "
        f"as with time = {later[len(later) // 2]:g}, or name the scenario for that year.",
        key="time",
        choices=[Choice(f"Map {year:g}", {"time": year}) for year in offered],
    )


def _replaced(
    sets: dict[str | None, Layers],
    label: str,
    files: Sequence[str],
    needed: Sequence[str],
    section: ScenarioSection,
    reader: Reader,
) -> dict[str | None, Layers]:
    crs = next(iter(sets.values())).grid.crs
    options = {"dated_names": False, "confirm": section.confirm}
    # Opened first for its names alone, which say which of the settings are about these files.
    names = reader.rasters(
        files, crs, dated_names=False, confirm=[*section.confirm, *section.rescale]
    ).names
    rescale = {name: own for name, own in section.rescale.items() if match(name, names)}
    nodata = {name: own for name, own in section.nodata.items() if match(name, names)}
    by_code = [name for name in section.confirm if match(name, names)]
    future = reader.rasters(files, crs, rescale, nodata=nodata, continuous=by_code, **options)
    touched = {
        key: layers
        for key, layers in sets.items()
        if any(match(name, future.names) for name in _replaceable(layers))
    }
    if not touched:
        known = [name for layers in sets.values() for name in layers.names]
        raise InputError(
            f"its layers ({listing(future.names)}) share no name with the present ones "
            f"({listing(known)}). Give each file or band the name of the layer that it replaces."
        )
    changed = {
        key: own.under(future, needed if key is None else ()) for key, own in touched.items()
    }
    kept = [own.select(changed[key].names) for key, own in touched.items()]
    reader.notes.append(_account(label, kept, future))
    for layers, then in zip(kept, changed.values(), strict=True):
        then.select(layers.replaced_by(future)).require_plausible()
        check_units(layers, future, section.confirm)
        if classes := [name for name in layers.categorical if match(name, future.names)]:
            x, y = (
                (layers if then.grid == layers.grid else then)
                .select(classes)
                .random_points(1000, seed=0)
            )
            then.latest().sample(x, y, classes)  # refuses fractions
    return changed


def _replaceable(layers: Layers) -> list[str]:
    return [*layers.names, *(spec.input for spec in layers.derivations)]


def _account(label: str, sets: Collection[Layers], future: Layers) -> str:
    """What a scenario changes, in words. A misspelt name would otherwise pass for no change."""
    pairs = {ours: theirs for layers in sets for ours, theirs in layers.replaced_by(future).items()}
    remade = {spec.name for layers in sets for spec in layers.derivations if spec.input in pairs}
    kept = sorted({name for layers in sets for name in layers.names} - set(pairs) - remade)
    unused = [name for name in future.names if name not in pairs.values()]
    for name in unused:
        alike = [other for other in kept if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
        if near := get_close_matches(name, alike, 1, cutoff=0.87):
            raise InputError(
                f"its layer {name!r} replaces nothing, and the present {near[0]!r} would stay as "
                "it is. If they are one layer, give them one name; if not, leave it out."
            )
    parts = {"replaces": pairs, "keeps the present": kept, "has no use for its own": unused}
    said = "; ".join(f"{verb} {listing(names)}" for verb, names in parts.items() if names)
    return f"Scenario {label!r} {said}."
