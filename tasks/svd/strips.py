"""Products of a matrix with one block of vectors, strip by strip, with centring taken off."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ritz.storage.matrices.partition import Partition
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, Span
from ritz.tasks.execution.site import Site
from ritz.tasks.kernels.dense import add_weighted_rows, subtract_outer
from ritz.tasks.kernels.sparse import add_transposed, multiply
from ritz.tasks.kernels.vectors import lanes_for


class Strip(NamedTuple):
    start: int
    stop: int
    runs: Array
    rows: Array
    values: Array

    @property
    def entries(self) -> slice:
        return slice(int(self.runs[0, 1]), int(self.runs[-1, 1]))


def strips_of(partition: Partition) -> Iterator[Strip]:
    start, _, table, runs, rows, values = partition
    edges = table.tolist()
    for (top, run), (bottom, end) in zip(edges, edges[1:], strict=False):
        yield Strip(start + top, start + bottom, runs[run : end + 1], rows, values)


class Outer(NamedTuple):
    """The rank-one matrix left·rightᵀ, from row `start` on. No `left` stands for ones."""

    start: int
    left: Array | None
    right: Array

    def left_of(self, start: int, stop: int) -> Array:
        if self.left is None:
            return np.ones(stop - start)
        return self.left[start - self.start : stop - self.start]


@dataclass(frozen=True)
class Centring:
    """The column means, in a panel of one column. In a `transposed` matrix they are row means."""

    means: Panel
    transposed: bool
    norm: float
    """Of all that is taken off, at the operator's scale."""

    def load(self, site: Site, rows: Span, columns: int, shift: int = 0) -> Outer:
        """What to take off some rows, times 2**`shift`."""
        means = site.read(self.means, *(rows if self.transposed else (0, columns)))[:, 0]
        means = np.ldexp(means, shift) if shift else means
        if self.transposed:
            return Outer(rows[0], means, np.ones(columns))
        return Outer(rows[0], None, means)


class StripProducts:
    """One thread's y = B·x and z = Bᵀ·y, where B is the matrix less `removed`.

    Each y is centred before it is used. Correcting AᵀA·x afterwards would square the cancellation.
    """

    def __init__(self, removed: Outer | None, x: Array | None, z: Array | None) -> None:
        """Either may be None where its product is not needed. `z` is cleared."""
        given = z if x is None else x
        assert given is not None
        self._removed, self._x, self._z = removed, given, given if z is None else z
        self._lanes = lanes_for(given.shape[1], given.dtype)
        if z is not None:
            z.fill(0)
        if removed:
            along, self._sum = np.zeros((2, given.shape[1]))
            if x is not None:
                add_weighted_rows(removed.right, x, along, self._lanes)
            self._along = along.astype(given.dtype)

    def forward(self, strip: Strip, y: Array) -> Array:
        multiply(*strip[2:], self._x, y, self._lanes)
        if self._removed:
            subtract_outer(self._removed.left_of(*strip[:2]), self._along, y, self._lanes)
        return y

    def add_backward(self, strip: Strip, y: Array) -> None:
        add_transposed(*strip[2:], y, self._z, self._lanes)
        if self._removed:
            add_weighted_rows(self._removed.left_of(*strip[:2]), y, self._sum, self._lanes)

    def total(self) -> Array:
        """z, once every strip is in."""
        if self._removed:
            amounts = self._sum.astype(self._z.dtype)
            subtract_outer(self._removed.right, amounts, self._z, self._lanes)
        return self._z
