"""Find the numbers in a chunk of text.

A kernel splits the text and converts the numbers that it can prove correctly rounded, which is
nearly all. It packs the other tokens into an Arrow string array, for Arrow to convert.
"""

import re
from bisect import bisect_left
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.jit import inlined, kernel
from ritz.storage.readers.files.lines import Chunk, quoted
from ritz.storage.sources import Array

WORD, SPACE, NEWLINE, COMMENT, JOINER = range(5)
PLUS, MINUS, POINT, ZERO, NINE, EXPONENT = b"+-.09e"
MOST_DIGITS = 18
LARGEST_POWER = 99
SPACES = b" \t\v\f\x1a"  # DOS ends a file with Ctrl-Z.

# Fortran writes its exponents with D.
_SPELLING = np.frombuffer(bytes.maketrans(b"dDE", b"eee"), np.uint8)
_TENS = [Fraction(10) ** power for power in range(-LARGEST_POWER, LARGEST_POWER + 1)]
_POWERS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _TENS])
"""Powers of ten, each as the sum of two floats."""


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
            numbers,
            endings,
            line_starts,
            line_offsets,
            packed,
            packed_tokens,
            packed_ends,
        )
        self.simple = numbers[:n_tokens]
        """The value of each token that the kernel converted, and NaN for the others."""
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
        """The value of every token, all finite. They take the place of `simple`."""
        values = _to_floats(self._packed) if len(self._packed) else np.empty(0)
        if values is None:
            bad = bisect_left(
                range(len(self._packed)),
                True,
                key=lambda last: _to_floats(self._packed[: last + 1]) is None,
            )
            raise self.fault(self._packed_tokens[bad], "expected finite numbers, such as -1.5e3")
        self.simple[self._packed_tokens] = values
        return self.simple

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


@inlined
def _digits(text: Array, at: np.uint64, number: int) -> tuple[int, np.uint64]:
    """`number` with the digits from `at` appended, and where they end."""
    while ZERO <= text[at] <= NINE:
        number = number * 10 + (np.int64(text[at]) - ZERO)  # type: ignore[assignment]
        at += np.uint64(1)
    return number, at


@inlined
def _decimal(text: Array, first: np.uint64) -> tuple[float, np.uint64]:
    """The unsigned number at `first`, or -1 if in any doubt; and where it ends."""
    one = np.uint64(1)
    number, at = _digits(text, first, 0)
    count, power = np.int64(at - first), 0
    if text[at] == POINT:
        point = at = at + one
        if number == 0 and 0 < count <= MOST_DIGITS:
            while text[at] == ZERO:  # Leading zeros take no room.
                at += one
            count = np.int64(1)
        significant = at
        number, at = _digits(text, at, number)
        count, power = count + np.int64(at - significant), -int(np.int64(at - point))
    if not 0 < count <= MOST_DIGITS:
        return -1.0, at
    if _SPELLING[text[at]] == EXPONENT:
        sign = text[at + one]
        start = at + one + np.uint64((sign == PLUS) | (sign == MINUS))
        exponent, at = _digits(text, start, 0)
        if not 0 < at - start < 4:
            return -1.0, at
        power += -exponent if sign == MINUS else exponent
    return float(number) if power == 0 else _scaled(number, power), at


@inlined
def _scaled(number: int, power: int) -> float:
    """number * 10**power, or -1 if some 100 bits of it do not settle how it rounds."""
    if abs(power) > LARGEST_POWER:
        return -1.0
    a, b = float(number), _POWERS[power + LARGEST_POWER, 0]
    a_rest, b_rest = float(number - int(a)), _POWERS[power + LARGEST_POWER, 1]
    # Dekker's product: halves of 26 bits multiply exactly, which gives the error of a * b.
    a_high, b_high = a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    rest = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    rest += a * b_rest + a_rest * b
    doubt = product * 2.0**-96
    rounded: float = product + (rest + doubt)
    return rounded if rounded == product + (rest - doubt) else -1.0


@kernel
def _split(
    text: Array,
    roles: Array,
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
        value, at = _decimal(text, at)
        if roles[text[at]] != WORD and value >= 0:
            numbers[n_tokens] = -value if negative else value
        else:
            # Not every version of Arrow takes a leading plus sign.
            at = first if negative or text[digits] == MINUS or text[digits] == PLUS else digits
            while roles[text[at]] == WORD:
                packed[filled] = _SPELLING[text[at]]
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
