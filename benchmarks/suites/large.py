"""Programs too large to factorise, against HiGHS's two PDLPs, OSQP and SCS.

A problem's name ends in its size: entries for an LP, and variables for the others. So
`--cases 1e5` runs the smallest.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import highspy
import numpy as np
import osqp
import scipy.sparse as sp

from harness import FAILED_TEST, FALSE_VERDICT, SOLVED, UNSOLVED, Answer, Solver, Table

from . import _conic_problems, _qp_problems, _qp_solvers, conic, qp
from . import _large_problems as problems
from ._large_problems import Boxed, Coned
from ._large_ranks import in_processes

TIME_LIMIT = 120
ENTRIES = ("1e5", "1e6", "1e7")
VARIABLES = ("1e5", "1e6")


def _ours(name: str, **settings) -> Solver:
    def prepare(problem: Boxed | Coned, tol: float, time_limit: float):
        options = {"tol": tol, "time_limit": time_limit, "threads": 1, **settings}

        def solve() -> Answer:
            try:
                result = problem.solve(**options)
            except ValueError:
                if "linear_solver" not in settings:
                    raise
                return Answer(None, "a factor too large to store")
            return Answer((result.x, result.z, result.y), result.status)

        return solve

    return Solver(name, prepare, tightenings=(1,))


def _highs(lp: Boxed, tol: float, time_limit: float, method: str):
    A, model = lp.A.tocsc(), highspy.HighsLp()
    model.num_row_, model.num_col_ = A.shape
    model.col_cost_, model.col_lower_, model.col_upper_ = lp.q, lp.lb, lp.ub
    model.row_lower_, model.row_upper_ = lp.l, lp.u
    matrix = model.a_matrix_
    matrix.start_, matrix.index_, matrix.value_ = A.indptr, A.indices, A.data
    options = {"output_flag": False, "solver": method, "threads": 1, "kkt_tolerance": tol}

    def solve() -> Answer:
        solver = highspy.Highs()
        for name, value in (options | {"time_limit": float(time_limit)}).items():
            solver.setOptionValue(name, value)
        solver.passModel(model)
        solver.run()
        # HiGHS says "unknown" when PDLP's answer fails its own second test. Ours decides.
        ended = (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kUnknown)
        point = solver.getSolution()
        return Answer(
            lambda: (np.array(point.col_value), None, -np.array(point.row_dual)),
            "solved" if solver.getModelStatus() in ended else "unsolved",
        )

    return solve


def _as_rows(problem: Boxed) -> _qp_problems.Problem:
    """Return the problem with its bounds as the last rows of `A`."""
    A = sp.vstack([problem.A, sp.eye(len(problem.q))])
    l, u = np.r_[problem.l, problem.lb], np.r_[problem.u, problem.ub]
    return _qp_problems.problem(problem.P, problem.q, A, l, u)


def _as_conic(problem: Coned) -> _conic_problems.Problem:
    return _conic_problems.Problem(problem.q, problem.A, problem.b, problem.cones, "solved", None)


def _osqp(problem: Boxed, tol: float, time_limit: float):
    return _qp_solvers._osqp(_as_rows(problem), tol, time_limit)


def _scs(problem: Boxed | Coned, tol: float, time_limit: float, **backend):
    if isinstance(problem, Boxed):
        return _qp_solvers._scs(_as_rows(problem), tol, time_limit, **backend)
    return conic._scs(_as_conic(problem), tol, time_limit, **backend)


def _passes(problem: Boxed, x: np.ndarray, y: np.ndarray, tol: float) -> bool:
    """Apply the tests of a QP. Where `y` leaves out the bounds, reduced costs stand in."""
    rows = _as_rows(problem)
    if len(y) == len(rows.l):
        return qp.passes(rows, x, y, tol)
    reduced = -(rows.P @ x + problem.q + problem.A.T @ y)
    on_bound = x == np.where(reduced > 0, problem.ub, problem.lb)
    bounded = np.isfinite(problem.lb) | np.isfinite(problem.ub)
    choices = reduced, reduced * on_bound
    return any(qp.passes(rows, x, np.r_[y, choice[bounded]], tol) for choice in choices)


def judge(problem: Boxed | Coned, answer: Answer, tol: float) -> str:
    """Judge a point `(x, ..., y)` by the tests of optimality. Every problem has a solution."""
    if answer.status != "solved":
        return FALSE_VERDICT if answer.status.endswith("infeasible") else UNSOLVED
    point = answer.value() if callable(answer.value) else answer.value
    if isinstance(problem, Boxed):
        passed = _passes(problem, point[0], point[-1], tol)
    else:
        passed = _conic_problems.passes(_as_conic(problem), *point, tol)
    return SOLVED if passed else FAILED_TEST


def _sized(sizes: tuple[str, ...], *families) -> dict:
    return {
        f"{f.__name__} {size}": partial(f, int(float(size))) for size in sizes for f in families
    }


def tables(data: Path | None) -> list[Table]:
    """Return the races against peers, and those of splitsolve against itself."""
    lps = _sized(ENTRIES, problems.packing, problems.covering, problems.flow)
    if data is not None:
        lps["nug15"] = partial(problems.from_file, data / "netlib_large" / "nug15.mps.gz")
    qps = _sized(VARIABLES, problems.scattered_qp, problems.separable_qp)
    socps = _sized(VARIABLES, problems.robust_lp, problems.sum_of_norms)
    highs = [Solver(method, partial(_highs, method=method)) for method in ("hipdlp", "pdlp")]
    scs = [
        Solver("SCS indirect", partial(_scs, linear_solver="cpu_indirect")),
        Solver("SCS direct", _scs),
    ]
    default, found = [_ours("splitsolve")], []

    def table(name: str, title: str, cases: dict, ours: list, peers: list) -> Table:
        return Table(f"large-{name}", title, cases, ours, peers, judge, 1e-4, TIME_LIMIT)

    for loose in (
        table("lp", "LPs", lps, default, highs),
        table("qp", "QPs", qps, default, [*scs, Solver("OSQP", _osqp, osqp.OSQP)]),
        table("socp", "Second-order cone programs", socps, default, scs),
    ):
        looser = None
        for tol in ("1e-4", "1e-6"):
            names = {"name": f"{loose.name}-{tol}", "title": f"{loose.title} at {tol}"}
            found.append(replace(loose, **names, tol=float(tol), looser=looser))
            looser = names["name"]

    every = lps | qps | socps
    forced = [_ours(name, linear_solver=name) for name in ("linearized", "sparse")]
    threads = [_ours("two threads", threads=2)], [_ours("one thread")]
    ranks = [in_processes("two ranks", 2)], [in_processes("one process", 1)]
    return [
        *found,
        table("choice", "The default against both forced choices, at 1e-4", every, default, forced),
        table("threads", "Two threads at 1e-4", every, *threads),
        table("ranks", "Two ranks at 1e-4, and peak memory with no factor", every, *ranks),
    ]
