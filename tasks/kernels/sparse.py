"""Products of one strip of a partition with a panel.

`runs` is the strip's slice of the partition's runs, with the one after it. Each run keeps its
column's row of the short-side panel in registers; the long-side panel stays in cache.
"""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.vectors import Lanes, add, add_scaled, load, prefetch, store, zeros

_RUNS_AHEAD = 48


@kernel
def multiply(runs: Array, rows: Array, values: Array, x: Array, y: Array, lanes: Lanes) -> None:
    """y = strip @ x"""
    width, count = len(lanes), len(runs) - 1
    for row in range(len(y)):
        store(y, row * width, zeros(lanes))
    for run in range(count):
        if run + _RUNS_AHEAD < count:
            prefetch(x, runs[run + _RUNS_AHEAD, 0] * width, lanes)
        column = load(x, runs[run, 0] * width, lanes)
        # Unsigned counters spare numba's test for negative indices.
        for entry in range(np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])):
            at = rows[entry] * width
            store(y, at, add_scaled(load(y, at, lanes), values[entry], column))


@kernel
def add_transposed(
    runs: Array, rows: Array, values: Array, y: Array, z: Array, lanes: Lanes
) -> None:
    """z += strip.T @ y"""
    width, count = len(lanes), len(runs) - 1
    for run in range(count):
        if run + _RUNS_AHEAD < count:
            prefetch(z, runs[run + _RUNS_AHEAD, 0] * width, lanes)
        total = zeros(lanes)
        for entry in range(np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])):
            total = add_scaled(total, values[entry], load(y, rows[entry] * width, lanes))
        at = runs[run, 0] * width
        store(z, at, add(load(z, at, lanes), total))
