"""Scoring a fitted `ritz.LSA` against relevance judgements, or against its documents' labels."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ritz.pipeline.arguments import check_count, check_number
from ritz.pipeline.lsa.geometry import MEASURES
from ritz.pipeline.lsa.measures import TermClassifiers, judged_queries, ranking_quality
from ritz.pipeline.lsa.queries import Queryable, listed_texts
from ritz.pipeline.lsa.retrieval import MODES
from ritz.pipeline.tables import frame_of, unframed
from ritz.storage.plain import Strings

if TYPE_CHECKING:
    from pandas import DataFrame


class Evaluable(Queryable):
    def evaluate(
        self,
        queries: Any,
        judgements: Any,
        *,
        mode: str | Sequence[str] = MODES,
        k: int | Sequence[int] | None = None,
        n: int = 10,
        depth: int = 1000,
    ) -> "DataFrame":
        """For each mode and k: `map` to `depth` hits, and `ndcg`, `precision` and `recall` at `n`.

        `queries` are given as documents are, with ids. `judgements` is a qrels file, a DataFrame,
        or a dict of query -> {document: grade}.
        """
        from ritz.storage.readers.documents import read_documents
        from ritz.storage.readers.documents.judgements import read_judgements

        check_count("n", n)
        check_count("depth", depth)
        texts: dict[str, str] = {}
        for batch in read_documents(queries):
            numbers = range(len(texts), len(texts) + len(batch.texts))
            names = numbers if batch.ids is None else batch.ids.to_pylist()
            texts.update(zip(map(str, names), batch.texts.to_pylist(), strict=True))
        known = Strings.of(list(texts)).to_arrow(), self._collection.ids.arrow
        grades, rows = read_judgements(judgements, known), []
        judged = judged_queries(self._collection, texts, grades)
        for name in listed_texts(mode) or MODES:
            for concepts in self._each_k(k) if name in ("blend", "latent") else [None]:
                comparison = self._comparison("documents", "cosine", True, concepts)
                ranking, _ = self._retriever.search(
                    list(judged.values()), max(depth, n), name, comparison, None
                )
                hits = (
                    list(map(str, self._collection.ids.at(row[row >= 0])))
                    for row in ranking.candidates
                )
                quality = ranking_quality(dict(zip(judged, hits, strict=True)), grades, n)
                rows.append({"mode": name, "k": concepts, **quality, "queries": len(judged)})
        return frame_of(rows).astype({"k": "Int64"})

    def evaluate_expansion(
        self,
        seeds: str | Iterable[str],
        label: Any,
        *,
        n: int = 200,
        k: int | Sequence[int] | None = None,
        measure: str | Sequence[str] = MEASURES,
        alpha: float = 1.0,
    ) -> "DataFrame":
        """For each k, measure and weighting: the word list's mean `precision`, `recall` and `f`.

        Each term counts as a classifier that retrieves the documents which have it. Those with
        `label`, or one of several labels, are the relevant ones.
        """
        check_number("alpha", alpha, positive=True)
        classifiers, seeds, rows = TermClassifiers(self._collection, label), listed_texts(seeds), []
        for concepts, name, weighted in product(
            self._each_k(k), listed_texts(measure), (True, False)
        ):
            listed = unframed(self.expand)(seeds, n, measure=name, weighted=weighted, k=concepts)
            words = self._collection.word_numbers(listed["term"])
            rows.append(
                {"k": concepts, "measure": name, "weighted": weighted}
                | classifiers.quality(words, alpha)
            )
        return frame_of(rows)

    def typical_terms(self, label: Any, n: int = 10) -> list[str]:
        """The terms that are the best classifiers for a label, by F₁. They make good seeds."""
        check_count("n", n)
        collection = self._collection
        scores = TermClassifiers(collection, label).scores(collection.term_words, 1)["f"]
        best = np.argsort(-scores, kind="stable")[:n]
        return self._terms_at(best[scores[best] > 0])

    def _each_k(self, k: Any) -> list[int]:
        return [self.k] if k is None else [k] if np.ndim(k) == 0 else list(k)
