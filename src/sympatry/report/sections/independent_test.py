"""Scores and calibration on a survey that no model saw. It leads the finding."""

from dataclasses import replace
from functools import partial
from statistics import median

from markupsafe import Markup, escape

from sympatry.core.notes import Code
from sympatry.plot import charts
from sympatry.report import run_summary
from sympatry.report.phrasing import count, number, percent, series, term
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Independent test"
TABLES = ("test_metrics",)
ORDER = -1
_MOST_NAMED = 3
_SIZES = ("sites", "presences", "auc_lower", "auc_upper")
_SLOPES = (0.7, 1.4)
_LEAST_SENSITIVITY = 0.5


def write_species(section: Section, results: Results) -> None:
    (species,) = results.species
    model = run_summary.main_rows(results, "test_metrics")[species][0]["model"]
    figures = {row["metric"]: row["value"] for row in results.rows("test_metrics", model=model)}
    if score := run_summary.test_scores(results).get((species, model)):
        _finding(section, results, score, figures)
    _warn_of_shared_sites(section, results)
    section.text("No model saw these records, and they chose no setting, threshold or model.")
    rows = results.rows("test_metrics")
    lines: dict[str, dict[str | None, object]] = {}
    for row in rows:
        lines.setdefault(row["metric"], {None: term(row["metric"])})[row["model"]] = row["value"]
    caption = "A calibration slope of 1 is right. Below 1, the model's contrasts are too strong."
    columns = {None: "Score"} | {row["model"]: row["model"] for row in rows}
    section.table([*lines.values()], caption, columns)
    tested_on = results.run["test"]["response"]
    alike = tested_on == results.run.get("response") != "presence"
    found = {"presence": "Density of records, against the mean", "binary": "Share of sites present"}
    chart = partial(
        charts.lines, results.rows("test_calibration"), "predicted", "observed", by="model",
        lower="lower", upper="upper", markers=True, x_label=results.quantity,
        y_label=found.get(tested_on, "Mean recorded"), reference="diagonal" if alike else None,
    )  # fmt: skip
    caption = "Sites in groups of like prediction, with 95% intervals. " + (
        "A calibrated model lies on the dotted line."
        if alike
        else "The two scales differ, so the line should rise but need not be the diagonal."
    )
    section.figure("test-calibration", chart, caption)


def write(section: Section, results: Results) -> None:
    tested = "The final models were also scored on an independent survey, which informed no choice."
    section.later_method(tested)
    section.odmap("Data partitioning", "Test data", tested)
    measured = [name for name in results.distinct("test_metrics", "metric") if name not in _SIZES]
    section.odmap(
        "Performance statistics", "Performance on test data", series(map(term, measured), 20)
    )
    if not results.in_many:
        return
    scores, main = run_summary.test_scores(results), run_summary.main_rows(results, "test_metrics")
    keys = [(name, rows[0]["model"]) for name, rows in main.items()]
    if not (own := {key[0]: scores[key] for key in keys if key in scores}):
        return
    weak = sum(score.is_weak for score in own.values())
    if len(own) <= _MOST_NAMED:
        verdicts = Markup(", and ").join(
            Markup("{} for {} ({})").format(score.in_words, results.taxon(name), score)
            for name, score in own.items()
        )
    else:
        first, *_ = own.values()
        middle = replace(first, value=median(score.value for score in own.values()))
        verdicts = escape(
            f"fair or better for {len(own) - weak:,} of {len(own):,} species (median {middle})"
        )
    section.finding("On the independent survey, predictions are " + verdicts + ".", weak > 0)
    _warn_of_shared_sites(section, results)
    lines = [
        {
            "Species": results.taxon(name),
            "Model": score.model,
            term(score.metric): score.value,
            "Verdict": score.grade,
        }
        for name, score in own.items()
    ]
    section.table(
        lines, "Each species' model was chosen without the test.", {n: n for n in lines[0]}
    )


def _finding(
    section: Section, results: Results, score: run_summary.Score, figures: dict[str, float]
) -> None:
    where = results.run["test"]["scenario"]
    survey = f"an independent survey of {count(int(figures['sites']), 'site')}"
    survey += f" in {where}" * (where != "present")
    subject = f"the model “{score.model}”" if run_summary.model_names(results)[1:] else "the model"
    evidence = str(score)
    if score.metric == "auc" and "auc_lower" in figures:
        evidence += f", 95% interval {figures['auc_lower']:.2f} to {figures['auc_upper']:.2f}"
    text = Markup("On {}, {} is {} at predicting {} ({}).").format(
        survey, subject, score.in_words, results.taxon(results.species[0]), evidence
    )
    misses = figures.get("sensitivity", 1) < _LEAST_SENSITIVITY
    if "sensitivity" in figures:
        held = "only " * misses + percent(figures["sensitivity"])
        text += f" At its maxSSS threshold, the range holds {held} of the presences."
    if "mean_predicted" in figures:
        shown = percent if results.run["response"] == "binary" else number
        what = "presence at {} of the sites" if shown is percent else "a mean of {}"
        text += (
            f" It expects {what.format(shown(figures['mean_predicted']))}, and the survey found "
            f"{shown(figures['mean_observed'])}."
        )
    if not _SLOPES[0] <= (slope := figures.get("calibration_slope", 1)) <= _SLOPES[1]:
        fault = "too strong" if slope < 1 else "too faint"
        text += f" Its contrasts are {fault} there (calibration slope {slope:.2f})."
    advice = run_summary.ADVICE.get(score.grade, "")
    section.finding(text + advice, caution=score.is_weak or misses)


def _warn_of_shared_sites(section: Section, results: Results) -> None:
    for note in results.rows("notes", code=Code.TEST_SITES_SEEN):
        section.finding(note["text"], caution=True)
