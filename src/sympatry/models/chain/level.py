"""A level's settings, and how levels hang together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from sklearn.base import BaseEstimator

from sympatry.core.errors import InputError, listing, suggestion
from sympatry.core.storage import storable
from sympatry.data.derived import Derivation
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.layer_names import match, resolve
from sympatry.models.scales import Scales


@storable("models.Level")
@dataclass(frozen=True)
class Level:
    """One level of a `Chain`. It holds names and numbers only, never data or paths.

    Parameters
    ----------
    model
        Any model. MaxEnt alone, which is the default, is tuned by AICc.
    under
        The level whose map is a predictor of this one. By default, the level before it.
    layers, records
        The names of its own layers and records, among `Environment.sources` and
        `Survey.other_records`. By default, those that the chain is fitted to.
    cell_size
        The side of its cells, if not that of its layers' cells, in their units.
    extent
        West, south, east and north, if not those of its layers, in their units.
    derived
        Predictors made from the layers, at one radius or at several to choose from.
    predictors
        Layers to use beside those. By default, all that no derived predictor starts from.
    radii_km
        The radii at which the focal mean of each continuous one of `predictors` is tried.
    start, end, months, max_precision_m, where, thin_km, one_per_cell
        Which records it uses. Those less precise than its cells never are.
    background
        "random" or "target-group", if not the method that the chain is fitted with.
    """

    name: str
    model: BaseEstimator | None = None
    _: KW_ONLY
    under: str | None = None
    layers: str | None = None
    records: str | None = None
    cell_size: float | None = None
    extent: Sequence[float] | None = None
    derived: Sequence[Scales | Derivation] = ()
    predictors: Sequence[str] | None = None
    radii_km: Sequence[float] = ()
    start: str | int | None = None
    end: str | int | None = None
    months: Sequence[int | str] | None = None
    max_precision_m: float | None = None
    where: Mapping[str, object] | None = None
    thin_km: float | None = None
    one_per_cell: bool = True
    background: Annotated[str, ("random", "target-group")] | None = None

    def __post_init__(self) -> None:
        for key, home in (("layers", "Environment(layers, sources)"), ("records", "other_records")):
            if not isinstance(getattr(self, key), str | None):
                raise InputError(
                    f"The level {self.name!r} takes the name of its {key}, so that a saved chain "
                    f"holds no data. Give the {key} themselves to fit, by name, in {home}."
                )
        for key in ("extent", "months", "radii_km"):
            if hasattr(given := getattr(self, key), "__iter__") and not isinstance(given, str):
                vars(self)[key] = tuple(given)

    def columns(self, layers: Layers) -> tuple[list[str | Derivation], list[Scales]]:
        """Its predictors on these layers: those that are settled, and those with open radii."""
        starts = {match(spec.input, layers.names) for spec in self.derived}
        names = [name for name in layers.names if name not in starts]
        if self.predictors is not None:
            names = [resolve(name, layers.names) for name in self.predictors]
        made = {spec.name: spec for spec in layers.derivations}
        given = [
            Scales(made.get(name, name), self.radii_km, label=name)
            if self.radii_km and name not in layers.categorical
            else made.get(name, name)
            for name in names
        ]
        everything = [*given, *self.derived]
        return (
            [key for key in everything if not isinstance(key, Scales)],
            [key for key in everything if isinstance(key, Scales)],
        )


def linked(levels: Sequence[Level]) -> dict[str, Level]:
    """The levels by name, each naming the level above it, uppermost first."""
    if not levels:
        raise InputError("A chain needs at least one level.")
    names = [level.name for level in levels]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two levels are named {listing(twice)}. Rename one.")
    by_name = {
        level.name: replace(level, under=before if level.under is None else level.under)
        for level, before in zip(levels, [None, *names], strict=False)
    }
    depth = {name: len(lineage(by_name, name)) for name in names}
    return {name: by_name[name] for name in sorted(names, key=depth.__getitem__)}


def lineage(levels: Mapping[str, Level], name: str) -> list[Level]:
    """A level and all those above it, uppermost first."""
    path = [name]
    while (upper := levels[path[-1]].under) is not None:
        if upper not in levels:
            raise InputError(
                f"The level {path[-1]!r} is under {upper!r}, which is no level. "
                f"{suggestion(upper, levels)}"
            )
        if upper in path:
            cycle = " under ".join(map(repr, [*path[path.index(upper) :], upper]))
            raise InputError(
                f"The levels form a cycle: {cycle}. List the top level first, with no `under`; "
                "any other is under the one before it, unless it names another."
            )
        path.append(upper)
    return [levels[step] for step in reversed(path)]
