"""Searching a collection, and finding the neighbours of words and documents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ritz.pipeline.arguments import check_choice
from ritz.pipeline.lsa.collection import Collection
from ritz.pipeline.lsa.geometry import Comparison, document_side
from ritz.storage.errors import InputError
from ritz.storage.models.ids import Ids
from ritz.storage.models.segments import SEGMENT_DOCUMENTS, Postings
from ritz.storage.plain import Strings, offsets
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import tiles
from ritz.tasks.execution.team import in_lanes
from ritz.tasks.ranking import Block, Index, Ranking, Wanted, top_n, unit_rows
from ritz.tasks.text.analyzer import Analyzer
from ritz.tasks.text.weights import bm25_idf, bm25_impacts

MODES = ("blend", "latent", "lexical", "cosine")

_FEEDBACK_DOCUMENTS = 5
_FEEDBACK_WEIGHT = 4.0
_FEEDBACK_POWER = 4
"""Of a hit's BM25 score, as its weight. So a clear winner draws the query to itself, and stays."""

_LATENT_WEIGHT = 1.5
_CONCEPT_POWER = 1.5
"""Of the singular values. BM25 has the fine distinctions, so the blend leans on broad concepts."""

_ROUNDING = 1e-6
"""Unrelated documents have cosines of 0, but for this."""

