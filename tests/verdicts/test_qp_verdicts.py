"""QPs whose units, origin or idle bounds could fool a verdict or stall a run."""

from dataclasses import replace

import numpy as np
import pytest
import restatements as family
import scipy.sparse as sp

import splitsolve as ss

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")


def planted(rng, n=8, m=20, rank=8):
    """Return `P, q, A, u` and the solution, at which a quarter of the rows are active."""
    root, A, x = rng.normal(size=(rank, n)), rng.normal(size=(m, n)), rng.normal(size=n)
    margin, active = 0.2 + rng.random(m), np.arange(m) < m // 4
    P = root.T @ root
    return P, -P @ x - A.T @ (margin * active), A, A @ x + margin * ~active, x


@pytest.mark.parametrize(("n", "growth"), [(8, 20.0), (30, 2.0), (12, 5.0)])
def test_a_chain_of_growth_is_neither_infeasible_nor_unbounded(n, growth):
    D, first = np.eye(n) - growth * np.eye(n, k=-1), np.eye(n)[0]
    for result in [
        ss.solve_qp(np.eye(n), np.zeros(n), D, first),
        ss.solve_qp(None, np.ones(n), D, first),
        ss.solve_qp(None, -np.ones(n), D, None, first, lb=0),
    ]:
        assert result.status == "solved"
        np.testing.assert_allclose(result.x, growth ** np.arange(n), rtol=1e-4)


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("origin", [[1e3] * 8, [1e6] * 8, [1e7] + [0] * 7])
def test_a_moved_origin_leaves_the_answer_as_accurate(origin, polish):
    for seed in range(20):
        P, q, A, u, x = planted(np.random.default_rng(seed))
        result = ss.solve_qp(P, q - P @ origin, A, None, u + A @ origin, polish=polish)
        assert result.status == "solved"
        np.testing.assert_allclose(result.x - origin, x, atol=1e-3)


def test_tracking_far_from_the_origin_gives_the_same_move():
    def first_move(origin, speed, horizon=30, **settings):
        dynamics, push = np.array([[1, 0.05], [0, 1]]), np.array([[0], [0.05]])
        states = sp.kron(sp.eye(horizon, k=-1), dynamics) - sp.eye(2 * horizon)
        steps = sp.hstack([states, sp.kron(sp.eye(horizon), push)])
        start = np.r_[-dynamics @ [origin, speed], np.zeros(2 * horizon - 2)]
        weights = np.r_[np.tile([10.0, 1], horizon), np.full(horizon, 0.5)]
        q = np.zeros(3 * horizon)
        q[: 2 * horizon : 2] = -10 * (origin + np.sin(np.arange(horizon) / 5))
        limit = np.r_[np.tile([np.inf, 1.5], horizon), np.full(horizon, 3.0)]
        result = ss.solve_qp(
            sp.diags(weights), q, steps, start, start, lb=-limit, ub=limit, **settings
        )
        return result.x[2 * horizon]

    for speed in np.linspace(-1.4, 1.4, 15):
        assert first_move(1e4, speed) == pytest.approx(first_move(0, speed, tol=1e-11), abs=1e-5)


@pytest.mark.parametrize("far", [1e9, 1e13, 1e18])
def test_far_rows_change_nothing_even_as_a_majority(far):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        P, q, A, u, x = planted(rng)
        A, u = np.vstack([A, rng.normal(size=(100, 8))]), np.r_[u, np.full(100, far)]
        np.testing.assert_allclose(ss.solve_qp(P, q, A, None, u, lb=-far).x, x, atol=1e-4)


@pytest.mark.parametrize("P", [None, np.diag([0, 1e-14])], ids=["a ray", "a minimum beyond"])
def test_a_far_bound_that_matters_is_kept(P):
    problem = ss.QP(P, [-1, -1], [[1, 0], [1, 1]], None, [1, 1e10], lb=0)
    for limit in (1e10, 2e10, 5.0, 1e12):
        problem.update(u=[1, limit])
        result = problem.solve()
        assert result.status == "solved"
        assert result.x.sum() == pytest.approx(limit, rel=1e-5)


