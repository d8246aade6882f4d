"""Data that must not fool the verdict of consensus and sharing, nor stall their ADMM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import splitsolve as ss
from splitsolve import functions as fn

pytestmark = pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
both_ways = pytest.mark.parametrize("polish", [True, False], ids=["polish", "admm_alone"])

RNG = np.random.default_rng(2)
X = RNG.standard_normal((40, 8))
Y = X @ RNG.standard_normal(8) + 0.5 * RNG.standard_normal(40)
C, D = RNG.standard_normal((3, 8)), RNG.standard_normal(3)
HALVES = [fn.LeastSquares(X[i::2], Y[i::2]) for i in (0, 1)]


@both_ways
@pytest.mark.parametrize("unit", [1e-7, 1, 1e6])
@pytest.mark.parametrize("kind", ["set", "hinge"])
def test_a_constraint_in_any_units(kind, unit, polish):
    expected = ss.solve_qp(X.T @ X, -X.T @ Y, A=C, l=D, tol=1e-9).x
    # A hinge that is steep enough is the constraint.
    limit = fn.Nonnegative() if kind == "set" else 1e4 * max(1, 1 / unit) * fn.Quantile(0)
    result = ss.consensus([*HALVES, limit.of(unit * C, unit * D)], polish=polish, max_iter=2000)
    assert result.status == "solved"
    assert_allclose(result.x, expected, atol=1e-4)


@pytest.mark.parametrize(("level", "polish"), [(1e6, True), (1e6, False), (1.7e9, True)])
@pytest.mark.parametrize("loss", [fn.SquaredL2(), fn.L1()], ids=str)
def test_targets_with_a_level(loss, level, polish):
    Z, penalty = np.c_[np.ones(40), X], fn.L1([0] + [1] * 8)
    least = ss.minimize(loss.of(Z, Y) + penalty, tol=1e-9).objective
    y, options = Y + level, {"polish": polish, "max_iter": 3000}
    owners, maps = [0 * fn.L1(), fn.L1(), fn.L1()], np.split(Z, [1, 5], axis=1)
    for result in (
        ss.consensus([loss.of(Z[i::2], y[i::2]) for i in (0, 1)], penalty, **options),
        ss.sharing(owners, loss.shift(y), maps=maps, **options),
    ):
        assert result.status == "solved"
        assert (loss.of(Z, y) + penalty)(result.x) == pytest.approx(least, rel=1e-4)


@both_ways
@pytest.mark.parametrize("loss", [fn.Logistic, fn.SquaredHinge, fn.Hinge])
def test_an_outlying_cell_that_exerts_no_force(loss, polish):
    labels = np.where(Y + 3 * np.random.default_rng(0).standard_normal(40) > 0, 1.0, -1.0)
    clean = ss.minimize(loss(labels[1:]).of(X[1:]) + fn.L1(), tol=1e-9)
    column = np.argmax(abs(clean.x))
    dirty = X.copy()
    dirty[0, column] = 1e8 * labels[0] * np.sign(clean.x[column])
    fs = [loss(labels[i::2]).of(dirty[i::2]) for i in (0, 1)]
    result = ss.consensus(fs, fn.L1(), polish=polish, max_iter=3000)
    assert result.status == "solved"
    assert result.objective == pytest.approx(clean.objective, rel=1e-5)


def test_a_far_warm_start_is_harmless():
    counts = np.random.default_rng(0).poisson(2, 40)
    fs = [fn.Poisson(counts[i::2]).of(X[i::2]) for i in (0, 1)]
    result = ss.consensus(fs, fn.L1(), warm_start=np.full(8, 1e3), polish=False)
    assert result.status == "solved"
    assert_allclose(result.x, ss.minimize([*fs, fn.L1()]).x, atol=1e-4)


@both_ways
def test_sums_with_no_minimum_run_to_their_limit_or_are_refuted(polish):
    near = fn.SquaredDistance([1.0, 2.0])
    zero_row = fn.NegativeLog().of(np.array([[1.0, 0], [0, 1], [0, 0]]))
    # The constant in these squares is far larger than the logarithm's fall along (1, 1).
    valley = fn.LeastSquares([[1.0, -1], [1.0, -1]], [100, -100])
    ends = ("iteration_limit", "numerical_failure")
    for fs, g, proof in [
        ([near], zero_row, "primal_infeasible"),
        ([near, fn.NegativeLog()], fn.Box(-1, 0), "primal_infeasible"),
        ([fn.NegativeLog(), valley], None, "dual_infeasible"),
    ]:
        assert ss.consensus(fs, g, polish=polish, max_iter=200).status in (proof, *ends)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_admm_alone_finds_certificates_that_hold(unit):
    a = C[0]
    above, below = (fn.Nonnegative().of(unit * sign * a[None], [unit]) for sign in (1, -1))
    apart = ss.consensus([*HALVES, above, below], polish=False, max_iter=2000)
    assert apart.status == "primal_infeasible"
    expected = np.outer([0, 0, 1, -1], a / abs(a).max())
    assert_allclose(apart.certificate, expected.ravel(), atol=1e-5)

    cost = unit * np.ones(8)
    fs = [fn.Linear(cost), fn.L1().of(X[:3]) * unit, fn.Nonnegative().of(C, D)]
    falls = ss.consensus(fs, polish=False, max_iter=2000)
    assert falls.status == "dual_infeasible"
    ray = falls.certificate
    assert cost @ ray + unit * abs(X[:3] @ ray).sum() < 0
    assert (C @ ray).min() > -1e-5

    plants = [fn.Linear([unit * price]) + fn.Box(0, 1) for price in (3.0, 1.0)]
    short = ss.sharing(plants, fn.Point(2.5), polish=False, max_iter=2000)
    assert (short.status, list(short.certificate)) == ("primal_infeasible", [-1])
    traders = [fn.Linear([unit * price]) for price in (3.0, 1.0)]
    arbitrage = ss.exchange(traders, polish=False, max_iter=2000)
    assert arbitrage.status == "dual_infeasible"
    assert_allclose(arbitrage.certificate, [-1, 1], atol=1e-5)


@both_ways
def test_a_certified_gap_is_a_bound(polish):
    blocks = [fn.L1().of(X[i::4], Y[i::4]) for i in range(4)]
    least = ss.minimize([*blocks, fn.SquaredL2()], tol=1e-10).objective
    result = ss.consensus(blocks, fn.SquaredL2(), tol=1e-3, polish=polish)
    assert result.certified
    assert -1e-8 <= result.objective - least <= result.gap <= 1e-3 * result.objective
    assert polish or result.finished_by == "admm"


@both_ways
@pytest.mark.parametrize("seed", range(8))
def test_a_set_is_met_in_its_own_units_by_a_large_point(seed, polish):
    rng = np.random.default_rng(seed)
    y, rows = np.r_[1e8, Y[1:]], rng.standard_normal((3, 8))
    fs = [*(fn.LeastSquares(X[i::2], y[i::2]) for i in (0, 1)), fn.AffineSet(rows, D)]
    result = ss.consensus(fs, fn.LInf(), polish=polish, max_iter=2000)
    assert result.status == "solved"
    assert abs(rows @ result.x - D).max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_smooth_blocks_with_a_level_and_a_composed_g(seed):
    Z, rows = np.c_[np.ones(40), X], np.random.default_rng(seed).standard_normal((3, 9))
    tip, level = np.array([-1, 0.5, 0.5]), 6e7
    cone = fn.SecondOrderCone()
    centred = ss.minimize(fn.LeastSquares(Z, Y) + cone.of(rows, tip), tol=1e-9)
    fs = [fn.LeastSquares(Z[i::2], Y[i::2] + level) for i in (0, 1)]
    result = ss.consensus(fs, cone.of(rows, tip + level * rows[:, 0]))
    assert result.status == "solved"
    assert result.objective == pytest.approx(centred.objective, rel=1e-4)


@pytest.mark.parametrize("large", [1, 2])
def test_an_affine_set_with_columns_far_apart_is_not_empty(large):
    rng = np.random.default_rng(large)
    X, y, C, d = (rng.standard_normal(shape) for shape in [(40, 8), 40, (3, 8), 3])
    units = np.where(np.arange(8) < large, 1e10, 1)
    C, d = np.r_[C, [C[0] + C[1]]], np.r_[d, d[0] + d[1]]
    equations = fn.AffineSet(C * units, d)

    # The large columns cost nothing, so the others meet only the rows that those leave.
    left = np.linalg.svd(C[:3, :large])[0][:, large:].T
    nearest = equations.prox(np.zeros(8))
    assert C * units @ nearest == pytest.approx(d)
    assert nearest[large:] == pytest.approx(np.linalg.pinv(left @ C[:3, large:]) @ left @ d[:3])

    first, second = (fn.Huber().of(X[i::2] * units, y[i::2]) for i in (0, 1))
    result = ss.consensus([first + equations, second])
    plain = ss.minimize(fn.Huber().of(X, y) + fn.AffineSet(C, d))
    assert result.status == "solved"
    assert result.objective == pytest.approx(plain.objective, rel=1e-5)
    with pytest.raises(ValueError, match="no x satisfies"):
        fn.AffineSet(C * units, d + np.eye(4)[3]).prox(np.zeros(8))


@pytest.mark.parametrize("status", ["primal_infeasible", "dual_infeasible"])
def test_admm_alone_proves_that_an_lp_in_blocks_has_no_minimum(status):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        A = rng.standard_normal((40, 3))
        A[:, -1] = -abs(A[:, -1])
        b, cost = A @ rng.standard_normal(3) + 1, np.r_[rng.standard_normal(2), -1]
        if status == "primal_infeasible":
            A[-1], b[-1], cost = -A[2], -b[2] - 1, -A.T @ rng.random(40)
        blocks = [fn.Box(-np.inf, 0).of(A[k : k + 20], b[k : k + 20]) for k in (0, 20)]
        assert ss.consensus(blocks, fn.Linear(cost), polish=False).status == status
