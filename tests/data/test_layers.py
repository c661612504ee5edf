import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
import xarray as xr
from affine import Affine
from data.raster_tools import (
    DEGREES,
    METRES,
    by_points,
    by_windows,
    centres,
    noise,
    south_up,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.core.geo import reproject
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters import sampling
from sympatry.data.rasters.grid import Grid

VALUES = noise(DEGREES, holes=0.1)
WORLD = Grid.from_bounds((-180, -90, 180, 90), 10, 4326)


def as_xarray(values, grid=DEGREES, **more):
    x, y = grid.centres()
    return xr.DataArray(values, coords={**more, "lat": y, "lon": x}, dims=[*more, "lat", "lon"])


def to_netcdf(dataset, path, **options):
    dataset.lon.attrs["units"], dataset.lat.attrs["units"] = "degrees_east", "degrees_north"
    dataset.to_netcdf(path, **options)
    return path


@pytest.mark.parametrize(
    ("suffix", "driver"),
    [("asc", "AAIGrid"), ("grd", "RRASTER"), ("vrt", "VRT"), ("img", "HFA"), ("bil", "EHdr")],
)
def test_every_format_gives_the_same_layer_and_leaves_no_side_file(tmp_path, suffix, driver):
    source = write(tmp_path / "source.tif", np.nan_to_num(VALUES, nan=-5), nodata=-5)
    folder = tmp_path / "layers [1]"
    folder.mkdir()
    rasterio.shutil.copy(source, folder / f"rain.{suffix}", driver=driver)
    before = sorted(tmp_path.rglob("*"))
    layers = Layers.open([folder, source])
    assert layers.names == ["rain", "source"]
    assert_array_equal(layers.read(), [VALUES, VALUES])
    assert sorted(tmp_path.rglob("*")) == before


def test_netcdf_variables_and_xarray_objects_are_layers(tmp_path):
    dataset = xr.Dataset({"rain": as_xarray(VALUES), "heat": as_xarray(2 * VALUES)}).sortby("lat")
    for source in (dataset, dataset.transpose(), to_netcdf(dataset, tmp_path / "both.nc")):
        layers = Layers.open(source)
        assert (layers.names, layers.grid) == (["rain", "heat"], DEGREES)
        assert_array_equal(layers.read(), [VALUES, 2 * VALUES])


def test_worldclim_and_chelsa_files_match_unaided(tmp_path):
    bands = np.arange(1, 20, dtype="float32")[:, None, None] + np.zeros(DEGREES.shape, "float32")
    with zipfile.ZipFile(tmp_path / "present.zip", "w") as archive:
        for number, band in enumerate(bands, 1):
            path = write(tmp_path / f"wc2.1_2.5m_bio_{number}.tif", band)
            archive.write(path, path.name)
            write(
                tmp_path / f"CHELSA_bio{number:02}_2041-2070_ukesm1-0-ll_ssp370_V.2.1.tif", band + 1
            )
    stem = "wc2.1_2.5m_bioc_MIROC6_ssp585_2041-2060"
    futures = [tmp_path / "CHELSA*", write(tmp_path / f"{stem}.tif", bands + 1)]
    names = [f"{stem}_{number}" for number in range(19, 0, -1)]
    futures.append(write(tmp_path / "future.tif", bands[::-1] + 1, names=names))
    for source in (tmp_path / "wc2.1_2.5m_bio_*", tmp_path / "present.zip"):
        present = Layers.open(source)
        assert present.names == [f"bio{number}" for number in range(1, 20)]
        for future in futures:
            assert_array_equal(present.updated(Layers.open(future)).read(), bands + 1)


def test_packed_integers_give_true_values(tmp_path):
    stored = np.full(DEGREES.shape, 2931, "uint16")
    stored[0, 0] = 65535
    path = write(tmp_path / "heat.tif", stored, scale=0.1, offset=-273.15, nodata=65535)
    assert_allclose(Layers.open(path).read()[0, 0, :2], [np.nan, 19.95], rtol=1e-6)
    rescaled = Layers.open(path, rescale={"heat": (10, 1)})
    assert_allclose(by_points(rescaled)[0, 0, :2], [np.nan, 200.5], rtol=1e-6)


@pytest.mark.parametrize(
    ("fill", "dtype"),
    [
        *[(fill, "float32") for fill in (-9999, -999, -99.9, -3.4e38, 1e20, 9.96921e36, np.inf)],
        *[(-1.7e308, "float64"), (-32768, "int16"), (32767, "int16"), (65535, "uint16")],
        (255, "uint8"),
    ],
)
def test_an_untagged_fill_is_no_data(tmp_path, fill, dtype):
    truth = np.round(VALUES.astype(float))
    layers = Layers.open(write(tmp_path / "a.tif", np.where(truth > 0, truth, fill).astype(dtype)))
    for found in (layers.read(), by_windows(layers, 1), by_points(layers)):
        assert_array_equal(found[0], truth)


@pytest.mark.parametrize("real", [[-999, -2000, -5], [255, 0, 0], [255, 3, 180], [-99, -60, 300]])
def test_a_real_value_that_looks_like_a_fill_is_kept(tmp_path, real):
    values = np.resize(np.array(real, "int16"), DEGREES.shape)
    assert_array_equal(by_windows(Layers.open(write(tmp_path / "a.tif", values)), 1)[0], values)


def test_a_mask_band_is_no_data(tmp_path):
    path = write(tmp_path / "a.tif", np.nan_to_num(VALUES))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(~np.isnan(VALUES))
    assert_array_equal(by_points(Layers.open(path))[0], VALUES)


def test_orientation_longitudes_and_rounding_change_no_value(tmp_path):
    values = noise(WORLD, holes=0.1)
    pacific = Grid.from_bounds((0, -90, 360, 90), 10, 4326)
    rounded = Affine(10.000001, 0, -180.00001, 0, -9.999999, 90.00002)
    others = [
        write(tmp_path / "south.tif", values[::-1], WORLD, transform=south_up(WORLD)),
        write(tmp_path / "pacific.tif", np.roll(values, 18, axis=1), pacific),
        write(tmp_path / "rounded.tif", values, WORLD, transform=rounded),
        write(tmp_path / "bare.tif", values, WORLD, crs=None),
    ]
    for paths in (others, others[::-1], others[1:2]):
        layers = Layers.open(paths)
        assert layers.grid == WORLD
        for found in (layers.read(), by_points(layers)):
            assert_array_equal(found, [values] * len(paths))
    assert layers.sample([185, -175], [85, 85]).to_numpy().ravel().tolist() == [values[0, 0]] * 2


def test_a_rotated_raster_lands_in_the_right_place(tmp_path):
    turned = DEGREES.transform @ Affine(0, 1, 0, 1, 0, 0)
    path = write(tmp_path / "turned.tif", VALUES.T, transform=turned)
    assert_array_equal(Layers.open(path, grid=DEGREES).read()[0], VALUES)


@pytest.mark.parametrize(
    "target",
    [
        Grid.from_bounds((11, 41, 15, 43), 0.13, 4326),
        Grid.from_bounds((11, 41, 15, 43), 0.03, 4326),
        Grid.from_bounds((11, 41, 15, 43), 0.5, 4326),
        Grid.from_bounds((4.5e6, 2e6, 4.6e6, 2.1e6), 3000, 3035),
        Grid.from_bounds((4.5e6, 2e6, 4.7e6, 2.2e6), 20_000, 3035),
    ],
)
def test_resampling_keeps_a_slope_and_invents_no_class(target):
    source = Grid.from_bounds((10, 40, 16, 44), 0.05, 4326)
    x, y = centres(source)
    arrays = {"slope": x + 2 * y, "land": np.where(noise(source) > 10, 10, 50)}
    layers = Layers.from_arrays({**arrays, "holed": noise(source, holes=0.3)}, source, ["land"])
    layers = layers.on(target)
    found = layers.read()
    lon, lat = reproject(*centres(target), target.crs, source.crs)
    # The mean of steps s wide over a cell T wide is off their slope by up to s² / 8T, per axis.
    assert_allclose(found[0], lon + 2 * lat, atol=3 * 0.05**2 / (8 * 0.13))
    assert set(np.unique(found[1])) == {10, 50}
    assert_array_equal(by_windows(layers, 17), found)
    assert_array_equal(by_points(layers), found)


def test_coarse_cells_take_the_mean_and_the_commonest_class():
    fine = Grid.from_bounds((0, 0, 4, 2), 1)
    values = [[1, 9, np.nan, np.nan], [9, 5, np.nan, 2]]
    layers = Layers.from_arrays({"a": values, "b": values}, fine, ["b"]).on(fine.scaled(2))
    assert_array_equal(layers.read(), [[[6, 2]], [[9, 2]]])


def test_refining_neither_grows_nor_shrinks_the_land():
    layers = Layers.from_arrays({"a": VALUES}, DEGREES).on(DEGREES.scaled(1 / 3))
    assert_array_equal(np.isnan(layers.read()[0]), np.kron(np.isnan(VALUES), np.ones((3, 3))))


def test_resampling_crosses_the_seam_of_a_pacific_grid():
    pacific = Grid.from_bounds((0, -90, 360, 90), 2.5, 4326)
    wave = Layers.from_arrays({"a": np.sin(np.radians(centres(pacific)[0]))}, pacific)
    for cell in (1, 6):
        target = Grid.from_bounds((-180, -30, 180, 30), cell, 4326)
        assert_allclose(
            wave.on(target).read()[0],
            np.sin(np.radians(centres(target)[0])),
            atol=np.radians(2.5**2 / (8 * 6)),
        )


def test_the_common_grid_ignores_the_order_and_losses_are_counted(tmp_path):
    part = DEGREES.subgrid(Window(2, 0, 10, 8))
    fine = DEGREES.scaled(0.5)
    paths = [
        write(tmp_path / "whole.tif", noise(DEGREES)),
        write(tmp_path / "part.tif", noise(part), part),
        write(tmp_path / "fine.tif", noise(fine), fine),
    ]
    assert Layers.open(paths).grid == Layers.open(paths[::-1]).grid == DEGREES
    assert Layers.open(paths).coverage()["cells_lost"].tolist() == [0, 16, 0]


def test_a_world_map_is_cut_down_to_a_local_one(tmp_path):
    world = Grid.from_bounds((-180, -90, 180, 90), 1, 4326)
    climate = write(tmp_path / "climate.tif", [noise(world)] * 2, world)
    layers = Layers.open([climate, write(tmp_path / "soil.tif", VALUES)])
    assert layers.grid.bounds == DEGREES.bounds
    wood = Layers.open([climate, write(tmp_path / "wood.tif", noise(METRES), METRES)])
    assert wood.grid == METRES  # it lies within one or two cells of the world map
    assert not np.isnan(wood.read()).any()


def test_a_missing_crs_is_taken_only_where_that_is_safe(tmp_path):
    metres = write(tmp_path / "metres.tif", noise(METRES), METRES, crs=None)
    degrees = write(tmp_path / "degrees.tif", VALUES, crs=None)
    british = write(tmp_path / "british.tif", noise(METRES), METRES)
    assert Layers.open(metres, crs=27700).grid == METRES
    assert Layers.open([metres, british], crs=4326).grid.crs.to_epsg() == 27700
    assert Layers.open(metres, crs="none").grid.crs is None
    for paths, crs in (
        (metres, None),
        (metres, 4326),
        (degrees, 27700),
        ([degrees, british], None),
    ):
        with pytest.raises(InputError, match="has no CRS"):
            Layers.open(paths, crs=crs)


def test_bad_sources_get_clear_errors(tmp_path):
    rain = write(tmp_path / "rain.tif", VALUES)
    (tmp_path / "text.tif").write_text("not a raster")
    (tmp_path / "empty").mkdir()
    cases = {
        "Did you mean 'rain.tif'": tmp_path / "rian.tif",
        "Cannot read": tmp_path / "text.tif",
        "holds no raster": tmp_path / "empty",
        "Two layers are named 'rain'": [rain, write(tmp_path / "b.tif", VALUES, names=["rain"])],
        "do not overlap": [rain, write(tmp_path / "far.tif", noise(METRES), METRES)],
        "No raster layers": [],
    }
    for message, sources in cases.items():
        with pytest.raises(InputError, match=message):
            Layers.open(sources)
    with pytest.raises(InputError, match="whole numbers"):
        by_points(Layers.open(rain, categorical=["rain"]))


def test_a_truncated_file_is_an_error_and_not_a_hole(tmp_path):
    grid = Grid.from_bounds((0, 0, 3, 3), 0.01, 4326)
    path = write(tmp_path / "a.tif", noise(grid), grid, compress="deflate")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match="complete"):
        Layers.open(path).read()


