"""Turning `y` and the sample weights into what one solve takes. Dask workers run this too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._types import Array

#: Maps `y` and the sample weights, which may be `None`, to those of one solve.
Recode: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]

#: The weight of a class that has none, in its own fit, since a solve needs two classes.
_NEGLIGIBLE = 1e-100


def unchanged(y: Any, weights: Any) -> tuple[Any, Any]:
    """Take all of `y`."""
    return y, weights


def one_target(column: int, y: Any, weights: Any) -> tuple[Any, Any]:
    """Take one column of `y`."""
    return y[:, column], weights


@dataclass(frozen=True)
class Labels:
    """Replaces each label by its position among the classes, and applies the class weights."""

    classes: Any
    factors: Array | None
    #: The positions of the classes that have no weight once the factors are applied.
    weightless: tuple[int, ...] = ()

    def __call__(self, y: Any, weights: Any) -> tuple[Any, Any]:
        """Return the positions and the weights."""
        codes = np.searchsorted(self.classes, np.ravel(y))
        if self.factors is None:
            return codes, weights
        return codes, self.factors[codes] * (1.0 if weights is None else weights)

    def against_the_rest(self, code: int, y: Any, weights: Any) -> tuple[Any, Any]:
        """Mark one class. As in liblinear it has its class weight, and the rest have none."""
        codes, weighted = self(y, weights)
        is_own = codes == code
        if code in self.weightless:
            weighted = _NEGLIGIBLE
        return is_own, np.where(is_own, weighted, 1.0 if weights is None else weights)


def tally(y: Any, weights: Any) -> tuple[Any, Array]:
    """Return the distinct labels, and the total weight of each."""
    y = np.ravel(y)
    try:
        labels, codes = np.unique(y, return_inverse=True)
        is_missing = np.any(labels != labels)
    except TypeError:
        raise ValueError("y holds a missing label, or labels of different types") from None
    if is_missing:
        raise ValueError("y holds a missing label")
    return labels, np.bincount(codes, weights, len(labels)).astype(float)
