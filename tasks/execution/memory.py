"""Memory budgets: reading them, finding the default, and what is left after the libraries."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from ritz.storage.display import format_bytes
from ritz.storage.errors import InputError, MemoryBudgetError

LIBRARY_BYTES = 420 * 10**6
"""Python, the libraries, numba's compiler, spare buffers and what malloc holds back."""

SMALLEST_BUDGET = 800 * 10**6
_DEFAULT_SHARE = 0.75

SAFE_SHARE = 0.6
"""Of a Dask worker's memory limit. Above it, Dask starts to spill and then pauses the worker."""


def parse_budget(memory: int | float | str | None) -> int | None:
    if memory is None:
        return None
    import dask.utils

    try:
        budget = dask.utils.parse_bytes(memory)
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InputError(f"memory={memory!r} is not a size; write it like 2GB or 1500MB") from None
    if budget < SMALLEST_BUDGET:
        raise MemoryBudgetError(
            f"a memory budget of {format_bytes(budget)} is too small: ritz and its libraries need "
            f"{format_bytes(SMALLEST_BUDGET)}; raise `memory`, for instance to 1GB"
        )
    return budget


def default_budget(free: int | None = None) -> int:
    """Most of the memory that is free now. The libraries are loaded, so they come on top."""
    free = available_memory() if free is None else free
    return max(int(_DEFAULT_SHARE * free) + LIBRARY_BYTES // 2, SMALLEST_BUDGET)


def capacity_within(budget: int) -> int:
    return budget - LIBRARY_BYTES


def available_memory() -> int:
    """Bytes that this process could still take, within its container or batch job."""
    return min([psutil.virtual_memory().available, *cgroup_headroom(_own_cgroups())])


def cgroup_headroom(groups: tuple[Path, ...]) -> Iterator[int]:
    for group in groups:
        with suppress(OSError, ValueError, KeyError):  # A group without a limit says "max".
            second = (group / "memory.max").exists()
            limit = (group / ("memory.max" if second else "memory.limit_in_bytes")).read_text()
            stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            # The page cache counts against the limit too, but gives way.
            used = ("anon", "shmem") if second else ("total_rss", "total_shmem")
            yield int(limit) - sum(int(stat.get(name, 0)) for name in used)


def limited_cgroups(membership: str, mount: Path) -> tuple[Path, ...]:
    """The groups with a memory limit, from the text of /proc/self/cgroup. Parents' limits bind."""
    groups = []
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, own = mount / controllers, Path(path.lstrip("/"))
        for group in (root / part for part in (own, *own.parents)):
            for name in ("memory.max", "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    if int((group / name).read_text()) < 2**60:
                        groups.append(group)
    return tuple(groups)


@cache
def _own_cgroups() -> tuple[Path, ...]:
    if not os.path.exists("/proc/self/cgroup"):
        return ()
    return limited_cgroups(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))


def return_freed_memory() -> None:
    """Have glibc hand freed blocks back, so that the next phase can use the whole budget."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries do so by themselves.
            ctypes.CDLL(None).malloc_trim(0)
