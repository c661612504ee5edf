import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import tifffile
from data.raster_tools import noise
from numpy.testing import assert_array_equal
from rasterio.windows import Window

from sympatry.core.errors import InputError
from sympatry.core.geo import same_crs
from sympatry.data.geotiff import MapWriter, cog, join_maps
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.rasters.legends import Legend

GRID = Grid.from_bounds((0, 0, 60_000, 53_000), 100, 27700)
VALUES = noise(GRID, holes=0.2)


def written(path, windows, grid=GRID, values=VALUES, **options):
    with MapWriter(path, grid, **options) as writer, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda part: writer.write(part, values[(..., *part.toslices())]), windows))
    return path


@pytest.mark.parametrize("crs", [27700, 4326, "ESRI:54009", "+proj=laea +lat_0=3 +lon_0=7", None])
def test_gdal_reads_back_a_tiled_compressed_map(tmp_path, crs, capfd):
    grid, names = GRID.with_crs(crs), ("pin <b>", "épicéa")
    path = written(tmp_path / "a.tif", grid.windows(), grid, np.stack([VALUES] * 2), names=names)
    with rasterio.open(path) as dataset:
        assert_array_equal(dataset.read(), [VALUES] * 2)
        assert (dataset.descriptions, dataset.transform) == (names, grid.transform)
        assert dataset.crs == (crs and rasterio.CRS.from_user_input(crs))
        assert dataset.profile["tiled"] and dataset.compression.name == "deflate"
        assert np.isnan(dataset.nodata)
    assert capfd.readouterr().err == ""


def test_the_bytes_do_not_depend_on_windows_threads_or_parts(tmp_path):
    whole = written(tmp_path / "whole.tif", [GRID.whole]).read_bytes()
    for windows in (GRID.windows(100)[::-1], GRID.windows((7, 600))):
        assert written(tmp_path / "other.tif", windows).read_bytes() == whole
    parts = []
    for number, window in enumerate(GRID.windows((256, 512))):
        grid, values = GRID.subgrid(window), VALUES[window.toslices()]
        parts.append((window, written(tmp_path / f"{number}.tif", [grid.whole], grid, values)))
    join_maps(parts[::-1], tmp_path / "joined.tif", GRID)
    assert (tmp_path / "joined.tif").read_bytes() == whole


def test_cells_never_written_have_no_data_and_large_maps_are_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr(cog, "_CLASSIC_TIFF_BYTES", 10)
    values = np.where(np.isnan(VALUES), np.nan, 1)
    path = written(tmp_path / "a.tif", [Window(0, 0, 300, 10)], values=values, dtype="uint8")
    assert path.read_bytes()[2] == 43
    with rasterio.open(path) as dataset:
        assert dataset.read(masked=True).count() == dataset.read(masked=True).sum()
        assert dataset.read(masked=True).count() == np.nansum(values[:10, :300])


def test_a_map_that_fails_leaves_the_old_one(tmp_path):
    path = tmp_path / "a.tif"
    path.write_text("old")
    with pytest.raises(InputError, match="overlap"):
        written(path, [GRID.whole, Window(0, 0, 5, 5)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_raises_and_leaves_nothing(tmp_path):
    script = """
import os, resource, numpy as np
from sympatry.data import Grid
from sympatry.data.geotiff import MapWriter
def write():
    with MapWriter("a.tif", Grid.from_bounds((0, 0, 300, 300), 1)) as writer:
        writer.write(None, np.random.default_rng(0).random((300, 300)))
write()
size = os.path.getsize("a.tif")
os.remove("a.tif")
for room in (10, size // 2, size - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, size))
    try:
        write()
    except OSError:
        print("refused")
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.split() == [b"refused"] * 3
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("big", [False, True])
def test_a_map_has_the_cloud_optimized_layout_with_overviews_and_statistics(
    tmp_path, monkeypatch, big
):
    monkeypatch.setattr(cog, "_CLASSIC_TIFF_BYTES", 10 if big else 2**32)
    grid = Grid.from_bounds((0, 0, 2100, 270), 1, 27700)
    values = noise(grid, holes=0.2)
    path = written(tmp_path / "a.tif", grid.windows(200), grid, values, year=2050)
    with tifffile.TiffFile(path) as tiff:
        pages = list(tiff.pages)
        order = [page.offset for page in pages] + [o for p in pages[::-1] for o in p.dataoffsets]
        assert order == sorted(order)
        for page, step in zip(pages, (1, 4, 8, 16), strict=True):
            assert_array_equal(page.asarray(), values[::step, ::step])
    with rasterio.open(path) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.overviews(1), dataset.tags()["YEAR"]) == ([4, 8, 16], "2050")
        keys = ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")
        stated = [float(dataset.tags(1)[f"STATISTICS_{key}"]) for key in keys]
    known = values[~np.isnan(values)].astype(float)
    assert stated == pytest.approx([known.min(), known.max(), known.mean(), known.std()])


def test_class_names_and_colours_survive_joining_and_not_replacing(tmp_path):
    about = {"legend": Legend(classes={0: "sea", 1: "<land>"}), "colours": {1: "#227744"}}
    values, parts = (VALUES > 10).astype("float32"), []
    whole = written(tmp_path / "whole.tif", [GRID.whole], values=values, dtype="uint8", **about)
    for number, window in enumerate(GRID.windows(512)):
        grid, own, path = (
            GRID.subgrid(window),
            values[window.toslices()],
            tmp_path / f"{number}.tif",
        )
        parts.append((window, written(path, [grid.whole], grid, own, dtype="uint8", **about)))
    join_maps(parts, path := tmp_path / "joined.tif", GRID)
    assert path.read_bytes() == whole.read_bytes()
    assert Layers.open(path).legend("suitability").classes == {0: "sea", 1: "<land>"}
    with rasterio.open(path) as dataset:
        assert dataset.colormap(1)[1] == (0x22, 0x77, 0x44, 255)
    assert Layers.open(written(path, [GRID.whole])).categorical == []


@pytest.mark.parametrize(
    "crs", ["ESRI:54035", "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +lon_0=18 +datum=WGS84"]
)
def test_a_map_keeps_a_crs_that_geotiff_has_no_keys_for(tmp_path, crs):
    grid = Grid.from_bounds((0, 0, 8, 8), 1, crs)
    path = written(tmp_path / "a.tif", [grid.whole], grid, VALUES[:8, :8])
    assert same_crs(Layers.open(path).grid.crs, grid.crs)
