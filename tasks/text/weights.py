"""Term weights: local x global x normalization for the matrix, and BM25 for lexical search."""

from dataclasses import dataclass

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.models.segments import Postings
from ritz.storage.sources import Array
from ritz.tasks.kernels.postings import saturate, scale_runs, sum_by_row

CHOICES = {
    "local_weight": ("binary", "count", "length", "log", "augmented"),
    "global_weight": ("none", "idf", "probabilistic", "entropy"),
    "normalization": ("none", "cosine"),
}

_BM25_SATURATION, _BM25_LENGTH = 1.2, 0.75


@dataclass(frozen=True)
class Weighting:
    local_weight: str
    global_weight: str
    normalization: str

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(
                    f"there is no {name} {getattr(self, name)!r}; choose from {', '.join(choices)}"
                )

    def of_words(self, totals: Array, documents: int) -> Array:
        """Global weights, from the totals of `add_word_totals` for words that occur."""
        having, occurrences, spread = totals.T
        if self.global_weight == "idf":
            weights = np.log(documents / having)
        elif self.global_weight == "probabilistic":
            weights = np.log(np.maximum((documents - having) / having, 1))
        elif self.global_weight == "entropy" and documents > 1:
            weights = 1 + (spread / occurrences - np.log(occurrences)) / np.log(documents)
            weights[weights < 1e-12] = 0  # Normalizing would blow rounding up to full size.
        else:
            weights = np.ones(len(totals))
        return np.asarray(weights, np.float32)

    def of_postings(self, postings: Postings, word_weights: Array) -> Array:
        """Each posting's entry in the weighted matrix. Words that are not terms weigh 0."""
        values, squares = self._local(postings), np.zeros(postings.height)
        scale_runs(postings.starts, postings.rows, values, word_weights[postings.words], squares)
        if self.normalization == "cosine":
            values *= (1 / np.sqrt(np.where(squares, squares, 1))).astype("f4").take(postings.rows)
        return values

    def _local(self, postings: Postings) -> Array:
        counts, rows = postings.counts, postings.rows
        match self.local_weight:
            case "binary":
                values = np.ones_like(counts)
            case "length":
                values = counts / _lengths(postings).take(rows)
            case "log":
                values = np.log1p(counts)
            case "augmented":
                largest = np.zeros(postings.height, np.float32)
                np.maximum.at(largest, rows, counts)
                values = 0.5 + 0.5 * counts / largest.take(rows)
            case _:
                values = counts.copy()
        return values


def bm25_impacts(postings: Postings, mean_length: float) -> Array:
    """They take the place of the counts."""
    relative = _lengths(postings) / np.float32(mean_length)
    damping = _BM25_SATURATION * (1 - _BM25_LENGTH + _BM25_LENGTH * relative)
    saturate(postings.rows, postings.counts, damping, _BM25_SATURATION + 1)
    return postings.counts


def bm25_idf(having: Array, documents: int) -> Array:
    idf: Array = np.log1p((documents - having + 0.5) / (having + 0.5))
    return idf


def _lengths(postings: Postings) -> Array:
    return sum_by_row(postings.rows, postings.counts, postings.height).astype(np.float32)