def test_a_scenario_is_matched_by_name_and_the_rest_carried_over():
    def constants(**levels):
        return Layers.from_arrays({k: np.full((8, 12), v) for k, v in levels.items()}, DEGREES)

    present = constants(bio1=1, bio2=2, soil=3)
    future = present.updated(constants(BIO_02=20, other=0, bio1=10))
    assert (future.names, future.read()[:, 0, 0].tolist()) == (present.names, [10, 20, 3])
    with pytest.raises(InputError, match="share no name"):
        present.updated(constants(bio10=0))


def test_a_rewritten_file_is_read_afresh(tmp_path):
    for level in (1.0, 2.0):
        Layers.from_arrays({"a": np.full((8, 12), level)}, DEGREES).write(tmp_path / "a.tif")
        assert_array_equal(Layers.open(tmp_path / "a.tif").read(), level)


def test_threads_and_copies_read_the_same(tmp_path):
    grid = Grid.from_bounds((0, 0, 8, 8), 0.01, 4326)
    values = noise(grid)
    layers = Layers.open(write(tmp_path / "a.tif", values, grid, compress="lzw"))
    copy = pickle.loads(pickle.dumps(layers))
    with ThreadPoolExecutor(4) as pool:
        for window, found in zip(
            grid.windows(90), pool.map(copy.read, grid.windows(90)), strict=True
        ):
            assert_array_equal(found[0], values[window.toslices()])
    rows, cols = np.random.default_rng(0).integers(0, 800, (2, 30))
    assert_array_equal(layers.sample(*grid.centre_of(rows, cols))["a"], values[rows, cols])


