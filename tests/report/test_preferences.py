import numpy as np
import pytest

from sympatry.report.predictor_names import PredictorNames
from sympatry.report.preferences import preference

NAMES = PredictorNames({"bio7": "Annual range", "veg": "Vegetation"}, {"bio7": "°C"})
X = np.linspace(0, 40, 41)
BELL = np.exp(-np.log(2) * ((X - 20) / 5) ** 2)  # half as high at 15 and at 25


@pytest.mark.parametrize(
    ("heights", "words"),
    [
        (1 / (1 + np.exp(X - 12)), "low annual range (below about 12\xa0°C)"),
        (1 / (1 + np.exp(31 - X)), "high annual range (above about 31\xa0°C)"),
        (BELL, "annual range of about 15 to 25\xa0°C"),
        (1 - BELL, "annual range below about 15 or above 25\xa0°C"),
        (0.5 + 0 * X, None),
    ],
)
def test_a_curve_is_put_into_words(heights, words):
    curve = [
        {"predictor": "bio7", "value": x, "suitability": y} for x, y in zip(X, heights, strict=True)
    ]
    assert preference(curve, NAMES) == words


def test_classes_go_by_their_labels():
    heights = {"grass": 0.1, "old forest": 0.9, "scrub": 0.7}
    curve = [
        {"predictor": "veg", "value": np.nan, "category": label, "suitability": height}
        for label, height in heights.items()
    ]
    assert preference(curve, NAMES) == "the classes “old forest” and “scrub” of vegetation"


def test_a_class_is_not_favoured_on_a_few_records_and_the_usual_one_is_named():
    classes = {"swamp": (0.9, 1), "scrub": (0.8, 20), "old forest": (0.3, 70), "grass": (0.1, 2)}
    curve = [
        {"predictor": "veg", "value": np.nan, "category": label, "suitability": y, "records": n}
        for label, (y, n) in classes.items()
    ]
    assert preference(curve, NAMES) == (
        "the class “scrub” of vegetation (all else being equal, though most records are in "
        "“old forest”)"
    )
    assert preference([curve[0], curve[3]], NAMES) is None
