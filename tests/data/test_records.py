import pickle

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from sympatry.core.errors import InputError
from sympatry.data.layers.layers import Layers
from sympatry.data.rasters.grid import Grid
from sympatry.data.records.points import read_points
from sympatry.data.records.records import Records

ABSENCE = "absence in presence-only records"


def placed(**columns):
    return pd.DataFrame({"species": "Aus bus", "lon": 1.5, "lat": 50.5} | columns)


def reasons(records):
    return records.table["reason"].tolist()


@pytest.fixture
def layers():
    """One-degree cells from 0 to 4 E and 50 to 52 N, without data in the north-east corner."""
    rain = np.ones((2, 4))
    rain[0, 3] = np.nan
    return Layers.from_arrays({"rain": rain}, Grid.from_bounds((0, 50, 4, 52), 1, "EPSG:4326"))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("occurrenceStatus", ["PRESENT", "ABSENT"]),
        ("occurrencestatus", ["detected", "notDetected"]),
        ("Occurrence status", ["", "NOT_DETECTED"]),
        ("Status", ["Present", "Not found"]),
        ("presence", [1, 0]),
        ("Present?", ["Y", "n"]),
        ("pa", [True, False]),
        ("occ", [3, 0]),
        ("detected", ["+", "-"]),
        ("absent", [0, 1]),
        ("individualCount", ["c. 20", "0"]),
    ],
)
def test_a_row_that_says_it_is_an_absence_never_becomes_a_presence(column, cells):
    records = Records.read(placed(**{column: cells}))
    assert (records.kind, reasons(records)) == ("presence", ["", ABSENCE])


@pytest.mark.parametrize("column", ["occurrenceStatus", "status", "presence"])
def test_an_unknown_status_is_an_error_that_names_the_word(column):
    with pytest.raises(InputError, match=r"data row 2.*'doubtful'"):
        Records.read(placed(**{column: ["present", "doubtful"]}))


def test_columns_that_only_share_a_heading_with_a_status_are_left_alone():
    records = Records.read(placed(status=["LC", "EN"], pb=[0, 3.5], observed=["2019-01-01", ""]))
    assert reasons(records) == ["", ""]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["yes", "No", ""], "binary", [1, 0]),
        ([1, 1, None], "presence", [1, 1]),
        ([12, 0, -9999], "count", [12, 0]),
        ([0.5, -2, np.nan], "continuous", [0.5, -2]),
    ],
)
def test_the_response_decides_the_kind(cells, kind, values):
    records = Records.read(placed(found=cells), response="found")
    assert (records.kind, records.used["response"].tolist()) == (kind, values)
    assert reasons(records)[-1] == "no response"


def test_a_status_completes_or_contradicts_a_count():
    frame = placed(n=[4, None, 2], occurrenceStatus=["PRESENT", "ABSENT", "ABSENT"])
    assert Records.read(frame, response="n").used["response"].tolist() == [4, 0]


def test_a_gbif_download_is_cleaned_with_a_reason_for_each_row(saved):
    header = "gbifID species scientificName decimalLatitude decimalLongitude basisOfRecord"
    header += " establishmentMeans issue coordinateUncertaintyInMeters"
    rows = {
        "1|Aus bus|Cus bus L.|50|1|HUMAN_OBSERVATION|native|COORDINATE_ROUNDED|": "",
        "2||Aus L.|50|1||||": "no species name",
        "3|Aus bus||50|1|FOSSIL_SPECIMEN|||": "fossil",
        "4|Aus bus||50|1|LIVING_SPECIMEN|||": "captive or cultivated",
        "5|Aus bus||50|1||MANAGED||": "captive or cultivated",
        "6|Aus bus||50|1|||X;COUNTRY_COORDINATE_MISMATCH|": "coordinates flagged by GBIF",
        "7|Aus bus||50|1||||3036": "placeholder for coordinate uncertainty",
    }
    text = "\n".join([header.replace(" ", "|"), *rows]).replace("|", "\t")
    records = Records.read(saved(text))
    assert (records.species, reasons(records)) == (["Aus bus"], list(rows.values()))


