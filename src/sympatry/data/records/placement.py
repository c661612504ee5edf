"""Whether records lie on the layers and, when they don't, the likely mistake."""

from itertools import product

import numpy as np
from pyproj import CRS

from sympatry.core.errors import Choice, InputError
from sympatry.core.geo import EARTH_RADIUS_KM, Floats, reproject
from sympatry.data.formats.parsing import Mask
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.coordinates import IN_DEGREES, LONGITUDE_LATITUDE, exchanged

_BATCH = 500_000
_TRIAL_POINTS = 2000
_SHORE_M = 5000  # how far out to sea a coastal record may fall
_SWAP = (
    "latitude and longitude seem to be swapped. Exchange the headings, or name the columns as x "
    "and y."
)


def tolerance_m(grid: Grid) -> float:
    """The largest uncertainty that a cell can bear: its side, and a tenth for nominal sizes."""
    if grid.crs is None:
        return np.inf
    side = max(abs(grid.transform.a), abs(grid.transform.e))
    unit = grid.crs.axis_info[0].unit_conversion_factor  # to metres or to radians
    return float(1.1 * side * unit * (1000 * EARTH_RADIUS_KM if grid.crs.is_geographic else 1))


def locate(
    layers: Layers,
    x: Floats,
    y: Floats,
    time: Floats,
    crs: CRS | None,
    source: str,
    swap: list[Choice],
) -> tuple[Mask, Mask]:
    """Which points lie within the grid, and which have data in every layer."""
    inside, served = _on_layers(layers, x, y, time, crs)
    if served.sum() >= 0.85 * len(x):
        return inside, served
    trial = slice(None, None, 1 + len(x) // _TRIAL_POINTS)

    def explains(east: Floats, north: Floats, system: CRS | None) -> bool:
        share = _on_layers(layers, east[trial], north[trial], time[trial], system)[1].mean()
        return bool(share > 2 * served.mean() + (0.5 if inside.any() else 0.1) or share >= 0.95)

    found = f"The layers serve {served.sum():,} of the {len(x):,} places in {source}"
    # Exchanged, a coast may well lie inland. So only places far from any data tell of a swap.
    if explains(y, x, crs):
        astray = _far_from_data(layers, x[trial], y[trial], time[trial], crs)
        if astray.mean() >= 0.15 and astray.sum() >= min(5, len(x) / 2):
            raise InputError(
                f"{found}, but they fit with x and y exchanged: {_SWAP} If they are right as they "
                "are, remove the places that lie off the layers.",
                choices=swap,
            )
    if inside.any():
        return inside, served
    grid = layers.grid
    if (
        grid.crs is not None
        and not (crs and crs.is_geographic)
        and explains(x, y, LONGITUDE_LATITUDE)
    ):
        raise InputError(
            f"{found}: their coordinates are degrees, not metres. Set crs = 'EPSG:4326'.",
            choices=[IN_DEGREES],
        )
    if grid.crs is not None and explains(x, y, grid.crs):
        raise InputError(
            f"{found}, but they fit if they are in the layers' own coordinate system rather than "
            f"in {'degrees' if crs and crs.is_geographic else 'the one given'}. "
            f"If so, set crs = {grid.crs.to_string()!r}.",
            choices=[Choice("They are in the layers' system", {"crs": grid.crs.to_string()})],
        )
    east, north = reproject(x, y, crs, grid.crs)
    west_edge, south_edge, east_edge, north_edge = grid.bounds
    raise InputError(
        f"None of the places in {source} lies on the layers. They span x {east.min():.7g} "
        f"to {east.max():.7g} and y {north.min():.7g} to {north.max():.7g}; the layers, x "
        f"{west_edge:.7g} to {east_edge:.7g} and y {south_edge:.7g} to {north_edge:.7g}. "
        "Check the crs and the coordinates' signs."
    )


def require_same_axes(
    records: Floats, background: Floats, source: str, place: dict[str, str]
) -> None:
    """Refuse records, shaped (n, 2), that lie among the background only with x and y exchanged."""
    records, background = (xy[np.isfinite(xy).all(axis=1)] for xy in (records, background))
    if not (len(records) and len(background)):
        return
    low, high = background.min(axis=0), background.max(axis=0)
    as_given, swapped = (
        ((xy >= low) & (xy <= high)).all(axis=1).mean() for xy in (records, records[:, ::-1])
    )
    if as_given < 0.5 and swapped >= 0.9:
        raise InputError(
            f"The records lie among the points of {source} only with x and y exchanged. In one of "
            f"the two files, {_SWAP}",
            choices=[
                Choice(f"Exchange them in {source}", own.settings) for own in exchanged(place)
            ],
        )


def _far_from_data(layers: Layers, x: Floats, y: Floats, time: Floats, crs: CRS | None) -> Mask:
    """Which points have no data, and find none a cell or a few km away in any direction."""
    grid = layers.grid
    x, y = reproject(x, y, crs, grid.crs)
    step = abs(grid.transform.a) * max(1, _SHORE_M / tolerance_m(grid))
    far = np.ones(len(x), dtype=bool)
    for east, north in product((0, -step, step), repeat=2):
        far[far] = ~_on_layers(layers, x[far] + east, y[far] + north, time[far], grid.crs)[1]
    return far


def _on_layers(
    layers: Layers, x: Floats, y: Floats, time: Floats, crs: CRS | None
) -> tuple[Mask, Mask]:
    x, y = reproject(x, y, crs, layers.grid.crs)
    inside = np.isfinite(x) & np.isfinite(y)
    inside[inside] = layers.grid.cell_of(x[inside], y[inside])[0] >= 0
    served = np.zeros(len(x), dtype=bool)
    # From north to south, so that each batch reads its own part of the files.
    positions = np.flatnonzero(inside)
    positions = positions[np.argsort(y[positions])] if len(positions) > _BATCH else positions
    for start in range(0, len(positions), _BATCH):
        part = positions[start : start + _BATCH]
        values = layers.sample(x[part], y[part], time=time[part] if len(layers.times) else None)
        served[part] = values.notna().all(axis=1).to_numpy()
    return inside, served
