"""Sums too large to factorise: tomography against a tuned loop, and the choice of x-step."""

import itertools
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

import splitsolve as ss
from harness import FAILED_TEST, SOLVED, UNSOLVED, Answer, Solver, Table
from splitsolve import functions as fn
from splitsolve import operators as op

#: The tolerance of the scans. It leaves the objective within about 1e-4 of the least.
SCAN_TOL = 1e-3

#: The loop's steps for the data's and the gradient's multipliers, by the side of the image.
#: Neither step reaches the objective sooner at three times or a third of its size. See `tune`.
TUNED = {128: (0.03, 270), 256: (0.03, 810)}


def projections(side, views):
    """Parallel beams. Each pixel is shared between the two nearest bins of each view."""
    along = np.arange(side) - (side - 1) / 2
    bins, pixels = int(1.5 * side), np.tile(np.arange(side**2, dtype=np.int32), 2)

    def view(angle):
        place = np.add.outer(along * np.sin(angle), along * np.cos(angle)).ravel() + bins / 2
        low = place.astype(np.int32)
        entries = np.r_[low + 1 - place, place - low], (np.r_[low, low + 1], pixels)
        return sp.csr_array(entries, shape=(bins, side**2))

    return sp.vstack([view(angle) for angle in np.arange(views) * np.pi / views], format="csr")


def phantom(side, rng):
    """A bright shell around a few faint ellipses."""
    x, y = np.meshgrid(*2 * [np.linspace(-1, 1, side)])

    def ellipse(centre, radii):
        return np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < 1

    image = ellipse((0, 0), (0.7, 0.9)) - 0.7 * ellipse((0, 0), (0.64, 0.84))
    for _ in range(8):
        inside = ellipse(rng.uniform(-0.4, 0.4, 2), rng.uniform(0.05, 0.25, 2))
        image += rng.uniform(-0.1, 0.3) * inside
    return image


class Scan:
    """Minimise `|Ax - b|² / 2 + weight TV(x)` over `x >= 0`, from 60 views with 1% of noise."""

    def __init__(self, side, matrix_free):
        rng, matrix = np.random.default_rng(0), projections(side, 60)
        self.side, self.weight, self.matrix_free = side, side / 25, matrix_free
        self.matrix, self.transposed = matrix, matrix.T.tocsr()
        clean = matrix @ phantom(side, rng).ravel()
        self.data = clean + 0.01 * clean.max() * rng.standard_normal(len(clean))

    def objective(self, x):
        """The value at an image."""
        misfit = self.matrix @ x.ravel() - self.data
        down, across = np.diff(x, axis=0, append=x[-1:]), np.diff(x, axis=1, append=x[:, -1:])
        return misfit @ misfit / 2 + self.weight * np.hypot(down, across).sum()

    def solve(self, **settings):
        """Hand it to `minimize`."""
        A = self.matrix
        if self.matrix_free:
            A = LinearOperator(A.shape, A.dot, self.transposed.dot, dtype=float)
        variation = fn.L21().of(op.Gradient((self.side, self.side)))
        f = fn.LeastSquares(A, self.data) + self.weight * variation + fn.Nonnegative()
        return ss.minimize(f, threads=1, **settings)

    def primal_dual(self, steps):
        """Yield the iterates of Chambolle and Pock's method, with these dual steps."""
        (A, At, b), (fit, smooth) = (self.matrix, self.transposed, self.data), steps
        top = np.ones(A.shape[1])
        for _ in range(4):
            top = At @ (A @ (top / np.linalg.norm(top)))
        step = 1 / (fit * np.linalg.norm(top) + 8 * smooth)
        x, y = np.zeros((self.side, self.side)), np.zeros(len(b))
        down, across = np.zeros_like(x), np.zeros_like(x)
        while True:
            slope = (At @ y).reshape(x.shape) - down - across
            slope[1:] += down[:-1]
            slope[:, 1:] += across[:, :-1]
            last, x = x, np.maximum(x - step * slope, 0)
            ahead = 2 * x - last
            y = (y + fit * (A @ ahead.ravel() - b)) / (1 + fit)
            down[:-1] += smooth * np.diff(ahead, axis=0)
            across[:, :-1] += smooth * np.diff(ahead, axis=1)
            shrink = self.weight / np.maximum(np.sqrt(down**2 + across**2), self.weight)
            down *= shrink
            across *= shrink
            yield x

    def iterations_to(self, objective, steps, most=5000):
        """The loop's iterations until it has `objective`, to the ten below."""
        tenths = itertools.islice(self.primal_dual(steps), 9, most, 10)
        return 10 * sum(
            1 for _ in itertools.takewhile(lambda x: self.objective(x) > objective, tenths)
        )


