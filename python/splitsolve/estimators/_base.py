"""What the estimators share: their settings, their input and their linear predictions.

Each estimator is a dataclass, which gives it the plain constructor that scikit-learn asks for.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import as_array
from .._distributed.chunks import is_dask, map_rows, require_paired
from .._distributed.table import Fitted, Table
from .._distributed.targets import Recode, one_target, unchanged
from .._native import Result, models
from .._types import Array, MatrixLike
from ._limits import MAX_ITER, TOL, in_turn, limits

_SPARSE_FORMATS = ("csc", "csr")


def by_chunks(method: Callable[[Any, MatrixLike], Any]) -> Callable[[Any, MatrixLike], Any]:
    """Make a method of the samples `X` lazy, chunk by chunk, when they are a Dask collection."""

    @functools.wraps(method)
    def apply(self: Any, X: MatrixLike) -> Any:
        if not is_dask(X):
            return method(self, X)
        return map_rows(functools.partial(method, _for_workers(self)), X)

    return apply


def _for_workers(estimator: Any) -> Any:
    """Return a copy without what predictions do not need, and may be large or not pickle."""
    estimator = copy.copy(estimator)
    for name in ("settings", "cv", "scoring", "result_", "coefs_paths_"):
        vars(estimator).pop(name, None)
    return estimator


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """An estimator that runs splitsolve."""

    tol: float = TOL
    max_iter: int = MAX_ITER
    #: Any other settings of a solve by name, such as `threads` or `time_limit`.
    settings: dict[str, Any] | None = None

    if TYPE_CHECKING:
        #: The run, or a list of runs. Annotated at run time, it would become a parameter.
        result_: Any = field(init=False)

    @property
    def certified_(self) -> bool:
        """Whether a duality gap proves the fit optimal to `tol`, in every run of `result_`."""
        runs = self.result_ if isinstance(self.result_, list) else [self.result_]
        return all(run is not None and run.certified for run in runs)

    @property
    def finished_by_(self) -> Any:
        """The method that finished the run, or `None` after a limit. A list if `result_` is one."""
        if isinstance(self.result_, list):
            return [run.finished_by for run in self.result_]
        return None if self.result_ is None else self.result_.finished_by

    def _settings(self) -> dict[str, Any]:
        settings = limits(self.tol, self.max_iter)
        settings["verbose"] = bool(getattr(self, "verbose", False))
        if (jobs := getattr(self, "n_jobs", None)) is not None and jobs > 0:
            settings["threads"] = jobs
        return settings | (self.settings or {})

    def _features(self, X: MatrixLike) -> Any:
        """Check `X` against the features that were fitted."""
        check_is_fitted(self)
        sparse = self.__sklearn_tags__().input_tags.sparse and _SPARSE_FORMATS
        return validate_data(self, X, accept_sparse=sparse, reset=False)


@dataclass(eq=False, repr=False)
class LinearEstimator(Estimator):
    """An estimator of `X @ coef_.T + intercept_`."""

    _: KW_ONLY
    fit_intercept: bool = True
    #: A factor on each feature's penalty; zero leaves it unpenalised.
    penalty_weights: ArrayLike | None = None
    #: `(lower, upper)` on the coefficients; each is `None`, a number or one for each feature.
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None

    if TYPE_CHECKING:
        coef_: Any = field(init=False)
        intercept_: Any = field(init=False)
        n_iter_: Any = field(init=False)
        dual_gap_: Any = field(init=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _objective(self) -> dict[str, Any]:
        """Return the loss and the penalty, as keywords of the native problem."""
        raise NotImplementedError

    def _model(self) -> dict[str, Any]:
        """Return all keywords of the native problem."""
        lower, upper = (None, None) if self.bounds is None else self.bounds
        if getattr(self, "positive", False):
            lower = 0.0 if lower is None else np.maximum(lower, 0.0)
        return {
            "intercept": self.fit_intercept,
            "penalty_weights": self.penalty_weights,
            "lower": lower,
            "upper": upper,
            "constraints": _constraints(getattr(self, "constraints", None)),
            **self._objective(),
        }

    def _table(self, X: Any, y: Any, sample_weight: Any, **others: Any) -> Table:
        """Evaluate Dask samples. A `y` of one column passes for a vector."""
        if y is None:
            raise ValueError("y is missing")
        shape = y.shape if is_dask(y) else np.shape(y)
        if shape[1:] not in ((), (1,)) and not self.__sklearn_tags__().target_tags.multi_output:
            raise ValueError(f"y must be a vector, but has {shape[1]} columns")
        if not isinstance(sample_weight, Real | None):
            sample_weight = _flat(sample_weight)
        return Table(X, self._settings(), y=y, sample_weight=sample_weight, **others)

    def _samples(self, X: Any, y: Any, weights: Any, **others: Any) -> tuple[Any, Any, Any]:
        """Check and convert the arguments of `fit`. The engine's first pass looks for NaN.

        A Dask `X` becomes a `Table`, which holds `y`, the weights and any `others` as well.
        """
        if is_dask(X):
            table = self._table(X, y, weights, **others)
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
                self.feature_names_in_ = np.array(X.columns, dtype=object)
            return table, y if is_dask(y) else np.asarray(y), None
        require_paired(X, y=y, sample_weight=weights, **others)
        if _are_plain(X, y):
            # The general check takes longer than a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = validate_data(
                self,
                X,
                y,
                accept_sparse=_SPARSE_FORMATS,
                dtype=np.float64,
                ensure_all_finite=False,
                multi_output=self.__sklearn_tags__().target_tags.multi_output,
            )
        if isinstance(weights, Real):
            weights = np.full(len(y), weights)
        elif weights is not None:
            weights = _weights(weights, len(y))
        return X, y, weights

    def _solve(
        self, samples: tuple[Any, Any, Any], settings: dict[str, Any], recode: Recode, **model: Any
    ) -> Fitted:
        X, y, weights = samples
        if isinstance(X, Table):
            return X.fit(self._model() | model, settings, recode)
        return models.Problem(X, *recode(y, weights), **self._model() | model).fit(**settings)

    def _fit_together(
        self, samples: tuple[Any, Any, Any], outputs: int, recode: Recode, **settings: Any
    ) -> Fitted:
        """Fit all outputs in one solve."""
        settings = {"warm_start": self._start(outputs), **self._settings(), **settings}
        return self._solve(samples, settings, recode)

    def _fit_apart(
        self, samples: tuple[Any, Any, Any], recodes: Sequence[Recode]
    ) -> tuple[Array, Array, list[Result]]:
        """Fit each output by itself."""
        count, start, fits = len(recodes), self._start(len(recodes)), []
        for k, settings in enumerate(in_turn(self._settings(), count)):
            own = None if start is None else start[:, k]
            fits.append(self._solve(samples, {"warm_start": own, **settings}, recodes[k]))
        coefs, intercepts, results = zip(*fits, strict=True)
        return np.hstack(coefs), np.hstack(intercepts), list(results)

    def _start(self, outputs: int) -> Array | None:
        """Return the last fit, with the intercepts as its last row, if a warm start can use it."""
        if not (getattr(self, "warm_start", False) and hasattr(self, "coef_")):
            return None
        coef = self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_
        if np.atleast_2d(coef).shape != (outputs, self.n_features_in_):
            return None
        intercepts = np.broadcast_to(getattr(self, "intercept_", 0.0), outputs)
        return np.vstack([np.atleast_2d(coef).T, intercepts])

    def _iterations(self, result: Result) -> int:
        """Return a run's `n_iter_`, which scikit-learn lets be zero only for a warm start."""
        return max(result.iterations, 0 if getattr(self, "warm_start", False) else 1)

    def _keep(self, coef: Any, intercept: Any, result: Result) -> Self:
        self.coef_, self.intercept_, self.result_ = coef, intercept, result
        self.n_iter_, self.dual_gap_ = self._iterations(result), result.gap
        return self

    def _scored(self, metric: Callable[..., Any], X: Any, y: Any, weights: Any) -> Any:
        """Return a `metric` of the predictions. Of Dask samples, only those and `y` come here."""
        if not is_dask(X):
            require_paired(X, y=y, sample_weight=weights)
            return metric(y, self.predict(X), sample_weight=weights)
        table = self._table(X, y, weights)
        predicted = table.gather("X", self._on_shards(X, "predict"))
        return metric(table.gather("y"), predicted, sample_weight=table.gather("sample_weight"))

    def _on_shards(self, X: Any, method: str) -> Any:
        """Check the columns of a Dask `X`, and return `method` for its shards, which have none."""
        self.predict(X)
        nameless = _for_workers(self)
        nameless.__dict__.pop("feature_names_in_", None)
        return getattr(nameless, method)

    def predict(self, X: MatrixLike) -> Any:
        """Return the prediction for each sample."""
        raise NotImplementedError

    def _decision(self, X: MatrixLike) -> Any:
        product = self._features(X) @ self.coef_.T
        return (product.toarray() if scipy.sparse.issparse(product) else product) + self.intercept_


