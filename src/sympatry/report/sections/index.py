"""With several species, a table of them all that sorts, filters and leads to their accounts."""

from functools import partial

from markupsafe import Markup

from sympatry.report import figures, run_summary
from sympatry.report.phrasing import anchor, term
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Species"
TABLES = ()
ORDER = 2
_FEWEST_FOR_HISTOGRAM = 10
_MOST_MODEL_COLUMNS = 4


def write(section: Section, results: Results) -> None:
    if not results.in_many:
        return
    scores = run_summary.main_scores(results)
    scored = {score.model for some in scores.values() for score in some}
    models = [name for name in results.distinct("metrics", "model") if name in scored]
    size = "used" if results.run.get("response") == "continuous" else "presences"
    found = run_summary.record_counts(results)[size].to_dict()
    failed = {row["species"] for row in results.rows("notes", level="failure")}
    weights = run_summary.main_rows(results, "importance", measure="permutation")
    changes = run_summary.main_rows(
        results, "range_change", threshold=results.threshold, dispersal="full"
    )
    rows = [
        {
            "Species": Markup('<a href="#{}">{}</a>').format(anchor(name), results.taxon(name)),
            "Records" if size == "used" else "Presences": found.get(name),
            **_scores(scores.get(name, []), models, term(run_summary.main_metric(results))),
            "Verdict": _verdict(scores.get(name, []), name in failed),
            "Top predictor": _top(results, weights.get(name, [])),
            **_changes(changes.get(name, [])),
        }
        for name in results.species
    ]
    caption = "Choose a species to see its account, or a heading to sort. Scores are held out."
    if changes:
        caption += " Range change assumes free movement."
    section.table(rows, caption, {name: name for row in rows for name in row}, most=None)
    if len(scores) >= _FEWEST_FOR_HISTOGRAM:
        caption = "Held-out scores across the species. The dotted line is chance."
        section.figure("species-scores", partial(figures.species_scores, results), caption)


def _scores(scores: list[run_summary.Score], models: list[str], metric: str) -> Row:
    own = {score.model: Shown(f"{score.value:.2f}", score.value) for score in scores}
    if 1 < len(models) <= _MOST_MODEL_COLUMNS:
        return {f"{metric}, {model}": own.get(model) for model in models}
    best = next(iter(own), "")
    return {metric: own.get(best), "Best model": best if len(models) > 1 else ""}


def _verdict(scores: list[run_summary.Score], failed: bool) -> str:
    if not scores:
        return "failed" if failed else "untested"
    return scores[0].grade + "; a model failed" * failed


def _top(results: Results, weights: list[Row]) -> str | None:
    top = max(weights, key=lambda weight: weight["value"], default=None)
    return results.names.full(top["predictor"]) if top and top["value"] > 0 else None


def _changes(rows: list[Row]) -> dict[str, Shown | None]:
    return {f"Range, {row['scenario']}": Shown.change(row["change_percent"]) for row in rows}
