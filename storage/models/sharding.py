"""Sorting a stream of ratings into shards, within a memory budget."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.jit import kernel
from ritz.storage.matrices.ingest import PARTITION_ENTRIES, SHARES, Resources
from ritz.storage.matrices.shuffle import cut, in_row_order, joined
from ritz.storage.models.ids import Ids
from ritz.storage.models.ratings import Ratings, Rows, spans_of
from ritz.storage.parts import Workshop
from ritz.storage.plain import offsets
from ritz.storage.progress import progress
from ritz.storage.readers.ratings.columns import Batch
from ritz.storage.sources import LARGEST_SIDE, Array, Entries
from ritz.storage.threads import map_ahead

_SMALLEST_SHARD = 20_000
ROW_COST = 50
"""Solving for a row takes about as long as this many of its ratings do."""

_TIMED = np.dtype([("value", np.float32), ("time", np.float64)])


class Numbered(NamedTuple):
    ratings: Ratings
    users: Ids
    items: Ids
    repeats: int


def shard_ratings(
    batches: Iterable[Batch],
    known: tuple[Ids, Ids],
    summed: bool,
    resources: Resources,
    place: Callable[[int], Workshop | None],
) -> Numbered:
    """Number the ids after the `known` ones. `place` says where so many bytes should go."""
    ids, counts = list(known), np.zeros(len(known[0]), np.int64)

    def extend(batch: Batch, side: int) -> tuple[Ids, Array]:
        return ids[side].extended(Ids.from_arrow((batch.users, batch.items)[side]))

    def numbered() -> Iterator[Entries]:
        nonlocal counts
        with progress("reading", "ratings") as advance:
            for batch in batches:
                (ids[0], users), (ids[1], items) = map_ahead(partial(extend, batch), (0, 1), 2)
                counts = np.pad(counts, (0, len(ids[0]) - len(counts)))
                counts += np.bincount(users, minlength=len(counts))
                advance(len(users), "")
                yield Entries(users.view(np.uint32), items.view(np.uint32), _packed(batch))
        if not counts.any():
            raise InputError("there are no ratings; give a user, an item and a rating on each row")

    ordered = _sorted(numbered(), resources)
    first = next(ordered)  # Sorting has now read every batch, so `counts` and `ids` are whole.
    total, width = int(counts.sum()), len(ids[1])
    pieces = map_ahead(
        lambda rows: rows.without_repeats(width, summed), _cut(chain([first], ordered), counts), 1
    )
    ratings = Ratings.collect(pieces, width, place(total * (4 + first.values.itemsize)))
    return Numbered(ratings, ids[0], ids[1], total - ratings.size)


def transposed(ratings: Ratings, resources: Resources) -> Ratings:
    """The same ratings by item, without their times."""
    counts = ratings.column_counts
    if ratings.workshop:
        entries = (
            Entries(
                rows.columns.view(np.uint32), (rows.owners + shard.start).view("u4"), rows.values
            )
            for shard, rows in ratings.loaded()
        )
        pieces = _cut(_sorted(entries, resources), counts)
    else:
        starts = offsets(counts)
        cursors = starts.copy()
        users, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        for shard, rows in ratings.loaded():
            _scatter(*rows[:3], shard.start, cursors, users, values)
        pieces = (
            Rows(own - own[0], users[own[0] : own[-1]], values[own[0] : own[-1]])
            for own in (starts[start : stop + 1] for start, stop in _shard_spans(counts))
        )
    return Ratings.collect(pieces, ratings.shape[0], ratings.workshop)


def _packed(batch: Batch) -> Array:
    if batch.times is None:
        return batch.values
    packed = np.empty(len(batch.values), _TIMED)
    packed["value"], packed["time"] = batch.values, batch.times
    return packed.view(f"S{_TIMED.itemsize}")  # Faster to move than records; numba has no "V".


def _unpacked(packed: Array) -> tuple[Array, Array | None]:
    if packed.dtype == np.float32:
        return packed.copy(), None
    return packed.view(_TIMED)["value"].copy(), packed.view(_TIMED)["time"].copy()


def _sorted(entries: Iterable[Entries], resources: Resources) -> Iterator[Entries]:
    memory, threads = resources.memory // 2, resources.threads
    return in_row_order(entries, LARGEST_SIDE, memory, threads, resources.scratch)


def _shard_spans(counts: Array) -> list[tuple[int, int]]:
    """Shards of equal work. They depend on the data alone, and so a seed's result does."""
    costs = offsets(counts + ROW_COST)
    shards = SHARES * -(-int(costs[-1]) // (SHARES * PARTITION_ENTRIES))
    while shards > 1 and costs[-1] < shards * _SMALLEST_SHARD * min(shards, 4):
        shards //= 2
    return spans_of(costs.searchsorted(np.arange(shards + 1) * costs[-1] // shards))


def _cut(ordered: Iterator[Entries], counts: Array) -> Iterator[Rows]:
    waiting: list[Entries] = []
    for start, stop in _shard_spans(counts):
        starts = offsets(counts[start:stop])
        while not waiting or sum(len(piece.rows) for piece in waiting) < starts[-1]:
            waiting.append(next(ordered))
        entries = joined(waiting)
        waiting = [cut(entries, starts[-1], len(entries.rows))]
        _, columns, values = cut(entries, 0, starts[-1])
        yield Rows(starts, columns.view(np.int32).copy(), *_unpacked(values))


@kernel
def _scatter(
    starts: Array,
    columns: Array,
    values: Array,
    first_row: int,
    cursors: Array,
    out_rows: Array,
    out_values: Array,
) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            at = cursors[columns[entry]]
            cursors[columns[entry]] = at + 1
            out_rows[at], out_values[at] = first_row + row, values[entry]
