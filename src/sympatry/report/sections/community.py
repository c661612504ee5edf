"""Interaction networks: the edges, what they gain on held-out data, and what they change."""

from collections import Counter
from functools import partial
from math import isfinite
from statistics import fmean

import pandas as pd

from sympatry.plot import charts
from sympatry.report import run_summary
from sympatry.report.claims import Gain, signed
from sympatry.report.phrasing import count, number, percent, series, term
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Interactions"
TABLES = ("networks", "network_edges")
ORDER = 5
_OVERALL = {
    1: "Interactions{} help",
    -1: "Interactions{} do harm",
    0: "The folds cannot tell whether interactions{} help",
}
_GAINS = ("delta_log_loss", "delta_auc")
_VERDICTS = {1: "gains", -1: "loses", 0: "cannot tell"}
_MOST_EDGES_DRAWN = 600
_EDGE_COLUMNS = {
    "parent": "Parent",
    "child": "Child",
    "effect": "Effect",
    "fitted": "Strength",
    "z": "Evidence, z",
    "direction": "Direction from",
    "gain": "ΔAUC alone, in learning",
    "shift": "Mean shift of the child",
    "verdict": "Against known interactions",
}


def write(section: Section, results: Results) -> None:
    models = results.distinct("networks", "model")
    for model in models:
        own = results.rows("networks", model=model)
        named = f" ({model})" * (len(models) > 1)
        _describe(section, own, named)
        for network in own:
            _draw(section, results, network, named)
        _gains(section, results, model, named)
        _paper_gains(section, results, model, named)
        _range_change(section, results, model, named)
        _what_if(section, results.rows("what_if", model=model), named)


def write_species(section: Section, results: Results) -> None:
    edges = results.rows("network_edges", fate="kept")
    for model in dict.fromkeys(row["model"] for row in edges):
        own = [row for row in edges if row["model"] == model]
        several = len({row["network"] for row in own}) > 1
        figure = partial(
            charts.bars,
            own,
            "parent",
            "shift",
            by="network" if several else None,
            x_label="Mean shift",
        )
        caption = f"How far each parent moves this species' suitability in “{model}”, by all paths."
        section.figure(f"parents-{model}", figure, caption)
        names = {f"{model}-prior": "prior", model: "posterior"}
        maps = [
            row | {"model": f"{model}: {names[row['model']]}"}
            for row in results.rows("maps", kind="suitability", scenario="present")
            if row["model"] in names
        ]
        section.maps(maps, "Switch between the species' own model and the network's result.")


def _describe(section: Section, networks: list[Row], named: str) -> None:
    main = networks[0]
    origin = "learned from the records" if main["learned"] else "given"
    section.heading(f"The model “{main['model']}”")
    method = (
        f"Priors on the {main['prior_scale']} scale were combined by the {main['rule'].upper()} "
        "rule [staniczenko2017]."
    )
    text = (
        "Each species has a prior, which the species present beside it raise or lower by the "
        f"{main['rule'].upper()} rule. The edges were {origin}. Priors are on the "
        f"{main['prior_scale']} scale. The model “{main['model']}-prior” has no interactions."
    )
    if main.get("fitted"):
        fitting = (
            " Each child's niche was fitted together with the strengths of its edges, so that no "
            "effect counts twice. An edge was left out unless its effect showed beside curves of "
            "every predictor."
        )
        text, method = text + fitting, method + fitting
    if isfinite(main.get("chance_edges", float("nan"))):
        learning = (
            " Two species were linked if they shared plots more or less often than their own "
            f"models expect, at a level that gives a community {main['chance_edges']:g} edges by "
            "chance. Co-occurrence has no direction: unless known interactions or the species' "
            "roles give one, an edge runs by convention to a focal species, from the commoner one."
        )
        text, method = text + learning, method + learning
    elif main["learned"]:
        method += (
            f" An edge was a candidate if it raised AUC in at least {percent(main['consistency'])} "
            f"of {main['partitions']:.0f} random 75/25 partitions and by more than "
            f"{main['min_gain']:g} on average; cycles were broken"
            + ", and hill climbing kept the candidates that helped jointly" * bool(main["refine"])
            + "."
        )
    section.text(text)
    section.method(method + " Learning was repeated within each training fold." * main["learned"])
    if error := max(row["standard_error"] for row in networks):
        section.finding(
            f"The network{named} is too entangled to solve exactly, so some posteriors were "
            f"sampled. Their standard error is at most {error:.2g}.",
            caution=True,
        )


