"""Work that takes a matrix's rows in batches, and sums them up in a few dense vectors.

A *factor* H, of shape (columns, j), stands for some rows X in that H·Hᵀ ≈ XᵀX.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from ritz.storage.display import format_bytes
from ritz.storage.errors import MemoryBudgetError
from ritz.storage.matrices.matrix import NNZ, Matrix
from ritz.storage.matrices.partition import STRIP_ROWS
from ritz.storage.sources import Array
from ritz.storage.threads import map_ahead
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.execution.panels import Span, tiles
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team, lanes
from ritz.tasks.execution.threads import single_threaded_blas
from ritz.tasks.svd.factors import sign_of
from ritz.tasks.svd.plan import Machines
from ritz.tasks.svd.strips import Outer, Strip, StripProducts, strips_of

Result = TypeVar("Result")

WIDTH = 16
BATCH_ENTRIES = 2**21
BATCH_ROWS = 4 * STRIP_ROWS

_DOUBLE = np.dtype(np.float64)
_DIVISORS = 1, 2, 4
_TILE_ROWS = 4096


@dataclass
class Batch:
    """The rows Z = diag(`weights`)·(X − `removed`), with X some consecutive strips."""

    strips: list[Strip]
    columns: int
    weights: Array
    removed: Outer | None = None

    @property
    def start(self) -> int:
        return self.strips[0].start

    def __len__(self) -> int:
        return self.strips[-1].stop - self.start

    def entries(self) -> Any:
        """diag(`weights`)·X as a SciPy COO array."""
        rows, columns, values = (
            np.concatenate(part) for part in zip(*map(self._entries, self.strips), strict=True)
        )
        places = rows, columns.astype(np.int32 if self.columns < 2**31 else np.int64)
        return scipy.sparse.coo_array(
            (values * self.weights[rows], places), (len(self), self.columns)
        )

    def _entries(self, strip: Strip) -> tuple[Array, Array, Array]:
        rows = strip.rows[strip.entries] + np.int32(strip.start - self.start)
        return (
            rows,
            strip.runs[:-1, 0].repeat(np.diff(strip.runs[:, 1])),
            strip.values[strip.entries],
        )

    def times(self, x: Array) -> Array:
        """Z·x"""
        return _by_panels(self._forward, x, len(self))

    def add_transposed(self, y: Array, total: Array) -> None:
        """total += Zᵀ·y"""
        _by_panels(self._backward, y, self.columns, total)

    def add_gram(self, x: Array, total: Array) -> None:
        """total += ZᵀZ·x"""
        _by_panels(lambda panel: self._backward(self._forward(panel)), x, self.columns, total)

    def add_outer(self, y: Array, total: Array) -> None:
        """total += ZZᵀ·y"""
        _by_panels(lambda panel: self._forward(self._backward(panel)), y, len(self), total)

    def _forward(self, x: Array) -> Array:
        y, products = allocate((len(self), WIDTH), _DOUBLE), StripProducts(self.removed, x, None)
        for strip in self.strips:
            products.forward(strip, y[strip.start - self.start : strip.stop - self.start])
        y *= self.weights[:, None]
        return y

    def _backward(self, y: Array) -> Array:
        y *= self.weights[:, None]
        products = StripProducts(self.removed, None, allocate((self.columns, WIDTH), _DOUBLE))
        for strip in self.strips:
            products.add_backward(strip, y[strip.start - self.start : strip.stop - self.start])
        return products.total()


def _by_panels(
    product: Callable[[Array], Array], given: Array, rows: int, total: Array | None = None
) -> Array:
    total = np.zeros((rows, given.shape[1])) if total is None else total
    panel = allocate((len(given), WIDTH), _DOUBLE)
    for first, last in tiles(0, given.shape[1], WIDTH):
        panel[:, : last - first], panel[:, last - first :] = given[:, first:last], 0
        total[:, first:last] += product(panel)[:, : last - first]
    return total


@dataclass(frozen=True)
class Reader:
    """One thread's rows."""

    section: Matrix
    site: Site
    divisor: int
    """By how much batches are smaller than usual, for want of memory."""

    @property
    def rows(self) -> Span:
        return self.section.row_span

    def batches(self, weight: float) -> Iterator[Batch]:
        """Of about equal size: a short one would cost as much dense work as the others."""
        section, columns = self.section, self.section.shape[1]
        entries = section.nnz / max(section.nnz * self.divisor // BATCH_ENTRIES, 1)
        strips: list[Strip] = []
        held = 0
        for partition in section.partitions():
            self.site.stop_if_asked()
            for strip in strips_of(partition):
                tall = strips and strip.stop - strips[0].start > BATCH_ROWS // self.divisor
                if tall or held > entries * 0.9:
                    yield Batch(strips, columns, np.full(strip.start - strips[0].start, weight))
                    strips, held = [], 0
                strips.append(strip)
                held += strip.entries.stop - strip.entries.start
        yield Batch(strips, columns, np.full(strips[-1].stop - strips[0].start, weight))


def check_room(matrix: Matrix, vectors: int, machines: Machines, title: str) -> None:
    held = _held_bytes(matrix, vectors)
    needed = max(_lane_bytes(matrix, vectors, _DIVISORS[-1]), held) + held
    if (lacking := needed - min(machines.capacity, machines.driver_capacity)) > 0:
        raise MemoryBudgetError(
            f"{title} keeps {vectors} vectors of {matrix.shape[1]:,} numbers in memory at this k; "
            f"lower k, raise `memory` by {format_bytes(1.4 * lacking)}, or use `svd`'s default "
            "method, which can work from disk"
        )


def _held_bytes(matrix: Matrix, vectors: int) -> int:
    """The factor that a pass starts from, and the one that the lanes' are merged into."""
    return 16 * matrix.shape[1] * vectors


def _lane_bytes(matrix: Matrix, vectors: int, divisor: int) -> int:
    """A thread's memory for its factor and for a batch."""
    rows, columns = min(matrix.shape[0], BATCH_ROWS // divisor), matrix.shape[1]
    sparse = 3 * int(matrix.partition_bytes.max()) + 36 * min(matrix.nnz, BATCH_ENTRIES // divisor)
    dense = (vectors + WIDTH) * (columns + 5 * min(rows, columns)) + 2 * WIDTH * (rows + columns)
    return sparse + 8 * dense + 64 * (vectors + WIDTH) ** 2


def map_lanes(
    team: Team,
    name: str,
    matrix: Matrix,
    vectors: int,
    learn: Callable[[Reader], Result],
    finish: Callable[[list[Result], int, Site], Any],
) -> list[Any]:
    """Each thread `learn`s from its rows, and each process `finish`es its threads' results.

    `finish` is also given the process's first row, which tells the processes apart.
    """

    def job_for(first: int, last: int) -> Any:
        return partial(_run_lanes, name, matrix.section(first, last), vectors, learn, finish)

    results = team.run(name, matrix.table[:, NNZ] + 1, job_for, remote=True)
    team.end_phase()
    return results


def _run_lanes(
    name: str, section: Matrix, vectors: int, learn: Any, finish: Any, site: Site
) -> Any:
    held = _held_bytes(section, vectors)
    threads = max(min(site.threads, section.nnz * 8 // BATCH_ENTRIES), 1)
    for divisor in _DIVISORS:
        each = _lane_bytes(section, vectors, divisor)
        if held + threads * each <= site.capacity:
            break
    spans = lanes(section.table[:, NNZ] + 1, min(threads, (site.capacity - held) // each))
    site.reserve(held + len(spans) * each)

    def work(first: int, last: int) -> Any:
        return learn(Reader(section.section(first, last), site, divisor))

    with single_threaded_blas():
        return finish(site.parallel(name, work, spans), section.row_span[0], site)


def merged(factors: list[Array], vectors: int, threads: int) -> Array:
    """The best factor with so many vectors for all the rows that `factors` stand for.

    Its columns are orthogonal, and as long as their singular values.
    """
    spans = tiles(0, len(factors[0]), _TILE_ROWS)

    def joined(start: int, stop: int) -> Array:
        return np.hstack([factor[start:stop] for factor in factors])

    def gram_of(span: Span) -> Any:
        return (tile := joined(*span)).T @ tile

    gram = sum(map_ahead(gram_of, spans, threads))
    turn = np.ascontiguousarray(np.linalg.eigh(gram)[1][:, : -vectors - 1 : -1])
    out = allocate((len(factors[0]), turn.shape[1]), _DOUBLE)
    list(map_ahead(lambda at: np.matmul(joined(*at), turn, out=out[slice(*at)]), spans, threads))
    return out


def principal_axes(factor: Array, k: int) -> tuple[Array, Array]:
    """The k leading left singular vectors of a factor, as rows with fixed signs, and the values."""
    squares, turn = np.linalg.eigh(factor.T @ factor)
    if squares[-k] > squares[-1] * 1e-6:
        values = np.sqrt(squares[: -k - 1 : -1])
        vectors = (turn[:, : -k - 1 : -1] / values).T @ factor.T
    else:  # Slower, but it loses no digits, and completes the set if the rank is below k.
        vectors, values, _ = np.linalg.svd(factor, full_matrices=False)
        vectors, values = vectors[:, :k].T.copy(), values[:k]
    for vector in vectors:
        vector *= sign_of(vector, np.abs(vector).max())
    return vectors, values


def turn_in_place(factor: Array, weights: Array) -> None:
    """factor = factor @ weights, with no second copy of it."""
    for start, stop in tiles(0, len(factor), _TILE_ROWS):
        factor[start:stop] = factor[start:stop] @ weights
