from os import PathLike
from typing import Any, final

from numpy.typing import NDArray

from .._explaining import Finding
from .._types import Array

__version__: str

class ConvergenceWarning(UserWarning):
    """A run ended before it reached its tolerance; the result holds its best point."""

class NotConvexError(ValueError):
    """A quadratic objective is not convex."""

@final
class Result:
    """The answer to a problem, and the record of how it was found."""

    status: str
    certified: bool
    finished_by: str | None
    x: Array
    y: Array
    z: Array
    s: Array
    y_bounds: Array | None
    objective: float
    iterations: int
    primal_residual: float
    dual_residual: float
    gap: float
    certificate: Array | None
    guarantee: str
    assumptions: list[str]
    splitting: str
    trace: dict[str, NDArray[Any]]
    profile: dict[str, Any]
    values: dict[str, float]
    multipliers: dict[str, float]
    def value(self, name: str) -> float:
        """Return the value of the variable with this name."""
    def multiplier(self, name: str) -> float:
        """Return the multiplier of the constraint with this name."""
    def diagnose(self) -> list[Finding]:
        """Return what the run's record shows, causes first. A healthy run has no findings."""
    def plot(self) -> Any:
        """Return a Matplotlib figure of the residuals, rho, the objective and the time by step."""
    def report(self, path: str | PathLike[str], title: str = "splitsolve run") -> None:
        """Write one self-contained HTML page on the run."""
