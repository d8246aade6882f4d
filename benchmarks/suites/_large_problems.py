"""Seeded programs whose entries are scattered, so that a factor of their system is nearly dense."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import splitsolve as ss
from splitsolve import cones


@dataclass(frozen=True)
class Boxed:
    """Minimise `x'Px / 2 + q'x` subject to `l <= Ax <= u` and `lb <= x <= ub`."""

    P: sp.csr_array | None
    q: np.ndarray
    A: sp.csr_array
    l: np.ndarray
    u: np.ndarray
    lb: np.ndarray
    ub: np.ndarray

    def solve(self, **settings) -> ss.Result:
        """Solve with splitsolve."""
        return ss.solve_qp(**vars(self), **settings)

    def share(self, rank: int, ranks: int) -> "Boxed":
        """Return the problem with only one rank's run of rows."""
        rows = _run(len(self.l), rank, ranks)
        return replace(self, A=self.A[rows], l=self.l[rows], u=self.u[rows])


@dataclass(frozen=True)
class Coned:
    """Minimise `q'x` subject to `Ax + s = b`, with `s` in the cones."""

    q: np.ndarray
    A: sp.csr_array
    b: np.ndarray
    cones: list[cones.Cone]

    def solve(self, **settings) -> ss.Result:
        """Solve with splitsolve."""
        return ss.solve_conic(None, **vars(self), **settings)

    def share(self, rank: int, ranks: int) -> "Coned":
        """Return the problem with only one rank's run of cones, of about its share of the rows."""
        starts = np.cumsum([0, *(cone.size for cone in self.cones)])
        even = _run(len(self.b), rank, ranks)
        first, last = np.searchsorted(starts, [even.start, even.stop])
        rows = slice(starts[first], starts[last])
        return Coned(self.q, self.A[rows], self.b[rows], self.cones[first:last])


def data_bytes(problem: Boxed | Coned) -> int:
    """Return the size of the problem's arrays."""
    values = vars(problem).values()
    stored = [part for M in values if sp.issparse(M) for part in (M.data, M.indices, M.indptr)]
    return sum(array.nbytes for array in (*values, *stored) if isinstance(array, np.ndarray))


