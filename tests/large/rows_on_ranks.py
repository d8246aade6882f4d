"""What each rank runs in `test_split_rows.py`. The arguments are a scene and a folder."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from scattered import planted_qp, planted_socp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitsolve as ss

comm = MPI.COMM_WORLD


def joined(own):
    return np.concatenate(comm.allgather(own))


def own_run(count):
    """Two unequal runs; a third rank gets nothing."""
    return [0, count // 3, count, count][comm.rank : comm.rank + 2]


def share(problem):
    if hasattr(problem, "cones"):
        return problem.part(*own_run(len(problem.cones)))
    return problem.rows(slice(*own_run(len(problem.l))))


def assert_optimal(problem, result):
    assert len({(result.x.tobytes(), result.objective) for result in comm.allgather(result)}) == 1
    slack = {"s": joined(result.s)} if hasattr(problem, "cones") else {}
    problem.assert_optimal(result, y=joined(result.y), **slack)


def answers(_):
    for planted, kind in [
        (planted_qp, "linear"),
        (planted_qp, "general"),
        (planted_socp, "general"),
    ]:
        problem, least = planted(0, kind, variables=40)
        own = share(problem)
        result = own.solve(comm=comm)
        assert_optimal(problem, result)
        assert result.objective == pytest.approx(least, rel=1e-5)
        assert len(result.y) == own.A.shape[0]
        assert result.profile["communication"] > 0 and result.profile["products"] > 0
        assert result.profile["rounds"] >= result.iterations
        warm = own.solve(comm=comm, warm_start=result, tol=1e-4)
        assert warm.status == "solved" and warm.iterations <= result.iterations / 3
        assert_optimal(problem, own.solve(comm=comm, A=aslinearoperator(own.A)))

    qp, _ = planted_qp(1, variables=40)
    nothing = {"A": None, "l": None, "u": None}
    assert_optimal(qp, qp.solve(comm=comm, **(nothing if comm.rank != 1 else {})))
    socp, _ = planted_socp(1, variables=40)
    nothing = {"A": None, "b": None, "cones": []}
    assert_optimal(socp, socp.solve(comm=comm, **(nothing if comm.rank != 1 else {})))

    infeasible = qp.contradicted()
    result = share(infeasible).solve(comm=comm)
    assert result.status == "primal_infeasible"
    infeasible.assert_farkas(joined(result.certificate))
    ray = ss.solve_qp(None, [-1, -1], [[1, -comm.rank - 1]], None, [1], comm=comm)
    assert ray.status == "dual_infeasible"


def endings(_):
    def broken(*_):
        raise OSError("disk on fire")

    for planted, side in [(planted_qp, "u"), (planted_socp, "b")]:
        own = share(planted(2, "general", variables=40)[0])
        calls = iter(range(100))
        late = LinearOperator(
            own.A.shape,
            lambda x, A=own.A, calls=calls: broken() if next(calls, None) is None else A @ x,
            own.A.T.dot,
        )
        for options, message in [
            ({"A": own.A * np.nan}, "(?s)(?=.*rank 1).*A"),
            ({"A": own.A[:, 1:]}, "(?s)(?=.*rank 1).*A is"),
            ({"A": "text"}, "rank 1 failed: A must be"),
            ({side: np.ones(3)}, "rank 1"),
            ({"q": 2 * own.q}, "every rank needs the same q"),
            ({"P": 2 * own.P}, "every rank needs the same P"),
            ({"tol": 1e-3}, "every rank needs the same tol"),
            ({"tol": -1}, "tol must be"),
            ({"constant": "one"}, "constant must be a number"),
            ({"linear_solver": 3}, "linear_solver must be"),
            ({"checkpoint": 3}, "checkpoint must be a path"),
            ({"tolerance": 1}, "unknown setting"),
            ({"warm_start": np.ones(3)}, "warm_start"),
            ({"callback": broken}, "disk on fire"),
            ({"A": late}, "disk on fire"),
        ]:
            with pytest.raises((ValueError, TypeError, OSError), match=message):
                own.solve(comm=comm, **(options if comm.rank == 1 else {}))
        with pytest.raises(ValueError, match="linear_solver"):
            own.solve(comm=comm, linear_solver="sparse")
        with pytest.raises(ValueError, match="convex|semidefinite"):
            replace(own, P=-own.P).solve(comm=comm)
        assert own.solve(comm=comm, callback=lambda at: comm.rank == 1).status == "interrupted"
        with pytest.warns(ss.ConvergenceWarning):
            result = own.solve(comm=comm, time_limit=0 if comm.rank == 1 else None)
        assert result.status == "time_limit"


def _long_runs():
    return [planted(3, "general", variables=40)[0] for planted in (planted_qp, planted_socp)]


def stopped(folder):
    for at, problem in enumerate(_long_runs()):
        assert (
            share(problem).solve(comm=comm, checkpoint=folder / f"{at}", tol=1e-9).status
            == "solved"
        )


def resumed(folder):
    for at, problem in enumerate(_long_runs()):
        # The ranks also hold their rows in the opposite order.
        reverse = comm.Split(0, -comm.rank)
        own, seen = share(problem), {}
        for name, path in [("fresh", None), ("resumed", folder / f"{at}")]:
            checks = seen[name] = []
            result = own.solve(comm=reverse, checkpoint=path, tol=1e-9, callback=checks.append)
            assert_optimal(problem, result)
        assert seen["resumed"][0].primal_residual < 0.1 * seen["fresh"][0].primal_residual
        with pytest.raises(ValueError, match="checkpoint is of"):
            replace(own, A=2 * own.A).solve(comm=comm, checkpoint=folder / f"{at}")


if __name__ == "__main__":
    for scene in sys.argv[2:]:
        globals()[scene](Path(sys.argv[1]))
    (Path(sys.argv[1]) / f"{'-'.join(sys.argv[2:])}-{comm.rank}.passed").touch()
