"""splitsolve and its peers on a QP. Each answer's value is `(x, y)` for the rows of `A`."""

from functools import partial

import clarabel
import numpy as np
import osqp
import scipy.sparse as sp
import scs

import splitsolve as ss
from harness import Answer, Solver

from ._qp_problems import Problem

#: Enough iterations that only the time limit stops a peer.
UNLIMITED = 10**9


def _status(word: str, solved: str, infeasible: str, unbounded: str) -> str:
    verdicts = {solved: "solved", infeasible: "primal_infeasible", unbounded: "dual_infeasible"}
    return verdicts.get(word, "unsolved")


def ours(name: str, dense: bool = False, **settings) -> Solver:
    """Return splitsolve on one thread, with the data as CSC or as dense arrays."""

    def prepare(qp: Problem, tol: float, time_limit: float):
        P, A = (qp.P.toarray(), qp.A.toarray()) if dense else (qp.P, qp.A)
        options = {"tol": tol, "time_limit": time_limit, "threads": 1, **settings}

        def solve() -> Answer:
            result = ss.solve_qp(P, qp.q, A, qp.l, qp.u, constant=qp.constant, **options)
            if result.status == "primal_infeasible":
                return Answer(result.certificate, result.status)
            return Answer(lambda: (result.x, result.y), result.status)

        return solve

    return Solver(name, prepare)


def osqp_options(tol: float, time_limit: float) -> dict:
    """Return OSQP's settings for a tolerance."""
    limits = {"max_iter": UNLIMITED, "time_limit": time_limit}
    return {"eps_abs": tol, "eps_rel": tol, "verbose": False, **limits}


def _osqp(qp: Problem, tol: float, time_limit: float):
    P = sp.triu(qp.P, format="csc")

    def solve() -> Answer:
        solver = osqp.OSQP()
        solver.setup(P, qp.q, qp.A, qp.l, qp.u, **osqp_options(tol, time_limit))
        result = solver.solve(raise_error=False)
        status = _status(result.info.status, "solved", "primal infeasible", "dual infeasible")
        return Answer((result.x, result.y), status)

    return solve


def _conic_form(qp: Problem):
    """Return `A`, `b` and the equalities' count, and the map from cone duals back to `y`."""
    equal = qp.l == qp.u
    rows = sp.eye(len(qp.l), format="csr")
    upper, lower = np.isfinite(qp.u) & ~equal, np.isfinite(qp.l) & ~equal
    pick = sp.vstack([rows[equal], rows[upper], -rows[lower]])
    b = np.r_[qp.u[equal], qp.u[upper], -qp.l[lower]]
    return sp.csc_matrix(pick @ qp.A), b, int(equal.sum()), pick.T.tocsr()


def _scs(qp: Problem, tol: float, time_limit: float, **backend):
    A, b, equalities, back = _conic_form(qp)
    if not len(b):
        A, b, back = sp.csc_matrix((1, len(qp.q))), np.ones(1), sp.csr_matrix((0, 1))
    data = {"P": sp.triu(qp.P, format="csc"), "A": A, "b": b, "c": qp.q}
    cone = {"z": equalities, "l": len(b) - equalities}
    options = {"eps_abs": tol, "eps_rel": tol, "max_iters": UNLIMITED, "verbose": False}

    def solve() -> Answer:
        result = scs.SCS(data, cone, time_limit_secs=time_limit, **options, **backend).solve()
        status = _status(result["info"]["status"], "solved", "infeasible", "unbounded")
        return Answer(lambda: (result["x"], back @ result["y"]), status)

    return solve


def _clarabel(qp: Problem, tol: float, time_limit: float):
    A, b, equalities, back = _conic_form(qp)
    P = sp.triu(qp.P, format="csc")
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(b) - equalities)]
    options = clarabel.DefaultSettings()
    options.verbose, options.time_limit, options.max_threads = False, time_limit, 1
    options.tol_feas = options.tol_gap_abs = options.tol_gap_rel = tol

    def solve() -> Answer:
        result = clarabel.DefaultSolver(P, qp.q, A, b, cones, options).solve()
        status = _status(str(result.status), "Solved", "PrimalInfeasible", "DualInfeasible")
        return Answer(lambda: (np.array(result.x), back @ np.array(result.z)), status)

    return solve


def _piqp(qp: Problem, tol: float, time_limit: float, dense: bool = False):
    import piqp  # Here, so that suites with other peers do not need it.

    A, size = qp.A.tocsr(), len(qp.q)
    # PIQP is faster when it gets bounds as bounds: the first unit row of each variable is one.
    units = np.flatnonzero(np.diff(A.indptr) == 1)
    units = units[(A.data[A.indptr[units]] == 1) & (qp.l[units] < qp.u[units])]
    bounded, first = np.unique(A.indices[A.indptr[units]], return_index=True)
    box, equal = units[first], qp.l == qp.u
    general = ~equal
    general[box] = False
    lb, ub = np.full(size, -np.inf), np.full(size, np.inf)
    lb[bounded], ub[bounded] = qp.l[box], qp.u[box]
    form = (lambda matrix: matrix.toarray(order="F")) if dense else sp.csc_matrix
    data = (form(qp.P), qp.q, form(A[equal]), qp.u[equal], form(A[general]))
    data += (qp.l[general], qp.u[general], lb, ub)

    def point(result):
        y = np.zeros(len(qp.l))
        y[equal], y[general] = result.y, result.z_u - result.z_l
        y[box] = (result.z_bu - result.z_bl)[bounded]
        return result.x, y

    def solve() -> Answer:
        solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
        options = solver.settings
        options.eps_abs = options.eps_rel = tol
        options.eps_duality_gap_abs = options.eps_duality_gap_rel = tol
        solver.setup(*data)
        words = ("PIQP_SOLVED", "PIQP_PRIMAL_INFEASIBLE", "PIQP_DUAL_INFEASIBLE")
        status = _status(solver.solve().name, *words)
        return Answer(lambda: point(solver.result), status)

    return solve


ADMM_PEERS = [
    Solver("SCS qdldl", partial(_scs, linear_solver="qdldl")),
    Solver("SCS", _scs),
    Solver("OSQP", _osqp, osqp.OSQP),
]
CLARABEL = Solver("Clarabel", _clarabel)
PIQP = Solver("PIQP", _piqp)
DENSE_PIQP = Solver("PIQP dense", partial(_piqp, dense=True))
