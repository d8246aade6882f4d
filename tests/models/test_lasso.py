import _thread
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from numpy.testing import assert_allclose

import splitsolve as ss

FORMS = [np.ascontiguousarray, np.asfortranarray, sp.csc_matrix, sp.csr_matrix]


def problem(rows, cols, density=1.0, shared=0.0, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((rows, cols)) + shared * rng.standard_normal((rows, 1))
    A *= rng.random(A.shape) < density
    used = max(1, min(rows, cols) // 5)
    b = A[:, :used] @ rng.standard_normal(used) + 0.3 * rng.standard_normal(rows)
    return A, b, np.abs(A.T @ b).max()


def objective(A, b, lam, x):
    return np.sum((A @ x - b) ** 2) / 2 + lam * np.abs(x).sum()


def relative_gap(A, b, lam, x):
    residual = b - A @ x
    point = residual * min(1, lam / np.abs(A.T @ residual).max())
    return 1 - (point @ b - point @ point / 2) / objective(A, b, lam, x)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1, 9), (9, 1), (300, 40), (40, 300), (90, 90, 1, 5), (600, 1500, 0.01), (1500, 800)],
)
def test_the_gap_is_within_the_tolerance(form, polish, shape):
    A, b, top = problem(*shape)
    for lam in (top / 5, top / 200):
        result = ss.lasso(form(A), b, lam, polish=polish)
        assert result.status == "solved"
        assert relative_gap(A, b, lam, result.x) <= 1e-6
        assert result.objective == pytest.approx(objective(A, b, lam, result.x), rel=1e-12)
        assert_allclose(result.y, A.T @ (b - A @ result.x), atol=1e-9 * top)
        assert np.all(result.x[np.abs(result.y) < 0.999 * lam] == 0)
        assert result.certified
        assert polish or result.finished_by == "admm"


def test_orthogonal_columns_give_soft_thresholding():
    Q = np.linalg.qr(problem(30, 30)[0])[0]
    target = np.linspace(-3, 3, 30)
    expected = np.sign(target) * np.maximum(np.abs(target) - 1, 0)
    assert_allclose(ss.lasso(Q, Q @ target, 1.0).x, expected, atol=1e-9)


def test_a_penalty_above_the_zeroing_one_needs_no_iteration():
    A, b, top = problem(20, 50)
    for data, lam in [(b, 1.000001 * top), (b, 1e300), (0 * b, 1.0), (0 * b, 0.0)]:
        result = ss.lasso(A, data, lam)
        assert (result.status, result.iterations, result.x.any()) == ("solved", 0, False)


@pytest.mark.parametrize("shape", [(60, 20), (20, 60), (40, 40)])
@pytest.mark.parametrize("lam", [0.0, 1e-300])
def test_no_penalty_is_least_squares(shape, lam):
    A, b, _ = problem(*shape, shared=3)
    A[:, 1] = A[:, 0]
    result = ss.lasso(A, b, lam)
    assert result.status == "solved"
    assert_allclose(A @ result.x, A @ np.linalg.lstsq(A, b)[0], atol=1e-6)


@pytest.mark.parametrize("share", [1e-4, 1e-6, 1e-8])
def test_a_fit_with_no_residual_recovers_the_signal(share):
    A, truth = problem(60, 200)[0], np.r_[1.0, -2.0, 3.0, np.zeros(197)]
    result = ss.lasso(A, A @ truth, share * np.abs(A.T @ A @ truth).max())
    assert result.status == "solved"
    assert_allclose(result.x, truth, atol=10 * share)


@pytest.mark.parametrize("form", FORMS)
def test_duplicate_empty_and_badly_scaled_columns(form):
    A, b, top = problem(50, 80)
    A *= 10.0 ** np.random.default_rng(1).uniform(-5, 5, 80)
    A[:, 5], A[:, 6], A[:, 7], A[:, 8] = A[:, 0], -A[:, 0], 0, 1
    result = ss.lasso(form(A), b, top / 20)
    assert result.status == "solved"
    assert relative_gap(A, b, top / 20, result.x) <= 1e-6
    assert result.x[7] == 0


