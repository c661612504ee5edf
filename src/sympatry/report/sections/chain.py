"""The levels of a chain: how the approaches compare, what contributes, and what interacts."""

import math
from functools import partial

from sympatry.plot import charts, responses
from sympatry.plot.maps import maps
from sympatry.plot.style import Figure
from sympatry.report import figures, methods, run_summary
from sympatry.report.levels import LIMITING_LEVEL
from sympatry.report.maps import views
from sympatry.report.phrasing import number, series, term
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown
from sympatry.report.sections.scales import MOST_PANELS, leading_predictors, length, omission

TITLE = "Levels"
TABLES = ("levels",)
ORDER = 12

APPROACHES = {"sequential": "sequential", "single": "single-level", "post-hoc": "post-hoc"}


def write(section: Section, results: Results) -> None:
    rows = results.rows("levels")
    for entry, levels in chains(results).items():
        asked = (results.run.get("models") or {}).get(entry, {}).get("levels", {})
        for level, own in levels.items():
            section.method(_level_method(results, own, asked.get(level, {})))
    text = "Each upper map was brought down bilinearly."
    if len({row["approach"] for row in rows}) == len(APPROACHES):
        text += (
            " Each lower level was compared, on the same folds, with a single-level model and with "
            "the post-hoc product of single-level maps."
        )
    if run_summary.validation(results) != "none" and all(
        row["protocol"] == "nested" for row in rows
    ):
        text += " A held-out fold was withheld from every level."
    section.method(text)
    if "limiting" in results.distinct("maps", "kind"):
        section.method("Limiting predictors were mapped by substitution [elith2010].")


def _level_method(results: Results, rows: list[Row], asked: Row) -> str:
    """`rows` are the level's, for every species and approach."""
    first, fitted = rows[0], {row["model"] for row in rows}
    sizes = " to ".join(dict.fromkeys(f"{f(row['records'] for row in rows):,}" for f in (min, max)))
    text = f"The {first['level']} level, in {length(first['cell_km'])} cells"
    text += f" under the {first['under']} level" * _has_upper(first)
    text += f", used {sizes} records"
    if steps := methods.filtering(asked, results):
        text += f" ({series(steps)})"
    offered = [row for table in ("level_contributions", "screening") for row in results.rows(table)]
    names = dict.fromkeys(row["predictor"] for row in offered if row["model"] in fitted)
    if names:
        text += f" and the predictors {series(map(results.names.in_text, names), 40)}"
    if radii := [length(km) for km in asked.get("radii_km", ()) if km]:
        text += f", with radii of {series(radii, 12)} on trial"
    return text + "."


def write_species(section: Section, results: Results) -> None:
    found = chains(results)
    for entry, levels in found.items():
        _performance(section, results, entry, [row for rows in levels.values() for row in rows])
        _maps(section, results, entry, [approaches[0] for approaches in levels.values()])
        for level, approaches in levels.items():
            prefix = f"{entry}: " * (len(found) > 1)
            section.heading(f"{prefix}{term(level)}, in {length(approaches[0]['cell_km'])} cells")
            _level(section, results, f"{entry}-{level}", approaches)


def chains(results: Results) -> dict[str, dict[str, list[Row]]]:
    """The rows of the `levels` table by chain and level, one for each approach."""
    found: dict[str, dict[str, list[Row]]] = {}
    for row in results.rows("levels"):
        levels = found.setdefault(results.entry_of(row["model"]), {})
        levels.setdefault(row["level"], []).append(row)
    return found


def score_name(results: Results, level: Row) -> str:
    metric = term(run_summary.main_metric(results))
    paper = level["protocol"] == "paper"
    return f"{metric} by the paper's protocol" if paper else f"held-out {metric}"


