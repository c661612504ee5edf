import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from sympatry.models.ensemble.growing import MOST_SPLITS, Limits, grow, sum_of_trees


def predicted(table, splits, leaves):
    means = (leaves[:, 1] / leaves[:, 0]).astype(np.float32)
    return sum_of_trees(table, np.uint32([len(splits)]), splits, means, np.dtype(np.uint8))


@pytest.mark.parametrize(("depth", "leaf"), [(3, 1), (12, 10)])
def test_a_tree_that_tries_every_cut_of_every_column_is_scikit_learns(depth, leaf):
    rng = np.random.default_rng(0)
    table = np.vstack([rng.integers(most, size=1500) for most in (256, 256, 6, 2, 1)]).astype("u1")
    values = (table[0] / 64 - 2) ** 2 + table[2] + 2 * table[3] + rng.normal(size=1500)
    drawn = rng.integers(1500, size=600)
    weights = rng.uniform(0.5, 2, 1500)[drawn]
    splits, leaves = grow(table, drawn, values[drawn], weights, Limits(depth, leaf, 5, 256), 1)
    theirs = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf, random_state=0)
    theirs.fit(table.T[drawn], values[drawn], weights)
    assert len(leaves) == theirs.get_n_leaves()
    np.testing.assert_allclose(
        predicted(table, splits, leaves)[drawn], theirs.predict(table.T[drawn]), rtol=1e-6
    )


def test_a_node_draws_its_columns_and_cuts_evenly_and_passes_over_constant_columns():
    rng = np.random.default_rng(0)
    table = np.outer([1, 0, 1, 0], np.arange(20, 60)).astype(np.uint8)
    given = table, np.arange(40), rng.normal(size=40), np.ones(40), Limits(1, 1, 1, 1)
    _, columns, cuts = np.vstack([grow(*given, seed)[0] for seed in range(600)]).T
    assert set(columns) == {0, 2} and 250 < (columns == 0).sum() < 350
    assert set(cuts) == set(range(20, 59))


def test_a_tree_stops_when_its_leaves_fill_a_byte():
    rng = np.random.default_rng(0)
    table, values = rng.integers(256, size=(3, 2000), dtype=np.uint8), rng.normal(size=2000)
    splits, leaves = grow(table, np.arange(2000), values, np.ones(2000), Limits(30, 1, 3, 3), 1)
    assert len(splits) == MOST_SPLITS and leaves[:, 0].sum() == 2000
    means = predicted(table, splits, leaves)
    for mean in np.unique(means):
        assert values[means == mean].mean() == pytest.approx(mean, abs=1e-6)
