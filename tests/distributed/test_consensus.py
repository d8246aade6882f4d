"""Consensus and sharing on threads."""

import pickle
import subprocess
import sys
import time

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from unlike_shards import market, problem, split, table

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn


@pytest.mark.parametrize("count", [1, 8, 200])
@pytest.mark.parametrize("loss", ["squared", "logistic", "huber"])
def test_unlike_shards_take_few_rounds(loss, count):
    fs, lam, violation = problem(loss, count)
    result = ss.consensus(fs, lam * fn.L1())
    assert result.status == "solved"
    assert violation(result.x) < 1e-5
    assert 0 < np.count_nonzero(result.x) < len(result.x)
    assert result.profile["rounds"] <= 40
    assert result.objective == pytest.approx(sum(f(result.x) for f in fs) + lam * fn.L1()(result.x))


@pytest.mark.parametrize("settings", [{"rho": 1e-5}, {"rho": 1e7}, {"adaptive_rho": False}])
def test_a_bad_or_fixed_penalty_reaches_the_same_point(settings):
    fs, lam, violation = problem("squared")
    assert violation(ss.consensus(fs, lam * fn.L1(), tol=1e-8, **settings).x) < 1e-4


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("rho", [None, 1.0])
def test_the_answer_does_not_depend_on_units(unit, rho):
    fs, lam, violation = problem("squared")
    result = ss.consensus([unit * f for f in fs], unit * lam * fn.L1(), rho=rho)
    assert violation(result.x) < 1e-2
    assert_allclose(result.x, ss.consensus(fs, lam * fn.L1()).x, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"rho": 1.0, "tol": 1e-3}])
def test_the_answer_does_not_depend_on_the_threads(settings):
    fs, lam, _ = problem("logistic", rows=6000, columns=30)
    one, two = (ss.consensus(fs, lam * fn.L1(), threads=n, **settings) for n in (1, 2))
    assert_array_equal(one.x, two.x)
    assert one.profile["rounds"] == two.profile["rounds"]


def test_sparse_empty_and_quadratic_blocks_give_least_squares():
    X, y = table("squared")
    (A, a), (B, b), (C, c) = split(X, y, 3)
    fs = [
        fn.LeastSquares(scipy.sparse.csr_array(A), a),
        fn.LeastSquares(X[:0], y[:0]),
        fn.Quadratic(B.T @ B, -B.T @ b),
        fn.SquaredDistance(c).of(C),
    ]
    result = ss.consensus(fs)
    assert_allclose(result.x, np.linalg.lstsq(X, y)[0], rtol=1e-6)
    assert_allclose(result.y.reshape(4, -1)[0], A.T @ (a - A @ result.x))


def test_a_constraint_as_the_regulariser():
    X, y = table("squared")
    result = ss.consensus([fn.LeastSquares(*s) for s in split(X, y, 5)], fn.Nonnegative())
    assert result.x.min() == 0
    assert_allclose(result.x, scipy.optimize.nnls(X, y)[0], atol=1e-6)


def test_blocks_with_kinks_give_the_median():
    points = np.random.default_rng(0).normal(size=(7, 4))
    result = ss.consensus([fn.L1().of(np.eye(4), point) for point in points])
    assert_allclose(result.x, np.median(points, axis=0), atol=1e-5)


def test_an_svm_with_one_class_in_each_block():
    X, y = table("logistic", rows=200, columns=6)
    result = ss.consensus([fn.Hinge(y[y == c]).of(X[y == c]) for c in (-1, 1)], fn.SquaredL2())
    # The dual is a QP on a box.
    gram = (y[:, None] * X) @ (y[:, None] * X).T
    dual = ss.solve_qp(gram, -np.ones(len(y)), lb=np.zeros(len(y)), ub=np.ones(len(y)), tol=1e-9)
    assert result.objective == pytest.approx(-dual.objective, rel=1e-5)


def test_matrices_keep_their_shape():
    images = np.random.default_rng(0).normal(size=(3, 4, 5))
    result = ss.consensus([fn.SquaredDistance(image) for image in images], 1.5 * fn.Nuclear())
    assert_allclose(result.x, fn.Nuclear().prox(images.mean(0), 0.5), atol=1e-5)


@pytest.mark.parametrize("rho", [None, 1.0])
def test_blocks_that_touch_some_variables(rho):
    rng = np.random.default_rng(0)
    variables = [rng.permutation(np.arange(3 * i, 3 * i + 5)) for i in range(6)]
    parts, b = rng.normal(size=(6, 8, 5)), rng.normal(size=(6, 8))
    whole = np.vstack([A @ np.eye(20)[v] for A, v in zip(parts, variables, strict=True)])
    result = ss.consensus(map(fn.LeastSquares, parts, b), variables=variables, rho=rho)
    assert_allclose(result.x, np.linalg.lstsq(whole, b.ravel())[0], atol=1e-5)


