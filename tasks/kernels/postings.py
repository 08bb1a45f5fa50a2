"""Kernels over postings: `rows[starts[r]:starts[r + 1]]` are the texts that have run r's word."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array


@kernel
def add_word_totals(words: Array, starts: Array, counts: Array, totals: Array) -> None:
    """Add each word's number of texts, Σ count, and Σ count·log(count) to its row of `totals`."""
    for run in range(len(words)):
        texts = occurrences = spread = 0.0
        for entry in range(starts[run], starts[run + 1]):
            count = np.float64(counts[entry])
            texts += count > 0
            occurrences += count
            if count != 1 and count > 0:
                spread += count * np.log(count)
        totals[words[run], 0] += texts
        totals[words[run], 1] += occurrences
        totals[words[run], 2] += spread


@kernel
def scale_runs(starts: Array, rows: Array, values: Array, factors: Array, squares: Array) -> None:
    """Multiply each run's values by its factor, and add their squares up by row."""
    for run in range(len(factors)):
        for entry in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            values[entry] *= factors[run]
            squares[rows[entry]] += np.float64(values[entry]) * values[entry]


@kernel
def project(
    chosen: Array,
    places: Array,
    starts: Array,
    rows: Array,
    values: Array,
    vectors: Array,
    out: Array,
) -> None:
    """out += X @ vectors, for the `chosen` runs. `places` are their words' rows of `vectors`."""
    for at in range(len(chosen)):
        vector = vectors[places[at]]
        for entry in range(starts[chosen[at]], starts[chosen[at] + 1]):
            total, value = out[rows[entry]], values[entry]
            for concept in range(len(vector)):
                total[concept] += value * vector[concept]


@kernel
def sum_by_row(rows: Array, counts: Array, height: int) -> Array:
    sums = np.zeros(height)
    for entry in range(len(rows)):
        sums[rows[entry]] += counts[entry]
    return sums


@kernel
def saturate(rows: Array, counts: Array, dampings: Array, ceiling: float) -> None:
    """Turn each count c into ceiling·c / (c + its row's damping)."""
    for entry in range(len(rows)):
        counts[entry] *= np.float32(ceiling) / (counts[entry] + dampings[rows[entry]])


@kernel
def count_marked(words: Array, starts: Array, rows: Array, marks: Array, totals: Array) -> None:
    """Add to each word's total the `marks` of the texts that have it."""
    for run in range(len(words)):
        total = 0
        for entry in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            total += marks[rows[entry]]
        totals[words[run]] += total
