"""A methods paragraph for a paper, which says and cites only what the run did."""

import calendar
import re
from collections.abc import Iterable, Mapping
from typing import Any

from sympatry import __version__
from sympatry.report import run_summary
from sympatry.report.algorithms import algorithms
from sympatry.report.phrasing import between, count, quoted, series
from sympatry.report.references import REFERENCES
from sympatry.report.results import Results

RESPONSES = {
    "presence": "presence-only",
    "binary": "presence/absence",
    "count": "count",
    "continuous": "continuous",
}
_MOST_NAMED_SPECIES, _MOST_NAMED_PREDICTORS = 3, 40
_DATES = {"start": "from", "end": "up to"}
_FOLDS = {
    "blocks": "spatial blocks [roberts2017]",
    "kmeans": "k-means clusters of the sites [roberts2017]",
    "random": "sites taken at random",
    "column": "folds given with the records",
}
_METRICS = {
    "auc": "the area under the ROC curve (AUC)",
    "tss": "the true skill statistic [allouche2006]",
    "boyce": "the continuous Boyce index [hirzel2006]",
    "cor": "correlation",
    "brier": "the Brier score",
    "log_loss": "log loss",
    "rmse": "root mean squared error",
}
_TUNINGS = {
    "AICc": "AICc [warren2011]",
    "AUC": "spatial cross-validation within the training data",
}
_CITATION = re.compile(r"\[({0})(; ({0}))*\]".format("|".join(REFERENCES)))


def methods_text(
    results: Results, added: Iterable[str] = (), later: Iterable[str] = ()
) -> tuple[str, list[str]]:
    """The paragraph, with the sentences that sections add, and the references that it cites."""
    seed = f", with seed {results.run['seed']}" if "seed" in results.run else ""
    sentences = [
        data(results),
        cleaning(results),
        predictors(results),
        screening(results),
        *algorithms(results),
        spatial_field(results),
        tuning(results),
        *added,
        validation(results),
        thresholds(results),
        projection(results),
        *later,
        uncertainty(results),
        f"All analyses used sympatry {__version__}{seed}, and are reported under the ODMAP "
        "protocol [zurell2020].",
    ]
    # Two models of one kind have much the same to say.
    text = " ".join(
        dict.fromkeys(re.split(r"(?<=\.) (?=[A-Z])", " ".join(filter(None, sentences))))
    )
    keys = {key for found in _CITATION.finditer(text) for key in found[0][1:-1].split("; ")}
    return cited(text), [REFERENCES[key][1] for key in sorted(keys)]


def cited(text: str) -> str:
    """Turn each `[key]` or `[key; key]` into an author-year citation."""
    return _CITATION.sub(
        lambda found: f"({'; '.join(REFERENCES[key][0] for key in found[0][1:-1].split('; '))})",
        text,
    )


def data(results: Results) -> str:
    if not results.species or "records" not in results.tables:
        return ""
    counts = run_summary.modelled_counts(results)
    response = results.run.get("response", "")
    kind = "simulated " * bool(results.run.get("simulated")) + RESPONSES.get(response, "")
    many = len(results.species) > _MOST_NAMED_SPECIES
    who = f"{len(results.species):,} species" if many else series(results.species)
    text = f"We modelled {who} from {between(counts['used'])} {kind} records".replace("  ", " ")
    text += " each" * (len(results.species) > 1)
    if response in ("binary", "count"):
        text += f" ({between(counts['presences'])} of them presences)"
    if background := run_summary.background(results):
        text += f", against {run_summary.background_points(results)}"
        text += " [phillips2009]" * (background.get("method") == "target-group")
    return text + "."


def cleaning(results: Results) -> str:
    if "records" not in results.tables:
        return ""
    sentences = []
    if steps := filtering(results.run.get("records") or {}, results):
        sentences.append(f"Records were {series(steps)}.")
    records = run_summary.every_record(results)
    own = records[records["species"].isin(results.species)]
    if reasons := run_summary.drop_reasons(own):
        why = "; ".join(f"{reason}: {n:,}" for reason, n in reasons.items())
        left_out = sum(reasons.values())
        total = count(len(own), "record") + " in all" * bool(run_summary.other_sources(results))
        sentences.append(f"Of {total}, we left out {left_out:,} ({why}).")
    return " ".join(sentences)


def filtering(asked: Mapping[str, Any], results: Results) -> list[str]:
    """What was done to the study's records, or to a level's, in phrases that follow "were"."""
    months = [calendar.month_name[m] if isinstance(m, int) else m for m in asked.get("months", ())]
    limits = [f"dates {word} {asked[key]}" for key, word in _DATES.items() if key in asked]
    limits += [f"those of {series(months, 12)}"] * bool(months)
    limits += [f"those with {key} = {value}" for key, value in asked.get("where", {}).items()]
    if "max_precision_m" in asked:
        limits.append(f"places known to within {asked['max_precision_m']:,g} m")
    steps = [f"limited to {series(limits)}"] * bool(limits)
    on_cells = results.run.get("response") == "presence" and "input_layers" in results.tables
    if asked.get("one_per_cell") and on_cells:
        occasions = {*run_summary.values_of(results.run.get("models"), "occasions")} - {"pooled"}
        yearly = occasions or any(results.distinct("input_layers", "dates"))
        steps.append("reduced to one per cell" + " and year" * bool(yearly))
    if "thin_km" in asked:
        steps.append(f"thinned to at least {asked['thin_km']:g} km apart")
    return steps


