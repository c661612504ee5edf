import html
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace
from xml.etree import ElementTree

import pandas as pd
import pytest

from sympatry.core.errors import InputError
from sympatry.core.files import write_csv
from sympatry.report import Results, charts, figures, page, write_report

AWKWARD = ["Élan/<b>x</b> $a$", "</script><script>alert(1)</script>", "=1+1", "NA", "a\x0bb'\""]


def text_of(results, part="body"):
    write_report(results)
    source = (results.folder / "report.html").read_text(encoding="utf-8")
    source = re.search(f"<{part}>(.*)</{part}>", source, re.S)[1]
    source = re.sub(r"<script.*?</script>|</?i>", "", source, flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())


def with_tables(results, **tables):
    return Results(results.folder, results.tables | tables, results.run)


def contents(paths, folder):
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def one(made_up, tmp_path_factory):
    return made_up(tmp_path_factory.mktemp("one"))


def test_the_finding_comes_first_and_rests_on_the_held_out_score(one):
    finding = text_of(one, "header")
    assert "is good at predicting where Myotis nattereri is found" in finding
    assert "AUC 0.85 ± 0.04" in finding
    assert "0.99" not in finding
    assert "shrinks by 20% if the species moves freely" in finding
    assert "15% of the map has conditions outside" in finding
    assert "Simulated" not in finding
    assert "prefers places with temperature of about 7.0 to 12.2 and high forest" in finding


@pytest.mark.parametrize(
    ("changes", "admission"),
    [
        ({"auc": 0.52}, "Do not rely on it"),
        ({"auc": 0.65}, "Treat the rest with caution"),
        ({"simulated": True}, "Simulated data"),
        ({"validation": {"method": "random", "folds": 5}}, "held out at random"),
    ],
)
def test_the_finding_admits_weakness(made_up, tmp_path, changes, admission):
    assert admission in text_of(made_up(tmp_path, **changes), "header")


def test_a_model_without_skill_headlines_no_projection(made_up, tmp_path):
    assert "shrinks" not in text_of(made_up(tmp_path, auc=0.52), "header")
    finding = text_of(made_up(tmp_path, species=["able", "noise"], auc=0.61), "header")
    assert "range of able shrinks" in finding
    assert "range of noise" not in finding


def test_a_model_that_saw_its_test_data_is_never_the_headline(made_up, tmp_path):
    results = made_up(tmp_path, models=("leaky", "honest"))
    results.run["models"]["leaky"]["protocol"] = "paper"
    finding = text_of(results, "header")
    assert "The model “honest” is good" in finding
    assert "The scores of “leaky” follow a paper's own protocol" in finding


def test_many_models_get_a_row_and_a_panel_each(made_up, tmp_path):
    results = made_up(tmp_path, models=[*"abcde"])
    assert "e 0.65 ± 0.04 0.50 ± 0.04" in text_of(results)
    assert [axes.get_title("left") for axes in figures.importance(results).axes] == [*"abcde"]


def test_effects_are_standardised_and_told_apart_by_occasion(one):
    effects = pd.DataFrame({"species": one.species[0], "model": "inla", "occasion": [1990.0, 2010]})
    effects = effects.assign(term="rain", mean=0.002, sd=0.001, lower=0.0, upper=0.004, scale=250)
    results = with_tables(one, effects=effects)
    assert "inla 2010 rain 0.00200" in text_of(results)
    figure = figures.effects(results)
    assert [text.get_text() for text in figure.legends[0].texts] == ["inla, 1990", "inla, 2010"]
    assert figure.axes[0].lines[-1].get_xdata() == [0.5]


def test_a_species_without_a_score_is_called_untested(one):
    metrics = one.tables["metrics"].query("metric == 'training_auc'")
    finding = text_of(with_tables(one, metrics=metrics), "header")
    assert "has no held-out score, so its predictions are untested" in finding
    assert "AUC" not in finding


def test_a_failure_is_named_and_explained(one):
    notes = pd.DataFrame(
        [("Rara avis", "maxent", "failure", "It has one record.")],
        columns=["species", "model", "level", "text"],
    )
    results = with_tables(one, notes=notes)
    assert "A model failed for 1 species: Rara avis" in text_of(results, "header")
    assert "It has one record." in text_of(results)


def test_any_table_may_be_missing_or_empty(one, tmp_path):
    for name, table in one.tables.items():
        assert "Methods" in text_of(with_tables(one, **{name: table.iloc[:0]}))
        assert "Methods" in text_of(Results(one.folder, {name: table}, {}))
    assert "Methods" in text_of(Results(tmp_path, {}, {}))


def test_a_study_of_tables_has_no_maps(one):
    assert "Maps" in text_of(one, "main")
    assert "Maps" not in text_of(with_tables(one, maps=pd.DataFrame()), "main")


def test_drops_and_the_choice_of_background_are_explained(made_up, one, tmp_path):
    text = text_of(one)
    assert "Of the 40 records, 36 were used" in text
    assert "same cell 3" in text
    assert "elevation correlated with temperature" in text
    assert "target-group" not in text
    assert 'method = "target-group"' in text_of(made_up(tmp_path, species=["a", "b"]))


