"""Convert a column of any type into strings or ids."""

import numbers
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError, naming
from ritz.storage.readers.files.charsets import to_text
from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.tables.columns import Cells, Place
from ritz.storage.sources import Array

LARGEST_EXACT_FLOAT = 2**53


def is_missing(value: object) -> bool:
    return (
        value is None
        or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
        or is_instance(value, "pandas.api.typing", "NAType")
        or is_instance(value, "pandas.api.typing", "NaTType")
    )


def byte_lengths(strings: pa.Array) -> Array:
    """Not by `to_numpy`, which imports pandas."""
    lengths = pc.binary_length(strings).cast(pa.int64())
    return np.frombuffer(lengths.buffers()[1] or b"", np.int64, len(lengths), 8 * lengths.offset)


def as_strings(cells: Cells, place: Place, encoding: str | None = None) -> pa.Array:
    """A large_string array in which missing values are empty."""
    if isinstance(cells, pa.Array):
        kind = cells.type
        if kind in (pa.string(), pa.large_string()) or pa.types.is_integer(kind):
            strings = cells.cast(pa.large_string())
            return strings.fill_null("") if strings.null_count else strings
        cells = cells.to_pylist()
    values = [
        value if isinstance(value, str) else _as_string(value, place, row, encoding)
        for row, value in enumerate(cells)
    ]
    try:
        return pa.array(values, pa.large_string())
    except UnicodeError:  # UTF-8 cannot hold half of a surrogate pair.
        escaped = [value.encode(errors="backslashreplace") for value in values]
        return pa.array(escaped, pa.large_string())


def _as_string(value: Any, place: Place, row: int, encoding: str | None) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, bytes | bytearray):
        with naming(place(row)):
            return to_text(bytes(value), encoding)
    if _is_whole(value):  # pandas turns a column of integers with a gap into floats.
        return str(int(value))
    if isinstance(value, numbers.Number | np.bool_ | UUID) or hasattr(value, "isoformat"):
        return str(value)
    raise InputError(
        f"{place(row)}: expected text or a number, but found a {type(value).__name__}; "
        "convert it to a string"
    )


def _is_whole(value: Any) -> bool:
    if isinstance(value, Decimal):  # Databases export ids so, often with places after the point.
        return value.is_finite() and value.adjusted() < 80 and value == int(value)
    if isinstance(value, float | np.floating):
        return float(value).is_integer() and abs(float(value)) < LARGEST_EXACT_FLOAT
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _holds_integers(cells: pa.Array) -> bool:
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy()
        return bool(((values == values.round()) & (abs(values) < LARGEST_EXACT_FLOAT)).all())
    if pa.types.is_uint64(cells.type):
        return (pc.max(cells).as_py() or 0) < 2**63
    return bool(pa.types.is_integer(cells.type))


def as_ids(cells: Cells, place: Place, encoding: str | None = None, noun: str = "id") -> pa.Array:
    """int64 if every cell is an integer that fits, and otherwise string."""
    if isinstance(cells, pa.Array) and not cells.null_count and _holds_integers(cells):
        return cells.cast(pa.int64())
    if isinstance(cells, pa.Array) and cells.type not in (pa.string(), pa.large_string()):
        cells = cells.to_pylist()
    if isinstance(cells, list) and all(
        _is_whole(id) and -(2**63) <= int(id) < 2**63 for id in cells
    ):
        return pa.array(list(map(int, cells)), pa.int64())
    ids = as_strings(cells, place, encoding)
    lengths = byte_lengths(ids)
    if not lengths.all():
        raise InputError(
            f"{place(int(lengths.argmin()))}: the {noun} is missing; give every row one, and "
            "delete any row of totals or units"
        )
    return ids.cast(pa.string())
