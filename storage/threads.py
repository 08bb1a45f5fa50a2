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
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    weight: Callable[[Item], int] = lambda _: 1,
) -> Iterator[Result]:
    """Like `map`, but `threads` further results are being made while the caller uses one.

    weight: how many ordinary items a large one counts as.
    """
    rest = iter(items)
    first = deque(islice(rest, 2))
    if len(first) < 2:  # Starting a thread can cost more than a small input does.
        yield from map(function, first)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[tuple[Future[Result], int]] = deque()
        for item in chain(drain(first), rest):
            pending.append((pool.submit(function, item), weight(item)))
            del item
            while sum(count for _, count in pending) > threads:
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()


def drain(queue: deque[Item]) -> Iterator[Item]:
    """Yield a queue's items, letting go of each."""
    while queue:
        yield queue.popleft()