@pytest.mark.parametrize(
    ("text", "species"),
    [
        ("x,y\n1,50\n", ["Fagus.sylvatica"]),
        ("id,x,y,elevation,rain\n0,1,50,0,900\n1,2,51,12,850\n", ["Fagus.sylvatica"]),
        ("x,y,Annual precipitation\n1,50,900\n2,51,850\n", ["Fagus.sylvatica"]),
        ("name,x,y\nNorth wood,1,50\nMill pond,2,51\n", ["Fagus.sylvatica"]),
        ("name,x,y\nGulo gulo,1,50\nLynx lynx,2,51\n", ["Gulo gulo", "Lynx lynx"]),
        ("Genus,species,x,y\nAus,bus,1,50\nCus,bus,2,51\n", ["Aus bus", "Cus bus"]),
        ("genus,species,x,y\nAus,Aus bus,1,50\nCus,,2,51\n", ["Aus bus"]),
        ("spid,x,y\n007,1,50\n7,2,51\nNA,2,51\n", ["007", "7", "NA"]),
    ],
)
def test_species_are_named_by_a_column_or_else_by_the_file(saved, text, species):
    records = Records.read(saved(text, "Fagus.sylvatica.csv"))
    assert (records.species, records.kind) == (species, "presence")


def test_a_column_per_species_is_recognised_and_stacked(saved):
    path = saved("site,x,y,rain,wren,aphid\nA,1,50,0,1,0\nB,2,51,1,,1\nC,3,52,0,0,0\n")
    records = Records.read(path, keep=["rain"])
    assert (records.species, records.kind) == (["aphid", "wren"], "binary")
    assert records.of("wren")[["row", "x", "response"]].to_numpy().tolist() == [
        [1, 1, 1],
        [3, 3, 0],
    ]
    assert records.columns["rain"].to_dict() == {1: 0, 2: 1, 3: 0}


def test_blanks_are_absences_only_in_a_sheet_that_never_writes_a_zero(saved):
    records = Records.read(saved("x,y,Aus bus,Cus bus\n1,50,3,\n2,51,,2\n3,52,NA,-\n"))
    np.testing.assert_array_equal(records.table["response"], [3, 0, 0, 2, np.nan, 0])


def test_none_is_a_class_even_among_numbered_ones():
    records = Records.read(placed(grazing=["None", "1", "2"]), keep=["grazing"])
    classes = records.with_predictors(["grazing"], ["grazing"]).columns["grazing"]
    assert classes.tolist() == ["None", "1", "2"]


def test_a_table_of_predictors_may_have_dummy_coordinates():
    records = Records.read(placed(lon=0, lat=0, rain=[1, 2]), keep=["rain"])
    assert (records.has_coordinates, reasons(records)) == (False, ["", ""])


def test_points_are_checked_against_the_layers_and_degrees_stay_degrees(layers):
    assert read_points(placed(lon=[1.5]), crs=27700, layers=layers)["y"].item() == 50.5
    with pytest.raises(InputError, match="swapped"):
        read_points(placed(lon=[50.5], lat=[1.5]), layers=layers)


def test_columns_that_only_might_be_species_must_be_named(saved):
    path = saved("x,y,wren,robin,temp,rain\n1,50,3,0,9.5,80.1\n2,51,0,1,8.1,91.4\n")
    with pytest.raises(InputError, match="'wren', 'robin' could be species"):
        Records.read(path)
    assert Records.read(path, species=["wren", "robin"]).kind == "count"
    assert Records.read(path, name="Aus bus", presence_only=True).species == ["Aus bus"]


def test_samples_with_data_lose_only_the_rows_that_lack_a_predictor(saved):
    text = "species, x, y, rain, soil, shrub\n"
    text += "a, 1, 50, 9.5, 1, None\na, 1, 50, -9999, 2, NA\n"
    text += "a, 1, 50, 7, NA, Few\na, 1, 50, 7, 2.0, NA\n"
    records = Records.read(saved(text), keep=True).with_predictors(
        ["rain", "soil", "shrub"], ["soil"]
    )
    assert reasons(records) == ["", "no value of rain", "no value of soil", ""]
    assert records.columns.loc[[1, 4]].to_numpy().tolist() == [[9.5, 1, "None"], [7, 2, "NA"]]
    assert records.columns.dtypes.map(str).tolist() == ["float64", "category", "category"]


def test_a_slip_in_a_column_of_numbers_does_not_make_it_categorical():
    records = Records.read(pd.DataFrame({"rain": ["1.5", "2.5", "about 3"]}), keep=["rain"])
    assert not records.has_coordinates
    with pytest.raises(InputError, match="data row 3, column 'rain': 'about 3' is not a number"):
        records.with_predictors(["rain"])


def test_a_unit_in_every_cell_does_not_make_a_measurement_categorical():
    rain = [f"{900 + 7 * n}.5 mm" for n in range(12)]
    records = Records.read(placed(rain=rain, mown=["1 yr", "5 yr"] * 6), keep=True)
    assert records.with_predictors(["mown"]).columns["mown"].dtype == "category"
    with pytest.raises(InputError, match=r"'900\.5 mm' is not a number"):
        records.with_predictors(["rain"])


