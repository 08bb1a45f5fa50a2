"""From batches of text to segments, and from their words to one vocabulary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.models.ids import Ids
from ritz.storage.models.segments import Segment
from ritz.storage.parts import Part, Workshop
from ritz.storage.progress import progress
from ritz.storage.sources import Array
from ritz.storage.threads import map_ahead
from ritz.tasks.execution.mapping import map_items, map_shares
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.kernels.postings import add_word_totals
from ritz.tasks.text.analyzer import Analyzer

SEGMENT_BYTES = 80 * 10**6
"""A thread's working memory for one segment."""

_OPENING_CHARACTERS = 100
_BATCH_BYTES = 2**24
_SPOOL = "texts.arrow"


def count_texts(
    team: Team, batches: Iterable[Any], analyzer: Analyzer, words: Ids, workshop: Workshop
) -> tuple[list[Segment], Ids]:
    """Make a segment of each Arrow batch of `texts`, `ids` and maybe `labels`.

    Return the segments, and the vocabulary `words` with the new words after it.
    """
    done: list[Segment] = []
    waiting: list[tuple[Segment, Ids]] = []
    with progress("counting", "documents") as advance:
        for wave, sizes in _waves(team, batches, workshop):
            work = partial(_count, analyzer)
            counted = map_items(team, "tokenize", work, wave, sizes, SEGMENT_BYTES)
            wave.clear()
            waiting += counted
            advance(sum(segment.height for segment, _ in counted), "")
            # A merge hashes the whole vocabulary, so it waits for as many words again.
            if sum(len(own) for _, own in waiting) >= len(words):
                words = _merge(words, waiting, done)
    words = _merge(words, waiting, done)
    return [replace(segment, part=Part(segment.part.store, workshop)) for segment in done], words


def word_totals(team: Team, segments: list[Segment], words: int) -> Array:
    """For each word, the totals of `add_word_totals`."""
    sizes = [segment.entries for segment in segments]
    work = partial(_total, words)
    shares = map_shares(team, "count-words", work, segments, sizes, SEGMENT_BYTES + 24 * words)
    while shares[1:]:
        shares[0] += shares.pop(1)
    return shares[0]


def _waves(
    team: Team, batches: Iterable[Any], workshop: Workshop
) -> Iterator[tuple[list[tuple[Part, Any]], list[int]]]:
    """Enough batches to busy every thread. Workers get theirs through scratch."""
    workers, rest = team.workers, iter(batches)
    in_memory = min(4 * team.site.threads, team.site.capacity // (8 * _BATCH_BYTES) * 2)
    count = 4 * workers.count * workers.threads if workers else max(in_memory, 2)
    while True:
        wave, sizes = [], []
        for batch in islice(rest, count):
            part = workshop.new_part()
            sizes.append(batch.nbytes)
            if workers:
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as stream:
                    stream.write(batch)
                part.store.folder.write(_SPOOL, memoryview(sink.getvalue()))
            wave.append((part, None if workers else batch))
        if not wave:
            return
        yield wave, sizes


def _count(analyzer: Analyzer, site: Site, item: tuple[Part, Any]) -> tuple[Segment, Ids]:
    part, batch = item
    if batch is None:
        batch = pa.ipc.open_stream(part.store.folder.read(_SPOOL)).read_next_batch()
        part.store.folder.delete(_SPOOL)
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    texts = columns.pop("texts")
    words, starts, rows, counts = analyzer.count(texts)
    columns["openings"] = pc.utf8_slice_codeunits(texts, 0, _OPENING_CHARACTERS)
    about = {name: Ids.from_arrow(column).stored for name, column in columns.items()}
    about |= {"starts": starts, "rows": rows, "counts": counts}
    return Segment(part, len(texts), len(rows)).with_arrays(**about), Ids.from_arrow(words)


def _merge(words: Ids, waiting: list[tuple[Segment, Ids]], done: list[Segment]) -> Ids:
    """Number the waiting segments' words, and move the segments to `done`."""
    if not waiting:
        return words
    lists = [words, *(own for _, own in waiting)]
    words, numbers = Ids.joined(lists).numbered()
    own = np.split(numbers.view(np.uint32), np.cumsum(list(map(len, lists))))[1:]
    done += map_ahead(lambda at: waiting[at][0].with_arrays(words=own[at]), range(len(waiting)), 2)
    waiting.clear()
    return words


def _total(words: int, site: Site, segments: Sequence[Segment]) -> Array:
    totals = np.zeros((words, 3))
    for segment in segments:
        postings = segment.postings(words)
        add_word_totals(postings.words, postings.starts, postings.counts, totals)
    return totals
