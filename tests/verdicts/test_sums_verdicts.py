"""Dirty data and restatements that must not fool the verdict of `minimize` and `admm`."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn
from splitsolve import operators as op

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
either_way = pytest.mark.parametrize("polish", [True, False])


def table(seed, rows, cols, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, cols))
    return X, X @ rng.standard_normal(cols) + noise * rng.standard_normal(rows)


def solved(f, **settings):
    result = ss.minimize(f, **settings)
    assert result.status == "solved"
    return result


@either_way
@pytest.mark.parametrize("cell", [99999999.0, 1e12])
@pytest.mark.parametrize(
    ("loss", "weight", "data"),
    [(fn.Logistic, 0.03, (79, 20, 8, 1)), (fn.SquaredHinge, 1.0, (24, 40, 3, 2))],
)
def test_an_outlying_cell_with_no_force_changes_nothing(loss, weight, data, cell, polish):
    X, y = table(*data)
    y, penalty = np.sign(y), weight * fn.ElasticNet()
    without = solved(loss(y[1:]).of(X[1:]) + penalty)
    X[0, 0] = cell * y[0] * np.sign(without.x[0])
    f = loss(y).of(X) + penalty
    assert f(solved(f, polish=polish).x) == pytest.approx(without.objective, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_total_variation_beside_a_timestamp(seed):
    X, y = table(seed, 40, 6)
    X[:, 0], X[:, 1] = 1, 1.7e9 + 1e6 * X[:, 1]
    f = fn.Huber().of(X, y) + 0.05 * fn.TotalVariation1D()
    twin = solved(fn.Huber().of(X, y) + 0.05 * fn.L1().of(np.diff(np.eye(6), axis=0)))
    assert f(solved(f).x) == pytest.approx(twin.objective, rel=1e-5)


@either_way
@pytest.mark.parametrize("loss", [fn.SquaredL2(), fn.L1(), fn.Huber()], ids=repr)
@pytest.mark.parametrize("level", [1e6, 1.7e9])
def test_a_level_goes_to_the_intercept(level, loss, polish):
    X, y = table(0, 50, 6)
    Z, penalty = np.c_[np.ones(50), X], fn.L1([0] + [1] * 6)
    f = loss.of(Z, y + level) + penalty
    plain = solved(loss.of(Z, y) + penalty)
    assert f(solved(f, polish=polish).x) == pytest.approx(plain.objective, rel=1e-5)


def test_a_level_does_not_excuse_the_miss_of_a_set():
    X, y = table(1, 30, 5)
    corner = np.r_[4e8, np.zeros(4)]
    f = fn.L1().of(X, y) + fn.SquaredL2() + fn.Simplex().shift(corner) + fn.Box(corner, corner + 1)
    x = solved(f).x - corner
    assert x.min() > -1e-3 and x.max() < 1 + 1e-3 and abs(x.sum() - 1) < 1e-3


@pytest.mark.parametrize("apart", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("loss", [fn.Quantile(0.8), fn.Huber(), fn.L2()], ids=repr)
def test_nearly_dependent_columns_are_told_apart(loss, apart):
    X, y = table(0, 50, 4, noise=1)
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    f = loss.of(X, y) + fn.Halfspace([0, 0, 1, 1], 100)
    orthogonal = solved(loss.of(np.linalg.qr(X)[0], y))
    assert f(solved(f).x) == pytest.approx(orthogonal.objective, rel=1e-5)


def test_a_distant_bound_is_idle():
    X, y = table(2, 40, 6)
    f = fn.L1().of(X, y)
    x = solved(f + fn.Nonnegative().shift(np.full(6, -1e12))).x
    assert f(x) == pytest.approx(solved(f).objective, rel=1e-5)


def test_a_heavy_penalty_does_not_excuse_a_gap():
    X, y = table(3, 40, 7)
    f = 5e-7 * fn.LeastSquares(X, y) + 5e3 * fn.SumLargest(2).of(np.r_[np.eye(7), -np.eye(7)])
    assert f(solved(f).x) == pytest.approx(f(np.zeros(7)), rel=1e-5)


def test_a_cone_program_whose_answer_is_zero():
    X, _ = table(4, 12, 5)
    result = solved(fn.Linear(X.sum(axis=0)) + fn.Nonnegative().of(X), warm_start=np.ones(5))
    assert_allclose(result.x, 0, atol=1e-9)


def test_an_infinite_objective_is_not_solved():
    f = fn.SquaredDistance([1.0, 2.0]) + fn.NegativeLog().of(np.eye(3, 2))
    result = ss.minimize(f, max_iter=500)
    assert (result.status, result.objective) == ("iteration_limit", np.inf)


@either_way
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_a_constant_does_not_hide_a_fall_down_a_logarithm(tol, polish):
    f = fn.NegativeLog() + fn.LeastSquares([[1.0, -1], [1.0, -1]], [100, -100])
    status = ss.minimize(f, tol=tol, polish=polish, max_iter=2000).status
    assert status in ("iteration_limit", "numerical_failure")


def test_an_infimum_that_is_only_approached_is_not_unbounded():
    result = solved(fn.Poisson([0.0, 3.0]) + fn.Linear([0.0, 1.0]))
    assert result.objective == pytest.approx(2 - 2 * np.log(2), rel=1e-5)


@pytest.mark.parametrize(("size", "growth"), [(8, 20.0), (30, 2.0)])
def test_a_chain_of_growth_is_feasible(size, growth):
    D, first = np.eye(size) - growth * np.eye(size, k=-1), np.eye(size)[0]
    x = solved(fn.L1() + fn.Nonnegative().of(D, first)).x
    assert_allclose(x, growth ** np.arange(size), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_certificate_holds_entry_by_entry(unit):
    C, _ = table(5, 6, 4)
    C = np.r_[C, -C[:3].sum(axis=0, keepdims=True)] * [unit, 1, 1, 1 / unit]
    result = ss.minimize(fn.L1() + fn.Nonnegative().of(C, np.ones(7)))
    w = result.certificate[4:]
    assert result.status == "primal_infeasible"
    assert w.max() <= 0 and w.sum() < 0 and not result.certificate[:4].any()
    assert (abs(C.T @ w) <= 1e-6 * abs(C.T) @ abs(w)).all()


CERTIFIED = {
    "lasso": (fn.SquaredL2(), fn.L1(), lambda r, x: cp.sum_squares(r) / 2 + cp.norm1(x)),
    "deviations": (fn.L1(), fn.L1(), lambda r, x: cp.norm1(r) + cp.norm1(x)),
    "groups": (fn.Huber(), fn.L2(), lambda r, x: cp.sum(cp.huber(r)) / 2 + cp.norm(x)),
    "logistic": (fn.Logistic(1), fn.L1(), lambda r, x: cp.sum(cp.logistic(-r)) + cp.norm1(x)),
}


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
@pytest.mark.parametrize("name", CERTIFIED)
def test_a_certified_gap_bounds_the_error(name, tol):
    (loss, penalty, twin), (X, y), x = CERTIFIED[name], table(6, 40, 8), cp.Variable(8)
    least = optimum(cp.Problem(cp.Minimize(twin(X @ x - y, x))))
    f = loss.of(X, y) + penalty
    result = solved(f, tol=tol)
    assert result.certified
    assert f(result.x) - least * (1 + 1e-8) <= result.gap <= tol * result.objective


@pytest.mark.parametrize("cols", [6, 40])
@pytest.mark.parametrize("apart", [1e-5, 1e-6])
@pytest.mark.parametrize("kind", [fn.Halfspace, lambda a, d: fn.AffineSet([a], [d])])
def test_a_flat_set_takes_up_no_slope_along_dependent_columns(kind, apart, cols):
    X, y = table(7, 150, cols, noise=1)
    a, mixing = np.random.default_rng(0).standard_normal(cols), np.eye(cols)
    mixing[:2, 1] = 1, apart
    free, squares = np.linalg.lstsq(X, y)[:2]
    least = (squares[0] + 1 / (a @ np.linalg.solve(X.T @ X, a))) / 2
    X, face = X @ mixing, kind(a @ mixing, a @ free - 1)
    halves = [fn.LeastSquares(X[k::2], y[k::2]) for k in range(2)]
    for result in ss.minimize(fn.LeastSquares(X, y) + face), ss.consensus(halves, face):
        assert result.status == "solved"
        assert np.sum((X @ result.x - y) ** 2) / 2 == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize(("rows", "shape"), [(200, (10, 12)), (60, (40, 3))])
@pytest.mark.parametrize("far", [1e6, 1e9])
def test_a_distant_start_does_not_hide_a_slope_where_the_data_is_flat(far, rows, shape):
    X, y = table(1, rows, 120)
    X[:, 0] = 0
    f = fn.LeastSquares(X, y) + fn.L21()
    near = solved(f, shape=shape)
    assert solved(f, shape=shape, tol=0.1, warm_start=near.x + far).objective < 1.2 * near.objective


@pytest.mark.parametrize("loss", [fn.SquaredL2(), fn.Huber(0.1)], ids=repr)
def test_no_restatement_of_an_image_loosens_its_test(loss):
    rng = np.random.default_rng(0)
    image = np.kron(rng.random((4, 4)), np.ones((5, 5))) + 0.05 * rng.standard_normal((20, 20))
    blur, pin = op.Convolution(np.ones((3, 3)) / 9, image.shape), np.zeros(image.shape)
    variation, pin[3, 3] = 0.01 * fn.L21().of(op.Gradient(image.shape)), 1e10
    f = loss.of(blur, image) + variation
    best = solved(f)
    for x in [
        solved(loss.of(blur, image + 1e8) + variation, tol=1e-3).x - 1e8,
        solved(f, tol=1e-3, warm_start=1e9 * rng.random(image.shape)).x,
        solved(f + fn.Box(-1e12, 1e12), tol=1e-3).x,
        solved(f + fn.SquaredL2(pin).shift(best.x), tol=1e-3).x,
    ]:
        assert f(x) == pytest.approx(best.objective, rel=2e-3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("levels", [np.eye(5)[0], np.linspace(0.2, 1, 5)], ids=["one", "all"])
def test_no_units_let_a_level_excuse_a_missed_inequality(levels, unit):
    X, y = table(0, 30, 5)
    corner, C = 4e8 * levels, table(1, 4, 5)[0]
    f = (
        fn.L1().of(X / unit, y)
        + fn.SquaredL2(unit**-2.0)
        + fn.Box(corner * unit, (corner + 1) * unit)
    )
    x = solved(f + fn.Nonnegative().of(C, C @ (corner + 0.5) * unit)).x / unit - corner
    assert (C @ (x - 0.5)).min() > -1e-3
