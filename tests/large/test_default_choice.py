"""The default starts without a factor where one is dear, and takes one where that pays."""

import numpy as np
import pytest
import scipy.sparse as sp
from scattered import Qp
from scipy.optimize import linprog

import splitsolve as ss


def packing(rng, rows, per_row):
    """Return `(q, A, u)` of a packing LP over the unit box, with scattered entries."""
    A = sp.random_array((rows, 2 * rows), density=per_row / (2 * rows), format="csr", rng=rng)
    return -rng.random(2 * rows), A, A.sum(axis=1) * rng.uniform(0.1, 0.5, rows)


def solved_as_by_highs(q, A, u, **settings):
    result = ss.solve_qp(None, q, A, u=u, lb=0, ub=1, **settings)
    assert result.status == "solved"
    assert result.objective == pytest.approx(linprog(q, A, u, bounds=(0, 1)).fun, rel=1e-5)
    assert (A @ result.x - u).max() < 1e-5
    return result


@pytest.mark.parametrize("seed", range(3))
def test_a_scattered_lp_needs_no_factor_of_the_whole(seed):
    q, A, u = packing(np.random.default_rng(seed), 4000, 8)
    box = np.zeros(len(q)), np.ones(len(q))
    lp = Qp(sp.csr_array((len(q), len(q))), q, A, np.full(len(u), -np.inf), u, *box)
    result = lp.solve(tol=1e-4)
    lp.assert_optimal(result, tol=1e-4)
    assert "linearized" in result.splitting


def test_a_few_active_rows_are_finished_by_their_factor():
    # Few items have any value, so nearly all stay at zero and nearly all rows are idle.
    rng = np.random.default_rng(0)
    q, A, u = packing(rng, 1500, 30)
    q, u = np.where(rng.random(len(q)) < 0.05, q, 1.0), 0.1 * u
    result = solved_as_by_highs(q, A, u, tol=1e-8)
    assert result.finished_by == "active_set" and "linearized" in result.splitting
    for alone in ({"polish": False}, {"linear_solver": "linearized"}):
        result = solved_as_by_highs(q, A, u, **alone)
        assert result.finished_by == "admm" and result.profile["factorizations"] == 0


def chain():
    """Return a QP on second differences, along which products carry a change one row at a time."""
    rng, n = np.random.default_rng(0), 1500
    x, (_, A, _) = rng.random(n), packing(rng, n // 2, 8)
    rows = sp.vstack([sp.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, n)), A])
    u = rows @ x + np.repeat([0.0, 1.0], [n - 2, n // 2])
    l = np.where(np.arange(len(u)) < n - 2, u, -np.inf)
    return (sp.eye(n), np.ones(n), rows, l, u), x


def test_slow_progress_brings_the_factor():
    problem, x = chain()
    result, n = ss.solve_qp(*problem), len(x)
    assert result.status == "solved" and "linearized" not in result.splitting
    assert result.profile["products"] > 0
    direct = ss.solve_qp(*problem, linear_solver="sparse")
    assert result.objective == pytest.approx(direct.objective, rel=1e-5)
    line = np.polyval(np.polyfit(np.arange(n), result.x - x, 1), np.arange(n))
    assert result.x - x == pytest.approx(line, abs=1e-3)


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
def test_a_limit_at_the_hand_over_keeps_the_best_point():
    problem, _ = chain()
    checks = ss.solve_qp(*problem).trace["iteration"]
    # Linearized runs are checked at most every 20 iterations, and others far more often.
    last = int(checks[np.argmax(np.diff(checks) < 20)])
    before, after = (ss.solve_qp(*problem, max_iter=last + more) for more in (0, 1))
    assert "linearized" not in after.splitting
    assert np.isfinite(before.objective)
    assert after.primal_residual <= before.primal_residual
