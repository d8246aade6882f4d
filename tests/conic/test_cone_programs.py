"""solve_conic, against planted solutions and the conditions of optimality."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from cone_problems import EVERY_CONE, Problem, assert_inside, max_cut, pack, planted, unpack

import splitsolve as ss
from splitsolve import cones

both_methods = pytest.mark.parametrize("polish", [True, False])


@both_methods
@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_planted_solutions(seed, quadratic, polish):
    problem = planted(seed, quadratic=quadratic)
    problem.assert_solved(ss.solve_conic(*problem, polish=polish))


@pytest.mark.parametrize("cone", EVERY_CONE[:1] + EVERY_CONE[2:5] + EVERY_CONE[6:7], ids=str)
def test_the_interior_point_method_on_each_cone(cone):
    # A fixed, far too large penalty leaves all of the work to the polish.
    problem = planted(1, [cone] * 6, variables=3 * cone.size)
    result = ss.solve_conic(*problem, tol=1e-8, rho=1e6, adaptive_rho=False, accelerate=False)
    problem.assert_solved(result, 1e-8)
    assert result.finished_by == "interior_point"
    assert result.iterations < 100


@pytest.mark.parametrize("rank", [0, 1, 5, 20, 39, 40])
@pytest.mark.parametrize("spectrum", ["spread", "repeated", "graded"])
def test_nearest_semidefinite_matrix(rank, spectrum):
    rng = np.random.default_rng(rank)
    sizes = {"spread": rng.uniform(0.1, 1, 40), "repeated": np.ones(40)}
    values = sizes.get(spectrum, np.logspace(0, -14, 40)) * np.where(np.arange(40) < rank, 1, -1)
    V = np.linalg.qr(rng.standard_normal((40, 40)))[0]
    eye, target = sp.eye(820), pack(V * values @ V.T)
    result = ss.solve_conic(eye, -target, -eye, 0 * target, cones.PSD(40), tol=1e-10, polish=False)
    np.testing.assert_allclose(unpack(result.x), V * np.maximum(values, 0) @ V.T, atol=1e-8)


@both_methods
@pytest.mark.parametrize(("cost", "length"), [(1e-8, 1), (1e8, 1), (1, 1e-7), (1e-5, 1e6)])
def test_the_verdict_does_not_depend_on_units(cost, length, polish):
    problem = planted(3)
    columns = 10.0 ** np.random.default_rng(0).uniform(-3, 3, len(problem.q))
    data = (cost * problem.q * columns, problem.A * columns, length * problem.b)
    result = ss.solve_conic(None, *data, problem.cones, polish=polish)
    assert result.status == "solved"
    assert result.objective == pytest.approx(cost * length * problem.objective, rel=1e-4)


def test_a_tiny_residual_with_a_huge_price_is_not_solved():
    # Maximise x with exp(x) <= z <= 1e-7. Missing the bound by 1e-4 would gain 7.
    A = [[-1, 0], [0, 0], [0, -1], [0, 1]]
    listed = [cones.Exponential(), cones.Nonnegative(1)]
    problem, optimum = ss.Conic(None, [-1, 0], A, [0, 1, 0, 1e-7], listed, tol=1e-4), -np.log(1e-7)
    alone = problem.solve(polish=False, max_iter=5000, warn=False)
    assert alone.status != "solved" or alone.objective == pytest.approx(optimum, rel=2e-3)
    problem.forget()
    assert problem.solve().objective == pytest.approx(optimum, rel=2e-3)


@both_methods
def test_chordal_decomposition_completes_the_multiplier(polish):
    problem = max_cut(120)
    result = ss.solve_conic(*problem, polish=polish)
    assert "Chordal decomposition" in result.splitting
    problem.assert_solved(result)


def test_chordal_decomposition_with_an_entry_that_every_variable_shares():
    problem = max_cut(100)
    A = problem.A.tolil()
    A[-1, :] = -1
    problem = replace(problem, A=A.tocsc(), q=np.r_[np.full(99, 2.0), 1])
    result = ss.solve_conic(*problem)
    assert "Chordal decomposition" in result.splitting
    problem.assert_solved(result)


def infeasible(problem):
    """Add a row that says the opposite of what a point of the dual cone proves."""
    y = ss.solve_conic(*problem).y
    A = sp.vstack([sp.csr_matrix(problem.A), sp.csr_matrix(-(problem.A.T @ y))])
    b = np.r_[problem.b, -problem.b @ y - 1]
    return Problem(problem.P, problem.q, A, b, [*problem.cones, cones.Nonnegative(1)])


@both_methods
@pytest.mark.parametrize("problem", [planted(0), planted(1, quadratic=True), max_cut(60)])
def test_infeasible(problem, polish):
    problem = infeasible(problem)
    result = ss.solve_conic(*problem, polish=polish)
    assert (result.status, result.objective) == ("primal_infeasible", np.inf)
    assert np.isnan(result.x).all()
    y = result.certificate
    assert np.abs(problem.A.T @ y).max() <= -1e-6 * (problem.b @ y)
    assert_inside(problem.cones, y, dual=True)


@both_methods
@pytest.mark.parametrize("quadratic", [False, True])
def test_unbounded(quadratic, polish):
    # A new variable, which is free of P, pushes the slack into the cones at a profit.
    problem = planted(2, quadratic=quadratic)
    A, q = np.c_[problem.A, -ss.solve_conic(*problem).s], np.r_[problem.q, -1]
    P = np.pad(problem.P, (0, 1)) if quadratic else np.zeros((len(q),) * 2)
    result = ss.solve_conic(P, q, A, problem.b, problem.cones, polish=polish)
    assert (result.status, result.objective) == ("dual_infeasible", -np.inf)
    assert q @ result.certificate < 0
    assert np.abs(P @ result.certificate).max() < 1e-6


def test_infeasible_wins_over_unbounded():
    A = [[0, 0], [-1, 0], [0, 0]]
    result = ss.solve_conic(None, [0, -1], A, [1, 0, 2], [cones.SecondOrder(3)])
    assert result.status == "primal_infeasible"


def test_linear_cones_take_the_path_of_qps():
    problem = planted(0, [cones.Nonnegative(20), cones.Zero(3), cones.PSD(1)], 10, quadratic=True)
    result = ss.solve_conic(*problem)
    problem.assert_solved(result)
    assert "clips to the bounds" in result.splitting


@both_methods
def test_bounds_a_constant_and_a_row_that_is_switched_off(polish):
    A, b = [[0, 0], [-1, 0], [0, -1], [1, 1]], [1, 0, 0, 1e30]
    listed = [cones.SecondOrder(3), cones.Nonnegative(1)]
    result = ss.solve_conic(
        None, [1, 1], A, b, listed, lb=[-0.6, -np.inf], constant=5, polish=polish
    )
    np.testing.assert_allclose(result.x, [-0.6, -0.8], atol=1e-5)
    np.testing.assert_allclose(result.y_bounds, [-0.25, 0], atol=1e-4)
    assert result.objective == pytest.approx(3.6, abs=1e-5)
    assert result.y[3] == 0


@pytest.mark.parametrize("problem", [planted(4), max_cut(60)])
def test_warm_starts(problem):
    cold = ss.solve_conic(*problem, polish=False)
    for start in (cold, (cold.x, cold.y)):
        warm = ss.solve_conic(*problem, polish=False, warm_start=start)
        problem.assert_solved(warm)
        assert warm.iterations <= cold.iterations / 5


@pytest.mark.parametrize("problem", [planted(5, quadratic=True), max_cut(60)])
def test_new_vectors_keep_the_factorisation(problem):
    kept = ss.Conic(*problem, polish=False)
    cold = kept.solve()
    moved = replace(problem, q=problem.q * 1.001, b=problem.b * 0.998, objective=None)
    kept.update(q=moved.q, b=moved.b)
    warm = kept.solve(adaptive_rho=False)
    moved.assert_solved(warm)
    assert warm.profile["factorizations"] == 0
    assert warm.iterations < cold.iterations


@pytest.mark.parametrize("listed", [EVERY_CONE, [cones.Nonnegative(60), cones.Zero(3)]])
def test_updates_of_matrices_and_pickling(listed):
    first, second = (planted(seed, listed, quadratic=True) for seed in (6, 7))
    kept = ss.Conic(sp.eye(30), first.q, sp.csc_matrix(np.triu(first.A)), first.b, listed)
    kept.solve()
    kept.update(P=second.P, q=second.q, A=second.A, b=second.b)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        kept.update(q=first.q, P=-second.P)
    second.assert_solved(kept.solve())
    second.assert_solved(pickle.loads(pickle.dumps(kept)).solve())


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("problem", [planted(6, EVERY_CONE, quadratic=True), max_cut(60)])
def test_new_matrix_values_keep_the_scaling_and_the_analysis(problem, polish):
    rng, A = np.random.default_rng(0), sp.csc_matrix(problem.A)
    kept = ss.Conic(*replace(problem, A=A), polish=polish)
    assert kept.solve().profile["scaling"] > 0
    for spread in (0.01, 0.3):
        # Scaling columns keeps the problem feasible, and moves its answer.
        moved = replace(
            problem, A=A @ sp.diags(1 + spread * rng.random(A.shape[1])), objective=None
        )
        kept.update(A=moved.A)
        result = kept.solve()
        moved.assert_solved(result)
        assert result.profile["scaling"] == 0


def test_a_new_coefficient_outside_the_cliques():
    problem = max_cut(60)
    kept = ss.Conic(*problem)
    kept.solve()
    A = sp.lil_matrix(problem.A)
    A[30, 0] = 0.2
    kept.update(A=A)
    replace(problem, A=A.tocsc()).assert_solved(kept.solve())


def test_a_new_entry_outside_the_cliques():
    problem = max_cut(60)
    kept = ss.Conic(*problem)
    kept.solve()
    problem.b[30] = 0.7
    kept.update(b=problem.b)
    problem.assert_solved(kept.solve())


def test_limits_return_the_best_point():
    problem = max_cut(60)
    with pytest.warns(ss.ConvergenceWarning):
        result = ss.solve_conic(*problem, max_iter=7)
    assert (result.status, result.iterations) == ("iteration_limit", 7)
    assert_inside(problem.cones, result.y, dual=True)
    assert ss.Conic(*problem).solve(time_limit=0, warn=False).status == "time_limit"
    assert ss.solve_conic(*problem, callback=lambda _: True).status == "interrupted"


def test_threads_do_not_change_the_answer():
    problem = planted(8, [cones.PSD(12)] * 40, variables=20)
    one, many = (ss.solve_conic(*problem, threads=count, polish=False) for count in (1, 4))
    problem.assert_solved(many)
    np.testing.assert_allclose(one.x, many.x, atol=1e-9)


def test_textbook_mode_is_the_three_updates():
    P, q, A, b = np.eye(2), np.array([1.0, -2]), np.array([[0.0, 1], [1, 0], [1, 1]]), np.ones(3)
    s, u, expected, seen = np.zeros(3), np.zeros(3), [], []
    for _ in range(6):
        x = np.linalg.solve(P + A.T @ A, A.T @ (b - s - u) - q)
        s = ss.functions.SecondOrderCone().prox(b - A @ x - u, 1.0)
        u += A @ x + s - b
        expected.append(x)
    settings = {"textbook": True, "rho": 1.0, "callback": lambda at: seen.append(at.x)}
    ss.solve_conic(P, q, A, b, [cones.SecondOrder(3)], **settings)
    np.testing.assert_allclose(seen[:6], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cones": [cones.SecondOrder(2)]}, "cones take 2 rows, but A has 3"),
        ({"b": [1, np.nan, 0]}, r"b\[1\] is NaN"),
        ({"b": [1, 0]}, "b has 2 entries but needs 3"),
        ({"q": [1, np.inf]}, r"q\[1\] is inf"),
        ({"P": -np.eye(2)}, "not positive semidefinite"),
        ({"lb": [0, 0, 0]}, "lb has 3 entries"),
        ({"warm_start": [1.0]}, "warm_start x has 1 entries"),
    ],
)
def test_bad_data(change, message):
    data = {"P": None, "q": [1, 1], "A": np.ones((3, 2)), "b": [1, 0, 0]}
    with pytest.raises(ValueError, match=message):
        ss.solve_conic(**{**data, "cones": [cones.SecondOrder(3)], **change})


def test_bad_cones():
    for build in (lambda: cones.Power(1), lambda: cones.PSD(-1), lambda: cones.Zero(1.5)):
        with pytest.raises(ValueError, match="must be"):
            build()
    with pytest.raises(TypeError, match=r"cones\[0\] must be a cone"):
        ss.solve_conic(None, [1], [[1]], [1], {"l": 1})
