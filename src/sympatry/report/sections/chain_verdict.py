"""A chain's finding, level by level. It comes first, since levels are not rivals."""

from sympatry.report import claims, run_summary
from sympatry.report.phrasing import series, signed_percent
from sympatry.report.results import Results, Row
from sympatry.report.section import Section
from sympatry.report.sections.chain import chains, score_name

TITLE = "Finding by level"
TABLES = ("levels",)
ORDER = -1
_TELLING_POINTS = 10  # between two forecasts of a range's change


def write_species(section: Section, results: Results) -> None:
    rows = results.rows("metrics", metric=run_summary.main_metric(results))
    scores = {row["model"]: row["value"] for row in rows}
    for entry, levels in chains(results).items():
        scored = [own[0] for own in levels.values() if own[0]["model"] in scores]
        if len(scored) > 1:
            each = series(f"{scores[row['model']]:.2f} at {row['level']}" for row in scored)
            section.finding(
                f"Level by level, the {score_name(results, scored[0])} of the chain “{entry}” is "
                f"{each}. Each level is tested on its own records, so they do not compete."
            )
        for approaches in levels.values():
            parts = _comparison(results, approaches), _forecasts(results, approaches)
            if verdict := " ".join(filter(None, parts)):
                section.finding(verdict)


def _comparison(results: Results, approaches: list[Row]) -> str:
    """What the upper map adds at one level, from the paired folds."""
    metric = run_summary.main_metric(results)
    folds = {
        row["approach"]: {
            fold["fold"]: fold["value"]
            for fold in results.rows("fold_metrics", model=row["model"], metric=metric)
        }
        for row in approaches
    }
    chained, single = folds.get("sequential", {}), folds.get("single", {})
    differences = [chained[fold] - single[fold] for fold in chained if fold in single]
    if len(differences) < 2:
        return ""
    gain, row = claims.Gain.over(differences), approaches[0]
    effect = {1: "helps", -1: "does harm", 0: "may or may not help, and the folds cannot tell"}
    return (
        f"At the {row['level']} level, the {row['under']} map {effect[gain.sign]}: it changes "
        f"{score_name(results, row)} by {gain}."
    )


def _forecasts(results: Results, approaches: list[Row]) -> str:
    """The scenario in which the upper map matters most. It can matter even where no score gains."""
    models = {row["approach"]: row["model"] for row in approaches}
    changes = {
        own.model: {row["scenario"]: row["change_percent"] for row in own.moving}
        for own in claims.projections(results)
    }
    chained = changes.get(models.get("sequential", ""), {})
    rows = results.rows("range_change", threshold="maxsss", dispersal="full")
    single = {
        r["scenario"]: r["change_percent"] for r in rows if r["model"] == models.get("single")
    }
    gaps = {name: abs(chained[name] - single[name]) for name in chained if name in single}
    if not (telling := [name for name in gaps if gaps[name] >= _TELLING_POINTS]):
        return ""
    scenario, row = max(telling, key=gaps.__getitem__), approaches[0]
    return (
        f"The {row['level']} range changes by {signed_percent(chained[scenario])} in the "
        f"{scenario} scenario with the {row['under']} map, and by "
        f"{signed_percent(single[scenario])} without it."
    )
