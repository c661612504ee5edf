"""What rasters state about themselves is believed, and what is suspect is a question."""

import os
import pickle
import shutil
import zipfile
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from data.raster_tools import DEGREES, METRES, by_points, by_windows, noise, write
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS

from sympatry.core.errors import InputError
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.units import check_units

RAMP = np.linspace(0, 1, 96, dtype="float32").reshape(DEGREES.shape)
CODES = (np.arange(96).reshape(DEGREES.shape) % 3 + 1).astype("uint8")


def dataset(values, grid=DEGREES, attrs=None, **axes):
    x, y = grid.centres()
    return xr.Dataset({"a": ([*axes, "lat", "lon"], values, attrs)}, {**axes, "lat": y, "lon": x})


def saved(data, path, **options):
    data.to_netcdf(path, **options)
    return path


def with_side_file(path, band):
    xml = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    Path(f"{path}.aux.xml").write_text(xml)
    return path


def labelled(path, codes, labels):
    names = "".join(f"<Category>{label}</Category>" for label in ["", *labels])
    return with_side_file(write(path, codes), f"<CategoryNames>{names}</CategoryNames>")


def classes(layers):
    return layers.sample(*DEGREES.centre_of([0] * 3, [0, 1, 2])).iloc[:, 0].tolist()


def answers(call):
    with pytest.raises(InputError) as question:
        call()
    return [choice.settings for choice in question.value.choices]


@pytest.mark.parametrize("form", ["names", "table", "dbf", "grd", "img", "cf", "rewritten"])
def test_class_labels_make_a_layer_categorical(tmp_path, form):
    labels, path = ["crop", "old forest", "town & lake"], tmp_path / "a.tif"
    if form in ("table", "grd", "img"):
        fields = [("Value", 0, 5), ("Count", 0, 1), ("cover", 2, 2)]
        table = "".join(
            f'<FieldDefn index="{n}"><Name>{name}</Name><Type>{kind}</Type><Usage>{use}</Usage>'
            "</FieldDefn>"
            for n, (name, kind, use) in enumerate(fields)
        ) + "".join(
            f'<Row index="{n}"><F>{n + 1}</F><F>32</F><F>{label.replace("&", "&amp;")}</F></Row>'
            for n, label in enumerate(labels)
        )
        table = f"<GDALRasterAttributeTable>{table}</GDALRasterAttributeTable>"
        with_side_file(write(path, CODES), table)
        if form != "table":
            driver = {"grd": "RRASTER", "img": "HFA"}[form]
            rasterio.shutil.copy(path, path := tmp_path / f"b.{form}", driver=driver)
    elif form == "dbf":
        import pyogrio

        table = pd.DataFrame({"Value": [1, 2, 3], "Count": 32, "Class": labels})
        pyogrio.write_dataframe(table, f"{write(path, CODES)}.vat.dbf", driver="ESRI Shapefile")
    elif form == "cf":
        flags = {"flag_values": [1, 2, 3], "flag_meanings": "crop old_forest town_&_lake"}
        path = saved(dataset(CODES, attrs=flags), tmp_path / "a.nc")
    else:
        labelled(path, CODES, [label.replace("&", "&amp;") for label in labels])
        if form == "rewritten":
            Layers.open(path).write(path := tmp_path / "b.tif")
    layers = Layers.open(path)
    assert classes(layers) == labels
    assert layers.describe()["classes"].item() == "1 = crop; 2 = old forest; 3 = town & lake"
    assert classes(Layers.open(path, continuous=layers.names)) == [1, 2, 3]


def test_scenarios_and_later_years_are_matched_by_label(tmp_path):
    present = Layers.open(labelled(tmp_path / "a_2001.tif", CODES, ["crop", "forest", "town"]))
    later = labelled(tmp_path / "a_2002.tif", CODES, ["Forest", "solar", "crop"])
    series = Layers.open(tmp_path)
    (tmp_path / "s").mkdir()
    future = Layers.open(labelled(tmp_path / "s/a_2001.tif", CODES, ["Forest", "solar", "crop"]))
    for layers in (present.updated(future), series.at(2002)):
        assert classes(layers) == ["forest", "solar", "crop"]
        assert layers.read()[0, 0, [0, 2]].tolist() == [2, 1]  # as derived layers know them
    foreign = Layers.open(labelled(later, CODES, ["Acker", "Wald", "Stadt"])).legend("a_2002")
    assert answers(lambda: present.legend("a_2001").recoding("a", foreign)) == [{"confirm": ["a"]}]


