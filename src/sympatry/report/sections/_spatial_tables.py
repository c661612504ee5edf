"""The spatial section's tables, each as rows, a caption and headings, for one species or many."""

import math

from markupsafe import Markup

from sympatry.core.tables import ALL_ROWS, RESTRICTED, SIGNIFICANT
from sympatry.report import run_summary
from sympatry.report.phrasing import percent, term
from sympatry.report.results import Results, Row
from sympatry.report.section import Shown

Shaped = tuple[list[Row], str, dict[str, str]]
_SIGNS = {1: "+", -1: "−", 0: "unclear"}
_MEANINGS = {
    "range": "The practical range, at which the correlation has fallen to 0.14.",
    "sigma": "The marginal sd, on the link scale.",
    "sigma_innovation": "The sd of what is new on each occasion, sigma × √(1 − rho²).",
    "rho": "Correlation from one occasion to the next, over their shortest gap.",
    "size": "The smaller, the more counts vary beyond Poisson.",
}


def unit(results: Results) -> str:
    return "km" if results.run.get("crs") else "map units"


def fit_name(row: Row) -> str:
    """The model, and its occasion if it has a fit for each."""
    occasion = row.get("occasion", math.nan)
    return row["model"] if math.isnan(occasion) else f"{row['model']} {occasion:g}"


def comparison(results: Results) -> Shaped:
    main = run_summary.main_metric(results)
    scores = {(m["species"], m["model"], m["metric"]): m for m in results.rows("metrics")}
    rows = results.rows("spatial_residuals")
    for row in rows:
        held_out, training = (
            scores.get((row["species"], row["model"], metric), {})
            for metric in (main, "training_auc")
        )
        row["held_out"] = _with_sd(held_out.get("value"), held_out.get("sd"))
        row["training"] = _fixed(training.get("value"), 2)
        row["left"] = "yes" if row["p"] < SIGNIFICANT else "not found"
        row["morans_i"], row["p"] = _fixed(row["morans_i"], 3), _p(row["p"])
    columns = {
        "held_out": f"Held-out {term(main)}",
        "training": "In-sample AUC (papers' protocol)",
        "morans_i": "Moran's I",
        "p": "p",
        "left": "Autocorrelation",
    }
    return rows, "", _subject(results, rows) | {"model": "Model"} | columns


def hyperparameters(results: Results) -> Shaped:
    rows, unexplained = results.rows("hyperparameters"), dict(_MEANINGS)
    for row in rows:
        kind = row["name"].rpartition(".")[2]
        name = row["name"] + f", {unit(results)}" * (kind == "range")
        row["fit"], row["label"] = fit_name(row), _explained(name, unexplained.pop(kind, ""))
    rows += [
        {
            "fit": test["model"],
            "label": _explained(
                f"variogram range, {unit(results)}", "The same range, from the model's residuals."
            ),
            "mean": float(f"{test['range_km']:.2g}"),
        }
        for test in results.rows("spatial_residuals")
        if math.isfinite(test["range_km"])
    ]
    columns = {"fit": "Model", "label": "Parameter", "mean": "Estimate"}
    return rows, "", columns | {"lower": "2.5%", "upper": "97.5%"}


def signs(results: Results) -> Shaped:
    lines: dict[tuple[str, str], Row] = {}
    fits: dict[str, str] = {}
    for row in results.rows("spatial_effects", data=ALL_ROWS):
        own = {"species": row["species"], "term": row["term"]}
        line = lines.setdefault((row["species"], row["term"]), own)
        fits[key := f"fit {fit_name(row)}"] = fit_name(row)
        line[key] = Shown(_SIGNS[row["sign"]], row["sign"])
    # The dash of an empty cell would pass for a minus.
    rows = [dict.fromkeys(fits, "not fitted") | line for line in lines.values()]
    caption = "An effect is unclear if its 95% interval holds zero, which does not show it is zero."
    return rows, caption, _subject(results, rows) | {"term": "Term"} | fits


