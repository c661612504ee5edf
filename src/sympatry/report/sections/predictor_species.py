"""Predictor species: the models, the groups, both networks and the survey list."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from sympatry.core.notes import Code
from sympatry.plot import charts, diagrams
from sympatry.report.claims import signed
from sympatry.report.phrasing import count, decimals, percent, series
from sympatry.report.results import Results
from sympatry.report.section import Section, Shown
from sympatry.report.sections import _predictor_species_figures as figures
from sympatry.report.sections._predictor_species_figures import MODELS

TITLE = "Predictor species"
TABLES = ("predictor_species",)
ORDER = 45

_NOTICEABLE_GAIN = 0.01
_BEST_SITES = 5
_TECHNIQUE = (
    "We sought predictor species, whose presence improves predictions of others through a "
    "Bayesian network of co-responses [thompson2020]."
)
_PROTOCOLS = {
    "nested": "Each split's network was learnt from its training sites alone (the nested protocol)",
    "paper": "One network was learnt from all the sites, test sites too (the paper's protocol)",
}
_EVIDENCE = {
    "observed": "the other species as surveyed at each test site",
    "predicted": "only the other species' eGLM probabilities",
}
_PROPERTIES = {
    "occupancy": "Occupancy (rarity)",
    "eglm_auc": "eGLM AUC",
    "mean_abundance": "Abundance where present",
    "parents": "Incoming edges",
    "topological_importance": "Topological importance",
}


class _Found:
    """The analysis's tables, by the ends of their names, and its settings as text."""

    def __init__(self, results: Results) -> None:
        self.results, self.species = results, results.tables["predictor_species"]
        self.settings = {r["setting"]: r["value"] for r in self["settings"].to_dict("records")}

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.results.tables.get(f"predictor_species_{name}", pd.DataFrame())

    def number(self, setting: str) -> float:
        return float(self.settings[setting])

    def members(self, group: str) -> list[str]:
        return self.species.loc[self.species[f"is_{group}"], "species"].tolist()

    def notes(self, table: str) -> list[str]:
        return self.results.distinct(f"predictor_species_{table}", "text")


def write(section: Section, results: Results) -> None:
    found = _Found(results)
    _findings(section, found)
    _models(section, found)
    _groups(section, found)
    _survey(section, found)
    _networks(section, found)
    _importance(section, found)
    if notes := found.notes("notes"):
        section.heading("Notes")
        section.items(notes)
    with section.folded("Settings"):
        section.table(found["settings"])


def _findings(section: Section, found: _Found) -> None:
    helped, predictors = (
        found.species[found.species["is_co_responsive"]],
        found.members("predictor"),
    )
    if helped.empty:
        section.finding(
            "No species is consistently easier to find through the network, so there "
            "are no predictor species."
        )
    else:
        before, after = helped["eglm_auc"].mean(), (helped["eglm_auc"] + helped["gain"]).mean()
        section.finding(
            f"Knowing what else is present helps to find {series(helped['species'], 6)}: the "
            f"network raises AUC from {before:.2f} to {after:.2f}. "
            + (
                f"The predictor species: {series(predictors)}."
                if predictors
                else "No species predicts enough of them to count as a predictor species."
            )
        )
    gain = found["summary"].groupby("model")["gain"].mean().drop("jsdm")
    sites = count(int(found.number("sites")), "site")
    everyone = f"Over all {count(len(found.species), 'species')} at {sites}"
    if gain[["sglm", "eglm+bn"]].max() < _NOTICEABLE_GAIN:
        section.finding(
            f"{everyone}, neither the network nor the sGLM adds as much as "
            f"{_NOTICEABLE_GAIN} to the AUC of the conditions alone."
        )
    else:
        section.finding(
            f"{everyone}, the network changes AUC by {signed(gain['eglm+bn'])} on average, and "
            f"the same species as terms of a GLM (the sGLM) by {signed(gain['sglm'])}."
        )
    if "joint" in gain:
        auc = found["summary"].groupby("model")["auc"].mean()
        section.finding(
            f"A joint model of all the species scores an AUC of {auc['joint']:.2f}, a change of "
            f"{signed(gain['joint'])} from the conditions alone."
        )
    if len(steps := found["survey"]):
        section.finding(
            f"Recording {series(steps['species'])} is expected to change the targets' AUC by "
            f"{signed(steps['held_out_gain'].iloc[-1])} (standard error "
            f"{steps['standard_error'].iloc[-1]:.3f}). {found.notes('survey_notes')[0]}"
        )
    if found.settings["protocol"] == "paper":
        section.finding(f"{_PROTOCOLS['paper']}, which flatters every gain.", caution=True)
    for note in found.results.rows("predictor_species_notes", code=Code.SITES_LEFT_OUT):
        section.finding(note["text"], caution=True)


