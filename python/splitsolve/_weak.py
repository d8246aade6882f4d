"""Handing Python callables to the engine without hiding them from the garbage collector."""

import weakref
from collections.abc import Callable
from typing import Any


def weak_method(owner: object, name: str) -> Callable[..., Any]:
    """Return a callable for `owner.name` that does not keep `owner` alive.

    The collector cannot see the engine's references, so a cycle through one would never be freed.
    Whatever wraps the engine's object must therefore keep `owner` itself.
    """
    reference = weakref.ref(owner)
    return lambda *arguments: getattr(reference(), name)(*arguments)
