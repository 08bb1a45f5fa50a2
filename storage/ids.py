"""Users' own ids and their numbers. Ids are integers or text, and 42 is the same id as "42"."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError
from ritz.storage.plain import Strings
from ritz.storage.sources import Array

MOST_IDS = 2**31 - 1


class Ids:
    """Distinct ids, numbered in the order in which they came."""

    def __init__(self, ids: Any = None) -> None:
        self.arrow = pa.array([], pa.int64()) if ids is None else _uniform(ids)

    def __len__(self) -> int:
        return len(self.arrow)

    @classmethod
    def from_stored(cls, stored: Array | Strings) -> Self:
        return cls(stored.to_arrow() if isinstance(stored, Strings) else pa.array(stored))

    def to_stored(self) -> Array | Strings:
        return Strings.from_arrow(self.arrow) if self._is_text else self.values

    @cached_property
    def values(self) -> Array:
        values: Array = self.arrow.to_numpy(zero_copy_only=False)
        return values

    def extended(self, cells: Any) -> tuple["Ids", Array]:
        """These ids followed by the new ones among `cells`, and each cell's number."""
        encoded = pc.dictionary_encode(cells)
        known, distinct = _alike(self.arrow, _uniform(encoded.dictionary))
        numbers = pc.index_in(distinct, known).fill_null(-1).to_numpy().astype(np.int32)
        new = np.flatnonzero(numbers < 0)
        if len(known) + len(new) > MOST_IDS:
            raise InputError(f"there are more than {MOST_IDS:,} users or items, which is the limit")
        numbers[new] = np.arange(len(known), len(known) + len(new))
        grown = Ids(pa.concat_arrays([known, distinct.take(new)])) if len(new) else self
        return grown, numbers.take(encoded.indices.to_numpy())

    def followed_by(self, others: "Ids") -> "Ids":
        return Ids(pa.concat_arrays(_alike(self.arrow, others.arrow))) if len(others) else self

    def find(self, cells: Any) -> Array:
        """Each cell's number, or -1."""
        if len(cells) > len(self):  # Arrow hashes the known ids on every call, and pandas once.
            grown, numbers = self.extended(cells)
            return numbers if grown is self else np.where(numbers < len(self), numbers, -1)
        if self._is_text or not pa.types.is_integer(cells.type):
            index, cells = self._text_index, cells.cast(pa.large_string())
        else:
            index = self._index
        found: Array = index.get_indexer(cells.to_numpy(zero_copy_only=False)).astype(np.int32)
        return found

    @property
    def _is_text(self) -> bool:
        return bool(self.arrow.type == pa.large_string())

    @cached_property
    def _index(self) -> Any:
        import pandas

        return pandas.Index(self.values, self.values.dtype)

    @cached_property
    def _text_index(self) -> Any:
        return (self if self._is_text else Ids(self.arrow.cast(pa.large_string())))._index


def _alike(*arrays: Any) -> list[Any]:
    mixed = len({array.type for array in arrays}) > 1
    return [array.cast(pa.large_string()) if mixed else array for array in arrays]


def _uniform(ids: Any) -> Any:
    return ids.cast(pa.int64() if pa.types.is_integer(ids.type) else pa.large_string())
