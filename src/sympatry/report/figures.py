"""The report's standard figures, each callable alone. Give `species` if the run has several.

Each gives a Matplotlib figure, or draws on the axes given as `ax`.

>>> figures.response_curves(Results.read("results"), "Myotis nattereri").save("curves.pdf")
... # doctest: +SKIP
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from sympatry.core.errors import InputError, require_choice
from sympatry.plot import charts, responses, subjects
from sympatry.plot.maps import maps
from sympatry.plot.style import Figure, Target
from sympatry.report import run_summary
from sympatry.report.maps import View, views
from sympatry.report.phrasing import label, term
from sympatry.report.results import Results, Row

MOST_PREDICTORS = 24
MOST_CORRELATED = MOST_EFFECTS = 40
MOST_SERIES = 4  # side by side in a row of a chart
_MOST_CHANGE_PANELS = 12
_MOST_BARS_A_ROW = 3
_MOST_SCENARIOS = 4
_YEAR = "Year of survey"
_DISPERSAL = {"full": "free to move", "limited": "within reach", "none": "unable to move"}
_MEASURES = {
    "permutation": "Permutation importance, %",
    "contribution": "Contribution to the gain, %",
    "gain_alone": "Gain with it alone",
    "gain_without": "Gain without it",
}


def _rows(results: Results, species: str | None, table: str, **equal: object) -> list[Row]:
    return _study_rows(results.of(species), table, **equal)


def _study_rows(results: Results, table: str, **equal: object) -> list[Row]:
    if not (rows := results.rows(table, **equal)):
        raise InputError(f"There is nothing to draw: the table {table!r} has no such rows.")
    return rows


def _leading_predictors(
    results: Results, rows: list[Row], most: int = MOST_PREDICTORS
) -> list[Row]:
    """The rows of the most important predictors, in order of importance."""
    weight: dict[str, float] = {}
    for row in results.rows("importance", measure="permutation"):
        weight[row["predictor"]] = weight.get(row["predictor"], 0) + np.nan_to_num(row["value"])
    names = sorted(dict.fromkeys(r["predictor"] for r in rows), key=lambda n: -weight.get(n, 0))
    rank = {name: i for i, name in enumerate(names[:most])}
    return sorted((r for r in rows if r["predictor"] in rank), key=lambda r: rank[r["predictor"]])


def _maps_of(results: Results, model: str | None) -> list[Row]:
    rows = _rows(results, None, "maps")
    model = rows[0]["model"] if model is None else model
    require_choice("model", model, dict.fromkeys(row["model"] for row in rows))
    return [row for row in rows if row["model"] == model]


def distribution_map(
    results: Results,
    species: str | None = None,
    kind: str = "suitability",
    scenario: str = "present",
    model: str | None = None,
    side: int = 2000,
    *,
    ax: Target = None,
) -> Figure:
    """One map, read at no more than `side` cells each way. By default, the first model's."""
    results = results.of(species)
    rows = _maps_of(results, model)
    require_choice("scenario", scenario, dict.fromkeys(row["scenario"] for row in rows))
    # Some kinds are worked out from the ranges, those of a chain's other levels among them.
    sources = [row for row in rows if row["kind"] == kind] or results.rows("maps", kind="range")
    drawn = {
        view.names["kind"]: view
        for view in views(results, sources, side)
        if (view.names["model"], view.names["scenario"]) == (rows[0]["model"], scenario)
    }
    stored = [row["kind"] for row in rows if row["scenario"] == scenario]
    require_choice("kind of map", kind, dict.fromkeys([*stored, *drawn]))
    return maps([drawn[kind].panel()], ax=ax)


def scenario_maps(
    results: Results,
    species: str | None = None,
    scenarios: Sequence[str] | None = None,
    model: str | None = None,
    side: int = 2000,
    *,
    ax: Target = None,
) -> Figure:
    """The present, some scenarios (by default the first four), and the change under each."""
    results = results.of(species)
    rows = [row for row in _maps_of(results, model) if row["kind"] in ("suitability", "range")]
    known = list(dict.fromkeys(row["scenario"] for row in rows if row["scenario"] != "present"))
    chosen = [scenarios] if isinstance(scenarios, str) else scenarios or known[:_MOST_SCENARIOS]
    for scenario in chosen:
        require_choice("scenario", scenario, known)
    rows = [row for name in ("present", *chosen) for row in rows if row["scenario"] == name]
    drawn: dict[str, list[View]] = {"suitability": [], "range": [], "change": []}
    for view in views(results, rows, side):
        drawn[view.names["kind"]].append(view)
    dates, ranges, changes = (
        [view.panel(_titled(view.names["scenario"])) for view in own] for own in drawn.values()
    )
    return subjects.scenario_maps(dates, next(iter(ranges), None), changes, ax)


