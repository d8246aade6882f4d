from collections.abc import Iterable, Sequence
from typing import Any, Unpack, final

from numpy.typing import ArrayLike

from .._types import Checkpoint, LinearSolver, MatrixLike, Settings
from . import Result

class _QpKeywords(Settings, total=False):
    lb: ArrayLike | None
    ub: ArrayLike | None
    constant: float
    linear_solver: LinearSolver

def solve_qp(
    P: MatrixLike | None,
    q: ArrayLike | None,
    A: MatrixLike | None = None,
    l: ArrayLike | None = None,
    u: ArrayLike | None = None,
    *,
    comm: Any = None,
    checkpoint: Checkpoint = None,
    **keywords: Unpack[_QpKeywords],
) -> Result:
    """Minimise `x'Px / 2 + q'x + constant` subject to `l <= Ax <= u` and `lb <= x <= ub`."""

def solve_qp_batch(
    problems: Iterable[Sequence[Any]], **settings: Unpack[Settings]
) -> list[Result | ValueError]:
    """Solve a list of `(P, q, A, l, u)` in parallel. A bad problem has its error in its place."""

@final
class QP:
    """A QP that is kept between solves: `update` its data, then `solve` from the last answer."""

    def __init__(
        self,
        P: MatrixLike | None,
        q: ArrayLike | None,
        A: MatrixLike | None = None,
        l: ArrayLike | None = None,
        u: ArrayLike | None = None,
        **keywords: Unpack[_QpKeywords],
    ) -> None: ...
    def update(
        self,
        *,
        q: ArrayLike | None = None,
        l: ArrayLike | None = None,
        u: ArrayLike | None = None,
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
