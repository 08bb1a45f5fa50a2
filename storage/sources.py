"""The two forms in which readers hand a matrix to ingest, a bounded piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ritz.storage.errors import InputError

Array: TypeAlias = NDArray[Any]

LARGEST_SIDE = 2**32 - 1
"""Most rows or columns of a matrix: indices are stored in 32 bits."""

BATCH_ENTRIES = 2**21
"""About how many entries a reader hands over at once."""


class Entries(NamedTuple):
    """Coordinates, from 0, and their values. In any order; repeats are summed."""

    rows: Array
    columns: Array
    values: Array


class RowBlock(NamedTuple):
    """Consecutive rows in CSR form. Columns may be unsorted; repeats are summed."""

    starts: Array
    """Where each row begins in `columns` and `values`, from 0, and then where the last ends."""
    columns: Array
    values: Array
    width: int
    """The matrix has at least this many columns."""
    labels: Array | None = None
    """One for each row, in every block of a source or in none."""


@dataclass(frozen=True)
class Scattered:
    """A matrix whose entries come in any order."""

    shape: tuple[int, int]
    batches: Iterator[Entries]


@dataclass(frozen=True)
class Ordered:
    """A matrix whose rows come in order. It is as wide as its widest block."""

    blocks: Iterator[RowBlock]
    nnz: int | None = None
    """The number of entries or an estimate, where known. It only sizes the partitions."""


Source: TypeAlias = Scattered | Ordered


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"a matrix has two dimensions, but this has shape {shape}")
    if min(shape) < 1:
        raise InputError(f"the matrix is {shape[0]} x {shape[1]}; it needs a row and a column")
    if max(shape) > LARGEST_SIDE:
        raise InputError(
            f"the matrix is {shape[0]:,} x {shape[1]:,}; the limit is {LARGEST_SIDE:,} a side"
        )


def stored_dtype(given: np.dtype[Any]) -> np.dtype[Any]:
    """float32 stays float32, as does whatever it holds exactly; other real types are float64."""
    if given.kind == "c":
        raise InputError("the matrix has complex values; ritz decomposes real matrices only")
    if given.kind not in "biuf":
        raise InputError(f"the matrix has values of type {given}; convert them to numbers")
    return np.dtype(np.float32 if np.can_cast(given, np.float32) else np.float64)
