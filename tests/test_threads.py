"""Programs large enough to take threads give the same bits on any number of them."""

import numpy as np
import pytest
import scipy.sparse as sp

import splitsolve as ss


def grid_qp():
    """Control of Poisson's equation, whose factor has many branches."""
    side = 70
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    n = side**2
    A = sp.hstack([sp.kronsum(line, line), -sp.eye(n)], format="csr")
    q = np.random.default_rng(0).normal(size=2 * n)
    bounds = {"lb": -np.ones(2 * n), "ub": np.ones(2 * n)}
    return lambda **settings: ss.solve_qp(
        sp.eye(2 * n), q, A, np.zeros(n), np.zeros(n), **bounds, **settings
    )


def scattered(rows, cols):
    rng = np.random.default_rng(1)
    return sp.random(rows, cols, density=5 / rows, format="csr", rng=rng), -rng.random(cols)


def packing_lp():
    """Its factor is nearly all one dense block."""
    A, q = scattered(800, 2000)
    P, l, u = sp.csr_matrix((2000, 2000)), np.full(800, -np.inf), np.ones(800)
    bounds = {"lb": np.zeros(2000), "ub": np.ones(2000)}
    return lambda **settings: ss.solve_qp(
        P, q, A, l, u, **bounds, linear_solver="sparse", **settings
    )


def dense_qp():
    rng = np.random.default_rng(2)
    root, A, q = rng.normal(size=(600, 600)), rng.normal(size=(300, 600)), rng.normal(size=600)
    return lambda **settings: ss.solve_qp(
        root @ root.T, 30 * q, A, -np.ones(300), np.ones(300), **settings
    )


def cone_program():
    A, q = scattered(2400, 900)
    b = np.tile([1.0, 0.0, 0.0], 800)
    cones = [ss.cones.SecondOrder(3)] * 800
    return lambda **settings: ss.solve_conic(sp.eye(900), q, A, b, cones, **settings)


@pytest.mark.parametrize("problem", [grid_qp, packing_lp, dense_qp, cone_program])
def test_answers_do_not_depend_on_the_threads(problem):
    solve = problem()
    alone = solve(threads=1)
    assert alone.status == "solved"
    for threads in (2, 3):
        shared = solve(threads=threads)
        assert shared.iterations == alone.iterations
        np.testing.assert_array_equal(shared.x, alone.x)
        np.testing.assert_array_equal(shared.y, alone.y)
