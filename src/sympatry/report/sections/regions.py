"""How much of each range lies in the study's regions, and how that changes."""

import math
from functools import partial
from statistics import median
from typing import cast

from sympatry.plot import charts
from sympatry.report import claims, run_summary
from sympatry.report.figures import MOST_SERIES
from sympatry.report.phrasing import percent, series, signed_percent
from sympatry.report.results import Results, Row
from sympatry.report.section import Section, Shown

TITLE = "Regions"
TABLES = ("regions",)
ORDER = 36
_MOST_DRAWN, _MOST_LISTED = 12, 30
_COLUMNS = {
    "region_km2": "Area, km²",
    "range_km2": "Suitable, km²",
    "share_of_range": "Share of the suitable area",
    "supported_km2": "Supported by records, km²",
    "change_percent": "Change",
    "limited_km2": "Within reach, km²",
}


def write_species(section: Section, results: Results) -> None:
    (species,) = results.species
    together = run_summary.main_rows(results, "regions_union")[species]
    model, table = together[0]["model"], results.tables["regions"]
    if not run_summary.lacks_skill(run_summary.main_scores(results), species):
        _finding(section, results, together, (species, model) not in run_summary.unfounded(results))
    table = table[(table["model"] == model) & (table["mapped_km2"] > 0)]
    largest = table.groupby("region")["range_km2"].max().nlargest(_MOST_LISTED).index
    rows = cast(list[Row], table[table["region"].isin(largest)].to_dict("records"))
    rows.sort(key=lambda row: largest.get_loc(row["region"]))
    section.text(
        f"By the model “{model}”. A cell on a border is shared by area. Regions may overlap, so "
        "their shares need not add up; in “all together”, no ground counts twice."
    )
    scenarios = table["scenario"].unique().tolist()[:MOST_SERIES]
    drawn = [r for r in rows if r["region"] in largest[:_MOST_DRAWN] and r["scenario"] in scenarios]
    chart = partial(
        charts.bars, drawn, "region", "range_km2", by="scenario", x_label="Suitable area, km²"
    )
    if drawn:
        section.figure("regions", chart, "The regions that hold the most suitable area.")
    lines = [_shown(row) for row in ([own | {"region": "all together"} for own in together] + rows)]
    caption = "Change assumes free movement. tables/regions.csv has every region and model."
    section.table(lines, caption, {"region": "Region", "scenario": "Scenario"} | _COLUMNS)


def write(section: Section, results: Results) -> None:
    if not results.in_many:
        return
    rows = [row for own in run_summary.main_rows(results, "regions_union").values() for row in own]
    if shares := [row["share_of_range"] for row in rows if row["scenario"] == "present"]:
        section.finding(
            f"The regions together hold {percent(min(shares))} to {percent(max(shares))} of each "
            f"species' suitable area, and {percent(median(shares))} at the median."
        )
    lines = [_shown(row) | {"species": results.taxon(row["species"])} for row in rows]
    columns = {"species": "Species", "scenario": "Scenario"} | _COLUMNS
    del columns["region_km2"]
    section.table(lines, "Each species within all the regions together.", columns)


def _finding(section: Section, results: Results, rows: list[Row], projects: bool) -> None:
    now = next((row for row in rows if row["scenario"] == "present" and row["mapped_km2"]), None)
    if now is None:
        return
    text = (
        f"The regions together hold {percent(now['share_of_range'])} of the suitable area "
        f"({claims.area(results, now['range_km2'])})"
    )
    if math.isfinite(now["share_of_supported"]):
        text += f", and {percent(now['share_of_supported'])} of the part that the records support"
    later = [row for row in rows if math.isfinite(row["change_percent"])]
    if projects and 0 < len(later) <= run_summary.MOST_SCENARIOS:
        changes = (
            f"{signed_percent(row['change_percent'])} in the {row['scenario']} scenario"
            for row in later
        )
        text += f". The suitable area within them changes by an estimated {series(changes)}"
    section.finding(text + ".")


def _shown(row: Row) -> Row:
    return row | {
        "supported_km2": row["supported_km2"] if row["scenario"] == "present" else None,
        "share_of_range": Shown.share(row["share_of_range"]),
        "change_percent": Shown.change(row["change_percent"]),
    }
