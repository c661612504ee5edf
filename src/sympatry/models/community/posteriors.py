"""What a fitted community predicts: its priors, passed through its networks."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from pyproj import CRS

from sympatry.core.geo import Floats
from sympatry.core.map_kinds import MapName
from sympatry.data.places import Cells, Mask, Places
from sympatry.data.survey import Sample
from sympatry.evaluate.calibration import as_intensity
from sympatry.evaluate.metrics import Values
from sympatry.maps.projection import Maps
from sympatry.models.base import Model
from sympatry.models.community.local import LocalEdges
from sympatry.models.community.niches import Niche
from sympatry.models.community.stack import Stack
from sympatry.network import Network

MAIN = "main"
# Map windows are sized for the focal species, who may have hundreds of ancestors.
_MOST_PRIORS = 20_000_000


class Posteriors(Model):
    """The part of `Community` that predicts. `events_` are the losses (0) and arrivals (1).

    A child in `niches_` has that as its prior in the networks, in place of its own model.
    """

    local: Mapping[str, LocalEdges] | None
    protocol: str
    baseline_: Stack
    ancestors_: Stack
    networks_: dict[str, Network]
    niches_: dict[str, Niche]
    unaided_: dict[str, Niche]
    edges_: pd.DataFrame
    newcomers_: list[str]
    events_: list[tuple[str, int]]
    paper_gains_: pd.DataFrame | None
    crs_: CRS | None

    def intensity(self, sample: Sample, species: str) -> Floats | None:
        if (alone := self.baseline_.intensity(sample, species)) is None:
            return None
        posterior, prior = (
            as_intensity(model.suitability_of(sample.points, species), sample.kind) + 1e-12
            for model in (self, self.baseline_)
        )
        return alone * posterior / prior

    def other_maps(self, places: Places, skip: Collection[str] = ()) -> Maps:
        maps = {
            subject: values
            for subject, values in self.baseline_.other_maps(places, skip).items()
            if subject[1] in ("novelty", "dissimilar")
        }
        for name in self.below(self._linked()) if "interaction-effect" not in skip else ():
            effect = self.suitability(places)[name] - self._prior(places, name)
            maps[name, "interaction-effect"] = effect
        for event, changes in self.what_if_changes(places, skip):
            maps |= {(name, event): change for name, change in changes.items()}
        return maps

    def what_if_changes(
        self, places: Places, skip: Collection[str] = ()
    ) -> Iterator[tuple[str, dict[str, Values]]]:
        """Each loss and arrival in words, with the change in each focal species it reaches."""
        now = self.suitability(places)
        for name, state in self.events_:
            event = MapName.of("what-if", f"if {name} {'arrives' if state else 'is lost'}")
            if event not in skip and "what-if" not in skip:
                reached = self.below([name])
                then = self._posteriors(places, reached, {name: state}) if reached else {}
                yield event, {other: then[other] - now[other] for other in reached}

    def all_priors(self, places: Places) -> dict[str, Values]:
        """The priors of the focal species and their ancestors; 0 for any that has yet to arrive."""
        names = [*self.newcomers_, *self.ancestors_.species_, *self.species_]
        return {name: self._prior(places, name) for name in names}

    def without_edges(self, places: Places, species: str) -> Values:
        """A species by the same regression as with its edges, so that only they can gain."""
        if species in self.unaided_:
            return self.unaided_[species].at(places, self._own_model)
        return self._own_model(places, species)

    def _prior(self, places: Places, species: str) -> Values:
        if species not in self.niches_:
            return self._own_model(places, species)
        if (self, "niche", species) not in places.memo:
            places.memo[self, "niche", species] = self.niches_[species].at(places, self._own_model)
        return places.memo[self, "niche", species]

    def _own_model(self, places: Places, species: str) -> Values:
        if species in self.newcomers_:
            return np.zeros(len(places), dtype=np.float32)
        stack = self.baseline_ if species in self.species_ else self.ancestors_
        return stack.suitability_of(places, species)

    def _suitability(self, places: Places, species: Sequence[str]) -> dict[str, Values]:
        return self._posteriors(places, species, {})

    def _posteriors(
        self, places: Places, species: Sequence[str], fixed: Mapping[str, int]
    ) -> dict[str, Values]:
        most = _MOST_PRIORS // max(len(self.ancestors_.species_), 1)
        if isinstance(places, Cells) and len(places) > most and places.grid.height > 1:
            parts = [self._posteriors(half, species, fixed) for half in _halves(places)]
            return {name: np.concatenate([part[name] for part in parts]) for name in species}
        lineages = (network.with_ancestors(species) for network in self.networks_.values())
        names = list(dict.fromkeys(str(name) for lineage in lineages for name in lineage))
        for stack in (self.baseline_, self.ancestors_):  # at once, which a joint prior does faster
            stack.suitability(places, [name for name in names if name in stack.models_])
        priors = np.stack([self._prior(places, name) for name in names])
        states = np.array([fixed.get(name, np.nan) for name in names], dtype=np.float32)
        posteriors = np.empty((len(species), len(places)), dtype=priors.dtype)
        for label, where in self.territories(places).items():
            own = priors[:, where]
            observed = np.broadcast_to(states[:, None], own.shape) if fixed else None
            posteriors[:, where] = self.networks_[label].solve(own, names, species, observed)
        return dict(zip(species, posteriors, strict=True))

    def territories(self, places: Places) -> Mapping[str, Mask | slice]:
        """The places where each network holds."""
        if not self.local:
            return {MAIN: slice(None)}
        if (self, "territories") not in places.memo:
            left, found = np.ones(len(places), dtype=bool), {}
            for label, local in reversed(list(self.local.items())):
                found[label] = local.holds(places, self.crs_) & left
                left &= ~found[label]
            found[MAIN] = left
            places.memo[self, "territories"] = {k: v for k, v in found.items() if v.any()}
        return places.memo[self, "territories"]

    def _linked(self) -> list[str]:
        return [str(name) for network in self.networks_.values() for name in network.species]

    def below(self, ancestors: Collection[str]) -> list[str]:
        """The focal species that descend from any of these, in any network."""
        return [
            name
            for name in self.species_
            if any(
                (set(network.with_ancestors(name)) - {name}).intersection(ancestors)
                for network in self.networks_.values()
            )
        ]


def _halves(cells: Cells) -> Iterator[Cells]:
    for window in cells.grid.windows(((cells.grid.height + 1) // 2, cells.grid.width)):
        yield Cells(cells.grid.subgrid(window), cells.environment)
