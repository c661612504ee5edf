"""The findings that hold for the whole study."""

from collections import Counter
from statistics import median

from markupsafe import Markup

from sympatry.core.notes import Code
from sympatry.evaluate.metrics import NULL_PASS
from sympatry.report import claims, run_summary
from sympatry.report.phrasing import count, percent, quoted, series, signed_percent
from sympatry.report.results import Results, Row
from sympatry.report.section import Section

TITLE = "Finding"
TABLES = ()
ORDER = 1
_MOST_NAMED = 3
Scores = dict[str, list[run_summary.Score]]


def write(section: Section, results: Results) -> None:
    if results.in_many:
        scores = run_summary.main_scores(results)
        projections = [own for own in claims.projections(results) if own.species in scores]
        if len(scores) > _MOST_NAMED:
            _in_sum(section, results, scores)
            _changes_in_sum(section, results, projections)
        elif scores:
            _by_name(section, results, scores, projections)
        _null_tests(section, results)
        _novelty(section, results)
        _gaps(section, results, scores)
    if claims.projections(results) and claims.lacks_intervals(results.rows("range_change")):
        section.finding(
            "Changes in range are estimates without intervals, so even their direction is "
            'untested. Set method = "folds" or "bootstrap" under [uncertainty] to get intervals.',
            caution=True,
        )
    if run_summary.null_tests(results):
        section.later_method(
            "The layers' effect was tested against geography by comparing the gain of a quadratic "
            "point-process model with its gains on 39 to 199 randomly shifted and rotated copies "
            "of the layers."
        )
    failures = results.rows("notes", species="", level="failure")
    for note in (*failures, *results.rows("notes", code=Code.ABSENCES_UNUSED)):
        section.finding(note["text"], caution=True)
    if run_summary.validation(results) == "random" and "fold_metrics" in results.tables:
        section.finding(
            "Sites were held out at random, so most have a near neighbour in the training data. "
            "Scores in new places are likely to be lower.",
            caution=True,
        )
    if seen := run_summary.paper_models(results):
        section.finding(
            f"The scores of {quoted(seen)} follow a paper's own protocol, in which test data help "
            "to shape the model. They are not truly held out, and are likely to be too high.",
            caution=True,
        )


def _by_name(
    section: Section, results: Results, scores: Scores, projections: list[claims.Projection]
) -> None:
    best = {name: scores[name][0] for name in results.species if name in scores}
    alike: dict[str, list[Markup]] = {}
    for name, score in best.items():
        named = Markup("{} ({})").format(results.taxon(name), score)
        alike.setdefault(score.in_words, []).append(named)
    *first, last = (f"{grade} for " + Markup(" and ").join(own) for grade, own in alike.items())
    verdicts = Markup(", ").join([*first, "and " + last]) if first else last
    several = any(len(found) > 1 for found in scores.values())
    opening = f"On {run_summary.held_out_data(results)}, {_predictions(results, several)} are "
    section.finding(opening + verdicts + ".", any(score.is_weak for score in best.values()))
    for own in projections:
        text = Markup("If it moves freely, the range of {}{} {}. It is now {}.{}").format(
            results.taxon(own.species),
            own.at_level,
            claims.changes_in_words(own.moving),
            claims.starting_area(results, own.moving),
            frozen := claims.frozen_in_words(results, own, own.moving),
        )
        section.finding(text, caution=bool(frozen))


def _predictions(results: Results, several: bool) -> str:
    last = [[*levels.values()][-1] for levels in run_summary.chain_levels(results).values()]
    if several:
        return "the best predictions" + " (of a chain, at its last level)" * bool(last)
    return f"predictions at the {last[0]} level" if last else "predictions"


