"""What the analysis found, and the questions that can be asked of it afterwards."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from sympatry.analysis.predictor_species.edges import pairs_by_threshold
from sympatry.analysis.predictor_species.guides import Costs
from sympatry.analysis.predictor_species.inputs import Census, GivenTable
from sympatry.analysis.predictor_species.settings import Settings
from sympatry.analysis.predictor_species.splits import Integers
from sympatry.analysis.predictor_species.survey_lists import (
    SurveyList,
    plan_survey,
    rank_sites,
)
from sympatry.core.errors import listing
from sympatry.core.files import PathLike
from sympatry.core.storage import save, storable
from sympatry.core.storage.declarations import State
from sympatry.core.wording import count
from sympatry.network import Network

_DEFAULT_TARGETS = 6
_FEWEST_SITES = 5  # as in the paper's data: a rarer species is a target only when named


def _with_gains(state: State) -> State:
    auc = state["auc"]
    eglm = auc.groupby(["species", "train_fraction"])["auc"].transform("first")
    return state | {"auc": auc.assign(gain=auc["auc"] - eglm)}


@storable("analysis.PredictorSpecies", upgrades=[_with_gains])
@dataclass(frozen=True, eq=False, repr=False)
class PredictorSpecies:
    """The result of `predictor_species`. It holds the survey itself, also when saved.

    Attributes
    ----------
    auc : species, model, train_fraction, auc, sd, tss, splits (scored), left_out (one class), and
        gain (over the eGLM, on the same splits).
    species : a row per species, with its properties, its ΔAUC (`gain`) and its groups.
    network : on all the sites. Its edges also have `correlation`, `p_value` and `support`.
    partial : the ΔAUC of the full and of the partial network, for co-responsive species.
    importance : property, importance (percent), correlation (with ΔAUC).
    threshold, indicator_companions : the cut-offs that were used.
    notes : plain statements of what was left out, and of anything that limits the result.
    """

    auc: pd.DataFrame
    species: pd.DataFrame
    network: Network
    partial: pd.DataFrame
    importance: pd.DataFrame
    threshold: float
    indicator_companions: float
    notes: list[str]
    settings: Settings
    census: Census

    @property
    def split(self) -> str:
        """How the sites were split: "spatial" or "random"."""
        return "spatial" if self.census.blocks else "random"

    def _members(self, group: str) -> list[str]:
        return self.species.loc[self.species[f"is_{group}"], "species"].tolist()

    @property
    def co_responsive(self) -> list[str]:
        return self._members("co_responsive")

    @property
    def predictors(self) -> list[str]:
        return self._members("predictor")

    @property
    def umbrella(self) -> list[str]:
        return self._members("umbrella")

    @property
    def indicators(self) -> list[str]:
        return self._members("indicator")

    @property
    def partial_network(self) -> Network:
        """Only the edges among predictor and co-responsive species."""
        edges, members = self.network.edges, self.co_responsive + self.predictors
        return Network(edges[edges["parent"].isin(members) & edges["child"].isin(members)])

    @property
    def summary(self) -> pd.DataFrame:
        """Means over species by model and training share, with the gain over the eGLM."""
        keys = ["train_fraction", "model"]
        grouped = self.auc.groupby(keys, sort=False)
        table = grouped.agg(auc=("auc", "mean"), sd=("auc", "std"), tss=("tss", "mean"))
        table["gain"] = grouped["gain"].mean()
        table["species_scored"], table["left_out"] = (
            grouped["auc"].count(),
            grouped["left_out"].sum(),
        )
        return table.reset_index()

    def default_targets(self) -> list[str]:
        """The co-responsive species, or failing those the rarest that are found at five sites."""
        scored = self.species[self.species["sites"].between(2, len(self.census.abundance) - 2)]
        known = scored[scored["sites"] >= min(_FEWEST_SITES, scored["sites"].max())]
        rarest = known.sort_values(["sites", "species"])["species"]
        return self.co_responsive or rarest.tolist()[: min(_DEFAULT_TARGETS, len(scored) // 3 or 1)]

    def survey_list(
        self,
        targets: Iterable[str] | str | None = None,
        k: int = 5,
        costs: Costs = None,
        budget: float | None = None,
        jobs: int | None = None,
    ) -> SurveyList:
        """Up to `k` species to record, in order to find the targets.

        Each step adds the species that most raises the targets' held-out AUC per unit of cost.
        A species that `costs` leaves out costs 1, and one that costs `inf` is never chosen.
        """
        numbers = self._targets(targets)
        return plan_survey(self.census, numbers, k, costs, budget, self.settings, jobs)

    def rank_sites(
        self,
        environment: GivenTable,
        observed: GivenTable | None = None,
        targets: Iterable[str] | str | None = None,
    ) -> pd.DataFrame:
        """New sites, best first for each target, from their conditions and a partial survey.

        `observed` has a row per site and a column for each species that was looked for, with an
        empty cell where it was not. Returns target, site, rank, probability, eglm (from the
        conditions alone) and informants (how many recorded species bore on it). `attrs["model"]`
        is "sglm" or "joint", whichever does better with those species on held-out sites.
        """
        new = self.census.new_sites(environment, observed)
        return rank_sites(self.census, self._targets(targets), new, self.settings)

    def _targets(self, targets: Iterable[str] | str | None) -> Integers:
        return self.census.target_numbers(self.default_targets() if targets is None else targets)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Everything as tidy tables, under the names that a results folder gives them."""
        sites, species = self.census.abundance.shape
        used = {
            "sites": sites,
            "species": species,
            "conditions": tuple(self.census.design.variables),
        }
        used |= {"split": self.split, "curves": self.census.curves}
        used |= {"threshold_used": self.threshold, "companions_used": self.indicator_companions}
        settings = {
            name: "; ".join(map(str, value)) if isinstance(value, tuple) else str(value)
            for name, value in (vars(self.settings) | used).items()
            if value not in (None, ())
        }
        return {
            "predictor_species": self.species,
            "predictor_species_auc": self.auc,
            "predictor_species_summary": self.summary,
            "predictor_species_edges": self.network.edges.drop(columns="strength"),
            "predictor_species_thresholds": pairs_by_threshold(self.census.arrays()),
            "predictor_species_partial": self.partial,
            "predictor_species_importance": self.importance,
            "predictor_species_settings": pd.DataFrame(
                settings.items(), columns=["setting", "value"]
            ),
            "predictor_species_notes": pd.DataFrame({"text": self.notes}),
        }

    def save(self, path: PathLike) -> None:
        """Write a file that `sympatry.load` opens."""
        save(self, path)

    def __repr__(self) -> str:
        sites, species = self.census.abundance.shape
        means = self.summary.pivot(index="model", columns="train_fraction", values="auc")
        groups = {
            "Co-responsive": self.co_responsive,
            "Predictor": self.predictors,
            "Umbrella": self.umbrella,
            "Indicator": self.indicators,
        }
        lines = [
            f"{species} species at {sites} sites, {count(len(self.network.edges), 'edge')}; "
            f"{self.settings.protocol} protocol, {self.settings.evidence} evidence, "
            f"{self.split} splits. Mean test AUC:",
            means.loc[self.auc["model"].unique()].rename_axis(index=None).round(3).to_string(),
            *(f"{name} species: {listing(members) or 'none'}" for name, members in groups.items()),
        ]
        return "\n".join(lines + self.notes)
