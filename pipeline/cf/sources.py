"""Ratings from anywhere: files and frames, a stored matrix, or a recommender's own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.stores import existing_matrix
from ritz.storage.errors import InputError
from ritz.storage.folders import folder_at
from ritz.storage.matrix import Matrix
from ritz.storage.readers.ratings import matrix_ratings, read_ratings
from ritz.storage.readers.ratings.columns import Batch, Reading
from ritz.storage.readers.tables.cells import as_ids
from ritz.storage.readers.tables.columns import Cells, counting_from
from ritz.storage.readers.tables.frames import cells_of
from ritz.storage.store import find_root, open_store
from ritz.tasks.cache import Cache


def batches_of(source: Any, reading: Reading) -> Iterator[Batch]:
    if isinstance(source, str | os.PathLike) and _is_store(source):
        store = open_store(source)
        source = (
            Fitted.open(store, Cache(0)) if store.kind == "recommender" else existing_matrix(source)
        )
    source = source._fitted if hasattr(type(source), "_fitted") else source
    if isinstance(source, Fitted):
        return _model_ratings(source)
    if isinstance(source, Matrix):
        return _labelled(source)
    return read_ratings(source, reading)


def as_id_array(given: Any, noun: str) -> Any:
    """One id or several, in Arrow."""
    return as_ids(_cells(given, noun), counting_from(0, noun), noun=noun)


def _cells(given: Any, noun: str) -> Cells:
    if isinstance(given, pa.Array):
        return given
    if getattr(given, "ndim", 1) > 1:
        raise InputError(f"the {noun}s must be one id or a flat list, not of shape {given.shape}")
    if hasattr(given, "dtype"):
        return cells_of(given if given.ndim else np.atleast_1d(given))
    cells = [given] if isinstance(given, str | bytes) or not np.iterable(given) else list(given)
    with suppress(OverflowError):
        if {*map(type, cells)} == {int}:
            return pa.array(cells, pa.int64())
    return cells


def _is_store(path: Any) -> bool:
    return not os.fspath(path).startswith("http") and bool(find_root(folder_at(path)))


def _model_ratings(fitted: Fitted) -> Iterator[Batch]:
    timed = any(
        "times" in group.ratings.bundle for group in (fitted.groups[0], fitted.recent) if group
    )
    for users, rows, _ in fitted.everyone():
        ids = fitted.users.arrow.take(users[rows.owners]), fitted.items.arrow.take(rows.columns)
        yield Batch(*ids, rows.values, rows.times_or_nan if timed else None)


def _labelled(matrix: Matrix) -> Iterator[Batch]:
    labels = [
        None if given is None else as_id_array(given[:].tolist(), "label")
        for given in (matrix.row_labels, matrix.column_labels)
    ]
    for batch in matrix_ratings(partition.entries() for partition in matrix.partitions()):
        users, items = (
            ids if named is None else named.take(ids)
            for ids, named in zip(batch, labels, strict=False)
        )
        yield batch._replace(users=users, items=items)
