"""Fitting every child through the networks that hold where it was recorded."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.data.places import Mask, Places, Predictor, name_of
from sympatry.data.survey import Survey
from sympatry.evaluate.calibration import to_link
from sympatry.models.community.family import MOST_PARENTS, Edges, Family, Rule, observations
from sympatry.models.community.learning import EDGE_COLUMNS, Builder
from sympatry.models.community.niches import Niche, prior_column
from sympatry.models.community.priors import is_curved_glm, link_of
from sympatry.models.community.sightings import Sightings
from sympatry.models.community.stack import Stack

Territory = tuple[Mask | slice, pd.DataFrame]


@dataclass
class Strengths:
    """Fits the children of `edges`, which has a row for each edge of each `network`.

    Attributes
    ----------
    territories
        Gives the places where each network holds.
    tables
        The user's full tables, which need every parent.
    co_occurring
        The main network was learned from co-occurrence, so its edges must show plot by plot.
    niches, unaided
        Of the children that have a supported edge. The second is the same regression without
        edges, and so what they are fairly judged against, unless the prior is just that.
    """

    survey: Survey
    stack: Stack
    edges: pd.DataFrame
    build: Builder
    territories: Callable[[Places], Mapping[str, Mask | slice]]
    rule: str
    tables: Mapping[str, pd.DataFrame]
    co_occurring: bool
    niches: dict[str, Niche] = field(default_factory=dict)
    unaided: dict[str, Niche] = field(default_factory=dict)

    def fit(self, sightings: Sightings | None) -> pd.DataFrame:
        """Each distinct edge with its `z`, its `efficacy` or `log_odds`, and its `fate`."""
        found = self.edges[EDGE_COLUMNS].drop_duplicates(ignore_index=True)
        found = found.assign(z=np.nan, efficacy=np.nan, log_odds=np.nan, fate="kept")
        stated = [name for name, table in self.tables.items() if "probability" in table]
        children = [name for name in dict.fromkeys(found["child"]) if name not in stated]
        if children:
            sightings = sightings or Sightings.of(self.stack, self.survey, children)
            for child in children:
                own = found["child"] == child
                found.loc[own] = self._fit(child, found[own].copy(), sightings)
        return found

    def _fit(self, child: str, edges: pd.DataFrame, sightings: Sightings) -> pd.DataFrame:
        model, sample = self.stack.models_[child], sightings.samples[child]
        parents, at = edges["parent"].tolist(), sightings.positions[child]
        expected, seen = (values[:, at] for values in sightings.of_species([child, *parents]))
        predictors = self._predictors(child)
        complete, table = sample.points.table(predictors)
        rows = complete & np.isfinite(expected).all(axis=0)
        table, present = table[rows[complete]].reset_index(drop=True), sample.present[rows]
        if present.all() or not present.any():
            return edges.assign(efficacy=0.0, fate="no effect")
        prior, expected, seen = expected[0, rows], expected[1:, rows], seen[1:, rows]
        seen = np.where(np.isnan(seen), expected, seen)
        networks = self._networks(edges, self.territories(sample.points.take(rows)))
        holds = np.zeros(expected.shape, dtype=bool)
        for where, members in networks:
            holds[np.ix_(members.index, np.arange(len(prior))[where])] = True
        scale = link_of(model, sample.kind)
        own = {} if is_curved_glm(model) else {prior_column(child): to_link(prior, scale)}
        data, signs = observations(present, prior, sample.kind, scale), edges["sign"].to_numpy()
        table = table.assign(**own)
        family = Family(table, list(own), data, scale, parents, signs, expected, seen, holds)
        # The records cannot judge an edge of a newcomer or of a scenario, so it stays as given.
        untested = ~(seen * holds).any(axis=1)
        tried = _most_promising(family, prior, np.flatnonzero(~untested))
        support = family.support(tried, by_map=not self.co_occurring)
        edges.loc[edges.index[tried], "z"] = support.z[tried]
        stays = untested | np.isin(range(len(edges)), support.kept)
        edges.loc[~stays, "efficacy"] = 0.0
        edges.loc[~stays, "fate"] = np.where(edges["z"][~stays].isna(), "redundant", "no effect")
        if not len(support.kept):
            return edges
        rule = self._rule(child, networks, np.flatnonzero(stays | (child in self.tables)))
        may_outgrow = self.rule == "or" and child not in self.tables and not untested.any()
        niche, measure, strengths = family.through(rule, support, may_outgrow)
        edges.loc[edges.index[support.kept], measure] = strengths
        mapped = [name for name in (child, *parents) if prior_column(name) in niche.design.inputs]
        self.niches[child] = Niche(child, predictors, mapped, niche.design, niche.effects, scale)
        if own:
            alone = family.regression({})[0]
            self.unaided[child] = Niche(
                child, predictors, [child], alone.design, alone.effects, scale
            )
        return edges

    def _predictors(self, child: str) -> list[Predictor]:
        """The study's predictors that the child's own model uses."""
        model = self.stack.models_[child]
        if model.needs().tabular:
            named = model.needs().layers(list(map(name_of, model.predictors_)))
            return [key for key in model.predictors_ if name_of(key) in named]
        offered, read = self.stack.sample(self.survey, child).candidates, model.layer_names()
        return [
            key
            for key in self.survey.predictors
            if name_of(key) in offered and name_of(key) in read
        ]

    def _networks(
        self, edges: pd.DataFrame, territories: Mapping[str, Mask | slice]
    ) -> list[Territory]:
        """The rows where each network holds, and its edges, indexed by their place in `edges`."""
        numbered = edges[EDGE_COLUMNS].assign(number=range(len(edges))).merge(self.edges)
        numbered = numbered.set_index("number")
        return [(rows, numbered[numbered["network"] == name]) for name, rows in territories.items()]

    def _rule(self, child: str, networks: Sequence[Territory], staying: Collection[int]) -> Rule:
        parts = [(rows, own[own.index.isin(staying)]) for rows, own in networks]
        built = [(rows, own.index, [*own["parent"], child], self.build(own)) for rows, own in parts]

        def rule(niche: Floats, parents: Floats) -> Floats:
            chance = np.empty(len(niche))
            for rows, members, names, network in built:
                priors = np.vstack([parents[members], niche])[:, rows]
                chance[rows] = network.solve(priors, names, [child])[0]
            return chance

        return rule


def _most_promising(family: Family, prior: Floats, edges: Edges) -> Edges:
    """Those whose parents go best with what the child's own model leaves unexplained."""
    residuals = family.data.y - prior * family.data.y.mean() / prior.mean()
    parents = (family.seen * family.holds)[edges]
    parents -= parents.mean(axis=1, keepdims=True)
    agreement = family.signs[edges] * (parents @ residuals) / (parents.std(axis=1) + 1e-12)
    return np.sort(edges[np.argsort(-agreement, kind="stable")[:MOST_PARENTS]])