def _draw(section: Section, results: Results, network: Row, named: str) -> None:
    model, label = network["model"], network["network"]
    edges = results.rows("network_edges", model=model, network=label)
    kept = [row for row in edges if row["fate"] == "kept"]
    limits = ["within its region"] * bool(network["regional"])
    if isinstance(network["scenarios"], str) and network["scenarios"]:
        limits.append(f"under {network['scenarios']}")
    if limits:
        section.heading(f"The {label} network{named}")
        section.text(f"It takes the place of the main network {' and '.join(limits)}.")
    idle = [f"{row['parent']} on {row['child']}" for row in edges if row["fate"] == "no effect"]
    if idle and not network["learned"]:
        section.finding(
            f"The records do not show the effect of {series(idle, 5)}{named}, so the maps leave it "
            "out. That is no proof that there is none.",
            caution=True,
        )
    if not kept:
        why = "No edge was found" if network["learned"] else "No edge was seen to bear on them"
        section.text(f"The focal species' posteriors equal their priors. {why}.")
    elif len(kept) <= _MOST_EDGES_DRAWN:
        focal = {row["species"] for row in results.rows("thresholds", model=model)}
        names = sorted({row[end] for row in kept for end in ("parent", "child")} | focal)
        roles = {name: "focal" if name in focal else "not focal" for name in names}
        caption = "Arrows run from parent to child: solid raises it, dashed lowers it."
        if network["learned"]:
            caption += " A learned edge may reflect shared habitat, and no interaction."
        section.figure(
            f"network-{model}-{label}", partial(charts.network, pd.DataFrame(kept), roles), caption
        )
    if verdicts := Counter(row["verdict"] for row in kept if isinstance(row.get("verdict"), str)):
        tally = series(f"{edges} {verdict}" for verdict, edges in verdicts.most_common())
        known = count(int(network["known_edges"]), "known interaction")
        section.text(f"Against {known} on the focal species: {tally}.")
    for row in edges:
        row["effect"] = "positive" if row["sign"] > 0 else "negative"
        row["fitted"] = _strength(row)
    with section.folded(count(len(kept), "edge")):
        section.table(kept, columns=_EDGE_COLUMNS)
    left_out = [row for row in edges if row["fate"] != "kept"]
    with section.folded(f"{count(len(left_out), 'edge')} left out"):
        section.table(left_out, columns=_EDGE_COLUMNS | {"fate": "Why"})


def _strength(edge: Row) -> str | None:
    efficacy, shift = (edge.get(name, float("nan")) for name in ("efficacy", "log_odds"))
    if isfinite(shift):
        return f"{number(shift)} in log odds"
    return f"{percent(efficacy)} of the rule" if isfinite(efficacy) else None


def _paired(results: Results, model: str, metric: str) -> dict[str, Gain]:
    """A score's change for each species, and under a blank name for them all."""
    by_species: dict[str, list[float]] = {}
    by_fold: dict[object, list[float]] = {}
    for row in results.rows("fold_metrics", model=model, metric=metric):
        by_species.setdefault(row["species"], []).append(row["value"])
        by_fold.setdefault(row["fold"], []).append(row["value"])
    if len(by_fold) < 2:
        return {}
    by_species[""] = [fmean(values) for values in by_fold.values()]
    return {name: Gain.over(values) for name, values in by_species.items()}


def _verdict(changes: dict[str, Gain]) -> int:
    """A gain must be clear in one score and agreed by the other. A clear loss in either counts."""
    better = [(-1 if metric == "delta_log_loss" else 1, own) for metric, own in changes.items()]
    signs = [way * own.sign for way, own in better]
    return -1 if -1 in signs else int(1 in signs and all(way * own.mean > 0 for way, own in better))


