"""Areas of ranges and their change, added up window by window."""

from collections.abc import Iterator, Mapping

import numba
import numpy as np
import pandas as pd

from sympatry.core.geo import Floats
from sympatry.evaluate.metrics import Values
from sympatry.maps import cell_sample, states
from sympatry.maps.coverage import Codes, Cover
from sympatry.maps.projection import Projection, Reducer, interval_factor
from sympatry.maps.ranges import ACCESSIBLE, REACHED, SUPPORTED

MEAN_SUITABILITY, AMOUNT = "mean-suitability", "amount"
KEYS = ["species", "model", "scenario", "threshold"]
SUMS = ["novel_km2", *states.AREAS]
# The sum that is the future range under each dispersal.
DISPERSALS = {"full": "future_km2", "limited": "limited_km2", "none": "kept_km2"}


def _area_rows(projection: Projection) -> Iterator[list[object]]:
    """The model is replicate 0. Its refits follow, for the uncertainty of a change."""
    maps, present, shape = projection.maps, projection.present, projection.cells.grid.shape
    refits = [] if projection.baseline is None else projection.of_refits()
    for own in (projection, *(() if projection.sampled else refits)):
        now = own.model.suitability(present)
        for species, then in own.suitability.items():
            sums = window_sums(
                now[species].reshape(shape),
                then.reshape(shape),
                maps[species, "novelty"].reshape(shape) if (species, "novelty") in maps else None,
                own.cuts(species),
                present.areas_km2,
                own.zones(species),
            )
            unknown = np.isin(SUMS, own.unknown_areas(species))
            for cut, row in sums.items():
                yield [species, cut, own.replicate, *np.where(unknown, np.nan, row)]
    if refits and projection.sampled:
        yield from _sampled_rows(projection)


def _sampled_rows(projection: Projection) -> Iterator[list[object]]:
    """The refits' sums, estimated from a sample of the cells."""
    dates = [projection.present, *projection.members]
    maps = (own for cells in dates for own in projection.model.suitability(cells).values())
    chosen, weights = cell_sample.draw(maps, cell_sample.SIZE * len(projection.suitability))
    if not len(chosen):
        return
    cells = np.divmod(chosen[None], projection.cells.grid.width)
    areas = np.broadcast_to(dates[0].areas_km2, dates[0].grid.shape)[cells] * weights
    samples = [cell_sample.ChosenCells(own, chosen) for own in dates]
    for own in projection.of_refits():
        now, *members = map(own.model.suitability, samples)
        for species, values in now.items():
            then = np.mean([member[species] for member in members], axis=0)
            zones = own.zones(species)[cells]
            sums = window_sums(values[None], then[None], None, own.cuts(species), areas, zones)
            unknown = np.isin(SUMS, own.unknown_areas(species))
            for cut, row in sums.items():
                yield [species, cut, own.replicate, *np.where(unknown, np.nan, row)]


AREAS = Reducer("sums", ["species", "threshold", "replicate"], SUMS, _area_rows)


def window_sums(
    present: Values,
    future: Values,
    novelty: Values | None,
    cuts: Mapping[str, float],
    areas_km2: Floats,
    zones: Codes,
) -> dict[str, list[float]]:
    """The `SUMS` of one window, for each threshold. Maps are (rows, columns).

    Under "mean-suitability" each cell counts in proportion to its suitability, and at most once.
    Under "amount", by its value.
    """
    now, then, mess = map(
        states.as_singles, (present, future, future if novelty is None else novelty)
    )
    novel, mapped, *shares = _add_up(now, then, mess, np.broadcast_to(areas_km2, then.shape), zones)
    novel = np.nan if novelty is None else novel
    sums = {AMOUNT: [novel, mapped, *shares[:8]], MEAN_SUITABILITY: [novel, mapped, *shares[8:]]}
    whole = Cover.whole(*then.shape)
    for number, (name, cut) in enumerate(cuts.items()):
        codes = states.states_of(now, then, zones, cut, number)
        sums[name] = [
            novel,
            *whole.areas_by_code(codes, areas_km2, states.COUNT)[0] @ states.WEIGHTS,
        ]
    return sums


