"""Panels: the tall, narrow blocks of vectors that every step of a solver reads and writes."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Span: TypeAlias = tuple[int, int]


@dataclass(eq=False, slots=True)
class Panel:
    """A handle on `rows` x `width` numbers that are written once. Sites hold them, or scratch.

    The first `columns` columns are the vectors. The rest are zeros that fill out the SIMD width.
    The data lasts as long as the handle that the team gave out.
    """

    name: str
    rows: int
    width: int
    columns: int
    dtype: np.dtype[Any]
    pieces: list[Span] = field(default_factory=list)
    """The row ranges that were written as one, in order."""
    terms: int = 1
    """A product that several processes share is the sum of a file from each."""
    registry: set[str] | None = None

    def __del__(self) -> None:
        if self.registry is not None:
            self.registry.discard(self.name)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def pieces_within(self, start: int, stop: int) -> list[Span]:
        first = bisect_right(self.pieces, start, key=lambda piece: piece[1])
        return self.pieces[first : bisect_left(self.pieces, stop, key=lambda piece: piece[0])]

    def within(self, start: int, stop: int) -> "Panel":
        """A handle on some of the rows, to send to a worker. It keeps nothing alive."""
        pieces = self.pieces_within(start, stop)
        return Panel(self.name, self.rows, self.width, self.columns, self.dtype, pieces, self.terms)

    def file(self, piece: Span, term: int = 0) -> str:
        return f"panels/{self.name}.{term}.{piece[0]}-{piece[1]}"


def count_columns(panels: list[Panel]) -> int:
    return sum([panel.columns for panel in panels])


def tiles(start: int, stop: int, height: int) -> list[Span]:
    return [(first, min(first + height, stop)) for first in range(start, stop, height)]
