"""Problems whose multipliers all vanish, or whose minimisers are not bounded."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import splitsolve as ss
from splitsolve import estimators
from splitsolve import functions as fn

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
seeds = pytest.mark.parametrize("seed", range(4))


def shrink(v, step):
    return np.sign(v) * np.maximum(abs(v) - step, 0)


def orthant():
    return fn.Custom(lambda v, step: np.maximum(v, 0), convex=True)


def wide_system(seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((20, 50))
    return A, A @ rng.random(50)


@seeds
def test_a_feasibility_problem_with_a_custom_set_is_solved(seed):
    A, b = wide_system(seed)
    result = ss.minimize(orthant() + fn.Point(b).of(A), max_iter=1000)
    assert (result.status, result.certified) == ("solved", False)
    assert result.x.min() >= 0
    assert_allclose(A @ result.x, b, atol=1e-8)


def test_blocks_that_fit_exactly_within_a_custom_set_are_solved():
    A, b = wide_system(0)
    blocks = [fn.LeastSquares(A[i::2], b[i::2]) for i in range(2)]
    result = ss.consensus(blocks, orthant(), max_iter=1000)
    assert result.status == "solved"
    assert_allclose(A @ result.x, b, atol=1e-8)


@seeds
def test_a_portfolio_with_no_variance_is_solved(seed):
    A, _ = wide_system(seed)
    A -= A.mean(axis=1, keepdims=True) * 0.9
    result = ss.minimize(fn.Quadratic(A.T @ A, np.zeros(50)) + fn.Simplex(), max_iter=2000)
    assert result.status == "solved"
    assert_allclose(A @ result.x, 0, atol=1e-8)


def test_a_gentle_custom_slope_is_not_taken_for_a_minimum():
    A, b = wide_system(0)

    def basis_pursuit(weight):
        gentle = fn.Custom(lambda v, step: shrink(v, weight * step), convex=True)
        return ss.minimize(gentle + fn.Point(b).of(A), max_iter=3000)

    least = scipy.optimize.linprog(np.ones(100), A_eq=np.c_[A, -A], b_eq=b).fun
    assert_allclose(abs(basis_pursuit(1e-9).x).sum(), least, rtol=1e-4)
    # Rounding hides this slope from the iteration, which stays far from the minimum.
    assert basis_pursuit(1e-12).status == "iteration_limit"


def test_a_custom_loss_stops_as_soon_without_its_value():
    rng = np.random.default_rng(1)
    A, b = rng.standard_normal((120, 50)), rng.standard_normal(120)
    without, given = (
        ss.minimize(fn.Custom(shrink, value=value, convex=True).of(A, b), tol=1e-2)
        for value in (None, lambda x: abs(x).sum())
    )
    assert without.status == given.status == "solved"
    assert without.iterations <= 2 * given.iterations


@seeds
@pytest.mark.parametrize("tol", [1e-1, 1e-3, 1e-10])
@pytest.mark.parametrize("kind", [{"loss": "hinge"}, {"penalty": "l1"}])
def test_free_dummies_that_separate_some_samples_stay_small(seed, tol, kind):
    rng = np.random.default_rng(seed)
    X = np.c_[np.eye(3)[rng.integers(3, size=40)], rng.standard_normal((40, 3))]
    y = (X[:, 2] > 0) | (rng.random(40) < 0.3)
    weights = [0, 0, 1, 1, 1, 1]
    model = estimators.LinearSVC(tol=tol, penalty_weights=weights, **kind).fit(X, y)
    assert (model.result_.status, model.result_.certified) == ("solved", True)
    assert abs(model.coef_).max() < 1e4


@seeds
def test_a_class_that_a_free_feature_separates_is_certified(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((30, 5)), np.arange(30) % 3
    X[:, 0] += 10 * (y == 0)
    model = estimators.LogisticRegression(penalty_weights=[0, 1, 1, 1, 1]).fit(X, y)
    assert (model.result_.status, model.result_.certified) == ("solved", True)
    # The separated class costs nothing, so the other two share their samples as they would alone.
    rest = estimators.LogisticRegression(C=2, penalty_weights=[0, 1, 1, 1, 1], tol=1e-10)
    rest.fit(X[y > 0], y[y > 0])
    assert_allclose(model.predict_proba(X[y > 0])[:, 1:], rest.predict_proba(X[y > 0]), atol=2e-3)


@seeds
@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
def test_positive_dummies_beside_an_intercept_stay_small(seed, tol):
    rng = np.random.default_rng(seed)
    X = np.c_[np.eye(3)[rng.integers(3, size=40)], rng.standard_normal((40, 3))]
    y = 3 * X[:, 2] + rng.standard_normal(40)
    model = estimators.QuantileRegressor(alpha=0, positive=True, tol=tol).fit(X, y)
    assert (model.result_.status, model.result_.certified) == ("solved", True)
    assert abs(model.coef_).max() < 1e4
    A = np.c_[X, np.ones(40), -np.ones(40), np.eye(40), -np.eye(40)]
    least = scipy.optimize.linprog(np.r_[np.zeros(8), np.ones(80)], A_eq=A, b_eq=y).fun
    assert_allclose(abs(model.predict(X) - y).sum(), least, rtol=2 * tol)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_class_that_a_level_lacks_leaves_positive_coefficients_moderate(seed, l1_ratio):
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 4, 300)
    X = np.c_[np.eye(4)[levels], rng.normal(size=(300, 4))]
    labels = (X @ rng.normal(size=(8, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    labels[(levels == 0) & (labels == 0)] = 1
    weights = np.r_[np.zeros(4), np.ones(4)]
    model = estimators.LogisticRegression(l1_ratio=l1_ratio, positive=True, penalty_weights=weights)
    assert model.fit(X, labels).result_.status == "solved"
    assert model.predict_proba(X)[levels == 0, 0].max() < 1e-4
    # Odds of exp(-20) are already below the tolerance.
    assert abs(model.coef_).max() < 300
