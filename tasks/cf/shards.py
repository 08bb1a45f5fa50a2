"""Running a function over shards of ratings, with dense arrays going out and coming back.

On threads the arrays are passed as they are. On a cluster they travel as panels in scratch.
Results come in the shards' order, so nothing depends on how many workers there are.
"""

import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from ritz.storage.models.ratings import Shard
from ritz.storage.models.sharding import ROW_COST
from ritz.storage.sources import Array
from ritz.storage.threads import drain
from ritz.tasks.execution.mapping import map_items
from ritz.tasks.execution.panels import Panel
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team

Work: TypeAlias = Callable[..., tuple[Any, ...]]

_THREAD_BYTES = 2**25
_MESSAGE_BYTES = 2**18
"""Smaller arrays travel inside Dask's messages."""

_RECEIVING = threading.Lock()


class Job(Protocol):
    """Some consecutive rows with `size` ratings, such as a shard."""

    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def size(self) -> int: ...


def map_shards(
    team: Team,
    name: str,
    work: Work,
    jobs: Sequence[Job],
    whole: Sequence[Array] = (),
    by_row: Sequence[Array] = (),
    by_job: Sequence[Sequence[Array]] = (),
) -> Iterator[tuple[Any, ...]]:
    """Yield work(site, job, *whole, *the job's rows of `by_row`, *its arrays in `by_job`).

    Take all the results before the next step.
    """
    step = _Step(work, _send_all(team, whole), _send_all(team, by_row))
    own = [_send_all(team, arrays) for arrays in by_job or [()] * len(jobs)]
    items = list(zip(jobs, own, strict=True))
    costs = [job.size + ROW_COST * (job.stop - job.start) for job in jobs]
    for result in drain(deque(map_items(team, name, step, items, costs, _THREAD_BYTES))):
        yield tuple(_received(team.site, value) for value in result)


def map_in_waves(
    team: Team, name: str, work: Work, shards: list[Shard], items: Array, *by_row: Array
) -> Iterator[tuple[Any, ...]]:
    """`map_shards` for results as large as the `items`' vectors, of which few fit in memory."""
    size = max(team.site.capacity // (4 * items.nbytes), team.site.threads)
    for first in range(0, len(shards), size):
        yield from map_shards(team, name, work, shards[first : first + size], [items], by_row)


@dataclass
class _Step:
    work: Work
    whole: list[Any]
    by_row: list[Any]

    def __call__(self, site: Site, item: tuple[Job, list[Any]]) -> tuple[Any, ...]:
        job, own = item
        with _RECEIVING:  # A process's threads share one copy.
            self.whole = [_received(site, value) for value in self.whole]
        rows = [_received(site, value, job) for value in self.by_row]
        results = self.work(site, job, *self.whole, *rows, *(_received(site, one) for one in own))
        return tuple(_sent(site, one, _unlisted_panel) if site.shares else one for one in results)


def _send_all(team: Team, arrays: Sequence[Array]) -> list[Any]:
    return [_sent(team.site, one, team.panel) if team.workers else one for one in arrays]


def _unlisted_panel(*shape: Any) -> Panel:
    """The team has no handle on it, so the worker's next step deletes it."""
    return Panel(uuid.uuid4().hex, *shape)


def _sent(site: Site, value: Any, new_panel: Callable[..., Panel]) -> Any:
    """A large array becomes a panel. One with no columns stands for a flat array."""
    if not isinstance(value, np.ndarray) or value.nbytes < _MESSAGE_BYTES:
        return value
    width = value.size // len(value)
    panel = new_panel(len(value), width, width * (value.ndim > 1), value.dtype)
    panel.pieces = [site.write(panel, 0, np.ascontiguousarray(value))]
    return panel


def _received(site: Site, value: Any, job: Job | None = None) -> Any:
    if isinstance(value, Panel):
        array = site.read(value, *((job.start, job.stop) if job else (0, value.rows)))
        return array if value.columns else array[:, 0]
    if job:
        value = value[job.start : job.stop]
    # What Dask delivers may be read-only, and numba would compile once more for that.
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value
