"""How the range changes under each scenario."""

import math
from functools import partial

from sympatry.core.wording import with_units
from sympatry.report import claims, figures, run_summary
from sympatry.report.phrasing import roughly, term
from sympatry.report.results import Results
from sympatry.report.section import Section, Shown

TITLE = "Range change"
TABLES = ("range_change",)
ORDER = 35
_COLUMNS = ("model", "scenario", "threshold", "dispersal", "present_km2", "future_km2")
_POINTS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def write(section: Section, results: Results) -> None:
    for name in results.run.get("dispersal", {}):
        moving = claims.dispersal_in_words(results, name)
        section.later_method(
            f"In the {name} scenario, a species with limited dispersal moves {moving}."
        )


def write_species(section: Section, results: Results) -> None:
    section.text(
        "The change depends on where the edge of the range is drawn and on whether the species "
        "can reach new ground, so each choice is shown. Only cells with data on both dates count."
    )
    rows = results.rows("range_change")
    caption = "Lines are 95% intervals." if "change_lower" in rows[0] else ""
    section.figure("range-change", partial(figures.range_change, results), caption)
    novel = {(a["model"], a["scenario"]): run_summary.novel_share(a) for a in results.rows("areas")}
    for row in rows:
        row["threshold"] = term(row["threshold"])
        row["change"] = Shown.change(row["change_percent"])
        row["extrapolated"] = Shown.share(novel.get((row["model"], row["scenario"]), math.nan))
    names = (*_COLUMNS, "change", "gained_km2", "lost_km2", "extrapolated")
    _shifts(section, results)
    with section.folded("Areas in km²"):
        section.table(rows, columns={name: term(name) for name in names})


def _shifts(section: Section, results: Results) -> None:
    unit = results.run.get("elevation_units") or ""
    length = "km" if results.run.get("crs") else "map units"
    founded = {own.model for own in claims.projections(results)}
    for rows in run_summary.main_rows(results, "range_shift").values():
        for row in rows:
            turned = math.isfinite(row["bearing"])
            row["towards"] = _POINTS[round(row["bearing"] / 45) % 8] if turned else None
        moves = [row for row in rows if row["dispersal"] == "full" and row["towards"]]
        if moves and rows[0]["model"] in founded:
            far = max(moves, key=lambda row: row["shift_km"])
            text = (
                f"In the {far['scenario']} scenario, the centre of the suitable area moves about "
                f"{roughly(far['shift_km'])}\xa0{length} {far['towards']}"
            )
            if math.isfinite(rise := far["elevation_shift"]):
                height = roughly(abs(rise)) + (f"\xa0{unit}" if unit else ", in the layer's units")
                text += f", and its mean elevation {'rises' if rise > 0 else 'falls'} by {height}"
            section.finding(text + ".")
        columns = {"scenario": "Scenario", "dispersal": "Dispersal", "shift_km": "Centre moves, km"}
        columns |= {
            "towards": "Towards",
            "elevation_shift": with_units("Change in elevation", unit),
        }
        section.table(rows, f"By the model “{rows[0]['model']}”.", columns)