def _performance(section: Section, results: Results, entry: str, rows: list[Row]) -> None:
    metric = run_summary.main_metric(results)
    text = (
        "A sequential model has the map of the level above it as a predictor. A single-level "
        "model lacks it, and the post-hoc map multiplies the single-level maps. Compare them "
        "within a level only: levels differ in their records and extent."
    )
    if rows[0]["protocol"] == "paper":
        text += (
            " These are the scores of the paper's protocol, in which the test folds help to choose "
            "scales, predictors and settings and to fit the upper levels. They flatter the models."
        )
    section.text(text)
    score = term(score_name(results, rows[0]))
    section.table(
        [_performance_row(results, row, metric) for row in rows],
        "True presences and absences are the shares of training records inside the range (cut at "
        "maxSSS), and of other places outside it; p is the binomial test of the first.",
        {
            "level": "Level",
            "approach": "Approach",
            "records": "Records",
            "settings": "Features, penalty",
            "score": score,
            "aicc": "AICc",
            "presence": "True presences",
            "absence": "True absences",
            "p": "p",
            "area": "Suitable area",
        },
    )
    folds = [
        {**fold, "level": row["level"], "approach": APPROACHES[row["approach"]]}
        for row in rows
        for fold in results.rows("fold_metrics", model=row["model"], metric=metric)
    ]
    if folds:
        figure = partial(
            charts.intervals,
            folds,
            "level",
            "value",
            by="approach",
            order=[*APPROACHES.values()],
            x_label=score,
        )
        section.figure(f"{entry}-levels", figure, "A marker for each fold.")


def _maps(section: Section, results: Results, entry: str, levels: list[Row]) -> None:
    if len(levels) < 2:
        return
    level_of = {row["model"]: row["level"] for row in levels}
    present = [row for row in results.rows("maps", scenario="present") if row["model"] in level_of]

    def draw(source: str, kind: str) -> Figure:
        rows = [row for row in present if row["kind"] == source]
        drawn = [v for v in views(results, rows, section.map_side) if v.names["kind"] == kind]
        return maps([view.panel(term(level_of[view.names["model"]]), False) for view in drawn])

    caption = "Suitability today at each level. Outlines show where the finer levels lie."
    section.figure(f"{entry}-level-maps", partial(draw, "suitability", "suitability"), caption)
    caption = (
        "Which level limits where. A place that is unsuitable at a level has the colour of the "
        "broadest level at which it is unsuitable too."
    )
    section.figure(f"{entry}-limiting-levels", partial(draw, "range", LIMITING_LEVEL), caption)


def _performance_row(results: Results, row: Row, metric: str) -> Row:
    model = row["model"]
    scores = {own["metric"]: own for own in results.rows("metrics", model=model)}
    settings = {own["setting"]: own["value"] for own in results.rows("settings", model=model)}
    shown = {**row, "approach": APPROACHES[row["approach"]] if _has_upper(row) else "top level"}
    if "features" in settings:
        shown["settings"] = f"{settings['features'].upper()}, {float(settings['regularization']):g}"
    if metric in scores:
        value, sd = scores[metric]["value"], scores[metric].get("sd", math.nan)
        shown["score"] = Shown(f"{value:.3f}" + f" ± {sd:.2f}" * math.isfinite(sd), value)
    shown["aicc"] = scores.get("aicc", {}).get("value")
    if math.isfinite(p := row.get("training_binomial_p", math.nan)):
        shown["p"] = Shown("< 0.001" if p < 0.001 else number(p), p)
        for side in ("presence", "absence"):
            shown[side] = Shown.share(row[f"training_true_{side}"])
    for area in results.rows("areas", model=model, scenario="present", threshold=results.threshold):
        if area["total_km2"] > 0:
            shown["area"] = Shown.share(area["range_km2"] / area["total_km2"])
    return shown