def test_curvature_at_rounding_level_does_not_set_the_scaling():
    result = ss.solve_qp(np.diag([1, 1e-20]), [0.5, 1], lb=-1, ub=1)
    np.testing.assert_allclose(result.x, [-0.5, -1], atol=1e-5)


def test_a_slight_slope_along_a_flat_direction_is_followed():
    result = ss.solve_qp(np.ones((2, 2)), [-1, -1 - 5e-7], lb=-1e5, ub=[np.inf, 1e5])
    np.testing.assert_allclose(result.x, [-1e5, 1e5], rtol=1e-3)


@pytest.mark.parametrize("size", [1e-5, 1, 1e4])
def test_a_ray_in_the_null_space_of_the_hessian_is_proved_entry_by_entry(size):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        root, A, ray = rng.normal(size=10), rng.normal(size=(12, 10)), rng.normal(size=10)
        ray -= root * (root @ ray) / (root @ root)
        A *= -np.sign(A @ ray)[:, None]
        P, q = np.outer(root, root), rng.normal(size=10)
        q *= -np.sign(q @ ray)
        u = size * (A @ rng.normal(size=10) + 1)
        result = ss.solve_qp(P, q, A, None, u, max_iter=2000)
        assert result.status == "dual_infeasible", seed
        d = result.certificate
        assert q @ d < 0
        assert (A @ d <= 1e-6 * abs(A) @ abs(d)).all()
        assert (abs(P @ d) <= 1e-6 * abs(P) @ abs(d)).all()


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("rank", [3, 30])
def test_a_certified_gap_bounds_the_error(rank, tol):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        root, free = rng.normal(size=(rank, 10)), rng.normal(size=10)
        x, P = np.clip(free, -1, 1), root.T @ root
        q = -P @ x - (free - x)
        # A singular Hessian needs the whole box to absorb the residual.
        ub = np.where((free > 1) | (rank < 10), 1, np.inf)
        result = ss.solve_qp(P, q, lb=-1, ub=ub, tol=tol)
        assert result.certified or rank < 10
        if result.certified:
            assert result.objective - (x @ P @ x / 2 + q @ x) <= result.gap + 1e-12


def test_a_gap_at_a_point_outside_the_constraints_is_not_certified():
    P, q, A, u, _ = planted(np.random.default_rng(0))
    result = ss.solve_qp(P, q, A[:5], u[:5], u[:5], tol=1e-2, textbook=True)
    assert result.status == "solved"
    assert abs(A[:5] @ result.x - u[:5]).max() > 1e-9
    assert not result.certified


def collinear(rng, rank, density):
    """Return `P, q, A, u` and the minimum, which lies far along two nearly equal columns."""
    difference = 10 ** rng.uniform(-6, -5)
    A = rng.normal(size=(14, 5)) * (rng.random((14, 5)) < density)
    root, x = rng.normal(size=(rank, 5)), rng.normal(size=5)
    for matrix in (A, root):
        matrix[:, 1] = matrix[:, 0] + difference * matrix[:, 1]
    x[:2] += np.array([1, -1]) / difference
    margin, active = 0.2 + rng.random(14), np.arange(14) < 6
    q = -root.T @ (root @ x) - A.T @ (margin * active)

    def objective(point):
        return np.sum((root @ point) ** 2) / 2 + q @ point

    return (root.T @ root, q, A, None, A @ x + margin * ~active), objective, objective(x)


@pytest.mark.parametrize(("rank", "density"), [(0, 1.0), (0, 0.3), (3, 1.0)])
def test_a_slight_slope_along_nearly_dependent_columns_is_followed(rank, density):
    stalls = 0
    for seed in range(300):
        data, objective, least = collinear(np.random.default_rng(seed), rank, density)
        result = ss.solve_qp(*data, max_iter=2000)
        if result.status == "iteration_limit":
            stalls += 1
        else:
            assert result.status == "solved", seed
            assert objective(result.x) == pytest.approx(least, rel=1e-3, abs=1e-3), seed
    assert stalls <= 9


