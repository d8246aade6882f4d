"""splitsolve in fresh processes, alone or as MPI ranks, so that their peak memory can be read.

This file is also the program of each process.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from harness import Answer, Solver

from ._large_problems import data_bytes


def in_processes(name: str, ranks: int) -> Solver:
    """Return linearized ADMM on so many ranks of one thread. One process uses no MPI."""

    def prepare(problem, tol: float, time_limit: float):
        # The first process removes the folder when its input ends, as it does if ours is killed.
        folder = Path(tempfile.mkdtemp())
        for rank in range(ranks):
            (folder / f"share-{rank}").write_bytes(pickle.dumps(problem.share(rank, ranks)))
        launch = [Path(sys.executable).with_name("mpiexec"), "-iface", "lo", "-n", str(ranks)]
        program = [sys.executable, "-m", __name__, folder, *map(str, (ranks, tol, time_limit))]
        job = subprocess.Popen(
            [*launch, *program] if ranks > 1 else program,
            cwd=Path(__file__).parents[1],
            env=os.environ | {"UCX_TLS": "sm,self", "FI_PROVIDER": "shm"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        job.stdout.readline()

        def solve() -> Answer:
            job.stdin.write(b"solve\n")
            job.stdin.flush()
            job.stdout.readline()
            parts = [pickle.loads((folder / f"answer-{k}").read_bytes()) for k in range(ranks)]
            points, statuses, seconds, memory = zip(*parts, strict=True)
            xs, zs, ys = zip(*points, strict=True)
            point = xs[0], np.concatenate(zs), np.concatenate(ys)
            return Answer(point, statuses[0], max(seconds), max(memory))

        return solve

    return Solver(name, prepare)


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def _serve(folder: Path, ranks: int, tol: float, time_limit: float) -> None:
    """Solve once for each line of input, and print a line when ready and after each solve."""
    settings = {"tol": tol, "time_limit": time_limit, "threads": 1, "linear_solver": "linearized"}
    comm = None
    if ranks > 1:
        from mpi4py import MPI

        comm = settings["comm"] = MPI.COMM_WORLD
    rank = comm.rank if comm else 0

    def asked() -> bool:
        if comm:
            comm.barrier()
        line = None
        if rank == 0:
            print(flush=True)
            line = sys.stdin.readline()
        return bool(comm.bcast(line) if comm else line)

    with open(folder / f"share-{rank}", "rb") as file:
        problem = pickle.load(file)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    loaded, memory = _status_bytes("VmRSS"), None
    while asked():
        start = time.perf_counter()
        result = problem.solve(**settings)
        seconds = time.perf_counter() - start
        memory = memory or 1 + (_status_bytes("VmHWM") - loaded) / data_bytes(problem)
        answer = (result.x, result.z, result.y), result.status, seconds, memory
        (folder / f"answer-{rank}").write_bytes(pickle.dumps(answer))
    if rank == 0:
        shutil.rmtree(folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _serve(Path(sys.argv[1]), int(sys.argv[2]), *map(float, sys.argv[3:]))
