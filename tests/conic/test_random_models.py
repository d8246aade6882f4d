"""Random CVXPY models, feasible or not and bounded or not, against Clarabel."""

from collections import Counter

import cvxpy as cp
import numpy as np
import pytest

from splitsolve.cvxpy import SplitSolve


def random_model(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([3, 12, 25])
    x, units = cp.Variable(size), 10 ** rng.uniform(-1, 1, size)

    def affine(rows=None):
        rows = rows or rng.choice([3, size, 3 * size])
        return (units * rng.standard_normal((rows, size))) @ x + rng.standard_normal(rows)

    def symmetric():
        square = cp.reshape(affine(9), (3, 3), order="F")
        return square + square.T

    def convex():
        atoms = [
            *(cp.norm, cp.sum_squares, cp.log_sum_exp, cp.norm1, cp.sum),
            lambda v: cp.sum(cp.logistic(v)),
            lambda v: cp.pnorm(v, 1.5),
            lambda v: -cp.sum(cp.entr(v[:2])),
            lambda v: cp.quad_over_lin(v[1:], v[0]),
            lambda _: cp.lambda_max(symmetric()),
        ]
        return atoms[rng.integers(len(atoms))](affine())

    limits = [
        lambda: convex() <= rng.choice([1, 5, 30]),
        lambda: affine(2) == 0,
        lambda: affine() <= 0,
        lambda: symmetric() >> 0,
    ]
    objective = sum(convex() for _ in range(rng.integers(1, 3)))
    chosen = rng.integers(len(limits), size=rng.integers(1, 3))
    return cp.Problem(cp.Minimize(objective), [limits[at]() for at in chosen])


def reference(problem):
    """Clarabel's status and optimum. It has none where it fails, as on some processors."""
    try:
        problem.solve(solver=cp.CLARABEL)
        if problem.status == "unbounded":
            # Clarabel says so of any problem with a ray, even one that has no feasible point.
            start = cp.Problem(cp.Minimize(0), problem.constraints + problem.objective.expr.domain)
            start.solve(solver=cp.CLARABEL)
            if start.status != "optimal":
                return start.status, np.inf
    except cp.SolverError:
        return None, None
    return problem.status, problem.solution.opt_val


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_verdicts_and_objectives_agree_wherever_clarabel_is_sure():
    compared = Counter()
    for seed in range(100):
        problem = random_model(seed)
        status, optimum = reference(problem)
        if status in ("optimal", "infeasible", "unbounded"):
            problem.solve(solver=SplitSolve(), max_iter=5000)
            expected = status, pytest.approx(optimum, rel=1e-4, abs=1e-4)
            assert (problem.status, problem.solution.opt_val) == expected, f"seed {seed}"
            compared[status] += 1
    assert len(compared) == 3
    assert compared.total() >= 80
