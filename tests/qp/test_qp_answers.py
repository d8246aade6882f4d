"""Answers and verdicts, in any units."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from qp_checks import Problem, assert_optimal, assert_proved, objective, planted, rescaled

import splitsolve as ss

CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))
WAYS = [
    {},
    {"polish": False},
    {"linear_solver": "dense"},
    {"linear_solver": "sparse"},
    {"linear_solver": "cg"},
    {"scale": False},
    {"accelerate": True, "polish": False},
]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_tricky_case_is_right_in_any_units(path):
    case = json.loads(path.read_text())
    l = np.nan_to_num(np.array(case["l"], float), nan=-np.inf)
    u = np.nan_to_num(np.array(case["u"], float), nan=np.inf)
    A = np.reshape(case["A"], (len(l), len(case["q"])))
    given, expected = Problem(np.array(case["P"]), np.array(case["q"]), A, l, u), case["expect"]
    rng = np.random.default_rng(0)
    for decades in [0] + [3] * 50:
        problem, units, cost = rescaled(given, rng, decades)
        result = ss.solve_qp(*problem)
        assert result.status == expected["status"]
        if "objective" not in expected:
            assert_proved(problem, result)
            continue
        assert result.objective / cost == pytest.approx(expected["objective"], rel=0.01, abs=0)
        if "x" in expected:
            np.testing.assert_allclose(result.x * units, expected["x"], rtol=0.01)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_planted_solution_is_found(way):
    for seed in range(20):
        problem, x = planted(np.random.default_rng(seed))
        result = ss.solve_qp(*problem, **way)
        assert_optimal(problem, result)
        np.testing.assert_allclose(result.x, x, atol=1e-3)
        np.testing.assert_allclose(result.z, problem.A @ x, atol=1e-2)
        assert result.objective == pytest.approx(objective(problem, result.x))


@pytest.mark.parametrize("rank", [None, 4, 0])
def test_rescaled_permuted_and_duplicated_rows_give_the_same_answer(rank):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        given, x = planted(rng, rank=rank)
        rows = rng.permutation(np.r_[0:20, rng.integers(0, 20, 8)])
        shuffled = given._replace(A=given.A[rows], l=given.l[rows], u=given.u[rows])
        problem, units, _ = rescaled(shuffled, rng)
        result = ss.solve_qp(*problem)
        assert_optimal(problem, result)
        found = result.x * units
        assert objective(given, found) == pytest.approx(objective(given, x), rel=1e-3, abs=1e-3), (
            seed
        )
        if rank is None:
            np.testing.assert_allclose(found, x, atol=0.01, err_msg=str(seed))


def test_verdicts_on_random_lps_agree_with_highs():
    seen = set()
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n, m = rng.integers(2, 9), rng.integers(2, 14)
        A = rng.standard_normal((m, n)) * (rng.random((m, n)) < 0.7)
        u, q = rng.standard_normal(m) + 0.3, rng.standard_normal(n)
        peer = scipy.optimize.linprog(q, A, u, bounds=(None, None))
        feasible = scipy.optimize.linprog(0 * q, A, u, bounds=(None, None)).success
        problem, _, cost = rescaled(Problem(np.zeros((n, n)), q, A, u - np.inf, u), rng)
        result = ss.solve_qp(*problem)
        seen.add(result.status)
        if peer.success:
            assert result.objective / cost == pytest.approx(peer.fun, rel=1e-3, abs=1e-4), seed
        else:
            assert result.status == ("dual_infeasible" if feasible else "primal_infeasible"), seed
            assert_proved(problem, result)
    assert len(seen) == 3


def test_slight_curvature_is_not_taken_for_a_ray():
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    P = rotation @ np.diag([1, 1e-4, 1e-8]) @ rotation.T
    result = ss.solve_qp(P, -rotation[:, 2])
    assert result.objective == pytest.approx(-0.5e8, rel=1e-4)


@pytest.mark.parametrize("polish", [True, False])
def test_solution_at_zero_and_pure_feasibility(polish):
    A = np.array([[1.0, 2.0], [3.0, -1.0]])
    at_zero = ss.solve_qp(None, [1, 1], A, [0, 0], None, lb=0, polish=polish)
    np.testing.assert_allclose(at_zero.x, 0, atol=1e-8)
    feasible = ss.solve_qp(None, [0, 0], A, [1, 2], [1, 3], polish=polish)
    assert_optimal(Problem(0 * A, np.zeros(2), A, np.array([1, 2]), np.array([1, 3])), feasible)


def test_none_in_a_list_is_no_bound():
    result = ss.solve_qp(np.eye(2), [1, 1], lb=[0, None], ub=(None, 5))
    np.testing.assert_allclose(result.x, [0, -1], atol=1e-5)


def test_empty_free_and_huge_rows():
    A = [[0, 0], [0, 0], [1, 1], [1, -1], [1, 0]]
    l, u = [-1, -np.inf, -1e19, -1e18, 0.25], [1, -1e-17, 1e30, 1e18, 0.25]
    result = ss.solve_qp(np.eye(2), [-1, -2], A, l, u)
    np.testing.assert_allclose(result.x, [0.25, 2], atol=1e-6)
    np.testing.assert_allclose(result.y, [0, 0, 0, 0, 0.75], atol=1e-5)


@pytest.mark.parametrize(
    ("A", "l", "u"), [([[0.0]], [1.0], [2.0]), ([[2.0], [-4.0]], [2.0, -1.0], [np.inf, 0.0])]
)
def test_bounds_that_conflict_outright_are_proved(A, l, u):
    problem = Problem(np.eye(1), np.zeros(1), *map(np.array, (A, l, u)))
    assert_proved(problem, ss.solve_qp(*problem))


def test_variable_bounds_hold_exactly_and_have_multipliers():
    rng = np.random.default_rng(1)
    (P, q, A, l, u), x = planted(rng)
    lb, ub = x - rng.random(12), x + rng.random(12)
    q = q + 50 * rng.standard_normal(12)
    result = ss.solve_qp(P, q, A, l, u, lb=lb, ub=ub, constant=7)
    assert ((lb <= result.x) & (result.x <= ub)).all()
    assert np.abs(result.y_bounds).max() > 1
    np.testing.assert_allclose(P @ result.x + q + A.T @ result.y + result.y_bounds, 0, atol=1e-3)
    stacked = ss.solve_qp(P, q, np.vstack([A, np.eye(12)]), np.r_[l, lb], np.r_[u, ub])
    assert result.objective == pytest.approx(stacked.objective + 7, rel=1e-5)


def test_huge_multipliers_do_not_hide_a_wrong_objective():
    """A convex fit: residuals far under the tolerance still move the objective a long way."""
    n = 2000
    data = np.sin(np.linspace(0, 3, n))
    A = sp.diags([1.0, -2.0, 1.0], [0, 1, 2], (n - 2, n))
    result = ss.solve_qp(sp.eye(n), -data, A, 0, None, constant=data @ data / 2)
    # The best convex fit of concave data is its least-squares line.
    line = np.polyval(np.polyfit(np.arange(n), data, 1), np.arange(n))
    assert result.objective == pytest.approx(np.sum((data - line) ** 2) / 2, rel=1e-3)
    assert result.finished_by == "interior_point"
    assert result.profile["polish"] > 0


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
def test_textbook_mode_is_the_three_updates():
    (P, q, A, l, u), _ = planted(np.random.default_rng(2))
    rho, z, scaled_dual = 0.7, np.zeros(20), np.zeros(20)
    for _ in range(6):
        x = np.linalg.solve(P + rho * A.T @ A, rho * A.T @ (z - scaled_dual) - q)
        z = np.clip(A @ x + scaled_dual, l, u)
        scaled_dual += A @ x - z
    result = ss.solve_qp(P, q, A, l, u, textbook=True, rho=rho, max_iter=6)
    np.testing.assert_allclose(result.x, x, atol=1e-10)
    np.testing.assert_allclose(result.y, rho * scaled_dual, atol=1e-10)
    assert result.profile["factorizations"] == 1


def test_admm_alone_does_not_stop_while_its_multipliers_grow():
    """After 900 iterations every residual passes, with the objective 44% too low."""
    n = 4000
    data = np.sin(np.linspace(0, np.pi / 2, n)) + 0.1 * np.sin(np.arange(n))
    A = sp.diags([1.0, -2.0, 1.0], [0, 1, 2], (n - 2, n))
    with pytest.warns(ss.ConvergenceWarning):
        result = ss.solve_qp(
            sp.eye(n), -data, A, 0, None, constant=data @ data / 2, polish=False, max_iter=3000
        )
    assert result.status == "iteration_limit"
