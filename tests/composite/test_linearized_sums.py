"""The x-step that needs only products: against a peer, and against the linear solve."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn
from splitsolve import operators as op

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
RNG = np.random.default_rng(0)
A = sp.random_array((160, 80), density=0.1, rng=RNG, data_sampler=RNG.standard_normal, format="csr")
B = RNG.standard_normal(160)
FORMS = {"sparse": lambda M: M, "dense": lambda M: M.toarray(), "matrix-free": aslinearoperator}


def linearized(f, **settings):
    result = ss.minimize(f, linear_solver="linearized", **settings)
    assert result.status == "solved" and "linearized" in result.splitting
    assert result.profile["factorizations"] == 0
    return result


def scattered(rows, cols, per_row):
    rng = np.random.default_rng(1)
    places = np.repeat(np.arange(rows), per_row), rng.integers(cols, size=rows * per_row)
    return sp.csr_array((rng.standard_normal(rows * per_row), places), shape=(rows, cols))


SUMS = {
    "bounded fit": (
        lambda K: fn.LeastSquares(K, B) + fn.Box(0, 0.2) + 0.5 * fn.L1(),
        lambda x: (cp.sum_squares(A @ x - B) / 2 + cp.norm1(x) / 2, [x >= 0, x <= 0.2]),
    ),
    "hinge": (
        lambda K: fn.Hinge(np.sign(B)).of(K) + fn.SquaredL2(),
        lambda x: (cp.sum(cp.pos(1 - cp.multiply(np.sign(B), A @ x))) + cp.sum_squares(x) / 2, []),
    ),
    "norms": (
        lambda K: fn.L2().of(K, B) + 0.1 * fn.L1().of(op.Difference(80)) + fn.Halfspace(B[:80], -1),
        lambda x: (cp.norm2(A @ x - B) + 0.1 * cp.norm1(cp.diff(x)), [B[:80] @ x <= -1]),
    ),
    "program": (
        lambda K: fn.Quadratic(A.T @ A, B[:80]) + fn.Box(-0.05, 0.05).of(K),
        lambda x: (cp.sum_squares(A @ x) / 2 + B[:80] @ x, [cp.abs(A @ x) <= 0.05]),
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("ours", "theirs"), SUMS.values(), ids=SUMS)
def test_it_agrees_with_a_peer_and_restarts_from_its_answer(ours, theirs, form):
    result = linearized(ours(form(A)))
    objective, constraints = theirs(cp.Variable(80))
    least = optimum(cp.Problem(cp.Minimize(objective), constraints))
    assert result.objective == pytest.approx(least, rel=1e-5)
    again = linearized(ours(form(A)), warm_start=result, tol=1e-5)
    assert again.iterations <= 20 < result.iterations


@pytest.mark.parametrize("shape", [(20, 17), (6, 7, 8)])
def test_an_image_takes_the_cosine_basis(shape):
    size = np.prod(shape)
    sums = sp.vstack(
        [sp.kron(sp.eye_array(size // n), np.ones((1, n))) for n in shape], format="csr"
    )
    K = aslinearoperator(sp.vstack([sums, scattered(100, size, 20)]))
    data = K @ (np.arange(size) > size // 3) + np.resize(B, K.shape[0])
    f = fn.LeastSquares(K, data) + fn.L21().of(op.Gradient(shape)) + fn.Nonnegative()
    result = linearized(f, tol=1e-5)
    assert "cosine basis" in result.splitting and result.x.min() == 0
    factored = ss.minimize(f, linear_solver="factor", tol=1e-5)
    assert factored.status == "solved" and "conjugate gradients" in factored.splitting
    assert result.objective == pytest.approx(factored.objective, rel=2e-5)


def test_the_mean_of_the_data_does_not_shorten_the_steps():
    X = np.random.default_rng(2).random((400, 100))
    y = X @ np.maximum(B[:100], 0) + np.resize(B, 400)
    result = linearized(fn.LeastSquares(aslinearoperator(X), y) + fn.Nonnegative())
    gradient = X.T @ (X @ result.x - y)
    assert abs(np.minimum(result.x, gradient)).max() < 1e-3
    assert "rank 1" in result.splitting and result.iterations < 400


@pytest.mark.parametrize(
    "B_side", [-1, -sp.diags_array(np.linspace(1, 2, 160))], ids=["scalar", "matrix"]
)
def test_the_general_form_has_its_multiplier(B_side):
    K, scales = aslinearoperator(A), np.ones(160) if np.isscalar(B_side) else -B_side.diagonal()
    result = ss.admm(fn.SquaredL2(), fn.L1(), K, B_side, B, linear_solver="linearized", tol=1e-8)
    assert result.status == "solved" and "linearized" in result.splitting
    assert_allclose(A @ result.x - scales * result.z, B, atol=1e-5)
    assert_allclose(result.x, -A.T @ result.y, atol=1e-5)
    assert_allclose(scales * result.y * result.z, abs(result.z), atol=1e-5)
    assert abs(scales * result.y).max() < 1 + 1e-5


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_it_finds_certificates(form):
    result = ss.minimize(
        fn.L1() + fn.Nonnegative().of(form(A), abs(B) + 5) + fn.Box(-1, 1),
        linear_solver="linearized",
    )
    assert result.status == "primal_infeasible"
    normal = result.certificate[80:240]
    assert normal.max() <= 0 and abs(A.T @ normal).sum() < -normal @ (abs(B) + 5)

    wide = A.T.tocsr()
    result = ss.minimize(fn.Linear(B) + fn.Huber().of(form(wide)), linear_solver="linearized")
    assert result.status == "dual_infeasible"
    assert B @ result.certificate + abs(wide @ result.certificate).sum() < 0


def test_a_limit_returns_the_best_point_with_its_trace_and_diagnosis():
    f = fn.L1().of(A, B) + 0.1 * fn.L1()
    result = ss.minimize(f, linear_solver="linearized", max_iter=70)
    assert (result.status, result.iterations) == ("iteration_limit", 70)
    assert result.trace["iteration"][-1] == 70 and "max_iter" in str(result.diagnose())
    assert f(result.x) == pytest.approx(result.objective) and result.objective < f(np.zeros(80))
    assert ss.minimize(f, linear_solver="linearized", time_limit=0).status == "time_limit"


def test_the_answer_is_the_same_on_any_number_of_threads():
    X = scattered(60_000, 30_000, 8)
    f = fn.Huber().of(X, np.resize(B, 60_000)) + fn.L1()
    one, two = (ss.minimize(f, threads=threads, max_iter=45) for threads in (1, 2))
    assert "linearized" in one.splitting
    assert_array_equal(one.x, two.x)


@pytest.mark.parametrize(("ridge", "method"), [(1.0, "linearized"), (1e-7, "LDL'")])
def test_a_costly_factor_waits_until_products_prove_slower(ridge, method):
    X, y = scattered(1200, 1200, 5), np.resize(B, 1200)
    result = ss.minimize(fn.LeastSquares(X, y) + ridge * (fn.SquaredL2() + fn.L1()))
    assert result.status == "solved" and method in result.splitting
    slope = X.T @ (X @ result.x - y) + ridge * result.x
    assert abs(slope + np.clip(result.x - slope, -ridge, ridge)).max() < 1e-3


@pytest.mark.parametrize("apart", [1e-4, 1e-5, 1e-8])
def test_the_default_tells_nearly_dependent_columns_apart(apart):
    X, y = scattered(1000, 500, 10).tolil(), np.resize(B, 1000)
    X[:, 0], X[:, 1] = 1, np.random.default_rng(3).standard_normal((1000, 1)) + 0.1 * y[:, None]
    plain = ss.minimize(fn.Huber().of(X.tocsr(), y))
    X[:, 1] = 1 + apart * X[:, 1].toarray()
    result = ss.minimize(fn.Huber().of(X.tocsr(), y))
    assert result.status == "solved"
    assert result.objective == pytest.approx(plain.objective, rel=1e-5)


@pytest.mark.parametrize("form", [FORMS["sparse"], FORMS["matrix-free"]])
def test_a_slope_that_no_entry_shows_is_not_called_solved(form):
    X, spread = scattered(1000, 200, 5), np.random.default_rng(3).standard_normal(1000)
    y = X @ np.resize(B, 200) + 3 * spread + np.resize(B, 1000) / 10
    K = form(sp.hstack([X, np.c_[np.ones(1000), 1e8 + spread]], format="csr"))
    result = ss.minimize(fn.Huber().of(K, y), linear_solver="linearized", max_iter=500)
    assert result.status == "iteration_limit"


def test_what_it_cannot_do_is_refused():
    fit = fn.LeastSquares(A, B)
    with pytest.raises(ValueError, match="Cardinality.* is not known to be convex"):
        ss.minimize(fit + fn.Cardinality(3), linear_solver="linearized")
    with pytest.raises(ValueError, match="textbook"):
        ss.admm(fit, fn.L1(), linear_solver="linearized", textbook=True)
    with pytest.raises(ValueError, match="'factor', 'linearized' or None, not 'lu'"):
        ss.minimize(fit, linear_solver="lu")
    broken = LinearOperator(A.shape, lambda x: np.full(160, np.nan), A.T.dot, dtype=float)
    assert ss.minimize(fn.L1().of(broken, B)).status == "numerical_failure"
