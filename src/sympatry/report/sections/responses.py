"""Response curves."""

from functools import partial

from sympatry.report import claims, figures, run_summary
from sympatry.report.illustration import Detail
from sympatry.report.preferences import preferences
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Responses"
TABLES = ("response_curves",)
ORDER = 25
_MOST = {Detail.BRIEF: 3, Detail.USUAL: 12}  # twelve panels fill a printed page


def write_species(section: Section, results: Results) -> None:
    curves = results.tables["response_curves"]
    # A chain's levels have their own predictors, and each its own figure under Levels.
    aside = curves["model"].isin(results.distinct("levels", "model"))
    if aside.any():
        (main,) = run_summary.main_rows(results, "response_curves").values()
        curves = curves[~aside | (curves["model"] == main[0]["model"])]
    most = _MOST.get(section.detail, figures.MOST_PREDICTORS)
    caption = (
        f"{results.quantity} along each predictor, with the others as they are at the presences; "
        f"the most important come first. {figures.curve_legend(curves)}These are associations, and "
        "correlated predictors can stand in for each other."
    )
    if curves["predictor"].nunique() > most:
        caption += f" Only the first {most} are drawn."
    _describe_if_no_finding(section, results)
    draw = partial(figures.response_curves, results, models=set(curves["model"]), most=most)
    section.figure("response-curves", draw, caption, least=Detail.BRIEF)


def _describe_if_no_finding(section: Section, results: Results) -> None:
    """The finding states preferences only on good evidence. The curves can be described anyway."""
    for species, rows in run_summary.main_rows(
        results, "importance", measure="permutation"
    ).items():
        model = rows[0]["model"]
        liked = preferences(results, model, claims.leading(rows))
        if liked and (species, model) in run_summary.unfounded(results):
            section.text(
                f"The model is highest at places with {liked}. That may be geography alone."
            )
