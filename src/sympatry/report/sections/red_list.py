"""Extent of occurrence, area of occupancy, and the Red List thresholds that they pass."""

from sympatry.report import claims
from sympatry.report.phrasing import count, decimals, series
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Red List screening"
TABLES = ("red_list",)
ORDER = 38
_CATEGORIES = {"CR": "Critically Endangered", "EN": "Endangered", "VU": "Vulnerable"}
_MEASURES = {
    "eoo_km2": "Extent of occurrence, km²",
    "aoo_km2": "Area of occupancy, km²",
    "full": "Decline in suitable area if the species moves freely, %",
    "limited": "Decline in suitable area within reach, %",
    "none": "Decline in suitable area if it cannot move, %",
    "supported": "Loss of the range that the records support, %",
}
_ASSUMING = {
    "full": ", even with free movement,",
    "limited": ", with limited dispersal,",
    "none": ", if the species cannot move,",
    "supported": ", within the range that the records support,",
}
_NO_ASSESSMENT = "This is a screening, not a Red List assessment."
_CONDITIONS = (
    "Criterion B also needs two of three conditions: severe fragmentation or few locations, "
    "continuing decline, and extreme fluctuations. Criterion A3 is about the number of mature "
    "individuals over ten years or three generations, up to 100 years, for which suitable area is "
    "only a stand-in. Both areas are lower bounds, and the area of occupancy is far too low unless "
    "the whole range was searched. They describe the records given, not the world's population."
)


def write_species(section: Section, results: Results) -> None:
    (extent,), rows = results.rows("extent"), _founded(results)
    eoo, aoo = (claims.area(results, extent[name]) for name in ("eoo_km2", "aoo_km2"))
    text = f"The records span {eoo} (extent of occurrence) and fill {aoo} (area of occupancy)."
    if passed := _passed(_likeliest(results, rows)):
        section.finding(f"{text} {passed} {_NO_ASSESSMENT}")
    section.text(
        f"{text} They come from all {count(extent['places'], 'place')} with a valid record, "
        "whether or not a model used it."
    )
    if extent["hull_km2"] < extent["aoo_km2"]:
        section.text(
            "The records are too few, too close or too nearly in a line to enclose more than they "
            "occupy, so the extent is set to the area of occupancy, as the IUCN's guidelines say."
        )
    if extent.get("places_off_map", 0) > 0:
        section.finding(
            f"The extent of occurrence takes in {count(extent['places_off_map'], 'place')} off the "
            f"map. Check them: without them it is {claims.area(results, extent['eoo_on_map_km2'])} "
            f"and not {eoo}.",
            caution=True,
        )
    for row in rows:
        row["measure"], row["category"] = (
            _MEASURES[row["measure"]],
            _CATEGORIES.get(row["category"], "none"),
        )
        if row["criterion"] == "A3":
            row["value"] = Shown(decimals(row["value"], 1), row["value"])
    columns = {"criterion": "Criterion", "scenario": "Scenario", "measure": "Figure"}
    columns |= {"value": "Value", "category": "Threshold passed"}
    section.table(rows, f"{_NO_ASSESSMENT} {_CONDITIONS}", columns)


def write(section: Section, results: Results) -> None:
    section.later_method(
        "Extent of occurrence (the geodesic minimum convex polygon) and area of occupancy (2 km "
        "cells of an equal-area grid) were measured from all valid records [iucn2022]."
    )
    if not results.in_many:
        return
    rows = _likeliest(results, _founded(results))
    lines = {
        own["species"]: {"Species": results.taxon(own["species"])}
        | {_MEASURES[name]: own[name] for name in ("eoo_km2", "aoo_km2")}
        for own in results.rows("extent")
    }
    for category in ("none", *reversed(_CATEGORIES)):  # the most threatened stands
        for row in rows:
            if row["category"] == category and row["species"] in lines:
                lines[row["species"]][row["criterion"]] = category
    key = series(f"{code} is {name}" for code, name in _CATEGORIES.items())
    caption = f"The highest threshold that is passed: {key}. {_NO_ASSESSMENT} {_CONDITIONS}"
    names = {name for line in lines.values() for name in line}
    order = ["Species", _MEASURES["eoo_km2"], _MEASURES["aoo_km2"], "B1", "B2", "A3"]
    section.table([*lines.values()], caption, {name: name for name in order if name in names})


def _founded(results: Results) -> list[Row]:
    """The areas, and the declines by the models whose projections are findings."""
    speaking = {own.species: own.model for own in claims.projections(results)}
    rows = results.rows("red_list")
    return [row for row in rows if row["model"] in ("", speaking.get(row["species"]))]


def _likeliest(results: Results, rows: list[Row]) -> list[Row]:
    """Without declines that may be none, or that leave out a dispersal that the study gives."""
    changes = results.rows("range_change", threshold=results.threshold)
    names = ("species", "model", "scenario")
    clear = {(*map(row.get, names), row["dispersal"]) for row in changes if claims.is_clear(row)}
    limited = results.run.get("dispersal", {})

    def stands(row: Row) -> bool:
        dispersal = "none" if row["measure"] == "supported" else row["measure"]
        outdone = dispersal == "none" and row["scenario"] in limited
        return (*map(row.get, names), dispersal) in clear and not outdone

    return [row for row in rows if row["criterion"] != "A3" or stands(row)]


def _passed(rows: list[Row]) -> str:
    """The highest threshold of each criterion, in sentences."""
    found: dict[str, Row] = {}
    for code in _CATEGORIES:
        for row in rows:
            if row["category"] == code:
                found.setdefault(row["criterion"], row | {"category": _CATEGORIES[code]})
    sentences = []
    # Any species with few records passes a threshold of B2, so that alone is no finding.
    if "B1" in found:
        limits = [
            f"{found[name]['category']} under {name}" for name in ("B1", "B2") if name in found
        ]
        sentences.append(
            "If these records cover the species' whole range, that passes the IUCN's limit for "
            f"{' and for '.join(limits)}."
        )
    if decline := found.get("A3"):
        sentences.append(
            f"The decline in the {decline['scenario']} scenario{_ASSUMING[decline['measure']]} is "
            f"as large as the threshold of {decline['category']} under the IUCN's criterion A3, "
            "which applies only if it comes within ten years or three generations."
        )
    return " ".join(sentences)
