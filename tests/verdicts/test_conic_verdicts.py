"""Cone programs in awkward units get the right verdict, and an accurate answer."""

import cvxpy as cp
import numpy as np
import pytest

import splitsolve as ss
from peer import optimum
from splitsolve import cones
from splitsolve.cvxpy import SplitSolve

x = cp.Variable()

#: An objective, its constraints and its optimum.
UNBALANCED = {
    "fourth power": (cp.Minimize(x**4), [x >= 1000], 1e12),
    "eighth power": (cp.Minimize(x**8), [x >= 100], 1e16),
    "tiny fourth power": (cp.Minimize(x**4), [x >= 1e-4], 1e-16),
    "small eighth power": (cp.Minimize(x**8), [x >= 0.1], 1e-8),
    "worst square": (cp.Minimize(cp.max(cp.square(x - np.array([1e6, 3e6])))), [], 1e12),
    "bounded square": (cp.Maximize(x), [cp.square(x) <= 1e8], 1e4),
    "root": (cp.Minimize(x), [cp.sqrt(x) >= 1e6], 1e12),
    "inverse": (cp.Minimize(x), [cp.inv_pos(x) <= 1e-9], 1e9),
    "large exponential": (cp.Minimize(cp.exp(x)), [x >= 35], np.exp(35)),
    "tiny exponential": (cp.Minimize(cp.exp(x)), [x >= -35], np.exp(-35)),
    "logarithm": (cp.Minimize(x), [cp.log(x) >= 30], np.exp(30)),
    "two exponentials": (cp.Minimize(cp.exp(x) + cp.exp(60 - x)), [], 2 * np.exp(30)),
    "wide ball": (cp.Maximize(x), [cp.norm(cp.hstack([x, 1])) <= 1e12], 1e12),
}


@pytest.mark.parametrize("name", UNBALANCED)
def test_cones_whose_entries_differ_greatly_in_size(name):
    objective, constraints, expected = UNBALANCED[name]
    problem = cp.Problem(objective, constraints)
    problem.solve(solver=SplitSolve(), max_iter=500)
    assert problem.status == "optimal"
    assert problem.value / expected == pytest.approx(1, rel=1e-4)


@pytest.mark.filterwarnings("ignore:Solution may be")
@pytest.mark.parametrize("name", UNBALANCED)
def test_admm_alone_is_right_or_says_that_it_has_not_finished(name):
    objective, constraints, expected = UNBALANCED[name]
    problem = cp.Problem(objective, constraints)
    problem.solve(solver=SplitSolve(), max_iter=1000, polish=False)
    assert problem.status == "user_limit" or problem.value / expected == pytest.approx(1, rel=1e-4)


def test_a_close_fit_is_not_taken_for_an_exact_one():
    problem = cp.Problem(cp.Minimize(cp.sum(cp.power(x - np.array([0.999, 1.001, 1.001]), 4))))
    problem.solve(solver=SplitSolve(), max_iter=500)
    # The derivative vanishes where (x - 0.999)³ = 2 (1.001 - x)³.
    assert x.value == pytest.approx(0.999 + 0.002 / (1 + 2 ** (-1 / 3)), abs=1e-5)


def test_an_objective_that_does_vanish():
    problem = cp.Problem(cp.Minimize(cp.sum(cp.power(x - np.ones(3), 4))))
    problem.solve(solver=SplitSolve(), max_iter=200)
    assert problem.status == "optimal"
    assert x.value == pytest.approx(1, abs=1e-3)


def in_money(name, money):
    """Return a model, and the map from its value to that with `money = 1`."""
    rng = np.random.default_rng(0)
    A, U, c = rng.standard_normal((18, 6)), rng.random((3, 6)) + 0.05, rng.uniform(0.5, 2, 6)
    b, w, t = A @ c + 0.3 * rng.standard_normal(18), cp.Variable(6), cp.Variable(6)
    budget = [U @ w <= money]
    match name:
        case "square":
            value, limits = cp.max(cp.square(A @ w - money * b)), []
            return cp.Problem(cp.Minimize(value), limits), lambda v: v / money**2
        case "inverse":
            return cp.Problem(cp.Minimize(c @ cp.inv_pos(w)), budget), lambda v: v * money
        case "power":
            limits = [cp.PowCone3D(w, np.ones(6), t, 0.3), *budget]
            return cp.Problem(cp.Maximize(cp.sum(t)), limits), lambda v: v / money**0.3
        case "utility":
            shift = c.sum() * np.log(money)
            return cp.Problem(cp.Maximize(c @ cp.log(w)), budget), lambda v: v - shift
        case "design":
            weights = cp.Variable(18, nonneg=True)
            value = cp.matrix_frac(c, A.T @ cp.diag(weights) @ A)
            return cp.Problem(cp.Minimize(value), [cp.sum(weights) == money]), lambda v: v * money


