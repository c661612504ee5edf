"""From fitted models to the answers that a study gives, without a study file."""

import shutil
import tempfile
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window
from sklearn.utils.validation import check_is_fitted

from sympatry.analysis import stacked_maps
from sympatry.analysis.independent_test import IndependentTest, shared_sites
from sympatry.analysis.niche_overlap import niche_overlap
from sympatry.analysis.questions import Questions, elevation_among, stacked_kinds
from sympatry.analysis.totals import Totals
from sympatry.core.errors import InputError, listing, require_choice
from sympatry.core.files import PathLike, file_name
from sympatry.core.map_kinds import KINDS
from sympatry.core.tables import Tables, as_declared, merged
from sympatry.data.geotiff import NODATA, MapWriter
from sympatry.data.layers.layers import Layers
from sympatry.data.places import PRESENT, Cells, Environment
from sympatry.data.presences import presences_of
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.handles import kept_open
from sympatry.data.rasters.layer_names import match
from sympatry.data.records.records import Records
from sympatry.data.regions import Regions, RegionSource
from sympatry.data.survey import Survey, aligned
from sympatry.evaluate.metrics import MAXSSS
from sympatry.maps.dispersal import Dispersal, Reach, Spread, require_order
from sympatry.maps.files import read_window
from sympatry.maps.outputs import as_xarray, map_writer
from sympatry.maps.projection import EVERY_SPECIES, Projection
from sympatry.maps.ranges import RangeRule
from sympatry.maps.windows import windows_for_jobs
from sympatry.models.base import Model

if TYPE_CHECKING:
    import xarray as xr

_MAPPED = {"suitability", "range", "supported", "dispersal", "novelty"}


@dataclass(frozen=True)
class Assessment:
    """What `assess` found.

    Attributes
    ----------
    tables
        By name, as in a study's results: "areas", "range_change", "regions", "extent" and so on.
    paths
        Each map's GeoTIFF, by species, scenario and kind. A map of all species has a blank one.
    grids
        Each scenario's grid.
    """

    tables: Tables
    paths: Mapping[stacked_maps.Subject, Path]
    grids: Mapping[str, Grid]

    def map(self, kind: str, scenario: str = PRESENT) -> "xr.DataArray":
        """One kind of map by species, y and x, with its CRS and NaN for no data."""
        require_choice("scenario", scenario, self.grids)
        require_choice("kind of map", kind, {key[2] for key in self.paths if key[1] == scenario})
        paths = {key[0]: path for key, path in self.paths.items() if key[1:] == (scenario, kind)}
        grid = self.grids[scenario]
        values = np.array([read_window(path, grid.whole) for path in paths.values()])
        if values.dtype == np.uint8:
            values = np.where(values == NODATA["uint8"], np.float32(np.nan), values)
        return as_xarray(values, list(paths), grid, kind)


@kept_open()
def assess(
    models: Model | Sequence[Model],
    records: Records | Mapping[str, Records],
    layers: Layers,
    *,
    scenarios: Mapping[str, Layers] | None = None,
    dispersal: float | Dispersal | Mapping[str, float | Dispersal] | None = None,
    regions: "RegionSource | None" = None,
    threshold: str | float = MAXSSS,
    within: "RegionSource | None" = None,
    within_km: float | None = None,
    elevation: str | None = None,
    totals: Totals | None = None,
    test: Records | None = None,
    folder: PathLike | None = None,
    confirm: Collection[str] = (),
    seed: int = 1,
) -> Assessment:
    """Ranges, their change and their share in regions, with a Red List screening.

    Parameters
    ----------
    models
        A fitted model, or several that are each of other species.
    records, layers
        Those that they were fitted to.
    scenarios
        Layers that replace the present ones, or all the layers of another region, by name.
    dispersal
        Km or a `Dispersal`, for every scenario or by scenario.
    regions
        Polygons to give areas for: `Regions`, or what `Regions.read` takes.
    threshold, within, within_km
        Which threshold draws a range; and polygons, and km from a record, that hold it.
    elevation
        The layer of elevation, if its name is not a usual one.
    totals
        How to add up counts or occupancy. With regions, that is done anyway.
    test
        A survey that the models never saw, at home or in a scenario's region.
    folder
        Where to keep the maps. By default they last as long as the result.
    confirm
        Layers whose units are not to be questioned.
    """
    fits = [models] if isinstance(models, Model) else list(models)
    for model in fits:
        check_is_fitted(model, "species_")
    if PRESENT in (scenarios or {}):
        raise InputError(f"The name {PRESENT!r} is taken by the present layers. Choose another.")
    sources = [*aligned(records if isinstance(records, Mapping) else {"": records}).values()]
    lead = sources[0]
    used = [n for n in layers.names if any(match(n, model.layer_names()) for model in fits)]
    dates = {PRESENT: layers}
    dates |= {str(name): layers.under(own, used) for name, own in (scenarios or {}).items()}
    environments = [_environments(model, dates, confirm) for model in fits]
    species = [name for model in fits for name in model.species_]
    if len(set(species)) < len(species) or not species:
        raise InputError(f"Give one model for each species. These are of {listing(species)}.")
    crs = layers.grid.crs
    area = None if within is None else Regions.read(within, crs=crs).union
    questions = Questions(
        RangeRule(threshold, area, within_km, presences_of(sources, crs)),
        None if regions is None else Regions.read(regions, crs=crs),
        _dispersals(dispersal, environments[0]),
        elevation_among(layers, elevation),
        totals,
    )
    grids = {name: _shared_grid(fits, [own[name] for own in environments]) for name in dates}
    target = Path(tempfile.mkdtemp(prefix="sympatry-") if folder is None else folder)
    paths: dict[stacked_maps.Subject, Path] = {}
    result = Assessment({}, paths, grids)
    if folder is None:
        weakref.finalize(result, shutil.rmtree, target, True)
    path = partial(_path, target)
    census, parts = questions.census(lead, seed), []
    for model, own in zip(fits, environments, strict=True):
        sums, written = _map(model, own, grids, questions, target)
        parts += [sums, census.tables(model, {n: [at] for n, at in own.items()}) if census else {}]
        paths |= {subject: path(*subject) for subject in written}
    tables = merged(parts)
    sums = {own.name: tables.pop(own.name) for own in questions.reducers() if own.name in tables}
    parts = [tables, questions.answers(sums, species, {"": grids[PRESENT]}, False)]
    for grid in dict.fromkeys(grids.values()):
        shown = {name: own for name, own in environments[0].items() if grids[name] == grid}
        kinds = stacked_kinds(len(species), len(shown) - 1)
        stack = stacked_maps.Stack(grid, grid.whole, dict(paths), shown, path, kinds)
        written, samples = stacked_maps.write_richness(
            stack, sums["sums"], questions.rule, lead.kind
        )
        paths |= {
            subject: path(*subject) for subject in written + stacked_maps.write_refuges(stack)
        }
        parts.append(stacked_maps.overlap([samples]))
    parts += _against_other_records(fits, lead, environments[0], dates, test, seed)
    for name, table in merged(parts).items():
        result.tables[name] = as_declared(name, table).drop(columns="model", errors="ignore")
    return result


