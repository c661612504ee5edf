import io
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from sympatry.core.errors import InputError
from sympatry.plot import charts
from sympatry.plot.colours import look
from sympatry.plot.responses import response_curves

pytestmark = pytest.mark.filterwarnings("error")
CHARTS = [
    lambda t: charts.lines(t, "x", "y", by="name", lower="x", upper="y", markers=True),
    lambda t: charts.lines(t, "name", "y", reference=0),
    lambda t: charts.bars(t, "name", "y"),
    lambda t: charts.intervals(t, "name", "y", "x", "y", panels="name"),
    lambda t: charts.boxes(t, "name", "y"),
    lambda t: charts.histogram(t, "y", [0, 1, 2]),
    lambda t: charts.heatmap(t, "x", "name", "y"),
]


def texts(figure):
    return {text.strip() for text in ElementTree.fromstring(figure.svg()).itertext()}


@pytest.mark.parametrize("chart", CHARTS)
@pytest.mark.parametrize("values", [[], [0, 0], [np.nan, np.nan], [1e-12, np.inf, None, 2e-12]])
def test_any_values_give_a_well_formed_figure(chart, values):
    table = pd.DataFrame({"x": range(len(values)), "y": values, "name": "<&>"})
    drawing = ElementTree.fromstring(chart(table).svg())
    paths = " ".join(element.get("d", "") for element in drawing.iter())
    assert "nan" not in paths
    assert "inf" not in paths


def test_names_are_never_read_as_formulas():
    names = [r"$\nonsense{$", "$5 to $6", "_hidden", r"a\$b"]
    table = pd.DataFrame({"name": names, "y": 1.0, "panel": names[0]})
    assert set(names) <= texts(charts.bars(table, "name", "y", panels="panel", x_label=names[1]))
    assert set(names) <= texts(charts.lines(table, "y", "y", by="name"))
    assert set(names) <= texts(
        charts.network(pd.DataFrame({"parent": names[1:], "child": names[0]}))
    )


def test_files_suit_a_journal_and_never_vary(monkeypatch, tmp_path):
    def files():
        figure = charts.bars(pd.DataFrame({"name": ["a"], "y": 1.0}), "name", "y")
        return [figure.save(tmp_path / f"a.{form}").read_bytes() for form in ("png", "pdf", "svg")]

    png, pdf, svg = first = files()
    assert Image.open(io.BytesIO(png)).info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b">a</text>" in svg
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with matplotlib.rc_context({"font.size": 30, "axes.grid": True}):
        assert files() == first
        assert matplotlib.rcParams["font.size"] == 30


def test_a_bar_ends_at_its_value_beside_its_name_in_every_panel():
    table = pd.DataFrame({"name": [*"abba"], "y": [40, 80, 1, 2], "panel": [*"ppqq"]})
    for axes, wanted in zip(
        charts.bars(table, "name", "y", panels="panel").axes,
        [{"a": 40, "b": 80}, {"a": 2, "b": 1}],
        strict=True,
    ):
        name_at = axes.yaxis.get_major_formatter()
        assert {
            name_at(round(bar.get_center()[1])): bar.get_width() for bar in axes.patches
        } == wanted


def test_a_box_spans_the_quartiles():
    figure = charts.boxes(pd.DataFrame({"name": "a", "y": np.arange(81.0)}), "name", "y")
    (box,) = figure.axes[0].patches
    assert (box.get_x(), box.get_x() + box.get_width()) == (20, 60)


def test_a_curve_is_sorted_and_breaks_at_gaps():
    table = pd.DataFrame({"x": [4, 3, 2, 1, 0], "y": [4, 3, np.nan, 1, 0]})
    (line,) = charts.lines(table, "x", "y").axes[0].lines
    np.testing.assert_array_equal(line.get_ydata(), [0, 1, np.nan, 3, 4])


def test_a_series_keeps_its_colour_when_others_are_absent():
    table = pd.DataFrame({"name": ["a"], "y": 1.0, "model": "second"})
    figure = charts.bars(table, "name", "y", by="model", order=["first", "second"])
    assert to_hex(figure.axes[0].patches[0].get_facecolor()) == look(1).colour


def test_only_negative_edges_are_dashed():
    edges = pd.DataFrame({"parent": ["a", "b", "a"], "child": ["b", "c", "c"], "sign": [1, -1, 1]})
    (axes,) = charts.network(edges).axes
    (dashed,) = (own for own in axes.collections if own.get_linestyle()[0][1])
    (curve,) = dashed.get_segments()
    places = {text.get_text(): text.get_position() for text in axes.texts}
    ends = [min(places, key=lambda name: np.hypot(*(end - places[name]))) for end in curve[[0, -1]]]
    assert ends == ["b", "c"]


def test_a_chart_draws_on_the_axes_that_it_is_given():
    table = pd.DataFrame({"x": [0, 1], "y": 1.0, "panel": [*"pq"]})
    figure = Figure()
    axes = figure.subplots(1, 2)
    assert charts.lines(table, "x", "y", panels="panel", ax=axes) is figure
    assert [own.get_title("left") for own in axes] == ["p", "q"]
    with pytest.raises(InputError, match="has 2 panels, but ax= holds 1"):
        charts.lines(table, "x", "y", panels="panel", ax=axes[0])


def test_a_response_curve_has_titles_a_band_and_marks_where_the_records_lie():
    table = pd.DataFrame({"predictor": "bio1", "value": [0, 10, 20], "records": [0, 4, 1]})
    table = table.assign(suitability=0.5, lower=0.4, upper=0.7)
    (axes,) = response_curves(table, names={"bio1": "Temperature (°C)"}).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Temperature (°C)", "Suitability")
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {0.4, 0.7}
    (marks,) = (line.get_xydata() for line in axes.lines if line.get_gid() == "records")
    (at, tall), (then, short) = marks[1::3]
    assert (at, then) == (10, 20)
    assert tall > short


@pytest.mark.parametrize("chart", CHARTS)
@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_finished_figure_has_its_text_where_matplotlib_would_put_it(chart, unit):
    def placed_texts(figure):
        texts = ElementTree.fromstring(figure.svg()).findall(".//{*}text")
        places = (re.findall(r"-?[\d.]+", text.get("transform")) for text in texts)
        return sorted(
            (text.text, *map(float, own)) for text, own in zip(texts, places, strict=True)
        )

    names = ["a rather long name", "another that is as long", "and a third one"]
    table = pd.DataFrame({"x": [0, 1, 2], "y": np.array([-1, 0.5, 2]) * unit, "name": names})
    finished = chart(table)
    finished.fix_layout()
    for ours, theirs in zip(placed_texts(finished), placed_texts(chart(table)), strict=True):
        assert ours[0] == theirs[0]
        assert ours[1:] == pytest.approx(theirs[1:], abs=3)  # points: a tick's length


def test_a_figure_gives_its_svg_and_refuses_a_format_that_it_cannot_write(tmp_path):
    figure = charts.bars(pd.DataFrame({"name": ["a"], "y": 1.0}), "name", "y")
    assert figure.svg().startswith("<svg")
    with pytest.raises(InputError, match="docx"):
        figure.save(tmp_path / "figure.docx")
    assert not list(tmp_path.iterdir())
