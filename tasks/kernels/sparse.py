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
        # Two sums, since one would wait for itself in a long run.
        total, other = zeros(lanes), zeros(lanes)
        entry, end = np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])
        while entry + np.uint64(1) < end:
            twin = entry + np.uint64(1)
            total = add_scaled(total, values[entry], load(y, rows[entry] * width, lanes))
            other = add_scaled(other, values[twin], load(y, rows[twin] * width, lanes))
            entry += np.uint64(2)
        if entry < end:
            total = add_scaled(total, values[entry], load(y, rows[entry] * width, lanes))
        at = runs[run, 0] * width
        store(z, at, add(load(z, at, lanes), add(total, other)))


@kernel
def sum_of_squares(values: Array) -> float:
    first = second = third = fourth = 0.0  # One sum would wait for itself.
    whole = len(values) // 4 * 4
    for entry in range(np.uint64(0), np.uint64(whole), np.uint64(4)):
        first += np.float64(values[entry]) ** 2
        second += np.float64(values[entry + np.uint64(1)]) ** 2
        third += np.float64(values[entry + np.uint64(2)]) ** 2
        fourth += np.float64(values[entry + np.uint64(3)]) ** 2
    for rest in range(whole, len(values)):
        first += np.float64(values[rest]) ** 2
    return first + second + third + fourth


@kernel
def add_moments(runs: Array, values: Array, factor: float, moments: Array, lanes: Lanes) -> None:
    """Add `factor`·`values` to each column's (origin, count, sum, sum of squares).

    The sums are of distances from the origin, the column's first value, so no mean can swamp them.
    """
    for run in range(len(runs) - 1):
        if run + _RUNS_AHEAD < len(runs):
            prefetch(moments, runs[run + _RUNS_AHEAD, 0] * 4, lanes)
        column = runs[run, 0]
        first, last = np.uint64(runs[run, 1]), np.uint64(runs[run + 1, 1])
        if first == last:
            continue
        origin = moments[column, 0] if moments[column, 1] else values[first] * factor
        total = squares = 0.0
        for entry in range(first, last):
            distance = values[entry] * factor - origin
            total += distance
            squares += distance * distance
        moments[column, 0] = origin
        moments[column, 1] += last - first
        moments[column, 2] += total
        moments[column, 3] += squares
