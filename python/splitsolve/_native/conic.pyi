from collections.abc import Iterable
from typing import Any, Unpack, final

from numpy.typing import ArrayLike

from .._types import Checkpoint, LinearSolver, MatrixLike, Settings
from ..cones import Cone
from . import Result

class _ConicKeywords(Settings, total=False):
    lb: ArrayLike | None
    ub: ArrayLike | None
    constant: float
    linear_solver: LinearSolver

def solve_conic(
    P: MatrixLike | None,
    q: ArrayLike | None,
    A: MatrixLike | None,
    b: ArrayLike | None,
    cones: Iterable[Cone] | Cone | None,
    *,
    comm: Any = None,
    checkpoint: Checkpoint = None,
    **keywords: Unpack[_ConicKeywords],
) -> Result:
    """Minimise `x'Px / 2 + q'x + constant` subject to `Ax + s = b`, with `s` in the cones."""

@final
class Conic:
    """A cone program that is kept between solves: `update` its data, then `solve` again."""

    def __init__(
        self,
        P: MatrixLike | None,
        q: ArrayLike | None,
        A: MatrixLike | None,
        b: ArrayLike | None,
        cones: Iterable[Cone] | Cone,
        **keywords: Unpack[_ConicKeywords],
    ) -> None: ...
    def update(
        self,
        *,
        q: ArrayLike | None = None,
        b: ArrayLike | None = None,
        lb: ArrayLike | None = None,
        ub: ArrayLike | None = None,
        P: MatrixLike | None = None,
        A: MatrixLike | None = None,
    ) -> None:
        """Replace some of the data. On an error nothing changes."""
    def solve(self, *, warn: bool = True, **settings: Unpack[Settings]) -> Result:
        """Solve from the last answer. Keywords override the problem's settings for this solve."""
    def forget(self) -> None:
        """Forget the last answer, so that the next solve starts from zero."""
