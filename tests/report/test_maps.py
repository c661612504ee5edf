import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pyproj import CRS

from sympatry.core.map_kinds import DIVERGING, HABITAT
from sympatry.data.geotiff import MapWriter
from sympatry.data.rasters.grid import Grid
from sympatry.plot.frames import Frame, widths_km
from sympatry.plot.maps import maps as journal_maps
from sympatry.report import Results, viewer, write_report
from sympatry.report.maps import views
from sympatry.report.record_marks import coarsened


def drawn(folder, maps, bounds=(0, 0, 4000, 1000), crs="EPSG:27700", side=100, **columns):
    rows = []
    for (kind, scenario), values in maps.items():
        values = np.array(values, dtype=np.float32)
        grid = Grid.from_bounds(bounds, (bounds[2] - bounds[0]) / values.shape[1], crs)
        with MapWriter(folder / f"{len(rows)}.tif", grid) as writer:
            writer.write(grid.whole, values)
        names = {"species": "a", "model": "m", "scenario": scenario, "kind": kind}
        rows.append({**names, "path": f"{len(rows)}.tif", **columns})
    return list(views(Results(folder, {}, {}), rows, side))


def colours(view):
    png = base64.b64decode(viewer.picture(view).split(",")[1])
    pixels = np.array(Image.open(io.BytesIO(png)).convert("RGBA"))
    return [[f"#{bytes(p[:3]).hex()}" if p[3] else None for p in row] for row in pixels]


def meanings(view):
    labels = dict(zip(view.scale.colours, view.scale.labels, strict=True))
    return [labels.get(colour) for colour in colours(view)[0]]


def test_suitability_runs_from_zero_to_one_and_no_data_is_clear(tmp_path):
    (view,) = drawn(tmp_path, {("suitability", "present"): [[0, 0.5, np.nan, 0.5]]})
    assert colours(view) == [[HABITAT[0], HABITAT[3], None, HABITAT[3]]]


def test_counts_get_a_scale_that_all_scenarios_share(tmp_path):
    maps = {("suitability", "present"): [[0, 0, 20, 20]], ("suitability", "later"): [[40] * 4]}
    now, later = drawn(tmp_path, maps)
    assert now.scale.limits == later.scale.limits == (0, 40)
    assert colours(now)[0][-1] == HABITAT[3]


def test_an_unknown_kind_with_both_signs_diverges_from_zero(tmp_path):
    (view,) = drawn(tmp_path, {("shift", "present"): [[-3, -3, 0, 1]]})
    assert colours(view)[0][1:3] == [DIVERGING[0], DIVERGING[3]]


@pytest.mark.parametrize("value", [np.nan, 0, -2, 1e-9, 7])
def test_a_flat_or_empty_map_is_drawn(tmp_path, value):
    for view in drawn(
        tmp_path, {(k, "present"): [[value] * 4] for k in ("suitability", "sd", "x")}
    ):
        assert (colours(view)[0][0] is None) == np.isnan(value)
    assert ">nan<" not in journal_maps([view.panel()]).svg()


def test_the_slightest_extrapolation_shows(tmp_path):
    (view,) = drawn(tmp_path, {("novelty", "present"): [[-50, -0.001, 0, 60]]})
    assert [label.split()[0] for label in meanings(view)] == ["far", "just", "near", "well"]


def test_change_is_drawn_from_the_two_ranges(tmp_path):
    maps = {("range", "present"): [[0, 1, 0, 1, 1]], ("range", "later"): [[0, 0, 1, 1, np.nan]]}
    change = drawn(tmp_path, maps, bounds=(0, 0, 5000, 1000))[-1]
    assert meanings(change) == ["unsuitable", "lost", "gained", "kept", None]


def test_classes_are_named_by_their_labels(tmp_path):
    (view,) = drawn(
        tmp_path, {("limiting", "present"): [[2, 0, 2, np.nan]]}, labels='["a","b","c"]'
    )
    assert meanings(view) == ["c", "a", "c", None]