def test_names_stay_text_in_every_file(made_up, tmp_path):
    names = {"models": AWKWARD[:2], "scenario": AWKWARD[1], "predictor": AWKWARD[0]}
    results = made_up(tmp_path, species=AWKWARD, title=AWKWARD[2], **names)
    drawn = made_up(tmp_path / "one", species=AWKWARD[1:2], figures="auto", **names)
    written = write_report(drawn)
    assert "<script>alert" not in (drawn.folder / "report.html").read_text(encoding="utf-8")
    write_report(results)
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>x" not in source
    assert "<script>alert" not in source
    assert AWKWARD[1] in text_of(results)
    drawings = [ElementTree.parse(path) for path in written if path.suffix == ".svg"]
    assert any(AWKWARD[0] in tree.getroot().itertext() for tree in drawings)
    odmap = pd.read_csv(tmp_path / "tables/odmap.csv", index_col="element")
    assert odmap.loc["Study title", "Value"] == "'=1+1"


def test_every_figure_is_a_file_and_every_file_is_returned(made_up, tmp_path):
    results = made_up(tmp_path, figures="all", formats=["svg", "pdf"])
    results.tables["maps"] = results.tables["maps"].query("kind == 'range'")
    before = set(tmp_path.rglob("*"))
    written = write_report(results)
    assert set(written) == {path for path in set(tmp_path.rglob("*")) - before if path.is_file()}
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = source.count("<figure") + source.count('<div class="stage"')
    assert shown == sum(path.suffix == ".svg" for path in written) == 10
    assert shown == sum(path.suffix == ".pdf" for path in written)


def test_a_report_is_the_same_from_a_process_pool(made_up, tmp_path):
    results = made_up(tmp_path, species=["a", "b"], figures="auto")
    results.tables = {name: results.tables[name] for name in ("maps", "records", "response_curves")}
    alone = contents(write_report(results), tmp_path)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert contents(write_report(results, map=pool.map), tmp_path) == alone


def test_a_report_that_fails_leaves_the_last_one_whole(made_up, tmp_path):
    results = made_up(tmp_path, species=["a", "b"])
    written = contents(write_report(results), tmp_path)
    (tmp_path / results.tables["maps"]["path"].iloc[-1]).unlink()
    before = set(tmp_path.rglob("*"))
    results.run["title"] = "Another"
    with pytest.raises(OSError, match="No such file"):
        write_report(results)
    assert set(tmp_path.rglob("*")) == before
    assert contents([tmp_path / path for path in written], tmp_path) == written


def test_accounts_past_the_size_limit_become_pages(made_up, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_ACCOUNT_BYTES", 40_000)
    written = write_report(made_up(tmp_path, species=["a", "b", "c"]))
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall('<article id="(.*?)"', source) == ["species-a"]
    pages = [tmp_path / link for link in re.findall('data-page="(.*?)"', source)]
    assert pages == [path for path in written if path.name == "account.html"]
    assert '<article id="species-c">' in pages[1].read_text(encoding="utf-8")


def test_a_section_is_shown_only_with_its_tables(tmp_path, monkeypatch):
    def write(section, results):
        section.finding("Two species go together.")
        section.method("We drew a network [staniczenko2017].")
        section.odmap("Model estimates", "Coefficients", "Edges have none.")
        section.figure("web", lambda: charts.network(results.tables["edges"]))

    module = SimpleNamespace(TITLE="Webs", TABLES=("edges",), write=write)
    monkeypatch.setattr(page, "_modules", lambda: [module])
    assert "Webs" not in text_of(Results(tmp_path, {}, {}))
    text = text_of(Results(tmp_path, {"edges": pd.DataFrame({"parent": ["a"], "child": "b"})}, {}))
    assert text.index("Two species go together.") < text.index("Webs")
    assert "(Staniczenko et al. 2017)" in text
    assert "Coefficients Edges have none." in text
    assert "Linking macroecology" in text
    assert (tmp_path / "figures/web.svg").is_file()


def test_figures_are_drawn_alone_from_a_results_folder(made_up, tmp_path):
    results = made_up(tmp_path, species=["=1+1", "NA"])
    for name, table in results.tables.items():
        write_csv(table, tmp_path / "tables" / f"{name}.csv")
    (tmp_path / "run.json").write_text('{"response": "presence"}')
    again = Results.read(tmp_path)
    assert again.species == ["=1+1", "NA"]
    for draw in (figures.response_curves, figures.importance, figures.roc, figures.range_change):
        assert draw(again, "=1+1").svg() == draw(results, "=1+1").svg()
    figures.distribution_map(again, "NA", "change", "2050").save(saved := tmp_path / "map.svg")
    assert "gained" in ElementTree.parse(saved).getroot().itertext()
    with pytest.raises(InputError, match="Did you mean 'suitability'"):
        figures.distribution_map(again, "NA", "suitabilty")
    with pytest.raises(InputError, match="nothing to draw"):
        figures.effects(again, "NA")
