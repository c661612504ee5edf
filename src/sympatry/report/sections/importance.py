"""Which predictors matter: importance, effects and the jackknife."""

from functools import partial

import pandas as pd

from sympatry.report import figures
from sympatry.report.phrasing import label
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Importance"
TABLES = ("importance", "effects")
ORDER = 30
_EFFECT_COLUMNS = {
    **{name: name.capitalize() for name in ("model", "occasion", "term")},
    "mean": "Estimate",
    "sd": "SD",
    "lower": "2.5%",
    "upper": "97.5%",
}


def write_species(section: Section, results: Results) -> None:
    if "importance" in results.tables:
        caption = "Permutation importance is the loss of fit when a predictor is shuffled."
        if results.rows("importance", measure="contribution"):
            caption += " Contribution is its Shapley share of MaxEnt's training gain."
        section.figure("importance", partial(figures.importance, results), caption)
        with section.folded("Jackknife"):
            section.figure(
                "jackknife",
                partial(figures.importance, results, measures=("gain_alone", "gain_without")),
                "A high gain alone marks a useful predictor; a low gain without it, one that "
                "no other can replace.",
            )
    if "effects" in results.tables:
        caption = "Effects on the link scale, with 95% intervals. One that spans zero is unclear."
        if len(results.distinct("effects", "term")) > figures.MOST_EFFECTS:
            caption += f" The {figures.MOST_EFFECTS} clearest are drawn."
        if results.rows("settings", setting="curves", value="True"):
            caption += (
                " A predictor's own term is only its slope at the presences' mean. Bends are "
                "listed only if they are clear, so read the shape from the response curves."
            )
        section.figure("effects", partial(figures.effects, results), caption)
        with section.folded("Effects in the predictors' own units"):
            rows = results.rows("effects")
            for row in rows:
                row["occasion"] = label(row["occasion"]) if pd.notna(row.get("occasion")) else ""
            section.table(rows, columns=_EFFECT_COLUMNS)
