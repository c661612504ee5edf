"""Each predictor's scale profile: which radius was chosen, and how sure the choice is."""

from collections.abc import Collection
from functools import partial

from sympatry.plot import charts
from sympatry.report.phrasing import series
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Scales"
TABLES = ("scale_profiles",)
ORDER = 14

_FLOOR = -12.0  # deeper than this, a radius is ruled out, and by how much is of no interest
_PLAUSIBLE = -1.92
MOST_PANELS = 12
_SEARCHES = {
    "joint": "jointly, by the likelihood of an additive model of all the predictors",
    "univariate": "one predictor at a time, by MaxEnt's training gain [bellamy2020]",
}


def write(section: Section, results: Results) -> None:
    ways = [_SEARCHES[search] for search in results.distinct("scale_profiles", "search")]
    section.method(f"The radii of focal predictors were chosen {' or '.join(ways)}.")


def write_species(section: Section, results: Results) -> None:
    profiles: dict[str, dict[str, list[Row]]] = {}
    for row in results.rows("scale_profiles"):
        profiles.setdefault(row["model"], {}).setdefault(row["predictor"], []).append(row)
    twins = {row["model"] for row in results.rows("levels", approach="single")}
    section.text(
        "Each panel shows how well a predictor fits at each radius, against its best one. Radii "
        "above the dotted line cannot be told from the best. A flat profile means that the records "
        "do not settle the scale, often because the predictor matters little. Clustered records "
        "make a choice look surer than it is."
    )
    for model, predictors in profiles.items():
        if open_ones := {name: rows for name, rows in predictors.items() if len(rows) > 1}:
            if model in twins:
                with section.folded(model):
                    _profiles(section, model, open_ones)
            else:
                section.heading(model)
                _profiles(section, model, open_ones)


def _profiles(section: Section, model: str, predictors: dict[str, list[Row]]) -> None:
    summary, points = [], []
    shown = leading_predictors(section.results, model, predictors)
    for name, rows in predictors.items():
        (best,) = (row for row in rows if row["chosen"])
        others = [_radius(row) for row in rows if row["plausible"] and not row["chosen"]]
        at_end = best is rows[-1] and not others
        summary.append(
            {
                "Predictor": section.results.names.full(name),
                "Radius": Shown(_radius(best), best["radius_km"]),
                "Support": Shown.share(best["support"]),
                "Also plausible": series(others) or "none" + ", but try larger radii" * at_end,
            }
        )
        points += [
            {
                "panel": f"{section.results.names.full(name)}: {_radius(best)}",
                "radius": f"{row['radius_km']:g}",
                "fit": max(row["log_likelihood"], _FLOOR),
            }
            for row in rows
            if name in shown
        ]
    figure = partial(charts.lines,
        points, "radius", "fit", panels="panel", x_label="Radius, km", y_label="Log-likelihood",
        y_limits=(_FLOOR - 0.8, 0.8), reference=_PLAUSIBLE,
    )  # fmt: skip
    caption = f"The scale stops at −{-_FLOOR:g}.{omission(predictors)}"
    section.figure(f"{model}-scales", figure, caption)
    section.table(summary, "Support is the chosen radius's share of the likelihood.")


def leading_predictors(results: Results, model: str, names: Collection[str]) -> list[str]:
    """Those that matter most to a model, which get a panel each."""
    rows = results.rows("importance", model=model, measure="permutation")
    weight = {row["predictor"]: row["value"] for row in rows}
    return sorted(names, key=lambda name: -weight.get(name, 0))[:MOST_PANELS]


def omission(names: Collection[str]) -> str:
    """For the caption of a figure of the `leading_predictors`."""
    return f" Only the {MOST_PANELS} most important are drawn." if len(names) > MOST_PANELS else ""


def length(km: float) -> str:
    return f"{1000 * km:.3g} m" if km < 1 else f"{km:,.4g} km"


def _radius(row: Row) -> str:
    return length(row["radius_km"]) if row["radius_km"] else "the cell"