class LinearRegressor(RegressorMixin, LinearEstimator):
    """A linear estimator of a numeric target."""

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A sample weight of 2 acts as two copies of the sample."""
        samples = self._samples(X, y, sample_weight)
        columns = samples[1].shape[1:]
        if columns > (1,):
            recodes = [functools.partial(one_target, k) for k in range(*columns)]
            coef, self.intercept_, runs = self._fit_apart(samples, recodes)
            self.coef_, self.result_ = np.ascontiguousarray(coef.T), runs
            self.n_iter_ = list(map(self._iterations, runs))
            self.dual_gap_ = np.array([run.gap for run in runs])
            return self
        coef, intercept, result = self._fit_together(samples, 1, unchanged)
        return self._keep(coef[:, 0], intercept if columns else intercept[0], result)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Return the coefficient of determination of the predictions."""
        return self._scored(r2_score, X, y, sample_weight)

    @by_chunks
    def predict(self, X: MatrixLike) -> Any:
        """Return `X @ coef_.T + intercept_`."""
        return self._decision(X)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return scipy.sparse.csr_matrix(np.atleast_2d(self.coef_))


def _are_plain(X: Any, y: Any) -> bool:
    """Whether these are a `float64` matrix and a vector of numbers that fit each other."""
    is_matrix = type(X) is np.ndarray or (scipy.sparse.issparse(X) and X.format in _SPARSE_FORMATS)
    if not (is_matrix and type(y) is np.ndarray and X.ndim == 2 and X.dtype == np.float64):
        return False
    return min(X.shape) > 0 and y.shape == X.shape[:1] and y.dtype.kind in "biuf"


