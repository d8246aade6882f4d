"""Estimators that choose their own penalty by cross-validation. The folds run in parallel."""

import copy
import inspect
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from .._distributed.chunks import is_dask, require_paired
from .._distributed.table import Table
from .._distributed.targets import Labels
from .._models import alpha_grid
from .._native import models
from .._types import Array, MatrixLike
from ._base import LinearRegressor
from ._classification import LogisticClassifier, LogisticRegression, choose, strength
from ._limits import in_turn
from ._paths import enet_path, lasso_path

#: Log-odds at which a probability rounds to 1.
_CERTAIN = -np.log(np.finfo(np.float64).eps / 4)


def _is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _refuse_unrouted(estimator: object, method: str, params: dict[str, Any]) -> None:
    if params and not _is_routing():
        raise ValueError(
            f"passing {', '.join(params)} to {type(estimator).__name__}.{method} is only supported "
            "if enable_metadata_routing=True, which sklearn.set_config sets"
        )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _routed(estimator: Any, weights: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """Return the keywords that `fit` passes to the splitter, and those for the scorer."""
    if not _is_routing():
        return params, _given(sample_weight=weights)
    routed = process_routing(estimator, "fit", sample_weight=weights, **params)
    return routed.splitter.split, routed.scorer.score if hasattr(estimator, "scoring") else {}


def _router(estimator: Any) -> Any:
    to_split = MethodMapping().add(caller="fit", callee="split")
    # Any number of folds asks for nothing, and checking a generator of folds would use it up.
    splitter = estimator.cv if hasattr(estimator.cv, "split") else None
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    return router.add(splitter=splitter, method_mapping=to_split)


def _lazy(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if is_dask(value)}


def _gathered(table: Table, params: dict[str, Any]) -> dict[str, Any]:
    """Return `params` with the table's own evaluation of the lazy ones."""
    return params | {name: table.gather(name) for name in _lazy(params)}


def _folds(cv: Any, X: Any, y: Any, params: Any, classifier: bool) -> list[tuple[Any, Any]]:
    rows = np.arange(len(y), dtype=np.uintp)
    split = check_cv(cv, y, classifier=classifier).split
    # Unless it is routed by name, `groups` is the third argument, whatever a splitter calls that.
    splits = split(X, y, **params) if _is_routing() else split(X, y, *params.values())
    return [(rows[train], rows[test]) for train, test in splits]


def _of_rows(params: dict[str, Any], rows: Any, count: int) -> dict[str, Any]:
    """Return `params`, of which those with an entry for each sample keep only these `rows`."""
    return {
        name: np.asarray(value)[rows] if np.shape(value)[:1] == (count,) else value
        for name, value in params.items()
    }


def _set(value: Any) -> Any:
    """Return a parameter, or `None` for the "warn" by which scikit-learn marks a default."""
    return None if isinstance(value, str) and value == "warn" else value


def _accuracy(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    return np.average(model.predict(X) == y, weights=sample_weight)


def _told_the_classes(scorer: Any, classes: Any) -> Any:
    """Return a `scorer` that needs no fold to hold every class, and takes the last as positive."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    takes = inspect.signature(scorer._score_func).parameters
    if "labels" not in takes:
        return scorer
    told = {"labels": classes}
    if len(classes) == 2 and "pos_label" in takes:
        told["pos_label"] = classes[-1]
    scorer = copy.copy(scorer)
    scorer._kwargs = told | scorer._kwargs
    return scorer


def _passing_on(classes: Any, outputs: int) -> LogisticRegression:
    """Return a model whose features are the scores that the workers have computed."""
    model = LogisticRegression()
    model.classes_, model.coef_, model.intercept_ = classes, np.eye(outputs), np.zeros(outputs)
    return model


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(LinearRegressor):
    """The `Lasso` at the alpha with the least squared error on held-out samples.

    `alphas` is their values, or how many to space in logarithm from the one that zeroes every
    coefficient down to `eps` times that. `cv` is as in scikit-learn: five folds by default.
    """

    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    positive: bool = False
    verbose: bool | int = False
    n_jobs: int | None = None
    precompute: Any = "auto"
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    path = staticmethod(lasso_path)
    __metadata_request__fit = {"groups": UNUSED}

    def get_metadata_routing(self) -> Any:
        """Return the router, which passes to the splitter what that asks for."""
        return _router(self)

    def _objective(self) -> dict[str, Any]:
        return {}

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit all samples with it.

        `groups` goes to the splitter, and with metadata routing so do the `params` it asks for.
        """
        _refuse_unrouted(self, "fit", params)
        params |= _given(groups=groups)
        X, y, weights = self._samples(X, y, sample_weight, **_lazy(params))
        # A splitter needs the samples in one place, but Dask chunks deal their own rows to folds.
        if isinstance(X, Table) and not (self.cv is None or isinstance(self.cv, Integral)):
            warnings.warn(
                "cross-validation gathers a Dask collection into this process", stacklevel=2
            )
            params, weights = _gathered(X, params), X.gather("sample_weight")
            X, y = X.gather("X"), X.gather("y").ravel()
        splitting, _ = _routed(self, weights, params)
        folds = [] if isinstance(X, Table) else _folds(self.cv, X, y, splitting, classifier=False)
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0)).tolist()
        if not ratios:
            raise ValueError("l1_ratio must hold at least one value")
        grids, searches = [], []
        for ratio, settings in zip(ratios, in_turn(self._settings(), len(ratios)), strict=True):
            model = self._model() | {"l1_ratio": ratio}
            if isinstance(X, Table):
                count = 5 if self.cv is None else int(self.cv)
                found = X.cross_validate(model, settings, count, self.alphas, self.eps)
                grids.append(found[0])
                searches.append(found[1:])
            else:
                problem = models.Problem(X, y, weights, **model)
                grids.append(alpha_grid(problem, self.alphas, self.eps))
                searches.append(problem.cross_validate(folds, grids[-1], **settings))
        errors = 2 * np.array([losses for losses, _, _ in searches]).swapaxes(1, 2)
        best = errors.mean(axis=2).min(axis=1).argmin()
        _, self.alpha_, (coef, intercept, result) = searches[best]
        self.mse_path_ = np.squeeze(errors)
        own_grids = len(ratios) > 1 and np.ndim(self.alphas) == 0
        self.alphas_ = np.array(grids if own_grids else grids[0])
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return self._keep(coef[:, 0], intercept[0], result)


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(LassoCV):
    """The `ElasticNet` at the best alpha, and at the best `l1_ratio` if several are given."""

    l1_ratio: ArrayLike = 0.5

    path = staticmethod(enet_path)


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegressionCV(LogisticClassifier):
    """The `LogisticRegression` at the `C` and `l1_ratio` that score best on held-out samples.

    `Cs` is their values, or how many to space in logarithm from 1e-4 to 1e4. `scoring` is any of
    scikit-learn's scorers, and accuracy by default. Without `refit`, the result is the mean of each
    fold's best fit.
    """

    Cs: Any = 10
    l1_ratios: ArrayLike | None = None
    cv: Any = None
    penalty: str = "deprecated"
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = True

    __metadata_request__fit = {"groups": UNUSED}
    __metadata_request__score = {"sample_weight": UNUSED}

    def get_metadata_routing(self) -> Any:
        """Return the router, which passes to the splitter and the scorer what they ask for."""
        to_score = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        return _router(self).add(scorer=self._get_scorer(), method_mapping=to_score)

    def _get_scorer(self) -> Any:
        return get_scorer(_set(self.scoring) or "accuracy")

    def _objective(self) -> dict[str, Any]:
        return {"loss": "logistic", "average": False}

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit all samples with it.

        `groups` goes to the splitter and `sample_weight` to the scorer. With metadata routing, each
        gets what it asks for, of those and `params`.
        """
        _refuse_unrouted(self, "fit", params)
        params |= _given(groups=groups)
        X, y, weights = self._samples(X, y, sample_weight, **_lazy(params))
        if isinstance(X, Table):
            # The folds and the scores need the labels and the weights here, but not the features.
            params, y, weights = (
                _gathered(X, params),
                X.gather("y").ravel(),
                X.gather("sample_weight"),
            )
        labels = self._labels(None, y, weights)
        if isinstance(self.class_weight, dict) and set(self.class_weight) - set(self.classes_):
            raise ValueError(
                f"class_weight must have the class labels as keys, but has "
                f"{list(self.class_weight)} for the classes {self.classes_.tolist()}"
            )
        codes, weighted = labels(y, weights)
        splitting, scoring = _routed(self, weights, params)
        cv = min(5, max(2, np.bincount(codes).max())) if self.cv is None else self.cv
        folds = _folds(cv, y if isinstance(X, Table) else X, y, splitting, classifier=True)
        self._lay_grid()

        # A turn for each ratio, and the last for the fit of all samples.
        turns = in_turn(self._settings(), len(self.l1_ratios_) + 1)
        runs = [self._paths(X, codes, weighted, folds, r, next(turns)) for r in self.l1_ratios_]
        paths, iterations = (np.stack(tables, axis=1) for tables in zip(*runs, strict=True))
        scores = np.array(
            [
                self._scores(path, X, y, test, _of_rows(scoring, test, len(y)))
                for path, (_, test) in zip(paths, folds, strict=True)
            ]
        )
        if isinstance(X, Table) and not np.array_equal(X.gather("y").ravel(), y):
            raise RuntimeError("a Dask worker was lost, and its rows came back in another order")
        # Ties go to the first C, and then to the first ratio.
        ranked = scores.swapaxes(1, 2).reshape(len(folds), -1)
        best = [ranked.sum(axis=0).argmax()] if self.refit else ranked.argmax(axis=1)
        at_C, at_ratio = np.divmod(best, len(self.l1_ratios_))
        C, ratio = float(self.Cs_[at_C].mean()), float(self.l1_ratios_[at_ratio].mean())
        mean = paths[np.arange(len(folds)), at_ratio, at_C].mean(axis=0)
        if self.refit:
            if isinstance(X, Table):
                X.set("sample_weight", 1.0 if weighted is None else weighted)
            settings = self._settings() | {"time_limit": next(turns).get("time_limit")}
            recode, model = Labels(self.classes_, None), {"l1_ratio": ratio, "alpha": strength(C)}
            self._keep_fit(
                self._solve((X, y, weighted), {"warm_start": mean.T, **settings}, recode, **model)
            )
        else:
            self.coef_, self.intercept_, self.result_ = mean[:, :-1], mean[:, -1], None
        self._record(C, ratio, paths if self.fit_intercept else paths[..., :-1], scores, iterations)
        return self

    def _lay_grid(self) -> None:
        ratios = _set(self.l1_ratios)
        if self.penalty == "elasticnet" and ratios is None:
            raise ValueError("l1_ratios must be given with penalty='elasticnet'")
        given = [0.0] if ratios is None else np.ravel(ratios).tolist()
        choices = {"l1": [1.0], "l2": [0.0], "elasticnet": given, "deprecated": given}
        self.l1_ratios_ = np.array(choose("penalty", self.penalty, choices))
        self.Cs_: Any = np.logspace(-4, 4, self.Cs) if np.ndim(self.Cs) == 0 else np.ravel(self.Cs)
        if not (len(self.l1_ratios_) and len(self.Cs_)):
            raise ValueError("Cs and l1_ratios must each hold at least one value")

    def _paths(
        self, X: Any, codes: Any, weights: Any, folds: Any, ratio: float, settings: dict[str, Any]
    ) -> tuple[Any, Any]:
        """Return the fits and their iterations, by fold and C. Intercepts come last."""
        alphas, classes = sorted(map(strength, self.Cs_), reverse=True), len(self.classes_)
        shape = len(folds), len(alphas), 1 if classes == 2 else classes, self.n_features_in_ + 1
        fits, iterations, mixed = np.zeros(shape), np.ones(shape[:2], dtype=int), []
        for at, (train, _) in enumerate(folds):
            seen = codes[train if weights is None else train[weights[train] > 0]]
            if classes > 1 and len(seen) and np.all(seen == seen[0]):
                # A fold that is trained on one class is certain of it.
                is_seen = np.arange(classes) == seen[0]
                fits[at, :, :, -1] = _CERTAIN * (2 * is_seen - 1)[-shape[2] :] * self.fit_intercept
            else:
                mixed.append(at)
        model, folds = self._model() | {"l1_ratio": ratio}, [folds[at] for at in mixed]
        if isinstance(X, Table):
            recode = Labels(self.classes_, None)
            paths = [X.path(model, settings, recode, alphas, train, weights) for train, _ in folds]
        else:
            problem = models.Problem(X, codes, weights, **model)
            paths = problem.fold_paths(folds, alphas, **settings) if folds else []
        for at, path in zip(mixed, paths, strict=True):
            fits[at, :, :, :-1] = path["coefficients"].swapaxes(1, 2)
            fits[at, :, :, -1], iterations[at] = (
                path["intercepts"],
                np.maximum(path["iterations"], 1),
            )
        places = np.argsort(np.argsort(self.Cs_))
        return fits[:, places], iterations[:, places]

    def _scores(self, fits: Array, X: Any, y: Any, test: Any, params: dict[str, Any]) -> Array:
        """Score one fold's fits on its test samples."""
        # A named scorer checks its input at each call, which takes longer than a small fit.
        scorer = _told_the_classes(get_scorer(_set(self.scoring) or _accuracy), self.classes_)
        model, scores = _passing_on(self.classes_, fits.shape[2]), np.empty(fits.shape[:2])
        held = None if isinstance(X, Table) else X[test]
        for at in np.ndindex(scores.shape):
            coef, model.intercept_ = fits[at][:, :-1], fits[at][:, -1]
            model.l1_ratio, model.C = self.l1_ratios_[at[0]], self.Cs_[at[1]]
            if isinstance(X, Table):
                held = X.times(coef.T)[test]
            else:
                model.coef_ = coef
            scores[at] = scorer(model, held, y[test], **params)
        return scores

    def _record(self, C: float, ratio: float, paths: Any, scores: Any, iterations: Any) -> None:
        """Set the search's attributes, in whichever of scikit-learn's two layouts is asked."""
        found: tuple[Any, ...] = C, ratio, paths, scores, iterations
        if self.use_legacy_attributes:
            keys = self.classes_[1:] if len(self.classes_) == 2 else self.classes_

            def legacy(table: Any) -> Any:
                return table[:, 0] if _set(self.l1_ratios) is None else table.swapaxes(1, 2)

            found = (
                np.full(len(keys), C),
                np.full(len(keys), ratio),
                {key: legacy(paths[:, :, :, at]) for at, key in enumerate(keys)},
                {key: legacy(scores) for key in keys},
                legacy(iterations)[None],
            )
        self.C_, self.l1_ratio_, self.coefs_paths_, self.scores_, self.n_iter_ = found

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Any:
        """Return the score that `scoring` names. With metadata routing it gets what it asks for."""
        _refuse_unrouted(self, "score", params)
        model: Any = self
        if is_dask(X):
            table = self._table(X, y, sample_weight, **_lazy(params))
            model = _passing_on(self.classes_, len(self.intercept_))
            X = table.gather("X", self._on_shards(X, "_decision"))
            y, params = table.gather("y").ravel(), _gathered(table, params)
            sample_weight = table.gather("sample_weight")
        require_paired(X, y=y, sample_weight=sample_weight, **params)
        params |= _given(sample_weight=sample_weight)
        if _is_routing():
            params = process_routing(self, "score", **params).scorer.score
        return self._get_scorer()(model, X, y, **params)
