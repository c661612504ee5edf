import pickle

import numpy as np
import pytest
import shapely
from data.raster_tools import METRES, by_points, by_windows, centres, km_between_cells, noise, write
from numpy.testing import assert_allclose, assert_array_equal
from pyogrio.raw import write as write_vector
from rasterio.windows import Window
from scipy import ndimage

from sympatry.core import storage
from sympatry.core.errors import InputError
from sympatry.data.derived import Aggregate, Distance, Focal, Patch
from sympatry.data.formats.vectors import read_shapes
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid

WORLD = Grid.from_bounds((-180, -90, 180, 90), 10, 4326)
NORTH = Grid.from_bounds((5, 55, 35, 80), 1, 4326)
MERCATOR = Grid.from_bounds((0, 6e6, 3e6, 9e6), 1e5, 3857)
CASES = [
    (METRES, [0.1, 0.25, 0.5, 5]),
    (NORTH, [60, 120, 500]),
    (WORLD, [1200, 4000, 25_000]),
    (MERCATOR, [80, 260]),
]


def brute_force(values, km, radius, statistic, areas):
    flat = values.ravel().astype(float)
    known = ~np.isnan(flat)
    cut = {"gaussian": 3, "exponential": 5}.get(statistic, 1)
    within = (km <= cut * radius * (1 + 1e-9)) & known
    cells = np.ma.array(np.broadcast_to(flat, km.shape), mask=~within)
    if statistic == "density":
        result = cells.sum(axis=1) / (within * areas.ravel()).sum(axis=1)
    elif cut > 1:
        weights = np.exp(-0.5 * (km / radius) ** 2 if cut == 3 else -km / radius)
        result = np.ma.average(cells, axis=1, weights=weights)
    else:
        result = getattr(cells, "std" if statistic == "sd" else statistic)(axis=1)
    return np.where(known, result.filled(np.nan), np.nan).reshape(values.shape)


def shapes_file(path, shapes, crs="EPSG:27700", **columns):
    fields = [np.array(values, dtype=object) for values in columns.values()]
    binary = shapely.to_wkb(np.array(shapes))
    write_vector(path, binary, fields, list(columns), crs=crs, geometry_type=shapes[0].geom_type)
    return path


@pytest.mark.parametrize(("grid", "radii"), CASES, ids=["plane", "north", "world", "mercator"])
@pytest.mark.parametrize(
    "statistic", ["mean", "sum", "sd", "min", "max", "density", "gaussian", "exponential"]
)
def test_focal_statistics_equal_brute_force_however_they_are_read(grid, radii, statistic):
    values, km = noise(grid, holes=0.15), km_between_cells(grid)
    areas = np.broadcast_to(grid.cell_areas_km2(), grid.shape)
    specs = [Focal("a", radius, statistic) for radius in radii]
    layers = Layers.from_arrays({"a": values}, grid).derive(specs).select(s.name for s in specs)
    expected = [brute_force(values, km, radius, statistic, areas) for radius in radii]
    for found in (layers.read(), by_windows(layers, 13), by_points(layers)):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_radius_zero_is_the_cell_itself():
    values = noise(METRES, holes=0.1)
    layers = Layers.from_arrays({"a": values}, METRES)
    for statistic in ("mean", "sum", "min", "max", "gaussian"):
        assert_array_equal(layers.focal("a", radius_km=0, statistic=statistic).read()[0], values)


def test_small_values_survive_beside_huge_ones():
    values = np.full(METRES.shape, 1234.567, np.float32)
    values[:, :3], values[:, 20:] = 3e12, 1e-3
    layers = Layers.from_arrays({"a": values}, METRES)
    assert_allclose(layers.focal("a", 0.2).read()[0, :, 23:], 1e-3, rtol=1e-6)
    values[:, :3] = 9000
    flat = Layers.from_arrays({"a": values}, METRES).focal("a", 0.2, "sd").read()[0, :, 6:17]
    assert_array_equal(flat, 0)


def test_focal_means_are_right_across_the_borders_of_blocks():
    grid = Grid.from_bounds((0, 0, 1100, 530), 1)
    values = noise(grid)
    disc = np.hypot(*np.ogrid[-3:4, -3:4]) <= 3
    sums = [ndimage.convolve(v, disc, mode="constant") for v in (values, np.ones_like(values))]
    found = Layers.from_arrays({"a": values}, grid).focal("a", 3).read()[0]
    assert_allclose(found, sums[0] / sums[1], rtol=1e-6)


def test_a_cropped_grid_still_sees_its_surroundings():
    layers = Layers.from_arrays({"a": noise(METRES)}, METRES).focal("a", 0.4)
    window = Window(5, 6, 10, 8)
    assert_allclose(layers.on(METRES.subgrid(window)).read(), layers.read(window), rtol=1e-6)


