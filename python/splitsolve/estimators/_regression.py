"""Penalised regression. Below, `r = y - Xw - b`, and `n` is the samples' total weight."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNUSED

from .._distributed.targets import unchanged
from .._types import MatrixLike
from ._base import LinearRegressor
from ._paths import enet_path


@dataclass(eq=False, repr=False, kw_only=True)
class _Penalised(LinearRegressor):
    positive: bool = False
    #: `(C, lower, upper)` or SciPy's `LinearConstraint`, for `lower <= C @ coef_ <= upper`.
    constraints: Any = None
    warm_start: bool = False


@dataclass(eq=False, repr=False)
class Lasso(_Penalised):
    """Minimises `|r|^2 / (2n) + alpha |w|_1`.

    >>> Lasso(alpha=0.125).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(6)
    array([1.9])
    """

    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    path = staticmethod(enet_path)
    __metadata_request__fit = {"check_input": UNUSED}

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model. The input is checked in any case, within the solver's first pass."""
        return super().fit(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _objective(self) -> dict[str, Any]:
        return {"alpha": self.alpha}


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(Lasso):
    """Minimises `|r|^2 / (2n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)`."""

    l1_ratio: float = 0.5

    def _objective(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "l1_ratio": self.l1_ratio}


@dataclass(eq=False, repr=False)
class MultiTaskLasso(LinearRegressor):
    """Minimises `|Y - XW - b|^2 / (2n) + alpha sum_j |W_j|_2`, so all targets share features."""

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    path = staticmethod(enet_path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags

    def _objective(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "multi_task": True}

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to `y`, which has a column for each target."""
        samples = self._samples(X, y, sample_weight)
        if samples[1].ndim != 2:
            raise ValueError("y must have a column for each target; for a single one, use Lasso")
        coef, intercept, run = self._fit_together(samples, samples[1].shape[1], unchanged)
        self.eps_ = self.tol * run.objective
        return self._keep(coef.T, intercept, run)


@dataclass(eq=False, repr=False)
class GroupLasso(_Penalised):
    """Minimises `|r|^2 / (2n) + alpha ((1 - l1_ratio) sum_g weights_g |w_g|_2 + l1_ratio |w|_1)`.

    `groups` is a list of each group's features, by position or by column name, and these may
    overlap; or a label for each feature; or the sizes of consecutive groups; or one size for all.
    By default each feature is its own group. `weights` defaults to 1 for every group.
    """

    groups: Any = None
    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    weights: ArrayLike | None = None

    def _objective(self) -> dict[str, Any]:
        members = self._members()
        weights = np.ones(len(members)) if self.weights is None else np.ravel(self.weights)
        return {"alpha": self.alpha, "groups": (members, weights.tolist(), self.l1_ratio)}

    def _members(self) -> list[list[int]]:
        count = self.n_features_in_
        groups: Any = 1 if self.groups is None else self.groups
        if isinstance(groups, Integral):
            size = int(groups)
            if size < 1:
                raise ValueError(f"groups must be a size of at least 1, not {size}")
            return [list(range(first, min(first + size, count))) for first in range(0, count, size)]
        groups = list(groups)
        if not all(np.isscalar(group) for group in groups):
            names = {name: at for at, name in enumerate(getattr(self, "feature_names_in_", ()))}
            members = [[names.get(feature, feature) for feature in group] for group in groups]
            for at, group in enumerate(members):
                if wrong := [f for f in group if not (isinstance(f, Integral) and int(f) >= 0)]:
                    raise ValueError(f"groups[{at}] holds {wrong[0]!r}, which is not a feature")
            return members
        if len(groups) == count:
            order = np.argsort(groups, kind="stable")
            sizes = np.unique(groups, return_counts=True)[1]
        elif all(isinstance(size, Integral) for size in groups) and sum(groups) == count:
            order, sizes = np.arange(count), np.array(groups)
        else:
            raise ValueError(
                f"groups must label the {count} features, or be sizes that add to that"
            )
        return [group.tolist() for group in np.split(order, np.cumsum(sizes)[:-1])]


@dataclass(eq=False, repr=False)
class GeneralizedLasso(_Penalised):
    """Minimises `|r|^2 / (2n) + alpha |Dw|_1`, for a dense or sparse matrix `D`.

    By default `D` takes the differences of neighbouring coefficients, which is the fused Lasso.
    """

    D: MatrixLike = None
    alpha: float = 1.0

    def _objective(self) -> dict[str, Any]:
        if self.D is not None:
            return {"alpha": self.alpha, "operator": self.D}
        identity = scipy.sparse.eye(self.n_features_in_, format="csr")
        return {"alpha": self.alpha, "operator": identity[1:] - identity[:-1]}


@dataclass(eq=False, repr=False)
class HuberLasso(_Penalised):
    """Minimises `sum huber(r) / n + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)`.

    `huber(r)` is `r^2 / 2` up to `|r| = delta`, in the units of `y`, and linear beyond.
    """

    alpha: float = 1.0
    _: KW_ONLY
    delta: float = 1.35
    l1_ratio: float = 1.0

    def _objective(self) -> dict[str, Any]:
        return {"delta": self.delta, "alpha": self.alpha, "l1_ratio": self.l1_ratio}


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(_Penalised):
    """Minimises `sum max(quantile r, (quantile - 1) r) / n + alpha |w|_1`."""

    quantile: float = 0.5
    alpha: float = 1.0
    solver: str = "highs"
    solver_options: Any = None

    def _objective(self) -> dict[str, Any]:
        return {"quantile": self.quantile, "alpha": self.alpha}
