"""How many threads ritz runs, and keeping BLAS from running as many again."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import dask.config
import dask.system
import threadpoolctl

_guard = threading.Lock()
_users = 0
_limit: Any = None


def local_threads() -> int:
    """Dask's own setting for its threaded scheduler, which heeds container limits."""
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """After each small product, idle BLAS threads would spin on the cores that the kernels need.

    The limit is the whole process's, so the last of several concurrent runs lifts it.
    """
    global _users, _limit
    with _guard:
        _limit = _limit if _users else _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _guard:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()


@cache
def _controller() -> Any:
    return threadpoolctl.ThreadpoolController()
