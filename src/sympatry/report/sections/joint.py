"""A joint model's associations: who occurs with whom, beyond habitat and space."""

from functools import partial

import numpy as np
import pandas as pd

from sympatry.plot import charts
from sympatry.plot.style import Figure
from sympatry.report.odmap import DEPENDENCE, IN_WORKFLOW
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Associations between species"
TABLES = ("associations",)
_MOST_DRAWN = 40
_COLUMNS = {
    "species": "Species",
    "other": "Other species",
    "correlation": "Correlation",
    "lower": "Lower 95%",
    "upper": "Upper 95%",
}


def write(section: Section, results: Results) -> None:
    field = ""
    if results.rows("settings", setting="field", value="True"):
        field = ", a spatial field"
        section.odmap(DEPENDENCE, "Spatial autocorrelation", IN_WORKFLOW)
    section.method(
        f"In the joint model, each species had its own curves{field} and a smooth surface over the "
        "predictors, under a prior learnt from all the species, and loaded on factors that the "
        "species share. Associations are residual correlations on a latent normal scale, with "
        "empirical Bayes intervals."
    )
    for model, pairs in results.tables["associations"].groupby("model", sort=False):
        clear = pairs[(pairs["lower"] > 0) | (pairs["upper"] < 0)]
        together = int((clear["correlation"] > 0).sum())
        if not len(clear):
            section.text(
                f"In the model “{model}”, none of the {len(pairs):,} pairs of species clearly "
                "occurs together more or less often than its conditions and places explain."
            )
            continue
        section.text(
            f"In the model “{model}”, {together:,} of the {len(pairs):,} pairs of species occur "
            f"together more often than their conditions and places explain, and "
            f"{len(clear) - together:,} less often. That can be an interaction, or a condition "
            "that was not measured."
        )
        section.figure(
            f"associations-{model}",
            partial(_matrix, pairs),
            f"Residual correlations among the species with the strongest ones, {_MOST_DRAWN} at "
            "most. A dot marks a pair whose 95% interval excludes zero.",
        )
        strongest = clear.sort_values("correlation", key=np.abs, ascending=False)
        with section.folded("The strongest associations"):
            section.table(strongest, "Pairs whose interval excludes zero.", _COLUMNS)


def _matrix(pairs: pd.DataFrame) -> Figure:
    """Both halves of the matrix, in an order that puts species that go together side by side."""
    half = pairs.assign(clear=(pairs["lower"] > 0) | (pairs["upper"] < 0))
    cells = pd.concat([half, half.rename(columns={"species": "other", "other": "species"})])
    whole = cells.pivot(index="species", columns="other", values="correlation").fillna(0)
    names = (whole**2).sum().nlargest(_MOST_DRAWN).index
    leading = np.linalg.eigh(whole.loc[names, names])[1][:, -1]
    names = names[np.argsort(leading * np.sign(leading.sum() or 1))]
    every = pd.MultiIndex.from_product([names, names], names=["species", "other"])
    ordered = cells.set_index(["species", "other"]).reindex(every).reset_index()
    return charts.heatmap(
        ordered.astype({"clear": float}),
        "other",
        "species",
        "correlation",
        x_label="",
        y_label="",
        label="Residual correlation",
        limits=(-1, 1),
        marked="clear",
    )