def _flat(weights: Any) -> Any:
    """Return the weights of Dask samples as a vector, for which a single column passes."""
    weights = weights if hasattr(weights, "shape") else np.asarray(weights)
    if weights.ndim == 2 and weights.shape[1] == 1:
        return getattr(weights, "iloc", weights)[:, 0]
    if weights.ndim != 1:
        raise ValueError("sample_weight must be a vector")
    return weights


def _weights(weights: Any, samples: int) -> Array:
    """Return the sample weights as a vector of numbers. The engine checks their values."""
    vector = as_array(weights, "sample_weight")
    if vector.shape != (samples,):
        raise ValueError(f"sample_weight has shape {vector.shape}, but X has {samples} rows")
    return vector


def _constraints(constraints: Any) -> tuple[Any, Any, Any] | None:
    """Return `(C, lower, upper)` with a bound for each row, from that or a `LinearConstraint`."""
    if constraints is None:
        return None
    if hasattr(constraints, "lb"):
        constraints = constraints.A, constraints.lb, constraints.ub
    if len(constraints) != 3:
        raise ValueError("constraints must be (C, lower, upper), for lower <= C @ coef_ <= upper")
    matrix, lower, upper = constraints
    matrix = matrix if scipy.sparse.issparse(matrix) else np.atleast_2d(matrix)

    def spread(bound: Any, missing: float) -> Any:
        bound = missing if bound is None else bound
        return np.full(matrix.shape[0], bound) if np.ndim(bound) == 0 else bound

    return matrix, spread(lower, -np.inf), spread(upper, np.inf)
