"""Reading what a study asks about ranges."""

from dataclasses import replace

from sympatry.analysis.questions import Questions, elevation_among
from sympatry.analysis.totals import Totals
from sympatry.core.errors import InputError
from sympatry.data.formats.vectors import read_shapes
from sympatry.data.layers.layers import Layers
from sympatry.data.places import PRESENT
from sympatry.data.presences import presences_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.regions import Regions
from sympatry.data.survey import Survey
from sympatry.maps.coverage import touches
from sympatry.maps.dispersal import Dispersal, require_order
from sympatry.maps.ranges import RangeRule
from sympatry.study.config.data_sections import ScenarioSection
from sympatry.study.config.shared_settings import RangeSection, RegionsSection
from sympatry.study.context import Context
from sympatry.study.inputs.problems import Problems
from sympatry.study.reader import Reader


def read_questions(
    reader: Reader, context: Context, layers: Layers | None, problems: Problems
) -> Questions:
    study, survey, asked = reader.study, context.require_survey(), Questions()

    def grids(*scenarios: str) -> list[Grid]:
        found = (context.grids(entry, name) for name in scenarios for entry in context.models)
        return list({grid for own in found for grid in own})

    with problems.caught("range"):
        rule = _read_rule(study.range, reader, survey, grids(PRESENT))
        asked = replace(asked, rule=rule, elevation=elevation_among(layers, study.range.elevation))
        reader.credit("range", settings=study.range)
    if study.totals is not None:
        with problems.caught("totals"):
            asked = replace(asked, totals=Totals(**study.totals.model_dump()))
            reader.credit("totals", settings=study.totals)
    if not problems.none_in("scenarios"):
        return asked
    if study.regions is not None:
        with problems.caught("regions"):
            regions = _read_regions(study.regions, reader, survey, grids(*context.scenarios))
            asked = replace(asked, regions=regions)
            reader.credit("regions", settings=study.regions)
    dispersals: dict[str, Dispersal] = {}
    for name, section in study.scenarios.items():
        with problems.caught("scenarios", name):
            dispersals |= _read_dispersals(name, section, reader, context, grids(PRESENT))
            reader.credit("scenario", name)
    return replace(asked, dispersals=dispersals)


def _read_rule(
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


def _read_regions(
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


def _read_dispersals(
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
