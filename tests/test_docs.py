"""The manual's code runs, its studies parse, its links lead somewhere, and it lists every key."""

import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import reference
import walk

from sympatry.study.settings import parse_study

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def links(page):
    found = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', page.read_text(encoding="utf-8"))
    parts = [link.partition("#") for link in found]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages_with("python"), ids=name)
def test_python_in_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1


@pytest.mark.parametrize("page", pages_with("toml"), ids=name)
def test_studies_in_the_manual_use_real_keys(page):
    for block in blocks(page, "toml"):
        content = tomllib.loads(block)
        if not isinstance(content.get("records"), list):
            content["records"] = {"file": "records.csv"} | content.get("records", {})
        if "layers" in content:
            content["layers"] = {"files": "layers.tif"} | content["layers"]
        study, problems = parse_study(content)
        assert not problems
        assert study.models or study.analyses()


def test_the_first_study_gives_what_its_page_says(tmp_path):
    results = walk.follow(tmp_path)
    assert (results / "figures/Upland_bird/maps.pdf").exists()
    metrics = pd.read_csv(results / "tables/metrics.csv").set_index("metric")["value"]
    assert round(metrics["auc"], 1) == 0.8 and metrics["null_p"] <= 0.05
    changes = pd.read_csv(results / "tables/range_change.csv").query("threshold == 'maxsss'")
    assert changes["change_percent"].max() < -80


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name(target)}#{anchor}"


def test_the_contents_list_every_page():
    listed = {target for target, _ in links(ROOT / "docs/index.md")}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {ROOT / "docs/index.md"}


def test_every_key_is_described():
    bare = [
        f"{heading} {key}"
        for section, heading in reference.tables().items()
        for key in section.model_fields
        if not reference.description(section, key)
    ]
    assert bare == []


def test_the_reference_is_up_to_date():
    for page, text in reference.pages().items():
        written = (reference.FOLDER / page).read_text(encoding="utf-8")
        assert written == text, "Run: python docs/tools/reference.py"
