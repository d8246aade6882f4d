"""`f(x) + g(z)` subject to `Ax + Bz = c`."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn
from splitsolve import operators as op

rng = np.random.default_rng(0)
M, D, C = rng.standard_normal((20, 8)), rng.standard_normal(20), rng.standard_normal(8)
SQUARE, TALL, WIDE = (rng.standard_normal((8, cols)) for cols in (8, 5, 12))
SIDES = {
    "default": None,
    "identity": np.eye(8),
    "scalar": -2 * sp.eye(8),
    "diagonal": np.diag(np.arange(1.0, 9)),
    "tall": TALL,
    "wide": sp.csr_array(WIDE),
    "matrix-free": aslinearoperator(SQUARE),
}


def dense(side, sign):
    return sign * np.eye(8) if side is None else op.Matrix(side).toarray()


@pytest.mark.parametrize("B", SIDES.values(), ids=SIDES)
@pytest.mark.parametrize("A", [None, SQUARE, WIDE], ids=["default", "square", "wide"])
def test_any_constraint_meets_the_optimality_conditions(A, B):
    a, b = dense(A, 1), dense(B, -1)
    result = ss.admm(fn.Huber(0.5), 0.3 * fn.L1(), A, B, C)
    x, z, y = result.x, result.z, result.y
    assert result.status == "solved"
    assert_allclose(a @ x + b @ z, C, atol=1e-4)
    assert_allclose(np.clip(x, -0.5, 0.5), -a.T @ y, atol=1e-4)
    assert abs(b.T @ y).max() <= 0.3 + 1e-4
    assert_allclose((b.T @ y)[z != 0], -0.3 * np.sign(z[z != 0]), atol=1e-4)


def test_sums_on_both_sides():
    f, g = fn.LeastSquares(M, D) + fn.Nonnegative(), fn.L2() + fn.L1().of(op.Difference(8))
    x, z = cp.Variable(8), cp.Variable(8)
    objective = cp.sum_squares(M @ x - D) / 2 + cp.norm(z) + cp.tv(z)
    constraint = SQUARE @ x - z == C
    expected = optimum(cp.Problem(cp.Minimize(objective), [constraint, x >= 0]))
    result = ss.admm(f, g, SQUARE, c=C)
    assert result.objective == pytest.approx(expected, rel=3e-6)
    assert_allclose(result.y, constraint.dual_value, atol=1e-3)
    assert result.x.min() == 0


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize("iterations", [1, 2, 15])
def test_textbook_mode_is_the_three_updates(iterations):
    rho, x, z, u = 1.7, np.zeros(8), np.zeros(5), np.zeros(8)
    for _ in range(iterations):
        pull = M.T @ D + rho * SQUARE.T @ (C - TALL @ z - u)
        x = np.linalg.solve(M.T @ M + rho * SQUARE.T @ SQUARE, pull)
        z = np.linalg.solve(np.eye(5) + rho * TALL.T @ TALL, rho * TALL.T @ (C - SQUARE @ x - u))
        u += SQUARE @ x + TALL @ z - C
    settings = {"textbook": True, "rho": rho, "max_iter": iterations}
    result = ss.admm(fn.LeastSquares(M, D), fn.SquaredL2(), SQUARE, TALL, C, **settings)
    assert_allclose(np.r_[result.x, result.z, result.y], np.r_[x, z, rho * u], atol=1e-9)


def test_textbook_mode_solves_a_step_with_no_closed_form():
    f, g = fn.L1(), fn.SquaredDistance(C)
    result = ss.admm(f, g, WIDE, textbook=True)
    assert result.status == "solved"
    assert result.objective == pytest.approx(ss.admm(f, g, WIDE).objective, rel=1e-5)


def test_images_keep_their_shape():
    image = rng.standard_normal((6, 5))
    f, g, gradient = fn.SquaredDistance(image), 0.5 * fn.L21(), op.Gradient(image.shape)
    result = ss.admm(f, g, gradient)
    assert "DCT" in result.splitting
    assert_allclose(result.x, ss.minimize(f + g.of(gradient)).x, atol=1e-5)
    low_rank = ss.admm(fn.Nuclear(), 0.4 * fn.L1(), B=op.Identity(image.shape), c=image)
    assert_allclose(low_rank.x + low_rank.z, image, atol=1e-4)


def test_a_matrix_right_hand_side_fixes_the_shape():
    c = rng.standard_normal((6, 5))
    result = ss.admm(fn.Nuclear(), 0.4 * fn.L1(), 1, 1, c)
    assert_allclose(result.x + result.z, c, atol=1e-4)
    assert_allclose(ss.admm(fn.Nuclear(), 0.4 * fn.L1(), c=c).x, result.x, atol=1e-4)


@pytest.mark.parametrize("B", [None, TALL], ids=["eliminated", "stacked"])
def test_a_warm_start_at_the_answer_ends_at_once(B):
    problem = fn.LeastSquares(M, D), 2 * fn.L1(), SQUARE, B, C
    assert ss.admm(*problem, warm_start=ss.admm(*problem, tol=1e-9)).iterations == 1


def test_an_infeasible_constraint_has_a_certificate():
    result = ss.admm(fn.Box(0, 1), fn.Box(0, 1), c=[0.0, 3.0])
    y = result.certificate
    assert result.status == "primal_infeasible"
    # The least of y'(x - z - c) over the boxes is positive, so it is never zero.
    assert np.minimum(y, 0).sum() - np.maximum(y, 0).sum() - 3 * y[1] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A": TALL}, "A has 5 columns"),
        ({"A": M, "B": SQUARE}, "Bz has 8 entries"),
        ({"c": D}, "c has 20 entries"),
        ({"B": SQUARE * np.inf}, r"B\[0, 0\]"),
    ],
)
def test_bad_shapes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ss.admm(fn.LeastSquares(M, D), fn.L1(), **arguments)
