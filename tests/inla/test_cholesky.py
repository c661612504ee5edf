import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag

from sympatry.inla import Mesh
from sympatry.inla.linalg.cholesky import Factor, Plan, minimum_degree, nested_dissection
from sympatry.inla.linalg.condensed import CondensedFactor, CondensedPlan
from sympatry.inla.places import sweeps


def factor_of(matrix, order):
    plan, entries = Plan(matrix, order), matrix.tocoo()
    factor, slots = Factor(plan), plan.slots(*entries.coords)
    factor.fill(slots, entries.data)
    return factor, slots, entries


@given(st.integers(1, 200), st.floats(0, 3), st.integers(0, 99), st.integers(0, 2))
def test_solves_determinants_and_inverses_match_dense_algebra(size, density, seed, ordering):
    rng = np.random.default_rng(seed)
    root = sparse.csr_array(
        rng.normal(size=(size, size)) * (rng.random((size, size)) < density / size)
    )
    matrix = sparse.csr_array(root @ root.T + sparse.eye_array(size))
    order = [
        rng.permutation(size),
        minimum_degree(matrix),
        nested_dissection(matrix, rng.random((3, size))),
    ][ordering]
    factor, slots, entries = factor_of(matrix, order)
    assert factor.factorise()
    dense, right = matrix.toarray(), rng.normal(size=size)
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-9)
    np.testing.assert_allclose(factor.solve(right), np.linalg.solve(dense, right), atol=1e-10)
    expected = np.linalg.inv(dense)[entries.coords]
    np.testing.assert_allclose(factor.selected_inverse()[slots], expected, atol=1e-10)


def space_time_matrix(rng, occasions, before, after, nodes=24):
    """R ⊗ Q between other unknowns, with data on all of those and on some of the nodes."""
    root = np.eye(nodes) + rng.normal(size=(nodes, nodes)) * (rng.random((nodes, nodes)) < 0.06)
    space, is_idle = root @ root.T + np.eye(nodes), rng.permutation(nodes) < rng.integers(1, nodes)
    links = np.diag(rng.uniform(-1, 1, occasions - 1), 1)
    prior = np.kron(links + links.T + np.diag(rng.uniform(2, 3, occasions)), space)
    matrix = block_diag(np.eye(before), prior, np.eye(after))
    field = before + np.arange(len(prior)).reshape(occasions, nodes)
    others = np.setdiff1d(np.arange(len(matrix)), field)
    for unknown in field[:, ~is_idle].ravel():
        row = np.r_[unknown, others]
        matrix[np.ix_(row, row)] += np.outer(*[rng.normal(size=len(row))] * 2)
    plan = CondensedPlan(len(matrix), field, sparse.csr_array(space != 0), is_idle, root[0])
    wanted = matrix != 0
    wanted[others] = wanted[:, others] = True
    entries = np.nonzero(np.tril(wanted))
    factor = CondensedFactor(plan)
    factor.fill(plan.slots(*entries), matrix[entries])
    return matrix, factor, entries


@given(st.integers(0, 99), st.integers(1, 5), st.integers(0, 3), st.integers(0, 3))
def test_a_condensed_factor_matches_dense_algebra(seed, occasions, before, after):
    rng = np.random.default_rng(seed)
    matrix, factor, entries = space_time_matrix(rng, occasions, before, after)
    assert factor.factorise()
    right, inverse = rng.normal(size=len(matrix)), np.linalg.inv(matrix)
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    np.testing.assert_allclose(factor.solve(right), inverse @ right, atol=1e-10)
    found = factor.selected_inverse()[factor.plan.slots(*entries)]
    np.testing.assert_allclose(found, inverse[entries], atol=1e-10)


def test_a_condensed_factors_draws_have_the_matrix_as_their_precision():
    rng = np.random.default_rng(0)
    matrix, factor, _ = space_time_matrix(rng, 3, 1, 2, nodes=10)
    factor.factorise()
    white = np.array([factor.draw(rng) for _ in range(4000)]) @ np.linalg.cholesky(matrix)
    # Monte Carlo error is 1/√4000 = 0.016, and 0.022 on the diagonal.
    np.testing.assert_allclose(white.T @ white / 4000, np.eye(len(matrix)), atol=0.08)


@pytest.mark.parametrize("corner", [0.5, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_reported(corner):
    matrix = sparse.csr_array([[1.0, 1.0], [1.0, corner]])
    assert not factor_of(matrix, np.arange(2))[0].factorise()


def test_nested_dissection_keeps_a_meshs_factor_near_n_log_n():
    mesh = Mesh.around(np.random.default_rng(0).random((3000, 2)), max_edge=0.012)
    graph, size = mesh.finite_elements()[1], len(mesh.nodes)
    assert Plan(graph, nested_dissection(graph, sweeps(mesh.points))).entries < 5 * size * np.log2(
        size
    )