def test_textbook_mode_is_the_three_updates():
    shards, rho = split(*table("squared", rows=90, columns=4), 3), 2.0
    z, u = np.zeros(4), np.zeros((3, 4))
    for _ in range(7):
        x = [
            np.linalg.solve(A.T @ A + rho * np.eye(4), A.T @ b + rho * (z - own))
            for (A, b), own in zip(shards, u, strict=True)
        ]
        z = fn.L1().prox(np.mean(x + u, axis=0), 1 / (3 * rho))
        u += x - z
    with pytest.warns(ss.ConvergenceWarning):
        fs = [fn.LeastSquares(*shard) for shard in shards]
        result = ss.consensus(fs, fn.L1(), textbook=True, rho=rho, max_iter=7)
    assert_allclose(result.x, z, rtol=1e-9)


def test_an_exchange_clears_at_the_known_prices():
    fs, x, price = market()
    result = ss.exchange(fs)
    assert_allclose(result.x, x, atol=1e-5)
    assert_allclose(result.y, price, atol=1e-5)
    assert ss.exchange(fs, warm_start=result).iterations <= 3


def test_sharing_dispatches_the_cheapest_first():
    fs = [fn.Linear([cost]) + fn.Box(0, 1) for cost in (3.0, 1.0, 4.0, 2.0)]
    result = ss.sharing(fs, fn.Point(2.5))
    assert_allclose(result.x.ravel(), [0.5, 1, 0, 1], atol=1e-5)
    assert result.y == pytest.approx([-3], abs=1e-5)
    assert ss.sharing(fs, fn.Point(4.5)).status == "primal_infeasible"


def test_a_lasso_split_by_features():
    X, y = table("squared", rows=150)
    maps = np.split(X, [3, 11], axis=1)
    result = ss.sharing([40 * fn.L1()] * 3, fn.SquaredDistance(y), maps=maps)
    assert_allclose(result.x, ss.lasso(X, y, 40, tol=1e-10).x, atol=1e-4)
    assert_allclose(result.z, X @ result.x, atol=1e-3)


def test_verdicts_on_problems_with_no_answer():
    apart = ss.consensus([fn.Box([0, 0], [1, 1]), fn.Box([2, 0], [3, 1])])
    assert apart.status == "primal_infeasible"
    assert np.isnan(apart.x).all()
    assert_allclose(apart.certificate, [-1, 0, 1, 0], atol=1e-6)
    slope = ss.consensus([fn.Linear([1.0, -3.0]), fn.Linear([1.0, 1.0])], fn.Nonnegative())
    assert slope.status == "dual_infeasible"
    assert_allclose(slope.certificate, [0, 1], atol=1e-6)


@pytest.mark.parametrize(
    "empty",
    [fn.Nonnegative().of([[1.0], [-1.0]], [1, 1]), fn.AffineSet([[1.0], [1.0]], [0, 1])],
)
def test_one_function_with_no_domain_makes_the_problem_infeasible(empty):
    near, fit = fn.SquaredDistance([0.0]), fn.LeastSquares([[1.0], [2.0]], [1, 1])
    for solve in (ss.consensus, ss.sharing):
        for fs, g in [([near, empty], near), ([near], empty), ([fit], empty), ([fit, empty], near)]:
            for polish in (True, False):
                assert solve(fs, g, polish=polish).status == "primal_infeasible"


def test_a_block_that_falls_where_its_map_is_blind_is_unbounded():
    fs = [fn.SquaredDistance([3.0]), fn.Linear([0.0, -1.0]) + fn.Nonnegative()]
    result = ss.sharing(fs, fn.SquaredL2(), maps=[np.eye(1), np.array([[1.0, 0.0]])])
    assert result.status == "dual_infeasible"
    assert_allclose(result.certificate, [0, 0, 1], atol=1e-6)


