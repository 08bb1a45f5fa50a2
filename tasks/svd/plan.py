"""Choosing block width, threads and placement from the matrix's size and the memory budget."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ritz.storage.display import format_bytes
from ritz.storage.errors import MemoryBudgetError
from ritz.tasks.execution.memory import LIBRARY_BYTES, SAFE_SHARE
from ritz.tasks.svd.lanczos import basis_limit
from ritz.tasks.svd.operator import sweep_bytes
from ritz.tasks.svd.space import TILE_BYTES

WIDTHS = (8, 16, 32)

_DRIVER_BASIS_BYTES = 2**30
_DRIVER_WORKERS = 8
"""Past either, the driver alone would take longer over the basis than the workers over a pass."""


@dataclass(frozen=True)
class Size:
    """What a plan depends on, for the matrix as the solver sees it: its short side is `columns`."""

    columns: int
    matrix_bytes: int
    """What the matrix would take in the sites' caches; 0 if it is in memory already."""
    partition_bytes: int


@dataclass(frozen=True)
class Machines:
    capacity: int
    """Bytes for data in each process that multiplies."""
    threads: int
    driver_capacity: int
    workers: int = 0


@dataclass(frozen=True)
class Plan:
    width: int
    basis_limit: int
    threads: int
    """How many of a process's threads take part in a pass."""
    final_threads: int
    group: int
    """How many panels the final, float64 passes take at once."""
    sharded: bool
    streamed: bool
    most_panels: int
    """How many panels fit in one pass, in either precision."""


def make_plan(
    size: Size, k: int, dtype: np.dtype[Any], machines: Machines, fixed_width: int | None = None
) -> Plan:
    """Raise `MemoryBudgetError` if no plan fits, not even with all but one panel on disk.

    `fixed_width` is a checkpoint's. It is kept if it fits.
    """
    processes = max(machines.workers, 1)
    working, projected = partial(_working_bytes, size), partial(_projected_bytes, size, k)

    def room(width: int) -> int:
        if machines.workers:
            return machines.capacity if projected(width) <= machines.driver_capacity else 0
        return machines.capacity - projected(width)

    def threads_for(width: int, itemsize: int) -> int:
        counts = range(machines.threads, 0, -1)
        return next((n for n in counts if working(width, itemsize, 1, n) <= room(width)), 0)

    def basis_bytes(width: int) -> int:
        return (
            size.columns
            * dtype.itemsize
            * min(basis_limit(k, width, size.columns) * 3 // 2, 2 * size.columns)
        )

    def sharded(width: int) -> bool:
        fits = basis_bytes(width) <= min(_DRIVER_BASIS_BYTES, machines.driver_capacity // 2)
        return machines.workers > _DRIVER_WORKERS or (machines.workers > 0 and not fits)

    if not threads_for(WIDTHS[0], 8):
        needed = least_budget(size, k)
        remedy = "raise `memory`" + " or lower k" * (projected(WIDTHS[0]) > needed / 4)
        if machines.workers:
            remedy += (
                f". A worker gives ritz at most {SAFE_SHARE:.0%} of its own `memory_limit`, so "
                f"that must be {format_bytes(needed * 1.01 / SAFE_SHARE)} or more"
            )
        raise MemoryBudgetError(
            f"k={k} with a short side of {size.columns:,} needs {format_bytes(needed * 1.01)} of "
            f"memory{' in each process' * bool(machines.workers)}, and the budget is "
            f"{format_bytes(machines.capacity + LIBRARY_BYTES)}; {remedy}"
        )

    width = 8 if k <= 24 else 16
    on_sites = basis_bytes(width) * (sharded(width) or not machines.workers)
    spare = (room(width) - working(width, dtype.itemsize, 1, machines.threads)) * processes
    streamed = size.matrix_bytes > 2 * max(spare - on_sites, 0)
    # A wider block takes more arithmetic but fewer passes, which pays once a pass costs reading.
    width = min(2 * width if streamed else width, WIDTHS[-1])
    while width > WIDTHS[0] and threads_for(width, 8) < min(machines.threads, 2):
        width //= 2
    if fixed_width and threads_for(fixed_width, 8):
        width = fixed_width

    final_threads, panels = threads_for(width, 8), -(-k // width)
    # Cached partitions cost nothing to read again, but passes cost round trips and panels memory.
    fitting = (
        n
        for n in range(2 * panels + 2, 0, -1)
        if working(width, 8, n, final_threads) <= room(width) // 2
    )
    most_panels = next(fitting, 1)
    together = streamed or machines.workers or size.columns * k < 2**20
    return Plan(
        width,
        basis_limit(k, width, size.columns),
        threads_for(width, dtype.itemsize),
        final_threads,
        min(most_panels, panels) if together else 1,
        sharded(width),
        streamed,
        most_panels,
    )


def least_budget(size: Size, k: int) -> int:
    """For the narrowest block on one thread, with all other panels on disk."""
    narrowest = _working_bytes(size, WIDTHS[0], 8, 1, 1) + _projected_bytes(size, k, WIDTHS[0])
    return narrowest + LIBRARY_BYTES


def _working_bytes(size: Size, width: int, itemsize: int, panels: int, threads: int) -> int:
    sweep = sweep_bytes(size.columns, width * itemsize, panels, threads, size.partition_bytes)
    return max(sweep, threads * TILE_BYTES)


def _projected_bytes(size: Size, k: int, width: int) -> int:
    """The projected matrix, its eigenvectors and LAPACK's workspace."""
    return 5 * 8 * min(basis_limit(k, width, size.columns) + 4 * width, size.columns) ** 2
