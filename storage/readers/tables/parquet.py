"""Parquet files, of which only the chosen columns are read."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import LONGEST_DOCUMENT
from ritz.storage.readers.files.locations import as_damage, check_expansion
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, Rows, Table, counting_from
from ritz.storage.readers.tables.frames import arrow_table, contiguous

PARQUET_MAGIC = b"PAR1"
BUFFER_BYTES = 2**20
BATCH_BYTES = 2**22

_as_damage = partial(
    as_damage, "the Parquet file is damaged or cut short", pa.ArrowException, OSError
)


def parquet_table(file: BinaryIO) -> Table:
    import pyarrow.parquet

    size = file.seek(0, os.SEEK_END)
    with _as_damage():
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)
        _check_declared(parquet.metadata, size)
        opening = _opening(parquet, min(_rows_in_a_batch(_opening(parquet, 1)), SAMPLE_ROWS))
        table = arrow_table(opening)

    def read(positions: list[int]) -> Iterator[Rows]:
        names = [table.names[at] for at in positions]
        step, done, unpacked = _rows_in_a_batch(opening), 0, 0
        with _as_damage():
            for batch in parquet.iter_batches(step, columns=list(set(names)), use_threads=False):
                batch.validate(full=True)
                check_expansion(size, unpacked := unpacked + batch.nbytes)
                yield Rows([contiguous(batch[name]) for name in names], counting_from(done))
                done += len(batch)
        if done != parquet.metadata.num_rows:
            raise InputError(f"the Parquet file is damaged: it ends after {done:,} rows")

    return table._replace(read=read)


def _check_declared(metadata: Any, size: int) -> None:
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    check_expansion(size, sum(group.total_byte_size for group in groups))
    if any(group.total_byte_size > LONGEST_DOCUMENT * max(group.num_rows, 1) for group in groups):
        raise InputError(f"a row is longer than the limit of {LONGEST_DOCUMENT:,} bytes; split it")


def _opening(parquet: Any, rows: int) -> Any:
    batch = next(parquet.iter_batches(rows, use_threads=False), parquet.schema_arrow.empty_table())
    batch.validate(full=True)
    return batch


def _rows_in_a_batch(opening: Any) -> int:
    return int(min(max(BATCH_BYTES * len(opening) // (opening.nbytes + 1), 1), 2**16))
