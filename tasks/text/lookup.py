"""Finding strings among millions, in about 10 bytes each. A dict or Arrow would take over 100."""

import numpy as np

from ritz.storage.plain import Strings
from ritz.storage.sources import Array
from ritz.tasks.kernels.lookup import probe


class Lookup:
    def __init__(self, strings: Strings) -> None:
        self._strings = _read_only(strings)
        self._slots = np.full(1 << (3 * len(strings.starts) // 2).bit_length(), -1, np.int32)
        self.firsts: Array = probe(self._slots, *self._strings, *self._strings, True)
        """Where each of the strings first occurs."""

    def find(self, wanted: Strings) -> Array:
        """Where each of `wanted` first occurs, or -1."""
        found: Array = probe(self._slots, *self._strings, *_read_only(wanted), False)
        return found.astype(np.int64)

    def is_first(self) -> Array:
        mask: Array = self.firsts == np.arange(len(self.firsts), dtype=np.int32)
        return mask


def _read_only(strings: Strings) -> Strings:
    """Numba would compile again for each mix of writable and read-only arrays."""
    return Strings(*(np.lib.stride_tricks.as_strided(one, writeable=False) for one in strings))
