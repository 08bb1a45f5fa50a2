"""The one way that work is split up and run, on threads or on a cluster.

A step is one task for each process, and each task is a small Dask graph over that process's
threads. Shares are fixed ranges and results come back in order, so sums repeat to the bit.
"""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import accumulate, count
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, Span
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.threads import local_threads, single_threaded_blas

if TYPE_CHECKING:
    from ritz.tasks.execution.workers import Workers

Result = TypeVar("Result")
Job: TypeAlias = Callable[[Site], Result]

_lent: ContextVar[Any] = ContextVar("client", default=None)


class Team:
    def __init__(self, site: Site, workers: "Workers | None") -> None:
        self.site, self.workers = site, workers
        self.pinned: frozenset[str] = frozenset()
        """Panels whose files outlast their handles, for a checkpoint."""
        self.live: set[str] = set()
        self._run, self._numbers = uuid.uuid4().hex[:8], count()

    def panel(self, rows: int, width: int, columns: int, dtype: np.dtype[Any]) -> Panel:
        """A handle on a panel that is about to be written."""
        name = f"{self._run}-{next(self._numbers)}"
        self.live.add(name)
        return Panel(name, rows, width, columns, dtype, registry=self.live)

    def here(self) -> Site:
        """The driver's own site, rid of the panels that are no longer needed."""
        self.site.forget(self.live, self.pinned)
        return self.site

    def run(
        self,
        name: str,
        items: int | Array,
        job_for: Callable[[int, int], Job[Result]],
        remote: bool,
    ) -> list[Result]:
        """Split `items`, a count or their weights, over the workers, or do them all here."""
        site = self.here()
        if not (remote and self.workers):
            return [job_for(0, items if isinstance(items, int) else len(items))(site)]
        members = self.workers.members()
        shares = zip(members, split(items, list(members.values())), strict=True)
        jobs = {address: job_for(*span) for address, span in shares if span[0] < span[1]}
        return self.workers.run(name, jobs, set(self.live), self.pinned)

    def share(self, panels: list[Panel]) -> None:
        """Put the panels that only the driver holds in scratch."""
        for panel in panels:
            self.site.file(panel.name)

    def end_phase(self) -> None:
        self.here().end_phase()
        if self.workers:
            self.workers.phase += 1


def split(items: int | Array, strengths: list[int]) -> list[Span]:
    """Consecutive ranges of items, with weights in proportion to `strengths`. Some may be empty."""
    marks = [0, *accumulate(strengths)]
    if isinstance(items, int):
        edges = [items * mark // marks[-1] for mark in marks]
    else:
        middles = items.cumsum() - items / 2
        edges = middles.searchsorted(np.array(marks) * (items.sum() / marks[-1])).tolist()
    return list(zip(edges, edges[1:], strict=False))


def lanes(items: int | Array, threads: int, offset: int = 0) -> list[Span]:
    """The non-empty shares of equally strong threads."""
    if threads <= 1:
        return [(offset, offset + (items if isinstance(items, int) else len(items)))]
    spans = split(items, [1] * threads)
    return [(offset + start, offset + stop) for start, stop in spans if start < stop]


def in_lanes(
    name: str, work: Callable[[int, int], Result], items: int | Array, most: int
) -> list[Result]:
    """Share work that keeps nothing, such as a query, over at `most` so many local threads."""
    threads = local_threads() if most > 1 else 1
    spans = lanes(items, min(threads, most))
    with single_threaded_blas() if len(spans) > 1 else nullcontext():
        return Site(Scratch(None), 0, threads, shares=False).parallel(name, work, spans)


@contextmanager
def lending(client: Any) -> Iterator[None]:
    """Give a task that has left its worker's thread pool a client to send work through."""
    token = _lent.set(client)
    try:
        yield
    finally:
        _lent.reset(token)


def active_client() -> Any:
    """The `distributed.Client` that Dask would use now, if any. A task has only one it is lent."""
    if lent := _lent.get():
        return lent
    distributed = sys.modules.get("distributed")
    if distributed is None or hasattr(distributed.worker.thread_state, "key"):
        return None
    import dask.base

    try:
        client = getattr(dask.base.get_scheduler(), "__self__", None)
    except RuntimeError:  # Clients that were closed out of order leave their setting behind.
        return None
    return client if isinstance(client, distributed.Client) else None
