"""Ratings by number, in shards of consecutive rows. A row is a user or, transposed, an item."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from ritz.storage.chunks import bytes_of
from ritz.storage.jit import kernel
from ritz.storage.models.bundles import Bundle
from ritz.storage.parts import Workshop
from ritz.storage.plain import are_below, are_offsets, offsets
from ritz.storage.sources import Array


class Rows(NamedTuple):
    """Some rows' ratings in CSR form. No column comes twice in a row; they are in no order."""

    starts: Array
    columns: Array
    values: Array
    times: Array | None = None
    """Seconds since 1970, or NaN."""

    @classmethod
    def empty(cls, height: int = 0) -> "Rows":
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def stacked(cls, pieces: list["Rows"]) -> "Rows":
        if len(pieces) < 2:
            return pieces[0] if pieces else cls.empty()
        timed = any(piece.times is not None for piece in pieces)
        arrays = zip(*((p.counts, p.columns, p.values) for p in pieces), strict=True)
        counts, columns, values = map(np.concatenate, arrays)
        times = np.concatenate([piece.times_or_nan for piece in pieces]) if timed else None
        return cls(offsets(counts), columns, values, times)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """Each rating's row."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.counts)

    @property
    def times_or_nan(self) -> Array:
        return np.full(len(self.values), np.nan) if self.times is None else self.times

    def sums(self, terms: Array) -> Array:
        """Add up a number for each rating, row by row."""
        sums, filled = np.zeros(self.height), self.starts[:-1] < self.starts[1:]
        sums[filled] = np.add.reduceat(terms, self.starts[:-1][filled]) if len(terms) else 0
        return sums

    def take(self, rows: Array) -> "Rows":
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = offsets(counts)
        shifts = np.repeat(self.starts[rows] - starts[:-1], counts)
        return self._at(starts, np.arange(starts[-1]) + shifts)

    def where(self, kept: Array) -> "Rows":
        return self._at(offsets(kept)[self.starts], kept)

    def without_repeats(self, width: int, summed: bool) -> "Rows":
        """Of a pair's ratings keep the latest, by time and then by place, or else their sum."""
        times = np.empty(0) if self.times is None else self.times
        winners = _winners(self.starts, self.columns, times, width)
        if not len(winners):
            return self
        values = np.bincount(winners, self.values, len(winners)) if summed else self.values
        largest = np.finfo(np.float32).max
        rows = self._replace(values=values.clip(max=largest).astype(np.float32))
        return rows.where(winners == np.arange(len(winners)))

    def _at(self, starts: Array, places: Array) -> "Rows":
        times = None if self.times is None else self.times[places]
        return Rows(starts, self.columns[places], self.values[places], times)


@dataclass(frozen=True, eq=False)
class Shard:
    start: int
    stop: int
    size: int
    width: int
    bundle: Bundle

    @classmethod
    def of(cls, start: int, rows: Rows, width: int, workshop: Workshop | None) -> "Shard":
        bundle = Bundle.of(workshop, **rows._asdict())
        return cls(start, start + rows.height, len(rows.values), width, bundle)

    def load(self, timed: bool = False) -> Rows:
        bundle, size = self.bundle, self.size
        rows = Rows(
            bundle.array("starts", "i8", self.stop - self.start + 1),
            bundle.array("columns", "i4", size),
            bundle.array("values", "f4", size),
            bundle.array("times", "f8", size) if timed and "times" in bundle else None,
        )
        if bundle.part:
            bundle.require("starts", are_offsets(rows.starts, size))
            bundle.require("columns", are_below(rows.columns, self.width))
        return rows


@dataclass(frozen=True, eq=False)
class Ratings:
    shards: list[Shard]
    counts: Array
    column_counts: Array
    mean: float
    deviation: float
    bounds: tuple[float, float]
    digest: str
    workshop: Workshop | None
    """Where the shards are, if not in memory."""

    @classmethod
    def collect(cls, pieces: Iterable[Rows], width: int, workshop: Workshop | None) -> "Ratings":
        """Make a shard of each piece. At least one must have a rating."""
        shards: list[Shard] = []
        counts, column_counts, moments = [], np.zeros(width, np.int64), []
        digest = hashlib.blake2b(digest_size=16)
        for rows in pieces:
            shards.append(Shard.of(shards[-1].stop if shards else 0, rows, width, workshop))
            counts.append(rows.counts)
            digest.update(repr([crc32c(bytes_of(array)) for array in rows[:3]]).encode())
            if len(rows.values):
                moments.append(_survey(rows.columns, rows.values, column_counts))
        sizes, means, variances, lows, highs = np.array(moments).T
        mean = float(np.average(means, weights=sizes))
        deviation = float(np.average(variances + (means - mean) ** 2, weights=sizes) ** 0.5)
        figures = mean, deviation, (float(lows.min()), float(highs.max())), digest.hexdigest()
        return cls(shards, np.concatenate(counts), column_counts, *figures, workshop)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.counts), len(self.column_counts)

    @cached_property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    @property
    def timed(self) -> bool:
        return "times" in self.shards[0].bundle

    def loaded(self, timed: bool = False) -> Iterator[tuple[Shard, Rows]]:
        return ((shard, shard.load(timed)) for shard in self.shards)

    def split(self, held_out: Callable[[Shard, Rows], Array]) -> tuple["Ratings", Rows]:
        """The ratings that `held_out` does not mark, and those that it does."""
        held = []

        def kept() -> Iterator[Rows]:
            for shard, rows in self.loaded(timed=True):
                marks = held_out(shard, rows)
                held.append(rows.where(marks))
                yield rows.where(~marks)

        return Ratings.collect(kept(), self.shape[1], self.workshop), Rows.stacked(held)


def spans_of(edges: Array) -> list[tuple[int, int]]:
    return list(pairwise(np.unique(edges).tolist()))


@kernel
def _winners(starts: Array, columns: Array, times: Array, width: int) -> Array:
    """For each rating, the one that counts for its pair. Empty if no pair comes twice."""
    latest = np.empty(width, np.int64)
    for column in range(width):
        latest[column] = -1
    winners = np.empty(len(columns), np.int64)
    repeats = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            other = latest[columns[at]]
            repeats += other >= starts[row]
            if other < starts[row] or not (len(times) and times[at] < times[other]):
                latest[columns[at]] = at
        for at in range(starts[row], starts[row + 1]):
            winners[at] = latest[columns[at]]
    return winners if repeats else winners[:0]


@kernel
def _survey(columns: Array, values: Array, counts: Array) -> tuple[float, ...]:
    """Count the columns, and return the values' number, mean, variance, least and greatest."""
    first = low = high = np.float64(values[0])
    total = squares = 0.0
    for at in range(len(values)):
        counts[columns[at]] += 1
        value = np.float64(values[at])
        total += value - first
        squares += (value - first) * (value - first)
        low, high = value if value < low else low, value if value > high else high
    size = float(len(values))
    shift = total / size
    return size, first + shift, abs(squares / size - shift * shift), low, high
