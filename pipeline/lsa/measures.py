"""How good a model's search results and word lists are."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ritz.pipeline.lsa.collection import Collection, named
from ritz.storage.errors import InputError
from ritz.storage.models.ids import Ids
from ritz.storage.plain import Strings
from ritz.storage.sources import Array
from ritz.tasks.execution.team import in_lanes
from ritz.tasks.kernels.postings import count_marked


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
        self._retrieved, self._correct, self._relevant = collection.label_cache.get(
            tuple(labels), partial(_label_totals, collection, labels)
        )

    def quality(self, words: Array, alpha: float) -> dict[str, float]:
        """The scores, each averaged over `words`."""
        scores = self.scores(words, alpha).items()
        return {name: float(values.sum() / max(len(words), 1)) for name, values in scores}

    def scores(self, words: Array, alpha: float) -> dict[str, Array]:
        precision = self._correct[words] / np.maximum(self._retrieved[words], 1)
        recall = self._correct[words] / self._relevant
        f = (1 + alpha) * precision * recall / np.where(recall, alpha * precision + recall, 1)
        return {"precision": precision, "recall": recall, "f": f}


def _label_totals(collection: Collection, labels: list[str]) -> tuple[Array, Array, Array]:
    """How many labelled documents have each word, how many with `labels` do, and their number."""
    names, codes = Ids.joined(Ids(one.texts("labels")) for one in collection.segments).numbered()
    wanted, size = names.find(Ids(Strings.of(labels))), len(collection.having)
    if absent := list(compress(labels, wanted < 0)):
        known = sorted(filter(None, names.values))
        remedy = f"the labels are {named(known)}" if known else "fit with `label=` to have labels"
        raise InputError(f"no document has the label {named(absent)}; {remedy}")
    labelled = codes != names.find(Ids(Strings.of([""])))
    relevant = np.isin(codes, wanted) & labelled

    def count(first: int, last: int) -> Array:
        totals = np.zeros((2, size), np.int32)
        for segment, start in zip(
            collection.segments[first:last], collection.starts[first:], strict=False
        ):
            _, words, starts, rows, _ = segment.postings(size)
            for marks, own in zip((labelled, relevant), totals, strict=True):
                count_marked(words, starts, rows, marks[start:], own)
        return totals

    segments = len(collection.segments)
    retrieved, correct = np.sum(in_lanes("count-labels", count, segments, segments), axis=0)
    return retrieved, correct, relevant.sum()


def _discounted(gains: Array) -> float:
    return float((gains / np.log2(np.arange(len(gains)) + 2)).sum())
