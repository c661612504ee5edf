import bz2
import datetime as dt
import gzip
import json
import lzma
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely

from sympatry.core.errors import InputError
from sympatry.data.formats import archives
from sympatry.data.layers.layers import Layers
from sympatry.data.records.records import Records

FRAME = pd.DataFrame(
    {
        "species": ["Myotis émarginé", "007", "007"],
        "lon": [-1.234, 0.125, 1.0],
        "lat": [52.345, 51.0, 50.5],
        "date": pd.to_datetime(["2019-01-01", "2020-12-31", None]),
    }
)
CSV = FRAME.to_csv(index=False).encode()
POINTS = gpd.GeoDataFrame(
    FRAME[["species", "date"]], geometry=gpd.points_from_xy(FRAME.lon, FRAME.lat), crs=4326
).to_crs(27700)
TERM = "http://rs.tdwg.org/dwc/terms/"


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def assert_is_the_frame(source, **options):
    table = Records.read(source, **options).to_crs(4326).table
    assert table["species"].tolist() == FRAME["species"].tolist()
    np.testing.assert_allclose(table[["x", "y"]], FRAME[["lon", "lat"]], atol=1e-7, rtol=0)
    np.testing.assert_allclose(table["time"], [2019 + 0.5 / 365, 2021 - 0.5 / 366, np.nan], 1e-12)


WRITERS = {
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False),
    "a.parquet": FRAME.to_parquet,
    "geo.parquet": POINTS.to_parquet,
    "a.gpkg": POINTS.to_file,
    "a.shp": POINTS.assign(date=FRAME["date"].dt.strftime("%Y-%m-%d")).to_file,
    "a.geojson": POINTS.to_file,
    "a.json": lambda path: FRAME.to_json(path, orient="records", date_format="iso"),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "text.xls": lambda path: path.write_bytes(CSV),
    "a.zip": lambda path: zipped(path, {"a/r.csv": CSV, "citation.csv": "", "__MACOSX/r.csv": ""}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_records(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_frame(tmp_path / name)


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.xlsx", "a.parquet", "a.geojson"])
@pytest.mark.parametrize("folder", ["data/", "data\\"])
def test_a_zip_may_hold_any_of_them(tmp_path, name, folder):
    WRITERS[name](tmp_path / name)
    members = {folder + path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert_is_the_frame(zipped(tmp_path / "all.zip", members))


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_axis([9, 9, 2]),
        FRAME.set_index("species"),
        FRAME.set_index(["lon", "lat"]),
        FRAME.convert_dtypes(),
        FRAME.astype({"species": "category", "lon": object, "lat": "category"}),
        FRAME.assign(lon=[-1.234, "0.125", 1], date=FRAME["date"].dt.tz_localize("Asia/Tokyo")),
        FRAME.assign(date=FRAME["date"].dt.to_period("D")),
        FRAME.drop(columns=["lon", "lat"]).assign(wkt=POINTS.to_crs(4326).geometry.to_wkt()),
        POINTS.rename_geometry("where").set_axis(list("abc")),
    ],
)
def test_frames_may_have_any_index_and_types_and_are_left_alone(frame):
    before = frame.copy()
    assert_is_the_frame(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_a_shape_stands_at_its_centre_and_is_as_imprecise_as_it_is_large():
    shapes = [shapely.box(400_000, 200_000, 401_000, 201_000), None, shapely.Point()]
    table = Records.read(gpd.GeoDataFrame(geometry=shapes, crs=27700)).table
    assert table.loc[0, ["x", "y", "precision_m"]].tolist() == pytest.approx(
        [400_500, 200_500, 707.107]
    )
    assert table["reason"].tolist() == ["", "no coordinates", "no coordinates"]


def test_a_workbook_gives_its_sheet_of_records_with_merged_names_filled_down(tmp_path):
    book = openpyxl.Workbook()
    for row in (["About", "these data"], ["Species", "bats"]):
        book.active.append(row)
    sheet = book.create_sheet("2019")
    sheet.append(["species", "lon", "lat", "date"])
    sheet.append(["Myotis émarginé", -1.234, 52.345, dt.date(2019, 1, 1)])
    sheet.append(["007", "0,125", 51, dt.datetime(2020, 12, 31, 23, 0)])
    sheet.append([None, 1, "50,5"])
    sheet.merge_cells("A3:A4")
    book.save(tmp_path / "a.xlsx")
    assert_is_the_frame(tmp_path / "a.xlsx")
    book.copy_worksheet(sheet).title = "2020"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"'2019', '2020', which have the same columns"):
        Records.read(tmp_path / "a.xlsx")
    assert_is_the_frame(tmp_path / "a.xlsx", sheet="2020")


def test_a_stray_cell_in_a_sheets_far_corner_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ100000"] = "species", "oops"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="100,000 rows and 702 columns"):
        Records.read(tmp_path / "a.xlsx")


def meta(core, extension=""):
    return f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}{extension}</archive>'


