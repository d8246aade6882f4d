"""Planted cone programs, restated so that the data misleads the scaling and the norms."""

import numpy as np
import pytest
from cone_problems import complementary_pair

import splitsolve as ss
from splitsolve import cones

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")

LISTED = [
    *(cones.SecondOrder(4), cones.Zero(1), cones.PSD(3), cones.Exponential()),
    *(cones.Power(0.3), cones.Nonnegative(4)),
]


def sparse_planted(seed, variables, columns=lambda A, rng: A):
    """Return a sparse `A`, and the `x`, `s` and `y` of a solution."""
    rng = np.random.default_rng(seed)
    s, y = map(np.concatenate, zip(*(complementary_pair(c, rng) for c in LISTED), strict=True))
    A = rng.standard_normal((len(s), variables)) * (rng.random((len(s), variables)) < 0.4)
    return columns(A, rng), rng.standard_normal(variables), s, y


def test_a_gentle_ray_beside_large_costs_is_found():
    for seed in range(20):
        A, x, s, y = sparse_planted(seed, 4)
        q, b = np.r_[-1e7 * A.T @ y, -1], A @ x + s
        result = ss.solve_conic(None, q, np.c_[A, -s], b, LISTED, max_iter=3000)
        assert result.status == "dual_infeasible"


def test_a_distant_origin_loosens_no_row_and_proves_nothing():
    solved = 0
    for seed in [*range(96), 326, 435, 1041, 1158]:
        A, x, s, y = sparse_planted(seed, 2)
        b = A @ (x + 1e6) + s
        q = -A.T @ y
        result = ss.solve_conic(None, q, A, b, LISTED, constant=-1e6 * q.sum(), max_iter=500)
        assert result.status in ("solved", "iteration_limit")
        if result.status == "solved":
            solved += 1
            assert np.abs(A @ result.x + result.s - b).max() < 1e-3
    assert solved >= 95


def test_columns_that_agree_to_nearly_six_digits():
    def collinear(A, rng):
        A[:, 1] = A[:, 0] + 2e-6 * A[:, 1]
        return A

    solved = 0
    for seed in range(100):
        A, x, s, y = sparse_planted(seed, 12, collinear)
        x[:2] += [5e5, -5e5]
        q = -A.T @ y
        result = ss.solve_conic(None, q, A, A @ x + s, LISTED, max_iter=500)
        assert result.status in ("solved", "iteration_limit")
        if result.status == "solved":
            solved += 1
            assert result.objective == pytest.approx(q @ x, rel=1e-3, abs=1e-3)
    assert solved >= 98


def test_products_alone_see_a_slight_slope_along_nearly_dependent_columns():
    def collinear(A, rng):
        A[:, 1] = A[:, 0] + 1e-6 * A[:, 1]
        return A

    for seed in range(40):
        A, x, s, _ = sparse_planted(seed, 4, collinear)
        x[:2] += [1e6, -1e6]
        # The least distance, which least squares give.
        listed, b = [cones.SecondOrder(len(s) + 1)], np.r_[0, A @ x + s]
        A, q = np.block([[np.zeros(4), -1], [A, np.zeros((len(s), 1))]]), np.eye(5)[4]
        least = np.linalg.norm(s - A[1:, :4] @ np.linalg.lstsq(A[1:, :4], s)[0])
        result = ss.solve_conic(None, q, A, b, listed, linear_solver="linearized", max_iter=2000)
        assert result.status == "iteration_limit" or result.objective < 1.001 * least
