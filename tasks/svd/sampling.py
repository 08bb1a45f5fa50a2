"""The SVD of a sample of rows and columns, each drawn by its squared norm.

Draws are by priority (Duffield, Lund and Thorup): in one pass, without replacement, and scaled so
that the sample's Gram matrix is an unbiased estimate. Given vectors that are known already, the
norms are of what those leave out, which is adaptive sampling (Deshpande and Vempala).
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ritz.storage.matrices.matrix import Matrix
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.svd.batches import Batch, Reader, map_lanes, merged
from ritz.tasks.svd.factors import as_panel
from ritz.tasks.svd.strips import Centring

_PIECE_ROWS = 512
"""An SVD's cost is cubic in its rows, so a larger sample is decomposed in pieces and merged."""

_COLUMNS_FOR_A_ROW = 8


class _Drawn(NamedTuple):
    """Rows in falling order of priority."""

    priorities: Array
    squares: Array
    rows: Any
    left: Array
    """Each row's multiple of the vector that centring takes off."""


def sampled_factor(
    team: Team,
    matrix: Matrix,
    centring: Centring | None,
    shift: int,
    known: Array,
    samples: int,
    vectors: int,
    seed: tuple[int, ...],
) -> Array:
    """A factor for what the orthonormal columns of `known` leave of the matrix. One pass."""
    columns, sent = matrix.shape[1], as_panel(team, known) if known.size else None
    lane = _Lane(centring, shift, sent and sent.within(0, columns), samples + 1, seed)
    found = map_lanes(team, "sample-rows", matrix, vectors, lane, partial(_finish, samples + 1))
    drawn = _first(samples + 1, found)
    scales = _scales(drawn.priorities, drawn.squares, samples)
    rows = scipy.sparse.diags_array(scales) @ drawn.rows[: len(scales)]
    left, site = drawn.left[: len(scales)] * scales, team.here()
    right = centring.load(site, (0, 1), columns).right if centring else np.zeros(columns)

    random = np.random.default_rng(seed)
    order = random.permutation(len(scales))
    pieces = np.array_split(order, max(len(order) // max(_PIECE_ROWS, 2 * vectors), 1))
    factors = (_piece_factor(rows[at], left[at], right, known, vectors, random) for at in pieces)
    return reduce(lambda first, second: merged([first, second], vectors, site.threads), factors)


def _piece_factor(
    rows: Any, left: Array, right: Array, known: Array, vectors: int, random: np.random.Generator
) -> Array:
    """For Z = `rows` − left·rightᵀ less its part along `known`. U comes from some columns of Z."""
    along = rows @ known - np.outer(left, right @ known)
    lefts, rights = np.column_stack([left, along]), np.column_stack([right, known])
    inner = rows.T @ lefts
    squares = np.bincount(rows.indices, rows.data**2, rows.shape[1])
    squares = squares + np.einsum("ij,ij->i", rights @ (lefts.T @ lefts) - 2 * inner, rights)
    count = _COLUMNS_FOR_A_ROW * rows.shape[0]
    chosen, priorities = _highest(squares, random.random(len(squares)), count + 1)
    scales = _scales(priorities, squares[chosen], count)
    chosen = chosen[: len(scales)]
    small = (rows[:, chosen].toarray() - lefts @ rights[chosen].T) * scales
    u = np.linalg.eigh(small @ small.T)[1][:, : -vectors - 1 : -1]
    factor: Array = rows.T @ u - rights @ (lefts.T @ u)
    return factor


def _highest(squares: Array, uniform: Array, count: int) -> tuple[Array, Array]:
    """The places and priorities of the first `count` draws. Nothing of norm 0 is drawn."""
    priorities = squares / (1 - uniform)
    order = np.argsort(-priorities, kind="stable")[: min(count, int((priorities > 0).sum()))]
    return order, priorities[order]


def _scales(priorities: Array, squares: Array, count: int) -> Array:
    """For the first `count` draws, 1/√chance. The next draw's priority gives that chance."""
    threshold = priorities[count] if len(priorities) > count else 0.0
    scales: Array = np.sqrt(np.maximum(threshold / squares[:count], 1))
    return scales


@dataclass(frozen=True)
class _Lane:
    centring: Centring | None
    shift: int
    known: Panel | None
    count: int
    seed: tuple[int, ...]

    def __call__(self, reader: Reader) -> _Drawn:
        columns, site = reader.section.shape[1], reader.site
        known = site.read(self.known, 0, columns) if self.known else np.empty((columns, 0))
        removed = self.centring.load(site, reader.rows, columns) if self.centring else None
        drawn: list[_Drawn] = []
        for batch in reader.batches(2.0**self.shift):
            batch.removed = removed
            drawn = [_first(self.count, [*drawn, self._draw(batch, known)])]
        return drawn[0]

    def _draw(self, batch: Batch, known: Array) -> _Drawn:
        entries, left = batch.entries(), np.zeros(len(batch))
        squares = np.bincount(entries.row, entries.data**2, len(batch))
        if batch.removed:
            right = batch.removed.right * batch.weights[0]
            left = batch.removed.left_of(batch.start, batch.start + len(batch))
            squares = squares + left * (left * (right @ right) - 2 * (entries @ right))
        squares = squares - (batch.times(known) ** 2).sum(axis=1)
        # A row's luck depends on its number alone, and not on who reads it.
        luck = np.random.Generator(np.random.PCG64((*self.seed, 1)).advance(batch.start))
        chosen, priorities = _highest(squares, luck.random(len(batch)), self.count)
        place = np.full(len(batch), -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        kept = np.flatnonzero((places := place[entries.row]) >= 0)
        rows = scipy.sparse.csr_array(
            (entries.data[kept], (places[kept], entries.col[kept])), (len(chosen), batch.columns)
        )
        return _Drawn(priorities, squares[chosen], rows, left[chosen] * batch.weights[0])


def _finish(count: int, lanes: list[_Drawn], first_row: int, site: Site) -> _Drawn:
    return _first(count, lanes)


def _first(count: int, parts: list[_Drawn]) -> _Drawn:
    priorities, squares, rows, left = zip(*parts, strict=True)
    order = np.argsort(-np.concatenate(priorities), kind="stable")[:count]
    first, second, last = (np.concatenate(part)[order] for part in (priorities, squares, left))
    return _Drawn(first, second, scipy.sparse.vstack(rows, format="csr")[order], last)
