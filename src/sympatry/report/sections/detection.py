"""Repeat visits: how often a present species is missed, and which sites are occupied."""

from functools import partial

from sympatry.plot import charts
from sympatry.report.phrasing import count, percent
from sympatry.report.results import Results
from sympatry.report.section import Section

TITLE = "Detection"
TABLES = ("detection",)
_MOST_SITES = 25
_VAGUE = 4  # the ratio of detection's bounds past which occupancy is a guess
_SUMMARY = {
    "model": "Model",
    "sites": "Sites",
    "visits": "Visits",
    "naive_occupancy": "Seen at",
    "occupancy": "Occupied",
    "detection": "Detection",
    "lower": "Lower 95%",
    "upper": "Upper 95%",
    "visits_to_detect": "Visits needed",
}
_SITES = {
    "site": "Site",
    "occasion": "Occasion",
    "visits": "Visits",
    "occupancy": "Before its visits",
    "occupied": "After them",
}


def write(section: Section, results: Results) -> None:
    section.method(
        "Repeat visits were fitted with an occupancy model, in which a site is occupied or not "
        "throughout an occasion, a visit to an occupied site may miss the species, and no "
        "detection is false. Its maps show the probability of occupancy."
    )


def write_species(section: Section, results: Results) -> None:
    rows = results.rows("detection")
    first = rows[0]
    section.finding(
        f"A usual visit to an occupied site detects the species {percent(first['detection'])} "
        f"of the time. It was seen at {percent(first['naive_occupancy'])} of the sites, and "
        f"probably occupies {percent(first['occupancy'])}. An absence is 95% sure after "
        f"{count(first['visits_for_absence'], 'visit')} without it, at an average site."
    )
    if first["upper"] > _VAGUE * first["lower"]:
        bounds = f"{percent(first['lower'])} to {percent(first['upper'])}"
        section.finding(
            f"Detection is poorly known ({bounds}), so the true occupancy may be far higher or "
            "lower than the map's. More repeat visits would settle it.",
            caution=True,
        )
    section.text(
        f"With {count(first['visits_to_detect'], 'usual visit')}, the species is found at 95% of "
        f"the sites that it occupies; at the lower bound of detection, that takes "
        f"{first['visits_at_most']:,}. Where a site is as likely to be occupied as the average "
        f"one here, it takes {count(first['visits_for_absence'], 'blank visit')} to bring that "
        "chance under 5%."
    )
    section.table(
        rows, "Shares of the sites, and the chance of detection on a usual visit.", _SUMMARY
    )
    if curves := results.rows("detection_curves"):
        along = [
            row | {"at": row["value"] if row["value"] == row["value"] else str(row["category"])}
            for row in curves
        ]
        draw = partial(
            charts.lines, along, "at", "detection", by="model", panels="column", lower="lower",
            upper="upper", x_label="", y_label="Chance of detection", y_limits=(0, 1),
        )  # fmt: skip
        caption = (
            "Detection on one visit, with its 95% interval, as each column of the visit varies. A "
            "date is shown as its day of the year, and a time of day in hours."
        )
        section.figure("detection", draw, caption)
    blank = results.rows("site_occupancy", model=first["model"], detections=0)
    likeliest = sorted(blank, key=lambda row: -row["occupied"])[:_MOST_SITES]
    with section.folded("Where it was most likely missed"):
        caption = (
            "The chance of being occupied, at sites where the species was never seen. "
            "tables/site_occupancy.csv has every site."
        )
        shown = [
            row | {"occasion": f"{row['occasion']:g}"} if "occasion" in row else row
            for row in likeliest
        ]
        section.table(shown, caption, _SITES)
