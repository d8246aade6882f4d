"""scikit-learn's limits as splitsolve's settings, and the warning for reaching one."""

import os
import time
from collections.abc import Iterator
from numbers import Real
from typing import Any

from sklearn import exceptions

from .. import _native

TOL, MAX_ITER = 1e-6, 250_000

#: A relative gap below this is lost in the rounding of the objective.
_LEAST_TOL = 1e-13
#: scikit-learn takes any `tol`, but a relative gap of 1 says nothing.
_GREATEST_TOL = 0.5


class ConvergenceWarning(_native.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit ended on a limit. Filters for splitsolve's warning and scikit-learn's match it."""


def limits(tol: Any, max_iter: Any) -> dict[str, Any]:
    """Return the nearest settings to these parameters, whose ranges in scikit-learn are wider."""
    if isinstance(tol, Real) and float(tol) >= 0:
        tol = min(max(float(tol), _LEAST_TOL), _GREATEST_TOL)
    return {"tol": tol, "max_iter": MAX_ITER if max_iter is None else max_iter or 1}


def in_turn(settings: dict[str, Any], count: int) -> Iterator[dict[str, Any]]:
    """Yield the settings of `count` solves that share one time limit, each with its checkpoint."""
    started, limit, path = time.monotonic(), settings.get("time_limit"), settings.get("checkpoint")
    for index in range(count):
        own = dict(settings)
        if index > 0 and limit is not None:
            own["time_limit"] = max(limit - (time.monotonic() - started), 0.0)
        if index > 0 and path is not None:
            file = os.path.join(path, "splitsolve.checkpoint") if os.path.isdir(path) else path
            own["checkpoint"] = f"{os.fspath(file)}.{index}"
        yield own
