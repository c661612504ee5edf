"""Figures stay readable however many scenarios, terms or occasions a run has."""

import numpy as np
import pandas as pd

from sympatry.report import Results, figures

WHOSE = {"species": "Oak", "model": "m"}


def row_names(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_many_scenarios_share_a_panel_at_the_threshold_that_draws_the_range(tmp_path):
    rows = [
        WHOSE | {"scenario": f"s{n}", "threshold": cut, "dispersal": "full", "change_percent": size}
        for n in range(20)
        for cut, size in (("maxsss", -n), ("minimum-presence", 50))
    ]
    tables = {"range_change": pd.DataFrame(rows), "settings": pd.DataFrame([WHOSE])}
    (axes,) = figures.range_change(Results(tmp_path, tables, {})).axes
    assert row_names(axes) == [f"s{n}" for n in range(20)]
    assert [bar.get_width() for bar in axes.patches] == [-n for n in range(20)]


def test_of_many_effects_the_clearest_are_drawn(tmp_path):
    means = np.arange(100.0)
    effects = {"term": [f"t{n}" for n in range(100)], "mean": means}
    table = pd.DataFrame(WHOSE | effects | {"lower": means - 1, "upper": means + 1})
    (axes,) = figures.effects(Results(tmp_path, {"effects": table}, {})).axes
    assert row_names(axes) == [f"t{n}" for n in range(60, 100)]


def test_effects_on_many_occasions_share_their_row(tmp_path):
    effects = {"occasion": range(2000, 2010), "mean": np.arange(10.0)}
    table = pd.DataFrame(WHOSE | effects).assign(term="rain", lower=-1, upper=12)
    (axes,) = figures.effects(Results(tmp_path, {"effects": table}, {})).axes
    assert axes.lines[-1].get_xydata().tolist() == [[n, 0] for n in range(10)]