def _titled(scenario: str) -> str:
    return "Present" if scenario == "present" else scenario


def fold_scores(results: Results, species: str | None = None, *, ax: Target = None) -> Figure:
    """Each held-out fold's AUC (or, for amounts, correlation)."""
    metric = run_summary.main_metric(results)
    rows = _rows(results, species, "fold_metrics", metric=metric)
    chance = run_summary.CHANCE[metric]
    lowest = min(chance, *(row["value"] for row in rows))
    return charts.intervals(
        rows, "model", "value", x_label=f"{term(metric)} of each held-out fold",
        x_limits=(lowest - 0.05, 1.01), reference=chance, ax=ax,
    )  # fmt: skip


def roc(
    results: Results, species: str | None = None, data: str = "held-out", *, ax: Target = None
) -> Figure:
    """ROC curves on the "held-out" or the "training" data."""
    others = "background" if results.run.get("response") == "presence" else "absences"
    return charts.lines(
        [
            {**row, "data": f"ROC on {data} data"}
            for row in _rows(results, species, "roc", data=data)
        ],
        "false_positive_rate",
        "true_positive_rate",
        by="model",
        order=run_summary.model_names(results),
        panels="data",
        x_label=f"Share of {others} included",
        y_label="Share of presences included",
        y_limits=(0, 1),
        reference="diagonal",
        ax=ax,
    )


def response_curves(
    results: Results,
    species: str | None = None,
    *,
    models: Collection[str] | None = None,
    most: int = MOST_PREDICTORS,
    ax: Target = None,
) -> Figure:
    """The prediction along the `most` important predictors, the most important first."""
    results = results.of(species)
    rows = _rows(results, None, "response_curves")
    rows = [row for row in rows if models is None or row["model"] in models]
    rows = _leading_predictors(results, rows, most)
    return responses.response_curves(
        rows,
        names={row["predictor"]: results.names.with_units(row["predictor"]) for row in rows},
        by="model",
        order=[
            name for name in run_summary.model_names(results) if models is None or name in models
        ],
        y_label=results.quantity,
        ax=ax,
    )


def curve_legend(curves: pd.DataFrame) -> str:
    """Sentences for a caption, on the bands and marks that these response curves have."""
    meanings = {
        "lower": "Bands are 95% intervals, from the refits without each fold. ",
        "records": "Marks along the foot show where the species was recorded. ",
    }
    return "".join(text for at, text in meanings.items() if at in curves and curves[at].any())


def importance(
    results: Results,
    species: str | None = None,
    measures: tuple[str, ...] = ("permutation", "contribution"),
    *,
    ax: Target = None,
) -> Figure:
    """Bars of these measures: a panel for each or, with many models, for each model."""
    rows = _leading_predictors(results.of(species), _rows(results, species, "importance"))
    rows = [
        row
        | {
            "measure": _MEASURES.get(measure, term(measure)),
            "predictor": results.names.full(row["predictor"]),
        }
        for measure in measures
        for row in rows
        if row["measure"] == measure
    ]
    if len({row["model"] for row in rows}) > _MOST_BARS_A_ROW:
        models = results.distinct("importance", "model")
        rows.sort(key=lambda row: models.index(row["model"]))
        return charts.bars(
            rows, "predictor", "value", by="measure", panels="model", x_label="", ax=ax
        )
    order = run_summary.model_names(results)
    return charts.bars(
        rows, "predictor", "value", by="model", order=order, panels="measure", x_label="", ax=ax
    )


def effects(results: Results, species: str | None = None, *, ax: Target = None) -> Figure:
    """The clearest effects per sd of each term, with 95% intervals; no intercept or detection."""
    rows = [
        {**row, **{name: row[name] * row.get("scale", 1) for name in ("mean", "lower", "upper")}}
        for row in _rows(results, species, "effects")
        if not re.fullmatch(r"(.+\.)?(intercept|detection\..+)", row["term"])
    ]
    clearest = sorted(rows, key=lambda row: -abs(row["mean"]) / (row["upper"] - row["lower"] or 1))
    shown = list(dict.fromkeys(row["term"] for row in clearest))[:MOST_EFFECTS]
    rows = [
        row | {"term": results.names.full(row["term"].removeprefix("occupancy."))}
        for row in rows
        if row["term"] in shown
    ]
    # Many occasions share their model's line.
    if len(results.distinct("effects", "occasion")) <= MOST_SERIES:
        for row in rows:
            row["model"] += f", {label(row['occasion'])}" if pd.notna(row.get("occasion")) else ""
    return charts.intervals(
        rows, "term", "mean", "lower", "upper", by="model", order=run_summary.model_names(results),
        x_label="Effect of one standard deviation", reference=0, ax=ax,
    )  # fmt: skip


