"""A hash table of keys that stay where they are: a slot holds only a key's place.

That takes about 10 bytes for each key, where a dict or Arrow would take over 100 for a word.
"""

import numpy as np

from ritz.storage.jit import kernel, read_only
from ritz.storage.plain import Strings
from ritz.storage.sources import Array

_FNV_PRIME, _GOLDEN = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Lookup:
    def __init__(self, keys: Array | Strings) -> None:
        """`keys` are int64 or text. Those to `find` must be the same."""
        self._probe = _probe_texts if isinstance(keys, Strings) else _probe_integers
        self._keys = _arrays(keys)
        self._slots = np.full(1 << (3 * len(self._keys[0]) // 2).bit_length(), -1, np.int32)
        self.firsts: Array = self._probe(self._slots, self._keys, self._keys, True)
        """Where each of the keys first occurs."""

    def find(self, wanted: Array | Strings) -> Array:
        """Where each of `wanted` first occurs among the keys, or -1."""
        return self._probe(self._slots, self._keys, _arrays(wanted), False)


def _arrays(keys: Array | Strings) -> tuple[Array, ...]:
    return tuple(map(read_only, keys if isinstance(keys, Strings) else [keys]))


@kernel
def _probe_integers(
    slots: Array, keys: tuple[Array, ...], wanted: tuple[Array, ...], enter: bool
) -> Array:
    """With `enter`, the wanted are the keys themselves, and are put in their slots."""
    (known,), (asked,) = keys, wanted
    found, mask = np.empty(len(asked), np.int32), np.uint64(len(slots) - 1)
    for at in range(len(found)):
        digest = np.uint64(asked[at]) * _GOLDEN
        slot = (digest ^ digest >> _HALF) * _GOLDEN >> _HALF & mask
        while slots[slot] >= 0 and known[np.uint32(slots[slot])] != asked[at]:
            slot = (slot + np.uint64(1)) & mask
        if enter and slots[slot] < 0:
            slots[slot] = at
        found[at] = slots[slot]
    return found


@kernel
def _probe_texts(
    slots: Array, keys: tuple[Array, ...], wanted: tuple[Array, ...], enter: bool
) -> Array:
    (starts, utf8), (asked_starts, asked) = keys, wanted
    found, mask = np.empty(len(asked_starts) - 1, np.int32), np.uint64(len(slots) - 1)
    for at in range(len(found)):
        begin, length = (
            np.uint64(asked_starts[at]),
            np.uint64(asked_starts[at + 1] - asked_starts[at]),
        )
        digest = _GOLDEN
        for offset in range(length):
            digest = (digest ^ np.uint64(asked[begin + offset])) * _FNV_PRIME
        slot = digest * _GOLDEN >> _HALF & mask
        while slots[slot] >= 0:
            start = np.uint64(starts[slots[slot]])
            if np.uint64(starts[slots[slot] + 1]) - start == length:
                same = np.uint64(0)
                while same < length and utf8[start + same] == asked[begin + same]:
                    same += np.uint64(1)
                if same == length:
                    break
            slot = (slot + np.uint64(1)) & mask
        if enter and slots[slot] < 0:
            slots[slot] = at
        found[at] = slots[slot]
    return found


@kernel
def renumber(firsts: Array) -> Array:
    """Turn a lookup's `firsts` into numbers among the distinct keys. Return where those are."""
    places, count = np.empty(len(firsts), np.int32), 0
    for at in range(len(firsts)):
        if firsts[at] == at:
            places[count], firsts[at] = at, count
            count += 1
        else:
            firsts[at] = firsts[np.uint32(firsts[at])]
    return places[:count]


@kernel
def parse_integers(starts: Array, utf8: Array) -> tuple[Array, Array]:
    """The int64 values of the texts that are spelled as Python would, and which texts those are."""
    values, places = np.empty(len(starts), np.int64), np.empty(len(starts), np.int32)
    count = 0
    for place in range(len(starts) - 1):
        end = starts[place + 1]
        negative = starts[place] < end and utf8[starts[place]] == ord("-")
        first, magnitude = starts[place] + negative, np.uint64(0)
        sound = 0 < end - first < 20 and (utf8[first] != ord("0") or end - starts[place] == 1)
        for at in range(first, end if sound else first):
            sound &= ord("0") <= utf8[at] <= ord("9")
            magnitude = magnitude * np.uint64(10) + np.uint64(utf8[at] - ord("0"))
        if sound and magnitude - np.uint64(negative) < np.uint64(2**63):
            values[count] = -np.int64(magnitude) if negative else np.int64(magnitude)
            places[count] = place
            count += 1
    return values[:count], places[:count]
