from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, final

from .._types import Array
from . import Result

@final
class Host:
    @staticmethod
    def of_agents(blocks: Sequence[tuple[str, tuple[Any, Any, Any]]]) -> Host: ...
    @staticmethod
    def of_shards(blocks: Sequence[tuple[str, tuple[Any, Any, Any]]]) -> Host: ...
    def serve(self, message: bytes, threads: int) -> bytes: ...

def in_shard(shard: str, error: BaseException) -> BaseException: ...
def joined(results: Sequence[Result]) -> Result: ...
def check_arguments(g: object, keywords: Mapping[str, object]) -> None: ...
def fit(
    blocks: object,
    model: dict[str, Any],
    checkpoint: str | PathLike[str] | None,
    keywords: Mapping[str, object],
) -> tuple[Array, Array, Result]: ...
def cross_validate(
    blocks: object,
    model: dict[str, Any],
    folds: int,
    alphas: list[float] | tuple[int, float],
    checkpoint: str | PathLike[str] | None,
    keywords: Mapping[str, object],
) -> tuple[list[float], list[list[float]], float, tuple[Array, Array, Result]]: ...
def solve(
    sharing: bool,
    blocks: object,
    g: object,
    comm: object,
    checkpoint: str | PathLike[str] | None,
    keywords: Mapping[str, object],
) -> Result: ...