def test_flags_outside_the_valid_range_are_no_data_and_no_classes(tmp_path):
    stored = np.where(RAMP > 0.2, 254, RAMP * 100).astype("uint8")
    attrs = {"valid_range": np.uint8([0, 100]), "flag_values": 254, "flag_meanings": "land"}
    layers = Layers.open(saved(dataset(stored, attrs=attrs), tmp_path / "a.nc"))
    assert layers.categorical == []
    assert_array_equal(layers.read()[0], np.where(stored > 100, np.nan, stored))


@pytest.mark.parametrize("limits", [np.int16([0, 800]), np.float32([10, 90])])
def test_a_valid_range_may_be_in_stored_or_true_units(tmp_path, limits):
    stored = (RAMP * 950).astype("int16")
    attrs = {"scale_factor": 0.1, "add_offset": 10.0, "valid_range": limits}
    found = Layers.open(saved(dataset(stored, attrs=attrs), tmp_path / "a.nc")).read()[0]
    assert_allclose(found, np.where(stored > 800, np.nan, stored / 10 + 10), rtol=1e-6)


def test_labels_for_a_few_of_many_values_are_a_question():
    stored = np.where(RAMP > 0.8, 120, RAMP * 100).astype("uint8")
    data = dataset(stored, attrs={"flag_values": 120, "flag_meanings": "land"})
    quantity = Layers.open(data, **answers(Layers.open(data).require_plausible)[0])
    assert (quantity.categorical, np.nanmax(quantity.read())) == ([], stored[stored < 120].max())


@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (np.float32([-999.9, 3]), {"missing_value": np.float64(-999.9)}),
        (np.float32([-7, 3]), {"missing_value": "-7"}),
        (np.int16([-9999, 2]), {"scale_factor": 0.5, "add_offset": 2.0}),
        (np.int8([-2, 3]), {"_Unsigned": "true", "valid_range": np.int8([0, -6])}),
    ],
)
def test_netcdf_fills_are_found_however_they_are_typed(tmp_path, stored, attrs):
    path = saved(
        dataset(np.resize(stored, DEGREES.shape)),
        tmp_path / "a.nc",
        encoding={"a": {"_FillValue": None}},
    )
    with netCDF4.Dataset(path, "a") as file:
        file["a"].setncatts(attrs)
    assert_array_equal(Layers.open(path).read()[0, 0, :2], [np.nan, 3])


def test_a_valid_range_that_fits_nothing_is_a_question(tmp_path):
    path = saved(dataset(RAMP * 30, attrs={"valid_range": [200.0, 350.0]}), tmp_path / "a.nc")
    (answer,) = answers(Layers.open(path).read)
    assert_array_equal(Layers.open(path, **answer).read()[0], RAMP * 30)


def test_attributes_left_in_plain_metadata_count_unless_already_applied(tmp_path):
    for dtype, expected in (("int16", [np.nan, 0.2]), ("float32", [np.nan, 2])):
        with rasterio.open(
            path := write(tmp_path / f"{dtype}.tif", CODES.astype(dtype)), "r+"
        ) as f:
            f.update_tags(1, scale_factor="0.1", missing_value="1", units="mm", long_name="Rain")
        layers = Layers.open(path)
        assert_allclose(layers.read()[0, 0, :2], expected)
        assert layers.describe().loc[0, ["title", "units"]].tolist() == ["Rain", "mm"]


def test_a_scale_that_may_be_a_divisor_is_a_question(tmp_path):
    path = write(tmp_path / "a.tif", CODES, scale=100)
    tops = [Layers.open(path, **own).read().max() for own in answers(lambda: Layers.open(path))]
    assert_allclose(tops, [0.03, 300])


def steps(days, bounds=None, **attrs):
    values = np.arange(len(days), dtype="float32")[:, None, None] + 0 * RAMP
    data = dataset(values, time=days)
    data.time.attrs = {"units": "days since 2000-01-01", "calendar": "360_day", **attrs}
    if bounds is not None:
        data["edges"], data.time.attrs["bounds"] = (("time", "nv"), bounds), "edges"
    return data