def _level(section: Section, results: Results, name: str, approaches: list[Row]) -> None:
    labels = {row["model"]: APPROACHES[row["approach"]] for row in approaches}
    _contributions(section, results, approaches)
    curves = [
        {**row, "approach": label}
        for model, label in labels.items()
        for row in results.rows("response_curves", model=model)
    ]
    predictors = dict.fromkeys(row["predictor"] for row in curves)
    shown = leading_predictors(results, approaches[0]["model"], predictors)
    with section.folded("Response curves"):
        if curves:
            draw = partial(
                responses.response_curves,
                [row for row in curves if row["predictor"] in shown],
                by="approach",
                order=[*APPROACHES.values()],
                names={predictor: results.names.with_units(predictor) for predictor in shown},
            )
            caption = figures.curve_legend(results.tables["response_curves"])
            if len(labels) > 1:
                caption += (
                    "Where approaches differ, the upper map accounts for part of the pattern."
                )
            section.figure(f"{name}-responses", draw, caption + omission(predictors))
    with section.folded("Interactions"):
        _interactions(section, results, name, approaches[0])


def _contributions(section: Section, results: Results, approaches: list[Row]) -> None:
    lines: dict[str, Row] = {}
    columns = {"predictor": "Predictor"}
    measures = set()
    for row in approaches:
        approach, twins = row["approach"], len(approaches) > 1
        own = results.rows("level_contributions", model=row["model"])
        for share in sorted(own, key=lambda share: -share["percent"]):
            line = lines.setdefault(share["predictor"], {"predictor": share["predictor"]})
            measures.add(share["measure"])
            if math.isfinite(radius := share["radius_km"]):
                line[f"{approach} radius"] = Shown(length(radius) if radius else "cell", radius)
            for key in ("percent", "rescaled_percent"):
                if math.isfinite(share[key]):
                    line[f"{approach} {key}"] = Shown(f"{share[key]:.1f}", share[key])
        for dropped in results.rows("screening", model=row["model"]):
            line = lines.setdefault(dropped["predictor"], {"predictor": dropped["predictor"]})
            line[f"{approach} percent"] = Shown("screened out", -1)
        label = f"{APPROACHES[approach].capitalize()}: " * twins
        columns[f"{approach} radius"] = f"{label}radius".capitalize()
        columns[f"{approach} percent"] = f"{label}%" if twins else "Contribution, %"
        if approach == "sequential" and _has_upper(row):
            columns[f"{approach} rescaled_percent"] = "% without the upper map"
    caption = "Shares of the training gain."
    if "permutation" in measures:
        caption = "Permutation importance."
    named = [line | {"predictor": results.names.full(name)} for name, line in lines.items()]
    section.table(named, caption, columns)


def _interactions(section: Section, results: Results, name: str, level: Row) -> None:
    fitted = results.rows("interactions", model=level["model"])
    strength = {(row["predictor"], row["given"]): row["strength"] for row in fitted}
    curves = results.rows("interaction_curves", model=level["model"])
    for given in dict.fromkeys(row["given"] for row in curves):
        own = [row for row in curves if row["given"] == given]
        held, titles = results.names.in_sentence(given), dict[str, str]()
        for row in own:
            found = strength.get((row["predictor"], given))
            titles[row["predictor"]] = f"Strength {found:.2f}" if found else "No interaction"
            row["held"] = f"{held} {row['given_level']} ({number(row['given_value'])})"
        shown = list(titles)[:MOST_PANELS]
        figure = partial(
            responses.response_curves, [row for row in own if row["predictor"] in shown],
            by="held", titles=titles, names={n: results.names.with_units(n) for n in shown},
        )  # fmt: skip
        section.figure(
            f"{name}-by-{given}",
            figure,
            f"Responses where {held} is low, middling and high among the presences. Strength is "
            "the size of the fitted interaction on the link scale. With none, the curves differ "
            "only by a shift on that scale.",
        )
    columns = {"predictor": "Predictor", "given": "With", "strength": "Strength"}
    section.table(fitted, "Fitted interactions.", columns, most=10)


def _has_upper(row: Row) -> bool:
    return isinstance(row["under"], str) and bool(row["under"])
