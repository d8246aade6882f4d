"""OSQP's settings, and what they mean for the library's."""

from dataclasses import dataclass, replace
from typing import Any

from .._types import Settings
from ._constants import OSQPException, SolverError

#: What earlier versions of OSQP called some settings.
_EARLIER_NAMES = {"polish": "polishing", "warm_start": "warm_starting"}

#: Settings that OSQP takes as words, each with the field that it sets and the words' values.
_WORDS: dict[str, tuple[str, dict[str | None, int]]] = {
    "solver_type": ("linsys_solver", {"direct": 1, "indirect": 2}),
    "cg_preconditioner": ("cg_precond", {None: 0, "diagonal": 1}),
}

#: A larger tolerance than this accepts anything.
LOOSEST_TOL = 0.1

#: Rounding keeps a run from reaching a smaller tolerance than this.
SMALLEST_TOL = 1e-13


@dataclass
class OSQPSettings:
    """Every setting of OSQP, with its default."""

    eps_abs: float = 1e-3
    eps_rel: float = 1e-3
    max_iter: int = 4000
    time_limit: float = 1e10
    polishing: bool = False
    warm_starting: bool = True
    verbose: bool = True
    sigma: float = 1e-6

    # These tune OSQP's own iteration, so they are kept and have no effect.
    rho: float = 0.1
    rho_is_vec: bool = True
    alpha: float = 1.6
    scaling: int = 10
    adaptive_rho: int = 1
    adaptive_rho_interval: int = 50
    adaptive_rho_fraction: float = 0.4
    adaptive_rho_tolerance: float = 5.0
    eps_prim_inf: float = 1e-4
    eps_dual_inf: float = 1e-4
    scaled_termination: bool = False
    check_termination: int = 25
    check_dualgap: bool = True
    delta: float = 1e-6
    polish_refine_iter: int = 3
    linsys_solver: int = 1
    cg_max_iter: int = 20
    cg_tol_reduction: int = 10
    cg_tol_fraction: float = 0.15
    cg_precond: int = 1
    device: int = 0

    def changed(self, changes: dict[str, Any]) -> "OSQPSettings":
        """Return these settings with `changes`, which are checked."""
        changes = {_EARLIER_NAMES.get(name, name): value for name, value in changes.items()}
        for name in _WORDS.keys() & changes.keys():
            (field, values), word = _WORDS[name], changes.pop(name)
            _require(word in values, f"{name} must be one of {list(values)}, not {word!r}")
            changes[field] = values[word]
        if unknown := [name for name in changes if name not in vars(self)]:
            raise ValueError(f"Unrecognized settings {unknown}")
        new = replace(self, **changes)
        is_valid = new.eps_abs >= 0 and new.eps_rel >= 0 and new.eps_abs + new.eps_rel > 0
        _require(is_valid, "eps_abs and eps_rel must be zero or more, and not both zero")
        _require(new.max_iter >= 1, f"max_iter must be at least 1, not {new.max_iter}")
        _require(new.time_limit >= 0, f"time_limit must be zero or more, not {new.time_limit}")
        return new

    def translated(self) -> Settings:
        """Return the library's settings. A time limit of zero is none, as it was before OSQP 1."""
        return {
            "tol": min(max(self.eps_abs, self.eps_rel, SMALLEST_TOL), LOOSEST_TOL),
            "max_iter": self.max_iter,
            "time_limit": self.time_limit or None,
            "verbose": bool(self.verbose),
        }


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise OSQPException(SolverError.OSQP_SETTINGS_VALIDATION_ERROR, reason)
