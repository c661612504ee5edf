"""What each ingredient of the ensemble adds on the NCEAS surveys: the mean AUC with it changed."""

import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from common import options, show
from nceas import DATA, QUICK_SPECIES, held_back
from threadpoolctl import threadpool_limits

import sympatry as sy
from sympatry.data.places import Points
from sympatry.data.records.points import read_points
from sympatry.evaluate.calibration import to_link
from sympatry.evaluate.metrics import auc
from sympatry.models.base import fitted
from sympatry.models.ensemble.members import COMMUNITY_VOTES, default_members, votes
from sympatry.models.ensemble.weights import shrunk_weights


def surveys(name: str, region: dict) -> tuple[sy.Survey, Points]:
    """The training data, and the test sites' predictors."""
    predictors, categorical = region["predictors"], region["categorical"]
    reading = {"crs": region["crs"], "keep": predictors}
    records = sy.Records.read(DATA / name / "train_po.csv", **reading)
    survey = sy.Survey.of(records, predictors=predictors, categorical=categorical)
    area, sites = (
        read_points(source, categorical=categorical, like=survey.records.columns, **reading)
        for source in (DATA / name / "train_bg.csv", held_back(name, region, "env"))
    )
    places = Points(sites["x"], sites["y"], records.crs, survey.environment, columns=sites)
    return replace(survey, background=sy.Background("target-group", points=area)), places


def variants(survey: sy.Survey, species: str, sites: Points) -> dict[str, np.ndarray]:
    """The log intensity at the sites. What a variant does not name stays as in the default."""
    default = fitted(sy.Ensemble(), survey, species)
    members, weights, habitat = default.members_, default.weights_, default.habitat_
    by_site = replace(survey, companions=frozenset(default.companions_) or None)
    by_record = replace(by_site, background=replace(survey.background, per_record=True))
    random = replace(survey, background=replace(survey.background, method="random"))

    def links(models: dict[str, sy.Model], data: sy.Survey | None = None) -> pd.DataFrame:
        fits = {name: fitted(own, data, species) if data else own for name, own in models.items()}
        values = {name: own.suitability(sites)[species] for name, own in fits.items()}
        return pd.DataFrame({name: to_link(own, "presence") for name, own in values.items()})

    def mean(each: pd.DataFrame) -> np.ndarray:
        """The additive member has the first of the community member's votes."""
        given = {**weights, "additive": weights["community"] / COMMUNITY_VOTES}
        return np.average(each, axis=1, weights=[given[name] for name in each])

    each, shared = links(members), habitat.at(sites)
    alone, placeless = (
        default_members("presence", spatial, None, None, borrows=not spatial)
        for spatial in (True, False)
    )
    additive = links({"additive": alone["additive"]}, by_record)
    presences = survey.sample(species).support
    level = shrunk_weights(default.skill_, presences, votes(members, np.inf))
    habitat.ceiling = np.inf
    return {
        "default": mean(each) + shared,
        "nothing borrowed": mean(each.drop(columns="community").join(additive)) + shared,
        "no lean to MaxEnt": (each @ level).to_numpy() + shared,
        "no places": mean(links(placeless, by_record)) + shared,
        "each site once": mean(links(members, by_site)) + shared,
        "each site once, and one group": mean(links(members, survey)) + shared,
        "random background": mean(links(alone, random)),
        "no shared habitat": mean(each),
        "no ceiling on shared habitat": mean(each) + habitat.at(sites),
        **{f"only {name}": mean(each[[name]]) + shared for name in members},
        **{f"without {name}": mean(each.drop(columns=name)) + shared for name in members},
    }


def scores(name: str, region: dict, quick: bool) -> pd.DataFrame:
    survey, sites = surveys(name, region)
    observed, rows = held_back(name, region, "pa"), []
    for species in survey.records.species[: QUICK_SPECIES if quick else None]:
        surveyed = observed[species].notna().to_numpy()
        present = observed[species][surveyed].to_numpy() == 1
        maps = variants(replace(survey), species, sites.take(surveyed))
        rows.append({label: auc(own[present], own[~present]) for label, own in maps.items()})
    return pd.DataFrame(rows)


def main() -> None:
    quick = options(__doc__).parse_args().quick
    if not DATA.is_dir():
        print(f"The NCEAS data are not in {DATA}, so nothing is run.", file=sys.stderr)
        return
    regions = json.loads((DATA / "regions.json").read_text())
    with threadpool_limits(1):
        found = {name: scores(name, region, quick) for name, region in regions.items()}
    found["all"] = pd.concat(found.values())
    means = pd.DataFrame({name: own.mean() for name, own in found.items()}).map("{:.4f}".format)
    show("Mean AUC", means.reset_index(names="variant").to_dict("records"))


if __name__ == "__main__":
    main()
