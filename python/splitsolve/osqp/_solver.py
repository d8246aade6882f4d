"""The class `OSQP`."""

import copy
import math
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._arrays import NO_LIMIT, as_array
from .._native import NotConvexError, Result
from .._native.qp import QP
from .._types import Array, MatrixLike, Settings
from ._constants import STATUSES, OSQPException, SolverError, algebra_available, constant
from ._settings import SMALLEST_TOL, OSQPSettings

#: `polishing` asks for an answer that is exact but for rounding, which this tolerance gives.
POLISHED_TOL = 1e-9


class OSQP:
    """Solves `minimise x'Px / 2 + q'x subject to l <= Ax <= u`, with OSQP's methods."""

    capabilities = 0

    def __init__(self, algebra: str = "builtin") -> None:
        """Make a solver with no problem yet."""
        if not algebra_available(algebra):
            raise RuntimeError(f"Algebra {algebra} not available")
        self.algebra, self.settings = algebra, OSQPSettings()
        self.m: int | None = None
        self.n: int | None = None
        self._problem: QP | None = None
        self._matrices: dict[str, Any] = {}
        self._vectors: dict[str, Any] = {}
        self._is_convex = True
        #: The last answer, and whether `warm_start` has changed it since.
        self._point: tuple[Array, Array] = (np.zeros(0), np.zeros(0))
        self._is_moved = False
        self._seconds = {"setup_time": 0.0, "update_time": 0.0}
        self._is_first_solve = True

    def setup(
        self,
        P: MatrixLike | None = None,
        q: ArrayLike | None = None,
        A: MatrixLike | None = None,
        l: ArrayLike | None = None,
        u: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        """Take the problem and the settings. Only the upper triangle of `P` is read."""
        started, new_settings = perf_counter(), OSQPSettings().changed(settings)
        matrices = {"P": _stored(P, upper=True), "A": _stored(A)}
        try:
            problem, is_convex = _build(matrices, q, l, u, new_settings.sigma)
        except ValueError as error:
            is_nonconvex = isinstance(error, NotConvexError)
            code = "OSQP_NONCVX_ERROR" if is_nonconvex else "OSQP_DATA_VALIDATION_ERROR"
            raise OSQPException(SolverError[code], error) from None
        self.settings, self._matrices, self._vectors = (
            new_settings,
            matrices,
            _copies(q=q, l=l, u=u),
        )
        self._problem, self._is_convex = problem, is_convex
        given = [matrix.shape[1] for matrix in matrices.values() if matrix is not None]
        self.n = given[0] if given else np.size(np.asarray(q))
        self.m = 0 if A is None else matrices["A"].shape[0]
        self._point, self._is_moved = (np.zeros(self.n), np.zeros(self.m)), False
        self._seconds = {"setup_time": perf_counter() - started, "update_time": 0.0}
        self._is_first_solve = True

    def update(
        self,
        q: ArrayLike | None = None,
        l: ArrayLike | None = None,
        u: ArrayLike | None = None,
        Px: ArrayLike | None = None,
        Px_idx: ArrayLike | None = None,
        Ax: ArrayLike | None = None,
        Ax_idx: ArrayLike | None = None,
    ) -> None:
        """Replace vectors, or stored entries of `A` and of `P`'s upper triangle, in CSC order."""
        started, problem = perf_counter(), self._require_setup()
        changes = {"P": (Px, Px_idx), "A": (Ax, Ax_idx)}
        matrices = {
            name: _with_entries(name, self._matrices[name], values, places)
            for name, (values, places) in changes.items()
            if values is not None and np.size(values) > 0
        }
        try:
            problem.update(q=q, l=l, u=u, **matrices)
            self._is_convex |= "P" in matrices
        except NotConvexError:
            problem.update(q=q, l=l, u=u, A=matrices.get("A"))
            self._is_convex = False
        self._matrices.update(matrices)
        self._vectors.update(_copies(q=q, l=l, u=u))
        self._seconds["update_time"] += perf_counter() - started

    def update_settings(self, **settings: Any) -> None:
        """Change settings, by OSQP's names."""
        self.settings = self.settings.changed(settings)

    def warm_start(self, x: ArrayLike | None = None, y: ArrayLike | None = None) -> None:
        """Start the next solve from `x`, `y` or both."""
        self._require_setup()
        point = [np.nan_to_num(part) for part in self._point]
        for at, (name, given) in enumerate([("x", x), ("y", y)]):
            if given is not None:
                values = np.array(as_array(given, name)).ravel()
                if len(values) != len(point[at]) or not np.isfinite(values).all():
                    raise ValueError(f"{name} must have {len(point[at])} finite entries")
                point[at] = values
        self._point, self._is_moved = (point[0], point[1]), True
        self.settings.warm_starting = True

    def solve(self, raise_error: bool | None = None) -> SimpleNamespace:
        """Return `x`, `y`, `info`, `prim_inf_cert` and `dual_inf_cert`."""
        problem, (x, y) = self._require_setup(), self._point
        info = SimpleNamespace(**_BLANK_INFO, **self._seconds)
        found = SimpleNamespace(info=info, prim_inf_cert=y * np.nan, dual_inf_cert=x * np.nan)
        if self._is_convex:
            result = self._run(problem, info)
            factors = self._row_factors(result)
            if factors is not None:
                result = self._run(self._with_scaled_rows(factors), info)
            self._report(result, factors, found)
        else:
            info.status_val, info.status = STATUSES["nonconvex"]
            found.x, found.y = x * np.nan, y * np.nan
        before = info.setup_time if self._is_first_solve else info.update_time
        info.run_time = before + info.solve_time + info.polish_time
        self._seconds["update_time"], self._is_first_solve = 0.0, False
        if raise_error and info.status != "solved":
            raise OSQPException(info.status_val, f"the solve ended with status {info.status!r}")
        return found

    def _run(self, problem: QP, info: SimpleNamespace) -> Result:
        """Solve to OSQP's tolerances, then polish. Counts and times go to `info`."""
        started, settings = perf_counter(), self.settings.translated()
        if not self.settings.warm_starting:
            problem.forget()
        elif self._is_moved:
            settings["warm_start"] = self._point
        result = problem.solve(warn=False, **settings)
        info.iter = result.iterations
        while (tol := self._tighter(result, settings["tol"])) is not None:
            result, settings["tol"] = self._resume(problem, tol, info.iter, started), tol
            info.iter += result.iterations
        info.solve_time = perf_counter() - started
        if result.status == "solved" and self.settings.polishing:
            polished = self._resume(problem, min(POLISHED_TOL, settings["tol"]), info.iter, started)
            info.status_polish = 1 if polished.status == "solved" else -1
            result = polished if polished.status == "solved" else result
            info.polish_time = perf_counter() - started - info.solve_time
        return result

    def _tighter(self, result: Result, tol: float) -> float | None:
        """Return the tolerance to go on to, if a solved run fails OSQP's own test.

        That allows a residual of `eps_abs + eps_rel * size`, and the library's `tol * (1 + size)`.
        """
        eps_abs, eps_rel = self.settings.eps_abs, self.settings.eps_rel
        if result.status != "solved" or tol <= max(SMALLEST_TOL, min(eps_abs, eps_rel)):
            return None
        trace, needed = result.trace, []
        for side, residual in [("primal", result.primal_residual), ("dual", result.dual_residual)]:
            size = max(0.0, trace[f"{side}_tolerance"][-1] / tol - 1)
            if residual > (allowed := eps_abs + eps_rel * size):
                needed.append(allowed / (1 + size))
        return max(SMALLEST_TOL, min(tol / 2, *needed)) if needed else None

    def _resume(self, problem: QP, tol: float, iterations: int, started: float) -> Result:
        """Go on to a smaller tolerance, within what is left of the budgets."""
        settings: Settings = {**self.settings.translated(), "tol": tol}
        settings["max_iter"] = max(1, self.settings.max_iter - iterations)
        if limit := settings["time_limit"]:
            settings["time_limit"] = max(0.0, limit - (perf_counter() - started))
        return problem.solve(warn=False, **settings)

    def _row_factors(self, result: Result) -> Array | None:
        """Return the powers of two that bring each row's finite limits under `NO_LIMIT`.

        The engine takes a larger limit for none, and OSQP does not. `None` means that the result
        stands, because it breaks no such limit.
        """
        is_far = result.status == "solved" and np.abs(result.z).max(initial=0) >= NO_LIMIT
        if not is_far and result.status != "dual_infeasible":
            return None
        limits = np.abs([self._limits("l", -np.inf), self._limits("u", np.inf)])
        largest = np.where(np.isfinite(limits), limits, 0).max(axis=0)
        if not (largest >= NO_LIMIT).any():
            return None
        factors: Array = np.ldexp(1.0, -np.frexp(largest / NO_LIMIT)[1].clip(0))
        return factors

    def _limits(self, name: str, none: float) -> Array:
        """Return `l` or `u`, with an infinity wherever OSQP sees no limit."""
        given = np.array(self._vectors.get(name, none), dtype=float).ravel()
        limits = np.where(np.abs(given) < constant("OSQP_INFTY"), given, none)
        return np.broadcast_to(limits, len(self._point[1]))

    def _with_scaled_rows(self, factors: Array) -> QP:
        l, u = factors * self._limits("l", -np.inf), factors * self._limits("u", np.inf)
        A = sp.diags(factors) @ self._matrices["A"]
        return QP(self._matrices["P"], self._vectors.get("q"), A, l, u)

    def _report(self, result: Result, row_factors: Array | None, found: SimpleNamespace) -> None:
        def unscaled(multipliers: Array) -> Array:
            return multipliers if row_factors is None else row_factors * multipliers

        info = found.info
        info.status_val, info.status = STATUSES[result.status]
        info.prim_res, info.dual_res = result.primal_residual, result.dual_residual
        info.obj_val, info.duality_gap = result.objective, result.gap
        info.dual_obj_val, info.rho_estimate = result.objective - result.gap, self.settings.rho
        found.x, found.y, self._is_moved = result.x, unscaled(result.y), False
        if result.certificate is None:
            self._point = (found.x.copy(), found.y.copy())
        elif result.status == "primal_infeasible":
            found.prim_inf_cert, info.obj_val = unscaled(result.certificate), constant("OSQP_INFTY")
        else:
            found.dual_inf_cert, info.obj_val = result.certificate, -constant("OSQP_INFTY")

    def _require_setup(self) -> QP:
        if self._problem is None:
            raise OSQPException(SolverError.OSQP_WORKSPACE_NOT_INIT_ERROR, "call setup first")
        return self._problem

    @property
    def solver_type(self) -> str:
        """The setting of this name. The library chooses its own linear solver."""
        return "direct" if self.settings.linsys_solver == 1 else "indirect"

    @property
    def cg_preconditioner(self) -> str | None:
        """The setting of this name."""
        return "diagonal" if self.settings.cg_precond == 1 else None

    def constant(self, which: str) -> float:
        """Return the value of a constant such as `"OSQP_INFTY"`."""
        return constant(which)

    def has_capability(self, capability: str) -> bool:
        """Say whether there is a capability such as `"OSQP_CAPABILITY_CODEGEN"`."""
        return capability in ("OSQP_CAPABILITY_DIRECT_SOLVER", "OSQP_CAPABILITY_UPDATE_MATRICES")

    def codegen(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Raise `NotImplementedError`."""
        raise NotImplementedError("splitsolve.osqp has no code generation: use OSQP itself for it")

    def adjoint_derivative_compute(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Raise `NotImplementedError`."""
        raise NotImplementedError("splitsolve.osqp has no derivatives: use OSQP itself for them")

    adjoint_derivative_get_mat = adjoint_derivative_get_vec = adjoint_derivative_compute


#: `info` before a solve fills it in. What only OSQP's own iteration defines stays as it is here.
_BLANK_INFO = {
    **dict.fromkeys(["obj_val", "dual_obj_val", "prim_res", "dual_res", "duality_gap"], math.nan),
    **dict.fromkeys(["primdual_int", "rel_kkt_error", "rho_estimate"], math.nan),
    **dict.fromkeys(["iter", "rho_updates", "status_polish"], 0),
    **dict.fromkeys(["solve_time", "polish_time"], 0.0),
}


def _copies(**vectors: ArrayLike | None) -> dict[str, Any]:
    return {name: copy.copy(vector) for name, vector in vectors.items() if vector is not None}


def _stored(matrix: Any, upper: bool = False) -> Any:
    """Return a copy in CSC form, whose entries are in the order that `update` indexes.

    OSQP sorts the caller's own CSC matrix, and programs then take that order from its `data`.
    """
    if matrix is None:
        return None
    stored = sp.csc_matrix(matrix, dtype=float, copy=True)
    if upper:
        columns = np.repeat(np.arange(stored.shape[1]), np.diff(stored.indptr))
        if (stored.indices > columns).any():
            return sp.triu(stored, format="csc")
    if not stored.has_sorted_indices:
        stored.sort_indices()
        if sp.issparse(matrix) and matrix.format == "csc":
            matrix.sort_indices()
    return stored


def _build(matrices: dict[str, Any], q: Any, l: Any, u: Any, sigma: float) -> tuple[QP, bool]:
    """Return the problem and whether it is convex.

    Like OSQP, this refuses a nonconvex `P` only if `sigma` on its diagonal does not hide that.
    """
    P, A = matrices["P"], matrices["A"]
    try:
        return QP(P, q, A, l, u), True
    except NotConvexError:
        # Built from triplets, since a sum would drop the stored zeros that updates may fill.
        given, diagonal = P.tocoo(), np.arange(P.shape[0])
        places = np.r_[given.row, diagonal], np.r_[given.col, diagonal]
        shifted = sp.csc_matrix((np.r_[given.data, np.full(len(diagonal), sigma)], places))
        return QP(shifted, q, A, l, u), False


def _with_entries(name: str, matrix: Any, values: ArrayLike, places: ArrayLike | None) -> Any:
    """Return `matrix` with new stored entries: all of them, or those at `places`."""
    count, entries = 0 if matrix is None else matrix.nnz, as_array(values, f"{name}x").ravel()
    at = None if places is None or np.size(places) == 0 else np.ravel(places)
    if len(entries) != (needed := count if at is None else len(at)):
        raise ValueError(f"{name}x has {len(entries)} entries but needs {needed}")
    # The copy shares the pattern; SciPy's would check it again, which outlasts a solve.
    changed = copy.copy(matrix)
    if at is None:
        changed.data = entries.copy()
        return changed
    whole = at if at.dtype.kind in "iu" else np.nan_to_num(at, nan=-1).clip(-1, count).astype(int)
    if whole.min() < 0 or whole.max() >= count or (whole is not at and (whole != at).any()):
        raise ValueError(f"{name}x_idx must hold whole numbers from 0 to {count - 1}")
    changed.data = matrix.data.copy()
    changed.data[whole] = entries
    return changed
