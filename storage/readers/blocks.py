"""Matrices that arrive as several in-memory blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.readers.arrays import as_array, is_array, read_array
from ritz.storage.readers.pieces import gather
from ritz.storage.sources import Array, Ordered, RowBlock, Scattered, Source, stored_dtype


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Begin the message of any InputError with `place`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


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


def _stacked(blocks: Iterable[object]) -> Iterator[RowBlock]:
    width = None
    has_rows = False
    precision = Precision()
    for number, block in enumerate(blocks):
        with naming(f"row block {number} (counting from 0)"):
            if not is_array(block) and not isinstance(block, list | tuple):
                raise InputError(f"it is a {type(block).__name__}, not a sparse or dense array")
            array = as_array(block)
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