@pytest.mark.parametrize(("a", "c"), [(1e-40, 1e30), (1e40, 1e-30), (1e-9, 1e-9)])
def test_units_do_not_change_the_answer(a, c):
    A, b, top = problem(40, 70)
    scaled = ss.lasso(a * A, c * b, a * c * top / 20)
    assert_allclose(scaled.x * a / c, ss.lasso(A, b, top / 20).x, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_textbook_mode_is_the_three_updates(form, shape):
    (A, b, top), rho = problem(*shape), 2.5
    lam, z, u = top / 10, np.zeros(shape[1]), np.zeros(shape[1])
    for _ in range(7):
        x = np.linalg.solve(A.T @ A + rho * np.eye(shape[1]), A.T @ b + rho * (z - u))
        last, z = z, np.sign(x + u) * np.maximum(np.abs(x + u) - lam / rho, 0)
        u = u + x - z
    with pytest.warns(ss.ConvergenceWarning):
        result = ss.lasso(form(A), b, lam, textbook=True, rho=rho, max_iter=7)
    assert_allclose([result.x, result.z, result.y], [x, z, rho * u], atol=1e-11)
    assert result.primal_residual == pytest.approx(np.linalg.norm(x - z))
    assert result.dual_residual == pytest.approx(rho * np.linalg.norm(z - last))
    finished = ss.lasso(form(A), b, lam, textbook=True, rho=rho)
    assert relative_gap(A, b, lam, finished.z) <= 1e-6


def test_warm_starts():
    A, b, top = problem(80, 200)
    cold = ss.lasso(A, b, top / 30)
    assert ss.lasso(A, b, top / 30, warm_start=pickle.loads(pickle.dumps(cold))).iterations == 0
    assert ss.lasso(A, b, top / 31, warm_start=cold.x).iterations < cold.iterations
    assert_allclose(ss.lasso(A, b, top / 30, warm_start=np.full(200, 1e3)).x, cold.x, atol=1e-6)


def test_limits_return_the_best_point_so_far():
    A, b, top = problem(80, 200)
    for limit, status in [({"max_iter": 3}, "iteration_limit"), ({"time_limit": 0}, "time_limit")]:
        with pytest.warns(ss.ConvergenceWarning):
            result = ss.lasso(A, b, top / 100, **limit)
        assert result.status == status
        assert result.iterations <= 3
        assert result.objective == pytest.approx(objective(A, b, top / 100, result.x))
        assert result.objective <= b @ b / 2 * (1 + 1e-12)


def test_the_callback_sees_the_trace_and_can_stop_or_fail():
    (A, b, top), seen = problem(80, 200), []
    result = ss.lasso(A, b, top / 100, polish=False, callback=seen.append)
    assert [point.iteration for point in seen] == result.trace["iteration"].tolist()
    assert_allclose([objective(A, b, top / 100, p.x) for p in seen], result.trace["objective"])
    assert ss.lasso(A, b, top / 100, callback=lambda point: True).status == "interrupted"
    with pytest.raises(ZeroDivisionError):
        ss.lasso(A, b, top / 100, callback=lambda point: 1 / 0)


@pytest.mark.parametrize("rho", [None, 7.0])
def test_a_fixed_penalty_stays_fixed(rho):
    A, b, top = problem(80, 200)
    trace = ss.lasso(A, b, top / 30, rho=rho, adaptive_rho=False).trace["rho"]
    assert trace.tolist() == [rho or trace[0]] * len(trace)


def test_ctrl_c_stops_a_run():
    A, b, top = problem(200, 400)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ss.lasso(A, b, top / 100, textbook=True, rho=1e-9, max_iter=10**9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_entry_is_named(form, bad):
    for row, col in [(0, 0), (6, 2), (8, 4)]:
        A, b, _ = problem(9, 5)
        A[row, col] = bad
        with pytest.raises(ValueError, match=rf"A\[{row}, {col}\]"):
            ss.lasso(form(A), 0 * b, 1.0)


def test_other_bad_arguments_are_named():
    A, b, _ = problem(9, 5)
    for arguments, message in [
        ((A, b[1:], 1), "b has 8 entries"),
        ((A, b * np.nan, 1), r"b\[0\]"),
        ((A, b, -1), "lam"),
        ((A * 1e200, b, 1), "too large"),
        ((A * 1e-200, b, 1e-201), "column 0 is too small"),
        ((A, b * 1e-200, 1e-201), "b is too small"),
        ((A[:0], b[:0], 1), "at least one sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            ss.lasso(*arguments)
    with pytest.raises(ValueError, match="warm_start"):
        ss.lasso(A, b, 1, warm_start=np.zeros(6))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(120, 15), (30, 60)])
def test_the_path_matches_scikit_learn(form, shape):
    A, b, _ = problem(*shape)
    alphas, coefs, gaps = ss.lasso_path(form(A), b, alphas=20, eps=0.01)
    expected = sklearn.linear_model.lasso_path(A, b, alphas=20, eps=0.01, tol=1e-12, max_iter=10**5)
    assert_allclose(alphas, expected[0])
    assert_allclose(coefs, expected[1], atol=1e-6)
    assert gaps.max() < 1e-6


def test_the_path_plots_each_feature_that_enters():
    pytest.importorskip("matplotlib").use("agg")
    path = ss.lasso_path(*problem(30, 60)[:2], alphas=10, eps=0.1)
    assert len(path.plot().axes[0].lines) == np.count_nonzero(np.abs(path.coefs).sum(axis=1))
