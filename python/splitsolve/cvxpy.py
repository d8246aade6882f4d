"""A solver for CVXPY: `problem.solve(solver=SplitSolve())`."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from . import cones
from ._arrays import NO_LIMIT
from ._extras import needs
from ._native import Result, __version__
from ._native.conic import Conic
from ._types import Array, LinearSolver

with needs("cvxpy"):
    import cvxpy.settings as keys
    from cvxpy.atoms import QuadForm, quad_over_lin
    from cvxpy.atoms.affine.affine_atom import AffAtom
    from cvxpy.constraints import SOC, ExpCone, PowCone3D, SvecPSD
    from cvxpy.reductions.solution import Solution, failure_solution
    from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
    from cvxpy.reductions.solvers.utilities import extract_dual_value, get_dual_values
    from cvxpy.utilities.psd_utils import TriangleKind

__all__ = ["SplitSolve"]

_STATUSES = {
    "solved": keys.OPTIMAL,
    "primal_infeasible": keys.INFEASIBLE,
    "dual_infeasible": keys.UNBOUNDED,
    "iteration_limit": keys.USER_LIMIT,
    "time_limit": keys.USER_LIMIT,
    "interrupted": keys.USER_LIMIT,
}

#: CVXPY asks `can_solve`, then reads `BOUNDED_VARIABLES`. Other threads may share the solver.
_takes_bounds = ContextVar("takes_bounds", default=True)


@dataclass
class _Kept:
    """The last problem solved, with what tells whether it can take the next one's data."""

    solver: Conic
    cones: list[cones.Cone]
    matrices: dict[str, Any]
    linear_solver: LinearSolver


