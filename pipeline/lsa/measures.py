"""How good a model's search results and word lists are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ritz.pipeline.lsa.collection import Collection, named
from ritz.storage.errors import InputError
from ritz.storage.sources import Array


def ranking_quality(
    rankings: Mapping[str, Sequence[str]], judgements: Mapping[str, Mapping[str, float]], n: int
) -> dict[str, float]:
    """Means over the queries. MAP takes each whole ranking, and the others its first `n`.

    A grade above 0 is relevant, and is that document's gain in nDCG, as in trec_eval.
    """
    rows = []
    for query, ranking in rankings.items():
        grades = judgements[query]
        gains = np.maximum([grades.get(document, 0) for document in ranking], 0)
        ideal = np.sort([grade for grade in grades.values() if grade > 0])[::-1]
        ranks = np.flatnonzero(gains) + 1
        average_precision = (np.arange(1, len(ranks) + 1) / ranks).sum() / len(ideal)
        found = (ranks <= n).sum()
        ndcg = _discounted(gains[:n]) / _discounted(ideal[:n])
        rows.append((average_precision, ndcg, found / n, found / len(ideal)))
    return dict(
        zip(("map", "ndcg", "precision", "recall"), np.mean(rows, axis=0).tolist(), strict=True)
    )


def judged_queries(
    collection: Collection,
    queries: Mapping[str, str],
    judgements: Mapping[str, Mapping[str, float]],
) -> dict[str, str]:
    """The queries that have a relevant document."""
    relevant = {
        query: [document for document, grade in grades.items() if grade > 0]
        for query, grades in judgements.items()
    }
    judged = {query: text for query, text in queries.items() if relevant.get(query)}
    if not judged:
        raise InputError(
            f"no query has a relevant document: the queries' ids are {named(list(queries)[:3])}, "
            f"and the judgements' are {named(list(judgements)[:3])}"
        )
    documents = [document for query in judged for document in relevant[query]]
    if not len(collection.positions_of(documents, missing_ok=True)):
        collection.positions_of(documents)  # Raises, showing both kinds of id.
    return judged


class TermClassifiers:
    """Each word as a classifier: it retrieves the labelled documents that have it."""

    def __init__(self, collection: Collection, label: Any) -> None:
        labels = [str(one) for one in ([label] if np.ndim(label) == 0 else label)]
        size = len(collection.having)
        self._retrieved, self._correct, self._relevant = np.zeros(size), np.zeros(size), 0
        seen: set[str] = set()
        for segment in collection.segments:
            own, postings = segment.texts("labels").tolist(), segment.postings(size)
            seen.update(own)
            labelled = np.array([bool(label) for label in own])
            relevant = np.array([label in labels for label in own]) & labelled
            self._relevant += int(relevant.sum())
            for totals, mask in ((self._retrieved, labelled), (self._correct, relevant)):
                running = np.append(0, mask[postings.rows].cumsum())
                totals[postings.words] += np.diff(running[postings.starts])
        if absent := [label for label in labels if label not in seen]:
            known = sorted(seen - {""})
            remedy = (
                f"the labels are {named(known)}" if known else "fit with `label=` to have labels"
            )
            raise InputError(f"no document has the label {named(absent)}; {remedy}")

    def quality(self, words: Array, alpha: float) -> dict[str, float]:
        """The scores, each averaged over `words`."""
        scores = self.scores(words, alpha).items()
        return {name: float(values.sum() / max(len(words), 1)) for name, values in scores}

    def scores(self, words: Array, alpha: float) -> dict[str, Array]:
        precision = self._correct[words] / np.maximum(self._retrieved[words], 1)
        recall = self._correct[words] / self._relevant
        f = (1 + alpha) * precision * recall / np.where(recall, alpha * precision + recall, 1)
        return {"precision": precision, "recall": recall, "f": f}


def _discounted(gains: Array) -> float:
    return float((gains / np.log2(np.arange(len(gains)) + 2)).sum())
