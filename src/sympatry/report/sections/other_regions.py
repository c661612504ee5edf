"""What a model makes of another region, and how far that region's conditions are the niche's."""

from sympatry.report import claims, run_summary
from sympatry.report.phrasing import percent
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Other regions"
TABLES = ("areas",)
ORDER = 34
_MEASURES = {
    "region_in_niche": "Share of the region whose conditions lie within the niche at home",
    "niche_available": "Share of the niche whose conditions the region has",
    "niche_d": "Overlap of the niche with the region's conditions (Schoener's D)",
    "regions_d": "Overlap of the two regions' conditions (D)",
}


def write_species(section: Section, results: Results) -> None:
    (species,), names = results.species, results.run.get("elsewhere")
    if not names:
        return
    areas = run_summary.main_rows(results, "areas", threshold=results.threshold).get(species, [])
    rows = [row for row in areas if row["scenario"] in names and row["total_km2"] > 0]
    overlaps = results.rows("niche_overlap")
    for row in rows[-run_summary.MOST_SCENARIOS :]:
        own = {at["measure"]: at["value"] for at in overlaps if at["scenario"] == row["scenario"]}
        text = (
            f"In {row['scenario']}, {percent(row['range_km2'] / row['total_km2'])} of the map is "
            f"suitable: about {claims.area(results, row['range_km2'])}."
        )
        if own:
            text += (
                f" That region has {percent(own['niche_available'])} of the conditions that the "
                "species lives in at home."
            )
        if (species, row["model"]) not in run_summary.unfounded(results):
            section.finding(text)
    section.text(
        "Another region is mapped from its layers alone: no spatial field, accessible area or "
        "record at home bears on it. A species may spread there into conditions that it lacks at "
        "home, so an unsuitable place is not safe from it."
    )
    columns = {"scenario": "Region", "total_km2": "Mapped, km²", "range_km2": "Suitable, km²"}
    section.table(rows, columns=columns | {"novel_km2": "Extrapolated, km²"})
    section.table(
        [row | {"measure": _MEASURES[row["measure"]]} for row in overlaps],
        "From 0 to 1, on the two leading principal components of both regions' numeric layers.",
        {"scenario": "Region", "measure": "Measure", "value": "Value"},
    )


def write(section: Section, results: Results) -> None:
    if "niche_overlap" in results.tables:
        section.later_method(
            "The niche was compared with other regions by kernel densities on two principal "
            "components [broennimann2012]."
        )
