"""`kind = "community"`: single-species models refined by a network of interactions."""

from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from sympatry.core.errors import refusals_in
from sympatry.core.geo import as_crs
from sympatry.data.community import read_edges
from sympatry.data.formats import columns
from sympatry.data.formats.tables import Table, read_table
from sympatry.models import Community, LocalEdges, Model
from sympatry.models.community.model import MAP_SCALE
from sympatry.network import Network, edges_from_globi, edges_from_groups, tidy_edges
from sympatry.network.sources import globi_columns
from sympatry.study.config.section import Section, Several, Word, arguments, keys_of, or_just
from sympatry.study.kinds import InnerModel, ModelSection
from sympatry.study.reader import Reader

Shape = float | dict[str, list[float]]


class EdgesSection(Section):
    """An edge list; or with `groups`, interactions between functional groups; or a GloBI export."""

    file: str | None = Field(None, description="A table of parent, child and sign.")
    groups: str | None = Field(None, description="A table of each species' functional group.")
    globi: str | None = Field(None, description="A table of interactions from GloBI.")
    direction: Annotated[Literal["bottom-up", "top-down"], Word] = Field(
        "bottom-up", description="Whether GloBI's edges run from food to consumer, or back."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.globi is None) or (self.groups and self.globi):
            raise ValueError("give either file (with groups, if it is about groups) or globi.")
        return self

    def build(self, reader: Reader) -> pd.DataFrame:
        path = reader.file(self.file or self.globi or "")
        with refusals_in(f"In {path.name}"):
            if self.globi:
                table = read_table(path, globi_columns(Table(path).header), text=True)
                species = reader.whole_records().species
                return edges_from_globi(table, species, self.direction)
            if self.groups:
                table = read_table(path, text=True)
                return edges_from_groups(table, _members(reader, self.groups))
            return tidy_edges(read_edges(path))


Edges = Annotated[EdgesSection, or_just("file")]


class LocalSection(Section):
    edges: Edges = Field(description="Its own edges.")
    region: str | None = Field(None, description="A vector file of where it holds.")
    where: dict[str, object] | None = Field(None, description="Keeps the shapes with these values.")
    scenarios: Several[str] = Field([], description="The scenarios in which it holds.")

    @model_validator(mode="after")
    def _limited(self) -> Self:
        if self.region is None and (self.where or not self.scenarios):
            raise ValueError("a local network needs a region file, scenarios, or both.")
        return self

    def build(self, reader: Reader) -> LocalEdges:
        labels = [label for name in self.scenarios for label in reader.scenario_labels(name)]
        region = crs = None
        if self.region is not None:
            crs = as_crs(reader.crs)
            region = reader.area(self.region, crs, self.where)
        return LocalEdges(self.edges.build(reader), region, tuple(labels), crs)


@keys_of(Network, without=["seed"])
@keys_of(Community, without=["network"])
class Settings(ModelSection):
    prior: InnerModel | None = None
    priors: dict[str, InnerModel] = {}
    edges: Edges | None = None
    known: Edges | None = None
    local: dict[str, LocalSection] = {}

    alpha: Shape | None = None
    beta: Shape | None = None
    negative_alpha: Shape | None = None
    negative_beta: Shape | None = None
    tables: dict[str, str] = {}
    exact_limit: int = MAP_SCALE["exact_limit"]
    samples: int = MAP_SCALE["samples"]

    def build(self, reader: Reader) -> Model:
        own = self.arguments(Community, reader)
        tables = {child: read_table(reader.file(file)) for child, file in self.tables.items()}
        given = arguments(self, Network, tables=tables or None)
        network = {
            key: value for key, value in given.items() if key not in own and value is not None
        }
        return Community(network=network, **own)


def _members(reader: Reader, file: str) -> pd.Series:
    """Each species' functional group, from a table with a column for each."""
    table = read_table(reader.file(file), text=True)
    species = columns.find_column(table, columns.SPECIES, what="species", source=file)
    group = columns.find_column(
        table, ("group", "functional group", "guild"), what="functional group", source=file
    )
    return table.set_index(species)[group]
