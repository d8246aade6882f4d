"""What the suites of CVXPY and OSQP leave untested in the adapters."""

from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import osqp as original
import pytest
import scipy.sparse as sp

from peer import optimum
from splitsolve import osqp
from splitsolve.cvxpy import SplitSolve


@pytest.mark.parametrize("curved", [False, True])
def test_cvxpy_reuses_the_factorisation_for_new_parameters(curved):
    x, target = cp.Variable(3, bounds=[-1, 2]), cp.Parameter(3, value=[3.0, 0.5, -1])
    limit = cp.norm(x) <= 2 if curved else cp.sum(x) <= 1
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x) / 2 - target @ x), [limit])
    problem.solve(solver=SplitSolve())
    target.value = [3.01, 0.5, -1.01]
    problem.solve(solver=SplitSolve())
    stats, found = problem.solver_stats, x.value
    assert stats.solver_name == "SPLITSOLVE"
    assert stats.extra_stats.profile["factorizations"] == 0
    assert stats.num_iters == stats.extra_stats.iterations > 0
    optimum(problem)
    np.testing.assert_allclose(found, x.value, atol=1e-4)


def test_cvxpy_statuses_and_options():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Maximize(x[0]), [cp.exp(x[1]) <= x[0], x <= np.inf])
    assert problem.solve(solver=SplitSolve()) == np.inf
    assert problem.status == "unbounded"
    assert problem.solver_stats.extra_stats.certificate is not None
    problem = cp.Problem(cp.Minimize(cp.log_sum_exp(x) + cp.norm(x - 1)))
    with pytest.warns(UserWarning, match="inaccurate"):
        problem.solve(solver=SplitSolve(), max_iter=2)
    assert problem.status == "user_limit"
    with pytest.raises(TypeError, match="unknown setting 'nonsense'"):
        problem.solve(solver=SplitSolve(), nonsense=1)


def data():
    P, A = sp.csc_matrix([[4.0, 1], [1, 2]]), sp.csc_matrix([[1.0, 1], [1, 0], [0, 1]])
    return P, np.array([1.0, 1]), A, np.array([1.0, 0, 0]), np.array([1, 0.7, 0.7])


def test_osqp_program_gives_the_same_answers():
    def program(module):
        solver = module.OSQP()
        solver.setup(*data(), verbose=False, polishing=True, eps_abs=1e-6, eps_rel=0)
        yield solver.solve(raise_error=True)
        solver.update(Px=np.array([5.0]), Px_idx=np.array([2]), Ax=np.array([1.2, 1.5, 1.1, 0.8]))
        yield solver.solve(raise_error=True)
        solver.update(q=np.array([2.0, -3]), u=np.array([1, 0.9, np.inf]))
        solver.warm_start(x=np.zeros(2))
        yield solver.solve(raise_error=True)

    for ours, theirs in zip(program(osqp), program(original), strict=True):
        assert vars(ours).keys() == vars(theirs).keys()
        assert vars(ours.info).keys() >= {name for name in vars(theirs.info) if name[0] != "_"}
        assert (ours.info.status, ours.info.status_polish) == ("solved", 1)
        np.testing.assert_allclose(np.r_[ours.x, ours.y], np.r_[theirs.x, theirs.y], atol=1e-5)


def test_osqp_names_are_the_same():
    for name in ("SolverStatus", "SolverError"):
        assert getattr(osqp, name).__members__ == getattr(original, name).__members__
    ours, theirs = osqp.OSQP(), original.OSQP()
    theirs.setup(*data())
    names = [name for name in dir(theirs.settings) if name[0] != "_"]
    assert vars(ours.settings) == {name: float(getattr(theirs.settings, name)) for name in names}


def test_osqp_limits_and_refusals():
    solver = osqp.OSQP()
    with pytest.raises(osqp.OSQPException, match="call setup first"):
        solver.solve()
    solver.setup(*data(), verbose=False, max_iter=1, eps_abs=1e-9)
    assert solver.solve().info.status == "maximum iterations reached"
    with pytest.raises(osqp.OSQPException) as raised:
        solver.solve(raise_error=True)
    assert raised.value == osqp.SolverStatus.OSQP_MAX_ITER_REACHED
    with pytest.raises(ValueError, match="Ax_idx must hold whole numbers from 0 to 3"):
        solver.update(Ax=[1.0], Ax_idx=[4])
    solver.update(Px=[-1.0], Px_idx=[0])
    assert solver.solve().info.status == "problem non convex"
    for refused in (solver.codegen, solver.adjoint_derivative_compute):
        with pytest.raises(NotImplementedError, match="use OSQP itself"):
            refused("folder")


