"""The terms of a model: which words they are, what they weigh, and their vectors."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ritz.storage.folders import Folder
from ritz.storage.matrices.matrix import Matrix, assemble_matrix, write_partition
from ritz.storage.matrices.partition import Partition, join_runs, place_runs
from ritz.storage.models.segments import Postings, Segment
from ritz.storage.parts import Part
from ritz.storage.plain import read_plain, require, write_plain
from ritz.storage.sources import Array
from ritz.storage.store import Checksums
from ritz.tasks.execution.cache import Cache
from ritz.tasks.execution.mapping import map_items
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.kernels.postings import project
from ritz.tasks.text.counting import SEGMENT_BYTES
from ritz.tasks.text.weights import Weighting

BLOCK_TERMS = 2**13


@dataclass(frozen=True)
class Terms:
    """Reads the arrays `columns`, `weights` and `terms-<block>` of a model's factors."""

    part: Part
    weighting: Weighting
    count: int

    def __reduce__(self) -> tuple[object, ...]:
        return Terms, (self.part, self.weighting, self.count)  # Workers read the arrays themselves.

    @cached_property
    def columns(self) -> Array:
        """Each word's column in the matrix, or -1."""
        columns = read_plain(self.part.store, "columns", "i4", None)
        in_order = np.array_equal(columns[columns >= 0], np.arange(self.count))
        require(self.part.store, "columns", in_order)
        return columns

    @cached_property
    def weights(self) -> Array:
        """Each word's global weight, or 0."""
        return read_plain(self.part.store, "weights", "f4", len(self.columns))

    @property
    def block_starts(self) -> Array:
        return np.append(np.arange(0, self.count, BLOCK_TERMS), self.count)

    def vectors(self, block: int, k: int, cache: Cache) -> Array:
        """A block of rows of V."""
        shape = min(BLOCK_TERMS, self.count - block * BLOCK_TERMS), k
        name = f"terms-{block}"
        return cache.get(name, lambda: read_plain(self.part.store, name, "f4", *shape))

    def weigh(self, postings: Postings) -> Array:
        return self.weighting.of_postings(postings, self.weights)

    def fold_in(self, postings: Postings, k: int, cache: Cache) -> Array:
        """X·V, for the texts of `postings`."""
        values, out = self.weigh(postings), np.zeros((postings.height, k), np.float32)
        blocks, places = np.divmod(self.columns[postings.words], BLOCK_TERMS)
        runs = blocks.argsort(kind="stable")
        found, firsts = np.unique(blocks[runs], return_index=True)
        for block, chosen in zip(found.tolist(), np.split(runs, firsts[1:]), strict=False):
            if block >= 0:
                vectors = self.vectors(block, k, cache)
                project(
                    chosen, places[chosen], postings.starts, postings.rows, values, vectors, out
                )
        return out


def weighted_matrix(
    team: Team, segments: list[Segment], terms: Terms, folder: Folder | None
) -> Matrix:
    """The documents x terms matrix, a partition for each segment: in `folder`, or in memory."""
    sizes = [segment.entries for segment in segments]
    starts = np.cumsum([0, *(segment.height for segment in segments)]).tolist()
    items = list(zip(starts, segments, strict=False))
    built = map_items(team, "weigh", partial(_weigh, terms, folder), items, sizes, SEGMENT_BYTES)
    table, largest, results = zip(*built, strict=True)
    held = [] if folder else list(results)
    checksums = {name: value for files in results if folder for name, value in files.items()}
    shape, dtype = (starts[-1], terms.count), np.dtype(np.float32)
    return assemble_matrix(shape, dtype, max(largest), list(table), held, folder, checksums)


def write_document_vectors(
    team: Team, segments: list[Segment], terms: Terms, k: int, room: int
) -> Checksums:
    """Fold every document in. Each process may keep `room` bytes of V."""
    sizes = [segment.entries for segment in segments]
    work = partial(_fold_in, terms, k, Cache(room))
    written = map_items(team, "fold-in", work, segments, sizes, SEGMENT_BYTES)
    return {name: value for files in written for name, value in files.items()}


def _weigh(
    terms: Terms, folder: Folder | None, site: Site, item: tuple[int, Segment]
) -> tuple[tuple[int, int, int, int], float, Partition | Checksums]:
    start, segment = item
    partition = _as_partition(start, segment.postings(len(terms.columns)), terms)
    kept = write_partition(folder, partition) if folder else partition
    return partition.table_row, float(partition.values.max(initial=0)), kept


def _as_partition(start: int, postings: Postings, terms: Terms) -> Partition:
    """Postings are runs already. They only need to be put in order of length."""
    columns = terms.columns[postings.words]
    lengths = np.diff(postings.starts) * (columns >= 0)
    runs = place_runs(lengths.copy(), 0)
    sources, sizes = runs[:, 0].copy(), lengths[runs[:, 0]]
    entries = (postings.starts[sources].astype(np.intp) - runs[:, 1]).repeat(sizes)
    entries += np.arange(len(entries))
    runs[:, 0] = columns[sources]
    strips = np.array([[0, 0], [postings.height, len(runs)]], np.uint32)
    rows, values = postings.rows.take(entries), terms.weigh(postings).take(entries)
    return Partition(
        start, start + postings.height, strips, join_runs([runs], len(rows)), rows, values
    )


def _fold_in(terms: Terms, k: int, cache: Cache, site: Site, segment: Segment) -> Checksums:
    vectors = terms.fold_in(segment.postings(len(terms.columns)), k, cache)
    return write_plain(terms.part.store.folder, **{f"documents-{segment.part.name}": vectors})
