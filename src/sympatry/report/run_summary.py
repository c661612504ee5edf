"""What several parts of the report need to know about a run, each worked out once."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sympatry.core.notes import Code
from sympatry.evaluate.metrics import NULL_PASS
from sympatry.report.phrasing import decimals
from sympatry.report.results import Results, Row

MUCH_NOVELTY = 0.05
MOST_SCENARIOS = 3
GRADES = ("very good", "good", "fair", "weak")
ADVICE = {"weak": " Treat the rest with caution.", "no skill": " Do not rely on it."}
CHANCE = {"auc": 0.5, "cor": 0}
GRADE_FLOORS = {"auc": (0.9, 0.8, 0.7, 0.6), "cor": (0.8, 0.6, 0.4, 0.2)}
_IN_SAMPLE = ("aic", "aicc", "bic", "dic", "waic", "lcpo")
_HELD_OUT = {
    "blocks": "held-out spatial blocks",
    "kmeans": "held-out regions",
    "random": "randomly held-out sites",
    "column": "the given held-out folds",
}


@dataclass(frozen=True)
class Score:
    """The held-out score that speaks for a model: AUC or, for amounts, correlation."""

    model: str
    metric: str
    value: float
    sd: float
    null_p: float = math.nan

    def __str__(self) -> str:
        name = "AUC" if self.metric == "auc" else "correlation of"
        return f"{name}\xa0{decimals(self.value, 2)}"

    @property
    def grade(self) -> str:
        """The verdict in a word. Records that fail the null test can't show skill, or its lack."""
        return "inconclusive" if self.is_inconclusive else self.earned

    @property
    def earned(self) -> str:
        """The score alone in a word, judged as it is printed."""
        floors = zip(GRADES, GRADE_FLOORS[self.metric], strict=True)
        return next((word for word, least in floors if round(self.value, 2) >= least), "no skill")

    @property
    def is_inconclusive(self) -> bool:
        return self.null_p > NULL_PASS

    @property
    def in_words(self) -> str:
        return "little or no better than chance" if self.grade == "no skill" else self.grade

    @property
    def is_weak(self) -> bool:
        return self.grade in ("weak", "no skill")


def is_held_out(metric: str) -> bool:
    return not metric.startswith("training_") and metric not in _IN_SAMPLE


def main_metric(results: Results) -> str:
    return "cor" if results.run.get("response") in ("count", "continuous") else "auc"


def main_scores(results: Results) -> dict[str, list[Score]]:
    """Each species' models, best first.

    One that saw its test data, takes a missed visit as an absence or fails the null test comes
    after any that does not. A chain's levels are scored on different records, so only its last
    one is ranked.
    """
    chains = chain_levels(results)
    aside = set(model_names(results, chains)) - {[*own][-1] for own in chains.values()}
    flawed = paper_models(results) + [
        n["model"] for n in results.rows("notes", code=Code.ONE_VISIT)
    ]
    scores: dict[str, list[Score]] = {}
    for (species, model), score in _all_scores(results).items():
        if model not in aside:
            scores.setdefault(species, []).append(score)
    return {
        species: sorted(found, key=lambda s: (s.model in flawed, s.null_p > NULL_PASS, -s.value))
        for species, found in scores.items()
    }


def _all_scores(results: Results) -> dict[tuple[str, str], Score]:
    metric, tests = main_metric(results), null_tests(results)
    scores = {}
    for row in results.rows("metrics", metric=metric):
        if math.isfinite(row["value"]):
            key, sd = (row["species"], row["model"]), row.get("sd", math.nan)
            scores[key] = Score(row["model"], metric, row["value"], sd, tests.get(key, math.nan))
    return scores


def test_scores(results: Results) -> dict[tuple[str, str], Score]:
    """On the independent survey, by species and model."""
    tested_on = (results.run.get("test") or {}).get("response")
    metric = main_metric(results) if tested_on in ("count", "continuous") else "auc"
    return {
        (row["species"], row["model"]): Score(row["model"], metric, row["value"], math.nan)
        for row in results.rows("test_metrics", metric=metric)
    }


def null_tests(results: Results) -> dict[tuple[str, str], float]:
    """`null_p`, by species and model."""
    rows = results.rows("metrics", metric="null_p")
    return {(row["species"], row["model"]): row["value"] for row in rows}


def unfounded(results: Results) -> set[tuple[str, str]]:
    """The species and models that have no skill, or that fail the null test."""
    failed = {key for key, value in null_tests(results).items() if value > NULL_PASS}
    at_home = (results.run.get("test") or {}).get("scenario") == "present"
    scores = [*_all_scores(results).items(), *(test_scores(results).items() if at_home else ())]
    return failed | {key for key, own in scores if own.grade == "no skill"}


def chain_levels(results: Results) -> dict[str, dict[str, str]]:
    """For each chain, the models of its chosen approach and their levels, from the top down."""
    chains = {}
    for entry, names in results.run.get("variants", {}).items():
        if "levels" in (settings := results.run["models"][entry]):
            speaking = {}
            for level in settings["levels"]:
                twin = f"{entry}-{level}-{settings.get('approach')}"
                speaking[twin if twin in names else f"{entry}-{level}"] = level
            chains[entry] = {name: speaking[name] for name in names if name in speaking}
    return chains


def levels(results: Results) -> dict[str, str]:
    """The level of each model that speaks for one."""
    return {model: level for own in chain_levels(results).values() for model, level in own.items()}


def lacks_skill(scores: Mapping[str, list[Score]], species: str) -> bool:
    return species in scores and scores[species][0].earned == "no skill"


