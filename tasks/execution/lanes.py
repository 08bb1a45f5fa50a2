"""Running a few calls at once on one process's threads, as a Dask graph."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

_callers = threading.local()


def run_lanes(
    name: str, work: Callable[[int], Result], count: int, stopping: threading.Event, brief: bool
) -> list[Result]:
    """`work(0)` to `work(count - 1)`. At the first failure, set `stopping` and wait for the rest.

    `brief` work skips Dask's scheduling, which would add a fifth to its time.
    """
    import dask.threaded

    running, failures = [threading.Lock() for _ in range(count)], []

    def lane(number: int) -> Result:
        with running[number]:
            try:
                if stopping.is_set():
                    raise CancelledError
                return work(number)
            except BaseException as failure:
                failures.append(failure)
                stopping.set()
                raise

    threads = _Threads(count)
    try:
        if brief:
            return list(threads.map(lane, range(count)))
        graph = {(name, number): (lane, number) for number in range(count)}
        return list(dask.threaded.get(graph, list(graph), pool=threads))
    except BaseException as failure:
        # Dask leaves the other threads running, and they would write to what is cleaned up.
        stopping.set()
        for lock in running:
            with lock:
                pass
        if not (failures and isinstance(failure, CancelledError)):
            raise
    raise failures[0]  # The cause, rather than the stop that it led to.


class _Threads(Executor):
    """Makes the last of `count` calls on the caller's thread.

    With a thread more than there are cores, two would often begin on the same one.
    """

    def __init__(self, count: int) -> None:
        self._max_workers = self._left = count

    def submit(self, call: Callable[..., Result], /, *given: Any, **named: Any) -> Future[Result]:
        self._left -= 1
        if self._left:
            return _pool(self._max_workers - 1).submit(call, *given, **named)
        done: Future[Result] = Future()
        done.set_result(call(*given, **named))
        return done


def _pool(threads: int) -> ThreadPoolExecutor:
    """The calling thread's pool. Dask would reuse its own after a fork, with the threads gone."""
    process, size, pool = getattr(_callers, "pool", (None, 0, None))
    if pool is None or process != os.getpid() or size < threads:
        pool = ThreadPoolExecutor(threads)
        _callers.pool = os.getpid(), threads, pool
    return pool