def part(tag, row_type, locations, fields, dialect=""):
    files = "".join(f"<location>{location}</location>" for location in locations)
    key = '<id index="0"/>' if tag == "core" else '<coreid index="0"/>'
    terms = "".join(f'<field term="{TERM}{term}" {rest}/>' for term, rest in fields.items())
    return f'<{tag} rowType="{TERM}{row_type}" {dialect}><files>{files}</files>{key}{terms}</{tag}>'


FIELDS = {
    term: f'index="{index}"'
    for index, term in enumerate(["species", "decimalLongitude", "decimalLatitude", "eventDate"], 1)
}


def test_a_darwin_core_archive_is_read_as_its_description_says_zipped_or_not(tmp_path):
    dialect = r'fieldsTerminatedBy="\t" fieldsEnclosedBy="" ignoreHeaderLines="1" encoding="UTF-8"'
    members = {
        "meta.xml": meta(part("core", "Occurrence", ["occurrence.txt"], FIELDS, dialect)),
        "occurrence.txt": FRAME.assign(note="NOTE")
        .to_csv(sep="\t", header=list("abcde"))
        .replace("NOTE", '"'),
        "verbatim.txt": "species\tlon\tlat\nwrong\t1\t1\n",
    }
    with zipfile.ZipFile(zipped(tmp_path / "a.zip", members)) as archive:
        archive.extractall(tmp_path / "a")
    for source in ("a.zip", "a", "a/meta.xml"):
        assert_is_the_frame(tmp_path / source)


def test_occurrences_inherit_from_their_events_and_from_defaults(tmp_path):
    events = {"decimalLongitude": 'index="1"', "decimalLatitude": 'index="2"'}
    found = {"scientificName": 'index="1"', "occurrenceStatus": 'index="2" default="absent"'}
    found["eventDate"] = 'default="2019"'
    members = {
        "meta.xml": meta(
            part("core", "Event", ["e.txt"], events),
            part("extension", "Occurrence", ["a.txt", "b.txt"], found, 'encoding="ISO-8859-1"'),
        ),
        "e.txt": "e1,10,50\ne2,11,51\n",
        "a.txt": 'e2,"Aus bé",present\ne1,Aus bé,\n'.encode("latin-1"),
        "b.txt": "lost,Aus cus,present\n",
    }
    table = Records.read(zipped(tmp_path / "a.zip", members), response="occurrenceStatus").table
    assert table["species"].tolist() == ["Aus bé", "Aus bé", "Aus cus"]
    expected = [[11, 51, 1, 2019], [10, 50, 0, 2019], [np.nan, np.nan, 1, 2019]]
    np.testing.assert_array_equal(table[["x", "y", "response", "time"]], expected)


@pytest.mark.parametrize(
    "location",
    ["../outside.txt", "{folder}/outside.txt", "file://{folder}/outside.txt", "link.txt"],
)
def test_an_archive_cannot_reach_outside_itself(tmp_path, location):
    (tmp_path / "outside.txt").write_text("1,Aus bus,1,50,2019\n")
    description = meta(part("core", "Occurrence", [location.format(folder=tmp_path)], FIELDS))
    (tmp_path / "a").mkdir()
    (tmp_path / "a/meta.xml").write_text(description)
    (tmp_path / "a/link.txt").symlink_to(tmp_path / "outside.txt")
    for source in (tmp_path / "a", zipped(tmp_path / "a.zip", {"meta.xml": description})):
        with pytest.raises(InputError, match="not one of its files"):
            Records.read(source)


