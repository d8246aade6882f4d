"""The types that annotations share."""

from collections.abc import Callable
from os import PathLike
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from ._native import Result

Array: TypeAlias = NDArray[np.float64]

#: A NumPy array, a SciPy sparse matrix, nested lists or a DataFrame.
MatrixLike: TypeAlias = Any

#: How a program's linear systems are solved. `cg` is another name for `linearized`.
LinearSolver: TypeAlias = Literal["dense", "sparse", "linearized", "cg"] | None

Checkpoint: TypeAlias = str | PathLike[str] | None


class Settings(TypedDict, total=False):
    """The keywords of every solve call."""

    tol: float
    max_iter: int | None
    time_limit: float | None
    threads: int | None
    rho: float | None
    adaptive_rho: bool
    relaxation: float | None
    accelerate: bool | None
    scale: bool
    polish: bool
    textbook: bool
    warm_start: "Result | ArrayLike | tuple[ArrayLike, ArrayLike] | None"
    verbose: bool
    callback: Callable[[SimpleNamespace], bool | None] | None
