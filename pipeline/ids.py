"""The ids that a caller asks a model about."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.models.ids import Ids
from ritz.storage.plain import Strings


def given_ids(given: Any, noun: str) -> Ids:
    """One id or several, in the spelling that a fit gives them."""
    if len(getattr(given, "shape", ())) > 1:
        raise InputError(f"expected ids, not a table; give one {noun}, or a flat list of them")
    if hasattr(given, "__array__") and not isinstance(given, pa.Array):
        column = given if hasattr(given, "iloc") else np.atleast_1d(given)
        if column.dtype.kind == "i" and isinstance(column.dtype, np.dtype):
            return Ids(np.asarray(column, np.int64))
        from ritz.storage.readers.tables.frames import cells_of

        given = cells_of(column)
    if isinstance(given, pa.Array):
        return _read(given, noun)
    cells: list[Any] = (
        [given] if isinstance(given, str | bytes) or not np.iterable(given) else list(given)
    )
    kinds = set(map(type, cells))
    if kinds == {bool}:
        raise InputError(f"expected ids, not a mask; give the {noun}s that it picks")
    with suppress(OverflowError):  # The usual kinds do without the readers, which load pandas.
        if kinds <= {int}:
            return Ids(np.array(cells, np.int64))
    return Ids(Strings.of(cells)) if kinds == {str} else _read(cells, noun)


def _read(cells: Any, noun: str) -> Ids:
    from ritz.storage.readers.tables.cells import as_ids
    from ritz.storage.readers.tables.columns import counting_from

    return Ids.from_arrow(as_ids(cells, counting_from(0, noun), noun=noun))
