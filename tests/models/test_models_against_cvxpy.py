"""Each model's objective, against the same problem written in CVXPY and solved by Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

from peer import optimum
from splitsolve import ConvergenceWarning, estimators

FORMS = [np.ascontiguousarray, np.asfortranarray, sp.csc_matrix, sp.csr_matrix]
FEATURES, ALPHA = 12, 0.05
BLOCKS = [[0, 5, 7], [1, 2], [3, 4, 6, 8], [9, 10, 11]]
OVERLAPPING = [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8], [8, 9, 10, 11]]
FACTORS = np.r_[0, np.linspace(0.5, 2, FEATURES - 1)]
SECOND_DIFFERENCES = np.diff(np.eye(FEATURES), 2, axis=0)
SUM = np.ones((1, FEATURES))


def squared(r):
    return cp.square(r) / 2


def groups(w, members):
    return sum(cp.norm(w[group]) for group in members)


def free(w):
    return []


#: The estimator's name and options; its loss of `r`, its penalty and its constraints on `w`.
REGRESSIONS = [
    ("Lasso", {"penalty_weights": FACTORS}, squared, lambda w: FACTORS @ cp.abs(w), free),
    ("Lasso", {"bounds": (0.01, 0.4)}, squared, cp.norm1, lambda w: [w >= 0.01, w <= 0.4]),
    ("Lasso", {"constraints": (SUM, 0, 0)}, squared, cp.norm1, lambda w: [cp.sum(w) == 0]),
    (
        "ElasticNet",
        {"positive": True, "constraints": (SUM, None, 0.5)},
        squared,
        lambda w: cp.norm1(w) / 2 + cp.sum_squares(w) / 4,
        lambda w: [w >= 0, cp.sum(w) <= 0.5],
    ),
    ("GroupLasso", {"groups": BLOCKS}, squared, lambda w: groups(w, BLOCKS), free),
    (
        "GroupLasso",
        {"groups": BLOCKS, "l1_ratio": 0.3, "positive": True},
        squared,
        lambda w: 0.7 * groups(w, BLOCKS) + 0.3 * cp.norm1(w),
        lambda w: [w >= 0],
    ),
    ("GroupLasso", {"groups": OVERLAPPING}, squared, lambda w: groups(w, OVERLAPPING), free),
    ("GeneralizedLasso", {}, squared, lambda w: cp.norm1(cp.diff(w)), free),
    (
        "GeneralizedLasso",
        {"D": SECOND_DIFFERENCES},
        squared,
        lambda w: cp.norm1(SECOND_DIFFERENCES @ w),
        free,
    ),
    ("HuberLasso", {"delta": 0.5}, lambda r: cp.huber(r, 0.5) / 2, cp.norm1, free),
    ("HuberLasso", {"delta": 1e-3}, lambda r: cp.huber(r, 1e-3) / 2, cp.norm1, free),
    (
        "QuantileRegressor",
        {"quantile": 0.8},
        lambda r: cp.maximum(0.8 * r, -0.2 * r),
        cp.norm1,
        free,
    ),
    (
        "QuantileRegressor",
        {"quantile": 0.8, "constraints": (SUM, 1, 1)},
        lambda r: cp.maximum(0.8 * r, -0.2 * r),
        cp.norm1,
        lambda w: [cp.sum(w) == 1],
    ),
]


def samples(seed):
    rng, rows = np.random.default_rng(seed), (9, 50)[seed % 2]
    X = rng.standard_normal((rows, FEATURES)) * (rng.random((rows, FEATURES)) < 0.7) + seed // 3
    y = X[:, :3] @ [1.0, -2.0, 0.5] + rng.standard_t(2, rows) + 3
    return X, y, np.r_[1, 1, rng.integers(0, 3, rows - 2)].astype(float)


def assert_optimal(model, w, b, objective, constraints):
    least = optimum(cp.Problem(cp.Minimize(objective), constraints))
    w.value, b.value = model.coef_.ravel(), np.ravel(model.intercept_)[0]
    assert model.result_.status == "solved"
    assert objective.value <= least * (1 + 1e-5) + 1e-9
    assert model.result_.objective == pytest.approx(objective.value, rel=1e-5)
    assert all(np.max(constraint.violation()) <= 1e-5 for constraint in constraints)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "options", "loss", "penalty", "constraints"), REGRESSIONS)
def test_regression(seed, name, options, loss, penalty, constraints):
    (X, y, weights), w, b = samples(seed), cp.Variable(FEATURES), cp.Variable()
    model = getattr(estimators, name)(alpha=ALPHA, **options).fit(FORMS[seed](X), y, weights)
    objective = weights @ loss(y - X @ w - b) / weights.sum() + ALPHA * penalty(w)
    assert_optimal(model, w, b, objective, constraints(w))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_classification(seed, constrained, penalty, loss):
    (X, y, weights), w, b = samples(seed), cp.Variable(FEATURES), cp.Variable()
    signs = np.r_[1, -1, np.sign(y - np.median(y) + 1e-9)[2:]]
    shortfall = 1 - cp.multiply(signs, X @ w + b)
    options = {"penalty": penalty, "C": 2, "constraints": (SUM, 0, 0) if constrained else None}
    if loss == "logistic":
        model, losses = estimators.LogisticRegression(**options), cp.logistic(shortfall - 1)
    else:
        model = estimators.LinearSVC(loss=loss, **options)
        losses = cp.pos(shortfall) ** (1 if loss == "hinge" else 2)
    objective = weights @ losses + (cp.norm1(w) if penalty == "l1" else cp.sum_squares(w) / 2) / 2
    model.fit(FORMS[seed](X), signs, weights)
    assert_optimal(model, w, b, objective, [cp.sum(w) == 0] if constrained else [])


@pytest.mark.parametrize("form", FORMS)
def test_wide_multi_task_fits_meet_the_optimality_conditions(form):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((30, 200)), rng.standard_normal((30, 6))
    model = estimators.MultiTaskLasso(0.01).fit(form(X), Y)
    descent, norms = X.T @ (Y - model.predict(X)) / 30, np.linalg.norm(model.coef_, axis=0)
    assert np.linalg.norm(descent, axis=1).max() <= 0.01 * (1 + 1e-3)
    assert_allclose(descent * norms[:, None], 0.01 * model.coef_.T, atol=1e-6)


def test_coupled_penalties_keep_exact_zeros():
    X, y, _ = samples(1)
    assert not estimators.GroupLasso(OVERLAPPING, 0.4).fit(X, y).coef_[6:].any()
    fused = np.r_[np.eye(FEATURES), np.diff(np.eye(FEATURES), axis=0)]
    assert not estimators.GeneralizedLasso(fused, 0.3).fit(X, y).coef_[6:].any()


def graphical_gap(X, alpha, precision):
    """The duality gap, at the dual point that the signs and the inverse of `precision` suggest."""
    S, off = np.cov(X.T, bias=True), 1 - np.eye(X.shape[1])
    nearest = np.clip(np.linalg.inv(precision) - S, -alpha, alpha)
    dual = S + off * np.where(precision == 0, nearest, alpha * np.sign(precision))
    primal = np.sum(S * precision + alpha * off * np.abs(precision))
    return (
        primal
        - 2 * np.log(np.diag(np.linalg.cholesky(precision))).sum()
        - np.linalg.slogdet(dual)[1]
        - len(S)
    )


def test_the_graphical_lasso_matches_cvxpy():
    X, P = samples(1)[0], cp.Variable((FEATURES, FEATURES), symmetric=True)
    penalty = 0.1 * cp.sum(cp.multiply(1 - np.eye(FEATURES), cp.abs(P)))
    objective = cp.trace(np.cov(X.T, bias=True) @ P) - cp.log_det(P) + penalty
    least = optimum(cp.Problem(cp.Minimize(objective)))
    model = estimators.GraphicalLasso(0.1).fit(X)
    assert model.result_.certified
    assert model.result_.objective == pytest.approx(least, abs=1e-5)
    assert_allclose(model.precision_, P.value, atol=1e-3)
    assert np.array_equal(model.precision_ == 0, np.abs(P.value) < 1e-5)
    assert_allclose(model.covariance_ @ model.precision_, np.eye(FEATURES), atol=1e-12)


@pytest.mark.parametrize("kind", ["wide", "duplicates", "mixed units", "low rank"])
def test_the_graphical_lasso_on_singular_and_ill_conditioned_data(kind):
    noise = np.random.default_rng(0).standard_normal((40, 30))
    X = {
        "wide": noise[:6],
        "duplicates": np.c_[noise[:, :8], noise[:, :8]],
        "mixed units": load_breast_cancer().data,
        "low rank": noise[:, :2] @ noise[:2] + 1e-6 * noise,
    }[kind]
    model = estimators.GraphicalLasso(0.01, tol=1e-10).fit(X)
    assert np.array_equal(model.precision_, model.precision_.T)
    # This dual point is worse than the solver's own by about the condition number, up to 2e4.
    assert abs(graphical_gap(X, 0.01, model.precision_)) < 1e-4


def test_the_precision_is_definite_with_a_constant_column_and_on_a_limit():
    X = np.c_[samples(0)[0], np.full(9, 0.1)]
    with pytest.warns(ConvergenceWarning):
        stopped = estimators.GraphicalLasso(max_iter=2).fit(X)
    for model in (stopped, estimators.GraphicalLasso().fit(X)):
        assert np.linalg.eigvalsh(model.precision_)[0] > 0
    with pytest.raises(ValueError, match="singular"):
        estimators.GraphicalLasso(0).fit(X)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_robust_pca_recovers_both_parts(unit):
    rng = np.random.default_rng(0)
    low_rank = unit * rng.standard_normal((60, 2)) @ rng.standard_normal((2, 40))
    errors = 10 * unit * rng.standard_normal((60, 40)) * (rng.random((60, 40)) < 0.04)
    model = estimators.RobustPCA().fit(low_rank + errors)
    assert model.rank_ == 2
    assert_allclose([model.low_rank_, model.sparse_], [low_rank, errors], atol=1e-3 * unit)
    assert_allclose(model.inverse_transform(model.transform(low_rank)), low_rank, atol=1e-3 * unit)
