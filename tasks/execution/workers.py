"""Running a team's jobs on the workers of a dask.distributed cluster.

A job names what it reads and writes in the store and in scratch, so any worker can do it, or do
it again. What a worker's site caches only makes it faster.
"""

import socket
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import dask.base
import dask.config
import dask.utils
import distributed

from ritz.storage.errors import ClusterError
from ritz.storage.folders import Folder
from ritz.tasks.execution import events
from ritz.tasks.execution.buffers import release_spares
from ritz.tasks.execution.memory import (
    SAFE_SHARE,
    available_memory,
    capacity_within,
    default_budget,
)
from ritz.tasks.execution.site import Site

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Setup:
    run: str
    folder: Folder
    capacity: int
    needs: tuple[tuple[Folder, str], ...]
    """Files that a worker must be able to see."""


class _Seat:
    """A worker's site for one run. A future keeps it, so it goes when the driver does."""

    def __init__(self, setup: _Setup, threads: int) -> None:
        self.site = Site(setup, setup.capacity, threads, shares=True)
        self.turn, self.phase = threading.Lock(), 0

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("a cache, which is not worth moving",)

    def __del__(self) -> None:
        del self.site
        release_spares()


_seats: WeakValueDictionary[tuple[str, str], _Seat] = WeakValueDictionary()
_seating = threading.Lock()


class Workers:
    def __init__(self, client: distributed.Client, memory: int | None) -> None:
        """Wait for a worker, and settle on a budget that the smallest of them can keep."""
        self._client = client
        self._anchors: dict[str, distributed.Future[Any]] = {}
        self.phase = 0
        members = self.members()
        self.count, self.threads = len(members), max(members.values())
        try:
            rooms = list(client.run(_memory_of).values())
        except ImportError as error:
            raise ClusterError(
                f"the workers cannot import ritz ({error}); install it there"
            ) from None
        neighbours = Counter(host for host, _, _ in rooms)
        if memory is None:
            memory = min(default_budget(free // neighbours[host]) for host, free, _ in rooms)
        self.budget: int = min([memory, *(int(SAFE_SHARE * limit) for *_, limit in rooms if limit)])

    def open(self, scratch: Folder, needs: list[tuple[Folder, str]]) -> None:
        self._setup = _Setup(uuid.uuid4().hex, scratch, capacity_within(self.budget), tuple(needs))

    def close(self) -> None:
        self._anchors.clear()

    def members(self) -> dict[str, int]:
        """Each worker's address and threads. If there are none, wait for one."""
        try:
            while self._client.scheduler and not (found := self._client.nthreads()):
                wait_for_workers(self._client, 1)
        except OSError as error:
            raise _lost(error) from error
        if not self._client.scheduler:
            raise _lost("the client has no scheduler")
        return dict(sorted(found.items(), key=lambda member: member[::-1]))

    def run(
        self,
        name: str,
        jobs: dict[str, Callable[[Site], Result]],
        live: set[str],
        pinned: frozenset[str],
    ) -> list[Result]:
        """Run each job on its worker or, if that one is lost, on another."""
        if new := list(jobs.keys() - self._anchors.keys()):
            seats = self._submit("open-site", dict.fromkeys(new, partial(_take_seat, self._setup)))
            self._anchors |= zip(new, seats, strict=True)
        visit = partial(_Visit, self._setup, self.phase, live, pinned)
        futures = self._submit(name, {address: visit(job) for address, job in jobs.items()})
        try:
            while not _finished(futures):
                self.members()
            results: list[Result] = self._client.gather(futures)
        except distributed.KilledWorker as error:
            raise ClusterError(
                f"workers keep dying in the step {name}; see their logs, or lower `memory`"
            ) from error
        except distributed.client.FutureCancelledError as error:
            raise _lost(error.reason) from error
        return results

    def _submit(self, name: str, calls: dict[str, Callable[[], Any]]) -> list[Any]:
        """One graph for all workers: Dask holds back a message that closely follows another."""
        stage = events.stage.get()
        name = f"{stage.replace('-', '_')}-{name}" if stage else name
        group = f"{name}-{uuid.uuid4().hex}"
        homes = {(group, number): [address] for number, address in enumerate(calls)}
        graph = {key: (call,) for key, call in zip(homes, calls.values(), strict=True)}
        with dask.base.annotate(workers=homes.get, allow_other_workers=True):
            return list(self._client.get(graph, list(graph), sync=False))


def wait_for_workers(client: distributed.Client, count: int, timeout: Any = None) -> None:
    seconds = dask.utils.parse_timedelta(timeout or dask.config.get("ritz.worker-timeout", "5m"))
    try:
        client.wait_for_workers(count, timeout=seconds)
    except TimeoutError:
        raise ClusterError(
            f"{len(client.nthreads())} of {count} workers joined within {seconds:g} s; check that "
            "they start and can reach the scheduler, or allow a longer `timeout`"
        ) from None


def _lost(reason: object) -> ClusterError:
    return ClusterError(f"the cluster was lost ({reason}); run again")


def _finished(futures: list[Any]) -> bool:
    """Even when one fails, the others must end before their files can be cleaned up."""
    try:
        for future in futures:
            future.exception(timeout=2)
    except TimeoutError:
        return False
    return True


@dataclass(frozen=True)
class _Visit:
    """One job, with what its site needs to know first."""

    setup: _Setup
    phase: int
    live: set[str]
    pinned: frozenset[str]
    job: Callable[[Site], Any]

    def __call__(self) -> Any:
        seat = _take_seat(self.setup)
        with seat.turn:  # Two jobs at once would need twice the working memory.
            if seat.phase != self.phase:
                seat.phase = self.phase
                seat.site.end_phase()
            seat.site.forget(self.live, self.pinned)
            return self.job(seat.site)


def _take_seat(setup: _Setup) -> _Seat:
    worker = distributed.get_worker()
    with _seating:
        seat = _seats.get((setup.run, worker.address))
        if seat is None:
            for folder, name in setup.needs:
                if not folder.has(name):
                    raise ClusterError(
                        f"the worker at {worker.address} cannot see {folder}. The matrix, the "
                        "output and `scratch` must be on a file system that all workers share, "
                        "or at a URL such as s3://bucket/name"
                    )
            seat = _seats[setup.run, worker.address] = _Seat(setup, worker.state.nthreads)
    return seat


def _memory_of(dask_worker: distributed.Worker) -> tuple[str, int, int | None]:
    return socket.gethostname(), available_memory(), dask_worker.memory_manager.memory_limit
