"""Reading the places that are not records: the background, and the sites to predict at."""

import pandas as pd

from sympatry.core.errors import InputError, listing
from sympatry.data.background import Background
from sympatry.data.places import Points
from sympatry.data.records.placement import require_same_axes
from sympatry.data.records.points import read_points
from sympatry.data.survey import Survey
from sympatry.models.needs import Needs
from sympatry.study.config.data_sections import BackgroundSection, PointsSection
from sympatry.study.context import Context
from sympatry.study.reader import Reader


def read_background(section: BackgroundSection, reader: Reader, survey: Survey) -> Background:
    crs = survey.records.crs
    if section.bias and survey.environment.layers is None:
        raise InputError("A bias layer needs [layers] to draw background points from.")
    points = _read_table(section, reader, survey) if section.file else None
    if points is not None:
        used, background = (t[["x", "y"]].to_numpy() for t in (survey.records.used, points))
        require_same_axes(used, background, str(section.file), points.attrs["place"])
    return Background(
        section.method,
        section.size,
        bias=reader.rasters([section.bias], crs) if section.bias else None,
        within=reader.area(section.within, crs) if section.within else None,
        buffer_km=section.buffer_km,
        points=points,
    )


def require_suitable_background(survey: Survey) -> None:
    if survey.records.kind != "presence":
        return
    if survey.background.method == "random":
        survey.random_background()
    elif survey.records.used["species"].nunique() < 2:
        raise InputError(
            "A target-group background is made of other species' records, and the file holds only "
            'one species. Add the others, or use method = "random".'
        )


def read_sites(section: PointsSection, reader: Reader, context: Context) -> Points:
    survey = context.require_survey()
    table = _read_table(section, reader, survey)
    wanted = Needs.of(context.variants.values()).columns
    if lacking := sorted(wanted.intersection(survey.records.columns) - set(table)):
        reader.notes.append(
            f"The sites have no column {listing(lacking)}, so they are predicted as a map is: "
            "per unit of an offset or per trial, and for an average group."
        )
    x, y, time = table["x"], table["y"], table["time"]
    return Points(x, y, survey.records.crs, survey.environment, time, table, table.index)


def _read_table(section: PointsSection, reader: Reader, survey: Survey) -> pd.DataFrame:
    """Like the records, unless their section says otherwise."""
    records, table = reader.study.records, reader.table(section)
    assert records is not None
    theirs = records.model_dump(include={"x", "y", "time"}, exclude_none=True)
    options = {key: name for key, name in theirs.items() if table.find([name])}
    options["day_first"] = records.day_first
    options |= section.model_dump(
        include={"x", "y", "time", "day_first", "sheet", "decimal"}, exclude_none=True
    )
    # A model's offsets, trials and groups were kept with the records, and may be here too.
    kept = [name for own in (survey, *survey.sources.values()) for name in own.records.columns]
    kept = [name for name in kept if table.find([name])]
    return read_points(
        reader.file(section.file, "file"),
        crs=section.crs or records.crs,
        to_crs=survey.records.crs,
        layers=survey.environment.layers,
        like=survey.records.columns,
        keep=dict.fromkeys([*records.all_predictors, *kept]),
        categorical=records.categorical,
        **options,
    )
