import numpy as np
import pandas as pd
import pytest

import sympatry as sy
from sympatry.models.ensemble.survey_groups import companions


def lists(taxon, seed, sites=300, chance=0.3, west=0):
    """Eight species, each noted at a share of one survey's sites."""
    rng = np.random.default_rng(seed)
    places = pd.DataFrame(rng.uniform(0, 1e5, (sites, 2)), columns=["x", "y"])
    places = places.assign(x=places.x + west, rain=rng.normal(size=sites))
    return pd.concat(
        places[rng.random(sites) < chance].assign(species=f"{taxon} {n}") for n in range(8)
    )


def survey_of(*tables):
    records = sy.Records.read(pd.concat(tables), crs=3035, keep=["rain"])
    return sy.Survey.of(records, predictors=["rain"], background=sy.Background("target-group"))


@pytest.mark.parametrize("taxon", ["Bird", "Moth", "Fern"])
def test_separate_surveys_of_one_area_are_told_apart(taxon):
    survey = survey_of(lists("Bird", 1), lists("Moth", 2), lists("Fern", 3))
    assert companions(survey, f"{taxon} 3") == {f"{taxon} {n}" for n in range(8)}


def test_species_that_live_apart_stay_one_group():
    assert companions(survey_of(lists("West", 1), lists("East", 2, west=1e5)), "West 0") is None


def test_one_survey_of_two_habitats_stays_one_group():
    wet, dry = lists("Wet", 1), lists("Dry", 2)
    everywhere = pd.concat([wet, dry]).drop_duplicates(["x", "y"])
    generalists = [everywhere.sample(frac=0.5, random_state=n).assign(species=n) for n in (1, 2, 3)]
    assert companions(survey_of(wet, dry, *generalists), "Wet 0") is None


@pytest.mark.parametrize("seed", range(10))
def test_scattered_records_are_not_split_by_chance(seed):
    records = lists("Any", seed, sites=3000, chance=0.02)
    names = np.random.default_rng(seed).integers(30, size=len(records))
    survey = survey_of(records.assign(species=names))
    assert all(companions(survey, name) is None for name in survey.records.species)


def test_the_ensemble_ignores_another_survey_and_says_so():
    birds = lists("Bird", 1)
    mixed, alone = survey_of(birds, lists("Fern", 3)), survey_of(birds)
    found, told = (
        sy.Ensemble(weights="equal").fit(own, species="Bird 0") for own in (mixed, alone)
    )
    pd.testing.assert_frame_equal(found.predict(birds), told.predict(birds))
    assert "8 species that share sites" in " ".join(found.tables(mixed)["notes"]["text"])


def test_withheld_records_do_not_decide_the_split():
    class Ferns:
        def assign(self, points):
            return np.isin(points.x, ferns.x).astype(np.intp)

    ferns = lists("Fern", 3)
    assert companions(survey_of(lists("Bird", 1), ferns).without(Ferns(), 1), "Bird 0") is None
