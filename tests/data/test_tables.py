import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sympatry.core.errors import InputError
from sympatry.data.formats import delimited, layout
from sympatry.data.formats.columns import find_column
from sympatry.data.formats.tables import read_table
from sympatry.data.formats.text import decoded

HEADER = "species,lon,lat,rain\n"
ROWS = ["Myotis émarginé,-1.5,52.25,1200.5\n", "Plecotus,0.125,51,980\n", "Plecotus,2,50.5,1100\n"]
CLEAN = HEADER + "".join(ROWS)
EXPECTED = {
    "species": ["Myotis émarginé", "Plecotus", "Plecotus"],
    "lon": [-1.5, 0.125, 2],
    "lat": [52.25, 51, 50.5],
    "rain": [1200.5, 980, 1100],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SPELLINGS = {
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("1100", "1.100"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("1100", '"1,100"'),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "quoted tabs": '"' + CLEAN.replace(",", '"\t"').replace("\n", '"\n"')[:-1],
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   ").replace("Myotis émarginé", '"Myotis émarginé"'),
    "space after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "title": "Bats of Kent, 2019\n\n" + CLEAN,
    "padded title": "Bats of Kent,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2019-06-01\nRecords,3\nSpecies,all\n" + CLEAN,
    "title with commas above semicolons": "Bats, Kent, 2019\n" + EUROPEAN,
    "comments": "# species, place, and rain, by A\n" + CLEAN + "# end\n",
    "separator line": "sep=;\n" + EUROPEAN,
    "group headings": "Taxonomy,Place,Place,Climate\n" + CLEAN,
    "units": HEADER + ",°E,°N,mm yr-1\n" + "".join(ROWS),
    "blank rows": HEADER + "\n" + ",,,\n  \n".join(ROWS) + ",,,\n",
    "total": CLEAN + "Total,0.625,153.75,3280.5\n",
    "note": CLEAN + ",,,\nCollected in June,,,\n",
    "joined files": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.fixture(params=["row by row", "in blocks"])
def either_reader(request, monkeypatch):
    """Large files take another path, which must give the same table."""
    if request.param == "in blocks":
        monkeypatch.setattr(delimited, "_LARGE_BYTES", 0)
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_way_of_saving_a_table_gives_the_clean_one(saved, spelling, either_reader):
    table = read_table(saved(SPELLINGS[spelling]))
    assert table.to_dict("list") == EXPECTED
    assert table.index.tolist() == [1, 2, 3]


def test_in_a_tab_separated_file_with_stray_quotes_every_line_is_a_row(saved, either_reader):
    path = saved('id\tplace\tlat\n1\t"The mill\t50\n2\tpond\t51\n3\tpipe 12"\t52\n4\tfen\t53\n')
    table = read_table(path)
    assert table["lat"].tolist() == [50, 51, 52, 53]
    assert table["place"].tolist() == ['"The mill', "pond", 'pipe 12"', "fen"]


def test_a_long_table_is_the_same_whichever_blocks_its_odd_lines_fall_in(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 12_000)
    rows = [f"sp{i % 7}\t{i}\t{i % 3},5\n" for i in range(6000)]
    rows[3000] = "sp4\t3000\n\t\t\n"
    table = read_table(saved("species\tid\train\n" + "".join(rows) + "Total\t17997000\t8999,5\n"))
    assert table["id"].tolist() == list(range(6000))
    assert table["species"].tolist() == [f"sp{i % 7}" for i in range(6000)]
    assert table["rain"].fillna(0.5).tolist() == [i % 3 + 0.5 for i in range(6000)]


def test_a_lone_stray_quote_costs_no_row_of_a_comma_separated_file(saved):
    assert read_table(saved('place,lat\n"The mill,50\npond,51\nfen,52\n'))["lat"].tolist() == [
        50,
        51,
        52,
    ]


def test_a_quote_that_would_swallow_rows_is_refused_with_its_line(saved, either_reader):
    rows = [f'{i},"wood, wet",50\n' for i in range(600)]
    rows[500:503] = ['500,"The mill,50\n', "501,pond,51\n", '502,pipe 12",52\n']
    with pytest.raises(InputError, match="line 502: a quotation mark"):
        read_table(saved("id,place,lat\n" + "".join(rows)), ["lat"])


def test_quoted_cells_may_hold_separators_and_line_breaks(saved, either_reader):
    table = read_table(saved('id,notes,lat\n1,"wet, then\ndry, later",50\n2,"a ""b""",51\n'))
    assert table["notes"].tolist() == ["wet, then dry, later", 'a "b"']


def test_short_rows_are_filled_and_long_rows_refused(saved, either_reader):
    assert read_table(saved(CLEAN + "Myotis,1,50\n"))["rain"].isna().tolist() == [0, 0, 0, 1]
    with pytest.raises(InputError, match="data row 4 has 5 cells, but the header has 4"):
        read_table(saved(CLEAN + "Myotis Kuhl, 1817,1,50,900\n"))


def test_an_accent_far_down_a_windows_file_is_read(saved, monkeypatch, either_reader):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 2000)
    text = HEADER + ROWS[1] * 1000 + ROWS[0]
    assert read_table(saved(text.encode("cp1252")))["species"].iloc[-1] == "Myotis émarginé"


def test_row_names_without_a_heading_do_not_shift_the_columns(saved):
    table = read_table(saved('"species" "lon" "lat"\n"1" "Aus bus" 3.5 50\n"2" "Aus cus" 4.5 51\n'))
    assert table[["lon", "lat"]].to_numpy().tolist() == [[3.5, 50], [4.5, 51]]


def test_headings_may_be_numbers(saved):
    for title in ("", "Counts, spring\n"):
        table = read_table(saved(title + "site,101,102\nA,0,3\nB,1,0\nC,2,2\n"))
        assert table.to_dict("list") == {"site": list("ABC"), "101": [0, 1, 2], "102": [3, 0, 2]}


def test_a_first_record_without_coordinates_is_not_taken_for_a_header_or_units(saved):
    for first in ("Myotis,NA,NA,NA\n", "Myotis,,,\n", "Myotis,-,-,-\n", "Species,n/a,n/a,n/a\n"):
        assert len(read_table(saved(HEADER + first + "".join(ROWS)))) == 4


def test_codes_and_words_for_nothing_stay_text(saved):
    table = read_table(saved("code,shrub,rain\n007,None,NA\n7,NA,3\n12,Few,\n"))
    assert table["code"].tolist() == ["007", "7", "12"]
    assert table["shrub"].tolist() == ["None", "NA", "Few"]
    np.testing.assert_array_equal(table["rain"], [np.nan, 3, np.nan])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n51,234;1\n52,345;2\n", [51.234, 52.345]),
        ("a;b\n51.234;1\n52.345;2\n", [51.234, 52.345]),
        ("a;b\n1.234;1,5\n980;2\n", [1234, 980]),
        ('a,b\n"1,234",1\n980,2\n', [1234, 980]),
        ('a,b\n"1,5",1\n51.234,2\n', [1.5, 51.234]),
        ("a\tb\n1,234\t1\n980\t2\n", ["1,234", "980"]),
        ("a;b\n1.200;1\n980;2\n", ["1.200", "980"]),
    ],
)
def test_the_rest_of_the_file_decides_what_a_separator_means_or_nothing_does(saved, text, expected):
    assert read_table(saved(text))["a"].tolist() == expected


