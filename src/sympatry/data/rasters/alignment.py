"""Choosing the grid that layers share, and the CRS of those that state none."""

from collections.abc import Collection, Mapping, Sequence

from pyproj import CRS
from rasterio.windows import Window, intersect, intersection, union

from sympatry.core.errors import Choice, InputError, listing
from sympatry.core.geo import as_crs, same_crs
from sympatry.data.rasters.grid import CRSLike, Grid
from sympatry.data.rasters.resample import cell_shift

_FEWEST_CELLS = 400


def infer_crs(grid: Grid, origin: str, others: Collection[Grid], given: CRSLike) -> CRS | None:
    """The CRS of a layer that states none: of layers in the same place, else the one given."""
    alike = [other.crs for other in others if _same_place(grid, other)]
    if alike and all(same_crs(alike[0], crs) for crs in alike):
        return alike[0]
    crs, degrees = as_crs(given), grid.fits_degrees
    if given is None:
        fault = "no other layer tells it"
    elif crs is not None and crs.is_geographic and not degrees:
        fault = "its coordinates are not degrees"
    elif crs is not None and not crs.is_geographic and degrees and grid.cell_width < 1:
        fault = f"its coordinates look like degrees, not {crs.name}"
    else:
        return crs
    systems = {own.name: own.to_string() for own in (other.crs for other in others) if own}
    likely = {"Longitude and latitude (WGS 84)": "EPSG:4326"} if degrees else systems
    answers = likely | {"A plain plane, measured in km": "none"}
    raise InputError(
        f"{origin} has no CRS, and {fault}. Give the layers' CRS (crs = 'EPSG:...'), or add one "
        "to the file.",
        key="crs",
        choices=[Choice(label, {"crs": code}) for label, code in answers.items()],
    )


def _same_place(grid: Grid, other: Grid) -> bool:
    """Whether a grid's numbers put it over another, too closely for that to be chance."""
    assumed = grid.with_crs(other.crs)
    if other.is_geographic and not grid.fits_degrees:
        return False
    shares = _share(assumed, other), _share(other, assumed)
    if max(shares) > 0 and cell_shift(other, assumed) is not None:
        return True
    return max(shares) > 0.5 and min(shares) > (1e-6 if other.is_geographic else 0.01)


def _share(grid: Grid, other: Grid) -> float:
    window = overlap(grid, other)
    return 0 if window is None else window.width * window.height / (grid.width * grid.height)


def overlap(grid: Grid, other: Grid) -> Window | None:
    """The window of `grid` that holds all of `other` that lies on it."""
    if other.is_geographic and not (grid.is_geographic or grid.crs is None):
        # A world map has no sound outline in a local projection, so cut it down first.
        if (near := overlap(other, grid)) is None:
            return None
        other = other.subgrid(near)
    west, south, east, north = other.bounds_in(grid.crs)
    turns = (-360, 0, 360) if grid.is_geographic else (0,)
    parts = [grid.window_of((west + turn, south, east + turn, north)) for turn in turns]
    found = [part for part in parts if part is not None]
    return union(*found) if found else None


def common_grid(grids: Mapping[str, Grid], categorical: Collection[str]) -> Grid:
    """The grid that spares most layers from resampling, whatever their order.

    Ties go to the grid of more continuous layers, then to the coarser, then to the larger.
    Where the layers overlap on less than half of it, it is cut down to the overlap, and passed
    over if that leaves too few cells for a map.
    """
    users: dict[Grid, list[str]] = {}
    for name, grid in grids.items():
        users.setdefault(grid, []).append(name)

    def merit(grid: Grid) -> tuple:
        spared = [n for other in users if cell_shift(other, grid) is not None for n in users[other]]
        continuous = sum(name not in categorical for name in spared)
        size = float(f"{grid.cell_km:.2g}"), grid.width * grid.height
        digits = len(repr((grid.west, grid.north, grid.cell_width)))
        named = grid.crs is not None and "id" in grid.crs.to_json_dict()
        last = grid.bounds, str(grid.crs)
        return len(spared), continuous, *size, len(users[grid]), named, -digits, *last

    ranked = sorted(users, key=merit, reverse=True) if len(users) > 1 else list(users)
    choices = []
    for grid in map(_from_antimeridian, ranked):
        choices.append(cut := _cut_to_overlap(grid, users))
        if cut is grid or cut.width * cut.height >= _FEWEST_CELLS:
            return cut
    return max(choices, key=lambda grid: grid.width * grid.height)


def _cut_to_overlap(chosen: Grid, users: Mapping[Grid, Sequence[str]]) -> Grid:
    window = chosen.whole
    for grid, names in users.items():
        part = overlap(chosen, grid)
        if part is None or not intersect(window, part):
            raise InputError(
                f"The layers do not overlap: {listing(names)} on {grid}, and others on "
                f"{chosen.subgrid(window)}. Check each file's CRS and extent."
            )
        window = intersection(window, part)
    small = window.width * window.height < chosen.width * chosen.height / 2
    return chosen.subgrid(window) if small else chosen


def _from_antimeridian(grid: Grid) -> Grid:
    """The same cells with longitudes from -180 to 180, unless that would cut a region in two."""
    if not grid.is_geographic or grid.bounds[2] <= 180 + grid.cell_width:
        return grid
    if grid.period is not None and grid.width >= grid.period:
        columns = round((-180 - grid.west) / grid.cell_width)
        return grid.subgrid(Window(columns, 0, grid.period, grid.height))
    if grid.west >= 180:
        return grid.subgrid(Window(-360 / grid.cell_width, 0, grid.width, grid.height))
    return grid
