"""Consensus, sharing and exchange."""

import operator
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, TypeAlias, Unpack

from .._native import Result, distributed
from .._types import MatrixLike, Settings
from ..functions import Function, Point
from .cluster import Cluster
from .ranks import together
from .workers import Workers

#: Functions, or with `client=` futures or delayed objects that give functions.
Functions: TypeAlias = Iterable[Function | Any]
Variables: TypeAlias = Sequence[Iterable[int] | None] | None
Path: TypeAlias = str | PathLike[str] | None


def consensus(
    fs: Functions,
    g: Function | None = None,
    *,
    variables: Variables = None,
    client: Any = None,
    comm: Any = None,
    checkpoint: Path = None,
    **settings: Unpack[Settings],
) -> Result:
    """Minimise ``sum f_i(x) + g(x)``.

    With `variables`, ``f_i`` takes only the entries ``x[variables[i]]``. The blocks run on threads;
    with `client`, on that Dask cluster; with `comm`, on those MPI ranks, each of which passes its
    own `fs`. A run resumes from `checkpoint` if that file exists, and keeps it current.

    >>> from splitsolve import functions as fn
    >>> shards = [fn.SquaredDistance([1.0, 0.1]), fn.SquaredDistance([4.0, 0.2])]
    >>> consensus(shards, fn.L1()).x.round(4)
    array([2., 0.])
    """
    return _solve(False, fs, g, variables, None, client, comm, checkpoint, dict(settings))


def sharing(
    fs: Functions,
    g: Function,
    *,
    maps: Sequence[MatrixLike | None] | None = None,
    variables: Variables = None,
    client: Any = None,
    comm: Any = None,
    checkpoint: Path = None,
    **settings: Unpack[Settings],
) -> Result:
    """Minimise ``sum f_i(x_i) + g(sum x_i)``, or with `maps` ``... + g(sum maps[i] @ x_i)``.

    With `variables`, ``x_i`` adds only to those entries of the sum. In the result, `x` has a row
    for each block (or is one long vector if they differ in size), `z` is the sum, and `y` holds its
    prices. The engines and `checkpoint` are as for `consensus`.
    """
    return _solve(True, fs, g, variables, maps, client, comm, checkpoint, dict(settings))


def exchange(fs: Functions, **options: Any) -> Result:
    """Minimise ``sum f_i(x_i)`` subject to ``sum x_i = 0``. The options are those of `sharing`."""
    return sharing(fs, Point(0.0), **options)


def _solve(
    shares: bool,
    fs: Functions,
    g: Function | None,
    variables: Variables,
    maps: Sequence[MatrixLike | None] | None,
    client: Any,
    comm: Any,
    checkpoint: Path,
    settings: dict[str, object],
) -> Result:
    if client is not None and comm is not None:
        raise ValueError("give client or comm, not both")
    with together(comm):
        if comm is not None and settings.get("threads") is None:
            # The other cores have ranks of their own.
            settings["threads"] = 1
        distributed.check_arguments(g, settings)
        sources = _sources(fs, variables, maps)
        place = "" if comm is None else f" of rank {comm.Get_rank()}"
        names = [f"shard {index}{place}" for index in range(len(sources))]
        if client is None:
            host = _build(list(zip(names, sources, strict=True)))
    if client is None:
        return distributed.solve(shares, host, g, comm, checkpoint, settings)
    with Cluster(Workers(client, settings.get("time_limit")), names, sources, _build) as cluster:
        return distributed.solve(shares, cluster, g, None, checkpoint, settings)


def _build(blocks: list[tuple[str, tuple[Any, ...]]]) -> distributed.Host:
    return distributed.Host.of_agents([(name, (f, v, m)) for name, (f, m, v) in blocks])


def _sources(
    fs: Functions, variables: Variables, maps: Sequence[MatrixLike | None] | None
) -> list[tuple[Any, ...]]:
    """Each block's function, map and variables."""
    if not isinstance(fs, Iterable):
        raise TypeError(f"fs must be a list of functions, not {type(fs).__name__}")
    functions = list(fs)
    for name, each in (("variables", variables), ("maps", maps)):
        if each is not None and len(each) != len(functions):
            raise ValueError(f"{name} has {len(each)} entries, but fs has {len(functions)}")
    nothing = [None] * len(functions)
    listed = nothing if variables is None else [_indices(v, i) for i, v in enumerate(variables)]
    return list(zip(functions, nothing if maps is None else maps, listed, strict=True))


def _indices(variables: Iterable[int] | None, block: int) -> list[int] | None:
    if variables is None:
        return None
    try:
        indices = [operator.index(index) for index in variables]
    except TypeError:
        raise TypeError(f"variables[{block}] must list whole numbers") from None
    if not indices or min(indices) < 0:
        raise ValueError(f"variables[{block}] must list one or more indices, none negative")
    return indices
