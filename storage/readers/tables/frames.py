"""Tables with typed columns: pandas, Dask and Arrow."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.matrices.pieces import spans
from ritz.storage.readers.tables.columns import (
    BATCH_ROWS,
    SAMPLE_ROWS,
    Cells,
    Rows,
    Table,
    counting_from,
)


def frame_table(source: Any, batch_rows: int = BATCH_ROWS, ids: bool = True) -> Table | None:
    """`source` as a table, if it is a DataFrame or an Arrow table.

    ids: whether an index with no name may hold the rows' ids.
    """
    if is_instance(source, "polars", "DataFrame"):
        source = source.to_arrow()
    if isinstance(source, pa.Table | pa.RecordBatch):
        return arrow_table(source, batch_rows)
    if is_instance(source, "pandas", "DataFrame"):
        with_index = source.index.name is not None or (ids and _has_own_index(source))
        return _pandas_table(iter([source]), with_index, batch_rows)
    if is_instance(source, "dask.dataframe", "DataFrame"):
        # Dask's unnamed indexes usually start again in each partition, so they are not ids.
        parts = (part.compute() for part in source.to_delayed())
        first = next((part for part in parts if len(part)), source._meta)
        return _pandas_table(chain([first], parts), source.index.name is not None, batch_rows)
    return None


def _has_own_index(frame: Any) -> bool:
    """`concat` leaves an unnamed index with repeats, which nobody means as ids."""
    index = frame.index
    is_default = index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
    return index.is_unique and not is_default


def _pandas_table(frames: Iterator[Any], with_index: bool, batch_rows: int) -> Table:
    first = next(frames)
    width = len(first.columns)
    with_index = with_index and first.index.nlevels == 1
    names = [str(name) for name in first.columns]
    if with_index:
        name = str(first.index.name or "index")
        names.append(f"{name} (index)" if name in names else name)

    def column(frame: Any, position: int) -> Any:
        return frame.iloc[:, position] if position < width else frame.index

    def read(positions: list[int]) -> Iterator[Rows]:
        done = 0
        for frame in chain([first], frames):
            for span in spans(len(frame), batch_rows):
                part = frame.iloc[span]
                yield Rows([cells_of(column(part, at)) for at in positions], counting_from(done))
                done += len(part)

    sample = [column(first.iloc[:SAMPLE_ROWS], at).tolist() for at in range(len(names))]
    return Table(names, sample, read, index_column=width if with_index else None)


def cells_of(series: Any) -> Cells:
    """A pandas or NumPy column, in Arrow unless its values are of several types."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if series.dtype.kind in "iufMU" or series.dtype != object and series.dtype.kind == "O":
            return contiguous(pa.array(series, from_pandas=True))
        if len(series) > BATCH_ROWS and all(type(cell) is str for cell in series[:1]):
            return contiguous(pa.array(series, pa.string(), from_pandas=True))
    return series.tolist()


def contiguous(column: Any) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def arrow_table(table: Any, batch_rows: int = BATCH_ROWS) -> Table:
    def read(positions: list[int]) -> Iterator[Rows]:
        for first in range(0, len(table), batch_rows):
            columns = [contiguous(table.column(at).slice(first, batch_rows)) for at in positions]
            yield Rows(columns, counting_from(first))

    sample = [column.to_pylist() for column in table.slice(0, SAMPLE_ROWS).columns]
    return Table(table.schema.names, sample, read, index_column=_stored_index(table.schema))


def _stored_index(schema: pa.Schema) -> int | None:
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    is_stored = len(indexes) == 1 and indexes[0] in schema.names
    return int(schema.names.index(indexes[0])) if is_stored else None
