"""The whole analysis of Thompson, Fagan and Staniczenko (2020), step by step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from sympatry.analysis.predictor_species import groups
from sympatry.analysis.predictor_species.comparison import Comparison, Progress, Scores
from sympatry.analysis.predictor_species.edges import Edges
from sympatry.analysis.predictor_species.importance import property_importance, read_traits
from sympatry.analysis.predictor_species.inputs import Census, GivenTable, read_census
from sympatry.analysis.predictor_species.joint import joint_splits
from sympatry.analysis.predictor_species.partial import compare_networks, outer_splits
from sympatry.analysis.predictor_species.result import PredictorSpecies
from sympatry.analysis.predictor_species.settings import Settings, require_number
from sympatry.analysis.predictor_species.splits import Integers, mean_of_known, training_size
from sympatry.core.errors import InputError, require_choice
from sympatry.core.wording import count
from sympatry.network import Network
from sympatry.network.edges import MAX_EDGES

Report = Callable[[int, int], object]


def predictor_species(
    abundance: GivenTable,
    environment: GivenTable,
    train_fractions: Sequence[float] = Settings.train_fractions,
    splits: int = Settings.splits,
    protocol: str = Settings.protocol,
    evidence: str = Settings.evidence,
    seed: int = Settings.seed,
    *,
    traits: GivenTable | None = None,
    places: GivenTable | None = None,
    jobs: int | None = None,
    progress: Report | None = None,
    **settings: Any,
) -> PredictorSpecies:
    """Find the common species that tell where the rare ones are.

    Parameters
    ----------
    abundance : counts, cover or presence, as sites × species or long. A DataFrame or a file.
    environment : a row of conditions per site, joined to `abundance` by site name.
    train_fractions, splits : the shares of sites to fit on, and the splits for each.
    protocol : "nested" learns each split's network from its training sites. "paper" learns one
        from all the sites, which flatters the models that use it.
    evidence : "observed" gives the network the other species as surveyed at a test site;
        "predicted" gives it only their eGLM probabilities.
    traits : a row per species, ranked beside the paper's properties.
    places : each site's coordinates, unless `environment` has them. Splits are then spatial.
    jobs : threads; by default one per core. The result does not depend on it.
    progress : called with the numbers of splits done and in all.
    settings : any other field of `Settings`, such as `threshold`, `direction` or `formula`.
    """
    for name in settings:
        require_choice("setting", name, [field.name for field in fields(Settings)])
    if jobs is not None:
        require_number("jobs", jobs, 1, whole=True)
    chosen = Settings(train_fractions, splits, protocol, evidence, seed, **settings)
    return Inputs.read(abundance, environment, traits, chosen, places).analyse(jobs, progress)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Tables that have been read and checked, with notes on what was left out of them."""

    census: Census
    traits: pd.DataFrame
    settings: Settings
    notes: list[str]
    site_notes: int  # how many of the first `notes` name sites

    @classmethod
    def read(
        cls,
        abundance: GivenTable,
        environment: GivenTable,
        traits: GivenTable | None,
        settings: Settings,
        places: GivenTable | None = None,
    ) -> "Inputs":
        census, site_notes, notes = read_census(abundance, environment, settings, places)
        known_traits, trait_notes = read_traits(traits, census.species)
        every = site_notes + notes + trait_notes
        return cls(census, known_traits, settings, every, len(site_notes))

    def analyse(self, jobs: int | None, progress: Report | None = None) -> PredictorSpecies:
        census, settings = self.census, self.settings
        sites, names = census.arrays(), census.species
        advance = _counter(settings, joint_splits(sites, settings), progress)
        edges = Edges.of_all(sites, settings)
        signs, threshold = edges.signs[0], float(edges.thresholds[0])
        _refuse_dense(signs, threshold)

        comparison, tables = Comparison(sites, settings), []
        for fraction in sorted({*settings.train_fractions, settings.group_fraction}):
            scores = comparison.run(fraction, jobs, advance)
            if fraction in settings.train_fractions:
                tables.append(scores.by_species(names, fraction))
            if fraction == settings.group_fraction:
                grouping = scores
        support = grouping.edge_counts[signs != 0] / settings.splits
        network = Network(edges.table(names).assign(support=support))
        companions = groups.companions_needed(sites.present, settings)
        species = _species_table(census, grouping, signs, companions, settings)
        chosen = species["is_co_responsive"].to_numpy()
        partial = compare_networks(sites, names, signs, chosen, settings, jobs, advance)
        importance, notes = property_importance(species, self.traits, settings)
        notes += _network_notes(network, species, threshold, settings)
        notes += _model_notes(census, grouping, species, settings)
        return PredictorSpecies(
            auc=pd.concat(tables, ignore_index=True),
            species=species,
            network=network,
            partial=partial,
            importance=importance,
            threshold=threshold,
            indicator_companions=companions,
            notes=self.notes + notes,
            settings=settings,
            census=census,
        )


