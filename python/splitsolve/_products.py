"""Checks a matrix-free `P` or `A` of a program, on random vectors."""

import traceback
from typing import Any

import numpy as np

from ._arrays import as_array
from ._native.composite import Operator
from ._types import Array
from .operators import _as_operator

#: The most that `y'Ax` and `x'A'y` may differ, over their typical size. Single precision passes.
_ADJOINT_TOLERANCE = 1e-4


def checked(value: Any, name: str) -> Operator:
    """Return the engine's operator for `P`, which must be symmetric, or for `A`."""
    shape = getattr(value, "shape", None)
    if not isinstance(shape, (tuple, list)) or len(shape) != 2:
        raise ValueError(f"{name} has matvec, so it needs a shape (rows, columns), not {shape!r}")
    rows, columns = value.shape
    is_hessian = name == "P"
    if is_hessian and rows != columns:
        raise ValueError(f"P must be square, but is {rows} x {columns}")
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal(columns), rng.standard_normal(rows)
    forward = _product(value, name, "matvec", x, rows)
    backward = _product(value, name, "matvec" if is_hessian else "rmatvec", y, columns)
    size = np.linalg.norm(forward) + np.linalg.norm(backward)
    if abs(y @ forward - x @ backward) > _ADJOINT_TOLERANCE * size:
        fault = "P is not symmetric" if is_hessian else "rmatvec of A is not the adjoint of matvec"
        found = f"{y @ forward:.6g} one way and {x @ backward:.6g} the other"
        raise ValueError(f"{fault}: for random x and y, y'{name}x is {found}")
    if hasattr(value, "rmatvec"):
        return _as_operator(value, name)
    return Operator.matrix_free(value.matvec, value.matvec, rows, columns)


def _product(value: Any, name: str, method: str, vector: Array, length: int) -> Array:
    """Return one product, or say what is wrong with it. The user's own exception passes intact."""
    source, missing = f"{method} of {name}", f"{name} is an operator, so it needs {method}"
    if not hasattr(value, method):
        raise ValueError(missing)
    try:
        returned = getattr(value, method)(vector.copy())
    except NotImplementedError as error:
        raise ValueError(missing) from error
    except ValueError as error:
        # SciPy reshapes what the user's function returns, with an error that names nothing.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("scipy.sparse.linalg"):
            raise ValueError(f"{source} must return {length} entries: {error}") from error
        raise
    product = np.array(as_array(returned, f"the result of {source}")).ravel()
    if len(product) != length:
        raise ValueError(f"{source} must return {length} entries, not {len(product)}")
    if len(bad := np.flatnonzero(~np.isfinite(product))):
        kind = "NaN" if np.isnan(product[bad[0]]) else "infinity"
        raise ValueError(f"{source} returned {kind} at entry {bad[0]}")
    return product
