"""How many there are, or how much ground is occupied, by region and year."""

import math
from functools import partial

from sympatry.core.tables import WHOLE_MAP
from sympatry.plot import charts
from sympatry.report import run_summary
from sympatry.report.phrasing import label, number, signed_percent
from sympatry.report.results import Results
from sympatry.report.run_summary import Row
from sympatry.report.section import Section

TITLE = "Totals"
TABLES = ("totals",)
ORDER = 37
_MOST_REGIONS = 9
_MEANINGS = {
    "km² occupied": "Each cell counts by its chance of being occupied, at the scale of one site.",
    "individuals": "These are the individuals that a survey would count, not those that it misses.",
}
_INDEX = (
    "This is an index: what would be counted if one site were surveyed in every cell. For numbers "
    "of individuals, give the area of a site as site_km2 under [totals]."
)


def write(section: Section, results: Results) -> None:
    section.later_method(
        "Totals were summed over the map's cells, with intervals from joint draws of the posterior."
    )


def write_species(section: Section, results: Results) -> None:
    (rows,) = run_summary.main_rows(results, "totals").values()
    unit, now = rows[0]["unit"], [row for row in rows if row["scenario"] == "present"]
    whole = [row for row in now if row["region"] == WHOLE_MAP]
    last, yearly = whole[-1], len(whole) > 1
    total, lower, upper = (number(float(f"{last[end]:.3g}")) for end in ("total", "lower", "upper"))
    text = f"Over the whole map, the model “{last['model']}” expects {total} {unit}"
    text += f" in {label(last['year'])}" * yearly + f" (95% interval {lower} to {upper})."
    if yearly:
        text += f" The change since {label(whole[0]['year'])} is {_change(last)}."
    section.finding(text)
    section.text(
        f"{_MEANINGS.get(unit, _INDEX)} The 95% intervals come from joint draws of the posterior, "
        "and are for the expected total. They hold only if the sites stand for the whole map."
    )
    ranked = sorted(now, key=lambda row: -row["total"])
    largest = list(dict.fromkeys(row["region"] for row in ranked))
    shown = sorted(rows, key=lambda row: largest.index(row["region"]))
    drawn = [row for row in shown if row["region"] in largest[:_MOST_REGIONS]]
    if yearly:
        series = [row for row in drawn if row["scenario"] == "present"]
        options = {"panels": "region", "lower": "lower", "upper": "upper", "y_label": unit}
        chart = partial(
            charts.lines, series, "year", "total", markers=True, shared=False, **options
        )
    else:
        chart = partial(
            charts.intervals,
            drawn,
            "region",
            "total",
            "lower",
            "upper",
            by="scenario",
            x_label=unit,
        )
    section.figure("totals", chart, "The largest totals, with 95% intervals.")
    lines = [
        row
        | {
            "year": label(row["year"]) if row["year"] == row["year"] else None,
            "change": _change(row),
        }
        for row in shown
    ]
    names = ("region", "scenario", "year", "total", "lower", "upper", "change")
    caption = "A year's change is from the first year, and a scenario's from the present."
    section.table(lines, caption, {name: name.capitalize() for name in names})


def _change(row: Row) -> str:
    ends = [row.get(name, math.nan) for name in ("change_percent", "change_lower", "change_upper")]
    return "{} ({} to {})".format(*map(signed_percent, ends)) if math.isfinite(sum(ends)) else ""
