"""scikit-learn's callbacks, such as its progress bar, in the versions that have them."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

__all__ = ["CallbackSupportMixin", "fit_as_a_task"]

if find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    CallbackSupportMixin = object


def fit_as_a_task(estimator: Any, fit: Callable[..., Any], X: Any, y: Any, weights: Any) -> None:
    """Call `fit`, and tell the estimator's callbacks of it and of each check of its run."""
    given = {"estimator": estimator, "X": X, "y": y, "metadata": {"sample_weight": weights}}
    own = (estimator.settings or {}).get("callback")

    def run(estimator: Any) -> None:
        task = estimator._init_callback_context(max_subtasks=None)

        def at_a_check(iterate: Any) -> Any:
            step = task.subcontext(task_name="iteration").call_on_fit_task_begin(**given)
            return step.call_on_fit_task_end(**given) or (own and own(iterate))

        task.call_on_fit_task_begin(**given)
        fit(X, y, weights, callback=at_a_check)
        task.call_on_fit_task_end(**given, reconstruction_attributes={})

    with_callbacks(run)(estimator)
