"""Turn whatever a user calls ratings into a stream of batches."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError, listed, naming
from ritz.storage.matrices.checks import CheckedEntries
from ritz.storage.readers import read_source
from ritz.storage.readers.files.charsets import check_encoding
from ritz.storage.readers.files.locations import format_suffix, locate, opened
from ritz.storage.readers.files.trees import Member, archive_members, folder_members, without_notes
from ritz.storage.readers.ratings.columns import Batch, Reading, table_ratings
from ritz.storage.readers.ratings.netflix import netflix_table
from ritz.storage.readers.tables.columns import counting_from
from ritz.storage.readers.tables.formats import read_table
from ritz.storage.readers.tables.frames import frame_table
from ritz.storage.readers.tables.numbers import Numbers
from ritz.storage.sources import Entries

BATCH_RATINGS = 2**20
"""Numbering a batch's ids hashes all that are known, so batches must not be small."""

_RATINGS = re.compile(
    r"ratings?\.\w+(\.gz|\.bz2|\.xz)?|u\.data|mv_\d+\.txt.*|combined_data_\d\.txt.*", re.I
)


def read_ratings(source: Any, reading: Reading) -> Iterator[Batch]:
    """Read a file, a folder or an archive; a frame; a sparse matrix; or rows or columns."""
    check_encoding(reading.encoding)
    if isinstance(source, str | os.PathLike):
        if format_suffix(os.fspath(source)) in (".mtx", ".npz"):
            return matrix_ratings(CheckedEntries(read_source(source)))
        return _gathered(_path_ratings(source, reading))
    table = frame_table(source, BATCH_RATINGS, ids=False)
    if table is None and hasattr(source, "nnz"):
        return matrix_ratings(CheckedEntries(read_source(source)))
    table = table or frame_table(_as_frame(source), BATCH_RATINGS, ids=False)
    assert table
    return _gathered(table_ratings(table, reading))


def matrix_ratings(batches: Iterable[Entries]) -> Iterator[Batch]:
    """Every stored value is a rating, zeros too."""
    for rows, columns, values in batches:
        ids = (pa.array(side.astype(np.int64)) for side in (rows, columns))
        numbers = Numbers("rating", np.float32).read(
            pa.array(values), counting_from(0, "stored value")
        )
        yield Batch(next(ids), next(ids), numbers, None)


def _as_frame(source: Any) -> Any:
    import pandas

    if isinstance(source, np.ndarray) and source.dtype.names:
        return pandas.DataFrame(source)
    if hasattr(source, "ndim"):
        raise InputError(
            "a dense array does not say which ratings are missing; give a sparse matrix, or a "
            "DataFrame with the columns user, item and rating"
        )
    try:
        rows = dict(source) if isinstance(source, Mapping) else list(source)
        return pandas.DataFrame(rows, dtype=None if isinstance(rows, dict) else object)
    except (TypeError, ValueError):
        raise InputError(
            f"cannot read ratings from this {type(source).__name__}; give a path, a DataFrame, "
            "a sparse matrix, or (user, item, rating) rows"
        ) from None


def _path_ratings(path: Any, reading: Reading) -> Iterator[Batch]:
    def read(file: BinaryIO, name: str) -> Iterator[Batch]:
        table = netflix_table(file) or read_table(file, name, reading.expected, reading.encoding)
        return table_ratings(table, reading)

    timed = set()
    with naming(os.fspath(path)):
        for batch in _each_file(path, read):
            timed.add(batch.times is None)
            if len(timed) > 1:
                raise InputError("only some files have times; leave them out with time=False")
            yield batch
        if not timed:
            raise InputError("there are no ratings; expected a user, an item and a rating a row")


def _each_file(path: Any, read: Callable[[BinaryIO, str], Iterator[Batch]]) -> Iterator[Batch]:
    def read_all(members: list[Member]) -> Iterator[Batch]:
        for member in _rating_files(members):
            with naming(member.path), member.open() as file:
                yield from read(file, member.path)

    location = locate(path)
    if location.is_folder:
        yield from read_all(folder_members(location))
        return
    with opened(location) as file, archive_members(file) as members:
        yield from read(file, location.name) if members is None else read_all(members)


def _rating_files(members: list[Member]) -> list[Member]:
    """Those that a known data set keeps its ratings in, or else the numbered parts of a table."""
    names = {member: posixpath.basename(member.path) for member in members}
    if known := [member for member in members if _RATINGS.fullmatch(names[member])]:
        return known
    members = without_notes(members)
    if len({re.sub(r"[0-9a-f-]{32,}|\d+", "", names[member]) for member in members}) > 1:
        files = listed([member.path for member in members])
        raise InputError(f"it holds files of several kinds ({files}); give the path of the ratings")
    return members


def _gathered(batches: Iterator[Batch]) -> Iterator[Batch]:
    waiting: list[Batch] = []
    size = 0
    for batch in chain(batches, [None]):
        if batch:
            waiting.append(batch)
            size += len(batch.values)
        if waiting and (batch is None or size >= BATCH_RATINGS):
            yield waiting[0] if len(waiting) == 1 else _joined(waiting)
            waiting, size = [], 0


def _joined(batches: list[Batch]) -> Batch:
    def ids(pieces: tuple[Any, ...]) -> Any:
        mixed = len({piece.type for piece in pieces}) > 1
        return pa.concat_arrays([piece.cast(pa.string()) if mixed else piece for piece in pieces])

    users, items, values, times = zip(*batches, strict=True)
    seconds = None if times[0] is None else np.concatenate(times)
    return Batch(ids(users), ids(items), np.concatenate(values), seconds)