def test_a_linearized_run_does_not_take_that_slope_for_none():
    for seed in range(150):
        data, objective, least = collinear(np.random.default_rng(seed), 0, 1.0)
        result = ss.solve_qp(*data, linear_solver="linearized", max_iter=2000)
        if result.status != "iteration_limit":
            assert objective(result.x) == pytest.approx(least, rel=1e-3, abs=1e-3), seed


def test_a_linearized_run_sees_a_gentle_slope_that_leads_away_from_a_bound():
    P, q, A, u, _ = planted(np.random.default_rng(0))
    # Two more variables are equal, and gain 1000 on their way to a distant bound.
    A, l, u = sp.block_diag([A, [[1, -1]]]), np.r_[u - np.inf, 0], np.r_[u, 0]
    box = {"lb": np.r_[np.full(8, -np.inf), 0, 0], "ub": np.r_[np.full(9, np.inf), 1e9]}
    data = np.pad(P, (0, 2)), np.r_[q, -1e-6, 0], A, l, u
    result = ss.solve_qp(*data, **box, linear_solver="linearized", max_iter=5000)
    assert result.status == "iteration_limit" or result.x[-1] == pytest.approx(1e9, rel=1e-3)


@pytest.mark.parametrize("moved", [1, 30], ids=["one variable", "all"])
def test_drift_along_a_face_of_solutions_excuses_no_more_rounding_than_the_origin(moved):
    stalls = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        P, q, A, u, x = planted(rng, n=30, m=32, rank=1)
        origin = 1e6 * rng.random(30) * (np.arange(30) < moved)
        constant = origin @ P @ origin / 2 - q @ origin
        result = ss.solve_qp(
            P, q - P @ origin, A, None, u + A @ origin, constant=constant, max_iter=2000
        )
        stalls += result.status == "iteration_limit"
        if result.status != "iteration_limit":
            found = result.x - origin
            error = found @ P @ found / 2 + q @ found - (x @ P @ x / 2 + q @ x)
            rounding = 1e-15 * origin @ abs(P) @ origin
            assert abs(error) <= 1e-3 * (1 + abs(q @ x) + x @ P @ x) + rounding, seed
    assert stalls <= 3


@pytest.mark.parametrize("unit", [1e-6, 1.0])
def test_a_distant_bound_ends_a_gentle_slope_in_the_null_space_of_the_hessian(unit):
    root = np.array([0.5228985, 0.52289883, 0.04366565])
    for slope in np.linspace(2e-7, 2e-6, 10):
        q, row = 0.175 * root + [0, slope, 0], [0, -unit, 0]
        result = ss.solve_qp(np.outer(root, root), q, [row], None, [8e5 * unit], max_iter=2000)
        assert result.status == "solved"
        assert result.objective == pytest.approx(-(0.175**2) / 2 - 8e5 * slope, abs=2e-3)


@pytest.mark.parametrize(
    ("loss", "restate"), [("hinge", family.add_a_constant), ("squared", family.rescale_a_variable)]
)
def test_a_distant_origin_combines_with_other_restatements(loss, restate):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        p = family.planted(loss, 2, rng)
        least = p.objective(family.by_solve_qp(p, tol=1e-9)[1])
        shift = np.r_[1e7 * rng.random(4), 0]
        restated, back = restate(p, shift, rng)
        shift = shift / back(np.ones(5))
        A, b, C, d = restated.A, restated.b, restated.C, restated.d
        status, x = family.by_solve_qp(
            replace(restated, b=b + A @ shift, centre=shift, d=d + C @ shift)
        )
        assert status == "solved", seed
        assert p.objective(back(x - shift)) == pytest.approx(least, rel=1e-4), seed


def test_a_gentle_ray_beside_steep_costs_is_never_a_solution():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        P, q, A, u, x = planted(rng)
        ray = np.minimum(A @ x - u, 0).round(9)
        result = ss.solve_qp(
            1e7 * np.pad(P, (0, 1)), np.r_[1e7 * q, -1], np.c_[A, ray], None, u, max_iter=1000
        )
        assert result.status in ("dual_infeasible", "iteration_limit"), seed
