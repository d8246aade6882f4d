"""Cone programs by linearized ADMM, with stored and with matrix-free data."""

import numpy as np
import pytest
import scipy.sparse as sp
from cone_problems import Problem, assert_inside, max_cut, planted
from scipy.sparse.linalg import aslinearoperator

import splitsolve as ss
from splitsolve import cones

FORCED = {"linear_solver": "linearized"}
DISC = np.array([[0.0, 0], [-1, 0], [0, -1]])
FORMS = pytest.mark.parametrize("form", [np.asarray, aslinearoperator], ids=["stored", "free"])


def scattered(variables, seed=0):
    """The least sum of norms of scattered rows, over a box that is written as rows."""
    rng, count = np.random.default_rng(seed), variables // 2
    places = (np.repeat(np.arange(3 * count), 4), rng.integers(count, size=12 * count))
    fits = sp.coo_array((rng.standard_normal(12 * count), places), (3 * count, count))
    order = np.c_[np.arange(count), count + np.arange(3 * count).reshape(count, 3)].ravel()
    norms = sp.block_array([[None, -sp.eye(count)], [fits, None]], format="csr")[order]
    A = sp.vstack([sp.eye(count, variables), norms, -sp.eye(count, variables)], "csr")
    targets = np.r_[np.zeros(count), rng.standard_normal(3 * count)][order]
    box, sides = np.full(count, 0.3), cones.Nonnegative(count)
    listed = [sides, *[cones.SecondOrder(4)] * count, sides]
    return Problem(None, np.repeat([0.0, 1], count), A, np.r_[box, targets, box], listed)


@FORMS
@pytest.mark.parametrize("quadratic", [False, True])
def test_every_cone(form, quadratic):
    problem = planted(1, quadratic=quadratic)
    P = form(problem.P) if quadratic else None
    result = ss.solve_conic(P, problem.q, form(problem.A), problem.b, problem.cones, **FORCED)
    problem.assert_solved(result)
    assert result.profile["factorizations"] == 0


def test_a_split_semidefinite_cone_and_its_warm_start():
    problem = max_cut(60)
    result = ss.solve_conic(*problem, tol=1e-4, **FORCED)
    problem.assert_solved(result, 1e-4)
    assert "Chordal" in result.splitting
    again = ss.solve_conic(*problem, tol=1e-3, warm_start=result, **FORCED)
    assert again.status == "solved"
    assert again.iterations < result.iterations / 2


@FORMS
def test_bounds_rows_that_repeat_them_and_rows_that_are_switched_off(form):
    A, b = np.vstack([[[-2, 0], [1, 1], [-1, 0]], DISC]), [0.6, 1e20, 0.3, 1, 0, 0]
    listed = [cones.Nonnegative(3), cones.SecondOrder(3)]
    result = ss.solve_conic(None, [3, 4], form(A), b, listed, lb=[-0.3, -1e15], ub=5, **FORCED)
    assert result.status == "solved"
    np.testing.assert_allclose(result.x, [-0.3, -np.sqrt(0.91)], atol=1e-4)
    np.testing.assert_allclose(A.T @ result.y + result.y_bounds, [-3, -4], atol=1e-4)


@FORMS
@pytest.mark.parametrize(
    ("rows", "limits"), [([[-1, -1]], [-2]), ([[-1, 0]], [-2]), ([[2, 0], [-1, 0]], [0.2, -0.2])]
)
def test_proofs_of_infeasibility(form, rows, limits):
    A, b = np.vstack([DISC, rows]), np.r_[1, 0, 0, limits]
    listed = [cones.SecondOrder(3), cones.Nonnegative(len(limits))]
    result = ss.solve_conic(None, [3, 4], form(A), b, listed, **FORCED)
    assert result.status == "primal_infeasible"
    assert_inside(listed, result.certificate, dual=True)
    assert b @ result.certificate < -0.01
    np.testing.assert_allclose(A.T @ result.certificate, 0, atol=1e-7)


@FORMS
def test_a_ray(form):
    A, q = -np.eye(3), np.array([1, -2, 0])
    result = ss.solve_conic(None, q, form(A), np.ones(3), [cones.SecondOrder(3)], **FORCED)
    assert result.status == "dual_infeasible"
    assert_inside([cones.SecondOrder(3)], result.certificate, dual=False)
    assert q @ result.certificate < -0.01


@FORMS
def test_updates(form):
    first, second = planted(2, quadratic=True), planted(3, quadratic=True)
    kept = ss.Conic(form(first.P), first.q, form(first.A), first.b, first.cones, **FORCED)
    first.assert_solved(kept.solve())
    assert kept.solve().iterations == 0
    first.q, first.objective = 1.01 * first.q, None
    kept.update(q=first.q)
    first.assert_solved(kept.solve())
    kept.update(P=form(second.P), q=second.q, A=form(second.A), b=second.b)
    second.assert_solved(kept.solve())


def test_the_default_needs_no_factor_for_scattered_entries_on_any_number_of_threads():
    problem = scattered(30_000)
    one, two = (ss.solve_conic(*problem, tol=1e-3, threads=threads) for threads in (1, 2))
    assert one.status == "solved"
    assert one.profile["factorizations"] == 0
    assert np.abs(problem.A @ one.x + one.s - problem.b).max() < 1e-2
    assert np.abs(problem.q + problem.A.T @ one.y).max() < 1e-2
    np.testing.assert_array_equal(one.x, two.x)


def test_the_default_takes_a_factor_where_products_are_slow():
    problem = planted(4)
    problem.A = problem.A @ (np.eye(30) + 300 * np.ones((30, 30)))
    problem.q = problem.q @ (np.eye(30) + 300 * np.ones((30, 30)))
    A = aslinearoperator(problem.A)
    result = ss.solve_conic(None, problem.q, A, problem.b, problem.cones, ub=1e6, tol=1e-5)
    problem.assert_solved(result, 1e-5)
    assert result.profile["factorizations"] > 0