def test_cover_counts_a_rare_class_that_is_nowhere_the_commonest():
    classes = np.ones((40, 40))
    classes[::4, ::4] = 7
    fine = Grid.from_bounds((0, 0, 40, 40), 1)
    coarse = Layers.from_arrays({"land": classes}, fine, ["land"]).on(fine.scaled(4))
    assert_allclose(coarse.focal("land", 8, "cover", value=7).read(), 1 / 16)
    assert_allclose(coarse.focal("land", 0, "cover", value=[1, 7]).read(), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", 0.05), "reaches no neighbouring cell"),
        (("a", 2000), "Radii are in km"),
        (("a", -1), "0 or more"),
        (("a", 1, "meen"), "Did you mean 'mean'"),
        (("land", 1), "is categorical"),
        (("land", 1, "cover"), "needs a class"),
        (("lnad", 1), "Did you mean 'land'"),
    ],
)
def test_a_senseless_focal_request_is_refused_at_once(arguments, message):
    layers = Layers.from_arrays(
        dict.fromkeys(["a", "land"], np.ones(METRES.shape)), METRES, ["land"]
    )
    with pytest.raises(InputError, match=message):
        layers.focal(*arguments)


def test_saved_specs_recompute_predictors_from_a_scenario(tmp_path):
    now, then = (Layers.from_arrays({"a": noise(METRES, seed)}, METRES) for seed in (1, 2))
    specs = [Focal("a", 0.25), Focal(Focal("a", 0.1, "max"), 1, label="nested")]
    storage.save(specs, tmp_path / "specs.sympatry")
    loaded = storage.load(tmp_path / "specs.sympatry")
    assert set(loaded) == set(specs)
    assert loaded[0].name == "a_mean_250m"
    derived = pickle.loads(pickle.dumps(now.derive(specs).select(["a_mean_250m", "nested"])))
    assert_array_equal(derived.updated(then).read(), then.derive(loaded).read()[1:])


@pytest.mark.parametrize("statistic", ["mean", "sum", "sd", "min", "max"])
def test_aggregation_summarises_the_finer_cells(statistic):
    fine = Grid.from_bounds((0, 0, 30, 20), 1)
    values = noise(fine, holes=0.2)
    spec = Aggregate("a", statistic)
    layers = Layers.from_arrays({"a": values}, fine).on(fine.scaled(5)).derive([spec])
    plain = getattr(np, "nan" + statistic.replace("sd", "std"))
    expected = plain(values.reshape(4, 5, 6, 5).astype(float), axis=(1, 3))
    assert_allclose(layers.read(names=[spec.name])[0], expected, rtol=1e-6)
    assert_allclose(by_points(layers)[1], expected, rtol=1e-6)


def test_a_sum_is_kept_in_another_projection():
    grid = Grid.from_bounds((0, 50, 2, 52), 0.02, 4326)
    people = Layers.from_arrays({"people": np.ones(grid.shape)}, grid)
    target = Grid.from_bounds(
        grid.bounds_in(Grid.from_bounds((0, 0, 1, 1), 1, 3035).crs), 2e4, 3035
    )
    sums = people.on(target).derive([Aggregate("people", "sum")]).read()[1]
    assert np.nansum(sums) == pytest.approx(10_000, rel=0.005)


@pytest.mark.parametrize("grid", [METRES, NORTH, WORLD], ids=["plane", "north", "world"])
def test_distance_to_a_class_equals_brute_force(grid):
    classes = np.where(noise(grid) > 17.5, 2.0, 1.0)
    classes[3:8, 1:6], classes[10, 10] = 2, np.nan
    spec = Distance("land", value=2)
    layers = (
        Layers.from_arrays({"land": classes}, grid, ["land"]).derive([spec]).select([spec.name])
    )
    expected = km_between_cells(grid)[:, classes.ravel() == 2].min(axis=1).reshape(grid.shape)
    expected[10, 10] = np.nan
    window = Window(20, 12, 5, 4)
    for found in (layers.read(), by_windows(layers, 13), by_points(layers)):
        assert_allclose(found[0], expected, rtol=1e-6)
    assert_allclose(layers.on(grid.subgrid(window)).read()[0], expected[window.toslices()], 1e-6)


def test_distance_finds_a_feature_far_outside_the_window():
    grid = Grid.from_bounds((0, 0, 700, 20), 1)
    marks = np.zeros(grid.shape)
    marks[0, 0] = marks[19, 400] = 1
    layers = Layers.from_arrays({"a": marks}, grid).derive([Distance("a")])
    assert_allclose(by_windows(layers, 64)[1], ndimage.distance_transform_edt(marks == 0), 1e-6)


