"""`kind = "inla"`: the estimator's parameters, a mesh from files, and how occasions are treated."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
from pyproj import CRS
from sklearn.base import BaseEstimator

from sympatry.analysis.spatial import estimator_of
from sympatry.core import geo
from sympatry.core.errors import InputError
from sympatry.data.formats.tables import read_table
from sympatry.data.places import Points
from sympatry.data.records.points import read_points
from sympatry.data.survey import Survey
from sympatry.inla import AR1, IID, INLA, Mesh
from sympatry.inla.latent.terms import Term, as_terms, fields_among
from sympatry.models import Model, PerOccasion
from sympatry.study.config.section import Positive, Section, Word, keys_of
from sympatry.study.kinds import EstimatorSection
from sympatry.study.reader import Reader


class MeshSection(Section):
    """The mesh of every field: built to `max_edge`, or within a `boundary`, or read from files."""

    max_edge: Positive | None = Field(None, description="The longest edge, in km.")
    max_nodes: int | None = Field(None, ge=100, description="Where refining stops.")
    boundary: str | None = Field(None, description="A file of polygons for it to cover.")
    where: dict[str, Any] | None = Field(None, description="Keeps the polygons with these values.")
    margin: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="How far it reaches past them, in km."
    )
    nodes: str | None = Field(None, description="A table of the nodes of a mesh made elsewhere.")
    triangles: str | None = Field(None, description="A table of each triangle's three nodes.")
    crs: str | None = Field(None, description="Of the nodes, if not the records'.")

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        given = self.model_fields_set
        if given & {"nodes", "triangles", "crs"}:
            if given - {"crs"} != {"nodes", "triangles"}:
                raise ValueError("a mesh from files takes nodes, triangles and crs, no other key.")
        elif given & {"margin", "where"} and self.boundary is None:
            raise ValueError('margin and where need boundary = "...", a file of polygons.')
        elif "max_nodes" in given and len(given) > 1:
            raise ValueError("max_nodes limits a mesh that refines itself, so it stands alone.")
        return self

    def settings(self, reader: Reader) -> dict[str, Any]:
        """What it sets in a `Matern`."""
        if self.nodes and self.triangles:
            return {"mesh": self._read(reader, self.nodes, self.triangles)}
        if self.boundary:
            return {"mesh": self._within(reader, self.boundary)}
        return self.model_dump(exclude_none=True)

    def _read(self, reader: Reader, nodes: str, triangles: str) -> Mesh:
        crs, records = _model_crs(reader), reader.study.records
        assert records is not None
        points = read_points(reader.file(nodes), crs=self.crs or records.crs, to_crs=crs)
        corners = read_table(reader.file(triangles)).iloc[:, -3:].to_numpy()
        # Every node is in a triangle, so a least number of 1 means that they count from 1, as in R.
        first = int(corners.dtype.kind in "iuf" and corners.size > 0 and corners.min() == 1)
        places = _measurable(points[["x", "y"]].to_numpy(), crs)
        return Mesh(places, corners - first if first else corners, _is_global(crs))

    def _within(self, reader: Reader, boundary: str) -> Mesh:
        crs = _model_crs(reader)
        region = reader.area(boundary, crs, self.where)
        region = shapely.transform(region, lambda corners: _measurable(corners, crs))
        return Mesh.around(None, self.max_edge, self.margin, region, _is_global(crs))


@keys_of(INLA)
class Settings(EstimatorSection):
    makes = INLA

    terms: dict[str, Any] | None = None
    mesh: MeshSection | None = Field(None, description="The mesh of every field.")
    occasions: Annotated[Literal["pooled", "ar1", "separate"], Word] | None = Field(
        None,
        description="One field for all times, one that changes as an AR(1), or a fit for each.",
    )

    def estimator(self, reader: Reader) -> BaseEstimator:
        terms = self._terms()
        if terms is not None and self.mesh is not None:
            shared = self.mesh.settings(reader)
            terms |= {name: replace(field, **shared) for name, field in fields_among(terms).items()}
        estimator = super().estimator(reader).set_params(terms=terms)
        return PerOccasion(estimator) if self.occasions == "separate" else estimator

    def check(self, model: Model, survey: Survey, species: list[str]) -> None:
        terms = self._terms() or {}
        fields = fields_among(terms).values()
        clustered = any(isinstance(term, IID) and term.column is None for term in terms.values())
        if (fields or clustered) and not survey.records.has_coordinates:
            raise InputError(
                "a field or clusters need the records' coordinates, and none were found. Name "
                "their columns as x and y in [records]."
            )
        if self.occasions == "separate" or any(field.time for field in fields):
            _require_dates(survey.points)
        if self.mesh is not None and (self.mesh.boundary or self.mesh.nodes):
            field, *_ = estimator_of(model).fields().values()
            assert field.mesh is not None
            _require_covered(field.mesh, survey, species)

    def _terms(self) -> dict[str, Term] | None:
        """None leaves it to the estimator, which adds a field if the records have places."""
        if self.terms is None and self.mesh is None and self.occasions != "ar1":
            return None
        terms = as_terms(self.terms)
        fields = fields_among(terms)
        if not fields and (self.mesh is not None or self.occasions == "ar1"):
            raise InputError('a mesh or an AR(1) needs a field. Add field = "matern" to terms.')
        if self.occasions == "ar1":
            return terms | {n: replace(f, time=f.time or AR1()) for n, f in fields.items()}
        if self.occasions and any(field.time for field in fields.values()):
            raise InputError(f"a field has a time, but occasions is {self.occasions!r}. Keep one.")
        return terms


def _require_dates(points: Points) -> None:
    if points.time is None:
        raise InputError(
            "occasions need the records' dates or years, and none were found. Name their "
            "column as time in [records]."
        )
    if undated := int(np.isnan(points.time).sum()):
        raise InputError(
            f"occasions need a date for every record, and {undated:,} have none. Leave those "
            f"out with start = {int(np.nanmin(points.time))} in [records]."
        )


def _require_covered(mesh: Mesh, survey: Survey, species: list[str]) -> None:
    modelled = survey.records.used["species"].isin(species).to_numpy()
    fitted = {"records": survey.points.take(modelled)}
    rule = survey.background
    if survey.records.kind == "presence" and rule.method == "random" and rule.buffer_km is None:
        fitted["background points"] = survey.random_background()
    for name, points in fitted.items():
        places = points.km[np.isfinite(points.x)]
        alike = mesh.lonlat == _is_global(points.crs)
        if outside := np.count_nonzero(mesh.locate(places)[2]) if alike else len(places):
            raise InputError(
                f"{outside:,} of the {len(points):,} {name} lie outside the mesh. Check its "
                "reference system, give it a wider margin, or keep the data within it by "
                "[layers] extent or [background] within."
            )


def _model_crs(reader: Reader) -> CRS | None:
    """The system that the records will be in when they reach the model."""
    study = reader.study
    reader.crs = reader.whole_records().crs
    return reader.crs if study.layers is None else reader.layers(study.layers).grid.crs


def _is_global(crs: CRS | None) -> bool:
    return crs is not None and not geo.is_planar(crs)


def _measurable(points: geo.Floats, crs: CRS | None) -> geo.Floats:
    return np.column_stack(list(geo.measurable(points[:, 0], points[:, 1], crs).values()))
