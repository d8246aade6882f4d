"""Objects that hold Python callables: they are collected, and never before their time."""

import copy
import gc
import weakref

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import splitsolve as ss
from splitsolve import cones, operators
from splitsolve import functions as fn

BALL = np.eye(2), [1, 1], np.vstack([[0, 0], np.eye(2)]), [1, 0, 0], [cones.SecondOrder(3)]


def matrix_free(hook):
    return LinearOperator((2, 2), hook, hook, dtype=float)


def identity(v, step=None):
    return v


OWNED = {
    "Custom": fn.Custom,
    "a sum": lambda hook: 2 * fn.Custom(hook).shift([1, 2]) + fn.L1(),
    "an operator": lambda hook: operators.Stack([matrix_free(hook)]).T,
    "a term with an operator": lambda hook: fn.L1().of(matrix_free(hook)),
    "QP": lambda hook: ss.QP(np.eye(2), [1, 1], callback=hook),
    "Conic": lambda hook: ss.Conic(*BALL, callback=hook),
    "Stepper": lambda hook: ss.Stepper(fn.Custom(hook), fn.L1(), shape=2, callback=hook),
}


@pytest.mark.parametrize("make", OWNED.values(), ids=OWNED)
def test_an_owner_of_a_callback_is_collected(make):
    class Controller:
        def __init__(self):
            self.owned = make(self.hook)

        def hook(self, v, step=None):
            return v

    alive = weakref.ref(Controller())
    gc.collect()
    assert alive() is None


def test_callables_live_as_long_as_what_was_built_from_them():
    def free():
        return fn.Custom(lambda v, step: v, lambda x: 0.0, convex=True)

    parts, maps, seen = [free(), free()], [matrix_free(identity)], []
    f = fn.SeparableSum(parts, [1, 1]) + (
        free() + fn.SquaredDistance([3, 4]).of(operators.Stack(maps))
    )
    g = fn.L1().of(operators.Stack(matrix_free(identity) for _ in range(1)))
    stepper = ss.Stepper(fn.SquaredDistance([3.0]), free(), callback=lambda at: seen.append(at))
    kept = ss.QP(np.eye(2), [1, 1], callback=lambda at: seen.append("QP"))
    parts.clear()
    maps.clear()
    gc.collect()
    assert ss.minimize(f + g).x == pytest.approx([2, 3], abs=1e-4)
    assert list(stepper)[-1].x == pytest.approx([3], abs=1e-4)
    assert len(seen) == stepper.iteration
    assert kept.solve().x == pytest.approx([-1, -1], abs=1e-4)
    assert seen[-1] == "QP"


def halving():
    return fn.Custom(lambda v, step: v / (1 + step), lambda x: x @ x / 2, convex=True)


BASES = {
    fn.LeastSquares: lambda: (matrix_free(identity), [1, 2]),
    fn.AffineSet: lambda: (matrix_free(identity), [1, 2]),
    fn.MoreauEnvelope: lambda: (halving(),),
    fn.Conjugate: lambda: (halving(),),
    operators.Matrix: lambda: (matrix_free(identity),),
    operators.Composition: lambda: (matrix_free(identity), np.eye(2)),
}


@pytest.mark.parametrize("base", BASES)
def test_a_subclass_keeps_the_callables_that_it_made_for_its_base(base):
    class Mine(base):
        def __init__(self):
            super().__init__(*BASES[base]())

    made = Mine(), base(*BASES[base]())
    gc.collect()
    found, expected = (getattr(each, "prox", each)([3.0, 4.0]) for each in made)
    assert found == pytest.approx(expected)


def test_a_subclass_of_custom_keeps_its_own_methods():
    class Mine(fn.Custom):
        def __init__(self):
            super().__init__(lambda v, step: self._prox(v))

        def _prox(self, v):
            return v / 2

    assert Mine().prox([4.0]) == pytest.approx([2])


def test_a_copy_of_a_stepper_keeps_its_callback():
    seen = []
    stepper = copy.copy(ss.Stepper(fn.SquaredDistance([3.0]), fn.L1(), callback=seen.append))
    gc.collect()
    stepper.step()
    assert len(seen) == 1


@pytest.mark.parametrize("method", ["solve", "update", "forget", "__reduce__"])
@pytest.mark.parametrize("kept", [ss.QP(*BALL[:2]), ss.Conic(*BALL)], ids=repr)
def test_a_busy_problem_says_so(kept, method):
    with pytest.raises(RuntimeError, match=f"this {type(kept).__name__} is being solved"):
        kept.solve(callback=lambda _: getattr(kept, method)())
