"""The row chunks of Dask arrays and DataFrames, from graphs that agree on the order of the rows."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

#: The steps of a DataFrame's expression that give the same rows whichever columns are kept.
_ROW_BY_ROW = frozenset({"Elemwise", "Filter", "ReadParquet"})

#: How the tasks are named that emit rows in the order in which they happen to arrive.
_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
#: And those whose order is fixed, but only for one number of partitions.
_BY_PARTITION = ("taskshuffle-", "simpleshuffle-", "broadcastjoin-")


def is_dask(X: object) -> bool:
    """Whether `X` is a Dask array or DataFrame. It does not import Dask."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def current_client() -> Any:
    """Return Dask's current client, or `None`."""
    try:
        return sys.modules["distributed"].get_client()
    except (KeyError, ValueError):
        return None


def paired_chunks(columns: Mapping[str, Any], client: Any) -> dict[str, list[Any]]:
    """Return the chunks of those `columns` that are Dask collections, to be evaluated together.

    A chunk is a delayed object, or its future if it is already in memory. Columns whose rows cannot
    be paired with those of `columns["X"]` are refused.
    """
    chunks = {name: _chunks(values, client) for name, values in columns.items() if is_dask(values)}
    for name in (name for name in columns if name != "X"):
        own = chunks.get(name, [None])
        is_cut_otherwise = name in chunks and len(own) != len(chunks["X"])
        kinds = _UNORDERED + _BY_PARTITION if is_cut_otherwise else _UNORDERED
        if _steps(own[0], kinds) != _steps(chunks["X"][0], kinds):
            raise ValueError(
                f"the rows of X and {name} cannot be paired: they do not come from the same "
                "shuffle or merge, and each orders the rows in its own way. Pass both as columns "
                "of one Dask DataFrame, or persist() that DataFrame before taking them from it"
            )
    return chunks


def map_rows(method: Callable[[Any], Any], X: Any) -> Any:
    """Apply a fitted estimator's `method` to each chunk of `X`, lazily, as a Dask array."""
    import dask
    import dask.array

    chunks = _chunks(X, None)
    zeros: Any = np.zeros((1, X.shape[1]))
    if hasattr(X, "columns"):
        zeros, lengths = type(X._meta)(zeros, columns=X.columns), [np.nan] * len(chunks)
    else:
        lengths = X.chunks[0]
    nothing = np.asarray(method(zeros))[:0]
    apply = dask.delayed(lambda chunk: method(chunk) if chunk.shape[0] else nothing)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(apply(chunk), (rows, *nothing.shape[1:]), meta=nothing)
            for chunk, rows in zip(chunks, lengths, strict=True)
        ],
        allow_unknown_chunksizes=True,
    )


def _chunks(collection: Any, client: Any) -> list[Any]:
    from dask.core import flatten

    if hasattr(collection, "expr"):
        if all(map(_is_row_by_row, collection.expr.walk())):
            # This reads only the columns that are used.
            collection = collection.simplify()
    elif collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    # Optimised one by one, the columns of a table would each get a copy of the steps they share.
    delayed = collection.to_delayed(optimize_graph=False)
    delayed = list(delayed.ravel() if isinstance(delayed, np.ndarray) else delayed)
    keys = list(flatten(collection.__dask_keys__()))
    held = {} if client is None else {f.key: f for f in client.futures_of(delayed[0])}
    return [held[key] for key in keys] if all(key in held for key in keys) else delayed


def _is_row_by_row(step: object) -> bool:
    return any(kind.__name__ in _ROW_BY_ROW for kind in type(step).__mro__)


def _steps(chunk: Any, kinds: tuple[str, ...]) -> set[str]:
    """Return the names of the steps of these `kinds` in the graph of a chunk's collection."""
    keys = chunk.dask if is_dask(chunk) else ()
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return {name for name in names if isinstance(name, str) and name.startswith(kinds)}
