"""The properties that every function of the table must have."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest
from function_table import CONJUGATES, CONVEX, SCALAR
from numpy.testing import assert_allclose

import splitsolve as ss
from peer import optimum
from splitsolve import functions as fn

convex = pytest.mark.parametrize("case", CONVEX.values(), ids=CONVEX)


def points(shape, count=8):
    rng = np.random.default_rng(1)
    for _ in range(count):
        yield rng.standard_normal(shape) * 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-1.5, 1.5)


def twin_minimum(case, smooth):
    """Return the minimiser of the twin plus `smooth`, the minimum, and the twin's share of it."""
    x = cp.Variable(case.shape)
    twin = case.twin(x)
    if not isinstance(twin, tuple):
        twin = (cp.Constant(0), twin) if isinstance(twin, list) else (twin, [])
    problem = cp.Problem(cp.Minimize(twin[0] + smooth(x)), twin[1])
    optimum(problem)
    return x.value, problem.value, twin[0].value


def test_the_table_covers_the_library():
    tested = {name.split()[0] for name in [*CONVEX, *SCALAR]} | {"Cardinality", "Rank"}
    assert set(fn.__all__) - tested == {"Function"}


@convex
@pytest.mark.parametrize("per_entry", [False, True], ids=["one step", "a step per entry"])
def test_value_and_prox_agree_with_the_twin(case, per_entry):
    rng = np.random.default_rng(2)
    v = 1.5 * rng.standard_normal(case.shape)
    step = rng.uniform(0.2, 2, case.shape) if per_entry else 0.7
    x, _, value = twin_minimum(case, lambda x: cp.sum(cp.multiply((x - v) ** 2, 0.5 / step)))
    ours = case.f.prox(v, step)
    assert_allclose(ours, x, atol=5e-4)
    assert case.f(ours) == pytest.approx(value, abs=2e-3)
    assert case.f.convex


@convex
def test_the_prox_is_optimal(case):
    """`(v - p) / step` is a subgradient at `p`, as seen from other points of the domain."""
    found = [(v, step, case.f.prox(v, step)) for v, step in points(case.shape)]
    values = [case.f(p) for _, _, p in found]
    assert np.isfinite(values).all()
    for (v, step, p), at_p in zip(found, values, strict=True):
        for (_, _, other), at_other in zip(found, values, strict=True):
            assert at_other >= at_p + np.vdot(v - p, other - p) / step - 1e-6 * (1 + abs(at_other))


@convex
def test_the_prox_is_firmly_nonexpansive(case):
    for (u, step), (v, _) in itertools.pairwise(points(case.shape)):
        change = case.f.prox(u, step) - case.f.prox(v, step)
        assert np.vdot(change, change) <= np.vdot(change, u - v) + 1e-7


@convex
def test_the_moreau_identity_splits_a_point_into_a_conjugate_pair(case):
    """The two parts sum to the point, and make the Fenchel-Young inequality an equation."""
    dual = case.f.conjugate()
    for v, step in points(case.shape, 2):
        p, y = case.f.prox(v, step), dual.prox(v / step, 1 / step)
        assert_allclose(p + step * y, v, atol=1e-7)
        assert case.f(p) + dual(y) == pytest.approx(np.vdot(p, y), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("f", "dual", "shape"), CONJUGATES.values(), ids=CONJUGATES)
def test_the_moreau_identity_holds_between_independent_proxes(f, dual, shape):
    for v, step in points(shape):
        assert_allclose(f.prox(v, step) + step * dual.prox(v / step, 1 / step), v, atol=1e-6)


@convex
def test_it_is_minimised_beside_a_badly_scaled_fit(case):
    rng = np.random.default_rng(3)
    size = int(np.prod(case.shape))
    A = rng.standard_normal((12, size)) * 10 ** rng.uniform(-1.5, 1.5, size)
    b = 3 * rng.standard_normal(12)
    _, least, _ = twin_minimum(case, lambda x: cp.sum_squares(A @ cp.vec(x, "C") - b) / 2)
    result = ss.minimize(fn.LeastSquares(A, b) + case.f, shape=case.shape)
    assert result.status == "solved"
    assert result.objective == pytest.approx(least, rel=1e-5)


@convex
def test_it_pickles(case):
    v, step = next(points(case.shape))
    assert_allclose(pickle.loads(pickle.dumps(case.f)).prox(v, step), case.f.prox(v, step))


@pytest.mark.parametrize("case", SCALAR.values(), ids=SCALAR)
def test_a_nonconvex_prox_is_the_global_minimum(case):
    line = np.arange(-40_000, 40_001)[:, None] / 1000
    for v, step in points(10):
        p = case.f.prox(v, step)
        least = (case.twin(line) + (line - v) ** 2 / (2 * step)).min(axis=0)
        assert (case.twin(p) + (p - v) ** 2 / (2 * step) <= least + 1e-9).all()
        assert case.f(p) == pytest.approx(case.twin(p).sum())
    assert not case.f.convex


def test_cardinality_keeps_the_best_support():
    for v, _ in points(6):
        steps = np.linspace(0.1, 2, 6)
        best = max(itertools.combinations(range(6), 2), key=lambda s: (v**2 / steps)[[*s]].sum())
        assert_allclose(fn.Cardinality(2).prox(v, steps), np.where(np.isin(range(6), best), v, 0))
        assert (fn.Cardinality(2)(v), fn.Cardinality(6)(v)) == (np.inf, 0)


def test_rank_truncates_the_singular_values():
    for v, step in points((5, 4)):
        u, s, vt = np.linalg.svd(v)
        p = fn.Rank(2).prox(v, step)
        assert_allclose(p, u[:, :2] * s[:2] @ vt[:2], atol=1e-10)
        assert (fn.Rank(2)(v), fn.Rank(2)(p)) == (np.inf, 0)


@pytest.mark.parametrize("name", ["Logistic", "Poisson", "NegativeEntropy", "LogSumExp", "Simplex"])
@pytest.mark.parametrize("size", [1e-12, 1e3, 1e12])
@pytest.mark.parametrize("step", [1e-12, 1e12])
def test_iterative_proxes_stay_finite_at_extremes(name, size, step):
    f = CONVEX[name].f
    assert np.isfinite(f.prox(size * np.array([1.0, -1, 2, -2, 0, 3]), step)).all()
