"""Overlapping the steps of a stream."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

STREAM_THREADS = min(os.cpu_count() or 1, 4)
"""For reading, converting and writing. More would wait for the disk, and each holds a piece."""


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, but `threads` further results are being made while the caller uses one."""
    rest = iter(items)
    first = deque(islice(rest, 2))
    if len(first) < 2:  # Starting a thread can cost more than a small input does.
        yield from map(function, first)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(drain(first), rest):
            pending.append(pool.submit(function, item))
            del item
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def drain(queue: deque[Item]) -> Iterator[Item]:
    """Yield a queue's items, letting go of each."""
    while queue:
        yield queue.popleft()
