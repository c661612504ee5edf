"""A species' finding in plain words: how good the model is, what drives it, and what changes."""

import math

from markupsafe import Markup

from sympatry.core.notes import Code
from sympatry.evaluate.metrics import NULL_PASS
from sympatry.report import claims, run_summary
from sympatry.report.phrasing import count, percent, roughly, series
from sympatry.report.preferences import preferences
from sympatry.report.results import Results, Row
from sympatry.report.run_summary import Score
from sympatry.report.section import Section

TITLE = "Finding"
TABLES = ()
ORDER = 0
_FEW_PRESENCES = 20
_PARTLY_COVERED = 0.98


def write_species(section: Section, results: Results) -> None:
    (species,) = results.species
    fitted = any(name in results.tables for name in ("maps", "settings", "metrics"))
    scores = run_summary.main_scores(results)
    if species in scores:
        _skill(section, results, scores[species])
    elif fitted and "test_metrics" not in results.tables:
        untested = Markup("The model of {} has no held-out score, so its predictions are untested.")
        section.finding(
            untested.format(results.taxon(species)) + _why_untested(results), caution=True
        )
    _null_test(section, results)
    for failure in results.rows("notes", level="failure"):
        subject = f"The model “{failure['model']}”" if failure["model"] else "Modelling"
        section.finding(f"{subject} failed. {failure['text']}", caution=True)
    found = run_summary.record_counts(results)["presences"].sum()
    if fitted and 0 < found < _FEW_PRESENCES and results.run.get("response") != "continuous":
        text = f"It rests on only {count(found, 'presence')}; a few more could change the picture."
        section.finding(text, caution=True)
    _drivers(section, results)
    areas = run_summary.main_rows(results, "areas", threshold=results.threshold).get(species, [])
    if not run_summary.lacks_skill(scores, species):
        _present(section, results, areas)
    for projection in claims.projections(results):
        _scenarios(section, results, projection)
    if not run_summary.lacks_skill(scores, species):
        _novelty(section, areas)


def _why_untested(results: Results) -> str:
    if run_summary.validation(results) == "none":
        return " The study did not ask for validation."
    return " The species is too scarce to validate." * bool(
        results.rows("notes", code=Code.TOO_SCARCE)
    )


def _skill(section: Section, results: Results, scores: list[Score]) -> None:
    best, name = scores[0], results.taxon(results.species[0])
    subject = (
        "The model" if len(scores) == 1 else f"The best of {len(scores)} models, “{best.model}”,"
    )
    if any(other.value > best.value for other in scores):
        subject = f"The model “{best.model}”"
    if level := run_summary.levels(results).get(best.model):
        subject = f"At the {level} level, t{subject[1:]}"
    spread = "" if math.isnan(best.sd) else f"\xa0±\xa0{best.sd:.2f} across folds"
    if best.metric == "auc":
        other = "a background point" if results.run.get("response") == "presence" else "an absence"
        task = Markup("where {} is found").format(name)
        evidence = (
            f"it ranks a presence above {other} {best.value:.0%} of the time "
            f"({best}{spread}; chance is 0.5)"
        )
    else:
        task = Markup("the amounts of {}").format(name)
        evidence = f"its predictions have a {best}{spread} with what was recorded"
    if best.is_inconclusive and best.earned == "no skill":
        opening = Markup("{} has not been shown to predict {}.").format(subject, task)
    elif best.is_inconclusive:
        opening = Markup("{} describes {}, but does not show why.").format(subject, task)
    else:
        opening = Markup("{} is {} at predicting {}.").format(subject, best.in_words, task)
    held_out = f" On {run_summary.held_out_data(results)} {evidence}."
    if "test_metrics" in results.tables:
        opening = Markup("Its own records give a second opinion. ") + opening
    section.finding(
        opening + held_out + run_summary.ADVICE.get(best.grade, ""),
        caution=best.is_weak or best.is_inconclusive,
    )


def _null_test(section: Section, results: Results) -> None:
    (species,), levels = results.species, run_summary.levels(results)
    tests = {row["model"]: row["value"] for row in results.rows("metrics", metric="null_p")}
    main = run_summary.main_rows(results, "metrics").get(species, [])
    models = claims.with_other_levels(results, main[0]["model"]) if main else []
    if all_pass := len(models) > 1 and all(tests.get(own, 1) <= NULL_PASS for own in models):
        models = [max(models, key=tests.__getitem__)]
    for model in models:
        level = "every" if all_pass else f"the {levels.get(model)}"
        where = f" at {level} level" * (model in levels)
        for note in results.rows("notes", model=model, code=Code.NO_NULL_TEST):
            level = f"At the {levels[model]} level: " if model in levels else ""
            section.finding(level + note["text"], caution=True)
        if (p := tests.get(model)) is None:
            continue
        figure = f"null test, p\xa0=\xa0{p:.2g}; {NULL_PASS} or less passes"
        if p <= NULL_PASS:
            section.finding(
                f"The layers{where} fit the records better than shifted copies of them do "
                f"({figure})."
            )
        else:
            section.finding(
                f"These records cannot tell the layers' effect from geography{where}: shifted "
                f"copies of the layers often fit them as well ({figure}). That is common for rare "
                "and narrow species, and does not show that the layers have no effect. Every map "
                "and table follows, but its predictors and scenarios are not findings.",
                caution=True,
            )


