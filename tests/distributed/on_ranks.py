"""What each rank runs in `test_mpi.py`. The arguments are a scene and a folder."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from unlike_shards import market, problem

import splitsolve as ss
from splitsolve import functions as fn

comm = MPI.COMM_WORLD
fs, lam, violation = problem("logistic")
g = lam * fn.L1()


def answers(_):
    # The last rank has no blocks at all.
    def own(blocks):
        return [blocks[:2], blocks[2:], []][comm.rank]

    result, here = ss.consensus(own(fs), g, comm=comm), ss.consensus(fs, g)
    assert violation(result.x) < 1e-5
    assert result.objective == pytest.approx(here.objective)
    # Ranks also compare their arguments, and gather the notes and the result.
    assert result.profile["rounds"] <= here.profile["rounds"] + 3
    assert len(result.profile["shards"]) == len(fs)
    assert len({tuple(x) for x in comm.allgather(result.x)}) == 1
    agents, x, _ = market()
    assert_allclose(ss.exchange(own(agents), comm=comm).x, x, atol=1e-5)

    stop = ss.consensus(own(fs), g, comm=comm, callback=lambda at: comm.rank == 1)
    assert stop.status == "interrupted"

    def broken(*_):
        raise OSError("disk on fire")

    good = fn.SquaredDistance([1.0])
    for odd, options, message in [
        (fn.Custom(broken), {}, "shard 0 of rank 1: .*disk on fire"),
        (fn.SquaredDistance([1.0, 2.0]), {}, "shard 0 of rank 1 takes a variable of shape"),
        ("text", {}, "shard 0 of rank 1: .* must be a function"),
        (good, {"callback": broken}, "disk on fire"),
        (good, {"g": fn.L1()}, "every rank needs the same g"),
        (good, {"max_iter": 2}, "every rank needs the same max_iter"),
        (good, {"tol": -1}, "tol must be"),
    ]:
        block, options = (odd, options) if comm.rank == 1 else (good, {})
        with pytest.raises(Exception, match=message):
            ss.consensus([block], comm=comm, **options)

    for name, options in [
        ("g", {"g": fn.Box(0, 1e9 + comm.rank)}),
        ("g", {"g": fn.L1().of([[1 + 1e-9 * comm.rank]])}),
        ("warm_start", {"warm_start": [float(comm.rank)]}),
    ]:
        with pytest.raises(ValueError, match=f"every rank needs the same {name}"):
            ss.consensus([good], comm=comm, **options)
    with pytest.raises(ValueError, match="shape"):
        ss.consensus([good], fn.Point([0.0] * (1 + comm.rank)), comm=comm)
    empty = fn.Nonnegative().of([[1.0], [-1.0]], [1, 1])
    verdict = ss.consensus([empty if comm.rank == 1 else good], comm=comm)
    assert verdict.status == "primal_infeasible"

    regulariser = fn.Custom(broken if comm.rank == 1 else lambda v, step: v, convex=True)
    with pytest.raises(Exception, match="disk on fire"):
        ss.consensus([good], regulariser, comm=comm)


def kinks(_):
    """Least deviations beside a column of timestamps, on which a diagonal penalty crawls."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(60), rng.standard_normal((60, 5))]
    y = X @ rng.standard_normal(6) + rng.standard_normal(60)
    least = ss.minimize(fn.L1().of(X, y), tol=1e-9).objective
    X[:, 1] = 1.7e9 + 1e5 * X[:, 1]
    rows = slice(comm.rank, None, comm.size)
    by_rows = ss.consensus([fn.L1().of(X[rows], y[rows])], comm=comm)
    own = np.split(X, [1, 3], axis=1)[comm.rank]
    by_columns = ss.sharing([0 * fn.L1()], fn.L1().shift(y), maps=[own], comm=comm)
    for result in (by_rows, by_columns):
        assert (result.status, result.finished_by) == ("solved", "admm")
        assert abs(X @ result.x - y).sum() == pytest.approx(least, rel=1e-5)
        assert result.profile["rounds"] < 400

    box = fn.Box([comm.rank, 0], [comm.rank + 1.5, 1])
    assert ss.consensus([box], comm=comm).status == "primal_infeasible"
    assert ss.exchange([fn.Linear([float(comm.rank)])], comm=comm).status == "dual_infeasible"


def killed(folder):
    def die(at):
        if at.iteration == 7 and comm.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    ss.consensus(fs[comm.rank :: comm.size], g, comm=comm, checkpoint=folder, callback=die)


def resumed(folder):
    result = ss.consensus(fs[comm.rank :: comm.size], g, comm=comm, checkpoint=folder)
    assert violation(result.x) < 1e-5
    assert result.iterations < ss.consensus(fs, g).iterations


if __name__ == "__main__":
    scene, folder = sys.argv[1], Path(sys.argv[2])
    globals()[scene](folder)
    (folder / f"{scene}-{comm.rank}.passed").touch()
