"""What the evidence allows a finding to say of a range's change and of a gain in score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev

from scipy.special import stdtrit

from sympatry.report import run_summary
from sympatry.report.phrasing import (
    between,
    change,
    decimals,
    number,
    percent,
    series,
    signed_percent,
)
from sympatry.report.results import Results, Row

LEADING_PERCENT = 10
_LEAST_GAIN = 0.0005  # any less is printed as none


@dataclass(frozen=True)
class Gain:
    """The mean of a score's paired differences over the folds, and its 95% t interval."""

    mean: float
    lower: float
    upper: float

    @classmethod
    def over(cls, differences: Sequence[float]) -> "Gain":
        folds, mean = len(differences), fmean(differences)
        if folds < 2:
            return cls(mean, -math.inf, math.inf)
        error = stdev(differences) / math.sqrt(folds)
        reach = float(stdtrit(folds - 1, 0.975)) * error
        return cls(mean, mean - reach, mean + reach)

    @property
    def sign(self) -> int:
        """1 for a gain, -1 for a loss, and 0 if the folds cannot tell."""
        clear = abs(self.mean) >= _LEAST_GAIN and (self.lower > 0 or self.upper < 0)
        return int(math.copysign(1, self.mean)) if clear else 0

    def __str__(self) -> str:
        interval = f" (95% interval {signed(self.lower)} to {signed(self.upper)})"
        return signed(self.mean) + interval * math.isfinite(self.lower)


def signed(gain: float) -> str:
    return decimals(gain, 3, "+")


@dataclass(frozen=True)
class Projection:
    """One model's range under each scenario. `level` is blank unless it is a chain's.

    `moving` are the rows of `range_change` with free dispersal, and `staying` those with none;
    `limited` lies between.
    `leading` are the predictors that the model leans on, with their percent.
    """

    species: str
    model: str
    level: str
    moving: list[Row]
    staying: dict[str, Row]
    leading: dict[str, float]
    limited: dict[str, Row]

    @property
    def at_level(self) -> str:
        return f" at the {self.level} level" * bool(self.level)

    def frozen(self, results: Results, scenario: str) -> list[str]:
        """The leading predictors that a scenario holds at their present values."""
        held = results.run.get("frozen", {}).get(self.model, {}).get(scenario, ())
        return [name for name in self.leading if name in held]


def projections(results: Results) -> list[Projection]:
    """Those of each species' best model or, if that is a chain, of each of its levels.

    A model that has no skill, or that fails the null test, projects nothing worth a finding.
    """
    changes = run_summary.by_model(results, "range_change", threshold=results.threshold)
    weights = run_summary.by_model(results, "importance", measure="permutation")
    levels, unfounded = run_summary.levels(results), run_summary.unfounded(results)
    found = []
    for species, rows in run_summary.main_rows(
        results, "range_change", threshold=results.threshold
    ).items():
        for model in with_other_levels(results, rows[0]["model"]):
            own = [row for row in changes[species].get(model, ()) if row["present_km2"] > 0]
            if own and (species, model) not in unfounded:
                moving = [row for row in own if row["dispersal"] == "full"]
                staying = {row["scenario"]: row for row in own if row["dispersal"] == "none"}
                limited = {row["scenario"]: row for row in own if row["dispersal"] == "limited"}
                ranked = leading(weights.get(species, {}).get(model, []))
                level = levels.get(model, "")
                found.append(Projection(species, model, level, moving, staying, ranked, limited))
    return found


def with_other_levels(results: Results, model: str) -> list[str]:
    """The model alone or, if it is a level of a chain, every level from the top down."""
    chains = run_summary.chain_levels(results).values()
    return next((list(levels) for levels in chains if model in levels), [model])


def leading(importance: list[Row]) -> dict[str, float]:
    """The few predictors that a model leans on most, with their percent."""
    ranked = sorted(importance, key=lambda row: -row["value"])[:3]
    return {row["predictor"]: row["value"] for row in ranked if row["value"] >= LEADING_PERCENT}


def is_clear(row: Row) -> bool:
    """Whether a change's interval, if it has one, keeps off zero."""
    lower, upper = (row.get(end, math.nan) for end in ("change_lower", "change_upper"))
    return not (lower <= 0 <= upper and lower < upper)


def change_in_words(row: Row) -> str:
    """What a range does, as a fact only if the interval allows."""
    if not math.isfinite(row.get("change_lower", math.nan)):
        return change(row["change_percent"])
    low, high = (signed_percent(row[end]) for end in ("change_lower", "change_upper"))
    interval = f"95% interval {low} to {high}"
    if is_clear(row):
        return f"{change(row['change_percent'])} ({interval})"
    doubt = "may shrink or grow" if row["change_upper"] > 0 else "may or may not shrink"
    estimate = signed_percent(row["change_percent"])
    return f"{doubt} (the records cannot tell: estimate {estimate}, {interval})"


def changes_in_words(rows: list[Row]) -> str:
    """What a range does under each scenario or, if there are many, the best and the worst."""
    if len(rows) <= run_summary.MOST_SCENARIOS:
        return series(f"{change_in_words(row)} in the {row['scenario']} scenario" for row in rows)
    worst, *_, best = sorted(rows, key=lambda row: row["change_percent"])
    return (
        f"{changes_in_words([best])}, the best of {len(rows)}, and "
        f"{changes_in_words([worst])}, the worst"
    )


def dispersal_in_words(results: Results, scenario: str) -> str:
    own = results.run["dispersal"][scenario]
    text = f"at most {number(own['km'])}\xa0km"
    text += f" further than by {own['after']}" * (own["after"] is not None)
    return text + " and cannot cross the barriers" * own["barriers"]


def lacks_intervals(rows: list[Row]) -> bool:
    return not any(math.isfinite(row.get("change_lower", math.nan)) for row in rows)


def area(results: Results, km2: float) -> str:
    size = number(float(f"{km2:.3g}"))
    return f"{size}\xa0km²" if results.run.get("crs") else f"{size} square map units"


def starting_area(results: Results, rows: list[Row]) -> str:
    """The area that percentages start from. It differs where scenarios have different masks."""
    return between((row["present_km2"] for row in rows), partial(area, results))


def frozen_in_words(results: Results, projection: Projection, rows: list[Row]) -> str:
    """A sentence on the leading predictors that these scenarios leave as they are, if any."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for row in rows:
        if names := projection.frozen(results, row["scenario"]):
            alike.setdefault(tuple(names), []).append(row["scenario"])
    return "".join(
        f" The {series(scenarios, 4)} {'scenarios hold' if scenarios[1:] else 'scenario holds'} "
        f"{series(map(results.names.in_sentence, names))} unchanged, with "
        f"{percent(sum(projection.leading[name] for name in names) / 100)} of the model's "
        "importance, so the real change may be quite different."
        for names, scenarios in alike.items()
    )