def _refuse_dense(signs: Integers, threshold: float) -> None:
    if (edges := np.count_nonzero(signs)) > MAX_EDGES:
        raise InputError(
            f"A threshold of {threshold:.2f} leaves {edges:,} edges, and the limit is "
            f"{MAX_EDGES:,}. Raise the threshold, or leave out the species seen only a few times."
        )


def _counter(settings: Settings, joint: int, progress: Report | None) -> Progress:
    fractions = settings.train_fractions
    total = len({*fractions, settings.group_fraction}) * settings.splits
    total += len(fractions) * (outer_splits(settings) + joint)
    done = 0

    def advance(splits: int) -> None:
        nonlocal done
        done += splits
        if progress:
            progress(done, total)

    return advance


def _species_table(
    census: Census, scores: Scores, signs: Integers, companions_needed: float, settings: Settings
) -> pd.DataFrame:
    sites = census.arrays()
    occupied, companions = sites.present.sum(axis=0), groups.companions(sites.present)
    passed, needed = groups.sets_passed(scores.gain, settings)
    return pd.DataFrame(
        {
            "species": census.species,
            "sites": occupied,
            "occupancy": occupied / len(sites),
            "mean_abundance": mean_of_known(np.where(sites.present, sites.abundance, np.nan)),
            "companions": companions,
            "parents": np.count_nonzero(signs, axis=0),
            "children": np.count_nonzero(signs, axis=1),
            "topological_importance": groups.topological_importance(signs, settings.topology_steps),
            "eglm_auc": mean_of_known(scores.auc[:, 0]),
            "gain": mean_of_known(scores.gain),
            "sets_passed": passed,
            "is_co_responsive": passed >= needed,
            "is_predictor": groups.predictors_of(passed >= needed, signs, settings),
            "is_umbrella": occupied / len(sites) >= settings.umbrella_occupancy,
            "is_indicator": companions >= companions_needed,
        }
    )


def _network_notes(
    network: Network, species: pd.DataFrame, threshold: float, settings: Settings
) -> list[str]:
    notes = []
    if not settings.nested:
        notes.append(
            "Under the paper's protocol the network has seen the test sites, which flatters "
            "the sGLM, the network and the JSDM-inspired bound."
        )
    if network.edges.empty:
        notes.append(
            f"The network has no edges: no two species have a correlation beyond {threshold:.2f} "
            "over all the sites. Try a lower threshold, or 'knee'."
        )
    if not species["is_co_responsive"].any():
        notes.append(
            "No species is co-responsive: the network consistently raised no species' AUC by "
            f"more than {settings.min_gain:g}. So there are no predictor species either."
        )
    elif not species["is_predictor"].any():
        notes.append(
            f"There are no predictor species: none has edges to {settings.min_children} or more "
            "co-responsive species without being one itself."
        )
    return notes


def _model_notes(
    census: Census, scores: Scores, species: pd.DataFrame, settings: Settings
) -> list[str]:
    notes = []
    training = training_size(settings.group_fraction, len(census.abundance))
    share = scores.separated / max(np.isfinite(scores.auc[:, 0]).sum(), 1)
    if share >= 0.5:
        terms = count(len(census.design.columns), "term")
        notes.append(
            f"With {terms} for the conditions and {training} training sites, {share:.0%} of the "
            "eGLM fits were separated, and were kept finite by a weak prior."
        )
    if crowded := int((species["parents"] > settings.sglm_parents).sum()):
        notes.append(
            f"The sGLM took only the {settings.sglm_parents} strongest parents of "
            f"{count(crowded, 'species')} with more. The network took them all."
        )
    if settings.evidence == "predicted":
        notes.append(
            "The sGLM and the network saw only the other species' eGLM probabilities, and the "
            "joint model only the conditions. The JSDM-inspired bound always sees the survey. "
            "Networks too entangled to solve exactly were sampled."
        )
    return notes