_ZEROS = np.zeros(SEGMENT_DOCUMENTS, np.float32)
_QUERIES_AT_ONCE = 128
_TEXTS_AT_ONCE = 4096
_HITS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Retriever:
    collection: Collection
    analyzer: Analyzer

    def parse(self, texts: Sequence[str], terms_only: bool) -> tuple[Postings, list[str]]:
        """The postings of the known words of at most 16,384 texts, and the words of no use.

        A rare word is known to BM25, but is not a term.
        """
        collection = self.collection
        found, starts, rows, counts = self.analyzer.count(Strings.of(texts).to_arrow())
        words = collection.words.find(spellings := Ids.from_arrow(found))
        known = (words >= 0) & (collection.having[words] > 0)
        usable = known & (collection.terms.columns[words] >= 0) if terms_only else known
        unused = spellings.at(np.flatnonzero(~usable)).tolist()
        only_stop_words = np.ones(len(texts), bool)
        only_stop_words[rows] = False
        unused += " ".join(compress(texts, only_stop_words)).split()
        if not known.all():
            lengths = np.diff(starts)
            entries = known.repeat(lengths)
            starts = offsets(lengths[known]).astype(np.uint32)
            rows, counts = rows[entries], counts[entries]
        return Postings(len(texts), words[known].astype(np.uint32), starts, rows, counts), unused

    def fold_in(self, postings: Postings) -> Array:
        collection = self.collection
        return collection.terms.fold_in(postings, collection.facts.k, collection.cache)

    def transform(self, texts: Sequence[str]) -> Array:
        vectors = np.empty((len(texts), self.collection.facts.k), np.float32)

        def fill(first: int, last: int) -> None:
            for start, stop in tiles(first, last, _TEXTS_AT_ONCE):
                vectors[start:stop] = self.fold_in(self.parse(texts[start:stop], False)[0])

        in_lanes("fold-in", fill, len(texts), len(texts) // _QUERIES_AT_ONCE)
        return vectors

    def search(
        self, texts: Sequence[str], n: int, mode: str, comparison: Comparison, allowed: Array | None
    ) -> tuple[Ranking, list[str]]:
        """The hits, and the words that were of no use. `allowed` is a mask over the documents."""
        check_mode(mode, comparison.measure)
        n = min(n, int(self.collection.starts[-1]))
        found, unknown = [Ranking(np.empty((0, n), np.int64), np.empty((0, n), np.float32))], []
        for start, stop in tiles(0, len(texts), max(min(_QUERIES_AT_ONCE, _HITS_AT_ONCE // n), 1)):
            postings, unused = self.parse(texts[start:stop], mode in ("latent", "cosine"))
            unknown += unused
            if mode == "latent":
                found.append(self.nearest(comparison, self.fold_in(postings), n, allowed))
            elif mode == "blend":
                found.append(self._blend(postings, n, comparison, allowed))
            else:
                found.append(self._match(postings, n, mode, allowed))
        return Ranking(*map(np.vstack, zip(*found, strict=True))), list(dict.fromkeys(unknown))

    def nearest(
        self, comparison: Comparison, vectors: Array, n: int, allowed: Array | None
    ) -> Ranking:
        """The best of the comparison's target for each vector. A distance comes as its negative."""
        coordinates, starts = comparison.place(vectors), comparison.target.starts
        block = _only(allowed, starts, comparison.block)
        candidates, scores = top_n(starts, block, comparison.aim(coordinates), None, n)
        if comparison.measure == "euclidean":
            scores = -np.sqrt(np.maximum((coordinates**2).sum(axis=1, keepdims=True) - scores, 0))
        candidates[~coordinates.any(axis=1)] = -1
        return Ranking(candidates, scores)

    def _match(self, postings: Postings, n: int, mode: str, allowed: Array | None) -> Ranking:
        """Rank by shared words alone: BM25, or the cosine of the weighted vectors."""
        collection, starts = self.collection, self.collection.starts

        def block(number: int) -> Block:
            zeros = _ZEROS[: collection.segments[number].height]
            return Block(None, zeros, zeros, self._index(number, mode))

        if mode == "lexical":
            wanted = self._bm25_query(postings)
        else:
            wanted = _by_query(postings, _unit_weights(collection, postings))
        return top_n(starts, _only(allowed, starts, block), None, wanted, n, floor=0)

    def _blend(
        self, postings: Postings, n: int, comparison: Comparison, allowed: Array | None
    ) -> Ranking:
        """BM25, as a share of its best score, plus the cosine to a query moved to its best hits."""
        collection, starts = self.collection, self.collection.starts
        comparison = replace(comparison, emphasis=_CONCEPT_POWER)
        leaders, scores = self._match(postings, _FEEDBACK_DOCUMENTS, "lexical", None)
        best = np.where(scores[:, 0], scores[:, 0], 1)
        vectors = document_side(collection).rows(np.maximum(leaders, 0).ravel(), collection.facts.k)
        directions = comparison.place(vectors).reshape(*leaders.shape, -1)
        weights = (scores / best[:, None]) ** _FEEDBACK_POWER
        feedback = unit_rows(np.einsum("qd,qdk->qk", weights, directions))
        moved = unit_rows(comparison.place(self.fold_in(postings)) + _FEEDBACK_WEIGHT * feedback)
        share = _LATENT_WEIGHT / (1 + _LATENT_WEIGHT)
        wanted = self._bm25_query(postings, (1 - share) / best)

        def block(number: int) -> Block:
            return comparison.block(number, unplaced=0)._replace(
                lexicon=self._index(number, "lexical")
            )

        queries = comparison.aim(moved) * share
        return top_n(starts, _only(allowed, starts, block), queries, wanted, n, _ROUNDING)

    def _bm25_query(self, postings: Postings, scales: Array | None = None) -> Wanted:
        idf = bm25_idf(self.collection.having[postings.words], int(self.collection.starts[-1]))
        weights = postings.counts * idf.repeat(np.diff(postings.starts))
        return _by_query(postings, weights if scales is None else weights * scales[postings.rows])

    def _index(self, number: int, mode: str) -> Index:
        collection = self.collection

        def build() -> Index:
            postings = collection.segments[number].postings(len(collection.having))
            if mode == "lexical":
                impacts = bm25_impacts(postings, collection.facts.tokens / collection.starts[-1])
            else:
                impacts = _unit_weights(collection, postings)
            runs = postings.words.argsort().astype(np.uint32)
            return Index(postings.words[runs], runs, postings.starts, postings.rows, impacts)

        return collection.cache.get((mode, number), build)


def check_mode(mode: str, measure: str = "cosine") -> None:
    check_choice("mode", mode, MODES)
    if mode != "latent" and measure != "cosine":
        raise InputError(f"measure={measure!r} goes with mode='latent' only")


def _unit_weights(collection: Collection, postings: Postings) -> Array:
    weighting = replace(collection.settings.weighting, normalization="cosine")
    return weighting.of_postings(postings, collection.terms.weights)


def _by_query(postings: Postings, weights: Array) -> Wanted:
    order = postings.rows.argsort(kind="stable")
    starts = postings.rows[order].searchsorted(np.arange(postings.height + 1))
    words = postings.words.repeat(np.diff(postings.starts))
    return Wanted(starts, words[order], weights[order].astype(np.float32))


def _only(
    allowed: Array | None, starts: Array, block: Callable[[int], Block]
) -> Callable[[int], Block]:
    def filtered(number: int) -> Block:
        found = block(number)
        if allowed is None:
            return found
        own = allowed[starts[number] : starts[number + 1]]
        return found._replace(offsets=np.where(own, found.offsets, np.float32(-np.inf)))

    return filtered
