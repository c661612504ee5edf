"""`Community`: any model's maps as the priors of a network of interactions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sympatry.core.errors import FitError, InputError, require_choice
from sympatry.core.storage import added, storable
from sympatry.core.tables import Tables
from sympatry.data.places import Mask
from sympatry.data.survey import Sample, Survey
from sympatry.evaluate import metrics
from sympatry.evaluate.calibration import to_link
from sympatry.evaluate.metrics import Values
from sympatry.formula import as_list
from sympatry.maxent import MaxEnt
from sympatry.models.base import MIN_RECORDS, Model, Species, fitted
from sympatry.models.community.co_occurrence import CHANCE_EDGES, co_occurring_edges, shares_plots
from sympatry.models.community.learning import (
    EDGE_COLUMNS,
    Learning,
    learn_edges,
    lineage,
    network_gains,
    triples,
)
from sympatry.models.community.local import LocalEdges
from sympatry.models.community.names import Names
from sympatry.models.community.posteriors import MAIN, Posteriors
from sympatry.models.community.priors import SuitedEstimator, link_of
from sympatry.models.community.sightings import Sightings
from sympatry.models.community.stack import Stack
from sympatry.models.community.strengths import Strengths
from sympatry.models.community.tables import community_tables
from sympatry.models.community.trials import run_trials
from sympatry.models.needs import Needs
from sympatry.models.sdm import as_model, on_logistic_scale
from sympatry.network import Network, tidy_edges
from sympatry.network.edges import STRENGTHS, graph_of
from sympatry.network.rules import RULES

PROTOCOLS = ("nested", "paper")
BASELINE = "prior"
GAINS = ("delta_auc", "delta_tss", "delta_log_loss")
MAX_PARTITIONS = 1_000
MAX_CANDIDATES = 250_000
FOCAL_RECORDS = 30
# A map has millions of places, so it turns to sampling sooner than a table does.
MAP_SCALE = {"exact_limit": 200_000, "samples": 2_500}


@storable(
    "models.Community",
    holds="baseline_ events_ paper_gains_ newcomers_ crs_ ancestors_ networks_ edges_ "
    "niches_ unaided_",
    upgrades=[added(niches_={}, unaided_={})],
)
class Community(Posteriors):
    """Species' own models, refined by what the species do to one another.

    Parameters
    ----------
    prior
        Each species' own model, on a scale of 0 to 1. By default, MaxEnt for presence-only
        records, and a GLM with curves for surveys.
    priors
        Other models for some species.
    edges
        The interactions, as for `Network`. Without any, they are learned from the records.
    rule
        How a species' parents combine.
    network
        Any other arguments of `Network`, such as `{"cycles": "break"}`.
    focal
        The species that are scored and mapped, and that alone can be given learned parents.
    min_records
        The presences that make a species focal, if none is named: 30 if edges are learned.
    parents
        The species that may be learned as parents. By default, any.
    protocol
        "nested" fits each child's niche and its edges' strengths together. "paper" applies the
        rule in full to logistic MaxEnt priors, and also reports gains on the very partitions that
        chose the edges.
    partitions
        How many random splits each possible edge is tried on, unless species share survey plots.
    consistency
        The share of them in which an edge must raise AUC: 0.75, or 0.9 without refinement.
    min_gain
        How much an edge must raise AUC on average.
    refine
        Whether hill climbing then keeps only the edges that still gain together.
    known
        Known interactions, with which the edges are compared. They also direct co-occurrences.
    local
        Networks by name for a region or a scenario. Where several hold, the last does.
    lost
        Species whose loss is mapped, one at a time.
    arrives
        Species whose arrival everywhere is mapped, one at a time.
    """

    def __init__(
        self,
        prior: Model | None = None,
        edges: pd.DataFrame | None = None,
        rule: Annotated[str, RULES] = "or",
        *,
        priors: Mapping[str, Model] | None = None,
        network: Mapping[str, Any] | None = None,
        focal: Sequence[str] | None = None,
        min_records: int | None = None,
        parents: Sequence[str] | None = None,
        protocol: Annotated[str, PROTOCOLS] = "nested",
        partitions: int = 20,
        consistency: float | None = None,
        min_gain: float = 0.004,
        refine: bool | None = None,
        known: pd.DataFrame | None = None,
        local: Mapping[str, LocalEdges] | None = None,
        lost: Sequence[str] = (),
        arrives: Sequence[str] = (),
    ) -> None:
        self.prior = prior
        self.edges = edges
        self.rule = rule
        self.priors = priors
        self.network = network
        self.focal = focal
        self.min_records = min_records
        self.parents = parents
        self.protocol = protocol
        self.partitions = partitions
        self.consistency = consistency
        self.min_gain = min_gain
        self.refine = refine
        self.known = known
        self.local = local
        self.lost = lost
        self.arrives = arrives

    def check(self, survey: Survey, species: Sequence[str]) -> Sequence[str]:
        self._check_settings()
        if survey.records.kind not in ("presence", "binary"):
            raise InputError(
                "A community needs priors between 0 and 1, and so presence-only or "
                f"presence/absence records; these are {survey.records.kind}. Give a 0/1 response."
            )
        super().check(survey, species)
        names = self._names(survey)
        names.all([*as_list(self.lost), *as_list(self.parents)])
        given = self._given(names).values()
        for edges in given:
            self._network(edges, names)
        for name in names.all(list((self.network or {}).get("tables", ()))):
            if not any(name in set(edges["child"]) for edges in given):
                raise InputError(f"There is a table for {name!r}, which is no edge's child.")
        if self.known is not None:
            names.edges(self.known)
        if self.edges is None:
            self._network(pd.DataFrame(), names)
        return self._focal(survey, species)

    def _focal(self, survey: Survey, species: Sequence[str]) -> Species:
        counts = {name: int((survey.records.of(name)["response"] > 0).sum()) for name in species}
        if self.focal is not None:
            counts = dict.fromkeys(map(survey.records.resolve, as_list(self.focal)), 0)
        chosen = self.focal is not None or len(species) < len(survey.records.species)
        least = self.min_records or (
            MIN_RECORDS if chosen or self.edges is not None else FOCAL_RECORDS
        )
        focal = tuple(
            name for name, count in counts.items() if self.focal is not None or count >= least
        )
        if not focal:
            raise InputError(
                f"No species has the {least} presences that make it focal; the most is "
                f"{max(counts.values(), default=0)}. Lower min_records, or name the focal species."
            )
        if self.edges is None:
            _check_candidates(focal, self._candidate_parents(self._names(survey)))
        return focal

    def variants(self) -> dict[str, Model]:
        return {"": self, BASELINE: self._stack()}

    def needs(self) -> Needs:
        partitioned = self.edges is None or self.protocol == "paper"
        fits = 1 + 0.4 * self.partitions * partitioned
        return replace(Needs.of([self._stack()]).repeated(fits), other_species=True, together=True)

    def held_out_scores(self, test: Sample, species: str) -> dict[str, float]:
        places = test.points.without(self.needs().columns)
        asked = (self.suitability_of, self.baseline_.suitability_of, self.without_edges)
        every = np.array([values(places, species) for values in asked])
        usable, scores = np.isfinite(every).all(axis=0), []
        present, models = test.present[usable], (self, self.baseline_, self.baseline_)
        for model, values in zip(models, every[:, usable], strict=True):
            sides = values[present], values[~present]
            tss = metrics.threshold_scores(*sides, model.thresholds_[species])["tss"]
            loss = self._log_loss(values, present, species, test.kind)
            scores.append(np.array([metrics.auc(*sides), tss, loss]))
        # Edges must beat both the prior and the niche's regression without them.
        rival = min(scores[1:], key=lambda own: own[-1])
        return dict(zip(GAINS, scores[0] - rival, strict=True))

    def _log_loss(self, values: Values, present: Mask, species: str, kind: str) -> float:
        """For presence-only records, that of where each one fell, among the background."""
        if kind == "binary":
            return metrics.probability_scores(values, present)["log_loss"]
        link = to_link(values, link_of(self.baseline_.models_[species], kind))
        return float(np.log(np.exp(link[~present]).mean()) - link[present].mean())

    def curves(self, survey: Survey, stride: int = 1) -> pd.DataFrame:
        """Those of the species' own models, before interactions."""
        return self.baseline_.own_curves(survey, stride)

    def tables(self, survey: Survey) -> Tables:
        known = None if self.known is None else self._names(survey).edges(self.known)
        learning = {"partitions": self.partitions, **self.learning_settings()}
        if self._learns_from_plots(survey):
            learning = {"chance_edges": CHANCE_EDGES}
        return community_tables(self, survey, known, learning if self.edges is None else {})

    def learning_settings(self) -> Learning:
        refine = self.protocol == "nested" if self.refine is None else self.refine
        consistency = self.consistency or (0.75 if refine else 0.9)
        return {"consistency": consistency, "min_gain": self.min_gain, "refine": refine}

    def _learn(self, survey: Survey) -> None:
        names, stack = self._names(survey), self._stack()
        self.baseline_ = fitted(stack, survey, self.species_)
        if not self.baseline_.models_:
            raise FitError(next(iter(self.baseline_.failures_.values())))
        self.baseline_.calibrate(survey)  # it is the rival in `held_out_scores`
        self.newcomers_, self.crs_ = names.newcomers, survey.records.crs
        self.events_ = [(name, 0) for name in names.all(self.lost)]
        self.events_ += [(name, 1) for name in names.all(self.arrives)]
        edges = self._given(names)
        linked = [name for own in edges.values() for name in graph_of(own)]
        parents = self._candidate_parents(names) if self.edges is None else linked
        others = sorted({*parents} - {*self.species_, *names.newcomers})
        paper = self.protocol == "paper"
        sightings = None
        if self._learns_from_plots(survey):
            everyone = fitted(stack, survey, [*self.species_, *others])
            sightings = Sightings.of(everyone, survey, self.species_)
            known = None if self.known is None else names.edges(self.known)
            learned = co_occurring_edges(sightings, self.species_, parents, known)
            if self.focal is None and self.parents is None:
                # Being rare, or not asked for, says nothing of which species affects which.
                learned = learned.replace({"direction": {"roles": "convention"}})
            edges = {MAIN: learned} | edges
        elif self.edges is None or paper:
            trials = run_trials(stack, survey, self.species_, others, self.partitions, paper)
        if MAIN not in edges:
            learned = learn_edges(
                trials, parents, lambda own: self._network(own, names), **self.learning_settings()
            )
            edges = {MAIN: learned} | edges
        tables = {label: self._with_fates(own, names) for label, own in edges.items()}
        self.edges_ = pd.concat(tables, names=["network", None]).reset_index("network")
        self.edges_ = self.edges_.reset_index(drop=True)
        self.niches_, self.unaided_ = {}, {}
        self._fit_ancestors(survey)
        if not paper:
            self._fit_strengths(survey, names, sightings)
            self._fit_ancestors(survey)
        self.networks_ = {
            label: self._network(self._listed(label), names, survey.seed) for label in edges
        }
        self.paper_gains_ = network_gains(trials, self.networks_[MAIN]) if paper else None

    def _learns_from_plots(self, survey: Survey) -> bool:
        return self.edges is None and self.protocol != "paper" and shares_plots(survey)

    def _kept(self, label: str | None = None) -> pd.DataFrame:
        kept = self.edges_[self.edges_["fate"] == "kept"].drop(columns="fate")
        return kept if label is None else kept[kept["network"] == label]

    def _bearing(self, edges: pd.DataFrame) -> set[str]:
        """The focal species, and those that bear on them by these edges."""
        return lineage(triples(edges), self.species_)

    def _listed(self, label: str) -> pd.DataFrame:
        """A network's edges. One that was given stays in it, even if it was found to do nothing."""
        own = self.edges_[self.edges_["network"] == label]
        is_given = self.edges is not None or label != MAIN
        is_idle = own.get("efficacy", 1) == 0
        return own[(own["fate"] == "kept") | (is_idle & is_given)].drop(columns=["network", "fate"])

    def _fit_ancestors(self, survey: Survey) -> None:
        """Fit those that bear on a focal species, and keep only the edges that can and do."""
        edges, labels = self.edges_, self.edges_["network"].unique()
        needed = {name for own in labels for name in self._bearing(self._kept(own))}
        tried = (edges["fate"] == "no prior") | (edges.get("efficacy", 1) == 0)
        needed |= {*edges.loc[tried, ["parent", "child"]].to_numpy().flat}
        others = sorted(needed - {*self.species_, *self.newcomers_})
        self.ancestors_ = fitted(self._stack(), survey, others)
        failed = [*self.baseline_.failures_, *self.ancestors_.failures_]
        unfitted = edges[["parent", "child"]].isin(failed).any(axis=1)
        edges.loc[unfitted & (edges["fate"] == "kept"), "fate"] = "no prior"
        for label in labels:
            own = self._kept(label)
            idle = ~own["child"].isin(self._bearing(own))
            edges.loc[own.index[idle], "fate"] = "reaches no focal species"

    def _fit_strengths(self, survey: Survey, names: Names, sightings: Sightings | None) -> None:
        kept, tables = self._kept(), (self.network or {}).get("tables", {})
        strengths = Strengths(
            survey,
            fitted(self._stack(), survey, [*self.species_, *self.ancestors_.species_]),
            kept,
            lambda own: self._network(own, names),
            self.territories,
            self.rule.casefold(),
            {names.one(child): table for child, table in tables.items()},
            co_occurring=sightings is not None,
        )
        found = kept[EDGE_COLUMNS].merge(strengths.fit(sightings), how="left").set_index(kept.index)
        self.edges_ = self.edges_.join(found[["z", *STRENGTHS]])
        self.edges_.loc[kept.index, "fate"] = found["fate"]
        bearing = self._bearing(self._kept())
        self.niches_ = {name: own for name, own in strengths.niches.items() if name in bearing}
        self.unaided_ = {n: own for n, own in strengths.unaided.items() if n in self.species_}

    def _with_fates(self, edges: pd.DataFrame, names: Names) -> pd.DataFrame:
        if self.edges is None and "fate" in edges:
            return tidy_edges(edges)
        network = self._network(edges, names)
        fates = [network.edges.assign(fate="kept"), network.dropped.assign(fate="cycle")]
        return pd.concat(fates, ignore_index=True)

    def _names(self, survey: Survey) -> Names:
        given = [self.edges, *(local.edges for local in (self.local or {}).values())]
        edges = [own for own in given if own is not None]
        return Names(survey.records, list(self.priors or {}), edges, self.arrives)

    def _stack(self) -> Stack:
        special = {name: self._as_model(own) for name, own in (self.priors or {}).items()}
        usual = MaxEnt() if self.protocol == "paper" else SuitedEstimator()
        return Stack(self._as_model(usual if self.prior is None else self.prior), special)

    def _as_model(self, prior: BaseEstimator) -> Model:
        model = as_model(prior)
        return on_logistic_scale(model) if self.protocol == "paper" else model

    def _candidate_parents(self, names: Names) -> list[str]:
        return names.modelled if self.parents is None else names.all(self.parents)

    def _given(self, names: Names) -> dict[str, pd.DataFrame]:
        given = {} if self.edges is None else {MAIN: self.edges}
        given |= {label: local.edges for label, local in (self.local or {}).items()}
        results = ["network", "fate", "z", *STRENGTHS]  # of an earlier fit
        return {
            label: names.edges(edges).drop(columns=results, errors="ignore")
            for label, edges in given.items()
        }

    def _network(self, edges: pd.DataFrame, names: Names, seed: int = 0) -> Network:
        options = {**MAP_SCALE, "seed": seed, **(self.network or {})}
        tables = {names.one(child): own for child, own in options.pop("tables", {}).items()}
        children = set(edges.get("child", ()))
        return Network(
            edges,
            self.rule,
            tables={child: names.table(own) for child, own in tables.items() if child in children},
            **options,
        )

    def _check_settings(self) -> None:
        require_choice("protocol", self.protocol, PROTOCOLS)
        if self.min_records is not None and self.min_records < MIN_RECORDS:
            raise InputError(f"min_records is {self.min_records}; give {MIN_RECORDS} or more.")
        if not 4 <= self.partitions <= MAX_PARTITIONS:
            raise InputError(f"There are {self.partitions} partitions; give 4 to {MAX_PARTITIONS}.")
        if not 0 < (1 if self.consistency is None else self.consistency) <= 1:
            raise InputError(f"consistency is {self.consistency}; give a share above 0, up to 1.")
        if not self.min_gain >= 0:
            raise InputError(f"min_gain is {self.min_gain}; give a change of AUC of 0 or more.")
        if self.edges is None and (self.rule == "full" or "tables" in (self.network or {})):
            raise InputError("Full tables need given edges: a learned edge has only a sign.")
        if MAIN in (self.local or {}):
            raise InputError(f"{MAIN!r} names the community's own network. Rename the local one.")


def _check_candidates(focal: Species, parents: Sequence[str]) -> None:
    if len({*focal, *parents}) < 2:
        raise InputError(f"A community needs two species or more, and there is only {focal[0]!r}.")
    if len(focal) * len(parents) > MAX_CANDIDATES:
        raise InputError(
            f"Learning would try {len(parents):,} parents on each of {len(focal):,} focal species, "
            f"and the limit is {MAX_CANDIDATES:,} pairs. Name fewer with focal or parents."
        )
