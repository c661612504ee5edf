"""Held-out scores, with the flattering in-sample ones folded away."""

import math
from functools import partial

from markupsafe import Markup

from sympatry.report import figures, run_summary
from sympatry.report.phrasing import decimals, number, term
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Scores"
TABLES = ("metrics", "criteria", "thresholds")
ORDER = 20
_MOST_MODEL_COLUMNS = 4
_MEANINGS = {
    "auc": "How often a presence outranks another place. Chance is 0.5; 1 is perfect.",
    "tss": "Sensitivity plus specificity, less 1, at the maxSSS threshold. Chance is 0.",
    "delta_auc": "What interactions add to the AUC of the same folds. Below 0 is a loss.",
    "delta_tss": "What interactions add to the TSS of the same folds.",
    "delta_log_loss": "What interactions add to the log loss. Below 0 is a gain.",
    "boyce": "Whether records grow denser as suitability rises. Chance is 0; 1 is best.",
    "cor": "Of the prediction with what was recorded. Chance is 0; 1 is perfect.",
    "brier": "The mean squared error of the probabilities. Lower is better; 0 is perfect.",
    "log_loss": "How surprising the records are under the probabilities. Lower is better.",
    "rmse": "The typical error, in the response's units. Lower is better.",
    "sensitivity": "The share of presences that fall inside the range.",
    "specificity": "The share of other places that fall outside the range.",
    "omission": "The share of presences under the 10th-percentile threshold. Expect 0.1.",
    "binomial_p": "How likely a random range of the same size would catch as many.",
    "null_p": "How often shifted copies of the layers fit as well. 0.05 or less passes.",
    "training_auc": "AUC on the data that the model was fitted to.",
    "training_gain": "How much better than a uniform map the model fits, in log units.",
    "log_marginal_likelihood": "The evidence for the model. Higher is better.",
    "maxsss": "Gives the greatest sum of sensitivity and specificity. Ranges use it by default.",
    "minimum-presence": "Keeps every training presence.",
    "10th-percentile": "Keeps nine in ten training presences.",
    **dict.fromkeys(
        ("aic", "aicc", "bic", "dic", "waic", "lcpo"), "Fit against complexity. Lower is better."
    ),
}


def write_species(section: Section, results: Results) -> None:
    metrics = [row for row in results.rows("metrics") if row["metric"] != "null_p"]
    if held_out := [row for row in metrics if run_summary.is_held_out(row["metric"])]:
        section.text(
            f"These come from {run_summary.held_out_data(results)}. The whole model was refitted "
            "without each fold and scored on it; figures are the mean ± standard deviation over "
            "the folds."
        )
        _by_model(section, held_out, "metric", "Held-out score")
    _by_model(section, results.rows("metrics", metric="null_p"), "metric", "Null test")
    curves = results.distinct("roc", "data")
    if "held-out" in curves:
        caption = "The further above the dotted line of chance, the better."
        section.figure("roc", partial(figures.roc, results), caption)
    if results.rows("fold_metrics", metric=run_summary.main_metric(results)):
        caption = "A wide spread means that the score depends on where the model is tested."
        section.figure("fold-scores", partial(figures.fold_scores, results), caption)
    in_sample = [row for row in metrics if not run_summary.is_held_out(row["metric"])]
    in_sample += [{**row, "metric": row["criterion"]} for row in results.rows("criteria")]
    with section.folded("Fit to the training data, which is no test"):
        caption = "Information criteria compare only models of the same kind, on the same data."
        _by_model(section, in_sample, "metric", "In-sample measure", caption)
        if "training" in curves:
            caption = "In-sample, so it flatters every model, and the most flexible one most."
            section.figure("roc-training", partial(figures.roc, results, data="training"), caption)
    with section.folded("Thresholds"):
        _by_model(section, results.rows("thresholds"), "threshold", "Threshold")


def _by_model(
    section: Section, rows: list[Row], column: str, heading: str, caption: str = ""
) -> None:
    """A row for each measure and a column for each model or, with many models, the reverse."""
    order = {name: i for i, name in enumerate(_MEANINGS)}
    names = sorted(
        dict.fromkeys(row[column] for row in rows), key=lambda n: order.get(n, len(order))
    )
    models = list(dict.fromkeys(row["model"] for row in rows))
    cells = {(row[column], row["model"]): _shown(row[column], row) for row in rows}
    if len(models) > _MOST_MODEL_COLUMNS:
        meanings = [f"{term(name)}: {_MEANINGS[name]}" for name in names if name in _MEANINGS]
        section.table(
            [{None: model} | {n: cells.get((n, model)) for n in names} for model in models],
            " ".join([*meanings, caption]),
            {None: "Model"} | {name: term(name) for name in names},
        )
        return
    named = Markup("{} <small>{}</small>")
    lines = [
        {None: named.format(term(name), _MEANINGS.get(name, ""))}
        | {model: cells.get((name, model)) for model in models}
        for name in names
    ]
    section.table(lines, caption, {None: heading} | {model: model for model in models})


def _shown(name: str, row: Row) -> Shown:
    value, sd = row["value"], row.get("sd", math.nan)
    if name == "binomial_p" and value < 0.001:
        return Shown("<\xa00.001", value)
    if name == "binomial_p" or not math.isfinite(sd):
        return Shown(number(value), value)
    digits = 3 if name.startswith("delta") else 2
    both = (number(v) if abs(value) > 1 else decimals(v, digits) for v in (value, sd))
    return Shown(" ± ".join(both), value)
