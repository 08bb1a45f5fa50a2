"""Matrices that arrive as several in-memory blocks."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeGuard

import numpy as np

from ritz.storage.errors import InputError, naming
from ritz.storage.matrices.checks import CheckedEntries
from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.matrices.arrays import as_array, is_array, read_array
from ritz.storage.readers.matrices.pieces import gather, join_rows, regrouped
from ritz.storage.sources import Array, Ordered, RowBlock, Scattered, Source, stored_dtype
from ritz.storage.threads import drain


class Precision:
    """Refuses values that the type chosen by the first block would round."""

    def __init__(self) -> None:
        self._dtype: np.dtype[np.floating] | None = None

    def check(self, values: Array) -> None:
        needed = stored_dtype(values.dtype)
        if self._dtype is None:
            self._dtype = needed
        if needed.itemsize <= self._dtype.itemsize:
            return
        with np.errstate(over="ignore"):
            rounded = values.astype(self._dtype)
        if not np.array_equal(rounded, values, equal_nan=True):
            raise InputError(
                f"its {values.dtype} values do not fit the {self._dtype} that the first block "
                "set; give every block the same dtype"
            )


def read_blocks(blocks: Iterable[object]) -> Ordered:
    """Row blocks, stacked in order. `blocks` is read once."""
    return Ordered(_stacked(blocks))


def is_stream(source: object) -> TypeGuard[Iterable[object]]:
    """Whether `source` is row blocks, as opposed to one matrix or its path."""
    if isinstance(source, str | bytes | Mapping | io.IOBase) or not isinstance(source, Iterable):
        return False
    return not (is_array(source) or is_instance(source, "anndata", "AnnData"))


def read_rounds(blocks: Iterable[object], entries: int) -> Iterator[Ordered]:
    """Blocks of any widths and types, as sources of about so many entries.

    Whatever stops the stream, the blocks before it are handed over first.
    """
    waiting: list[RowBlock] = []
    count = 0

    def gathered() -> Ordered:
        return Ordered(regrouped(drain(deque(waiting)), join_rows), count)

    try:
        for number, block in enumerate(blocks):
            with naming(f"row block {number} (counting from 0)"):
                pieces = [*map(_checked_copy, _pieces_of(block))]
            waiting += pieces
            count += sum(len(piece.values) + len(piece.starts) for piece in pieces)
            if count >= entries:
                source, waiting, count = gathered(), [], 0
                yield source
    except (Exception, KeyboardInterrupt):
        if waiting:
            yield gathered()
        raise
    if waiting:
        yield gathered()


def _pieces_of(block: object) -> Iterable[RowBlock]:
    if isinstance(block, RowBlock):
        return [block]
    array = _as_block(block)
    return [] if array.shape[:1] == (0,) else _in_row_order(read_array(array))


def _checked_copy(piece: RowBlock) -> RowBlock:
    """The stream may use its arrays again."""
    (entries,) = CheckedEntries(Ordered(iter([piece._replace(labels=None)])))
    values = entries.values.astype(np.float64)
    return RowBlock(piece.starts.copy(), entries.columns.copy(), values, piece.width)


def _as_block(block: object) -> Any:
    if not is_array(block) and not isinstance(block, list | tuple):
        raise InputError(f"it is a {type(block).__name__}, not a sparse or dense array")
    return as_array(block)


def _stacked(blocks: Iterable[object]) -> Iterator[RowBlock]:
    width = None
    has_rows = False
    precision = Precision()
    for number, block in enumerate(blocks):
        with naming(f"row block {number} (counting from 0)"):
            array = _as_block(block)
            if len(array.shape) == 2:
                width = array.shape[1] if width is None else width
                if array.shape[1] != width:
                    raise InputError(
                        f"it has {array.shape[1]:,} columns, but earlier blocks have {width:,}"
                    )
                if array.shape[0] == 0:
                    continue
            has_rows = True
            for piece in _in_row_order(read_array(array)):
                precision.check(piece.values)
                yield piece
    if not has_rows:
        raise InputError("the row blocks hold no rows; an iterator can be read only once")


def _in_row_order(source: Source) -> Iterator[RowBlock]:
    if isinstance(source, Scattered):
        return _in_row_order(read_array(gather(source.shape, source.batches).tocsr()))
    return source.blocks