def test_filters_on_precision_and_on_any_column():
    frame = placed(precision=["10", "2km", "", "100"], basis=["HUMAN_OBSERVATION", "b", "b", "c"])
    records = Records.read(frame.assign(height=[1, 2, 3, None]), keep=["basis", "height"])
    assert records.filter(max_precision_m=100).used["row"].tolist() == [1, 3, 4]
    for where, rows in [
        ({"basis": ["Human observation", "c"]}, [1, 4]),
        ({"height": {"min": 2}}, [2, 3]),
        ({"height": 3.0, "basis": "b"}, [3]),
    ]:
        assert records.filter(where=where).used["row"].tolist() == rows
    with pytest.raises(InputError, match="Did you mean 'HUMAN_OBSERVATION'"):
        records.filter(where={"basis": "HUMAN_OBSERVATON"})


def test_records_never_change_and_keep_their_first_reason():
    records = Records.read(placed(rain=[1, 2, 3]), keep=["rain"])
    later = records.drop([True, False, False], "first").drop([True, True, False], "second")
    later = pickle.loads(pickle.dumps(later))
    assert (reasons(records), reasons(later)) == (["", "", ""], ["first", "second", ""])
    assert later.of("aus  BUS")["row"].tolist() == [3]
    with pytest.raises(InputError, match="Did you mean 'Aus bus'"):
        later.of("Aus buss")


def test_the_layers_leave_out_what_they_cannot_serve(layers):
    frame = placed(
        species=["a"] * 6 + ["b"],
        lon=[0.5, 0.2, 0.7, 3.5, 9, 1.5, 0.5],
        lat=[50.5, 50.2, 50.7, 51.5, 51, 50.5, 50.5],
        uncertainty=[200_000, 100_000, None, None, None, None, None],
    )
    assert reasons(Records.read(frame).to_crs(3857).on_layers(layers)) == [
        *("too imprecise for the cell", "", "duplicate in the same cell"),
        *("no data in the layers", "off the layers", "", ""),
    ]


def test_repeated_surveys_of_a_cell_all_count(layers):
    assert len(Records.read(placed(n=[0, 1, 1]), response="n").on_layers(layers).used) == 3


def test_layers_that_change_with_time_need_dates_that_are_good_enough():
    import xarray as xr

    months = pd.date_range("2018-01-01", "2020-12-01", freq="MS")
    rain = xr.DataArray(
        np.arange(36.0)[:, None, None] * np.ones((2, 2)),
        {"time": months, "lat": [51.5, 50.5], "lon": [0.5, 1.5]},
        name="rain",
    )
    yearly, monthly = (Layers.open(rain, crs="EPSG:4326", lookback_months=n) for n in (None, 3))
    records = Records.read(placed(date=["2019-06", "2020", "", "2030-01-01", "2019-09-01"]))
    rest = ["no readable date", "no layers for its date", "duplicate in the same cell"]
    assert reasons(records.on_layers(yearly)) == ["", "", *rest]
    assert reasons(records.on_layers(monthly)) == ["", "date too vague for the layers", *rest]
    ambiguous = Records.read(placed(date=["03/09/2019"]))
    assert reasons(ambiguous.on_layers(yearly)) == [""]
    with pytest.raises(InputError, match="day or the month first"):
        ambiguous.on_layers(monthly)


def test_one_per_cell_can_keep_each_year(layers):
    records = Records.read(placed(date=["2019-03-01", "2019-09-01", "2020"]))
    assert records.one_per_cell(layers.grid, each_year=True).used["row"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("frame", "crs", "message"),
    [
        (placed(lon=[50.5, 51.5], lat=[1.5, 2.5]), None, "swapped"),
        (placed(lon=[1.5, 2.5]), 27700, "degrees, not metres"),
        (pd.DataFrame({"x": [1.5], "y": [50.5]}), 27700, "degrees, not metres"),
        (placed(lon=[-1.5, -2.5]), None, r"None of the places .* x -2.5 to -1.5"),
    ],
)
def test_records_that_miss_the_layers_get_the_likely_cause(layers, frame, crs, message):
    with pytest.raises(InputError, match=message):
        Records.read(frame, crs=crs).on_layers(layers)