def _run(count: int, rank: int, ranks: int) -> slice:
    return slice(count * rank // ranks, count * (rank + 1) // ranks)


def _csr(matrix) -> sp.csr_array:
    """Return the matrix in canonical form, with 32-bit indices."""
    M = sp.csr_array(matrix, dtype=float)
    M.sum_duplicates()
    return sp.csr_array((M.data, M.indices.astype(np.int32), M.indptr.astype(np.int32)), M.shape)


def _boxed(P, q, A, l=-np.inf, u=np.inf, lb=-np.inf, ub=np.inf) -> Boxed:
    rows, columns = A.shape
    sides = (np.full(rows, side, float) for side in (l, u))
    bounds = (np.full(columns, bound, float) for bound in (lb, ub))
    return Boxed(None if P is None else _csr(P), q, _csr(A), *sides, *bounds)


def _scattered(rng, rows: int, columns: int, per_row: int, draw) -> sp.csr_array:
    """Return a matrix with `per_row` entries from `draw` in random columns of each row."""
    entries = rows * per_row
    indices, starts = rng.integers(columns, size=entries), np.arange(0, entries + 1, per_row)
    return _csr(sp.csr_array((draw(entries), indices, starts), (rows, columns)))


def packing(entries: int, seed: int = 0) -> Boxed:
    """Return an LP that takes fractions of items, each of which uses about four resources."""
    rng = np.random.default_rng(seed)
    resources, items = entries // 8, entries // 4
    A = _scattered(rng, resources, items, 8, rng.random)
    capacity = A.sum(axis=1) * rng.uniform(0.1, 0.5, resources)
    return _boxed(None, -rng.random(items), A, u=capacity, lb=0, ub=1)


def covering(entries: int, seed: int = 0) -> Boxed:
    """Return the LP of weighted set cover, with each element in five sets."""
    rng = np.random.default_rng(seed)
    elements, sets = entries // 5, entries // 10
    A = _scattered(rng, elements, sets, 5, np.ones).sign()
    return _boxed(None, rng.uniform(1, 10, sets), A, l=1, lb=0)


def flow(entries: int, seed: int = 0) -> Boxed:
    """Return the LP of least-cost flows of several commodities that share a random graph's arcs."""
    rng = np.random.default_rng(seed)
    commodities = max(2, round(10 * (entries / 1e5) ** 0.25))
    arcs = entries // (3 * commodities)
    nodes = arcs // 5
    tails = np.arange(arcs) % nodes
    heads = (tails + rng.integers(1, nodes, arcs)) % nodes
    ends = (np.r_[tails, heads], np.tile(np.arange(arcs), 2))
    incidence = sp.csr_array((np.repeat([1.0, -1.0], arcs), ends), (nodes, arcs))
    # Supplies and capacities come from a random flow, so that the problem is feasible.
    known = rng.random((commodities, arcs)) * (rng.random((commodities, arcs)) < 0.2)
    supply = (incidence @ known.T).T.ravel()
    capacity = known.sum(axis=0) + 0.1 * rng.random(arcs)
    conservation = sp.kron(sp.eye(commodities), incidence, "csr")
    A = sp.vstack([conservation, sp.hstack([sp.eye(arcs)] * commodities)])
    cost = (rng.uniform(1, 10, arcs) * rng.uniform(0.5, 1.5, known.shape)).ravel()
    return _boxed(None, cost, A, np.r_[supply, -np.inf + capacity], np.r_[supply, capacity], lb=0)


def from_file(path: Path) -> Boxed:
    """Return the LP of an MPS file, such as nug15."""
    read = ss.read(path)
    return _boxed(None, read.q, read.A, read.l, read.u, read.lb, read.ub)


def scattered_qp(variables: int, seed: int = 0) -> Boxed:
    """Return a strictly convex QP with a scattered `P` and two-sided rows of five entries."""
    rng = np.random.default_rng(seed)
    root = _scattered(rng, variables, variables, 3, rng.standard_normal)
    A = _scattered(rng, variables, variables, 5, rng.standard_normal)
    P = root.T @ root + 0.01 * sp.eye(variables)
    l, u = -rng.random(variables), rng.random(variables)
    return _boxed(P, rng.standard_normal(variables), A, l, u)


def separable_qp(variables: int, seed: int = 0) -> Boxed:
    """Return a packing problem in which half of the items have diminishing returns."""
    rng = np.random.default_rng([seed, 1])
    lp = packing(4 * variables, seed)
    return replace(lp, P=_csr(sp.diags(rng.random(variables) * (rng.random(variables) < 0.5))))


def robust_lp(variables: int, seed: int = 0) -> Coned:
    """Return a packing LP over `0 <= x <= 1` whose rows hold for all coefficients in ellipsoids."""
    rng = np.random.default_rng(seed)
    count, size = variables // 2, 4
    nominal = _scattered(rng, count, variables, 8, rng.random)
    spread = 0.3 * _scattered(rng, count * (size - 1), variables, 2, rng.standard_normal)
    # Cone k is `(capacity - nominal x, spread x)`, on row k of the one and three of the other.
    order = np.c_[np.arange(count), count + np.arange(spread.shape[0]).reshape(count, -1)].ravel()
    capacity = nominal.sum(axis=1) * rng.uniform(0.1, 0.5, count)
    b = np.r_[capacity, np.zeros(spread.shape[0])][order]
    identity = sp.eye(variables)
    A = sp.vstack([-identity, identity, sp.vstack([nominal, -spread], "csr")[order]])
    listed = [cones.Nonnegative(2 * variables), *[cones.SecondOrder(size)] * count]
    box = np.repeat([0.0, 1.0], variables)
    return Coned(-rng.random(variables), _csr(A), np.r_[box, b], listed)


def sum_of_norms(variables: int, seed: int = 0) -> Coned:
    """Return the least sum of `|A_k x - b_k|` over blocks of three rows, one bound `t_k` each."""
    rng = np.random.default_rng(seed)
    count = variables // 2
    free = variables - count
    fits = _scattered(rng, 3 * count, free, 4, rng.standard_normal)
    order = np.c_[np.arange(count), count + np.arange(3 * count).reshape(count, 3)].ravel()
    A = sp.block_array([[None, -sp.eye(count)], [fits, None]], format="csr")[order]
    b = np.r_[np.zeros(count), rng.standard_normal(3 * count)][order]
    q = np.r_[np.zeros(free), np.ones(count)]
    return Coned(q, _csr(A), b, [cones.SecondOrder(4)] * count)