def test_patches_are_whole_across_tiles():
    grid = Grid.from_bounds((0, 0, 1200, 1100), 2)
    wood = ndimage.uniform_filter(noise(grid), 5) > 10.1
    specs = [Patch("wood"), Patch("wood", "compactness")]
    found = Layers.from_arrays({"wood": wood}, grid).derive(specs).read()
    labels, _ = ndimage.label(wood, np.ones((3, 3)))
    cross = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    sides = 4 - ndimage.convolve(wood.astype(int), cross, mode="constant")
    area = 4.0 * np.bincount(labels.ravel())[labels]
    edge = 2.0 * np.bincount(labels.ravel(), sides.ravel())[labels]
    assert_allclose(found[1], area * wood, rtol=1e-6)
    assert_allclose(found[2], 4 * np.pi * area / edge**2 * wood, rtol=1e-6)


def test_a_patch_is_whole_across_the_antimeridian():
    wood = np.zeros(WORLD.shape)
    wood[8:10, [0, -1]] = 1
    found = Layers.from_arrays({"w": wood}, WORLD).derive([Patch("w"), Patch("w", "compactness")])
    _, area, compactness = found.read()[:, 8, 0]
    assert area == pytest.approx(4 * WORLD.cell_areas_km2()[8, 0], rel=1e-6)
    assert compactness == pytest.approx(np.pi / 4, rel=0.01)


def test_patches_are_found_on_the_fine_grid_before_aggregation():
    fine = Grid.from_bounds((0, 0, 8, 8), 1)
    wood = np.zeros(fine.shape)
    wood[0, 1:7] = 1
    spec = Aggregate(Patch("wood"), "max")
    layers = Layers.from_arrays({"wood": wood}, fine).on(fine.scaled(4)).derive([spec])
    assert_array_equal(layers.read()[1], [[6, 6], [0, 0]])


def test_vector_files_become_counts_lengths_and_cover(tmp_path):
    rng = np.random.default_rng(3)
    corners = rng.uniform((399_500, 299_500), (403_600, 302_800), (60, 2))
    road, pond = shapely.LineString(corners[:8]), shapely.Point(401_000, 301_000).buffer(430)
    trees = list(shapely.points(corners))
    files = [write(tmp_path / "a.tif", noise(METRES), METRES)]
    files += [
        shapes_file(tmp_path / "roads.shp", [road]),
        shapes_file(tmp_path / "ponds.gpkg", [pond]),
    ]
    files += [shapes_file(tmp_path / "trees.geojson", trees)]
    specs = [Distance(name) for name in ("roads", "ponds", "trees")]
    layers = Layers.open(files).derive(specs)
    x, y = centres(METRES)
    cells, points = shapely.box(x - 50, y - 50, x + 50, y + 50), shapely.points(x, y)
    found = layers.read()
    assert_allclose(found[1], shapely.length(shapely.intersection(cells, road)) / 1e3, atol=1e-6)
    assert_allclose(found[2], shapely.area(shapely.intersection(cells, pond)) / 1e4, atol=0.06)
    assert_array_equal(found[3], sum(shapely.contains(cells, tree) for tree in trees))
    for distances, shape in zip(found[4:], (road, pond, shapely.MultiPoint(trees)), strict=True):
        assert_allclose(distances, shapely.distance(points, shape) / 1e3, atol=1e-5)
    assert_allclose(by_points(layers), found, rtol=1e-6)


def test_line_density_counts_lines_beyond_the_edge(tmp_path):
    lines = [shapely.LineString([(x, 290_000), (x, 310_000)]) for x in range(390_050, 410_000, 100)]
    layers = Layers.from_arrays({"a": noise(METRES)}, METRES)
    layers = layers.with_shapes("hedges", shapes_file(tmp_path / "hedges.gpkg", lines))
    assert_allclose(layers.focal("hedges", 0.5, "density").read(), 10, rtol=2e-3)


def test_shapes_are_filtered_and_reprojected(tmp_path):
    places = [shapely.Point(-2, 52.5), shapely.Point(0, 51)]
    path = shapes_file(tmp_path / "sites.gpkg", places, "EPSG:4326", kind=["cave", "mine"])
    (cave,) = read_shapes(path, "EPSG:27700", where={"kind": "cave"})
    assert cave.x == pytest.approx(400_100, abs=100)  # 2°W is the central meridian, at 400 km
    with pytest.raises(InputError, match="Did you mean 'cave'"):
        read_shapes(path, None, where={"kind": "caves"})
    with pytest.raises(InputError, match="no column 'knd'"):
        read_shapes(path, None, where={"knd": "cave"})


def test_shapes_wrap_round_a_global_grid(tmp_path):
    path = shapes_file(tmp_path / "ports.gpkg", [shapely.Point(185, 5)], "EPSG:4326")
    layers = Layers.from_arrays({"a": noise(WORLD)}, WORLD).with_shapes("ports", path)
    assert layers.read()[1, 8, 0] == layers.read()[1].sum() == 1
    assert layers.focal("ports", 1200, "sum").read()[0, 8, -1] == 1
