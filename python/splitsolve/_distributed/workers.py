"""Waiting for the workers of a Dask cluster, which may be absent, lost or frozen."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from .._extras import needs
from .._native import distributed as native

#: Seconds of silence after which the scheduler is asked whether the workers still live.
POLL = 0.25
#: Seconds to wait for a cluster with no workers to get one.
PATIENCE = 60.0
#: Seconds that a worker gets to answer once the time limit has passed: four heartbeats.
GRACE = 2.0
#: Seconds more for each worker, since Dask spaces out the heartbeats of a large cluster.
GRACE_PER_WORKER = 0.05


class Overdue(TimeoutError):
    """The time limit passed, and a worker was not waited for."""


class Workers:
    """A client's workers, and the time for which they are waited for."""

    def __init__(self, client: Any, time_limit: Any) -> None:
        with needs("dask"):
            import distributed
        if not isinstance(client, distributed.Client):
            raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
        self.client, self._dask = client, distributed
        self.deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        self._overdue: str | None = None
        #: The scheduler's time of each worker's last heartbeat, and ours of first seeing that.
        self._heard: dict[str, tuple[float, float]] = {}
        self._demand = None

    def is_future(self, part: object) -> bool:
        """Whether `part` is held by the cluster."""
        return isinstance(part, self._dask.Future)

    def compute(self, groups: Sequence[Sequence[Any]]) -> list[list[Any]]:
        """Replace the delayed objects in `groups` by futures, of one evaluation of their graph."""
        from dask.delayed import Delayed

        lazy = [part for group in groups for part in group if isinstance(part, Delayed)]
        futures = iter(self.client.compute(lazy) if lazy else ())
        return [[next(futures) if isinstance(p, Delayed) else p for p in group] for group in groups]

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        """Call `function` beside its arguments: on the cluster if it holds any, or else here."""
        if any(map(self.is_future, parts)):
            return self.client.submit(function, *parts, pure=False)
        return function(*parts)

    def gather(self, names: Sequence[str], parts: Sequence[Any]) -> list[Any]:
        """Bring one part of each named shard into this process."""
        futures = list(filter(self.is_future, parts))
        if not futures:
            return list(parts)
        while True:
            self.wait(names, [[part] for part in parts])
            fetch = self.in_background(self.client.gather(futures, asynchronous=True))
            if found := self.results([], [fetch], self.check_heartbeats):
                values = iter(found[0])
                return [next(values) if self.is_future(part) else part for part in parts]

    def in_background(self, coroutine: Any) -> Future[Any]:
        """Start a call of the client's that has no timeout of its own."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)

    def wait(self, names: Sequence[str], each: Sequence[Iterable[Any]]) -> dict[str, int]:
        """Wait until each named shard's futures are in memory. Returns each worker's threads."""
        deserted = time.monotonic()
        while True:
            self.check_heartbeats()
            threads: dict[str, int] = self.client.nthreads()
            if threads:
                deserted = time.monotonic()
            else:
                self._ask_for_a_worker(deserted)
            pending = []
            for name, parts in zip(names, each, strict=True):
                for future in filter(self.is_future, parts):
                    if future.status == "error":
                        raise native.in_shard(name, future.exception())
                    if future.status == "cancelled":
                        raise RuntimeError(f"{name}: its data was lost and cannot be recomputed")
                    if future.status != "finished":
                        pending.append(future)
            if threads and not pending:
                return threads
            try:
                self._dask.wait(pending, timeout=POLL) if pending else time.sleep(POLL)
            except (TimeoutError, self._dask.CancelledError):
                continue

    def results(
        self, workers: Sequence[str], futures: Sequence[Any], check: Callable[[], object]
    ) -> list[Any] | None:
        """Wait for `futures`, with a `check` now and then. `None` if one of `workers` is lost."""
        results = []
        for future in futures:
            while True:
                try:
                    results.append(future.result(timeout=POLL))
                    break
                except self._dask.CancelledError:
                    return None
                except TimeoutError:
                    pass
                check()
                if not self.client.nthreads().keys() >= set(workers):
                    return None
        return results

    def give_up(self, awaited: str) -> None:
        """Raise `Overdue`, now and in every later wait."""
        self._overdue = self._overdue or f"the time limit passed while waiting for {awaited}"
        raise Overdue(self._overdue)

    def check_heartbeats(self) -> None:
        """Past the time limit, give up on a silent worker. One that is only busy is waited for."""
        if self._overdue is not None:
            raise Overdue(self._overdue)
        if (now := time.monotonic()) < self.deadline:
            return
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        for address, facts in workers.items():
            beat, since = self._heard.get(address, (None, now))
            if beat != facts["last_seen"]:
                self._heard[address] = facts["last_seen"], now
            elif now - since > GRACE + GRACE_PER_WORKER * len(workers):
                self.give_up(f"the Dask worker {address}")

    def _ask_for_a_worker(self, deserted: float) -> None:
        if time.monotonic() > max(self.deadline, deserted) + GRACE:
            self.give_up("the Dask cluster to get a worker")
        if time.monotonic() > deserted + PATIENCE:
            raise RuntimeError(f"the Dask cluster has had no workers for {PATIENCE:.0f} s")
        if self._demand is None:
            # An adaptive cluster grows only for a task that waits, and keeps one for its result.
            self._demand = self.client.submit(int, pure=False)
