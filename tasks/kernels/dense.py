"""Products of tall, narrow panels.

BLAS would need the panels joined in one array, and would stream them from memory once for each
product. Here they arrive as the addresses of their first rows, and a tile of the result is used
while it is still in cache.
"""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.vectors import (
    Lanes,
    add,
    add_scaled,
    eight_sums,
    load,
    pointer,
    store,
    zeros,
)

_TILE_ROWS = 256


@kernel
def combine(
    addresses: Array, inputs: int, weights: Array, rows: int, products: Array, lanes: Lanes
) -> None:
    """Mix panels into new ones, and add inner products with the last panel to `products`.

    `addresses` lists `inputs` panels to mix, an output for each of `weights`, and then the panels
    whose inner products with the last of all are wanted, that one included.
    `weights` is (outputs, inputs · width, width) and `products` is (panels · width, width). The
    products are summed in float64, so their error does not grow with the number of rows.
    """
    width, size = len(lanes), weights.itemsize
    outputs, tests, row_bytes = len(weights), len(products) // width, width * size
    for start in range(0, rows, _TILE_ROWS):
        height = rows - start if rows - start < _TILE_ROWS else _TILE_ROWS
        offset = start * row_bytes
        for output in range(outputs):
            out = pointer(addresses[inputs + output] + offset, lanes)
            for row in range(height):
                store(out, row * width, zeros(lanes))
            for source in range(inputs):
                # Hopping between panels defeats the processor's own prefetching.
                panel, upcoming = addresses[source] + offset, addresses[source + 1] + offset
                mix = np.int64(weights.ctypes.data) + (output * inputs + source) * width * row_bytes
                row = 0
                while row < height:
                    # Past the last group of eight rows, all eight sums are of one row.
                    across, skip = width if row + 8 <= height else 0, row * row_bytes
                    sums = eight_sums(panel + skip, across, 1, mix, width, upcoming + skip, lanes)
                    if across:
                        for step in range(8):
                            at = (row + step) * width
                            store(out, at, add(load(out, at, lanes), sums[step]))
                    else:
                        store(out, row * width, add(load(out, row * width, lanes), sums[0]))
                    row += 8 if across else 1
        last = addresses[len(addresses) - 1] + offset
        for test in range(tests):
            place = inputs + outputs + test
            following = (
                addresses[place + 1] if test + 1 < tests else addresses[0] + height * row_bytes
            )
            for column in range(0, width, 8):
                panel = addresses[place] + offset + column * size
                upcoming = following + offset + column * height * size
                sums = eight_sums(panel, 1, width, last, height, upcoming, lanes)
                for step in range(8):
                    at = (test * width + column + step) * width
                    store(products, at, add(load(products, at, lanes), sums[step]))


@kernel
def add_weighted_rows(weights: Array, panel: Array, total: Array, lanes: Lanes) -> None:
    """total += weights @ panel, with `total` in float64."""
    width = len(lanes)
    for start in range(0, len(panel), 32):
        part = zeros(lanes)
        for row in range(np.uint64(start), np.uint64(min(start + 32, len(panel)))):
            part = add_scaled(part, weights[row], load(panel, np.int64(row) * width, lanes))
        store(total, 0, add(load(total, 0, lanes), part))


@kernel
def subtract_outer(weights: Array, vector: Array, panel: Array, lanes: Lanes) -> None:
    """panel -= outer(weights, vector), with `vector` in the panel's precision."""
    width, amounts = len(lanes), load(vector, 0, lanes)
    for row in range(len(panel)):
        at = row * width
        store(panel, at, add_scaled(load(panel, at, lanes), -weights[row], amounts))


@kernel
def largest_magnitudes(panel: Array) -> Array:
    largest = np.empty(panel.shape[1], panel.dtype)
    for column in range(panel.shape[1]):
        largest[column] = 0
    for row in range(len(panel)):
        for column in range(panel.shape[1]):
            size = abs(panel[row, column])
            largest[column] = size if size > largest[column] else largest[column]
    return largest
