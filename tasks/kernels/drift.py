"""Averages of a user's residuals near a moment."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import add_product, falloff, lane_sum
from ritz.tasks.kernels.vectors import add, load, zeros

_SECONDS = 120.0, 40e3, 5e6
"""The time scales: a sitting, a day and a season."""

_PRIOR_WEIGHTS = 2.0, 5.0, 10.0
_WIDTH = 16
_LANES = (np.float32(0),) * _WIDTH
_TILE = 1024


@kernel
def nearby_means(
    starts: Array, times: Array, residuals: Array, rows: Array, moments: Array, skipped: Array
) -> tuple[Array, Array]:
    """For each row and moment, a shrunken mean on each time scale, and how much of it is left.

    The rating at `skipped` is left out, as are those with no time.
    """
    means, shares = np.zeros((len(rows), 3), np.float32), np.zeros((len(rows), 3), np.float32)
    squares, terms = np.empty(_TILE, np.float32), np.zeros(_TILE, np.float32)
    for query in range(len(rows)):
        stop, moment = starts[rows[query] + 1], moments[query]
        for first in range(starts[rows[query]], stop, _TILE):
            count = stop - first if stop - first < _TILE else _TILE
            for at in range(np.uint64(count)):
                gap = np.float32(times[np.uint64(first) + at] - moment)
                squares[at] = gap * gap if gap == gap else np.float32(np.inf)
                terms[at] = residuals[np.uint64(first) + at]
            for at in range(count, (count + _WIDTH - 1) & -_WIDTH):
                squares[at] = np.inf
            if first <= skipped[query] < first + count:
                squares[skipped[query] - first] = np.inf
            for scale in range(3):
                total, weight = zeros(_LANES), zeros(_LANES)
                for at in range(0, count, _WIDTH):
                    nearness = falloff(load(squares, at, _LANES), _SECONDS[scale] * _SECONDS[scale])
                    total = add_product(total, nearness, load(terms, at, _LANES))
                    weight = add(weight, nearness)
                means[query, scale] += lane_sum(total)
                shares[query, scale] += lane_sum(weight)
        for scale in range(3):
            whole = shares[query, scale] + _PRIOR_WEIGHTS[scale]
            means[query, scale] /= whole
            shares[query, scale] /= whole
    return means, shares