CHAIN = """
import numpy as np, splitsolve as ss
from splitsolve import functions as fn
fs = [fn.SquaredDistance(b) + fn.L2() for b in np.random.default_rng(0).normal(size=(3000, 2))]
result = ss.consensus(fs, variables=[[i, i + 1] for i in range(3000)])
assert result.status == "solved" and result.profile["polish"] > 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_the_polish_of_local_variables_takes_linear_memory():
    assert int(subprocess.check_output([sys.executable, "-c", CHAIN])) < 150_000  # kB


@pytest.mark.parametrize(("cost", "size"), [(1e-5, 1e6), (1e-12, 1.0), (1e12, 1.0), (1e6, 1e-6)])
def test_a_linear_problem_in_any_units(cost, size):
    fs = [fn.Linear([-3 * cost]) + fn.Box(size, 3 * size), fn.Linear([cost]) + fn.Box(0, 2 * size)]
    assert ss.consensus(fs).x == pytest.approx([2 * size], rel=1e-5)
    shared = ss.sharing(fs, fn.Linear([cost]) + fn.Box(4 * size, 9 * size))
    assert_allclose(shared.x.ravel(), [3 * size, size], rtol=1e-5)


def test_blocks_that_agree_without_any_force():
    A = np.random.default_rng(0).normal(size=(3, 4, 6))
    for f in (fn.LeastSquares, fn.L1().of, fn.Point().of):
        for rho in (None, 1.0):
            result = ss.consensus([f(a, a @ np.arange(6.0)) for a in A], rho=rho)
            assert_allclose(result.x, np.arange(6), atol=1e-4)


def test_a_nonconvex_run_is_never_called_solved():
    result = ss.consensus(problem("squared")[0], fn.Cardinality(4))
    assert (result.status, result.guarantee) == ("stationary", "heuristic")
    assert np.count_nonzero(result.x) == 4


def test_limits_return_the_best_point_and_a_warm_start_goes_on():
    fs, lam, violation = problem("logistic")
    for limit in ({"max_iter": 3}, {"time_limit": 0}):
        with pytest.warns(ss.ConvergenceWarning):
            cut = ss.consensus(fs, lam * fn.L1(), **limit)
        assert np.isfinite(cut.x).all()
    stopped = ss.consensus(fs, lam * fn.L1(), callback=lambda at: at.iteration == 5)
    assert (stopped.status, stopped.iterations) == ("interrupted", 5)
    warm = ss.consensus(fs, lam * fn.L1(), warm_start=stopped)
    assert violation(warm.x) < 1e-5
    assert warm.iterations < ss.consensus(fs, lam * fn.L1()).iterations


def test_the_profile_names_the_slow_and_the_ill_conditioned_shard():
    X, y = table("squared")
    tall, thin = ss.consensus([fn.LeastSquares(X, y), fn.LeastSquares(X[:3], y[:3])]).profile[
        "shards"
    ]
    assert tall["condition"] == pytest.approx(np.linalg.cond(np.corrcoef(X.T)), rel=0.6)
    assert thin["condition"] > 1e10

    slow = fn.Custom(lambda v, step: time.sleep(0.02) or v, lambda x: 0.0, convex=True)
    result = pickle.loads(pickle.dumps(ss.consensus([*market()[0], slow])))
    assert max(result.profile["shards"], key=lambda s: s["seconds"])["name"] == "shard 6"
    assert result.profile["bytes_sent"] > 0
    assert "slow_worker" in [finding.kind for finding in result.diagnose()]


def test_an_exception_names_its_shard():
    def broken(v, step):
        raise ZeroDivisionError("no luck")

    with pytest.raises(ZeroDivisionError, match="shard 1: no luck"):
        ss.consensus([fn.SquaredDistance([1.0]), fn.Custom(broken)])


TWO, THREE = fn.SquaredDistance([1.0, 2.0]), fn.SquaredDistance([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("fs", "options", "message"),
    [
        ([], {}, "at least one function"),
        ([TWO, THREE], {}, r"shard 1 takes a variable of shape \[3\], but shard 0"),
        ([TWO], {"g": THREE}, "g takes a variable of shape"),
        ([TWO, "text"], {}, "shard 1: .* must be a function"),
        (TWO, {}, "fs must be a list"),
        ([fn.L1()], {}, "no function fixes the size"),
        ([TWO], {"variables": [[0, 0]]}, "shard 0: its variables list 0 twice"),
        ([TWO], {"variables": [[0, 2]]}, "no block lists variable 1"),
        ([TWO], {"variables": [[0, 10**15]]}, "most before it are not"),
        ([TWO], {"variables": [[0, 1, 2]]}, "shard 0: x has shape"),
        ([TWO], {"variables": [[0, -1]]}, "none negative"),
        ([TWO], {"variables": [[0], [1]]}, "variables has 2 entries"),
        ([TWO], {"warm_start": [1.0]}, "warm_start x has 1 entries"),
        ([TWO], {"client": "somewhere"}, "must be a distributed.Client"),
    ],
)
def test_bad_input_is_named(fs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ss.consensus(fs, **options)


RNG = np.random.default_rng(7)
ROWS, TARGETS = RNG.standard_normal((90, 12)), RNG.standard_normal(90)


def least_deviation():
    x = cp.Variable(12)
    return optimum(cp.Problem(cp.Minimize(cp.norm1(ROWS @ x - TARGETS))))


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1, 1e12])
@pytest.mark.parametrize("polish", [True, False])
def test_blocks_with_kinks_in_any_units(unit, polish):
    fs = [fn.L1().of(ROWS[k::3], unit * TARGETS[k::3]) for k in range(3)]
    result = ss.consensus(fs, polish=polish)
    assert result.status == "solved"
    assert result.objective / unit == pytest.approx(least_deviation(), rel=1e-5)
    assert not polish or result.profile["rounds"] < 30
    assert abs(result.y.reshape(3, -1).sum(axis=0)).max() < 1e-3


@pytest.mark.parametrize(("rows", "columns", "count"), [(2000, 20, 8), (600, 50, 3), (900, 8, 40)])
@pytest.mark.parametrize("kink", ["hinge", "quantile", "absolute", "insensitive", "huber", "set"])
def test_admm_alone_takes_tens_of_rounds_on_kinks(kink, rows, columns, count):
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, columns)).cumsum(axis=1) * np.geomspace(0.03, 30, columns)
    y = (X / X.std(axis=0)) @ rng.standard_normal(columns) / 3 + rng.standard_t(3, rows)
    block = {
        "hinge": lambda A, b: fn.Hinge(np.sign(b)).of(A),
        "quantile": lambda A, b: fn.Quantile(0.8).of(A, b),
        "absolute": fn.L1().of,
        "insensitive": fn.EpsilonInsensitive(0.5).of,
        "huber": fn.Huber(0.01).of,
        "set": lambda A, b: fn.Nonnegative().of(A, -1 - abs(b)),
    }[kink]
    g = fn.SquaredDistance(np.ones(columns)) if kink in ("hinge", "set") else fn.L1()
    result = ss.consensus([block(X[k::count], y[k::count]) for k in range(count)], g, polish=False)
    assert (result.status, result.finished_by) == ("solved", "admm")
    assert result.profile["rounds"] <= (70 if kink == "hinge" else 120)
    least = ss.minimize([block(X, y), g], tol=1e-9).objective
    assert result.objective == pytest.approx(least, rel=2e-6)


def test_admm_alone_shares_out_nearly_parallel_features():
    X = np.c_[np.ones(90), 1.7e9 + 1e5 * ROWS[:, 0], ROWS[:, 1:]]
    maps = np.split(X, [1, 5], axis=1)
    result = ss.sharing([0 * fn.L1()] * 3, fn.L1().shift(TARGETS), maps=maps, polish=False)
    least = ss.minimize(fn.L1().of(np.c_[np.ones(90), ROWS], TARGETS), tol=1e-9).objective
    assert abs(X @ result.x - TARGETS).sum() == pytest.approx(least, rel=1e-5)
    assert result.profile["rounds"] < 200


def test_the_result_names_the_method_that_finished():
    fs = [fn.L1().of(ROWS[k::3], TARGETS[k::3]) for k in range(3)]
    assert ss.consensus(fs).finished_by == "interior_point"
    assert ss.consensus(fs, polish=False).finished_by == "admm"


def test_a_block_with_a_pole_at_zero():
    result = ss.consensus([fn.NegativeLog(), fn.SquaredDistance([0.0, 1.5])])
    assert_allclose(result.x, [1, 2], atol=1e-5)


def test_many_linear_agents_clear_in_merit_order():
    costs, limits = RNG.random((2, 100, 3))
    fs = [fn.Linear(cost) + fn.Box(0, limit) for cost, limit in zip(costs, limits, strict=True)]
    result = ss.sharing(fs, fn.Point(np.full(3, 20.0)))
    order = np.argsort(costs, axis=0)
    limits = np.take_along_axis(limits, order, 0)
    expected = np.clip(20 - (limits.cumsum(0) - limits), 0, limits)
    assert (result.status, result.profile["rounds"] < 100) == ("solved", True)
    assert_allclose(np.take_along_axis(result.x, order, 0), expected, atol=1e-4)


@pytest.mark.parametrize("polish", [True, False])
def test_an_unbounded_sharing_problem_is_not_solved(polish):
    flat = fn.Quadratic(ROWS[:5].T @ ROWS[:5], 10 * TARGETS[:12])
    result = ss.sharing([flat, 0.1 * fn.L1()], 0.1 * fn.L2(), polish=polish)
    assert result.status == "dual_infeasible"


def test_a_ridge_on_columns_in_many_units():
    X = ROWS * np.logspace(-3, 2, 12)
    result = ss.consensus(
        [fn.LeastSquares(X[k::3], TARGETS[k::3]) for k in range(3)], fn.SquaredL2()
    )
    assert result.profile["rounds"] <= 10
    assert_allclose(result.x, np.linalg.solve(X.T @ X + np.eye(12), X.T @ TARGETS), rtol=1e-4)