def test_degrees_are_drawn_in_their_true_proportions(tmp_path):
    (view,) = drawn(tmp_path, {("sd", "present"): np.ones((2, 2))}, (0, 59, 2, 61), "EPSG:4326")
    assert view.frame.aspect == pytest.approx(0.5)
    assert widths_km(view.frame)[4] == pytest.approx(111.2, rel=0.001)


def test_a_large_map_is_read_small_and_north_up(tmp_path):
    values = np.repeat([[0], [1]], 150, axis=0) * np.ones(1200)
    picture = colours(drawn(tmp_path, {("suitability", "present"): values}, side=40)[0])
    assert np.shape(picture) == (10, 40)
    assert (picture[0][0], picture[-1][0]) == (HABITAT[0], HABITAT[-1])


@pytest.mark.parametrize(
    ("crs", "cell_size", "coarse"),
    [("EPSG:3035", 4000, 10_000), ("EPSG:3035", 400, 10_000), ("EPSG:4326", 0.01, 0.1)],
)
@pytest.mark.parametrize("exact", [False, True])
def test_no_file_tells_where_in_its_cell_a_record_lies(
    made_up, tmp_path, crs, cell_size, coarse, exact
):
    results = made_up(tmp_path, crs=crs, cell_size=cell_size, exact_places=exact, figures="auto")
    results.tables = {name: results.tables[name] for name in ("records", "maps")}
    first = [path.read_bytes() for path in write_report(results)]
    records: pd.DataFrame = results.tables["records"]
    within = np.random.default_rng(1).uniform(0.01, 0.99, (len(records), 2))
    records[["x", "y"]] = (records[["x", "y"]] // coarse + within) * coarse
    results.tables["records"] = records[::-1]
    assert ([path.read_bytes() for path in write_report(results)] == first) != exact
    assert any((b">Record<" if exact else b"cell with") in content for content in first)


def test_a_place_is_limited_by_the_broadest_level_that_leaves_it_out(tmp_path):
    ranges = {
        "region": ([[0, 1]], (0, 0, 16000, 8000), ""),
        "summer": ([[1, 1, 0, 1]], (0, 0, 16000, 4000), "region"),
        "roost": ([[0, 1, 0, 0, 0, 1]], (4000, 0, 16000, 2000), "summer"),
    }
    rows = []
    for level, (values, bounds, under) in ranges.items():
        grid = Grid.from_bounds(bounds, bounds[3], "EPSG:27700")
        with MapWriter(tmp_path / f"{level}.tif", grid) as writer:
            writer.write(grid.whole, np.array(values, dtype=np.float32))
        names = {"species": "a", "model": level, "scenario": "present", "kind": "range"}
        rows.append(names | {"path": f"{level}.tif", "under": under})
    table = pd.DataFrame(rows)
    levels = table.assign(level=table["model"], approach="sequential")
    run = {"variants": {"bat": list(ranges)}}
    region, *_, roost = views(Results(tmp_path, {"maps": table, "levels": levels}, run), rows, 100)
    at = "{} level".format
    assert meanings(roost) == [
        *(at("region"), "none: suitable", at("summer"), at("summer"), at("roost"), "none: suitable")
    ]
    outlined = {own.label: own.lines[0].min(axis=0).tolist() for own in region.outlines}
    assert outlined["Area of the roost level"] == [4000, 0]


def test_the_supported_range_gives_no_place_away():
    frame, shown = Frame.of((4e6, 3e6, 4.1e6, 3.1e6), (100, 100), CRS.from_epsg(3035)), []
    for row, column in ((41, 52), (48, 57)):  # two places in one cell of 10 km
        values = np.zeros((100, 100), np.float32)
        values[row, column] = 1
        shown.append(coarsened(values, frame))
    assert (shown[0] == shown[1]).all() and shown[0][40:50, 50:60].sum() == shown[0].sum() == 100
