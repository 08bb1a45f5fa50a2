"""Large arrays that start on a cache line and leave the process when they are dropped.

malloc keeps freed blocks of this size resident in each thread's arena, which no budget survives.
"""

import math
import mmap
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from ritz.storage.sources import Array

SPARE_BYTES = 2**25
"""At most this much is kept for reuse, which spares the kernel clearing fresh pages."""

_SMALL = 2**18
_LINE = 64
_HUGE_PAGE = 2**21

# Finalizers can run inside any call, so these use a deque's atomic steps and no lock.
_spare: deque[tuple[mmap.mmap, int]] = deque()


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialized C-ordered array."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALL:
        raw = np.empty(size + _LINE, np.uint8)
        return np.ndarray(shape, dtype, raw, -address_of(raw) % _LINE)
    region = _reuse(size) or _map(size)
    raw = np.frombuffer(region, np.uint8)
    weakref.finalize(raw, _keep, region, size).atexit = False
    return np.ndarray(shape, dtype, raw, -address_of(raw) % _HUGE_PAGE)


def address_of(array: Array) -> int:
    return array.ctypes.data


def release_spares() -> None:
    _spare.clear()


def _map(size: int) -> mmap.mmap:
    if not hasattr(mmap, "MAP_PRIVATE"):
        return mmap.mmap(-1, size + _HUGE_PAGE)
    region = mmap.mmap(-1, size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)  # Or forks would share it.
    # Kernels jump around panels, and huge pages save them most address translations.
    skip = -address_of(np.frombuffer(region, np.uint8)) % _HUGE_PAGE
    with suppress(OSError, AttributeError):  # A system without them.
        region.madvise(mmap.MADV_HUGEPAGE, skip, size)
    return region


def _reuse(size: int) -> mmap.mmap | None:
    for spare in _spare.copy():
        if spare[1] == size:
            with suppress(ValueError, RuntimeError, IndexError):  # Another thread was first.
                _spare.remove(spare)
                return spare[0]
    return None


def _keep(region: mmap.mmap, size: int) -> None:
    _spare.append((region, size))
    with suppress(IndexError):
        while sum(size for _, size in _spare.copy()) > SPARE_BYTES:
            _spare.popleft()
