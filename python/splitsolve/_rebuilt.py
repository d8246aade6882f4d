"""Pickling for objects that wrap the engine's: they are built again from their arguments."""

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


class Rebuilt:
    """Remembers the arguments of its constructor, and pickles as them.

    That also keeps alive the callables among them, which the engine holds only weakly.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    # Makes NumPy leave `number * self` and `matrix @ self` to this class.
    __array_ufunc__ = None

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        """Keep the arguments, by reference."""
        self = super().__new__(cls)
        self._arguments = (args, keywords)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (_VERSION, type(self), *self._arguments)
