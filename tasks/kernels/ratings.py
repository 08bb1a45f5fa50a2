"""Products of rows of ratings with dense vectors, whose width is a multiple of that of `lanes`."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import add_product, lane_sum
from ritz.tasks.kernels.vectors import Lanes, add_scaled, load, store, zeros


@kernel
def estimate(starts: Array, columns: Array, own: Array, other: Array, lanes: Lanes) -> Array:
    """own[row] · other[column], for each rating."""
    width, estimates = other.shape[1], np.empty(len(columns), np.float32)
    for row in range(len(starts) - 1):
        for first in range(0, width, len(lanes)):
            vector = load(own, row * width + first, lanes)
            # Unsigned counters spare numba's test for negative indices.
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                met = load(other, columns[at] * width + first, lanes)
                term = lane_sum(add_product(zeros(lanes), vector, met))
                estimates[at] = estimates[at] + term if first else term
    return estimates


@kernel
def estimate_pairs(own: Array, rows: Array, other: Array, columns: Array, lanes: Lanes) -> Array:
    width, estimates = other.shape[1], np.empty(len(columns), np.float32)
    for at in range(len(columns)):
        column, total = columns[at] if columns[at] >= 0 else len(other) - 1, zeros(lanes)
        for first in range(0, width, len(lanes)):
            vector = load(own, rows[at] * width + first, lanes)
            total = add_product(total, vector, load(other, column * width + first, lanes))
        estimates[at] = lane_sum(total)
    return estimates


@kernel
def sort_by_group(users: Array, homes: Array, groups: int) -> tuple[Array, Array, Array]:
    """A counting sort. `homes` has each user's group, and row in it.

    Return where each group starts; and in that order, the places in `users` and the rows.
    """
    starts = np.zeros(groups + 2, np.int64)
    for user in users:
        starts[np.uint32(homes[user, 0] + 2)] += 1
    for group in range(groups):
        starts[group + 2] += starts[group + 1]
    places, rows = np.empty(len(users), np.int64), np.empty(len(users), np.int32)
    for place in range(len(users)):
        cursor = np.uint32(homes[users[place], 0] + 1)
        at = np.uint64(starts[cursor])
        places[at], rows[at] = place, homes[users[place], 1]
        starts[cursor] += 1
    return starts[:-1], places, rows


@kernel
def multiply(starts: Array, columns: Array, values: Array, x: Array, lanes: Lanes) -> Array:
    """rows @ x. With no `values`, each is 1."""
    width = x.shape[1]
    y = np.empty((len(starts) - 1, width), np.float32)
    for row in range(len(y)):
        for first in range(0, width, len(lanes)):
            total = zeros(lanes)
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = values[at] if len(values) else np.float32(1)
                total = add_scaled(total, value, load(x, columns[at] * width + first, lanes))
            store(y, row * width + first, total)
    return y


@kernel
def add_transposed(
    starts: Array, columns: Array, values: Array, y: Array, z: Array, lanes: Lanes
) -> None:
    """z += rows.T @ y. With no `values`, each is 1."""
    width = y.shape[1]
    for row in range(len(y)):
        for first in range(0, width, len(lanes)):
            vector = load(y, row * width + first, lanes)
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = values[at] if len(values) else np.float32(1)
                place = columns[at] * width + first
                store(z, place, add_scaled(load(z, place, lanes), value, vector))