@cache
def _goal(side):
    """The objective that `minimize` returns, and the iterations that the loop takes to it."""
    scan = Scan(side, matrix_free=False)
    objective = scan.objective(scan.solve(tol=SCAN_TOL).x)
    return objective, scan.iterations_to(objective, TUNED[side])


def tune(side):
    """Return the steps for `TUNED`."""
    scan, (objective, fewest), best = Scan(side, matrix_free=False), _goal(side), TUNED[side]
    for steps in itertools.product((0.01, 0.03, 0.1), (30, 90, 270, 810, 2430)):
        if (count := scan.iterations_to(objective, steps, fewest)) < fewest:
            fewest, best = count, steps
    return best


def _tomography_table():
    """The loop has no test of its own, so it is told how many iterations reach our objective."""

    def case(side, matrix_free):
        return Scan(side, matrix_free), *_goal(side)

    def ours(case, tol, time_limit):
        def call():
            result = case[0].solve(tol=tol, time_limit=time_limit)
            return Answer(result.x, result.status)

        return call

    def loop(case, tol, time_limit):
        scan, _, count = case
        return lambda: Answer(
            next(itertools.islice(scan.primal_dual(TUNED[scan.side]), count, None))
        )

    return Table(
        "composite-tomography",
        "Tomography with total variation, to the same objective",
        {
            f"{side} x {side}, {form}": partial(case, side, form == "matrix-free")
            for side in TUNED
            for form in ("sparse", "matrix-free")
        },
        [Solver("splitsolve", ours)],
        [Solver("NumPy primal-dual, tuned", loop, tightenings=(1,))],
        lambda case, answer, tol: _judge(case[0].objective, case[1], answer, tol / 100),
        SCAN_TOL,
        time_limit=120.0,
    )


def _judge(objective, least, answer, allowed):
    if answer.status != "solved":
        return UNSOLVED
    return SOLVED if objective(answer.value) - least <= allowed * abs(least) else FAILED_TEST


def _scattered(rng, rows, cols, per_row):
    places = np.repeat(np.arange(rows), per_row), rng.integers(cols, size=rows * per_row)
    return sp.csr_array((rng.standard_normal(rows * per_row), places), shape=(rows, cols))


def _mesh(side):
    """The differences between neighbours on a grid, as a plain sparse matrix."""
    line, same = (
        sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side)),
        sp.eye_array(side),
    )
    return sp.vstack([sp.kron(line, same), sp.kron(same, line)], format="csr")


def _sum(kind, size):
    rng = np.random.default_rng(0)
    if kind == "tomography":
        scan = Scan(size, matrix_free=False)
        variation = scan.weight * fn.L21().of(op.Gradient((size, size)))
        return fn.LeastSquares(scan.matrix, scan.data) + variation
    if kind == "graph denoising":
        noisy = phantom(size, rng).ravel() + 0.1 * rng.standard_normal(size**2)
        return fn.SquaredDistance(noisy) + 0.2 * fn.L1().of(_mesh(size))
    X = _scattered(rng, size // 3 if kind == "basis pursuit" else 2 * size, size, 10)
    score = X @ (rng.standard_normal(size) * (rng.random(size) < 0.05))
    noisy = score + 0.3 * rng.standard_normal(len(score))
    return {
        "nonnegative least squares": fn.LeastSquares(X, noisy) + fn.Nonnegative(),
        "least deviations": fn.L1().of(X, noisy) + 0.1 * fn.L1(),
        "hinge": fn.Hinge(np.sign(noisy)).of(X) + 0.1 * fn.SquaredL2(),
        "basis pursuit": fn.Box(0, 0).of(X, score) + fn.L1(),
    }[kind]


def _choice_table():
    def solver(name, linear_solver):
        def prepare(f, tol, time_limit):
            def call():
                settings = {"tol": tol, "time_limit": time_limit, "threads": 1}
                return Answer(None, ss.minimize(f, linear_solver=linear_solver, **settings).status)

            return call

        return Solver(name, prepare, tightenings=(1,))

    scattered = ("nonnegative least squares", "least deviations", "hinge", "basis pursuit")
    cases = [
        *itertools.product(scattered, (300, 1500, 6000)),
        *itertools.product(["graph denoising"], (50, 200)),
        *itertools.product(["tomography"], (24, 48)),
    ]
    return Table(
        "composite-choice",
        "The default x-step of a sum, against each forced one",
        {f"{kind} {size}": partial(_sum, kind, size) for kind, size in cases},
        [solver("default", None)],
        [solver("factor", "factor"), solver("linearized", "linearized")],
        lambda _, answer, tol: SOLVED if answer.status == "solved" else UNSOLVED,
        tol=1e-5,
    )


def tables(data):
    """Return the race on tomography, and that of the default against the forced choices."""
    return [_tomography_table(), _choice_table()]
