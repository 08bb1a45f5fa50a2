"""What can be asked of a fitted `ritz.LSA`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ritz.pipeline.arguments import check_count, check_flags, warn_caller
from ritz.pipeline.lsa.collection import Collection, by_block, named
from ritz.pipeline.lsa.geometry import Comparison, Side, check_concepts, document_side, term_side
from ritz.pipeline.lsa.retrieval import Retriever
from ritz.pipeline.tables import Columns, tabular
from ritz.storage.errors import InputError, UnknownWordsWarning
from ritz.storage.sources import Array
from ritz.tasks.ranking import Block, Ranking, top_n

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
        return self._terms_at(np.arange(self._collection.facts.terms))

    @property
    def ids(self) -> list[Any]:
        """The documents, in row order."""
        return list(self._collection.ids.values.tolist())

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

    def coordinates(self, ids: Any) -> Array:
        """Some rows of `document_vectors`, read without the others."""
        return document_side(self._collection).rows(self._collection.positions_of(ids), self.k)

    def transform(self, texts: str | Iterable[str], k: int | None = None) -> Array:
        """Fold texts in: X·V, with a row for each."""
        check_concepts(self._collection, k)
        return self._retriever.transform(listed_texts(texts))[:, :k]

    @tabular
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
    ) -> Columns:
        """The best `n` documents: `id` and `score`, and `query` if given several.

        mode: "lexical" is BM25, "latent" compares in the space of concepts, "blend" does both,
            and "cosine" compares the weighted terms themselves.
        ids: consider only these documents.
        openings: add the column `opening`, each document's first words.
        """
        check_count("n", n)
        collection, texts, allowed = self._collection, listed_texts(query), None
        if ids is not None:
            allowed = np.zeros(len(self), bool)
            allowed[collection.positions_of(ids, missing_ok=True)] = True
        comparison = self._comparison("documents", measure, weighted, k)
        ranking, unknown = self._retriever.search(texts, n, mode, comparison, allowed)
        _warn(unknown)
        askers, positions, scores = _hits(ranking)
        columns: Columns = {"id": collection.ids.at(positions), "score": scores}
        if openings:
            columns["opening"] = [
                " ".join(text.split()) for text in collection.texts_at("openings", positions)
            ]
        if isinstance(query, str | bytes):
            return columns
        return {"query": [texts[at] for at in askers]} | columns

    @tabular
    def expand(
        self,
        seeds: str | Iterable[str],
        n: int = 30,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
        keep_seeds: bool = False,
    ) -> Columns:
        """The `n` terms nearest to the seeds, taken as one document: `term` and `score`."""
        check_count("n", n)
        check_flags(keep_seeds=keep_seeds)
        collection, retriever = self._collection, self._retriever
        terms = term_side(collection)
        comparison = Comparison(collection, document_side(collection), terms, measure, weighted, k)
        postings, unknown = retriever.parse([" ".join(listed_texts(seeds))], terms_only=True)
        _warn(unknown)
        allowed = np.ones(collection.facts.terms, bool)
        own = collection.terms.columns[postings.words]
        allowed[own[own >= 0]] = keep_seeds
        _, columns, scores = _hits(
            retriever.nearest(comparison, retriever.fold_in(postings), n, allowed)
        )
        return {"term": self._terms_at(columns), "score": scores}

    @tabular
    def similar_terms(
        self,
        term: str,
        n: int = 10,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
    ) -> Columns:
        """The `n` other terms nearest to one: `term` and `score`."""
        comparison = self._comparison("terms", measure, weighted, k)
        columns, scores = self._neighbours(comparison, self._columns_of(listed_texts([term])), n)
        return {"term": self._terms_at(columns), "score": scores}

    @tabular
    def similar_documents(
        self,
        id: Any,
        n: int = 10,
        *,
        measure: str = "cosine",
        weighted: bool = True,
        k: int | None = None,
    ) -> Columns:
        """The `n` other documents nearest to one: `id` and `score`."""
        comparison = self._comparison("documents", measure, weighted, k)
        positions, scores = self._neighbours(comparison, self._collection.positions_of([id]), n)
        return {"id": self._collection.ids.at(positions), "score": scores}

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
                self._columns_of(listed_texts(names))
                if side.name == "terms"
                else self._collection.positions_of(names),
                self.k,
            )
            for side, names in ((comparison.source, first), (comparison.target, second))
        )
        return comparison.exact(comparison.place(sources), targets)

    @tabular
    def concepts(self, n: int = 10, k: int | None = None) -> Columns:
        """The `n` terms that weigh most in each concept: `concept`, `term` and signed `weight`."""
        check_count("n", n)
        check_concepts(self._collection, k)
        side = term_side(self._collection)

        def magnitudes(number: int) -> Block:
            vectors = side.vectors(number)
            return Block(np.abs(vectors), np.ones(len(vectors)), np.zeros(len(vectors)))

        concept, columns, _ = _hits(
            top_n(side.starts, magnitudes, np.eye(k or self.k, self.k), None, n)
        )
        weights = np.empty(len(columns), np.float32)
        for block, chosen, rows in by_block(side.starts, columns):
            weights[chosen] = side.vectors(block)[rows, concept[chosen]]
        return {"concept": concept, "term": self._terms_at(columns), "weight": weights}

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
        for term, number in zip(terms, collection.word_numbers(terms), strict=True):
            words = self._retriever.parse([term], True)[0].words if number < 0 else [number]
            if len(words) != 1 or collection.terms.columns[words[0]] < 0:
                raise InputError(f"{term!r} is not a term of the model; see its `terms`")
            columns.append(collection.terms.columns[words[0]])
        return np.array(columns, np.int64)

    def _terms_at(self, columns: Array) -> list[str]:
        return list(self._collection.words.at(self._collection.term_words[columns]))


def listed_texts(texts: Any) -> list[str]:
    if getattr(texts, "columns", None) is not None:  # Iterating a table gives its column names.
        from ritz.storage.readers.documents import read_documents

        return [text for batch in read_documents(texts) for text in batch.texts.to_pylist()]
    if not isinstance(texts, Iterable):
        raise InputError(f"expected text, as a string or a list of strings, not {texts!r}")
    if isinstance(texts, str | bytes):
        texts = [texts]
    if hasattr(texts, "to_pylist"):
        texts = texts.to_pylist()
    listed = list(texts.values() if isinstance(texts, Mapping) else texts)
    if all(isinstance(one, str) for one in listed):
        return listed
    from ritz.storage.readers.tables.cells import as_strings
    from ritz.storage.readers.tables.columns import counting_from

    return list(as_strings(listed, counting_from(0, "text")).to_pylist())


def _hits(ranking: Ranking) -> tuple[Array, Array, Array]:
    """Each hit's query, candidate and score."""
    found = ranking.candidates >= 0
    return found.nonzero()[0], ranking.candidates[found], ranking.scores[found].astype(np.float64)


def _stacked(side: Side) -> Array:
    return np.vstack([side.vectors(block) for block in range(len(side.starts) - 1)])


def _warn(unused: list[str]) -> None:
    if unused:
        reasons = "stop words, not in the model, or too rare for its concepts"
        warn_caller(UnknownWordsWarning(f"left out, as {reasons}: {named(unused)}", unused))