def test_points_off_the_layers_have_no_values():
    layers = Layers.from_arrays({"a": np.ones((8, 12)), "b": np.ones((8, 12))}, DEGREES, ["b"])
    table = layers.sample([16, 16.01, np.nan, np.inf], [40, 41, 41, 41])
    assert table.notna().all(axis=1).tolist() == [True, False, False, False]
    assert table["b"].cat.categories.tolist() == [1]
    assert layers.sample([], []).shape == (0, 2)


@pytest.mark.parametrize("scanned", [2**22, 2**15], ids=["all rows", "some rows"])
def test_random_points_fall_by_area_on_cells_with_all_data(monkeypatch, scanned):
    monkeypatch.setattr(sampling, "_SCANNED_CELLS", scanned)
    grid = Grid.from_bounds((0, 0, 30, 90), 0.1, 4326)
    arrays = {"a": noise(grid, 1, holes=0.2), "b": noise(grid, 2, holes=0.7)}
    layers = Layers.from_arrays(arrays, grid)
    x, y = layers.random_points(4000, seed=1)
    assert len(set(zip(x, y, strict=True))) == 4000
    assert layers.sample(x, y).notna().all(axis=None)
    assert np.mean(y < 30) == pytest.approx(0.5, abs=0.03)  # sin 30°; the sd is 0.008
    assert_array_equal(layers.select(["b", "a"]).random_points(4000, seed=1), (x, y))