def stability(results: Results) -> Shaped:
    whole = {(fit_name(r), r["term"]): r for r in results.rows("spatial_effects", data=ALL_ROWS)}
    pairs: dict[str, list[tuple[Row, Row]]] = {}
    for row in results.rows("spatial_effects", data=RESTRICTED):
        before = whole[fit_name(row), row["term"]]
        if math.isfinite(row["lower"] + before["lower"]):
            pairs.setdefault(fit_name(row), []).append((before, row))
    rows = [
        {
            "model": name,
            "kept": Shown(percent(own[0][1]["share"]), own[0][1]["share"]),
            "shift": _fixed(sum(abs(b["mean"] - a["mean"]) for a, b in own) / len(own), 2),
            "outside": sum(not a["lower"] <= b["mean"] <= a["upper"] for a, b in own),
            "changed": sum(a["sign"] != b["sign"] for a, b in own),
            "effects": len(own),
        }
        for name, own in pairs.items()
    ]
    columns = {
        "model": "Model",
        "kept": "Rows kept",
        "effects": "Effects",
        "shift": "Mean shift",
        "outside": "Now outside their interval",
        "changed": "Verdict changed",
    }
    return rows, "The verdicts are +, − and unclear.", columns


def comparable(results: Results) -> list[list[Row]]:
    """Two or more models of one species and the same rows, the lowest WAIC first."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in results.rows("spatial_criteria"):
        groups.setdefault((row["species"], row["data"]), []).append(row)
    return [sorted(own, key=lambda row: row["waic"]) for own in groups.values() if len(own) > 1]


def criteria(results: Results) -> Shaped:
    rows = [
        row
        | {f"over_{name}": _fixed(row[name] - own[0][name], 1) for name in ("waic", "dic")}
        | {"lcpo": _fixed(row.get("lcpo_robust", row["lcpo"]), 4)}
        for own in comparable(results)
        for row in own
    ]
    caption = (
        "Lower is better, and Δ is the gap to the model with the lowest WAIC on the same rows. "
        "Fits to separate occasions are added up. All three judge predictions among the surveyed "
        "sites, not in new regions."
    )
    if len(rows) < len(results.rows("spatial_criteria")):
        caption += " A model is left out if no other was fitted to the same rows."
    columns = {"model": "Model", "rows": "Rows", "waic": "WAIC", "over_waic": "ΔWAIC"}
    columns |= {"dic": "DIC", "over_dic": "ΔDIC", "lcpo": "LCPO"}
    return rows, caption, _subject(results, rows) | columns


def meshes(results: Results) -> Shaped:
    main, rows = run_summary.main_metric(results), results.rows("spatial_meshes")
    seconds = {row["max_edge"]: row["seconds"] for row in results.rows("spatial_mesh_times")}
    for row in rows:
        row["held_out"] = _with_sd(row.get(main), row.get(f"{main}_sd"))
        row["seconds"], row["p"] = _fixed(seconds.get(row["max_edge"]), 2), _p(row.get("p"))
        row["morans_i"] = _fixed(row.get("morans_i"), 3)
    columns = {
        "max_edge": f"Edge, {unit(results)}",
        "nodes": "Nodes",
        "range_km": f"Range, {unit(results)}",
        "held_out": f"Held-out {term(main)}",
        "training_auc": "In-sample AUC",
        "morans_i": "Moran's I",
        "p": "p",
        "waic": "WAIC",
        "seconds": "Seconds",
    }
    caption = "Seconds are the processor time of one fit, and differ from run to run."
    return rows, caption * bool(seconds), columns


def _subject(results: Results, rows: list[Row]) -> dict[str, str]:
    """Name the rows' species as the page does, and give their column if there are several."""
    if len(results.species) == 1:
        return {}
    for row in rows:
        row["species"] = results.taxon(row["species"])
    return {"species": "Species"}


def _explained(name: str, meaning: str) -> Markup:
    return Markup("{} <small>{}</small>").format(name, meaning)


def _fixed(value: float | None, digits: int) -> Shown | None:
    if value is None or math.isnan(value):
        return None
    return Shown(f"{value:z,.{digits}f}".replace("-", "−"), value)


def _with_sd(value: float | None, sd: float | None) -> Shown | None:
    mean, spread = _fixed(value, 2), _fixed(sd, 2)
    return Shown(f"{mean.text} ± {spread.text}", mean.value) if mean and spread else mean


def _p(p: float | None) -> Shown | None:
    if p is None or math.isnan(p):
        return None
    return Shown("<\xa00.001" if p < 0.001 else f"{p:.3f}", p)
