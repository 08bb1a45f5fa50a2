"""Products of rows of ratings with users' and items' vectors, whose width is that of `lanes`."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import inner
from ritz.tasks.kernels.vectors import Lanes, add_scaled, load, store, zeros


@kernel
def estimate(starts: Array, columns: Array, own: Array, other: Array, lanes: Lanes) -> Array:
    """own[row] · other[column], for each rating."""
    width, estimates = len(lanes), np.empty(len(columns), np.float32)
    for row in range(len(starts) - 1):
        vector = load(own, row * width, lanes)
        # Unsigned counters spare numba's test for negative indices.
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            estimates[at] = inner(vector, load(other, columns[at] * width, lanes))
    return estimates


@kernel
def multiply(starts: Array, columns: Array, values: Array, x: Array, lanes: Lanes) -> Array:
    """rows @ x. With no `values`, each is 1."""
    width = len(lanes)
    y = np.empty((len(starts) - 1, width), np.float32)
    for row in range(len(y)):
        total = zeros(lanes)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = values[at] if len(values) else np.float32(1)
            total = add_scaled(total, value, load(x, columns[at] * width, lanes))
        store(y, row * width, total)
    return y


@kernel
def add_transposed(
    starts: Array, columns: Array, values: Array, y: Array, z: Array, lanes: Lanes
) -> None:
    """z += rows.T @ y. With no `values`, each is 1."""
    width = len(lanes)
    for row in range(len(y)):
        vector = load(y, row * width, lanes)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value, place = values[at] if len(values) else np.float32(1), columns[at] * width
            store(z, place, add_scaled(load(z, place, lanes), value, vector))
