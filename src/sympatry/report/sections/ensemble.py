"""An ensemble's members and their weights."""

from functools import partial

from sympatry.plot import charts
from sympatry.report import run_summary
from sympatry.report.odmap import DEPENDENCE, IN_WORKFLOW
from sympatry.report.phrasing import series
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Ensemble"
TABLES = ("members",)
ORDER = 28
_COLUMNS = {"model": "Model", "member": "Member", "weight": "Weight", "inner_auc": "Inner AUC"}
_DEFAULT_MEMBERS = {
    "maxent": "MaxEnt",
    "glm": "a generalised linear model",
    "additive": "an additive model",
    "community": "an additive model that borrows from the target group",
    "process": "a Gaussian process",
    "forest": "a random forest",
    "boosting": "boosted trees",
}


def write(section: Section, results: Results) -> None:
    members = results.tables["members"]
    for model, own in members.groupby("model", sort=False):
        asked = results.run.get("models", {}).get(results.entry_of(str(model)), {})
        words = {} if any(run_summary.values_of(asked, "members")) else _DEFAULT_MEMBERS
        names = series(words.get(name, name) for name in own["member"].unique())
        text = f"The members of the model “{model}” were {names}"
        if own["inner_auc"].notna().any():
            text += (
                ", weighted by their AUC on spatial blocks within the training data, with "
                "shrinkage toward preset weights"
            )
        section.method(text + ".")
        if words and (spatial := asked.get("spatial", "auto")):
            unless = ", unless places could stand in for a predictor" * (spatial == "auto")
            section.method(f"Some members also learned from where the records lie{unless}.")
            section.odmap(DEPENDENCE, "Spatial autocorrelation", IN_WORKFLOW)
    section.odmap("Algorithms", "Model averaging", "An ensemble was fitted.")
    for element in ("Model averaging", "Model ensembles"):
        section.odmap("Model selection - model averaging - ensembles", element, IN_WORKFLOW)
    if len(run_summary.model_names(results)) == 1:
        spread = "The spread of the ensemble's members."
        section.odmap("Uncertainty quantification", "Algorithmic uncertainty", spread)
    if results.rows("settings", setting="shared_habitat"):
        section.method(
            "The density of the target group's sites was split into a spatial field of effort and "
            "a response to the predictors, and a share of that response was added to each "
            "species' log intensity as habitat that the group shares."
        )


def write_species(section: Section, results: Results) -> None:
    members = results.tables["members"]
    section.figure(
        "members",
        partial(
            charts.bars, members, "member", "weight", by="model", x_label="Weight in the average"
        ),
        "Each member's weight in the average. The disagreement map shows where they differ.",
    )
    with section.folded("Members"):
        section.table(
            members,
            "Inner AUC comes from blocks within the training data and only sets the weights. "
            "It is blank where the weights were given or the records too few.",
            _COLUMNS,
        )
