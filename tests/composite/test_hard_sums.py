"""Sums that are badly scaled, degenerate or unbounded, and those that have a faster way."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from function_table import CONVEX
from numpy.testing import assert_allclose
from scipy.ndimage import convolve
from scipy.optimize import isotonic_regression

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn
from splitsolve import operators as op

rng = np.random.default_rng(0)
A, B = rng.standard_normal((30, 8)), rng.standard_normal(30)
WITH_ONES = np.c_[A, np.ones(30)]

#: How a run may end on a feasible sum that falls without bound, ever more slowly.
NO_MINIMUM = ("iteration_limit", "numerical_failure", "dual_infeasible")

#: Each problem with its matrix times `a` and its data times `s`, and the unit of its objective.
IN_UNITS = {
    "lasso": lambda a, s: (fn.LeastSquares(a * A, s * B) + a * s * fn.L1(), s * s),
    "deviations": lambda a, s: (fn.L1().of(a * A, s * B), s),
    "ball": lambda a, s: (fn.L2().of(a * A, s * B) + fn.L2Ball(0.1 * s / a), s),
    "pursuit": lambda a, s: (fn.L1() + fn.AffineSet(a * A.T, s * B[:8]), s / a),
}


@pytest.mark.parametrize("name", IN_UNITS)
@pytest.mark.parametrize(("a", "s"), [(1, 1e100), (1e100, 1), (1e100, 1e100), (1, 1e-100)])
def test_extreme_units(name, a, s):
    f, unit = IN_UNITS[name](a, s)
    result, plain = ss.minimize(f), ss.minimize(IN_UNITS[name](1, 1)[0])
    assert result.status == "solved"
    assert result.objective / unit == pytest.approx(plain.objective, rel=1e-5)


@pytest.mark.parametrize("loss", [fn.L1(), fn.Huber(), fn.SquaredL2()], ids=repr)
def test_a_huge_point_does_not_pass_for_its_size(loss):
    f = loss.of(WITH_ONES, B) + fn.L1(np.r_[np.ones(8), 0])
    result = ss.minimize(f, warm_start=np.r_[np.zeros(8), 1e63])
    assert result.objective == pytest.approx(ss.minimize(f).objective, rel=1e-5)


def test_a_large_offset_does_not_pass_for_a_perfect_fit():
    bends = fn.L1().of(op.Difference(30, 2))
    shifted, plain = (ss.minimize(fn.SquaredDistance(B + c) + bends) for c in (1e10, 0))
    assert_allclose(shifted.x - 1e10, plain.x, atol=1e-2)


@pytest.mark.parametrize("loss", [fn.Huber(), fn.L2(), fn.SquaredHinge(np.ones(8))], ids=repr)
def test_a_slope_along_a_null_space_is_unbounded(loss):
    result = ss.minimize(loss.of(A.T) + fn.Linear(B))
    assert result.status == "dual_infeasible"
    assert B @ result.certificate < 0


def test_separable_logistic_data_reaches_its_infimum():
    result = ss.minimize(fn.Logistic(np.sign(A @ B[:8])).of(A))
    assert (result.status, result.iterations < 5000) == ("solved", True)
    assert result.objective < 1e-8


def test_counts_of_zero_reach_their_infimum():
    counts = np.array([0.0, 1, 2, 0, 3, 5, 1, 2])
    result = ss.minimize(fn.Poisson(counts).of(A.T))
    assert result.status == "solved"
    assert result.objective == pytest.approx(counts @ (1 - np.log(np.maximum(counts, 1))))


def test_curved_sets_that_do_not_meet():
    f = fn.Huber().of(A, B) + fn.Box(-1, 0.2) + fn.Simplex() + fn.L2Ball(0.35)
    assert ss.minimize(f).status == "primal_infeasible"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("weight", [0, 0.01])
def test_sets_that_do_not_meet_alone_or_beside_a_term_with_no_polish(seed, weight):
    M = np.random.default_rng(seed).standard_normal((9, 12))
    seen = M < 0.5
    result = ss.minimize(
        weight * fn.Nuclear() + fn.Point(M[seen]).of(op.Mask(seen)) + fn.Nonnegative()
    )
    assert result.status == "primal_infeasible"
    of_point, of_sign = np.split(result.certificate[-M.size - seen.sum() :], [seen.sum()])
    assert of_sign.max() <= 0 and of_point @ M[seen] < 0
    assert_allclose(of_point, -of_sign[seen.ravel()], atol=1e-5)


def test_a_wide_constraint_keeps_its_digits():
    wide, other = rng.standard_normal((2, 5, 15))
    groups = fn.GroupL2(np.arange(15) // 3)
    result = ss.admm(groups, fn.Halfspace(B[:15], 1), wide, other, B[:5], polish=False)
    assert (result.status, result.objective) == ("solved", 0)


#: Those that the polish cannot take, or whose twin is not of one vector.
UNLOWERED = ("Nuclear", "Spectral", "NegativeLogDet", "PSDCone", "SortedL1", "Custom", "Conj")


@pytest.mark.parametrize("name", [name for name in CONVEX if not name.startswith(UNLOWERED)])
def test_the_polish_finishes_what_a_hopeless_penalty_cannot(name):
    case = CONVEX[name]
    x = cp.Variable(case.shape)
    twin = case.twin(x)
    value, constraints = twin if isinstance(twin, tuple) else (twin, [])
    value, constraints = (0, twin) if isinstance(twin, list) else (value, constraints)
    fit = 3 * cp.norm(A[:, :6] @ cp.vec(x, order="C") - 4 * B)
    least = optimum(cp.Problem(cp.Minimize(value + fit), constraints))
    f = case.f + 3 * fn.L2().of(A[:, :6], 4 * B)
    result = ss.minimize(f, case.shape, rho=1e7, adaptive_rho=False, accelerate=False, tol=1e-4)
    assert result.status == "solved" and (result.profile["polish"] > 0 or name == "Point")
    assert result.objective == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("operator", [op.Difference(30), -2 * op.Gradient(30)], ids=repr)
def test_a_sequence_starts_at_its_answer(operator):
    weights = rng.uniform(0.5, 2, 30)
    f = fn.SquaredDistance(B, weights) + 0.4 * fn.L1().of(operator)
    exact, iterated = ss.minimize(f), ss.minimize(f, polish=False, tol=1e-10)
    assert (exact.iterations, exact.finished_by) == (1, "direct")
    assert_allclose(np.r_[exact.x, exact.y], np.r_[iterated.x, iterated.y], atol=1e-6)
    rising = (operator @ np.arange(30.0)).sum() > 0
    ordered = ss.minimize(fn.Nonnegative().of(operator) + fn.SquaredDistance(B, weights))
    assert_allclose(ordered.x, isotonic_regression(B, weights=weights, increasing=rising).x)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(
    "penalty",
    [
        40 * fn.L1(np.r_[0, rng.uniform(0.5, 2, 149)]),
        30 * fn.ElasticNet(1, 2),
        9 * fn.SquaredL2() + 30 * fn.L1() + fn.Box(-0.01, 0.5),
    ],
    ids=repr,
)
def test_a_large_regression_takes_a_working_set(logistic, penalty):
    X, weights = rng.standard_normal((400, 150)), rng.uniform(0.5, 2, 400)
    b = X[:, :5].sum(axis=1) + rng.standard_normal(400)
    loss = fn.Logistic(np.sign(b), weights).of(X) if logistic else fn.LeastSquares(X, b, weights)
    for solve in (
        lambda **k: ss.minimize(penalty + 2 * loss, **k),
        partial(ss.admm, loss, penalty),
    ):
        fast, split = solve(tol=1e-9), solve(tol=1e-9, polish=False)
        assert "working set" in fast.splitting
        assert solve(warm_start=fast).iterations < fast.iterations
        assert fast.objective == pytest.approx(split.objective, rel=1e-8)
        for name in "xyz":
            assert_allclose(getattr(fast, name), getattr(split, name), atol=1e-3)


@pytest.mark.parametrize("weight", [1.0, 1e-5])
def test_a_costly_sparse_factor_waits_for_conjugate_gradients(weight):
    X = sp.random_array((1500, 1500), density=0.006, rng=0, format="csr")
    b = np.resize(B, 1500)
    result = ss.minimize(fn.LeastSquares(X, b) + weight * fn.SquaredL2(), tol=1e-9)
    assert ("conjugate" in result.splitting) == (weight == 1)
    assert abs(X.T @ (X @ result.x - b) + weight * result.x).max() < 1e-6


@pytest.mark.parametrize("shape", [(40, 25), (25, 40), (5, 3)])
@pytest.mark.parametrize("step", [1e-9, 1e-3, 0.3, 2.0])
def test_singular_values_of_every_size_keep_their_digits(shape, step):
    U, _, V = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
    values = np.logspace(0, -12, min(shape))
    for f, kept in [
        (fn.Nuclear(), np.maximum(values - step, 0)),
        (fn.Spectral(), fn.LInf().prox(values, step)),
        (fn.Rank(2), fn.Cardinality(2).prox(values)),
        (fn.Rank(20), fn.Cardinality(20).prox(values)),
    ]:
        assert_allclose(f.prox(U * values @ V, step), U * kept @ V, atol=1e-11)


@pytest.mark.parametrize("shape", [(300, 70), (41, 37, 3), (3, 35, 50), (2, 600), (20, 1, 33)])
def test_the_transform_solves_grids_of_any_shape(shape):
    image, gradient = rng.standard_normal(shape), op.Gradient(shape)
    x = fn.SquaredL2().of(gradient).prox(image, 3.0)
    assert_allclose(x + 3 * gradient.adjoint(gradient @ x), image, atol=1e-11)
    steps = [np.diff(image, axis=k, append=image.take([-1], k)) for k in range(len(shape))]
    assert_allclose(gradient @ image, steps)


@pytest.mark.parametrize("shape", [(3, 4), (9, 9)])
def test_small_and_large_kernels_convolve_alike(shape):
    kernel, (image, other) = rng.standard_normal(shape), rng.standard_normal((2, 11, 40))
    blur = op.Convolution(kernel, image.shape)
    assert_allclose(blur @ image, convolve(image, kernel, mode="wrap"), atol=1e-12)
    assert np.vdot(blur @ image, other) == pytest.approx(np.vdot(image, blur.adjoint(other)))


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize(
    "terms",
    [
        [fn.NegativeLog(), fn.LeastSquares([[1.0, -1]], [1])],
        [fn.NegativeLogDet(), fn.Linear(np.diag([1.0, 0]))],
        [fn.NegativeLogDet(), fn.Linear(np.cov(A[:6, :4]))],
    ],
)
def test_a_fall_down_a_logarithm_is_never_solved(terms, polish):
    settings = {"max_iter": 2000, "polish": polish}
    with warnings.catch_warnings(action="ignore", category=ss.ConvergenceWarning):
        assert ss.minimize(terms[0] + terms[1], **settings).status in NO_MINIMUM
        assert ss.admm(*terms, **settings).status in NO_MINIMUM
        assert ss.consensus(terms, **settings).status in NO_MINIMUM


@pytest.mark.parametrize("slope", [1e-4, 1e-7])
def test_a_logarithm_with_a_distant_minimum_is_solved(slope):
    terms = [fn.NegativeLogDet(), fn.Linear(np.diag([1.0, slope]))]
    for result in (ss.minimize(terms[0] + terms[1]), ss.consensus(terms)):
        assert result.status == "solved"
        assert result.objective == pytest.approx(2 + np.log(slope), rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_smooth_blocks_that_fall_down_a_logarithm_are_never_solved(seed):
    rng, size = np.random.default_rng(seed), 2 + seed
    flat = rng.standard_normal((size - 1, size))
    flat -= flat.mean(axis=1, keepdims=True)
    for inner in (rng.random((2 * size, size)), np.eye(size)):
        logs = fn.NegativeLog().of(inner, -np.ones(len(inner)))
        blocks = [logs, fn.LeastSquares(flat, rng.standard_normal(size - 1))]
        with warnings.catch_warnings(action="ignore", category=ss.ConvergenceWarning):
            assert ss.consensus(blocks, max_iter=1000).status in NO_MINIMUM
