"""The general form, and sums of terms."""

from collections.abc import Iterable
from numbers import Real
from typing import Literal, Unpack

from numpy.typing import ArrayLike

from ._native import Result, composite
from ._types import MatrixLike, Settings
from .functions import Function, Sum
from .operators import Shape, _as_operator, _as_shape

__all__ = ["admm", "minimize"]

LinearSolver = Literal["factor", "linearized"]


def minimize(
    objective: Function | Iterable[Function],
    shape: Shape | None = None,
    *,
    linear_solver: LinearSolver | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Minimise a sum of terms, which is split automatically.

    `shape` is that of the variable, and is needed only if no term fixes it. In the result, `z`
    joins the arguments of the terms that are not quadratic, in the order written, and `y` their
    multipliers. `linear_solver` forces the x-step to be a linear solve, `"factor"`, or to need only
    products, `"linearized"`. By default operation counts decide.

    >>> from splitsolve import functions as fn
    >>> minimize(fn.SquaredDistance([3.0, 0.5]) + fn.L1()).x
    array([2., 0.])
    """
    total = Sum(*objective) if isinstance(objective, Iterable) else objective
    keywords = {**settings, "linear_solver": linear_solver}
    return composite.minimize(total, None if shape is None else _as_shape(shape), keywords)


def admm(
    f: Function,
    g: Function,
    A: MatrixLike | None = None,
    B: MatrixLike | None = None,
    c: ArrayLike | None = 0.0,
    *,
    shape: Shape | None = None,
    linear_solver: LinearSolver | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Minimise `f(x) + g(z)` subject to `Ax + Bz = c`; by default, subject to `x = z`.

    `A` and `B` are matrices, operators, or numbers for multiples of the identity. `shape` is that
    of `x`, and is needed only if nothing else fixes it. In the result, `-A'y` is a subgradient of
    `f` and `-B'y` one of `g`. `linear_solver` is as for `minimize`.
    """
    keywords = {**settings, "linear_solver": linear_solver}
    return composite.admm(f, g, *_constraint(A, B, c, shape), keywords)


def _constraint(
    A: MatrixLike | None, B: MatrixLike | None, c: ArrayLike | None, shape: Shape | None
) -> tuple[
    composite.Operator | None, composite.Operator | None, ArrayLike | None, list[int] | None
]:
    return (_side(A, "A"), _side(B, "B"), c, None if shape is None else _as_shape(shape))


def _side(value: MatrixLike | None, name: str) -> composite.Operator | None:
    if isinstance(value, Real):
        return composite.Operator.identity([1]).scaled(float(value))
    return None if value is None else _as_operator(value, name)
