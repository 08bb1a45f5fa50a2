"""Making a collection: counting documents, changing which there are, and factoring the counts."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.pipeline.lsa.collection import Collection, Facts, named
from ritz.pipeline.lsa.settings import Settings
from ritz.pipeline.result import SVD
from ritz.pipeline.session import Session
from ritz.pipeline.svd import svd
from ritz.storage.errors import InputError
from ritz.storage.labels import as_labels
from ritz.storage.matrices.matrix import Matrix
from ritz.storage.models.ids import Ids
from ritz.storage.models.segments import (
    SEGMENT_DOCUMENTS,
    Postings,
    Segment,
    ids_of,
    rewritten,
    write_segment,
)
from ritz.storage.parts import Part, Workshop
from ritz.storage.plain import Strings, write_plain
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array
from ritz.storage.threads import map_ahead
from ritz.tasks.execution.cache import Cache
from ritz.tasks.execution.memory import LIBRARY_BYTES, SMALLEST_BUDGET, return_freed_memory
from ritz.tasks.execution.panels import tiles
from ritz.tasks.execution.team import Team
from ritz.tasks.text.analyzer import Analyzer
from ritz.tasks.text.counting import count_texts, word_totals
from ritz.tasks.text.terms import BLOCK_TERMS, Terms, weighted_matrix, write_document_vectors

logger = logging.getLogger("ritz")

_SMALL_SEGMENT = 2**17
"""Postings. Neighbours below this are joined, so that many small additions do not slow search."""


@dataclass
class Counts:
    """Documents as counts of words: all that a fit needs."""

    segments: list[Segment]
    words: Ids
    next_id: int
    earlier: Collection | None = None
    """The model that these counts began as."""

    @classmethod
    def none(cls) -> "Counts":
        return cls([], Ids(), 0)

    @classmethod
    def of(cls, collection: Collection) -> "Counts":
        return cls(
            list(collection.segments), collection.words, collection.facts.next_id, collection
        )

    def add_texts(
        self, session: Session, source: Any, analyzer: Analyzer, reading: dict[str, Any]
    ) -> None:
        """Count more documents. They replace those with the same ids."""
        from ritz.storage.readers.documents import read_documents

        known = self.earlier.ids.arrow if self.earlier else None
        workshop, batches = Workshop(session.root), read_documents(source, **reading, known=known)
        with session.team_over([workshop.folder]) as team:
            new, self.words = count_texts(
                team, self._with_ids(batches), analyzer, self.words, workshop
            )
        self._append(session, new)

    def add_matrix(self, session: Session, source: Any, vocabulary: Any) -> None:
        """Take a documents x words matrix as the first counts."""
        matrix, workshop, new = session.matrix(source), Workshop(session.root), []
        given = matrix.column_labels if vocabulary is None else as_labels(vocabulary, "vocabulary")
        words = list(map(str, range(matrix.shape[1]) if given is None else given[:].tolist()))
        if len(words) != matrix.shape[1]:
            raise InputError(
                f"the vocabulary has {len(words):,} words and the matrix {matrix.shape[1]:,} "
                "columns; rows must be documents, and columns words"
            )
        self.words = Ids(Strings.of(words))
        _check_distinct(self.words, "the vocabulary repeats", "merge those columns")
        for block in matrix.row_blocks():
            if block.data.min(initial=0) < 0:
                raise InputError("the matrix has negative values; LSA takes counts, `svd` anything")
            for start, stop in tiles(0, block.shape[0], SEGMENT_DOCUMENTS):
                ids = np.arange(self.next_id, self.next_id + stop - start)
                new.append(write_segment(workshop, Postings.from_scipy(block[start:stop]), ids=ids))
                self.next_id += stop - start
        self._append(session, new)

    def remove(self, session: Session, positions: Array) -> None:
        keep = np.ones(sum(segment.height for segment in self.segments), bool)
        keep[positions] = False
        ends = np.cumsum([segment.height for segment in self.segments])
        workshop, left = Workshop(session.root), []
        for segment, own in zip(self.segments, np.split(keep, ends), strict=False):
            if own.any():
                left.append(
                    segment if own.all() else rewritten([segment], own, len(self.words), workshop)
                )
        self.segments = left

    def _with_ids(self, batches: Iterator[Any]) -> Iterator[Any]:
        for texts, ids, labels in batches:
            if ids is None:
                if self.next_id + len(texts) >= 2**63:
                    raise InputError("there are no numbers left above the model's ids; give ids")
                ids = Ids(np.arange(self.next_id, self.next_id + len(texts))).arrow
            # Text ids such as "17" count too, since they name the same documents as integers.
            numbers = (
                ids
                if pa.types.is_integer(ids.type)
                else ids.filter(pc.match_substring_regex(ids, r"^[0-9]{1,18}$"))
            )
            if len(numbers):
                self.next_id = max(self.next_id, pc.max(numbers.cast(pa.int64())).as_py() + 1)
            columns = {"texts": texts, "ids": ids, "labels": labels}
            yield pa.record_batch({name: one for name, one in columns.items() if one is not None})

    def _append(self, session: Session, new: list[Segment]) -> None:
        if not new:
            return
        ids = ids_of(new)
        _check_distinct(ids, "more than one document has the id", "give each its own")
        if not self.segments:
            self.segments = new
            return
        replaced = np.concatenate([ids.find(old.ids()) >= 0 for old in self.segments])
        self.remove(session, np.flatnonzero(replaced))
        self.segments += new
        last = self.segments[-2:]
        height = sum(segment.height for segment in last)
        small = height <= SEGMENT_DOCUMENTS and all(one.entries < _SMALL_SEGMENT for one in last)
        if small and len(last) == 2:
            self.segments[-2:] = [
                rewritten(last, np.ones(height, bool), len(self.words), Workshop(session.root))
            ]


def factor(
    session: Session, counts: Counts, settings: Settings, tokenizer: str, started: float
) -> Collection:
    """Choose and weigh the terms, and decompose the matrix. No text is read."""
    segments, entries = counts.segments, sum(one.entries for one in counts.segments)
    if not any(one.height for one in segments):
        raise InputError("there are no documents; a model needs at least one")
    workshop = Workshop(session.root)
    folders = [workshop.folder, *{segment.part.store.folder.parent for segment in segments}]
    _release_memory()
    with ExitStack() as cleanup:
        spill = None
        if _spills(session, entries):
            spill = cleanup.enter_context(Scratch(session.root)).folder / "matrix.zarr"
        with session.team_over(folders) as team:
            terms, tokens = _choose_terms(team, counts, settings, workshop.new_part())
            matrix = weighted_matrix(team, segments, terms, spill)
        result = _decompose(session, counts, settings, terms, matrix, 0 if spill else entries)
    terms = replace(terms, part=_write_factors(terms, result))
    k, report = len(result.s), result.report.summary()
    del matrix, result
    with session.team_over(folders) as team:
        written = write_document_vectors(team, segments, terms, k, session.machines.capacity // 2)
    seconds = time.perf_counter() - started
    facts = Facts(k, terms.count, tokens, counts.next_id, tokenizer, report, seconds)
    factors, cache = terms.part.with_files(written), Cache(session.capacity // 2)
    return Collection(settings, facts, segments, factors, cache)


def _decompose(
    session: Session, counts: Counts, settings: Settings, terms: Terms, matrix: Matrix, held: int
) -> SVD:
    """`held` is how many of the matrix's entries are in memory."""
    k = min(settings.k, *matrix.shape)
    if k < settings.k:
        logger.info("k is %d: there are %d documents and %d terms", k, *matrix.shape)
    warm = _warm_start_pays(session, matrix)
    start = _earlier_vectors(session, counts.earlier, terms) if warm else None
    taken = _held_bytes(held) + (0 if start is None else start.nbytes)
    return svd(
        matrix,
        k,
        method=settings.method,
        tol=settings.tol,
        seed=settings.seed,
        warm_start=start,
        memory=_memory_left(session, counts, taken),
        scratch=session.root.url if session.root else None,
    )


