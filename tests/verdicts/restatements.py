"""One family of problems, the ways to restate one, and the ways to hand it to the library."""

from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import dask.array as da
import numpy as np
import scipy.sparse as sp

import splitsolve as ss
from splitsolve import estimators
from splitsolve import functions as fn
from splitsolve.cvxpy import SplitSolve

LOSSES = {
    "squared": lambda u: u**2 / 2,
    "huber": lambda u: np.where(abs(u) < 1, u**2 / 2, abs(u) - 0.5),
    "absolute": abs,
    "hinge": lambda u: np.maximum(1 - u, 0),
    "logistic": lambda u: np.logaddexp(0, -u),
}


@dataclass(frozen=True)
class Problem:
    """`sum w loss(labels (Ax - b)) + sum lam |x - centre|` with `Cx <= d`.

    The last entry of `x` is an intercept. The labels of a regression are all 1.
    """

    loss: str
    A: np.ndarray
    b: np.ndarray
    labels: np.ndarray
    w: np.ndarray
    lam: np.ndarray
    centre: np.ndarray
    C: np.ndarray
    d: np.ndarray
    blocks: int = 3
    sparse: bool = False

    @property
    def classifies(self):
        return self.loss in ("hinge", "logistic")

    def objective(self, x):
        losses = LOSSES[self.loss](self.labels * (self.A @ x - self.b))
        return self.w @ losses + self.lam @ abs(x - self.centre)

    def matrix(self, M):
        return sp.csr_array(M) if self.sparse else M

    def rows(self, at):
        return replace(self, A=self.A[at], b=self.b[at], labels=self.labels[at], w=self.w[at])

    def with_row(self, a, b, label, w):
        b, labels, w = np.r_[self.b, b], np.r_[self.labels, label], np.r_[self.w, w]
        return replace(self, A=np.vstack([self.A, a]), b=b, labels=labels, w=w)


def planted(loss, constraints, rng, rows=40, size=5):
    A = np.c_[rng.normal(size=(rows, size - 1)), np.ones(rows)]
    truth = rng.choice([-1, 1], size) * rng.uniform(1, 2, size)
    scores, ones = A @ truth + rng.normal(size=rows), np.ones(rows)
    # The constraints cut off the truth, so that they bind.
    C = np.c_[rng.uniform(0, 1, (constraints, size - 1)) * truth[:-1], np.zeros(constraints)]
    lam = np.r_[rng.uniform(0.5, 2, size - 1), 0]
    problem = Problem(loss, A, scores, ones, ones, lam, 0 * lam, C, 0.5 * C @ truth)
    return replace(problem, b=0 * ones, labels=np.sign(scores)) if problem.classifies else problem


# A restatement takes a problem and its solution, and returns another with the way back to `x`.


def same(x):
    return x


def rescale_a_variable(p, x, rng):
    unit = np.ones(len(x))
    unit[rng.integers(len(x) - 1)] = rng.choice([1e-6, 1e6])
    return replace(p, A=p.A * unit, C=p.C * unit, lam=p.lam * unit), lambda x: x * unit


def rescale_a_constraint(p, x, rng):
    unit = np.resize(rng.permutation([1e-6, 1e6]), len(p.d))
    return replace(p, C=unit[:, None] * p.C, d=unit * p.d), same


def rescale_the_objective(p, x, rng):
    unit = rng.choice([1e-8, 1e8])
    return replace(p, w=unit * p.w, lam=unit * p.lam), same


def move_the_origin(p, x, rng):
    shift = 1e6 * np.eye(len(x))[rng.integers(len(x) - 1)]
    moved = replace(p, b=p.b + p.A @ shift, centre=p.centre + shift, d=p.d + p.C @ shift)
    return moved, lambda x: x - shift


def raise_the_level_of_a_feature(p, x, rng):
    change = np.eye(len(x))
    change[-1, rng.integers(len(x) - 1)] = 1e5
    return replace(p, A=p.A @ change), lambda x: change @ x


def add_a_constant(p, x, rng):
    return p.with_row(0 * x, 1e4 if p.loss == "squared" else 1e8, 1, 1), same


def add_an_idle_constraint(p, x, rng):
    far = np.r_[rng.normal(size=len(x) - 1), 0]
    return replace(p, C=np.vstack([p.C, far]), d=np.r_[p.d, rng.choice([1e6, 1e12])]), same


def add_an_idle_row(p, x, rng):
    row, at = p.A[0].copy(), np.argmax(abs(x[:-1]))
    row[at] = 99999999
    # A class is idle on its own side of the margin, and a target only with no weight.
    return p.with_row(row, 0, *((np.sign(x[at]), 1) if p.classifies else (1, 0))), same


def duplicate_and_permute_the_rows(p, x, rng):
    twice = p.rows(rng.permutation(np.tile(np.arange(len(p.b)), 2)))
    return replace(twice, w=twice.w / 2, C=np.tile(p.C, (2, 1)), d=np.tile(p.d, 2)), same


def cut_into_other_blocks(p, x, rng):
    return replace(p.rows(np.argsort(p.b + p.labels)), blocks=rng.choice([2, 7])), same


def store_as_sparse(p, x, rng):
    return replace(p, sparse=True), same


RESTATEMENTS = [
    *(rescale_a_variable, rescale_a_constraint, rescale_the_objective, move_the_origin),
    *(raise_the_level_of_a_feature, add_a_constant, add_an_idle_constraint, add_an_idle_row),
    *(duplicate_and_permute_the_rows, cut_into_other_blocks, store_as_sparse),
]


# An entry point returns the status and `x`, or `None` if it cannot express the problem.


