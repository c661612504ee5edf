"""Reading a study's records: `[records]`, each source of `[[records]]`, and the `[test]`."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from sympatry.analysis.independent_test import IndependentTest
from sympatry.core.errors import InputError, listing, refusals_in
from sympatry.data.places import Environment
from sympatry.data.records.cleaning import NO_DATA
from sympatry.data.records.names import matching_name
from sympatry.data.records.records import Records, losses
from sympatry.data.records.visits import per_visit
from sympatry.data.survey import Survey, aligned
from sympatry.models.base import MIN_RECORDS
from sympatry.study.config.data_sections import RecordsSection
from sympatry.study.config.shared_settings import TestSection
from sympatry.study.context import Context
from sympatry.study.reader import Reader

Sections = Mapping[str, RecordsSection]


def read_sources(
    sections: Sections, reader: Reader, wanted: Collection[str], fold_column: str | None
) -> dict[str, Records]:
    """Each source's records, the leading one first. Of several, each keeps what it has."""
    found = {}
    for label, section in sections.items():
        with _in_source(label):
            if reader.study.layers is not None and section.all_predictors:
                raise InputError(
                    "[records] names predictors, but the study also has [layers]. Keep one; to use "
                    "only some layers, list them as [layers] use = [...].",
                    key="predictors",
                )
            keep = [*sorted(wanted), *filter(None, [fold_column])]
            if len(sections) > 1:
                table = reader.table(section)
                visits = section.response if isinstance(section.response, list) else []
                keep = [own for own in keep if table.find([own]) or per_visit(table, own, visits)]
            found[label] = reader.records(section, keep)
    return aligned(found) if len(found) > 1 else found


def survey_of(
    sources: Mapping[str, Records],
    sections: Sections,
    present: Environment,
    seed: int,
    each_year: bool,
) -> Survey:
    surveys = {}
    for label, records in sources.items():
        section = sections[label]
        with _in_source(label):
            surveys[label] = Survey.of(
                records,
                present,
                predictors=section.all_predictors,
                categorical=section.categorical,
                one_per_cell=section.one_per_cell,
                each_year=each_year,
                thin_km=section.thin_km,
                seed=seed,
            )
    return Survey.combined(surveys)


def require_usable(survey: Survey, species: list[str], file: str) -> None:
    records = survey.records
    if any(len(records.of(name)) >= MIN_RECORDS for name in species):
        return
    own = records.table[records.table["species"].isin(species) | records.table["species"].isna()]
    lost = "; ".join(losses(own))
    raise InputError(
        f"No species in {file} has the {MIN_RECORDS} usable records that a model needs: "
        f"{(own['reason'] == '').sum()} of {len(own):,} can be used"
        + (f". Left out: {lost}." if lost else ".")
        + (_most_lacking(survey) if (own["reason"] == NO_DATA).any() else "")
    )


def _most_lacking(survey: Survey) -> str:
    if survey.environment.layers is None:
        return ""
    lost = survey.environment.layers.coverage().set_index("layer")["cells_lost"]
    return f" The layer {lost.idxmax()!r} lacks the most cells." if lost.any() else ""


def read_test(section: TestSection, reader: Reader, context: Context) -> IndependentTest:
    """A key that the section lacks is the records' own, if the file has such a column."""
    survey, like, table = context.require_survey(), reader.study.records, reader.table(section)
    assert like is not None
    columns = like.model_dump(
        include={"x", "y", "time", "species", "response", "site"}, exclude_none=True
    )
    inherited = {
        key: names
        for key, names in columns.items()
        if all(table.find([name]) for name in np.atleast_1d(names))
    }
    inherited |= like.model_dump(include={"crs", "day_first", "predictors", "categorical"})
    if len(context.species) == 1:
        inherited["name"] = context.species[0]
    if section.presence_only:
        inherited.pop("response", None)
    section = section.model_copy(
        update={k: v for k, v in inherited.items() if k not in section.model_fields_set}
    )
    records = reader.records(section, [own for own in survey.records.columns if table.find([own])])
    if not any(matching_name(name, records.species) for name in context.species):
        raise InputError(
            f"{section.file} has none of the study's species ({listing(context.species)}), but "
            f"{listing(records.species)}. Name its column of species, or its one species.",
            key="species",
        )
    shown = [own for members in context.scenarios.values() for own in members.values()]
    abroad = [own for own in shown if own.elsewhere]
    return IndependentTest.of(records, survey, abroad, section.one_per_cell, section.thin_km)


def _in_source(label: str) -> AbstractContextManager[None]:
    return refusals_in(f"In the source {label!r}", label) if label else nullcontext()
