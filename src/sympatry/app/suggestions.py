"""The models that suit a study's data, each with sound settings to start from."""

from dataclasses import dataclass, field, replace

from sympatry.data.layers.layers import Layers
from sympatry.data.records.records import Records

_REGION_CELLS = 5  # across one cell of a chain's upper level
_RADII_CELLS = (0, 2, 5)


@dataclass(frozen=True)
class Suggestion:
    """A `[models.NAME]` in the user's words. `obstacle` says why these data rule it out."""

    kind: str
    title: str
    purpose: str
    obstacle: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    is_default: bool = False
    uses_other_species: bool = False


def suggestions(records: Records, layers: Layers | None, needs_inla: bool) -> list[Suggestion]:
    """Only INLA can use several sources or repeat visits for what they are."""
    offered = _for_one_source(records, layers)
    if not needs_inla:
        return offered
    obstacle = "It cannot use several sources or repeat visits."
    return [
        replace(own, is_default=True, obstacle="")
        if own.kind == "inla"
        else replace(own, is_default=False, obstacle=obstacle)
        for own in offered
    ]


def _for_one_source(records: Records, layers: Layers | None) -> list[Suggestion]:
    """MaxEnt is the default for presences alone. For surveys a GLM is, as it uses the zeros."""
    is_survey, is_amount = records.kind != "presence", records.kind == "continuous"
    alone = "It needs records of several species." * (len(records.species) < 2)
    unplaced = "It needs records with coordinates." * (not records.has_coordinates)
    measured = "It models presence, and these records are measurements." * is_amount
    return [
        Suggestion(
            "maxent",
            "MaxEnt",
            "The field's standard for presence-only records.",
            measured,
            is_default=not is_survey,
        ),
        Suggestion(
            "glm",
            "Regression (GLM)",
            "A smooth curve for each predictor, with effects that are easy to report.",
            is_default=is_survey,
        ),
        Suggestion(
            "ensemble", "Ensemble", "Several models combined. Choose it when only the map matters."
        ),
        Suggestion(
            "inla",
            "Spatial model (INLA)",
            "Allows for pattern that the layers miss, and maps its own uncertainty.",
            unplaced,
        ),
        Suggestion(
            "chain",
            "Multi-level model",
            "A coarse regional map informs a local one, with each layer at its best radius.",
            "It needs layers." * (layers is None),
            _two_levels(layers) if layers else {},
        ),
        Suggestion(
            "community",
            "Network of interactions",
            "Refines each species' map by those that help or hinder it.",
            alone or measured,
            uses_other_species=True,
        ),
        Suggestion(
            "joint",
            "Joint model",
            "Fits all the species together, and shows which go with which.",
            alone or measured or "It needs surveys that record absences." * (not is_survey),
            uses_other_species=True,
        ),
    ]


def _two_levels(layers: Layers) -> dict[str, object]:
    grid = layers.grid
    radii = [float(f"{cells * grid.cell_km:.2g}") for cells in _RADII_CELLS]
    region = {"cell_size": float(f"{_REGION_CELLS * grid.cell_width:.6g}")}
    return {"levels": {"region": region, "local": {"radii_km": radii}}}
