"""A text collection as segments: up to 16,384 documents each, with their words' postings."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ritz.storage.models.ids import Ids
from ritz.storage.parts import Part, Workshop
from ritz.storage.plain import (
    Strings,
    are_below,
    are_offsets,
    read_ids,
    read_plain,
    read_strings,
    require,
    write_plain,
)
from ritz.storage.sources import Array

SEGMENT_DOCUMENTS = 2**14
"""A segment becomes one strip of the weighted matrix."""


class Postings(NamedTuple):
    """For each word that occurs in some texts, which of them have it and how often."""

    height: int
    words: Array
    """uint32 numbers in the collection's vocabulary, in no order."""
    starts: Array
    rows: Array
    counts: Array

    @classmethod
    def from_scipy(cls, counts: Any) -> Self:
        """From texts x words counts, in time and memory that do not depend on the width."""
        entries = counts.tocoo()
        entries.eliminate_zeros()
        order = np.lexsort((entries.row, entries.col))
        words, starts = np.unique(entries.col[order], return_index=True)
        starts = np.append(starts, len(order))
        rows, values = entries.row[order].astype("u2"), entries.data[order].astype("f4")
        return cls(counts.shape[0], words.astype("u4"), starts.astype("u4"), rows, values)

    def to_scipy(self, width: int) -> Any:
        import scipy.sparse

        places = self.rows, self.words.repeat(np.diff(self.starts))
        return scipy.sparse.csr_array((self.counts, places), shape=(self.height, width))


@dataclass(frozen=True, eq=False)
class Segment:
    part: Part
    height: int
    entries: int

    def postings(self, vocabulary_size: int) -> Postings:
        store = self.part.store
        words = read_plain(store, "words", "u4", None)
        starts = read_plain(store, "starts", "u4", len(words) + 1)
        rows = read_plain(store, "rows", "u2", self.entries)
        require(store, "words", are_below(words, vocabulary_size))
        require(store, "starts", are_offsets(starts, self.entries))
        require(store, "rows", are_below(rows, min(self.height, SEGMENT_DOCUMENTS)))
        return Postings(
            self.height, words, starts, rows, read_plain(store, "counts", "f4", self.entries)
        )

    def ids(self) -> Ids:
        return Ids(read_ids(self.part.store, "ids", self.height))

    def texts(self, name: str) -> Strings:
        """The documents' "labels" or "openings"; empty ones where there are none."""
        store, count = self.part.store, self.height
        return read_strings(store, name, count) if store.has(name) else Strings.of([""] * count)

    def with_arrays(self, **arrays: Array | Strings) -> Self:
        """Write more arrays of a segment that is being made."""
        return replace(
            self, part=self.part.with_files(write_plain(self.part.store.folder, **arrays))
        )


def write_segment(workshop: Workshop, postings: Postings, **about: Array | Strings) -> Segment:
    """`about` is the documents' "ids", and perhaps their "labels" and "openings"."""
    height, words, starts, rows, counts = postings
    segment = Segment(workshop.new_part(), height, len(rows))
    return segment.with_arrays(words=words, starts=starts, rows=rows, counts=counts, **about)


def ids_of(segments: list[Segment]) -> Ids:
    return Ids.joined(segment.ids() for segment in segments)


def rewritten(segments: list[Segment], keep: Array, width: int, workshop: Workshop) -> Segment:
    """One segment of the documents of these for which `keep` is true."""
    import scipy.sparse

    counts = scipy.sparse.vstack([old.postings(width).to_scipy(width) for old in segments], "csr")
    about = {"ids": ids_of(segments)} | {
        name: Ids.joined(Ids(old.texts(name)) for old in segments)
        for name in ("labels", "openings")
    }
    kept = {name: column.take(np.flatnonzero(keep)).stored for name, column in about.items()}
    return write_segment(workshop, Postings.from_scipy(counts[keep]), **kept)
