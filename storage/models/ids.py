"""Users' own ids, and words, and their numbers. 42 is the same id as "42"; "042" is another."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.jit import read_only
from ritz.storage.models.lookup import Lookup, parse_integers, renumber
from ritz.storage.plain import Strings, arrow_integers
from ritz.storage.sources import Array

MOST_IDS = 2**31 - 1


class Ids:
    """A list of int64 or of text. An id's number is the place where it first occurs."""

    def __init__(self, stored: Array | Strings | None = None) -> None:
        self.stored = np.empty(0, np.int64) if stored is None else stored

    def __len__(self) -> int:
        return len(self.stored.starts) - 1 if isinstance(self.stored, Strings) else len(self.stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ids, (self.stored,)

    @classmethod
    def from_arrow(cls, cells: Any) -> Self:
        if not pa.types.is_integer(cells.type):
            return cls(Strings.from_arrow(cells))
        cells = cells.cast(pa.int64())  # `to_numpy` would import pandas.
        return cls(np.frombuffer(cells.buffers()[1] or b"", np.int64, len(cells), 8 * cells.offset))

    @classmethod
    def joined(cls, lists: Iterable["Ids"]) -> "Ids":
        """Integers if all are, else text."""
        filled = [ids for ids in lists if len(ids)]
        if len(filled) < 2:
            return filled[0] if filled else cls()
        if any(ids.is_text for ids in filled):
            return cls.from_arrow(pa.concat_arrays([ids._as_text.arrow for ids in filled]))
        return cls(np.concatenate([ids.values for ids in filled]))

    @property
    def is_text(self) -> bool:
        return isinstance(self.stored, Strings)

    @property
    def arrow(self) -> Any:
        stored = self.stored
        return stored.to_arrow() if isinstance(stored, Strings) else arrow_integers(stored)

    @cached_property
    def values(self) -> Array:
        """As int64, or as Python's strings."""
        stored = self.stored
        return np.array(stored.tolist(), object) if isinstance(stored, Strings) else stored

    def at(self, places: Array) -> Array:
        """`values[places]`, which decodes no more text than it must."""
        if isinstance(self.stored, Strings) and len(places) < len(self):
            return np.array(self.stored.take(places), object)
        return self.values.take(places)

    def take(self, places: Array) -> "Ids":
        if isinstance(self.stored, Strings):
            return Ids.from_arrow(self.arrow.take(arrow_integers(places)))
        return Ids(self.stored.take(places))

    def find(self, wanted: "Ids") -> Array:
        """The number of each of `wanted`, or -1."""
        if isinstance(wanted.stored, Strings):
            return self._as_text._lookup.find(wanted.stored)
        if not self.is_text:
            return self._lookup.find(wanted.stored)
        lookup, numbers = self._integers
        return numbers.take(lookup.find(wanted.stored))

    def repeated(self) -> Array:
        """The numbers of the ids that occur more than once."""
        firsts = self._lookup.firsts
        return np.unique(firsts[firsts != np.arange(len(firsts))])

    def numbered(self) -> tuple["Ids", Array]:
        """The distinct ids in the order in which they come, and each id's number among them."""
        if len(self) > MOST_IDS:
            raise InputError(f"there are more than {MOST_IDS:,} ids, which is the limit")
        numbers = Lookup(self.stored).firsts
        firsts = renumber(numbers)
        return self if len(firsts) == len(self) else self.take(firsts), numbers

    def extended(self, more: "Ids") -> tuple["Ids", Array]:
        """These distinct ids and then the new ones among `more`; and the numbers of `more`."""
        ids, numbers = Ids.joined([self, more]).numbered()
        return ids, numbers[len(self) :]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.stored)

    @cached_property
    def _integers(self) -> tuple[Lookup, Array]:
        """The texts that spell integers, and their numbers. Last comes -1."""
        assert isinstance(self.stored, Strings)
        values, numbers = parse_integers(*map(read_only, self.stored))
        return Lookup(values), np.append(numbers, np.int32(-1))

    @property
    def _as_text(self) -> "Ids":
        return self if self.is_text else self._spelled

    @cached_property
    def _spelled(self) -> "Ids":
        return Ids.from_arrow(self.arrow.cast(pa.large_string()))
