"""Sparse programs built around a solution, their optimality conditions, and their files."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

import splitsolve as ss
from splitsolve import cones

LINEARIZED = {"linear_solver": "linearized"}


def scattered(rng, rows, columns, per_row=4):
    places = np.repeat(np.arange(rows), per_row), rng.integers(columns, size=rows * per_row)
    return sp.csr_array((rng.standard_normal(rows * per_row), places), (rows, columns))


def hessian(rng, kind, order):
    if kind == "linear":
        return sp.csr_array((order, order))
    if kind == "diagonal":
        return sp.diags_array(rng.random(order) * (rng.random(order) < 0.5)).tocsr()
    root = scattered(rng, order // 2, order, 3)
    return (root.T @ root).tocsr()


def size(*vectors):
    return max(np.abs(vector).max(initial=0) for vector in vectors)


def support(lower, upper, y):
    return upper[y > 0] @ y[y > 0] + lower[y < 0] @ y[y < 0]


@dataclass(frozen=True)
class Qp:
    P: sp.csr_array
    q: np.ndarray
    A: sp.csr_array
    l: np.ndarray
    u: np.ndarray
    lb: np.ndarray
    ub: np.ndarray

    def solve(self, **options):
        return ss.solve_qp(**vars(self) | options)

    def rows(self, rows):
        return replace(self, A=self.A[rows], l=self.l[rows], u=self.u[rows])

    def assert_optimal(self, result, y=None, tol=1e-6):
        assert result.status == "solved"
        x, y, y_bounds = result.x, result.y if y is None else y, result.y_bounds
        Px, Ax, Aty = self.P @ x, self.A @ x, self.A.T @ y + y_bounds
        sides = support(self.l, self.u, y) + support(self.lb, self.ub, y_bounds)
        terms = np.array([x @ Px, self.q @ x, sides])
        assert (self.lb <= x).all() and (x <= self.ub).all()
        assert size(Ax - Ax.clip(self.l, self.u)) <= tol * (1 + size(Ax, x))
        assert size(Px + self.q + Aty) <= tol * (1 + size(Px, self.q, Aty))
        assert abs(terms.sum()) <= tol * (1 + size(terms))

    def assert_farkas(self, y):
        Aty = self.A.T @ y
        taken = np.where(np.isfinite(np.where(Aty < 0, self.ub, self.lb)), -Aty, 0)
        proved = -support(self.l, self.u, y) - support(self.lb, self.ub, taken)
        assert proved > 0
        assert size(Aty + taken) <= 1e-6 * proved

    def contradicted(self):
        """Add a row that asks the sum of some rows to exceed the sum of their upper bounds."""
        some = np.flatnonzero(np.isfinite(self.u))[:5]
        A = sp.vstack([self.A, sp.csr_array(self.A[some].sum(axis=0)[None])], format="csr")
        return replace(self, A=A, l=np.r_[self.l, self.u[some].sum() + 1], u=np.r_[self.u, np.inf])


def _intervals(rng, values):
    """Return bounds of every kind around `values`, and multipliers that fit them."""
    kind = rng.choice(["equal", "lower", "upper", "slack"], len(values), p=[0.05, 0.25, 0.25, 0.45])
    margin, open_ended = 0.1 + rng.random(len(values)), rng.random(len(values)) < 0.5
    far = np.where(open_ended & (kind != "slack"), np.inf, margin)
    lower = values - np.where(np.isin(kind, ["equal", "lower"]), 0, far)
    upper = values + np.where(np.isin(kind, ["equal", "upper"]), 0, far)
    return lower, upper, margin * np.select([kind == "lower", kind != "slack"], [-1, 1], 0)


def planted_qp(seed, kind="linear", variables=120):
    """Return a problem and its least objective."""
    rng = np.random.default_rng(seed)
    P, A = hessian(rng, kind, variables), scattered(rng, 2 * variables, variables)
    x = rng.standard_normal(variables)
    (l, u, y), (lb, ub, y_bounds) = _intervals(rng, A @ x), _intervals(rng, x)
    q = -P @ x - A.T @ y - y_bounds
    return Qp(P, q, A, l, u, lb, ub), x @ P @ x / 2 + q @ x


@dataclass(frozen=True)
class Socp:
    P: sp.csr_array
    q: np.ndarray
    A: sp.csr_array
    b: np.ndarray
    cones: list

    def solve(self, **options):
        return ss.solve_conic(**vars(self) | options)

    def part(self, first, last):
        """Return the problem with only this run of cones."""
        starts = np.cumsum([0, *(cone.size for cone in self.cones)])
        rows = slice(starts[first], starts[last])
        return replace(self, A=self.A[rows], b=self.b[rows], cones=self.cones[first:last])

    def assert_optimal(self, result, y=None, s=None, tol=1e-6):
        assert result.status == "solved"
        x, y, s = result.x, result.y if y is None else y, result.s if s is None else s
        Px, Ax, Aty = self.P @ x, self.A @ x, self.A.T @ y
        terms = np.array([x @ Px, self.q @ x, self.b @ y])
        assert size(Ax + s - self.b) <= tol * (1 + size(Ax, s, self.b))
        assert size(Px + self.q + Aty) <= tol * (1 + size(Px, self.q, Aty))
        assert abs(terms.sum()) <= tol * (1 + size(terms))
        equalities, linear = self.cones[0].size, self.cones[0].size + self.cones[1].size
        assert size(s[:equalities]) <= 1e-12
        for v in (s, y):
            curved = v[linear:].reshape(-1, 4)
            assert v[equalities:linear].min() >= -1e-12
            assert (np.linalg.norm(curved[:, 1:], axis=1) <= curved[:, 0] + 1e-9).all()


def planted_socp(seed, kind="linear", variables=80):
    """Return a problem with equalities, inequalities and cones of four rows, and its minimum."""
    rng = np.random.default_rng(seed)
    equalities, count = variables // 10, variables
    v, tails = rng.standard_normal(equalities + variables), rng.standard_normal((count, 3))
    norms = np.linalg.norm(tails, axis=1, keepdims=True)
    s = np.r_[np.zeros(equalities), v[equalities:].clip(0), np.c_[norms, tails].ravel()]
    y = np.r_[v[:equalities], (-v[equalities:]).clip(0), np.c_[norms, -tails].ravel()]
    P, A = hessian(rng, kind, variables), scattered(rng, len(s), variables)
    x = rng.standard_normal(variables)
    q = -P @ x - A.T @ y
    listed = [cones.Zero(equalities), cones.Nonnegative(variables), *[cones.SecondOrder(4)] * count]
    return Socp(P, q, A, A @ x + s, listed), x @ P @ x / 2 + q @ x


def write_mps(path, qp):
    """Write the problem with a second free row amid the others, and a range on each finite one."""
    kinds = np.select([qp.l == qp.u, np.isfinite(qp.u)], ["E", "L"], "G")
    rows = [f" {kind} r{row}" for row, kind in enumerate(kinds)]
    lines = ["ROWS", " N cost", *rows[:3], " N spare", *rows[3:], "COLUMNS"]
    A, P = qp.A.tocsc(), sp.triu(qp.P).tocoo()
    for column, cost in enumerate(qp.q):
        own = slice(*A.indptr[column : column + 2])
        lines.append(f" x{column} cost {cost} spare 1")
        lines += (f" x{column} r{r} {v}" for r, v in zip(A.indices[own], A.data[own], strict=True))
    sides, widths = np.where(np.isfinite(qp.u), qp.u, qp.l), qp.u - qp.l
    lines += ["RHS", *(f" rhs r{row} {side}" for row, side in enumerate(sides))]
    lines += ["RANGES", *(f" rng r{row} {w}" for row, w in enumerate(widths) if 0 < w < np.inf)]
    lines.append("BOUNDS")
    for column, (lower, upper) in enumerate(zip(qp.lb, qp.ub, strict=True)):
        lines += [f" LO bnd x{column} {lower}", f" UP bnd x{column} {upper}"]
    entries = zip(P.row, P.col, P.data, strict=True)
    lines += ["QUADOBJ", *(f" x{row} x{column} {value}" for row, column, value in entries)]
    path.write_text("\n".join([*lines, "ENDATA"]))
    return path


def write_cbf(path, socp):
    names = {cones.Zero: "L=", cones.Nonnegative: "L+", cones.SecondOrder: "Q"}
    A, (rows, variables) = socp.A.tocoo(), socp.A.shape
    lines = ["VER", 3, "OBJSENSE", "MIN", "VAR", f"{variables} 1", f"F {variables}"]
    lines += ["CON", f"{rows} {len(socp.cones)}"]
    lines += (f"{names[type(cone)]} {cone.size}" for cone in socp.cones)
    lines += ["OBJACOORD", variables, *(f"{at} {cost}" for at, cost in enumerate(socp.q))]
    entries = zip(A.row, A.col, -A.data, strict=True)
    lines += ["ACOORD", A.nnz, *(f"{row} {column} {value}" for row, column, value in entries)]
    lines += ["BCOORD", rows, *(f"{at} {value}" for at, value in enumerate(socp.b))]
    path.write_text("\n".join(map(str, lines)))
    return path
