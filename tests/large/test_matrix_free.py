"""`P` and `A` as operators."""

import gc
import pickle
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scattered import planted_qp, planted_socp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitsolve as ss
from splitsolve import operators as op

PLANTED = [planted_qp, planted_socp]


def products(M, **methods):
    return LinearOperator(M.shape, **{"matvec": M.dot, "rmatvec": M.T.dot} | methods, dtype=float)


@pytest.mark.parametrize("names", ["A", "P", "PA"])
@pytest.mark.parametrize("planted", PLANTED)
def test_operators_give_the_matrices_answer(planted, names):
    problem, least = planted(0, "general", variables=40)
    result = problem.solve(**{name: products(getattr(problem, name)) for name in names})
    problem.assert_optimal(result)
    assert result.objective == pytest.approx(least, rel=1e-5)


def test_a_hessian_needs_no_rmatvec():
    qp, _ = planted_qp(1, "general", variables=40)
    for P in (products(qp.P, rmatvec=None), SimpleNamespace(shape=qp.P.shape, matvec=qp.P.dot)):
        qp.assert_optimal(qp.solve(P=P))


def test_an_infeasible_problem_has_a_proof():
    qp = planted_qp(2, variables=40)[0].contradicted()
    result = qp.solve(A=products(qp.A))
    assert result.status == "primal_infeasible"
    qp.assert_farkas(result.certificate)


def test_the_librarys_operators():
    rng, shape = np.random.default_rng(3), (8, 8)
    q = rng.standard_normal(64)
    for A in (op.Gradient(shape), op.Convolution(rng.random((7, 7)), shape), 2 * op.Identity(64)):
        free, stored = (ss.solve_qp(op.Identity(shape), q, M, -0.2, 0.2) for M in (A, A.toarray()))
        assert (free.status, stored.status) == ("solved", "solved")
        assert free.x == pytest.approx(stored.x, abs=1e-4)


@pytest.mark.parametrize(("planted", "Kept"), [(planted_qp, ss.QP), (planted_socp, ss.Conic)])
def test_a_kept_problem_keeps_updates_and_pickles_its_operators(planted, Kept):
    problem, _ = planted(4, "general", variables=40)
    kept = Kept(**vars(problem) | {name: aslinearoperator(vars(problem)[name]) for name in "PA"})
    gc.collect()
    problem.assert_optimal(kept.solve())
    problem = replace(problem, P=2 * problem.P)
    kept.update(P=aslinearoperator(problem.P))
    gc.collect()
    problem.assert_optimal(kept.solve())
    problem.assert_optimal(pickle.loads(pickle.dumps(kept)).solve())


def test_a_cycle_through_an_operator_is_collected():
    A = products(np.ones((1, 2)))
    A.owner = ss.QP(np.eye(2), [1, 1], A, 0, 1)
    alive = weakref.ref(A)
    del A
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("planted", PLANTED)
def test_a_bad_operator_is_named(planted):
    problem, _ = planted(5, "general", variables=40)
    A, P = problem.A, problem.P
    for options, message in [
        ({"A": products(A, rmatvec=None)}, "A is an operator, so it needs rmatvec"),
        ({"A": SimpleNamespace(shape=A.shape, matvec=A.dot)}, "it needs rmatvec"),
        ({"A": SimpleNamespace(matvec=A.dot, rmatvec=A.T.dot)}, "needs a shape"),
        ({"A": products(A[:, 1:])}, r"A is \d+ x 39 but must be \d+ x 40"),
        ({"A": products(A, matvec=lambda x: x)}, r"matvec of A must return \d+ entries"),
        ({"A": products(A, rmatvec=lambda y: 2 * A.T @ y)}, "not the adjoint"),
        ({"A": products(A * np.nan)}, "matvec of A returned NaN"),
        ({"A": products(A * 1j)}, "real numbers"),
        ({"P": products(P[1:])}, "P must be square"),
        ({"P": products(A[:40])}, "P is not symmetric"),
        ({"P": products(-P)}, "convex|semidefinite"),
        ({"A": products(A), "linear_solver": "sparse"}, "operator|matrix-free"),
        ({"P": products(P), "linear_solver": "dense"}, "operator|matrix-free"),
    ]:
        with pytest.raises(ValueError, match=message):
            problem.solve(**options)


@pytest.mark.parametrize("calls", [0, 3, 150])
@pytest.mark.parametrize("planted", PLANTED)
def test_a_failure_in_any_call_reaches_the_caller(planted, calls):
    problem, _ = planted(6, variables=40)

    def failing(failure):
        count = iter(range(calls))
        return products(
            problem.A, matvec=lambda x: failure(x) if next(count, None) is None else problem.A @ x
        )

    def broken(_):
        raise OSError("disk on fire")

    with pytest.raises(OSError, match="disk on fire"):
        problem.solve(A=failing(broken), tol=1e-12)
    with pytest.raises(ValueError, match="A (returned|is) NaN"):
        problem.solve(A=failing(lambda x: np.nan * (problem.A @ x)), tol=1e-12)


@pytest.mark.parametrize("calls", [1, 20, 100])
def test_a_kept_problem_outlives_a_failure_of_its_operator(calls):
    (qp, least), left = planted_qp(0, "linear"), [0]

    def matvec(x):
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt
        return qp.A @ x

    kept = ss.QP(**vars(qp) | {"A": LinearOperator(qp.A.shape, matvec, qp.A.T.dot, dtype=float)})
    left[0] = calls
    with pytest.raises(KeyboardInterrupt):
        kept.solve()
    assert kept.solve().objective == pytest.approx(least, rel=1e-5)
