"""Kernels that split UTF-8 into words, number the words and count them.

`data` ends in PADDING spare bytes, so a kernel may read a little past a word. Text `t` is
`data[offsets[t]:offsets[t + 1]]`. `kinds` holds the flags below for each code point. Callers
allocate the results, which keeps compiling short. Unsigned indices skip numba's test for negatives.
"""

import numpy as np
from numpy import uint64

from ritz.storage.jit import kernel
from ritz.storage.sources import Array

SEPARATOR = 1
LETTER = 2  # Or digit.
MARK = 4
UNSPACED = 8  # A letter of a script that puts no spaces between words.
UNSTABLE = 16  # Folding may change it or join it to the character before.

CODE_POINTS = 1 << 21  # All that four bytes can spell, so that damaged text stays in bounds.
PADDING = 16
LONGEST_WORD = 100
LONGEST_RUN = 4096  # Normalizing takes time quadratic in a run of marks.

_APOSTROPHE, _D, _M, _N, _S, _T = b"'dmnst"
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HIGH_BITS = np.uint64(0x8080808080808080)
_FIRST_BYTES = np.tril(np.full((9, 8), 255, np.uint8), -1).view(np.uint64).ravel().copy()


def octets_of(data: Array) -> Array:
    """A view whose element `i` is the eight bytes from `data[i]` on."""
    return np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))


@kernel
def _decode(data: Array, at: int) -> tuple[int, int]:
    """The code point at `at`, and where the next one starts."""
    lead = np.int64(data[uint64(at)])
    if lead < 0xC0:
        return lead, at + 1  # type: ignore[return-value]
    width = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & (0x7F >> width)
    for step in range(1, width):
        point = point << 6 | data[uint64(at + step)] & 0x3F
    return point, at + width  # type: ignore[return-value]


@kernel
def lower_ascii(source: Array, target: Array) -> bool:
    """Copy with A to Z in lower case, and say whether all of it was ASCII."""
    seen = 0
    for at in range(len(source)):
        byte = source[at]
        seen |= byte
        target[at] = byte + 32 * (np.uint8(byte - 65) < 26)
    return seen < 0x80


@kernel
def find_unstable(
    data: Array, octets: Array, offsets: Array, kinds: Array, begins: Array, ends: Array
) -> int:
    """Find the runs of unstable characters, each with the character before it.

    If `kinds` lacks some code points, return minus their number and list them in `begins`.
    """
    found = unknown = 0
    for text in range(len(offsets) - 1):
        at, stop = offsets[text], offsets[text + 1]
        before, run_end = at, -1
        while at < stop:
            if not octets[uint64(at)] & _HIGH_BITS:
                before, at = at + 7, at + 8
                continue
            point, after = _decode(data, at)
            kind = kinds[uint64(point)]
            if not kind:
                begins[unknown] = point
                unknown += 1
            elif kind & UNSTABLE and not unknown:
                if at != run_end or at - begins[found - 1] > LONGEST_RUN:
                    begins[found] = max(before, run_end)
                    found += 1
                ends[found - 1] = run_end = min(after, stop)
            before, at = at, after
    return -unknown if unknown else found


@kernel
def copy_spans(source: Array, begins: Array, ends: Array, target: Array, places: Array) -> None:
    for span in range(len(begins)):
        begin, place = begins[span], places[span]
        for step in range(ends[span] - begin):
            target[uint64(place + step)] = source[uint64(begin + step)]


@kernel
def _skip(data: Array, at: int, stop: int, kinds: Array, wanted: int) -> int:
    """Where the characters of the `wanted` kinds end."""
    while at < stop:
        point, after = _decode(data, at)
        if not kinds[uint64(point)] & wanted:
            return at
        at = after
    return stop


@kernel
def split(
    data: Array, offsets: Array, kinds: Array, begins: Array, ends: Array, totals: Array
) -> None:
    """Find the words of folded texts. `totals[t + 1]` is their number up to the end of text `t`."""
    found = 0
    for text in range(len(offsets) - 1):
        at, stop = offsets[text], offsets[text + 1]
        word_end = unspaced_begin = unspaced_end = -2
        while at < stop:
            begin = at
            point, at = _decode(data, at)
            kind = kinds[uint64(point)]
            if kind & LETTER:
                while at < stop and np.uint8(data[uint64(at)] - 97) < 26:
                    at += 1
                if at >= stop or data[uint64(at)] >= 0x30:
                    at = _skip(data, at, stop, kinds, LETTER | MARK)
                follows, word_end = begin == word_end + 1, at
                if follows & (at == begin + 1) & (data[begin - 1] == _APOSTROPHE):
                    if point == _T and data[begin - 2] == _N:
                        ends[found - 1] = at  # "won't" is not "won".
                    if point in (_D, _M, _S, _T):
                        continue
                if at - begin > LONGEST_WORD:
                    length = 0
                    for inside in range(begin, at):
                        length += data[inside] & 0xC0 != 0x80
                    if length > LONGEST_WORD:
                        word_end = -2
                        continue
            elif kind & UNSPACED:
                at = _skip(data, at, stop, kinds, MARK)
                if at - begin > LONGEST_WORD:
                    continue
                if begin == unspaced_end:
                    begins[found], ends[found] = unspaced_begin, at
                    found += 1
                unspaced_begin, unspaced_end = begin, at
            else:
                continue
            begins[uint64(found)], ends[uint64(found)] = begin, at
            found += 1
        totals[text + 1] = found


