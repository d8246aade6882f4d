"""Dirty tables fool no linear model's verdict, in one piece or in shards."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose

import splitsolve as ss
from splitsolve import estimators

FORMS = {
    "dense": np.asarray,
    "sparse": sp.csr_matrix,
    "shards": lambda X: da.from_array(X, chunks=(len(X) // 3 + 1, -1)),
}
CLASSIFIERS = {
    "logistic": lambda **k: estimators.LogisticRegression(**k),
    "sparse_logistic": lambda **k: estimators.LogisticRegression(l1_ratio=1, **k),
    "squared_hinge": lambda **k: estimators.LinearSVC(**k),
    "sparse_hinge": lambda **k: estimators.LinearSVC(loss="hinge", penalty="l1", **k),
}
REGRESSORS = {
    "lasso": lambda alpha: estimators.Lasso(alpha),
    "group": lambda alpha: estimators.GroupLasso(2, alpha),
    "huber": lambda alpha: estimators.HuberLasso(alpha),
    "quantile": lambda alpha: estimators.QuantileRegressor(quantile=0.7, alpha=alpha),
}


@pytest.fixture(params=FORMS)
def fit(request):
    """Fit a model to the table in one of its forms, and require a certified answer."""

    def certified(model, X, y):
        with dask.config.set(scheduler="synchronous"):
            model.fit(FORMS[request.param](X), y)
        assert (model.result_.status, model.result_.certified) == ("solved", True)
        return model

    return certified


def table(seed=4, rows=100, cols=4):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, cols))
    return X, 2 * X[:, 0] + X[:, 1] + rng.standard_normal(rows)


def assert_same_minimum(model, twin):
    ours, least = model.result_, twin.result_.objective
    assert ours.objective == pytest.approx(least, rel=3e-6)
    assert ours.objective - ours.gap <= least * (1 + 1e-8)


@pytest.mark.parametrize("size", [99999999, 1e12, 1e30])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_outlying_cell_on_the_right_side_changes_nothing(fit, name, size):
    X, y = table()
    row, make = np.argmax(y), CLASSIFIERS[name]
    X[row, 0] = size
    model, twin = fit(make(), X, y > 0), make().fit(np.delete(X, row, 0), np.delete(y, row) > 0)
    assert_same_minimum(model, twin)
    assert_allclose(model.intercept_, twin.intercept_, atol=1e-2)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_outlying_cell_on_the_wrong_side_silences_its_feature(fit, name):
    X, y = table()
    row, make = np.argmin(y), CLASSIFIERS[name]
    X[row, 0] = 1e12
    twin = make().fit(np.delete(X, row, 0)[:, 1:], np.delete(y, row) > 0)
    assert_same_minimum(fit(make(), X, y > 0), twin)


@pytest.mark.parametrize("size", [1e6, 1e11, 1e20])
@pytest.mark.parametrize("name", ["huber", "quantile"])
def test_how_far_out_a_target_lies_does_not_move_a_robust_fit(fit, name, size):
    X, y = table()
    near, far = (np.r_[first, y[1:]] for first in (30, size))
    model, twin = fit(REGRESSORS[name](0.01), X, far), REGRESSORS[name](0.01).fit(X, near)
    assert_allclose(model.predict(X), twin.predict(X), atol=3e-3)


@pytest.mark.parametrize("alpha", [0, 1e-18])
@pytest.mark.parametrize("name", REGRESSORS)
def test_nearly_equal_columns_fit_as_well_as_their_difference(fit, name, alpha):
    X, y = table()
    close = np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2:]]
    assert_same_minimum(fit(REGRESSORS[name](alpha), close, y), REGRESSORS[name](0).fit(X, y))


@pytest.mark.parametrize("name", [*REGRESSORS, *CLASSIFIERS])
def test_start_and_end_times_fit_as_they_do_from_any_origin(fit, name):
    X, y = table()
    start = np.round(1e7 * X[:, 2])
    X, level = np.c_[start, start + np.round(60 * X[:, 0]), X[:, [1, 3]]], [1.7e9, 1.7e9, 0, 0]
    make = CLASSIFIERS.get(name, lambda: REGRESSORS[name](0.01))
    y = y > 0 if name in CLASSIFIERS else y
    model = fit(make(), X + level, y)
    assert_same_minimum(model, fit(make(), X, y))
    # The duration is the difference of the two times, and carries most of the signal.
    assert model.score(X + level, y) > 0.7


def test_the_barrier_method_ends_on_exact_zeros_and_bounds(fit):
    X, y = table(cols=8)
    X[np.argmax(y), 0] = 1e12
    options, kept = {"C": 0.2, "bounds": (-np.inf, 0.9)}, y < y.max()
    model = fit(CLASSIFIERS["sparse_logistic"](**options), X, y > 0)
    twin = CLASSIFIERS["sparse_logistic"](**options).fit(X[kept], y[kept] > 0)
    assert model.result_.finished_by == "interior_point"
    assert np.array_equal(model.coef_ == 0, twin.coef_ == 0)
    assert (model.coef_[0, 0], np.count_nonzero(model.coef_)) == (0.9, np.count_nonzero(twin.coef_))
    assert np.count_nonzero(twin.coef_) < 8


def test_a_wide_table_with_an_outlying_cell(fit):
    X, y = table(rows=60, cols=400)
    X[np.argmax(y), 0], kept, make = 1e12, y < y.max(), CLASSIFIERS["sparse_logistic"]
    assert_same_minimum(fit(make(), X, y > 0), make().fit(X[kept], y[kept] > 0))


def test_three_classes_with_an_outlying_cell(fit):
    X, y = table()
    X[np.argmax(y), 0], kept, labels = 1e12, y < y.max(), np.digitize(y, [-1, 1])
    make = CLASSIFIERS["logistic"]
    assert_same_minimum(fit(make(), X, labels), make().fit(X[kept], labels[kept]))


def test_a_feature_that_separates_some_samples_needs_no_penalty(fit):
    X, y = table()
    marked = y > 3
    model = fit(estimators.LogisticRegression(C=np.inf), np.c_[X, marked], y > 0)
    assert_same_minimum(
        model, estimators.LogisticRegression(C=np.inf).fit(X[~marked], y[~marked] > 0)
    )


@pytest.mark.parametrize("name", REGRESSORS)
def test_unpenalised_dummies_that_sum_to_one_stay_small(fit, name):
    X, y = table()
    dummies = np.eye(4)[np.arange(100) % 4]
    model = fit(REGRESSORS[name](0), np.c_[X, dummies], y)
    assert_same_minimum(model, REGRESSORS[name](0).fit(np.c_[X, dummies[:, 1:]], y))
    assert np.abs(model.coef_).max() < 10


def test_a_path_from_the_gram_matrix_resolves_nearly_equal_columns():
    X, y = table()
    close = np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2:]]
    coefs = ss.lasso_path(close, y, alphas=[0.1, 1e-18]).coefs
    assert_allclose(close @ coefs[:, 1], X @ np.linalg.lstsq(X, y)[0], atol=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_gap_bounds_the_distance_to_the_minimum_at_any_tolerance(seed):
    X, y = table(seed, 60, 6)
    makers = [(make, y > 1) for make in CLASSIFIERS.values()]
    makers += [(lambda make=make: make(0.02), y) for make in REGRESSORS.values()]
    for make, target in makers:
        least = make().set_params(tol=1e-10).fit(X + 1, target).result_.objective
        for tol in (0.5, 1e-1, 1e-2, 1e-4):
            result = make().set_params(tol=tol).fit(X + 1, target).result_
            assert result.certified
            assert result.objective - least * (1 + 1e-12) <= result.gap <= tol * result.objective


def test_too_many_free_coefficients_for_a_bound_are_judged_entry_by_entry():
    rng = np.random.default_rng(0)
    X = sp.random(6000, 1100, density=0.01, random_state=rng, format="csc")
    y = X @ rng.standard_normal(1100) + rng.standard_normal(6000)
    result = ss.lasso(X, y, 0.0)
    residual = y - X @ result.x
    assert (result.status, result.certified) == ("solved", False)
    assert np.all(np.abs(X.T @ residual) <= 1.01e-6 * (abs(X).T @ np.abs(residual)))


@pytest.mark.parametrize("cols", [60, 1200])
def test_a_perfect_fit_with_no_penalty_is_solved(cols):
    X, y = table(rows=30, cols=cols)
    for model, target in [
        (estimators.Lasso(0), y),
        (estimators.LogisticRegression(C=np.inf), y > 0),
    ]:
        assert model.fit(X, target).result_.certified
        assert_allclose(model.predict(X), target, atol=1e-9)


@pytest.mark.parametrize("cols", [500, 2000])
def test_wide_least_squares_does_not_drift_along_its_null_space(cols):
    X, y = table(rows=300, cols=cols)
    model = estimators.Lasso(0).fit(X, y)
    assert model.result_.certified
    assert_allclose(model.predict(X), y, atol=1e-9)
    assert np.abs(model.coef_).max() < 10


def test_a_few_free_coefficients_among_many_still_get_a_bound():
    rng = np.random.default_rng(0)
    X = sp.random(3000, 1500, density=0.01, random_state=rng, format="csc")
    labels, weights = X @ rng.standard_normal(1500) + rng.standard_normal(3000) > 0, np.ones(1500)
    weights[:3] = 0
    model = estimators.LogisticRegression(penalty_weights=weights).fit(X, labels)
    slopes = model.predict_proba(X)[:, 1] - labels
    assert model.result_.certified
    assert_allclose(X.T @ slopes, -weights * model.coef_[0], atol=1e-3)


def test_a_tolerance_below_rounding_fails_with_the_best_point():
    X, y = table()
    close = np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2:]]
    with pytest.warns(ss.ConvergenceWarning):
        result = REGRESSORS["quantile"](0).set_params(tol=1e-13).fit(close, y).result_
    assert (result.status, result.certified) == ("numerical_failure", False)
    least = REGRESSORS["quantile"](0).fit(X, y).result_.objective
    assert result.objective == pytest.approx(least, rel=3e-6)


def test_limits_and_callbacks_reach_into_the_barrier_method():
    (X, y), seen = table(), []
    close = np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2:]]
    model = REGRESSORS["quantile"](0).set_params(settings={"callback": seen.append})
    whole = model.fit(close, y).result_
    assert (whole.finished_by, seen[-1].objective) == ("interior_point", whole.objective)
    assert_allclose(seen[-1].x, whole.x)
    with pytest.warns(ss.ConvergenceWarning):
        stopped = model.set_params(max_iter=whole.iterations - 3).fit(close, y).result_
    assert (stopped.status, stopped.iterations) == ("iteration_limit", whole.iterations - 3)
    assert stopped.objective == pytest.approx(whole.objective, rel=1e-3)


def test_an_unpenalised_quantile_fit_is_certified_where_linear_programming_agrees(fit):
    X, y = table()
    balance = {"A_eq": np.c_[X, np.ones(100)].T, "b_eq": np.zeros(5), "bounds": (-0.3, 0.7)}
    result = fit(REGRESSORS["quantile"](0), X, y).result_
    least = -scipy.optimize.linprog(-y, **balance).fun / 100
    assert result.objective - result.gap - 1e-12 <= least <= result.objective + 1e-12


@pytest.mark.parametrize("seed", [4, 5])
def test_a_sparse_table_of_times_fuses_as_a_dense_one_does(seed):
    X, y = table(seed)
    X[:, 2] = 1.7e9 + np.round(1e3 * X[:, 2])
    dense, sparse = (
        estimators.GeneralizedLasso(alpha=0.01).fit(A, y) for A in (X, sp.csr_matrix(X))
    )
    assert sparse.result_.status == "solved"
    assert_allclose(sparse.predict(X), dense.predict(X), atol=1e-3)
