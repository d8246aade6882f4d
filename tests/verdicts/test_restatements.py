"""Restating a problem changes neither its verdict nor the accuracy of its answer."""

import itertools
import os
from functools import cache

import numpy as np
import pytest
from restatements import ENTRY_POINTS, LOSSES, RESTATEMENTS, cvxpy_model, planted

from peer import optimum

#: Set `SPLITSOLVE_SEED` to try other problems.
SEED = int(os.environ.get("SPLITSOLVE_SEED", "0"))

#: What the default tolerance of 1e-6 must give, in the objective and in each constraint.
ACCURACY = 1e-4


@cache
def solved(loss, constraints):
    problem = planted(loss, constraints, np.random.default_rng([SEED, len(loss), constraints]))
    model, x = cvxpy_model(problem)
    return problem, optimum(model), x.value


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning", "ignore:Solution may be")
@pytest.mark.parametrize("restate", RESTATEMENTS)
@pytest.mark.parametrize("polish", [True, False], ids=["polish", "admm_alone"])
@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_a_restated_problem_has_the_same_answer(entry, polish, restate):
    faults = []
    for at, (loss, constraints) in enumerate(itertools.product(LOSSES, [0, 2])):
        problem, least, solution = solved(loss, constraints)
        restated, back = restate(problem, solution, np.random.default_rng([SEED, at]))
        answer = ENTRY_POINTS[entry](restated, polish=polish, max_iter=20_000 if polish else 1000)
        if answer is None:
            continue
        status, case = answer[0], f"{loss} with {constraints} constraints"
        if status == "solved":
            x = back(answer[1])
            error = max([problem.objective(x) / least - 1, *(problem.C @ x / problem.d - 1)])
            if not error <= ACCURACY:
                faults.append(f"{case}: solved, but wrong by {error:.1e}")
        # ADMM alone has no bound on its iterations, so it must only be honest.
        elif polish or status != "iteration_limit":
            faults.append(f"{case}: {status}")
    assert not faults, "; ".join(faults)
