"""Sharing a list of independent items over a team's processes and their threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.site import Site
from ritz.tasks.team import Team, lanes

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_shares(
    team: Team,
    name: str,
    work: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    weights: Sequence[int],
    thread_bytes: int,
) -> list[Result]:
    """The results of `work` on each thread's consecutive share of `items`, in order."""
    sizes = np.array(weights) + 1

    def job_for(first: int, last: int) -> Any:
        return partial(_run_share, name, work, items[first:last], sizes[first:last], thread_bytes)

    return [result for results in team.run(name, sizes, job_for, remote=True) for result in results]


def _run_share(
    name: str, work: Any, items: Sequence[Any], sizes: Array, thread_bytes: int, site: Site
) -> list[Any]:
    spans = lanes(sizes, site.threads_within(thread_bytes))
    return site.parallel(name, lambda first, last: work(items[first:last]), spans)
