"""Sharing one memory budget among the stages that run at the same time."""

import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from ritz.storage.display import format_bytes
from ritz.storage.errors import MemoryBudgetError
from ritz.storage.progress import abandoned
from ritz.tasks.execution.memory import (
    LIBRARY_BYTES,
    SMALLEST_BUDGET,
    capacity_within,
    default_budget,
)
from ritz.tasks.execution.team import active_client, lending
from ritz.tasks.execution.threads import local_threads

_LEAST = capacity_within(SMALLEST_BUDGET)
_semaphores: dict[str, threading.Semaphore] = {}


@dataclass(frozen=True)
class Shares:
    name: str
    capacity: int
    """Bytes for data that all the running stages have together, in each process."""
    slots: int
    on_workers: bool

    @classmethod
    def of(cls, memory: int | None, width: int, on_workers: bool) -> "Shares":
        """`width` stages could run at once. On a worker, each needs room to drive and to work."""
        cores = local_threads()
        if client := active_client():
            from ritz.tasks.execution.workers import Workers

            workers = Workers(client, memory)
            memory, cores = workers.budget, workers.count * workers.threads
        capacity = capacity_within(memory or default_budget()) // (1 + on_workers)
        if capacity < _LEAST and on_workers:
            raise MemoryBudgetError(
                f"a stage that runs on a worker needs {format_bytes(2 * _LEAST + LIBRARY_BYTES)} "
                "there; raise `memory`, or call the workflow's `run`, which drives it from here"
            )
        # Two stages keep one core busy while either waits; more only split the memory.
        slots = max(min(width, capacity // _LEAST, max(cores, 2)), 1)
        return cls(uuid.uuid4().hex, max(capacity, _LEAST), slots, on_workers)

    def budget(self, slots: int) -> int:
        return LIBRARY_BYTES + self.capacity * slots // self.slots

    @contextmanager
    def holding(self, slots: int) -> Iterator[int]:
        """Wait for some of the slots, and yield the budget that they amount to."""
        with ExitStack() as held:
            with self._semaphore("queue", 1):  # Two stages that each want all must not split them.
                for _ in range(slots):
                    held.enter_context(self._semaphore("slots", self.slots))
            yield self.budget(slots)

    def _semaphore(self, purpose: str, count: int) -> Any:
        name = f"ritz-{purpose}-{self.name}"
        if self.on_workers:
            import distributed

            return distributed.Semaphore(count, name)
        return _semaphores.setdefault(name, threading.Semaphore(count))


@contextmanager
def driving() -> Iterator[bool]:
    """Let a graph node send work to its own cluster. Yield whether it is on a worker.

    It leaves the worker's thread pool, so a single thread can still do the work that it waits for.
    """
    distributed = sys.modules.get("distributed")
    if distributed is None or not hasattr(distributed.worker.thread_state, "key"):
        yield False
        return
    task = distributed.get_worker().state.tasks[distributed.worker.thread_state.key]
    token = abandoned.set(lambda: task.state == "cancelled")
    try:
        with distributed.worker_client() as client, lending(client):
            yield True
    finally:
        abandoned.reset(token)
