"""`kind = "chain"`: nested levels, each one's map a predictor of the next."""

import copy
from collections.abc import Collection
from itertools import count
from typing import Annotated

from pydantic import Field

from sympatry.core.errors import refusals_in
from sympatry.data.records.records import Records
from sympatry.data.records.species_columns import file_species
from sympatry.models import Chain, Level, Model
from sympatry.models.chain import paper
from sympatry.study.config.data_sections import (
    DerivedSection,
    FilterSection,
    LayersSection,
    Radii,
    RecordsSection,
    ScreeningSection,
)
from sympatry.study.config.section import Positive, arguments, keys_of, or_just
from sympatry.study.kinds import InnerModel, ModelSection
from sympatry.study.reader import Reader


@keys_of(Level, without=["name"])
class LevelSection(FilterSection):
    """One level.

    Parameters
    ----------
    max_precision_m
        Leave out vaguer records, in metres. Those less precise than its cells are never used.
    """

    layers: Annotated[LayersSection, or_just("files")] | None = Field(
        None, description="Its own layers, if not the study's."
    )
    records: Annotated[RecordsSection, or_just("file")] | None = Field(
        None, description="Its own records, if not the study's."
    )
    cell_size: Positive | None = None
    extent: tuple[float, float, float, float] | None = None
    derived: dict[str, DerivedSection] = {}
    radii_km: Radii = []
    model: InnerModel | None = None

    def build(self, name: str, chain: "Settings", reader: Reader) -> Level:
        model = _with_defaults(
            self.model or chain.model, arguments(chain, Chain)["protocol"], reader
        )
        plain = self.model_dump(exclude={"layers", "records", "derived", "model"})
        records = self.records or reader.study.records
        assert records is not None
        if "one_per_cell" not in self.model_fields_set:
            plain["one_per_cell"] = records.one_per_cell
        plain["thin_km"] = self.thin_km or records.thin_km
        return Level(
            name,
            model,
            layers=self._own_layers(name, reader),
            records=self._own_records(name, model, reader),
            derived=[own.build(label, self.radii_km) for label, own in self.derived.items()],
            **plain,
        )

    def _own_layers(self, name: str, reader: Reader) -> str | None:
        if self.layers is None:
            return None
        reader.offered_layers.append(self.layers)
        source = _free(name, reader.sources)
        with refusals_in("", "layers"):
            reader.sources[source] = reader.layers(self.layers)
        return source

    def _own_records(self, name: str, model: Model, reader: Reader) -> str | None:
        if self.records is None:
            return None
        keep = [*self.where, *model.needs().columns, reader.study.validation.column]
        source = _free(name, reader.other_records)
        section = self.records
        with refusals_in("", "records"):
            records = reader.records(section, filter(None, keep))
        if species := _implied_species(section, records, reader):
            section = section.model_copy(update={"name": species})
            records = reader.records(section, filter(None, keep))
        reader.other_records[source] = records
        return source


@keys_of(Chain)
class Settings(ModelSection):
    levels: dict[str, LevelSection] = Field(min_length=1)
    model: InnerModel = Field(
        "maxent", validate_default=True, description="For levels that name none."
    )

    def build(self, reader: Reader) -> Model:
        levels = []
        for name, section in self.levels.items():
            with refusals_in(f"Level {name!r}", "levels", name):
                levels.append(section.build(name, self, reader))
        return Chain(**arguments(self, Chain, levels=levels))


def _with_defaults(section: ModelSection, protocol: str, reader: Reader) -> Model:
    """The paper's tuning, and under its protocol its screening, unless the study says otherwise.

    Screening is blind to the response, so it would drop temperature as readily as elevation.
    """
    if section.kind == "maxent":
        settled = {"tune", "features", "regularization"} & section.model_fields_set
        section = section if settled else section.model_copy(update={"tune": "aicc"})
    if protocol == "paper" and reader.screening == ScreeningSection():
        reader = copy.copy(reader)
        reader.screening = ScreeningSection.model_validate({"vif": paper.SCREENING.vif})
    return section.build(reader)


def _implied_species(section: RecordsSection, records: Records, reader: Reader) -> str | None:
    """The study's one species, if a level's file names none of its own."""
    if section.name is not None or len(records.species) > 1:
        return None
    if records.species != [file_species(reader.table(section))]:
        return None
    main = reader.study.records
    assert main is not None
    modelled = main.only or reader.whole_records().species
    return modelled[0] if len(modelled) == 1 else None


def _free(name: str, taken: Collection[str]) -> str:
    """The level's name, numbered if another chain has a level of that name."""
    names = (name if number == 1 else f"{name} {number}" for number in count(1))
    return next(own for own in names if own not in taken)
