"""Passes of stochastic gradient descent, in parallel over rotating diagonals of blocks.

Users and items are each cut into B bands. In stratum s, user band b meets item band (b + s) mod B,
so no two blocks share a vector. B depends only on the data, and so the result does. Users'
vectors stay with their workers, and only the items' travel.
"""

import math
import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import dask.config
import numpy as np

from ritz.storage.models.ratings import Ratings, Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.shards import map_shards
from ritz.tasks.cf.trainer import Problem, WorkLost
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS, Layout, aligned, lanes_of
from ritz.tasks.execution.panels import Panel
from ritz.tasks.execution.site import PanelWriter, Site
from ritz.tasks.execution.team import split
from ritz.tasks.kernels.descent import descend, into_blocks

MOST_BANDS = 8
"""Each band more is another exchange between workers in every pass."""

_BLOCK_RATINGS = 100_000
_STEADY = 200
"""Ratings. Up to about this many, a row's step keeps its length."""

_HOLDING = threading.Lock()
_WORD = np.dtype(np.uint32)


class Piece(NamedTuple):
    """One shard's ratings, sorted by band of items."""

    start: int
    stop: int
    entries: Panel
    edges: list[int]


@dataclass(frozen=True)
class Band:
    number: int
    start: int
    stop: int
    size: int
    pieces: list[Piece]


class Move(NamedTuple):
    """What one pass does."""

    step: float
    columns: Array
    """As `descend` takes them."""
    validating: bool
    """Whether the held-out ratings are measured. If not, they are learned like the rest."""


@dataclass
class _Resident:
    users: Array
    rates: Array
    stamp: int


_residents: WeakKeyDictionary[Site, dict[int, _Resident]] = WeakKeyDictionary()


class Strata:
    def __init__(self, problem: Problem, held_out: float) -> None:
        self._team, self._layout = problem.team, problem.layout
        self._rates = [_rates(problem, side) for side in (USERS, ITEMS)]
        self._stamp, self._sent = 0, False
        shards, count = problem.ratings.shards, _band_count(problem.ratings)
        self._panels = {one.start: self._team.panel(one.size, 3, 3, _WORD) for one in shards}
        handles = {start: panel.within(0, 0) for start, panel in self._panels.items()}
        chance, seed = round(held_out * 65536), problem.seed % 2**30
        work = partial(_sort_band, self._layout, count, chance, seed, handles)
        jobs = [_Shards.of(shards[first:last]) for first, last in split(len(shards), [1] * count)]
        results = zip(jobs, map_shards(self._team, "cf-blocks", work, jobs), strict=True)
        self._bands = [
            Band(number, job.start, job.stop, job.size, pieces)
            for number, (job, (pieces,)) in enumerate(results)
        ]
        edges = [piece.edges for band in self._bands for piece in band.pieces]
        self.held_out = sum(own[-1] - own[count] for own in edges)

    def sweep(self, users: Array, items: Array, move: Move, turn: int) -> Array:
        """One pass. Return the sums of squared errors in training and in validation."""
        count, squares = len(self._bands), np.zeros(2)
        if not self._sent:
            self._stamp += 1
            settle = partial(_settle, self._stamp)
            own = users, self._rates[USERS]
            list(map_shards(self._team, "cf-users", settle, self._bands, by_row=own))
        self._sent = False
        blocks = [aligned(items[band::count]) for band in range(count)]
        rates = [self._rates[ITEMS][band::count] * np.float32(move.step) for band in range(count)]
        for stratum in range(turn, turn + count):
            self._stamp += 1
            meetings = [(band.number + stratum) % count for band in self._bands]
            work = partial(_descend_block, self._layout, move, self._stamp, meetings)
            given = [[blocks[met], rates[met]] for met in meetings]
            results = map_shards(self._team, "cf-blocks", work, self._bands, by_job=given)
            for met, (block, errors) in zip(meetings, results, strict=True):
                blocks[met] = block
                squares += errors
        for band, block in enumerate(blocks):
            items[band::count] = block
        self._sent = True
        return squares

    def gather(self, users: Array) -> None:
        if self._sent and self._team.workers:
            self._sent = False
            results = map_shards(
                self._team, "cf-gather", partial(_hand_over, self._stamp), self._bands
            )
            for band, (vectors,) in zip(self._bands, results, strict=True):
                users[band.start : band.stop] = vectors
            self._sent = True


