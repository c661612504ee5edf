"""Everything that a model may learn from, less whatever validation has withheld."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.core.errors import InputError, refusals_in
from sympatry.core.geo import Floats
from sympatry.data.background import Background
from sympatry.data.layers.layers import Layers
from sympatry.data.places import Computed, Environment, Points, Predictor, name_of, scramble
from sympatry.data.rasters.handles import kept_open
from sympatry.data.records.names import matching_name
from sympatry.data.records.records import Records
from sympatry.data.records.visits import SITE

T = TypeVar("T")
Candidates = Mapping[str, Sequence[Predictor]]  # by name, in each form tried, such as each radius


class Partition(Protocol):
    """A rule that gives any point a fold, whichever species or level it belongs to."""

    def assign(self, points: Points) -> NDArray[np.intp]: ...


@dataclass(frozen=True)
class Sample:
    """One species' rows: its records and, if they are presence-only, background with response 0.

    For repeat visits, `sites` numbers each row's site. The `candidates` are the predictors that may
    be learnt from, whatever the records then say of them.
    """

    points: Points
    response: Floats
    kind: str
    sites: NDArray[np.int64] | None = None
    candidates: Candidates = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.response)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.response > 0

    @property
    def is_record(self) -> NDArray[np.bool_]:
        return self.present if self.kind == "presence" else np.ones(len(self), dtype=bool)

    @property
    def has_absences(self) -> bool:
        """Whether the response divides into presences and zeros, as a measurement may not."""
        return self.kind != "continuous" or self.response.min(initial=1) == 0

    @property
    def support(self) -> int:
        """How many rows speak for the species: its presences, or every row of a measurement."""
        return int(self.present.sum()) if self.has_absences else len(self)

    def take(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Sample":
        sites = None if self.sites is None else self.sites[chosen]
        return replace(
            self, points=self.points.take(chosen), response=self.response[chosen], sites=sites
        )


@dataclass(frozen=True, eq=False)
class Survey:
    """The records of every species, their predictors and their background.

    Models read training data only through `sample` and the background methods. Those leave out
    what `without` withheld, so no part of any model can see a test fold.

    Attributes
    ----------
    records
        Cleaned against the layers. `raw_records` are not, for models that use other layers.
    other_records
        Further named record files.
    sources
        If there are several, each by label. The first leads: it is `records`, and it is scored.
    protected
        Names of predictors that screening must keep.
    companions
        The species that make the target group, in place of the records' own grouping.
    fits
        Models already fitted to exactly these data, shared among the models that nest them.
    """

    records: Records
    raw_records: Records
    environment: Environment
    predictors: tuple[Predictor, ...]
    background: Background
    seed: int
    other_records: Mapping[str, Records] = field(default_factory=dict)
    sources: Mapping[str, "Survey"] = field(default_factory=dict)
    protected: frozenset[str] = frozenset()
    companions: frozenset[str] | None = None
    withheld: tuple[tuple[Partition, int], ...] = ()
    bootstrap: int | None = None
    fits: dict[Hashable, Any] = field(default_factory=dict, init=False)
    shared: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    @kept_open()
    def of(
        cls,
        records: Records | Mapping[str, Records],
        layers: Layers | Environment | None = None,
        *,
        predictors: Sequence[Predictor] | None = None,
        categorical: Sequence[str] = (),
        background: Background | None = None,
        one_per_cell: bool = True,
        each_year: bool = False,
        thin_km: float | None = None,
        seed: int = 1,
        other_records: Mapping[str, Records] | None = None,
    ) -> "Survey":
        """Clean the records against the layers or, without any, against their own columns.

        Several sources of records are given by label. With `each_year`, a cell keeps a record
        of every year, as a model of several occasions needs.
        """
        if isinstance(records, Mapping) and records:
            each = partial(
                cls.of, layers=layers, predictors=predictors, categorical=categorical,
                background=background, one_per_cell=one_per_cell, thin_km=thin_km, seed=seed,
                other_records=other_records, each_year=each_year,
            )  # fmt: skip
            return cls.combined({label: each(own) for label, own in aligned(records).items()})
        _require_records(records)
        assert isinstance(records, Records)
        environment = Environment.of(layers)
        if environment.layers is not None and categorical:
            environment = environment.using(environment.layers.with_categorical(categorical))
        if environment.layers is not None:
            used = environment.layers
            if predictors and set(predictors) < set(used.names):
                used = used.only(map(name_of, predictors))
                environment = environment.using(environment.layers.on(used.grid))
            used.require_plausible()
            cleaned = records.on_layers(used, one_per_cell, each_year)
            assert environment.layers is not None
            # A derived layer goes by its recipe, so that a saved model can make it from raw ones.
            made: dict[Predictor, Predictor] = {
                spec.name: spec for spec in environment.layers.derivations
            }
            predictors = [made.get(key, key) for key in predictors or environment.layers.names]
        elif predictors:
            cleaned = records.with_predictors(list(map(name_of, predictors)), categorical)
        else:
            raise InputError(
                "There are no predictors. Give layers, or name columns of the records as "
                'predictors = ["...", "..."].'
            )
        cleaned = cleaned.thin(thin_km, seed) if thin_km else cleaned
        if environment.time is None:
            environment = replace(environment, time=_time_of(cleaned, environment))
        rule, others = background or Background(), other_records or {}
        return cls(cleaned, records, environment, tuple(predictors), rule, seed, others)

    @staticmethod
    def combined(sources: Mapping[str, "Survey"]) -> "Survey":
        """Surveys of `aligned` records as one."""
        lead, *others = sources.values()
        return replace(lead, sources=sources) if others else lead

    def source(self, label: str) -> "Survey":
        """One source alone, with the same background and the same places withheld."""
        own = self.sources[label]
        return replace(
            own, background=self.background, withheld=self.withheld, bootstrap=self.bootstrap
        )

    def without_source(self, label: str) -> "Survey":
        rest = {name: own for name, own in self.sources.items() if name != label}
        return replace(self.source(next(iter(rest))), sources=rest)

    def without(self, partition: Partition, fold: int) -> "Survey":
        """The survey with one fold withheld from every species, level and background."""
        return replace(self, withheld=(*self.withheld, (partition, fold)))

    def using(self, key: Hashable, build: Callable[[], "Survey"]) -> "Survey":
        """Other records or layers, built once for all folds, with the same places withheld."""
        return replace(self.once(key, build), withheld=self.withheld, bootstrap=self.bootstrap)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work shared by every fold and species. It must not depend on any response."""
        if key not in self.shared:
            self.shared[key] = compute()
        return self.shared[key]

    def sample(self, species: str) -> Sample:
        """The rows to train on."""
        own = self.records.of(species)
        points = self._points_of(own.index)
        rows = np.flatnonzero(self.allows(points))
        response = own["response"].to_numpy(dtype=np.float64)
        sites = own[SITE].cat.codes.to_numpy(np.int64)[rows] if self.records.has_visits else None
        if self.bootstrap is not None and sites is not None:
            rows, sites = self._resample_sites(rows, sites)
        elif self.bootstrap is not None:
            rows = self._resample(rows, response[rows] > 0)
        candidates = {name_of(key): [key] for key in self.predictors}
        records = Sample(points.take(rows), response[rows], self.records.kind, sites, candidates)
        if self.records.kind != "presence":
            return records
        if self.background.method == "target-group":
            background = self.target_group(species, near=records.points)
        else:
            background = self.random_background(near=records.points)
        response = np.concatenate([records.response, np.zeros(len(background))])
        return replace(
            records, points=records.points.joined(background), response=response, sites=None
        )

    def random_background(self, near: Points | None = None) -> Points:
        """Points of the study area. `near` are the presences that a buffer is drawn around."""
        rule, drawn = self.background, self.background.points is None
        if drawn and rule.buffer_km is not None and near is not None and len(near):
            points = self._dated(rule.random(self.points, self.seed, near))
        else:
            key = ("random", rule.size, rule.bias, rule.within, drawn)
            undated = self.once(key, lambda: rule.random(self.points, self.seed))
            # Folds are many, so their dates go with their fits.
            kept = self.fits if self.withheld else self.shared
            if (key, "dated") not in kept:
                kept[key, "dated"] = self._dated(undated)
            points = kept[key, "dated"]
            if self.withheld and rule.buffer_km is None:  # the same for every species
                if (key, "usable") not in kept:
                    kept[key, "usable"] = points.take(self._usable(points, None))
                return kept[key, "usable"]
        return points.take(self._usable(points, near))

    def _dated(self, background: Points) -> Points:
        """Unless they have their own, with the dates of records that are not withheld."""
        if background.time is not None or (times := self.points.time) is None:
            return background
        if not len(times := times[self.allows(self.points) & ~np.isnan(times)]):
            return background
        return background.dated(np.random.default_rng(self.seed).choice(times, len(background)))

    def target_group(self, species: str, near: Points | None = None) -> Points:
        """Where any species of this one's group was recorded.

        Withheld records go before the rest are cut to size, so that they displace none of them.
        """
        rule = self.background

        def draw() -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
            members = np.flatnonzero(self.in_group(species))
            order, lots = rule.by_lot(self.points.take(members), self.seed)
            return members[order], lots

        rows, lots = self.once(("group", self.group_of(species), rule.per_record), draw)
        looked_at = 2 * rule.size  # a large group is seldom needed whole
        while True:
            usable = np.flatnonzero(self._usable(self.points.take(rows[:looked_at]), near))
            chosen = usable[np.unique(lots[usable], return_index=True)[1]]
            if len(chosen) >= rule.size or looked_at >= len(rows):
                return self.points.take(rows[chosen[: rule.size]])
            looked_at *= 4

    def group_of(self, species: str) -> int | frozenset[str]:
        """The species' companions, or else the code of its group in the records."""
        return self.companions or next(iter(self.records.of(species)["group"].cat.codes), -1)

    def in_group(self, species: str) -> NDArray[np.bool_]:
        """Which of `points` are records of this species' group."""
        used, group = self.records.used, self.group_of(species)
        if isinstance(group, frozenset):
            return used["species"].isin(group).to_numpy()
        return used["group"].cat.codes.to_numpy() == group

    def allows(self, points: Points) -> NDArray[np.bool_]:
        """Which points are not withheld."""
        allowed = np.ones(len(points), dtype=bool)
        for partition, fold in self.withheld:
            allowed &= partition.assign(points) != fold
        return allowed

    @property
    def points(self) -> Points:
        """Every used record of every species, withheld or not: for reading predictors once."""
        return self.once("points", self._all_points)

    def read_predictors(self) -> None:
        """Read the predictors at all records and background now, so that no worker has to."""
        stored = [key for key in self.predictors if not isinstance(key, Computed)]
        self.points.values(stored)
        drawable = self.environment.layers is not None or self.background.points is not None
        if self.records.kind == "presence" and drawable:
            self.random_background().values(stored)
        for label in self.sources:
            self.source(label).read_predictors()

    def _all_points(self) -> Points:
        used = self.records.used
        points = Points(
            used["x"],
            used["y"],
            self.records.crs,
            self.environment,
            used["time"],
            self.records.columns_of(used),
            used["row"],
        )
        if self.records.has_visits and not self.records.has_coordinates:
            points.sites = scramble(used[SITE].cat.codes.to_numpy(np.uint64))
        return points

    def _points_of(self, labels: pd.Index) -> Points:
        return self.points.take(self.records.used.index.get_indexer(labels))

    def _usable(self, background: Points, near: Points | None) -> NDArray[np.bool_]:
        near = near if near is not None and len(near) else None
        return self.allows(background) & self.background.allows(background, near)

    def _resample(self, rows: NDArray[np.intp], present: NDArray[np.bool_]) -> NDArray[np.intp]:
        rng = np.random.default_rng([self.seed, self.bootstrap or 0])
        strata = [rows[present], rows[~present]]
        return np.sort(np.concatenate([rng.choice(part, len(part)) for part in strata]))

    def _resample_sites(
        self, rows: NDArray[np.intp], sites: NDArray[np.int64]
    ) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Whole sites are drawn, and one that is drawn twice is two."""
        visits = list(pd.Series(rows).groupby(sites).indices.values())
        rng = np.random.default_rng([self.seed, self.bootstrap or 0])
        drawn = [visits[at] for at in np.sort(rng.integers(len(visits), size=len(visits)))]
        return rows[np.concatenate(drawn)], np.repeat(np.arange(len(drawn)), [*map(len, drawn)])


def aligned(sources: Mapping[str, Records]) -> dict[str, Records]:
    """Led by the first that is a survey, and with its reference system and names of species.

    A file that names no species is of the one that the others hold.
    """
    for own in sources.values():
        _require_records(own)
    labels = sorted(sources, key=lambda label: sources[label].kind == "presence")
    first = sources[labels[0]]
    named = [own for own in sources.values() if "species" in " ".join(own.reading.roles.values())]
    wanted = first.species
    if first not in named and len(names := {name for own in named for name in own.species}) == 1:
        wanted = wanted if matching_name(wanted[0], list(names)) else list(names)
    found = {}
    for label in labels:
        own = sources[label]
        if own not in named and len(wanted) == 1:
            own = own.named(wanted[0])
        with refusals_in(f"In the source {label!r}", label):
            found[str(label)] = own.spelt_as(wanted).to_crs(first.crs)
    return found


def _require_records(records: object) -> None:
    if not isinstance(records, Records):
        raise InputError(
            f"The records are a {type(records).__name__}. Read them with Records.read first."
        )


def _time_of(records: Records, environment: Environment) -> float | None:
    """The present of layers that change with time: that of the latest record that they cover."""
    sets = filter(None, [environment.layers, *environment.sources.values()])
    if not (changing := [layers for layers in sets if layers.times]):
        return None
    times = records.used["time"].to_numpy()
    times = times[np.all([layers.covers(times) for layers in changing], axis=0)]
    if not len(times):
        return None
    by_month = any(layers.lookback_months for layers in changing)
    return float(times.max() if by_month else np.floor(times.max()))