def test_two_columns_with_one_heading_matter_only_if_they_are_used_and_differ(saved):
    path = saved("lat,note,lat,note,lon\n1,a,1,b,5\n2,c,2,d,6\n")
    assert read_table(path, ["lat", "lon"])["lat"].tolist() == [1, 2]
    with pytest.raises(InputError, match="two columns headed 'note'"):
        read_table(path, ["note"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Sign in</html>", "web page"),
        (bytes(range(256)) * 4, "not a table"),
        (b"PK\3\4 cut short", "damaged or cut short"),
        (b"PAR1 cut short", "damaged or cut short"),
        (b"\x1f\x8b cut short", "damaged or cut short"),
    ],
)
def test_what_is_not_a_table_is_named_as_such(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_a_missing_file_suggests_its_neighbour(saved):
    with pytest.raises(InputError, match=r"Did you mean 'records.csv'"):
        read_table(saved(CLEAN).with_name("recods.csv"))


def test_too_many_rows_are_refused(saved, monkeypatch):
    monkeypatch.setattr(layout, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read_table(saved(CLEAN))


def test_columns_are_found_whatever_their_case_spacing_or_unit():
    header = ["Scientific name", "LAT (°N)", "dwc:eventDate"]
    assert find_column(header, ["species", "scientificname"]) == "Scientific name"
    assert find_column(header, ["lat"]) == "LAT (°N)"
    assert find_column(header, named="event_date") == "dwc:eventDate"
    with pytest.raises(InputError, match="Did you mean 'Scientific name'"):
        find_column(header, named="Scientfic name")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ['title = "Río ’Frío’ 51°"\n', "é", "°°±±§§¤¤ Ã© ¿¿\n", "ab"])
def test_text_is_read_in_each_usual_encoding(text, encoding):
    assert decoded(text.encode(encoding)) == text


@given(
    rows=st.lists(
        st.tuples(st.text("abé,;\"' |", min_size=1).filter(str.strip), st.floats(-180, 180)),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("locality", "lon"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    expected = pd.DataFrame([(" ".join(name.split()), lon) for name, lon in rows])
    assert read_table(path).to_numpy().tolist() == expected.to_numpy().tolist()