class _Shards(NamedTuple):
    start: int
    stop: int
    size: int
    shards: list[Shard]

    @classmethod
    def of(cls, shards: list[Shard]) -> "_Shards":
        return cls(shards[0].start, shards[-1].stop, sum(one.size for one in shards), shards)


def _band_count(ratings: Ratings) -> int:
    """A power of two. Past four, each block must be worth the exchange that it costs."""
    worthwhile = max(4, math.isqrt(ratings.size // _BLOCK_RATINGS))
    most = min(len(ratings.shards), dask.config.get("ritz.sgd-bands", MOST_BANDS), worthwhile)
    return 1 << max(int(most).bit_length() - 1, 0)


def _rates(problem: Problem, side: int) -> Array:
    """Each row's step, which falls with its ratings as in AdaGrad, and that times its penalty."""
    counts, prior = problem.counts(side).clip(1), problem.ridge_prior(side)
    steps = (1 + counts / _STEADY) ** -0.5
    decays = steps * prior.ridge * counts ** (prior.power - 1)
    return np.column_stack([steps, decays]).astype(SINGLE)


def _sort_band(
    layout: Layout,
    bands: int,
    held_out: int,
    seed: int,
    panels: dict[int, Panel],
    site: Site,
    job: _Shards,
) -> tuple[list[Piece]]:
    pieces = []
    for shard in filter(lambda shard: shard.size, job.shards):
        rows, panel = shard.load(), panels[shard.start]
        with _HOLDING:
            writer = PanelWriter(site, panel, 0, shard.size)
        entries, bits = writer.blank(0, shard.size), layout.standardized(rows.values).view(_WORD)
        edges = into_blocks(*rows[:2], bits, bands, held_out, seed * 7919 + shard.start, entries)
        writer.done(0, entries)
        written = replace(panel, pieces=writer.close())
        pieces.append(Piece(shard.start, shard.stop, written, edges.tolist()))
    return (pieces,)


def _settle(stamp: int, site: Site, band: Band, users: Array, rates: Array) -> tuple[()]:
    """On threads `users` is the driver's own memory, which then needs no gathering."""
    _residents.setdefault(site, {})[band.number] = _Resident(users, rates, stamp)
    return ()


def _resident(stamp: int, site: Site, band: Band) -> _Resident:
    resident = _residents.get(site, {}).get(band.number)
    if resident is None or resident.stamp != stamp:
        raise WorkLost
    return resident


def _hand_over(stamp: int, site: Site, band: Band) -> tuple[Array]:
    return (_resident(stamp, site, band).users,)


def _descend_block(
    layout: Layout,
    move: Move,
    stamp: int,
    meetings: list[int],
    site: Site,
    band: Band,
    items: Array,
    item_rates: Array,
) -> tuple[Array, Array]:
    resident, squares = _resident(stamp - 1, site, band), np.zeros(2)
    resident.stamp = stamp
    for held in (0, 1):
        block, measured = meetings[band.number] + held * len(meetings), held and move.validating
        for piece in band.pieces:
            if piece.edges[block] < piece.edges[block + 1]:
                entries = site.read(piece.entries, *piece.edges[block : block + 2])
                own = slice(piece.start - band.start, piece.stop - band.start)
                squares[int(measured)] += descend(
                    entries,
                    entries.view(SINGLE),
                    (resident.users[own], items),
                    (resident.rates[own] * np.float32(move.step), item_rates),
                    move.columns[: 0 if measured else None],
                    layout.size * bool(layout.knots),
                    lanes_of(items),
                )
    return items, squares
