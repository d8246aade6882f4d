from os import PathLike
from typing import Any, Unpack, final

from .._types import Array, Checkpoint, LinearSolver, MatrixLike, Settings
from . import Result

@final
class Problem:
    """A problem from a file. Its data attributes are copies."""

    shape: tuple[int, int]
    P: MatrixLike
    q: Array
    A: MatrixLike
    l: Array | None
    u: Array | None
    b: Array | None
    cones: list[Any] | None
    lb: Array | None
    ub: Array | None
    constant: float
    maximize: bool
    names: dict[str, list[str]]
    def solve(
        self,
        *,
        linear_solver: LinearSolver = None,
        checkpoint: Checkpoint = None,
        **settings: Unpack[Settings],
    ) -> Result:
        """Solve it. The result's `value` and `multiplier` take the file's names."""

def run(args: list[str]) -> int:
    """Run the command and return its exit code. It takes over the handling of Ctrl-C."""

def read(path: str | PathLike[str]) -> Problem:
    """Read a problem from an MPS, QPS, SDPA or CBF file, gzipped or not."""
