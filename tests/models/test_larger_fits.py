"""Fits that are large enough for rough products, conjugate gradients and the dual of an SVM."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm

from splitsolve import ConvergenceWarning, estimators

FORMS = [np.ascontiguousarray, np.asfortranarray, sp.csc_matrix, sp.csr_matrix]


def samples(rows, cols, density=1.0, outputs=1):
    rng = np.random.default_rng(rows)
    X = (rng.standard_normal((rows, cols)) + 0.3) * (rng.random((rows, cols)) < density)
    signal = (X - X.mean(axis=0))[:, ::3] @ rng.standard_normal((len(range(0, cols, 3)), outputs))
    noisy = signal / signal.std() + 0.5 * rng.standard_normal(signal.shape)
    return X, noisy, rng.integers(0, 3, rows).astype(float)


def violation(X, slopes, w, l1, l2):
    """The largest breach of the optimality conditions, over that column's largest gradient."""
    descent = -X.T @ slopes - l2 * w
    breach = np.where(
        w == 0, np.maximum(np.abs(descent) - l1, 0), np.abs(descent - l1 * np.sign(w))
    )
    return (breach.T / np.linalg.norm(X, axis=0)).max() / np.sqrt(len(X))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1501, 300), (150, 900), (6000, 400, 0.01)])
@pytest.mark.parametrize(("classes", "ratio"), [(2, 0), (2, 1), (5, 0), (5, 0.5)])
def test_logistic_fits_meet_the_optimality_conditions(form, shape, classes, ratio):
    X, scores, weights = samples(*shape, outputs=classes)
    labels = scores.argmax(axis=1)
    model = estimators.LogisticRegression(l1_ratio=ratio).fit(form(X), labels, weights)
    excess = model.predict_proba(X) - (labels[:, None] == np.arange(classes))
    slopes = weights[:, None] * excess[:, -len(model.coef_) :]
    assert violation(X, slopes, model.coef_.T, ratio, 1 - ratio) < 2e-6
    assert np.abs(slopes.mean(axis=0)).max() < 2e-6


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("tol", [1e-6, 1e-12])
def test_rough_products_cost_no_accuracy_in_any_units(form, tol):
    X, y, _ = samples(2000, 500)
    X[7] *= 1e3
    units = np.geomspace(1e-30, 1e30, 500)
    model = estimators.Lasso(1e-3, penalty_weights=units, tol=tol).fit(form(X * units), y[:, 0])
    residuals = model.predict(X * units) - y[:, 0]
    assert violation(X, residuals, model.coef_ * units, 1e-3 * len(X), 0) < 2 * tol


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(60, 700), (400, 300), (500, 1500, 0.02)])
def test_the_dual_of_the_hinge_matches_libsvm(form, shape):
    X, y, weights = samples(*shape)
    X[1], weights = X[0], weights + 0.5
    signs = np.where(y[:, 0] > 0.4, 1, -1)

    def objective(fit):
        w = np.ravel(fit.coef_)
        return w @ w / 2 + 0.3 * weights @ np.maximum(0, 1 - signs * (X @ w + fit.intercept_))

    ours = estimators.LinearSVC(loss="hinge", C=0.3).fit(form(X), signs, weights)
    peer = svm.SVC(kernel="linear", C=0.3, tol=1e-8).fit(X, signs, weights)
    assert "its dual" in ours.result_.splitting
    assert objective(peer) * (1 - 1e-3) <= objective(ours) <= objective(peer) * (1 + 1e-6)
    assert ours.result_.objective == pytest.approx(objective(ours) / 0.3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("intercept", [True, False])
def test_the_dual_of_the_squared_hinge_meets_the_optimality_conditions(form, intercept):
    X, y, weights = samples(300, 900, 0.05)
    signs = np.where(y[:, 0] > 0.4, 1, -1)
    model = estimators.LinearSVC(fit_intercept=intercept).fit(form(X), signs, weights)
    slopes = -2 * weights * signs * np.maximum(0, 1 - signs * model.decision_function(X))
    assert violation(X, slopes, model.coef_[0], 0, 1) < 4e-6
    assert not intercept or abs(slopes.mean()) < 4e-6


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("noise", [0, 1e-13, 1e-10, 1e-7, 1e-4])
def test_a_near_perfect_quantile_fit_is_that_of_its_noise(seed, noise):
    rng = np.random.default_rng(seed)
    X, w, errors = rng.standard_normal((60, 6)), rng.standard_normal(6), rng.standard_normal(60)
    model = estimators.QuantileRegressor(quantile=0.7, alpha=0).fit(X, X @ w + noise * errors)
    # The dual of the fit to the errors alone.
    balance = {"A_eq": np.c_[X, np.ones(60)].T, "b_eq": np.zeros(7), "bounds": (-0.3, 0.7)}
    least = -noise * scipy.optimize.linprog(-errors, **balance).fun / 60
    assert model.result_.status == "solved"
    assert_allclose(model.result_.objective, least, rtol=2e-6, atol=1e-12)


def test_limits_and_callbacks_reach_into_the_dual():
    (X, y, _), seen = samples(500, 1500, 0.02), []
    model = estimators.LinearSVC(loss="hinge", max_iter=3, settings={"callback": seen.append})
    with pytest.warns(ConvergenceWarning):
        stopped = model.fit(X, y[:, 0] > 0).result_
    assert (stopped.status, stopped.iterations) == ("iteration_limit", 3)
    assert {len(point.x) for point in seen} == {1500}
    least = model.set_params(max_iter=1000).fit(X, y[:, 0] > 0).result_.objective
    assert stopped.objective - stopped.gap <= least < stopped.objective <= len(X)


def test_a_strong_ridge_on_unequal_classes_matches_libsvm():
    X, y, _ = samples(500, 1500, 0.02)
    for C in (1e-6, 1e-4, 1e-2):
        ours = estimators.LinearSVC(loss="hinge", C=C).fit(X, y[:, 0] > 0.3)
        peer = svm.SVC(kernel="linear", C=C, tol=1e-9).fit(X, y[:, 0] > 0.3)
        assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=5e-3)
