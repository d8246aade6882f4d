"""The base of every function, and the rules that make one function from others."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._native import composite
from .._rebuilt import Rebuilt
from .._types import Array, MatrixLike
from .._weak import weak_method
from ..operators import Shape, _as_operator, _as_shape


class Function(Rebuilt):
    """A function of an array. `w * f` scales it, `f + g` adds, and `f.of(A, b)` is `f(Ax - b)`.

    Matrices and offsets are borrowed, so they must not be changed while it is in use.
    """

    _objective: composite.Objective

    def _define(self, name: str, **arguments: Any) -> None:
        self._objective = composite.function(name, arguments)

    def __call__(self, x: ArrayLike) -> float:
        """Return the value at `x`, which is infinite outside the domain."""
        return self._objective.value(x)

    def prox(self, v: ArrayLike, step: ArrayLike = 1.0) -> Array:
        """Return `argmin f(x) + |x - v|^2 / (2 step)`. There may be one step for each entry."""
        return self._objective.prox(v, step)

    @property
    def convex(self) -> bool:
        """Whether every term is known to be convex."""
        return self._objective.convex

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of the variable, if the function's data fixes it."""
        shape = self._objective.shape
        return None if shape is None else tuple(shape)

    def of(self, A: MatrixLike | None, b: ArrayLike | None = None) -> "Function":
        """Return `f(Ax - b)`. `A` is a matrix or an operator, or `None` for the identity."""
        return _Composed(self, A, b)

    def shift(self, b: ArrayLike) -> "Function":
        """Return `f(x - b)`."""
        return _Composed(self, None, b)

    def conjugate(self) -> "Function":
        """Return the convex conjugate."""
        return Conjugate(self)

    def envelope(self, mu: float = 1.0) -> "Function":
        """Return the Moreau envelope."""
        return MoreauEnvelope(self, mu)

    def __add__(self, other: "Function | int") -> "Function":
        if isinstance(other, Function):
            return Sum(self, other)
        # The built-in `sum` starts from zero.
        if isinstance(other, Real) and other == 0:
            return self
        return NotImplemented

    __radd__ = __add__

    def __mul__(self, weight: float) -> "Function":
        if np.ndim(weight) != 0:
            raise TypeError("a function is scaled by one number; for one per entry pass weights=")
        return _Scaled(self, float(weight))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Function":
        return self * (1 / divisor)

    def __repr__(self) -> str:
        return repr(self._objective)


class Sum(Function):
    """The sum of functions of one variable, which `+` builds."""

    def __init__(self, *terms: Function) -> None:
        # A flat list pickles without recursion, however many terms there are.
        flat: list[Function] = []
        for term in terms:
            if not isinstance(term, Function):
                raise TypeError(f"a term must be a function, not {type(term).__name__}")
            flat.extend(term._arguments[0] if type(term) is Sum else [term])
        self._arguments = (tuple(flat), {})
        self._objective = composite.Objective.sum([term._objective for term in terms])


class _Scaled(Function):
    def __init__(self, f: Function, weight: float) -> None:
        self._objective = f._objective.scaled(weight)


class _Composed(Function):
    def __init__(self, f: Function, A: MatrixLike | None, b: ArrayLike | None) -> None:
        operator = None if A is None else _as_operator(A, "A")
        self._objective = f._objective
        if b is not None and np.ndim(b) == 0:
            shape = f.shape or (operator.output_shape if operator else None)
            if shape is None:
                raise ValueError("b must be an array, as nothing else fixes the shape")
            b = np.full(shape, b)
        if b is not None:
            self._objective = self._objective.shifted(b)
        if operator is not None:
            self._objective = self._objective.of(operator)


class Custom(Function):
    """Your own function, given by `prox(v, step)` and, optionally, `value(x)`.

    Without `value` the objective is reported as NaN. Unless `convex` is true, a run is only a
    heuristic. An exception that either callable raises reaches the caller of the solve.
    """

    def __init__(
        self,
        prox: Callable[[Array, float], ArrayLike],
        value: Callable[[Array], float] | None = None,
        convex: bool = False,
    ) -> None:
        if not callable(prox) or not (value is None or callable(value)):
            raise TypeError("prox must be callable, and so must value if it is given")
        # Subclasses are apt to have methods called `_prox` and `_value`.
        self._given_prox, self._given_value = prox, value
        self._objective = composite.Objective.custom(
            weak_method(self, "_given_prox"),
            None if value is None else weak_method(self, "_given_value"),
            bool(convex),
        )


class Conjugate(Function):
    """`sup y'x - f(x)`, for a convex `f`."""

    def __init__(self, f: Function) -> None:
        self._define("Conjugate", f=f)


class MoreauEnvelope(Function):
    """`min f(p) + |x - p|^2 / (2 mu)`: `f` with its kinks rounded."""

    def __init__(self, f: Function, mu: float = 1.0) -> None:
        self._define("MoreauEnvelope", f=f, mu=mu)


class Distance(Function):
    """The Euclidean distance to the set `f`."""

    def __init__(self, f: Function) -> None:
        self._define("Distance", f=f)


class SeparableSum(Function):
    """`f1(x1) + f2(x2) + ...`, where the vector `x` joins arrays of these `shapes` end to end."""

    def __init__(self, functions: Sequence[Function], shapes: Sequence[Shape]) -> None:
        if len(functions) != len(shapes):
            raise ValueError(f"there are {len(functions)} functions but {len(shapes)} shapes")
        self._arguments = ((tuple(functions), tuple(shapes)), {})
        self._define(
            "SeparableSum", parts=list(zip(functions, map(_as_shape, shapes), strict=True))
        )
