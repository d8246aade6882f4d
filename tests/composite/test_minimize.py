"""Sums of terms: the split, the scaling, the structure of the answer, and the verdicts."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn
from splitsolve import operators as op

rng = np.random.default_rng(0)
A, WIDE = rng.standard_normal((60, 20)), rng.standard_normal((30, 90))
TRUTH = np.r_[3.0, -2, 1.5, np.zeros(17)]
B = A @ TRUTH + 0.3 * rng.standard_normal(60)
LABELS = np.sign(B + 3 * rng.standard_normal(60))
UNITS = np.logspace(-3, 3, 20)
IMAGE = np.add.outer(np.arange(9) > 4, np.arange(12) > 3) + 0.2 * rng.standard_normal((9, 12))
GRADIENT, BLUR = op.Gradient(IMAGE.shape), op.Convolution(np.ones((3, 3)) / 9, IMAGE.shape)
SPARSE = sp.random(150, 100, 0.03, random_state=0) + sp.eye(150, 100)


def least(size, objective, constraints=lambda x: []):
    x = cp.Variable(size)
    return optimum(cp.Problem(cp.Minimize(objective(x)), constraints(x)))


def solved(objective, **settings):
    result = ss.minimize(objective, **settings)
    assert (result.status, result.guarantee) == ("solved", "convex")
    return result


@pytest.mark.parametrize(
    ("matrix", "method"),
    [
        (op.Diagonal(UNITS), "diagonal"),
        (op.Difference(200, 2), "banded"),
        (op.Difference(200, 5), "banded"),
        (A, "dense Cholesky"),
        (WIDE, "matrix inversion lemma"),
        (SPARSE, "sparse LDL'"),
        (sp.vstack([SPARSE, np.ones((1, 100))]), "sparse LDL'"),
        (aslinearoperator(A), "linearized"),
    ],
)
def test_the_x_step_follows_the_structure(matrix, method):
    dense = op.Matrix(matrix).toarray()
    b = np.random.default_rng(1).standard_normal(len(dense))
    result = solved(fn.LeastSquares(matrix, b) + 0.5 * fn.L2())
    assert method in result.splitting
    expected = least(dense.shape[1], lambda x: cp.sum_squares(dense @ x - b) / 2 + cp.norm(x) / 2)
    assert result.objective == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(
    ("operator", "method"),
    [(op.Identity(IMAGE.shape), "DCT"), (op.Mask(IMAGE > 0.3), "DCT"), (BLUR, "FFT")],
    ids=["denoising", "inpainting", "deblurring"],
)
@pytest.mark.parametrize("bounded", [False, True])
def test_imaging_takes_a_transform(operator, method, bounded):
    b, matrix, differences = operator(IMAGE), operator.toarray(), GRADIENT.toarray()

    def twin(x):
        variation = cp.sum(cp.norm(cp.reshape(differences @ x, (2, -1), "C"), axis=0))
        return cp.sum_squares(matrix @ x - b.ravel()) / 2 + 0.1 * variation

    objective = fn.LeastSquares(operator, b) + 0.1 * fn.L21().of(GRADIENT)
    result = solved(objective + fn.Box(0, 1.5) if bounded else objective)
    expected = least(IMAGE.size, twin, lambda x: [x >= 0, x <= 1.5] if bounded else [])
    assert method in result.splitting
    assert result.x.shape == IMAGE.shape
    assert objective(result.x) == pytest.approx(expected, rel=3e-6)


def test_a_matrix_acts_on_each_column_of_a_matrix_variable():
    targets = rng.standard_normal((60, 3))
    result = solved(fn.LeastSquares(A, targets) + 8 * fn.L21(axis=1))
    twin = lambda x: cp.sum_squares(A @ x - targets) / 2 + 8 * cp.sum(cp.norm(x, axis=1))  # noqa: E731
    assert result.x.shape == (20, 3)
    assert result.objective == pytest.approx(least((20, 3), twin), rel=2e-6)


@pytest.mark.parametrize(
    "objective",
    [
        lambda A, units: fn.LeastSquares(A, B) + fn.L1(5 * units),
        lambda A, units: fn.LeastSquares(A, B) + fn.Nonnegative(),
        lambda A, units: fn.LeastSquares(A, B) + fn.L2Ball(1).of(op.Diagonal(units)),
        lambda A, units: fn.L1().of(A, B),
        lambda A, units: fn.LInf().of(A, B),
        lambda A, units: fn.L2().of(A, B) + fn.L1(units),
        lambda A, units: fn.Logistic(LABELS).of(A) + fn.L1(units),
        lambda A, units: fn.Hinge(LABELS).of(A) + fn.SquaredL2(units**2),
    ],
)
@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_units_do_not_matter(objective, size):
    plain = solved(objective(A, np.ones(20)))
    rescaled = solved(size * objective(A * UNITS, UNITS))
    assert rescaled.objective / size == pytest.approx(plain.objective, rel=3e-6)
    assert rescaled.iterations < 1000


def test_a_large_offset_does_not_hide_an_error():
    design, weights = np.c_[A, np.ones(60)], np.r_[np.full(20, 5.0), 0]
    plain = solved(fn.LeastSquares(design, B) + fn.L1(weights))
    moved = solved(fn.LeastSquares(design, B + 1e5) + fn.L1(weights))
    assert moved.objective == pytest.approx(plain.objective, rel=3e-6)


def test_a_large_offset_is_not_taken_for_an_objective_of_zero():
    penalty = fn.L1().of(op.Difference(60))
    plain, moved = (solved(fn.SquaredDistance(B + offset) + penalty) for offset in (0, 1e8))
    assert moved.objective == pytest.approx(plain.objective, rel=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_linear_programs_reach_the_tolerance(seed):
    rng = np.random.default_rng(seed)
    M = rng.standard_normal((25, 15)) * 10 ** rng.uniform(-2, 2, 15)
    inside, c = rng.random(15), rng.standard_normal(15)
    upper, equal = M[3:] @ inside + rng.random(22), M[:3] @ inside
    limits = fn.Box(None, upper).of(M[3:]) + fn.Box(0, 2)
    equations = fn.AffineSet(M[:3], equal) if seed % 2 else fn.Point(equal).of(M[:3])
    result = solved(fn.Linear(c) + limits + equations)
    expected = scipy.optimize.linprog(c, M[3:], upper, M[:3], equal, bounds=(0, 2))
    assert result.objective == pytest.approx(expected.fun, rel=1e-5)
    assert result.iterations < 1000


@pytest.mark.parametrize(("order", "weight"), [(1, 3.0), (2, 1e2), (2, 1e4), (3, 1e4)])
def test_trend_filtering_has_a_dual_certificate(order, weight):
    b = np.sin(np.arange(3000) / 200) + 0.3 * np.random.default_rng(0).standard_normal(3000)
    differences = op.Difference(3000, order)
    objective = fn.SquaredDistance(b) + weight * fn.L1().of(differences)
    result = solved(objective)
    pulled = differences.adjoint(np.clip(result.y, -weight, weight))
    assert objective(result.x) - (pulled @ b - pulled @ pulled / 2) <= 2e-6 * result.objective


@pytest.mark.parametrize(
    "operator",
    [aslinearoperator(A * UNITS), op.Convolution(np.hanning(15), 60)],
    ids=["products", "FFT"],
)
def test_the_polish_needs_no_matrix(operator):
    matrix = op.Matrix(operator).toarray()
    result = solved(fn.L1().of(operator, B) + 0.01 * fn.L1(), max_iter=3000)
    expected = least(matrix.shape[1], lambda x: cp.norm1(matrix @ x - B) + 0.01 * cp.norm1(x))
    assert result.objective == pytest.approx(expected, rel=2e-6)


def test_the_answer_has_the_structure_that_was_asked_for():
    fit = fn.LeastSquares(A, B)
    x = solved(fit + 30 * fn.L1() + fn.Box(-1, 2)).x
    assert (x[0], x[1]) == (2, -1) and np.count_nonzero(x) == np.count_nonzero(x.round(4)) < 6
    x = solved(fit + fn.Simplex()).x
    assert x.min() == 0 and x.sum() == pytest.approx(1, abs=1e-14)
    x = solved(fn.L1().of(A, B) + 15 * fn.L1()).x
    assert np.count_nonzero(x) <= 6
    assert np.linalg.matrix_rank(solved(fn.SquaredDistance(IMAGE) + 2 * fn.Nuclear()).x) <= 2


@pytest.mark.parametrize("accelerate", [False, True])
def test_an_objective_of_zero_is_reached(accelerate):
    for objective in (fn.L1().of(A, A @ TRUTH), fn.LeastSquares(A, A @ TRUTH) + fn.Box(-5, 5)):
        assert_allclose(solved(objective, accelerate=accelerate, polish=False).x, TRUTH, atol=1e-6)


@pytest.mark.parametrize(
    "objective",
    [
        fn.L2Ball(1) + fn.Halfspace(np.ones(5), -5),
        fn.LeastSquares(A, B) + fn.Box(0, 1) + fn.Box(2, 3),
        fn.L2() + fn.Point(B).of(A),
        fn.L1() + fn.AffineSet(A, B),
        fn.Simplex() + fn.Box(None, np.full(3, 0.3)),
        fn.NegativeLog() + fn.Box(-2, -np.ones(3)),
        fn.Point(IMAGE).of(op.Diagonal(IMAGE > 0.3)) + fn.L21().of(GRADIENT),
    ],
    ids=repr,
)
def test_infeasible_problems_are_reported(objective):
    result = ss.minimize(objective)
    assert (result.status, result.objective) == ("primal_infeasible", np.inf)
    assert np.isnan(result.x).all() and abs(result.certificate).max() > 0


def test_the_certificate_separates_the_sets():
    of_ball, of_halfspace = np.split(
        ss.minimize(fn.L2Ball(1) + fn.Halfspace([1, 1], -2)).certificate, 2
    )
    assert_allclose(of_ball, -of_halfspace, atol=1e-5)
    assert np.linalg.norm(of_ball) - 2 * of_halfspace[0] < 0


@pytest.mark.parametrize(
    "objective",
    [
        fn.Linear(np.ones(5)) + fn.L2(),
        fn.Linear(-np.ones(5)) + fn.Nonnegative(),
        fn.Linear(np.ones(90)) + fn.LeastSquares(WIDE, B[:30]),
        fn.Linear([-1.0, 0.5, 0]) + fn.SecondOrderCone(),
        fn.Linear(np.ones(90)) + 0.01 * fn.L1() + fn.Point(0).of(WIDE),
    ],
    ids=repr,
)
def test_unbounded_problems_are_reported(objective):
    result = ss.minimize(objective)
    assert (result.status, result.objective) == ("dual_infeasible", -np.inf)
    assert objective._arguments[0][0](result.certificate) < 0


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize("rho", [1e-12, 1e12])
def test_a_bad_penalty_gives_no_false_verdict(rho):
    for objective in (fn.LeastSquares(A, B) + fn.L1(), fn.Linear(B) + fn.L2Ball(1e6)):
        result = ss.minimize(objective, rho=rho, adaptive_rho=False, polish=False, max_iter=300)
        right = result.objective == pytest.approx(solved(objective).objective, rel=1e-5)
        assert result.status == "iteration_limit" or (result.status == "solved" and right)


@pytest.mark.parametrize(
    "penalty", [fn.Cardinality(3), 2 * fn.L0(), 60 * fn.MCP(0.3), 60 * fn.SCAD(0.3)], ids=repr
)
def test_a_nonconvex_run_is_only_stationary(penalty):
    result = ss.minimize(fn.LeastSquares(A, B) + penalty)
    assert (result.status, result.guarantee) == ("stationary", "heuristic")
    assert "not known" in " ".join(result.assumptions)
    assert_allclose(result.x, np.r_[np.linalg.lstsq(A[:, :3], B)[0], np.zeros(17)], atol=1e-4)


def test_a_custom_prox_is_convex_only_by_declaration():
    fit, prox = fn.LeastSquares(A, B), lambda v, step: np.maximum(v, 0)
    assert ss.minimize(fit + fn.Custom(prox)).status == "stationary"
    result = solved(fit + fn.Custom(prox, convex=True))
    assert_allclose(result.x, scipy.optimize.nnls(A, B)[0], atol=1e-5)
    assert np.isnan(result.objective)


def test_an_exception_reaches_the_caller_intact():
    error = KeyError("mine")

    def fail(*arguments):
        raise error

    failing = LinearOperator(A.shape, fail, fail, dtype=float)
    for term in (fn.Custom(fail), fn.Custom(lambda v, step: v, fail), fn.L1().of(failing)):
        with pytest.raises(KeyError) as caught:
            ss.minimize(fn.LeastSquares(A, B) + term)
        assert caught.value is error


def test_an_idle_set_does_not_hold_up_an_answer_of_zero():
    objective = fn.LeastSquares(A, B) + 1e3 * fn.L1().of(A[:30]) + fn.L2Ball(1).of(A[30:])
    assert_allclose(solved(objective, max_iter=2000).x, 0, atol=1e-7)


def test_a_warm_start_at_the_answer_ends_at_once():
    for objective in (fn.LeastSquares(A, B) + 5 * fn.L1(), fn.L1().of(A, B) + fn.Nonnegative()):
        assert solved(objective, warm_start=solved(objective, tol=1e-9)).iterations == 1


def test_limits_return_the_best_point():
    objective = fn.SquaredDistance(IMAGE) + 0.3 * fn.L21().of(GRADIENT)
    with pytest.warns(ss.ConvergenceWarning):
        result = ss.minimize(objective, max_iter=7)
    assert (result.status, result.iterations) == ("iteration_limit", 7)
    assert result.objective == pytest.approx(objective(result.x))
    with pytest.warns(ss.ConvergenceWarning):
        assert ss.minimize(fn.L1().of(A, B), time_limit=0).status == "time_limit"
    assert ss.minimize(objective, callback=lambda it: it.iteration > 3).status == "interrupted"


def test_data_with_no_rows_is_the_zero_function():
    nothing = fn.LeastSquares(A[:0], B[:0]) + fn.Logistic(B[:0]).of(A[:0])
    assert_allclose(solved(nothing + fn.SquaredDistance(TRUTH)).x, TRUTH)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fn.LeastSquares(A, B[:5]), "A has 60 rows"),
        (lambda: fn.LeastSquares(A, np.r_[B[1:], np.nan]), r"b\[59\] is NaN"),
        (lambda: fn.L1().of([[1.0, np.inf]]), r"A\[0, 1\] is inf"),
        (lambda: fn.Logistic([1, 0]), r"labels\[1\] is 0"),
        (lambda: fn.Box([0, 2], 1), r"lower\[1\] = 2 is above"),
        (lambda: -1 * fn.L1(), "weight of a function"),
        (lambda: fn.L1([1, -1]), r"weights\[1\] is -1"),
        (lambda: fn.Cardinality(1.5), "k must be a whole number"),
        (lambda: fn.Quadratic([[1, 2], [2, 1]]), "not positive semidefinite"),
        (lambda: fn.GroupL2([[0, 1], [1]]), "entry 1 twice"),
        (lambda: fn.Linear(B) + fn.LeastSquares(A, B), "has shape"),
        (lambda: fn.Nuclear().prox(B), "needs a matrix"),
        (lambda: fn.L1().prox(B, 0), "step must be"),
        (lambda: fn.AffineSet(A, B).prox(TRUTH), "no x satisfies"),
        (lambda: fn.Custom(lambda v, step: v[1:]).prox(B), "prox returned 59 entries"),
        (lambda: ss.minimize(fn.L1()), "pass shape"),
        (lambda: ss.minimize(fn.L1().of(A), warm_start=B), "warm_start x has 60"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_an_empty_parameter_makes_a_function_of_no_entries():
    nothing = fn.Box(-np.inf, np.zeros(0)).of(A[:0])
    assert_allclose(solved(nothing + fn.SquaredDistance(TRUTH)).x, TRUTH)