def _drivers(section: Section, results: Results) -> None:
    unfounded = run_summary.unfounded(results)
    for species, rows in run_summary.main_rows(
        results, "importance", measure="permutation"
    ).items():
        ranked = claims.leading(rows)
        if not ranked or (species, rows[0]["model"]) in unfounded:
            continue
        liked = preferences(results, rows[0]["model"], ranked)
        sentences = [f"The species prefers places with {liked}."] * bool(liked)
        if len(rows) > 1:
            names = series(
                f"{results.names.in_sentence(name)} ({share:.0f}%)"
                for name, share in ranked.items()
            )
            subject = _subject(results, rows)
            sentences.append(f"Of {len(rows)} predictors, {subject} leans most on {names}.")
        if sentences:
            section.finding(" ".join(sentences))


def _subject(results: Results, rows: list[Row]) -> str:
    model = rows[0]["model"]
    if level := run_summary.levels(results).get(model):
        return f"the {level} level"
    return f"the model “{model}”" if len(run_summary.model_names(results)) > 1 else "the model"


def _present(section: Section, results: Results, areas: list[Row]) -> None:
    for area in areas:
        if area["scenario"] == "present" and area["total_km2"] > 0:
            share = percent(area["range_km2"] / area["total_km2"])
            text = (
                f"At present {_subject(results, areas)} finds {share} of the mapped area suitable"
            )
            size = f": about {claims.area(results, area['range_km2'])}"
            section.finding(
                text + size * bool(results.run.get("crs")) + "." + _support(results, area)
            )


def _support(results: Results, area: Row) -> str:
    if not math.isfinite(km2 := area.get("supported_km2", math.nan)) or not area["range_km2"]:
        return ""
    radius = roughly(results.rows("extent")[0]["support_km"])
    near = f"within {radius}\xa0{'km' if results.run.get('crs') else 'map units'} of a record"
    if km2 >= _PARTLY_COVERED * area["range_km2"]:
        return f" The records support nearly all of it, as it lies {near}."
    return (
        f" Suitable is not occupied: the records support {claims.area(results, km2)} of it "
        f"({percent(km2 / area['range_km2'])}), the part {near}."
    )


def _scenarios(section: Section, results: Results, projection: claims.Projection) -> None:
    rows = projection.moving
    many = len(rows) > run_summary.MOST_SCENARIOS
    for own in [rows] if many else [[row] for row in rows]:
        subject = f"the range{projection.at_level}, now {claims.starting_area(results, own)}"
        subject += " where the scenario has data" * _is_partly_covered(results, own) + ","
        if many:
            text = f"If the species moves freely, {subject} {claims.changes_in_words(own)}."
        else:
            text = (
                f"In the {own[0]['scenario']} scenario, {subject} "
                f"{claims.change_in_words(own[0])} if the species moves freely."
            )
            if limited := projection.limited.get(name := own[0]["scenario"]):
                moving = claims.dispersal_in_words(results, name)
                text += f" If it moves {moving}, the range {claims.change_in_words(limited)}."
            if staying := projection.staying.get(own[0]["scenario"]):
                text += f" If it cannot move, the range {claims.change_in_words(staying)}."
        frozen = claims.frozen_in_words(results, projection, own)
        section.finding(text + frozen, caution=bool(frozen))


def _is_partly_covered(results: Results, changes: list[Row]) -> bool:
    """Whether a scenario lacks data for some of the present range, which then does not count."""
    whole = results.rows(
        "areas", model=changes[0]["model"], scenario="present", threshold=results.threshold
    )
    counted = min(row["present_km2"] for row in changes)
    return any(counted < _PARTLY_COVERED * area["range_km2"] for area in whole)


def _novelty(section: Section, areas: list[Row]) -> None:
    if worst := run_summary.most_novel(areas):
        when = (
            "At present"
            if worst["scenario"] == "present"
            else f"In the {worst['scenario']} scenario,"
        )
        section.finding(
            f"{when} {percent(run_summary.novel_share(worst))} of the map has conditions outside "
            "those that the model was fitted on. It extrapolates there; see the novelty map.",
            caution=True,
        )
