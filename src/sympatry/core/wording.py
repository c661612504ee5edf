"""Headings and numbers as a reader would write them, for figures and pages alike."""

import math
import re

import pandas as pd

TERMS = {
    "auc": "AUC",
    "auc_lower": "AUC, lower 95% bound",
    "auc_upper": "AUC, upper 95% bound",
    "fixed": "Given threshold",
    "tss": "TSS",
    "delta_auc": "ΔAUC",
    "delta_tss": "ΔTSS",
    "delta_log_loss": "Δ log loss",
    "boyce": "Boyce",
    "binomial_p": "Binomial p",
    "null_p": "Null test p",
    "cor": "Correlation",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "waic": "WAIC",
    "dic": "DIC",
    "lcpo": "LCPO",
    "waic_parameters": "Effective parameters (WAIC)",
    "dic_parameters": "Effective parameters (DIC)",
    "lcpo_robust": "LCPO, robust",
    "sd": "SD",
    "training_auc": "Training AUC",
    "maxsss": "Best split (maxSSS)",
    "minimum-presence": "Minimum presence",
    "10th-percentile": "10th percentile",
    "mean-suitability": "Mean suitability",
}


def term(key: str) -> str:
    """A column's or a measure's name as a heading: `present_km2` becomes `Present, km²`."""
    text = TERMS.get(key) or re.sub("_km2$", ", km²", key).replace("_percent", ", %")
    return text[:1].upper() + text[1:].replace("_", " ")


def number(value: float) -> str:
    """About three significant digits, a true minus sign, and a dash for what is missing."""
    if pd.isna(value):
        return "–"
    size = abs(value)
    if math.isinf(size):
        text = str(value).replace("inf", "∞")
    elif size >= 100 or size == int(size):
        text = f"{value + 0:,.0f}" if size < 1e12 else f"{value:.3g}"
    else:
        text = f"{value:.3f}" if 0.01 <= size < 1 else f"{value:#.3g}".rstrip(".")
    return text.replace("-", "−")


def label(value: object) -> str:
    """A value that names something: the year 2010.0 is `2010`."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def with_units(name: str, units: str) -> str:
    return f"{name} ({units})" if units else name


def decimals(value: float, digits: int, sign: str = "") -> str:
    """To so many decimals, with a true minus sign. A `sign` of "+" marks the other values too."""
    return f"{value:{sign}z,.{digits}f}".replace("-", "−")


def count(n: int, noun: str) -> str:
    """`1 site`, `1,200 sites`, `3 species`."""
    return f"{n:,} {noun}{'s' * (n != 1 and not noun.endswith('s'))}"
