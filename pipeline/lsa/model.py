"""`ritz.LSA`: fitting a model of a text collection, changing it and saving it."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

from ritz.pipeline.lsa.collection import Collection
from ritz.pipeline.lsa.evaluation import Evaluable
from ritz.pipeline.lsa.retrieval import Retriever
from ritz.pipeline.lsa.settings import Settings, stop_word_list
from ritz.storage.commit import committing
from ritz.storage.display import notebook_view
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.models.homes import Homes
from ritz.storage.sources import Array
from ritz.storage.store import Store, open_store
from ritz.tasks.execution.cache import Cache
from ritz.tasks.execution.memory import (
    SMALLEST_BUDGET,
    capacity_within,
    default_budget,
    parse_budget,
)
from ritz.tasks.text.analyzer import Analyzer

if TYPE_CHECKING:
    from ritz.pipeline.lsa.fitting import Counts
    from ritz.pipeline.session import Session

Tokenizer = Callable[[str], Iterable[str]]

_TOKENIZING = ("stop_words", "stem")


class LSA(Evaluable):
    """Latent semantic analysis of a text collection, for search and for word lists.

    k: the number of concepts; fewer if there are fewer documents or terms.
    local_weight, global_weight, normalization: how counts become the matrix. See docs/text.md.
    min_df, max_df: a term is in this many documents (an int), or this share of them (a float).
        `min_df` is 2 by default, and 1 below 200 documents. BM25 still finds the other words.
    max_terms: keep only the terms that are in most documents.
    stop_words: "english", None, a list of words, or a file with one a line.
    stem: a Snowball language, such as "english".
    tokenizer: your own function from a text to its words. It is never stored.
    method, tol, seed, memory, scratch: as in `ritz.svd`.
    """

    def __init__(
        self,
        k: int = 100,
        *,
        local_weight: str = "log",
        global_weight: str = "entropy",
        normalization: str = "cosine",
        min_df: int | float | None = None,
        max_df: int | float = 1.0,
        max_terms: int | None = None,
        stop_words: Location | Iterable[str] | None = "english",
        stem: str | None = None,
        tokenizer: Tokenizer | None = None,
        method: str = "auto",
        tol: float = 1e-4,
        seed: int = 0,
        memory: int | str | None = None,
        scratch: Location | None = None,
    ) -> None:
        if tokenizer is not None and not callable(tokenizer):
            raise InputError(
                f"tokenizer must be a function from a text to words, not {tokenizer!r}"
            )
        weights, limits = (local_weight, global_weight, normalization), (min_df, max_df, max_terms)
        self.settings = Settings(
            k, method, tol, seed, *weights, *limits, stop_word_list(stop_words), stem
        )
        self.tokenizer, self.memory, self.scratch = tokenizer, parse_budget(memory), scratch
        self._fitted: Retriever | None = None
        self._homes = Homes()

    def __getstate__(self) -> dict[str, Any]:
        collection = self._collection if self._fitted else None
        return vars(self) | {"_fitted": collection, "_homes": copy(self._homes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_fitted"]:
            self._adopt(state["_fitted"])

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"<ritz LSA, k={self.settings.k}, not fitted>"
        terms = self._collection.facts.terms
        return f"<ritz LSA of {len(self):,} documents, {terms:,} terms, k={self.k}>"

    def _repr_html_(self) -> str:
        sizes = (
            {"documents": len(self), "terms": self._collection.facts.terms, "k": self.k}
            if self._fitted
            else {"k": self.settings.k, "fitted": False}
        )
        return notebook_view("ritz LSA", sizes | asdict(self.settings.weighting))

    @classmethod
    def open(
        cls,
        store: Store,
        tokenizer: Tokenizer | None = None,
        memory: int | str | None = None,
        scratch: Location | None = None,
    ) -> Self:
        if store.kind != "lsa":
            raise InputError(f"{store.folder} is not an LSA model; `ritz lsa fit` makes one")
        model = cls(tokenizer=tokenizer, memory=memory, scratch=scratch, stop_words=None)
        custom = store.header["facts"]["tokenizer"] == "custom"
        if custom != bool(tokenizer):
            raise InputError(
                f"{store.folder} was fitted with a tokenizer of your own, and code is never "
                "stored; give it again, as in ritz.open(path, tokenizer=...)"
                if custom
                else f"{store.folder} was fitted with the built-in tokenizer; leave `tokenizer` out"
            )
        model._read(store)
        return model

    @staticmethod
    def describe(store: Store) -> dict[str, Any]:
        settings: dict[str, Any] = store.header["settings"]
        facts = store.header["facts"]
        figures = {"k": facts["k"], "stop_words": len(settings["stop_words"])}
        if isinstance(settings["max_df"], float) and settings["max_df"] == 1:
            figures["max_df"] = None  # No limit, which would read like a limit of one document.
        evidence = {key: facts["report"][key] for key in ("converged", "passes")}
        evidence |= {"seconds": facts["seconds"]}
        return settings | figures | {"tokenizer": facts["tokenizer"]} | evidence

    @classmethod
    def inspect(cls, store: Store) -> Self:
        """Open a model for work that tokenizes nothing, so that it needs no tokenizer."""
        custom = store.header["facts"]["tokenizer"] == "custom"
        # A report is drawn after a run, and must keep within whatever budget that had.
        return cls.open(store, str.split if custom else None, SMALLEST_BUDGET)

    @classmethod
    def arrays(cls, stored: "Store | LSA") -> dict[str, Any]:
        model = cls.inspect(stored) if isinstance(stored, Store) else stored
        names = ("ids", "labels", "document_vectors", "s", "terms", "term_vectors")
        return {name: getattr(model, name) for name in names}

    def fit(
        self,
        documents: Any,
        *,
        text: Any = None,
        id: Any = None,
        label: Any = None,
        encoding: str | None = None,
        vocabulary: Any = None,
        counts: bool = False,
        out: Location | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Fit to a path, a list of strings, a dict of id -> text, or a DataFrame.

        text, id, label: name the columns, where they are not obvious.
        vocabulary, counts: `documents` is a documents x words matrix of counts, or a file of one.
        out: save the model there, which is checked before the work begins.
        """
        from ritz.pipeline.lsa.fitting import Counts

        target = None if out is None else folder_at(out)
        counts = counts or vocabulary is not None or hasattr(documents, "nnz")
        kind = "custom" if self.tokenizer else "vocabulary" if counts else "built-in"
        with committing(target, overwrite) if target else nullcontext() as staging:
            with self._refitting(Counts.none(), self.settings, kind, target) as (session, counted):
                if counts:
                    counted.add_matrix(session, documents, vocabulary)
                else:
                    reading = {"text": text, "id": id, "label": label, "encoding": encoding}
                    counted.add_texts(session, documents, self._analyzer(None), reading)
            if target and staging:
                self._collection.write(staging, target.resolved())
        self._homes = Homes()
        if target:
            self._read(open_store(target.url))
        return self

    def fit_transform(self, documents: Any, **options: Any) -> Array:
        return self.fit(documents, **options).document_vectors

    def add(
        self,
        documents: Any,
        *,
        text: Any = None,
        id: Any = None,
        label: Any = None,
        encoding: str | None = None,
    ) -> Self:
        """Count more documents, and update the terms and factors. A known id is replaced."""
        reading = {"text": text, "id": id, "label": label, "encoding": encoding}
        with self._changing(self.settings) as (session, counted):
            counted.add_texts(session, documents, self._retriever.analyzer, reading)
        return self

    def remove(self, ids: Any) -> Self:
        """Drop documents, and update the terms and factors."""
        positions = self._collection.positions_of(ids)
        with self._changing(self.settings) as (session, counted):
            counted.remove(session, positions)
        return self

    def refit(self, **changes: Any) -> Self:
        """Change `k`, the weights, the limits on terms or the SVD's settings. No text is read."""
        allowed = [name for name in asdict(self.settings) if name not in _TOKENIZING]
        if wrong := changes.keys() - allowed:
            raise InputError(f"refit cannot change {min(wrong)}; it takes {', '.join(allowed)}")
        with self._changing(replace(self.settings, **changes)):
            return self

    def save(self, path: Location, overwrite: bool = False) -> None:
        """Commit the model atomically. To its own store, only what has changed is written."""
        collection, target = self._collection, folder_at(path).resolved()
        with self._homes.saving(target, overwrite) as staging:
            collection.write(staging, target)

    @property
    def path(self) -> str | None:
        """The store that it was last opened from or saved to."""
        return self._homes.path

    @property
    def _retriever(self) -> Retriever:
        if self._fitted is None:
            raise InputError("this model is not fitted; call fit(documents), or ritz.open(path)")
        return self._fitted

    def _read(self, store: Store) -> None:
        capacity = capacity_within(self.memory or default_budget())
        self._adopt(Collection.open(store, Cache(capacity // 2)))
        self._homes = Homes(store)

    def _adopt(self, collection: Collection) -> None:
        self.settings = collection.settings
        self._fitted = Retriever(collection, self._analyzer(collection))

    def _analyzer(self, collection: Collection | None) -> Analyzer:
        if collection and collection.facts.tokenizer == "vocabulary":
            return Analyzer(tokenizer=_VocabularyTokenizer(collection.words.values.tolist()))
        return Analyzer(frozenset(self.settings.stop_words), self.settings.stem, self.tokenizer)

    def _changing(self, settings: Settings) -> Any:
        from ritz.pipeline.lsa.fitting import Counts

        collection = self._collection
        return self._refitting(Counts.of(collection), settings, collection.facts.tokenizer, None)

    @contextmanager
    def _refitting(
        self, counts: "Counts", settings: Settings, tokenizer: str, target: Folder | None
    ) -> Iterator[tuple["Session", "Counts"]]:
        """Let the block change `counts`, then factor them. On any error the model is as it was."""
        from ritz.pipeline.lsa.fitting import factor
        from ritz.pipeline.session import Session
        from ritz.pipeline.svd import checked_settings

        checked_settings(settings.k, settings.method, settings.tol, settings.seed, sys.maxsize)
        if self._fitted:
            self._collection.cache.clear()
        started = time.perf_counter()
        with Session(self.memory, self.scratch, target) as session:
            yield session, counts
            self._adopt(factor(session, counts, settings, tokenizer, started))


class _VocabularyTokenizer:
    """For counts that ritz did not make: words lie between spaces, in the vocabulary's case."""

    def __init__(self, words: list[str]) -> None:
        self._spelling = {word.casefold(): word for word in words} | {word: word for word in words}

    def __call__(self, text: str) -> list[str]:
        return [self._spell(word) for word in text.split()]

    def _spell(self, word: str) -> str:
        bare = word.strip(".,;:!?()[]\"'").casefold() or word
        return self._spelling.get(word) or self._spelling.get(bare, bare)
