"""Scoring a block of candidates for many queries, and keeping each query's best."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import add_product, exceeds
from ritz.tasks.kernels.vectors import load, store

_WIDTH = 16
_LANES = (np.float32(0),) * _WIDTH


@kernel
def keep_best(
    askers: Array,
    products: Array,
    scales: Array,
    offsets: Array,
    wanted: tuple[Array, Array, Array],
    index: tuple[Array, Array, Array, Array, Array],
    barred: tuple[Array, Array],
    first: int,
    best_scores: Array,
    best: Array,
) -> None:
    """Offer candidates `first` onwards to the heaps of the queries `askers`. A root is the worst.

    A score is products[asker, candidate]·scale + offset (just the offset if `products` is empty),
    plus weight·impact for each word that the query wants and the candidate has. `wanted` is the
    queries' (starts, words, weights). `index` is the block's (sorted words, their runs, starts,
    rows, impacts). `barred` is the queries' (starts, candidates) that they must not get, or empty.
    """
    query_starts, query_words, query_weights = wanted
    words, runs, starts, rows, impacts = index
    scores = np.empty(len(offsets), np.float32)
    whole = len(scores) - len(scores) % _WIDTH
    for asker in range(len(askers)):
        query = askers[asker]
        if len(products):
            for row in range(0, whole, _WIDTH):
                own = load(products, asker * len(scores) + row, _LANES)
                store(
                    scores,
                    row,
                    add_product(load(offsets, row, _LANES), own, load(scales, row, _LANES)),
                )
            for row in range(whole, len(scores)):
                scores[row] = products[asker, row] * scales[row] + offsets[row]
        else:
            for row in range(len(scores)):
                scores[row] = offsets[row]

        for at in range(query_starts[query], query_starts[query + 1]):
            low, high = 0, len(words)
            while low < high:
                middle = (low + high) >> 1
                if words[middle] < query_words[at]:
                    low = middle + 1
                else:
                    high = middle
            if low < len(words) and words[low] == query_words[at]:
                weight, run = query_weights[at], runs[low]
                for entry in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
                    scores[rows[entry]] += weight * impacts[entry]

        if len(barred[0]):
            for entry in range(np.uint64(barred[0][query]), np.uint64(barred[0][query + 1])):
                place = np.uint64(barred[1][entry] - first)
                if place < np.uint64(len(scores)):
                    scores[place] = -np.inf

        bar = best_scores[query, 0]
        for start in range(0, len(scores), _WIDTH):
            if start < whole and not exceeds(load(scores, start, _LANES), bar):
                continue
            for row in range(start, start + _WIDTH if start < whole else len(scores)):
                if scores[row] > bar:
                    _replace_worst(best_scores[query], best[query], scores[row], first + row)
                    bar = best_scores[query, 0]


@kernel
def _replace_worst(scores: Array, candidates: Array, score: float, candidate: int) -> None:
    """Of equal scores the later candidate is the worse, and `candidate` is the latest."""
    at = 0
    while 2 * at + 1 < len(scores):
        child = 2 * at + 1
        if child + 1 < len(scores):
            tie = scores[child + 1] == scores[child] and candidates[child + 1] > candidates[child]
            child += tie or scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        scores[at], candidates[at] = scores[child], candidates[child]
        at = child
    scores[at], candidates[at] = score, candidate
