"""Choosing edges by what they add to held-out AUC. Everything here works on arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sympatry.evaluate.metrics import MAXSSS, Values, auc, thresholds
from sympatry.network import Network, break_cycles, shifted, tidy_edges

Edge = tuple[str, str, int]
Edges = frozenset[Edge]
Builder = Callable[[pd.DataFrame], Network]
Score = Callable[[Values, Values], float]

EDGE_COLUMNS = ["parent", "child", "sign"]


class Learning(TypedDict):
    """What an edge must gain to be learned."""

    consistency: float
    min_gain: float
    refine: bool


@dataclass(frozen=True)
class ChildTrials:
    """One focal species' held-out places in every partition, end to end.

    `columns` are those places among `Trials.priors`, and `prior` comes from fits that did not see
    them. A row of `bounds` is where a partition's presences start, its other places start, and
    both end.
    """

    columns: NDArray[np.intp]
    prior: Values
    bounds: NDArray[np.intp]

    def scores(self, values: Values, score: Score = auc) -> Values:
        """A score per partition; NaN where the partition could not test this species."""
        return np.array(
            [
                score(values[start:middle], values[middle:end]) if start < middle < end else np.nan
                for start, middle, end in self.bounds.tolist()
            ]
        )


@dataclass(frozen=True)
class Trials:
    """Priors (species, places) to try as parents, with each species' row, and the focal species."""

    rows: dict[str, int]
    priors: Values
    children: dict[str, ChildTrials]

    def posterior(self, child: str, network: Network) -> Values:
        own = self.children[child]
        names = network.with_ancestors(child)
        priors = np.zeros((len(names), len(own.columns)))  # a species yet to arrive stays at 0
        for row, name in zip(priors, names, strict=True):
            if name in self.rows:
                row[:] = self.priors[self.rows[str(name)], own.columns]
        priors[names.index(child)] = own.prior
        return network.solve(priors, names, [child])[0]


def single_parent_gains(trials: Trials, parents: Sequence[str]) -> pd.DataFrame:
    """Every possible edge tried alone, where all the rules agree.

    `gain` is the mean change of AUC over the partitions, and `consistency` the share of them in
    which it rose.
    """
    rows = []
    for child, own in trials.children.items():
        before = own.scores(own.prior)
        if (tested := np.isfinite(before)).sum() < 2:
            continue
        for parent in parents:
            pull = trials.priors[trials.rows[parent], own.columns]
            for sign in (1, -1) if parent != child else ():
                gains = (own.scores(shifted(own.prior, sign * pull)) - before)[tested]
                rows.append(
                    (parent, child, sign, gains.mean(), gains.std(ddof=1), np.mean(gains > 0))
                )
    return pd.DataFrame(rows, columns=[*EDGE_COLUMNS, "gain", "gain_sd", "consistency"])


def learn_edges(
    trials: Trials,
    parents: Sequence[str],
    build: Builder,
    consistency: float,
    min_gain: float,
    refine: bool,
) -> pd.DataFrame:
    """The edges that gain consistently, the best first, each with its `fate`.

    That is "kept", "cycle" (dropped to break one) or "redundant" (adds nothing to the rest).
    """
    gains = single_parent_gains(trials, parents)
    gains = gains[(gains["consistency"] >= consistency) & (gains["gain"] > min_gain)]
    gains = gains.sort_values("gain", ascending=False, kind="stable")
    gains = gains.drop_duplicates(["parent", "child"]).reset_index(drop=True)
    acyclic, dropped = map(triples, break_cycles(tidy_edges(gains.assign(evidence=gains["gain"]))))
    kept = frozenset(acyclic)
    if refine:
        kept = _Climb(trials, build, consistency, min_gain).run(acyclic + dropped)
    fates = [
        "kept" if edge in kept else "cycle" if _closes_cycle(kept, edge) else "redundant"
        for edge in triples(gains)
    ]
    return gains.assign(fate=pd.Series(fates, dtype=str))


def network_gains(trials: Trials, network: Network) -> pd.DataFrame:
    """Each focal species' change of AUC, and of TSS at its best threshold, in each partition."""
    tables = []
    for child, own in trials.children.items():
        posterior = trials.posterior(child, network)
        gains = {
            name: own.scores(posterior, score) - own.scores(own.prior, score)
            for name, score in (("delta_auc", auc), ("delta_tss", _best_tss))
        }
        partitions = np.arange(1, len(own.bounds) + 1)
        tables.append(pd.DataFrame({"species": child, "partition": partitions, **gains}))
    return pd.concat(tables).dropna(ignore_index=True)


def _best_tss(presences: Values, absences: Values) -> float:
    cut = thresholds(presences, absences)[MAXSSS]
    return float(np.mean(presences >= cut) - np.mean(absences >= cut))


class _Climb:
    """Hill climbing on the AUC of all focal species together, less `min_gain` for each edge.

    Parents that each help alone often say the same thing, and an edge also moves its child's
    descendants. Every step raises the objective, so the climb ends.
    """

    def __init__(self, trials: Trials, build: Builder, consistency: float, min_gain: float) -> None:
        self.trials, self.build = trials, build
        self.consistency, self.min_gain = consistency, min_gain
        self.scores = cache(self._scores)

    def run(self, candidates: Sequence[Edge]) -> Edges:
        edges: Edges = frozenset()
        before = None
        while edges != before:
            before = edges
            for edge in candidates:
                moves = self._moves(edges, edge)
                edges = next((new for new in moves if self._is_better(edges, new, edge[1])), edges)
        return edges

    def _moves(self, edges: Edges, edge: Edge) -> Iterator[Edges]:
        """Remove an edge, or add it, turning round the opposite edge if there is one."""
        if edge in edges:
            yield edges - {edge}
            return
        others = frozenset(other for other in edges if other[:2] != (edge[1], edge[0]))
        if not _closes_cycle(others, edge):
            yield others | {edge}

    def _is_better(self, old: Edges, new: Edges, child: str) -> bool:
        downward = [(after, before, sign) for before, after, sign in old | new]
        moved = lineage(downward, (edge[1] for edge in old ^ new))
        changes = {
            one: self.scores(one, _bearing_on(one, new)) - self.scores(one, _bearing_on(one, old))
            for one in sorted(moved)
        }
        gain = sum(np.nanmean(change) for change in changes.values())
        own = changes[child][np.isfinite(changes[child])]
        consistent = len(new) < len(old) or np.mean(own > 0) >= self.consistency
        return bool(consistent and gain > self.min_gain * (len(new) - len(old)))

    def _scores(self, child: str, edges: Edges) -> Values:
        own = self.trials.children[child]
        if not edges:
            return own.scores(own.prior)
        network = self.build(pd.DataFrame(sorted(edges), columns=EDGE_COLUMNS))
        return own.scores(self.trials.posterior(child, network))


def triples(edges: pd.DataFrame) -> list[Edge]:
    return list(edges[EDGE_COLUMNS].itertuples(index=False, name=None))


def lineage(edges: Iterable[Edge], species: Iterable[str]) -> set[str]:
    """These species and all their ancestors."""
    parents = defaultdict(list)
    for parent, child, _ in edges:
        parents[child].append(parent)
    found: set[str] = set()
    newest = set(species)
    while newest:
        found |= newest
        newest = {parent for child in newest for parent in parents[child]} - found
    return found


def _closes_cycle(edges: Edges, edge: Edge) -> bool:
    return edge[1] in lineage(edges, [edge[0]])


def _bearing_on(child: str, edges: Edges) -> Edges:
    bearing = lineage(edges, [child])
    return frozenset(edge for edge in edges if edge[1] in bearing)
