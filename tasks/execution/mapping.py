"""Sharing a list of independent items over a team's processes and their threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team, lanes

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_items(
    team: Team,
    name: str,
    work: Callable[[Site, Item], Result],
    items: Sequence[Item],
    weights: Sequence[int],
    thread_bytes: int,
    remote: bool = True,
) -> list[Result]:
    """The results of `work` on each item, in order. See `map_shares`."""
    shares = map_shares(team, name, partial(_each, work), items, weights, thread_bytes, remote)
    return [result for share in shares for result in share]


def map_shares(
    team: Team,
    name: str,
    work: Callable[[Site, Sequence[Item]], Result],
    items: Sequence[Item],
    weights: Sequence[int],
    thread_bytes: int,
    remote: bool = True,
) -> list[Result]:
    """The results of `work` on each thread's consecutive share of `items`, in order.

    weights: how long the items take, in any unit.
    thread_bytes: the working memory of `work`.
    remote: whether workers may do it.
    """
    sizes = np.array(weights) + 1

    def job_for(first: int, last: int) -> Any:
        return partial(_run_share, name, work, items[first:last], sizes[first:last], thread_bytes)

    return [result for results in team.run(name, sizes, job_for, remote) for result in results]


def _run_share(
    name: str, work: Any, items: Sequence[Any], sizes: Array, thread_bytes: int, site: Site
) -> list[Any]:
    spans = lanes(sizes, site.threads_within(thread_bytes))
    site.reserve(len(spans) * thread_bytes)
    return site.parallel(name, lambda first, last: work(site, items[first:last]), spans)


def _each(work: Any, site: Site, items: Sequence[Any]) -> list[Any]:
    results = []
    for item in items:
        site.stop_if_asked()
        results.append(work(site, item))
    return results
