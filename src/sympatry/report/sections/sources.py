"""Several sources of records: what each adds on held-out survey sites, and where they disagree."""

from statistics import fmean

from sympatry.report.claims import Gain
from sympatry.report.phrasing import between, series
from sympatry.report.results import Results
from sympatry.report.run_summary import Row
from sympatry.report.section import Section, Shown

TITLE = "Sources of records"
TABLES = ("sources",)
_KINDS = {
    "presence": "presence-only",
    "binary": "presence/absence",
    "count": "counts",
    "visits": "repeat visits",
}
_COLUMNS = {
    "source": "Source",
    "kind": "Kind",
    "rows": "Rows",
    "presences": "Presences",
    "gain": "Adds to AUC",
    "agreement": "Agreement without it",
}


def write(section: Section, results: Results) -> None:
    kinds = {row["source"]: _KINDS[row["kind"]] for row in results.rows("sources")}
    sizes = results.tables["sources"].groupby("source")["rows"].agg(between)
    each = " a species" * results.in_many
    sources = series(f"“{name}” ({kind}, {sizes[name]} rows{each})" for name, kind in kinds.items())
    section.method(
        f"The sources {sources} were fitted "
        "together, as observations of one intensity, each with its own likelihood and intercept. "
        f"Maps are on the scale of “{next(iter(kinds))}”, and were scored on its held-out sites, "
        "with each fold withheld from every source."
    )
    section.odmap(
        "Biodiversity data", "Response data type", "; ".join(dict.fromkeys(kinds.values()))
    )
    section.odmap("Biodiversity data", "Sample size", f"{sources}.")
    if _KINDS["presence"] in kinds.values():
        compared = "Presence-only sources were compared with background points of the study area."
        section.odmap("Biodiversity data", "Background data", compared)


def write_species(section: Section, results: Results) -> None:
    for place, model in enumerate(results.distinct("sources", "model")):
        rows = results.rows("sources", model=model)
        gains = {}
        for row in rows:
            row["kind"] = _KINDS[row["kind"]]
            if folds := results.rows("source_scores", model=model, source=row["source"]):
                gain = Gain.over([own["auc"] - own["auc_without"] for own in folds])
                gains[row["source"]], row["gain"] = gain, Shown(str(gain), gain.mean)
                row["agreement"] = fmean(own["agreement"] for own in folds)
        caption = (
            f"The model “{model}” against refits without each source, at held-out sites of "
            f"“{rows[0]['source']}”. Agreement is the rank correlation of the two predictions."
        )
        section.table(rows, caption if gains else f"The sources of the model “{model}”.", _COLUMNS)
        for source, gain in gains.items() if not place else ():
            if gain.sign and source != rows[0]["source"]:
                verb = "raises" if gain.sign > 0 else "lowers"
                text = f"The source “{source}” {verb} the held-out AUC: {gain}."
                section.finding(text, caution=gain.sign < 0)
        for row in rows[1:]:
            _departures(section, results, model, row["source"])
    section.maps(
        results.rows("maps", base_kind="source-bias", scenario="present"),
        "Where the casual records and the surveys disagree.",
    )


def _departures(section: Section, results: Results, model: str, source: str) -> None:
    start = f"{source}.bias."
    own = [row for row in results.rows("effects", model=model) if row["term"].startswith(start)]
    clear = [row for row in own if row["lower"] * row["upper"] > 0]

    def in_words(row: Row) -> str:
        name = results.names.in_sentence(row["term"].removeprefix(start))
        return f"{'higher' if row['mean'] > 0 else 'lower'} {name}"

    if clear := [row for row in clear if not row["term"].endswith(")")]:
        section.text(
            f"The source “{source}” disagrees with the rest: it has more records at "
            f"{series(map(in_words, clear))} than they can explain. The model takes that as bias."
        )
    elif own:
        section.text(f"“{source}” does not clearly disagree with the rest on any one predictor.")
