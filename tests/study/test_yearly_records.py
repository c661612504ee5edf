"""A species that stays put is recorded in the same cells year after year."""

import pandas as pd
import pytest
from studies import table, write_inputs, write_study

import sympatry as sy


@pytest.mark.parametrize(("occasions", "years"), [("pooled", 1), ("ar1", 2), ("separate", 2)])
def test_a_model_of_occasions_keeps_each_years_record_of_a_cell(tmp_path, occasions, years):
    write_inputs(tmp_path, 20, 16)
    once = pd.read_csv(tmp_path / "records.csv")
    layers = sy.Layers.open(tmp_path / "layers.tif").select(["temperature"])
    cells = len(sy.Records.read(once, crs=3035).on_layers(layers).used)
    twice = pd.concat([once.assign(year=2019), once.assign(year=2020)])
    twice.to_csv(tmp_path / "records.csv", index=False)
    quick = {"integrate": False, "mesh": {"max_nodes": 100}, "predictors": ["temperature"]}
    path = write_study(
        tmp_path,
        models={"field": {"kind": "inla", "occasions": occasions, **quick}},
        validation={"method": "none"},
        scenarios=None,
    )
    results = sy.Study.read(path).run(jobs=1).folder
    assert table(results, "records")["used"].sum() == cells * years
    assert ("one per cell and year" in (results / "report.html").read_text()) == (years > 1)


def test_so_does_a_chains_level_of_occasions(tmp_path):
    write_inputs(tmp_path, 20, 16)
    once, layers = pd.read_csv(tmp_path / "records.csv"), sy.Layers.open(tmp_path / "layers.tif")
    twice = pd.concat([once.assign(year=2019), once.assign(year=2020)])
    survey = sy.Survey.of(sy.Records.read(twice, crs=3035), layers)
    models = sy.MaxEnt(), sy.INLA(terms={"field": sy.Matern(time=sy.AR1())})
    pooled, yearly = (sy.Chain([sy.Level("only", own)]).survey(survey).records for own in models)
    assert len(yearly.used) == 2 * len(pooled.used)
