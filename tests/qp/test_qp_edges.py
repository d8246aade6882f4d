"""Data at the edges of what a QP can be."""

import numpy as np
import pytest
import scipy.sparse as sp

import splitsolve as ss


@pytest.mark.parametrize("weight", [1e-9, 1, 1e9])
@pytest.mark.parametrize("form", [np.array, sp.csc_array])
def test_negative_rounding_on_the_diagonal_is_a_zero(form, weight):
    P = np.array([[1, 1e-13], [1e-13, -1e-12]])
    result = ss.solve_qp(form(weight * P), [0.5 * weight, weight], lb=-1, ub=1)
    np.testing.assert_allclose(result.x, [-0.5, -1], atol=1e-5)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ss.solve_qp(form(weight * np.diag([1, -1e-8])), [0, 0], lb=-1, ub=1)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_an_indefinite_block_is_refused_in_any_units(unit):
    P, units = np.array([[1, 0, 0], [0, 1, 1.1], [0, 1.1, 1]]), np.array([1, unit, unit])
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ss.solve_qp(P * np.outer(units, units), np.zeros(3))


@pytest.mark.parametrize("size", [2, 40])
def test_stored_zeros_reserve_their_place(size):
    def stored(corner):
        rows, cols = np.r_[0:size, 0], np.r_[0:size, size - 1]
        return sp.csc_array((np.r_[np.ones(size), corner], (rows, cols)))

    ones = np.ones(size)
    problem = ss.QP(stored(0.0), ones, stored(0.0), ones, ones)
    assert problem.solve().objective == pytest.approx(1.5 * size, rel=1e-5)
    problem.update(P=stored(0.3), A=stored(0.5))
    x = np.r_[0.5, ones[1:]]
    assert problem.solve().objective == pytest.approx(x @ x / 2 + 0.15 + x.sum(), rel=1e-5)


@pytest.mark.parametrize("settings", [{}, {"textbook": True}, {"warm_start": ([], [1, 1])}])
@pytest.mark.parametrize("form", [np.array, sp.csc_array])
def test_a_problem_with_no_variables_gets_a_verdict(form, settings):
    A = form(np.zeros((2, 0)))
    result = ss.solve_qp(None, [], A, [-1, 0], [1, 0], constant=3, **settings)
    assert (result.status, result.objective, len(result.x)) == ("solved", 3, 0)
    result = ss.solve_qp(None, [], A, [-1, 2], [1, 3], **settings)
    assert (result.status, list(result.certificate)) == ("primal_infeasible", [0, -1])
    assert ss.QP(np.zeros((0, 0)), []).solve().objective == 0