@pytest.mark.parametrize("decoded", [False, True])
def test_time_bounds_say_which_years_a_step_stands_for(tmp_path, decoded):
    for years in (1, 10):
        ends = np.array([1, 2, 3]) * 360 * years
        path = saved(steps(ends, np.c_[ends - 360 * years, ends]), tmp_path / f"{years}.nc")
        with xr.open_dataset(path) as data:
            layers = Layers.open(data if decoded else path)
            assert layers.times == list(range(2000, 2000 + 3 * years))
            assert layers.at(2000 + 2 * years - 0.5).read().mean() == 1


@pytest.mark.parametrize(("units", "times"), [("months", [0.5, 12.5]), ("years", [0, 1])])
def test_time_may_be_counted_in_months_or_years(tmp_path, units, times):
    data = steps(times, units=f"{units} since 2000-01-01", calendar="standard")
    assert Layers.open(saved(data, tmp_path / "a.nc")).times == [2000, 2001]


@pytest.mark.parametrize(
    ("times", "attrs"),
    [
        (np.arange(24) * 30 + 15, {"units": "Days Since 2000-01-01"}),
        (np.arange(24) * 30.4 + 15, {"units": "days after 2000-01-01", "calendar": "none"}),
        ((2000 + np.arange(24) / 12).round(3), {"units": "year"}),
        (200001 + np.arange(24) + 88 * (np.arange(24) // 12), {"units": "yyyymm"}),
        (
            20000115.5 + 100 * np.arange(24) + 8800 * (np.arange(24) // 12),
            {"units": "day as %Y%m%d.%f"},
        ),
    ],
)
def test_a_time_axis_gives_dates_however_it_spells_them(times, attrs):
    layers = Layers.open(steps(times, **attrs))
    assert layers.times == [2000, 2001]
    assert_allclose(layers.at(2001).read(), np.mean(range(12, 24)), rtol=1e-6)


@pytest.mark.parametrize("meanings", ["crop, old forest, town", ["crop", "old forest", "town"]])
def test_flag_meanings_may_be_a_list(meanings):
    layers = Layers.open(
        dataset(CODES, attrs={"flag_values": [1, 2, 3], "flag_meanings": meanings})
    )
    assert classes(layers) == ["crop", "old forest", "town"]


def test_the_months_of_a_climatology_are_layers_without_dates():
    layers = Layers.open(steps(np.arange(12) * 30 + 15, climatology="edges"))
    assert (layers.names[-1], layers.times) == ("a_12", [])


def test_each_depth_is_a_layer_with_its_own_steps(tmp_path):
    values = np.arange(6, dtype="float32").reshape(2, 3, 1, 1) + 0 * RAMP
    data = dataset(values, year=[2001, 2002], depth=[0, 10, 2000])
    data.depth.attrs["units"] = "m"
    layers = Layers.open(saved(data.transpose("lon", "depth", "lat", "year"), tmp_path / "a.nc"))
    assert layers.at(2002).read()[:, 0, 0].tolist() == [3, 4, 5]
    assert layers.legend("a_3").title == "depth 2000 m"


def test_a_projection_stated_in_cf_terms_with_axes_in_km_is_understood(tmp_path):
    data = dataset(noise(METRES), METRES, {"grid_mapping": "osgb"}).rename(lon="e", lat="n")
    data["osgb"] = (), 0, {k: v for k, v in CRS(27700).to_cf().items() if k != "crs_wkt"}
    for name, axis in (("e", "X"), ("n", "Y")):
        data[name] = name, data[name].values / 1000, {"axis": axis, "units": "km"}
    grid = Layers.open(saved(data, tmp_path / "a.nc")).grid
    assert_allclose(grid.bounds, METRES.bounds)
    assert grid.crs.coordinate_operation.method_name == "Transverse Mercator"


def test_netcdf_is_read_in_groups_in_zips_from_gdal_and_after_pickling(tmp_path):
    grouped = saved(dataset(RAMP), tmp_path / "a.nc", group="maps")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(grouped, "a.nc")
    rasterio.shutil.copy(write(tmp_path / "a.tif", RAMP), tmp_path / "a.nc4", driver="netCDF")
    for name in ("a.nc", "a.zip", "a.nc4"):
        layers = pickle.loads(pickle.dumps(Layers.open(tmp_path / name)))
        assert (layers.names, layers.grid.bounds) == (["a"], DEGREES.bounds)
        assert_array_equal(layers.read()[0], RAMP)


def test_large_compressed_chunks_give_the_same_values_in_any_window(tmp_path):
    grid = Grid.from_bounds((0, 0, 15, 15), 0.01, 4326)
    values = np.add.outer(np.arange(1500), np.arange(1500) / 2048).astype("float32")
    chunks = {"a": {"zlib": True, "complevel": 1, "chunksizes": (700, 800)}}
    path = saved(dataset(values, grid).sortby("lat"), tmp_path / "a.nc", encoding=chunks)
    assert_array_equal(by_windows(Layers.open(path), 512)[0], values)


@pytest.mark.parametrize(
    "name", ["a.tif", "a.bil", "a.grd", "a.envi", "a.rst", "a.sdat", "a.asc", "a.nc", "a.nc4"]
)
def test_a_file_that_lacks_its_last_bytes_is_refused_at_once(tmp_path, name):
    path = tmp_path / name
    if name.startswith("a.nc"):
        saved(dataset(RAMP), path, format="NETCDF4" if name == "a.nc4" else "NETCDF3_CLASSIC")
    else:
        rasterio.shutil.copy(
            write(tmp_path / "whole.tif", RAMP),
            path,
            driver={"a.envi": "ENVI", "a.grd": "RRASTER"}.get(name),
        )
    assert_allclose(Layers.open(path).read()[0], RAMP)
    body = path.with_suffix(".gri") if name == "a.grd" else path
    body.write_bytes(body.read_bytes()[:-40])
    with pytest.raises(InputError, match="incomplete"):
        Layers.open(path)


@pytest.mark.parametrize("name", ["a.bil", "a.grd", "a.asc"])
def test_a_short_file_in_a_zip_is_refused_too(tmp_path, name):
    (folder := tmp_path / "parts").mkdir()
    driver = "RRASTER" if name == "a.grd" else None
    rasterio.shutil.copy(write(tmp_path / "a.tif", RAMP), folder / name, driver=driver)

    def opened():
        return Layers.open(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "parts"))

    assert_allclose(opened().read()[0], RAMP)
    body = folder / name.replace("grd", "gri")
    body.write_bytes(body.read_bytes()[:-40])
    with pytest.raises(InputError, match="incomplete"):
        opened()


@pytest.mark.parametrize("form", ["PCRaster", "raw", "raw upside down", "mosaic", "nested mosaic"])
def test_a_short_file_that_gdal_would_fill_with_zeros_is_refused(tmp_path, form):
    whole, path, body = write(tmp_path / "a.tif", RAMP), tmp_path / "a.vrt", tmp_path / "a.raw"
    if form == "PCRaster":
        rasterio.shutil.copy(whole, path := body, driver=form, PCRASTER_VALUESCALE="VS_SCALAR")
    elif form.startswith("raw"):
        start, line = (8, 48) if form == "raw" else (8 + 7 * 48, -48)
        body.write_bytes(bytes(8) + RAMP[:: np.sign(line)].tobytes())
        path.write_text(
            '<VRTDataset rasterXSize="12" rasterYSize="8"><GeoTransform>10,.5,0,44,0,-.5'
            '</GeoTransform><VRTRasterBand dataType="Float32" band="1" subClass="VRTRawRasterBand">'
            f'<SourceFilename relativeToVRT="1">a.raw</SourceFilename><ImageOffset>{start}'
            f"</ImageOffset><LineOffset>{line}</LineOffset></VRTRasterBand></VRTDataset>"
        )
    else:
        rasterio.shutil.copy(whole, body, driver="ENVI")
        rasterio.shutil.copy(body, path, driver="VRT")
        if form == "nested mosaic":
            outer = path.read_text().replace("a.raw", "a.vrt")
            (path := tmp_path / "b.vrt").write_text(outer)
    assert_allclose(Layers.open(path, crs=4326).read()[0], RAMP)
    body.write_bytes(body.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"a\.raw is incomplete"):
        Layers.open(path, crs=4326)


@pytest.mark.parametrize("word", ["-nan", "1.#QNAN", "none", "inf", "-"])
def test_a_word_anywhere_in_an_ascii_grid_is_refused(tmp_path, word):
    head = "ncols 1000\nnrows 100\nxllcorner 0\nyllcorner 0\ncellsize 0.1\n"
    (tmp_path / "a.asc").write_text(head + "1.5 nan " * 49_999 + f"1 {word}")
    with pytest.raises(InputError, match=word):
        Layers.open(tmp_path / "a.asc", crs=4326)


@pytest.mark.parametrize(
    ("values", "nodata"),
    [
        (np.where(RAMP > 0.9, 255, CODES).astype("uint8"), 0),
        (np.where(RAMP > 0.9, -999, RAMP), -1),
        (np.where(RAMP > 0.9, -9999, RAMP * -11000).astype("int16"), -32768),
    ],
)
def test_a_tagged_file_loses_no_value(tmp_path, values, nodata):
    layers = Layers.open(write(tmp_path / "a.tif", values, nodata=nodata))
    assert_array_equal(by_points(layers)[0], values)


def test_an_untagged_fill_is_said_and_can_be_denied(tmp_path):
    path = write(tmp_path / "a.tif", np.where(RAMP > 0.9, 255, CODES).astype("uint8"))
    assert Layers.open(path).describe()["no_data"].item() == "255 (untagged)"
    assert Layers.open(path, confirm="a").read().max() == 255


@pytest.mark.parametrize("block", [0, 20000.5])
def test_an_isolated_block_is_a_question_with_two_answers(tmp_path, block):
    path = write(tmp_path / "a.tif", np.where(RAMP > 0.8, block, 55 + RAMP * 25), nodata=-1)
    opened = [Layers.open(path, **own) for own in answers(Layers.open(path).require_plausible)]
    for layers in opened:
        layers.require_plausible()
    assert [np.isnan(layers.read()).sum() for layers in opened] == [(RAMP > 0.8).sum(), 0]


def test_bioclim_layers_that_contradict_each_other_are_a_question(tmp_path):
    def opened(values, **options):
        return Layers.open(write(tmp_path / "a.tif", values, names=["BIO_05", "bio6"]), **options)

    opened([RAMP + 30, RAMP]).require_plausible()
    opened([RAMP - 1, RAMP]).require_plausible()  # standardised
    (answer,) = answers(opened([RAMP, RAMP + 30]).require_plausible)
    opened([RAMP, RAMP + 30], **answer).require_plausible()


def test_no_shared_raster_raises_a_question(shared):
    for path in (shared / "data").glob("*/*.tif"):
        Layers.open(path, crs="none").require_plausible()
    sloth = Layers.open(shared / "data/bradypus/bio.tif").describe().set_index("layer")
    assert sloth.loc[["bio1", "bio12"], "units"].tolist() == ["", "mm"]  # bio1 is in tenths


@pytest.mark.parametrize(("last", "bands"), [(CODES - 1, 4), ((CODES > 1) * np.uint8(255), 3)])
def test_a_fourth_band_is_transparency_only_if_it_looks_it(tmp_path, last, bands):
    values = Layers.open(write(tmp_path / "a.tif", [CODES, CODES, CODES, last])).read()
    assert (len(values), np.isnan(values).any()) == (bands, bands == 3)


@pytest.mark.parametrize(
    ("ours", "theirs", "factor"),
    [
        ("m", "ft", 0.3048),
        ("m s-1", "knots", 0.514444),
        ("Meters", "FEET", 0.3048),
        ("degC", "Celsius", 1),
        ("degrees_C", "deg C", 1),
        ("mm", "kg m-2", 1),
    ],
)
def test_stated_units_are_compared(ours, theirs, factor):
    present = Layers.open(dataset(RAMP + 1, attrs={"units": ours}))
    scenario = dataset((RAMP + 1) / factor, attrs={"units": theirs})
    answer = answers(lambda: check_units(present, Layers.open(scenario)))[0] if factor != 1 else {}
    check_units(present, mended := Layers.open(scenario, **answer))
    assert_allclose(mended.read(), present.read(), rtol=1e-6)


def test_layers_that_are_not_used_need_neither_a_crs_nor_the_same_place(tmp_path):
    paths = [
        write(tmp_path / "a.tif", RAMP),
        write(tmp_path / "b.tif", noise(METRES), METRES, crs=None),
    ]
    assert Layers.open(paths, use=["a"]).grid == DEGREES
    assert answers(lambda: Layers.open(paths)) == [{"crs": "EPSG:4326"}, {"crs": "none"}]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs a list of open files")
def test_no_file_stays_open(tmp_path):
    layers = Layers.open([write(tmp_path / "b.tif", RAMP), saved(dataset(RAMP), tmp_path / "a.nc")])
    for use in (lambda: None, layers.read, layers.describe, lambda: layers.random_points(5, 1)):
        use()
        assert not [f for f in os.scandir("/proc/self/fd") if tmp_path in Path(f).resolve().parents]