def _environments(
    model: Model, dates: Mapping[str, Layers], confirm: Collection[str]
) -> dict[str, Environment]:
    return {
        name: replace(model._environment(layers, confirm), scenario=name)
        for name, layers in dates.items()
    }


def _shared_grid(models: Sequence[Model], environments: Sequence[Environment]) -> Grid:
    grid, *others = {model.grid(own) for model, own in zip(models, environments, strict=True)}
    if grid is None or others:
        raise InputError("These models map different grids. Assess them one at a time.")
    return grid


def _dispersals(
    given: float | Dispersal | Mapping[str, float | Dispersal] | None,
    environments: Mapping[str, Environment],
) -> dict[str, Dispersal]:
    futures = [name for name, own in environments.items() if name != PRESENT and not own.elsewhere]
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(futures, given)
    named = {
        str(n): own if isinstance(own, Dispersal) else Dispersal(own) for n, own in given.items()
    }
    for name, own in named.items():
        require_order(name, own, futures)
    return {name: named[name] for name in futures if name in named}


def _path(folder: Path, species: str, scenario: str, kind: str) -> Path:
    whose = "all.species" if species == EVERY_SPECIES else file_name(species)
    return folder / whose / f"{file_name(scenario)}.{kind}.tif"


def _map(
    model: Model,
    environments: Mapping[str, Environment],
    grids: Mapping[str, Grid],
    questions: Questions,
    folder: Path,
) -> tuple[Tables, list[stacked_maps.Subject]]:
    """Write one model's maps, and give the reducers' rows for all their windows."""
    present, sums = environments[PRESENT], []
    writers: dict[stacked_maps.Subject, MapWriter] = {}

    def windows(scenario: str) -> list[Window]:
        return windows_for_jobs(grids[scenario], 2 * len(model.layer_names()), len(model.species_))

    with tempfile.TemporaryDirectory() as scratch:
        reaches = {name: Reach(Path(scratch, file_name(name))) for name in questions.dispersals}
        if reaches:
            members = {name: [own] for name, own in environments.items()}
            spread = Spread(
                questions.dispersals, members, questions.rule, grids[PRESENT], windows(PRESENT)
            )
            spread.write(model, 0, reaches)
        for scenario, environment in environments.items():
            grid, alone = grids[scenario], scenario == PRESENT or environment.elsewhere
            with ExitStack() as files:
                for window in windows(scenario):
                    projection = Projection(
                        model,
                        [Cells(grid, environment, window)],
                        None if alone else Cells(grid, present, window),
                        skip=KINDS.keys() - _MAPPED,
                        rule=questions.rule,
                        reach=reaches.get(scenario),
                    )
                    for (species, kind), values in projection.maps.items():
                        if (subject := (species, scenario, kind)) not in writers:
                            writer = map_writer(
                                _path(folder, *subject), grid, kind, [kind], environment.year
                            )
                            writers[subject] = files.enter_context(writer)
                        writers[subject].write(window, values)
                    whose = {"model": "", "scenario": scenario}
                    sums.append(
                        {own.name: own.window(projection, **whose) for own in questions.reducers()}
                    )
    return merged(sums), list(writers)


def _against_other_records(
    models: Sequence[Model],
    records: Records,
    environments: Mapping[str, Environment],
    dates: Mapping[str, Layers],
    test: Records | None,
    seed: int,
) -> list[Tables]:
    """The independent test, and the overlap of the niche with each other region."""
    whole = {name: own.using(dates[name]) for name, own in environments.items()}
    abroad = {name: own for name, own in whole.items() if own.elsewhere}
    if test is None and not abroad:
        return []
    survey, parts = Survey.of(records, whole[PRESENT], seed=seed), []
    if test is not None:
        independent = IndependentTest.of(test, survey, abroad.values())
        parts = [shared_sites(independent.survey, survey), *map(independent.tables, models)]
    species = [name for model in models for name in model.species_]
    for name, there in abroad.items():
        parts.append({"niche_overlap": niche_overlap(survey, species, there).assign(scenario=name)})
    return parts