@numba.njit(cache=True, nogil=True)
def _add_up(
    present: Values, future: Values, novelty: Values, areas: Floats, zones: Codes
) -> Floats:
    sums = np.zeros(18)
    for row in range(future.shape[0]):
        for column in range(future.shape[1]):
            now, then, area = present[row, column], future[row, column], areas[row, column]
            if np.isnan(then):
                continue
            sums[0] += area * (novelty[row, column] < 0)
            sums[1] += area
            zone = zones[row, column]
            if zone & ACCESSIBLE:
                known = not np.isnan(now)
                _add_shares(sums, 2, area, zone, known, now, then)
                _add_shares(sums, 10, area, zone, known, min(max(now, 0), 1), min(max(then, 0), 1))
    return sums


@numba.njit(inline="always")
def _add_shares(
    sums: Floats, at: int, area: float, zone: int, known: bool, now: float, then: float
) -> None:
    """In the order of `states.AREAS`, from the range on."""
    kept = now if now < then else then
    sums[at] += area * then
    if known:
        sums[at + 1] += area * now
        sums[at + 2] += area * then
        sums[at + 3] += area * kept
        sums[at + 4] += area * (then if zone & REACHED else kept)
    if zone & SUPPORTED:
        sums[at + 5] += area * then
        if known:
            sums[at + 6] += area * now
            sums[at + 7] += area * kept


def range_tables(sums: pd.DataFrame, bootstrapped: bool) -> dict[str, pd.DataFrame]:
    """The tables "areas" and "range_change", from sums whose `replicate` 0 is the model itself."""
    totals = sums.groupby([*KEYS, "replicate"], sort=False)[SUMS].sum(min_count=1).reset_index()
    totals = _without_idle_amounts(totals).rename(columns={"mapped_km2": "total_km2"})
    extents = ["range_km2", "total_km2", "novel_km2", "supported_km2"]
    areas = totals.loc[totals["replicate"] == 0, [*KEYS, *extents]]
    changes = pd.concat(
        totals.assign(dispersal=name, future_km2=totals[column]).dropna(subset="future_km2")
        for name, column in DISPERSALS.items()
    )
    start = changes["present_km2"].where(changes["present_km2"] > 0)
    changes = changes.assign(
        change_percent=100 * (changes["future_km2"] / start - 1),
        gained_km2=changes["future_km2"] - changes["kept_km2"],
        lost_km2=changes["present_km2"] - changes["kept_km2"],
        supported_km2=changes["supported_present_km2"],
        supported_lost_km2=changes["supported_present_km2"] - changes["supported_kept_km2"],
    ).sort_index(kind="stable")
    keys = [*KEYS, "dispersal"]
    figures = ["present_km2", "future_km2", "change_percent", "gained_km2", "lost_km2"]
    figures += ["supported_km2", "supported_lost_km2"]
    change = changes.loc[changes["replicate"] == 0, keys + figures].set_index(keys)
    replicates = changes[changes["replicate"] > 0].groupby(keys, sort=False)["change_percent"]
    if replicates.ngroups:
        count = replicates.count()
        reach = replicates.std() * interval_factor(count, bootstrapped)
        reach = reach.reindex(change.index)
        ceiling = np.where(change.index.get_level_values("dispersal") == "none", 0, np.inf)
        change["change_lower"] = np.maximum(change["change_percent"] - reach, -100)
        change["change_upper"] = np.minimum(change["change_percent"] + reach, ceiling)
    change = change.reset_index()
    # Counts or measurements times km² are no area, though their change in percent holds.
    change.loc[change["threshold"] == AMOUNT, change.filter(like="_km2").columns] = np.nan
    return {"areas": areas[areas["threshold"] != AMOUNT], "range_change": change}


def _without_idle_amounts(totals: pd.DataFrame) -> pd.DataFrame:
    """Where every value lies between 0 and 1, an amount only repeats the mean suitability."""
    capped, whole = (
        totals[(totals["threshold"] == name) & (totals["replicate"] == 0)]
        .groupby(["species", "model"])[["range_km2", "present_km2"]]
        .sum()
        for name in (MEAN_SUITABILITY, AMOUNT)
    )
    differing = whole.index[(whole != capped.reindex(whole.index)).any(axis=1)]
    is_needed = totals.set_index(["species", "model"]).index.isin(differing)
    return totals[is_needed | (totals["threshold"] != AMOUNT)]
