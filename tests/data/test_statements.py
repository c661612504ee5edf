"""What a table states about its records is believed, and what it only suggests is asked."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from sympatry.core.errors import InputError
from sympatry.data.community import read_community
from sympatry.data.records.records import Records


def placed(**columns):
    return pd.DataFrame({"species": "Aus bus", "lon": 11.5, "lat": 48.5} | columns)


def answers(source, then=lambda records: records, **options):
    """The records under each answer to the question that reading asks."""
    with pytest.raises(InputError) as asked:
        then(Records.read(source, **options))
    return [then(Records.read(source, **options | c.settings)) for c in asked.value.choices]


@pytest.mark.parametrize("file", [False, True])
@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("pr_ab", [1.0, 0.0, 0.0, 1.0]),
        ("Nachweis", ["ja", "nein", "nein", "ja"]),
        ("z", [True, False, False, True]),
        ("test", [1, 0, 0, 1]),
        ("n", [12, 0, 0, 3]),
        ("adults", [2, 0, 0, 1]),
        ("outcome", [2, 0, 0, 1]),
        ("biomass", [0.25, 0, 0, 1.5]),
        ("cover_pct", [12.5, 0, 0, 0.5]),
        ("CPUE", [0.35, 0, 0, 1.2]),
        ("code", ["P", "A", "A", "P"]),
        ("group", ["presence", "background", "pseudo-absence", "presence"]),
        ("source", ["Present", "Absent", "absent", "PRESENT"]),
    ],
)
def test_a_column_that_looks_like_a_response_is_a_question(saved, column, cells, file):
    frame = placed(**{column: cells})
    source = saved(frame.to_csv(index=False)) if file else frame
    modelled, presences = answers(source)
    assert (modelled.used["response"] > 0).tolist() == [True, False, False, True]
    assert (presences.kind, len(presences.used)) == ("presence", 4)
    for exempt in ({"keep": [column]}, {"keep": True}, {"layers": [column.upper()]}):
        assert len(Records.read(source, **exempt).used) == 4


@pytest.mark.parametrize(
    "words",
    [
        ("caught", "Not caught"),
        ("vorhanden", "nicht vorhanden"),
        ("présente", "absente"),
        ("presente", "assente"),
        ("Pos", "Neg"),
        ("Presence point", "Random point"),
        ("aanwezig", "afwezig"),
        ("gezien", "niet gezien"),
        ("obecny", "nieobecny"),
        ("tak", "nie"),
        ("igen", "nem"),
        ("närvarande", "frånvarande"),
        ("присутствует", "отсутствует"),
        ("havaittu", "ei havaittu"),
        ("出现", "未出现"),
    ],
)
def test_two_opposed_words_are_a_question(saved, words):
    source = saved(placed(finding=np.repeat(words, 30)).to_csv(index=False))
    with pytest.raises(InputError, match="'finding' may tell presences from absences"):
        Records.read(source)
    assert len(Records.read(source, presence_only=True).used) == 60


def test_a_word_that_repeats_its_heading_is_a_question():
    with pytest.raises(InputError, match="'Obecność' may tell"):
        Records.read(placed(Obecność=["obecny", "brak"]))


def test_absences_far_below_the_presences_are_found(saved):
    frame = placed(flag=[1] * 3000 + [0] * 5)
    assert answers(saved(frame.to_csv(index=False)))[0].kind == "binary"


@pytest.mark.parametrize(
    "columns",
    [
        {"number": [0, 1, 2, 3]},
        {"Unnamed: 0": [0, 1, 0, 1]},
        {"year": 2019, "month": [0, 0, 5, 6], "Hour": [0, 0, 1, 12]},
        {"elevation": [0, 0, 12, 300]},
        {"Elev_m": [0, 0, 12, 300], "depth.max": [0, 0, 5, 30]},
        {"kind": ["native", "non-native"] * 2, "method": ["bat detector", "net"] * 2},
        {"stage": ["f", "m", "f", "a"]},
        {"gender": ["male", "female"] * 2, "stage": ["adult", "subadult"] * 2},
        {"cover": ["woodland", "grassland"] * 2, "area_name": ["North plot", "South plot"] * 2},
        {"county": ["Kent", "Sussex"] * 2, "geslacht": ["man", "vrouw"] * 2},
        {"survey": ["Survey 1", "Survey 2"] * 2, "project": ["ProjectA", "ProjectB"] * 2},
        {"museum": ["Museum of Oslo", "Herbarium"] * 2, "lifeStage": ["mature", "immature"] * 2},
        {"countryCode": ["NO", "SE"] * 2, "stateProvince": ["NE", "KS"] * 2},
        {"errors": [0, 0, 0, 0]},
        {"occ": 1, "limestone": [0, 1, 0, 1]},
        {"gbifID": [7, 9, 11, 20], "repatriated": ["true", "false"] * 2},
        {"quality_grade": "research", "num_identification_disagreements": [0, 0, 1, 0]},
        {"Species ID (TVK)": "NBN1", "Sensitive": ["true", "false"] * 2},
    ],
)
def test_other_columns_of_zeros_need_no_setting(columns):
    assert len(Records.read(placed(**columns)).used) == 4


def test_a_response_added_to_a_download_is_still_a_question(saved):
    assert answers(placed(gbifID=[7, 9], pres_bg=[1, 0]))[0].kind == "binary"
    frame = placed(gbifID=[7, 9], finding=["present", "absent"])
    assert answers(saved(frame.to_csv(index=False)))[0].kind == "binary"


def test_a_predictor_named_like_a_status_drops_no_row():
    assert len(Records.read(placed(PA=[1, 0]), layers=["pa"]).used) == 2


def test_many_blanks_among_yes_and_no_are_a_question():
    surveyed, stacked = answers(placed(Present=[1, 0, None, None]))
    assert (surveyed.used["row"].tolist(), stacked.used["row"].tolist()) == ([1, 2], [1, 3, 4])


def test_a_long_community_table_does_not_count_unheaded_absences(saved):
    with pytest.raises(InputError, match="'pr_ab' may tell"):
        read_community(saved("site,species,pr_ab\nA,a,1\nA,b,0\nB,b,1\n"))


def test_records_and_communities_agree_on_which_columns_are_species(saved):
    text = "site,lon,lat,elevation,notes,wren,REP,Total\nA,1,50,0,windy,1,0,1\nB,2,51,9,,0,1,1\n"
    assert (
        Records.read(saved(text)).species == sorted(read_community(saved(text))) == ["REP", "wren"]
    )


def test_the_public_tables_are_asked_about_only_if_they_hold_absences(shared):
    for name in ("flexsdm/abies", "setophaga/BBA"):
        frame = pd.read_csv(path := shared / f"data/{name}.csv")
        found = answers(path, crs="none")[0].used["response"]
        assert found.tolist() == frame.filter(regex="pr_ab|NPres").iloc[:, 0].tolist()
    for name in ("nceas/SWI/train_po", "flexsdm/hespero", "tinamou/ebird", "gorillas/nests"):
        assert Records.read(shared / f"data/{name}.csv", crs="none").kind == "presence"


def test_every_other_question_carries_answers_that_work(saved):
    dated = answers(placed(date=["03/04/2019"]), lambda records: records.filter(months=[4]))
    assert [len(records.used) for records in dated] == [1, 0]
    assert answers(placed(lon=[-33.5], lat=[151]))[0].used["x"].item() == 151
    assert answers(placed(lon=[11.5]), crs=27700)[0].crs.is_geographic
    counted = answers(saved("lon\tlat\tn\n1\t50\t1,250\n2\t51\t3\n"), response="n")
    assert [records.used["response"].iloc[0] for records in counted] == [1250, 1.25]
    wide = saved("x,y,wren,robin,temp,rain\n1,50,3,0,9.5,80.1\n2,51,0,1,8.1,91.4\n")
    assert [r.kind for r in answers(wide)] == ["count", "count", "binary", "presence"]


def test_grades_are_presences_and_a_tick_is_no_count():
    assert len(Records.read(placed(organismQuantity=[*"DAFORP+r"])).used) == 8
    counts = Records.read(placed(n=["40", "X", "0", "1"]), response="n")
    assert counts.used["response"].tolist() == [40, 0, 1]


def test_a_presence_with_a_count_of_zero_is_never_an_absence():
    frame = placed(individualCount=[0, 0, 2], occurrenceStatus=["PRESENT", "ABSENT", "PRESENT"])
    for options in ({}, {"response": "individualCount"}):
        reasons = Records.read(frame, **options).table["reason"]
        assert reasons[0] == "marked present, but with a count of zero" != reasons[1]


def test_quantities_in_several_units_are_a_question():
    frame = placed(organismQuantity=[3, 40], organismQuantityType=["individuals", "% cover"])
    with pytest.raises(InputError, match="mixes the units") as asked:
        Records.read(frame, response="organismQuantity")
    assert asked.value.choices[1].settings == {"where": {"organismQuantityType": "individuals"}}


@pytest.mark.parametrize(
    ("column", "cell", "metres"),
    [
        ("coordinates_obscured", "true", 26_680),  # across 0.2 degrees at 48.5 N
        ("taxon_geoprivacy", "obscured", 26_680),
        ("geoprivacy", "open", 5),
        ("public_positional_accuracy", "", 5),
        ("coordinatePrecision", "0.1", 6670),
        ("informationWithheld", "Coordinate uncertainty increased to 28,874m to protect", 28_874),
        ("informationWithheld", "collector's name", 5),
        ("dataGeneralizations", "Coordinates generalised to 10 km", 10_000),
        ("dataGeneralizations", "Rounded to 0.1 degrees", 11_120),
        ("EFFORT DISTANCE KM", "3.2", 3200),
    ],
)
def test_a_record_is_as_imprecise_as_any_of_its_terms_says(column, cell, metres):
    records = Records.read(placed(positional_accuracy=5, **{column: [cell]}))
    assert records.table["precision_m"].item() == pytest.approx(metres, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "code", "place"),
    [
        ("NAD27", 4267, (-120, 40)),
        ("OSGB 1936", 4277, (-1, 52)),
        ("EPSG:27700", 4277, (-1, 52)),
        ("European Datum 1950", 4230, (11, 48)),
        ("Tokyo", 4301, (139, 36)),
        ("WGS_1984", 4326, (11, 48)),
        ("not recorded", 4326, (11, 48)),
        ("foo", 4326, (5, 52)),
    ],
)
@pytest.mark.parametrize("column", ["geodeticDatum", "Datum"])
def test_each_row_is_moved_from_its_datum(column, name, code, place):
    records = Records.read(placed(lon=place[0], lat=place[1], **{column: [name, "WGS84"]}))
    moved = Transformer.from_crs(code, 4326, always_xy=True).transform(*place)
    np.testing.assert_allclose(records.used[["x", "y"]], [moved, place], atol=1e-7, rtol=0)


def test_years_under_datum_are_no_epsg_codes():
    used = Records.read(placed(Datum=[2019, 2020])).used
    assert used[["x", "time"]].to_numpy().tolist() == [[11.5, 2019], [11.5, 2020]]


def test_each_row_is_moved_from_its_utm_zone_but_not_from_a_studys_own():
    frame = pd.DataFrame({"x": 700_000, "y": 4_500_000, "Zone": ["29T", "30T"]})
    longitudes = Records.read(frame, crs=25830).to_crs(4326).used["x"]
    np.testing.assert_allclose(longitudes, [-6.635, -0.635], atol=1e-3)
    assert Records.read(frame.assign(Zone=[1, 2]), crs=25830).used["x"].tolist() == [700_000] * 2
    stated = Records.read(frame.drop(columns="Zone").assign(epsg=[25829, 25830]))
    np.testing.assert_allclose(stated.to_crs(4326).used["x"], longitudes)


@pytest.mark.parametrize("name", ["Sum", "Total", "Total Farm", "Mean", "Gesamt"])
@pytest.mark.parametrize("place", range(4))
def test_no_row_vanishes_for_its_name_and_no_total_becomes_a_record(saved, name, place):
    sites = ["Moor", "Fen", "Heath"]
    sites.insert(place, name)
    rows = [f"{site},11.{n * n},48.{n * n}" for n, site in enumerate(sites)]
    for summary in ("", "Total,45.4,193.4", "Average,11.35,48.35", "Total,4,", "Totals:,,"):
        text = "\n".join(["site,lon,lat", *rows, summary])
        assert Records.read(saved(text)).table["x"].tolist() == [11, 11.1, 11.4, 11.9], summary


def test_subtotals_and_a_total_on_top_are_not_sites(saved):
    text = (
        "site,a,b\nTotal,6,9\nA,1,2\nSubtotal,1,2\nB,2,3\nSum,3,4\nSubtotal,5,7\nGrand total,6,9\n"
    )
    assert read_community(saved(text)).index.tolist() == ["A", "B", "Sum"]


@pytest.mark.parametrize(
    ("column", "cells"),
    [("t", [9999, 10_000]), ("time", [20_191, 20_192]), ("occasion", [201_901, 201_902])],
)
def test_no_occasion_number_becomes_a_date(column, cells):
    assert Records.read(placed(**{column: cells}), time=column).table["time"].tolist() == cells


@pytest.mark.parametrize("cell", [43_639, 20_190_623])
def test_a_number_that_spells_a_recent_day_is_one_under_any_other_heading(cell):
    time = Records.read(placed(when=[cell]), time="when").table["time"].item()
    assert time == pytest.approx(2019 + 173.5 / 365)


def test_garbled_accents_do_not_split_a_species():
    names = ["Aus bus Kühn 1801", "Aus bus (Lefèvre, 1822)", "Aus bus"]
    garbled = [name.encode().decode("cp1252") for name in names]
    assert Records.read(placed(species=garbled)).species == ["Aus bus"]


def test_na_is_a_species_unless_it_stands_among_scientific_names():
    assert "NA" in Records.read(placed(species=["NA", "sp_1", "blue tit"])).species
    assert Records.read(placed(species=["NA", "Parus major"])).species == ["Parus major"]
    assert "NA" in Records.read(placed(species=["NA", "Parus major"]), exact_names=True).species


def test_a_survey_that_is_read_as_presences_says_so():
    survey = placed(present=[1, 0, 0])
    said = Records.read(survey).reading.unused_absences
    assert "the 2 of its 3 rows that 'present' marks" in said and "response = 'present'" in said
    assert not Records.read(survey, response="present").reading.unused_absences
    assert not Records.read(placed(present=[1] * 99 + [0])).reading.unused_absences


def test_the_reading_tells_each_role_the_crs_and_the_losses():
    frame = placed(year=2019, count=[1, 0, 2], rain=[1, 2, None], note="", geodeticDatum="WGS84")
    reading = Records.read(frame, keep=["rain"]).with_predictors(["rain"]).reading
    assert list(reading.roles.values()) == [
        *("species", "x", "y", "year", "presence or absence", "predictor", "", "datum")
    ]
    assert (reading.rows, reading.crs.to_epsg()) == (3, 4326)
    assert "'geodeticDatum'" in reading.crs_reason
    assert reading.left_out == {"absence in presence-only records": 1, "no value of rain": 1}


@pytest.mark.parametrize(
    ("column", "other"), [("pr_ab", -1), ("flag", -1), ("pr_ab", 2), ("presence", 2), ("pa", 2)]
)
def test_two_classes_that_are_not_coded_one_and_zero_are_questioned(column, other):
    table = placed(**{column: [1, other, other, 1]})
    with pytest.raises(InputError, match=f"'{column}' may tell presences from absences"):
        Records.read(table)
    with pytest.raises(InputError, match="write them as 1 and 0"):
        Records.read(table, response=column)
    assert len(Records.read(table, presence_only=True).used) == 4


def test_ones_and_twos_may_be_counts_or_labels():
    table = placed(count=[1, 2, 2, 1], observer_team=[1, 2, 1, 2])
    assert Records.read(table).kind == "presence"
    assert Records.read(table, response="count").kind == "count"


def test_a_name_that_is_taken_for_a_gap_says_so():
    reasons = Records.read(placed(species=["NA", "Parus major", ""])).table["reason"]
    assert "exact_names" in reasons[0] and reasons[1:].tolist() == ["", "no species name"]


@pytest.mark.parametrize(("mark", "amount"), [(",", 1.5), (".", 1500)])
def test_a_community_takes_the_decimal_mark_that_its_question_offers(tmp_path, mark, amount):
    (table := tmp_path / "plots.tsv").write_text("site\tAus bus\na\t1,500\nb\t0\n")
    with pytest.raises(InputError, match="set decimal"):
        read_community(table)
    assert read_community(table, decimal=mark)["Aus bus"].tolist() == [amount, 0]
