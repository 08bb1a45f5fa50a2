"""Running a function over shards of ratings, with dense arrays going out and coming back.

On threads the arrays are passed as they are. On a cluster they travel as panels in scratch.
Results come in the shards' order, so nothing depends on how many workers there are.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from ritz.storage.ratings import Shard
from ritz.storage.sharding import ROW_COST
from ritz.storage.sources import Array
from ritz.tasks.panels import Panel
from ritz.tasks.site import Site
from ritz.tasks.team import Team, lanes

_THREAD_BYTES = 2**25
_MAILED_BYTES = 2**18
"""Smaller arrays travel inside Dask's messages."""


class Job(Protocol):
    """Some consecutive rows with `size` ratings, such as a shard."""

    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def size(self) -> int: ...


def each(
    team: Team,
    name: str,
    work: Callable[..., tuple[Any, ...]],
    jobs: Sequence[Job],
    whole: Sequence[Array] = (),
    own: Sequence[Array] = (),
    private: Sequence[Sequence[Array]] = (),
) -> Iterator[tuple[Any, ...]]:
    """Yield work(site, job, *whole, *the job's rows of own, *the job's private arrays).

    Take all the results before the next step.
    """
    sent = [[_post(team, array) for array in arrays] for arrays in (whole, own)]
    extras = [[_post(team, array) for array in arrays] for arrays in private or [()] * len(jobs)]
    costs = np.array([job.size + ROW_COST * (job.stop - job.start) for job in jobs])

    def job_for(first: int, last: int) -> Any:
        share = jobs[first:last], costs[first:last], extras[first:last]
        return partial(_run_share, name, work, *share, sent[0], sent[1])

    shares = team.run(name, costs, job_for, remote=True)
    results = [result for share in shares for result in share][::-1]
    del shares
    while results:
        yield tuple(_fetch(team.site, value) for value in results.pop())


def waves(team: Team, jobs: list[Shard], result_bytes: int) -> list[list[Shard]]:
    """Groups of jobs whose results, each as large as all the items' vectors, fit in memory."""
    size = max(team.site.capacity // (4 * result_bytes), team.site.threads)
    return [jobs[first : first + size] for first in range(0, len(jobs), size)]


def _post(team: Team, array: Array) -> Array | Panel:
    if not team.workers or array.nbytes < _MAILED_BYTES:
        return array
    width = array.size // len(array)
    panel = team.panel(len(array), width, width * (array.ndim > 1), array.dtype)
    panel.pieces = [team.site.write(panel, 0, np.ascontiguousarray(array))]
    return panel


def _reply(site: Site, value: Any) -> Any:
    """The team has no handle on this panel, so the worker's next step deletes it."""
    if not (site.shares and isinstance(value, np.ndarray)) or value.nbytes < _MAILED_BYTES:
        return value
    width = value.size // len(value)
    panel = Panel(uuid.uuid4().hex, len(value), width, width * (value.ndim > 1), value.dtype)
    panel.pieces = [site.write(panel, 0, np.ascontiguousarray(value))]
    return panel


def _fetch(site: Site, value: Any, job: Job | None = None) -> Any:
    """A panel with no columns stands for a flat array."""
    if isinstance(value, Panel):
        array = site.read(value, *((job.start, job.stop) if job else (0, value.rows)))
        return array if value.columns else array[:, 0]
    if job:
        value = value[job.start : job.stop]
    # What Dask delivers may be read-only, and numba would compile once more for that.
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def _run_share(
    name: str,
    work: Callable[..., tuple[Any, ...]],
    jobs: Sequence[Job],
    costs: Array,
    extras: list[list[Any]],
    whole: list[Any],
    own: list[Any],
    site: Site,
) -> list[tuple[Any, ...]]:
    shared = [_fetch(site, value) for value in whole]

    def run(at: int) -> tuple[Any, ...]:
        site.stop_if_asked()
        rows = [_fetch(site, value, jobs[at]) for value in own]
        results = work(site, jobs[at], *shared, *rows, *(_fetch(site, x) for x in extras[at]))
        return tuple(_reply(site, value) for value in results)

    spans = lanes(costs, site.threads_within(_THREAD_BYTES))
    done = site.parallel(name, lambda first, last: [*map(run, range(first, last))], spans)
    return [result for lane in done for result in lane]
