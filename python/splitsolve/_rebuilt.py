"""Pickling for objects that wrap the engine's: they are built again from their arguments."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

#: The version of the pickled form, which is a class, its arguments and its keywords.
_VERSION = 1


def _rebuild(version: int, cls: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if version != _VERSION:
        raise ValueError(
            f"the stored {cls.__name__} has format version {version}, and this release reads "
            f"{_VERSION}: upgrade splitsolve"
        )
    return cls(*args, **keywords)


def _keeping_arguments(cls: type, init: Callable[..., None]) -> Callable[..., None]:
    """Make the constructor of `cls` keep what a subclass passes, which nothing else may hold."""

    @wraps(init)
    def __init__(self: "Rebuilt", /, *args: Any, **keywords: Any) -> None:
        if type(self) is not cls:
            self._base_arguments += (args, keywords)
        init(self, *args, **keywords)

    return __init__


class Rebuilt:
    """Remembers the arguments of its constructor, and pickles as them.

    That also keeps alive the callables among them, which the engine holds only weakly.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _base_arguments: tuple[object, ...] = ()

    # Makes NumPy leave `number * self` and `matrix @ self` to this class.
    __array_ufunc__ = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if init := vars(cls).get("__init__"):
            cls.__init__ = _keeping_arguments(cls, init)  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        """Keep the arguments, by reference."""
        self = super().__new__(cls)
        self._arguments = (args, keywords)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (_VERSION, type(self), *self._arguments)