class SplitSolve(ConicSolver):
    """splitsolve as a CVXPY solver.

    Options are the library's settings and `linear_solver`, given here or to `problem.solve`. The
    library's own result is in `problem.solver_stats.extra_stats`.
    """

    SUPPORTED_CONSTRAINTS: ClassVar = [
        *ConicSolver.SUPPORTED_CONSTRAINTS,
        *(SOC, ExpCone, PowCone3D, SvecPSD),
    ]
    PSD_TRIANGLE_KIND = TriangleKind.LOWER
    PSD_SQRT2_SCALING = True
    EXP_CONE_ORDER: ClassVar = [0, 1, 2]

    def __init__(self, **settings: Any) -> None:
        """Keep `settings` as the defaults of every solve."""
        super().__init__()
        self.settings = settings

    def __eq__(self, other: object) -> bool:
        """Compare by settings, so that CVXPY keeps its caches for a new `SplitSolve()`."""
        return isinstance(other, SplitSolve) and self.settings == other.settings

    def __hash__(self) -> int:
        """Hash as every other instance does."""
        return hash(self.name())

    def name(self) -> str:
        """Return the name that CVXPY reports."""
        return "SPLITSOLVE"

    def import_solver(self) -> None:
        """Do nothing, since this module is part of the solver."""

    def can_solve(self, problem_form: Any) -> bool:
        """Say whether the cones suit, and choose whether this problem's bounds come as rows.

        For a solver that takes bounds, CVXPY 1.10 infers some for the variables that stand for its
        atoms, and those of `abs(2 * (A @ x))` are wrongly 0 and 0. So bounds are taken as such only
        if there is no atom to stand for.
        """
        problem = getattr(problem_form, "_problem", None)
        plain = (AffAtom, QuadForm, quad_over_lin)
        _takes_bounds.set(
            problem is not None and all(issubclass(atom, plain) for atom in problem.atoms())
        )
        return bool(super().can_solve(problem_form))

    @property
    def BOUNDED_VARIABLES(self) -> bool:
        """Whether bounds come as such, for the problem that this thread last gave `can_solve`."""
        return _takes_bounds.get()

    def supports_quad_obj(self) -> bool:
        """Say that a quadratic objective goes with any cones."""
        return True

    def cite(self, data: Any) -> str:
        """Return a BibTeX entry."""
        return f"@misc{{splitsolve, title = {{splitsolve}}, note = {{Version {__version__}}}}}"

    def apply(self, problem: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the problem's data, with the counts that CVXPY's QP solvers also give."""
        data, inverse_data = super().apply(problem)
        data.update(n_eq=data[self.DIMS].zero, n_ineq=data[self.DIMS].nonneg)
        inverse_data["row_factors"] = _keep_large_limits(data)
        return data, inverse_data

    def solve_via_data(
        self,
        data: dict[str, Any],
        warm_start: bool,
        verbose: bool,
        solver_opts: dict[str, Any],
        solver_cache: dict[str, Any] | None = None,
    ) -> Result:
        """Solve, from the last answer and factorisation if `warm_start` allows."""
        cache = {} if solver_cache is None else solver_cache
        settings = {"verbose": verbose, **self.settings, **solver_opts}
        settings.pop("use_quad_obj", None)
        last = cache.get(self.name()) if warm_start else None
        kept = cache[self.name()] = _load(data, settings.pop("linear_solver", None), last)
        return kept.solver.solve(warn=False, **settings)

    def invert(self, solution: Result, inverse_data: Any) -> Solution:
        """Return the result in CVXPY's terms. An infeasible problem's duals are its certificate."""
        status = _STATUSES.get(solution.status, keys.SOLVER_ERROR)
        statistics = {
            keys.SOLVE_TIME: solution.profile["total"],
            keys.SETUP_TIME: solution.profile["scaling"] + solution.profile["factorization"],
            keys.NUM_ITERS: solution.iterations,
            keys.EXTRA_STATS: solution,
        }
        if status not in (*keys.SOLUTION_PRESENT, keys.INFEASIBLE):
            return failure_solution(status, statistics)
        found = solution.y if solution.certificate is None else solution.certificate
        multipliers = found * inverse_data["row_factors"]
        constraints = inverse_data[self.EQ_CONSTR] + inverse_data[self.NEQ_CONSTR]
        duals = get_dual_values(multipliers, extract_dual_value, constraints)
        if status == keys.INFEASIBLE:
            return failure_solution(status, statistics, duals)
        value = solution.objective + inverse_data[keys.OFFSET]
        return Solution(status, value, {inverse_data[self.VAR_ID]: solution.x}, duals, statistics)


def _is_large(limits: Array) -> NDArray[np.bool_]:
    return np.isfinite(limits) & (np.abs(limits) >= NO_LIMIT)


def _keep_large_limits(data: dict[str, Any]) -> Array | float:
    """Restate finite limits that the engine would drop, and return the factor on each row.

    Such a bound on a variable becomes a last row, and such a row is divided by a power of two.
    """
    A, b, dims = data[keys.A], data[keys.B], data[ConicSolver.DIMS]
    rows = len(b)
    for key, sign in [(keys.LOWER_BOUNDS, -1.0), (keys.UPPER_BOUNDS, 1.0)]:
        if data[key] is not None and (large := _is_large(data[key])).any():
            A = sp.vstack([A, sign * sp.eye(A.shape[1], format="csr")[large]], format="csc")
            b = np.r_[b, sign * data[key][large]]
            data[key] = np.where(large, sign * np.inf, data[key])
    data["bound_rows"], large = len(b) - rows, _is_large(b)
    large[dims.zero + dims.nonneg : rows] = False
    if not large.any():
        return 1.0
    factors = np.ones(len(b))
    factors[large] = np.ldexp(0.5, -np.frexp(b[large] / NO_LIMIT)[1])
    data[keys.A], data[keys.B] = (sp.diags(factors) @ A).tocsc(), factors * b
    return factors


def _cones(dims: Any) -> list[cones.Cone]:
    return [
        cones.Zero(dims.zero),
        cones.Nonnegative(dims.nonneg),
        *map(cones.SecondOrder, dims.soc),
        *map(cones.PSD, dims.psd),
        *[cones.Exponential()] * dims.exp,
        *(cones.Power(float(a)) for a in dims.p3d),
    ]


def _load(data: dict[str, Any], linear_solver: LinearSolver, kept: _Kept | None) -> _Kept:
    """Put the data in the kept solver if it has the same shape and method, or else in a new one."""
    listed = [*_cones(data[ConicSolver.DIMS]), cones.Nonnegative(data["bound_rows"])]
    matrices = {"P": data.get(keys.P), "A": data[keys.A]}
    vectors = {
        "q": data[keys.C],
        "b": np.where(data[keys.B] == np.inf, NO_LIMIT, data[keys.B]),
        "lb": data[keys.LOWER_BOUNDS],
        "ub": data[keys.UPPER_BOUNDS],
    }
    form = listed, _shapes(matrices), linear_solver
    if kept is None or (kept.cones, _shapes(kept.matrices), kept.linear_solver) != form:
        solver = Conic(cones=listed, linear_solver=linear_solver, **matrices, **vectors)
        return _Kept(solver, listed, matrices, linear_solver)
    old = kept.matrices
    changed = {name: M for name, M in matrices.items() if M is not None and (old[name] != M).nnz}
    kept.solver.update(**vectors, **changed)
    return _Kept(kept.solver, listed, matrices, linear_solver)


def _shapes(matrices: dict[str, Any]) -> list[tuple[int, int] | None]:
    return [None if matrix is None else matrix.shape for matrix in matrices.values()]
