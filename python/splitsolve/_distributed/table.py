"""Samples in Dask collections, whose row chunks are the shards of a linear model."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from .._arrays import as_matrix
from .._native import Result, distributed
from .._types import Array
from .chunks import current_client, paired_chunks, require_one_shuffle
from .cluster import Cluster
from .indexes import checksums, has_index, require_one_order
from .targets import Recode, unchanged
from .workers import Workers

#: The coefficients, with a row for each feature; the intercepts; and the run.
Fitted: TypeAlias = tuple[Array, Array, Result]


class Table:
    """`X` and columns such as `y`, evaluated once and cut into the same shards.

    The shards stay on the current client's workers, or are in this process if there is no client.
    Each is a list of parts, and each part holds some of the columns by name. A column that is a
    single number is repeated, and one that is `None` is left out.
    """

    def __init__(self, X: Any, settings: Mapping[str, Any], **columns: Any) -> None:
        import dask

        if X.ndim != 2:
            raise ValueError(f"X must be a matrix, but has {X.ndim} axes")
        distributed.check_arguments(None, _split(settings)[1])
        client, limit = current_client(), settings.get("time_limit")
        self._workers = None if client is None else Workers(client, limit)
        self._deadline = None if limit is None else time.monotonic() + limit
        columns = {name: values for name, values in columns.items() if values is not None}
        varying = {name: values for name, values in columns.items() if not isinstance(values, Real)}
        chunks = paired_chunks({"X": X, **varying}, client)
        indexed = [name for name, values in varying.items() if has_index(X) and has_index(values)]
        labelled = [name for name in ("X", *indexed) if indexed and name in chunks]
        sums = [[dask.delayed(checksums)(chunk) for chunk in chunks[name]] for name in labelled]

        # What one task holds is lost and computed again as one, so its rows stay paired.
        count, is_lazy = len(chunks["X"]), dask.is_dask_collection(chunks["X"][0])
        joined = [n for n in chunks if n == "X" or (is_lazy and len(chunks[n]) == count)]
        firsts = [chunks.pop(name) for name in joined]
        if is_lazy:
            join = dask.delayed(partial(_join, list(getattr(X, "columns", ())), joined))
            firsts = [[join(*rows) for rows in zip(*firsts, strict=True)]]
        groups = [firsts[0], *chunks.values(), *sums]
        first, *rest = self._workers.compute(groups) if self._workers else dask.compute(*groups)

        self._names = [f"shard {index}" for index in range(count)]
        #: The parts of all shards, and the position among them of each column.
        self._parts, self._places = [first], dict.fromkeys(joined, 0)
        sizes = self._each(partial(_sizes, "X"), first)
        self._lengths = [size["X"] for size in sizes]
        self.rows = sum(self._lengths)
        apart = dict(zip(chunks, rest[: len(chunks)], strict=True))
        for name, values in columns.items():
            if name in apart:
                found = self._each(partial(_sizes, name), apart[name], f"{name}, chunk")
                self._recut(name, apart[name], [size[name] for size in found])
            elif name not in joined:
                self.set(name, values)
            elif (lengths := [size[name] for size in sizes]) != self._lengths:
                self._recut(name, first, lengths)
        orders = {name: [checksums(columns[name])] for name in indexed if name not in labelled}
        for name, parts in zip(labelled, rest[len(chunks) :], strict=True):
            orders[name] = self._gather([name] * len(parts), parts)
        require_one_order(orders)
        if client is not None:
            require_one_shuffle({"X": X, **varying}, client)

    def set(self, name: str, values: Any) -> None:
        """Add or replace a column, from values in this process."""
        values = np.full(self.rows, values) if isinstance(values, Real) else np.asarray(values)
        self._require_rows(name, len(values) if values.ndim else 0)
        self._keep(name, [{name: rows} for rows in np.split(values, np.cumsum(self._lengths)[:-1])])

    def map(self, function: Callable[..., Any], *names: str) -> list[Any]:
        """Return `function` of these columns of each shard, computed beside the data."""
        places = sorted({self._places[name] for name in names if name in self._places})
        call = partial(_call, function, names)
        shards = zip(*(self._parts[place] for place in places), strict=True)
        return self._gather(self._names, [self._submit(call, *parts) for parts in shards])

    def gather(self, name: str, function: Callable[[Any], Any] | None = None) -> Any:
        """Bring a column here, or a `function` of it that keeps its rows; `None` if absent."""
        if name not in self._places:
            return None
        shards = [
            rows for rows in self.map(partial(_unless_empty, function), name) if rows is not None
        ]
        if not shards:
            raise ValueError("X has no rows")
        if any(map(scipy.sparse.issparse, shards)):
            return scipy.sparse.vstack(shards, format="csr")
        return np.concatenate(shards)

    def times(self, coefficients: Array) -> Any:
        """Return `X @ coefficients`."""
        return self.gather("X", lambda X: np.asarray(X @ coefficients, dtype=float))

    def fit(
        self, model: dict[str, Any], settings: Mapping[str, Any], recode: Recode = unchanged
    ) -> Fitted:
        """Fit `model` to the shards. `settings` may name a `checkpoint`."""
        with self._blocks(recode) as blocks:
            return distributed.fit(blocks, model, *self._limited(settings))

    def path(
        self,
        model: dict[str, Any],
        settings: Mapping[str, Any],
        recode: Recode,
        alphas: Sequence[float],
        rows: Any,
        weights: Any,
    ) -> dict[str, Any]:
        """Fit the `alphas` in turn to these `rows`, laid out as by `models.Problem.path`.

        The other rows get a weight of zero, so `X` stays as it is. The table keeps those weights.
        """
        counts = np.bincount(rows.astype(np.intp), minlength=self.rows)
        self.set("sample_weight", counts * (1.0 if weights is None else weights))
        fits, start = [], None
        for alpha in alphas:
            own = {**settings, "checkpoint": None, "warm_start": start}
            coef, intercept, result = self.fit(model | {"alpha": alpha}, own, recode)
            fits.append((coef, intercept, result.iterations))
            start = np.vstack([coef, intercept])
        columns = map(np.array, zip(*fits, strict=True))
        return dict(zip(("coefficients", "intercepts", "iterations"), columns, strict=True))

    def cross_validate(
        self,
        model: dict[str, Any],
        settings: Mapping[str, Any],
        folds: int,
        alphas: Any,
        eps: float,
    ) -> tuple[list[float], list[list[float]], float, Fitted]:
        """Choose the alpha of a regression. Each shard deals its rows to the folds.

        `alphas` is their values, or how many reach down to `eps` times the largest. Returns them,
        each fold's held-out loss at each, the best, and the fit there.
        """
        if folds < 2:
            raise ValueError(f"on Dask input, cv must be a number of folds from 2, not {folds!r}")
        alphas = 100 if alphas is None else alphas
        grid = (int(alphas), float(eps)) if np.ndim(alphas) == 0 else [float(a) for a in alphas]
        with self._blocks(unchanged) as blocks:
            return distributed.cross_validate(blocks, model, folds, grid, *self._limited(settings))

    def _limited(self, settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return the checkpoint and the other settings, with the time that is left."""
        left = None if self._deadline is None else max(self._deadline - time.monotonic(), 0.0)
        return _split({**settings, "time_limit": left})

    @contextmanager
    def _blocks(self, recode: Recode) -> Iterator[distributed.Host | Cluster]:
        places = sorted({self._places.get(name, 0) for name in ("X", "y", "sample_weight")})
        sources = list(zip(*(self._parts[place] for place in places), strict=True))
        if self._workers is None:
            yield _build(recode, list(zip(self._names, sources, strict=True)))
        else:
            with Cluster(self._workers, self._names, sources, partial(_build, recode)) as cluster:
                yield cluster

    def _recut(self, name: str, chunks: Sequence[Any], lengths: list[int]) -> None:
        """Add a column whose `chunks` have other `lengths` than the shards."""
        self._require_rows(name, sum(lengths))
        edges, wanted, parts = np.cumsum([0, *lengths]), np.cumsum([0, *self._lengths]), []
        for start, stop in zip(wanted[:-1], wanted[1:], strict=True):
            first = min(int(np.searchsorted(edges, start, "right")), len(chunks)) - 1
            last = max(int(np.searchsorted(edges, stop)), first + 1)
            rows = slice(start - edges[first], stop - edges[first])
            parts.append(self._submit(partial(_cut, name, rows), *chunks[first:last]))
        self._keep(name, parts)

    def _keep(self, name: str, parts: list[Any]) -> None:
        if self._places.get(name, 0) == 0:
            self._places[name] = len(self._parts)
            self._parts.append(parts)
        self._parts[self._places[name]] = parts

    def _require_rows(self, name: str, rows: int) -> None:
        if rows != self.rows:
            raise ValueError(f"{name} has {rows} rows, but X has {self.rows}")

    def _each(self, function: Callable[[Any], Any], parts: Any, noun: str = "shard") -> list[Any]:
        names = [f"{noun} {index}" for index in range(len(parts))]
        return self._gather(names, [self._submit(function, part) for part in parts])

    def _submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        return self._workers.submit(function, *parts) if self._workers else function(*parts)

    def _gather(self, names: list[str], parts: list[Any]) -> list[Any]:
        return self._workers.gather(names, parts) if self._workers else parts


