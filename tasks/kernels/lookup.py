"""A hash table of strings that stay where they are: a slot holds only a string's number."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array

_FNV_PRIME, _GOLDEN = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)


@kernel
def probe(
    slots: Array, starts: Array, utf8: Array, asked_starts: Array, asked: Array, enter: bool
) -> Array:
    """The number of each asked string, or -1. With `enter`, the asked are the table's own."""
    found, mask = np.empty(len(asked_starts) - 1, np.int32), len(slots) - 1
    for at in range(len(found)):
        begin, length = asked_starts[at], asked_starts[at + 1] - asked_starts[at]
        digest = _GOLDEN
        for offset in range(length):
            digest = (digest ^ np.uint64(asked[begin + offset])) * _FNV_PRIME
        slot = np.int64(digest * _GOLDEN >> np.uint64(32)) & mask
        while slots[slot] >= 0:
            start = starts[slots[slot]]
            if starts[slots[slot] + 1] - start == length:
                same = 0
                while same < length and utf8[start + same] == asked[begin + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & mask
        if enter and slots[slot] < 0:
            slots[slot] = at
        found[at] = slots[slot]
    return found