def test_random_points_follow_a_bias_within_a_shape():
    layers = Layers.from_arrays({"a": noise(METRES)}, METRES)
    bias = Layers.from_arrays({"effort": np.where(centres(METRES)[0] < 401_000, 3, 1)}, METRES)
    x, y = layers.random_points(2000, 1, shapely.box(400_000, 300_000, 402_000, 301_000), bias)
    assert x.max() < 402_000 and y.max() < 301_000
    assert np.mean(x < 401_000) == pytest.approx(0.75, abs=0.005)
    with pytest.raises(InputError, match="lies outside"):
        layers.random_points(10, 1, shapely.box(0, 0, 1, 1))


def test_a_shape_selects_cells_in_either_convention_of_longitude():
    layers = Layers.from_arrays({"a": noise(WORLD)}, WORLD)
    x, _ = layers.random_points(50, 1, shapely.box(170, 0, 190, 10))
    assert set(x) == {175, -175}


def monthly(tmp_path, kind):
    """Three years of maps, each of which holds its number of months since January 2018."""
    values = np.arange(36, dtype="float32")[:, None, None] + np.zeros(DEGREES.shape, "float32")
    labels = [f"{2018 + step // 12}-{step % 12 + 1:02}" for step in range(36)]
    if kind == "bands":
        return write(tmp_path / "rain.tif", values, names=[f"rain_{label}" for label in labels])
    if kind == "files":
        return [
            write(tmp_path / f"rain_{n}-15.tif", v) for n, v in zip(labels, values, strict=True)
        ]
    if kind in ("noleap", "360_day"):
        days = 18 * (365 if kind == "noleap" else 360) + 15 + 30 * np.arange(36)
        dataset = as_xarray(values, time=days + (kind == "noleap") * 5 * (np.arange(36) // 12))
        dataset.time.attrs.update(units="days since 2000-01-01", calendar=kind)
    else:
        dataset = as_xarray(values, time=np.array(labels, "datetime64[ns]"))
    dataset = dataset.to_dataset(name="rain")
    return dataset if kind == "xarray" else to_netcdf(dataset, tmp_path / "climate.nc")


@pytest.mark.parametrize("kind", ["bands", "files", "xarray", "netcdf", "noleap", "360_day"])
def test_a_record_takes_its_own_year_or_the_months_before_it(tmp_path, kind):
    source = monthly(tmp_path, kind)
    layers = Layers.open(source)
    assert (layers.names, layers.times) == (["rain"], [2018, 2019, 2020])
    times, x, y = [2018.1, 2019, 2020.2, 2021.5, np.nan], [11] * 5, [41] * 5
    assert_allclose(layers.sample(x, y, time=times)["rain"], [5.5, 17.5, 29.5, np.nan, np.nan])
    before = Layers.open(source, lookback_months=3)
    assert_allclose(before.sample(x, y, time=times)["rain"], [np.nan, 10, 24, np.nan, np.nan])
    assert_allclose(before.at(2020.2).read(), 24)


def test_yearly_layers_feed_derived_ones_and_need_a_date(tmp_path):
    for year in (2001, 2002):
        write(tmp_path / f"maps_{year}.tif", np.full((8, 12), year - 2000.0), names=["wood"])
    write(tmp_path / "soil_1995.tif", noise(DEGREES))
    layers = Layers.open(tmp_path)
    assert layers.names == ["wood", "soil_1995"]
    focal = layers.focal("wood", 100).sample([11, 11], [41, 41], time=[2002.5, 2001])
    assert focal["wood_mean_100km"].tolist() == [2, 1]
    with pytest.raises(InputError, match="need a date"):
        layers.read()
    with pytest.raises(InputError, match="runs from 2001 to 2002"):
        layers.at(2003)


def test_periods_and_radii_in_names_are_not_dates(tmp_path):
    names = ["heat_1981-2010", "heat_2041-2070", "wood_1000", "wood_2000"]
    assert Layers.open(write(tmp_path / "a.tif", [VALUES] * 4, names=names)).names == names
    path = write(tmp_path / "b.tif", [VALUES] * 2, names=["town_2000", "town_2020"])
    assert Layers.open(path, dated_names=False).names == ["town_2000", "town_2020"]


def test_the_sloth_layers_lose_the_cells_that_their_notes_list(shared):
    layers = Layers.open(shared / "data/bradypus/*.tif", categorical=["biome"])
    cells = layers.coverage().set_index("layer")["cells"]
    assert cells[["bio1", "bio8", "biome"]].tolist() == [9775, 9776, 9766]


def test_a_scenario_layer_with_a_year_in_its_name_is_not_passed_over():
    present = Layers.from_arrays({"heat": VALUES, "rain": VALUES}, DEGREES)
    with pytest.raises(InputError, match="would leave 'rain' as it is"):
        present.updated(Layers.from_arrays({"heat": VALUES, "rain_2050": VALUES}, DEGREES))


def test_metres_that_claim_to_be_degrees_are_refused(tmp_path):
    with pytest.raises(InputError, match="says that it is in degrees"):
        Layers.open(write(tmp_path / "a.tif", noise(METRES), METRES, crs="EPSG:4326"))


def test_a_folder_gives_a_mosaic_and_not_its_parts(tmp_path):
    folder = tmp_path / "maps [old]"
    folder.mkdir()
    rasterio.shutil.copy(write(folder / "part.tif", VALUES), folder / "all.vrt", driver="VRT")
    for source in (folder, folder / "*", folder / "**/*.vrt"):
        layers = Layers.open(source)
        assert (layers.names, [f.name for f in layers.files]) == (["all"], ["all.vrt", "part.tif"])


def test_a_huge_grid_is_sampled_and_counted_from_a_few_blocks(tmp_path, monkeypatch):
    grid = Grid.from_bounds((0, 0, 40, 40), 1 / 120, 4326)
    values = np.zeros(grid.shape, "uint8")
    values[:, :1200] = np.arange(4800)[:, None] % 200 + 1
    path = write(tmp_path / "a.tif", values, grid, nodata=0, tiled=True, compress="packbits")
    layers, rng = Layers.open(path), np.random.default_rng(0)
    rows, cols = rng.integers(0, 4800, 60), rng.integers(0, 1200, 60)
    for some in (slice(0, 40), slice(20, 60), slice(0, 60)):
        found = layers.sample(*grid.centre_of(rows[some], cols[some]))["a"]
        assert_array_equal(found, values[rows[some], cols[some]])
    monkeypatch.setattr(sampling, "_COUNTED_VALUES", 1000)
    monkeypatch.setattr(sampling, "_MOST_CANDIDATES", 1000)
    counts = layers.coverage().iloc[0]
    assert counts["estimated"] and counts["cells"] == pytest.approx(4800 * 1200, rel=0.05)
    _, y = layers.random_points(1000, seed=1)
    assert np.mean(y < 20) == pytest.approx(0.532, abs=0.05)  # sin 20° / sin 40°; the sd is 0.016


def test_bands_that_terra_has_dated_are_a_series(tmp_path):
    path = write(tmp_path / "a.tif", [VALUES, VALUES + 1], names=["heat", "heat"])
    with rasterio.open(path, "r+") as dataset:
        for band in (1, 2):
            dataset.update_tags(band, DATE_TIME=f"200{band}-00-00")
    assert_array_equal(Layers.open(path).at(2002).read(names=["heat"])[0], VALUES + 1)


@pytest.mark.parametrize("crs", [4258, 4269, 4979])
def test_layers_in_degrees_of_two_datums_are_aligned(tmp_path, crs):
    other = write(tmp_path / "other.tif", VALUES, DEGREES.with_crs(crs))
    layers = Layers.open([write(tmp_path / "rain.tif", VALUES), other])
    assert_array_equal(layers.read(), [VALUES, VALUES])
    assert_array_equal(layers.updated(Layers.open(other)).read(), [VALUES, VALUES])


def test_netcdf_axes_named_x_and_y_need_no_attributes(tmp_path):
    as_xarray(VALUES).rename("rain", lon="x", lat="y").sortby("y").to_netcdf(tmp_path / "rain.nc")
    layers = Layers.open(tmp_path / "rain.nc", crs=4326)
    assert layers.grid == DEGREES
    assert_array_equal(layers.read(), [VALUES])


@pytest.mark.parametrize("width", [8, 12])
def test_a_netcdf_file_may_store_longitude_first(tmp_path, width):
    rain = as_xarray(VALUES).rename("rain")[:, :width]
    layers = Layers.open(to_netcdf(rain.transpose(), tmp_path / "rain.nc"))
    assert layers.grid == DEGREES.subgrid(Window(0, 0, width, 8))
    assert_array_equal(by_windows(layers, 5), [rain])
    assert_array_equal(by_points(layers), [rain])


def test_a_netcdf_file_whose_longitudes_jump_is_refused(tmp_path):
    rain = as_xarray(VALUES).rename("rain")
    path = to_netcdf(rain.assign_coords(lon=(rain.lon - 12) % 360), tmp_path / "rain.nc")
    with pytest.raises(InputError, match="unevenly spaced"):
        Layers.open(path)


@pytest.mark.parametrize("word", ["NA", "*"])
def test_a_word_in_an_ascii_grid_is_not_read_as_zero(saved, word):
    header = "ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n"
    with pytest.raises(InputError, match="among its numbers"):
        Layers.open(saved(f"{header}1 2\n3 {word}\n", "rain.asc"), crs=4326)


def test_zonal_means_beside_a_netcdf_map_are_no_layer(tmp_path):
    rain = as_xarray(VALUES)
    zonal = rain.mean("lon").expand_dims(depth=[1.0, 2.0])
    path = to_netcdf(xr.Dataset({"rain": rain, "zonal": zonal}), tmp_path / "rain.nc")
    assert Layers.open(path).names == ["rain"]
