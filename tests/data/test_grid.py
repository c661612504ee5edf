import numpy as np
import pytest
from data.raster_tools import METRES
from numpy.testing import assert_allclose

from sympatry.core import storage
from sympatry.data.rasters.grid import Grid


def test_the_cells_of_the_globe_add_up_to_the_earth():
    grid = Grid.from_bounds((-180, -90, 180, 90), 3, 4326)
    assert grid.cell_areas_km2().sum() * grid.width == pytest.approx(510_065_621.7, rel=1e-9)


def test_mercator_cells_shrink_as_the_parallels_that_bound_them_say():
    grid = Grid.from_bounds((0, 0, 1e5, 1.2e7), 1e4, 3857)
    edges = np.degrees(np.arctan(np.sinh(np.array([8e6, 8.01e6]) / 6378137)))
    east = np.degrees(1e4 / 6378137)
    true, _ = grid.crs.get_geod().polygon_area_perimeter([0, east, east, 0], edges.repeat(2))
    assert grid.cell_areas_km2()[399, 0] == pytest.approx(true / 1e6, rel=1e-3)


@pytest.mark.parametrize(
    ("bounds", "cell", "crs", "km2"),
    [
        ((2e6, 1e6, 7e6, 5e6), 1e4, 3035, 100),
        ((-18e6, -9e6, 18e6, 9e6), 1e5, "ESRI:54009", 1e4),
        ((9.8e5, 2e5, 9.9e5, 2.1e5), 1000, 2263, 0.3048**2),
    ],
    ids=["equal area", "corners off the Earth", "feet"],
)
def test_projected_cells_have_their_true_area(bounds, cell, crs, km2):
    assert_allclose(Grid.from_bounds(bounds, cell, crs).cell_areas_km2(), km2, rtol=0.01)


def test_a_point_on_an_edge_belongs_to_the_cell_east_and_south_of_it():
    grid = Grid.from_bounds((0, 0, 1, 1), 0.1, 4326)
    rows, cols = grid.cell_of([0.3, 0.7, 1, 360.25, 1.1], [0.7, 0.3, 0, 1, 0.5])
    assert (rows.tolist(), cols.tolist()) == ([3, 7, 9, 0, -1], [3, 7, 9, 2, -1])


def test_a_saved_grid_is_the_same_key(tmp_path):
    storage.save(METRES, tmp_path / "grid.sympatry")
    assert {METRES: "found"}[storage.load(tmp_path / "grid.sympatry")] == "found"
    assert METRES.cell_km == pytest.approx(0.1)
