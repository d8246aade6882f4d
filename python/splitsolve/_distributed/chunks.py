"""The row chunks of Dask arrays and DataFrames, from graphs that agree on the order of the rows."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

#: The steps of a DataFrame's expression that give the same rows whichever columns are kept.
_ROW_BY_ROW = frozenset({"Elemwise", "Filter", "ReadParquet"})

#: How the one task is named that all the rows of a shuffle or a merge on a cluster wait for.
_BARRIER = "shuffle-barrier-"
#: How the tasks are named that emit rows in the order in which they happen to arrive.
_UNORDERED = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
#: And those whose order is fixed, but only for one number of partitions.
_BY_PARTITION = ("taskshuffle-", "simpleshuffle-", "broadcastjoin-")
#: And those whose number of partitions depends on the columns that are read.
_FUSED_READS = ("read_parquet-",)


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
    features = chunks.get("X", [])
    for name in (name for name in columns if name != "X"):
        own = chunks.get(name, [])
        may_be_cut_otherwise = (own and features and len(own) != len(features)) or any(
            _steps(each, _FUSED_READS) for each in (own, features)
        )
        kinds = _UNORDERED + _BY_PARTITION if may_be_cut_otherwise else _UNORDERED
        if _steps(own, kinds) != _steps(features, kinds):
            raise _unpaired(name)
    return chunks


def require_paired(X: Any, **columns: Any) -> None:
    """Refuse Dask `columns` that cannot be paired with the rows of an `X` that is in memory."""
    if lazy := {name: values for name, values in columns.items() if is_dask(values)}:
        paired_chunks({"X": X, **lazy}, None)


def require_one_shuffle(columns: Mapping[str, Any], client: Any) -> None:
    """Refuse `columns` that were persisted from different shuffles, as the scheduler remembers.

    Their data must be in memory, since until then the scheduler may not have their graphs.
    """
    held = {
        name: {future.key for future in client.futures_of(values)}
        for name, values in columns.items()
        if is_dask(values)
    }
    others = [name for name, keys in held.items() if keys and keys != held["X"]]
    if held["X"] and others:
        first, *rest = client.run_on_scheduler(_last_shuffles, [held[n] for n in ("X", *others)])
        for name, shuffles in zip(others, rest, strict=True):
            if first and shuffles and first != shuffles:
                raise _unpaired(name)


def _unpaired(name: str) -> ValueError:
    return ValueError(
        f"the rows of X and {name} cannot be paired: they do not come from the same shuffle or "
        "merge, and each orders the rows in its own way. Pass both as columns of one Dask "
        "DataFrame, or persist() that DataFrame before taking them from it"
    )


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


def _last_shuffles(held: list[set[Any]], dask_scheduler: Any) -> list[list[str]]:
    """Return the names of the shuffles and merges from which each set of keys was last computed."""
    found = []
    for keys in held:
        waiting = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
        seen, names = set(waiting), set()
        while waiting:
            task = waiting.pop()
            if isinstance(task.key, str) and task.key.startswith(_BARRIER):
                names.add(task.key)
            else:
                waiting.extend(task.dependencies - seen)
                seen |= task.dependencies
        found.append(sorted(names))
    return found


def _steps(chunks: list[Any], kinds: tuple[str, ...]) -> set[str]:
    """Return the names of the steps of these `kinds` that a collection's chunks have yet to run."""
    from dask.core import istask

    graph = chunks[0].dask if chunks and is_dask(chunks[0]) else {}
    keys = {key[0] if isinstance(key, tuple) else key: key for key in graph}
    named = {n: graph[key] for n, key in keys.items() if isinstance(n, str) and n.startswith(kinds)}
    # Persisted data, and its aliases, keep the name of the step that made it.
    return {n for n, step in named.items() if istask(step) and type(step).__name__ != "Alias"}
