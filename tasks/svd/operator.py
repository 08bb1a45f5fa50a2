"""The seam between solvers and data: products of a matrix with panels."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import count, zip_longest
from typing import Any, Protocol

import numpy as np

from ritz.storage.matrices.matrix import NNZ, RUNS, START, STOP, Matrix
from ritz.storage.matrices.partition import STRIP_ROWS
from ritz.storage.sources import Array
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.execution.panels import Panel, Span
from ritz.tasks.execution.site import PanelWriter, Site
from ritz.tasks.execution.team import Team, lanes
from ritz.tasks.kernels.sparse import sum_of_squares
from ritz.tasks.svd.strips import Centring, StripProducts, strips_of

_THREAD_WORK = 400_000
"""A pass over fewer entries than this is done sooner than another thread is woken."""


class Operator(Protocol):
    """A matrix A, as solvers see it. Each call is one pass over it."""

    shape: tuple[int, int]
    passes: int
    work: int
    """About how many entries a pass handles."""

    def gram(self, x: Panel) -> Panel:
        """AᵀA·x, in the precision of x."""

    def forward(self, xs: list[Panel]) -> list[Panel]:
        """A·x for each x, in float64."""

    def backward(self, ys: list[Panel]) -> list[Panel]:
        """Aᵀ·y for each y, in float64."""

    def round_trip(self, xs: list[Panel], scales: list[Array]) -> tuple[list[Panel], list[Panel]]:
        """y = A·x·scale and Aᵀ·y for each x. All is computed in float64; y is kept as x is."""


class MatrixOperator:
    """A matrix times 2**`safe_shift`, a factor that keeps its squares far from overflow.

    `centring` is taken off in each product, so the matrix stays sparse.
    """

    def __init__(self, matrix: Matrix, team: Team, centring: Centring | None = None) -> None:
        self.shape, self.passes = matrix.shape, 0
        self.energy: float | None = None
        """The sum of the squared entries. Unless it is given, the first pass measures it."""
        self._shift = safe_shift(matrix)
        self.threads = 1
        """The most threads of a process that may take part. Each needs panels of its own."""
        self.most_panels = 1
        """How many panels a pass has room for."""
        self.matrix, self.centring, self._team = matrix, centring, team
        self._weights = partition_weights(matrix)
        self._largest = int(matrix.partition_bytes.max())
        self.work = int(self._weights.sum())

    @property
    def removed(self) -> float:
        """The norm of what centring takes off."""
        return self.centring.norm if self.centring else 0.0

    def gram(self, x: Panel) -> Panel:
        return self.grams([x])[0]

    def grams(self, xs: list[Panel]) -> list[Panel]:
        return self._sweep("gram", _Pass(xs, [None] * len(xs), [], xs[0].dtype), back=True)

    def forward(self, xs: list[Panel]) -> list[Panel]:
        ys = [self._like(x, 0, _DOUBLE) for x in xs]
        self._sweep("multiply", _Pass(xs, [None] * len(xs), ys, _DOUBLE), back=False)
        return ys

    def backward(self, ys: list[Panel]) -> list[Panel]:
        return self._sweep("multiply-transposed", _Pass([], [], ys, _DOUBLE), back=True)

    def round_trip(self, xs: list[Panel], scales: list[Array]) -> tuple[list[Panel], list[Panel]]:
        ys = [self._like(x, 0, x.dtype) for x in xs]
        return ys, self._sweep("residual", _Pass(xs, [*scales], ys, _DOUBLE), back=True)

    def _like(self, panel: Panel, axis: int, dtype: np.dtype[Any]) -> Panel:
        return self._team.panel(self.shape[axis], panel.width, panel.columns, dtype)

    def _sweep(self, name: str, task: "_Pass", back: bool) -> list[Panel]:
        team, matrix, terms = self._team, self.matrix, count()
        zs = [self._like(panel, 1, task.dtype) for panel in task.xs or task.ys if back]
        if team.workers:
            team.share(task.xs or task.ys)
            # Every job gets these same objects, so they are pickled once.
            xs, sums = ([panel.within(0, panel.rows) for panel in some] for some in (task.xs, zs))

        def job_for(first: int, last: int) -> Any:
            share = _Share(
                matrix, self._weights, self._largest, self._shift, self.threads, next(terms)
            )
            share.centring, share.weighs = self.centring, self.energy is None
            if not team.workers:
                return partial(_sweep_share, name, share, task, zs)
            share.matrix, share.weights = matrix.section(first, last), self._weights[first:last]
            rows = share.matrix.row_span
            sent = _Pass(xs, task.scales, [y.within(*rows) for y in task.ys], task.dtype)
            return partial(_sweep_share, name, share, sent, sums)

        results = team.run(name, self._weights, job_for, remote=True)
        if self.energy is None:
            self.energy = sum(energy for _, energy in results)
        for written, _ in results:
            for y, pieces in zip(task.ys, written, strict=False):
                y.pieces += pieces
        for z in zs:
            z.pieces, z.terms = [(0, z.rows)], len(results)
        self.passes += 1
        return zs


def safe_shift(matrix: Matrix) -> int:
    exponent = math.frexp(matrix.max_abs)[1]
    return -exponent if abs(exponent) > 8 else 0


def partition_weights(matrix: Matrix) -> Array:
    """Each partition's share of a pass. A run costs about as much as two entries."""
    table = matrix.table
    weights: Array = table[:, NNZ] + 2 * table[:, RUNS] + table[:, STOP] - table[:, START]
    return weights


