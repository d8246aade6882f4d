"""Blocks on the workers of a Dask cluster: one actor on each, beside the data."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from .._native import distributed as native
from .workers import GRACE, POLL, Overdue, Workers

#: Builds a worker's blocks from their names and sources.
Build: TypeAlias = Callable[[list[tuple[str, tuple[Any, ...]]]], native.Host]


class Actor:
    """A worker's blocks. Their errors are returned, so that any that is raised is a loss."""

    def __init__(self, build: Build, names: list[str], threads: int, *parts: Any) -> None:
        parts = tuple(part.value if isinstance(part, _Plain) else part for part in parts)
        width = len(parts) // len(names)
        sources = [parts[first : first + width] for first in range(0, len(parts), width)]
        self.threads = threads
        self.host: native.Host | Exception
        try:
            self.host = build(list(zip(names, sources, strict=True)))
        except Exception as error:
            self.host = error

    def serve(self, message: bytes) -> bytes | Exception:
        """Answer one round."""
        if isinstance(self.host, Exception):
            return self.host
        try:
            return self.host.serve(message, self.threads)
        except Exception as error:
            return error


class Cluster:
    """The Dask side of the solver's `Cluster` seam.

    A block's source is a tuple of futures, delayed objects and plain values. The block is built
    on the worker that holds the first future, so the data stays there.
    """

    def __init__(
        self, workers: Workers, names: list[str], sources: Sequence[Sequence[Any]], build: Build
    ) -> None:
        self.names, self._workers, self._client, self._build = names, workers, workers.client, build
        self._sources = workers.compute(sources)
        #: By each worker's address, the future that keeps its actor alive, and the actor.
        self._actors: dict[str, tuple[Any, Any]] = {}
        self._longest_round = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._actors, self._sources = {}, []

    def place(self) -> list[list[int]]:
        """Build every block from its source, and return the blocks of each worker."""
        while True:
            self._actors = {}
            threads = self._await_sources()
            placement = self._assign(threads)
            created = [self._start(w, blocks, threads[w]) for w, blocks in placement.items()]
            if any(future is None for future in created):
                continue
            with self._client.as_current():
                actors = self._workers.results(list(placement), created, self._await_sources)
            if actors is not None:
                self._actors = dict(zip(placement, zip(created, actors, strict=True), strict=True))
                return list(placement.values())

    def call(self, messages: list[bytes]) -> list[bytes] | None:
        """Return each worker's reply to its message, or `None` if one was lost."""
        started = time.monotonic()
        calls: dict[str, Any] = {}
        # A worker that keeps to the time limit still needs the time of a round to answer.
        latest = max(self._workers.deadline, started) + max(GRACE, self._longest_round)

        def check() -> None:
            if time.monotonic() > latest:
                for worker in (worker for worker, call in calls.items() if not call.done()):
                    self._workers.give_up(f"the Dask worker {worker}")

        try:
            for (worker, (_, actor)), message in zip(self._actors.items(), messages, strict=True):
                calls[worker] = actor.serve(message)
            replies = self._workers.results(list(calls), list(calls.values()), check)
        except Overdue:
            raise
        except Exception:
            # The scheduler may not know yet, and would place the blocks on the same worker.
            time.sleep(POLL)
            return None
        if replies is None:
            return None
        self._longest_round = max(self._longest_round, time.monotonic() - started)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _await_sources(self) -> dict[str, int]:
        return self._workers.wait(self.names, self._sources)

    def _assign(self, threads: dict[str, int]) -> dict[str, list[int]]:
        """Give each block to the least loaded of the workers that hold its data."""
        data = [next(filter(self._workers.is_future, source), None) for source in self._sources]
        holders = self._client.who_has([future for future in data if future is not None])
        placement: dict[str, list[int]] = {worker: [] for worker in sorted(threads)}
        for block, future in enumerate(data):
            holding = () if future is None else holders.get(future.key, ())
            able = [worker for worker in placement if worker in holding] or list(placement)
            placement[min(able, key=lambda w: len(placement[w]) / threads[w])].append(block)
        return {worker: blocks for worker, blocks in placement.items() if blocks}

    def _start(self, worker: str, blocks: list[int], threads: int) -> Any:
        """Return the future of the worker's actor, or `None` if the worker was lost."""
        parts = [part for block in blocks for part in self._sources[block]]
        is_future = self._workers.is_future
        plain = [at for at, part in enumerate(parts) if not (part is None or is_future(part))]
        if plain:
            # Wrapped, so that Dask neither looks inside lists nor puts data in the task graph.
            values = [_Plain(parts[at]) for at in plain]
            sending = self._client.scatter(values, workers=[worker], hash=False, asynchronous=True)
            sent = self._workers.results(
                [worker], [self._workers.in_background(sending)], self._workers.check_heartbeats
            )
            if sent is None:
                return None
            for at, future in zip(plain, sent[0], strict=True):
                parts[at] = future
        names = [self.names[block] for block in blocks]
        options = {"actor": True, "workers": [worker], "pure": False}
        return self._client.submit(Actor, self._build, names, threads, *parts, **options)


class _Plain:
    """A value that the client holds."""

    def __init__(self, value: object) -> None:
        self.value = value
