"""The Lasso and its path."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ._extras import needs
from ._native import Result, models
from ._types import Array, MatrixLike, Settings

__all__ = ["LassoPath", "lasso", "lasso_path"]

#: A legend with more entries than this would hide the plot.
_MOST_LABELS = 12


def lasso(A: MatrixLike, b: ArrayLike, lam: float, **settings: Unpack[Settings]) -> Result:
    """Minimise `|Ax - b|^2 / 2 + lam |x|_1`.

    `A` is dense or sparse, and is not copied. `tol` bounds the duality gap over the objective.
    The result's `x` has exact zeros, and its `y` is `A'(b - Ax)`.

    >>> lasso([[1, 0], [0, 1]], [3, 0.5], 1).x.round(6)
    array([2., 0.])
    """
    return models.lasso(A, b, lam, **settings)


class LassoPath(NamedTuple):
    """The fits of `lasso_path`. It unpacks as scikit-learn's result does."""

    #: The penalties, largest first.
    alphas: Array
    #: A row for each feature and a column for each alpha; for several targets, one such table each.
    coefs: Array
    #: The duality gap of each fit.
    dual_gaps: Array

    def plot(self, ax: Any = None, feature_names: Sequence[str] | None = None) -> Any:
        """Draw each coefficient against alpha, on `ax` if given, and return the figure."""
        if ax is None:
            with needs("plot"):
                from matplotlib import pyplot
            ax = pyplot.subplots(layout="constrained")[1]
        curves = self.coefs if self.coefs.ndim == 2 else np.linalg.norm(self.coefs, axis=0)
        sizes = np.abs(curves).max(axis=1)
        for rank, feature in enumerate(np.argsort(-sizes)[: np.count_nonzero(sizes)]):
            name = f"x{feature}" if feature_names is None else str(feature_names[feature])
            label = name.replace("$", r"\$") if rank < _MOST_LABELS else None
            ax.plot(self.alphas, curves[feature], label=label)
        ax.set(xscale="log", xlabel="alpha", ylabel="coefficient")
        ax.xaxis.set_inverted(True)
        if sizes.any():
            ax.legend(fontsize="small")
        return ax.figure


def alpha_grid(problem: models.Problem, alphas: int | ArrayLike | None, eps: float) -> list[float]:
    """Return the alphas given, or that many down to `eps` times the largest useful one."""
    alphas = 100 if alphas is None else alphas
    if isinstance(alphas, Integral):
        if int(alphas) < 1:
            raise ValueError(f"alphas must be at least 1, not {alphas}")
        return problem.grid(int(alphas), eps)
    return sorted(np.asarray(alphas, dtype=np.float64).ravel().tolist(), reverse=True)


def lasso_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    alphas: int | ArrayLike | None = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    positive: bool = False,
    sample_weight: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    **settings: Unpack[Settings],
) -> LassoPath:
    """Minimise `|y - Xw|^2 / (2n) + alpha |w|_1` for many alphas, each from the last answer.

    `alphas` is their values, or how many to space in logarithm from the one that zeroes every
    coefficient down to `eps` times that. `l1_ratio` below 1 gives the elastic net, and a matrix `y`
    the multi-task Lasso. As in scikit-learn there is no intercept: centre `X` and `y` for one.
    """
    model = {"l1_ratio": l1_ratio, "penalty_weights": penalty_weights}
    return counted_path(X, y, sample_weight, alphas, eps, positive, model, settings)[0]


def counted_path(
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    alphas: int | ArrayLike | None,
    eps: float,
    positive: bool,
    model: Mapping[str, Any],
    settings: Mapping[str, Any],
) -> tuple[LassoPath, list[int]]:
    """Return the path of a `model` with no intercept, and the iterations of each fit."""
    several, lower = np.ndim(y) == 2, 0.0 if positive else None
    problem = models.Problem(
        X, y, sample_weight, intercept=False, lower=lower, multi_task=several or None, **model
    )
    path = problem.path(alpha_grid(problem, alphas, eps), **settings)
    coefs = path["coefficients"].T if several else path["coefficients"].T[0]
    return LassoPath(path["alphas"], coefs, path["gaps"]), path["iterations"].tolist()
