"""Fields, residual autocorrelation, effects that depend on the model, criteria and meshes."""

import math
from collections import Counter
from functools import partial

from sympatry.core.tables import ALL_ROWS, SIGNIFICANT
from sympatry.report import run_summary
from sympatry.report.illustration import Detail
from sympatry.report.phrasing import count, number, percent, quoted, series
from sympatry.report.results import Results
from sympatry.report.section import Section
from sympatry.report.sections import _spatial_figures as figures
from sympatry.report.sections import _spatial_tables as tables

TITLE = "Space and time"
TABLES = ("hyperparameters", "spatial_residuals", "spatial_effects", "spatial_meshes")
ORDER = 32
_FLATTERED = 0.05  # of AUC


def write(section: Section, results: Results) -> None:
    _methods(section, results)
    if results.in_many:
        _findings(section, results)
        _residuals(section, results)
        _headed(section, "Direction of the effects", tables.signs(results))
        _headed(section, "Bayesian models on equal data", tables.criteria(results))


def write_species(section: Section, results: Results) -> None:
    _findings(section, results)
    _residuals(section, results)
    _fields(section, results)
    _headed(section, "Direction of the effects", tables.signs(results))
    _stability(section, results)
    _headed(section, "Bayesian models on equal data", tables.criteria(results))
    _meshes(section, results)
    _scenarios(section, results)


def _scenarios(section: Section, results: Results) -> None:
    if not (rows := figures.scenarios(results)) or section.detail < Detail.USUAL:
        return
    figure = partial(figures.small_maps, results, rows)
    section.heading("Models and scenarios side by side")
    section.figure("models-by-scenario", figure, "Suitability, on one colour scale.")
    if any(name.endswith(".rho") for name in results.distinct("hyperparameters", "name")):
        section.text(
            "After the last occasion an AR(1) field fades by rho at each step, and the map falls "
            "back on the predictors. So a forecast's change in range is partly a return to the "
            "average, not a trend. Read it beside its uncertainty map."
        )


def _residuals(section: Section, results: Results) -> None:
    if "spatial_residuals" not in results.tables:
        return
    section.heading("What the models leave unexplained")
    section.text(
        "Moran's I is near 0 if the errors at neighbouring sites are unrelated. If p is small they "
        "are alike: the model has missed a pattern, and its intervals are too narrow. The "
        "in-sample AUC is the figure that many papers give. It is not a "
        "test, and most flatters a field, which can follow the very sites that it is scored on."
    )
    section.table(*tables.comparison(results))


def _fields(section: Section, results: Results) -> None:
    rows, caption, columns = tables.hyperparameters(results)
    if rows or "spatial_variograms" in results.tables:
        section.heading("The reach and strength of the pattern")
    section.table(rows, caption, columns)
    section.figure(
        "variograms",
        partial(figures.variograms, results),
        "How unlike the residuals of two sites are, by their distance apart; 1 means unrelated. A "
        "curve is fitted where Moran's I is significant. Shading is the 95% interval of a field's "
        "practical range. The variogram's range is a rough figure with no interval, and for "
        "presence/absence it tends to be the shorter.",
    )
    section.figure(
        "fields-by-occasion",
        partial(figures.small_maps, results, figures.fields(results)),
        "The mean of the field, on the link scale: where the species is more (blue) or less "
        "(brown) common than the predictors explain.",
    )


def _headed(section: Section, heading: str, table: tables.Shaped) -> None:
    if table[0]:
        section.heading(heading)
        section.table(*table)


def _stability(section: Section, results: Results) -> None:
    rows, caption, columns = tables.stability(results)
    if rows:
        section.heading("Do the effects hold within the species' own range?")
        section.text(
            "Each model was refitted to the sites within the presences' bounding box. An effect "
            "that moves owes something to distant absences, and may not carry to other places."
        )
        section.figure("stability", partial(figures.stability, results), "With 95% intervals.")
        section.table(rows, caption, columns)


def _meshes(section: Section, results: Results) -> None:
    if "spatial_triangles" in results.tables and section.detail >= Detail.USUAL:
        section.heading("The mesh")
        caption = (
            "The field is worked out at the triangles' corners, which are closest near the sites."
        )
        section.figure("mesh", partial(figures.meshes, results), caption)
    rows, caption, columns = tables.meshes(results)
    if rows:
        section.heading(f"Meshes for {rows[0]['model']}")
        section.text(
            "A mesh is fine enough once a finer one no longer changes the range or the scores. "
            "This comparison chose nothing: the model keeps the mesh that the study gives it."
        )
        section.table(rows, caption, columns)


def _findings(section: Section, results: Results) -> None:
    for sentence in (_autocorrelation(results), _lost_effects(results), _winner(results)):
        if sentence:
            section.finding(sentence)
    if len(results.species) == 1 and (sentence := _flattery(results)):
        section.finding(sentence)