def test_osqp_certificates():
    solver, q = osqp.OSQP(), np.array([2.0, -1])
    solver.setup(None, q, sp.eye(2), np.zeros(2), np.full(2, np.inf), verbose=False)
    result = solver.solve()
    assert (result.info.status, result.info.obj_val) == ("dual infeasible", -1e30)
    assert q @ result.dual_inf_cert < 0 <= result.dual_inf_cert.min()
    P, q, A, l, _ = data()
    u = np.array([1, 0.4, 0.4])
    solver.setup(P, q, A, l, u, verbose=False)
    result = solver.solve()
    y = result.prim_inf_cert
    assert result.info.status == "primal infeasible"
    assert np.abs(A.T @ y).max() < 1e-6 < -np.where(y > 0, u, l) @ y


@pytest.mark.parametrize("seed", range(8))
def test_a_ray_that_leaves_some_cones_at_their_tips(seed):
    # The loss is constant along the null space of A, so its multipliers can run away as well.
    rng = np.random.default_rng(seed)
    A, x = rng.standard_normal((2, 30)), cp.Variable(30)
    loss = cp.pnorm(A @ x - 1, 3) if seed % 2 else cp.sum(cp.logistic(A @ x - 1))
    limits = [cp.sum(cp.exp(x[:20])) <= 25, cp.sum(x) == 1]
    problem = cp.Problem(cp.Minimize(loss + 0.1 * rng.standard_normal(30) @ x), limits)
    problem.solve(solver=SplitSolve(), max_iter=500)
    assert problem.status == "unbounded"


def both_answers(setup, update=None, **settings):
    """The results of OSQP and of the drop-in, each given data of its own by `setup()`."""
    for module in (original, osqp):
        solver, data = module.OSQP(), setup()
        solver.setup(*data, verbose=False, **{"eps_abs": 1e-7, "eps_rel": 1e-7, **settings})
        if update:
            solver.update(**update(*data))
        yield solver.solve(raise_error=True)


@pytest.mark.filterwarnings("ignore:Converting sparse")
@pytest.mark.parametrize("kind", [sp.csc_matrix, sp.csc_array])
@pytest.mark.parametrize("name", ["P", "A"])
def test_osqp_takes_the_values_of_an_unsorted_matrix(name, kind):
    def setup():
        eye, b = sp.identity(2, format="csc"), np.array([1.0, 0])
        P, A = kind([[2.0, 1], [0, 5]]) @ eye, kind([[1.0, 2], [3, 4]]) @ eye
        assert not (P.has_sorted_indices or A.has_sorted_indices)
        return P, np.array([1.0, -3]), A, b, b + np.array([0, 9.0])

    def update(P, q, A, l, u):
        return {"Px": 2 * P.data} if name == "P" else {"Ax": 2 * A.data}

    theirs, ours = both_answers(setup, update)
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-5)


@pytest.mark.parametrize(
    ("P", "values"),
    [
        (([1.0, 0, 1], [0, 0, 1], [0, 1, 3]), [1, 0.3, 2]),
        (([0.0, 0, 0], [0, 0, 1], [0, 1, 3]), [1, 0.3, 2]),
        (([1, -1e-12], [0, 1], [0, 1, 2]), None),
    ],
    ids=["a stored zero", "only stored zeros", "a diagonal of -1e-12"],
)
def test_osqp_solves_what_osqp_solves(P, values):
    def setup():
        A = sp.csc_matrix(([1.0, 0, -1, 2], [0, 1, 0, 1], [0, 2, 4]))
        return sp.csc_matrix(P), np.ones(2), A, -np.ones(2), np.ones(2)

    changes = {"Ax": np.array([1, 0.5, -1, 2])} | ({"Px": np.array(values)} if values else {})
    theirs, ours = both_answers(setup, lambda *_: changes)
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-5)


@pytest.mark.parametrize("eps", [(1e-4, 1e-16), (1e-16, 1e-4), (1e-7, 0), (0, 1e-7), (1e-2, 1e-6)])
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_osqp_tolerances_add_up(eps, size):
    rng = np.random.default_rng(0)
    root, A, q = rng.normal(size=(20, 20)), rng.normal(size=(20, 20)), size * rng.normal(size=20)
    P, u, solver = root @ root.T, np.full(20, size), osqp.OSQP()
    settings = {"eps_abs": eps[0], "eps_rel": eps[1], "verbose": False}
    solver.setup(sp.csc_matrix(P), q, sp.csc_matrix(A), -u, u, **settings)
    found = solver.solve(raise_error=True)
    Ax, terms = A @ found.x, [P @ found.x, q, A.T @ found.y]
    assert (abs(Ax) - u).max() <= eps[0] + eps[1] * abs(Ax).max()
    assert abs(sum(terms)).max() <= eps[0] + eps[1] * np.abs(terms).max()