def _models(section: Section, found: _Found) -> None:
    summary, settings = found["summary"], found.settings
    shares = series(map(percent, summary["train_fraction"].unique()))
    split = settings.get("split", "random")
    protocol = (
        f"The models were fitted on {shares} of the sites and tested on the rest, in "
        f"{count(int(found.number('splits')), f'{split} split')} each. "
        f"{_PROTOCOLS[settings['protocol']]}, and was given {_EVIDENCE[settings['evidence']]}."
    )
    if split == "spatial":
        protocol += f" A split keeps {settings['blocks']} patches of neighbouring sites together."
    scores = found["auc"]
    if len(joint := scores[scores["model"] == "joint"]):
        tried = int((joint["splits"] + joint["left_out"]).max())
        protocol += f" The joint model was fitted to the first {count(tried, 'split')}."
    section.method(_TECHNIQUE)
    section.method(
        f"Species were linked where the correlation of their presences exceeded "
        f"{found.number('threshold_used'):.2f} in size. {protocol}"
    )
    _odmap(section, found, protocol)
    section.heading("The models")
    curves = ", with curves where the data show them" * (settings.get("curves") == "True")
    section.text(
        f"The eGLM uses the conditions alone{curves}. The sGLM adds a species' parents in the "
        "network as terms. eGLM+BN passes the eGLM's probabilities through the network. The "
        "JSDM-inspired model needs every other species to be surveyed, so it is only a yardstick. "
        + "The joint model fits all the species together, and can use any that were recorded. "
        * bool(len(joint))
        + protocol
    )
    section.figure(
        "predictor-species-scores",
        partial(figures.scores, summary),
        "Means over species. An AUC of 0.5, or a TSS of 0, is a guess. TSS uses a cut set on the "
        "training sites, so it also marks down a model that fits those too closely.",
    )
    with section.folded("The scores, and their spread over species"):
        section.figure("predictor-species-gains", partial(figures.gains, found["auc"]))
        headings = {"model": "Model", "share": "Training", "auc": "AUC", "sd": "SD", "gain": "Gain"}
        section.table(
            summary.assign(
                model=summary["model"].map(MODELS),
                share=summary["train_fraction"].map(percent),
                gain=_shown(summary["gain"]),
            ),
            "A species is left out of a split, for all the models alike, if it has one class "
            "in the training or the test sites. The last column counts those cases.",
            headings | {"tss": "TSS", "species_scored": "Species", "left_out": "Left out"},
        )


def _odmap(section: Section, found: _Found, protocol: str) -> None:
    """Where the study also has models, the record describes those."""
    if found.results.species:
        return
    size = f"{len(found.species):,} species at {count(int(found.number('sites')), 'site')}."
    conditions = found.settings.get("conditions", "none")
    section.odmap("Algorithms", "Modelling techniques", _TECHNIQUE)
    section.odmap("Biodiversity data", "Sample size", size)
    section.odmap("Predictor variables", "Predictor variables", f"{conditions}; other species.")
    section.odmap("Data partitioning", "Training data", protocol)
    section.odmap(
        "Model estimates", "Variable importance", "Boosted trees, of species' properties."
    )
    section.odmap("Performance statistics", "Performance on validation data", "AUC and TSS.")


def _groups(section: Section, found: _Found) -> None:
    at = found.number
    meanings = {
        "co_responsive": f"the network adds over {at('min_gain'):g} to AUC in at least "
        f"{percent(at('min_share_of_sets'))} of the sets of splits",
        "predictor": f"edges to {at('min_children'):g} or more co-responsive species, or to a "
        "species that has them",
        "umbrella": f"found at {percent(at('umbrella_occupancy'))} of the sites or more",
        "indicator": f"found with {at('companions_used'):g} or more other species, on average",
    }
    labels = {group: group.replace("_", "-").capitalize() for group in meanings}
    section.heading("Groups of species")
    section.items(
        [
            f"{labels[group]} ({meaning}): {series(found.members(group), 25) or 'none'}."
            for group, meaning in meanings.items()
        ]
    )
    surrogates = {labels[group]: found.species[f"is_{group}"] for group in list(meanings)[1:]}
    if any(member.any() for member in surrogates.values()):
        caption = "The numbers of species in each kind of surrogate, and in more than one."
        section.figure("predictor-species-overlap", partial(diagrams.overlap, surrogates), caption)
    with section.folded("Every species"):
        table = found.species.sort_values("gain", ascending=False)
        table["gain"] = _shown(table["gain"])
        table["groups"] = [
            ", ".join(label for group, label in labels.items() if row[f"is_{group}"])
            for row in table.to_dict("records")
        ]
        headings = {"species": "Species", "sites": "Sites", "eglm_auc": "eGLM AUC", "gain": "ΔAUC"}
        section.table(
            table,
            f"Scores are with {percent(at('group_fraction'))} of the sites for training.",
            headings | {"parents": "Parents", "children": "Children", "groups": "Groups"},
        )