def _warm_start_pays(session: Session, matrix: Matrix) -> bool:
    """It takes a third of the passes but twice the arithmetic, so it saves only reading."""
    machines = session.machines
    return bool(matrix.partition_bytes.sum() > machines.capacity * max(machines.workers, 1))


def _earlier_vectors(session: Session, earlier: Collection | None, terms: Terms) -> Array | None:
    """V of the model that is being changed, in the new columns, if there is room for it."""
    if earlier is None or 4 * terms.count * earlier.facts.k > _spare(session) // 2:
        return None
    vectors = np.zeros((terms.count + 1, earlier.facts.k), np.float32)  # Lost terms go to row -1.
    columns = terms.columns[earlier.term_words]
    for block, own in enumerate(np.split(columns, earlier.terms.block_starts[1:-1])):
        vectors[own] = earlier.terms.vectors(block, earlier.facts.k, Cache(0))
    return vectors[:-1]


def _spare(session: Session) -> int:
    """What can be held beside the least that an SVD needs."""
    return session.capacity + LIBRARY_BYTES - SMALLEST_BUDGET


def _spills(session: Session, entries: int) -> bool:
    """Whether the weighted matrix goes to scratch."""
    return bool(session.workers) or _held_bytes(entries) > _spare(session) // 4


def _held_bytes(entries: int) -> int:
    return 14 * entries  # At worst, each entry is a run.


