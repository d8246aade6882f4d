"""Brings arguments into the layouts that the engine can borrow."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The engine reads a limit of this magnitude or more as none.
NO_LIMIT = 1e19

_INDEX_LIMIT = np.iinfo(np.int32).max


def _is_sparse(value: object) -> bool:
    # Asking SciPy would import it, which most calls never need.
    return hasattr(value, "tocsc") and hasattr(value, "toarray")


def _from_objects(array: NDArray[Any], columns: Any) -> NDArray[np.float64]:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        position, entry = next(at for at in np.ndenumerate(array) if not isinstance(at[1], Real))
        column = "" if columns is None else f" (column {columns[position[-1]]!r})"
        raise ValueError(f"entry {list(position)}{column} is {entry!r}") from None


def _real(value: Any, name: str) -> NDArray[np.float64]:
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill or drop them first")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and value is not None:
            return _from_objects(array, getattr(value, "columns", None))
        if array.dtype.kind in "biuf":
            return array.astype(np.float64, copy=False)
        cause = "it is None" if value is None else f"its dtype is {array.dtype}"
    except (TypeError, ValueError) as error:
        cause = str(error)
    raise ValueError(f"{name} must be an array of real numbers, but {cause}")


def as_array(value: Any, name: str) -> NDArray[np.float64]:
    """Return `value` as an aligned float64 array in C order."""
    dense = value.toarray() if _is_sparse(value) else value
    return np.require(_real(dense, name), requirements=["C", "A"])


def as_matrix(value: Any, name: str) -> Any:
    """Return `value` as a contiguous float64 matrix, or as CSC or CSR with 32-bit indices."""
    matrix = value if _is_sparse(value) else _real(value, name)
    if matrix.shape == (0,):
        return np.zeros((0, 0))
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    if isinstance(matrix, np.ndarray):
        return np.require(matrix, requirements=["F" if matrix.flags.f_contiguous else "C", "A"])
    if max(matrix.nnz, *matrix.shape) > _INDEX_LIMIT:
        raise ValueError(f"{name} has more than {_INDEX_LIMIT} rows, columns or entries")
    if matrix.format not in ("csc", "csr"):
        matrix = matrix.tocsc()
    converted = type(matrix)(matrix.shape)
    converted.data = as_array(matrix.data, name)
    converted.indices = np.ascontiguousarray(matrix.indices, dtype=np.int32)
    converted.indptr = np.ascontiguousarray(matrix.indptr, dtype=np.int32)
    return converted
