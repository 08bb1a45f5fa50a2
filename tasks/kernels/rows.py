"""The product of rows in CSR form with a dense array of any width."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array


@kernel
def multiply_rows(
    starts: Array, columns: Array, values: Array, v: Array, offsets: Array, out: Array
) -> bool:
    """out = rows @ v − offsets, summed in float64. False if an index or a sum is out of range."""
    width, fine = v.shape[1], True
    total = np.empty(width)
    for row in range(len(out)):
        entry, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        if end > len(values):
            return False
        for at in range(width):
            total[at] = -offsets[at]
        while entry < end:
            # Two entries at a time halve the traffic on `total`. A last odd one gets a zero twin.
            twin = entry + np.uint64(entry + np.uint64(1) < end)
            first, second = np.uint64(columns[entry]), np.uint64(columns[twin])
            if max(first, second) >= len(v):
                return False
            a, b = np.float64(values[entry]), np.float64(values[twin]) if twin > entry else 0.0
            for at in range(width):
                total[at] += a * v[first, at] + b * v[second, at]
            entry += np.uint64(2)
        for at in range(width):
            out[row, at] = total[at]
            fine &= abs(total[at]) < np.inf
    return fine