def loss_of_scores(p):
    if p.classifies:
        return {"hinge": fn.Hinge, "logistic": fn.Logistic}[p.loss](p.labels, weights=p.w).shift(
            p.b
        )
    losses = {"squared": fn.SquaredL2, "huber": partial(fn.Huber, 1.0), "absolute": fn.L1}
    return losses[p.loss](weights=p.w).shift(p.b)


def penalty(p, at=slice(None)):
    return fn.L1(weights=p.lam[at]).shift(p.centre[at])


def limits(p):
    return [fn.Box(-np.inf, p.d).of(p.matrix(p.C))] if len(p.d) else []


def of_all_rows(p):
    """The function of `(Ax, Cx)`, and the matrix that gives those."""
    g = loss_of_scores(p)
    if len(p.d):
        g = fn.SeparableSum([g, fn.Box(-np.inf, p.d)], [len(p.b), len(p.d)])
    return g, np.vstack([p.A, p.C])


def by_minimize(p, **settings):
    terms = [loss_of_scores(p).of(p.matrix(p.A)), penalty(p), *limits(p)]
    result = ss.minimize(sum(terms), **settings)
    return result.status, result.x


def by_admm(p, **settings):
    g, M = of_all_rows(p)
    result = ss.admm(penalty(p), g, A=p.matrix(M), B=-1, **settings)
    return result.status, result.x


def by_consensus(p, **settings):
    shards = [p.rows(at) for at in np.array_split(np.arange(len(p.b)), p.blocks)]
    blocks = [loss_of_scores(shard).of(p.matrix(shard.A)) for shard in shards]
    result = ss.consensus(blocks + limits(p), penalty(p), **settings)
    return result.status, result.x


def by_sharing(p, **settings):
    (g, M), parts = of_all_rows(p), np.array_split(np.arange(len(p.lam)), min(p.blocks, 4))
    maps = [p.matrix(M[:, at]) for at in parts]
    result = ss.sharing([penalty(p, at) for at in parts], g, maps=maps, **settings)
    return result.status, result.x.ravel()


def cvxpy_model(p):
    x = cp.Variable(len(p.lam))
    u = cp.multiply(p.labels, p.matrix(p.A) @ x - p.b)
    losses = {
        "squared": cp.square(u) / 2,
        "huber": cp.huber(u) / 2,
        "absolute": cp.abs(u),
        "hinge": cp.pos(1 - u),
        "logistic": cp.logistic(-u),
    }
    objective = p.w @ losses[p.loss] + p.lam @ cp.abs(x - p.centre)
    return cp.Problem(cp.Minimize(objective), [p.C @ x <= p.d] if len(p.d) else []), x


def by_cvxpy(p, **settings):
    problem, x = cvxpy_model(p)
    problem.solve(solver=SplitSolve(), **settings)
    return problem.solver_stats.extra_stats.status, x.value


def by_solve_qp(p, **settings):
    """The variables are `x`, a bound `t` on each `|x - centre|`, and the scores' `s`."""
    if p.loss not in ("squared", "hinge"):
        return None
    (m, n), signed, offset = p.A.shape, p.labels[:, None] * p.A, p.labels * p.b
    eye, free, is_hinge = np.eye(n), np.full(n, np.inf), p.loss == "hinge"
    M = sp.block_array(
        [[signed, None, sp.eye(m)], [eye, eye, None], [eye, -eye, None], [p.C, None, None]]
    )
    lower = np.r_[offset + is_hinge, p.centre, -free, -np.inf + p.d]
    upper = np.r_[offset + (np.inf if is_hinge else 0), free, p.centre, p.d]
    P, q = np.diag(np.r_[0 * p.lam, 0 * p.lam, p.w * (1 - is_hinge)]), np.r_[0 * p.lam, p.lam]
    lb = np.r_[-free, -free, np.full(m, 0 if is_hinge else -np.inf)]
    data = p.matrix(P), np.r_[q, p.w * is_hinge], p.matrix(M.toarray()), lower, upper
    result = ss.solve_qp(*data, lb=lb, **settings)
    return result.status, result.x[:n]


def by_estimator(p, sharded=False, **settings):
    if p.centre.any() or (p.A[:, -1] != 1).any() or (sharded and (len(p.d) or p.sparse)):
        return None
    options = {"penalty_weights": p.lam[:-1], "max_iter": settings.pop("max_iter")}
    options["settings"] = settings
    if len(p.d):
        options["constraints"] = p.C[:, :-1], -np.inf, p.d
    model = {
        "squared": partial(estimators.Lasso, 1 / p.w.sum()),
        "huber": partial(estimators.HuberLasso, 1 / p.w.sum(), delta=1.0),
        "absolute": partial(estimators.QuantileRegressor, alpha=0.5 / p.w.sum()),
        "hinge": partial(estimators.LinearSVC, penalty="l1", loss="hinge"),
        "logistic": partial(estimators.LogisticRegression, l1_ratio=1.0),
    }[p.loss](**options)
    X, y, w = p.matrix(p.A[:, :-1]), p.labels if p.classifies else p.b, p.w
    if sharded:
        X, y, w = (da.from_array(part, chunks={0: len(w) // p.blocks + 1}) for part in (X, y, w))
    model.fit(X, y, sample_weight=w)
    return model.result_.status, np.r_[np.ravel(model.coef_), model.intercept_]


ENTRY_POINTS = {
    "minimize": by_minimize,
    "admm": by_admm,
    "consensus": by_consensus,
    "sharing": by_sharing,
    "solve_qp": by_solve_qp,
    "cvxpy": by_cvxpy,
    "cvxpy_cones": partial(by_cvxpy, use_quad_obj=False),
    "estimator": by_estimator,
    "shards": partial(by_estimator, sharded=True),
}