def _gains(section: Section, results: Results, model: str, named: str) -> None:
    paired = {metric: own for metric in _GAINS if (own := _paired(results, model, metric))}
    if not paired:
        section.finding(f"What interactions add{named} was not tested on held-out data.", True)
        return
    changes = {
        name: {metric: own[name] for metric, own in paired.items() if name in own}
        for name in paired["delta_auc"]
    }
    overall = changes.pop("")
    verdicts = {name: _verdict(own) for name, own in changes.items()}
    better, worse = ([name for name in verdicts if verdicts[name] == sign] for sign in (1, -1))
    text = _OVERALL[_verdict(overall)].format(named)
    text += f": on average they change held-out AUC by {overall['delta_auc']}"
    if loss := overall.get("delta_log_loss"):
        text += f" and log loss, where lower is better, by {loss}"
    text += "."
    if len(changes) > 1:
        text += f" They help {series(better, 5)}." * bool(better)
        text += f" They harm {series(worse, 5)}." * bool(worse)
        if unclear := len(changes) - len(better) - len(worse):
            text += f" For {unclear:,} of {len(changes):,} species the folds show no clear change."
    section.finding(text, caution=bool(worse) or _verdict(overall) < 1)
    section.heading(f"What interactions gain{named}")
    section.text(
        f"Scores with interactions less scores without, on {run_summary.held_out_data(results)}. "
        "Nothing in a fold helped to choose the edges that were tested on it."
    )
    rows = [
        {"Species": name}
        | {term(metric): Shown(str(gain), gain.mean) for metric, gain in own.items()}
        | {"Verdict": _VERDICTS[verdicts[name]]}
        for name, own in changes.items()
        if any(gain.mean for gain in own.values())
    ]
    section.table(
        rows,
        "Lower log loss and higher AUC are better. A gain counts if both scores improve, and one's "
        "interval keeps off zero. Species that no edge changed are not listed.",
    )
    folds = [
        {**row, "metric": term(row["metric"])}
        for metric in _GAINS
        for row in results.rows("fold_metrics", model=model, metric=metric)
    ]
    _boxes(section, f"gain-{model}", folds, "Over the folds. The dotted line is no change.")


def _paper_gains(section: Section, results: Results, model: str, named: str) -> None:
    if not (rows := results.rows("paper_gains", model=model)):
        return
    mean = fmean(row["delta_auc"] for row in rows)
    warning = (
        "The other species' priors saw the test records, and learned edges were chosen on these "
        "very partitions, so the figure flatters the network."
    )
    section.finding(f"By the paper's protocol{named}, mean ΔAUC is {signed(mean)}. {warning}", True)
    section.heading(f"The gain by the paper's protocol{named}")
    long = [
        {"species": row["species"], "metric": term(metric), "value": row[metric]}
        for metric in ("delta_auc", "delta_tss")
        for row in rows
    ]
    _boxes(section, f"paper-gain-{model}", long, f"Over the random partitions. {warning}")


def _boxes(section: Section, name: str, rows: list[Row], caption: str) -> None:
    """A panel for each metric, on a scale of its own: they differ in spread."""
    draw = partial(
        charts.boxes, rows, "species", "value", panels="metric",
        x_label="With interactions, less without", reference=0, shared=False,
    )  # fmt: skip
    section.figure(name, draw, caption)


def _range_change(section: Section, results: Results, model: str, named: str) -> None:
    lines: dict[tuple[str, ...], Row] = {}
    keys = ("species", "scenario", "threshold", "dispersal")
    for side, name in (("without", f"{model}-prior"), ("with", model)):
        for row in results.rows("range_change", model=name):
            line = lines.setdefault(
                tuple(row[key] for key in keys), {key: row[key] for key in keys}
            )
            line[f"{side}_km2"] = row["present_km2"]
            line[side] = Shown.change(row["change_percent"])
    if not lines:
        return
    section.heading(f"Range change with and without interactions{named}")
    headings = {
        "species": "Species",
        "scenario": "Scenario",
        "without_km2": "Present km², without",
        "with_km2": "Present km², with",
        "without": "Change, without",
        "with": "Change, with",
    }
    usual = [line for key, line in lines.items() if key[2:] == (results.threshold, "full")]
    section.table(usual, "At the threshold that draws the range, with free dispersal.", headings)
    with section.folded("Every threshold, with and without dispersal"):
        every = [line | {"threshold": term(line["threshold"])} for line in lines.values()]
        section.table(every, columns={key: term(key) for key in keys} | headings, most=600)


def _what_if(section: Section, rows: list[Row], named: str) -> None:
    if not rows:
        return
    section.heading(f"Losses and arrivals{named}")
    for row in rows:
        row["event"], row["change"] = term(row["event"]), Shown.change(row["change_percent"])
    headings = {name: term(name) for name in ("event", "species", "before", "after", "change")}
    caption = (
        "Mean suitability over the study area, knock-on effects included. A species that arrives "
        "is taken to be present everywhere. Each event is also among the maps."
    )
    section.table(rows, caption, headings)
