import numpy as np
import pytest

from sympatry.maps.cell_sample import draw


def test_a_sample_measures_a_small_range_and_the_whole_area():
    rows, columns = np.indices((1000, 1000))
    values = np.exp(-((rows - 300) ** 2 + (columns - 700) ** 2) / 200).ravel()
    values[: 100 * 1000] = np.nan
    chosen, weights = draw([values], 4000)
    assert len(chosen) <= 4000
    assert weights.sum() == pytest.approx(900_000, rel=0.01)
    for cut in (0.05, 0.5):
        found = weights[values[chosen] >= cut].sum()
        assert found == pytest.approx((values >= cut).sum(), rel=0.03)