def _in_sum(section: Section, results: Results, scores: Scores) -> None:
    grades = Counter(
        "too weak to rely on" if best.is_weak else best.grade.removeprefix("very ")
        for best, *_ in scores.values()
    )
    counted = series(
        f"{grade} for {'all' if grades[grade] == len(scores) else format(grades[grade], ',')}"
        for grade in ("good", "fair", "inconclusive", "too weak to rely on")
        if grades[grade]
    )
    by_model: dict[str, list[float]] = {}
    for score in (score for found in scores.values() for score in found):
        by_model.setdefault(score.model, []).append(score.value)
    several = len(by_model) > 1
    section.finding(
        f"Of {len(scores):,} species tested on {run_summary.held_out_data(results)}, "
        f"{_predictions(results, several)} are {counted}."
    )
    medians = series(
        f"{median(v):.2f}" + f" for “{name}”" * several for name, v in by_model.items()
    )
    metric = run_summary.main_metric(results)
    name, chance = "AUC" if metric == "auc" else "correlation", run_summary.CHANCE[metric]
    _, good, fair, _ = run_summary.GRADE_FLOORS[metric]
    section.finding(
        f"The median held-out {name} is {medians}. Chance is {chance}; we call {fair} fair and "
        f"{good} good."
    )


def _changes_in_sum(
    section: Section, results: Results, projections: list[claims.Projection]
) -> None:
    for at_level in dict.fromkeys(own.at_level for own in projections):
        by_scenario: dict[str, list[tuple[claims.Projection, Row]]] = {}
        for own in projections:
            for row in own.moving if own.at_level == at_level else ():
                by_scenario.setdefault(row["scenario"], []).append((own, row))
        named = list(by_scenario)
        if len(named) > run_summary.MOST_SCENARIOS:
            named.sort(key=lambda name: median(r["change_percent"] for _, r in by_scenario[name]))
            section.finding(f"Of {len(named)} scenarios, these are the best and the worst.")
            named = [named[-1], named[0]]
        for name in named:
            rows = [row for _, row in by_scenario[name]]
            text = f"In the {name} scenario, the range{at_level} {_tally(results, rows)}"
            if frozen := sum(bool(own.frozen(results, name)) for own, _ in by_scenario[name]):
                text += f" It holds a leading predictor of {frozen:,} species unchanged."
            section.finding(text, caution=bool(frozen))


def _tally(results: Results, rows: list[Row]) -> str:
    clear = [row["change_percent"] for row in rows if claims.is_clear(row)]
    text = (
        f"shrinks for {sum(value < 0 for value in clear):,} of {len(rows):,} species, even if they "
        "move freely."
    )
    if unclear := len(rows) - len(clear):
        text += f" For {unclear:,} the records cannot tell whether it shrinks or grows."
    middle = signed_percent(median(row["change_percent"] for row in rows))
    start = claims.area(results, median(row["present_km2"] for row in rows))
    return f"{text} The median estimate is {middle}, and the median range is now {start}."


def _null_tests(section: Section, results: Results) -> None:
    tests = run_summary.null_tests(results)
    main = {
        name: rows[0]["model"] for name, rows in run_summary.main_rows(results, "metrics").items()
    }
    if failed := [name for name, model in main.items() if tests.get((name, model), 0) > NULL_PASS]:
        section.finding(
            f"For {count(len(failed), 'species')}, these records cannot tell the "
            "layers' effect from geography, so their predictors and scenarios are not findings: "
            f"{series(failed, 5)}.",
            caution=True,
        )
    unmade = results.rows("notes", code=Code.NO_NULL_TEST)
    if names := dict.fromkeys(row["species"] for row in unmade):
        section.finding(
            f"The null test could not be made for {count(len(names), 'species')}: "
            f"{series(names, 5)}. The accounts say why.",
            caution=True,
        )


def _novelty(section: Section, results: Results) -> None:
    if worst := run_summary.most_novel(results.rows("areas")):
        section.finding(
            f"Up to {percent(run_summary.novel_share(worst))} of the map has conditions outside "
            f"those that the models were fitted on ({worst['scenario']}). "
            "They extrapolate there; see the novelty maps.",
            caution=True,
        )


def _gaps(section: Section, results: Results, scores: Scores) -> None:
    failures = results.rows("notes", level="failure")
    failed = dict.fromkeys(row["species"] for row in failures if row["species"])
    if untested := [name for name in results.species if name not in scores and name not in failed]:
        section.finding(
            f"There is no held-out score for {count(len(untested), 'species')}, whose "
            f"predictions are therefore untested: {series(untested, 5)}.",
            caution=True,
        )
    if failed:
        section.finding(
            f"A model failed for {count(len(failed), 'species')}: {series(failed, 5)}. "
            "The accounts say why.",
            caution=True,
        )