def predictors(results: Results) -> str:
    """Those that any model was offered. A chain names its own, level by level."""
    levels = results.distinct("levels", "model")
    found: dict[str, None] = {}
    for name in ("importance", "response_curves", "screening"):
        if (table := results.tables.get(name)) is not None:
            found |= dict.fromkeys(table.loc[~table["model"].isin(levels), "predictor"].unique())
    if not found:
        return ""
    names = series((results.names.in_text(name) for name in found), _MOST_NAMED_PREDICTORS)
    opening = f"The {len(found):,} predictors were" if len(found) > 1 else "The predictor was"
    return f"{opening} {names}."


def spatial_field(results: Results) -> str:
    parameters = set().union(*run_summary.random_terms(results).values())
    if "range" not in parameters:
        return ""
    return (
        "Spatial dependence was modelled as a Matérn field by the SPDE approach [lindgren2011], "
        "with penalised-complexity priors [fuglstad2019]"
        + (", and followed an AR(1) process in time." if "rho" in parameters else ".")
    )


def screening(results: Results) -> str:
    rules = {
        "correlation": "predictors were dropped until no pair had an absolute correlation above {}",
        "vif": "predictors were dropped until no variance inflation factor exceeded {}",
        "outliers": "rows over {} interquartile ranges outside the quartiles were dropped",
    }
    settings = [results.run.get("screening"), results.run.get("models")]
    limits = {
        name: sorted(
            {v for v in run_summary.values_of(settings, name) if isinstance(v, int | float)}
        )
        for name in rules
    }
    used = [
        rules[name].format(" or ".join(f"{v:g}" for v in at)) for name, at in limits.items() if at
    ]
    if not used and "screening" in results.tables:
        used = ["redundant predictors were dropped"]
    if not used:
        return ""
    dropped = [results.names.in_sentence(n) for n in results.distinct("screening", "predictor")]
    fits = len(results.species) * len(run_summary.model_names(results))
    which = f" This removed {series(dropped, 20)}{' from one model or more' * (fits > 1)}."
    return f"Before fitting, {', and '.join(used)}.{which * bool(dropped)}"


def tuning(results: Results) -> str:
    ways = [_TUNINGS[score] for score in run_summary.tuned_by(results.rows("tuning"))]
    return f"Settings were tuned by {' or '.join(ways)}." if ways else ""


def validation(results: Results) -> str:
    measured = results.distinct("metrics", "metric")
    if not (scores := [text for name, text in _METRICS.items() if name in measured]):
        return "The models were not validated on held-out data." if results.species else ""
    folds = (results.run.get("validation") or {}).get("folds")
    method = run_summary.validation(results)
    size = f"{folds}-fold " if folds and method != "column" else ""
    text = (
        f"Models were assessed by {size}cross-validation on {_FOLDS.get(method, 'held-out folds')}"
        f", repeating the whole fit in each training set, and scored by {series(scores)}."
    )
    if seen := run_summary.paper_models(results):
        text += f" The exception is {quoted(seen)}, whose published protocol lets test data in."
    return text


def thresholds(results: Results) -> str:
    if "range" not in results.distinct("maps", "kind"):
        return ""
    if results.threshold == "fixed":
        return f"Ranges were cut at a given threshold of {results.run['range']['threshold']:g}."
    if results.threshold != "maxsss":
        return f"Ranges were cut at the {results.threshold} threshold of the training presences."
    return (
        "Ranges were cut at the threshold that maximises the sum of sensitivity and specificity "
        "[liu2013]."
    )


def projection(results: Results) -> str:
    sentences = []
    if "range_change" in results.tables:
        scenarios = results.distinct("range_change", "scenario")
        limited = ", limited" * ("limited" in results.distinct("range_change", "dispersal"))
        sentences.append(
            f"Range change in the scenario{'s' * (len(scenarios) > 1)} {quoted(scenarios)} was "
            f"measured in true areas, with full{limited} and no dispersal."
        )
    if "novelty" in results.distinct("maps", "kind"):
        sentences.append(
            "Extrapolation was mapped by multivariate environmental similarity [elith2010]."
        )
    return " ".join(sentences)


def uncertainty(results: Results) -> str:
    refits = {
        "folds": "the models of the validation folds, scaled as in the grouped jackknife",
        "bootstrap": "models refitted to bootstrap samples",
    }.get(results.run.get("uncertainty", ""))
    if results.run.get("uncertainty") == "sampled":
        return "Intervals of range change come from the folds' models, at a sample of the cells."
    kinds = results.distinct("maps", "kind")
    own = ", and also from a model's own standard deviation where it has one" * ("spread" in kinds)
    text = f"Uncertainty was taken from the spread of {refits}{own}."
    return text if refits and "sd" in kinds else ""
