"""Every map of the run, in a viewer for each species and one for maps of the whole study."""

from functools import partial

from sympatry.report import figures, run_summary
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Maps"
TABLES = ("maps",)
ORDER = 10
_CIRCLES = "The range ends in circles round the outermost records, which can give them away."


def write(section: Section, results: Results) -> None:
    section.maps(results.rows("maps", species=""), "These maps are of all the species together.")
    if "supported" in results.distinct("maps", "kind"):
        section.later_method(
            "The range that the records support is the suitable area within a tenth of the "
            "records' greatest span from any of them (the circular buffer method) [rivers2010]."
        )
    limits = results.run.get("range", {})
    within = [f"{limits.get('within_km', 0):g} km of a record"] * ("within_km" in limits)
    if within := within + ["a given accessible area"] * ("within" in limits):
        section.later_method(f"Ranges were limited to within {' and '.join(within)}.")


def write_species(section: Section, results: Results) -> None:
    # The viewer opens on its first map, which should be of the model that the finding is about.
    best = [rows[0]["model"] for rows in run_summary.main_rows(results, "maps").values()]
    rows = results.rows("maps")
    rows.sort(key=lambda row: (row["model"] not in best, row["scenario"] != "present"))
    circles = "within_km" in results.run.get("range", {}) and not results.run.get("exact_places")
    section.maps(rows, _CIRCLES * circles)
    own = [row for row in rows if row["model"] == rows[0]["model"] and row["kind"] == "suitability"]
    if own and own[0]["scenario"] == "present":
        model = own[0]["model"]
        draw = partial(figures.scenario_maps, results, model=model, side=section.map_side)
        caption = f"{results.quantity_of(model)} by the model “{model}”"
        ranges = {row["scenario"] for row in rows if row["kind"] == "range"}
        changes = ranges - {"present", *results.run.get("elsewhere", ())}
        caption += ", and how the range changes if the species moves freely." if changes else "."
        section.figure("maps", draw, caption)
