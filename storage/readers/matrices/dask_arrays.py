"""Dask arrays, computed a few chunks at a time."""

from collections.abc import Iterator
from itertools import accumulate, product
from math import isnan
from typing import Any

import dask.base
import numpy as np

from ritz.storage.errors import InputError, naming
from ritz.storage.readers.matrices.arrays import as_array, read_array
from ritz.storage.readers.matrices.blocks import Precision, read_blocks
from ritz.storage.readers.matrices.pieces import entries_of
from ritz.storage.sources import (
    BATCH_ENTRIES,
    Entries,
    Ordered,
    Scattered,
    Source,
    check_shape,
    stored_dtype,
)

MOST_CHUNKS_AT_ONCE = 16


def read_dask(array: Any) -> Source:
    stored_dtype(array.dtype)
    check_shape(tuple(1 if isnan(side) else side for side in array.shape))
    if array.numblocks[1] == 1:
        return read_blocks(_computed_chunks(array))
    if any(isnan(side) for side in array.shape):
        array = array.copy().compute_chunk_sizes()
        check_shape(array.shape)
    return Scattered(array.shape, _grid_entries(array))


def _computed_chunks(array: Any) -> Iterator[Any]:
    """Chunks in row-major order. Small ones are computed together, to share Dask's overhead."""
    waiting = array.to_delayed().ravel()
    count = largest = 1
    while len(waiting):
        group, waiting = waiting[:count], waiting[count:]
        for chunk in map(as_array, dask.base.compute(*group)):
            largest = max(largest, getattr(chunk, "nnz", chunk.size))
            yield chunk
        count = max(min(BATCH_ENTRIES // largest, 2 * count, MOST_CHUNKS_AT_ONCE), 1)


def _grid_entries(array: Any) -> Iterator[Entries]:
    corners = product(*(accumulate(sizes[:-1], initial=0) for sizes in array.chunks))
    shapes = product(*array.chunks)
    precision = Precision()
    for (top, left), shape, chunk in zip(corners, shapes, _computed_chunks(array), strict=True):
        if 0 in shape:
            continue
        with naming(f"the chunk at row {top}, column {left}"):
            if chunk.shape != shape:
                raise InputError(f"its shape is {chunk.shape}, but the array declares {shape}")
            source = read_array(chunk)
            batches = entries_of(source.blocks) if isinstance(source, Ordered) else source.batches
            for rows, columns, values in batches:
                # Once shifted, a bad index could land inside a neighbour and pass unseen.
                for index, side in ((rows, shape[0]), (columns, shape[1])):
                    if len(index) and (index.min() < 0 or index.max() >= side):
                        raise InputError(f"an index lies outside its shape, {shape}")
                precision.check(values)
                yield Entries(rows.astype(np.int64) + top, columns.astype(np.int64) + left, values)