@pytest.mark.parametrize(("name", "sign"), [("l", -1), ("u", 1)])
def test_osqp_keeps_a_huge_finite_limit(name, sign):
    solver = osqp.OSQP()
    solver.setup(sp.eye(1), [-sign * 1e6], sp.csc_matrix([[1e15]]), [-1e22], [1e22], verbose=False)
    assert solver.solve().x == pytest.approx([sign * 1e6], rel=1e-3)
    solver.update(**{name: np.array([sign * 2e19])})
    found = solver.solve()
    assert found.x == pytest.approx([sign * 2e4], rel=1e-3)
    assert 1e15 * found.y == pytest.approx([sign * (1e6 - 2e4)], rel=1e-3)

    solver.setup(None, [-sign], sp.csc_matrix([[1e15]]), [-3e19], [3e19], verbose=False)
    assert solver.solve().x == pytest.approx([sign * 3e4], rel=1e-3)
    solver.update(**{name: np.array([sign * 1e30])})
    assert solver.solve().info.status == "dual infeasible"


def test_cvxpy_threads_that_share_a_solver_each_get_their_own_choice_of_bounds():
    solver, x = SplitSolve(), cp.Variable(2, bounds=[0, 1])
    plain, kinked = (cp.Problem(cp.Minimize(cost(x))) for cost in (cp.sum, cp.norm1))
    kinked.get_problem_data(solver)
    with ThreadPoolExecutor(1) as other:
        data, *_ = other.submit(plain.get_problem_data, solver).result()
    assert data["lower_bounds"] is not None
    assert not solver.BOUNDED_VARIABLES


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("limit", [2e19, 1e25, 1e40])
def test_cvxpy_keeps_a_large_finite_limit(limit, curved):
    t, other = cp.Variable(), cp.Variable(2)
    rest = [cp.norm(other) <= 1 if curved else cp.abs(other) <= 1, t <= 1e6]
    factor = limit / 2e4
    for row in [factor * t <= limit, factor * t == limit]:
        problem = cp.Problem(cp.Maximize(t), [row, *rest])
        assert problem.solve(solver=SplitSolve()) == pytest.approx(2e4)
        assert factor * abs(row.dual_value) == pytest.approx(1, rel=1e-4)
    above = cp.Problem(cp.Minimize(t), [factor * t >= limit, *rest])
    assert above.solve(solver=SplitSolve()) == pytest.approx(2e4)


def test_cvxpy_keeps_a_large_bound_on_a_variable():
    x = cp.Variable(2, bounds=[np.array([-3e19, 0]), np.array([np.inf, 2e19])])
    assert cp.Problem(cp.Maximize(x[1] - x[0])).solve(solver=SplitSolve()) == pytest.approx(5e19)


@pytest.mark.parametrize("far", [1e20, 1e30, np.inf])
@pytest.mark.parametrize("curved", [False, True])
def test_cvxpy_is_not_troubled_by_a_large_idle_limit(far, curved):
    x = cp.Variable(2, bounds=[-far, far])
    near = cp.norm(x) <= 1 if curved else cp.norm1(x) <= 1
    problem = cp.Problem(cp.Maximize(3 * x[0] + 4 * x[1]), [near, x[0] - x[1] <= far])
    assert problem.solve(solver=SplitSolve()) == pytest.approx(5 if curved else 4, rel=1e-5)


@pytest.mark.parametrize("cost", [cp.sum, cp.norm])
def test_cvxpy_calls_crossed_bounds_infeasible(cost):
    lower = cp.Parameter(value=0.5)
    problem = cp.Problem(cp.Minimize(cost(cp.Variable(2, bounds=[lower, 1]))))
    for lower.value, status in [(2.0, "infeasible"), (0.5, "optimal"), (3.0, "infeasible")]:
        problem.solve(solver=SplitSolve())
        assert problem.status == status


@pytest.mark.parametrize(("limit", "status"), [(1, "optimal"), (-1, "infeasible")])
def test_cvxpy_gives_a_verdict_with_no_variables(limit, status):
    problem = cp.Problem(cp.Minimize(2 + cp.sum(cp.Variable(0))), [cp.Constant(0) <= limit])
    problem.solve(solver=SplitSolve())
    assert (problem.status, problem.value) == (status, 2 if limit > 0 else np.inf)


def test_cvxpy_infers_no_false_bounds_for_its_own_variables():
    x, A = cp.Variable(1), np.array([[1.0], [-1], [1]])
    # The median of 1, 2 and 7 is 2.
    problem = cp.Problem(cp.Minimize(cp.sum(cp.abs(2 * (A @ x) - [1, -2, 7]))))
    assert problem.solve(solver=SplitSolve()) == pytest.approx(6, rel=1e-5)
