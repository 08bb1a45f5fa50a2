"""Each query's best items by inner product, without scoring those that cannot win."""

import numpy as np

from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import SINGLE
from ritz.tasks.ranking import Block, Ranking, top_n

QUERIES = 768
_ITEMS = 256
"""The scores of this many queries and items stay in the processor's cache."""

_ROUNDING = 1.01


class Candidates:
    def __init__(self, vectors: Array, allowed: Array) -> None:
        self.vectors, self._offsets = vectors, np.where(allowed, 0, -np.inf).astype(SINGLE)

    def best(self, queries: Array, n: int, barred: Rows | None) -> Ranking:
        """`barred` has the items that each query must not get."""
        size = _ITEMS * max(QUERIES // max(len(queries), 16), 1)
        starts = np.append(np.arange(0, len(self.vectors), size), len(self.vectors))
        ones = np.ones(size, SINGLE)

        def block(number: int) -> Block:
            own = slice(*starts[number : number + 2])
            return Block(self.vectors[own], ones, self._offsets[own])

        lists, bounds = barred and barred[:2], self._bounds(queries, starts)
        return top_n(starts, block, queries, None, n, barred=lists, bounds=bounds, threaded=False)

    def _bounds(self, queries: Array, starts: Array) -> tuple[Array, Array] | None:
        return None


class SortedCandidates(Candidates):
    """For many queries. Most items are too little known to make anyone's list.

    q·v ≤ ‖T⁻¹q‖·‖Tᵀv‖ for any T, so with the longest items first a query can stop early. The bound
    is tight when T·Tᵀ is the queries' second moment, which `sample` gives.
    """

    def __init__(self, vectors: Array, allowed: Array, sample: Array) -> None:
        moments, axes = np.linalg.eigh(sample.T.astype(float) @ sample)
        spreads = (moments / (moments[-1] or 1)).clip(1e-6) ** 0.5
        lengths = _lengths(vectors @ (axes * spreads).astype(SINGLE)) * allowed
        self._items = np.argsort(-lengths, kind="stable").astype(np.int32)
        self._places = self._items.argsort().astype(np.int32)
        self._lengths, self._whitener = lengths[self._items], (axes / spreads).astype(SINGLE)
        super().__init__(vectors[self._items], allowed[self._items])

    def best(self, queries: Array, n: int, barred: Rows | None) -> Ranking:
        barred = barred and barred._replace(columns=self._places.take(barred.columns))
        places, scores = super().best(queries, n, barred)
        return Ranking(np.where(places < 0, -1, self._items.take(places)), scores)

    def _bounds(self, queries: Array, starts: Array) -> tuple[Array, Array]:
        return _lengths(queries @ self._whitener) * _ROUNDING, self._lengths[starts[:-1]]


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths
