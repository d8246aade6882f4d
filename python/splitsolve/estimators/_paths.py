"""The paths of the Lasso and the elastic net, with scikit-learn's parameters."""

from typing import Any

from numpy.typing import ArrayLike

from .._models import counted_path
from .._types import MatrixLike
from ._limits import MAX_ITER, TOL, limits

#: The parameters that only steer scikit-learn's coordinate descent.
_UNUSED = frozenset(
    {"precompute", "Xy", "copy_X", "coef_init", "check_input"}
    | {"random_state", "selection", "do_screening"}
)


def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: int | ArrayLike | None = None,
    positive: bool = False,
    return_n_iter: bool = False,
    sample_weight: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    **settings: Any,
) -> Any:
    """Fit the elastic net at many alphas, as `splitsolve.lasso_path` does.

    Returns `(alphas, coefs, dual_gaps)`, and with `return_n_iter` each fit's iterations too.
    """
    settings = {name: value for name, value in settings.items() if name not in _UNUSED}
    model = {"l1_ratio": l1_ratio, "penalty_weights": penalty_weights}
    alphas = n_alphas if alphas is None else alphas
    path, iterations = counted_path(
        X, y, sample_weight, alphas, eps, positive, model, settings | limits(tol, max_iter)
    )
    return (*path, iterations) if return_n_iter else path


def lasso_path(X: MatrixLike, y: ArrayLike, *, l1_ratio: float = 1.0, **options: Any) -> Any:
    """Fit the Lasso at many alphas. The options and the result are those of `enet_path`."""
    return enet_path(X, y, l1_ratio=l1_ratio, **options)
