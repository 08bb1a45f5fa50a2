"""Averages of a user's residuals near a moment."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array


@kernel
def nearby_means(
    starts: Array, times: Array, residuals: Array, rows: Array, moments: Array, skipped: Array
) -> Array:
    """For each row and moment, a shrunken mean over minutes, one over a day and one over months.

    The rating at `skipped` is left out, as are those with no time.
    """
    means = np.empty((len(rows), 3), np.float32)
    for query in range(len(rows)):
        sum_a = sum_b = sum_c = np.float32(0)
        weight_a, weight_b, weight_c = np.float32(2), np.float32(5), np.float32(10)
        for at in range(starts[rows[query]], starts[rows[query] + 1]):
            gap, one = np.float32(abs(times[at] - moments[query])), np.float32(1)
            if gap < 1e15 and at != skipped[query]:
                a = one / (one + gap * gap * np.float32(120.0**-2))
                b = one / (one + gap * gap * np.float32(40e3**-2))
                c = one / (one + gap * gap * np.float32(5e6**-2))
                sum_a, weight_a = sum_a + a * residuals[at], weight_a + a
                sum_b, weight_b = sum_b + b * residuals[at], weight_b + b
                sum_c, weight_c = sum_c + c * residuals[at], weight_c + c
        means[query, 0], means[query, 1] = sum_a / weight_a, sum_b / weight_b
        means[query, 2] = sum_c / weight_c
    return means