def range_change(results: Results, species: str | None = None, *, ax: Target = None) -> Figure:
    """Percent change in range under each threshold, with and without dispersal.

    With many scenarios and models, each has a row, under the threshold that draws the range.
    """
    scenarios = results.distinct("range_change", "scenario")
    rows = _rows(results, species, "range_change")
    rows.sort(key=lambda row: scenarios.index(row["scenario"]))
    is_crowded = len({(row["scenario"], row["model"]) for row in rows}) > _MOST_CHANGE_PANELS
    if is_crowded:
        rows = [row for row in rows if row["threshold"] == results.threshold] or rows
    for row in rows:
        threshold = term(row["threshold"])
        row["label"], row["panel"] = (
            (row["scenario"], f"{row['model']} · {threshold}")
            if is_crowded
            else (threshold, f"{row['scenario']} · {row['model']}")
        )
        row["dispersal"] = _DISPERSAL.get(row["dispersal"], row["dispersal"])
    chart: Callable[..., Figure] = charts.bars
    if "change_lower" in rows[0]:
        chart = partial(charts.intervals, lower="change_lower", upper="change_upper", reference=0)
    return chart(
        rows, "label", "change_percent", by="dispersal", panels="panel",
        x_label="Change in range, %", ax=ax,
    )  # fmt: skip


def tuning(results: Results, species: str | None = None, *, ax: Target = None) -> Figure:
    """MaxEnt's score under each setting that was tried, with a dot on the chosen one."""
    rows = [
        row for row in _rows(results, species, "tuning") if isinstance(row.get("features"), str)
    ]
    score = " or ".join(run_summary.tuned_by(rows))
    return charts.heatmap(
        rows, "regularization", "features", "score", panels="model", marked="chosen",
        x_label="Regularization multiplier", y_label="Feature classes", label=score,
        shared=False, ax=ax,
    )  # fmt: skip


def species_scores(results: Results, *, ax: Target = None) -> Figure:
    """How the held-out scores of each model are spread over all the species."""
    metric = run_summary.main_metric(results)
    chance = run_summary.CHANCE[metric]
    rows = results.rows("metrics", metric=metric)
    lowest = np.nanmin([chance - 0.1, *(row["value"] for row in rows)])
    edges = np.arange(math.floor(lowest * 20), 21) / 20
    return charts.histogram(
        rows, "value", edges.tolist(), panels="model",
        x_label=f"Held-out {term(metric)}", y_label="Species", reference=chance, ax=ax,
    )  # fmt: skip


def correlations(results: Results, *, ax: Target = None) -> Figure:
    """The correlation of each pair of numeric predictors, as the lower half of a matrix."""
    names = results.distinct("predictor_correlations", "predictor")
    found = {
        (r["predictor"], r["other"]): r for r in _study_rows(results, "predictor_correlations")
    }
    rows = [
        found[name, other] | {"predictor": results.names.with_layer(name)}
        for i, name in enumerate(names)
        for other in names[:i]
    ]
    return charts.heatmap(
        rows, "other", "predictor", "correlation", x_label="", y_label="",
        limits=(-1, 1), printed=True, ax=ax,
    )  # fmt: skip


def prevalence(results: Results, *, ax: Target = None) -> Figure:
    """The share of the sites at which each species was found, on each occasion."""
    rows = [
        row | {"percent": 100 * row["prevalence"]}
        for row in _study_rows(results, "prevalence")
        if row["species"] in results.species
    ]
    title = "Sites with the species, %"
    if len(results.distinct("prevalence", "occasion")) > MOST_SERIES:
        return charts.lines(
            rows, "occasion", "percent", by="species", x_label=_YEAR, y_label=title, ax=ax
        )
    return charts.bars(rows, "species", "percent", by="occasion", x_label=title, ax=ax)


def predictors_by_occasion(results: Results, *, ax: Target = None) -> Figure:
    """The median and the quartiles of each numeric predictor at each occasion's sites."""
    shown = results.distinct("predictor_occasions", "predictor")[:MOST_PREDICTORS]
    rows = [
        row
        | {
            "predictor": results.names.with_units(row["predictor"]),
            "occasion": label(row["occasion"]),
        }
        for row in _study_rows(results, "predictor_occasions")
        if row["predictor"] in shown and row["lower_quartile"] < row["upper_quartile"]
    ]
    return charts.lines(
        rows, "occasion", "median", lower="lower_quartile", upper="upper_quartile",
        panels="predictor", x_label=_YEAR, y_label="", shared=False, ax=ax,
    )  # fmt: skip
