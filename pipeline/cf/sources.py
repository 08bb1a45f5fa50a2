"""Ratings from anywhere: files and frames, a stored matrix, or a recommender's own."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.ids import given_ids
from ritz.pipeline.stores import existing_matrix
from ritz.storage.folders import folder_at
from ritz.storage.matrices.matrix import Matrix
from ritz.storage.readers.ratings import matrix_ratings, read_ratings
from ritz.storage.readers.ratings.columns import Batch, Reading
from ritz.storage.store import find_root, open_store
from ritz.tasks.execution.cache import Cache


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


def _is_store(path: Any) -> bool:
    return not os.fspath(path).startswith("http") and bool(find_root(folder_at(path)))


def _model_ratings(fitted: Fitted) -> Iterator[Batch]:
    timed = any(
        "times" in group.ratings.bundle for group in (fitted.groups[0], fitted.recent) if group
    )
    for group, users, own in fitted.by_group(np.arange(len(fitted.users))):
        rows = fitted.rows_in(group).take(own)
        ids = fitted.users.take(users[rows.owners]).arrow, fitted.items.take(rows.columns).arrow
        yield Batch(*ids, rows.values, rows.times_or_nan if timed else None)


def _labelled(matrix: Matrix) -> Iterator[Batch]:
    labels = [
        None if given is None else given_ids(given[:].tolist(), "label").arrow
        for given in (matrix.row_labels, matrix.column_labels)
    ]
    for batch in matrix_ratings(partition.entries() for partition in matrix.partitions()):
        users, items = (
            ids if named is None else named.take(ids)
            for ids, named in zip(batch, labels, strict=False)
        )
        yield batch._replace(users=users, items=items)