@kernel
def intern(
    data: Array,
    octets: Array,
    begins: Array,
    ends: Array,
    slots: Array,
    heads: Array,
    bounds: Array,
    spellings: Array,
    size: int,
    numbers: Array,
) -> int:
    """Give equal spans equal `numbers`, and return the new `size` of the table.

    Word `w` is `spellings[bounds[w]:bounds[w + 1]]`; `heads[w]` repeats its first eight bytes.
    `slots` is an open-addressing table of `w + 1`, whose length is a power of two.
    """
    mask = uint64(len(slots) - 1)
    for span in range(len(begins)):
        begin = begins[span]
        length = ends[span] - begin
        head = octets[uint64(begin)] & _FIRST_BYTES[uint64(min(length, 8))]
        mixed = head
        for step in range(8, length, 8):
            tail = octets[uint64(begin + step)] & _FIRST_BYTES[uint64(min(length - step, 8))]
            mixed = (mixed ^ mixed >> uint64(32)) * _ODD_MULTIPLIER ^ tail
        slot = (mixed ^ mixed >> uint64(32)) * _ODD_MULTIPLIER >> uint64(32) & mask
        while True:
            following = slots[slot]
            if not following:
                word, place = size, bounds[size]
                for step in range(length):
                    spellings[uint64(place + step)] = data[uint64(begin + step)]
                size += 1
                slots[slot], heads[word], bounds[size] = size, head, place + length
                break
            word = following - 1
            place = bounds[uint64(word)]
            if heads[uint64(word)] == head and bounds[following] - place == length:
                step = 8
                while step < length and spellings[place + step] == data[begin + step]:
                    step += 1
                if step >= length:
                    break
            slot = slot + uint64(1) & mask
        numbers[span] = word
    return size


@kernel
def drop_stop_words(
    numbers: Array, totals: Array, first_kept: int, first_content: int, has_content: Array
) -> None:
    """Remove the numbers below `first_kept` in place, and mark the texts that have content."""
    kept = begin = 0
    for text in range(len(totals) - 1):
        highest = -1
        for token in range(begin, totals[text + 1]):
            number = numbers[uint64(token)]
            numbers[uint64(kept)] = number
            kept += number >= first_kept
            highest = max(highest, number)
        begin, totals[text + 1] = totals[text + 1], kept
        has_content[text] |= highest >= first_content


@kernel
def count_texts(
    numbers: Array,
    totals: Array,
    first_row: int,
    has_content: Array,
    tallies: Array,
    order: Array,
    seen: int,
) -> int:
    """Keep each word's last row plus one and its number of texts in the two columns of `tallies`.

    New words join `order`, of which `seen` are filled; the new `seen` is returned.
    """
    for text in range(len(totals) - 1):
        row = first_row + text
        if has_content[row]:
            for token in range(totals[text], totals[text + 1]):
                word = numbers[uint64(token)]
                last = tallies[word, 0]
                order[uint64(seen)] = word
                seen += last == 0
                tallies[word, 0] = row + 1
                tallies[word, 1] += last != row + 1
    return seen


@kernel
def place_postings(
    numbers: Array,
    totals: Array,
    first_row: int,
    has_content: Array,
    cursors: Array,
    rows: Array,
    counts: Array,
) -> None:
    """Fill the postings. `cursors` holds each word's last row plus one and its next free place."""
    for text in range(len(totals) - 1):
        row = first_row + text
        if has_content[row]:
            for token in range(totals[text], totals[text + 1]):
                word = numbers[uint64(token)]
                end = cursors[word, 1] + (cursors[word, 0] != row + 1)
                cursors[word, 0], cursors[word, 1] = row + 1, end
                rows[uint64(end - 1)] = row
                counts[uint64(end - 1)] += 1
