"""What went in, what was dropped and why, and what the records were compared with."""

from functools import partial

from sympatry.core.errors import listing
from sympatry.report import figures, run_summary
from sympatry.report.phrasing import count
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Data and settings"
TABLES = (
    *("records", "layers", "screening", "settings", "notes", "tuning"),
    *("input_records", "input_columns", "input_layers"),
)
ORDER = 80


def write_species(section: Section, results: Results) -> None:
    if "records" in results.tables:
        _records(section, results, "this species'" if results.in_many else "the")
    if dropped := results.rows("screening"):
        section.table(
            dropped, columns={"predictor": "Predictor dropped", "reason": "Why", "model": "Model"}
        )
    notes: dict[str, list[str]] = {}
    for note in results.rows("notes", level="note"):
        notes.setdefault(note["text"], []).append(note["model"])
    section.items(
        [f"{', '.join(dict.fromkeys(by))}: {text}".removeprefix(": ") for text, by in notes.items()]
    )
    with section.folded("Tuning"):
        if tried := results.rows("tuning"):
            caption = "The dot marks the setting chosen, by the lowest AICc or the highest AUC."
            section.figure("tuning", partial(figures.tuning, results), caption)
            section.table([_anonymous(row) for row in tried if row["chosen"]])
    with section.folded("Model settings"):
        section.table([_anonymous(row) for row in results.rows("settings")])


def write(section: Section, results: Results) -> None:
    if results.in_many:
        section.title = "The whole study's data"
    if "records" in results.tables and (len(results.species) != 1 or _species_in_file(results) > 1):
        _records(section, results, "the whole file's")
    for name, rows in run_summary.other_sources(results).items():
        section.text(
            f"A further source has {count(len(rows), 'record')}, with {rows['used'].sum():,} used. "
            f"tables/{name}.csv accounts for each."
        )
    notes = results.rows("notes", species="", level="note")
    section.items(list(dict.fromkeys(note["text"] for note in notes)))
    if text := _background(results):
        section.heading("Background")
        section.text(text)
    if "records" in results.tables and "maps" in results.tables:
        section.text(
            "The maps show the records' exact places, as the study asked. Share them with care."
            if results.run.get("exact_places")
            else "This page and its figures show records only as coarse cells, so that sharing "
            "them gives no site away. The tables in the results folder hold the exact places."
        )
    _how_read(section, results)
    with section.folded("Cells with data"):
        section.table(
            results.rows("layers"),
            "A cell is mapped only if every layer has data there.",
            {"layer": "Layer", "cells": "Cells with data", "cells_lost": "Cells lost"},
        )


def _how_read(section: Section, results: Results) -> None:
    if "input_records" in results.tables:
        section.heading("How the inputs were read")
    for table in results.rows("input_records"):
        columns = results.rows("input_columns", file=table["file"])
        used = [row for row in columns if _is_stated(row["role"])]
        system = table["crs"] if _is_stated(table["crs"]) else "none"
        section.text(
            f"{table['file']} has {count(table['rows'], 'row')}. Its reference system is "
            f"{system}, since {table['crs_reason']}."
        )
        unused = [row["column"] for row in columns if not _is_stated(row["role"])]
        caption = f"Columns not used: {listing(unused, 60)}." if unused else ""
        section.table(used, caption, {"column": "Column", "role": "Read as"})
    section.table(
        results.rows("input_layers"),
        "The values of a large layer are those of a sample, and of a dated one its last step's.",
        {
            "layer": "Layer",
            "layer_set": "Level",
            "scenario": "Scenario",
            "title": "Title",
            "file": "File",
            "minimum": "Lowest",
            "maximum": "Highest",
            "units": "Units",
            "classes": "Classes",
            "dates": "Dates",
            "no_data": "Read as no data",
            "crs": "Reference system",
        },
    )


def _is_stated(value: object) -> bool:
    """A blank comes back from a table's file as NaN."""
    return isinstance(value, str) and value != ""


def _anonymous(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in ("species", "chosen")}


def _species_in_file(results: Results) -> int:
    return len(run_summary.record_counts(results).drop("", errors="ignore"))


def _records(section: Section, results: Results, whose: str) -> None:
    total, used, found = run_summary.record_counts(results).sum()
    amount = "all were" if used == total > 1 else f"{used:,} {'was' if used == 1 else 'were'}"
    text = f"Of {whose} {count(total, 'record')}, {amount} used"
    if results.run.get("response") in ("binary", "count"):
        text += f", with {count(found, 'presence')}"
    section.text(
        text + "." + " tables/records.csv accounts for each of the rest." * int(used < total)
    )
    section.table(
        [
            {"Why records were dropped": why, "Records": n, "Share": Shown.share(n / total)}
            for why, n in run_summary.drop_reasons(results.tables["records"]).items()
        ]
    )


def _background(results: Results) -> str:
    if not (background := run_summary.background(results)):
        return ""
    text = (
        "The records say where the species was found, not where it is absent, so they were "
        f"compared with {run_summary.background_points(results)}. "
    )
    if background.get("method") == "target-group":
        return text + (
            "This corrects for uneven recording, on the study's word that these species share one "
            "sampling bias. If they share a habitat instead, it removes part of the true signal."
        )
    text += "Where recording was uneven, the model describes the recorders as well as the species."
    if (species := _species_in_file(results)) > 1:
        text += (
            f" The file holds {species:,} species. If they were all sought in the same way, "
            'setting method = "target-group" under [background] compares each with the sites of '
            "the others, which cancels that bias. It is not the default, because records alone "
            "cannot tell a shared bias from a shared habitat, and cancelling a habitat makes the "
            "maps worse."
        )
    return text