def _split(settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    others = dict(settings)
    return others.pop("checkpoint", None), others


def _join(features: list[Any], names: list[str], X: Any, *columns: Any) -> dict[str, Any]:
    """Make one part of a shard's chunks, with a DataFrame's columns matched by name."""
    if features and list(X.columns) != features:
        if differing := set(X.columns) ^ set(features):
            raise ValueError(f"its columns differ from those of X in {sorted(map(str, differing))}")
        X = X[features]
    # Converting as the partitions are read keeps the table from being held twice.
    X = as_matrix(X, "X") if features else X
    return dict(zip(names, [X, *map(np.asarray, columns)], strict=True))


def _named(name: str, part: Any) -> dict[str, Any]:
    """Return a part's columns. A chunk that was in memory already is the bare column `name`."""
    return part if isinstance(part, dict) else {name: part}


def _sizes(name: str, part: Any) -> dict[str, int]:
    return {name: np.shape(values)[0] for name, values in _named(name, part).items()}


def _cut(name: str, rows: slice, *parts: Any) -> dict[str, Any]:
    pieces = [np.asarray(_named(name, part)[name]) for part in parts]
    return {name: np.concatenate(pieces)[rows].copy() if pieces[1:] else pieces[0][rows]}


def _call(function: Callable[..., Any], names: Sequence[str], *parts: Any) -> Any:
    columns = {name: values for part in parts for name, values in _named("X", part).items()}
    return function(*map(columns.get, names))


def _unless_empty(function: Callable[[Any], Any] | None, values: Any) -> Any:
    if values.shape[0] == 0:
        return None
    return values if function is None else function(values)


def _build(recode: Recode, blocks: list[tuple[str, tuple[Any, ...]]]) -> distributed.Host:
    """Make shards of their parts, in the process that holds them."""
    shards = []
    for name, parts in blocks:
        try:
            shard = _call(lambda X, *rest: (X, *recode(*rest)), ("X", "y", "sample_weight"), *parts)
        except (TypeError, ValueError) as error:
            raise distributed.in_shard(name, error) from error
        shards.append((name, shard))
    return distributed.Host.of_shards(shards)
