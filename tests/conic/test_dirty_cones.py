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
    for seed in range(100):
        A, x, s, y = sparse_planted(seed, 2)
        b = A @ (x + 1e6) + s
        q = -A.T @ y
        result = ss.solve_conic(None, q, A, b, LISTED, constant=-1e6 * q.sum(), max_iter=500)
        assert result.status in ("solved", "iteration_limit")
        if result.status == "solved":
            solved += 1
            assert np.abs(A @ result.x + result.s - b).max() < 1e-3
    assert solved >= 95


def test_columns_that_agree_to_five_digits():
    def collinear(A, rng):
        A[:, 1] = A[:, 0] + 1e-5 * A[:, 1]
        return A

    solved = 0
    for seed in range(100):
        A, x, s, y = sparse_planted(seed, 12, collinear)
        x[:2] += [1e5, -1e5]
        q = -A.T @ y
        result = ss.solve_conic(None, q, A, A @ x + s, LISTED, max_iter=500)
        assert result.status in ("solved", "iteration_limit")
        if result.status == "solved":
            solved += 1
            assert result.objective == pytest.approx(q @ x, rel=1e-3, abs=1e-3)
    assert solved >= 98
