"""The result tables that a study writes and the report reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

Tables = dict[str, pd.DataFrame]

WHOLE_MAP, ALL_REGIONS = "whole map", "all regions"  # among the regions of "totals"
ALL_ROWS, RESTRICTED = "all", "presences' range"  # the data of "spatial_effects"
SIGNIFICANT = 0.05  # a smaller p in "spatial_residuals" is autocorrelation
CLASS_CODES = "class_codes"  # in a table's `attrs`: by column, the code that each label stands for
NAME_COLUMNS = ("species", "model", "scenario")  # text, and blank rather than missing
TEXT_COLUMNS = (
    *NAME_COLUMNS,
    *("predictor", "category", "term", "parent", "child", "other", "layer"),
    *("file", "column", "layer_set", "classes", "units", "source", "site", "region"),
)


@dataclass(frozen=True)
class ResultTable:
    """A table's first columns, which a reader can count on, even in an older results folder.

    One that is `always` written is there even without rows. A species with a row in a `modelled`
    one has its own part of the report.
    """

    columns: tuple[str, ...]
    always: bool = False
    modelled: bool = False


def _table(columns: str, always: bool = False, modelled: bool = False) -> ResultTable:
    return ResultTable(tuple(columns.split()), always, modelled)


TABLES = {
    # Data
    "records": _table("row species x y used reason", always=True),
    "input_records": _table("file rows crs crs_reason"),
    "input_columns": _table("file column role"),
    "input_layers": _table("layer layer_set scenario file units minimum maximum classes dates"),
    "layers": _table("layer cells cells_lost"),
    "outlines": _table("name wkt"),
    "left_out": _table("species model row"),
    # Fits
    "settings": _table("species model setting value", modelled=True),
    "screening": _table("species model predictor reason"),
    "effects": _table("species model term", modelled=True),
    "importance": _table("species model predictor measure value", modelled=True),
    "response_curves": _table("species model predictor value", modelled=True),
    "associations": _table("species model other correlation lower upper"),
    "detection": _table("species model sites visits naive_occupancy occupancy detection"),
    "detection_curves": _table("species model column value category detection lower upper"),
    "site_occupancy": _table("species model site x y visits detections occupancy occupied"),
    "sources": _table("species model source kind rows presences"),
    # Scores
    "source_scores": _table("species model source fold auc auc_without agreement"),
    "metrics": _table("species model metric value sd", always=True, modelled=True),
    "fold_metrics": _table("species model fold metric value"),
    "held_out": _table("row species model fold value", always=True),
    "roc": _table("species model false_positive_rate true_positive_rate data"),
    "thresholds": _table("species model threshold value"),
    # Predictions
    "maps": _table("species model scenario kind path base_kind year", always=True, modelled=True),
    "predictions": _table("row species model value", always=True),
    "areas": _table("species model scenario threshold range_km2 total_km2 novel_km2"),
    "range_change": _table(
        "species model scenario threshold dispersal present_km2 future_km2 change_percent",
        always=True,
    ),
    "range_shift": _table("species model scenario dispersal shift_km bearing"),
    "regions": _table("species model scenario region region_km2 range_km2 share_of_range"),
    "regions_union": _table("species model scenario region_km2 range_km2 share_of_range"),
    "totals": _table("species model scenario year region total lower upper unit"),
    "extent": _table("species eoo_km2 aoo_km2"),
    "red_list": _table("species model scenario criterion measure value category"),
    "overlap": _table("species model scenario other schoener_d"),
    "niche_overlap": _table("species scenario measure value"),
    "test_metrics": _table("species model metric value"),
    "test_calibration": _table("species model predicted observed lower upper sites"),
    # Notes
    "notes": _table("species model level text code", always=True, modelled=True),
    "predictor_species_notes": _table("text code"),
}


def as_declared(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The table with its declared columns first. Any that it lacks is left empty."""
    first = TABLES[name].columns if name in TABLES else ()
    return table.reindex(columns=list(dict.fromkeys([*first, *table])))


def merged(parts: Sequence[Tables]) -> Tables:
    """Tables of the same name, one under another."""
    stacks: dict[str, list[pd.DataFrame]] = {}
    for tables in parts:
        for name, table in tables.items():
            if len(table):
                stacks.setdefault(name, []).append(table)
    return {name: pd.concat(stack, ignore_index=True) for name, stack in stacks.items()}