def test_thinning_leaves_no_close_pair_and_removes_no_more_than_it_must():
    rng = np.random.default_rng(3)
    lon, lat = (rng.uniform(179, 181, 200) + 180) % 360 - 180, rng.uniform(69, 70, 200)
    records = Records.read(placed(lon=lon, lat=lat))
    keep = (records.thin(15, seed=1).table["reason"] == "").to_numpy()
    i, j = np.indices((200, 200))
    km = Geod(a=6371008.8, f=0).inv(lon[i], lat[i], lon[j], lat[j])[2] / 1000
    assert km[keep][:, keep][~np.eye(keep.sum(), dtype=bool)].min() >= 15
    assert km[~keep][:, keep].min(axis=1).max() < 15
    assert (
        reasons(records.thin(15, seed=1))
        == reasons(records.thin(15, 1))
        != reasons(records.thin(15, 2))
    )


def test_a_raw_gbif_file_is_one_species_with_every_row_accounted_for(shared):
    records = Records.read(shared / "data/bradypus/acaule_gbif_raw.csv")
    assert (records.species, len(records.table)) == (["Solanum acaule"], 1366)
    assert reasons(records).count("no coordinates") == 284
    on_layers = records.on_layers(Layers.open([shared / "data/bradypus/bio.tif"]))
    assert (on_layers.used["x"] < 0).all()  # some had lost their minus signs


def test_the_public_wide_and_long_tables_are_recognised_unaided(shared):
    mammals = Records.read(shared / "data/biomod2_mammals/species.csv")
    presences = mammals.used.groupby("species", observed=True)["response"].sum()
    assert (mammals.kind, presences.tolist()) == ("binary", [9, 661, 152, 62, 13, 1182])
    survey = Records.read(shared / "data/nceas/NSW/train_po.csv", group="group")
    assert (len(survey.species), len(survey.used), survey.used["group"].nunique()) == (54, 3323, 8)


def one_degree_world(land):
    grid = Grid.from_bounds((0, 0, 60, 60), 1, "EPSG:4326")
    return Layers.from_arrays(
        {"rain": np.where(land(*np.meshgrid(*grid.centres())), 1, np.nan)}, grid
    )


def test_a_swap_is_seen_although_most_swapped_places_land_on_data():
    world = one_degree_world(lambda x, y: (x < 30) | (y < 14))
    right = placed(lon=np.arange(20) + 0.5, lat=50.5)
    assert len(Records.read(right).on_layers(world).used) == 20
    with pytest.raises(InputError, match=r"serve 14 of the 20 .* swapped"):
        Records.read(right, x="lat", y="lon").on_layers(world)


def test_coastal_records_in_the_sea_are_not_taken_for_a_swap():
    world = one_degree_world(lambda x, y: y < 50)
    coast = placed(lon=np.arange(20) + 0.5, lat=[49.9] * 6 + [50.1] * 14)
    assert len(Records.read(coast, x="lat", y="lon").on_layers(world).used) == 20
    assert len(Records.read(coast).on_layers(world).used) == 6


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("occurrenceStatus", ["present", "NA", "None"]),
        ("occurrenceStatus", ["present", "", "not recorded"]),
        ("occurrenceStatus", ["present", "", "unknown"]),
        ("status", ["yes", "no", "maybe"]),
        ("status", ["extant", "extant", "extinct"]),
    ],
)
def test_a_vague_status_never_passes_for_a_presence(column, cells):
    with pytest.raises(InputError, match=f"row 3.*'{cells[-1]}'"):
        Records.read(placed(**{column: cells}))


def test_a_code_for_not_surveyed_is_no_response_unless_it_could_be_a_measurement():
    records = Records.read(placed(seen=[1, 0, -999]), response="seen")
    assert (records.kind, reasons(records)) == ("binary", ["", "", "no response"])
    assert reasons(Records.read(placed(change=[1.5, -2, -9]), response="change")) == [""] * 3


@pytest.mark.parametrize("fill", [-3.4e38, -32768, -999, 65535])
def test_a_rasters_fill_is_no_value_in_a_table_either(fill):
    frame = placed(heat=[8.1, 12.5, fill], depth=[-1500, -200, -999])
    records = Records.read(frame, keep=True).with_predictors(["depth", "heat"])
    assert reasons(records) == ["", "", "no value of heat"]


def test_the_class_none_is_not_lost_among_the_records_numbered_classes():
    like = pd.DataFrame({"grazing": pd.Categorical([1, 2])})
    with pytest.raises(InputError, match="'None' is a word"):
        read_points(placed(grazing=["1", "None"]), keep=["grazing"], like=like)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Occurrence_type", ["Presence", "Absence"]),
        ("Abundance", ["10 adults", "0 adults"]),
        ("Count", ["many", "None seen"]),
    ],
)
def test_an_absence_is_seen_under_a_type_or_beside_a_unit(column, cells):
    records = Records.read(pd.DataFrame({"lon": [1, 2], "lat": [51, 52], column: cells}))
    assert records.used["row"].tolist() == [1]