@pytest.mark.parametrize("name", ["square", "inverse", "power", "utility", "design"])
def test_the_unit_of_money_changes_neither_the_answer_nor_the_work(name):
    expected = optimum(in_money(name, 1.0)[0])
    for money in (1e-6, 1e-2, 1e3, 1e6):
        problem, back = in_money(name, money)
        problem.solve(solver=SplitSolve(), max_iter=60)
        assert problem.status == "optimal"
        assert back(problem.value) == pytest.approx(expected, rel=1e-4)


DISC = [[0, 0], [-1, 0], [0, -1]]


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("far", [1e6, 1e15])
def test_far_bounds_are_idle(far, polish):
    A, b = [*DISC, [1, -2], *DISC], [1, 0, 0, far, far, 0, 0]
    listed = [cones.SecondOrder(3), cones.Nonnegative(1), cones.SecondOrder(3)]
    result = ss.solve_conic(None, [3, 4], A, b, listed, lb=-far, ub=far, polish=polish, max_iter=99)
    assert result.status == "solved"
    np.testing.assert_allclose(result.x, [-0.6, -0.8], atol=1e-5)


def test_a_far_bound_that_an_update_brings_near():
    listed = [cones.SecondOrder(3), cones.Nonnegative(1)]
    kept = ss.Conic(None, [3, 4], [*DISC, [-1, 0]], [1, 0, 0, 1e15], listed)
    for limit, expected in [(1e15, [-0.6, -0.8]), (0, [0, -1]), (1e12, [-0.6, -0.8])]:
        kept.update(b=[1, 0, 0, limit])
        np.testing.assert_allclose(kept.solve().x, expected, atol=1e-5)


def test_a_far_bound_that_is_active():
    A = np.c_[DISC, np.zeros(3)]
    result = ss.solve_conic(None, [3, 4, -1e-9], A, [1, 0, 0], [cones.SecondOrder(3)], ub=1e12)
    assert result.status == "solved"
    assert result.objective == pytest.approx(-1005, rel=1e-5)


@pytest.mark.parametrize(("radius", "status"), [(1.1, "solved"), (0.9, "primal_infeasible")])
def test_a_distant_origin(radius, status):
    # The disc around (1e6, 1e6), and the half-plane that begins 1 from its centre.
    A, b = [*DISC, [-1, 0]], [radius, -1e6, -1e6, -1e6 - 1]
    listed = [cones.SecondOrder(3), cones.Nonnegative(1)]
    result = ss.solve_conic(None, [0, 1], A, b, listed, constant=-1e6)
    assert result.status == status
    if status == "solved":
        np.testing.assert_allclose(result.x - 1e6, [1, -np.sqrt(0.21)], atol=1e-3)


@pytest.mark.parametrize(("level", "status"), [(0.5e12, "infeasible"), (2e12, "optimal")])
def test_a_true_proof_in_an_unbalanced_cone(level, status):
    problem = cp.Problem(cp.Minimize(x), [cp.square(x) <= level, x >= 1e6])
    problem.solve(solver=SplitSolve(), max_iter=500)
    assert problem.status == status


def test_crossed_bounds_are_infeasible_until_an_update_uncrosses_them():
    kept = ss.Conic(None, [3, 4], DISC, [1, 0, 0], [cones.SecondOrder(3)], lb=[0, 1e-9], ub=0)
    assert kept.solve().status == "primal_infeasible"
    kept.update(lb=[0, -1])
    np.testing.assert_allclose(kept.solve().x, [0, -1], atol=1e-5)


@pytest.mark.parametrize(("radius", "status"), [(6, "solved"), (4, "primal_infeasible")])
def test_no_variables(radius, status):
    result = ss.solve_conic(None, [], np.zeros((3, 0)), [radius, 3, 4], [cones.SecondOrder(3)])
    assert result.status == status


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize(("polish", "fewest"), [(True, 90), (False, 15)])
def test_a_slight_slope_along_nearly_dependent_columns_is_not_taken_for_none(polish, fewest):
    solved = 0
    for seed in range(200, 300):
        rng = np.random.default_rng(seed)
        difference = 10 ** rng.uniform(-6, -5)
        A, point = rng.normal(size=(7, 4)), rng.normal(size=4)
        A[:, 1] = A[:, 0] + difference * A[:, 1]
        point[:2] += np.array([1, -1]) / difference
        margin, active = 0.2 + rng.random(7), np.arange(7) < 3
        q, b = -A.T @ (margin * active), A @ point + margin * ~active
        # An idle ball holds the last two slacks.
        A, b = np.vstack([A, np.zeros(4), A[-2:]]), np.r_[b, 10, b[-2:]]
        kinds = [cones.Nonnegative(7), cones.SecondOrder(3)]
        result = ss.solve_conic(None, q, A, b, kinds, max_iter=1000, polish=polish)
        assert result.status in ("solved", "iteration_limit")
        if result.status == "solved":
            solved += 1
            assert result.objective == pytest.approx(q @ point, rel=1e-3, abs=1e-3)
    assert solved >= fewest