def sweep_bytes(columns: int, row_bytes: int, panels: int, threads: int, partition: int) -> int:
    """A process's working memory for one pass with `panels` panels."""
    each_thread = panels * columns * row_bytes + 2 * partition + 2 * STRIP_ROWS * row_bytes
    return panels * columns * row_bytes + threads * each_thread


_DOUBLE = np.dtype(np.float64)


@dataclass(slots=True)
class _Pass:
    """Multiply by `xs`, writing `ys` if there are any; without `xs`, read `ys`."""

    xs: list[Panel]
    scales: list[Array | None]
    ys: list[Panel]
    dtype: np.dtype[Any]


@dataclass(slots=True)
class _Share:
    matrix: Matrix
    weights: Array
    largest: int
    shift: int
    threads: int
    term: int
    centring: Centring | None = None
    weighs: bool = False


def _sweep_share(
    name: str, share: _Share, task: _Pass, zs: list[Panel], site: Site
) -> tuple[list[list[Span]], float]:
    """One process's part of a pass. Return the pieces that it wrote of each y, and its energy."""
    matrix, dtype, given = share.matrix, task.dtype, task.xs or task.ys
    width, columns = given[0].width, matrix.shape[1]
    busy = int(share.weights.sum()) * len(given) // _THREAD_WORK
    spans = lanes(share.weights, min(site.threads, share.threads, busy))
    if site.shares:
        site.keep_partitions(matrix)
    site.reserve(
        sweep_bytes(columns, width * dtype.itemsize, len(given), len(spans), share.largest)
    )
    rows = matrix.row_span
    # On a cluster, whoever reads y next has other rows of it.
    writers = [PanelWriter(site, y, *rows, hold=not site.shares) for y in task.ys if task.xs]
    xs = [_load(site, x, scale, dtype) for x, scale in zip(task.xs, task.scales, strict=True)]
    removed = share.centring.load(site, rows, columns, share.shift) if share.centring else None

    def work(first: int, last: int) -> tuple[list[Array], float]:
        energy = 0.0
        sums = [allocate((columns, width), dtype) for _ in zs]
        products = [StripProducts(removed, x, z) for x, z in zip_longest(xs, sums)]
        strip_buffer = allocate((min(STRIP_ROWS, rows[1] - rows[0]), width), dtype)
        for partition in site.partitions(matrix, first, last, share.shift):
            site.stop_if_asked()
            energy += sum_of_squares(partition.values) if share.weighs else 0
            for strip in strips_of(partition):
                start, stop = strip.start, strip.stop
                for at, product in enumerate(products):
                    if xs:
                        y = product.forward(strip, strip_buffer[: stop - start])
                    else:
                        y = site.read(task.ys[at], start, stop).astype(dtype, copy=False)
                    if writers:
                        writers[at].put(start, y)
                    if zs:
                        product.add_backward(strip, y)
        return [product.total() for product in products if zs], energy

    lane_sums, energies = zip(*site.parallel(name, work, spans), strict=True)
    xs.clear()
    for z, terms in zip(zs, zip(*lane_sums, strict=True), strict=True):
        if len(terms) > 1:
            site.parallel("sum", partial(_add_up, terms), lanes(columns, len(terms)), brief=True)
        if site.shares or not site.hold(z, 0, columns, terms[0]):
            site.write(z, 0, terms[0], share.term)
    return [writer.close() for writer in writers], sum(energies)


def _load(site: Site, x: Panel, scale: Array | None, dtype: np.dtype[Any]) -> Array:
    array = site.read(x, 0, x.rows)
    if scale is None and x.dtype == dtype:
        return array
    factors = np.zeros(x.width)
    factors[: x.columns] = 1 if scale is None else scale
    scaled: Array = np.multiply(array, factors, out=allocate(array.shape, dtype))
    return scaled


def _add_up(terms: tuple[Array, ...], start: int, stop: int) -> None:
    for term in terms[1:]:
        terms[0][start:stop] += term[start:stop]
