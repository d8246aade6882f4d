"""Linear operators between arrays.

Wherever an operator is expected, a matrix or a SciPy `LinearOperator` does as well.
"""

import math
from collections.abc import Sequence
from numbers import Real
from operator import index
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._native.composite import Operator as _Native
from ._rebuilt import Rebuilt
from ._types import Array, MatrixLike
from ._weak import weak_method

__all__ = [
    "Composition",
    "Convolution",
    "Diagonal",
    "Difference",
    "Gradient",
    "Identity",
    "Mask",
    "Matrix",
    "Operator",
    "Stack",
]

Shape: TypeAlias = int | Sequence[int]


def _count(value: int, name: str) -> int:
    if not 0 <= index(value) < 2**63:
        raise ValueError(f"{name} must be zero or more, and fit in 63 bits, not {value}")
    return index(value)


def _as_shape(shape: Any) -> list[int]:
    return [_count(length, "shape") for length in ([shape] if np.ndim(shape) == 0 else shape)]


def _as_operator(value: MatrixLike, name: str) -> _Native:
    if isinstance(value, Operator):
        return value._native
    if hasattr(value, "matvec") and hasattr(value, "rmatvec"):
        if not type(value).__weakrefoffset__:
            return _Native.matrix_free(value.matvec, value.rmatvec, *value.shape)
        matvec, rmatvec = weak_method(value, "matvec"), weak_method(value, "rmatvec")
        return _Native.matrix_free(matvec, rmatvec, *value.shape)
    return _Native.matrix(value, name)


class Operator(Rebuilt):
    """A linear map. `A @ x` or `A(x)` applies it, `A.T` is its adjoint and `A @ B` composes."""

    _native: _Native
    dtype = np.dtype(np.float64)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of its argument."""
        return tuple(self._native.input_shape)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of its result."""
        return tuple(self._native.output_shape)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of its matrix, which acts on arrays flattened in C order."""
        return math.prod(self.output_shape), math.prod(self.input_shape)

    @property
    def T(self) -> "Operator":
        """The adjoint."""
        return _Transposed(self)

    def __call__(self, x: ArrayLike) -> Array:
        """Apply it. A flattened argument gives a flattened result."""
        return self._native.apply(x)

    def adjoint(self, y: ArrayLike) -> Array:
        """Apply the adjoint."""
        return self._native.adjoint(y)

    def matvec(self, x: ArrayLike) -> Array:
        """Apply it to a flat vector, as SciPy's iterative solvers do."""
        return self(np.ravel(x)).ravel()

    def rmatvec(self, y: ArrayLike) -> Array:
        """Apply the adjoint to a flat vector."""
        return self.adjoint(np.ravel(y)).ravel()

    def toarray(self) -> Array:
        """Return its matrix."""
        return np.column_stack([self.matvec(unit) for unit in np.eye(self.shape[1])])

    def __matmul__(self, other: Any) -> Any:
        composes = (
            isinstance(other, Operator) or hasattr(other, "tocsc") or hasattr(other, "matvec")
        )
        return Composition(self, other) if composes else self(other)

    def __rmatmul__(self, other: MatrixLike) -> "Operator":
        return Composition(other, self)

    def __mul__(self, factor: object) -> "Operator":
        if not isinstance(factor, Real):
            return NotImplemented
        return _Scaled(self, float(factor))

    __rmul__ = __mul__

    def __neg__(self) -> "Operator":
        return _Scaled(self, -1.0)

    def __repr__(self) -> str:
        return repr(self._native)


class Matrix(Operator):
    """A dense or sparse matrix, or a SciPy `LinearOperator`."""

    def __init__(self, A: MatrixLike) -> None:
        self._native = _as_operator(A, "A")


class Identity(Operator):
    """The identity on arrays of this shape."""

    def __init__(self, shape: Shape) -> None:
        self._native = _Native.identity(_as_shape(shape))


class Diagonal(Operator):
    """Multiplies each entry by its weight."""

    def __init__(self, weights: ArrayLike) -> None:
        self._native = _Native.diagonal(weights)


class Mask(Operator):
    """Keeps the entries where `mask` is true, as `x[mask]` does."""

    def __init__(self, mask: ArrayLike) -> None:
        self._native = _Native.mask(mask)


class Difference(Operator):
    """The `n - order` forward differences of that order, as `numpy.diff` takes them."""

    def __init__(self, n: int, order: int = 1) -> None:
        self._native = _Native.difference(_count(n, "n"), _count(order, "order"))


class Gradient(Operator):
    """Forward differences along each axis, zero at the far edge, stacked along a new axis 0."""

    def __init__(self, shape: Shape) -> None:
        self._native = _Native.gradient(_as_shape(shape))


class Convolution(Operator):
    """Periodic convolution with a centred kernel, as `scipy.ndimage.convolve(mode="wrap")`."""

    def __init__(self, kernel: ArrayLike, shape: Shape) -> None:
        self._native = _Native.convolution(kernel, _as_shape(shape))


class Stack(Operator):
    """The results of several operators, joined; images of one shape go along a new axis 0."""

    def __init__(self, parts: Sequence[MatrixLike]) -> None:
        parts = tuple(parts)
        self._arguments = ((parts,), {})
        natives = [_as_operator(part, f"parts[{at}]") for at, part in enumerate(parts)]
        self._native = _Native.stack(natives)


class Composition(Operator):
    """Applies `inner` and then `outer`."""

    def __init__(self, outer: MatrixLike, inner: MatrixLike) -> None:
        self._native = _as_operator(outer, "outer").after(_as_operator(inner, "inner"))


class _Transposed(Operator):
    def __init__(self, operator: Operator) -> None:
        self._native = operator._native.transposed()


class _Scaled(Operator):
    def __init__(self, operator: Operator, factor: float) -> None:
        self._native = operator._native.scaled(factor)
