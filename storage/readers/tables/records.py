"""Tables whose rows are objects: JSON Lines or Python dicts."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import Chunk, parse_in_order, quoted
from ritz.storage.readers.tables.cells import LARGEST_EXACT_FLOAT
from ritz.storage.readers.tables.columns import SAMPLE_ROWS, Place, Rows, Table, counting_from, runs
from ritz.storage.readers.tables.dialects import MOST_COLUMNS

MOST_VALUES = 2**22
"""In one row. Python takes some 80 bytes for each."""

TOO_LARGE = f"a row is nested too deeply, or is past the limit of {MOST_VALUES:,} commas"


def records_table(records: Iterable[Any]) -> Table:
    batches = runs(records)
    opening = next(batches, [])
    names, sample = _fields(opening[:SAMPLE_ROWS], counting_from(0))

    def read(positions: list[int]) -> Iterator[Rows]:
        done = 0
        for batch in chain([opening], batches):
            yield _rows(batch, [names[at] for at in positions], counting_from(done))
            done += len(batch)

    return Table(list(map(str, names)), sample, read)


def json_lines_table(chunks: Iterator[Chunk]) -> Table:
    """`chunks` begins with one that is not blank."""
    first = next(chunks)
    first.check_utf8()
    chunks = chain([first], chunks)
    names, sample = _fields(list(islice(_objects(first), SAMPLE_ROWS)), partial(_place, first))

    def read(positions: list[int]) -> Iterator[Rows]:
        # A column that begins with whole numbers may go on with fractions.
        schemas = [
            pa.schema({names[at]: _type_of(sample[at], whole) for at in positions})
            for whole in (pa.int64(), pa.float64())
        ]
        return parse_in_order(partial(_parse, schemas, [names[at] for at in positions]), chunks)

    return Table(names, sample, read)


def _fields(records: list[Any], place: Place) -> tuple[list[Any], list[list[Any]]]:
    _check_objects(records, place)
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MOST_COLUMNS:
        raise InputError(f"the table has more columns than the limit of {MOST_COLUMNS:,}")
    if records and not names:
        raise InputError(f'{place(0)}: there are no fields; expected some, as in {{"text": "..."}}')
    return names, _rows(records, names, place).columns


def _rows(records: list[Any], names: list[Any], place: Place) -> Rows:
    _check_objects(records, place)
    return Rows([[record.get(name) for record in records] for name in names], place)


def _check_objects(records: list[Any], place: Place) -> None:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(
                f'{place(row)}: expected named fields, as in {{"text": "..."}}; '
                f"found a {type(record).__name__}"
            )


def _type_of(values: list[Any], whole: pa.DataType) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    return whole if kinds == {int} else pa.float64() if kinds - {int} == {float} else pa.string()


def _parse(schemas: list[pa.Schema], names: list[str], chunk: Chunk) -> Rows:
    chunk.check_utf8()
    place = partial(_place, chunk)
    # Arrow cannot be trusted with a chunk that begins with anything but an object.
    for schema in schemas if chunk.text.startswith(b"{") else ():
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(
                pa.BufferReader(chunk.text),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.text) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)  # An escape may be half of a surrogate pair.
            if not any(map(_may_be_rounded, table.columns)):
                return Rows([table[name].chunk(0) for name in names], place)
    # Python's parser allows a field's type to vary, and knows which line is at fault.
    return _rows(list(_objects(chunk)), names, place)


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    is_float = column.type == pa.float64()
    return is_float and (pc.max(pc.abs(column)).as_py() or 0) >= LARGEST_EXACT_FLOAT


def _lines(chunk: Chunk) -> Iterator[tuple[int, bytes]]:
    numbered = enumerate(chunk.text.split(b"\n"), chunk.first_line)
    return ((number, line) for number, line in numbered if line.strip())


def _place(chunk: Chunk, row: int) -> str:
    return f"line {list(islice(_lines(chunk), row + 1))[-1][0]}"


def _objects(chunk: Chunk) -> Iterator[Any]:
    return (_loaded(line, number) for number, line in _lines(chunk))


def _loaded(text: bytes, first_line: int) -> Any:
    if len(text) > MOST_VALUES and text.count(b",") > MOST_VALUES:
        raise InputError(f"line {first_line}: {TOO_LARGE}")
    try:
        return json.loads(text.decode())
    except json.JSONDecodeError as error:
        line = text.split(b"\n", error.lineno)[error.lineno - 1]
        raise InputError(
            f"line {first_line + error.lineno - 1}: expected one JSON object a line, or one array "
            f"of them ({error.msg}: column {error.colno}); found {quoted(line)}"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"line {first_line}: {TOO_LARGE}") from None
