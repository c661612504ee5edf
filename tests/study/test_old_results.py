"""A small study and the results that release 0.1.0 wrote, whose notes have no codes."""

import shutil
from pathlib import Path

import pytest
from studies import table, visible

import sympatry as sy
from sympatry.core.notes import Code
from sympatry.report import Results, write_report
from sympatry.study import Progress


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results-0.1.0.zip"), tmp_path)
    return tmp_path


def test_they_open_and_give_a_report(folder):
    results = Results.read(folder / "results")
    assert results.species == ["Common", "Rare"]
    assert results.rows("notes", code=Code.TOO_SCARCE) == []
    (folder / "results" / "report.html").unlink()
    write_report(results)
    assert "Too scarce to validate" in (folder / "results" / "report.html").read_text("utf-8")


def test_the_study_runs_again_into_them(folder):
    outcome = sy.run(folder / "study.toml", jobs=1)
    assert not outcome.failures and not outcome.reused
    notes = table(outcome.folder, "notes")
    assert notes.loc[notes["code"] == "too_scarce", "species"].tolist() == ["Rare"]
    assert "is too scarce to validate" in (outcome.folder / "report.html").read_text("utf-8")
    assert not (outcome.folder / ".sympatry" / "edited").exists()


def test_what_a_changed_study_no_longer_makes_is_removed_but_not_the_users_files(folder):
    (folder / "results/mine.txt").write_text("mine")
    changes = {"records": {"only": "Common"}, "report": {"figures": "none"}}
    study, events = sy.Study.read(folder / "study.toml").updated(changes), []
    outcome = study.run(jobs=1, progress=events.append)
    assert not outcome.failures and all(isinstance(event, Progress) for event in events)
    assert not list(outcome.folder.rglob("Rare"))
    fresh = visible(study.run(folder / "fresh", jobs=1).folder)
    assert visible(outcome.folder) == fresh | {"mine.txt": b"mine"}