def _autocorrelation(results: Results) -> str:
    rows = results.rows("spatial_residuals")
    tried = Counter(row["model"] for row in rows)
    left = Counter(row["model"] for row in rows if row["p"] < SIGNIFICANT)
    if not left:
        return "No model leaves significant autocorrelation in its residuals." * bool(rows)
    clear = [model for model in tried if model not in left]
    if len(results.species) == 1:
        named = quoted(left)
    else:
        named = series(f"“{model}” ({left[model]} of {tried[model]} species)" for model in left)
    return (
        f"Neighbouring sites share their errors under {named}, so intervals there are too narrow."
        + f" Under {quoted(clear)} no such pattern is found." * bool(clear)
    )


def _lost_effects(results: Results) -> str:
    """Effects that are clear only to a model which leaves autocorrelation."""
    tests = results.rows("spatial_residuals")
    clean = {(row["species"], row["model"]): row["p"] >= SIGNIFICANT for row in tests}
    clear: dict[tuple[str, str], dict[bool, list[bool]]] = {}
    for row in results.rows("spatial_effects", data=ALL_ROWS):
        trusted = clean.get((row["species"], row["model"]))
        if trusted is not None and math.isnan(row.get("occasion", math.nan)):
            votes = clear.setdefault((row["species"], row["term"]), {True: [], False: []})
            votes[trusted].append(row["sign"] != 0)
    claimed = {key: votes for key, votes in clear.items() if any(votes[False]) and votes[True]}
    if not (lost := [term for (_, term), votes in claimed.items() if not any(votes[True])]):
        return ""
    which = f": {series(lost)}" if len(results.species) == 1 else ""
    return (
        f"Of {count(len(claimed), 'effect')} that such a model finds clear, {len(lost):,} "
        f"{'is' if len(lost) == 1 else 'are'} unclear once the pattern is accounted for{which}."
    )


def _winner(results: Results) -> str:
    groups = tables.comparable(results)
    if not groups:
        return ""
    if len(groups) == 1:
        best, second, *_ = groups[0]
        gap = second["waic"] - best["waic"]
        if gap < 2:
            both = quoted([best["model"], second["model"]])
            return f"On the same records, WAIC cannot tell {both} apart."
        return (
            f"On the same records “{best['model']}” has the lowest WAIC, {gap:,.0f} below that of "
            f"“{second['model']}”."
        )
    wins = Counter(group[0]["model"] for group in groups).most_common()
    named = series(f"“{model}” in {times} of {len(groups)}" for model, times in wins)
    return f"Among Bayesian models of the same records, WAIC favours {named} comparisons."


def _flattery(results: Results) -> str:
    held_out = {row["model"]: row["value"] for row in results.rows("metrics", metric="auc")}
    spatial = set(results.distinct("hyperparameters", "model")) & set(held_out)
    rows = [r for r in results.rows("metrics", metric="training_auc") if r["model"] in spatial]
    worst = max(rows, key=lambda row: row["value"] - held_out[row["model"]], default=None)
    if worst is None or worst["value"] - held_out[worst["model"]] < _FLATTERED:
        return ""
    return (
        f"On its own sites “{worst['model']}” scores AUC\xa0{worst['value']:.2f}, but on "
        f"{run_summary.held_out_data(results)} {held_out[worst['model']]:.2f}: a spatial term says "
        "little about places far from any record."
    )


def _methods(section: Section, results: Results) -> None:
    asked = (results.run.get("analyses") or {}).get("spatial") or {}
    if "spatial_residuals" in results.tables:
        near = f"each site's {asked.get('neighbours', 8)} nearest neighbours"
        if "within_km" in asked:
            near = f"the sites within {asked['within_km']:g} {tables.unit(results)}"
        sentence = (
            f"Response residuals were examined by variograms and by Moran's I [moran1950] over "
            f"{near}, with a one-sided test that allows for unequal variances."
        )
        section.later_method(sentence)
    if shares := results.distinct("spatial_effects", "share"):
        low, high = percent(min(shares)), percent(max(shares))
        section.later_method(
            "The stability of effects was judged by refitting within the presences' bounding box "
            f"({low if low == high else f'{low} to {high}'} of the rows)."
        )
    if tables.comparable(results):
        section.later_method(
            "Bayesian models of the same rows were compared by WAIC [watanabe2010], DIC "
            "[spiegelhalter2002] and the mean negative log conditional predictive ordinate (LCPO)."
        )
    if edges := results.distinct("spatial_meshes", "max_edge"):
        section.later_method(
            f"Meshes with edges of at most {series(map(number, edges))} {tables.unit(results)} "
            "were compared, without choosing among them."
        )