def _survey(section: Section, found: _Found) -> None:
    if (targets := found["targets"]).empty:
        return
    section.heading("What to record in the field")
    section.text(
        " ".join([f"The targets: {series(targets['target'], 12)}.", *found.notes("survey_notes")])
    )
    if len(steps := found["survey"]):
        headings = {"step": "Step", "species": "Record"} | (
            {"cost": "Cost"} if (steps["cost"] != 1).any() else {}
        )
        section.table(
            steps.assign(
                held_out_gain=_shown(steps["held_out_gain"]),
                standard_error=_shown(steps["standard_error"], ""),
            ),
            f"The gain is in the targets' mean AUC, from the list so far, by {_model_of(targets)}. "
            "It is measured on sites that took no part in choosing the list.",
            headings | {"held_out_gain": "Gain", "standard_error": "SE", "informs": "Tells about"},
        )
        with section.folded("By target"):
            headings = {
                "target": "Target",
                "eglm_auc": "eGLM",
                "alone_auc": "Nothing recorded",
                "auc": "With the list",
            }
            section.table(
                targets.assign(gain=_shown(targets["gain"])),
                "Held-out AUC.",
                headings | {"gain": "Gain"},
            )
    if (sites := found["sites"]).empty:
        return
    ranked = (
        f"{count(sites['site'].nunique(), 'new site')} were ranked for each target by "
        f"{_model_of(sites)}, in tables/predictor_species_sites.csv."
    )
    if found.results.run.get("exact_places"):
        headings = {
            "target": "Target",
            "rank": "Rank",
            "site": "Site",
            "probability": "Probability",
        }
        best = sites[sites["rank"] <= _BEST_SITES]
        section.table(best, ranked, headings | {"eglm": "Conditions alone"})
    else:
        section.text(f"{ranked} This page does not say where rare species are likely to be.")


def _model_of(table: pd.DataFrame) -> str:
    return "the joint model" if "joint" in set(table.get("predicted_by", ())) else "the sGLM"


def _networks(section: Section, found: _Found) -> None:
    if (edges := found["edges"]).empty:
        return
    section.heading("The network")
    drawn, positive = figures.legible(edges), int((edges["sign"] > 0).sum())
    caption = (
        f"The {count(len(edges), 'edge')} ({positive:,} positive) with a correlation beyond "
        f"{found.number('threshold_used'):.2f} over all the sites. An edge may reflect a shared "
        "habitat or chance, as well as an interaction."
    )
    if len(drawn) < len(edges):
        caption += f" Only the {len(drawn)} strongest are drawn."
    section.figure(
        "predictor-species-network", partial(figures.network, drawn, found.species), caption
    )
    section.figure(
        "predictor-species-threshold",
        partial(figures.threshold, found["thresholds"], found.number("threshold_used")),
        "The choice of threshold. Left of the curve's bend, weak edges multiply quickly.",
    )
    with section.folded("The edges"):
        section.table(
            edges.sort_values("p_value").round({"support": 2}),
            "Support is the share of the splits' own networks that hold the edge.",
            {name: name.capitalize() for name in ("parent", "child", "correlation", "support")},
        )
    members = found.members("predictor") + found.members("co_responsive")
    among = edges[edges["parent"].isin(members) & edges["child"].isin(members)]
    if len(among) or len(found["partial"]):
        section.heading("The partial network")
    section.figure(
        "predictor-species-partial",
        partial(figures.network, figures.legible(among), found.species),
        f"The {count(len(among), 'edge')} among predictor and co-responsive species.",
    )
    _partial_scores(section, found)


def _partial_scores(section: Section, found: _Found) -> None:
    if (scores := found["partial"]).empty:
        return
    rows = [
        {"Training": percent(share)}
        | {
            heading: _shown([np.average(own[column], weights=own["splits"])])[0]
            for column, heading in (
                ("full_gain", "Full network"),
                ("partial_gain", "Partial network"),
            )
        }
        | {"Tests": own["splits"].sum()}
        for share, own in scores.groupby("train_fraction")
    ]
    chosen = {
        "nested": "They, and the partial network, were chosen again within each training set.",
        "paper": "The species were chosen on these same splits, which flatters both networks.",
    }
    caption = "AUC gained over the eGLM by co-responsive species. "
    section.table(rows, caption + chosen[found.settings["protocol"]])


def _importance(section: Section, found: _Found) -> None:
    if (table := found["importance"]).empty:
        return
    table = table.assign(property=table["property"].replace(_PROPERTIES)).round({"importance": 1})
    section.heading("Which species the network helps")
    section.figure(
        "predictor-species-importance",
        partial(
            charts.bars, table[:20], "property", "importance", x_label="Relative importance, %"
        ),
        "Each property's share of what boosted trees explain of the species' ΔAUC. The shares "
        "always add up to 100%, even where there is little to explain.",
    )
    with section.folded("The importance table"):
        headings = {"property": "Property", "importance": "Importance, %"}
        section.table(table.round(2), "", headings | {"correlation": "Rank correlation with ΔAUC"})


def _shown(gains: Iterable[float], sign: str = "+") -> list[Shown | None]:
    """Cells with three decimals, however small the gain."""
    return [None if np.isnan(gain) else Shown(decimals(gain, 3, sign), gain) for gain in gains]