def test_nothing_is_unpacked_whatever_a_member_is_called(tmp_path):
    (tmp_path / "in").mkdir()
    assert_is_the_frame(zipped(tmp_path / "in/a.zip", {"../escaped.csv": CSV}))
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "a.zip"]


def test_a_description_with_entities_is_refused(tmp_path):
    description = '<!DOCTYPE a [<!ENTITY e "x">]>' + meta(
        part("core", "Occurrence", ["&e;"], FIELDS)
    )
    with pytest.raises(InputError, match="defines entities"):
        Records.read(zipped(tmp_path / "a.zip", {"meta.xml": description}))


def test_a_file_that_only_points_at_other_data_is_never_followed(saved):
    target = saved(CSV, "secret.csv")
    pointer = f"<OGRVRTDataSource><OGRVRTLayer name='secret'><SrcDataSource>{target}"
    pointer += "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
    for name in ("a.gpkg", "a.shp", "a.geojson"):
        with pytest.raises(InputError):
            Records.read(saved(pointer, name))
    pipeline = {
        "type": "gdal_streamed_alg",
        "command_line": f"gdal vector pipeline ! read {target}",
    }
    with pytest.raises(InputError, match="not GeoJSON"):
        Records.read(saved(json.dumps(pipeline), "a.gdalg.json"))


def test_an_archive_that_expands_past_the_limit_is_refused(tmp_path, saved, monkeypatch):
    monkeypatch.setattr(archives, "FREE_EXPANSION_BYTES", 2**16)
    bomb = b"species,lon,lat\n" + b"a,1,1\n" * 500_000
    for source in (zipped(tmp_path / "a.zip", {"a.csv": bomb}), saved(gzip.compress(bomb), "a.gz")):
        with pytest.raises(InputError, match="expands past the limit"):
            Records.read(source)
    with pytest.raises(InputError, match="expands past the limit"):
        Layers.open(zipped(tmp_path / "layers.zip", {"a.asc": bomb}))


def test_among_several_tables_in_a_zip_one_must_be_named(tmp_path):
    path = zipped(tmp_path / "a.zip", {"a.csv": "lon,lat\n1,2\n", "b.csv": CSV})
    with pytest.raises(InputError, match=r"'a.csv', 'b.csv'"):
        Records.read(path)
    assert_is_the_frame(path, sheet="b.csv")


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "a.asc.msk"])
def test_a_zip_of_layers_cannot_point_outside_itself(tmp_path, name):
    grid = "ncols 1\nnrows 1\nxllcorner 5\nyllcorner 5\ncellsize 1\n7\n"
    (tmp_path / "outside.asc").write_text(grid)
    pointer = (
        '<VRTDataset rasterXSize="1" rasterYSize="1"><GeoTransform>5,1,0,6,0,-1</GeoTransform>'
        f'<VRTRasterBand band="1"><SimpleSource><SourceFilename>{tmp_path / "outside.asc"}'
        "</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    assert Layers.open(zipped(tmp_path / "plain.zip", {"a.asc": grid}), crs=4326).names == ["a"]
    with pytest.raises(InputError, match="points to other files"):
        Layers.open(zipped(tmp_path / "a.zip", {"a.asc": grid, name: pointer}), crs=4326)


def test_a_link_never_replaces_the_term_of_the_same_name(tmp_path):
    core = part("core", "Occurrence", ["a.txt"], FIELDS | {"occurrenceStatus": 'index="5"'})
    link = '<field index="6" term="http://rs.tdwg.org/dwc/iri/occurrenceStatus"/>'
    members = {"meta.xml": meta(core.replace("</core>", f"{link}</core>"))}
    members["a.txt"] = "1,Aus bus,1,50,2019,present,\n2,Aus bus,1,50,2019,absent,\n"
    assert Records.read(zipped(tmp_path / "a.zip", members)).used["row"].tolist() == [1]


def test_a_sheet_of_whole_lines_is_split(tmp_path):
    lines = pd.DataFrame(CSV.decode().splitlines())
    lines.to_excel(tmp_path / "a.xlsx", index=False, header=False)
    assert_is_the_frame(tmp_path / "a.xlsx")
