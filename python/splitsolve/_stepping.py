"""Stepping through a run."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from ._composite import _constraint
from ._native import Result, composite
from ._types import Array, MatrixLike, Settings
from ._weak import weak_method
from .functions import Function
from .operators import Shape

__all__ = ["Snapshot", "Stepper"]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The iterates and their residuals after a step. Later steps leave its arrays alone.

    `u` is the scaled dual variable. A residual passes when it is at most its tolerance. `status`
    is the verdict on this step, or `None` if the run goes on. Before the first step, the
    objective, the residuals and the tolerances are NaN.
    """

    iteration: int
    x: Array
    z: Array
    u: Array
    rho: float
    objective: float
    primal_residual: float
    dual_residual: float
    primal_tolerance: float
    dual_tolerance: float
    status: str | None

    @property
    def y(self) -> Array:
        """The unscaled multiplier, `rho * u`."""
        return self.rho * self.u


class Stepper:
    """ADMM on `f(x) + g(z)` subject to `Ax + Bz = c`, one iteration at a time.

    It takes the arguments of `admm`. The problem is split as written and never rescaled or
    polished, so `x`, `z`, `u` and `rho` mean what they do on paper. With `textbook=True` the
    iterates are those of `admm`. Without it, `adaptive_rho`, `relaxation` and `accelerate` apply.

    Iterating yields a `Snapshot` after each step until the run ends. The fields of the latest one
    are attributes of the stepper too.

    >>> from splitsolve import functions as fn
    >>> stepper = Stepper(fn.SquaredDistance([3.0]), fn.L1(), textbook=True)
    >>> first = stepper.step()
    >>> first.x, first.z, first.u
    (array([1.5]), array([0.5]), array([1.]))
    >>> [step.status for step in stepper][-1], stepper.z.round(3)
    ('solved', array([2.]))
    """

    # Assigning to `x`, `z` or `u` would not reach the solver, so it must fail.
    __slots__ = ("__weakref__", "_arguments", "_callback", "_engine")

    def __init__(
        self,
        f: Function,
        g: Function,
        A: MatrixLike | None = None,
        B: MatrixLike | None = None,
        c: ArrayLike | None = 0.0,
        *,
        shape: Shape | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        self._arguments = (f, g, A, B)
        if callable(callback := settings.get("callback")):
            # Not every callable takes a weak reference, but this wrapper does.
            self._callback = partial(callback)
            settings["callback"] = weak_method(self._callback, "__call__")
        self._engine = composite.Stepper(f, g, *_constraint(A, B, c, shape), dict(settings))

    def step(self) -> Snapshot:
        """Take one iteration. It can go on past convergence, but not past a limit."""
        self._engine.step()
        return self.snapshot()

    def snapshot(self) -> Snapshot:
        """Return where the run stands."""
        return Snapshot(**self._engine.snapshot())

    def result(self) -> Result:
        """Return the last iterate with the record so far, as `interrupted` if the run goes on."""
        return self._engine.result()

    @property
    def rho(self) -> float:
        """The penalty. Setting it keeps the multiplier `y`, and so rescales `u`."""
        return self.snapshot().rho

    @rho.setter
    def rho(self, rho: float) -> None:
        self._engine.set_rho(rho)

    def __getattr__(self, name: str) -> Any:
        if name not in (*Snapshot.__annotations__, "y"):
            raise AttributeError(f"'Stepper' object has no attribute {name!r}")
        return getattr(self.snapshot(), name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Snapshot:
        if self.status is not None:
            raise StopIteration
        return self.step()
