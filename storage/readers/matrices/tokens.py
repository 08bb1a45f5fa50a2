"""Find the numbers in a chunk of text.

A kernel splits the text and converts short integers, which are exact in float64. It packs the
other tokens into an Arrow string array, because Arrow's conversion is correctly rounded.
"""

import re
from bisect import bisect_left

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.jit import kernel
from ritz.storage.readers.files.lines import Chunk, quoted
from ritz.storage.sources import Array

WORD, SPACE, NEWLINE, COMMENT, JOINER = range(5)
PLUS, MINUS, ZERO, NINE = b"+-09"
EXACT_DIGITS = 15
SPACES = b" \t\v\f\x1a"  # DOS ends a file with Ctrl-Z.

# Fortran writes its exponents with D.
_SPELLING = np.frombuffer(bytes.maketrans(b"dD", b"ee"), np.uint8)


def syntax(comment: bytes, joiners: bytes = b"") -> Array:
    """The role of each byte. A joiner ends one token and begins the next, as in `3:0.5`."""
    roles = np.full(256, WORD, np.uint8)
    roles[list(SPACES)] = SPACE
    roles[list(b"\n")] = NEWLINE
    roles[list(comment)] = COMMENT
    roles[list(joiners)] = JOINER
    return roles


class Tokens:
    """The tokens of a chunk, grouped by the lines that hold any."""

    def __init__(self, chunk: Chunk, roles: Array) -> None:
        self.chunk = chunk
        most = len(chunk.text) // 2 + 2  # Room that is never written takes no memory.
        numbers = np.empty(most, np.float64)
        endings = np.empty(most, np.uint8)
        line_starts, line_offsets, packed_tokens, packed_ends = (
            np.empty(most, np.int32) for _ in range(4)
        )
        packed = np.empty(len(chunk.text), np.uint8)
        n_tokens, n_lines, n_packed, complete = _split(
            np.frombuffer(chunk.text, np.uint8),
            roles,
            _SPELLING,
            numbers,
            endings,
            line_starts,
            line_offsets,
            packed,
            packed_tokens,
            packed_ends,
        )
        self.integers = numbers[:n_tokens]
        """The value of each token that is a short integer, and NaN for the others."""
        self.endings = endings[:n_tokens]
        """The byte that follows each token."""
        self.line_starts = line_starts[: n_lines + 1]
        """The first token of each line, and then the number of tokens."""
        self.line_offsets = line_offsets[:n_lines]
        """Where in the chunk's text each line's first token begins."""
        self._packed_tokens = packed_tokens[:n_packed]
        self._packed = pa.Array.from_buffers(
            pa.string(), n_packed, [None, pa.py_buffer(packed_ends), pa.py_buffer(packed)]
        )
        if not complete:
            raise chunk.fault(line_offsets[n_lines - 1], "a number is missing")

    def numbers(self) -> Array:
        """The value of every token, all finite. They take the place of `integers`."""
        values = _to_floats(self._packed)
        if values is None:
            bad = bisect_left(
                range(len(self._packed)),
                True,
                key=lambda last: _to_floats(self._packed[: last + 1]) is None,
            )
            raise self.fault(self._packed_tokens[bad], "expected finite numbers, such as -1.5e3")
        self.integers[self._packed_tokens] = values
        return self.integers

    def fault(self, token: int, problem: str) -> InputError:
        """An error that names the line of the token with this index."""
        line = self.line_starts.searchsorted(token, "right") - 1
        offset = self.line_offsets[line]
        text = self.chunk.text[offset : self.chunk.text.index(b"\n", offset)]
        if len(text) > 60:  # The start of a long line would not show the fault.
            word = int(np.isin(self.endings[self.line_starts[line] : token], list(SPACES)).sum())
            text = re.split(b"[%b]+" % SPACES, text, maxsplit=word + 1)[word]
        return InputError(f"line {self.chunk.line_at(offset)}: {problem}; found {quoted(text)}")


def _to_floats(strings: pa.Array) -> Array | None:
    try:
        values: Array = strings.cast(pa.float64()).to_numpy()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return values if np.isfinite(values).all() else None


@kernel
def _split(
    text: Array,
    roles: Array,
    spelling: Array,
    numbers: Array,
    endings: Array,
    line_starts: Array,
    line_offsets: Array,
    packed: Array,
    packed_tokens: Array,
    packed_ends: Array,
) -> tuple[int, int, int, bool]:
    """Fill the arrays of `Tokens`, stopping at an empty token. `text` ends in a line feed.

    Indices are unsigned so that numba does not test each one for a negative value.
    """
    one = np.uint64(1)
    at = filled = np.uint64(0)
    n_tokens = n_lines = n_packed = 0
    packed_ends[0] = 0
    new_line, joined = True, False
    while at < np.uint64(len(text)):
        role = roles[text[at]]
        if role != WORD and role != JOINER and not joined:
            new_line |= role != SPACE
            while role == COMMENT and roles[text[at]] != NEWLINE:
                at += one
            at += one
            continue
        if new_line:
            line_starts[n_lines] = n_tokens
            line_offsets[n_lines] = at
            n_lines += 1
            new_line = False
        if role != WORD:
            return n_tokens, n_lines, n_packed, False

        first = at
        negative = text[at] == MINUS
        if negative or text[at] == PLUS:
            at += one
        digits = at
        integer = 0
        while ZERO <= text[at] <= NINE:
            integer = integer * 10 + (text[at] - ZERO)
            at += one
        if roles[text[at]] != WORD and 0 < at - digits <= EXACT_DIGITS:
            numbers[n_tokens] = -float(integer) if negative else float(integer)
        else:
            # Not every version of Arrow takes a leading plus sign.
            at = first if negative or text[digits] == MINUS or text[digits] == PLUS else digits
            while roles[text[at]] == WORD:
                packed[filled] = spelling[text[at]]
                filled += one
                at += one
            numbers[n_tokens] = np.nan
            packed_tokens[n_packed] = n_tokens
            n_packed += 1
            packed_ends[n_packed] = filled
        endings[n_tokens] = text[at]
        n_tokens += 1
        joined = roles[text[at]] == JOINER
        if joined:
            at += one
    line_starts[n_lines] = n_tokens
    return n_tokens, n_lines, n_packed, True