def _memory_left(session: Session, counts: Counts, held: int) -> int | None:
    """The SVD's budget. With none given it looks at what is free, which allows for all we hold."""
    if session.asked is None:
        return None
    _release_memory()
    arrow_and_pandas = 80 * 10**6
    held += counts.words.arrow.nbytes + 16 * len(counts.words) + arrow_and_pandas
    return max(session.asked - int(held), SMALLEST_BUDGET)


def _release_memory() -> None:
    pa.default_memory_pool().release_unused()
    return_freed_memory()


def _choose_terms(
    team: Team, counts: Counts, settings: Settings, part: Part
) -> tuple[Terms, float]:
    """Write the terms and their weights in `part`. Also return how many words were counted."""
    totals = word_totals(team, counts.segments, len(counts.words))
    documents = sum(segment.height for segment in counts.segments)
    chosen = settings.choose_terms(totals, documents)
    columns, weights = np.full(len(totals), -1, np.int32), np.zeros(len(totals), np.float32)
    columns[chosen] = np.arange(len(chosen))
    weights[chosen] = settings.weighting.of_words(totals[chosen], documents)
    arrays = {"columns": columns, "weights": weights, "having": totals[:, 0].astype(np.uint32)}
    written = write_plain(part.store.folder, words=counts.words.stored, **arrays)
    return Terms(part.with_files(written), settings.weighting, len(chosen)), float(
        totals[:, 1].sum()
    )


def _write_factors(terms: Terms, result: SVD) -> Part:
    folder = terms.part.store.folder

    def write_block(start: int) -> dict[str, int]:
        vectors = np.ascontiguousarray(result.vt[:, start : start + BLOCK_TERMS].T, np.float32)
        return write_plain(folder, **{f"terms-{start // BLOCK_TERMS}": vectors})

    written = write_plain(folder, s=result.s, residuals=result.report.residuals)
    for block in map_ahead(write_block, range(0, terms.count, BLOCK_TERMS), 2):
        written |= block
    return terms.part.with_files(written)


def _check_distinct(ids: Ids, fault: str, remedy: str) -> None:
    if len(repeated := ids.repeated()):
        raise InputError(f"{fault} {named(ids.at(repeated))}; {remedy}")
