"""An independent answer, from a peer whose own failure must not fail a test."""

import warnings

import cvxpy as cp
import pytest

PEERS = {"CLARABEL": {}, "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 50_000}}


def optimum(problem):
    """Solve a CVXPY problem by the first peer that is sure. If none is, skip the test."""
    for solver, settings in PEERS.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                value = problem.solve(solver=solver, **settings)
        except cp.SolverError:
            continue
        if problem.status in ("optimal", "infeasible", "unbounded"):
            return value
    pytest.skip("no peer solves this problem on this machine")
