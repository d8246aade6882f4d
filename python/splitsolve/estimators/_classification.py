"""Penalised linear classifiers."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted

from .._distributed.table import Fitted, Table
from .._distributed.targets import Labels, tally
from .._native import distributed
from .._types import Array, MatrixLike
from ._base import LinearEstimator, by_chunks
from ._callbacks import CallbackSupportMixin, fit_as_a_task


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(ClassifierMixin, LinearEstimator):
    """A classifier by the largest of some linear scores."""

    class_weight: Any = None
    verbose: int = 0
    intercept_scaling: float = 1
    random_state: Any = None

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A sample weight of 2 acts as two copies of the sample."""
        return self._fit(X, y, sample_weight)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Return the accuracy of the predictions."""
        return self._scored(accuracy_score, X, y, sample_weight)

    def _fit(self, X: Any, y: Any, weights: Any, **settings: Any) -> Self:
        samples = self._samples(X, y, weights)
        labels, count = self._labels(*samples), len(self.classes_)
        outputs = 1 if count == 2 else count
        start = self._start(outputs)
        if count > 2 and labels.factors is not None and self._objective()["loss"] != "logistic":
            # Each class against the rest then has weights of its own.
            recodes = [partial(labels.against_the_rest, k) for k in range(count)]
            coef, intercept, runs = self._fit_apart(samples, recodes)
            result = distributed.joined(runs)
        else:
            coef, intercept, result = self._fit_together(samples, outputs, labels, **settings)
        self._keep_fit((coef, intercept, result))
        if self.max_iter == 0:
            # The run of one iteration has served only to check the data and to warn.
            self._keep_start(np.zeros((len(coef) + 1, outputs)) if start is None else start)
        return self

    def _keep_start(self, start: Array) -> None:
        """Keep the starting point within the bounds, with no run. Its last row is the intercept."""
        model, coef = self._model(), start[:-1].T.copy()
        for limit, side in ((np.maximum, "lower"), (np.minimum, "upper")):
            coef = coef if model[side] is None else limit(coef, model[side])
        self.coef_, self.intercept_ = coef, start[-1] * self.fit_intercept
        self.result_, self.n_iter_, self.dual_gap_ = None, 0 * self.n_iter_, np.nan

    def _labels(self, X: Any, y: Any, weights: Any) -> Labels:
        """Set `classes_`, and return them with their weights."""
        is_balanced = isinstance(self.class_weight, str) and self.class_weight == "balanced"
        if isinstance(X, Table):
            tallies, count = X.map(tally, "y", "sample_weight"), X.rows
            y, weights = (np.concatenate(parts) for parts in zip(*tallies, strict=True))
        else:
            count = len(y)
        self.classes_ = classes = np.unique(y)
        if not (y.dtype.kind in "biu" and 2 * len(classes) <= count):
            assert_all_finite(classes, input_name="y")
            # A few copies of each label tell the kind of target as well as all the samples do.
            check_classification_targets(np.resize(classes, min(count, 3 * len(classes))))
        if self.class_weight is None:
            return Labels(classes, None)
        totals = np.bincount(np.searchsorted(classes, y), weights)
        if is_balanced:
            factors = totals.sum() / (np.count_nonzero(totals) * np.where(totals, totals, np.inf))
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not np.all(np.isfinite(factors) & (factors >= 0)):
                raise ValueError(
                    f"class_weight must be finite and not negative, but is {self.class_weight}"
                )
        return Labels(classes, factors, tuple(np.flatnonzero(factors * totals == 0)))

    def _keep_fit(self, fitted: Fitted) -> Self:
        coef, intercept, result = fitted
        return self._keep(np.ascontiguousarray(coef.T), intercept, result)

    @by_chunks
    def decision_function(self, X: MatrixLike) -> Any:
        """Return each class's score; for two classes, only the second's."""
        scores = self._decision(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_chunks
    def predict(self, X: MatrixLike) -> Any:
        """Return the class with the largest score."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        self.coef_ = self.sparsify().coef_.toarray()
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticClassifier(LinearClassifier):
    """A classifier whose scores are log-odds."""

    dual: bool = False
    solver: str = "lbfgs"
    n_jobs: int | None = None

    @by_chunks
    def predict_log_proba(self, X: MatrixLike) -> Any:
        """Return the logarithm of each class's probability."""
        scores = self._decision(X)
        if scores.shape[1] == 1:
            return scipy.special.log_expit(np.hstack([-scores, scores]))
        return scipy.special.log_softmax(scores, axis=1)

    @by_chunks
    def predict_proba(self, X: MatrixLike) -> Any:
        """Return each class's probability."""
        return np.exp(self.predict_log_proba(X))


def strength(C: float) -> float:
    """Return the factor on the penalty that matches the factor `C` on the loss."""
    if not (isinstance(C, Real) and C > 0):
        raise ValueError(f"C must be a positive number, not {C!r}")
    return 1 / C


def choose(name: str, value: Any, choices: dict[Any, Any]) -> Any:
    """Return what `choices` holds for the parameter's `value`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]


@dataclass(eq=False, repr=False)
class LogisticRegression(LogisticClassifier, CallbackSupportMixin):
    """Minimises `C sum log-loss + l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2`.

    With more than two classes the loss is multinomial. `penalty` overrides `l1_ratio` when it is
    `"l1"` or `"l2"`, and removes the penalty when it is `None`.
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    positive: bool = False
    constraints: Any = None
    warm_start: bool = False

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A sample weight of 2 acts as two copies of the sample."""
        if not hasattr(self, "_skl_callbacks"):
            return self._fit(X, y, sample_weight)
        fit_as_a_task(self, self._fit, X, y, sample_weight)
        return self

    def _objective(self) -> dict[str, Any]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given with penalty='elasticnet'")
        given = self.l1_ratio or 0.0
        ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": given, None: 0.0, "deprecated": given}
        return {
            "loss": "logistic",
            "average": False,
            "l1_ratio": choose("penalty", self.penalty, ratios),
            "alpha": 0.0 if self.penalty is None else strength(self.C),
        }

    def _keep_fit(self, fitted: Fitted) -> Self:
        super()._keep_fit(fitted)
        self.n_iter_ = np.array([self.n_iter_])
        is_unbounded = self.bounds is None and not self.positive
        if len(self.classes_) > 2 and is_unbounded and self._objective()["alpha"] == 0:
            # Only differences between classes count, and scikit-learn's add up to zero.
            self.coef_ = self.coef_ - self.coef_.mean(axis=0)
            self.intercept_ = self.intercept_ - self.intercept_.mean()
        return self


@dataclass(eq=False, repr=False)
class LinearSVC(LinearClassifier):
    """Minimises `C sum loss + penalty`, for each class against the rest.

    `loss` is `"hinge"` or `"squared_hinge"`, and `penalty` is `"l1"`, for `|w|_1`, or `"l2"`, for
    `|w|^2 / 2`. All four pairs work. A class's weight counts only in its own fit against the rest.
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    multi_class: str = "ovr"
    positive: bool = False
    constraints: Any = None
    warm_start: bool = False
    dual: Any = "auto"

    def _objective(self) -> dict[str, Any]:
        choose("multi_class", self.multi_class, {"ovr": None})
        return {
            "loss": choose("loss", self.loss, {loss: loss for loss in ("hinge", "squared_hinge")}),
            "average": False,
            "l1_ratio": choose("penalty", self.penalty, {"l1": 1.0, "l2": 0.0}),
            "alpha": strength(self.C),
        }
