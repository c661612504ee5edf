import re

import pandas as pd
import pytest

from sympatry.core.files import write_csv
from sympatry.report import Results
from sympatry.report.methods import methods_text
from sympatry.report.odmap import odmap


@pytest.fixture(scope="module")
def results(made_up, tmp_path_factory):
    return made_up(tmp_path_factory.mktemp("run"), years=[1990, 2020])


@pytest.mark.parametrize(
    ("kind", "author"),
    [
        ("glm", "Nelder"),
        ("inla", "Rue"),
        ("community", "Staniczenko"),
        ("chain", "Bellamy"),
        ("ensemble", "Araújo"),
    ],
)
def test_a_method_is_cited_only_if_it_was_used(results, kind, author):
    assert author not in str(methods_text(results))
    nested = {"outer": {"kind": "maxent", "levels": [{"kind": kind}]}}
    text, references = methods_text(Results(results.folder, results.tables, {"models": nested}))
    assert f"({author}" in text
    assert sum(reference.startswith(author) for reference in references) == 1
    assert "[" not in text


def test_the_paragraph_states_what_the_run_did(results):
    text, _ = methods_text(results)
    assert "Myotis nattereri from 36 presence-only records" in text
    assert "we left out 4 (same cell: 3; off the layers: 1)" in text
    assert "The 5 predictors were temperature, forest, rainfall, landcover and elevation" in text
    assert "This removed elevation." in text
    assert "10,000 background points" in text
    assert "5-fold cross-validation on spatial blocks" in text
    unscored = results.tables | {"metrics": pd.DataFrame()}
    text, _ = methods_text(Results(results.folder, unscored, results.run))
    assert "not validated" in text
    assert "cross-validation" not in text


def test_odmap_leaves_open_only_what_the_run_cannot_know(results):
    protocol = odmap(results, "As told.").set_index(["subsection", "element"])["Value"]
    assert len(protocol) == 84
    assert protocol["Scale of Analysis", "Temporal extent"] == "1990 to 2020"
    assert protocol["Scale of Analysis", "Spatial resolution"].startswith("Cells 4 km")
    assert protocol["Biodiversity data", "Sample size"] == "Myotis nattereri: 36 presences"
    assert protocol["Predictor variables", "Coordinate reference system"].endswith("EPSG:3035")
    assert {element for _, element in protocol.index[protocol == ""]} == {
        *("Author names", "Contact ", "Study link", "Location", "Boundary", "Observation type"),
        *("Predictor types", "Hypotheses", "Code availability", "Data availability"),
        *("Taxonomic reference system", "Data sources", "Sampling design", "Errors and biases"),
        *("Temporal extent", "Temporal resolution", "Variable pre-selection", "Expert judgement"),
    }


def test_odmap_gives_the_records_extent_only_to_whole_degrees(results):
    records = results.tables["records"].assign(x=[150.37, 151.21] * 20, y=-32.148)
    table_only = Results(results.folder, {"records": records}, {"crs": "EPSG:4326"})
    assert " 150, 152, -33, -32 (xmin, xmax, ymin, ymax)" in odmap(table_only, "")["Value"].tolist()


def test_odmap_is_spelt_as_its_app_imports_it(results, tmp_path):
    records = results.tables["records"].assign(x=[-3.5, 1.2] * 20, y=50.5)
    western = Results(results.folder, {"records": records}, {"crs": "EPSG:4326"})
    for run in (western, results):
        write_csv(odmap(run, ""), tmp_path / "odmap.csv")
        values = (
            pd.read_csv(tmp_path / "odmap.csv", index_col="element")["Value"].dropna().str.strip()
        )
        for extent in values[["Spatial extent"]]:
            numbers = extent.removesuffix(" (xmin, xmax, ymin, ymax)").split(", ")
            west, east, south, north = map(float, numbers)
            assert -180 <= west < east <= 180 and -90 <= south < north <= 90
    for model in values["Model settings (fitting)"].split("; "):
        assert re.fullmatch(r"[\w-]+: (\w+ \(.*?\)(, |$))+", model)


def test_the_paragraph_names_algorithms_settings_and_thinning_once(results):
    forest = {"kind": "sklearn", "name": "RandomForestClassifier", "parameters": {"max_depth": 4}}
    models = {"maxent": {"kind": "maxent"}, "again": {"kind": "maxent"}, "trees": forest}
    fitted = {"features": "lq", "regularization": "2.0", "output": "cloglog"}
    settings = pd.DataFrame({"model": "maxent", "setting": fitted.keys(), "value": fitted.values()})
    layers = pd.DataFrame({"layer": ["forest"], "title": "Tree cover", "units": "%"})
    tables = results.tables | {"settings": settings, "input_layers": layers}
    run = results.run | {"models": models, "records": {"thin_km": 5.0, "one_per_cell": True}}
    text, _ = methods_text(Results(results.folder, tables, run), ["One. Two.", "One. Three."])
    for words in (
        "linear and quadratic features, a regularization multiplier of 2 and cloglog output",
        "scikit-learn's random forest classifier (Pedregosa et al. 2011), with max_depth = 4",
        "reduced to one per cell and thinned to at least 5 km apart",
        "tree cover (%)",
        "Phillips et al. 2006",
        "One.",
    ):
        assert text.count(words) == 1
    assert "sklearn" not in text


def test_only_a_model_that_keeps_its_paper_scores_apart_counts_as_held_out(results):
    run = results.run | {"models": {"maxent": {"kind": "any", "protocol": "paper"}}}
    exception = "The exception is “maxent”"
    assert exception in methods_text(Results(results.folder, results.tables, run))[0]
    apart = results.tables | {"paper_gains": pd.DataFrame({"model": ["maxent"]})}
    assert exception not in methods_text(Results(results.folder, apart, run))[0]


def test_every_source_and_kind_of_dispersal_is_accounted_for(results):
    changes = results.tables["range_change"].replace({"dispersal": {"none": "limited"}})
    tables = results.tables | {"records_casual": results.tables["records"], "range_change": changes}
    both = Results(results.folder, tables, results.run)
    text, _ = methods_text(both, ["Fitted so."], ["Then summed."])
    assert "Of 80 records in all, we left out 8" in text
    assert "with full, limited and no dispersal" in text
    assert text.index("Fitted so.") < text.index("cross-validation") < text.index("Then summed.")
    assert "same cell (6)" in odmap(both, "").set_index("element")["Value"]["Cleaning"]