def by_model(results: Results, table: str, **equal: object) -> dict[str, dict[str, list[Row]]]:
    """A table's rows by species, and then by model."""
    rows: dict[str, dict[str, list[Row]]] = {}
    for row in results.rows(table, **equal):
        rows.setdefault(row["species"], {}).setdefault(row["model"], []).append(row)
    return rows


def main_rows(results: Results, table: str, **equal: object) -> dict[str, list[Row]]:
    """Each species' rows of a table, for the best of the models that have any."""
    rows = by_model(results, table, **equal)
    scores = main_scores(results) if rows else {}
    return {
        species: next(
            (models[score.model] for score in scores.get(species, ()) if score.model in models),
            next(iter(models.values())),
        )
        for species, models in rows.items()
    }


def paper_models(results: Results) -> list[str]:
    """The models that follow a paper's own protocol, which lets test data in."""
    models = results.run.get("models") or {}
    seen = [name for name in models if "paper" in values_of(models[name], "protocol")]
    honest = [name for name in seen if results.scored_apart & {*model_names(results, [name])}]
    return model_names(results, [name for name in seen if name not in honest])


def model_names(results: Results, entries: Iterable[str] | None = None) -> list[str]:
    """The names in the tables: one entry of the study may give several models."""
    variants = results.run.get("variants") or {}
    entries = results.run.get("models") or () if entries is None else entries
    return [name for entry in entries for name in variants.get(entry, [entry])]


def values_of(tree: object, key: str) -> Iterator[Any]:
    """Every value under a key, however deep: models hold levels and members.

    An estimator's terms have kinds of their own, and are not models.
    """
    if isinstance(tree, Mapping):
        if key in tree:
            yield tree[key]
        tree = [branch for name, branch in tree.items() if name != "terms"]
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from values_of(branch, key)


def random_terms(results: Results, models: Iterable[str] | None = None) -> dict[str, set[str]]:
    """Each random term's hyperparameters: "range" for a field, and "rho" for one that drifts."""
    terms: dict[str, set[str]] = {}
    for row in results.rows("hyperparameters"):
        term, _, parameter = row["name"].rpartition(".")
        if term and (models is None or row["model"] in models):
            terms.setdefault(term, set()).add(parameter)
    return terms


def tuned_by(tuning: list[Row]) -> list[str]:
    """What the scores in rows of `tuning` are. Skill is at most 1, and no AICc is so small."""
    scores = (abs(row["score"]) for row in tuning if math.isfinite(row["score"]))
    return sorted({"AICc" if score > 1 else "AUC" for score in scores})


def validation(results: Results) -> str:
    return (results.run.get("validation") or {}).get("method") or "none"


def held_out_data(results: Results) -> str:
    return _HELD_OUT.get(validation(results), "held-out data")


def background(results: Results) -> Mapping[str, Any]:
    """How the background was chosen; empty unless the records are presence-only."""
    return results.run.get("background") or {} if results.run.get("response") == "presence" else {}


def record_counts(results: Results) -> pd.DataFrame:
    """By species: `rows` in the file, those `used`, and the `presences` among these."""
    if (records := results.tables.get("records")) is None:
        return pd.DataFrame(columns=["rows", "used", "presences"])
    used = records["used"].to_numpy(bool)
    found = used & (records["response"].to_numpy() > 0) if "response" in records else used
    codes, names = pd.factorize(records["species"])
    flags = {"rows": slice(None), "used": used, "presences": found}
    return pd.DataFrame(
        {name: np.bincount(codes[kept], minlength=len(names)) for name, kept in flags.items()},
        list(names),
    )


def modelled_counts(results: Results) -> pd.DataFrame:
    """`record_counts` of the species that were modelled."""
    return record_counts(results).reindex(results.species).dropna().astype(int)


def other_sources(results: Results) -> dict[str, pd.DataFrame]:
    """The rows of each source of records after the first, by the name of their table."""
    return {name: own for name, own in results.tables.items() if name.startswith("records_")}


def every_record(results: Results) -> pd.DataFrame:
    """The rows of all the sources."""
    return pd.concat([results.tables["records"], *other_sources(results).values()])


def drop_reasons(records: pd.DataFrame) -> dict[str, int]:
    """How many records were dropped for each reason, the commonest first."""
    counts = records["reason"][~records["used"].to_numpy(bool)].value_counts()
    return counts[counts > 0].to_dict()


def novel_share(area: Row) -> float:
    """Of a row of `areas`, the share of the map where the model extrapolates; NaN if unknown."""
    return area.get("novel_km2", math.nan) / area["total_km2"] if area["total_km2"] else math.nan


def most_novel(areas: list[Row]) -> Row | None:
    """The row of `areas` with most extrapolation, if that is enough to warn of."""
    much = [area for area in areas if novel_share(area) >= MUCH_NOVELTY]
    return max(much, key=novel_share, default=None)


def background_points(results: Results) -> str:
    """The background in words."""
    chosen = background(results)
    if chosen.get("method") == "target-group":
        return "target-group background: the sites at which any species of the group was recorded"
    size = f"{chosen['size']:,} " if chosen.get("size") else ""
    if chosen.get("file"):
        return "the background points given with the study"
    text = f"{size}background points drawn at random by area"
    if chosen.get("bias"):
        text += ", weighted by a layer of sampling effort"
    if chosen.get("within"):
        text += ", within a given polygon"
    if chosen.get("buffer_km"):
        text += f", within {chosen['buffer_km']:g} km of a presence"
    return text
