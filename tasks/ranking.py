"""Exact top-n over blocks of candidates, in memory that does not grow with their number."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.team import in_lanes
from ritz.tasks.kernels.ranking import keep_best

_THREAD_WORK = 1_000_000
_NONE_BARRED = np.empty(0, np.int64), np.empty(0, np.int32)
_NO_PRODUCTS = np.empty((0, 0), np.float32)


class Index(NamedTuple):
    """What each word adds to the score of each candidate that has it."""

    words: Array = np.empty(0, np.uint32)
    """Sorted."""
    runs: Array = np.empty(0, np.uint32)
    starts: Array = np.empty(0, np.uint32)
    rows: Array = np.empty(0, np.uint16)
    impacts: Array = np.empty(0, np.float32)


class Wanted(NamedTuple):
    """Each query's words and their weights."""

    starts: Array
    words: Array
    weights: Array


class Block(NamedTuple):
    """Candidates. A score is (query · vector)·scale + offset, plus what the index adds."""

    vectors: Array | None
    scales: Array
    offsets: Array
    lexicon: Index = Index()


class Ranking(NamedTuple):
    """A row for each query, best first and the earlier of equals first. -1 fills short rows."""

    candidates: Array
    scores: Array


def top_n(
    starts: Array,
    block: Callable[[int], Block],
    queries: Array | None,
    wanted: Wanted | None,
    n: int,
    floor: float = -np.inf,
    barred: tuple[Array, Array] | None = None,
    bounds: tuple[Array, Array] | None = None,
    threaded: bool = True,
) -> Ranking:
    """The best `n` above `floor`. Block b has the candidates `starts[b]` to `starts[b + 1]`.

    barred: where each query's list starts, and the lists of candidates that it must not get.
    bounds: no score from block b on is above the first for its query times the second for b.
    """
    if wanted is None:
        assert queries is not None
        wanted = Wanted(np.zeros(len(queries) + 1, np.int64), Index().words, Index().impacts)
    count, words, firsts = len(wanted.starts) - 1, wanted[:], starts.tolist()
    n = min(n, firsts[-1])
    if queries is not None:
        queries = _single(queries)

    def scan(first: int, last: int) -> Ranking:
        best = Ranking(np.full((count, n), -1), np.full((count, n), floor, np.float32))
        askers, own = np.arange(count), queries
        for number in range(first, last):
            if bounds and queries is not None:
                askers = np.flatnonzero(bounds[0] * bounds[1][number] >= best.scores[:, 0])
                if not len(askers):
                    break
                own = queries[askers]
            vectors, scales, offsets, index = block(number)
            products = _NO_PRODUCTS if vectors is None or own is None else np.dot(own, vectors.T)
            terms = _single(products), _single(scales), _single(offsets)
            limits = words, index[:], barred or _NONE_BARRED
            keep_best(askers, *terms, *limits, firsts[number], best.scores, best.candidates)
        return best

    work = firsts[-1] * (count + (0 if queries is None else queries.size // 4))
    found = in_lanes("rank", scan, np.diff(starts), threaded * work // _THREAD_WORK)
    candidates, scores = map(np.hstack, zip(*found, strict=True))
    order = np.lexsort((candidates, -scores))[:, :n]
    return Ranking(*(np.take_along_axis(array, order, 1) for array in (candidates, scores)))


def _single(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def unit_rows(vectors: Array, shortest: float = 0) -> Array:
    norms = np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
    units: Array = vectors / np.where(norms > shortest, norms, np.inf)
    return units
