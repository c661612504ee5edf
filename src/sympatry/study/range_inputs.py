"""Reading what a study asks about ranges, and its independent test."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from sympatry.analysis.independent_test import IndependentTest
from sympatry.core.errors import InputError, listing
from sympatry.data.formats.tables import Table
from sympatry.data.formats.vectors import read_shapes
from sympatry.data.places import PRESENT, Environment
from sympatry.data.presences import presences_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.coordinates import has_places
from sympatry.data.records.names import matching_name
from sympatry.data.regions import Regions
from sympatry.data.survey import Survey
from sympatry.maps.coverage import touches
from sympatry.maps.dispersal import Dispersal, require_order
from sympatry.maps.ranges import RangeRule
from sympatry.study.config.range_sections import RangeSection, RegionsSection, TestSection
from sympatry.study.config.reader import Reader
from sympatry.study.config.sections import RecordsSection, ScenarioSection
from sympatry.study.context import Context


def read_rule(
    section: RangeSection, reader: Reader, survey: Survey, grids: list[Grid]
) -> RangeRule:
    crs, within = survey.records.crs, None
    if section.within is not None:
        within = Regions.read(reader.file(section.within, "within"), crs=crs).union
        if grids and not any(touches(within, grid) for grid in grids):
            raise InputError(f"{section.within} lies off the map. Check its CRS.", key="within")
    sources = [own.raw_records for own in survey.sources.values() or [survey]]
    presences = presences_of([*sources, *survey.other_records.values()], crs)
    return RangeRule(section.threshold, within, section.within_km, presences)


def read_regions(
    section: RegionsSection, reader: Reader, survey: Survey, grids: list[Grid]
) -> Regions:
    if not grids:
        raise InputError("Areas by region need maps. Add [layers], and let [maps] be written.")
    path = reader.file(section.file, "file")
    regions = Regions.read(
        path, section.name, crs=survey.records.crs, where=section.where, layer=section.layer
    )
    if not any(touches(regions.union, grid) for grid in grids):
        raise InputError(
            f"Every region of {section.file} lies off the map. Check its CRS.", key="file"
        )
    return regions


def read_dispersals(
    name: str, section: ScenarioSection, reader: Reader, context: Context, grids: list[Grid]
) -> dict[str, Dispersal]:
    """By the labels of a scenario's maps. A climate model goes on from its own earlier step."""
    if section.dispersal_km is None:
        if key := next((key for key in ("barriers", "after") if getattr(section, key)), None):
            raise InputError(f"In scenario {name!r}, {key} needs a dispersal_km.", key=key)
        return {}
    path = None if section.barriers is None else reader.file(section.barriers, "barriers")
    if path is not None:
        read_shapes(path, context.require_survey().records.crs)
    dispersal = Dispersal(section.dispersal_km, path, section.after)
    futures = [own for own in context.scenarios if own != PRESENT and not context.is_elsewhere(own)]
    require_order(name, dispersal, futures)
    for grid in grids:
        next(dispersal.bands(grid))
    earlier = context.scenarios.get(section.after or "", {})
    members = {
        f"{name} {model}": replace(dispersal, after=twin) if twin in earlier else dispersal
        for model in section.climate_models
        for twin in [f"{section.after} {model}"]
    }
    return members | {name: dispersal}


def read_test(
    section: TestSection, like: RecordsSection, reader: Reader, context: Context
) -> IndependentTest:
    """A key that the section lacks is the records' own, if the file has such a column."""
    survey = context.require_survey()
    headings = {
        own.casefold()
        for own in Table(reader.file(section.file, "file"), section.sheet, has_places).header
    }

    def present(names: Iterable[str]) -> list[str]:
        return [name for name in names if name.casefold() in headings]

    columns = like.model_dump(
        include={"x", "y", "time", "species", "response", "site"}, exclude_none=True
    )
    inherited = {
        key: own
        for key, own in columns.items()
        if present(np.atleast_1d(own)) == [*np.atleast_1d(own)]
    }
    inherited |= like.model_dump(include={"crs", "day_first", "predictors", "categorical"})
    if len(context.species) == 1:
        inherited["name"] = context.species[0]
    if section.presence_only:
        inherited.pop("response", None)
    section = section.model_copy(
        update={k: v for k, v in inherited.items() if k not in section.model_fields_set}
    )
    records = reader.records(
        section.model_copy(update={"thin_km": None}), present(survey.records.columns)
    )
    if not any(matching_name(name, records.species) for name in context.species):
        raise InputError(
            f"{section.file} has none of the study's species ({listing(context.species)}), but "
            f"{listing(records.species)}. Name its column of species, or its one species.",
            key="species",
        )
    return IndependentTest.of(
        records, survey, _other_regions(context.scenarios), section.one_per_cell, section.thin_km
    )


def _other_regions(scenarios: Mapping[str, Mapping[str, Environment]]) -> list[Environment]:
    return [own for members in scenarios.values() for own in members.values() if own.elsewhere]
