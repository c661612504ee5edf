"""What a response curve says, in words."""

from collections.abc import Iterable, Sequence

import numpy as np

from sympatry.core.geo import Floats
from sympatry.report.phrasing import decimals, series
from sympatry.report.predictor_names import PredictorNames
from sympatry.report.results import Results, Row

_FAVOURED = 0.5  # of the way from the curve's lowest point to its highest
_LEAST_RISE = 0.05  # of its highest point
_MOST_CLASSES = 3
_LEAST_RECORDS = 5  # in a class, for it to be called favoured


def preferences(results: Results, model: str, predictors: Iterable[str]) -> str:
    """The conditions that a model favours along some predictors, as a list in words."""
    rows = results.rows("response_curves", model=model)
    curves = ([row for row in rows if row["predictor"] == name] for name in predictors)
    liked = [text for own in curves if own and (text := preference(own, results.names))]
    if len(liked) == 1 or (len(liked) == 2 and not any(" and " in text for text in liked)):
        return series(liked)
    return "; ".join([*liked[:-1], *(f"and {last}" for last in liked[-1:])])


def preference(curve: Sequence[Row], names: PredictorNames) -> str | None:
    """The favoured conditions, such as "high annual precipitation (above about 1,800 mm)".

    `curve` is one model's rows for one predictor. A flat curve favours none.
    """
    predictor = curve[0]["predictor"]
    name = names.in_sentence(predictor)
    x, y = (np.array([row[at] for row in curve], dtype=float) for at in ("value", "suitability"))
    if not np.isfinite(y).all() or np.ptp(y) <= _LEAST_RISE * np.abs(y).max():
        return None
    level = y.min() + _FAVOURED * np.ptp(y)
    favoured = y >= level
    if np.isnan(x).all():
        return _classes(name, [curve[i] for i in np.argsort(-y)], int(favoured.sum()))
    units = f"\xa0{names.units[predictor]}" if predictor in names.units else ""
    units = units.replace("\xa0%", "%")
    edges = [_rounded(at, np.ptp(x)) for at in _crossings(x, y, level)]
    # "Temperature above 240" would mislead, where the layer is in tenths and does not say so.
    is_telling = bool(units) or predictor not in names.titles
    match len(edges), bool(favoured[0]):
        case 1, True:
            return f"low {name}" + f" (below about {edges[0]}{units})" * is_telling
        case 1, False:
            return f"high {name}" + f" (above about {edges[0]}{units})" * is_telling
        case 2, False:
            between = f"{name} of about {' to '.join(dict.fromkeys(edges))}{units}"
            return between if is_telling else f"middling {name}"
        case 2, True:
            return f"{name} below about {edges[0]} or above {edges[1]}{units}"
    return f"{name} near {_rounded(x[y.argmax()], np.ptp(x))}{units}, among other values"


def _classes(name: str, best_first: list[Row], favoured: int) -> str | None:
    high, low = best_first[:favoured], best_first[favoured:]
    if not (sure := [row for row in high if not row.get("records", np.nan) < _LEAST_RECORDS]):
        return None
    if len(sure) == favoured > _MOST_CLASSES >= len(low):
        text = f"any class of {name} but {_named(low)}"
    else:
        text = f"the class{'es' * (len(sure) > 1)} {_named(sure)} of {name}"
    # A curve holds all else equal, and so can rank low the very class that the species lives in.
    half = sum(row.get("records", 0) for row in best_first) / 2
    if usual := [row for row in low if row.get("records", 0) > half]:
        text += f" (all else being equal, though most records are in {_named(usual)})"
    return text


def _named(classes: list[Row]) -> str:
    labels = (str(row["category"]) for row in classes)
    return series((own if own.isdigit() else f"“{own}”" for own in labels), 4)


def _crossings(x: Floats, y: Floats, level: float) -> Floats:
    at = np.flatnonzero(np.diff(y >= level))
    return x[at] + (x[at + 1] - x[at]) * (level - y[at]) / (y[at + 1] - y[at])


def _rounded(value: float, extent: float) -> str:
    """To a tenth or a hundredth of the predictor's range, which is all that a curve can tell."""
    digits = int(np.ceil(-np.log10(extent / 15)))
    return decimals(round(value, digits), max(digits, 0))
