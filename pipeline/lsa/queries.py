"""What can be asked of a fitted `ritz.LSA`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ritz.pipeline.lsa.collection import Collection, named
from ritz.pipeline.lsa.geometry import MEASURES, Comparison, Side, document_side, term_side
from ritz.pipeline.lsa.retrieval import Retriever
from ritz.pipeline.lsa.settings import check_count
from ritz.storage.errors import InputError, UnknownWordsWarning
from ritz.storage.segments import SEGMENT_DOCUMENTS
from ritz.storage.sources import Array
from ritz.tasks.panels import tiles
from ritz.tasks.ranking import Ranking

if TYPE_CHECKING:
    from pandas import DataFrame

_PAIRS = {
    "terms": (term_side, term_side),
    "documents": (document_side, document_side),
    "term-document": (term_side, document_side),
}


class Queryable(ABC):
    """Every method that takes `k` can use fewer concepts than were fitted.

    `measure` is "cosine", "dot" or "euclidean", whose score is minus the distance. `weighted`
    says whether concepts count by their singular values.
    """

    @property
    @abstractmethod
    def _retriever(self) -> Retriever: ...

    @property
    def _collection(self) -> Collection:
        return self._retriever.collection

    def __len__(self) -> int:
        return int(self._collection.starts[-1])

    def __bool__(self) -> bool:
        return True

    @property
    def k(self) -> int:
        return self._collection.facts.k

    @property
    def terms(self) -> list[str]:
        """The vocabulary, in column order."""
        return self._collection.words.take(self._collection.term_words)

    @property
    def ids(self) -> list[Any]:
        """The documents, in row order."""
        return list(self._collection.ids.tolist())

    @property
    def labels(self) -> list[str]:
        return self._collection.texts_at("labels", np.arange(len(self)))

    @property
    def s(self) -> Array:
        return self._collection.singular_values.copy()

    @property
    def document_vectors(self) -> Array:
        """X·V: a row for each document."""
        return _stacked(document_side(self._collection))

    @property
    def term_vectors(self) -> Array:
        """V: a row for each term."""
        return _stacked(term_side(self._collection))

    @property
    def report(self) -> dict[str, Any]:
        """The report of the SVD."""
        return dict(self._collection.facts.report)

    def transform(self, texts: str | Iterable[str], k: int | None = None) -> Array:
        """Fold texts in: X·V, with a row for each."""
        self._comparison("documents", "dot", True, k)
        listed, retriever = _listed(texts), self._retriever
        rows = [np.empty((0, self.k), np.float32)]
        for start, stop in tiles(0, len(listed), SEGMENT_DOCUMENTS):
            rows.append(retriever.fold_in(retriever.parse(listed[start:stop], True).postings))
        return np.vstack(rows)[:, :k]

    def search(
        self,
        query: str | Iterable[str],
        n: int = 10,
        *,
        mode: str = "blend",
        ids: Any = None,
        k: int | None = None,
        measure: str = "cosine",
        weighted: bool = True,
        openings: bool = False,
    ) -> "DataFrame":
        """The best `n` documents: `id` and `score`, and `query` if given several.

        mode: "lexical" is BM25, "latent" compares in the space of concepts, "blend" does both,
            and "cosine" compares the weighted terms themselves.
        ids: consider only these documents.
        openings: add the column `opening`, each document's first words.
        """
        return _frame(self.hits(query, n, mode, ids, k, measure, weighted, openings))

    def expand(
        self,
        seeds: str | Iterable[str],
        n: int = 30,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
        keep_seeds: bool = False,
    ) -> "DataFrame":
        """The `n` terms nearest to the seeds, taken as one document: `term` and `score`."""
        return _frame(self.related_terms(seeds, n, measure, weighted, k, keep_seeds))

    def similar_terms(
        self,
        term: str,
        n: int = 10,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
    ) -> "DataFrame":
        """The `n` other terms nearest to one: `term` and `score`."""
        comparison = self._comparison("terms", measure, weighted, k)
        columns, scores = self._neighbours(comparison, self._columns_of([term]), n)
        return _frame({"term": self._terms_at(columns), "score": scores})

    def similar_documents(
        self,
        id: Any,
        n: int = 10,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
    ) -> "DataFrame":
        """The `n` other documents nearest to one: `id` and `score`."""
        comparison = self._comparison("documents", measure, weighted, k)
        positions, scores = self._neighbours(comparison, self._collection.positions_of([id]), n)
        return _frame({"id": self._collection.ids_at(positions), "score": scores})

    def relatedness(
        self,
        first: Any,
        second: Any,
        between: str = "terms",
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
    ) -> Array:
        """A row for each of `first` and a column for each of `second`; "euclidean" is the distance.

        between: "terms", "documents" (by id), or "term-document".
        """
        comparison = self._comparison(between, measure, weighted, k)
        sources, targets = (
            side.rows(
                self._columns_of(_listed(names))
                if side.name == "terms"
                else self._collection.positions_of(names),
                self.k,
            )
            for side, names in ((comparison.source, first), (comparison.target, second))
        )
        return comparison.exact(comparison.place(sources), targets)

    def concepts(self, n: int = 10, k: int | None = None) -> "DataFrame":
        """The `n` terms that weigh most in each concept: `concept`, `term` and signed `weight`."""
        check_count("n", n)
        side = self._comparison("terms", "dot", True, k).source
        columns, weights = np.empty((0, k or self.k), np.int64), np.empty((0, k or self.k), "f4")
        for block, start in enumerate(side.starts[:-1]):
            vectors = side.vectors(block)[:, :k]
            numbers = np.broadcast_to(start + np.arange(len(vectors))[:, None], vectors.shape)
            columns, weights = np.vstack([columns, numbers]), np.vstack([weights, vectors])
            best = np.argsort(-np.abs(weights), axis=0, kind="stable")[:n]
            columns, weights = (np.take_along_axis(array, best, 0) for array in (columns, weights))
        concept = np.arange(columns.shape[1]).repeat(len(columns))
        return _frame(
            {
                "concept": concept,
                "term": self._terms_at(columns.T.ravel()),
                "weight": weights.T.ravel(),
            }
        )

    def evaluate(
        self,
        queries: Any,
        judgements: Any,
        *,
        mode: str | Sequence[str] = ("blend", "latent", "lexical", "cosine"),
        k: int | Sequence[int] | None = None,
        n: int = 10,
        depth: int = 1000,
    ) -> "DataFrame":
        """For each mode and k: `map` to `depth` hits, and `ndcg`, `precision` and `recall` at `n`.

        `queries` are given as documents are, with ids. `judgements` is a qrels file, a DataFrame,
        or a dict of query -> {document: grade}.
        """
        from ritz.pipeline.lsa.evaluation import judged_queries, ranking_quality
        from ritz.storage.readers.documents import read_documents
        from ritz.storage.readers.judgements import read_judgements

        check_count("n", n)
        check_count("depth", depth)
        texts: dict[str, str] = {}
        for batch in read_documents(queries):
            numbers = range(len(texts), len(texts) + len(batch.texts))
            names = numbers if batch.ids is None else batch.ids.to_pylist()
            texts.update(zip(map(str, names), batch.texts.to_pylist(), strict=True))
        grades, rows = read_judgements(judgements), []
        judged = judged_queries(self._collection, texts, grades)
        for name in _listed(mode):
            for concepts in self._each_k(k) if name in ("blend", "latent") else [None]:
                comparison = self._comparison("documents", "cosine", True, concepts)
                ranking, _ = self._retriever.search(
                    list(judged.values()), max(depth, n), name, comparison, None
                )
                hits = (
                    list(map(str, self._collection.ids_at(row[row >= 0])))
                    for row in ranking.candidates
                )
                quality = ranking_quality(dict(zip(judged, hits, strict=True)), grades, n)
                rows.append({"mode": name, "k": concepts, **quality, "queries": len(judged)})
        return _frame(rows).astype({"k": "Int64"})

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
        from ritz.pipeline.lsa.evaluation import TermClassifiers

        if not alpha > 0:
            raise InputError(f"alpha must be above 0, not {alpha!r}")
        labels = [str(one) for one in ([label] if np.ndim(label) == 0 else label)]
        classifiers, seeds, rows = TermClassifiers(self._collection, labels), _listed(seeds), []
        for concepts, name, weighted in product(self._each_k(k), _listed(measure), (True, False)):
            terms = self.related_terms(seeds, n, name, weighted, concepts, False)["term"]
            words = np.array([self._collection.word_numbers[term] for term in terms], np.int64)
            rows.append(
                {"k": concepts, "measure": name, "weighted": weighted}
                | classifiers.quality(words, alpha)
            )
        return _frame(rows)

    def hits(
        self,
        query: str | Iterable[str],
        n: int = 10,
        mode: str = "blend",
        ids: Any = None,
        k: int | None = None,
        measure: str = "cosine",
        weighted: bool = True,
        openings: bool = False,
    ) -> dict[str, Any]:
        """`search`, as plain columns: the command line does without pandas."""
        check_count("n", n)
        collection, texts, allowed = self._collection, _listed(query), None
        if ids is not None:
            allowed = np.zeros(len(self), bool)
            allowed[collection.positions_of(ids, missing_ok=True)] = True
        comparison = self._comparison("documents", measure, weighted, k)
        ranking, unknown = self._retriever.search(texts, n, mode, comparison, allowed)
        _warn(unknown)
        askers, positions, scores = _hits(ranking)
        columns = {"id": collection.ids_at(positions), "score": scores}
        if openings:
            columns["opening"] = [
                " ".join(text.split()) for text in collection.texts_at("openings", positions)
            ]
        return (
            columns if isinstance(query, str) else {"query": [texts[at] for at in askers]} | columns
        )

    def related_terms(
        self,
        seeds: str | Iterable[str],
        n: int = 30,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
        keep_seeds: bool = False,
    ) -> dict[str, Any]:
        """`expand`, as plain columns."""
        check_count("n", n)
        collection, retriever = self._collection, self._retriever
        terms = term_side(collection)
        comparison = Comparison(collection, document_side(collection), terms, measure, weighted, k)
        postings, unknown = retriever.parse([" ".join(_listed(seeds))], terms_only=True)
        _warn(unknown)
        allowed, own = (
            np.ones(collection.facts.terms, bool),
            collection.terms.columns[postings.words],
        )
        allowed[own[own >= 0]] = keep_seeds
        _, columns, scores = _hits(
            retriever.nearest(comparison, retriever.fold_in(postings), n, allowed)
        )
        return {"term": self._terms_at(columns), "score": scores}

    def _neighbours(self, comparison: Comparison, position: Array, n: int) -> tuple[Array, Array]:
        check_count("n", n)
        others = np.ones(comparison.target.starts[-1], bool)
        others[position] = False
        vector = comparison.source.rows(position, self.k)
        return _hits(self._retriever.nearest(comparison, vector, n, others))[1:]

    def _comparison(self, between: str, measure: str, weighted: bool, k: int | None) -> Comparison:
        if between not in _PAIRS:
            raise InputError(f"between must be one of {', '.join(_PAIRS)}, not {between!r}")
        source, target = (side(self._collection) for side in _PAIRS[between])
        return Comparison(self._collection, source, target, measure, weighted, k)

    def _columns_of(self, terms: list[str]) -> Array:
        """Each term as it stands or, failing that, as the tokenizer spells it."""
        collection, columns = self._collection, []
        for term in terms:
            number = collection.word_numbers.get(term)
            words = (
                self._retriever.parse([term], True).postings.words if number is None else [number]
            )
            if len(words) != 1 or collection.terms.columns[words[0]] < 0:
                raise InputError(f"{term!r} is not a term of the model; see its `terms`")
            columns.append(collection.terms.columns[words[0]])
        return np.array(columns, np.int64)

    def _terms_at(self, columns: Array) -> list[str]:
        return self._collection.words.take(self._collection.term_words[columns])

    def _each_k(self, k: Any) -> list[int]:
        return [self.k] if k is None else [k] if np.ndim(k) == 0 else list(k)


def _listed(texts: str | Iterable[str]) -> list[str]:
    if isinstance(texts, Mapping):
        return list(texts.values())
    if not isinstance(texts, Iterable):
        raise InputError(f"expected text, as a string or a list of strings, not {texts!r}")
    return [texts] if isinstance(texts, str) else list(texts)


def _hits(ranking: Ranking) -> tuple[Array, Array, Array]:
    """Each hit's query, candidate and score."""
    found = ranking.candidates >= 0
    return found.nonzero()[0], ranking.candidates[found], ranking.scores[found].astype(np.float64)


def _stacked(side: Side) -> Array:
    return np.vstack([side.vectors(block) for block in range(len(side.starts) - 1)])


def _warn(unknown: list[str]) -> None:
    if unknown:
        message = f"left out, as not in the model or too rare for its concepts: {named(unknown)}"
        warnings.warn(UnknownWordsWarning(message, unknown), stacklevel=4)


def _frame(content: Any) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(content, copy=False)
